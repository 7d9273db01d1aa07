/* check_store and its salvage, short of the command line. */
#include <errno.h>

#include "control/fsck/contents.h"
#include "tests/unit/store/fixture.h"

TestSuite(check, .init = write_sample);

static struct memory_disk target;
static struct wh_survey survey;
static struct wh_vector definitions;
static enum wh_recovery_outcome outcome;

/* What the salvaged store holds, by the numbers that the messages had before. */
static uint64_t saved[KEYS_MAX], redelivered[KEYS_MAX];

static void read_back(const struct wh_index_subqueue *subqueue)
{
	uint64_t key = wh_subqueue_store_id(subqueue->key);

	for (const struct wh_extent *extent = wh_extent_seek(subqueue, 0); extent != NULL;
	     extent = wh_extent_next(subqueue, extent)) {
		struct wh_message_cursor cursor = wh_message_cursor_of(
			(void *)(disk_file(&target, extent->segment->number)->data +
				 extent->offset));
		struct wh_wal_message message;

		while (wh_message_cursor_next(&cursor, &message)) {
			uint64_t number = message.body.data[0];

			CHECK(message.persistent &&
			      (subqueue->key != SUBQUEUE(key) || wh_bit(number) > saved[key]));
			CHECK(message.deadline_unix_us == (number % 4 == 0 ? number : UINT64_MAX));
			saved[key] |= wh_bit(number);
			redelivered[key] |=
				message.seq < subqueue->delivered_end ? wh_bit(number) : 0;
		}
	}
}

static int salvage_within(size_t requests)
{
	struct wh_salvage writer;

	wh_survey_init(&survey, &disk.disk, fresh_heap());
	outcome = wh_survey_run(&survey);
	definitions = wh_ctl_definitions_of(&survey);
	disk_reset(&target);
	target.requests_left = requests;
	wh_salvage_begin(&writer, &target.disk, survey.heap, STORE_ID + 1);
	wh_ctl_read_contents(&survey, &definitions, &writer);
	return wh_salvage_finish(&writer);
}

/* Returns how many damages the store has. Whatever they are, the new one must be sound. */
static size_t salvage(void)
{
	struct wh_survey again;

	CHECK(salvage_within(SIZE_MAX) == 0 && memory_disk_is_synced(&target));
	wh_survey_init(&again, &target.disk, survey.heap);
	CHECK(wh_survey_run(&again) == WH_RECOVERED);

	struct wh_vector its_definitions = wh_ctl_definitions_of(&again);

	wh_ctl_read_contents(&again, &its_definitions, NULL);
	CHECK(again.damages.places.count == 0);
	memset(saved, 0, sizeof(saved));
	memset(redelivered, 0, sizeof(redelivered));
	WH_LIST_FOR_EACH(link, &again.catalog.subqueues)
		read_back(WH_CONTAINER_OF(link, struct wh_index_subqueue, link));
	return survey.damages.places.count;
}

static bool saved_is(const uint64_t *live)
{
	return memcmp(saved, live, sizeof(saved)) == 0;
}

/* The last one with that key, so a stand-in if there is one. */
static const struct wh_ctl_definition *defined(uint64_t key)
{
	const struct wh_ctl_definition *found = NULL;

	for (size_t at = 0; at < definitions.count; at++) {
		const struct wh_ctl_definition *one = definitions.items[at];

		if (one->key == key && (found == NULL || one->is_stand_in))
			found = one;
	}
	CHECK(found != NULL);
	return found;
}

static void costs(struct wh_wal_position at, uint64_t key, uint64_t count)
{
	const struct wh_damage *damage = wh_damages_latest(&survey.damages, at);

	cr_assert(damage != NULL && !wh_position_precedes(damage->at, at) &&
		  damage->costs.count > 0);

	const struct wh_damage_cost *cost = damage->costs.items[0];

	cr_assert(cost->queue_key == key && cost->messages_max == count &&
		  defined(key)->lost == count);
}

Test(check, a_sound_store_is_copied_with_what_was_delivered)
{
	cr_assert(salvage() == 0 && saved_is(sample.live) && definitions.count == 5);
	cr_assert(redelivered[ALPHA] == wh_bit(4) && redelivered[BETA] == wh_bit(2));
	cr_assert_eq(redelivered[GAMMA], 0);
}

Test(check, transient_messages_are_left_behind)
{
	put(messages(SUBQUEUE(GAMMA), NUMBERS(4, 6), wh_bit(5)));
	put(messages(SUBQUEUE(7), NUMBERS(1, 3), NUMBERS(1, 3)));
	end_write();
	sample.live[GAMMA] |= wh_bit(4) | wh_bit(6);
	cr_assert(salvage() == 0 && saved_is(sample.live));
	remove_file(0);
	cr_assert(salvage() == 1 && saved_is(sample.live) && definitions.count == 5);
}

/* Only the messages of a record that was hit may be missing, and then damage is reported. */
static void check_hit(struct wh_wal_position at, size_t bytes, const uint8_t *before)
{
	uint64_t must_survive[KEYS_MAX];
	bool is_reported = salvage() > 0;

	if (!wh_position_precedes(at, sample.last_write)) {
		CHECK(!is_reported);
		CHECK(saved_is(sample.live) || saved_is(sample.live_before_last_write));
		return;
	}
	CHECK(is_reported || saved_is(sample.live));
	/* A broker reads an old message only when it is wanted. */
	CHECK(!is_reported || outcome == WH_DAMAGED ||
	      (at.segment != 0 && wh_position_precedes(at, survey.recovery.checkpoint)));
	memcpy(must_survive, sample.live, sizeof(must_survive));
	for (size_t index = 0; index < WH_COUNT_OF(sample.records); index++) {
		struct wh_wal_position start = sample.records[index].at;
		const struct wh_record *record = (const void *)(before + start.offset);

		if (start.segment == at.segment && at.offset + bytes > start.offset &&
		    at.offset < start.offset + record->bytes)
			must_survive[sample.records[index].queue_key] &=
				~sample.records[index].numbers;
	}
	for (size_t key = 0; key < KEYS_MAX; key++)
		CHECK((must_survive[key] & ~saved[key]) == 0);
}

/* Hits each `bytes` of every block in turn, and the first of the padding. */
static void hit_everywhere(size_t bytes, bool with_zeroes)
{
	static _Alignas(WH_RECORD_ALIGNMENT) uint8_t before[LOG_FILE_BYTES];

	for (uint64_t number = 0; number <= log_end.segment; number++) {
		struct memory_file *file = disk_file(&disk, number);

		memcpy(before, file->data, file->bytes);
		for (size_t offset = 0; offset < file->bytes; offset += bytes) {
			const struct wh_block_head *head =
				(const void *)(before + offset / SECTOR * SECTOR);

			if (offset % SECTOR > head->bytes)
				continue;
			for (size_t at = offset; at < offset + bytes; at++)
				file->data[at] = with_zeroes ? 0 : file->data[at] ^ wh_bit(draw(8));
			check_hit((struct wh_wal_position){ number, offset }, bytes, before);
			memcpy(file->data + offset, before + offset, bytes);
		}
	}
}

Test(check, a_flipped_bit_anywhere_is_reported_or_harmless_or_in_the_last_write)
{
	hit_everywhere(1, false);
}

Test(check, so_is_a_stretch_of_zeroes_or_of_noise)
{
	for (size_t bytes = 64; bytes <= SECTOR; bytes *= 2) {
		hit_everywhere(bytes, true);
		hit_everywhere(bytes, false);
	}
}

Test(check, a_damaged_record_is_charged_to_its_queue)
{
	for (size_t at = 0; at < WH_COUNT_OF(sample.records); at++) {
		uint64_t key = sample.records[at].queue_key, numbers = sample.records[at].numbers;

		write_sample();
		*byte_at(sample.records[at].at) ^= 1;
		cr_assert_eq(salvage(), 1);
		/* The record that was rewritten is still there. */
		if (((struct wh_record *)byte_at(sample.records[at].at))->type ==
		    WH_RECORD_MESSAGES) {
			costs(sample.records[at].at, key, (uint64_t)__builtin_popcountll(numbers));
			sample.live[key] &= ~numbers;
		}
		cr_assert(saved_is(sample.live), "record %zu", at);
	}
}

Test(check, a_gap_in_the_numbers_tells_what_a_blank_block_held)
{
	struct wh_wal_position block = { 2, 2 * SECTOR };

	memset(byte_at(block), 0, SECTOR);
	cr_assert_eq(salvage(), 1);
	costs(block, ALPHA, 4);
}

Test(check, a_missing_file_is_charged_for_what_was_live_in_it)
{
	remove_file(1);
	cr_assert_eq(salvage(), 1);
	costs((struct wh_wal_position){ 1, 0 }, BETA, 3);
}

Test(check, a_wrong_tally_is_damage)
{
	put(drops(SUBQUEUE(BETA), wh_bit(1), 0));
	end_write();
	cr_assert(salvage() == 1 && saved_is(sample.live));
}

Test(check, a_definition_that_no_broker_would_make_is_damage)
{
	put(definition(7, (struct wh_method){ WH_BASIC_QOS }));
	end_write();
	cr_assert(salvage() == 1 && saved_is(sample.live) && defined(7)->why_dropped != NULL);
	write_sample();
	put(queue(7, "beta"));
	end_write();
	cr_assert(salvage() == 1 && saved_is(sample.live) && defined(BETA)->is_stand_in);
}

Test(check, a_lost_ack_brings_its_message_back_rather_than_spoil_a_rewrite)
{
	put(drops(SUBQUEUE(BETA), NUMBERS(2, 4), 0));
	end_write();
	remove_file(1);
	byte_at((struct wh_wal_position){ 2, SECTOR })[sizeof(struct wh_block_head)] ^= 1;
	cr_assert(salvage() > 0);
	cr_assert(saved[ALPHA] == sample.live[ALPHA] && redelivered[ALPHA] == saved[ALPHA]);
}

Test(check, the_log_alone_is_enough)
{
	remove_file(0);
	cr_assert(salvage() == 1 && saved_is(sample.live) && definitions.count == 5);
}

Test(check, messages_whose_queue_is_lost_get_a_stand_in)
{
	put(messages(wh_subqueue_id(BETA, 7), NUMBERS(10, 11), 0));
	put(queue(7, "salvaged-1"));
	put(definition(8, (struct wh_method){ WH_QUEUE_BIND, .queue = wh_text("beta"),
					      .exchange = wh_text("amq.topic") }));
	end_write();
	remove_file(0);
	remove_file(1);
	salvage();
	cr_assert(saved[ALPHA] == sample.live[ALPHA] &&
		  saved[BETA] == (NUMBERS(5, 6) | NUMBERS(10, 11)));
	cr_assert(wh_bytes_equal(defined(ALPHA)->method.queue, wh_text("salvaged-1-2")));
	cr_assert(wh_bytes_equal(defined(BETA)->method.queue, wh_text("salvaged-2")));
	cr_assert(defined(BETA)->method.durable && defined(BETA)->method.arguments.size > 0);
	cr_assert_not_null(defined(8)->why_dropped);
}

Test(check, a_queue_whose_deletion_is_lost_gives_way_to_its_namesake)
{
	struct wh_wal_position forget = put(plain(WH_RECORD_UNDEFINE, ALPHA));

	end_write();
	put(queue(7, "alpha"));
	end_write();
	*byte_at(forget) ^= 1;
	cr_assert(salvage() == 1 && saved_is(sample.live));
	cr_assert(defined(ALPHA)->is_stand_in && defined(7)->why_dropped == NULL);
	cr_assert_not_null(defined(4)->why_dropped, "the old queue's binding went to the new one");
}

Test(check, a_write_that_was_given_up_stays_void_without_a_checkpoint)
{
	struct wh_wal_position at = log_end;

	put(drops(SUBQUEUE(ALPHA), NUMBERS(4, 18), 0));
	end_block();
	next_file();
	put(plain(WH_RECORD_OPENED, 0));
	end_write();
	remove_file(0);
	cr_assert(wh_block_head_is_sound((void *)byte_at(at)));
	cr_assert(salvage() == 1 && saved_is(sample.live));
}

Test(check, a_bad_last_write_that_nothing_names_gives_its_messages_but_not_its_drops)
{
	struct wh_wal_position at = put(plain(WH_RECORD_CONSUMED, GAMMA));

	put(drops(SUBQUEUE(ALPHA), NUMBERS(4, 18), 0));
	end_block();
	put(messages(SUBQUEUE(GAMMA), NUMBERS(4, 5), 0));
	end_write();
	for (int file = 4; file <= 5; file++) {
		next_file();
		put(plain(WH_RECORD_OPENED, 0));
		end_write();
	}
	remove_file(0);
	remove_file(4);
	*byte_at(at) ^= 1;
	sample.live[GAMMA] |= NUMBERS(4, 5);
	cr_assert(salvage() == 2 && saved_is(sample.live));
}

Test(check, a_record_within_a_damaged_one_is_not_believed)
{
	struct wh_record forged = { .type = WH_RECORD_UNDEFINE, .key = ALPHA };
	struct wh_record *host = plain(WH_RECORD_STOPPED, 0);

	wh_record_seal(&forged, sizeof(forged));
	host[1] = forged;
	host->bytes = 3 * sizeof(*host);

	struct wh_wal_position at = put(host);

	put(messages(SUBQUEUE(GAMMA), NUMBERS(4, 5), 0));
	end_write();
	put(plain(WH_RECORD_STOPPED, 0));
	end_write();
	memset(byte_at(at), 0, sizeof(*host));
	sample.live[GAMMA] |= NUMBERS(4, 5);
	cr_assert(salvage() == 1 && saved_is(sample.live));
}

Test(check, a_salvage_that_is_cut_short_never_passes_for_a_whole_one)
{
	int error;

	for (size_t requests = 1; (error = salvage_within(requests)) != 0; requests++) {
		struct wh_survey again;

		cr_assert_eq(error, -ENOSPC);
		target.requests_left = SIZE_MAX;
		wh_survey_init(&again, &target.disk, survey.heap);
		/* Only the sync of the last rename may be wanting. */
		cr_assert(wh_survey_run(&again) == WH_DAMAGED || salvage_within(requests + 1) == 0);
	}
}

Test(check, messages_under_the_key_of_an_exchange_get_a_stand_in)
{
	put(messages(SUBQUEUE(3), NUMBERS(1, 2), 0));
	end_write();
	cr_assert(salvage() == 1 && saved[3] == NUMBERS(1, 2) && defined(3)->is_stand_in);
}

Test(check, messages_that_the_checkpoint_puts_in_an_impossible_place_are_lost_unread)
{
	static const struct wh_extent places[] = {
		{ .offset = 65, .bytes = 256 },
		{ .offset = SECTOR - 8, .bytes = 8 },
		{ .offset = 64, .bytes = UINT32_MAX },
	};
	struct wh_extent *extent =
		wh_extent_seek(wh_idmap_get(&catalog.subqueues_by_key, SUBQUEUE(GAMMA)), 0);

	sample.live[GAMMA] = 0;
	for (size_t at = 0; at < WH_COUNT_OF(places); at++) {
		extent->offset = places[at].offset;
		extent->bytes = places[at].bytes;
		remove_file(0);
		write_checkpoint();
		cr_assert(salvage() > 0 && saved_is(sample.live) && defined(GAMMA)->lost == 3);
		cr_assert_eq(
			wh_extent_seek(
				wh_idmap_get(&survey.catalog.subqueues_by_key, SUBQUEUE(GAMMA)), 0)
				->bytes,
			0);
	}
}
