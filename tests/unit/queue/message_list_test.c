#include "dataplane/queue/classic/message_list.h"

#include "tests/unit/ipc/fixture.h"

#define MESSAGES 20000

TestSuite(message_list, .init = open_ipcs);

static struct wh_ipc *const ipc = &ipcs[0];
static struct wh_message_list list;
static uint64_t appended;

/* Each body starts with the message's id, which counts from 0. */
static void append(size_t count, size_t body_bytes)
{
	static _Alignas(WH_MSG_ALIGNMENT) uint8_t batch[WH_MIB];
	struct wh_message header = wh_message_header(0, 0, body_bytes, false);

	for (size_t at = 0; at < count; at++) {
		memcpy(&batch[at * header.bytes], &header, sizeof(header));
		wh_put_be64(&batch[at * header.bytes + sizeof(header)], appended++);
	}
	wh_message_list_append(&list, ipc,
			       (struct wh_run){ wh_bytes_of(batch, count * header.bytes), count,
						count * body_bytes },
			       (struct wh_trailer){ WH_NEVER });
}

static void append_blob(void)
{
	struct {
		struct wh_message header;
		struct wh_blob *blob;
		uint8_t route[WH_ROUTE_BYTES_MAX]; /* unused, but gcc cannot tell */
	} message = { wh_message_header(0, 0, WH_SMALL_CONTENT_MAX + 1, true),
		      wh_blob_try_create(ipc, WH_SMALL_CONTENT_MAX + 1) };

	wh_put_be64(message.blob->data, appended++);
	wh_message_list_append(&list, ipc, wh_run_of(&message.header),
			       (struct wh_trailer){ WH_NEVER });
}

static uint64_t id_at(struct wh_message_ref ref)
{
	return wh_get_be64(wh_message_body(wh_ref_message(ref)).data);
}

static struct wh_message_ref take(void)
{
	return wh_message_list_take(&list, ipc->heap);
}

static void purge(void)
{
	struct wh_chunk_chain rest = { 0 };

	wh_message_list_purge(&list, ipc, &rest);
	while (rest.first != NULL) {
		struct wh_chunk *chunk = rest.first;

		WH_CHUNK_FOR_EACH(message, chunk, 0)
			wh_message_drop(ipc, message);
		rest.first = chunk->next;
		wh_heap_free(ipc->heap, chunk);
	}
}

Test(message_list, messages_leave_in_order_and_an_empty_list_holds_no_memory)
{
	for (size_t size = 8; size <= WH_SMALL_CONTENT_MAX; size *= 2) {
		append(100, size);
		append_blob();
	}
	cr_assert_eq(list.ready, appended);
	for (uint64_t id = 0; id < appended; id++) {
		struct wh_message_ref ref = take();

		CHECK(id_at(ref) == id && !wh_ref_message(ref)->redelivered);
		wh_ref_discard(ref, ipc);
	}
	cr_assert_eq(ipc->heap->used_bytes, 0);
}

Test(message_list, the_oldest_ready_message_is_next_in_any_order_of_requeues)
{
	static bool ready[MESSAGES + 64], requeued[MESSAGES + 64];
	static struct wh_message_ref taken[MESSAGES + 64];
	size_t taken_count = 0, oldest = 0;

	while (appended < MESSAGES || list.ready + taken_count > 0) {
		size_t choice = draw(100);

		if (choice < 3 && appended < MESSAGES) {
			size_t first = appended;

			if (choice == 0)
				append_blob();
			else
				append(1 + draw(30), 8 + draw_magnitude(10));
			memset(&ready[first], true, appended - first);
		} else if (choice < 52 && list.ready > 0) {
			struct wh_message_ref ref = taken[taken_count++] = take();

			while (!ready[oldest])
				oldest++;
			CHECK(id_at(ref) == oldest);
			CHECK(wh_ref_message(ref)->redelivered == requeued[oldest]);
			ready[oldest] = false;
		} else if (choice >= 52 && taken_count > 0) {
			size_t at = draw(taken_count), id = id_at(taken[at]);

			if (choice < 75) {
				wh_ref_message(taken[at])->redelivered = true;
				wh_message_list_requeue(&list, ipc->heap, taken[at], 0);
				ready[id] = requeued[id] = true;
				oldest = WH_MIN(oldest, id);
			} else {
				wh_ref_discard(taken[at], ipc);
			}
			taken[at] = taken[--taken_count];
		}
	}
	cr_assert_eq(ipc->heap->used_bytes, 0);
}

Test(message_list, a_purge_discards_what_is_ready_and_spares_what_was_taken)
{
	append_blob();
	append_blob();
	append(5, 8);
	append_blob();
	append(3000, 100);

	struct wh_message_ref kept = take();

	wh_message_list_requeue(&list, ipc->heap, take(), 0);
	purge();
	cr_assert_eq(list.ready, 0);

	append(1, 8);
	wh_message_list_requeue(&list, ipc->heap, kept, 0);
	kept = take();
	cr_assert_eq(id_at(kept), 0);
	wh_ref_discard(kept, ipc);
	kept = take();
	cr_assert_eq(id_at(kept), appended - 1);
	wh_ref_discard(kept, ipc);
	cr_assert_eq(ipc->heap->used_bytes, 0);
}

Test(message_list, compacted_messages_pin_little_and_keep_their_positions)
{
	struct wh_message_ref unacked[MESSAGES / 1000];

	while (appended < MESSAGES)
		append(1000, 100);
	for (size_t id = 0; id < MESSAGES; id++) {
		if (id % 1000 == 0)
			unacked[id / 1000] = take();
		else
			wh_ref_discard(take(), ipc);
	}
	cr_assert_gt(ipc->heap->used_bytes, WH_MIB / 2);
	for (size_t at = 0; at < WH_COUNT_OF(unacked); at++)
		wh_ref_compact(&unacked[at], ipc->heap);
	cr_assert_lt(ipc->heap->used_bytes, WH_COUNT_OF(unacked) * 256);

	for (size_t at = WH_COUNT_OF(unacked); at-- > 0;)
		wh_message_list_requeue(&list, ipc->heap, unacked[at], 0);
	for (size_t id = 0; id < MESSAGES; id += 1000)
		cr_assert_eq(id_at(take()), id);
}

Test(message_list, one_small_message_costs_little)
{
	append(1, 8);
	cr_assert_lt(ipc->heap->used_bytes, WH_KIB);
}

/* The expected state of each message, by id. */
static struct {
	uint64_t deadline_us;
	bool is_ready;
} model[MESSAGES];

static void append_due(struct wh_message_list *to, uint64_t deadline_us, uint64_t now_us)
{
	struct wh_message header = wh_message_header(0, 0, 8 + draw_magnitude(10), false);
	struct wh_message *message = wh_message_list_reserve(
		to, ipc->heap, header, (struct wh_trailer){ deadline_us, .enqueued_us = now_us });

	model[appended].deadline_us = deadline_us;
	model[appended].is_ready = true;
	wh_put_be64((uint8_t *)wh_message_body(message).data, appended++);
}

static void discard_expired(struct wh_message_ref ref, uint64_t now_us)
{
	CHECK(model[id_at(ref)].is_ready && model[id_at(ref)].deadline_us < now_us);
	model[id_at(ref)].is_ready = false;
	wh_ref_discard(ref, ipc);
}

static void expire_all(uint64_t now_us)
{
	struct wh_min_heap requeued = { 0 };
	struct wh_message_ref ref;
	uint64_t ready = 0;

	while (wh_message_list_take_expired(&list, ipc->heap, now_us, &ref))
		discard_expired(ref, now_us);
	wh_message_list_take_expired_requeued(&list, ipc->heap, now_us, SIZE_MAX, &requeued);
	while (requeued.count > 0)
		discard_expired(wh_ref_pop(&requeued, ipc->heap), now_us);

	uint64_t next_us = WH_MIN(wh_message_list_next_deadline(&list), list.requeued_deadline_us);

	CHECK(next_us >= now_us);
	for (uint64_t id = 0; id < appended; id++) {
		CHECK(!model[id].is_ready || model[id].deadline_us >= next_us);
		ready += model[id].is_ready;
	}
	CHECK(list.ready == ready);
}

/* Takes some messages, and requeues about half of them. */
static void consume_some(void)
{
	struct wh_message_ref taken[16];
	size_t count = draw(1 + WH_MIN(list.ready, WH_COUNT_OF(taken)));

	for (size_t at = 0, oldest = 0; at < count; at++) {
		while (!model[oldest].is_ready)
			oldest++;
		taken[at] = take();
		CHECK(id_at(taken[at]) == oldest++);
	}
	for (size_t at = 0; at < count; at++) {
		bool requeues = model[id_at(taken[at])].is_ready = draw(2) == 0;

		if (requeues)
			wh_message_list_requeue(&list, ipc->heap, taken[at], 0);
		else
			wh_ref_discard(taken[at], ipc);
	}
}

Test(message_list, a_message_expires_when_due_wherever_it_is_and_the_rest_keep_their_order)
{
	for (uint64_t now_us = 1; appended < MESSAGES - 64; now_us += draw(400)) {
		struct wh_message_list tail_cache = { .is_tail_cache = true },
				       *to = draw(4) == 0 ? &tail_cache : &list;
		bool all_are_brief = draw(2) == 0;

		for (size_t left = draw_magnitude(6); left > 0; left--)
			append_due(to,
				   !all_are_brief && draw(8) == 0
					   ? WH_NEVER
					   : now_us + draw_magnitude(all_are_brief ? 9 : 16),
				   now_us);
		wh_message_list_join(&list, ipc->heap, &tail_cache, true);
		consume_some();
		expire_all(now_us);
		if (draw(300) == 0) {
			purge();
			memset(model, 0, sizeof(model));
		}
	}
	while (list.ready > 0)
		consume_some();
	cr_assert_eq(list.undelivered_bytes, 0);
	cr_assert_eq(ipc->heap->used_bytes, 0);
}

Test(message_list, what_expires_behind_a_lasting_head_gives_its_memory_back)
{
	append_due(&list, WH_NEVER, 0);
	while (appended < MESSAGES)
		append_due(&list, 1 + draw(1000), 0);
	expire_all(2000);
	cr_assert_eq(list.ready, 1);
	cr_assert_lt(ipc->heap->used_bytes, 4 * WH_KIB);
}
