#include "dataplane/lib/window.h"

#include <string.h>

#include "tests/unit/lib/fixture.h"

struct entry {
	struct wh_window_entry base;
	uint64_t payload;
};

static struct wh_heap *heap;
static struct wh_window window;

static void set_up(void)
{
	heap = fresh_heap();
}

TestSuite(window, .init = set_up);

static void append(uint64_t key)
{
	struct entry *entry = wh_window_append(&window, sizeof(*entry), heap);

	*entry = (struct entry){ { key, 1 }, ~key };
}

static struct entry *seek(uint64_t key)
{
	size_t index = wh_window_seek(&window, sizeof(struct entry), key);

	return wh_window_at(&window, sizeof(struct entry), index);
}

static void settle(uint64_t key)
{
	struct entry *entry = seek(key);

	CHECK(entry->base.key == key && entry->base.alive != 0 && entry->payload == ~key);
	entry->base.alive = 0;
	wh_window_trim(&window, sizeof(*entry), heap);
}

Test(window, seek_finds_the_last_key_not_above_or_else_the_first)
{
	const uint64_t expected[] = { 2, 2, 2, 3, 3, 5, 5, 5, 5, 9, 9 };

	append(2);
	append(3);
	append(5);
	append(9);
	for (uint64_t key = 0; key < WH_COUNT_OF(expected); key++)
		cr_assert_eq(seek(key)->base.key, expected[key]);
	cr_assert_eq(seek(UINT64_MAX)->base.key, 9);
}

Test(window, one_long_lived_entry_costs_one_slot)
{
	append(1);
	for (uint64_t key = 2; key < 100000; key++) {
		append(key);
		settle(key);
	}
	cr_assert_lt(heap->used_bytes, WH_KIB);
	settle(1);
	cr_assert(wh_window_empty(&window));
}

Test(window, large_window_gives_its_memory_back_once_empty)
{
	for (uint64_t key = 1; key <= 20000; key++)
		append(key);
	for (uint64_t key = 1; key <= 20000; key++)
		settle(key);
	cr_assert_eq(heap->used_bytes, 0);
}

/* The model is the sorted array of live keys, which alternately grows and shrinks. */
Test(window, random_use_agrees_with_a_model)
{
	static uint64_t live[8000];
	uint64_t last_key = 0;
	size_t count = 0;

	for (int step = 0; step < 200000; step++) {
		size_t append_percent = step / 20000 % 2 == 0 ? 70 : 25;

		if (count < WH_COUNT_OF(live) && draw(100) < append_percent) {
			last_key += draw(10) == 0 ? 1 + draw(5) : 1;
			live[count++] = last_key;
			append(last_key);
		} else if (count > 0) {
			size_t at = draw(2) == 0 ? 0 : draw(count);

			settle(live[at]);
			memmove(&live[at], &live[at + 1], (--count - at) * sizeof(*live));
		}
		CHECK(wh_window_empty(&window) == (count == 0));
		CHECK(count == 0 || seek(0)->base.key == live[0]);
	}
	wh_window_clear(&window, heap);
	cr_assert_eq(heap->used_bytes, 0);
}
