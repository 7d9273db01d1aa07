#include "dataplane/lib/min_heap.h"

#include "tests/unit/lib/fixture.h"

#define ENTRIES 5000

static void fill(struct wh_min_heap *min_heap, struct wh_heap *heap)
{
	for (uint32_t at = 0; at < ENTRIES; at++)
		wh_min_heap_push(
			min_heap, heap,
			(struct wh_min_heap_entry){ draw(100), at * 7919 % ENTRIES, .value = at });
}

static size_t drain_in_order(struct wh_min_heap *min_heap, struct wh_heap *heap)
{
	size_t count = 0;

	for (uint64_t least = 0; min_heap->count > 0; count++) {
		uint64_t key = wh_min_heap_least_key(min_heap);
		struct wh_min_heap_entry entry = wh_min_heap_pop(min_heap, heap);

		CHECK(entry.key == key && key * ENTRIES + entry.tiebreak >= least);
		CHECK(entry.value * 7919 % ENTRIES == entry.tiebreak);
		least = key * ENTRIES + entry.tiebreak + 1;
	}
	return count;
}

Test(min_heap, entries_leave_by_key_and_then_by_tiebreak)
{
	struct wh_heap *heap = fresh_heap();
	struct wh_min_heap min_heap = { 0 };

	fill(&min_heap, heap);
	cr_assert_eq(drain_in_order(&min_heap, heap), ENTRIES);
	cr_assert_eq(wh_min_heap_least_key(&min_heap), UINT64_MAX);
	cr_assert_eq(heap->used_bytes, 0);
}

Test(min_heap, kept_entries_are_in_order_and_the_rest_take_no_memory)
{
	struct wh_heap *heap = fresh_heap();
	struct wh_min_heap min_heap = { 0 };
	size_t kept = 0;

	fill(&min_heap, heap);

	size_t full_bytes = heap->used_bytes;

	for (size_t at = 0; at < ENTRIES; at++) {
		if (min_heap.entries[at].tiebreak % 50 == 0)
			min_heap.entries[kept++] = min_heap.entries[at];
	}
	wh_min_heap_keep(&min_heap, heap, kept);
	cr_assert_lt(heap->used_bytes, full_bytes / 10);
	cr_assert_eq(drain_in_order(&min_heap, heap), ENTRIES / 50);
}
