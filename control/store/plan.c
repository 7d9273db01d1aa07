/* What the cleaner does with each extent, as it walks over them all: it rewrites those in its
 * victims, measures the doubtful ones in its suspects, and merges small neighbours anywhere.
 *
 * Records are merged only into one that is several times the size of the largest of them. So a
 * message is rewritten only a few times, before its record is too large to be merged again. */
#include "control/store/private.h"

#define EXTENTS_PER_STEP 4096
#define RUN_EXTENTS_MAX 256
#define RUN_SHARE_OF_FILE 4

/* Of numbers between neighbours. A wider one would cost more in the bitmap than merging saves. */
#define GAP_MAX 384

#define INDEX_SHARE_OF_MEMORY 8
#define BYTES_PER_SUBQUEUE 224
#define BYTES_PER_EXTENT 60
#define EXTENTS_PER_SUBQUEUE_MIN 4

/* While memory is no concern, merging is for the sake of reading and of restarts. It then waits for
 * so many new extents, and leaves alone those that are not small. */
#define FILE_BYTES_PER_NEW_EXTENT 128
#define NEW_EXTENTS_PER_SUBQUEUE 8
#define SMALL_BYTES (8 * WH_KIB)
#define GROWTH 4
#define PRESSED_GROWTH 2

#define SPARE_FILES 2

_Static_assert(RUN_EXTENTS_MAX <= WH_BATCH_ITEMS_MIN, "an empty batch has room for any run");

/* Neighbouring extents of a lane. */
struct run {
	size_t count, bytes;
};

static size_t extents_allowed(const struct wh_store *store)
{
	size_t subqueues = store->catalog.subqueues_by_key.count;
	size_t bytes = store->control->settings.memory_bytes / INDEX_SHARE_OF_MEMORY;

	return WH_MAX((bytes - WH_MIN(bytes, subqueues * BYTES_PER_SUBQUEUE)) / BYTES_PER_EXTENT,
		      subqueues * EXTENTS_PER_SUBQUEUE_MIN);
}

static bool is_overgrown(const struct wh_store *store)
{
	return store->catalog.extent_count > extents_allowed(store);
}

/* Merging takes as much space as it frees, and takes it first. */
static bool has_space_to_merge(const struct wh_store *store)
{
	return wh_store_free_bytes(store) >
	       (is_overgrown(store) ? 0 : store->settings.free_bytes_min) +
		       SPARE_FILES * store->settings.file_bytes;
}

bool wh_plan_wants_merging(struct wh_store *store)
{
	size_t count = store->catalog.extent_count,
	       subqueues = store->catalog.subqueues_by_key.count;
	size_t settled = WH_MIN(store->cleaner.settled_extents, count);
	size_t early = extents_allowed(store) / 4 * 3;
	size_t leisurely = WH_MAX(store->settings.file_bytes / FILE_BYTES_PER_NEW_EXTENT,
				  subqueues * NEW_EXTENTS_PER_SUBQUEUE);
	size_t urgent = WH_MAX(early - WH_MIN(early, settled), WH_MAX(settled / 8, subqueues));

	store->cleaner.settled_extents = settled;
	return count - settled > WH_MIN(leisurely, urgent) && has_space_to_merge(store);
}

bool wh_store_is_behind(const struct wh_store *store)
{
	return store->cleaner.merges && is_overgrown(store) && !store->writer.failing;
}

static bool is_victim(const struct wh_store *store, const struct wh_extent *extent)
{
	return extent->file->victim_in == store->cleaner.pass;
}

static bool is_readable(const struct wh_store *store, const struct wh_extent *extent)
{
	return wh_store_now_us(store) >= extent->file->retry_us;
}

/* The extent after `last`, if it can join a run from `first` to there. */
static const struct wh_extent *joiner(const struct wh_store *store,
				      const struct wh_subqueue *subqueue,
				      const struct wh_extent *first, const struct wh_extent *last,
				      struct run run)
{
	const struct wh_extent *next = wh_subqueue_next(subqueue, last);
	size_t bytes_max =
		WH_MIN(WH_RECORD_BYTES_USUAL, store->settings.file_bytes / RUN_SHARE_OF_FILE);

	return next != NULL && run.count < RUN_EXTENTS_MAX &&
			       run.bytes + next->bytes <= bytes_max &&
			       next->first - wh_extent_end(last) <= GAP_MAX &&
			       wh_extent_end(next) - first->first <= WH_RECORD_SPAN_MAX &&
			       is_readable(store, next)
		       ? next
		       : NULL;
}

/* The longest run from this extent on that is worth merging, if any. Adds to `work`. */
static struct run run_to_merge(const struct wh_store *store, const struct wh_subqueue *subqueue,
			       const struct wh_extent *first, size_t *work)
{
	bool is_pressed = store->cleaner.is_pressed;
	struct run run = { 0 }, best = { 0 };
	size_t largest = 0;

	for (const struct wh_extent *extent = first;
	     extent != NULL && (is_pressed || extent->bytes < SMALL_BYTES);
	     extent = joiner(store, subqueue, first, extent, run)) {
		run = (struct run){ run.count + 1, run.bytes + extent->bytes };
		largest = WH_MAX(largest, extent->bytes);
		if (run.bytes >= largest * (is_pressed ? PRESSED_GROWTH : GROWTH))
			best = run;
	}
	*work += run.count;
	return best;
}

static struct run run_in_victims(const struct wh_store *store, const struct wh_subqueue *subqueue,
				 const struct wh_extent *first)
{
	struct run run = { 0 };

	for (const struct wh_extent *extent = first; extent != NULL && is_victim(store, extent);
	     extent = joiner(store, subqueue, first, extent, run))
		run = (struct run){ run.count + 1, run.bytes + extent->bytes };
	return run;
}

/* Plans for this extent and perhaps those after it. Returns false if the batch has no room. */
static bool plan(struct wh_store *store, const struct wh_subqueue *subqueue,
		 const struct wh_extent *extent, size_t *work)
{
	struct wh_cleaner *self = &store->cleaner;
	enum wh_batch_purpose purpose = WH_TO_REWRITE;
	struct run run = { 0 };

	if (is_readable(store, extent)) {
		if (self->merges)
			run = run_to_merge(store, subqueue, extent, work);
		if (run.count == 0)
			run = run_in_victims(store, subqueue, extent);
		if (run.count == 0 && extent->is_doubtful &&
		    extent->file->suspect_in == self->pass &&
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
	self->walk.number = wh_extent_end(extent);
	self->met_extents++;
	for (*work += run.count; run.count > 0; run.count--, purpose = WH_TO_JOIN) {
		wh_batch_add(&self->batch, subqueue, extent, purpose);
		self->walk.number = wh_extent_end(extent);
		extent = wh_subqueue_next(subqueue, extent);
	}
	return self->batch.count != 1 || self->batch.bytes <= WH_RECORD_BYTES_USUAL;
}

void wh_plan_begin(struct wh_store *store, bool merges)
{
	struct wh_cleaner *self = &store->cleaner;

	self->merges = merges;
	self->is_pressed = self->settled_extents > extents_allowed(store) / 2;
	self->walk.key = self->met_extents = 0;
	store->catalog.cursors[WH_CLEANER_WALKER] = store->catalog.subqueues.next;
}

bool wh_plan_advance(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;
	struct wh_list **cursor = &store->catalog.cursors[WH_CLEANER_WALKER];

	self->merges = self->merges && has_space_to_merge(store);
	for (size_t work = 0; work < EXTENTS_PER_STEP; work++) {
		if (*cursor == &store->catalog.subqueues) {
			if (self->merges)
				self->settled_extents = self->met_extents;
			return true;
		}

		const struct wh_subqueue *subqueue =
			WH_CONTAINER_OF(*cursor, struct wh_subqueue, link);

		if (self->walk.key != subqueue->key)
			self->walk = (struct wh_subqueue_walk){ subqueue->key, 0,
								subqueue->next_number };

		const struct wh_extent *extent = wh_subqueue_seek(subqueue, self->walk.number);

		if (extent == NULL || extent->first >= self->walk.end)
			*cursor = subqueue->link.next;
		else if (!plan(store, subqueue, extent, &work))
			return true;
	}
	return false;
}
