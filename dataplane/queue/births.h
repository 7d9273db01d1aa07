/* Roughly when the messages of a lane came, by their numbers, for those that are not in memory. */
#pragma once

#include "dataplane/lib/heap.h"

#define WH_BIRTHS_MAX 32

/* Owner: the shard's core. All zeroes knows nothing. */
struct wh_births {
	struct wh_birth {
		uint64_t number, at_us;
	} * marks; /* oldest first; each stands for the numbers up to the next */
	unsigned count, capacity;
	uint64_t next_due_us;
};

/* Numbers below `first_wanted` will not be asked for any more. */
void wh_births_mark(struct wh_births *births, struct wh_heap *heap, struct wh_birth birth,
		    uint64_t first_wanted);

/* For a message that is older than any that will be asked for so far. */
void wh_births_prepend(struct wh_births *births, struct wh_heap *heap, struct wh_birth birth,
		       uint64_t now_us);

/* There must be a mark. */
uint64_t wh_births_find(const struct wh_births *births, uint64_t number);
