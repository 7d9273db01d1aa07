#include "dataplane/lib/idmap.h"

#include "tests/unit/lib/fixture.h"

#define KEYS 2000

static char values[256];

Test(idmap, empty_map_has_nothing_to_get_or_remove)
{
	struct wh_idmap map = { 0 };

	wh_idmap_remove(&map, fresh_heap(), 1);
	cr_assert_null(wh_idmap_get(&map, 1));
}

Test(idmap, take_returns_the_value_and_leaves_shrinking_to_the_owner)
{
	struct wh_heap *heap = fresh_heap();
	struct wh_idmap map = { 0 };

	for (uint64_t key = 1; key <= 100; key++)
		cr_assert_null(wh_idmap_put(&map, heap, key, values));
	cr_assert_eq(wh_idmap_put(&map, heap, 7, values + 1), values);

	size_t full_bytes = heap->used_bytes;

	for (uint64_t key = 1; key <= 100; key++)
		cr_assert_eq(wh_idmap_take(&map, heap, key), values + (key == 7));
	cr_assert_null(wh_idmap_take(&map, heap, 7));
	cr_assert_eq(heap->used_bytes, full_bytes);
	wh_idmap_shrink(&map, heap);
	cr_assert_eq(heap->used_bytes, 0);
}

Test(idmap, shrinks_as_it_empties)
{
	struct wh_heap *heap = fresh_heap();
	struct wh_idmap map = { 0 };

	for (uint64_t key = 1; key <= 10000; key++)
		wh_idmap_put(&map, heap, key, values);
	for (uint64_t key = 2; key <= 10000; key++)
		wh_idmap_remove(&map, heap, key);
	cr_assert_eq(wh_idmap_get(&map, 1), values);
	cr_assert_lt(heap->used_bytes, WH_KIB);

	wh_idmap_remove(&map, heap, 1);
	cr_assert_eq(heap->used_bytes, 0);
}

/* The map alternately grows and shrinks, so that it is rehashed both ways. */
static void compare_with_array(const uint64_t *keys)
{
	struct wh_heap *heap = fresh_heap();
	struct wh_idmap map = { 0 };
	void *model[KEYS] = { 0 };
	size_t count = 0;

	for (int step = 0; step < 200000; step++) {
		size_t at = draw(KEYS), put_percent = step / 20000 % 2 == 0 ? 80 : 1;

		count -= model[at] != NULL;
		model[at] = draw(100) < put_percent ? &values[draw(sizeof(values))] : NULL;
		count += model[at] != NULL;
		if (model[at] != NULL)
			wh_idmap_put(&map, heap, keys[at], model[at]);
		else
			wh_idmap_remove(&map, heap, keys[at]);
		CHECK(map.count == count);
		for (size_t other = 0; step % 500 == 0 && other < KEYS; other++)
			CHECK(wh_idmap_get(&map, keys[other]) == model[other]);
	}
}

Test(idmap, serial_keys_agree_with_a_model)
{
	uint64_t keys[KEYS];

	for (size_t at = 0; at < KEYS; at++)
		keys[at] = at + 1;
	compare_with_array(keys);
}

Test(idmap, hashed_keys_agree_with_a_model)
{
	uint64_t keys[KEYS];

	for (size_t at = 0; at < KEYS; at++)
		keys[at] = draw(UINT64_MAX) + 1;
	compare_with_array(keys);
}

#define MANY_KEYS 40000

static void expect_all(const struct wh_idmap *map, const uint64_t *keys, void *const *model)
{
	size_t visited = 0;

	for (size_t at = 0; at < MANY_KEYS; at++)
		CHECK(wh_idmap_get(map, keys[at]) == model[at]);
	WH_IDMAP_FOR_EACH(slot, map) {
		CHECK(wh_idmap_get(map, slot->key) == slot->value);
		visited++;
	}
	CHECK(visited == map->count);
}

Test(idmap, large_map_is_resized_over_many_calls_and_agrees_with_a_model_meanwhile)
{
	static uint64_t keys[MANY_KEYS];
	static void *model[MANY_KEYS];
	struct wh_heap *heap = fresh_heap();
	struct wh_idmap map = { 0 };
	size_t calls_while_resizing = 0;

	for (size_t at = 0; at < MANY_KEYS; at++)
		keys[at] = draw(UINT64_MAX) + 1;
	for (size_t step = 0; step < 12 * MANY_KEYS; step++) {
		size_t at = draw(MANY_KEYS);

		model[at] = step / (6 * MANY_KEYS) == 0 && draw(20) > 0 ? &values[draw(256)] : NULL;
		if (model[at] != NULL)
			wh_idmap_put(&map, heap, keys[at], model[at]);
		else
			wh_idmap_remove(&map, heap, keys[at]);
		CHECK(wh_idmap_get(&map, keys[at]) == model[at]);
		if (map.resize != NULL && ++calls_while_resizing % 256 == 0)
			expect_all(&map, keys, model);
	}
	expect_all(&map, keys, model);
	cr_assert_gt(calls_while_resizing, 2000);
	while (map.resize == NULL)
		wh_idmap_put(&map, heap, draw(UINT64_MAX) + 1, values);
	wh_idmap_clear(&map, heap);
	cr_assert_eq(heap->used_bytes, 0);
}
