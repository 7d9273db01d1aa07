#include "dataplane/wal/block.h"
#include "dataplane/wal/log.h"
#include "tests/unit/ipc/fixture.h"

#define BLOCK_BYTES (256 * WH_KIB)
#define SUBQUEUES 20000

static struct wh_wal_buffer wal;
static struct wh_wal_log subqueues[SUBQUEUES];
static size_t written_bytes;

static void set_up(void)
{
	static struct wh_wheel wheel;

	open_ipcs();
	wh_wheel_init(&wheel, 0);
	wh_wal_init(&wal, &ipcs[0], &wheel);
	wal.block_bytes = BLOCK_BYTES;
	for (size_t at = 0; at < SUBQUEUES; at++)
		subqueues[at] = (struct wh_wal_log){ &wal, wh_subqueue_id(at + 1, 0), 1 };
}

TestSuite(wal_buffer, .init = set_up);

static size_t used_bytes(void)
{
	return ipcs[0].heap->used_bytes;
}

static struct wh_wal_message message_of(uint64_t seq, const uint8_t *content, size_t body_bytes)
{
	return (struct wh_wal_message){ seq,
					UINT64_MAX,
					true,
					wh_text("\1x\1k"),
					wh_bytes_of(content, 2),
					wh_bytes_of(content + 2, body_bytes) };
}

static void log_message(size_t subqueue, uint64_t seq, size_t body_bytes)
{
	static const uint8_t content[WH_SMALL_CONTENT_MAX];
	struct wh_wal_message message = message_of(seq, content, body_bytes);

	wh_wal_log_append(&subqueues[subqueue], &message, NULL);
}

static void on_block(void *context, const struct wh_msg *msg)
{
	struct wh_block *block = ((const struct wh_msg_block *)wh_msg_body(msg))->block;
	struct wh_wal_position start = { 0 };

	(void)context;
	CHECK(msg->type == WH_MSG_BLOCK);
	wh_block_seal_front(block, 1, start, start);
	CHECK(block->rest.size > 0 || wh_block_is_intact(block->head));
	written_bytes += wh_block_footprint(block->head->bytes);
	wh_wal_on_synced(&wal);
}

/* Plays the store until all is written, and checks that the buffer predicted how much that is. */
static void write_all(void)
{
	size_t foreseen_bytes = wh_wal_unwritten_bytes(&wal);

	for (uint64_t now_us = 0; wh_wal_unwritten_bytes(&wal) > 0; now_us += WH_SECOND_US) {
		wh_wheel_run(wal.wheel, now_us);
		wh_wal_finish_iteration(&wal, now_us);
		wh_ipc_flush(&ipcs[0]);
		wh_ipc_drain(&ipcs[CONTROL], on_block, NULL);
	}
	cr_assert_leq(written_bytes, foreseen_bytes);
	cr_assert_geq(written_bytes, foreseen_bytes / 4 * 3);
	cr_assert_eq(wal.pending_bytes, 0);
	cr_assert_eq(used_bytes(), 0);
}

Test(wal_buffer, one_small_message_in_each_of_many_subqueues_costs_little_more_than_its_record)
{
	for (size_t subqueue = 0; subqueue < SUBQUEUES; subqueue++)
		log_message(subqueue, 1, 200);
	cr_assert_leq(used_bytes(), 400UL * SUBQUEUES);
	cr_assert_geq(wal.pending_bytes, used_bytes());
	cr_assert_leq(wal.pending_bytes, used_bytes() / 10 * 11);
	write_all();
}

Test(wal_buffer, the_room_that_records_have_to_grow_is_counted)
{
	for (uint64_t seq = 1; seq <= 2000; seq++) {
		log_message(0, seq, draw_magnitude(12));
		log_message(seq, 1, draw_magnitude(12));
		CHECK(wal.pending_bytes >= used_bytes());
	}
	write_all();
}

Test(wal_buffer, acks_backlog_it_by_their_memory_and_not_by_their_number)
{
	uint64_t seq = 1;

	for (; seq < 1000000; seq++)
		wh_wal_log_ack(subqueues, seq, 1, (struct wh_wal_totals){ 0 });
	cr_assert_lt(used_bytes(), WH_KIB);
	while (!wh_wal_is_backlogged_by_acks(&wal)) {
		seq += 2;
		wh_wal_log_ack(&subqueues[draw(SUBQUEUES)], seq, 1, (struct wh_wal_totals){ 0 });
		CHECK(used_bytes() < 9 * BLOCK_BYTES);
	}
	cr_assert(wh_wal_is_backlogged(&wal));
	write_all();
	cr_assert_not(wh_wal_is_backlogged_by_acks(&wal));
}

Test(wal_buffer, deferred_acks_backlog_it_too)
{
	for (size_t subqueue = 0; subqueue < SUBQUEUES; subqueue++)
		wh_wal_log_ack_message(&subqueues[subqueue], 1, &(struct wh_message){ 1 },
				       wh_bit(1));
	wh_wal_finish_iteration(&wal, 0);
	cr_assert(wh_wal_is_backlogged(&wal));
	wh_wal_on_flushed(&wal);
	write_all();
}
