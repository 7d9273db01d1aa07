/* Converts between a data directory and its image. */
#include "tests/fuzz/image.h"

#include "control/store/recovery.h"
#include "dataplane/wal/crc32c.h"
#include "tests/fuzz/broker.h"

#define SECTOR WH_DISK_ALIGNMENT
#define BLOCK_BYTES_MAX (16 * SECTOR)
#define BLOCKS_MAX 96
#define FILES_MAX 16
#define STORE_ID 1

enum image_step {
	RECORD,       /* the record's bytes, from its type on */
	BLOCK,        /* the segment and the sector up to which the WAL was synced */
	WAL_FILE,     /* starts a file: its number, in up to 8 bytes; 0 is the checkpoint */
	BLANK,        /* a sector of zeroes */
	DAMAGE,       /* how far from the end of the file, and the bits to flip */
	TRUNCATE,     /* how many bytes the file loses */
	FORGE_HEADER, /* an offset in the last block's header, and bytes for it; the CRC is fixed */
	IMAGE_STEPS,
};

static _Alignas(SECTOR) uint8_t block_bytes[BLOCK_BYTES_MAX];
static struct wh_block_head *const block = (void *)block_bytes;

/* Owner: image_to_disk. */
struct builder {
	struct memory_disk *disk;
	struct memory_file *segment;
	struct wh_wal_position at, synced, last_block;
	bool in_block;
	unsigned blocks;
};

static void end_block(struct builder *builder)
{
	if (!builder->in_block)
		return;

	size_t bytes = wh_block_footprint(block->bytes);

	wh_block_seal(block, STORE_ID, builder->at, builder->synced);
	memory_file_write(builder->disk, builder->segment, builder->at.offset,
			  wh_bytes_of(block, bytes));
	builder->last_block = builder->at;
	builder->at.offset += bytes;
	builder->in_block = false;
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

static void forge_header(const struct builder *builder, struct wh_reader *step)
{
	size_t offset = take(step) % sizeof(*block);
	struct wh_bytes head = wh_bytes_of(block, sizeof(*block));

	if (builder->blocks == 0 || builder->last_block.segment != builder->at.segment)
		return;
	wh_copy(block_bytes + offset,
		wh_bytes_of(step->left.data, WH_MIN(step->left.size, sizeof(*block) - offset)));
	block->crc = wh_crc32c(wh_bytes_from(head, offsetof(struct wh_block_head, version)));
	memory_file_write(builder->disk, builder->segment, builder->last_block.offset, head);
}

static void take_step(struct builder *builder, enum image_step kind, struct wh_reader *step)
{
	struct memory_file *segment = builder->segment;
	size_t back;

	if (kind == BLOCK) {
		builder->synced.segment = take(step);
		builder->synced.offset = take(step) * SECTOR;
		builder->in_block = true;
		builder->blocks++;
		block->bytes = sizeof(*block);
	} else if (kind == BLANK) {
		builder->at.offset += SECTOR;
		builder->blocks++;
		memory_file_extend(builder->disk, segment, builder->at.offset);
	} else if (kind == FORGE_HEADER) {
		forge_header(builder, step);
	} else {
		back = take_two(step) + 1U;
		if (back <= segment->bytes && kind == DAMAGE)
			segment->data[segment->bytes - back] ^= take(step);
		else if (back <= segment->bytes)
			segment->bytes -= back;
	}
}

void image_to_disk(struct wh_bytes steps, struct memory_disk *disk)
{
	struct builder builder = { disk, .last_block.segment = UINT64_MAX };
	char name[WH_DISK_NAME_BYTES];
	struct wh_reader step;

	disk_erase(disk);
	while (builder.blocks < BLOCKS_MAX && memory_disk_file_count(disk) < FILES_MAX &&
	       next_step(&steps, &step)) {
		enum image_step kind = take(&step) % IMAGE_STEPS;

		if (kind == RECORD) {
			if (builder.in_block)
				add_record(step.left);
			continue;
		}
		end_block(&builder);
		if (kind == WAL_FILE) {
			builder.at = (struct wh_wal_position){ wh_read_number(
				&step, WH_MIN(step.left.size, sizeof(uint64_t))) };
			wh_store_file_name(name, builder.at.segment);
			builder.segment = memory_disk_find(disk, name);
			if (builder.segment == NULL)
				builder.segment = memory_disk_create(disk, name, 0);
		} else if (builder.segment != NULL) {
			take_step(&builder, kind, &step);
		}
	}
	end_block(&builder);
}

static void add_record_step(const struct wh_record *record, bool with_totals)
{
	STEP(RECORD);
	wh_write_bytes(&seed, wh_bytes_from(wh_bytes_of(record, record->bytes),
					    offsetof(struct wh_record, type)));
	if (with_totals)
		return;
	if (record->type == WH_RECORD_MESSAGES)
		memset(seed.at - record->bytes + offsetof(struct wh_messages_record, persistent), 0,
		       sizeof(struct wh_totals));
	if (record->type == WH_RECORD_SUBQUEUE)
		memset(seed.at - record->bytes + offsetof(struct wh_subqueue_record, persistent), 0,
		       sizeof(struct wh_totals));
}

static void add_blocks(const struct memory_file *segment, bool with_totals)
{
	for (size_t offset = 0; offset < segment->bytes;) {
		const struct wh_block_head *head = (const void *)(segment->data + offset);

		if (!wh_block_head_is_sound(head))
			return;

		struct wh_bytes records = wh_block_records(head);

		STEP(BLOCK, (uint8_t)head->synced.segment, (uint8_t)(head->synced.offset / SECTOR));
		for (const struct wh_record *record; (record = wh_record_next(&records)) != NULL;)
			add_record_step(record, with_totals);
		offset += wh_block_footprint(head->bytes);
	}
}

void image_from_disk(const struct memory_disk *disk, bool with_totals)
{
	uint64_t number;

	WH_LIST_FOR_EACH(link, &disk->medium->files) {
		const struct memory_file *segment = WH_CONTAINER_OF(link, struct memory_file, link);

		if (!wh_store_file_number(segment->name, &number))
			continue;
		STEP(WAL_FILE, (uint8_t)number);
		add_blocks(segment, with_totals);
	}
}
