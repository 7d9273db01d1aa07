/* Rebuilds the index of a damaged store. Unlike replay, this does not need every record in order.
 * The first pass collects the definitions and every copy of each record of messages, and keeps the
 * newest copy. The second pass applies the acks and deletions. */
#include <stdlib.h>

#include "control/fsck/private.h"

/* A wider jump in a subqueue's sequence numbers is not taken for lost messages. */
#define GAP_MAX (UINT64_C(1) << 30)

/* One copy of a record of messages. An extent of 0 bytes stands for lost messages. */
struct copy {
	uint64_t subqueue;
	struct wh_extent extent;
};

/* The next sequence number expected in a subqueue, or 0 if unknown, and its last record so far. */
struct tracker {
	uint64_t next_seq;
	struct wh_wal_position at;
	bool is_checkpointed; /* the checkpoint has all its extents, so older records are ignored */
};

struct rebuild {
	struct wh_fsck *fsck;
	struct wh_index *index;
	struct copy *copies;
	size_t count, capacity;
	struct wh_idmap trackers;
	struct tracker *current; /* the subqueue whose EXTENT records are being read */
};

static void apply(struct wh_index *index, uint64_t file, const struct wh_record *record)
{
	wh_index_apply(index, &(struct wh_block_head){ .at.segment = file }, record);
}

/* Returns NULL if the extent is invalid. */
static struct wh_extent *add_copy(struct rebuild *rebuild, uint64_t subqueue,
				  struct wh_wal_position at, struct wh_extent extent)
{
	if (wh_subqueue_store_id(subqueue) == 0 || wh_subqueue_is_swap(subqueue) ||
	    at.segment == 0 || extent.first > INT64_MAX || extent.count == 0 ||
	    extent.count > extent.span || extent.span > WH_RECORD_SPAN_MAX)
		return NULL;
	if (rebuild->count == rebuild->capacity) {
		rebuild->capacity = 2 * rebuild->capacity + 64;
		rebuild->copies = wh_heap_resize(rebuild->index->heap, rebuild->copies,
						 rebuild->count * sizeof(struct copy),
						 rebuild->capacity * sizeof(struct copy));
	}
	extent.segment = wh_index_segment(rebuild->index, at.segment);
	extent.offset = (uint32_t)at.offset;
	extent.live = extent.span;
	rebuild->copies[rebuild->count] = (struct copy){ subqueue, extent };
	return &rebuild->copies[rebuild->count++].extent;
}

static struct tracker *tracker_of(struct rebuild *rebuild, uint64_t subqueue)
{
	struct tracker *tracker = wh_idmap_get(&rebuild->trackers, subqueue);

	if (tracker != NULL)
		return tracker;
	tracker = wh_heap_zalloc(rebuild->index->heap, sizeof(*tracker));
	tracker->at = rebuild->fsck->recovery.checkpoint;
	tracker->next_seq = rebuild->fsck->checkpoint_is_sound ? 1 : 0;
	wh_idmap_put(&rebuild->trackers, rebuild->index->heap, subqueue, tracker);
	return tracker;
}

static void add_lost_range(struct rebuild *rebuild, uint64_t subqueue, struct wh_wal_position at,
			   uint64_t first, uint64_t end)
{
	for (uint32_t span; first < end; first += span) {
		span = (uint32_t)WH_MIN(end - first, WH_RECORD_SPAN_MAX);
		add_copy(rebuild, subqueue, at,
			 (struct wh_extent){ first, .span = span, .count = span,
					     .flags = WH_HAS_PERSISTENT });
	}
}

/* Whether the shard skipped the missing numbers on purpose. Either this record starts where a gap
 * ends, or it is the first to fill the gap, which is filled from its end. */
static bool follows_gap(const struct wh_messages_record *record, uint64_t expected)
{
	return record->first - expected >= WH_RECORD_SPAN_MAX &&
	       (record->first % WH_GAP_ALIGNMENT == 0 ||
		(record->first + record->span) % WH_GAP_ALIGNMENT == 0);
}

/* Missing sequence numbers are attributed to the latest damage since the subqueue's last record. */
static void track_sequence(struct rebuild *rebuild, struct wh_wal_position at,
			   const struct wh_messages_record *record)
{
	struct tracker *tracker = tracker_of(rebuild, record->head.key);
	const struct wh_fsck_damage *damage = wh_fsck_find_damage(rebuild->fsck, at);

	/* This record fills a gap. */
	if (record->first < tracker->next_seq && (record->head.flags & WH_HAS_PERSISTENT) == 0)
		return;
	if (tracker->next_seq > 0 && record->first - tracker->next_seq < GAP_MAX &&
	    !follows_gap(record, tracker->next_seq) && damage != NULL &&
	    (!wh_position_precedes(damage->at, tracker->at) ||
	     damage->at.segment == tracker->at.segment))
		add_lost_range(rebuild, record->head.key, damage->at, tracker->next_seq,
			       record->first);
	tracker->next_seq = record->first + record->span;
	tracker->at = at;
}

static bool is_superseded(const struct rebuild *rebuild, struct wh_wal_position at,
			  uint64_t subqueue)
{
	const struct tracker *tracker = wh_idmap_get(&rebuild->trackers, subqueue);

	return wh_position_precedes(at, rebuild->fsck->recovery.checkpoint) &&
	       (rebuild->fsck->checkpoint_is_sound ||
		(tracker != NULL && tracker->is_checkpointed));
}

static void collect_messages(struct rebuild *rebuild, struct wh_wal_position at,
			     const struct wh_messages_record *record)
{
	struct wh_extent *extent =
		add_copy(rebuild, record->head.key, at,
			 (struct wh_extent){ record->first, .bytes = record->head.bytes,
					     .span = record->span, .count = record->count,
					     .flags = record->head.flags });

	if (extent != NULL && extent->count < extent->span) {
		struct wh_message_cursor cursor = wh_message_cursor_of(record);
		struct wh_wal_message message;
		size_t bytes = wh_bitmap_bytes(extent->span);

		extent->dropped = memset(wh_heap_alloc(rebuild->index->heap, bytes), 0xff, bytes);
		for (extent->live = 0; wh_message_cursor_next(&cursor, &message); extent->live++) {
			uint64_t index = message.seq - extent->first;

			extent->dropped[index / 64] &= ~wh_bit(index % 64);
		}
	}
	if (extent != NULL && record->head.type == WH_RECORD_MESSAGES &&
	    !wh_position_precedes(at, rebuild->fsck->recovery.checkpoint))
		track_sequence(rebuild, at, record);
}

static void collect_extent(struct rebuild *rebuild, const struct wh_extent_record *record)
{
	size_t bytes = record->head.bytes - sizeof(*record);
	uint64_t record_bytes = wh_extent_is_plausible(record) ? record->record_bytes : 0;
	struct wh_extent *extent =
		add_copy(rebuild, record->head.key, record->at,
			 (struct wh_extent){ record->first, .bytes = (uint32_t)record_bytes,
					     .span = record->span, .count = record->count,
					     .flags = record->head.flags });

	if (extent == NULL || bytes != wh_bitmap_bytes(extent->span))
		return;
	extent->dropped =
		memcpy(wh_heap_alloc(rebuild->index->heap, bytes), record->dropped, bytes);
	extent->live -= wh_bitmap_count(record->dropped, extent->span);
}

static void collect_from_checkpoint(void *context, struct wh_wal_position at,
				    const struct wh_record *record)
{
	struct rebuild *rebuild = context;

	if (record->type == WH_RECORD_EXTENT) {
		collect_extent(rebuild, (const void *)record);
		return;
	}
	if (rebuild->current != NULL)
		rebuild->current->is_checkpointed = true;
	rebuild->current = NULL;
	if (record->type == WH_RECORD_SUBQUEUE && record->key != 0) {
		rebuild->current = tracker_of(rebuild, record->key);
		rebuild->current->next_seq =
			((const struct wh_subqueue_record *)(const void *)record)->next_seq;
	} else {
		apply(rebuild->index, at.segment, record);
	}
}

static void collect_from_wal(void *context, struct wh_wal_position at,
			     const struct wh_record *record)
{
	struct rebuild *rebuild = context;

	if (record->type == WH_RECORD_DEFINE && !is_superseded(rebuild, at, 0)) {
		/* Replace an earlier use of the id, which was in a torn write. But a record from
		 * before the checkpoint does not override the checkpoint. */
		if (!wh_position_precedes(at, rebuild->fsck->recovery.checkpoint))
			apply(rebuild->index, at.segment,
			      &(struct wh_record){ .type = WH_RECORD_UNDEFINE,
						   .key = record->key });
		apply(rebuild->index, at.segment, record);
	}
	if ((record->type == WH_RECORD_MESSAGES || record->type == WH_RECORD_COMPACTED) &&
	    !is_superseded(rebuild, at, record->key))
		collect_messages(rebuild, at, (const void *)record);
}

/* No jump in the sequence numbers reveals the loss of a subqueue's last record. But the damaged
 * record's head may, if it continues the sequence. */
static void collect_damaged(void *context, struct wh_wal_position at, const char *what,
			    struct wh_bytes remains)
{
	struct rebuild *rebuild = context;
	const struct wh_messages_record *record = (const void *)remains.data;

	(void)what;
	rebuild->current = NULL;
	if (at.segment == 0 || remains.size < sizeof(*record) ||
	    record->head.type != WH_RECORD_MESSAGES || record->head.key == 0 ||
	    record->count != record->span || record->span > WH_RECORD_SPAN_MAX ||
	    wh_position_precedes(at, rebuild->fsck->recovery.checkpoint))
		return;

	struct tracker *tracker = tracker_of(rebuild, record->head.key);

	if (record->first != tracker->next_seq && tracker->next_seq != 0)
		return;
	tracker->next_seq = record->first + record->span;
	if ((record->head.flags & WH_HAS_PERSISTENT) != 0)
		add_lost_range(rebuild, record->head.key, at, record->first, tracker->next_seq);
}

static int by_subqueue_and_seq(const void *a, const void *b)
{
	const struct copy *first = a, *second = b;

	if (first->subqueue != second->subqueue)
		return first->subqueue < second->subqueue ? -1 : 1;
	return (first->extent.first > second->extent.first) -
	       (first->extent.first < second->extent.first);
}

static bool supersedes(const struct wh_extent *a, const struct wh_extent *b)
{
	if ((a->bytes == 0) != (b->bytes == 0))
		return b->bytes == 0;
	if (a->segment != b->segment)
		return a->segment->number > b->segment->number;
	/* For the same record, prefer the checkpoint's extent, which knows what was acked. */
	return a->offset != b->offset ? a->offset > b->offset : a->live < b->live;
}

/* An old record is dropped whole: all its live messages are in the COMPACTED one that overlaps. */
static void keep_newest(struct rebuild *rebuild)
{
	struct copy *copies = rebuild->copies;
	size_t kept = 0;

	if (rebuild->count > 0)
		qsort(copies, rebuild->count, sizeof(*copies), by_subqueue_and_seq);
	for (size_t at = 0; at < rebuild->count; at++) {
		if (kept == 0 || copies[kept - 1].subqueue != copies[at].subqueue ||
		    wh_extent_end(&copies[kept - 1].extent) <= copies[at].extent.first)
			copies[kept++] = copies[at];
		else if (supersedes(&copies[at].extent, &copies[kept - 1].extent))
			copies[kept - 1] = copies[at];
	}
	rebuild->count = kept;
}

static void make_subqueues(struct rebuild *rebuild)
{
	struct wh_index *index = rebuild->index;

	for (size_t at = 0; at < rebuild->count; at++) {
		const struct copy *copy = &rebuild->copies[at];
		struct wh_subqueue_record record = { { .type = WH_RECORD_SUBQUEUE,
						       .key = copy->subqueue } };

		if ((copy->extent.flags & WH_HAS_PERSISTENT) == 0 || copy->extent.live == 0)
			continue;
		apply(index, 0, &record.head);

		struct wh_index_subqueue *subqueue = wh_index_find(index, copy->subqueue);

		if (subqueue == NULL)
			continue;
		wh_extent_insert(index, subqueue, copy->extent);
		subqueue->next_seq = subqueue->delivered_end = wh_extent_end(&copy->extent);
	}
}

/* A stream goes on from its last offset, even if retention has removed all of its messages. */
static void keep_stream_ends(struct rebuild *rebuild)
{
	WH_IDMAP_FOR_EACH(slot, &rebuild->trackers) {
		const struct tracker *tracker = slot->value;
		struct wh_subqueue_record record = { { .type = WH_RECORD_SUBQUEUE,
						       .key = slot->key } };

		if (!wh_subqueue_is(slot->key, WH_SUBQUEUE_STREAM) ||
		    tracker->next_seq > INT64_MAX / 2)
			continue;
		apply(rebuild->index, 0, &record.head);

		struct wh_index_subqueue *stream = wh_index_find(rebuild->index, slot->key);

		if (stream != NULL)
			stream->next_seq = WH_MAX(stream->next_seq, tracker->next_seq);
	}
}

static void apply_removal(void *index, struct wh_wal_position at, const struct wh_record *record)
{
	if (record->type == WH_RECORD_ACK || record->type == WH_RECORD_DELETE_QUEUE ||
	    record->type == WH_RECORD_UNDEFINE)
		apply(index, at.segment, record);
	/* Otherwise a deleted queue's messages would pass for those of a lost queue. */
	for (unsigned nth = 0; record->type == WH_RECORD_UNDEFINE && nth < WH_LASTING_SUBQUEUES;
	     nth++)
		apply(index, at.segment,
		      &(struct wh_record){ .type = WH_RECORD_DELETE_QUEUE,
					   .key = wh_nth_subqueue_id(record->key, nth) });
}

static void walk_wal(const struct wh_fsck *fsck, const struct wh_walk *walk,
		     bool includes_uncertain)
{
	const struct wh_recovery *recovery = &fsck->recovery;

	for (size_t at = 0; at < recovery->segment_count; at++) {
		if (!fsck->checkpoint_is_sound ||
		    recovery->segments[at] >= recovery->checkpoint.segment)
			wh_walk_file(walk, recovery->segments[at],
				     includes_uncertain ? fsck->ends[at].possible
							: fsck->ends[at].certain);
	}
}

void wh_fsck_rebuild(struct wh_fsck *fsck)
{
	struct rebuild rebuild = { fsck, &fsck->index };
	struct wh_walk collect = { &fsck->recovery, &rebuild, collect_from_checkpoint,
				   collect_damaged };
	struct wh_walk prune = { &fsck->recovery, &fsck->index, apply_removal };
	uint64_t store = fsck->index.store;

	wh_index_free(&fsck->index);
	wh_index_init(&fsck->index, fsck->heap);
	fsck->index.store = store;
	fsck->is_rebuilt = true;
	wh_walk_file(&collect, 0, UINT64_MAX);
	collect.on_record = collect_from_wal;
	walk_wal(fsck, &collect, true);
	keep_newest(&rebuild);
	make_subqueues(&rebuild);
	keep_stream_ends(&rebuild);
	wh_heap_free(fsck->heap, rebuild.copies);
	WH_LIST_FOR_EACH(link, &fsck->index.segments) {
		struct wh_store_segment *segment =
			WH_CONTAINER_OF(link, struct wh_store_segment, link);

		segment->is_salted = wh_walk_salt(&fsck->recovery, segment->number) != 0;
	}
	/* Ignore removals in a write that may be torn, since its numbers and ids were reused. */
	walk_wal(fsck, &prune, false);
}
