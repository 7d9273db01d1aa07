/* One write is in progress at a time, and every block records where the synced WAL ended when it
 * was written. So the first block of a segment names the end of the previous one, which chains the
 * segments and skips failed writes. And a bad block is a torn write only if no later block says
 * that it had been synced. */
#include "control/store/recovery.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SEGMENT_PREFIX "log-"

void wh_store_file_name(char name[WH_DISK_NAME_BYTES], uint64_t number)
{
	if (number == 0)
		snprintf(name, WH_DISK_NAME_BYTES, WH_CHECKPOINT_NAME);
	else
		snprintf(name, WH_DISK_NAME_BYTES, SEGMENT_PREFIX "%016" PRIx64, number);
}

bool wh_store_file_number(const char *name, uint64_t *number)
{
	bool is_segment = wh_bytes_start_with(wh_text(name), wh_text(SEGMENT_PREFIX));
	char expected[WH_DISK_NAME_BYTES];

	*number = is_segment ? strtoull(name + strlen(SEGMENT_PREFIX), NULL, 16) : 0;
	wh_store_file_name(expected, *number);
	return strcmp(name, expected) == 0 && *number <= INT64_MAX;
}

static void report(struct wh_recovery *recovery, uint64_t segment, uint64_t offset,
		   const char *what)
{
	struct wh_wal_position at = { segment, offset };

	if (recovery->damages++ == 0) {
		recovery->first_damage_at = at;
		snprintf(recovery->first_damage, sizeof(recovery->first_damage), "%s", what);
	}
	if (recovery->on_damage != NULL)
		recovery->on_damage(recovery->context, at, what);
}

static void report_error(struct wh_recovery *recovery, uint64_t segment, uint64_t offset, int error)
{
	char what[WH_DAMAGE_TEXT_BYTES];

	snprintf(what, sizeof(what), "it cannot be read (%s)", strerror(-error));
	report(recovery, segment, offset, what);
}

static void add_file(void *context, const char *name)
{
	struct wh_recovery *recovery = context;
	uint64_t number;

	recovery->has_member |= strcmp(name, WH_MEMBER_NAME) == 0;
	if (!wh_store_file_number(name, &number))
		return;
	if (number == 0) {
		recovery->has_checkpoint = true;
		return;
	}
	if (recovery->segment_count == recovery->segment_capacity) {
		recovery->segment_capacity = 2 * recovery->segment_capacity + 64;
		recovery->segments = wh_heap_resize(recovery->index->heap, recovery->segments,
						    recovery->segment_count * sizeof(uint64_t),
						    recovery->segment_capacity * sizeof(uint64_t));
	}
	recovery->segments[recovery->segment_count++] = number;
}

static int by_number(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

void wh_sort_segments(uint64_t *numbers, size_t count)
{
	if (count > 0)
		qsort(numbers, count, sizeof(*numbers), by_number);
}

int wh_recovery_list(struct wh_recovery *recovery)
{
	recovery->list_error = recovery->disk->ops->list(recovery->disk, add_file, recovery);
	wh_sort_segments(recovery->segments, recovery->segment_count);
	return recovery->list_error;
}

bool wh_recovery_is_listed(const struct wh_recovery *recovery, uint64_t segment)
{
	return recovery->segment_count > 0 &&
	       bsearch(&segment, recovery->segments, recovery->segment_count, sizeof(segment),
		       by_number) != NULL;
}

/* Returns the first valid head from `offset` on. Returns NULL at EOF, or if a read fails. */
static const struct wh_block_head *next_head(struct wh_recovery *recovery,
					     struct wh_scanner *scanner, uint64_t offset)
{
	const struct wh_block_head *head = wh_scanner_seek(scanner, &offset, UINT64_MAX);

	if (head != NULL)
		recovery->version = WH_MAX(recovery->version, head->version);
	else if (scanner->error != 0)
		report_error(recovery, scanner->segment, offset, scanner->error);
	return head;
}

static uint64_t end_of(const struct wh_block_head *block)
{
	return block->at.offset + wh_block_footprint(block->bytes);
}

/* Whether a later block in the segment says that the block at `offset` had been synced. */
static bool was_synced(struct wh_recovery *recovery, struct wh_scanner *scanner, uint64_t offset)
{
	bool torn = false;

	for (const struct wh_block_head *head = next_head(recovery, scanner, offset); head != NULL;
	     head = next_head(recovery, scanner, end_of(head))) {
		if (head->synced.segment == scanner->segment && head->synced.offset > offset)
			return true;
		torn = true;
	}
	recovery->torn |= torn;
	return false;
}

/* Returns whether the block ends the checkpoint. */
static bool apply_block(struct wh_recovery *recovery, const struct wh_block_head *block,
			bool known_intact)
{
	struct wh_bytes records = wh_block_records(block);
	bool is_last = false;

	if (block->at.segment != 0)
		wh_index_add_block(recovery->index, block);
	/* A primary begins a write only once its own last one is committed. */
	if (block->at.segment == 0 ||
	    block->at.segment >> WH_EPOCH_SHIFT == block->synced.segment >> WH_EPOCH_SHIFT)
		recovery->committed = block->synced;
	while (records.size > 0) {
		uint64_t offset = block->at.offset + block->bytes - records.size;
		const struct wh_record *record = wh_record_next(&records);

		if (record == NULL) {
			report(recovery, block->at.segment, offset,
			       "a record has an absurd length");
			break;
		}
		if (!known_intact && !wh_record_is_sound(record, wh_block_salt(block)))
			report(recovery, block->at.segment, offset, "a record fails its checksum");
		else if (!wh_index_apply(recovery->index, block, record))
			report(recovery, block->at.segment, offset,
			       "a record does not fit the others");
		else
			is_last = record->type == WH_RECORD_END;
	}
	return is_last;
}

/* Applies the blocks from `offset` to `end`. If the end is unknown, the checkpoint stops at its END
 * record, and a segment at its first torn or blank block. */
static void replay(struct wh_recovery *recovery, uint64_t segment, uint64_t offset, uint64_t end)
{
	struct wh_scanner scanner = wh_recovery_scanner(recovery, segment);

	while (offset < end && scanner.error == 0) {
		const struct wh_block_head *block = wh_scanner_block(&scanner, offset);
		bool is_intact = block != NULL && wh_block_is_intact(block);

		if (!is_intact && scanner.error == 0 && segment != 0 && end == WH_UNKNOWN_END) {
			if (!was_synced(recovery, &scanner, offset))
				break;
			block = wh_scanner_block(&scanner, offset);
		}
		if (block != NULL) {
			recovery->version = WH_MAX(recovery->version, block->version);
			if (block->version > WH_FORMAT_VERSION ||
			    apply_block(recovery, block, is_intact))
				break;
			offset = end_of(block);
		} else if (scanner.error != 0) {
			report_error(recovery, segment, offset, scanner.error);
		} else {
			report(recovery, segment, offset,
			       scanner.at_end ? "the file ends too soon" : "a block is not sound");
			block = next_head(recovery, &scanner, offset + WH_DISK_ALIGNMENT);
			offset = block != NULL ? block->at.offset : end;
		}
	}
	wh_scanner_free(&scanner);
}

/* Copies the file's first valid head. Returns false if there is none. */
static bool read_first_head(struct wh_recovery *recovery, uint64_t segment,
			    struct wh_block_head *copy)
{
	struct wh_scanner scanner = wh_recovery_scanner(recovery, segment);
	const struct wh_block_head *head = next_head(recovery, &scanner, 0);

	if (head != NULL)
		*copy = *head;
	wh_scanner_free(&scanner);
	return head != NULL;
}

void wh_recovery_find_ends(struct wh_recovery *recovery, uint64_t *ends)
{
	struct wh_wal_position wanted = { WH_UNKNOWN_END, WH_UNKNOWN_END };

	for (size_t at = recovery->segment_count;
	     at-- > 0 && recovery->segments[at] >= recovery->checkpoint.segment;) {
		uint64_t segment = recovery->segments[at];
		struct wh_block_head head;

		if (wanted.segment != WH_UNKNOWN_END && segment > wanted.segment)
			continue;
		ends[at] = segment == wanted.segment ? wanted.offset : WH_UNKNOWN_END;
		if (segment == recovery->checkpoint.segment)
			return;

		bool written = read_first_head(recovery, segment, &head);

		if (segment != wanted.segment &&
		    (!written || wh_position_precedes(head.synced, recovery->checkpoint))) {
			ends[at] = 0;
			continue;
		}
		wanted = (struct wh_wal_position){ WH_UNKNOWN_END, WH_UNKNOWN_END };
		if (!written || head.synced.segment >= segment)
			continue;
		if (head.synced.segment == 0 ||
		    wh_recovery_is_listed(recovery, head.synced.segment))
			wanted = head.synced;
		else if (head.synced.segment != recovery->checkpoint.segment)
			report(recovery, head.synced.segment, 0, "the file is missing");
	}
}

static void replay_wal(struct wh_recovery *recovery)
{
	struct wh_index *index = recovery->index;
	struct wh_wal_position start = recovery->checkpoint;
	uint64_t *ends = wh_heap_zalloc(index->heap, recovery->segment_count * sizeof(*ends));

	index->end = start;
	/* Report this first, since it is the cause of later records not fitting. */
	if (start.segment != 0 && !wh_recovery_is_listed(recovery, start.segment))
		report(recovery, start.segment, 0, "the file is missing");
	wh_recovery_find_ends(recovery, ends);
	for (size_t at = 0; at < recovery->segment_count; at++)
		replay(recovery, recovery->segments[at],
		       recovery->segments[at] == start.segment ? start.offset : 0, ends[at]);
	wh_heap_free(index->heap, ends);
	/* The last broker may have removed segments that held only what a restart discards, and
	 * crashed before its OPENED was synced. After damage, keep everything for a salvage. */
	if (recovery->damages == 0)
		wh_index_reopen(index);
	WH_LIST_FOR_EACH(link, &index->segments) {
		const struct wh_store_segment *segment =
			WH_CONTAINER_OF(link, struct wh_store_segment, link);

		if (segment->number != start.segment && segment->live_bytes > 0 &&
		    !wh_recovery_is_listed(recovery, segment->number))
			report(recovery, segment->number, 0, "the file is missing");
	}
}

enum wh_recovery_outcome wh_recover(struct wh_recovery *recovery)
{
	int error = wh_recovery_list(recovery);
	struct wh_block_head head;

	if (error != 0) {
		report_error(recovery, 0, 0, error);
	} else if (!recovery->has_checkpoint) {
		if (recovery->segment_count == 0)
			return WH_NO_STORE;
		report(recovery, 0, 0, "the file is missing");
	} else if (read_first_head(recovery, 0, &head)) {
		recovery->index->store = head.store;
		recovery->checkpoint = head.synced;
		replay(recovery, 0, 0, WH_UNKNOWN_END);
		if (recovery->version <= WH_FORMAT_VERSION)
			replay_wal(recovery);
	} else if (recovery->damages == 0) {
		report(recovery, 0, 0, "a block is not sound");
	}
	if (recovery->version > WH_FORMAT_VERSION)
		return WH_NEWER_FORMAT;
	return recovery->damages > 0 ? WH_DAMAGED : WH_RECOVERED;
}

int wh_recovery_sync(const struct wh_recovery *recovery)
{
	struct wh_disk_request request = { WH_DISK_SYNC_DIRECTORY };

	recovery->disk->ops->run(recovery->disk, &request);
	if (request.result == 0 && recovery->index->end.segment != 0) {
		request.op = WH_DISK_SYNC;
		wh_store_file_name(request.name, recovery->index->end.segment);
		recovery->disk->ops->run(recovery->disk, &request);
	}
	return (int)request.result;
}

void wh_recovery_free(struct wh_recovery *recovery)
{
	wh_heap_free(recovery->index->heap, recovery->segments);
	recovery->segments = NULL;
}
