/* Visits every intact record and every damaged place in a file. Where recovery gives up on a block,
 * the walk searches for the records that follow the damage. */
#include <stdio.h>

#include "control/fsck/private.h"

/* After a bad block head, this much is searched for records. The largest message fits. */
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

static bool starts_with_record(struct wh_bytes records, uint64_t salt)
{
	const struct wh_record *record = wh_record_next(&records);

	return record != NULL && wh_record_is_sound(record, salt);
}

static bool is_padding(struct wh_bytes rest, bool is_padded)
{
	return is_padded ? rest.size < WH_DISK_ALIGNMENT && is_blank(rest) : rest.size == 0;
}

/* A message body may contain what looks like a record, but the rest of the real record follows it.
 * So a record found by searching counts only if its successors lead exactly to the block's end. */
static bool leads_to_the_end(struct wh_bytes records, bool is_padded)
{
	const struct wh_record *record;

	while ((record = wh_record_next(&records)) != NULL) {
		if (record->type < WH_RECORD_MESSAGES || record->type > WH_RECORD_TYPE_MAX)
			return false;
	}
	return is_padding(records, is_padded);
}

/* Skips the bad record at the start of `records`, and returns what follows. */
static struct wh_bytes skip_damage(struct wh_bytes records, uint64_t salt, bool is_padded)
{
	struct wh_bytes after = records;

	if (wh_record_next(&after) != NULL && starts_with_record(after, salt))
		return after;
	do
		records = wh_bytes_from(records, WH_MIN(WH_RECORD_ALIGNMENT, records.size));
	while (records.size > 0 &&
	       !(leads_to_the_end(records, is_padded) && starts_with_record(records, salt)));
	return records;
}

/* Returns whether the block ends the checkpoint. `is_padded` means that its head is bad, so `block`
 * includes the padding, and any damage in it is reported at the head's position. */
static bool walk_records(const struct wh_walk *walk, struct wh_wal_position at,
			 struct wh_bytes block, uint64_t salt, bool is_padded)
{
	struct wh_bytes records = wh_bytes_from(block, sizeof(struct wh_block_head));
	bool is_last = false;

	while (!is_last && !is_padding(records, is_padded)) {
		struct wh_wal_position here = { at.segment, at.offset + block.size - records.size };
		struct wh_bytes after = records;
		const struct wh_record *record = wh_record_next(&after);

		if (record != NULL && wh_record_is_sound(record, salt)) {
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
		records = skip_damage(records, salt, is_padded);
	}
	return is_last;
}

uint64_t wh_walk_salt(const struct wh_recovery *recovery, uint64_t file)
{
	struct wh_scanner scanner = wh_recovery_scanner(recovery, file);
	const struct wh_block_head *head = wh_scanner_seek(&scanner, &(uint64_t){ 0 }, UINT64_MAX);
	uint64_t salt =
		wh_block_salt(head != NULL ? head
					   : &(struct wh_block_head){ .version = recovery->version,
								      .store = scanner.store,
								      .at.segment = file });

	wh_scanner_free(&scanner);
	return salt;
}

static bool walk_headless(const struct wh_walk *walk, struct wh_wal_position at, uint64_t end)
{
	struct wh_scanner scanner = wh_recovery_scanner(walk->recovery, at.segment);
	bool is_last = false;

	wh_scanner_read(&scanner, at.offset, WH_MIN(end - at.offset, HEADLESS_BYTES_MAX));

	const struct wh_block_head *head = (const void *)scanner.window;

	/* An intact head that belongs elsewhere is a misdirected write. Ignore its records. */
	if (scanner.window_bytes > sizeof(*head) &&
	    (!wh_block_head_is_sound(head) ||
	     (head->store == scanner.store && head->at.segment == at.segment &&
	      head->at.offset == at.offset)))
		is_last = walk_records(walk, at, wh_bytes_of(head, scanner.window_bytes),
				       wh_walk_salt(walk->recovery, at.segment), true);
	wh_scanner_free(&scanner);
	return is_last;
}

void wh_walk_file(const struct wh_walk *walk, uint64_t file, uint64_t end)
{
	struct wh_scanner scanner = wh_recovery_scanner(walk->recovery, file);
	struct wh_wal_position at = { file, 0 };
	struct wh_bytes nothing = { 0 };
	char what[WH_DAMAGE_TEXT_BYTES];

	for (bool is_last = false; !is_last && at.offset < end;) {
		const struct wh_block_head *block = wh_scanner_block(&scanner, at.offset);

		if (block != NULL) {
			is_last = walk_records(walk, at, wh_bytes_of(block, block->bytes),
					       wh_block_salt(block), false);
			at.offset += wh_block_footprint(block->bytes);
		} else if (scanner.error != 0 || scanner.at_end) {
			snprintf(what, sizeof(what), "it cannot be read (%s)",
				 strerror(-scanner.error));
			report(walk, at, scanner.error != 0 ? what : "the file ends too soon",
			       nothing);
			break;
		} else {
			uint64_t next = at.offset + WH_DISK_ALIGNMENT;

			wh_scanner_seek(&scanner, &next, end);
			report(walk, at, "a block is not sound", nothing);
			is_last = walk_headless(walk, at, next);
			at.offset = next;
		}
	}
	wh_scanner_free(&scanner);
}

struct wh_segment_end wh_walk_find_end(const struct wh_recovery *recovery, uint64_t segment)
{
	struct wh_scanner scanner = wh_recovery_scanner(recovery, segment);
	const struct wh_block_head *block;
	uint64_t end = 0, offset = 0;

	for (uint64_t at = 0; (block = wh_scanner_seek(&scanner, &at, UINT64_MAX)) != NULL;
	     at = offset) {
		if (block->synced.segment == segment)
			end = WH_MAX(end, block->synced.offset);
		offset = at + wh_block_footprint(block->bytes);
	}
	while ((block = wh_scanner_block(&scanner, end)) != NULL && wh_block_is_intact(block))
		end += wh_block_footprint(block->bytes);
	wh_scanner_free(&scanner);
	return (struct wh_segment_end){ end, WH_MAX(end, offset) };
}
