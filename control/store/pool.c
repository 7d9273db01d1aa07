/* Keeps preallocated segments ready, and removes retired ones.
 *
 * A sync is cheapest over blocks that were written before. So while the WAL is busy, a retired
 * segment is recycled by renaming it. Once the WAL is at rest, recycled files are replaced by new
 * ones, so that the bytes of deleted messages do not linger.
 *
 * Recycling takes no block from the file system, and frees none for another program to take. So on
 * a full disk, every retired segment is recycled that is long enough. */
#include "control/store/private.h"

/* One segment holds what two shards can have in flight when the disk fills. */
#define CORES_PER_SEGMENT 2
#define PREALLOC_MAX 12

/* A creation that fails blocks publishers for a moment, so one that can wait is seldom retried. */
#define CLEAN_RETRY_US (30 * WH_SECOND_US)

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

static struct wh_pool_file *file_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_pool_file, link);
}

static struct wh_pool_file *new_file(struct wh_store *store, struct wh_pool_file file)
{
	return memcpy(wh_heap_alloc(store->heap, sizeof(file)), &file, sizeof(file));
}

static struct wh_pool_file take_prealloc(struct wh_store *store, struct wh_list *link)
{
	struct wh_pool_file file = *file_of(link);

	wh_list_remove(link);
	store->pool.prealloc_count--;
	wh_heap_free(store->heap, file_of(link));
	return file;
}

struct wh_pool_file wh_pool_take(struct wh_store *store)
{
	return take_prealloc(store, store->pool.prealloc.next);
}

static bool is_busy(const struct wh_store *store)
{
	return wh_store_now_us(store) < store->pool.busy_until_us;
}

/* The segments that are kept must never be what brings the disk near its limit. */
bool wh_pool_keeps_retired(const struct wh_store *store)
{
	return is_busy(store) && store->state == WH_STORE_OPEN && !wh_space_is_low(store) &&
	       wh_space_has(store, store->settings.free_bytes_min +
					   2 * WH_RETIRED_KEPT_MAX * store->settings.segment_bytes);
}

bool wh_pool_is_at_rest(const struct wh_store *store)
{
	return !is_busy(store) && is_complete(store) && !wh_space_is_low(store) &&
	       !file_of(store->pool.prealloc.next)->is_reused;
}

static bool is_recyclable(const struct wh_store *store, const struct wh_pool_file *file)
{
	return file->length >= store->settings.segment_bytes;
}

/* Whether the file is better than a new one. */
static bool is_worth_recycling(const struct wh_store *store, const struct wh_pool_file *file)
{
	return file->length == store->settings.segment_bytes &&
	       file->written_bytes >= file->length / 2;
}

static void add_retired(struct wh_store *store, struct wh_pool_file *file, struct wh_list *before)
{
	wh_list_append(before, &file->link);
	store->pool.retired_count++;
	store->pool.retired_bytes += file->length;
}

void wh_pool_retire(struct wh_store *store, struct wh_pool_file file)
{
	struct wh_list *retired = &store->pool.retired;
	bool goes_last = is_worth_recycling(store, &file) ||
			 (is_recyclable(store, &file) && !wh_pool_keeps_retired(store));

	add_retired(store, new_file(store, file), goes_last ? retired : retired->next);
}

static struct wh_pool_file *take_retired(struct wh_store *store, struct wh_list *link)
{
	wh_list_remove(link);
	store->pool.retired_count--;
	store->pool.retired_bytes -= file_of(link)->length;
	return file_of(link);
}

static void on_removed(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, pool.remove);
	struct wh_segment_pool *self = &store->pool;

	if (request->result < 0 && request->result != -ENOENT) {
		/* Retry it last, so that it cannot block the other removals for ever. */
		add_retired(store, self->removing, &self->retired);
		self->remove_us = wh_store_now_us(store) + WH_STORE_RETRY_US / 10;
	} else {
		wh_heap_free(store->heap, self->removing);
	}
	self->removing = NULL;
}

static bool keeps(const struct wh_store *store, const struct wh_pool_file *file)
{
	size_t count = store->pool.retired_count;

	return (!is_complete(store) && count <= wh_pool_target(store) &&
		is_recyclable(store, file)) ||
	       (count <= WH_RETIRED_KEPT_MAX && is_worth_recycling(store, file) &&
		wh_pool_keeps_retired(store));
}

static void remove_next(struct wh_store *store)
{
	struct wh_segment_pool *self = &store->pool;

	if (self->removing != NULL || self->retired_count == 0 ||
	    wh_store_now_us(store) < self->remove_us || keeps(store, file_of(self->retired.next)))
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
		wh_pool_retire(store, (struct wh_pool_file){ self->recycled_number, length });
	wh_pool_retire(store, (struct wh_pool_file){ self->preparing->number, length });
	self->recycle_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
}

static void on_create_failed(struct wh_store *store, int error)
{
	struct wh_segment_pool *self = &store->pool;

	if (self->error == 0)
		wh_control_log_at(
			store->base, WH_LOG_ERROR,
			"cannot make %s/%s: %s. Publishers are blocked until the log can grow "
			"again",
			store->disk->path, self->prepare.name, strerror(-error));
	self->error = error;
	self->create_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
	wh_pool_retire(store, (struct wh_pool_file){ self->preparing->number });
}

static void on_ready(struct wh_store *store)
{
	struct wh_segment_pool *self = &store->pool;

	wh_list_append(&self->prealloc, &self->preparing->link);
	self->prealloc_count++;
	if (self->recycled_number != 0)
		return;
	if (self->error != 0)
		wh_control_log_at(store->base, WH_LOG_WARNING, "the log can grow again");
	self->error = 0;
	store->allocated_bytes[0] += self->preparing->length;
}

/* Turns a completed request into the next step of preparing. Returns false after the last. */
static bool continue_request(struct wh_disk_request *request)
{
	if (request->op == WH_DISK_CREATE)
		request->op = WH_DISK_SYNC;
	else if (request->op == WH_DISK_SYNC || request->op == WH_DISK_RENAME)
		request->op = WH_DISK_SYNC_DIRECTORY;
	else
		return false;
	return true;
}

static void on_prepared(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, pool.prepare);
	struct wh_segment_pool *self = &store->pool;

	if (request->result >= 0 && continue_request(request)) {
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
	self->preparing = NULL;
}

static void create(struct wh_store *store)
{
	struct wh_segment_pool *self = &store->pool;

	self->preparing = new_file(
		store, (struct wh_pool_file){ ++self->last_number, store->settings.segment_bytes });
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
	self->preparing->is_reused = true;
	self->prepare = (struct wh_disk_request){ WH_DISK_RENAME, .done = on_prepared };
	wh_store_file_name(self->prepare.new_name, self->preparing->number);
	wh_store_submit(store, &self->prepare, self->recycled_number);
}

/* Retires a recycled segment that had grown for a large message, or that a WAL at rest would not
 * overwrite soon. A new one will take its place. */
static void replace_recycled(struct wh_store *store)
{
	const struct wh_segment_pool *self = &store->pool;
	bool cleans =
		!is_busy(store) && (self->create_us == 0 ||
				    wh_store_now_us(store) >= self->create_us + CLEAN_RETRY_US);

	WH_LIST_FOR_EACH(link, &self->prealloc) {
		const struct wh_pool_file *file = file_of(link);

		if (file->is_reused && (file->length > store->settings.segment_bytes || cleans) &&
		    !wh_space_is_low(store)) {
			wh_pool_retire(store, take_prealloc(store, link));
			return;
		}
	}
}

static void prepare_next(struct wh_store *store)
{
	struct wh_segment_pool *self = &store->pool;
	uint64_t now_us = wh_store_now_us(store);
	const struct wh_pool_file *best = self->retired_count > 0 && now_us >= self->recycle_us
						  ? file_of(self->retired.prev)
						  : NULL;
	bool prefers_old = best != NULL && is_busy(store) && is_worth_recycling(store, best) &&
			   self->error == 0;

	if (!prefers_old && now_us >= self->create_us &&
	    wh_space_has(store, store->settings.segment_bytes))
		create(store);
	else if (best != NULL && is_recyclable(store, best))
		recycle(store);
}

void wh_pool_advance(struct wh_store *store)
{
	struct wh_segment_pool *self = &store->pool;

	if (is_complete(store)) {
		/* Only another creation could clear the error, and a full pool needs none. */
		self->error = 0;
		replace_recycled(store);
	}
	if (!is_complete(store) && self->preparing == NULL)
		prepare_next(store);
	remove_next(store);
}
