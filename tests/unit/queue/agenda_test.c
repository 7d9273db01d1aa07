#include "dataplane/queue/agenda.h"

#include "tests/unit/lib/fixture.h"

#define ENTRIES 5000

/* A place's offset stands for its position. */
static struct wh_chunk chunk;

static void fill(struct wh_agenda *agenda, struct wh_heap *heap)
{
	for (uint32_t at = 0; at < ENTRIES; at++)
		wh_agenda_add(agenda, heap, draw(100),
			      (struct wh_place){ &chunk, at * 7919 % ENTRIES });
}

static size_t drain_in_order(struct wh_agenda *agenda, struct wh_heap *heap)
{
	size_t count = 0;

	for (uint64_t least = 0; agenda->count > 0; count++) {
		uint64_t key = wh_agenda_least_key(agenda);
		struct wh_agenda_entry entry = wh_agenda_pop(agenda, heap);

		CHECK(entry.key == key && key * ENTRIES + entry.place.offset >= least);
		least = key * ENTRIES + entry.place.offset + 1;
	}
	return count;
}

Test(agenda, entries_leave_by_key_and_then_by_position)
{
	struct wh_heap *heap = fresh_heap();
	struct wh_agenda agenda = { 0 };

	fill(&agenda, heap);
	cr_assert_eq(drain_in_order(&agenda, heap), ENTRIES);
	cr_assert_eq(wh_agenda_least_key(&agenda), UINT64_MAX);
	cr_assert_eq(heap->used_bytes, 0);
}

Test(agenda, what_is_kept_is_in_order_and_the_rest_takes_no_memory)
{
	struct wh_heap *heap = fresh_heap();
	struct wh_agenda agenda = { 0 };
	size_t kept = 0;

	fill(&agenda, heap);

	size_t full_bytes = heap->used_bytes;

	for (size_t at = 0; at < ENTRIES; at++) {
		if (agenda.entries[at].place.offset % 50 == 0)
			agenda.entries[kept++] = agenda.entries[at];
	}
	wh_agenda_keep(&agenda, heap, kept);
	cr_assert_lt(heap->used_bytes, full_bytes / 10);
	cr_assert_eq(drain_in_order(&agenda, heap), ENTRIES / 50);
}
