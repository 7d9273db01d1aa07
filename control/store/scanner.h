/* Reads the blocks of one file in order, and blocks while it does. */
#pragma once

#include "dataplane/lib/heap.h"
#include "dataplane/wal/format.h"

/* Owner: the caller, who sets the first four fields and zeroes the rest. */
struct wh_scanner {
	struct wh_disk *disk;
	struct wh_heap *heap;
	uint64_t store; /* 0 for any */
	uint64_t segment;

	int error;   /* the -errno of the latest read that failed */
	bool at_end; /* the offset last asked for is beyond the end of the file */
	bool has_position;
	struct wh_wal_position position; /* of the checkpoint, by the first head that it met */
	void *memory;
	uint8_t *window;
	uint64_t window_offset, window_bytes;
};

/* The sound head of a block of this store that belongs at this offset, or NULL. What either
 * function returns is valid until the next call. */
const struct wh_block_head *wh_scanner_head(struct wh_scanner *scanner, uint64_t offset);

/* The same with the block's records, which are not checked yet. */
const struct wh_block_head *wh_scanner_block(struct wh_scanner *scanner, uint64_t offset);

void wh_scanner_free(struct wh_scanner *scanner);
