/* One write is under way at a time, and every block says where the synced log ended when it was
 * written. That tells two things. The first block of a file names the end of the one before it,
 * which chains them, past any write that failed. And a bad block is a torn write only if no later
 * block says that it had been synced. */
#include "control/store/recovery.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/store/scanner.h"

#define LOG_PREFIX "log-"

void wh_store_file_name(char name[WH_DISK_NAME_BYTES], uint64_t number)
{
	if (number == 0)
		snprintf(name, WH_DISK_NAME_BYTES, WH_CHECKPOINT_NAME);
	else
		snprintf(name, WH_DISK_NAME_BYTES, LOG_PREFIX "%016" PRIx64, number);
}

bool wh_store_file_number(const char *name, uint64_t *number)
{
	bool is_log = wh_bytes_start_with(wh_text(name), wh_text(LOG_PREFIX));
	char expected[WH_DISK_NAME_BYTES];

	*number = is_log ? strtoull(name + strlen(LOG_PREFIX), NULL, 16) : 0;
	wh_store_file_name(expected, *number);
	return strcmp(name, expected) == 0 && *number <= INT64_MAX;
}

static void report(struct wh_recovery *recovery, uint64_t file, uint64_t offset, const char *what)
{
	recovery->damages++;
	recovery->on_damage(recovery->context, (struct wh_wal_position){ file, offset }, what);
}

static void report_error(struct wh_recovery *recovery, uint64_t file, uint64_t offset, int error)
{
	char what[128];

	snprintf(what, sizeof(what), "it cannot be read (%s)", strerror(-error));
	report(recovery, file, offset, what);
}

struct listing {
	struct wh_recovery *recovery;
	bool has_checkpoint;
};

static void note_name(void *context, const char *name)
{
	struct listing *listing = context;
	struct wh_recovery *recovery = listing->recovery;
	uint64_t number;

	if (!wh_store_file_number(name, &number))
		return;
	if (number == 0) {
		listing->has_checkpoint = true;
		return;
	}
	if (recovery->file_count == recovery->file_capacity) {
		recovery->file_capacity = 2 * recovery->file_capacity + 64;
		recovery->files = wh_heap_resize(recovery->index->heap, recovery->files,
						 recovery->file_count * sizeof(uint64_t),
						 recovery->file_capacity * sizeof(uint64_t));
	}
	recovery->files[recovery->file_count++] = number;
}

static int by_number(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

static bool is_listed(const struct wh_recovery *recovery, uint64_t file)
{
	return recovery->file_count > 0 && bsearch(&file, recovery->files, recovery->file_count,
						   sizeof(file), by_number) != NULL;
}

static struct wh_scanner scanner_of(const struct wh_recovery *recovery, uint64_t file)
{
	return (struct wh_scanner){ recovery->disk, recovery->index->heap, recovery->index->store,
				    file };
}

/* The first sound head from this offset on. NULL at the end of the file, or if a read fails. */
static const struct wh_block_head *next_head(struct wh_recovery *recovery,
					     struct wh_scanner *scanner, uint64_t offset)
{
	for (;; offset += WH_DISK_ALIGNMENT) {
		const struct wh_block_head *head = wh_scanner_head(scanner, offset);

		if (head != NULL) {
			recovery->version = WH_MAX(recovery->version, head->version);
			return head;
		}
		if (scanner->error != 0)
			report_error(recovery, scanner->segment, offset, scanner->error);
		if (scanner->error != 0 || scanner->at_end)
			return NULL;
	}
}

static uint64_t end_of(const struct wh_block_head *block)
{
	return block->at.offset + wh_block_footprint(block->bytes);
}

/* Whether a block from this offset on says that it had been synced. */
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

/* Returns whether it ends the checkpoint. */
static bool apply_block(struct wh_recovery *recovery, const struct wh_block_head *block,
			bool known_whole)
{
	struct wh_bytes records = wh_block_records(block);
	bool is_last = false;

	if (block->at.segment != 0)
		wh_index_add_block(recovery->index, block);
	while (records.size > 0) {
		uint64_t offset = block->at.offset + block->bytes - records.size;
		const struct wh_record *record = wh_record_next(&records);

		if (record == NULL) {
			report(recovery, block->at.segment, offset,
			       "a record has an absurd length");
			break;
		}
		if (!known_whole && !wh_record_is_sound(record))
			report(recovery, block->at.segment, offset, "a record fails its checksum");
		else if (!wh_index_apply(recovery->index, block, record))
			report(recovery, block->at.segment, offset,
			       "a record does not fit the others");
		else
			is_last = record->type == WH_RECORD_END;
	}
	return is_last;
}

/* Applies the blocks up to `end`. Without one, a checkpoint ends with its last record, and a log
 * file where it is torn or blank. */
static void replay(struct wh_recovery *recovery, uint64_t file, uint64_t offset, uint64_t end)
{
	struct wh_scanner scanner = scanner_of(recovery, file);

	while (offset < end && scanner.error == 0) {
		const struct wh_block_head *block = wh_scanner_block(&scanner, offset);
		bool whole = block != NULL && wh_block_is_intact(block);

		if (!whole && scanner.error == 0 && file != 0 && end == WH_UNKNOWN_END) {
			if (!was_synced(recovery, &scanner, offset))
				break;
			block = wh_scanner_block(&scanner, offset);
		}
		if (block != NULL) {
			recovery->version = WH_MAX(recovery->version, block->version);
			if (block->version > WH_FORMAT_VERSION ||
			    apply_block(recovery, block, whole))
				break;
			offset = end_of(block);
		} else if (scanner.error != 0) {
			report_error(recovery, file, offset, scanner.error);
		} else {
			report(recovery, file, offset,
			       scanner.at_end ? "the file ends too soon" : "a block is not sound");
			block = next_head(recovery, &scanner, offset + WH_DISK_ALIGNMENT);
			offset = block != NULL ? block->at.offset : end;
		}
	}
	wh_scanner_free(&scanner);
}

/* Returns whether there is a block, whose head it stores. */
static bool read_first_head(struct wh_recovery *recovery, uint64_t file, struct wh_block_head *copy)
{
	struct wh_scanner scanner = scanner_of(recovery, file);
	const struct wh_block_head *head = next_head(recovery, &scanner, 0);

	if (head != NULL)
		*copy = *head;
	wh_scanner_free(&scanner);
	return head != NULL;
}

void wh_recovery_find_ends(struct wh_recovery *recovery, uint64_t *ends)
{
	struct wh_wal_position wanted = { WH_UNKNOWN_END, WH_UNKNOWN_END };

	for (size_t at = recovery->file_count;
	     at-- > 0 && recovery->files[at] >= recovery->checkpoint.segment;) {
		uint64_t file = recovery->files[at];
		struct wh_block_head head;

		if (wanted.segment != WH_UNKNOWN_END && file > wanted.segment)
			continue;
		ends[at] = file == wanted.segment ? wanted.offset : WH_UNKNOWN_END;
		if (file == recovery->checkpoint.segment)
			return;

		bool written = read_first_head(recovery, file, &head);

		if (file != wanted.segment &&
		    (!written || wh_position_precedes(head.synced, recovery->checkpoint))) {
			ends[at] = 0;
			continue;
		}
		wanted = (struct wh_wal_position){ WH_UNKNOWN_END, WH_UNKNOWN_END };
		if (!written || head.synced.segment >= file)
			continue;
		if (head.synced.segment == 0 || is_listed(recovery, head.synced.segment))
			wanted = head.synced;
		else if (head.synced.segment != recovery->checkpoint.segment)
			report(recovery, head.synced.segment, 0, "the file is missing");
	}
}

static void replay_log(struct wh_recovery *recovery)
{
	struct wh_index *index = recovery->index;
	struct wh_wal_position start = recovery->checkpoint;
	uint64_t *ends = wh_heap_zalloc(index->heap, recovery->file_count * sizeof(*ends));

	index->end = start;
	/* First, since without it later records do not fit either. */
	if (start.segment != 0 && !is_listed(recovery, start.segment))
		report(recovery, start.segment, 0, "the file is missing");
	wh_recovery_find_ends(recovery, ends);
	for (size_t at = 0; at < recovery->file_count; at++)
		replay(recovery, recovery->files[at],
		       recovery->files[at] == start.segment ? start.offset : 0, ends[at]);
	wh_heap_free(index->heap, ends);
	/* The last broker may have removed files that held only what a restart voids, and crashed
	 * before its OPENED record was synced. After damage, a salvage needs all there is. */
	if (recovery->damages == 0)
		wh_index_reopen(index);
	WH_LIST_FOR_EACH(link, &index->segments) {
		const struct wh_store_segment *segment =
			WH_CONTAINER_OF(link, struct wh_store_segment, link);

		if (segment->number != start.segment && segment->live_bytes > 0 &&
		    !is_listed(recovery, segment->number))
			report(recovery, segment->number, 0, "the file is missing");
	}
}

enum wh_recovery_outcome wh_recover(struct wh_recovery *recovery)
{
	struct listing listing = { recovery };
	int error = recovery->disk->ops->list(recovery->disk, note_name, &listing);
	struct wh_block_head head;

	if (recovery->file_count > 0)
		qsort(recovery->files, recovery->file_count, sizeof(uint64_t), by_number);
	if (error != 0) {
		report_error(recovery, 0, 0, error);
	} else if (!listing.has_checkpoint) {
		if (recovery->file_count == 0)
			return WH_NO_STORE;
		report(recovery, 0, 0, "the file is missing");
	} else if (read_first_head(recovery, 0, &head)) {
		recovery->index->store = head.store;
		recovery->checkpoint = head.synced;
		replay(recovery, 0, 0, WH_UNKNOWN_END);
		if (recovery->version <= WH_FORMAT_VERSION)
			replay_log(recovery);
	} else if (recovery->damages == 0) {
		report(recovery, 0, 0, "a block is not sound");
	}
	if (recovery->version > WH_FORMAT_VERSION)
		return WH_NEWER_FORMAT;
	return recovery->damages > 0 ? WH_DAMAGED : WH_RECOVERED;
}

void wh_recovery_free(struct wh_recovery *recovery)
{
	wh_heap_free(recovery->index->heap, recovery->files);
	recovery->files = NULL;
}
