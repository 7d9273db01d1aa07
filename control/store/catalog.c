#include "control/store/extents.h"
#include "dataplane/ipc/tenant.h"

/* Far beyond any real key or message number, and far from wrapping. */
#define NUMBER_MAX (UINT64_C(1) << 62)
#define QUEUE_KEY_MAX (UINT64_C(1) << 54)

#define LONG_RUN 64

void wh_catalog_init(struct wh_catalog *catalog, struct wh_heap *heap)
{
	*catalog = (struct wh_catalog){ .heap = heap };
	wh_list_init(&catalog->files);
	wh_list_init(&catalog->subqueues);
	wh_list_init(&catalog->definitions);
}

static void unlink_item(struct wh_catalog *catalog, struct wh_list *link)
{
	for (unsigned walker = 0; walker < WH_WALKERS; walker++) {
		if (catalog->cursors[walker] == link)
			catalog->cursors[walker] = link->next;
	}
	wh_list_remove(link);
}

struct wh_log_file *wh_catalog_file(struct wh_catalog *catalog, uint64_t number)
{
	struct wh_log_file *file = wh_idmap_get(&catalog->files_by_number, number);

	if (file != NULL)
		return file;
	file = wh_heap_alloc(catalog->heap, sizeof(*file));
	*file = (struct wh_log_file){ .number = number };
	wh_list_append(&catalog->files, &file->link);
	wh_idmap_put(&catalog->files_by_number, catalog->heap, number, file);
	catalog->checkpoint_bytes += sizeof(struct wh_file_record);
	return file;
}

void wh_catalog_forget_file(struct wh_catalog *catalog, struct wh_log_file *file)
{
	unlink_item(catalog, &file->link);
	catalog->checkpoint_bytes -= sizeof(struct wh_file_record);
	wh_idmap_remove(&catalog->files_by_number, catalog->heap, file->number);
	wh_heap_free(catalog->heap, file);
}

static struct wh_subqueue *create_subqueue(struct wh_catalog *catalog, uint64_t key)
{
	struct wh_subqueue *subqueue = wh_heap_alloc(catalog->heap, sizeof(*subqueue));

	*subqueue = (struct wh_subqueue){ .key = key, .epoch = catalog->epoch };
	catalog->checkpoint_bytes += sizeof(struct wh_subqueue_record);
	wh_list_append(&catalog->subqueues, &subqueue->link);
	wh_idmap_put(&catalog->subqueues_by_key, catalog->heap, key, subqueue);
	catalog->last_key = WH_MAX(catalog->last_key, wh_subqueue_queue_key(key));
	return subqueue;
}

static void discard(struct wh_catalog *catalog, struct wh_subqueue *subqueue)
{
	wh_subqueue_drop(catalog, subqueue, 0, UINT64_MAX, SIZE_MAX);
	unlink_item(catalog, &subqueue->link);
	catalog->checkpoint_bytes -= sizeof(struct wh_subqueue_record);
	wh_idmap_remove(&catalog->subqueues_by_key, catalog->heap, subqueue->key);
	wh_heap_free(catalog->heap, subqueue);
}

/* For a checkpoint that is under way, and has yet to reach the lane. */
static void preserve(const struct wh_catalog *catalog, struct wh_subqueue *subqueue)
{
	if (subqueue->epoch == catalog->epoch)
		return;
	subqueue->epoch = catalog->epoch;
	subqueue->before.next_number = subqueue->next_number;
	subqueue->before.persistent = subqueue->persistent;
}

/* Its DEFINE and a TAKEN. */
static size_t checkpoint_bytes_of(const struct wh_definition *definition)
{
	return sizeof(struct wh_define_record) + sizeof(struct wh_record) +
	       wh_align_up(definition->text.size, WH_RECORD_ALIGNMENT);
}

static void forget(struct wh_catalog *catalog, struct wh_definition *definition)
{
	unlink_item(catalog, &definition->link);
	catalog->checkpoint_bytes -= checkpoint_bytes_of(definition);
	wh_idmap_remove(&catalog->definitions_by_key, catalog->heap, definition->key);
	wh_heap_free(catalog->heap, definition);
}

void wh_catalog_free(struct wh_catalog *catalog)
{
	WH_LIST_FOR_EACH(link, &catalog->subqueues)
		discard(catalog, WH_CONTAINER_OF(link, struct wh_subqueue, link));
	WH_LIST_FOR_EACH(link, &catalog->definitions)
		forget(catalog, WH_CONTAINER_OF(link, struct wh_definition, link));
	WH_LIST_FOR_EACH(link, &catalog->files)
		wh_catalog_forget_file(catalog, WH_CONTAINER_OF(link, struct wh_log_file, link));
}

static void untake_all(struct wh_catalog *catalog)
{
	WH_LIST_FOR_EACH(link, &catalog->definitions)
		WH_CONTAINER_OF(link, struct wh_definition, link)->taken = false;
}

void wh_catalog_reopen(struct wh_catalog *catalog)
{
	WH_LIST_FOR_EACH(link, &catalog->subqueues) {
		struct wh_subqueue *subqueue = WH_CONTAINER_OF(link, struct wh_subqueue, link);
		const struct wh_definition *queue = wh_idmap_get(
			&catalog->definitions_by_key, wh_subqueue_queue_key(subqueue->key));

		if (queue == NULL || wh_subqueue_is_swap(subqueue->key)) {
			discard(catalog, subqueue);
			continue;
		}
		if (queue->taken)
			subqueue->delivered_end = subqueue->next_number;
		wh_subqueue_void_transient(catalog, subqueue);
	}
	untake_all(catalog);
}

void wh_catalog_add_block(struct wh_catalog *catalog, const struct wh_block_head *block)
{
	catalog->end =
		(struct wh_log_position){ block->at.file,
					  block->at.offset + wh_block_footprint(block->bytes) };
	wh_catalog_file(catalog, block->at.file)->used_bytes = catalog->end.offset;
}

static bool is_queue_key(uint64_t key)
{
	return key > 0 && key < QUEUE_KEY_MAX;
}

static bool is_span(uint64_t first, uint32_t span, uint32_t count)
{
	return first > 0 && first < NUMBER_MAX && count > 0 && count <= span &&
	       span <= WH_RECORD_SPAN_MAX;
}

static bool has_place(const struct wh_subqueue *subqueue, const struct wh_extent *extent)
{
	if (extent->first >= subqueue->next_number)
		return true;

	const struct wh_extent *next = wh_subqueue_seek(subqueue, extent->first);

	return (extent->flags & WH_HAS_PERSISTENT) == 0 &&
	       wh_extent_end(extent) <= (next != NULL ? next->first : subqueue->next_number);
}

static bool apply_messages(struct wh_catalog *catalog, const struct wh_block_head *block,
			   const struct wh_messages_record *record)
{
	struct wh_subqueue *subqueue = wh_idmap_get(&catalog->subqueues_by_key, record->head.key);
	struct wh_extent extent = {
		.first = record->first,
		.file = wh_catalog_file(catalog, block->at.file),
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

	if (!is_span(record->first, record->span, record->count) ||
	    !is_queue_key(wh_subqueue_queue_key(record->head.key)))
		return false;
	extent.file->has_rewrites |= record->head.type == WH_RECORD_REWRITTEN;
	if (record->head.type == WH_RECORD_REWRITTEN)
		return subqueue == NULL || wh_subqueue_replace(catalog, subqueue, extent);
	if (record->count != record->span || (subqueue != NULL && !has_place(subqueue, &extent)))
		return false;
	if (subqueue == NULL)
		subqueue = create_subqueue(catalog, record->head.key);
	preserve(catalog, subqueue);
	wh_subqueue_insert(catalog, subqueue, extent);
	wh_tally_add(&subqueue->persistent, record->persistent);
	subqueue->next_number = WH_MAX(subqueue->next_number, wh_extent_end(&extent));
	return true;
}

static bool apply_drops(struct wh_catalog *catalog, const struct wh_drops_record *record)
{
	struct wh_subqueue *subqueue = wh_idmap_get(&catalog->subqueues_by_key, record->head.key);
	size_t count = (record->head.bytes - sizeof(*record)) / sizeof(record->runs[0]);

	for (size_t at = 0; at < count; at++) {
		if (record->runs[at].first >= NUMBER_MAX || record->runs[at].count >= NUMBER_MAX ||
		    record->runs[at].count == 0)
			return false;
	}
	if (subqueue == NULL)
		return true;
	for (const struct wh_number_run *run = record->runs; run < record->runs + count; run++)
		wh_subqueue_drop(catalog, subqueue, run->first, run->first + run->count, SIZE_MAX);
	preserve(catalog, subqueue);
	wh_tally_subtract(&subqueue->persistent, record->persistent);
	subqueue->delivered_end = WH_MAX(subqueue->delivered_end, record->delivered_end);
	return true;
}

bool wh_catalog_drop_ahead(struct wh_catalog *catalog, const struct wh_record *record,
			   size_t extents_max)
{
	if (record->type != WH_RECORD_DROPS && record->type != WH_RECORD_DISCARD)
		return true;

	const struct wh_drops_record *drops = (const void *)record;
	struct wh_subqueue *subqueue = wh_idmap_get(&catalog->subqueues_by_key, record->key);
	size_t before = catalog->extent_count;

	if (subqueue == NULL)
		return true;
	if (record->type == WH_RECORD_DISCARD)
		return wh_subqueue_drop(catalog, subqueue, 0, UINT64_MAX, extents_max) <
		       extents_max;
	for (size_t at = 0; at < (record->bytes - sizeof(*drops)) / sizeof(drops->runs[0]); at++) {
		struct wh_number_run run = drops->runs[at];

		/* The first extent that it meets may stay. */
		if (run.count > LONG_RUN)
			wh_subqueue_drop(catalog, subqueue, run.first, run.first + run.count,
					 extents_max + 1);
		if (before - catalog->extent_count >= extents_max)
			return false;
	}
	return true;
}

static bool apply_define(struct wh_catalog *catalog, const struct wh_define_record *record)
{
	uint64_t key = record->head.key;

	if (!is_queue_key(key) || record->text_bytes > record->head.bytes - sizeof(*record) ||
	    wh_idmap_get(&catalog->definitions_by_key, key) != NULL)
		return false;

	uint32_t account = wh_charge_tenant(catalog->heap, 0, WH_FOR_RECORDS);
	struct wh_definition *definition =
		wh_heap_alloc(catalog->heap, sizeof(*definition) + record->text_bytes);

	*definition = (struct wh_definition){ key, false, catalog->epoch,
					      wh_bytes_of(definition + 1, record->text_bytes) };
	memcpy(definition + 1, record->text, record->text_bytes);
	catalog->checkpoint_bytes += checkpoint_bytes_of(definition);
	wh_list_append(&catalog->definitions, &definition->link);
	wh_idmap_put(&catalog->definitions_by_key, catalog->heap, key, definition);
	wh_heap_charge(catalog->heap, account);
	catalog->last_key = WH_MAX(catalog->last_key, key);
	return true;
}

static bool apply_subqueue(struct wh_catalog *catalog, const struct wh_subqueue_record *record)
{
	if (!is_queue_key(wh_subqueue_queue_key(record->head.key)) ||
	    record->next_number >= NUMBER_MAX ||
	    wh_idmap_get(&catalog->subqueues_by_key, record->head.key) != NULL)
		return false;

	struct wh_subqueue *subqueue = create_subqueue(catalog, record->head.key);

	subqueue->persistent = record->persistent;
	subqueue->delivered_end = record->delivered_end;
	subqueue->next_number = record->next_number;
	return true;
}

static bool apply_extent(struct wh_catalog *catalog, const struct wh_extent_record *record)
{
	struct wh_subqueue *subqueue = wh_idmap_get(&catalog->subqueues_by_key, record->head.key);
	size_t bitmap_bytes = record->head.bytes - sizeof(*record);
	struct wh_extent extent = {
		.first = record->first,
		.file = wh_idmap_get(&catalog->files_by_number, record->at.file),
		.offset = (uint32_t)record->at.offset,
		.bytes = (uint32_t)record->record_bytes,
		.span = record->span,
		.count = record->count,
		.live = record->span,
		.flags = (uint8_t)record->head.flags,
	};

	if (subqueue == NULL || extent.file == NULL ||
	    !is_span(extent.first, extent.span, extent.count) ||
	    wh_extent_end(&extent) > subqueue->next_number ||
	    wh_subqueue_seek(subqueue, extent.first) != NULL ||
	    !wh_extent_place_is_possible(record) ||
	    (uint64_t)extent.offset + extent.bytes > extent.file->used_bytes ||
	    (bitmap_bytes != 0 && bitmap_bytes != wh_bitmap_bytes(extent.span)))
		return false;
	if (bitmap_bytes > 0)
		extent.live -= wh_bitmap_count(record->dropped, extent.span);
	if (extent.live == 0 || extent.live > extent.count)
		return false;
	if (bitmap_bytes > 0)
		extent.dropped = memcpy(wh_heap_alloc(catalog->heap, bitmap_bytes), record->dropped,
					bitmap_bytes);
	wh_subqueue_insert(catalog, subqueue, extent);
	return true;
}

static bool apply_from_checkpoint(struct wh_catalog *catalog, const struct wh_record *record)
{
	const struct wh_file_record *file = (const void *)record;

	switch (record->type) {
	case WH_RECORD_FILE:
		if (record->key == 0 || file->used_bytes > 2 * WH_BLOCK_BYTES_MAX ||
		    file->used_bytes % WH_DISK_ALIGNMENT != 0)
			return false;
		wh_catalog_file(catalog, record->key)->used_bytes = file->used_bytes;
		return true;
	case WH_RECORD_SUBQUEUE:
		return apply_subqueue(catalog, (const void *)record);
	case WH_RECORD_EXTENT:
		return apply_extent(catalog, (const void *)record);
	case WH_RECORD_END:
		if (record->key >= QUEUE_KEY_MAX)
			return false;
		catalog->last_key = WH_MAX(catalog->last_key, record->key);
		return true;
	default:
		return false;
	}
}

static bool apply_from_log(struct wh_catalog *catalog, const struct wh_block_head *block,
			   const struct wh_record *record)
{
	void *found;

	switch (record->type) {
	case WH_RECORD_MESSAGES:
	case WH_RECORD_REWRITTEN:
		return apply_messages(catalog, block, (const void *)record);
	case WH_RECORD_DROPS:
		return apply_drops(catalog, (const void *)record);
	case WH_RECORD_DISCARD:
		found = wh_idmap_get(&catalog->subqueues_by_key, record->key);
		if (found != NULL)
			discard(catalog, found);
		return true;
	case WH_RECORD_FORGET:
		found = wh_idmap_get(&catalog->definitions_by_key, record->key);
		if (found != NULL)
			forget(catalog, found);
		return true;
	case WH_RECORD_OPENED:
		wh_catalog_reopen(catalog);
		return true;
	case WH_RECORD_STOPPED:
		untake_all(catalog);
		return true;
	default:
		return false;
	}
}

bool wh_catalog_apply(struct wh_catalog *catalog, const struct wh_block_head *block,
		      const struct wh_record *record)
{
	if (record->type == WH_RECORD_DEFINE)
		return apply_define(catalog, (const void *)record);
	if (record->type == WH_RECORD_TAKEN) {
		struct wh_definition *queue =
			wh_idmap_get(&catalog->definitions_by_key, record->key);

		if (queue != NULL)
			queue->taken = true;
		return true;
	}
	return block->at.file == 0 ? apply_from_checkpoint(catalog, record)
				   : apply_from_log(catalog, block, record);
}
