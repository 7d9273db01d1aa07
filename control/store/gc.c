/* Garbage collection: visits the segments a few at a time, retires the dead ones, and selects the
 * compactor's work among the others. */
#include "control/store/private.h"

#define SEGMENTS_PER_STEP 1024
#define REST_US_PER_SEGMENT 10
#define OVERSIZED_SEGMENTS 2

/* While the WAL is busy, this many segments' worth of dead bytes is tolerated, because the live
 * messages among them are likely to be acked soon. */
#define SLACK_SEGMENTS 2
#define BUSY_US WH_SECOND_US

/* Sources are freed only after the pass, so their live bytes may take 1/8 of the free space. */
#define SOURCES_SHARE_OF_FREE 8

static void add_candidate(struct wh_candidates *list, struct wh_candidate candidate)
{
	unsigned at = list->count;

	list->count += list->count < WH_CANDIDATES_MAX;
	for (; at > 0 && list->at[at - 1].rank > candidate.rank; at--) {
		if (at < WH_CANDIDATES_MAX)
			list->at[at] = list->at[at - 1];
	}
	if (at < WH_CANDIDATES_MAX)
		list->at[at] = candidate;
}

static uint64_t size_of(const struct wh_store_segment *segment)
{
	return WH_MAX(segment->length, segment->used_bytes);
}

static void classify(struct wh_store *store, const struct wh_store_segment *segment)
{
	struct wh_gc *self = &store->gc;
	uint64_t size = size_of(segment);
	/* Padding can reach a third in compacted segments, and in any while the pool is short.
	 * Those must be half dead, or they would be rewritten for ever. */
	uint64_t worthwhile = segment->has_compacted || wh_pool_is_short(store)
				      ? size / 2
				      : wh_segment_dense_bytes(size);

	if (segment->live_bytes < worthwhile) {
		self->dead_bytes += size - segment->live_bytes;
		add_candidate(&self->sources,
			      (struct wh_candidate){ segment->number, segment->live_bytes });
	} else if (segment->live_bytes - segment->unmeasured_bytes < size / 2) {
		add_candidate(&self->unmeasured,
			      (struct wh_candidate){ segment->number, segment->measured_us });
	}
}

static void visit(struct wh_store *store, struct wh_store_segment *segment)
{
	bool is_needed_for_recovery = segment->number == store->writer.head.segment ||
				      (segment->used_bytes > 0 &&
				       (segment->number >= store->checkpointer.synced.segment ||
					wh_store_has_uncommitted_tail(store)));
	struct wh_store_mirror *mirror = store->settings.mirror;

	if (!is_needed_for_recovery && segment->live_bytes == 0 && segment->readers == 0 &&
	    !wh_snapshots_keep_segment(store, segment)) {
		if (mirror != NULL)
			mirror->on_retired(mirror, segment->number);
		wh_pool_retire(store, (struct wh_pool_file){
					      segment->number, size_of(segment),
					      segment->is_suspect ? 0 : segment->used_bytes });
		wh_index_remove_segment(&store->index, segment);
		return;
	}
	store->gc.used_bytes += size_of(segment);
	if (!is_needed_for_recovery && segment->live_bytes > 0 &&
	    wh_store_now_us(store) >= segment->retry_us &&
	    !wh_gather_awaits_retention(store, segment))
		classify(store, segment);
}

/* Limits the sources to what can be written. A half-copied source would use space and free none. */
static uint64_t source_bytes_max(const struct wh_store *store)
{
	struct wh_wal_position head = store->writer.head;
	uint64_t segment_bytes = store->settings.segment_bytes;

	if (store->pool.prealloc_count > WH_PREALLOC_FOR_ACKS)
		return UINT64_MAX;
	if (store->pool.prealloc_count < WH_PREALLOC_FOR_ACKS || head.segment == 0)
		return 0;
	return (segment_bytes - WH_MIN(head.offset, segment_bytes)) / 2;
}

/* Marks the source segments for the next pass, and returns their live bytes. */
static uint64_t select_sources(struct wh_store *store)
{
	const struct wh_candidates *sources = &store->gc.sources;
	uint64_t bytes = 0, room = WH_MAX(wh_store_free_bytes(store) / SOURCES_SHARE_OF_FREE,
					  store->settings.segment_bytes / 2);

	for (unsigned at = 0; at < sources->count; at++) {
		struct wh_store_segment *segment =
			wh_index_segment(&store->index, sources->at[at].segment);

		if (bytes + segment->live_bytes >
		    WH_MIN(source_bytes_max(store), bytes > 0 ? room : UINT64_MAX))
			break;
		segment->compact_pass = store->compactor.pass + 1;
		bytes += segment->live_bytes;
	}
	return bytes;
}

static void select_unmeasured(struct wh_store *store)
{
	const struct wh_candidates *unmeasured = &store->gc.unmeasured;

	for (unsigned at = 0; at < unmeasured->count; at++) {
		struct wh_store_segment *segment =
			wh_index_segment(&store->index, unmeasured->at[at].segment);

		segment->measure_pass = store->compactor.pass + 1;
		segment->measured_us = wh_store_now_us(store);
	}
}

static void start_compaction(struct wh_store *store)
{
	const struct wh_gc *self = &store->gc;
	const struct wh_compactor *compactor = &store->compactor;
	uint64_t now_us = wh_store_now_us(store), live_bytes = 0;
	bool is_low_on_space = wh_space_is_low(store);
	bool is_busy = now_us < store->writer.written_us + BUSY_US;
	bool has_slack = self->dead_bytes <= SLACK_SEGMENTS * store->settings.segment_bytes;
	bool merges = wh_compactor_wants_merge(store);
	bool measures = self->unmeasured.count > 0 && (!is_busy || now_us >= compactor->measure_us);

	if (now_us < compactor->retry_us ||
	    (now_us < compactor->next_us && !merges && !is_low_on_space))
		return;
	if (!has_slack || !is_busy || is_low_on_space)
		live_bytes = select_sources(store);
	if (measures)
		select_unmeasured(store);
	if (live_bytes > 0 || measures || merges)
		wh_compactor_start(store, live_bytes, merges);
}

/* The current segment is never freed. But a large message can have made it very long, and a reused
 * file has deleted messages ahead of the WAL's end. So this moves the WAL to a new segment, by
 * appending a record that has no effect. */
static void roll_head(struct wh_store *store)
{
	struct wh_store_writer *writer = &store->writer;
	uint64_t bytes_max = OVERSIZED_SEGMENTS * store->settings.segment_bytes;

	if (writer->head.segment == 0 || !wh_list_empty(&writer->writing) ||
	    !wh_list_empty(&writer->queued))
		return;

	const struct wh_store_segment *segment =
		wh_index_segment(&store->index, writer->head.segment);

	/* On a full disk the next segment is a recycled one, which may be just as long. */
	if (segment->used_bytes > bytes_max ||
	    (segment->length > bytes_max && !wh_space_is_low(store)) ||
	    (writer->is_head_reused && wh_pool_is_at_rest(store))) {
		writer->head.segment = 0;
		wh_store_append(store, WH_RECORD_CONSUMED, 0, wh_text(""));
	}
}

static void begin(struct wh_store *store)
{
	struct wh_gc *self = &store->gc;

	self->is_due = false;
	self->is_running = true;
	self->used_bytes = self->dead_bytes = self->sources.count = self->unmeasured.count = 0;
	store->index.cursors[WH_CURSOR_GC] = store->index.segments.next;
}

static void finish(struct wh_store *store)
{
	const struct wh_checkpoint_files *files = &store->checkpointer.files;

	store->gc.is_running = false;
	store->gc.next_us = wh_store_now_us(store) +
			    store->index.segments_by_number.count * REST_US_PER_SEGMENT;
	store->used_bytes = store->gc.used_bytes + files->current.bytes + files->next.bytes +
			    store->pool.prealloc_count * store->settings.segment_bytes +
			    store->pool.retired_bytes;
	if (store->state != WH_STORE_OPEN || !store->writer.is_opened || store->writer.failing)
		return;
	roll_head(store);
	if (store->compactor.state == WH_COMPACTOR_IDLE)
		start_compaction(store);
}

bool wh_gc_advance(struct wh_store *store)
{
	struct wh_list **cursor = &store->index.cursors[WH_CURSOR_GC];
	size_t retired_count = store->pool.retired_count;

	if (!store->gc.is_running && !store->gc.is_due)
		return false;
	if (!store->gc.is_running)
		begin(store);
	for (unsigned left = SEGMENTS_PER_STEP; left > 0 && *cursor != &store->index.segments;
	     left--) {
		struct wh_list *link = *cursor;

		*cursor = link->next;
		visit(store, WH_CONTAINER_OF(link, struct wh_store_segment, link));
	}
	if (*cursor != &store->index.segments)
		return true;
	finish(store);
	return store->pool.retired_count > retired_count ||
	       store->compactor.state == WH_COMPACTOR_PLANNING;
}
