/* Seals and checks blocks and records, and reads and writes the messages in a record. */
#include "dataplane/wal/format.h"

#include "dataplane/amqp/properties.h"
#include "dataplane/lib/random.h"
#include "dataplane/wal/block.h"
#include "dataplane/wal/crc32c.h"
#include "dataplane/wal/load.h"

static uint32_t block_crc(const struct wh_block_head *block)
{
	return wh_crc32c(wh_bytes_from(wh_bytes_of(block, sizeof(*block)),
				       offsetof(struct wh_block_head, version)));
}

static uint64_t mix(uint64_t value)
{
	return wh_random_next(&(struct wh_random){ value });
}

uint64_t wh_salt_of(uint64_t store, uint64_t segment)
{
	return mix(mix(store) + segment) | 1;
}

/* A client can make bytes that have any CRC. If a write tears just behind a checksum, the mask
 * keeps such bytes from supplying another type or key. */
uint32_t wh_record_mask(const struct wh_record *record, uint64_t salt)
{
	return salt != 0 ? (uint32_t)mix(mix(salt + record->key) + record->type) : 0;
}

static void toggle_salt(struct wh_block_head *block)
{
	struct wh_bytes records = wh_block_records(block);
	uint64_t salt = wh_block_salt(block);

	for (struct wh_record *record;
	     (record = (struct wh_record *)wh_record_next(&records)) != NULL;)
		record->crc ^= wh_record_mask(record, salt);
}

void wh_block_unseal(struct wh_block_head *block)
{
	toggle_salt(block);
}

static void seal_head(struct wh_block_head *block, uint64_t store, struct wh_wal_position at,
		      struct wh_wal_position synced)
{
	size_t bytes = block->bytes;

	*block = (struct wh_block_head){ WH_BLOCK_MAGIC, 0,    WH_FORMAT_VERSION, store, at,
					 synced,         bytes };
	block->crc = block_crc(block);
}

void wh_block_seal(struct wh_block_head *block, uint64_t store, struct wh_wal_position at,
		   struct wh_wal_position synced)
{
	seal_head(block, store, at, synced);
	toggle_salt(block);
	memset((uint8_t *)block + block->bytes, 0, wh_block_footprint(block->bytes) - block->bytes);
}

struct wh_disk_piece wh_block_seal_front(struct wh_block *block, uint64_t store,
					 struct wh_wal_position at, struct wh_wal_position synced)
{
	if (block->rest.size > 0)
		seal_head(block->head, store, at, synced);
	else
		wh_block_seal(block->head, store, at, synced);
	return (struct wh_disk_piece){ (uint8_t *)block->head,
				       WH_MIN(wh_block_footprint(block->head->bytes),
					      block->capacity) };
}

bool wh_block_head_is_sound(const struct wh_block_head *block)
{
	return memcmp(block->magic, WH_BLOCK_MAGIC, sizeof(block->magic)) == 0 &&
	       block->crc == block_crc(block) && block->bytes >= sizeof(*block) &&
	       block->bytes <= WH_BLOCK_BYTES_MAX &&
	       block->synced.offset == wh_block_footprint(block->synced.offset);
}

static uint32_t record_crc(const struct wh_record *record)
{
	return wh_crc32c(wh_bytes_from(wh_bytes_of(record, record->bytes), sizeof(record->crc)));
}

static uint32_t stored_crc(const struct wh_record *record, uint64_t salt)
{
	return record->crc ^ wh_record_mask(record, salt);
}

void wh_record_seal(struct wh_record *record, size_t bytes)
{
	record->bytes = (uint32_t)wh_align_up(bytes, WH_RECORD_ALIGNMENT);
	memset((uint8_t *)record + bytes, 0, record->bytes - bytes);
	record->crc = record_crc(record);
}

const struct wh_record *wh_record_next(struct wh_bytes *records)
{
	const struct wh_record *record = (const void *)records->data;

	if (records->size < sizeof(*record) || record->bytes < sizeof(*record) ||
	    record->bytes > records->size || record->bytes % WH_RECORD_ALIGNMENT != 0)
		return NULL;
	*records = wh_bytes_from(*records, record->bytes);
	return record;
}

bool wh_record_is_sound(const struct wh_record *record, uint64_t salt)
{
	static const size_t bytes_min[WH_RECORD_TYPE_MAX + 1] = {
		[WH_RECORD_MESSAGES] = sizeof(struct wh_messages_record),
		[WH_RECORD_COMPACTED] = sizeof(struct wh_messages_record),
		[WH_RECORD_ACK] = sizeof(struct wh_ack_record),
		[WH_RECORD_DEFINE] = sizeof(struct wh_define_record),
		[WH_RECORD_SEGMENT] = sizeof(struct wh_segment_record),
		[WH_RECORD_SUBQUEUE] = sizeof(struct wh_subqueue_record),
		[WH_RECORD_EXTENT] = sizeof(struct wh_extent_record),
		[WH_RECORD_NOTE] = sizeof(struct wh_note_record),
		[WH_RECORD_FORGET] = sizeof(struct wh_forget_record),
	};

	return record->type >= WH_RECORD_MESSAGES && record->type <= WH_RECORD_TYPE_MAX &&
	       record->bytes >= bytes_min[record->type] &&
	       stored_crc(record, salt) == record_crc(record);
}

static bool claims_to_hold(const struct wh_record *record, size_t bytes, uint64_t subqueue,
			   uint64_t first)
{
	return record->bytes == bytes && bytes >= sizeof(struct wh_messages_record) &&
	       record->key == subqueue &&
	       (record->type == WH_RECORD_MESSAGES || record->type == WH_RECORD_COMPACTED) &&
	       ((const struct wh_messages_record *)(const void *)record)->first == first;
}

bool wh_record_holds(const struct wh_record *record, uint64_t salt, size_t bytes, uint64_t subqueue,
		     uint64_t first)
{
	return claims_to_hold(record, bytes, subqueue, first) && wh_record_is_sound(record, salt);
}

bool wh_loaded_record_is_sound(const struct wh_wal_load *load,
			       const struct wh_loaded_record *loaded)
{
	const struct wh_record *record = loaded->record;

	return claims_to_hold(record, loaded->bytes, load->request.subqueue_id, loaded->first) &&
	       stored_crc(record, load->salt) ==
		       (load->blob != NULL ? load->crc : record_crc(record));
}

bool wh_extent_is_plausible(const struct wh_extent_record *record)
{
	return record->at.offset <= UINT32_MAX && record->at.offset % WH_RECORD_ALIGNMENT == 0 &&
	       record->record_bytes >= sizeof(struct wh_messages_record) &&
	       record->record_bytes <= WH_BLOCK_BYTES_MAX;
}

bool wh_block_is_intact(const struct wh_block_head *block)
{
	struct wh_bytes records = wh_block_records(block);
	uint64_t salt = wh_block_salt(block);
	const struct wh_record *record;

	while ((record = wh_record_next(&records)) != NULL) {
		if (!wh_record_is_sound(record, salt))
			return false;
	}
	return records.size == 0;
}

struct wh_message_cursor wh_message_cursor_of(const struct wh_messages_record *record)
{
	return (struct wh_message_cursor){
		.record = record,
		.left = wh_bytes_of(record + 1, record->head.bytes - sizeof(*record)),
		.count_left = record->count,
		.lowest = record->first,
	};
}

static bool is_route(struct wh_bytes route)
{
	struct wh_reader reader = wh_reader_of(route);

	wh_read_shortstr(&reader);
	wh_read_shortstr(&reader);
	return wh_reader_done(&reader);
}

bool wh_message_cursor_next(struct wh_message_cursor *cursor, struct wh_wal_message *message)
{
	struct wh_reader reader = wh_reader_of(cursor->left);
	const struct wh_message_head *head =
		(const void *)wh_read_bytes(&reader, sizeof(*head)).data;

	if (cursor->count_left == 0 || reader.failed)
		return false;

	struct wh_bytes deadline = wh_read_bytes(
		&reader, (head->flags & WH_HAS_DEADLINES) != 0 ? sizeof(uint64_t) : 0);

	message->seq = cursor->record->first + head->index;
	message->deadline_unix_us = deadline.size > 0 ? wh_word_at(deadline.data) : UINT64_MAX;
	message->persistent = (head->flags & WH_HAS_PERSISTENT) != 0;
	message->route = wh_read_bytes(&reader, head->route_bytes);
	message->properties = wh_read_bytes(&reader, head->properties_bytes);
	message->body = wh_read_bytes(&reader, head->body_bytes);
	if (reader.failed || message->seq < cursor->lowest || head->index >= cursor->record->span ||
	    !(wh_subqueue_is_swap(cursor->record->head.key) || is_route(message->route)) ||
	    message->properties.size < WH_PROPERTY_FLAGS_BYTES ||
	    !wh_properties_check_stored(message->properties))
		return false;
	cursor->left = reader.left;
	cursor->lowest = message->seq + 1;
	cursor->count_left--;
	return true;
}

uint8_t *wh_wal_message_begin(struct wh_messages_record *record, uint8_t *at,
			      const struct wh_wal_message *message)
{
	bool has_deadline = message->deadline_unix_us != UINT64_MAX;
	struct wh_message_head head = {
		.body_bytes = (uint32_t)message->body.size,
		.properties_bytes = (uint32_t)message->properties.size,
		.route_bytes = (uint16_t)message->route.size,
		.index = (uint16_t)(message->seq - record->first),
		.flags = (message->persistent ? WH_HAS_PERSISTENT : 0) |
			 (has_deadline ? WH_HAS_DEADLINES : 0),
	};

	record->head.flags |= head.flags;
	record->span = head.index + 1U;
	record->count++;
	if (message->persistent)
		wh_totals_add(&record->persistent, (struct wh_totals){ 1, head.body_bytes });
	*(struct wh_message_head *)at = head;
	at += sizeof(head);
	if (has_deadline)
		at = wh_copy(at, wh_bytes_of(&message->deadline_unix_us, sizeof(uint64_t)));
	return wh_copy(at, message->route);
}
