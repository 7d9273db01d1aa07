/* Tracks the disk's free space: what was measured, and how much has been committed since. */
#include "control/store/private.h"

#define HEADROOM_SEGMENTS 2

void wh_space_measure(struct wh_store *store)
{
	uint64_t min = store->settings.free_bytes_min;
	struct wh_disk_space space;

	if (store->disk->ops->measure(store->disk, &space) != 0 || space.is_repeated)
		return;
	if (store->settings.mirror != NULL)
		space.free_bytes = WH_MIN(space.free_bytes, store->settings.mirror->free_bytes);

	/* Hysteresis: the space stays low until it is an eighth above the limit. */
	store->is_low = space.free_bytes < (store->is_low ? min + min / 8 : min);
	store->free_bytes = space.free_bytes;
	store->allocated_bytes[1] = space.is_stale ? store->allocated_bytes[0] : 0;
	store->allocated_bytes[0] = 0;
}

void wh_store_set_free_bytes_min(struct wh_store *store, uint64_t bytes)
{
	store->settings.free_bytes_min = bytes;
	store->is_low = store->free_bytes < bytes;
}

static uint64_t left_after(const struct wh_store *store, uint64_t bytes)
{
	bytes += store->allocated_bytes[0] + store->allocated_bytes[1];
	return store->free_bytes - WH_MIN(bytes, store->free_bytes);
}

bool wh_space_has(const struct wh_store *store, uint64_t bytes)
{
	return left_after(store, bytes) > 0;
}

/* A write takes space from the file system only when the pool replaces its segment. Counting the
 * write at once keeps the estimate from falling a whole segment at a time. */
uint64_t wh_store_free_bytes(const struct wh_store *store)
{
	const struct wh_store_writer *writer = &store->writer;
	uint64_t segment_bytes = store->settings.segment_bytes;
	size_t missing = wh_pool_target(store) - store->pool.prealloc_count;

	if (writer->failing || wh_pool_is_short(store))
		return 0;
	return left_after(
		store, missing * segment_bytes + WH_MIN(writer->head.offset, segment_bytes) +
			       writer->uncommitted_bytes + store->compactor.remaining_bytes +
			       store->compactor.batch.bytes + wh_checkpoint_files_shortfall(store));
}

bool wh_space_is_low(const struct wh_store *store)
{
	return store->is_low || wh_pool_is_short(store) ||
	       !wh_space_has(store, store->settings.free_bytes_min +
					    HEADROOM_SEGMENTS * store->settings.segment_bytes);
}
