/* Keeps spare log files ready, and gets rid of dead ones. A spare is a new file for as long as the
 * file system gives any. After that it is a dead one, renamed, which takes no block from the file
 * system and leaves none for another program to take. It is zeroed first, or the records that it
 * held could pass for the rest of a torn write. */
#include "control/store/private.h"

#define ZEROES_BYTES (64 * WH_KIB)

/* A file holds what two shards can have on the way when the disk fills. */
#define CORES_PER_SPARE 2
#define SPARES_MAX 12

size_t wh_reserve_target(const struct wh_store *store)
{
	size_t cores = wh_ipc_data_cores(store->control->ipc);

	return WH_MIN(WH_SPARES_KEPT + (cores + CORES_PER_SPARE - 1) / CORES_PER_SPARE, SPARES_MAX);
}

static bool is_complete(const struct wh_store *store)
{
	return store->reserve.spare_count >= wh_reserve_target(store);
}

bool wh_reserve_is_short(const struct wh_store *store)
{
	const struct wh_reserve *self = &store->reserve;
	bool is_creating = self->coming != NULL && self->former_number == 0;

	return !is_complete(store) &&
	       (self->error != 0 ||
		(!is_creating && !wh_space_has(store, store->settings.file_bytes)));
}

static struct wh_log_file *file_of(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_log_file, link);
}

static struct wh_log_file *make_file(struct wh_store *store, uint64_t number, uint64_t length)
{
	struct wh_log_file *file = wh_heap_alloc(store->heap, sizeof(*file));

	*file = (struct wh_log_file){ .number = number, .length = length };
	return file;
}

struct wh_log_file wh_reserve_take(struct wh_store *store)
{
	struct wh_log_file *first = file_of(wh_list_pop(&store->reserve.spares)), spare = *first;

	store->reserve.spare_count--;
	wh_heap_free(store->heap, first);
	return spare;
}

static bool is_reusable(const struct wh_store *store, const struct wh_log_file *file)
{
	return file->length >= store->settings.file_bytes;
}

void wh_reserve_give(struct wh_store *store, uint64_t number, uint64_t length)
{
	struct wh_log_file *file = make_file(store, number, length);

	if (is_reusable(store, file))
		wh_list_append(&store->reserve.dead, &file->link);
	else
		wh_list_prepend(&store->reserve.dead, &file->link);
	store->reserve.dead_count++;
}

static struct wh_log_file *take_dead(struct wh_store *store, struct wh_list *link)
{
	wh_list_remove(link);
	store->reserve.dead_count--;
	return file_of(link);
}

static void on_removed(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, reserve.remove);
	struct wh_reserve *self = &store->reserve;

	if (request->result < 0 && request->result != -ENOENT) {
		/* Behind the others, lest it be in their way for ever. */
		wh_list_append(&self->dead, &self->going->link);
		self->dead_count++;
		self->remove_us = wh_store_now_us(store) + WH_STORE_RETRY_US / 10;
	} else {
		wh_heap_free(store->heap, self->going);
	}
	self->going = NULL;
}

static void remove_next(struct wh_store *store)
{
	struct wh_reserve *self = &store->reserve;

	if (self->going != NULL || self->dead_count == 0 ||
	    wh_store_now_us(store) < self->remove_us)
		return;
	if (!is_complete(store) && self->dead_count <= wh_reserve_target(store) &&
	    is_reusable(store, file_of(self->dead.next)))
		return;
	self->going = take_dead(store, self->dead.next);
	self->remove = (struct wh_disk_request){ WH_DISK_REMOVE, .done = on_removed };
	wh_store_submit(store, &self->remove, self->going->number);
}

/* It may be under either name. A file system that needs room to reuse it had better remove it. */
static void on_reuse_failed(struct wh_store *store, const struct wh_disk_request *request)
{
	struct wh_reserve *self = &store->reserve;
	uint64_t length = wh_disk_is_full(request->result) ? 0 : self->coming->length;

	if (request->result == -ENOENT)
		return;
	if (request->verb == WH_DISK_RENAME)
		wh_reserve_give(store, self->former_number, length);
	wh_reserve_give(store, self->coming->number, length);
	self->reuse_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
}

static void on_create_failed(struct wh_store *store, int error)
{
	struct wh_reserve *self = &store->reserve;

	if (self->error == 0)
		wh_control_log(
			store->control,
			"cannot make %s/%s: %s. Publishers are blocked until the log can grow "
			"again",
			store->disk->path, self->prepare.name, strerror(-error));
	self->error = error;
	self->create_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
	wh_reserve_give(store, self->coming->number, 0);
}

static void on_ready(struct wh_store *store)
{
	struct wh_reserve *self = &store->reserve;

	wh_list_append(&self->spares, &self->coming->link);
	self->spare_count++;
	if (self->former_number != 0)
		return;
	if (self->error != 0)
		wh_control_log(store->control, "the log can grow again");
	self->error = 0;
	store->taken_bytes[0] += self->coming->length;
}

/* Aims the request at the next stretch of the file. Returns false if there is none. */
static bool aim_zeroes(struct wh_store *store, struct wh_disk_request *request)
{
	struct wh_reserve *self = &store->reserve;
	uint64_t end = self->coming->length - self->coming->length % WH_DISK_ALIGNMENT;

	if (self->zeroes == NULL)
		self->zeroes = wh_heap_zalloc(store->heap, ZEROES_BYTES + WH_DISK_ALIGNMENT);
	request->verb = WH_DISK_WRITE;
	request->offset = self->coming->used_bytes;
	request->pieces = self->pieces;
	for (request->piece_count = 0;
	     self->coming->used_bytes < end && request->piece_count < WH_DISK_PIECES_MAX;) {
		size_t bytes = WH_MIN(end - self->coming->used_bytes, ZEROES_BYTES);

		self->pieces[request->piece_count++] =
			(struct wh_disk_piece){ wh_disk_align(self->zeroes), bytes };
		self->coming->used_bytes += bytes;
	}
	request->then_sync = self->coming->used_bytes == end;
	return request->piece_count > 0;
}

/* Turns the request that is done into the next. Returns false after the last. */
static bool continue_request(struct wh_store *store, struct wh_disk_request *request)
{
	if (request->verb == WH_DISK_CREATE)
		request->verb = WH_DISK_SYNC;
	else if (request->verb == WH_DISK_SYNC || request->verb == WH_DISK_RENAME)
		request->verb = WH_DISK_SYNC_DIRECTORY;
	else
		return store->reserve.former_number != 0 && aim_zeroes(store, request);
	return true;
}

static void on_prepared(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, reserve.prepare);
	struct wh_reserve *self = &store->reserve;

	if (request->result >= 0 && continue_request(store, request)) {
		wh_store_submit(store, request, self->coming->number);
		return;
	}
	if (request->result >= 0) {
		on_ready(store);
	} else {
		if (self->former_number != 0)
			on_reuse_failed(store, request);
		else
			on_create_failed(store, (int)request->result);
		wh_heap_free(store->heap, self->coming);
	}
	wh_heap_free(store->heap, self->zeroes);
	self->zeroes = self->coming = NULL;
}

static void create(struct wh_store *store)
{
	struct wh_reserve *self = &store->reserve;

	self->coming = make_file(store, ++self->last_file, store->settings.file_bytes);
	self->former_number = 0;
	self->prepare = (struct wh_disk_request){ WH_DISK_CREATE, .bytes = self->coming->length,
						  .done = on_prepared };
	wh_store_submit(store, &self->prepare, self->coming->number);
}

static void reuse(struct wh_store *store)
{
	struct wh_reserve *self = &store->reserve;

	self->coming = take_dead(store, self->dead.prev);
	self->former_number = self->coming->number;
	self->coming->number = ++self->last_file;
	self->prepare = (struct wh_disk_request){ WH_DISK_RENAME, .done = on_prepared };
	wh_file_name(self->prepare.new_name, self->coming->number);
	wh_store_submit(store, &self->prepare, self->former_number);
}

/* A file that had grown for a large message was good enough only while there was no other. */
static void replace_long_spare(struct wh_store *store)
{
	WH_LIST_FOR_EACH(link, &store->reserve.spares) {
		struct wh_log_file *spare = file_of(link);

		if (spare->length <= store->settings.file_bytes || wh_space_is_tight(store))
			continue;
		wh_list_remove(link);
		store->reserve.spare_count--;
		wh_reserve_give(store, spare->number, spare->length);
		wh_heap_free(store->heap, spare);
		return;
	}
}

void wh_reserve_advance(struct wh_store *store)
{
	struct wh_reserve *self = &store->reserve;
	uint64_t now_us = wh_store_now_us(store);

	if (is_complete(store)) {
		/* Only another try could tell, and there is no need for one. */
		self->error = 0;
		replace_long_spare(store);
	} else if (self->coming == NULL) {
		if (now_us >= self->create_us && wh_space_has(store, store->settings.file_bytes))
			create(store);
		else if (self->dead_count > 0 && is_reusable(store, file_of(self->dead.prev)) &&
			 now_us >= self->reuse_us)
			reuse(store);
	}
	remove_next(store);
}
