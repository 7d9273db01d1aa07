/* The bytes on disk, which docs/internals/disk-format.md describes. The structs are the layout: all
 * numbers are little-endian, and none has padding. Owner of each: whoever owns the bytes.
 *
 *     segment:  block | block | ...                  each at a multiple of 4 KiB
 *     block:    head | record | record | ... | zeroes
 *     record:   head | body of its type | zeroes     to a multiple of 8
 *
 * A segment of the WAL and the checkpoint have the same form. The messages of one priority in one
 * queue are a subqueue, and those that are logged have sequence numbers from 1.
 *
 * A segment's file may have held an earlier segment, whose bytes remain wherever no new ones have
 * arrived. They cannot pass for a block, whose head names its store and its position. Nor can they
 * pass for a record, whose checksum is salted with the store and the segment. */
#pragma once

#include "dataplane/io/disk.h"
#include "dataplane/lib/bytes.h"

#define WH_FORMAT_VERSION 3
#define WH_FIRST_SALTED_VERSION 3
#define WH_BLOCK_MAGIC "wirehare"
#define WH_BLOCK_BYTES_MAX WH_GIB
#define WH_RECORD_ALIGNMENT 8
#define WH_RECORD_SPAN_MAX 65536 /* in sequence numbers */

/* A record of messages is no longer than this, unless it has only one. */
#define WH_RECORD_BYTES_USUAL (256 * WH_KIB)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the structs are read in place");

struct wh_wal_position {
	uint64_t segment; /* segments count from 1; 0 is the checkpoint, or no WAL at all */
	uint64_t offset;
};

struct wh_block_head {
	char magic[8];
	uint32_t crc; /* of the rest of this head */
	uint32_t version;
	uint64_t store; /* a random id, so that no message body can pass for a block */
	struct wh_wal_position at;
	struct wh_wal_position synced; /* the end of the synced WAL when this was written */
	uint64_t bytes;                /* without the zeroes at the end */
};

enum wh_record_type {
	/* The key is a subqueue's id. */
	WH_RECORD_MESSAGES = 1,
	WH_RECORD_COMPACTED = 2, /* messages that replace all earlier records within the span */
	WH_RECORD_ACK = 3,
	WH_RECORD_DELETE_QUEUE = 4,

	/* The key is a definition's store id. */
	WH_RECORD_DEFINE = 5,
	WH_RECORD_UNDEFINE = 6,
	WH_RECORD_CONSUMED = 7, /* from here on, this queue's messages may have been delivered */

	WH_RECORD_OPENED = 8,  /* a broker has started, so transient messages are gone */
	WH_RECORD_STOPPED = 9, /* the broker has logged every delivery, and makes no more */

	/* Only in the checkpoint. */
	WH_RECORD_SEGMENT = 10, /* the key is the segment's number */
	WH_RECORD_SUBQUEUE = 11,
	WH_RECORD_EXTENT = 12,
	WH_RECORD_END = 13, /* the key is the highest store id that was ever used */

	/* The key is the id of a subqueue, and the flags are an enum wh_note_kind. */
	WH_RECORD_NOTE = 14,
	WH_RECORD_FORGET = 15,
};

#define WH_RECORD_TYPE_MAX WH_RECORD_FORGET

/* A note is what a queue must know about its messages at a start, without reading them. The index
 * holds a copy of each, in one FIFO for each queue and kind. */
enum wh_note_kind {
	WH_NOTE_IDS,          /* struct wh_stored_id, each followed by its bytes */
	WH_NOTE_STREAM_INDEX, /* one struct wh_stream_index_entry */
	WH_NOTE_KINDS,
};

#define WH_NOTE_BYTES_MAX (144 * WH_KIB)

enum wh_record_flag {
	WH_HAS_PERSISTENT = 1 << 0,
	WH_HAS_DEADLINES = 1 << 1,
	WH_HAS_TRANSIENT = 1 << 2, /* only in an EXTENT; a record of messages has totals */
	WH_IS_SALTED = 1 << 3,     /* only in a SEGMENT */
};

struct wh_record {
	uint32_t crc;   /* of the rest of the record; salted once its block is sealed */
	uint32_t bytes; /* including this head */
	uint32_t type;
	uint32_t flags; /* those of all its messages, ORed */
	uint64_t key;
};

struct wh_totals {
	uint64_t count, body_bytes;
};

/* MESSAGES and COMPACTED: `count` messages follow, with rising sequence numbers within the span.
 * MESSAGES come after all earlier messages of their subqueue, except that a record with no
 * persistent message may fill a gap. */
struct wh_messages_record {
	struct wh_record head;
	uint64_t first;
	uint32_t span, count;
	struct wh_totals persistent;
};

/* Followed by the deadline if there is one, and then the route, the properties and the body. */
struct __attribute__((packed)) wh_message_head {
	uint32_t body_bytes, properties_bytes;
	uint16_t route_bytes;
	uint16_t index; /* the sequence number, less the record's `first` */
	uint8_t flags;
};

struct wh_seq_range {
	uint64_t first, count;
};

struct wh_ack_record {
	struct wh_record head;
	struct wh_totals persistent;
	uint64_t delivered_end; /* messages below this sequence number have been delivered */
	struct wh_seq_range ranges[];
};

/* The store does not interpret the text; control/meta does. */
struct wh_define_record {
	struct wh_record head;
	uint64_t text_bytes;
	uint8_t text[];
};

/* A note comes just before the record of messages that it describes. If a crash loses that record,
 * the next start discards the note. So neither survives without the other. */
struct wh_note_record {
	struct wh_record head;
	uint64_t stamp; /* for FORGET; its meaning depends on the kind */
	uint64_t first; /* of that record */
	uint64_t text_bytes;
	uint8_t text[];
};

/* Removes the queue's oldest notes of one kind, up to the first whose stamp is this one or more. */
struct wh_forget_record {
	struct wh_record head;
	uint64_t stamp;
};

/* A deduplication id. The note's stamp is the time of its last one. */
struct __attribute__((packed)) wh_stored_id {
	uint64_t seen_unix_us;
	uint32_t bytes;
};

/* Running totals of a stream's messages. Only their differences have a meaning. */
struct wh_stream_sums {
	struct wh_totals messages;
	uint64_t stored_bytes;
};

/* Describes one message of a stream, whose offset is the note's stamp too. */
struct wh_stream_index_entry {
	uint64_t offset;
	uint64_t unix_us,
		previous_unix_us; /* when it arrived, and when the message before it did */
	struct wh_stream_sums before;
};

/* A message gets an entry in its stream's index if it comes this far after the last entry. */
#define WH_STREAM_INDEX_INTERVAL_BYTES WH_MIB
#define WH_STREAM_INDEX_INTERVAL_US (3600 * WH_SECOND_US)

struct wh_segment_record {
	struct wh_record head;
	uint64_t used_bytes;
};

struct wh_subqueue_record {
	struct wh_record head;
	struct wh_totals persistent;
	uint64_t delivered_end, next_seq;
};

/* Where a record of messages lies. Unless its whole span is live, a bit follows for each sequence
 * number, which is set if that message is gone. */
struct wh_extent_record {
	struct wh_record head;
	struct wh_wal_position at;
	uint64_t first;
	uint32_t span, count;
	uint64_t record_bytes;
	uint64_t dropped[];
};

_Static_assert(sizeof(struct wh_block_head) == 64 && sizeof(struct wh_record) == 24 &&
		       sizeof(struct wh_messages_record) == 56 &&
		       sizeof(struct wh_message_head) == 13 && sizeof(struct wh_ack_record) == 48 &&
		       sizeof(struct wh_subqueue_record) == 56 &&
		       sizeof(struct wh_extent_record) == 64 &&
		       sizeof(struct wh_note_record) == 48 && sizeof(struct wh_stored_id) == 12 &&
		       sizeof(struct wh_stream_index_entry) == 48,
	       "the format is fixed");

static inline bool wh_position_precedes(struct wh_wal_position a, struct wh_wal_position b)
{
	return a.segment < b.segment || (a.segment == b.segment && a.offset < b.offset);
}

static inline uint64_t wh_subqueue_id(uint64_t store_id, uint8_t priority)
{
	return store_id << 8 | priority;
}

/* With this bit in the store id, one of the following takes the place of the priority. */
#define WH_SPECIAL_ID_BIT (UINT64_C(1) << 55)

enum wh_special_subqueue {
	WH_SUBQUEUE_SPOOL, /* dead letters that have not been forwarded yet */

	/* These two swap subqueues hold transient copies. Recovery discards them whole. */
	WH_SUBQUEUE_RETRIES,
	WH_SUBQUEUE_PARKED,

	/* All of a stream. A sequence number is the offset plus 1, and a deadline is the time of
	 * arrival. */
	WH_SUBQUEUE_STREAM,
};

static inline uint64_t wh_special_subqueue_id(uint64_t store_id, enum wh_special_subqueue which)
{
	return wh_subqueue_id(store_id | WH_SPECIAL_ID_BIT, (uint8_t)which);
}

static inline bool wh_subqueue_is(uint64_t subqueue_id, enum wh_special_subqueue which)
{
	return (subqueue_id >> 8 & WH_SPECIAL_ID_BIT) != 0 && (uint8_t)subqueue_id == which;
}

static inline bool wh_subqueue_is_swap(uint64_t subqueue_id)
{
	return wh_subqueue_is(subqueue_id, WH_SUBQUEUE_RETRIES) ||
	       wh_subqueue_is(subqueue_id, WH_SUBQUEUE_PARKED);
}

/* The subqueues that can outlast a restart: one for each priority, the spool, and the stream. */
#define WH_LASTING_SUBQUEUES (UINT8_MAX + 3)

static inline uint64_t wh_nth_subqueue_id(uint64_t store_id, unsigned nth)
{
	if (nth <= UINT8_MAX)
		return wh_subqueue_id(store_id, (uint8_t)nth);
	return wh_special_subqueue_id(store_id, nth == UINT8_MAX + 1 ? WH_SUBQUEUE_SPOOL
								     : WH_SUBQUEUE_STREAM);
}

/* A shard may leave a gap in a subqueue's sequence numbers, to fill later. It skips more than a
 * record can span, so that the compactor merges none across the gap, and resumes at a multiple of
 * this. */
#define WH_GAP_ALIGNMENT WH_RECORD_SPAN_MAX

/* Returns the store id of the queue's definition, for a special subqueue too. */
static inline uint64_t wh_subqueue_store_id(uint64_t subqueue_id)
{
	return subqueue_id >> 8 & ~WH_SPECIAL_ID_BIT;
}

static inline void wh_totals_add(struct wh_totals *totals, struct wh_totals more)
{
	totals->count += more.count;
	totals->body_bytes += more.body_bytes;
}

static inline void wh_totals_subtract(struct wh_totals *totals, struct wh_totals less)
{
	totals->count -= WH_MIN(less.count, totals->count);
	totals->body_bytes -= WH_MIN(less.body_bytes, totals->body_bytes);
}

static inline size_t wh_block_footprint(size_t bytes)
{
	return wh_align_up(bytes, WH_DISK_ALIGNMENT);
}

/* The salt for the records of one file, which no client can know. It is never 0, which stands for
 * no salt. */
uint64_t wh_salt_of(uint64_t store, uint64_t segment);

static inline uint64_t wh_block_salt(const struct wh_block_head *block)
{
	return block->version >= WH_FIRST_SALTED_VERSION
		       ? wh_salt_of(block->store, block->at.segment)
		       : 0;
}

/* Fills in the head of a block whose `bytes` is set, salts its records, and zeroes what follows
 * them. */
void wh_block_seal(struct wh_block_head *block, uint64_t store, struct wh_wal_position at,
		   struct wh_wal_position synced);

/* Takes the salt out of a sealed block's records, so that it can be sealed for another place. */
void wh_block_unseal(struct wh_block_head *block);

/* Whether the head is intact, whatever its store and version. */
bool wh_block_head_is_sound(const struct wh_block_head *block);

static inline struct wh_bytes wh_block_records(const struct wh_block_head *block)
{
	return wh_bytes_of(block + 1, block->bytes - sizeof(*block));
}

/* Pads a record that has `bytes` so far, and sets its length and checksum. */
void wh_record_seal(struct wh_record *record, size_t bytes);

/* What a salt adds to the record's checksum, by XOR. */
uint32_t wh_record_mask(const struct wh_record *record, uint64_t salt);

/* Whether the record is one that only a publish or a page-out adds to the WAL. */
static inline bool wh_record_is_for_publishes(const struct wh_record *record)
{
	return record->type == WH_RECORD_MESSAGES || record->type == WH_RECORD_NOTE;
}

/* Takes the next record, checking only its length. Returns NULL at the end, and for an impossible
 * length, in which case some of `records` is left. */
const struct wh_record *wh_record_next(struct wh_bytes *records);

/* Whether the checksum holds, the type is known, and the record is long enough for its type. */
bool wh_record_is_sound(const struct wh_record *record, uint64_t salt);

/* Whether `bytes` are an intact record of that subqueue's messages, starting at `first`. */
bool wh_record_holds(const struct wh_record *record, uint64_t salt, size_t bytes, uint64_t subqueue,
		     uint64_t first);

/* Whether a record of messages could have the extent's offset and length. */
bool wh_extent_is_plausible(const struct wh_extent_record *record);

/* Whether the block consists of intact records from end to end. */
bool wh_block_is_intact(const struct wh_block_head *block);

/* One message of a record. The bytes are borrowed. */
struct wh_wal_message {
	uint64_t seq;
	uint64_t deadline_unix_us; /* UINT64_MAX for none */
	bool persistent;
	struct wh_bytes route, properties, body;
};

struct wh_message_cursor {
	const struct wh_messages_record *record;
	struct wh_bytes left;
	uint32_t count_left;
	uint64_t lowest; /* the least sequence number that may come next */
};

struct wh_message_cursor wh_message_cursor_of(const struct wh_messages_record *record);

/* Returns false at the end, and for a malformed message, in which case `count_left` is not 0. */
bool wh_message_cursor_next(struct wh_message_cursor *cursor, struct wh_wal_message *message);

static inline size_t wh_wal_message_bytes(const struct wh_wal_message *message)
{
	return sizeof(struct wh_message_head) +
	       (message->deadline_unix_us != UINT64_MAX ? sizeof(uint64_t) : 0) +
	       message->route.size + message->properties.size + message->body.size;
}

/* Counts a message in a record whose `first` is set, and writes it as far as the end of its route.
 * Returns where the properties and the body belong. */
uint8_t *wh_wal_message_begin(struct wh_messages_record *record, uint8_t *at,
			      const struct wh_wal_message *message);
