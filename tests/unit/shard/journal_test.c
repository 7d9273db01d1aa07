#include "dataplane/shard/journal.h"

#include "dataplane/log/block.h"
#include "dataplane/mail/message.h"
#include "tests/unit/mail/fixture.h"

#define BLOCK_BYTES (256 * WH_KIB)
#define LANES 20000

static struct wh_journal journal;
static struct wh_drafts lanes[LANES];
static size_t written_bytes;

static void set_up(void)
{
	static struct wh_wheel wheel;

	open_posts();
	wh_wheel_init(&wheel, 0);
	wh_journal_init(&journal, &posts[0], &wheel);
	journal.block_bytes = BLOCK_BYTES;
	for (size_t at = 0; at < LANES; at++)
		lanes[at].lane_key = wh_lane_key(at + 1, 0);
}

TestSuite(journal, .init = set_up);

static size_t used_bytes(void)
{
	return posts[0].heap->used_bytes;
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

static void log_message(size_t lane, uint64_t number, size_t body_bytes)
{
	static const uint8_t content[WH_SMALL_CONTENT_MAX];
	struct wh_stored_message message = message_of(number, content, body_bytes);

	wh_journal_message(&journal, &lanes[lane], &message, NULL);
}

static void on_block(void *context, unsigned sender, const struct wh_mail *mail)
{
	const struct wh_block *block = ((const struct wh_mail_block *)wh_mail_body(mail))->block;

	(void)context;
	(void)sender;
	CHECK(mail->type == WH_MAIL_BLOCK);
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
		wh_post_flush(&posts[0]);
		wh_post_drain(&posts[CONTROL], on_block, NULL);
	}
	cr_assert_leq(written_bytes, foreseen_bytes);
	cr_assert_geq(written_bytes, foreseen_bytes / 4 * 3);
	cr_assert_eq(journal.pending_bytes, 0);
	cr_assert_eq(used_bytes(), 0);
}

Test(journal, one_small_message_in_each_of_many_lanes_costs_little_more_than_its_record)
{
	for (size_t lane = 0; lane < LANES; lane++)
		log_message(lane, 1, 200);
	cr_assert_leq(used_bytes(), 400UL * LANES);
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
		wh_journal_drop(&journal, lanes, (struct wh_number_run){ number, 1 },
				(struct wh_tally){ 0 });
	cr_assert_lt(used_bytes(), WH_KIB);
	while (!wh_journal_is_swamped_by_drops(&journal)) {
		number += 2;
		wh_journal_drop(&journal, &lanes[draw(LANES)], (struct wh_number_run){ number, 1 },
				(struct wh_tally){ 0 });
		CHECK(used_bytes() < 9 * BLOCK_BYTES);
	}
	cr_assert(wh_journal_is_swamped(&journal));
	write_all();
	cr_assert_not(wh_journal_is_swamped_by_drops(&journal));
}

Test(journal, drops_that_wait_for_other_shards_swamp_it_too)
{
	for (size_t lane = 0; lane < LANES; lane++)
		wh_journal_drop_late(&journal, &lanes[lane], 1, (struct wh_tally){ 0 }, wh_bit(1),
				     1);
	wh_journal_finish_turn(&journal, 0);
	cr_assert(wh_journal_is_swamped(&journal));
	wh_journal_on_flushed(&journal);
	write_all();
}
