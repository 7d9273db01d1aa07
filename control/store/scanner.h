/* Reads the blocks of one segment, or of the checkpoint, with blocking I/O. */
#pragma once

#include "dataplane/lib/heap.h"
#include "dataplane/wal/format.h"

/* Owner: the caller, who sets the first four fields and zeroes the rest. */
struct wh_scanner {
	struct wh_disk *disk;
	struct wh_heap *heap;
	uint64_t store; /* the id that blocks must have; 0 for any */
	uint64_t segment;

	int error;   /* the -errno of the latest read that failed */
	bool at_end; /* the offset last asked for is beyond the end of the file */
	bool has_position;
	struct wh_wal_position position; /* the checkpoint's, from the first head that was read */
	void *memory;
	uint8_t *window;
	uint64_t window_offset, window_bytes;
};

/* Returns the head at `offset` if it is intact and belongs at this position in this store, or else
 * NULL. What any of these functions returns is valid until the next call. */
const struct wh_block_head *wh_scanner_head(struct wh_scanner *scanner, uint64_t offset);

/* The same, but the block's records are read too. They are not checked. */
const struct wh_block_head *wh_scanner_block(struct wh_scanner *scanner, uint64_t offset);

/* Advances `offset` to the next valid head. Returns NULL at `end`, at EOF, or if a read fails. */
const struct wh_block_head *wh_scanner_seek(struct wh_scanner *scanner, uint64_t *offset,
					    uint64_t end);

/* Reads an aligned range into `window`, unchecked. Returns false if the read fails. */
bool wh_scanner_read(struct wh_scanner *scanner, uint64_t offset, size_t bytes);

void wh_scanner_free(struct wh_scanner *scanner);
