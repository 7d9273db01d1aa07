#include "control/fsck/walk.h"

#include <stdio.h>

#include "control/fsck/damage.h"
#include "control/store/recovery.h"

/* Of a stretch without a sound head, this much is searched for records: the largest message fits.
 */
#define HEADLESS_BYTES_MAX (256 * WH_MIB)

static void report(const struct wh_walk *walk, struct wh_wal_position at, const char *what,
		   struct wh_bytes remains)
{
	if (walk->on_damage != NULL)
		walk->on_damage(walk->context, at, what, remains);
}

static bool is_blank(struct wh_bytes bytes)
{
	return bytes.size == 0 ||
	       (bytes.data[0] == 0 && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0);
}

static bool starts_with_record(struct wh_bytes records)
{
	const struct wh_record *record = wh_record_next(&records);

	return record != NULL && wh_record_is_sound(record);
}

static bool is_padding(struct wh_bytes rest, bool is_padded)
{
	return is_padded ? rest.size < WH_DISK_ALIGNMENT && is_blank(rest) : rest.size == 0;
}

/* A message's body may hold what looks like a record, but is followed by the rest of its own. So a
 * record that was found by searching counts only if its successors lead to the very end. */
static bool leads_to_the_end(struct wh_bytes records, bool is_padded)
{
	const struct wh_record *record;

	while ((record = wh_record_next(&records)) != NULL) {
		if (record->type < WH_RECORD_MESSAGES || record->type > WH_RECORD_END)
			return false;
	}
	return is_padding(records, is_padded);
}

/* What follows the bad record with which `records` starts. */
static struct wh_bytes skip_damage(struct wh_bytes records, bool is_padded)
{
	struct wh_bytes after = records;

	if (wh_record_next(&after) != NULL && starts_with_record(after))
		return after;
	do
		records = wh_bytes_from(records, WH_MIN(WH_RECORD_ALIGNMENT, records.size));
	while (records.size > 0 &&
	       !(leads_to_the_end(records, is_padded) && starts_with_record(records)));
	return records;
}

/* `block` starts at `at`. If its head is bad, it is padded, and is damage enough by itself. Returns
 * whether it ends the checkpoint. */
static bool walk_records(const struct wh_walk *walk, struct wh_wal_position at,
			 struct wh_bytes block, bool is_padded)
{
	struct wh_bytes records = wh_bytes_from(block, sizeof(struct wh_block_head));
	bool is_last = false;

	while (!is_last && !is_padding(records, is_padded)) {
		struct wh_wal_position here = { at.segment, at.offset + block.size - records.size };
		struct wh_bytes after = records;
		const struct wh_record *record = wh_record_next(&after);

		if (record != NULL && wh_record_is_sound(record)) {
			if (walk->on_record != NULL)
				walk->on_record(walk->context, here, record);
			is_last = at.segment == 0 && record->type == WH_RECORD_END;
			records = after;
			continue;
		}
		report(walk, is_padded ? at : here,
		       record != NULL ? "a record fails its checksum"
				      : "a record has an absurd length",
		       records);
		records = skip_damage(records, is_padded);
	}
	return is_last;
}

static bool walk_headless(const struct wh_walk *walk, struct wh_wal_position at, uint64_t end)
{
	size_t bytes = WH_MIN(end - at.offset, HEADLESS_BYTES_MAX);
	void *memory = wh_heap_alloc(walk->heap, bytes + WH_DISK_ALIGNMENT);
	struct wh_disk_piece piece = { wh_disk_align(memory), bytes };
	struct wh_disk_request request = { WH_DISK_READ, .offset = at.offset, .pieces = &piece,
					   .piece_count = 1 };
	const struct wh_block_head *head = (const void *)piece.data;
	bool is_last = false;

	wh_store_file_name(request.name, at.segment);
	walk->disk->ops->run(walk->disk, &request);
	/* A sound head that belongs elsewhere was written astray, and so were its records. */
	if (request.result > (int64_t)sizeof(*head) &&
	    (!wh_block_head_is_sound(head) ||
	     (head->store == walk->store && head->at.segment == at.segment &&
	      head->at.offset == at.offset)))
		is_last = walk_records(walk, at, wh_bytes_of(head, (size_t)request.result), true);
	wh_heap_free(walk->heap, memory);
	return is_last;
}

/* The offset of the next sound head, or else of the end. */
static uint64_t seek_head(struct wh_scanner *scanner, uint64_t offset, uint64_t end)
{
	while (offset < end && wh_scanner_head(scanner, offset) == NULL && !scanner->at_end &&
	       scanner->error == 0)
		offset += WH_DISK_ALIGNMENT;
	return offset;
}

void wh_walk_file(const struct wh_walk *walk, uint64_t file, uint64_t end)
{
	struct wh_scanner scanner = { walk->disk, walk->heap, walk->store, file };
	struct wh_wal_position at = { file, 0 };
	struct wh_bytes nothing = { 0 };
	char what[WH_DAMAGE_TEXT_BYTES];

	for (bool is_last = false; !is_last && at.offset < end;) {
		const struct wh_block_head *block = wh_scanner_block(&scanner, at.offset);

		if (block != NULL) {
			is_last = walk_records(walk, at, wh_bytes_of(block, block->bytes), false);
			at.offset += wh_block_footprint(block->bytes);
		} else if (scanner.error != 0 || scanner.at_end) {
			snprintf(what, sizeof(what), "it cannot be read (%s)",
				 strerror(-scanner.error));
			report(walk, at, scanner.error != 0 ? what : "the file ends too soon",
			       nothing);
			break;
		} else {
			uint64_t next = seek_head(&scanner, at.offset + WH_DISK_ALIGNMENT, end);

			report(walk, at, "a block is not sound", nothing);
			is_last = walk_headless(walk, at, next);
			at.offset = next;
		}
	}
	wh_scanner_free(&scanner);
}

struct wh_file_end wh_walk_find_end(const struct wh_walk *walk, uint64_t file)
{
	struct wh_scanner scanner = { walk->disk, walk->heap, walk->store, file };
	const struct wh_block_head *block;
	uint64_t end = 0, offset = 0;

	while ((block = wh_scanner_head(&scanner, seek_head(&scanner, offset, UINT64_MAX))) !=
	       NULL) {
		if (block->synced.segment == file)
			end = WH_MAX(end, block->synced.offset);
		offset = block->at.offset + wh_block_footprint(block->bytes);
	}
	while ((block = wh_scanner_block(&scanner, end)) != NULL && wh_block_is_intact(block))
		end += wh_block_footprint(block->bytes);
	wh_scanner_free(&scanner);
	return (struct wh_file_end){ end, WH_MAX(end, offset) };
}
