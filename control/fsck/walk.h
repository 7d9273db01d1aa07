/* Visits every sound record of a file, and every damaged place. Where recovery gives up on a block,
 * this picks up again behind the damage. */
#pragma once

#include "control/store/scanner.h"

/* Owner: the caller. Either function may be NULL. */
struct wh_walk {
	struct wh_disk *disk;
	struct wh_heap *heap;
	uint64_t store;

	void (*on_record)(void *context, struct wh_wal_position at, const struct wh_record *record);
	/* `remains` starts with what is left of the record there, if any. Nothing vouches for it.
	 */
	void (*on_damage)(void *context, struct wh_wal_position at, const char *what,
			  struct wh_bytes remains);
	void *context;
};

/* The checkpoint ends with its last record, if that comes before `end`. */
void wh_walk_file(const struct wh_walk *walk, uint64_t file, uint64_t end);

/* Owner: whoever holds it. They differ if the file's last write is torn or damaged. */
struct wh_file_end {
	uint64_t certain, possible;
};

/* Where a log file ends, by its own blocks alone. */
struct wh_file_end wh_walk_find_end(const struct wh_walk *walk, uint64_t file);
