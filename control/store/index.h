/* The index: the definitions, and where each subqueue's live messages are in the WAL.
 *
 * It changes only when synced records are applied to it. So the same code maintains it while the
 * broker runs and rebuilds it after a crash, and a checkpoint is just a copy of it. Owner of every
 * struct: the control core. */
#pragma once

#include "dataplane/lib/idmap.h"
#include "dataplane/wal/format.h"

struct wh_store_segment {
	uint64_t number;
	uint64_t used_bytes;
	uint64_t length;           /* of the file, unless `used_bytes` is more; 0 if unknown */
	uint64_t live_bytes;       /* an estimate, but 0 only if no extent is left here */
	uint64_t unmeasured_bytes; /* the part of that estimate that may be far too high */
	uint64_t stream;           /* the id of a stream whose oldest messages were here, or 0 */
	unsigned readers, snapshots;
	bool is_salted;                      /* its blocks are of a version that has a salt */
	bool is_suspect;                     /* it has failed or is damaged, so it is not reused */
	bool has_compacted;                  /* a COMPACTED record was seen since the start */
	uint32_t compact_pass, measure_pass; /* the compactor passes that selected it */
	uint64_t measured_us;
	uint64_t retry_us; /* the compactor leaves the segment alone until then */
	struct wh_list link;
};

/* The entry for one record of messages, of which at least one is live. */
struct wh_extent {
	uint64_t first; /* sequence number */
	struct wh_store_segment *segment;
	uint64_t *dropped; /* a bit for each number in the span, set if gone; or NULL */
	uint32_t offset, bytes;
	uint32_t span, count, live;
	uint16_t live_fraction; /* of its bytes, out of UINT16_MAX; 0 until measured */
	uint8_t flags;
	bool is_unmeasured : 1; /* messages of unknown size have gone since it was measured */
	bool has_stale : 1;     /* its transient messages are from an earlier run */
};

struct wh_index_subqueue {
	uint64_t id;
	uint64_t next_seq, delivered_end;
	struct wh_totals persistent;
	uint64_t live_bytes;   /* that its live messages take in the WAL, roughly */
	uint64_t gathered_end; /* of a stream: gather.c is done with the messages before it */
	uint32_t flags;
	uint32_t generation; /* of the last change; `before` is the state at its start */
	struct {
		uint64_t next_seq; /* 0 if the subqueue did not exist */
		struct wh_totals persistent;
	} before;
	uint32_t page_count, page_capacity;
	struct wh_extent_page **pages;
	struct wh_list link;
};

struct wh_index_note {
	struct wh_list link, queue_link;
	uint32_t generation; /* in which it was added */
	struct wh_note_record *record;
};

struct wh_index_definition {
	uint64_t store_id;
	bool consumed;       /* a CONSUMED record came after the last start or clean stop */
	uint32_t generation; /* in which it was added */
	struct wh_bytes text;
	struct wh_list *notes; /* a list for each kind; NULL until the first note */
	struct wh_list link;
};

enum wh_index_cursor {
	WH_CURSOR_CHECKPOINT,
	WH_CURSOR_GC,
	WH_CURSOR_COMPACTOR,
	WH_CURSOR_GATHERER,
	WH_CURSORS
};

struct wh_index {
	struct wh_heap *heap;
	uint64_t store;
	uint64_t last_store_id;
	struct wh_wal_position end; /* of the WAL that has been applied */
	struct wh_idmap segments_by_number, subqueues_by_id, definitions_by_id;
	struct wh_list segments, subqueues, definitions, notes; /* oldest first */
	size_t extent_count, stream_count;
	uint64_t checkpoint_bytes; /* an upper bound, whatever is acked or consumed later */

	uint32_t generation; /* rises when a checkpoint begins */
	/* Each cursor's next item in one of the lists. Removing that item advances the cursor. */
	struct wh_list *cursors[WH_CURSORS];
};

void wh_index_init(struct wh_index *index, struct wh_heap *heap);
void wh_index_free(struct wh_index *index);

/* Moves an index that has no cursors to another place, and leaves an empty one behind. */
void wh_index_move(struct wh_index *to, struct wh_index *from);

/* Extends the WAL to the end of this block. Call it before applying the block's records. */
void wh_index_add_block(struct wh_index *index, const struct wh_block_head *block);

/* Applies an intact record of that block. If it is inconsistent, returns false and does nothing. */
bool wh_index_apply(struct wh_index *index, const struct wh_block_head *block,
		    const struct wh_record *record);

/* Removes some of the extents that an ACK or a DELETE_QUEUE will remove, so that applying it stays
 * short. Returns false after about `extents_max`, in which case it must be called again. */
bool wh_index_drop_ahead(struct wh_index *index, const struct wh_record *record,
			 size_t extents_max);

/* Does what an OPENED record does. Doing it twice changes nothing. */
void wh_index_reopen(struct wh_index *index);

/* Returns the entry for that segment, which is added if it is missing. */
struct wh_store_segment *wh_index_segment(struct wh_index *index, uint64_t number);

/* The segment must have no extents. */
void wh_index_remove_segment(struct wh_index *index, struct wh_store_segment *segment);

static inline uint64_t wh_index_salt(const struct wh_index *index,
				     const struct wh_store_segment *segment)
{
	return segment->is_salted ? wh_salt_of(index->store, segment->number) : 0;
}

/* Returns NULL if there is no subqueue with that id. */
static inline struct wh_index_subqueue *wh_index_find(const struct wh_index *index, uint64_t id)
{
	return wh_idmap_get(&index->subqueues_by_id, id);
}

/* Returns the first extent that ends after `seq`, or NULL. Any change invalidates the pointer. */
struct wh_extent *wh_extent_seek(const struct wh_index_subqueue *subqueue, uint64_t seq);

static inline uint64_t wh_extent_end(const struct wh_extent *extent)
{
	return extent->first + extent->span;
}

static inline struct wh_extent *wh_extent_next(const struct wh_index_subqueue *subqueue,
					       const struct wh_extent *extent)
{
	return wh_extent_seek(subqueue, wh_extent_end(extent));
}

/* Until the extent is measured, its messages are assumed to be of equal size. */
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

/* `seq` must be within the extent's span. */
static inline bool wh_extent_is_live(const struct wh_extent *extent, uint64_t seq)
{
	uint64_t bit = seq - extent->first;

	return extent->dropped == NULL || (extent->dropped[bit / 64] & wh_bit(bit % 64)) == 0;
}

/* Counts the bits that are set among the first `span`. */
static inline uint32_t wh_bitmap_count(const uint64_t *words, uint32_t span)
{
	uint32_t count = 0;

	for (size_t word = 0; 64 * word < span; word++)
		count +=
			(uint32_t)__builtin_popcountll(words[word] & wh_low_bits(span - 64 * word));
	return count;
}

/* These return the unsealed checkpoint record for an entry. */

static inline struct wh_segment_record
wh_index_segment_record(const struct wh_store_segment *segment)
{
	return (struct wh_segment_record){ { .type = WH_RECORD_SEGMENT,
					     .flags = segment->is_salted ? WH_IS_SALTED : 0,
					     .key = segment->number },
					   segment->used_bytes };
}

static inline struct wh_subqueue_record
wh_index_subqueue_record(const struct wh_index_subqueue *subqueue)
{
	return (struct wh_subqueue_record){
		.head = { .type = WH_RECORD_SUBQUEUE, .key = subqueue->id },
		.persistent = subqueue->persistent,
		.delivered_end = subqueue->delivered_end,
		.next_seq = subqueue->next_seq,
	};
}

/* The caller appends the extent's bitmap, if it has one. */
static inline struct wh_extent_record
wh_index_extent_record(const struct wh_index_subqueue *subqueue, const struct wh_extent *extent)
{
	return (struct wh_extent_record){
		.head = { .type = WH_RECORD_EXTENT, .flags = extent->flags, .key = subqueue->id },
		.at = { extent->segment->number, extent->offset },
		.first = extent->first,
		.span = extent->span,
		.count = extent->count,
		.record_bytes = extent->bytes,
	};
}

/* Takes an item off one of the index's lists. */
void wh_index_unlink(struct wh_index *index, struct wh_list *link);

/* notes.c */

/* Applies a NOTE or a FORGET, as wh_index_apply does. */
bool wh_notes_apply(struct wh_index *index, const struct wh_record *record);

/* Removes the queue's notes whose messages were lost in a crash. */
void wh_notes_drop_orphans(struct wh_index *index, struct wh_index_definition *queue);
void wh_notes_free(struct wh_index *index, struct wh_index_definition *queue);

static inline struct wh_bytes wh_note_text(const struct wh_note_record *record)
{
	return wh_bytes_of(record->text, record->text_bytes);
}

/* extents.c. These keep the totals of the segment, the subqueue and the index up to date. */

/* The extent must overlap no other. The index takes over its bitmap. */
void wh_extent_insert(struct wh_index *index, struct wh_index_subqueue *subqueue,
		      struct wh_extent extent);

/* Drops the messages in [first, end) from up to `extents_max` extents. Returns how many it met. */
size_t wh_extents_drop(struct wh_index *index, struct wh_index_subqueue *subqueue, uint64_t first,
		       uint64_t end, size_t extents_max);

/* Replaces the extents that `replacement` overlaps, keeping just their live messages live. Returns
 * false, having changed nothing, if it does not cover all of those. */
bool wh_extents_replace(struct wh_index *index, struct wh_index_subqueue *subqueue,
			struct wh_extent replacement);

/* Replaces the estimate of an extent's live bytes with what reading its record has shown. */
void wh_extent_measure(struct wh_index *index, struct wh_index_subqueue *subqueue,
		       struct wh_extent *extent, uint64_t live_bytes);

/* Removes extents with no persistent message, and sets `has_stale` in those with both kinds. */
void wh_extents_drop_transient(struct wh_index *index, struct wh_index_subqueue *subqueue);
