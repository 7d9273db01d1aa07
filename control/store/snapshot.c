#include <inttypes.h>
#include <stdlib.h>

#include "control/store/private.h"

/* Ids differ between runs, so that a restart cannot go unnoticed, and fit in JSON's integers. */
#define ID_BITS 48

static struct wh_snapshot *find(struct wh_store *store, uint64_t id)
{
	for (size_t at = 0; at < WH_SNAPSHOTS_MAX; at++) {
		struct wh_snapshot *snapshot = &store->snapshots[at];

		if (snapshot->id == id)
			return snapshot;
	}
	return NULL;
}

static void renew(struct wh_store *store, struct wh_snapshot *snapshot)
{
	snapshot->expires_us = wh_store_now_us(store) + WH_SNAPSHOT_IDLE_S * WH_SECOND_US;
}

uint64_t wh_snapshot_create(struct wh_store *store)
{
	struct wh_snapshot *snapshot = find(store, 0);

	if (snapshot == NULL || store->state != WH_STORE_OPEN)
		return 0;
	*snapshot = (struct wh_snapshot){
		.id = (store->settings.random & wh_low_bits(ID_BITS)) + ++store->snapshots_created,
		.settings = &store->settings,
	};
	renew(store, snapshot);
	return snapshot->id;
}

static int by_number(const void *a, const void *b)
{
	const struct wh_snapshot_file *first = a, *second = b;

	return (first->number > second->number) - (first->number < second->number);
}

static void pin_files(struct wh_store *store, struct wh_snapshot *snapshot)
{
	size_t count = 1 + store->index.segments_by_number.count;

	snapshot->files = wh_heap_zalloc(store->heap, count * sizeof(*snapshot->files));
	snapshot->file_count = 1;
	snapshot->bytes = store->checkpointer.files.current.bytes;
	WH_LIST_FOR_EACH(link, &store->index.segments) {
		struct wh_store_segment *segment =
			WH_CONTAINER_OF(link, struct wh_store_segment, link);

		if (segment->used_bytes == 0)
			continue;
		segment->snapshots++;
		snapshot->bytes += segment->used_bytes;
		snapshot->files[snapshot->file_count++] =
			(struct wh_snapshot_file){ segment->number, segment->used_bytes };
	}
	qsort(snapshot->files, snapshot->file_count, sizeof(*snapshot->files), by_number);
	wh_control_log_at(store->base, WH_LOG_INFO, "a backup of %" PRIu64 " bytes has begun",
			  snapshot->bytes);
}

static void release_files(struct wh_store *store, struct wh_snapshot *snapshot, size_t count)
{
	for (; snapshot->copied < WH_MIN(count, snapshot->file_count); snapshot->copied++) {
		uint64_t number = snapshot->files[snapshot->copied].number;

		if (number != 0)
			wh_index_segment(&store->index, number)->snapshots--;
	}
}

static void end(struct wh_store *store, struct wh_snapshot *snapshot)
{
	release_files(store, snapshot, snapshot->file_count);
	wh_heap_free(store->heap, snapshot->files);
	snapshot->files = NULL;
	snapshot->id = 0;
}

static void drop(struct wh_store *store, struct wh_snapshot *snapshot, const char *why)
{
	wh_control_log_at(store->base, WH_LOG_WARNING, "a backup is abandoned, because %s", why);
	end(store, snapshot);
}

const struct wh_snapshot *wh_snapshot_advance(struct wh_store *store, uint64_t id, size_t copied)
{
	struct wh_snapshot *snapshot = id != 0 ? find(store, id) : NULL;

	if (snapshot == NULL)
		return NULL;
	renew(store, snapshot);
	/* A checkpoint in progress will show records that come after the WAL's present end. */
	if (snapshot->file_count == 0) {
		if (store->checkpointer.state == WH_CHECKPOINT_IDLE)
			pin_files(store, snapshot);
		return snapshot;
	}
	release_files(store, snapshot, copied);
	if (snapshot->copied == snapshot->file_count) {
		wh_control_log_at(store->base, WH_LOG_INFO, "a backup has been read to its end");
		end(store, snapshot);
	}
	return snapshot;
}

void wh_snapshot_cancel(struct wh_store *store, uint64_t id)
{
	struct wh_snapshot *snapshot = id != 0 ? find(store, id) : NULL;

	if (snapshot != NULL)
		drop(store, snapshot, "wirehare-ctl has given it up");
}

void wh_snapshots_expire(struct wh_store *store)
{
	for (size_t at = 0; at < WH_SNAPSHOTS_MAX; at++) {
		struct wh_snapshot *snapshot = &store->snapshots[at];

		if (snapshot->id == 0)
			continue;
		if (store->state != WH_STORE_OPEN)
			drop(store, snapshot, "the broker is stopping");
		else if (wh_store_now_us(store) >= snapshot->expires_us)
			drop(store, snapshot, "it has made no progress for a minute");
	}
}

/* Returns whether any snapshot still has the file to copy. On a low disk none keeps it. */
static bool keep_file(struct wh_store *store, uint64_t number)
{
	bool is_kept = false;

	for (size_t at = 0; at < WH_SNAPSHOTS_MAX; at++) {
		struct wh_snapshot *snapshot = &store->snapshots[at];
		struct wh_snapshot_file key = { number };
		bool needs_it = snapshot->id != 0 &&
				(snapshot->file_count == 0
					 ? number == 0
					 : bsearch(&key, snapshot->files + snapshot->copied,
						   snapshot->file_count - snapshot->copied,
						   sizeof(key), by_number) != NULL);

		if (needs_it && wh_space_is_low(store))
			drop(store, snapshot, "the disk is low and the broker needs the space");
		else
			is_kept |= needs_it;
	}
	return is_kept;
}

bool wh_snapshots_keep_checkpoint(struct wh_store *store)
{
	return keep_file(store, 0);
}

bool wh_snapshots_keep_segment(struct wh_store *store, const struct wh_store_segment *segment)
{
	return segment->snapshots > 0 && keep_file(store, segment->number);
}
