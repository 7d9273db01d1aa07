/* What the store holds: the definitions, and where each subqueue's live messages lie in the log.
 *
 * It changes only by records being applied, and only by those that are synced. So it is the same
 * code that keeps it up while the broker runs and that rebuilds it after a crash, and a checkpoint
 * is no more than a copy of it. Owner of every struct: the control core. */
#pragma once

#include "dataplane/lib/idmap.h"
#include "dataplane/wal/format.h"

struct wh_store_segment {
	uint64_t number;
	uint64_t used_bytes;
	uint64_t length;           /* on disk, unless `used_bytes` is more; 0 if it is not known */
	uint64_t live_bytes;       /* estimated, but 0 only if no extent is left in it */
	uint64_t unmeasured_bytes; /* of those, in extents whose estimate may be far too high */
	unsigned readers;
	bool has_compacted;                  /* as far as this run has seen */
	uint32_t compact_pass, measure_pass; /* the passes that rewrite and measure it */
	uint64_t measured_us;
	uint64_t retry_us; /* before which it is not to be cleaned */
	struct wh_list link;
};

/* One record of messages, some of which are live. */
struct wh_extent {
	uint64_t first;
	struct wh_store_segment *segment;
	uint64_t *dropped; /* a bit for each number of the span; NULL if none is set */
	uint32_t offset, bytes;
	uint32_t span, count, live;
	uint16_t live_fraction; /* of the record, out of UINT16_MAX; 0 until it is measured */
	uint8_t flags;
	bool is_unmeasured : 1; /* messages of unknown sizes are gone, since it was last measured */
	bool has_stale : 1;     /* its transient messages are from an earlier run */
};

struct wh_index_subqueue {
	uint64_t key;
	uint64_t next_seq, delivered_end;
	struct wh_totals persistent;
	uint64_t live_bytes; /* that its live messages take in the WAL, roughly */
	uint32_t flags;
	uint32_t generation; /* in which it last changed; and then this is how that found it: */
	struct {
		uint64_t next_seq; /* 0 if it was not there */
		struct wh_totals persistent;
	} before;
	uint32_t page_count, page_capacity;
	struct wh_extent_page **pages;
	struct wh_list link;
};

struct wh_index_definition {
	uint64_t store_id;
	bool consumed;       /* a queue with a TAKEN record since the last start or clean stop */
	uint32_t generation; /* in which it was made */
	struct wh_bytes text;
	struct wh_list link;
};

enum wh_index_cursor {
	WH_CURSOR_CHECKPOINT,
	WH_CURSOR_GC,
	WH_CURSOR_COMPACTOR,
	WH_CURSORS
};

struct wh_index {
	struct wh_heap *heap;
	uint64_t store;
	uint64_t last_store_id;
	struct wh_wal_position end; /* of the log that has been applied */
	struct wh_idmap segments_by_number, subqueues_by_key, definitions_by_id;
	struct wh_list segments, subqueues, definitions; /* oldest first */
	size_t extent_count;
	uint64_t checkpoint_bytes; /* of its records, at most, whatever is dropped or taken */

	uint32_t generation; /* rises when a checkpoint begins */
	/* What each is to visit next in one of the lists. It moves on if that goes. */
	struct wh_list *cursors[WH_CURSORS];
};

void wh_index_init(struct wh_index *index, struct wh_heap *heap);
void wh_index_free(struct wh_index *index);

/* Notes that the log goes on to the end of this block. Its records are to be applied next. */
void wh_index_add_block(struct wh_index *index, const struct wh_block_head *block);

/* Applies a sound record of that block. Returns false, having changed nothing, if it is absurd. */
bool wh_index_apply(struct wh_index *index, const struct wh_block_head *block,
		    const struct wh_record *record);

/* Does a part of what a sound record will do, if that is to take many extents away. Returns false
 * if so many have gone, and it is to be called again. */
bool wh_index_drop_ahead(struct wh_index *index, const struct wh_record *record,
			 size_t extents_max);

/* Does what an OPENED record does. Doing it twice changes nothing. */
void wh_index_reopen(struct wh_index *index);

/* Finds the file's record, or makes it. */
struct wh_store_segment *wh_index_segment(struct wh_index *index, uint64_t number);

/* It must have no extents. */
void wh_index_remove_segment(struct wh_index *index, struct wh_store_segment *segment);

/* NULL if there is no subqueue with that key. */
static inline struct wh_index_subqueue *wh_index_find(const struct wh_index *index, uint64_t key)
{
	return wh_idmap_get(&index->subqueues_by_key, key);
}

/* The first extent that reaches beyond this number or holds it, or NULL. */
struct wh_extent *wh_extent_seek(const struct wh_index_subqueue *subqueue, uint64_t seq);

/* NULL after the last. */
struct wh_extent *wh_extent_next(const struct wh_index_subqueue *subqueue,
				 const struct wh_extent *extent);

static inline uint64_t wh_extent_end(const struct wh_extent *extent)
{
	return extent->first + extent->span;
}

/* Until it is measured, its messages are taken to be of one size. */
static inline uint64_t wh_extent_live_bytes(const struct wh_extent *extent)
{
	uint64_t part = extent->live_fraction > 0 ? extent->live_fraction : extent->live;
	uint64_t whole = extent->live_fraction > 0 ? UINT16_MAX : extent->count;

	return (extent->bytes * part + whole - 1) / whole;
}

static inline size_t wh_bitmap_bytes(uint64_t bits)
{
	return (bits + 63) / 64 * sizeof(uint64_t);
}

/* The number must be within its span. */
static inline bool wh_extent_is_live(const struct wh_extent *extent, uint64_t seq)
{
	uint64_t bit = seq - extent->first;

	return extent->dropped == NULL || (extent->dropped[bit / 64] & wh_bit(bit % 64)) == 0;
}

/* How many numbers of a span a bitmap of dropped messages has set. */
static inline uint32_t wh_bitmap_count(const uint64_t *words, uint32_t span)
{
	uint32_t count = 0;

	for (size_t word = 0; 64 * word < span; word++)
		count +=
			(uint32_t)__builtin_popcountll(words[word] & wh_low_bits(span - 64 * word));
	return count;
}

/* The records that stand for each of these in a checkpoint, not yet sealed. */

static inline struct wh_segment_record
wh_index_segment_record(const struct wh_store_segment *segment)
{
	return (struct wh_segment_record){ { .type = WH_RECORD_SEGMENT, .key = segment->number },
					   segment->used_bytes };
}

static inline struct wh_subqueue_record
wh_index_subqueue_record(const struct wh_index_subqueue *subqueue)
{
	return (struct wh_subqueue_record){
		.head = { .type = WH_RECORD_SUBQUEUE, .key = subqueue->key },
		.persistent = subqueue->persistent,
		.delivered_end = subqueue->delivered_end,
		.next_seq = subqueue->next_seq,
	};
}

/* Its bitmap, if it has one, is to follow. */
static inline struct wh_extent_record
wh_index_extent_record(const struct wh_index_subqueue *subqueue, const struct wh_extent *extent)
{
	return (struct wh_extent_record){
		.head = { .type = WH_RECORD_EXTENT, .flags = extent->flags, .key = subqueue->key },
		.at = { extent->segment->number, extent->offset },
		.first = extent->first,
		.span = extent->span,
		.count = extent->count,
		.record_bytes = extent->bytes,
	};
}

/* Whether the bytes that were read from its place are the sound record that it stands for. */
bool wh_extent_matches(const struct wh_extent *extent, const struct wh_index_subqueue *subqueue,
		       const struct wh_record *record);
