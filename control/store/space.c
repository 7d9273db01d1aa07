/* The free space on the disk: what was measured, and how much of it is spoken for. */
#include "control/store/private.h"

#define TIGHT_FILES 2

void wh_space_measure(struct wh_store *store)
{
	uint64_t min = store->settings.free_bytes_min;
	struct wh_disk_space space;

	if (store->disk->ops->measure(store->disk, &space) != 0)
		return;

	/* Publishers are let back in only once there is room for more than a moment. */
	store->is_low = space.free_bytes < (store->is_low ? min + min / 8 : min);
	store->free_bytes = space.free_bytes;
	store->taken_bytes[1] = space.is_stale ? store->taken_bytes[0] : 0;
	store->taken_bytes[0] = 0;
}

static uint64_t left_after(const struct wh_store *store, uint64_t bytes)
{
	bytes += store->taken_bytes[0] + store->taken_bytes[1];
	return store->free_bytes - WH_MIN(bytes, store->free_bytes);
}

bool wh_space_has(const struct wh_store *store, uint64_t bytes)
{
	return left_after(store, bytes) > 0;
}

/* What is written takes nothing from the file system until its file is replaced among the spares.
 * Counting it at once keeps the figure from falling a file at a time. */
uint64_t wh_store_free_bytes(const struct wh_store *store)
{
	const struct wh_log_writer *writer = &store->writer;
	uint64_t file_bytes = store->settings.file_bytes;
	size_t missing = wh_reserve_target(store) - store->reserve.spare_count;

	if (writer->failing || wh_reserve_is_short(store))
		return 0;
	return left_after(store, missing * file_bytes + WH_MIN(writer->head.offset, file_bytes) +
					 writer->own_bytes + store->cleaner.owed_bytes +
					 store->cleaner.batch.bytes +
					 wh_checkpoint_files_owed(store));
}

bool wh_space_is_tight(const struct wh_store *store)
{
	return store->is_low || wh_reserve_is_short(store) ||
	       !wh_space_has(store, store->settings.free_bytes_min +
					    TIGHT_FILES * store->settings.file_bytes);
}
