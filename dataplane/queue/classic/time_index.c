#include "dataplane/queue/classic/time_index.h"

/* A sample stands for this long, or for this fraction of the oldest message's age. */
#define SPAN_US (10 * WH_MILLISECOND_US)
#define SPAN_DIVISOR 8

static void remove_sample(struct wh_time_index *enqueue_times, unsigned at)
{
	enqueue_times->count--;
	memmove(&enqueue_times->samples[at], &enqueue_times->samples[at + 1],
		(enqueue_times->count - at) * sizeof(*enqueue_times->samples));
}

/* Most subqueues never have more than a few samples. */
static void make_room(struct wh_time_index *enqueue_times, struct wh_heap *heap)
{
	/* The oldest samples lie closest together. */
	if (enqueue_times->count == WH_TIME_SAMPLES_MAX)
		remove_sample(enqueue_times, 1);
	if (enqueue_times->count < enqueue_times->capacity)
		return;
	enqueue_times->capacity = WH_MAX(2 * enqueue_times->capacity, 2);
	enqueue_times->samples =
		wh_heap_resize(heap, enqueue_times->samples,
			       enqueue_times->count * sizeof(*enqueue_times->samples),
			       enqueue_times->capacity * sizeof(*enqueue_times->samples));
}

void wh_time_index_prepend(struct wh_time_index *enqueue_times, struct wh_heap *heap,
			   struct wh_time_sample sample, uint64_t now_us)
{
	if (enqueue_times->count > 0 && enqueue_times->samples[0].seq <= sample.seq)
		return;
	if (enqueue_times->count == 0 ||
	    enqueue_times->samples[0].at_us >
		    sample.at_us + (now_us - sample.at_us) / SPAN_DIVISOR) {
		make_room(enqueue_times, heap);
		memmove(&enqueue_times->samples[1], enqueue_times->samples,
			enqueue_times->count++ * sizeof(*enqueue_times->samples));
	}
	enqueue_times->samples[0] = sample;
}

void wh_time_index_append(struct wh_time_index *enqueue_times, struct wh_heap *heap,
			  struct wh_time_sample sample, uint64_t first_wanted)
{
	make_room(enqueue_times, heap);
	enqueue_times->samples[enqueue_times->count++] = sample;
	while (enqueue_times->count > 1 && enqueue_times->samples[1].seq <= first_wanted)
		remove_sample(enqueue_times, 0);
	enqueue_times->next_due_us =
		sample.at_us +
		WH_MAX(SPAN_US, (sample.at_us - enqueue_times->samples[0].at_us) / SPAN_DIVISOR);
}

uint64_t wh_time_index_find(const struct wh_time_index *enqueue_times, uint64_t seq)
{
	unsigned at = 0;

	while (at + 1 < enqueue_times->count && enqueue_times->samples[at + 1].seq <= seq)
		at++;
	return enqueue_times->samples[at].at_us;
}
