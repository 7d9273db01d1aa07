/* Builds the blocks and the files that a node starts with, or is sent. */
#include <stdio.h>

#include "dataplane/lib/assert.h"
#include "dataplane/wal/crc32c.h"
#include "tests/unit/replica/node.h"

static _Alignas(SECTOR) uint8_t block_bytes[WH_REPL_DATA_BYTES_MAX];
static struct wh_block_head *const block = (void *)block_bytes;

struct wh_node_identity identity_of(char letter)
{
	struct wh_node_identity identity = { (uint8_t)letter, { letter } };

	snprintf(identity.address, sizeof(identity.address), "%c.example:25672", letter);
	return identity;
}

/* The caller fills in the record's body first. */
static void add_record(enum wh_record_type type, uint64_t key, size_t bytes)
{
	struct wh_record *record = (void *)(block_bytes + block->bytes);

	*record = (struct wh_record){ .type = type, .key = key };
	wh_record_seal(record, bytes);
	block->bytes += record->bytes;
}

static struct wh_bytes seal(struct wh_wal_position at, struct wh_wal_position synced)
{
	wh_block_seal(block, STORE_ID, at, synced);
	return wh_bytes_of(block, wh_block_footprint(block->bytes));
}

/* The block has one definition, with an id that rises with its position. */
struct wh_bytes wal_block(struct wh_wal_position at, struct wh_wal_position synced, size_t sectors)
{
	struct wh_define_record *record = (void *)(block + 1);
	uint64_t id = (at.segment >> WH_EPOCH_SHIFT << 24) + ((uint8_t)at.segment << 16) +
		      at.offset / SECTOR + 1;

	WH_ASSERT(sectors > 0 && sectors * SECTOR <= sizeof(block_bytes));
	block->bytes = sizeof(*block);
	record->text_bytes = (sectors - 1) * SECTOR + 64;
	memset(record->text, 'x', record->text_bytes);
	add_record(WH_RECORD_DEFINE, id, sizeof(*record) + record->text_bytes);
	return seal(at, synced);
}

struct wh_bytes checkpoint_block(size_t sector, struct wh_wal_position position, bool is_last)
{
	struct wh_segment_record *record = (void *)(block + 1);

	block->bytes = sizeof(*block);
	record->used_bytes = position.offset;
	if (sector == 0)
		add_record(WH_RECORD_SEGMENT, position.segment, sizeof(*record));
	if (is_last)
		add_record(WH_RECORD_END, 0, sizeof(struct wh_record));
	return seal(AT(0, sector), position);
}

void write_sample_store(void)
{
	struct wh_wal_position first = AT(SAMPLE_SEGMENT, 0), second = AT(SAMPLE_SEGMENT, 1);
	char name[WH_DISK_NAME_BYTES];

	WH_ASSERT(wh_store_format(&node.disk.disk, &node.heap, STORE_ID, SEGMENT_BYTES) == 0);
	wh_store_file_name(name, SAMPLE_SEGMENT);

	struct memory_file *file = memory_disk_create(&node.disk, name, SEGMENT_BYTES);

	memory_file_write(&node.disk, file, first.offset, wal_block(first, AT(0, 0), 1));
	memory_file_write(&node.disk, file, second.offset, wal_block(second, second, 1));
}

void write_sample_member(uint64_t cluster)
{
	struct wh_member member = { .cluster = cluster,
				    .id = 'a',
				    .epoch = EPOCH,
				    .epoch_owner = (uint8_t)node.record.primary[0],
				    .name = "a" };
	struct wh_cluster_record record = node.record;

	record.cluster = cluster;
	wh_record_encode(&record, member.record);
	WH_ASSERT(wh_member_write(&node.disk.disk, &node.heap, &member) == 0);
}

uint64_t disk_digest(void)
{
	uint64_t digest = 0;

	WH_LIST_FOR_EACH(link, &node.disk.medium->files) {
		const struct memory_file *file = WH_CONTAINER_OF(link, struct memory_file, link);

		if (file->name[0] != '\0')
			digest += (uint64_t)wh_crc32c(wh_text(file->name)) *
				  (wh_crc32c(wh_bytes_of(file->data, file->bytes)) + UINT64_C(1));
	}
	return digest;
}
