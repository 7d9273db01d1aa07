/* Frees segments and shrinks the index, by writing live messages to the WAL again. For each batch,
 * compactor_plan.c selects records, compactor_batch.c reads them, and this file has rewrite.c build
 * new ones. Messages may be acked meanwhile, and applying a new record does not revive them. */
#include "control/store/private.h"

#define BLOCKS_PER_STEP 2
#define BYTES_PER_ITEM 256 /* each item's fixed cost, as bytes of a step */
#define BLOCKS_PER_BATCH 4
#define BLOCKS_PER_SEGMENT 4
#define BLOCKS_PER_WRITE 4

#define EXTENTS_PER_REST_US 2        /* a rest between passes limits their share of the CPU */
#define IDLE_MEASURED_BYTES_PER_US 8 /* the rate of measuring on a busy WAL... */
#define LITTLE_SHARE 4               /* ...while it finds less than a quarter dead */

static size_t block_bytes(const struct wh_store *store)
{
	return WH_MIN(store->compactor.batch.bytes_max / BLOCKS_PER_BATCH,
		      store->settings.segment_bytes / BLOCKS_PER_SEGMENT);
}

static struct wh_block *room_for(struct wh_store *store, size_t bytes)
{
	return wh_blocks_room(&store->compactor.blocks, store->heap, wh_store_role(store),
			      block_bytes(store) - sizeof(struct wh_block_head), bytes);
}

/* Returns the item's extent, or NULL if all of its messages have been removed meanwhile. */
static struct wh_extent *extent_of(const struct wh_index_subqueue *subqueue,
				   const struct wh_batch_item *item)
{
	struct wh_extent *extent = subqueue != NULL ? wh_extent_seek(subqueue, item->first) : NULL;

	return extent != NULL && extent->segment->number == item->segment &&
			       extent->offset == item->offset
		       ? extent
		       : NULL;
}

/* Gives the item a copy of its extent. Returns what the item costs, as bytes of a step. */
static size_t lend_item(struct wh_store *store, struct wh_batch_item *item)
{
	const struct wh_extent *extent =
		extent_of(wh_index_find(&store->index, item->subqueue), item);
	size_t bitmap_bytes =
		extent != NULL && extent->dropped != NULL ? wh_bitmap_bytes(extent->span) : 0;

	item->extent = (struct wh_extent){ 0 };
	if (extent == NULL)
		return BYTES_PER_ITEM;
	item->salt = wh_index_salt(&store->index, extent->segment);
	item->extent = *extent;
	item->extent.segment = NULL;
	if (bitmap_bytes > 0)
		item->extent.dropped = memcpy(wh_heap_alloc(store->heap, bitmap_bytes),
					      extent->dropped, bitmap_bytes);
	return BYTES_PER_ITEM + item->bytes + bitmap_bytes;
}

static void take_measure(struct wh_store *store, const struct wh_batch_item *item)
{
	struct wh_index_subqueue *subqueue = wh_index_find(&store->index, item->subqueue);
	struct wh_extent *extent = extent_of(subqueue, item);
	uint64_t estimate = wh_extent_live_bytes(&item->extent);

	store->compactor.measured_bytes += item->bytes;
	store->compactor.found_dead_bytes += estimate - WH_MIN(estimate, item->live_bytes);
	/* If more messages have gone meanwhile, a later pass measures the record again. */
	if (extent != NULL && extent->live == item->extent.live)
		wh_extent_measure(&store->index, subqueue, extent, item->live_bytes);
}

static void take_outcome(struct wh_store *store, const struct wh_batch_item *item)
{
	struct wh_compactor *self = &store->compactor;
	struct wh_store_segment *segment =
		wh_idmap_get(&store->index.segments_by_number, item->segment);

	if (item->extent.live == 0 || item->is_missing || segment == NULL)
		return;
	if (item->is_damaged) {
		segment->retry_us = WH_NEVER;
		wh_store_report_damage(store,
				       (struct wh_wal_position){ item->segment, item->offset },
				       "a record fails its checksum");
	} else if (item->purpose == WH_TO_MEASURE) {
		take_measure(store, item);
	} else if (segment->compact_pass == self->pass) {
		self->remaining_bytes -=
			WH_MIN(self->remaining_bytes, wh_extent_live_bytes(&item->extent));
	}
}

static void on_rewritten(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, compactor.step.request);
	struct wh_compactor *self = &store->compactor;
	struct wh_block *block = self->step.block;

	for (struct wh_batch_item *item = &self->batch.items[self->next_item];
	     item < self->step.end; item++) {
		if (item < self->step.next)
			take_outcome(store, item);
		wh_heap_free(store->heap, item->extent.dropped);
	}
	self->next_item = (size_t)(self->step.next - self->batch.items);
	self->state = WH_COMPACTOR_COPYING;
	if (block == NULL)
		return;
	self->copied_bytes += block->head->bytes - self->step_began_bytes;
	if (wh_block_records(block->head).size == 0) {
		wh_list_remove(&block->link);
		wh_heap_free(store->heap, block);
	}
}

/* Lends the next items, and a block for their messages, to a thread of the disk. */
static void start_step(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;
	struct wh_rewrite *step = &self->step;
	const struct wh_batch_item *end = self->batch.items + self->batch.count;
	wh_disk_request_fn *compute = self->large != NULL ? wh_rewrite_large : wh_rewrite_items;
	size_t bytes = 0;

	*step = (struct wh_rewrite){ .next = &self->batch.items[self->next_item],
				     .block = self->large };
	for (step->end = step->next;
	     step->end < end &&
	     (bytes < BLOCKS_PER_STEP * block_bytes(store) || step->end->purpose == WH_TO_MERGE);
	     step->end++)
		bytes += lend_item(store, step->end);
	if (self->large != NULL)
		wh_list_append(&self->blocks, &self->large->link);
	else if ((bytes = wh_rewrite_room(step)) > 0)
		step->block = room_for(store, bytes);
	self->large = NULL;
	self->step_began_bytes = step->block != NULL ? step->block->head->bytes : 0;
	self->state = WH_COMPACTOR_REWRITING;
	wh_store_compute(store, &step->request, compute, on_rewritten);
}

static bool has_unwritten_blocks(const struct wh_store *store)
{
	return !wh_list_empty(&store->writer.rewrites) || store->writer.rewrites_writing > 0;
}

static void submit_blocks(struct wh_store *store)
{
	wh_list_splice(&store->writer.rewrites, &store->compactor.blocks);
	store->compactor.copied_bytes = 0;
}

/* The writer gets a few blocks at a time, so that confirms do not wait behind a long write. */
static bool may_copy(struct wh_store *store)
{
	if (store->compactor.copied_bytes < BLOCKS_PER_WRITE * block_bytes(store))
		return true;
	if (has_unwritten_blocks(store))
		return false;
	submit_blocks(store);
	return true;
}

static void free_batch(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;

	wh_heap_free(store->heap, self->large);
	self->large = NULL;
	self->next_item = 0;
	wh_batch_free(store, &self->batch);
}

static bool copy(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;

	if (!may_copy(store))
		return false;
	if (self->next_item < self->batch.count) {
		start_step(store);
		return true;
	}
	free_batch(store);
	wh_batch_begin(store, &self->batch);
	self->state = WH_COMPACTOR_PLANNING;
	return true;
}

static void end_pass(struct wh_store *store)
{
	free_batch(store);
	submit_blocks(store);
	store->compactor.state = WH_COMPACTOR_SYNCING;
}

static void close_batch(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;
	struct wh_batch *batch = &self->batch;

	if (batch->count == 0) {
		end_pass(store);
	} else if (batch->count > 1 || batch->bytes <= WH_RECORD_BYTES_USUAL) {
		wh_batch_close(store, batch, NULL);
		self->state = WH_COMPACTOR_READING;
	} else if (wh_budget_has_room(store->budget, batch->bytes)) {
		self->large = wh_block_create(store->heap, wh_store_role(store), batch->bytes);
		wh_batch_close(store, batch, wh_block_end(self->large));
		self->state = WH_COMPACTOR_READING;
	} else {
		wh_index_segment(&store->index, batch->items->segment)->retry_us =
			wh_store_now_us(store) + WH_STORE_RETRY_US;
		batch->count = batch->bytes = 0;
	}
}

static void finish(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;
	uint64_t now_us = wh_store_now_us(store);

	self->state = WH_COMPACTOR_IDLE;
	self->merges = store->writer.rewrites_start_segment = false;
	store->writer.is_head_closed |=
		self->gathers &&
		store->writer.head.offset >= wh_segment_dense_bytes(store->settings.segment_bytes);
	self->remaining_bytes = 0;
	self->next_us = now_us + store->index.extent_count / EXTENTS_PER_REST_US;
	if (self->found_dead_bytes < self->measured_bytes / LITTLE_SHARE)
		self->measure_us = now_us + self->measured_bytes / IDLE_MEASURED_BYTES_PER_US;
	store->gc.is_due = true;
}

/* Ends the pass early, and drops its unwritten blocks, on which nothing depends. The next pass is
 * delayed, since the same cause may stop it too. */
static void abandon(struct wh_store *store)
{
	wh_store_free_blocks(store, &store->compactor.blocks);
	wh_store_free_blocks(store, &store->writer.rewrites);
	end_pass(store);
	store->compactor.retry_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
}

bool wh_compactor_advance(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;

	if (self->state == WH_COMPACTOR_IDLE || self->state == WH_COMPACTOR_REWRITING)
		return false;
	if (self->batch.reads == 0 &&
	    (store->state != WH_STORE_OPEN || wh_store_writer_refuses_rewrites(store)))
		abandon(store);
	switch (self->state) {
	case WH_COMPACTOR_PLANNING:
		if (wh_compactor_plan_advance(store))
			close_batch(store);
		return true;
	case WH_COMPACTOR_READING:
		if (!wh_batch_read(store, &self->batch))
			return false;
		self->state = WH_COMPACTOR_COPYING;
		return true;
	case WH_COMPACTOR_COPYING:
		return copy(store);
	default:
		if (has_unwritten_blocks(store))
			return false;
		finish(store);
		return true;
	}
}
