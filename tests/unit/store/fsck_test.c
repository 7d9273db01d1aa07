/* Tests control/fsck: what it reports for a damaged store, and what a salvage keeps. */
#include <errno.h>

#include "control/fsck/fsck.h"
#include "control/store/mirror.h"
#include "tests/unit/store/fixture.h"

TestSuite(fsck, .init = write_sample);

static struct memory_disk target;
static struct wh_fsck fsck;
static enum wh_recovery_outcome outcome;

/* What the salvaged store holds for each queue, by the messages' original sequence numbers. */
static uint64_t saved[STORE_IDS_MAX], redelivered[STORE_IDS_MAX];

static void read_back(const struct wh_index_subqueue *subqueue)
{
	uint64_t id = wh_subqueue_store_id(subqueue->id);

	for (const struct wh_extent *extent = wh_extent_seek(subqueue, 0); extent != NULL;
	     extent = wh_extent_next(subqueue, extent)) {
		struct wh_message_cursor cursor = wh_message_cursor_of(
			(void *)(disk_file(&target, extent->segment->number)->data +
				 extent->offset));
		struct wh_wal_message message;

		while (wh_message_cursor_next(&cursor, &message)) {
			uint64_t number = message.body.data[0];

			CHECK(message.persistent &&
			      (subqueue->id != SUBQUEUE(id) || wh_bit(number) > saved[id]));
			CHECK(message.deadline_unix_us == (number % 4 == 0 ? number : UINT64_MAX));
			saved[id] |= wh_bit(number);
			redelivered[id] |=
				message.seq < subqueue->delivered_end ? wh_bit(number) : 0;
		}
	}
}

static int salvage_within(size_t requests)
{
	outcome = wh_fsck_scan(&fsck, &disk.disk, fresh_heap());
	disk_reset(&target);
	target.requests_left = requests;
	return wh_fsck_salvage(&fsck, &target.disk, STORE_ID + 1);
}

/* Returns the number of damaged places. Whatever they are, the salvaged store must have none. */
static size_t salvage(void)
{
	struct wh_fsck again;

	CHECK(salvage_within(SIZE_MAX) == 0 && memory_disk_is_synced(&target));
	CHECK(wh_fsck_scan(&again, &target.disk, fsck.heap) == WH_RECOVERED);
	wh_fsck_verify(&again, NULL);
	CHECK(again.damages.count == 0);
	memset(saved, 0, sizeof(saved));
	memset(redelivered, 0, sizeof(redelivered));
	WH_LIST_FOR_EACH(link, &again.index.subqueues)
		read_back(WH_CONTAINER_OF(link, struct wh_index_subqueue, link));
	return fsck.damages.count;
}

static bool saved_is(const uint64_t *live)
{
	return memcmp(saved, live, sizeof(saved)) == 0;
}

/* Returns the definition with that store id, preferring a placeholder. */
static const struct wh_fsck_definition *definition_of(uint64_t id)
{
	const struct wh_fsck_definition *found = NULL;

	for (size_t at = 0; at < fsck.definitions.count; at++) {
		const struct wh_fsck_definition *one = fsck.definitions.items[at];

		if (one->store_id == id && (found == NULL || one->is_placeholder))
			found = one;
	}
	CHECK(found != NULL);
	return found;
}

static void expect_loss(struct wh_wal_position at, uint64_t id, uint64_t count)
{
	const struct wh_fsck_damage *damage = wh_fsck_find_damage(&fsck, at);

	cr_assert(damage != NULL && !wh_position_precedes(damage->at, at) &&
		  damage->losses.count > 0);

	const struct wh_fsck_loss *loss = damage->losses.items[0];

	cr_assert(loss->queue_id == id && loss->messages_max == count &&
		  definition_of(id)->lost == count);
}

Test(fsck, an_intact_store_is_copied_with_its_redelivered_flags)
{
	cr_assert(salvage() == 0 && saved_is(sample.live) && fsck.definitions.count == 5);
	cr_assert(redelivered[ALPHA] == wh_bit(4) && redelivered[BETA] == wh_bit(2));
	cr_assert_eq(redelivered[GAMMA], 0);
}

Test(fsck, segments_of_a_clusters_epochs_are_read_with_or_without_a_checkpoint)
{
	uint64_t epochs[] = { 1, WH_EPOCH_MAX };

	for (size_t at = 0; at < WH_COUNT_OF(epochs); at++) {
		wal_end.segment = epochs[at] << WH_EPOCH_SHIFT;
		next_segment();
		put(messages(SUBQUEUE(GAMMA), wh_bit(4 + at), 0));
		end_write();
		sample.live[GAMMA] |= wh_bit(4 + at);
	}
	memory_disk_create(&disk, WH_MEMBER_NAME, SECTOR);
	memory_disk_create(&disk, WH_MEMBER_NAME ".new", SECTOR);
	cr_assert(salvage() == 0 && saved_is(sample.live));
	cr_assert_null(memory_disk_find(&target, WH_MEMBER_NAME));
	remove_file(0);
	cr_assert(salvage() == 1 && saved[GAMMA] == sample.live[GAMMA]);
}

Test(fsck, transient_messages_are_left_behind)
{
	put(messages(SUBQUEUE(GAMMA), SEQS(4, 6), wh_bit(5)));
	put(messages(SUBQUEUE(7), SEQS(1, 3), SEQS(1, 3)));
	end_write();
	sample.live[GAMMA] |= wh_bit(4) | wh_bit(6);
	cr_assert(salvage() == 0 && saved_is(sample.live));
	remove_file(0);
	cr_assert(salvage() == 1 && saved_is(sample.live) && fsck.definitions.count == 5);
}

/* Only the messages of a corrupted record may be missing, and then damage must be reported. */
static void check_corruption(struct wh_wal_position at, size_t bytes, const uint8_t *before)
{
	uint64_t must_survive[STORE_IDS_MAX];
	bool is_reported = salvage() > 0;

	if (!wh_position_precedes(at, sample.last_write)) {
		CHECK(!is_reported);
		CHECK(saved_is(sample.live) || saved_is(sample.live_before_last_write));
		return;
	}
	CHECK(is_reported || saved_is(sample.live));
	/* Recovery misses only damage to the WAL before the checkpoint, which it does not read. */
	CHECK(!is_reported || outcome == WH_DAMAGED ||
	      (at.segment != 0 && wh_position_precedes(at, fsck.recovery.checkpoint)));
	memcpy(must_survive, sample.live, sizeof(must_survive));
	for (size_t index = 0; index < WH_COUNT_OF(sample.records); index++) {
		struct wh_wal_position start = sample.records[index].at;
		const struct wh_record *record = (const void *)(before + start.offset);

		if (start.segment == at.segment && at.offset + bytes > start.offset &&
		    at.offset < start.offset + record->bytes)
			must_survive[sample.records[index].queue_id] &= ~sample.records[index].seqs;
	}
	for (size_t id = 0; id < STORE_IDS_MAX; id++)
		CHECK((must_survive[id] & ~saved[id]) == 0);
}

/* Corrupts each range of `bytes` in every block, one at a time, up to the start of the padding. */
static void corrupt_everywhere(size_t bytes, bool with_zeroes)
{
	static _Alignas(WH_RECORD_ALIGNMENT) uint8_t before[SEGMENT_BYTES];

	for (uint64_t number = 0; number <= wal_end.segment; number++) {
		struct memory_file *file = disk_file(&disk, number);

		memcpy(before, file->data, file->bytes);
		for (size_t offset = 0; offset < file->bytes; offset += bytes) {
			const struct wh_block_head *head =
				(const void *)(before + offset / SECTOR * SECTOR);

			if (offset % SECTOR > head->bytes)
				continue;
			for (size_t at = offset; at < offset + bytes; at++)
				file->data[at] = with_zeroes ? 0 : file->data[at] ^ wh_bit(draw(8));
			check_corruption((struct wh_wal_position){ number, offset }, bytes, before);
			memcpy(file->data + offset, before + offset, bytes);
		}
	}
}

Test(fsck, a_flipped_bit_anywhere_is_reported_or_harmless_or_in_the_last_write)
{
	corrupt_everywhere(1, false);
}

Test(fsck, zeroes_or_noise_anywhere_are_reported_or_harmless_or_in_the_last_write)
{
	for (size_t bytes = 64; bytes <= SECTOR; bytes *= 2) {
		corrupt_everywhere(bytes, true);
		corrupt_everywhere(bytes, false);
	}
}

Test(fsck, a_damaged_record_is_a_loss_for_its_queue)
{
	for (size_t at = 0; at < WH_COUNT_OF(sample.records); at++) {
		uint64_t id = sample.records[at].queue_id, seqs = sample.records[at].seqs;

		write_sample();
		*byte_at(sample.records[at].at) ^= 1;
		cr_assert_eq(salvage(), 1);
		/* A damaged COMPACTED record loses nothing, since the original is still there. */
		if (((struct wh_record *)byte_at(sample.records[at].at))->type ==
		    WH_RECORD_MESSAGES) {
			expect_loss(sample.records[at].at, id,
				    (uint64_t)__builtin_popcountll(seqs));
			sample.live[id] &= ~seqs;
		}
		cr_assert(saved_is(sample.live), "record %zu", at);
	}
}

Test(fsck, missing_sequence_numbers_tell_what_a_blank_block_held)
{
	struct wh_wal_position block = { 2, 2 * SECTOR };

	memset(byte_at(block), 0, SECTOR);
	cr_assert_eq(salvage(), 1);
	expect_loss(block, ALPHA, 4);
}

Test(fsck, a_missing_segment_loses_only_its_live_messages)
{
	remove_file(1);
	cr_assert_eq(salvage(), 1);
	expect_loss((struct wh_wal_position){ 1, 0 }, BETA, 3);
}

Test(fsck, wrong_totals_are_damage)
{
	put(acks(SUBQUEUE(BETA), wh_bit(1), 0));
	end_write();
	cr_assert(salvage() == 1 && saved_is(sample.live));
}

Test(fsck, a_definition_that_no_broker_would_make_is_damage)
{
	put(definition(7, (struct wh_method){ WH_BASIC_QOS }));
	end_write();
	cr_assert(salvage() == 1 && saved_is(sample.live) && definition_of(7)->why_dropped != NULL);
	write_sample();
	put(queue(7, "beta"));
	end_write();
	cr_assert(salvage() == 1 && saved_is(sample.live) && definition_of(BETA)->is_placeholder);
}

Test(fsck, a_lost_ack_does_not_invalidate_a_compacted_record)
{
	put(acks(SUBQUEUE(BETA), SEQS(2, 4), 0));
	end_write();
	remove_file(1);
	byte_at((struct wh_wal_position){ 2, SECTOR })[sizeof(struct wh_block_head)] ^= 1;
	cr_assert(salvage() > 0);
	cr_assert(saved[ALPHA] == sample.live[ALPHA] && redelivered[ALPHA] == saved[ALPHA]);
}

Test(fsck, the_wal_is_enough_without_a_checkpoint)
{
	remove_file(0);
	cr_assert(salvage() == 1 && saved_is(sample.live) && fsck.definitions.count == 5);
}

Test(fsck, messages_whose_queue_is_lost_get_a_placeholder)
{
	put(messages(wh_subqueue_id(BETA, 7), SEQS(10, 11), 0));
	put(queue(7, "salvaged-1"));
	put(definition(8, (struct wh_method){ WH_QUEUE_BIND, .queue = wh_text("beta"),
					      .exchange = wh_text("amq.topic") }));
	end_write();
	remove_file(0);
	remove_file(1);
	salvage();
	cr_assert(saved[ALPHA] == sample.live[ALPHA] && saved[BETA] == (SEQS(5, 6) | SEQS(10, 11)));
	cr_assert(wh_bytes_equal(definition_of(ALPHA)->method.queue, wh_text("salvaged-1-2")));
	cr_assert(wh_bytes_equal(definition_of(BETA)->method.queue, wh_text("salvaged-2")));
	cr_assert(definition_of(BETA)->method.durable &&
		  definition_of(BETA)->method.arguments.size > 0);
	cr_assert_not_null(definition_of(8)->why_dropped);
}

Test(fsck, a_queue_whose_deletion_is_lost_yields_its_name_to_the_newer_one)
{
	struct wh_wal_position undefine = put(plain(WH_RECORD_UNDEFINE, ALPHA));

	end_write();
	put(queue(7, "alpha"));
	end_write();
	*byte_at(undefine) ^= 1;
	cr_assert(salvage() == 1 && saved_is(sample.live));
	cr_assert(definition_of(ALPHA)->is_placeholder && definition_of(7)->why_dropped == NULL);
	cr_assert_not_null(definition_of(4)->why_dropped,
			   "the old queue's binding went to the new one");
}

Test(fsck, a_failed_write_is_ignored_even_without_a_checkpoint)
{
	struct wh_wal_position at = wal_end;

	put(acks(SUBQUEUE(ALPHA), SEQS(4, 18), 0));
	end_block();
	next_segment();
	put(plain(WH_RECORD_OPENED, 0));
	end_write();
	remove_file(0);
	cr_assert(wh_block_head_is_sound((void *)byte_at(at)));
	cr_assert(salvage() == 1 && saved_is(sample.live));
}

Test(fsck, a_bad_write_that_may_be_torn_keeps_its_messages_but_not_its_acks)
{
	struct wh_wal_position at = put(plain(WH_RECORD_CONSUMED, GAMMA));

	put(acks(SUBQUEUE(ALPHA), SEQS(4, 18), 0));
	end_block();
	put(messages(SUBQUEUE(GAMMA), SEQS(4, 5), 0));
	end_write();
	for (int file = 4; file <= 5; file++) {
		next_segment();
		put(plain(WH_RECORD_OPENED, 0));
		end_write();
	}
	remove_file(0);
	remove_file(4);
	*byte_at(at) ^= 1;
	sample.live[GAMMA] |= SEQS(4, 5);
	cr_assert(salvage() == 2 && saved_is(sample.live));
}

Test(fsck, a_record_inside_a_damaged_record_is_ignored)
{
	struct wh_record forged = { .type = WH_RECORD_UNDEFINE, .key = ALPHA };
	struct wh_record *outer = plain(WH_RECORD_STOPPED, 0);

	wh_record_seal(&forged, sizeof(forged));
	outer[1] = forged;
	outer->bytes = 3 * sizeof(*outer);

	struct wh_wal_position at = put(outer);

	put(messages(SUBQUEUE(GAMMA), SEQS(4, 5), 0));
	end_write();
	put(plain(WH_RECORD_STOPPED, 0));
	end_write();
	memset(byte_at(at), 0, sizeof(*outer));
	sample.live[GAMMA] |= SEQS(4, 5);
	cr_assert(salvage() == 1 && saved_is(sample.live));
}

Test(fsck, a_salvage_that_is_cut_short_never_passes_for_a_whole_one)
{
	int error;

	for (size_t requests = 1; (error = salvage_within(requests)) != 0; requests++) {
		struct wh_fsck again;

		cr_assert_eq(error, -ENOSPC);
		target.requests_left = SIZE_MAX;
		/* The store may be complete only if just the sync after the rename failed. */
		cr_assert(wh_fsck_scan(&again, &target.disk, fsck.heap) == WH_DAMAGED ||
			  salvage_within(requests + 1) == 0);
	}
}

Test(fsck, messages_under_the_store_id_of_an_exchange_get_a_placeholder)
{
	put(messages(SUBQUEUE(3), SEQS(1, 2), 0));
	end_write();
	cr_assert(salvage() == 1 && saved[3] == SEQS(1, 2) && definition_of(3)->is_placeholder);
}

Test(fsck, an_extent_with_an_impossible_position_is_lost_without_a_read)
{
	static const struct wh_extent places[] = {
		{ .offset = 65, .bytes = 256 },
		{ .offset = SECTOR - 8, .bytes = 8 },
		{ .offset = 64, .bytes = UINT32_MAX },
	};
	struct wh_extent *extent = wh_extent_seek(wh_index_find(&wal_index, SUBQUEUE(GAMMA)), 0);

	sample.live[GAMMA] = 0;
	for (size_t at = 0; at < WH_COUNT_OF(places); at++) {
		extent->offset = places[at].offset;
		extent->bytes = places[at].bytes;
		remove_file(0);
		write_checkpoint();
		cr_assert(salvage() > 0 && saved_is(sample.live) &&
			  definition_of(GAMMA)->lost == 3);
		cr_assert_eq(wh_extent_seek(wh_index_find(&fsck.index, SUBQUEUE(GAMMA)), 0)->bytes,
			     0);
	}
}
