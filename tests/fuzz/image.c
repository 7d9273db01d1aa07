#include "tests/fuzz/image.h"

#include "control/store/recovery.h"
#include "dataplane/wal/crc32c.h"
#include "tests/fuzz/fuzz.h"

#define SECTOR WH_DISK_ALIGNMENT
#define BLOCK_BYTES_MAX (16 * SECTOR)
#define BLOCKS_MAX 96
#define FILES_MAX 16
#define STORE_ID 1

enum image_step {
	RECORD,     /* all of it from its type on */
	BLOCK,      /* the file and the sector up to which the log was synced */
	LOG_FILE,   /* its number, of any length. 0 is the checkpoint */
	BLANK,      /* a sector of zeroes */
	DAMAGE,     /* how far from the end of the file, and the bits to flip */
	TRUNCATE,   /* how many bytes the file loses */
	FORGE_HEAD, /* an offset in the last block's head, and bytes to seal in there */
	IMAGE_STEPS,
};

static _Alignas(SECTOR) uint8_t block_bytes[BLOCK_BYTES_MAX];
static struct wh_block_head *const block = (void *)block_bytes;

/* Owner: image_to_disk. */
struct pen {
	struct disk_file *file;
	struct wh_log_position at, synced, last_block;
	bool in_block;
	unsigned blocks;
};

static void end_block(struct pen *pen)
{
	if (!pen->in_block)
		return;

	size_t bytes = wh_block_footprint(block->bytes);

	wh_block_seal(block, STORE_ID, pen->at, pen->synced);
	disk_write(pen->file, pen->at.offset, wh_bytes_of(block, bytes));
	pen->last_block = pen->at;
	pen->at.offset += bytes;
	pen->in_block = false;
}

static void add_record(struct wh_bytes from_type)
{
	struct wh_record *record = (void *)(block_bytes + block->bytes);
	size_t bytes = WH_MAX(offsetof(struct wh_record, type) + from_type.size, sizeof(*record));

	if (block->bytes + bytes > sizeof(block_bytes))
		return;
	*record = (struct wh_record){ 0 };
	wh_copy((uint8_t *)record + offsetof(struct wh_record, type), from_type);
	wh_record_seal(record, bytes);
	block->bytes += record->bytes;
}

static void forge_head(const struct pen *pen, struct wh_reader *step)
{
	size_t offset = take(step) % sizeof(*block);
	struct wh_bytes head = wh_bytes_of(block, sizeof(*block));

	if (pen->blocks == 0 || pen->last_block.file != pen->at.file)
		return;
	wh_copy(block_bytes + offset,
		wh_bytes_of(step->left.data, WH_MIN(step->left.size, sizeof(*block) - offset)));
	block->crc = wh_crc32c(wh_bytes_from(head, offsetof(struct wh_block_head, version)));
	disk_write(pen->file, pen->last_block.offset, head);
}

static void take_step(struct pen *pen, enum image_step kind, struct wh_reader *step)
{
	struct disk_file *file = pen->file;
	size_t back;

	if (kind == BLOCK) {
		pen->synced.file = take(step);
		pen->synced.offset = take(step) * SECTOR;
		pen->in_block = true;
		pen->blocks++;
		block->bytes = sizeof(*block);
	} else if (kind == BLANK) {
		pen->at.offset += SECTOR;
		pen->blocks++;
		disk_lengthen(file, pen->at.offset);
	} else if (kind == FORGE_HEAD) {
		forge_head(pen, step);
	} else {
		back = take_two(step) + 1U;
		if (back <= file->bytes && kind == DAMAGE)
			file->data[file->bytes - back] ^= take(step);
		else if (back <= file->bytes)
			file->bytes -= back;
	}
}

void image_to_disk(struct wh_bytes steps, struct disk *disk)
{
	struct pen pen = { .last_block.file = UINT64_MAX };
	char name[WH_DISK_NAME_BYTES];
	struct wh_reader step;

	disk_erase(disk);
	while (pen.blocks < BLOCKS_MAX && disk->file_count < FILES_MAX &&
	       next_step(&steps, &step)) {
		enum image_step kind = take(&step) % IMAGE_STEPS;

		if (kind == RECORD) {
			if (pen.in_block)
				add_record(step.left);
			continue;
		}
		end_block(&pen);
		if (kind == LOG_FILE) {
			pen.at = (struct wh_log_position){ wh_read_number(
				&step, WH_MIN(step.left.size, sizeof(uint64_t))) };
			wh_file_name(name, pen.at.file);
			pen.file = disk_open(disk, name);
		} else if (pen.file != NULL) {
			take_step(&pen, kind, &step);
		}
	}
	end_block(&pen);
}

static void add_record_step(const struct wh_record *record, bool with_tallies)
{
	STEP(RECORD);
	wh_write_bytes(&seed, wh_bytes_from(wh_bytes_of(record, record->bytes),
					    offsetof(struct wh_record, type)));
	if (with_tallies)
		return;
	if (record->type == WH_RECORD_MESSAGES)
		memset(seed.at - record->bytes + offsetof(struct wh_messages_record, persistent), 0,
		       sizeof(struct wh_tally));
	if (record->type == WH_RECORD_SUBQUEUE)
		memset(seed.at - record->bytes + offsetof(struct wh_subqueue_record, persistent), 0,
		       sizeof(struct wh_tally));
}

static void add_blocks(const struct disk_file *file, bool with_tallies)
{
	for (size_t offset = 0; offset < file->bytes;) {
		const struct wh_block_head *head = (const void *)(file->data + offset);

		if (!wh_block_head_is_sound(head))
			return;

		struct wh_bytes records = wh_block_records(head);

		STEP(BLOCK, (uint8_t)head->synced.file, (uint8_t)(head->synced.offset / SECTOR));
		for (const struct wh_record *record; (record = wh_record_next(&records)) != NULL;)
			add_record_step(record, with_tallies);
		offset += wh_block_footprint(head->bytes);
	}
}

void image_from_disk(const struct disk *disk, bool with_tallies)
{
	uint64_t number;

	for (size_t at = 0; at < disk->file_count; at++) {
		if (!wh_file_number(disk->files[at].name, &number))
			continue;
		STEP(LOG_FILE, (uint8_t)number);
		add_blocks(&disk->files[at], with_tallies);
	}
}
