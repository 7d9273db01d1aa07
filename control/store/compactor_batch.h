/* A batch of records that the compactor reads. They are read in WAL order, neighbours together,
 * whatever their subqueues. Owner of every struct: the control core. */
#pragma once

#include "control/store/index.h"

#define WH_BATCH_READS_MAX 8
#define WH_BATCH_ITEMS_MIN 512

struct wh_store;

struct wh_batch_item {
	uint64_t subqueue, first, segment;
	uint32_t offset, bytes;
	uint8_t *data;
	enum wh_batch_purpose {
		WH_TO_MEASURE,
		WH_TO_REWRITE,
		WH_TO_MERGE, /* into the same new record as the previous item */
	} purpose;
	bool is_missing; /* the record is damaged or unreadable, or its segment is gone */

	/* The rest is for rewrite.h. The index goes on changing, so the item has a copy of its
	 * extent, with its own bitmap and no segment. That is all zeroes if no message is left. */
	struct wh_extent extent;
	uint64_t salt;
	bool is_damaged;
	uint32_t live_bytes; /* if it is to be measured */
};

/* All zeroes is a batch that has not begun. */
struct wh_batch {
	struct wh_batch_item *items;
	size_t count, count_max;
	size_t bytes, bytes_max;

	void *memory;
	struct wh_batch_item **by_position;
	size_t next;            /* the first in `by_position` that is not fully requested */
	uint64_t resume_offset; /* where the next read continues within that item, or 0 */
	unsigned reads;
};

/* Sizes the batch to the available memory, but to no less than WH_RECORD_BYTES_USUAL. */
void wh_batch_begin(struct wh_store *store, struct wh_batch *batch);

/* An empty batch has room for any record. */
static inline bool wh_batch_has_room(const struct wh_batch *batch, size_t count, size_t bytes)
{
	return batch->count == 0 || (batch->count + count <= batch->count_max &&
				     batch->bytes + bytes <= batch->bytes_max);
}

void wh_batch_add(struct wh_batch *batch, const struct wh_index_subqueue *subqueue,
		  const struct wh_extent *extent, enum wh_batch_purpose purpose);

/* Ends the adding. The records will be read back to back into `memory`, or a new buffer if NULL. */
void wh_batch_close(struct wh_store *store, struct wh_batch *batch, void *memory);

/* Starts more reads, up to WH_BATCH_READS_MAX at once. Returns whether all are done. */
bool wh_batch_read(struct wh_store *store, struct wh_batch *batch);

/* No read may be in progress. */
void wh_batch_free(struct wh_store *store, struct wh_batch *batch);
