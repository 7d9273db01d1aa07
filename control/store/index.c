/* Applies the records of the WAL and of the checkpoint to the index. */
#include "control/store/index.h"

#include "dataplane/ipc/tenant.h"

/* These are far beyond any real sequence number or store id, and far from overflow. */
#define SEQ_MAX (UINT64_C(1) << 62)
#define STORE_ID_MAX (UINT64_C(1) << 54)

#define LONG_RANGE 64

void wh_index_init(struct wh_index *index, struct wh_heap *heap)
{
	*index = (struct wh_index){ .heap = heap };
	wh_list_init(&index->segments);
	wh_list_init(&index->subqueues);
	wh_list_init(&index->definitions);
	wh_list_init(&index->notes);
}

void wh_index_move(struct wh_index *to, struct wh_index *from)
{
	*to = *from;
	wh_list_init(&to->segments);
	wh_list_init(&to->subqueues);
	wh_list_init(&to->definitions);
	wh_list_init(&to->notes);
	wh_list_splice(&to->segments, &from->segments);
	wh_list_splice(&to->subqueues, &from->subqueues);
	wh_list_splice(&to->definitions, &from->definitions);
	wh_list_splice(&to->notes, &from->notes);
	wh_index_init(from, to->heap);
}

void wh_index_unlink(struct wh_index *index, struct wh_list *link)
{
	for (unsigned cursor = 0; cursor < WH_CURSORS; cursor++) {
		if (index->cursors[cursor] == link)
			index->cursors[cursor] = link->next;
	}
	wh_list_remove(link);
}

struct wh_store_segment *wh_index_segment(struct wh_index *index, uint64_t number)
{
	struct wh_store_segment *segment = wh_idmap_get(&index->segments_by_number, number);

	if (segment != NULL)
		return segment;
	segment = wh_heap_alloc(index->heap, sizeof(*segment));
	*segment = (struct wh_store_segment){ .number = number };
	wh_list_append(&index->segments, &segment->link);
	wh_idmap_put(&index->segments_by_number, index->heap, number, segment);
	index->checkpoint_bytes += sizeof(struct wh_segment_record);
	return segment;
}

void wh_index_remove_segment(struct wh_index *index, struct wh_store_segment *segment)
{
	wh_index_unlink(index, &segment->link);
	index->checkpoint_bytes -= sizeof(struct wh_segment_record);
	wh_idmap_remove(&index->segments_by_number, index->heap, segment->number);
	wh_heap_free(index->heap, segment);
}

static struct wh_index_subqueue *create_subqueue(struct wh_index *index, uint64_t id)
{
	struct wh_index_subqueue *subqueue = wh_heap_alloc(index->heap, sizeof(*subqueue));

	*subqueue = (struct wh_index_subqueue){ .id = id, .generation = index->generation };
	index->checkpoint_bytes += sizeof(struct wh_subqueue_record);
	index->stream_count += wh_subqueue_is(id, WH_SUBQUEUE_STREAM);
	wh_list_append(&index->subqueues, &subqueue->link);
	wh_idmap_put(&index->subqueues_by_id, index->heap, id, subqueue);
	index->last_store_id = WH_MAX(index->last_store_id, wh_subqueue_store_id(id));
	return subqueue;
}

static void remove_subqueue(struct wh_index *index, struct wh_index_subqueue *subqueue)
{
	wh_extents_drop(index, subqueue, 0, UINT64_MAX, SIZE_MAX);
	wh_index_unlink(index, &subqueue->link);
	index->checkpoint_bytes -= sizeof(struct wh_subqueue_record);
	index->stream_count -= wh_subqueue_is(subqueue->id, WH_SUBQUEUE_STREAM);
	wh_idmap_remove(&index->subqueues_by_id, index->heap, subqueue->id);
	wh_heap_free(index->heap, subqueue);
}

/* Before a change, saves the state that a checkpoint in progress has to record. */
static void save_for_checkpoint(const struct wh_index *index, struct wh_index_subqueue *subqueue)
{
	if (subqueue->generation == index->generation)
		return;
	subqueue->generation = index->generation;
	subqueue->before.next_seq = subqueue->next_seq;
	subqueue->before.persistent = subqueue->persistent;
}

/* A definition takes a DEFINE record, and perhaps a CONSUMED. */
static size_t checkpoint_bytes_of(const struct wh_index_definition *definition)
{
	return sizeof(struct wh_define_record) + sizeof(struct wh_record) +
	       wh_align_up(definition->text.size, WH_RECORD_ALIGNMENT);
}

static void remove_definition(struct wh_index *index, struct wh_index_definition *definition)
{
	wh_notes_free(index, definition);
	wh_index_unlink(index, &definition->link);
	index->checkpoint_bytes -= checkpoint_bytes_of(definition);
	wh_idmap_remove(&index->definitions_by_id, index->heap, definition->store_id);
	wh_heap_free(index->heap, definition);
}

void wh_index_free(struct wh_index *index)
{
	WH_LIST_FOR_EACH(link, &index->subqueues)
		remove_subqueue(index, WH_CONTAINER_OF(link, struct wh_index_subqueue, link));
	WH_LIST_FOR_EACH(link, &index->definitions)
		remove_definition(index, WH_CONTAINER_OF(link, struct wh_index_definition, link));
	WH_LIST_FOR_EACH(link, &index->segments)
		wh_index_remove_segment(index,
					WH_CONTAINER_OF(link, struct wh_store_segment, link));
}

static void clear_consumed(struct wh_index *index)
{
	WH_LIST_FOR_EACH(link, &index->definitions)
		WH_CONTAINER_OF(link, struct wh_index_definition, link)->consumed = false;
}

void wh_index_reopen(struct wh_index *index)
{
	WH_LIST_FOR_EACH(link, &index->subqueues) {
		struct wh_index_subqueue *subqueue =
			WH_CONTAINER_OF(link, struct wh_index_subqueue, link);
		const struct wh_index_definition *queue =
			wh_idmap_get(&index->definitions_by_id, wh_subqueue_store_id(subqueue->id));

		if (queue == NULL || wh_subqueue_is_swap(subqueue->id)) {
			remove_subqueue(index, subqueue);
			continue;
		}
		if (queue->consumed)
			subqueue->delivered_end = subqueue->next_seq;
		wh_extents_drop_transient(index, subqueue);
	}
	WH_LIST_FOR_EACH(link, &index->definitions)
		wh_notes_drop_orphans(index,
				      WH_CONTAINER_OF(link, struct wh_index_definition, link));
	clear_consumed(index);
}

void wh_index_add_block(struct wh_index *index, const struct wh_block_head *block)
{
	struct wh_store_segment *segment = wh_index_segment(index, block->at.segment);

	index->end =
		(struct wh_wal_position){ block->at.segment,
					  block->at.offset + wh_block_footprint(block->bytes) };
	segment->used_bytes = index->end.offset;
	segment->is_salted = wh_block_salt(block) != 0;
}

static bool is_store_id(uint64_t id)
{
	return id > 0 && id < STORE_ID_MAX;
}

static bool is_valid_span(uint64_t first, uint32_t span, uint32_t count)
{
	return first > 0 && first < SEQ_MAX && count > 0 && count <= span &&
	       span <= WH_RECORD_SPAN_MAX;
}

static bool fits_without_overlap(const struct wh_index_subqueue *subqueue,
				 const struct wh_extent *extent)
{
	if (extent->first >= subqueue->next_seq)
		return true;

	const struct wh_extent *next = wh_extent_seek(subqueue, extent->first);

	return (extent->flags & WH_HAS_PERSISTENT) == 0 &&
	       wh_extent_end(extent) <= (next != NULL ? next->first : subqueue->next_seq);
}

static bool apply_messages(struct wh_index *index, const struct wh_block_head *block,
			   const struct wh_messages_record *record)
{
	struct wh_index_subqueue *subqueue = wh_index_find(index, record->head.key);
	struct wh_extent extent = {
		.first = record->first,
		.segment = wh_index_segment(index, block->at.segment),
		.offset = (uint32_t)(block->at.offset +
				     (uint64_t)((const uint8_t *)record - (const uint8_t *)block)),
		.bytes = record->head.bytes,
		.span = record->span,
		.count = record->count,
		.live = record->count,
		.flags = (uint8_t)(record->head.flags |
				   (record->persistent.count < record->count ? WH_HAS_TRANSIENT
									     : 0)),
	};

	if (!is_valid_span(record->first, record->span, record->count) ||
	    !is_store_id(wh_subqueue_store_id(record->head.key)))
		return false;
	extent.segment->has_compacted |= record->head.type == WH_RECORD_COMPACTED;
	if (record->head.type == WH_RECORD_COMPACTED)
		return subqueue == NULL || wh_extents_replace(index, subqueue, extent);
	if (record->count != record->span ||
	    (subqueue != NULL && !fits_without_overlap(subqueue, &extent)))
		return false;
	if (subqueue == NULL)
		subqueue = create_subqueue(index, record->head.key);
	save_for_checkpoint(index, subqueue);
	wh_extent_insert(index, subqueue, extent);
	wh_totals_add(&subqueue->persistent, record->persistent);
	subqueue->next_seq = WH_MAX(subqueue->next_seq, wh_extent_end(&extent));
	return true;
}

static bool apply_ack(struct wh_index *index, const struct wh_ack_record *record)
{
	struct wh_index_subqueue *subqueue = wh_index_find(index, record->head.key);
	size_t count = (record->head.bytes - sizeof(*record)) / sizeof(record->ranges[0]);

	for (size_t at = 0; at < count; at++) {
		if (record->ranges[at].first >= SEQ_MAX || record->ranges[at].count >= SEQ_MAX ||
		    record->ranges[at].count == 0)
			return false;
	}
	if (subqueue == NULL)
		return true;
	for (const struct wh_seq_range *range = record->ranges; range < record->ranges + count;
	     range++)
		wh_extents_drop(index, subqueue, range->first, range->first + range->count,
				SIZE_MAX);
	save_for_checkpoint(index, subqueue);
	wh_totals_subtract(&subqueue->persistent, record->persistent);
	subqueue->delivered_end = WH_MAX(subqueue->delivered_end, record->delivered_end);
	return true;
}

bool wh_index_drop_ahead(struct wh_index *index, const struct wh_record *record, size_t extents_max)
{
	if (record->type != WH_RECORD_ACK && record->type != WH_RECORD_DELETE_QUEUE)
		return true;

	const struct wh_ack_record *ack = (const void *)record;
	struct wh_index_subqueue *subqueue = wh_index_find(index, record->key);
	size_t before = index->extent_count;

	if (subqueue == NULL)
		return true;
	if (record->type == WH_RECORD_DELETE_QUEUE)
		return wh_extents_drop(index, subqueue, 0, UINT64_MAX, extents_max) < extents_max;
	for (size_t at = 0; at < (record->bytes - sizeof(*ack)) / sizeof(ack->ranges[0]); at++) {
		struct wh_seq_range range = ack->ranges[at];

		/* One more, since the range's first extent may be dropped only in part. */
		if (range.count > LONG_RANGE)
			wh_extents_drop(index, subqueue, range.first, range.first + range.count,
					extents_max + 1);
		if (before - index->extent_count >= extents_max)
			return false;
	}
	return true;
}

static bool apply_define(struct wh_index *index, const struct wh_define_record *record)
{
	uint64_t id = record->head.key;

	if (!is_store_id(id) || record->text_bytes > record->head.bytes - sizeof(*record) ||
	    wh_idmap_get(&index->definitions_by_id, id) != NULL)
		return false;

	uint32_t account = wh_charge_tenant(index->heap, 0, WH_FOR_METADATA);
	struct wh_index_definition *definition =
		wh_heap_alloc(index->heap, sizeof(*definition) + record->text_bytes);

	*definition =
		(struct wh_index_definition){ id, false, index->generation,
					      wh_bytes_of(definition + 1, record->text_bytes) };
	memcpy(definition + 1, record->text, record->text_bytes);
	index->checkpoint_bytes += checkpoint_bytes_of(definition);
	wh_list_append(&index->definitions, &definition->link);
	wh_idmap_put(&index->definitions_by_id, index->heap, id, definition);
	wh_heap_charge(index->heap, account);
	index->last_store_id = WH_MAX(index->last_store_id, id);
	return true;
}

static bool apply_subqueue(struct wh_index *index, const struct wh_subqueue_record *record)
{
	if (!is_store_id(wh_subqueue_store_id(record->head.key)) || record->next_seq >= SEQ_MAX ||
	    wh_index_find(index, record->head.key) != NULL)
		return false;

	struct wh_index_subqueue *subqueue = create_subqueue(index, record->head.key);

	subqueue->persistent = record->persistent;
	subqueue->delivered_end = record->delivered_end;
	subqueue->next_seq = record->next_seq;
	return true;
}

static bool apply_extent(struct wh_index *index, const struct wh_extent_record *record)
{
	struct wh_index_subqueue *subqueue = wh_index_find(index, record->head.key);
	size_t bitmap_bytes = record->head.bytes - sizeof(*record);
	struct wh_extent extent = {
		.first = record->first,
		.segment = wh_idmap_get(&index->segments_by_number, record->at.segment),
		.offset = (uint32_t)record->at.offset,
		.bytes = (uint32_t)record->record_bytes,
		.span = record->span,
		.count = record->count,
		.live = record->span,
		.flags = (uint8_t)record->head.flags,
	};

	if (subqueue == NULL || extent.segment == NULL ||
	    !is_valid_span(extent.first, extent.span, extent.count) ||
	    wh_extent_end(&extent) > subqueue->next_seq ||
	    wh_extent_seek(subqueue, extent.first) != NULL || !wh_extent_is_plausible(record) ||
	    (uint64_t)extent.offset + extent.bytes > extent.segment->used_bytes ||
	    (bitmap_bytes != 0 && bitmap_bytes != wh_bitmap_bytes(extent.span)))
		return false;
	if (bitmap_bytes > 0)
		extent.live -= wh_bitmap_count(record->dropped, extent.span);
	if (extent.live == 0 || extent.live > extent.count)
		return false;
	if (bitmap_bytes > 0)
		extent.dropped = memcpy(wh_heap_alloc(index->heap, bitmap_bytes), record->dropped,
					bitmap_bytes);
	wh_extent_insert(index, subqueue, extent);
	return true;
}

static bool apply_from_checkpoint(struct wh_index *index, const struct wh_record *record)
{
	const struct wh_segment_record *segment = (const void *)record;

	switch (record->type) {
	case WH_RECORD_SEGMENT:
		if (record->key == 0 || segment->used_bytes > 2 * WH_BLOCK_BYTES_MAX ||
		    segment->used_bytes % WH_DISK_ALIGNMENT != 0)
			return false;
		wh_index_segment(index, record->key)->used_bytes = segment->used_bytes;
		wh_index_segment(index, record->key)->is_salted =
			(record->flags & WH_IS_SALTED) != 0;
		return true;
	case WH_RECORD_SUBQUEUE:
		return apply_subqueue(index, (const void *)record);
	case WH_RECORD_EXTENT:
		return apply_extent(index, (const void *)record);
	case WH_RECORD_END:
		if (record->key >= STORE_ID_MAX)
			return false;
		index->last_store_id = WH_MAX(index->last_store_id, record->key);
		return true;
	default:
		return false;
	}
}

static bool apply_from_wal(struct wh_index *index, const struct wh_block_head *block,
			   const struct wh_record *record)
{
	void *found;

	switch (record->type) {
	case WH_RECORD_MESSAGES:
	case WH_RECORD_COMPACTED:
		return apply_messages(index, block, (const void *)record);
	case WH_RECORD_ACK:
		return apply_ack(index, (const void *)record);
	case WH_RECORD_DELETE_QUEUE:
		found = wh_index_find(index, record->key);
		if (found != NULL)
			remove_subqueue(index, found);
		return true;
	case WH_RECORD_UNDEFINE:
		found = wh_idmap_get(&index->definitions_by_id, record->key);
		if (found != NULL)
			remove_definition(index, found);
		return true;
	case WH_RECORD_OPENED:
		wh_index_reopen(index);
		return true;
	case WH_RECORD_STOPPED:
		clear_consumed(index);
		return true;
	default:
		return false;
	}
}

bool wh_index_apply(struct wh_index *index, const struct wh_block_head *block,
		    const struct wh_record *record)
{
	if (record->type == WH_RECORD_DEFINE)
		return apply_define(index, (const void *)record);
	if (record->type == WH_RECORD_NOTE || record->type == WH_RECORD_FORGET)
		return wh_notes_apply(index, record);
	if (record->type == WH_RECORD_CONSUMED) {
		struct wh_index_definition *queue =
			wh_idmap_get(&index->definitions_by_id, record->key);

		if (queue != NULL)
			queue->consumed = true;
		return true;
	}
	return block->at.segment == 0 ? apply_from_checkpoint(index, record)
				      : apply_from_wal(index, block, record);
}
