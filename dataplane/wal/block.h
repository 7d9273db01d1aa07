/* A block of the WAL in memory, aligned for direct I/O. */
#pragma once

#include "dataplane/lib/heap.h"
#include "dataplane/wal/format.h"

/* Owner: the core that fills and frees it. A shard lends it to the control core for writing. */
struct wh_block {
	struct wh_block_head *head;
	size_t capacity;
	unsigned owner;
	/* A huge record has a block to itself, and only its front is copied there, up to the
	 * capacity. This is the rest of its body. The writer has to compute and salt its checksum.
	 */
	struct wh_bytes rest;
	struct wh_list link; /* for the core that has the block */

	/* For the control core's own blocks: */
	uint64_t lsn;           /* of the last record */
	struct wh_list waiting; /* completions that run once the block is synced */
};

/* Returns an empty block with room for at least `bytes` of records. wh_heap_free frees it. */
static inline struct wh_block *wh_block_create(struct wh_heap *heap, unsigned owner, size_t bytes)
{
	size_t capacity = wh_block_footprint(sizeof(struct wh_block_head) + bytes);
	struct wh_block *block = wh_heap_alloc(heap, sizeof(*block) + WH_DISK_ALIGNMENT + capacity);

	*block = (struct wh_block){ wh_disk_align(block + 1), capacity, owner };
	block->head->bytes = sizeof(*block->head);
	wh_list_init(&block->link);
	wh_list_init(&block->waiting);
	return block;
}

static inline size_t wh_block_room(const struct wh_block *block)
{
	return block->capacity - block->head->bytes;
}

/* Where the next record is to be written. */
static inline void *wh_block_end(const struct wh_block *block)
{
	return (uint8_t *)block->head + block->head->bytes;
}

/* Seals the record of `bytes` that was written at wh_block_end. */
static inline void wh_block_add(struct wh_block *block, size_t bytes)
{
	struct wh_record *record = wh_block_end(block);

	wh_record_seal(record, bytes);
	block->head->bytes += record->bytes;
}

/* Fills in the head of a block that goes to `at`. Returns the part to write, without `rest`. */
struct wh_disk_piece wh_block_seal_front(struct wh_block *block, uint64_t store,
					 struct wh_wal_position at, struct wh_wal_position synced);

/* Returns the list's last block if it has room for a record of `bytes`, or else a new last one. */
static inline struct wh_block *wh_blocks_room(struct wh_list *blocks, struct wh_heap *heap,
					      unsigned owner, size_t usual_bytes, size_t bytes)
{
	if (!wh_list_empty(blocks)) {
		struct wh_block *last = WH_CONTAINER_OF(blocks->prev, struct wh_block, link);

		if (last->owner == owner && wh_block_room(last) >= bytes)
			return last;
	}

	struct wh_block *block = wh_block_create(heap, owner, WH_MAX(bytes, usual_bytes));

	wh_list_append(blocks, &block->link);
	return block;
}
