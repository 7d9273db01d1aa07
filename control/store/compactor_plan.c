/* Decides what a compaction pass does with each extent. It rewrites those in source segments,
 * measures the unmeasured ones in segments selected for that, and merges small neighbours anywhere.
 *
 * Records are merged only if the result is several times the size of the largest of them. So a
 * message is rewritten only a few times before its record is too large to be merged again. */
#include "control/store/private.h"

#define EXTENTS_PER_STEP 4096
#define RUN_EXTENTS_MAX 256
#define RUN_SHARE_OF_SEGMENT 4

/* In sequence numbers. A wider gap would cost more in the bitmap than merging saves. */
#define GAP_MAX 384

#define INDEX_SHARE_OF_MEMORY 8
#define BYTES_PER_SUBQUEUE 224
#define BYTES_PER_EXTENT 60
#define EXTENTS_PER_SUBQUEUE_MIN 4

/* While the index has room, merging only speeds up reads and restarts. It then waits for this many
 * new extents, and leaves alone those that are not small. */
#define SEGMENT_BYTES_PER_NEW_EXTENT 128
#define NEW_EXTENTS_PER_SUBQUEUE 8
#define SMALL_BYTES (8 * WH_KIB)
#define GROWTH 4
#define LOW_MEMORY_GROWTH 2

#define HEADROOM_SEGMENTS 2

_Static_assert(RUN_EXTENTS_MAX <= WH_BATCH_ITEMS_MIN, "an empty batch has room for any run");

/* Neighbouring extents of a subqueue. */
struct run {
	size_t count, bytes;
};

static size_t extents_allowed(const struct wh_store *store)
{
	size_t subqueues = store->index.subqueues_by_id.count;
	size_t bytes = store->budget->limit_bytes / INDEX_SHARE_OF_MEMORY;

	return WH_MAX((bytes - WH_MIN(bytes, subqueues * BYTES_PER_SUBQUEUE)) / BYTES_PER_EXTENT,
		      subqueues * EXTENTS_PER_SUBQUEUE_MIN);
}

static bool is_index_too_large(const struct wh_store *store)
{
	return store->index.extent_count > extents_allowed(store);
}

/* Merging needs disk space for the new records before it frees the old ones. */
static bool has_space_to_merge(const struct wh_store *store)
{
	return wh_store_free_bytes(store) >
	       (is_index_too_large(store) ? 0 : store->settings.free_bytes_min) +
		       HEADROOM_SEGMENTS * store->settings.segment_bytes;
}

bool wh_compactor_wants_merge(struct wh_store *store)
{
	size_t count = store->index.extent_count, subqueues = store->index.subqueues_by_id.count;
	size_t merged = WH_MIN(store->compactor.merged_extents, count);
	size_t early = extents_allowed(store) / 4 * 3;
	size_t normal = WH_MAX(store->settings.segment_bytes / SEGMENT_BYTES_PER_NEW_EXTENT,
			       subqueues * NEW_EXTENTS_PER_SUBQUEUE);
	size_t urgent = WH_MAX(early - WH_MIN(early, merged), WH_MAX(merged / 8, subqueues));

	store->compactor.merged_extents = merged;
	return count - merged > WH_MIN(normal, urgent) && has_space_to_merge(store);
}

bool wh_store_index_is_full(const struct wh_store *store)
{
	return store->compactor.merges && is_index_too_large(store) && !store->writer.failing;
}

static bool is_in_source(const struct wh_store *store, const struct wh_extent *extent)
{
	const struct wh_compactor *self = &store->compactor;

	return self->gathers ? extent->first < self->walk.end
			     : extent->segment->compact_pass == self->pass;
}

static bool is_readable(const struct wh_store *store, const struct wh_extent *extent)
{
	return wh_store_now_us(store) >= extent->segment->retry_us;
}

/* Returns the extent after `last` if it can join the run that starts at `first`, or else NULL. */
static const struct wh_extent *next_in_run(const struct wh_store *store,
					   const struct wh_index_subqueue *subqueue,
					   const struct wh_extent *first,
					   const struct wh_extent *last, struct run run)
{
	const struct wh_extent *next = wh_extent_next(subqueue, last);
	size_t bytes_max =
		WH_MIN(WH_RECORD_BYTES_USUAL, store->settings.segment_bytes / RUN_SHARE_OF_SEGMENT);

	return next != NULL && run.count < RUN_EXTENTS_MAX &&
			       run.bytes + next->bytes <= bytes_max &&
			       next->first - wh_extent_end(last) <= GAP_MAX &&
			       wh_extent_end(next) - first->first <= WH_RECORD_SPAN_MAX &&
			       is_readable(store, next)
		       ? next
		       : NULL;
}

/* Returns the longest run from `first` that is worth merging, or an empty one. Adds to `work`. */
static struct run run_to_merge(const struct wh_store *store,
			       const struct wh_index_subqueue *subqueue,
			       const struct wh_extent *first, size_t *work)
{
	bool is_low_on_memory = store->compactor.is_low_on_memory;
	struct run run = { 0 }, best = { 0 };
	size_t largest = 0;

	for (const struct wh_extent *extent = first;
	     extent != NULL && (is_low_on_memory || extent->bytes < SMALL_BYTES);
	     extent = next_in_run(store, subqueue, first, extent, run)) {
		run = (struct run){ run.count + 1, run.bytes + extent->bytes };
		largest = WH_MAX(largest, extent->bytes);
		if (run.bytes >= largest * (is_low_on_memory ? LOW_MEMORY_GROWTH : GROWTH))
			best = run;
	}
	*work += run.count;
	return best;
}

static struct run run_in_sources(const struct wh_store *store,
				 const struct wh_index_subqueue *subqueue,
				 const struct wh_extent *first)
{
	struct run run = { 0 };

	for (const struct wh_extent *extent = first; extent != NULL && is_in_source(store, extent);
	     extent = next_in_run(store, subqueue, first, extent, run))
		run = (struct run){ run.count + 1, run.bytes + extent->bytes };
	return run;
}

/* Adds the run that starts at this extent, if any, to the batch. Returns false if that is full. */
static bool plan(struct wh_store *store, const struct wh_index_subqueue *subqueue,
		 const struct wh_extent *extent, size_t *work)
{
	struct wh_compactor *self = &store->compactor;
	enum wh_batch_purpose purpose = WH_TO_REWRITE;
	struct run run = { 0 };

	if (is_readable(store, extent)) {
		if (self->merges)
			run = run_to_merge(store, subqueue, extent, work);
		if (run.count == 0)
			run = run_in_sources(store, subqueue, extent);
		if (run.count == 0 && extent->is_unmeasured &&
		    extent->segment->measure_pass == self->pass &&
		    extent->bytes <= WH_RECORD_BYTES_USUAL) {
			run = (struct run){ 1, extent->bytes };
			purpose = WH_TO_MEASURE;
		}
	}
	/* A large record has a batch to itself. */
	if (run.count > 0 &&
	    !wh_batch_has_room(&self->batch, run.count,
			       run.bytes > WH_RECORD_BYTES_USUAL ? self->batch.bytes_max
								 : run.bytes))
		return false;
	self->walk.seq = wh_extent_end(extent);
	self->seen_extents++;
	for (*work += run.count; run.count > 0; run.count--, purpose = WH_TO_MERGE) {
		wh_batch_add(&self->batch, subqueue, extent, purpose);
		self->walk.seq = wh_extent_end(extent);
		extent = wh_extent_next(subqueue, extent);
	}
	return self->batch.count != 1 || self->batch.bytes <= WH_RECORD_BYTES_USUAL;
}

void wh_compactor_start(struct wh_store *store, uint64_t live_bytes, bool merges)
{
	struct wh_compactor *self = &store->compactor;

	self->state = WH_COMPACTOR_PLANNING;
	self->pass++;
	self->remaining_bytes = live_bytes;
	self->measured_bytes = self->found_dead_bytes = 0;
	self->merges = merges;
	self->gathers = false;
	self->is_low_on_memory = self->merged_extents > extents_allowed(store) / 2;
	self->walk.subqueue_id = self->seen_extents = 0;
	store->index.cursors[WH_CURSOR_COMPACTOR] = store->index.subqueues.next;
	wh_batch_begin(store, &self->batch);
}

void wh_compactor_gather(struct wh_store *store, struct wh_index_subqueue *stream, uint64_t end,
			 uint64_t live_bytes)
{
	struct wh_compactor *self = &store->compactor;

	wh_compactor_start(store, live_bytes, false);
	self->gathers = store->writer.rewrites_start_segment = true;
	self->walk = (struct wh_extent_cursor){ stream->id, stream->gathered_end, end };
	store->index.cursors[WH_CURSOR_COMPACTOR] = &stream->link;
}

bool wh_compactor_plan_advance(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;
	struct wh_list **cursor = &store->index.cursors[WH_CURSOR_COMPACTOR];

	self->merges = self->merges && has_space_to_merge(store);
	for (size_t work = 0; work < EXTENTS_PER_STEP; work++) {
		if (*cursor == &store->index.subqueues) {
			if (self->merges)
				self->merged_extents = self->seen_extents;
			return true;
		}

		const struct wh_index_subqueue *subqueue =
			WH_CONTAINER_OF(*cursor, struct wh_index_subqueue, link);

		if (self->walk.subqueue_id != subqueue->id && self->gathers)
			return true;
		if (self->walk.subqueue_id != subqueue->id)
			self->walk =
				(struct wh_extent_cursor){ subqueue->id, 0, subqueue->next_seq };

		const struct wh_extent *extent = wh_extent_seek(subqueue, self->walk.seq);

		if (extent == NULL || extent->first >= self->walk.end)
			*cursor = subqueue->link.next;
		else if (!plan(store, subqueue, extent, &work))
			return true;
	}
	return false;
}
