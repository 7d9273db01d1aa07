/* The bytes on disk, which docs/persistence.md describes. The structs are the layout: all numbers
 * are little-endian, and none has padding. Owner of each: whoever owns the bytes.
 *
 *     file:    block | block | ...                  each at a multiple of 4 KiB
 *     block:   head | record | record | ... | zeroes
 *     record:  head | body of its type | zeroes     to a multiple of 8
 *
 * A log file and the checkpoint have the same form. The messages of one priority in one queue are a
 * lane, and those of them that are stored are numbered from 1. */
#pragma once

#include "dataplane/io/disk.h"
#include "dataplane/lib/bytes.h"

#define WH_FORMAT_VERSION 2
#define WH_BLOCK_MAGIC "wirehare"
#define WH_BLOCK_BYTES_MAX WH_GIB
#define WH_RECORD_ALIGNMENT 8
#define WH_RECORD_SPAN_MAX 65536 /* of message numbers */

/* A record of messages is no longer than this, unless it has only one. */
#define WH_RECORD_BYTES_USUAL (256 * WH_KIB)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the structs are read in place");

struct wh_log_position {
	uint64_t file; /* log files count from 1; 0 is the checkpoint, or no log at all */
	uint64_t offset;
};

struct wh_block_head {
	char magic[8];
	uint32_t crc; /* of the rest of this head */
	uint32_t version;
	uint64_t store; /* random, so that no message can pass for a block */
	struct wh_log_position at;
	struct wh_log_position synced; /* the end of the log, as it stood when this was written */
	uint64_t bytes;                /* without the zeroes at the end */
};

enum wh_record_type {
	/* The key is a lane's. */
	WH_RECORD_MESSAGES = 1,
	WH_RECORD_REWRITTEN = 2, /* the same, in place of all earlier records within its span */
	WH_RECORD_DROPS = 3,
	WH_RECORD_DISCARD = 4, /* the lane's queue was deleted */

	/* The key is a definition's. */
	WH_RECORD_DEFINE = 5,
	WH_RECORD_FORGET = 6,
	WH_RECORD_TAKEN = 7, /* from here on, any message of this queue may have been delivered */

	WH_RECORD_OPENED = 8,  /* a broker has started, and what was transient is gone */
	WH_RECORD_STOPPED = 9, /* it has logged every delivery, and makes no more */

	/* Only in the checkpoint. */
	WH_RECORD_FILE = 10, /* the key is its number */
	WH_RECORD_SUBQUEUE = 11,
	WH_RECORD_EXTENT = 12,
	WH_RECORD_END = 13, /* the key is the highest that any queue or definition has had */
};

enum wh_record_flag {
	WH_HAS_PERSISTENT = 1 << 0,
	WH_HAS_DEADLINES = 1 << 1,
	WH_HAS_TRANSIENT = 1 << 2, /* only in an EXTENT; a record of messages has its tally */
};

struct wh_record {
	uint32_t crc;   /* of the rest of the record */
	uint32_t bytes; /* all of it */
	uint32_t type;
	uint32_t flags; /* of a message, or of any among several */
	uint64_t key;
};

struct wh_tally {
	uint64_t count, body_bytes;
};

/* MESSAGES and REWRITTEN: `count` messages follow, with rising numbers within the span. MESSAGES
 * go beyond all of their lane's, unless none is persistent: those may also fill a gap in it. */
struct wh_messages_record {
	struct wh_record head;
	uint64_t first;
	uint32_t span, count;
	struct wh_tally persistent;
};

/* Followed by the deadline if it has one, and then the route, the properties and the body. */
struct __attribute__((packed)) wh_message_head {
	uint32_t body_bytes, properties_bytes;
	uint16_t route_bytes;
	uint16_t index; /* its number, less the record's first */
	uint8_t flags;
};

struct wh_number_run {
	uint64_t first, count;
};

struct wh_drops_record {
	struct wh_record head;
	struct wh_tally persistent;
	uint64_t delivered_end; /* messages with lower numbers have been delivered */
	struct wh_number_run runs[];
};

/* control/meta/durable.c gives the text its meaning. */
struct wh_define_record {
	struct wh_record head;
	uint64_t text_bytes;
	uint8_t text[];
};

struct wh_file_record {
	struct wh_record head;
	uint64_t used_bytes;
};

struct wh_subqueue_record {
	struct wh_record head;
	struct wh_tally persistent;
	uint64_t delivered_end, next_number;
};

/* Where a record of messages is. Unless all of its span is live, a bit for each number follows,
 * which is set if that message is gone. */
struct wh_extent_record {
	struct wh_record head;
	struct wh_log_position at;
	uint64_t first;
	uint32_t span, count;
	uint64_t record_bytes;
	uint64_t dropped[];
};

_Static_assert(sizeof(struct wh_block_head) == 64 && sizeof(struct wh_record) == 24 &&
		       sizeof(struct wh_messages_record) == 56 &&
		       sizeof(struct wh_message_head) == 13 &&
		       sizeof(struct wh_drops_record) == 48 &&
		       sizeof(struct wh_subqueue_record) == 56 &&
		       sizeof(struct wh_extent_record) == 64,
	       "the format is fixed");

static inline bool wh_position_precedes(struct wh_log_position a, struct wh_log_position b)
{
	return a.file < b.file || (a.file == b.file && a.offset < b.offset);
}

static inline uint64_t wh_subqueue_key(uint64_t queue_key, uint8_t priority)
{
	return queue_key << 8 | priority;
}

/* With this bit, a queue's key is that of its spool: the dead letters that it has yet to forward.
 */
#define WH_SPOOL_KEY (UINT64_C(1) << 55)

/* A queue can have a lane for each priority, and then one for its spool. */
#define WH_SPOOL_SUBQUEUE (UINT8_MAX + 1)

static inline uint64_t wh_nth_subqueue_key(uint64_t queue_key, unsigned subqueue)
{
	return subqueue == WH_SPOOL_SUBQUEUE ? wh_subqueue_key(queue_key | WH_SPOOL_KEY, 0)
					     : wh_subqueue_key(queue_key, (uint8_t)subqueue);
}

static inline bool wh_subqueue_is_spool(uint64_t subqueue_key)
{
	return (subqueue_key >> 8 & WH_SPOOL_KEY) != 0;
}

/* A shard may skip numbers of a lane, to fill the gap later. It skips more than a record can span,
 * so that the cleaner merges none across the gap, and goes on at a multiple of this. */
#define WH_GAP_ALIGNMENT WH_RECORD_SPAN_MAX

/* The lane for transient copies of a queue's retries. A start discards it whole. */
static inline uint64_t wh_swap_subqueue_key(uint64_t queue_key)
{
	return wh_subqueue_key(queue_key | WH_SPOOL_KEY, 1);
}

static inline bool wh_subqueue_is_swap(uint64_t subqueue_key)
{
	return wh_subqueue_is_spool(subqueue_key) && (uint8_t)subqueue_key == 1;
}

/* For a spool too, it is the key of the queue's definition. */
static inline uint64_t wh_subqueue_queue_key(uint64_t subqueue_key)
{
	return subqueue_key >> 8 & ~WH_SPOOL_KEY;
}

static inline void wh_tally_add(struct wh_tally *tally, struct wh_tally more)
{
	tally->count += more.count;
	tally->body_bytes += more.body_bytes;
}

static inline void wh_tally_subtract(struct wh_tally *tally, struct wh_tally less)
{
	tally->count -= WH_MIN(less.count, tally->count);
	tally->body_bytes -= WH_MIN(less.body_bytes, tally->body_bytes);
}

static inline size_t wh_block_footprint(size_t bytes)
{
	return wh_align_up(bytes, WH_DISK_ALIGNMENT);
}

/* Fills in the head of a block whose `bytes` is set, and zeroes what follows its records. */
void wh_block_seal(struct wh_block_head *block, uint64_t store, struct wh_log_position at,
		   struct wh_log_position synced);

/* Whether it is a whole head, of any store and version. */
bool wh_block_head_is_sound(const struct wh_block_head *block);

static inline struct wh_bytes wh_block_records(const struct wh_block_head *block)
{
	return wh_bytes_of(block + 1, block->bytes - sizeof(*block));
}

/* Pads a record that has `bytes` so far, and sets its length and checksum. */
void wh_record_seal(struct wh_record *record, size_t bytes);

/* Takes the next record, unchecked but for its length. NULL at the end, or if that is absurd, in
 * which case some of `records` is left. */
const struct wh_record *wh_record_next(struct wh_bytes *records);

/* Whether its checksum holds, its type is known, and it is long enough for that. */
bool wh_record_is_sound(const struct wh_record *record);

/* Whether the `bytes` at hand are a sound record of that lane's messages, from that number on. */
bool wh_record_holds(const struct wh_record *record, size_t bytes, uint64_t subqueue,
		     uint64_t first);

/* Whether a record of messages could lie where it says. */
bool wh_extent_place_is_possible(const struct wh_extent_record *record);

/* Whether it is sound records from end to end. */
bool wh_block_is_whole(const struct wh_block_head *block);

/* One message of a record. The bytes are borrowed. */
struct wh_stored_message {
	uint64_t number;
	uint64_t deadline_unix_us; /* UINT64_MAX for none */
	bool persistent;
	struct wh_bytes route, properties, body;
};

struct wh_message_cursor {
	const struct wh_messages_record *record;
	struct wh_bytes left;
	uint32_t count_left;
	uint64_t lowest; /* that the next number may be */
};

struct wh_message_cursor wh_message_cursor_of(const struct wh_messages_record *record);

/* Returns false at the end, and for a malformed message, in which case `count_left` is not 0. */
bool wh_message_cursor_next(struct wh_message_cursor *cursor, struct wh_stored_message *message);

static inline size_t wh_stored_message_bytes(const struct wh_stored_message *message)
{
	return sizeof(struct wh_message_head) +
	       (message->deadline_unix_us != UINT64_MAX ? sizeof(uint64_t) : 0) +
	       message->route.size + message->properties.size + message->body.size;
}

/* Counts a message in a record whose `first` is set, and writes it as far as the end of its route.
 * Returns where the properties and the body belong. */
uint8_t *wh_stored_message_begin(struct wh_messages_record *record, uint8_t *at,
				 const struct wh_stored_message *message);
