/* Start-up: from a directory to a running store, or to a refusal that says what to do. */
#include <inttypes.h>
#include <stdio.h>

#include "control/store/private.h"

#define SEGMENT_BYTES_MIN (256 * WH_KIB)
#define SEGMENT_BYTES_MAX (16 * WH_MIB)
#define ADOPTED_BYTES_MIN (16 * WH_KIB)
#define SEGMENTS_PER_BUDGET 16
#define SEGMENTS_PER_DISK 64
#define BLOCKS_PER_SEGMENT 16
#define FREE_BYTES_MIN (256 * WH_MIB)
#define TICK_US (100 * WH_MILLISECOND_US)

static void on_tick(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_store *store = WH_CONTAINER_OF(timer, struct wh_store, timer);

	wh_space_measure(store);
	wh_store_watch_disk(store);
	wh_snapshots_expire(store);
	store->gc.is_due |= now_us >= store->gc.next_us;
	wh_timer_set(&store->base->wheel, timer, now_us + TICK_US);
}

static void choose_sizes(struct wh_store *store)
{
	struct wh_store_settings *settings = &store->settings;
	size_t budget = store->budget->limit_bytes;
	struct wh_disk_space space;

	if (store->disk->ops->measure(store->disk, &space) != 0 || space.total_bytes == 0)
		space = (struct wh_disk_space){ WH_DISK_UNKNOWN_BYTES, WH_DISK_UNKNOWN_BYTES };
	store->free_bytes = space.free_bytes;

	uint64_t bytes =
		WH_MIN(budget / SEGMENTS_PER_BUDGET, space.total_bytes / SEGMENTS_PER_DISK);

	if (settings->segment_bytes == 0)
		settings->segment_bytes =
			WH_MIN(WH_MAX(bytes, SEGMENT_BYTES_MIN), SEGMENT_BYTES_MAX);
	if (settings->free_bytes_min == 0)
		settings->free_bytes_min = WH_MIN(FREE_BYTES_MIN, space.total_bytes / 4);
	settings->segment_bytes = wh_block_footprint(settings->segment_bytes);
	store->block_bytes = settings->segment_bytes / BLOCKS_PER_SEGMENT;
}

static struct wh_store *create(struct wh_control_base *base,
			       const struct wh_store_settings *settings)
{
	struct wh_store *store = wh_heap_zalloc(settings->heap, sizeof(*store));

	store->base = base;
	store->budget = &base->budget;
	store->ipc = base->ipc;
	store->heap = settings->heap;
	store->disk = settings->disk;
	store->settings = *settings;
	store->checkpointer.last_attempt_us = store->writer.written_us = base->now_us;
	store->writer.waiting_since_us = WH_NEVER;
	choose_sizes(store);
	wh_index_init(&store->index, store->heap);
	wh_list_init(&store->writer.queued);
	wh_list_init(&store->writer.writing);
	wh_list_init(&store->checkpointer.blocks);
	wh_list_init(&store->waiting_loads);
	wh_list_init(&store->writer.rewrites);
	wh_list_init(&store->compactor.blocks);
	wh_list_init(&store->pool.prealloc);
	wh_list_init(&store->pool.retired);
	wh_timer_init(&store->timer, on_tick);
	return store;
}

/* After a kill, what recovery read may be only in the page cache. Returns 0 or -errno. */
static int sync_replayed(struct wh_store *store)
{
	struct wh_disk_request request = { WH_DISK_SYNC_DIRECTORY };

	store->disk->ops->run(store->disk, &request);
	if (request.result == 0 && store->index.end.segment != 0) {
		request.op = WH_DISK_SYNC;
		wh_store_file_name(request.name, store->index.end.segment);
		store->disk->ops->run(store->disk, &request);
	}
	return (int)request.result;
}

static uint64_t length_of(const struct wh_store *store, const char *name)
{
	return store->disk->ops->length != NULL ? store->disk->ops->length(store->disk, name) : 0;
}

/* If the disk has no room for a new pool, the old segments must be recycled, so their size is
 * adopted. It is the shortest length among the newest segments, since some have grown. The very
 * last is ignored if it is much shorter, as it may be half created. */
static void adopt_segment_size(struct wh_store *store, const struct wh_recovery *recovery)
{
	size_t wanted = wh_pool_target(store) + 2, count = recovery->segment_count;
	uint64_t shortest = UINT64_MAX;

	if (wh_space_has(store, wanted * store->settings.segment_bytes))
		return;
	for (size_t at = count - WH_MIN(count, wanted); at < count; at++) {
		uint64_t length = wh_index_segment(&store->index, recovery->segments[at])->length;

		if (length >= ADOPTED_BYTES_MIN && length % WH_DISK_ALIGNMENT == 0 &&
		    (at + 1 < count || length > shortest / 2 || shortest == UINT64_MAX))
			shortest = WH_MIN(shortest, length);
	}
	if (shortest == UINT64_MAX)
		return;
	store->settings.segment_bytes = WH_MIN(shortest, SEGMENT_BYTES_MAX);
	store->block_bytes =
		WH_MIN(store->block_bytes, store->settings.segment_bytes / BLOCKS_PER_SEGMENT);
}

static int adopt_recovered(struct wh_store *store, const struct wh_recovery *recovery)
{
	struct wh_index *index = &store->index;

	/* Segments that the index does not know are dead. Adding them lets gc.c retire them. */
	for (size_t at = 0; at < recovery->segment_count; at++) {
		struct wh_store_segment *segment = wh_index_segment(index, recovery->segments[at]);
		char name[WH_DISK_NAME_BYTES];

		wh_store_file_name(name, segment->number);
		segment->length = length_of(store, name);
		store->pool.last_number = recovery->segments[at];
	}
	adopt_segment_size(store, recovery);
	store->checkpointer.files = (struct wh_checkpoint_files){
		.current = { length_of(store, WH_CHECKPOINT_NAME) },
		.next = { length_of(store, WH_NEW_CHECKPOINT_NAME) },
		.has_temp_file = length_of(store, WH_RESIZED_CHECKPOINT_NAME) > 0,
	};
	store->last_store_id = index->last_store_id;
	store->checkpointer.segment = recovery->checkpoint.segment;
	store->checkpointer.wal_bytes_since =
		(index->end.segment - recovery->checkpoint.segment) * store->settings.segment_bytes;
	if (recovery->torn)
		wh_control_log(
			store->base,
			"the last write to %s did not finish, and is dropped; none of it had "
			"been confirmed",
			store->disk->path);
	return sync_replayed(store);
}

static bool read_directory(struct wh_store *store, char error[WH_STORE_ERROR_BYTES])
{
	struct wh_recovery recovery = { store->disk, &store->index };
	enum wh_recovery_outcome outcome = wh_recover(&recovery);
	char name[WH_DISK_NAME_BYTES];
	int failure = 0;

	if (outcome == WH_DAMAGED) {
		wh_store_file_name(name, recovery.first_damage_at.segment);
		snprintf(error, WH_STORE_ERROR_BYTES,
			 "%s/%s is damaged at offset %" PRIu64 ": %s. Nothing was changed. To see "
			 "what can be saved, run: wirehare-ctl check_store %s",
			 store->disk->path, name, recovery.first_damage_at.offset,
			 recovery.first_damage, store->disk->path);
	} else if (outcome == WH_NEWER_FORMAT) {
		snprintf(error, WH_STORE_ERROR_BYTES,
			 "%s has format version %u, and this wirehare reads only up to version %d. "
			 "Nothing was changed. Run a newer wirehare",
			 store->disk->path, recovery.version, WH_FORMAT_VERSION);
	} else if (outcome == WH_NO_STORE) {
		store->index.store = store->settings.random | 1;
		failure = wh_checkpoint_write_first(store);
	} else {
		failure = adopt_recovered(store, &recovery);
	}
	if (failure != 0)
		snprintf(error, WH_STORE_ERROR_BYTES, "cannot write to %s: %s", store->disk->path,
			 strerror(-failure));
	wh_recovery_free(&recovery);
	return error[0] == '\0';
}

struct wh_store *wh_store_open(struct wh_control_base *base,
			       const struct wh_store_settings *settings,
			       char error[WH_STORE_ERROR_BYTES])
{
	struct wh_store *store = create(base, settings);

	error[0] = '\0';
	if (!read_directory(store, error))
		return NULL;
	base->budget.store_heap = store->heap;
	/* Recovery has already had this record's effect on the index. */
	wh_store_append(store, WH_RECORD_OPENED, 0, wh_text(""));
	on_tick(&store->timer, base->now_us);
	while (wh_gc_advance(store))
		continue;
	return store;
}
