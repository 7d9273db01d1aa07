/* Tests recovery: what it replays, and how it tells a torn write from damage. */
#include "dataplane/wal/crc32c.h"
#include "tests/unit/store/fixture.h"

TestSuite(recovery, .init = write_sample);

static struct wh_index recovered;
static struct wh_recovery recovery;

static enum wh_recovery_outcome recover(void)
{
	wh_index_init(&recovered, fresh_heap());
	recovery = (struct wh_recovery){ &disk.disk, &recovered };
	return wh_recover(&recovery);
}

static void recovers_to(const uint64_t *live)
{
	cr_assert_eq(recover(), WH_RECOVERED);
	for (uint64_t id = 1; id < STORE_IDS_MAX; id++)
		cr_assert_eq(live_seqs(&recovered, SUBQUEUE(id)), live[id], "queue %d", (int)id);
}

static void is_damaged_at(uint64_t segment, uint64_t offset)
{
	cr_assert_eq(recover(), WH_DAMAGED);
	cr_assert(recovery.first_damage_at.segment == segment &&
			  recovery.first_damage_at.offset == offset,
		  "at %d:%d", (int)recovery.first_damage_at.segment,
		  (int)recovery.first_damage_at.offset);
}

static uint8_t *sector(uint64_t segment, uint64_t index)
{
	return byte_at((struct wh_wal_position){ segment, index * SECTOR });
}

Test(recovery, the_checkpoint_and_the_wal_after_it_restore_the_index)
{
	recovers_to(sample.live);
	cr_assert(!recovery.torn && recovered.store == STORE_ID);
	cr_assert(recovered.last_store_id == 6 && recovered.definitions_by_id.count == 5);
	cr_assert(recovered.end.segment == wal_end.segment &&
		  recovered.end.offset == wal_end.offset);
	WH_LIST_FOR_EACH(link, &wal_index.segments) {
		const struct wh_store_segment *segment =
			WH_CONTAINER_OF(link, struct wh_store_segment, link);
		const struct wh_store_segment *same = wh_index_segment(&recovered, segment->number);

		cr_assert(same->used_bytes == segment->used_bytes &&
			  same->live_bytes == segment->live_bytes);
	}
	wh_recovery_free(&recovery);
	wh_index_free(&recovered);
	cr_assert_eq(recovered.heap->used_bytes, 0);
}

Test(recovery, unrelated_files_are_not_a_store)
{
	static const char *const names[] = { "checkpoint.new", "log-1", "log-0000000000000000",
					     "log-0000000000000001.bak" };

	disk_reset(&disk);
	for (size_t at = 0; at < WH_COUNT_OF(names); at++)
		memory_disk_create(&disk, names[at], 0);
	cr_assert_eq(recover(), WH_NO_STORE);
}

Test(recovery, a_new_store_is_empty)
{
	open_store();
	recovers_to((uint64_t[STORE_IDS_MAX]){ 0 });
}

Test(recovery, a_torn_write_is_dropped_from_its_first_bad_block_on)
{
	put(messages(SUBQUEUE(GAMMA), SEQS(4, 5), 0));
	end_block();
	put(messages(SUBQUEUE(GAMMA), SEQS(6, 7), 0));
	end_block();
	memset(sector(3, 2), 0, SECTOR);
	recovers_to(sample.live);
	cr_assert(recovery.torn && recovered.end.offset == 2 * SECTOR);
}

Test(recovery, a_bad_block_is_damage_if_a_later_one_says_it_was_synced)
{
	put(messages(SUBQUEUE(GAMMA), SEQS(4, 5), 0));
	end_write();
	put(messages(SUBQUEUE(GAMMA), SEQS(6, 7), 0));
	end_block();
	memset(sector(3, 2), 0, SECTOR);
	is_damaged_at(3, 2 * SECTOR);
}

Test(recovery, a_block_that_names_an_unaligned_position_is_not_sound)
{
	struct wh_wal_position at = wal_end;

	put(messages(SUBQUEUE(GAMMA), SEQS(4, 5), 0));
	wal_synced.offset++;
	end_write();
	put(messages(SUBQUEUE(GAMMA), SEQS(6, 7), 0));
	end_write();
	is_damaged_at(at.segment, at.offset);
}

Test(recovery, a_bad_last_block_is_damage_if_the_next_segment_says_it_was_synced)
{
	*byte_at(sample.records[3].at) ^= 1;
	is_damaged_at(2, sample.records[3].at.offset);
}

Test(recovery, blocks_beyond_the_end_that_the_next_segment_names_are_not_replayed)
{
	put(acks(SUBQUEUE(ALPHA), SEQS(4, 18), 0));
	end_block();
	next_segment();
	put(plain(WH_RECORD_OPENED, 0));
	end_write();
	recovers_to(sample.live);
}

Test(recovery, a_segment_that_the_chain_skips_is_not_replayed)
{
	next_segment();
	put(acks(SUBQUEUE(ALPHA), SEQS(4, 18), 0));
	end_block();
	next_segment();
	put(plain(WH_RECORD_OPENED, 0));
	end_write();
	next_segment();
	recovers_to(sample.live);
	cr_assert_eq(recovered.end.segment, 5);
}

Test(recovery, a_missing_file_is_damage)
{
	for (uint64_t segment = 0; segment <= 3; segment++) {
		write_sample();
		next_segment();
		put(plain(WH_RECORD_OPENED, 0));
		end_write();
		remove_file(segment);
		is_damaged_at(segment, 0);
	}
}

Test(recovery, an_old_segment_may_be_missing_once_nothing_in_it_is_live)
{
	put(acks(SUBQUEUE(BETA), SEQS(2, 4), 0));
	end_write();
	remove_file(1);
	sample.live[BETA] = SEQS(5, 6);
	recovers_to(sample.live);
}

Test(recovery, a_file_that_was_cut_short_is_damage)
{
	disk_file(&disk, 2)->bytes = 2 * SECTOR;
	is_damaged_at(2, 2 * SECTOR);
	write_sample();
	disk_file(&disk, 0)->bytes = SECTOR;
	is_damaged_at(0, SECTOR);
	disk_file(&disk, 0)->bytes = 0;
	is_damaged_at(0, 0);
}

Test(recovery, a_segment_may_be_truncated_to_its_used_length)
{
	disk_file(&disk, 3)->bytes = wal_end.offset;
	recovers_to(sample.live);
}

Test(recovery, a_read_error_is_never_taken_for_the_end_of_the_wal)
{
	disk_file(&disk, 3)->is_unreadable = true;
	is_damaged_at(3, 0);
}

Test(recovery, a_block_in_the_wrong_place_or_of_another_store_is_damage)
{
	struct wh_block_head *head = (void *)sector(2, 1);

	wh_block_seal(head, STORE_ID + 1, head->at, head->synced);
	is_damaged_at(2, SECTOR);
	memcpy(head, sector(2, 0), SECTOR);
	is_damaged_at(2, SECTOR);
}

Test(recovery, a_newer_version_is_refused_in_the_checkpoint_and_in_the_wal)
{
	static const struct wh_wal_position places[] = { { 0, 0 }, { 2, SECTOR }, { 3, SECTOR } };

	for (size_t at = 0; at < WH_COUNT_OF(places); at++) {
		write_sample();

		struct wh_block_head *head = (void *)byte_at(places[at]);

		head->version++;
		head->crc = wh_crc32c(wh_bytes_from(wh_bytes_of(head, sizeof(*head)),
						    offsetof(struct wh_block_head, version)));
		((struct wh_record *)(head + 1))->type = WH_RECORD_TYPE_MAX + 1;
		cr_assert(recover() == WH_NEWER_FORMAT &&
			  recovery.version == WH_FORMAT_VERSION + 1);
	}
}
