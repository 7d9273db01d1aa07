/* What a message is published as when it is moved to another queue. */
#pragma once

#include "control/mgmt/client.h"

/* Owner: the caller. */
struct wh_replay {
	struct wh_bytes queue;
	struct wh_bytes exchange; /* a fanout, to which only that queue is bound */
	uint64_t trimmed;         /* messages that had to lose the history of their deaths */
};

/* Queues the copy for sending. False if its properties do not fit in a frame, or in the memory. */
bool wh_replay_send(struct wh_replay *replay, struct wh_client *client,
		    const struct wh_client_message *original);
