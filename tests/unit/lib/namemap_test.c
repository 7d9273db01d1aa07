#include "dataplane/lib/namemap.h"

#include "tests/unit/lib/fixture.h"

#define ITEMS 512

struct item {
	struct wh_named named;
	uint8_t name[ITEMS / 2];
	bool added;
};

/* Two names of each length up to 255: all zeroes, and (except for length 0) one byte different. */
static void name_items(struct item *items)
{
	for (size_t at = 1; at < ITEMS; at++) {
		size_t length = at / 2;

		items[at] = (struct item){ .named.name = wh_bytes_of(items[at].name, length) };
		if (at % 2 == 0)
			items[at].name[draw(length)] = 1;
	}
}

/* Returns whether any two names shared a hash. */
static bool compare_with_flags(uint64_t secret)
{
	static struct item items[ITEMS];
	struct wh_heap *heap = fresh_heap();
	struct wh_namemap map = { .secret = secret };
	bool collided = false;

	name_items(items);
	for (int step = 0; step < 50000; step++) {
		struct item *item = &items[1 + draw(ITEMS - 1)];

		CHECK(wh_namemap_get(&map, item->named.name) ==
		      (item->added ? &item->named : NULL));
		if (item->added)
			wh_namemap_remove(&map, heap, &item->named);
		else
			wh_namemap_add(&map, heap, &item->named);
		item->added = !item->added;
		collided |= item->named.same_hash != NULL;
	}
	for (size_t at = 1; at < ITEMS; at++) {
		if (items[at].added)
			wh_namemap_remove(&map, heap, &items[at].named);
	}
	cr_assert_eq(heap->used_bytes, 0);
	return collided;
}

Test(namemap, similar_names_hash_apart_and_agree_with_a_model)
{
	cr_assert_not(compare_with_flags(draw(UINT64_MAX)));
}

/* This secret cancels the hash's own constant, so that nearly every product in it is zero. */
Test(namemap, colliding_names_agree_with_a_model)
{
	cr_assert(compare_with_flags(UINT64_C(0xd6e8feb86659fd93)), "no names collided");
}

Test(namemap, names_are_compared_by_content)
{
	struct wh_namemap map = { .secret = 1 };
	struct wh_named item = { .name = wh_text("work") };

	wh_namemap_add(&map, fresh_heap(), &item);
	cr_assert_eq(wh_namemap_get(&map, wh_bytes_of("worker", 4)), &item);
	cr_assert_null(wh_namemap_get(&map, wh_text("worker")));
}
