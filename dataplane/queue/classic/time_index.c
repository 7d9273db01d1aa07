#include "dataplane/queue/classic/time_index.h"

/* A sample stands for this long, or for this fraction of the oldest message's age. */
#define SPAN_US (10 * WH_MILLISECOND_US)
#define SPAN_DIVISOR 8

static void remove_sample(struct wh_time_index *index, unsigned at)
{
	index->count--;
	memmove(&index->samples[at], &index->samples[at + 1],
		(index->count - at) * sizeof(*index->samples));
}

/* Most subqueues never have more than a few samples. */
static void make_room(struct wh_time_index *index, struct wh_heap *heap)
{
	/* The oldest samples lie closest together. */
	if (index->count == WH_TIME_SAMPLES_MAX)
		remove_sample(index, 1);
	if (index->count < index->capacity)
		return;
	index->capacity = WH_MAX(2 * index->capacity, 2);
	index->samples =
		wh_heap_resize(heap, index->samples, index->count * sizeof(*index->samples),
			       index->capacity * sizeof(*index->samples));
}

void wh_time_index_prepend(struct wh_time_index *index, struct wh_heap *heap,
			   struct wh_time_sample sample, uint64_t now_us)
{
	if (index->count > 0 && index->samples[0].seq <= sample.seq)
		return;
	if (index->count == 0 ||
	    index->samples[0].at_us > sample.at_us + (now_us - sample.at_us) / SPAN_DIVISOR) {
		make_room(index, heap);
		memmove(&index->samples[1], index->samples,
			index->count++ * sizeof(*index->samples));
	}
	index->samples[0] = sample;
}

void wh_time_index_append(struct wh_time_index *index, struct wh_heap *heap,
			  struct wh_time_sample sample, uint64_t first_wanted)
{
	make_room(index, heap);
	index->samples[index->count++] = sample;
	while (index->count > 1 && index->samples[1].seq <= first_wanted)
		remove_sample(index, 0);
	index->next_due_us =
		sample.at_us +
		WH_MAX(SPAN_US, (sample.at_us - index->samples[0].at_us) / SPAN_DIVISOR);
}

uint64_t wh_time_index_find(const struct wh_time_index *index, uint64_t seq)
{
	unsigned at = 0;

	while (at + 1 < index->count && index->samples[at + 1].seq <= seq)
		at++;
	return index->samples[at].at_us;
}
