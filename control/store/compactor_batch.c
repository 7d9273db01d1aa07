/* Reads a batch of records for the compactor, with few large reads. */
#include <stdlib.h>

#include "control/store/private.h"

/* With its read buffers and the new blocks, a batch takes four times its size in memory. */
#define SHARE_OF_MEMORY 64
#define BYTES_MAX (4 * WH_MIB)
#define FOOTPRINT 4
#define BYTES_PER_ITEM (WH_RECORD_BYTES_USUAL / WH_BATCH_ITEMS_MIN)

#define READ_BYTES_MAX (256 * WH_KIB)
#define GAP_BYTES_MAX (16 * WH_KIB) /* a gap this small is cheaper to read than to skip */

/* Owner: the control core, which lends it to a thread of the disk to copy the records out. */
struct read {
	struct wh_store *store;
	struct wh_batch *batch;
	struct wh_store_segment *segment;
	size_t first, end; /* indexes into `by_position` */
	struct wh_disk_piece piece;
	struct wh_disk_request request, copy;
};

void wh_batch_begin(struct wh_store *store, struct wh_batch *batch)
{
	size_t bytes = WH_MIN(store->budget->limit_bytes / SHARE_OF_MEMORY, BYTES_MAX);

	if (bytes < WH_RECORD_BYTES_USUAL || !wh_budget_has_room(store->budget, FOOTPRINT * bytes))
		bytes = WH_RECORD_BYTES_USUAL;
	*batch = (struct wh_batch){ .count_max = bytes / BYTES_PER_ITEM, .bytes_max = bytes };
	batch->items = wh_heap_alloc(store->heap, batch->count_max * sizeof(*batch->items));
}

void wh_batch_add(struct wh_batch *batch, const struct wh_index_subqueue *subqueue,
		  const struct wh_extent *extent, enum wh_batch_purpose purpose)
{
	batch->items[batch->count++] = (struct wh_batch_item){
		subqueue->id,   extent->first, extent->segment->number,
		extent->offset, extent->bytes, .purpose = purpose,
	};
	batch->bytes += wh_align_up(extent->bytes, WH_RECORD_ALIGNMENT);
}

static int by_position(const void *a, const void *b)
{
	const struct wh_batch_item *first = *(void *const *)a, *second = *(void *const *)b;

	if (first->segment != second->segment)
		return first->segment < second->segment ? -1 : 1;
	return (first->offset > second->offset) - (first->offset < second->offset);
}

void wh_batch_close(struct wh_store *store, struct wh_batch *batch, void *memory)
{
	if (memory == NULL)
		memory = batch->memory = wh_heap_alloc(store->heap, batch->bytes);

	uint8_t *data = memory;

	batch->by_position = wh_heap_alloc(store->heap, batch->count * sizeof(void *));
	for (size_t at = 0; at < batch->count; at++) {
		batch->by_position[at] = &batch->items[at];
		batch->items[at].data = data;
		data += wh_align_up(batch->items[at].bytes, WH_RECORD_ALIGNMENT);
	}
	qsort(batch->by_position, batch->count, sizeof(void *), by_position);
}

static uint64_t end_of(const struct wh_batch_item *item)
{
	return (uint64_t)item->offset + item->bytes;
}

/* Whether the read has got all of the item that it asked for. */
static bool has_got(const struct read *read, const struct wh_batch_item *item)
{
	uint64_t start = read->request.offset;

	return read->request.result >= (int64_t)WH_MIN(read->piece.bytes, end_of(item) - start);
}

/* Copies the part of each item that this read covers. */
static void copy_out(struct wh_disk_request *request)
{
	const struct read *read = WH_CONTAINER_OF(request, struct read, copy);
	uint64_t start = read->request.offset;

	for (size_t at = read->first; at < read->end; at++) {
		const struct wh_batch_item *item = read->batch->by_position[at];
		uint64_t from = WH_MAX(start, item->offset);
		uint64_t to = WH_MIN(start + read->piece.bytes, end_of(item));

		if (has_got(read, item))
			memcpy(item->data + (from - item->offset),
			       read->piece.data + (from - start), to - from);
	}
}

static void on_copied(struct wh_disk_request *request)
{
	struct read *read = WH_CONTAINER_OF(request, struct read, copy);

	read->batch->reads--;
	wh_heap_free(read->store->heap, read);
}

static void on_read(struct wh_disk_request *request)
{
	struct read *read = WH_CONTAINER_OF(request, struct read, request);
	struct wh_store *store = read->store;
	struct wh_wal_position at = { read->segment->number, request->offset };
	bool is_complete = true;

	for (size_t item = read->first; item < read->end; item++) {
		if (!has_got(read, read->batch->by_position[item])) {
			read->batch->by_position[item]->is_missing = true;
			is_complete = false;
		}
	}
	if (request->result < 0) {
		wh_store_report_unreadable(store, (struct wh_wal_position){ at.segment },
					   (int)request->result);
		read->segment->retry_us =
			WH_MAX(read->segment->retry_us, wh_store_now_us(store) + WH_STORE_RETRY_US);
	} else if (!is_complete) {
		at.offset += (uint64_t)request->result;
		wh_store_report_damage(store, at, "the file ends too soon");
		read->segment->retry_us = WH_NEVER;
	}
	read->segment->readers--;
	wh_store_compute(store, &read->copy, copy_out, on_copied);
}

/* Advances the batch past the items that one read from `offset` will cover, and returns the read's
 * end offset. That may be within the last item. */
static uint64_t plan_read(struct wh_batch *batch, uint64_t offset)
{
	uint64_t segment = batch->by_position[batch->next]->segment, end = offset;
	uint64_t limit = offset + wh_block_footprint(WH_MIN(batch->bytes_max / WH_BATCH_READS_MAX,
							    READ_BYTES_MAX));

	batch->resume_offset = 0;
	for (; batch->next < batch->count; batch->next++) {
		const struct wh_batch_item *item = batch->by_position[batch->next];

		if (item->segment != segment || item->offset > end + GAP_BYTES_MAX ||
		    item->offset >= limit || end_of(item) < end)
			break;
		if (end_of(item) > limit)
			return batch->resume_offset = limit;
		end = end_of(item);
	}
	return end;
}

static void start_read(struct wh_store *store, struct wh_batch *batch,
		       struct wh_store_segment *segment)
{
	size_t first = batch->next;
	uint64_t offset = WH_MAX(batch->by_position[first]->offset, batch->resume_offset);

	offset -= offset % WH_DISK_ALIGNMENT;

	size_t bytes = wh_block_footprint(plan_read(batch, offset) - offset);
	struct read *read = wh_heap_alloc(store->heap, sizeof(*read) + WH_DISK_ALIGNMENT + bytes);

	*read = (struct read){
		store,
		batch,
		segment,
		first,
		batch->next + (batch->resume_offset != 0),
		{ wh_disk_align(read + 1), bytes },
		{ WH_DISK_READ, .offset = offset, .pieces = &read->piece, .piece_count = 1,
		  .done = on_read },
	};
	segment->readers++;
	batch->reads++;
	wh_store_submit(store, &read->request, segment->number);
}

bool wh_batch_read(struct wh_store *store, struct wh_batch *batch)
{
	while (batch->next < batch->count && batch->reads < WH_BATCH_READS_MAX) {
		struct wh_batch_item *item = batch->by_position[batch->next];
		struct wh_store_segment *segment =
			wh_idmap_get(&store->index.segments_by_number, item->segment);

		if (segment != NULL && wh_store_now_us(store) >= segment->retry_us) {
			start_read(store, batch, segment);
			continue;
		}
		item->is_missing = true;
		batch->resume_offset = 0;
		batch->next++;
	}
	return batch->reads == 0;
}

void wh_batch_free(struct wh_store *store, struct wh_batch *batch)
{
	wh_heap_free(store->heap, batch->items);
	wh_heap_free(store->heap, batch->by_position);
	wh_heap_free(store->heap, batch->memory);
	*batch = (struct wh_batch){ 0 };
}
