/* The batches of a move: messages are taken, copied, confirmed and then acknowledged. */
#pragma once

#include "control/mgmt/lookup.h"
#include "control/mgmt/queue_tools/replay.h"

#define WH_TRANSFER_BATCH_MAX 512

/* Owner: the thread that moves. Zero it, and set the first three fields and `left`. */
struct wh_transfer {
	struct wh_queue_address from;
	struct wh_result *result;
	struct wh_replay replay; /* with the destination's name */
	json_int_t moved, left;
	size_t in_doubt; /* copies that were sent, and neither confirmed nor refused */

	/* They are two, so that acks get through when publishing is blocked or has failed. */
	struct wh_client *taker, *giver;
	uint64_t settled; /* both number the messages alike, from 1 */
	char exchange[sizeof("wirehare.move.0123456789abcdef")];
};

/* No batch may follow one that has made the result bad. */
void wh_transfer_batch(struct wh_transfer *transfer, size_t wanted);

/* What was taken and not moved goes back to the source. */
void wh_transfer_end(struct wh_transfer *transfer);

/* Makes the result bad, unless it is already. Returns false. */
bool wh_transfer_refuse(struct wh_transfer *transfer, const char *reason);
