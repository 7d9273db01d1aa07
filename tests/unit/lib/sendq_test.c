#include "dataplane/io/sendq.h"

#include "tests/unit/lib/fixture.h"

static void count_release(void *context, void *item)
{
	(void)item;
	++*(size_t *)context;
}

Test(sendq, reserved_bytes_are_queued_only_by_the_commit)
{
	struct wh_sendq queue;

	wh_sendq_init(&queue, fresh_heap());

	uint8_t *end = wh_copy(wh_sendq_reserve(&queue, 100), wh_text("abc"));

	cr_assert_eq(wh_sendq_peek(&queue, 0).size, 0);
	wh_sendq_commit(&queue, end);
	cr_assert(wh_bytes_equal(wh_sendq_peek(&queue, 0), wh_text("abc")));
}

Test(sendq, attached_bytes_are_not_copied_and_are_released_with_their_last_byte)
{
	struct wh_bytes body = wh_text("body");
	struct wh_sendq queue;
	size_t releases = 0;

	wh_sendq_init(&queue, fresh_heap());
	wh_sendq_write(&queue, wh_text("<"));
	wh_sendq_attach(&queue, body, count_release, &releases, NULL);
	wh_sendq_write(&queue, wh_text(">"));
	cr_assert_eq(wh_sendq_peek(&queue, 1).data, body.data);

	wh_sendq_drop(&queue, 4);
	cr_assert_eq(releases, 0);
	wh_sendq_drop(&queue, 1);
	cr_assert_eq(releases, 1);
	cr_assert(wh_bytes_equal(wh_sendq_peek(&queue, 0), wh_text(">")));
}

Test(sendq, held_bytes_are_released_by_the_queue_or_the_last_holder_whichever_is_later)
{
	struct wh_heap *heap = fresh_heap();
	struct wh_sendq queue;
	size_t releases = 0;

	wh_sendq_init(&queue, heap);
	wh_sendq_attach(&queue, wh_text("one"), count_release, &releases, NULL);
	wh_sendq_attach(&queue, wh_text("two"), count_release, &releases, NULL);

	struct wh_sendq_hold *first = wh_sendq_hold(&queue, 0), *second = wh_sendq_hold(&queue, 2);

	wh_sendq_let_go(heap, wh_sendq_hold(&queue, 3));
	cr_assert_eq(releases, 0);
	wh_sendq_clear(&queue);
	cr_assert_eq(releases, 1);
	wh_sendq_let_go(heap, first);
	cr_assert_eq(releases, 1);
	wh_sendq_let_go(heap, second);
	cr_assert_eq(releases, 2);
	cr_assert_eq(heap->used_bytes, 0);
}

Test(sendq, only_attached_bytes_with_a_release_can_be_held)
{
	const char *held = "-++--++--";
	struct wh_heap *heap = fresh_heap();
	struct wh_sendq queue;
	size_t releases = 0;

	wh_sendq_init(&queue, heap);
	wh_sendq_write(&queue, wh_text("<"));
	wh_sendq_attach(&queue, wh_text("abcd"), count_release, &releases, NULL);
	wh_sendq_space_attached(&queue, 2, wh_text(", "));
	wh_sendq_write(&queue, wh_text(">"));
	wh_sendq_attach(&queue, wh_text("e"), NULL, NULL, NULL);
	for (size_t at = 0; held[at] != '\0'; at++)
		cr_assert_eq(wh_sendq_hold(&queue, at) != NULL, held[at] == '+', "at %zu", at);
}

Test(sendq, spaced_bytes_read_the_same_from_any_offset)
{
	struct wh_bytes expected = wh_text("<abc, def, ghi>");
	struct wh_sendq queue;
	size_t releases = 0;

	wh_sendq_init(&queue, fresh_heap());
	wh_sendq_write(&queue, wh_text("<"));
	wh_sendq_attach(&queue, wh_text("abcdefghi"), count_release, &releases, NULL);
	wh_sendq_space_attached(&queue, 3, wh_text(", "));
	wh_sendq_write(&queue, wh_text(">"));
	for (; expected.size > 0; expected = wh_bytes_from(expected, 1)) {
		CHECK(wh_sendq_bytes(&queue) == expected.size && releases == (expected.size == 1));
		for (size_t at = 0; at < expected.size; at++) {
			struct wh_bytes seen = wh_sendq_peek(&queue, at);

			CHECK(seen.size > 0 && at + seen.size <= expected.size);
			CHECK(wh_bytes_equal(seen, wh_bytes_of(expected.data + at, seen.size)));
		}
		wh_sendq_drop(&queue, 1);
	}
}

/* The model is the whole byte stream, generated beforehand. */
Test(sendq, random_use_agrees_with_a_model)
{
	static uint8_t stream[16 * WH_MIB];
	struct wh_heap *heap = fresh_heap();
	struct wh_sendq queue;
	size_t front = 0, back = 0, attachments = 0, releases = 0;

	for (size_t at = 0; at < sizeof(stream); at++)
		stream[at] = (uint8_t)draw(256);
	wh_sendq_init(&queue, heap);
	while (back + 64 * WH_KIB < sizeof(stream)) {
		struct wh_bytes next = wh_bytes_of(stream + back, draw_magnitude(16));
		size_t offset = draw(back - front + 1), action = draw(8);
		struct wh_bytes seen = wh_sendq_peek(&queue, offset);

		CHECK(wh_sendq_bytes(&queue) == back - front);
		CHECK((seen.size > 0) == (front + offset < back));
		CHECK(front + offset + seen.size <= back);
		CHECK(wh_bytes_equal(seen, wh_bytes_of(stream + front + offset, seen.size)));

		if (action == 0) {
			offset = draw(4) == 0 ? back - front : offset;
			wh_sendq_drop(&queue, offset);
			front += offset;
			CHECK(front < back || (heap->used_bytes == 0 && releases == attachments));
			continue;
		}
		if (action == 1) {
			wh_sendq_attach(&queue, next, count_release, &releases, NULL);
			attachments++;
		} else if (action == 2) {
			uint8_t *room = wh_sendq_reserve(&queue, next.size + 1 + draw(500));

			wh_sendq_commit(&queue, wh_copy(room, next));
		} else {
			wh_sendq_write(&queue, next);
		}
		back += next.size;
	}
	wh_sendq_clear(&queue);
	cr_assert_eq(releases, attachments);
	cr_assert_eq(heap->used_bytes, 0);
}
