/* Roughly when a subqueue's messages were enqueued, by sequence number, for those on disk. */
#pragma once

#include "dataplane/lib/heap.h"

#define WH_TIME_SAMPLES_MAX 32

/* Owner: the shard's core. All zeroes is an empty index. */
struct wh_time_index {
	struct wh_time_sample {
		uint64_t seq, at_us;
	} * samples; /* oldest first; each stands for the sequence numbers up to the next */
	unsigned count, capacity;
	uint64_t next_due_us;
};

/* Sequence numbers below `first_wanted` will not be looked up any more. */
void wh_time_index_append(struct wh_time_index *index, struct wh_heap *heap,
			  struct wh_time_sample sample, uint64_t first_wanted);

/* Adds a sample for a message that is older than those that the index has covered so far. */
void wh_time_index_prepend(struct wh_time_index *index, struct wh_heap *heap,
			   struct wh_time_sample sample, uint64_t now_us);

/* The index must have a sample. */
uint64_t wh_time_index_find(const struct wh_time_index *index, uint64_t seq);
