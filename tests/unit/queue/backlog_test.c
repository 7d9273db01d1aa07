#include "dataplane/queue/backlog.h"

#include "tests/unit/ipc/fixture.h"

#define MESSAGES 20000

TestSuite(backlog, .init = open_posts);

static struct wh_ipc *const ipc = &ipcs[0];
static struct wh_backlog backlog;
static uint64_t appended;

/* Each body starts with the message's serial number. */
static void append(size_t count, size_t body_bytes)
{
	static _Alignas(WH_MSG_ALIGNMENT) uint8_t batch[WH_MIB];
	struct wh_message header = wh_message_header(0, 0, body_bytes, false);

	for (size_t at = 0; at < count; at++) {
		memcpy(&batch[at * header.bytes], &header, sizeof(header));
		wh_store_be64(&batch[at * header.bytes + sizeof(header)], appended++);
	}
	wh_backlog_append(&backlog, ipc->heap, wh_bytes_of(batch, count * header.bytes), count, 0);
}

static void append_blob(void)
{
	struct {
		struct wh_message header;
		struct wh_blob *blob;
		uint8_t route[WH_ROUTE_BYTES_MAX]; /* unused, but gcc cannot tell */
	} message = { wh_message_header(0, 0, WH_SMALL_CONTENT_MAX + 1, true),
		      wh_blob_try_create(ipc, WH_SMALL_CONTENT_MAX + 1) };

	wh_store_be64(message.blob->data, appended++);
	wh_backlog_append_one(&backlog, ipc, &message.header, (struct wh_trailer){ WH_NEVER });
}

static uint64_t serial_at(struct wh_place place)
{
	return wh_load_be64(wh_message_body(wh_place_message(place)).data);
}

static struct wh_place take(void)
{
	return wh_backlog_take(&backlog, ipc->heap);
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
		wh_place_discard(place, ipc);
	}
	cr_assert_eq(ipc->heap->used_bytes, 0);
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
				wh_place_message(taken[at])->redelivered = true;
				wh_backlog_put_back(&backlog, ipc->heap, taken[at]);
				ready[serial] = returned[serial] = true;
				oldest = WH_MIN(oldest, serial);
			} else {
				wh_place_discard(taken[at], ipc);
			}
			taken[at] = taken[--taken_count];
		}
	}
	cr_assert_eq(ipc->heap->used_bytes, 0);
}

Test(backlog, a_purge_discards_what_is_ready_and_spares_what_was_taken)
{
	append_blob();
	append_blob();
	append(5, 8);
	append_blob();
	append(3000, 100);

	struct wh_place kept = take();

	wh_backlog_put_back(&backlog, ipc->heap, take());
	wh_backlog_purge(&backlog, ipc);
	cr_assert_eq(backlog.ready, 0);

	append(1, 8);
	wh_backlog_put_back(&backlog, ipc->heap, kept);
	kept = take();
	cr_assert_eq(serial_at(kept), 0);
	wh_place_discard(kept, ipc);
	kept = take();
	cr_assert_eq(serial_at(kept), appended - 1);
	wh_place_discard(kept, ipc);
	cr_assert_eq(ipc->heap->used_bytes, 0);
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
			wh_place_discard(take(), ipc);
	}
	cr_assert_gt(ipc->heap->used_bytes, WH_MIB / 2);
	for (size_t at = 0; at < WH_COUNT_OF(stragglers); at++)
		wh_place_move_straggler(&stragglers[at], ipc->heap);
	cr_assert_lt(ipc->heap->used_bytes, WH_COUNT_OF(stragglers) * 256);

	for (size_t at = WH_COUNT_OF(stragglers); at-- > 0;)
		wh_backlog_put_back(&backlog, ipc->heap, stragglers[at]);
	for (size_t serial = 0; serial < MESSAGES; serial += 1000)
		cr_assert_eq(serial_at(take()), serial);
}

Test(backlog, one_small_message_costs_little)
{
	append(1, 8);
	cr_assert_lt(ipc->heap->used_bytes, WH_KIB);
}

/* What should be ready, by serial number. */
static struct {
	uint64_t deadline_us;
	bool is_ready;
} model[MESSAGES];

static void append_due(struct wh_backlog *to, uint64_t deadline_us, uint64_t now_us)
{
	struct wh_message header = wh_message_header(0, 0, 8 + draw_magnitude(10), false);
	struct wh_message *message = wh_backlog_place(
		to, ipc->heap, header, (struct wh_trailer){ deadline_us, .born_us = now_us });

	model[appended].deadline_us = deadline_us;
	model[appended].is_ready = true;
	wh_store_be64((uint8_t *)wh_message_body(message).data, appended++);
}

static void discard_expired(struct wh_place place, uint64_t now_us)
{
	CHECK(model[serial_at(place)].is_ready && model[serial_at(place)].deadline_us < now_us);
	model[serial_at(place)].is_ready = false;
	wh_place_discard(place, ipc);
}

static void expire_all(uint64_t now_us)
{
	struct wh_agenda returned = { 0 };
	struct wh_place place;
	uint64_t ready = 0;

	while (wh_backlog_take_expired(&backlog, ipc->heap, now_us, &place))
		discard_expired(place, now_us);
	wh_backlog_take_expired_returned(&backlog, ipc->heap, now_us, SIZE_MAX, &returned);
	while (returned.count > 0)
		discard_expired(wh_agenda_pop(&returned, ipc->heap).place, now_us);

	uint64_t next_us =
		WH_MIN(wh_backlog_fresh_deadline(&backlog), backlog.returned_deadline_us);

	CHECK(next_us >= now_us);
	for (uint64_t serial = 0; serial < appended; serial++) {
		CHECK(!model[serial].is_ready || model[serial].deadline_us >= next_us);
		ready += model[serial].is_ready;
	}
	CHECK(backlog.ready == ready);
}

/* Takes some, and puts half of them back. */
static void consume_some(void)
{
	struct wh_place taken[16];
	size_t count = draw(1 + WH_MIN(backlog.ready, WH_COUNT_OF(taken)));

	for (size_t at = 0, oldest = 0; at < count; at++) {
		while (!model[oldest].is_ready)
			oldest++;
		taken[at] = take();
		CHECK(serial_at(taken[at]) == oldest++);
	}
	for (size_t at = 0; at < count; at++) {
		bool returns = model[serial_at(taken[at])].is_ready = draw(2) == 0;

		if (returns)
			wh_backlog_put_back(&backlog, ipc->heap, taken[at]);
		else
			wh_place_discard(taken[at], ipc);
	}
}

Test(backlog, a_message_expires_when_due_wherever_it_is_and_the_rest_keep_their_order)
{
	for (uint64_t now_us = 1; appended < MESSAGES - 64; now_us += draw(400)) {
		struct wh_backlog tail = { .is_tail = true }, *to = draw(4) == 0 ? &tail : &backlog;
		bool all_are_brief = draw(2) == 0;

		for (size_t left = draw_magnitude(6); left > 0; left--)
			append_due(to,
				   !all_are_brief && draw(8) == 0
					   ? WH_NEVER
					   : now_us + draw_magnitude(all_are_brief ? 9 : 16),
				   now_us);
		wh_backlog_join(&backlog, ipc->heap, &tail, true);
		consume_some();
		expire_all(now_us);
		if (draw(300) == 0) {
			wh_backlog_purge(&backlog, ipc);
			memset(model, 0, sizeof(model));
		}
	}
	while (backlog.ready > 0)
		consume_some();
	cr_assert_eq(backlog.fresh_bytes, 0);
	cr_assert_eq(ipc->heap->used_bytes, 0);
}

Test(backlog, what_expires_behind_a_lasting_head_gives_its_memory_back)
{
	append_due(&backlog, WH_NEVER, 0);
	while (appended < MESSAGES)
		append_due(&backlog, 1 + draw(1000), 0);
	expire_all(2000);
	cr_assert_eq(backlog.ready, 1);
	cr_assert_lt(ipc->heap->used_bytes, 4 * WH_KIB);
}
