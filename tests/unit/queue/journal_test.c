#include "dataplane/queue/journal.h"

#include "dataplane/message/message.h"
#include "dataplane/wal/block.h"
#include "tests/unit/ipc/fixture.h"

#define BLOCK_BYTES (256 * WH_KIB)
#define SUBQUEUES 20000

static struct wh_journal journal;
static struct wh_drafts subqueues[SUBQUEUES];
static size_t written_bytes;

static void set_up(void)
{
	static struct wh_wheel wheel;

	open_posts();
	wh_wheel_init(&wheel, 0);
	wh_journal_init(&journal, &ipcs[0], &wheel);
	journal.block_bytes = BLOCK_BYTES;
	for (size_t at = 0; at < SUBQUEUES; at++)
		subqueues[at].subqueue_key = wh_subqueue_key(at + 1, 0);
}

TestSuite(journal, .init = set_up);

static size_t used_bytes(void)
{
	return ipcs[0].heap->used_bytes;
}

static struct wh_stored_message message_of(uint64_t number, const uint8_t *content,
					   size_t body_bytes)
{
	return (struct wh_stored_message){ number,
					   UINT64_MAX,
					   true,
					   wh_text("\1x\1k"),
					   wh_bytes_of(content, 2),
					   wh_bytes_of(content + 2, body_bytes) };
}

static void log_message(size_t subqueue, uint64_t number, size_t body_bytes)
{
	static const uint8_t content[WH_SMALL_CONTENT_MAX];
	struct wh_stored_message message = message_of(number, content, body_bytes);

	wh_journal_message(&journal, &subqueues[subqueue], &message, NULL);
}

static void on_block(void *context, const struct wh_msg *msg)
{
	const struct wh_block *block = ((const struct wh_msg_block *)wh_msg_body(msg))->block;

	(void)context;
	CHECK(msg->type == WH_MSG_BLOCK);
	CHECK(block->rest.size > 0 || wh_block_is_whole(block->head));
	written_bytes += wh_block_footprint(block->head->bytes);
	wh_journal_on_synced(&journal);
}

/* Plays the disk until all is written, and checks that the journal foresaw how much that is. */
static void write_all(void)
{
	size_t foreseen_bytes = wh_journal_unwritten_bytes(&journal);

	for (uint64_t now_us = 0; wh_journal_unwritten_bytes(&journal) > 0;
	     now_us += WH_SECOND_US) {
		wh_wheel_run(journal.wheel, now_us);
		wh_journal_finish_turn(&journal, now_us);
		wh_ipc_flush(&ipcs[0]);
		wh_ipc_drain(&ipcs[CONTROL], on_block, NULL);
	}
	cr_assert_leq(written_bytes, foreseen_bytes);
	cr_assert_geq(written_bytes, foreseen_bytes / 4 * 3);
	cr_assert_eq(journal.pending_bytes, 0);
	cr_assert_eq(used_bytes(), 0);
}

Test(journal, one_small_message_in_each_of_many_subqueues_costs_little_more_than_its_record)
{
	for (size_t subqueue = 0; subqueue < SUBQUEUES; subqueue++)
		log_message(subqueue, 1, 200);
	cr_assert_leq(used_bytes(), 400UL * SUBQUEUES);
	cr_assert_geq(journal.pending_bytes, used_bytes());
	cr_assert_leq(journal.pending_bytes, used_bytes() / 10 * 11);
	write_all();
}

Test(journal, the_room_that_drafts_have_to_grow_is_counted)
{
	for (uint64_t number = 1; number <= 2000; number++) {
		log_message(0, number, draw_magnitude(12));
		log_message(number, 1, draw_magnitude(12));
		CHECK(journal.pending_bytes >= used_bytes());
	}
	write_all();
}

Test(journal, drops_swamp_it_by_their_memory_and_not_by_their_number)
{
	uint64_t number = 1;

	for (; number < 1000000; number++)
		wh_journal_drop(&journal, subqueues, (struct wh_number_run){ number, 1 },
				(struct wh_tally){ 0 });
	cr_assert_lt(used_bytes(), WH_KIB);
	while (!wh_journal_is_backlogged_by_drops(&journal)) {
		number += 2;
		wh_journal_drop(&journal, &subqueues[draw(SUBQUEUES)],
				(struct wh_number_run){ number, 1 }, (struct wh_tally){ 0 });
		CHECK(used_bytes() < 9 * BLOCK_BYTES);
	}
	cr_assert(wh_journal_is_backlogged(&journal));
	write_all();
	cr_assert_not(wh_journal_is_backlogged_by_drops(&journal));
}

Test(journal, drops_that_wait_for_other_shards_swamp_it_too)
{
	for (size_t subqueue = 0; subqueue < SUBQUEUES; subqueue++)
		wh_journal_drop_late(&journal, &subqueues[subqueue], 1, (struct wh_tally){ 0 },
				     wh_bit(1), 1);
	wh_journal_finish_turn(&journal, 0);
	cr_assert(wh_journal_is_backlogged(&journal));
	wh_journal_on_flushed(&journal);
	write_all();
}
