/* Replay needs every record, in order. This does not. One pass gathers the definitions and every
 * copy of each message, of which the newest is kept. A second takes away what was dropped. */
#include <stdlib.h>

#include "control/fsck/survey.h"
#include "control/store/extents.h"

/* A wider gap in a lane's numbers is not believed. */
#define GAP_MAX (UINT64_C(1) << 30)

/* Owner: the rebuild. A copy of no bytes stands for messages that are lost. */
struct copy {
	uint64_t subqueue;
	struct wh_extent extent;
};

/* How far a lane's numbers have come. Owner: the rebuild. */
struct trail {
	uint64_t next_seq;
	struct wh_wal_position at;
	bool is_settled; /* its part of the checkpoint is sound, so older records do not count */
};

struct rebuild {
	struct wh_survey *survey;
	struct wh_index *catalog;
	struct copy *copies;
	size_t count, capacity;
	struct wh_idmap trails;
	struct trail *listing; /* the lane whose extents the checkpoint is giving */
};

static void apply(struct wh_index *catalog, uint64_t file, const struct wh_record *record)
{
	wh_index_apply(catalog, &(struct wh_block_head){ .at.segment = file }, record);
}

/* NULL if it is absurd. */
static struct wh_extent *add_copy(struct rebuild *rebuild, uint64_t subqueue,
				  struct wh_wal_position at, struct wh_extent extent)
{
	if (wh_subqueue_store_id(subqueue) == 0 || wh_subqueue_is_swap(subqueue) ||
	    at.segment == 0 || extent.first > INT64_MAX || extent.count == 0 ||
	    extent.count > extent.span || extent.span > WH_RECORD_SPAN_MAX)
		return NULL;
	if (rebuild->count == rebuild->capacity) {
		rebuild->capacity = 2 * rebuild->capacity + 64;
		rebuild->copies = wh_heap_resize(rebuild->catalog->heap, rebuild->copies,
						 rebuild->count * sizeof(struct copy),
						 rebuild->capacity * sizeof(struct copy));
	}
	extent.segment = wh_index_segment(rebuild->catalog, at.segment);
	extent.offset = (uint32_t)at.offset;
	extent.live = extent.span;
	rebuild->copies[rebuild->count] = (struct copy){ subqueue, extent };
	return &rebuild->copies[rebuild->count++].extent;
}

static struct trail *trail_of(struct rebuild *rebuild, uint64_t subqueue)
{
	struct trail *trail = wh_idmap_get(&rebuild->trails, subqueue);

	if (trail != NULL)
		return trail;
	trail = wh_heap_zalloc(rebuild->catalog->heap, sizeof(*trail));
	trail->at = rebuild->survey->recovery.checkpoint;
	trail->next_seq = rebuild->survey->checkpoint_is_sound ? 1 : 0;
	wh_idmap_put(&rebuild->trails, rebuild->catalog->heap, subqueue, trail);
	return trail;
}

static void lose(struct rebuild *rebuild, uint64_t subqueue, struct wh_wal_position at,
		 uint64_t first, uint64_t end)
{
	for (uint32_t span; first < end; first += span) {
		span = (uint32_t)WH_MIN(end - first, WH_RECORD_SPAN_MAX);
		add_copy(rebuild, subqueue, at,
			 (struct wh_extent){ first, .span = span, .count = span,
					     .flags = WH_HAS_PERSISTENT });
	}
}

/* Whether its shard skipped the numbers before it. The first record that fills a gap is at its end.
 */
static bool follows_gap(const struct wh_messages_record *record, uint64_t expected)
{
	return record->first - expected >= WH_RECORD_SPAN_MAX &&
	       (record->first % WH_GAP_ALIGNMENT == 0 ||
		(record->first + record->span) % WH_GAP_ALIGNMENT == 0);
}

/* Numbers that were skipped are put down to the latest damage since the lane's last record. */
static void follow(struct rebuild *rebuild, struct wh_wal_position at,
		   const struct wh_messages_record *record)
{
	struct trail *trail = trail_of(rebuild, record->head.key);
	const struct wh_damage *damage = wh_damages_latest(&rebuild->survey->damages, at);

	/* It fills a gap. */
	if (record->first < trail->next_seq && (record->head.flags & WH_HAS_PERSISTENT) == 0)
		return;
	if (trail->next_seq > 0 && record->first - trail->next_seq < GAP_MAX &&
	    !follows_gap(record, trail->next_seq) && damage != NULL &&
	    (!wh_position_precedes(damage->at, trail->at) ||
	     damage->at.segment == trail->at.segment))
		lose(rebuild, record->head.key, damage->at, trail->next_seq, record->first);
	trail->next_seq = record->first + record->span;
	trail->at = at;
}

static bool is_history(const struct rebuild *rebuild, struct wh_wal_position at, uint64_t subqueue)
{
	const struct trail *trail = wh_idmap_get(&rebuild->trails, subqueue);

	return wh_position_precedes(at, rebuild->survey->recovery.checkpoint) &&
	       (rebuild->survey->checkpoint_is_sound || (trail != NULL && trail->is_settled));
}

static void gather_messages(struct rebuild *rebuild, struct wh_wal_position at,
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

		extent->dropped = memset(wh_heap_alloc(rebuild->catalog->heap, bytes), 0xff, bytes);
		for (extent->live = 0; wh_message_cursor_next(&cursor, &message); extent->live++) {
			uint64_t index = message.seq - extent->first;

			extent->dropped[index / 64] &= ~wh_bit(index % 64);
		}
	}
	if (extent != NULL && record->head.type == WH_RECORD_MESSAGES &&
	    !wh_position_precedes(at, rebuild->survey->recovery.checkpoint))
		follow(rebuild, at, record);
}

static void gather_extent(struct rebuild *rebuild, const struct wh_extent_record *record)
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
		memcpy(wh_heap_alloc(rebuild->catalog->heap, bytes), record->dropped, bytes);
	extent->live -= wh_bitmap_count(record->dropped, extent->span);
}

static void gather_from_checkpoint(void *context, struct wh_wal_position at,
				   const struct wh_record *record)
{
	struct rebuild *rebuild = context;

	if (record->type == WH_RECORD_EXTENT) {
		gather_extent(rebuild, (const void *)record);
		return;
	}
	if (rebuild->listing != NULL)
		rebuild->listing->is_settled = true;
	rebuild->listing = NULL;
	if (record->type == WH_RECORD_SUBQUEUE && record->key != 0) {
		rebuild->listing = trail_of(rebuild, record->key);
		rebuild->listing->next_seq =
			((const struct wh_subqueue_record *)(const void *)record)->next_seq;
	} else {
		apply(rebuild->catalog, at.segment, record);
	}
}

static void gather_from_log(void *context, struct wh_wal_position at,
			    const struct wh_record *record)
{
	struct rebuild *rebuild = context;

	if (record->type == WH_RECORD_DEFINE && !is_history(rebuild, at, 0)) {
		/* If the key is in use, that was in a torn write, or the checkpoint knows better.
		 */
		if (!wh_position_precedes(at, rebuild->survey->recovery.checkpoint))
			apply(rebuild->catalog, at.segment,
			      &(struct wh_record){ .type = WH_RECORD_UNDEFINE,
						   .key = record->key });
		apply(rebuild->catalog, at.segment, record);
	}
	if ((record->type == WH_RECORD_MESSAGES || record->type == WH_RECORD_COMPACTED) &&
	    !is_history(rebuild, at, record->key))
		gather_messages(rebuild, at, (const void *)record);
}

/* No gap shows the loss of a lane's last record, but its head may, if it goes on from the others.
 */
static void gather_remains(void *context, struct wh_wal_position at, const char *what,
			   struct wh_bytes remains)
{
	struct rebuild *rebuild = context;
	const struct wh_messages_record *record = (const void *)remains.data;

	(void)what;
	rebuild->listing = NULL;
	if (at.segment == 0 || remains.size < sizeof(*record) ||
	    record->head.type != WH_RECORD_MESSAGES || record->head.key == 0 ||
	    record->count != record->span || record->span > WH_RECORD_SPAN_MAX ||
	    wh_position_precedes(at, rebuild->survey->recovery.checkpoint))
		return;

	struct trail *trail = trail_of(rebuild, record->head.key);

	if (record->first != trail->next_seq && trail->next_seq != 0)
		return;
	trail->next_seq = record->first + record->span;
	if ((record->head.flags & WH_HAS_PERSISTENT) != 0)
		lose(rebuild, record->head.key, at, record->first, trail->next_seq);
}

static int by_subqueue_and_number(const void *a, const void *b)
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
	/* The checkpoint knows more about a record than the record does. */
	return a->offset != b->offset ? a->offset > b->offset : a->live < b->live;
}

/* A record that was rewritten has no live message outside its heir, so it goes whole. */
static void keep_newest(struct rebuild *rebuild)
{
	struct copy *copies = rebuild->copies;
	size_t kept = 0;

	if (rebuild->count > 0)
		qsort(copies, rebuild->count, sizeof(*copies), by_subqueue_and_number);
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
	struct wh_index *catalog = rebuild->catalog;

	for (size_t at = 0; at < rebuild->count; at++) {
		const struct copy *copy = &rebuild->copies[at];
		struct wh_subqueue_record record = { { .type = WH_RECORD_SUBQUEUE,
						       .key = copy->subqueue } };

		if ((copy->extent.flags & WH_HAS_PERSISTENT) == 0 || copy->extent.live == 0)
			continue;
		apply(catalog, 0, &record.head);

		struct wh_index_subqueue *subqueue =
			wh_idmap_get(&catalog->subqueues_by_key, copy->subqueue);

		if (subqueue == NULL)
			continue;
		wh_extent_insert(catalog, subqueue, copy->extent);
		subqueue->next_seq = subqueue->delivered_end = wh_extent_end(&copy->extent);
	}
}

static void take_away(void *catalog, struct wh_wal_position at, const struct wh_record *record)
{
	if (record->type == WH_RECORD_ACK || record->type == WH_RECORD_DELETE_QUEUE ||
	    record->type == WH_RECORD_UNDEFINE)
		apply(catalog, at.segment, record);
	/* Or else the messages of a deleted queue would pass for those of a lost one. */
	for (unsigned nth = 0; record->type == WH_RECORD_UNDEFINE && nth <= WH_SPOOL_SUBQUEUE;
	     nth++)
		apply(catalog, at.segment,
		      &(struct wh_record){ .type = WH_RECORD_DELETE_QUEUE,
					   .key = wh_nth_subqueue_id(record->key, nth) });
}

static void walk_log(const struct wh_survey *survey, const struct wh_walk *walk, bool in_doubt_too)
{
	const struct wh_recovery *recovery = &survey->recovery;

	for (size_t at = 0; at < recovery->file_count; at++) {
		if (!survey->checkpoint_is_sound ||
		    recovery->files[at] >= recovery->checkpoint.segment)
			wh_walk_file(walk, recovery->files[at],
				     in_doubt_too ? survey->ends[at].possible
						  : survey->ends[at].certain);
	}
}

void wh_survey_rebuild(struct wh_survey *survey)
{
	struct rebuild rebuild = { survey, &survey->catalog };
	struct wh_walk gather = wh_survey_walk(survey, &rebuild);
	struct wh_walk prune = wh_survey_walk(survey, &survey->catalog);

	wh_index_free(&survey->catalog);
	wh_index_init(&survey->catalog, survey->heap);
	survey->catalog.store = gather.store;
	survey->is_rebuilt = true;

	gather.on_damage = gather_remains;
	gather.on_record = gather_from_checkpoint;
	wh_walk_file(&gather, 0, UINT64_MAX);
	gather.on_record = gather_from_log;
	walk_log(survey, &gather, true);
	keep_newest(&rebuild);
	make_subqueues(&rebuild);
	wh_heap_free(survey->heap, rebuild.copies);
	prune.on_record = take_away;
	/* The numbers and keys in a write that was torn have been used again. */
	walk_log(survey, &prune, false);
}
