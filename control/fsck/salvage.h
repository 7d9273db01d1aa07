/* Writes a new store, a block at a time. Its checkpoint comes last, and no broker takes a log
 * without one, so a salvage that was cut short cannot pass for a whole one. */
#pragma once

#include "control/store/index.h"
#include "dataplane/wal/block.h"

/* Owner: wirehare-ctl's one thread. All of its memory goes with its heap. */
struct wh_salvage {
	struct wh_disk *disk;
	struct wh_index catalog; /* of what has been written */
	int error;               /* the -errno of the first request that failed, and the last */

	struct wh_block *block;
	struct wh_wal_position at; /* where that will go */
	char file_name[WH_DISK_NAME_BYTES];

	uint64_t subqueue, next_seq, delivered_end;
	size_t record_bytes; /* of the lane's open record, at the block's end; 0 if there is none */
};

/* The directory must be empty. `store` is random, and not 0. */
void wh_salvage_begin(struct wh_salvage *salvage, struct wh_disk *disk, struct wh_heap *heap,
		      uint64_t store);

void wh_salvage_define(struct wh_salvage *salvage, uint64_t key, struct wh_bytes text);

/* One lane's messages must all come before another's, and in order. They are numbered anew. */
void wh_salvage_message(struct wh_salvage *salvage, uint64_t subqueue,
			struct wh_wal_message message, bool delivered);

/* Returns 0 once all is synced, or -errno. */
int wh_salvage_finish(struct wh_salvage *salvage);
