#include "dataplane/queue/births.h"

/* A mark stands for this long, or for this part of the age of the oldest message. */
#define SPAN_US (10 * WH_MILLISECOND_US)
#define SPAN_DIVISOR 8

static void remove_mark(struct wh_births *births, unsigned at)
{
	births->count--;
	memmove(&births->marks[at], &births->marks[at + 1],
		(births->count - at) * sizeof(*births->marks));
}

/* Most lanes never have more than a few. */
static void make_room(struct wh_births *births, struct wh_heap *heap)
{
	/* The oldest lie closest together. */
	if (births->count == WH_BIRTHS_MAX)
		remove_mark(births, 1);
	if (births->count < births->capacity)
		return;
	births->capacity = WH_MAX(2 * births->capacity, 2);
	births->marks = wh_heap_resize(heap, births->marks, births->count * sizeof(*births->marks),
				       births->capacity * sizeof(*births->marks));
}

void wh_births_prepend(struct wh_births *births, struct wh_heap *heap, struct wh_birth birth,
		       uint64_t now_us)
{
	if (births->count > 0 && births->marks[0].number <= birth.number)
		return;
	if (births->count == 0 ||
	    births->marks[0].at_us > birth.at_us + (now_us - birth.at_us) / SPAN_DIVISOR) {
		make_room(births, heap);
		memmove(&births->marks[1], births->marks, births->count++ * sizeof(*births->marks));
	}
	births->marks[0] = birth;
}

void wh_births_mark(struct wh_births *births, struct wh_heap *heap, struct wh_birth birth,
		    uint64_t first_wanted)
{
	make_room(births, heap);
	births->marks[births->count++] = birth;
	while (births->count > 1 && births->marks[1].number <= first_wanted)
		remove_mark(births, 0);
	births->next_due_us = birth.at_us + WH_MAX(SPAN_US, (birth.at_us - births->marks[0].at_us) /
								    SPAN_DIVISOR);
}

uint64_t wh_births_find(const struct wh_births *births, uint64_t number)
{
	unsigned at = 0;

	while (at + 1 < births->count && births->marks[at + 1].number <= number)
		at++;
	return births->marks[at].at_us;
}
