/* Tests that the bytes which an earlier segment left in a file never pass for the WAL. */
#include "control/fsck/fsck.h"
#include "tests/unit/store/fixture.h"

static uint8_t old_bytes[SEGMENT_BYTES];
static struct wh_fsck fsck;

/* Begins a segment in a file with the blocks of a write that failed. That acked all of ALPHA. */
static void reuse_file(void)
{
	write_sample();
	next_segment();
	for (int block = 0; block < 3; block++) {
		put(plain(WH_RECORD_CONSUMED, 0));
		put(acks(SUBQUEUE(ALPHA), SEQS(4, 18), 0));
		end_block();
	}
	memcpy(old_bytes, disk_file(&disk, wal_end.segment)->data, SEGMENT_BYTES);
	remove_file(wal_end.segment);
	next_segment();
	memcpy(disk_file(&disk, wal_end.segment)->data, old_bytes, SEGMENT_BYTES);
}

TestSuite(reuse, .init = reuse_file);

/* Writes a block of the same shape as the old ones. Returns where its ACK is. */
static struct wh_wal_position write_block(void)
{
	put(plain(WH_RECORD_CONSUMED, 0));

	struct wh_wal_position at = put(acks(SUBQUEUE(GAMMA), SEQS(50, 50), 0));

	end_write();
	return at;
}

static void expect(enum wh_recovery_outcome outcome, size_t damages)
{
	cr_assert_eq(wh_fsck_scan(&fsck, &disk.disk, fresh_heap()), outcome);
	cr_assert_eq(fsck.damages.count, damages);
	for (uint64_t id = 1; id < STORE_IDS_MAX; id++)
		cr_assert_eq(live_seqs(&fsck.index, SUBQUEUE(id)), sample.live[id]);
}

/* Puts a record where a client's body could have left it. No client knows the salt. */
static void forge(struct wh_wal_position at, struct wh_record *record)
{
	wh_record_seal(record, record->bytes);
	memcpy(byte_at(at), record, record->bytes);
}

Test(reuse, old_blocks_are_neither_replayed_nor_damage_nor_a_torn_write)
{
	expect(WH_RECOVERED, 0);
	cr_assert(!fsck.recovery.torn && fsck.index.end.segment == 3);
	write_block();
	expect(WH_RECOVERED, 0);
	cr_assert(!fsck.recovery.torn && fsck.index.end.offset == SECTOR);
}

Test(reuse, an_old_record_does_not_complete_a_torn_block)
{
	write_block();

	struct wh_wal_position at = write_block();

	memcpy(byte_at(at), old_bytes + at.offset, SEGMENT_BYTES - at.offset);
	expect(WH_RECOVERED, 0);
	cr_assert(fsck.recovery.torn && fsck.index.end.offset == SECTOR);
}

Test(reuse, a_forged_record_does_not_complete_a_torn_block)
{
	forge(write_block(), acks(SUBQUEUE(ALPHA), SEQS(4, 18), 0));
	expect(WH_RECOVERED, 0);
	cr_assert(fsck.recovery.torn);
}

Test(reuse, a_forged_block_neither_continues_the_wal_nor_claims_that_it_was_synced)
{
	write_block();
	for (uint64_t offset = SECTOR; offset <= 2 * SECTOR; offset += SECTOR) {
		struct wh_wal_position at = { wal_end.segment, offset };

		wh_block_unseal((void *)byte_at(at));
		wh_block_seal((void *)byte_at(at), STORE_ID + 2, at, at);
	}
	expect(WH_RECOVERED, 0);
	cr_assert(!fsck.recovery.torn && fsck.index.end.offset == SECTOR);
}

Test(reuse, a_write_that_the_disk_lost_is_damage_whatever_it_left_there)
{
	struct wh_wal_position lost = { wal_end.segment, SECTOR };
	struct wh_wal_position first_record = { lost.segment,
						SECTOR + sizeof(struct wh_block_head) };

	for (int block = 0; block < 3; block++)
		write_block();
	memcpy(byte_at(lost), old_bytes + lost.offset, SECTOR);
	expect(WH_DAMAGED, 1);

	/* Where there is no head at all, a salvage searches for records. */
	memset(byte_at(lost), 'x', sizeof(struct wh_block_head));
	expect(WH_DAMAGED, 1);
	memset(byte_at(first_record), 0, SECTOR - sizeof(struct wh_block_head));
	forge(first_record, acks(SUBQUEUE(ALPHA), SEQS(4, 18), 0));
	expect(WH_DAMAGED, 1);
}

Test(reuse, the_mask_of_a_checksum_depends_on_the_place_the_type_and_the_key)
{
	struct wh_record record = { .type = WH_RECORD_ACK, .key = 1 };
	uint64_t salt = wh_salt_of(STORE_ID, 1);
	uint32_t mask = wh_record_mask(&record, salt);

	cr_assert_neq(mask, wh_record_mask(&record, wh_salt_of(STORE_ID, 2)));
	cr_assert_neq(mask, wh_record_mask(&record, wh_salt_of(STORE_ID + 2, 1)));
	cr_assert_neq(
		mask,
		wh_record_mask(&(struct wh_record){ .type = WH_RECORD_DEFINE, .key = 1 }, salt));
	cr_assert_neq(mask,
		      wh_record_mask(&(struct wh_record){ .type = WH_RECORD_ACK, .key = 2 }, salt));
}
