/* The running store: its poll function, its status and damage reports, and closing it. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "control/store/private.h"

#define DAMAGES_MAX 1024
#define UNSYNCED_RECORDS_MAX 32768

/* A disk that is silent for this long is logged as hung, and commands stop waiting for it. */
#define HUNG_US (3 * WH_SECOND_US)

void wh_store_submit(struct wh_store *store, struct wh_disk_request *request, uint64_t segment)
{
	wh_store_file_name(request->name, segment);
	store->disk->ops->submit(store->disk, request);
}

void wh_store_compute(struct wh_store *store, struct wh_disk_request *request,
		      wh_disk_request_fn *compute, wh_disk_request_fn *done)
{
	request->op = WH_DISK_COMPUTE;
	request->compute = compute;
	request->done = done;
	store->disk->ops->submit(store->disk, request);
}

void wh_store_free_blocks(struct wh_store *store, struct wh_list *blocks)
{
	while (!wh_list_empty(blocks))
		wh_heap_free(store->heap, wh_block_of(wh_list_pop(blocks)));
}

bool wh_store_poll(struct wh_store *store)
{
	bool worked = wh_store_reader_advance(store);

	if (store->state != WH_STORE_CLOSED) {
		worked |= wh_store_writer_apply(store);
		worked |= wh_checkpoint_advance(store);
		worked |= wh_compactor_advance(store);
		worked |= wh_gc_advance(store);
		worked |= wh_gather_advance(store);
		wh_store_writer_advance(store);
		wh_pool_advance(store);
	}
	if (store->state == WH_STORE_FINISHING && wh_checkpoint_is_final(store)) {
		store->state = WH_STORE_CLOSED;
		worked = true;
	}
	return store->disk->ops->poll(store->disk) || worked;
}

static uint64_t unresponsive_us(const struct wh_store *store)
{
	uint64_t since_us = WH_MIN(store->writer.waiting_since_us,
				   store->reads > 0 ? store->reads_since_us : WH_NEVER);

	return wh_store_now_us(store) - WH_MIN(since_us, wh_store_now_us(store));
}

void wh_store_watch_disk(struct wh_store *store)
{
	bool is_hung = unresponsive_us(store) >= HUNG_US;

	if (is_hung && !store->is_hung)
		wh_control_log_at(
			store->base, WH_LOG_ERROR,
			"the disk under %s has not answered for %d seconds. Nothing that has to "
			"be stored is confirmed until it does",
			store->disk->path, (int)(HUNG_US / WH_SECOND_US));
	else if (!is_hung && store->is_hung)
		wh_control_log_at(store->base, WH_LOG_WARNING, "the disk answers again");
	store->is_hung = is_hung;
}

/* A full disk counts as failing only once the pool has no segment for the store's own records. */
static bool is_failing(const struct wh_store *store)
{
	int error = store->pool.error;

	return store->writer.failing || store->is_hung || (error != 0 && !wh_disk_is_full(error)) ||
	       (wh_pool_is_short(store) && store->pool.prealloc_count == 0 &&
		store->pool.preparing == NULL && store->writer.last_own_block != NULL &&
		wh_list_empty(&store->writer.writing));
}

static bool lacks_copies(const struct wh_store *store)
{
	return store->settings.mirror != NULL && store->settings.mirror->lacks_copies;
}

struct wh_store_status wh_store_status(const struct wh_store *store)
{
	return (struct wh_store_status){
		.path = store->disk->path,
		.free_bytes = store->free_bytes,
		.free_bytes_min = store->settings.free_bytes_min,
		.used_bytes = store->used_bytes,
		.block_bytes = store->block_bytes,
		.syncs = store->writer.syncs,
		.reads = store->loads_read,
		.damages = store->damages.count,
		.is_low = store->is_low || wh_pool_is_short(store),
		.unresponsive_us = unresponsive_us(store),
		.is_hung = store->is_hung,
		.is_failing = is_failing(store),
		.is_replicated = store->settings.mirror != NULL,
		.lacks_copies = lacks_copies(store),
	};
}

bool wh_store_keeps_up(const struct wh_store *store)
{
	return !store->is_low && !wh_pool_is_short(store) && !store->writer.failing &&
	       !lacks_copies(store) &&
	       store->writer.last_lsn - store->writer.committed_lsn < UNSYNCED_RECORDS_MAX;
}

bool wh_store_is_closed(const struct wh_store *store)
{
	return store->state >= WH_STORE_FINISHING;
}

uint64_t wh_store_new_id(struct wh_store *store)
{
	return ++store->last_store_id;
}

void wh_store_report_damage(struct wh_store *store, struct wh_wal_position at, const char *what)
{
	uint64_t position_key = (at.segment << 32 ^ at.segment >> 32 << 48) | at.offset | 1;
	struct wh_store_segment *segment =
		wh_idmap_get(&store->index.segments_by_number, at.segment);
	char name[WH_DISK_NAME_BYTES];

	if (segment != NULL)
		segment->is_suspect = true;
	if (store->damages.count == DAMAGES_MAX ||
	    wh_idmap_get(&store->damages, position_key) != NULL)
		return;
	wh_idmap_put(&store->damages, store->heap, position_key, store);
	wh_store_file_name(name, at.segment);
	wh_control_log_at(store->base, WH_LOG_ERROR,
			  "%s/%s is damaged at offset %" PRIu64
			  ": %s. A queue that has messages there "
			  "delivers nothing from them on. Stop the broker and run: wirehare-ctl "
			  "check_store %s",
			  store->disk->path, name, at.offset, what, store->disk->path);
}

void wh_store_report_unreadable(struct wh_store *store, struct wh_wal_position at, int error)
{
	char what[WH_DAMAGE_TEXT_BYTES];

	if (error != -EMFILE && error != -ENFILE && error != -ENOMEM) {
		snprintf(what, sizeof(what), "it cannot be read (%s)", strerror(-error));
		wh_store_report_damage(store, at, what);
	} else if (!store->warned_of_reading) {
		store->warned_of_reading = true;
		wh_control_log_at(store->base, WH_LOG_ERROR,
				  "cannot read the log in %s for now: %s", store->disk->path,
				  strerror(-error));
	}
}

static void on_stopped(struct wh_completion *completion)
{
	WH_CONTAINER_OF(completion, struct wh_store, completion)->state = WH_STORE_FINISHING;
}

static void on_halted(struct wh_completion *completion)
{
	struct wh_store *store = WH_CONTAINER_OF(completion, struct wh_store, completion);

	wh_store_append(store, WH_RECORD_STOPPED, 0, wh_text(""));
	wh_store_await_commit(store, completion, on_stopped);
}

bool wh_store_close(struct wh_store *store)
{
	if (store->state == WH_STORE_OPEN) {
		store->state = WH_STORE_CLOSING;
		wh_snapshots_expire(store);
		/* Every shard syncs its part of the WAL for the last time. */
		wh_completion_ask(
			store->base, &store->completion, wh_control_all_cores(store->base),
			(struct wh_msg_query){ .query = WH_QUERY_HALT }, wh_text(""), on_halted);
	}
	return store->state == WH_STORE_CLOSED;
}
