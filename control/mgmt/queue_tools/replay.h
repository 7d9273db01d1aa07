/* Chooses the route and the properties with which a moved message is published again. */
#pragma once

#include "control/mgmt/client.h"

/* The destination of a move. Owner: the moving thread. */
struct wh_replay {
	struct wh_bytes queue;
	struct wh_bytes exchange; /* a fanout, to which only that queue is bound */
	uint64_t trimmed;         /* messages that lost their x-death headers to fit a frame */
};

/* Queues the copy for sending. Returns false if its properties exceed a frame, or malloc fails. */
bool wh_replay_send(struct wh_replay *replay, struct wh_mgmt_client *client,
		    const struct wh_mgmt_client_message *original);
