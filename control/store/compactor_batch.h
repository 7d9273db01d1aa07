/* Records that the compactor wants from the log. They are read in the order in which they lie
 * there, and neighbours together, whichever subqueues they are of. Owner of every struct: the
 * control core. */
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
		WH_TO_MERGE, /* the record that the item before it is rewritten in */
	} purpose;
	bool is_missing; /* it could not be read, or its file was gone */
};

/* All zeroes is a batch that has not begun. */
struct wh_batch {
	struct wh_batch_item *items;
	size_t count, count_max;
	size_t bytes, bytes_max;

	void *memory;
	struct wh_batch_item **by_position;
	size_t next;           /* the first there that has not been asked for in full */
	uint64_t asked_offset; /* how far it has, in its file; or 0 */
	unsigned reads;
};

/* Chooses its size by the memory that there is room for. The least is WH_RECORD_BYTES_USUAL. */
void wh_batch_begin(struct wh_store *store, struct wh_batch *batch);

/* An empty one has room for any. */
static inline bool wh_batch_has_room(const struct wh_batch *batch, size_t count, size_t bytes)
{
	return batch->count == 0 || (batch->count + count <= batch->count_max &&
				     batch->bytes + bytes <= batch->bytes_max);
}

void wh_batch_add(struct wh_batch *batch, const struct wh_index_subqueue *subqueue,
		  const struct wh_extent *extent, enum wh_batch_purpose purpose);

/* Ends the adding. The records will lie back to back in `memory`, or in its own if that is NULL. */
void wh_batch_close(struct wh_store *store, struct wh_batch *batch, void *memory);

/* Starts the reads whose turn it is. Returns whether all are done. */
bool wh_batch_read(struct wh_store *store, struct wh_batch *batch);

/* No read may be under way. */
void wh_batch_free(struct wh_store *store, struct wh_batch *batch);
