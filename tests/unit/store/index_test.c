/* Tests how records change the index, and which records it refuses. */
#include "tests/unit/store/fixture.h"

TestSuite(index, .init = open_store);

static struct wh_index_subqueue *subqueue_of(uint64_t id)
{
	return wh_index_find(&wal_index, SUBQUEUE(id));
}

static uint64_t live(uint64_t id)
{
	return live_seqs(&wal_index, SUBQUEUE(id));
}

static uint64_t some_of(uint64_t seqs, size_t one_in)
{
	uint64_t chosen = 0;

	WH_FOR_EACH_BIT(seq, seqs)
		chosen |= draw(one_in) == 0 ? wh_bit(seq) : 0;
	return chosen;
}

/* Applies a record as if it were in that segment, without writing it. */
static void put_in(uint64_t segment, struct wh_record *record)
{
	struct {
		struct wh_block_head head;
		uint8_t record[SECTOR];
	} block = { { .at = { segment, 0 } } };

	wh_record_seal(record, record->bytes);
	CHECK(wh_index_apply(&wal_index, &block.head, memcpy(block.record, record, record->bytes)));
}

static void check_against(uint64_t model)
{
	const struct wh_index_subqueue *subqueue = subqueue_of(1);
	uint64_t segments_in_use = 0, count = 0;

	CHECK(live(1) == model &&
	      subqueue->persistent.count == (uint64_t)__builtin_popcountll(model));
	for (const struct wh_extent *extent = wh_extent_seek(subqueue, 0); extent != NULL;
	     extent = wh_extent_next(subqueue, extent)) {
		segments_in_use |= wh_bit(extent->segment->number);
		count += extent->live;
	}
	CHECK(count == subqueue->persistent.count);
	WH_LIST_FOR_EACH(link, &wal_index.segments) {
		const struct wh_store_segment *segment =
			WH_CONTAINER_OF(link, struct wh_store_segment, link);

		CHECK((segment->live_bytes > 0) ==
		      ((segments_in_use & wh_bit(segment->number)) != 0));
	}
}

/* Picks the live messages of a few neighbouring extents, as the compactor would. */
static uint64_t choose_compaction(void)
{
	const struct wh_extent *extent = wh_extent_seek(subqueue_of(1), draw(64));
	uint64_t seqs = 0;

	for (size_t left = 1 + draw(3); extent != NULL && left > 0; left--) {
		seqs |= SEQS(extent->first, wh_extent_end(extent) - 1);
		extent = wh_extent_next(subqueue_of(1), extent);
	}
	return seqs & live(1);
}

Test(index, acks_in_any_order_and_compactions_that_race_them_leave_the_right_messages)
{
	for (int round = 0; round < 300; round++) {
		uint64_t model = 0, next = 1, compacting = 0;

		do {
			uint64_t segment = 1 + draw(6), last = next + draw(8),
				 gone = some_of(model, 5);

			if (next < 64 && (model == 0 || draw(2) == 0)) {
				last = WH_MIN(last, 63);
				put_in(segment, messages(SUBQUEUE(1), SEQS(next, last), 0));
				model |= SEQS(next, last);
				next = last + 1;
			} else if (draw(2) == 0) {
				put_in(segment, acks(SUBQUEUE(1), gone, 0));
				model &= ~gone;
			} else if (compacting == 0) {
				compacting = choose_compaction();
			} else {
				put_in(segment, compacted(SUBQUEUE(1), compacting));
				compacting = 0;
			}
			check_against(model);
		} while (next < 64 || model != 0);
		wh_index_free(&wal_index);
		CHECK(wal_index.heap->used_bytes == 0);
	}
}

Test(index, acked_ranges_cross_the_words_of_a_bitmap)
{
	static bool gone[1001];
	struct wh_messages_record *wide = (void *)messages(SUBQUEUE(1), SEQS(1, 1), 0);

	wide->span = wide->count = 1000;
	put(&wide->head);
	for (int round = 0; round < 12; round++) {
		struct wh_ack_record *record = (void *)acks(SUBQUEUE(1), SEQS(1, 1), 0);
		struct wh_seq_range range = record->ranges[0] =
			(struct wh_seq_range){ 2 + draw(800), 1 + draw(199) };
		uint32_t count = 0;

		put(&record->head);
		memset(gone + range.first, true, range.count);

		const struct wh_extent *extent = wh_extent_seek(subqueue_of(1), 1);

		for (uint64_t seq = 1; seq <= 1000; count += !gone[seq++])
			CHECK(wh_extent_is_live(extent, seq) == !gone[seq]);
		CHECK(extent->live == count);
	}
}

Test(index, compaction_frees_the_old_segment_and_revives_nothing)
{
	put_in(1, messages(SUBQUEUE(1), SEQS(1, 9), 0));
	put_in(1, acks(SUBQUEUE(1), SEQS(1, 4), 0));
	put_in(2, compacted(SUBQUEUE(1), SEQS(3, 9)));
	cr_assert_eq(live(1), SEQS(5, 9));
	cr_assert_eq(wh_index_segment(&wal_index, 1)->live_bytes, 0);
	put_in(2, plain(WH_RECORD_DELETE_QUEUE, SUBQUEUE(1)));
	put_in(3, compacted(SUBQUEUE(1), SEQS(5, 9)));
	cr_assert(subqueue_of(1) == NULL && wh_index_segment(&wal_index, 2)->live_bytes == 0);
}

Test(index, reopening_discards_transient_messages)
{
	put(queue(1, "durable"));
	put(messages(SUBQUEUE(1), SEQS(1, 3), SEQS(1, 3)));
	put(messages(SUBQUEUE(1), SEQS(4, 6), 0));
	put(messages(SUBQUEUE(1), SEQS(7, 9), SEQS(7, 9)));
	put(messages(SUBQUEUE(2), SEQS(1, 3), 0));
	for (int round = 0; round < 2; round++) {
		put(plain(WH_RECORD_OPENED, 0));
		cr_assert(live(1) == SEQS(4, 6) && subqueue_of(1)->next_seq == 10);
		cr_assert(subqueue_of(2) == NULL && wal_index.last_store_id == 2);
	}
}

Test(index, transient_messages_may_fill_a_gap_and_go_at_a_start_with_the_swap_subqueue)
{
	put(queue(1, "q"));
	put(messages(SUBQUEUE(1), SEQS(1, 3), 0));
	put(messages(SUBQUEUE(1), SEQS(20, 22), 0));
	put(messages(SUBQUEUE(1), SEQS(15, 19), SEQS(15, 19)));
	put(messages(SUBQUEUE(1), SEQS(10, 14), SEQS(10, 14)));
	cr_assert(!try_put(messages(SUBQUEUE(1), SEQS(8, 9), wh_bit(8))));
	cr_assert(!try_put(messages(SUBQUEUE(1), SEQS(8, 10), SEQS(8, 10))));
	cr_assert(!try_put(messages(SUBQUEUE(1), SEQS(3, 4), SEQS(3, 4))));
	cr_assert_eq(live(1), SEQS(1, 3) | SEQS(10, 22));
	cr_assert_eq(subqueue_of(1)->next_seq, 23);
	for (int round = 0; round < 2; round++) {
		put(messages(wh_special_subqueue_id(1, WH_SUBQUEUE_RETRIES), SEQS(1, 4),
			     SEQS(1, 4)));
		put(plain(WH_RECORD_OPENED, 0));
		cr_assert_eq(live(1), SEQS(1, 3) | SEQS(20, 22));
		cr_assert_eq(wal_index.subqueues_by_id.count, 1);
	}
}

static void put_one(uint64_t seq)
{
	struct wh_messages_record *record = (void *)messages(SUBQUEUE(1), wh_bit(1), wh_bit(1));

	record->first = seq;
	put_in(1, &record->head);
}

Test(index, thousands_of_extents_stay_in_order_wherever_they_come_and_go)
{
	static bool is_live[4000];
	size_t count = 1;

	put_one(WH_COUNT_OF(is_live));
	for (int round = 0; round < 300; round++) {
		uint64_t first = 1 + draw(3700), end = first + 1 + draw(290);
		struct wh_ack_record *record = (void *)acks(SUBQUEUE(1), SEQS(1, 1), 0);
		bool fills = draw(3) > 0;

		record->ranges[0] = (struct wh_seq_range){ first, end - first };
		if (!fills)
			put_in(1, &record->head);
		for (uint64_t seq = end; seq-- > first; is_live[seq] = fills) {
			if (fills && !is_live[seq])
				put_one(seq);
			count = count + fills - is_live[seq];
		}

		const struct wh_extent *extent = wh_extent_seek(subqueue_of(1), 0);

		for (uint64_t seq = 1; seq < WH_COUNT_OF(is_live); seq++) {
			CHECK((extent->first == seq) == is_live[seq]);
			extent = is_live[seq] ? wh_extent_next(subqueue_of(1), extent) : extent;
		}
		CHECK(wal_index.extent_count == count);
		CHECK(subqueue_of(1)->live_bytes == count * extent->bytes);
		CHECK(wal_index.heap->used_bytes < 100 * count + 2 * WH_KIB);
	}
}

Test(index, all_of_a_consumed_queue_counts_as_delivered_unless_the_broker_stopped)
{
	put(queue(1, "taken"));
	put(queue(2, "left alone"));
	put(messages(SUBQUEUE(1), SEQS(1, 9), 0));
	put(messages(SUBQUEUE(2), SEQS(1, 9), 0));
	put(plain(WH_RECORD_CONSUMED, 1));
	put(acks(SUBQUEUE(1), 0, 4));
	put(plain(WH_RECORD_STOPPED, 0));
	wh_index_reopen(&wal_index);
	cr_assert_eq(subqueue_of(1)->delivered_end, 4);
	put(plain(WH_RECORD_CONSUMED, 1));
	wh_index_reopen(&wal_index);
	cr_assert(subqueue_of(1)->delivered_end == 10 && subqueue_of(2)->delivered_end == 0);
	put(messages(SUBQUEUE(1), SEQS(10, 12), 0));
	wh_index_reopen(&wal_index);
	cr_assert_eq(subqueue_of(1)->delivered_end, 10);
}

static struct wh_record *with_span(uint64_t first, uint32_t span, uint32_t count)
{
	struct wh_messages_record *record = (void *)messages(SUBQUEUE(1), SEQS(1, 1), 0);

	record->first = first;
	record->span = span;
	record->count = count;
	return &record->head;
}

static struct wh_record *with_second_range(uint64_t first, uint64_t count)
{
	struct wh_ack_record *record = (void *)acks(SUBQUEUE(1), wh_bit(1) | wh_bit(3), 9);

	record->ranges[1] = (struct wh_seq_range){ first, count };
	return &record->head;
}

Test(index, invalid_wal_records_change_nothing)
{
	put(queue(1, "q"));
	put(messages(SUBQUEUE(1), SEQS(1, 9), 0));

	size_t used_bytes = wal_index.heap->used_bytes;

	cr_assert(!try_put(messages(SUBQUEUE(1), SEQS(9, 12), 0)));
	cr_assert(!try_put(messages(SUBQUEUE(1), wh_bit(10) | wh_bit(12), 0)));
	cr_assert(!try_put(messages(SUBQUEUE(0), SEQS(1, 2), 0)));
	cr_assert(!try_put(with_span(0, 1, 1)) && !try_put(with_span(10, 0, 0)));
	cr_assert(!try_put(with_span(UINT64_MAX - 1, 5, 5)));
	cr_assert(!try_put(with_span(10, WH_RECORD_SPAN_MAX + 1, WH_RECORD_SPAN_MAX + 1)));
	cr_assert(!try_put(with_second_range(3, 0)) && !try_put(with_second_range(3, UINT64_MAX)));
	cr_assert(!try_put(compacted(SUBQUEUE(1), SEQS(1, 8))));
	cr_assert(!try_put(compacted(SUBQUEUE(1), SEQS(1, 9) & ~wh_bit(5))));
	cr_assert(!try_put(queue(1, "again")) && !try_put(queue(0, "q")) &&
		  !try_put(queue(UINT64_MAX, "q")));
	cr_assert(!try_put(plain(WH_RECORD_END, 7)));

	struct wh_define_record *long_text = (void *)queue(2, "q");

	long_text->text_bytes = 1000;
	cr_assert(!try_put(&long_text->head));
	check_against(SEQS(1, 9));
	cr_assert(subqueue_of(1)->delivered_end == 0 && subqueue_of(1)->next_seq == 10);
	cr_assert(wal_index.last_store_id == 1 && wal_index.heap->used_bytes == used_bytes);
}

static bool is_accepted(struct wh_record *head, uint32_t type, uint64_t id, size_t bytes)
{
	*head = (struct wh_record){ .bytes = (uint32_t)bytes, .type = type, .key = id };
	return wh_index_apply(&wal_index, &(struct wh_block_head){ 0 }, head);
}

Test(index, invalid_extents_in_the_checkpoint_are_refused)
{
	struct wh_segment_record segment = { .used_bytes = SECTOR };
	struct wh_subqueue_record subqueue = { .next_seq = 10 };
	struct wh_extent_record good = { { 0 }, { 1, 64 }, 1, 9, 9, 256 };
	struct wh_extent_record bad[] = {
		{ { 0 }, { 2, 64 }, 1, 9, 9, 256 },              /* in an unknown segment */
		{ { 0 }, { 1, 65 }, 1, 9, 9, 256 },              /* not aligned */
		{ { 0 }, { 1, 64 }, 1, 9, 9, SECTOR },           /* beyond the segment */
		{ { 0 }, { 1, 64 + 4 * WH_GIB }, 1, 9, 9, 256 }, /* far beyond it */
		{ { 0 }, { 1, 64 }, 1, 9, 9, 256 + 4 * WH_GIB },
		{ { 0 }, { 1, 64 }, 1, 9, 9, 8 },   /* shorter than any record */
		{ { 0 }, { 1, 64 }, 2, 9, 9, 256 }, /* beyond the subqueue's next_seq */
		{ { 0 }, { 1, 64 }, 1, 9, 5, 256 }, /* more live messages than its count */
	};

	cr_assert(is_accepted(&segment.head, WH_RECORD_SEGMENT, 1, sizeof(segment)));
	cr_assert(!is_accepted(&good.head, WH_RECORD_EXTENT, SUBQUEUE(1), sizeof(good)));
	cr_assert(is_accepted(&subqueue.head, WH_RECORD_SUBQUEUE, SUBQUEUE(1), sizeof(subqueue)));
	cr_assert(!is_accepted(&subqueue.head, WH_RECORD_SUBQUEUE, SUBQUEUE(1), sizeof(subqueue)));
	for (size_t at = 0; at < WH_COUNT_OF(bad); at++)
		cr_assert(!is_accepted(&bad[at].head, WH_RECORD_EXTENT, SUBQUEUE(1), sizeof(good)),
			  "%zu", at);
	cr_assert(is_accepted(&good.head, WH_RECORD_EXTENT, SUBQUEUE(1), sizeof(good)));
	cr_assert(!is_accepted(&good.head, WH_RECORD_EXTENT, SUBQUEUE(1), sizeof(good)));
	cr_assert_eq(live(1), SEQS(1, 9));
}
