#include "tests/unit/store/fixture.h"

TestSuite(catalog, .init = open_store);

static struct wh_index_subqueue *subqueue_of(uint64_t key)
{
	return wh_idmap_get(&catalog.subqueues_by_key, SUBQUEUE(key));
}

static uint64_t live(uint64_t key)
{
	return live_numbers(&catalog, SUBQUEUE(key));
}

static uint64_t some_of(uint64_t numbers, size_t one_in)
{
	uint64_t chosen = 0;

	WH_FOR_EACH_BIT(number, numbers)
		chosen |= draw(one_in) == 0 ? wh_bit(number) : 0;
	return chosen;
}

/* Each record in a file of its own number, without writing any. */
static void put_in(uint64_t file, struct wh_record *record)
{
	struct {
		struct wh_block_head head;
		uint8_t record[SECTOR];
	} block = { { .at = { file, 0 } } };

	wh_record_seal(record, record->bytes);
	CHECK(wh_index_apply(&catalog, &block.head, memcpy(block.record, record, record->bytes)));
}

static void check_against(uint64_t model)
{
	const struct wh_index_subqueue *subqueue = subqueue_of(1);
	uint64_t files_in_use = 0, count = 0;

	CHECK(live(1) == model &&
	      subqueue->persistent.count == (uint64_t)__builtin_popcountll(model));
	for (const struct wh_extent *extent = wh_extent_seek(subqueue, 0); extent != NULL;
	     extent = wh_extent_next(subqueue, extent)) {
		files_in_use |= wh_bit(extent->segment->number);
		count += extent->live;
	}
	CHECK(count == subqueue->persistent.count);
	WH_LIST_FOR_EACH(link, &catalog.segments) {
		const struct wh_store_segment *file =
			WH_CONTAINER_OF(link, struct wh_store_segment, link);

		CHECK((file->live_bytes > 0) == ((files_in_use & wh_bit(file->number)) != 0));
	}
}

/* The live numbers of a few neighbouring extents, as a cleaner would take them. */
static uint64_t choose_rewrite(void)
{
	const struct wh_extent *extent = wh_extent_seek(subqueue_of(1), draw(64));
	uint64_t numbers = 0;

	for (size_t left = 1 + draw(3); extent != NULL && left > 0; left--) {
		numbers |= NUMBERS(extent->first, wh_extent_end(extent) - 1);
		extent = wh_extent_next(subqueue_of(1), extent);
	}
	return numbers & live(1);
}

Test(catalog, drops_in_any_order_and_rewrites_that_race_them_leave_the_right_messages)
{
	for (int round = 0; round < 300; round++) {
		uint64_t model = 0, next = 1, rewriting = 0;

		do {
			uint64_t file = 1 + draw(6), last = next + draw(8),
				 gone = some_of(model, 5);

			if (next < 64 && (model == 0 || draw(2) == 0)) {
				last = WH_MIN(last, 63);
				put_in(file, messages(SUBQUEUE(1), NUMBERS(next, last), 0));
				model |= NUMBERS(next, last);
				next = last + 1;
			} else if (draw(2) == 0) {
				put_in(file, drops(SUBQUEUE(1), gone, 0));
				model &= ~gone;
			} else if (rewriting == 0) {
				rewriting = choose_rewrite();
			} else {
				put_in(file, rewritten(SUBQUEUE(1), rewriting));
				rewriting = 0;
			}
			check_against(model);
		} while (next < 64 || model != 0);
		wh_index_free(&catalog);
		CHECK(catalog.heap->used_bytes == 0);
	}
}

Test(catalog, drops_cross_the_words_of_a_bitmap)
{
	static bool gone[1001];
	struct wh_messages_record *wide = (void *)messages(SUBQUEUE(1), NUMBERS(1, 1), 0);

	wide->span = wide->count = 1000;
	put(&wide->head);
	for (int round = 0; round < 12; round++) {
		struct wh_ack_record *record = (void *)drops(SUBQUEUE(1), NUMBERS(1, 1), 0);
		struct wh_seq_range run = record->ranges[0] =
			(struct wh_seq_range){ 2 + draw(800), 1 + draw(199) };
		uint32_t count = 0;

		put(&record->head);
		memset(gone + run.first, true, run.count);

		const struct wh_extent *extent = wh_extent_seek(subqueue_of(1), 1);

		for (uint64_t number = 1; number <= 1000; count += !gone[number++])
			CHECK(wh_extent_is_live(extent, number) == !gone[number]);
		CHECK(extent->live == count);
	}
}

Test(catalog, a_rewrite_frees_the_old_file_and_revives_nothing)
{
	put_in(1, messages(SUBQUEUE(1), NUMBERS(1, 9), 0));
	put_in(1, drops(SUBQUEUE(1), NUMBERS(1, 4), 0));
	put_in(2, rewritten(SUBQUEUE(1), NUMBERS(3, 9)));
	cr_assert_eq(live(1), NUMBERS(5, 9));
	cr_assert_eq(wh_index_segment(&catalog, 1)->live_bytes, 0);
	put_in(2, plain(WH_RECORD_DELETE_QUEUE, SUBQUEUE(1)));
	put_in(3, rewritten(SUBQUEUE(1), NUMBERS(5, 9)));
	cr_assert(subqueue_of(1) == NULL && wh_index_segment(&catalog, 2)->live_bytes == 0);
}

Test(catalog, reopening_voids_what_was_transient)
{
	put(queue(1, "durable"));
	put(messages(SUBQUEUE(1), NUMBERS(1, 3), NUMBERS(1, 3)));
	put(messages(SUBQUEUE(1), NUMBERS(4, 6), 0));
	put(messages(SUBQUEUE(1), NUMBERS(7, 9), NUMBERS(7, 9)));
	put(messages(SUBQUEUE(2), NUMBERS(1, 3), 0));
	for (int round = 0; round < 2; round++) {
		put(plain(WH_RECORD_OPENED, 0));
		cr_assert(live(1) == NUMBERS(4, 6) && subqueue_of(1)->next_seq == 10);
		cr_assert(subqueue_of(2) == NULL && catalog.last_store_id == 2);
	}
}

Test(catalog, transient_messages_may_fill_a_gap_and_go_at_a_start_with_the_swap_subqueue)
{
	put(queue(1, "q"));
	put(messages(SUBQUEUE(1), NUMBERS(1, 3), 0));
	put(messages(SUBQUEUE(1), NUMBERS(20, 22), 0));
	put(messages(SUBQUEUE(1), NUMBERS(15, 19), NUMBERS(15, 19)));
	put(messages(SUBQUEUE(1), NUMBERS(10, 14), NUMBERS(10, 14)));
	cr_assert(!offer(messages(SUBQUEUE(1), NUMBERS(8, 9), wh_bit(8))));
	cr_assert(!offer(messages(SUBQUEUE(1), NUMBERS(8, 10), NUMBERS(8, 10))));
	cr_assert(!offer(messages(SUBQUEUE(1), NUMBERS(3, 4), NUMBERS(3, 4))));
	cr_assert_eq(live(1), NUMBERS(1, 3) | NUMBERS(10, 22));
	cr_assert_eq(subqueue_of(1)->next_seq, 23);
	for (int round = 0; round < 2; round++) {
		put(messages(wh_swap_subqueue_id(1), NUMBERS(1, 4), NUMBERS(1, 4)));
		put(plain(WH_RECORD_OPENED, 0));
		cr_assert_eq(live(1), NUMBERS(1, 3) | NUMBERS(20, 22));
		cr_assert_eq(catalog.subqueues_by_key.count, 1);
	}
}

static void put_one(uint64_t number)
{
	struct wh_messages_record *record = (void *)messages(SUBQUEUE(1), wh_bit(1), wh_bit(1));

	record->first = number;
	put_in(1, &record->head);
}

Test(catalog, thousands_of_extents_stay_in_order_wherever_they_come_and_go)
{
	static bool is_live[4000];
	size_t count = 1;

	put_one(WH_COUNT_OF(is_live));
	for (int round = 0; round < 300; round++) {
		uint64_t first = 1 + draw(3700), end = first + 1 + draw(290);
		struct wh_ack_record *record = (void *)drops(SUBQUEUE(1), NUMBERS(1, 1), 0);
		bool fills = draw(3) > 0;

		record->ranges[0] = (struct wh_seq_range){ first, end - first };
		if (!fills)
			put_in(1, &record->head);
		for (uint64_t number = end; number-- > first; is_live[number] = fills) {
			if (fills && !is_live[number])
				put_one(number);
			count = count + fills - is_live[number];
		}

		const struct wh_extent *extent = wh_extent_seek(subqueue_of(1), 0);

		for (uint64_t number = 1; number < WH_COUNT_OF(is_live); number++) {
			CHECK((extent->first == number) == is_live[number]);
			extent = is_live[number] ? wh_extent_next(subqueue_of(1), extent) : extent;
		}
		CHECK(catalog.extent_count == count);
		CHECK(subqueue_of(1)->live_bytes == count * extent->bytes);
		CHECK(catalog.heap->used_bytes < 100 * count + 2 * WH_KIB);
	}
}

Test(catalog, all_of_a_taken_queue_counts_as_delivered_unless_the_broker_stopped)
{
	put(queue(1, "taken"));
	put(queue(2, "left alone"));
	put(messages(SUBQUEUE(1), NUMBERS(1, 9), 0));
	put(messages(SUBQUEUE(2), NUMBERS(1, 9), 0));
	put(plain(WH_RECORD_CONSUMED, 1));
	put(drops(SUBQUEUE(1), 0, 4));
	put(plain(WH_RECORD_STOPPED, 0));
	wh_index_reopen(&catalog);
	cr_assert_eq(subqueue_of(1)->delivered_end, 4);
	put(plain(WH_RECORD_CONSUMED, 1));
	wh_index_reopen(&catalog);
	cr_assert(subqueue_of(1)->delivered_end == 10 && subqueue_of(2)->delivered_end == 0);
	put(messages(SUBQUEUE(1), NUMBERS(10, 12), 0));
	wh_index_reopen(&catalog);
	cr_assert_eq(subqueue_of(1)->delivered_end, 10);
}

static struct wh_record *with_span(uint64_t first, uint32_t span, uint32_t count)
{
	struct wh_messages_record *record = (void *)messages(SUBQUEUE(1), NUMBERS(1, 1), 0);

	record->first = first;
	record->span = span;
	record->count = count;
	return &record->head;
}

static struct wh_record *with_second_run(uint64_t first, uint64_t count)
{
	struct wh_ack_record *record = (void *)drops(SUBQUEUE(1), wh_bit(1) | wh_bit(3), 9);

	record->ranges[1] = (struct wh_seq_range){ first, count };
	return &record->head;
}

Test(catalog, absurd_records_of_the_log_change_nothing)
{
	put(queue(1, "q"));
	put(messages(SUBQUEUE(1), NUMBERS(1, 9), 0));

	size_t used_bytes = catalog.heap->used_bytes;

	cr_assert(!offer(messages(SUBQUEUE(1), NUMBERS(9, 12), 0)));
	cr_assert(!offer(messages(SUBQUEUE(1), wh_bit(10) | wh_bit(12), 0)));
	cr_assert(!offer(messages(SUBQUEUE(0), NUMBERS(1, 2), 0)));
	cr_assert(!offer(with_span(0, 1, 1)) && !offer(with_span(10, 0, 0)));
	cr_assert(!offer(with_span(UINT64_MAX - 1, 5, 5)));
	cr_assert(!offer(with_span(10, WH_RECORD_SPAN_MAX + 1, WH_RECORD_SPAN_MAX + 1)));
	cr_assert(!offer(with_second_run(3, 0)) && !offer(with_second_run(3, UINT64_MAX)));
	cr_assert(!offer(rewritten(SUBQUEUE(1), NUMBERS(1, 8))));
	cr_assert(!offer(rewritten(SUBQUEUE(1), NUMBERS(1, 9) & ~wh_bit(5))));
	cr_assert(!offer(queue(1, "again")) && !offer(queue(0, "q")) &&
		  !offer(queue(UINT64_MAX, "q")));
	cr_assert(!offer(plain(WH_RECORD_END, 7)));

	struct wh_define_record *long_text = (void *)queue(2, "q");

	long_text->text_bytes = 1000;
	cr_assert(!offer(&long_text->head));
	check_against(NUMBERS(1, 9));
	cr_assert(subqueue_of(1)->delivered_end == 0 && subqueue_of(1)->next_seq == 10);
	cr_assert(catalog.last_store_id == 1 && catalog.heap->used_bytes == used_bytes);
}

static bool takes(struct wh_record *head, uint32_t type, uint64_t key, size_t bytes)
{
	*head = (struct wh_record){ .bytes = (uint32_t)bytes, .type = type, .key = key };
	return wh_index_apply(&catalog, &(struct wh_block_head){ 0 }, head);
}

Test(catalog, absurd_extents_of_the_checkpoint_are_refused)
{
	struct wh_segment_record file = { .used_bytes = SECTOR };
	struct wh_subqueue_record subqueue = { .next_seq = 10 };
	struct wh_extent_record good = { { 0 }, { 1, 64 }, 1, 9, 9, 256 };
	struct wh_extent_record bad[] = {
		{ { 0 }, { 2, 64 }, 1, 9, 9, 256 },              /* in no known file */
		{ { 0 }, { 1, 65 }, 1, 9, 9, 256 },              /* not aligned */
		{ { 0 }, { 1, 64 }, 1, 9, 9, SECTOR },           /* beyond the file */
		{ { 0 }, { 1, 64 + 4 * WH_GIB }, 1, 9, 9, 256 }, /* far beyond it */
		{ { 0 }, { 1, 64 }, 1, 9, 9, 256 + 4 * WH_GIB },
		{ { 0 }, { 1, 64 }, 1, 9, 9, 8 },   /* shorter than any record */
		{ { 0 }, { 1, 64 }, 2, 9, 9, 256 }, /* beyond the lane */
		{ { 0 }, { 1, 64 }, 1, 9, 5, 256 }, /* more are live than it holds */
	};

	cr_assert(takes(&file.head, WH_RECORD_SEGMENT, 1, sizeof(file)));
	cr_assert(!takes(&good.head, WH_RECORD_EXTENT, SUBQUEUE(1), sizeof(good)));
	cr_assert(takes(&subqueue.head, WH_RECORD_SUBQUEUE, SUBQUEUE(1), sizeof(subqueue)));
	cr_assert(!takes(&subqueue.head, WH_RECORD_SUBQUEUE, SUBQUEUE(1), sizeof(subqueue)));
	for (size_t at = 0; at < WH_COUNT_OF(bad); at++)
		cr_assert(!takes(&bad[at].head, WH_RECORD_EXTENT, SUBQUEUE(1), sizeof(good)), "%zu",
			  at);
	cr_assert(takes(&good.head, WH_RECORD_EXTENT, SUBQUEUE(1), sizeof(good)));
	cr_assert(!takes(&good.head, WH_RECORD_EXTENT, SUBQUEUE(1), sizeof(good)));
	cr_assert_eq(live(1), NUMBERS(1, 9));
}
