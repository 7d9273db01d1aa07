#include "dataplane/shard/backlog.h"

#include "tests/unit/mail/fixture.h"

#define MESSAGES 20000

TestSuite(backlog, .init = open_posts);

static struct wh_post *const post = &posts[0];
static struct wh_backlog backlog;
static uint64_t appended;

/* Each body starts with the message's serial number. */
static void append(size_t count, size_t body_bytes)
{
	static _Alignas(WH_MAIL_ALIGNMENT) uint8_t batch[WH_MIB];
	struct wh_message header = wh_message_header(0, 0, body_bytes, false);

	for (size_t at = 0; at < count; at++) {
		memcpy(&batch[at * header.bytes], &header, sizeof(header));
		wh_store_be64(&batch[at * header.bytes + sizeof(header)], appended++);
	}
	wh_backlog_append(&backlog, post->heap, wh_bytes_of(batch, count * header.bytes), count);
}

static void append_blob(void)
{
	struct {
		struct wh_message header;
		struct wh_blob *blob;
		uint8_t route[WH_ROUTE_BYTES_MAX]; /* unused, but gcc cannot tell */
	} message = { wh_message_header(0, 0, WH_SMALL_CONTENT_MAX + 1, true),
		      wh_blob_try_create(post, WH_SMALL_CONTENT_MAX + 1) };

	wh_store_be64(message.blob->data, appended++);
	wh_backlog_append_one(&backlog, post, &message.header, (struct wh_trailer){ WH_NEVER });
}

static uint64_t serial_at(struct wh_place place)
{
	return wh_load_be64(wh_message_body(wh_place_message(place)).data);
}

static struct wh_place take(void)
{
	return wh_backlog_take(&backlog, post->heap);
}

Test(backlog, messages_leave_in_order_and_an_empty_backlog_holds_no_memory)
{
	for (size_t size = 8; size <= WH_SMALL_CONTENT_MAX; size *= 2) {
		append(100, size);
		append_blob();
	}
	cr_assert_eq(backlog.ready, appended);
	for (uint64_t serial = 0; serial < appended; serial++) {
		struct wh_place place = take();

		CHECK(serial_at(place) == serial && !wh_place_message(place)->redelivered);
		wh_place_discard(place, post);
	}
	cr_assert_eq(post->heap->used_bytes, 0);
}

Test(backlog, the_oldest_ready_message_is_next_however_they_are_put_back)
{
	static bool ready[MESSAGES + 64], returned[MESSAGES + 64];
	static struct wh_place taken[MESSAGES + 64];
	size_t taken_count = 0, oldest = 0;

	while (appended < MESSAGES || backlog.ready + taken_count > 0) {
		size_t choice = draw(100);

		if (choice < 3 && appended < MESSAGES) {
			size_t first = appended;

			if (choice == 0)
				append_blob();
			else
				append(1 + draw(30), 8 + draw_magnitude(10));
			memset(&ready[first], true, appended - first);
		} else if (choice < 52 && backlog.ready > 0) {
			struct wh_place place = taken[taken_count++] = take();

			while (!ready[oldest])
				oldest++;
			CHECK(serial_at(place) == oldest);
			CHECK(wh_place_message(place)->redelivered == returned[oldest]);
			ready[oldest] = false;
		} else if (choice >= 52 && taken_count > 0) {
			size_t at = draw(taken_count), serial = serial_at(taken[at]);

			if (choice < 75) {
				wh_backlog_put_back(&backlog, post->heap, taken[at]);
				ready[serial] = returned[serial] = true;
				oldest = WH_MIN(oldest, serial);
			} else {
				wh_place_discard(taken[at], post);
			}
			taken[at] = taken[--taken_count];
		}
	}
	cr_assert_eq(post->heap->used_bytes, 0);
}

Test(backlog, a_purge_discards_what_is_ready_and_spares_what_was_taken)
{
	append_blob();
	append_blob();
	append(5, 8);
	append_blob();
	append(3000, 100);

	struct wh_place kept = take();

	wh_backlog_put_back(&backlog, post->heap, take());
	wh_backlog_purge(&backlog, post);
	cr_assert_eq(backlog.ready, 0);

	append(1, 8);
	wh_backlog_put_back(&backlog, post->heap, kept);
	kept = take();
	cr_assert_eq(serial_at(kept), 0);
	wh_place_discard(kept, post);
	kept = take();
	cr_assert_eq(serial_at(kept), appended - 1);
	wh_place_discard(kept, post);
	cr_assert_eq(post->heap->used_bytes, 0);
}

Test(backlog, stragglers_pin_little_and_keep_their_positions)
{
	struct wh_place stragglers[MESSAGES / 1000];

	while (appended < MESSAGES)
		append(1000, 100);
	for (size_t serial = 0; serial < MESSAGES; serial++) {
		if (serial % 1000 == 0)
			stragglers[serial / 1000] = take();
		else
			wh_place_discard(take(), post);
	}
	cr_assert_gt(post->heap->used_bytes, WH_MIB / 2);
	for (size_t at = 0; at < WH_COUNT_OF(stragglers); at++)
		wh_place_move_straggler(&stragglers[at], post->heap);
	cr_assert_lt(post->heap->used_bytes, WH_COUNT_OF(stragglers) * 256);

	for (size_t at = WH_COUNT_OF(stragglers); at-- > 0;)
		wh_backlog_put_back(&backlog, post->heap, stragglers[at]);
	for (size_t serial = 0; serial < MESSAGES; serial += 1000)
		cr_assert_eq(serial_at(take()), serial);
}

Test(backlog, one_small_message_costs_little)
{
	append(1, 8);
	cr_assert_lt(post->heap->used_bytes, WH_KIB);
}
