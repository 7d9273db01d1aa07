/* Writes zeroes ahead of the WAL's end, while its writes are small.
 *
 * The first write to a preallocated block changes the file's metadata, and its sync has to commit
 * that too, which doubles the time of a small one. So one write carries zeroes for many that
 * follow. They go in the WAL's own write, where no block can overtake them. Large writes get none,
 * since writing their bytes twice would cost more than it saves. */
#pragma once

#include "dataplane/io/disk.h"

/* Owner: the control core. All zeroes is a file that gets no zeroes. */
struct wh_zero_fill {
	uint64_t written_bytes, length; /* of the current file */
	uint64_t small_bytes;           /* in the writes since the last large one */
};

/* Moves on to a file whose first `written_bytes` have been written before. */
static inline void wh_zero_fill_begin(struct wh_zero_fill *self, uint64_t written_bytes,
				      uint64_t length)
{
	self->written_bytes = written_bytes;
	self->length = length;
}

/* Notes a write at the WAL's end, and may add a piece of zeroes to it. `pieces` is the write's own
 * array, which has room for WH_DISK_PIECES_MAX. */
void wh_zero_fill(struct wh_zero_fill *self, struct wh_disk_request *write,
		  struct wh_disk_piece *pieces);

bool wh_is_zero_fill(const struct wh_disk_piece *piece);
