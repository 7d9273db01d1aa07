/* The compactor's work on bytes: it checks the records of a batch, measures them, and copies their
 * live messages to a block. This runs on a thread of the disk, and never sees the store. */
#pragma once

#include "control/store/compactor_batch.h"
#include "dataplane/wal/block.h"

/* Owner: the control core, which lends it with the items and the block. */
struct wh_rewrite {
	struct wh_batch_item *next, *end; /* `end` does not split a run of items to merge */
	struct wh_block *block;           /* may be NULL if no item needs room */
	struct wh_disk_request request;
};

/* The room in a block that the first run needs which needs any, or 0. */
size_t wh_rewrite_room(const struct wh_rewrite *self);

/* Advances `next`, until the end or until the block has no room. */
void wh_rewrite_items(struct wh_disk_request *request);

/* The same for one large record, which was read straight into the block. */
void wh_rewrite_large(struct wh_disk_request *request);
