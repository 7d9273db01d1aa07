/* Keeps preallocated segments ready, and removes retired ones. Segments are created while the file
 * system has space. After that, a retired one is recycled by renaming it, which takes no block from
 * the file system and frees none for another program to take. It is zeroed before use, or its old
 * records could pass for the rest of a torn write. */
#include "control/store/private.h"

#define ZEROES_BYTES (64 * WH_KIB)

/* One segment holds what two shards can have in flight when the disk fills. */
#define CORES_PER_SEGMENT 2
#define PREALLOC_MAX 12

size_t wh_pool_target(const struct wh_store *store)
{
	size_t cores = wh_ipc_data_cores(store->ipc);

	return WH_MIN(WH_PREALLOC_RESERVED + (cores + CORES_PER_SEGMENT - 1) / CORES_PER_SEGMENT,
		      PREALLOC_MAX);
}

static bool is_complete(const struct wh_store *store)
{
	return store->pool.prealloc_count >= wh_pool_target(store);
}

bool wh_pool_is_short(const struct wh_store *store)
{
	const struct wh_segment_pool *self = &store->pool;
	bool is_creating = self->preparing != NULL && self->recycled_number == 0;

	return !is_complete(store) &&
	       (self->error != 0 ||
		(!is_creating && !wh_space_has(store, store->settings.segment_bytes)));
}

static struct wh_store_segment *segment_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_store_segment, link);
}

static struct wh_store_segment *new_segment(struct wh_store *store, uint64_t number,
					    uint64_t length)
{
	struct wh_store_segment *segment = wh_heap_alloc(store->heap, sizeof(*segment));

	*segment = (struct wh_store_segment){ .number = number, .length = length };
	return segment;
}

struct wh_store_segment wh_pool_take(struct wh_store *store)
{
	struct wh_store_segment *first = segment_of(wh_list_pop(&store->pool.prealloc)),
				segment = *first;

	store->pool.prealloc_count--;
	wh_heap_free(store->heap, first);
	return segment;
}

static bool is_recyclable(const struct wh_store *store, const struct wh_store_segment *segment)
{
	return segment->length >= store->settings.segment_bytes;
}

void wh_pool_retire(struct wh_store *store, uint64_t number, uint64_t length)
{
	struct wh_store_segment *segment = new_segment(store, number, length);

	if (is_recyclable(store, segment))
		wh_list_append(&store->pool.retired, &segment->link);
	else
		wh_list_prepend(&store->pool.retired, &segment->link);
	store->pool.retired_count++;
}

static struct wh_store_segment *take_retired(struct wh_store *store, struct wh_list *link)
{
	wh_list_remove(link);
	store->pool.retired_count--;
	return segment_of(link);
}

static void on_removed(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, pool.remove);
	struct wh_segment_pool *self = &store->pool;

	if (request->result < 0 && request->result != -ENOENT) {
		/* Retry it last, so that it cannot block the other removals for ever. */
		wh_list_append(&self->retired, &self->removing->link);
		self->retired_count++;
		self->remove_us = wh_store_now_us(store) + WH_STORE_RETRY_US / 10;
	} else {
		wh_heap_free(store->heap, self->removing);
	}
	self->removing = NULL;
}

static void remove_next(struct wh_store *store)
{
	struct wh_segment_pool *self = &store->pool;

	if (self->removing != NULL || self->retired_count == 0 ||
	    wh_store_now_us(store) < self->remove_us)
		return;
	if (!is_complete(store) && self->retired_count <= wh_pool_target(store) &&
	    is_recyclable(store, segment_of(self->retired.next)))
		return;
	self->removing = take_retired(store, self->retired.next);
	self->remove = (struct wh_disk_request){ WH_DISK_REMOVE, .done = on_removed };
	wh_store_submit(store, &self->remove, self->removing->number);
}

/* After a failed rename, the file may have either name. If the file system needs space even to
 * recycle it, a length of 0 has it removed instead. */
static void on_recycle_failed(struct wh_store *store, const struct wh_disk_request *request)
{
	struct wh_segment_pool *self = &store->pool;
	uint64_t length = wh_disk_is_full(request->result) ? 0 : self->preparing->length;

	if (request->result == -ENOENT)
		return;
	if (request->op == WH_DISK_RENAME)
		wh_pool_retire(store, self->recycled_number, length);
	wh_pool_retire(store, self->preparing->number, length);
	self->recycle_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
}

static void on_create_failed(struct wh_store *store, int error)
{
	struct wh_segment_pool *self = &store->pool;

	if (self->error == 0)
		wh_control_log(
			store->base,
			"cannot make %s/%s: %s. Publishers are blocked until the log can grow "
			"again",
			store->disk->path, self->prepare.name, strerror(-error));
	self->error = error;
	self->create_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
	wh_pool_retire(store, self->preparing->number, 0);
}

static void on_ready(struct wh_store *store)
{
	struct wh_segment_pool *self = &store->pool;

	wh_list_append(&self->prealloc, &self->preparing->link);
	self->prealloc_count++;
	if (self->recycled_number != 0)
		return;
	if (self->error != 0)
		wh_control_log(store->base, "the log can grow again");
	self->error = 0;
	store->allocated_bytes[0] += self->preparing->length;
}

/* Sets the request up to zero the next part of the segment. Returns false if none is left. */
static bool next_zero_write(struct wh_store *store, struct wh_disk_request *request)
{
	struct wh_segment_pool *self = &store->pool;
	uint64_t end = self->preparing->length - self->preparing->length % WH_DISK_ALIGNMENT;

	if (self->zeroes == NULL)
		self->zeroes = wh_heap_zalloc(store->heap, ZEROES_BYTES + WH_DISK_ALIGNMENT);
	request->op = WH_DISK_WRITE;
	request->offset = self->preparing->used_bytes;
	request->pieces = self->pieces;
	for (request->piece_count = 0;
	     self->preparing->used_bytes < end && request->piece_count < WH_DISK_PIECES_MAX;) {
		size_t bytes = WH_MIN(end - self->preparing->used_bytes, ZEROES_BYTES);

		self->pieces[request->piece_count++] =
			(struct wh_disk_piece){ wh_disk_align(self->zeroes), bytes };
		self->preparing->used_bytes += bytes;
	}
	request->then_sync = self->preparing->used_bytes == end;
	return request->piece_count > 0;
}

/* Turns a completed request into the next step of preparing. Returns false after the last. */
static bool continue_request(struct wh_store *store, struct wh_disk_request *request)
{
	if (request->op == WH_DISK_CREATE)
		request->op = WH_DISK_SYNC;
	else if (request->op == WH_DISK_SYNC || request->op == WH_DISK_RENAME)
		request->op = WH_DISK_SYNC_DIRECTORY;
	else
		return store->pool.recycled_number != 0 && next_zero_write(store, request);
	return true;
}

static void on_prepared(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, pool.prepare);
	struct wh_segment_pool *self = &store->pool;

	if (request->result >= 0 && continue_request(store, request)) {
		wh_store_submit(store, request, self->preparing->number);
		return;
	}
	if (request->result >= 0) {
		on_ready(store);
	} else {
		if (self->recycled_number != 0)
			on_recycle_failed(store, request);
		else
			on_create_failed(store, (int)request->result);
		wh_heap_free(store->heap, self->preparing);
	}
	wh_heap_free(store->heap, self->zeroes);
	self->zeroes = self->preparing = NULL;
}

static void create(struct wh_store *store)
{
	struct wh_segment_pool *self = &store->pool;

	self->preparing = new_segment(store, ++self->last_number, store->settings.segment_bytes);
	self->recycled_number = 0;
	self->prepare = (struct wh_disk_request){ WH_DISK_CREATE, .bytes = self->preparing->length,
						  .done = on_prepared };
	wh_store_submit(store, &self->prepare, self->preparing->number);
}

static void recycle(struct wh_store *store)
{
	struct wh_segment_pool *self = &store->pool;

	self->preparing = take_retired(store, self->retired.prev);
	self->recycled_number = self->preparing->number;
	self->preparing->number = ++self->last_number;
	self->prepare = (struct wh_disk_request){ WH_DISK_RENAME, .done = on_prepared };
	wh_store_file_name(self->prepare.new_name, self->preparing->number);
	wh_store_submit(store, &self->prepare, self->recycled_number);
}

/* Retires a recycled segment that had grown for a large message, once the disk has space again. */
static void replace_oversized(struct wh_store *store)
{
	WH_LIST_FOR_EACH(link, &store->pool.prealloc) {
		struct wh_store_segment *segment = segment_of(link);

		if (segment->length <= store->settings.segment_bytes || wh_space_is_low(store))
			continue;
		wh_list_remove(link);
		store->pool.prealloc_count--;
		wh_pool_retire(store, segment->number, segment->length);
		wh_heap_free(store->heap, segment);
		return;
	}
}

void wh_pool_advance(struct wh_store *store)
{
	struct wh_segment_pool *self = &store->pool;
	uint64_t now_us = wh_store_now_us(store);

	if (is_complete(store)) {
		/* Only another creation could clear the error, and a full pool needs none. */
		self->error = 0;
		replace_oversized(store);
	} else if (self->preparing == NULL) {
		if (now_us >= self->create_us && wh_space_has(store, store->settings.segment_bytes))
			create(store);
		else if (self->retired_count > 0 &&
			 is_recyclable(store, segment_of(self->retired.prev)) &&
			 now_us >= self->recycle_us)
			recycle(store);
	}
	remove_next(store);
}
