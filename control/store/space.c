/* Disk space: watching what is free, and giving back what is dead. */
#include <errno.h>
#include <inttypes.h>

#include "control/store/private.h"

/* While the log is busy, so many files' worth of dead bytes is left alone: what pins it is likely
 * to be acked soon. */
#define SLACK_FILES 2
#define BUSY_US WH_SECOND_US

/* Small records are merged once there is one for each so many bytes of a file's size, which is
 * 131,072 of them; and then in the files that have their share. */
#define FILE_BYTES_PER_FRAGMENT 128
#define FRAGMENTED_SHARE 128
#define VICTIMS_SHARE_OF_MEMORY 5

void wh_space_measure(struct wh_store *store)
{
	uint64_t min = store->settings.free_bytes_min;
	struct wh_disk_space space;

	if (store->disk->ops->measure(store->disk, &space) != 0)
		return;

	/* Publishers are let back in only once there is room for more than a moment. */
	bool is_low = space.free_bytes < (store->is_low ? min + min / 8 : min);

	if (is_low != store->is_low)
		wh_control_log(store->control,
			       "%" PRIu64 " bytes are free in %s, and the limit is %" PRIu64
			       ": publishers are %s",
			       space.free_bytes, store->disk->path, min,
			       is_low ? "blocked" : "unblocked");
	store->free_bytes = space.free_bytes;
	store->unmeasured_bytes = 0;
	store->is_low = is_low;
}

uint64_t wh_store_free_bytes(const struct wh_store *store)
{
	uint64_t owed =
		store->unmeasured_bytes + store->settings.file_bytes + store->checkpointer.bytes;

	return store->free_bytes - WH_MIN(owed, store->free_bytes);
}

bool wh_store_is_behind(const struct wh_store *store)
{
	return store->cleaner.state != WH_CLEANER_IDLE && !store->writer.failing &&
	       store->catalog.small_extent_count * sizeof(struct wh_extent) >
		       store->control->settings.memory_bytes / 8;
}

static void remove_next(struct wh_store *store);

static void on_removed(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, remove);
	struct wh_list *link = wh_list_pop(&store->dead_files);

	store->removing = false;
	if (request->result < 0 && request->result != -ENOENT) {
		wh_list_append(&store->dead_files, link); /* for the next sweep */
		return;
	}
	wh_heap_free(store->heap, WH_CONTAINER_OF(link, struct wh_log_file, link));
	remove_next(store);
}

static void remove_next(struct wh_store *store)
{
	if (store->removing || wh_list_empty(&store->dead_files))
		return;
	store->removing = true;
	store->remove = (struct wh_disk_request){ WH_DISK_REMOVE, .done = on_removed };
	wh_store_submit(store, &store->remove,
			WH_LIST_FIRST(&store->dead_files, struct wh_log_file, link)->number);
}

static void condemn(struct wh_store *store, struct wh_log_file *file)
{
	struct wh_log_file *dead = wh_heap_alloc(store->heap, sizeof(*dead));

	*dead = *file;
	wh_list_append(&store->dead_files, &dead->link);
	wh_catalog_forget_file(&store->catalog, file);
}

static uint64_t size_of(const struct wh_store *store, const struct wh_log_file *file)
{
	uint64_t length = file->length != 0 ? file->length : store->settings.file_bytes;

	return WH_MAX(length, file->used_bytes);
}

/* Owner: the sweep. */
struct choice {
	struct wh_log_file *emptiest;
	uint64_t dead_bytes; /* in the files that are worth cleaning */
	struct wh_log_file *fragmented[WH_VICTIMS_MAX];
	unsigned fragmented_count;
	uint64_t fragmented_bytes, fragments;
};

static uint64_t fragments_max(const struct wh_store *store)
{
	return store->settings.file_bytes / FILE_BYTES_PER_FRAGMENT;
}

static void consider(const struct wh_store *store, struct choice *choice, struct wh_log_file *file)
{
	size_t memory_bytes = store->control->settings.memory_bytes / VICTIMS_SHARE_OF_MEMORY;

	/* So the cleaner writes at most two bytes for each that it frees. */
	if (3 * file->live_bytes < 2 * size_of(store, file)) {
		choice->dead_bytes += size_of(store, file) - file->live_bytes;
		if (choice->emptiest == NULL || file->live_bytes < choice->emptiest->live_bytes)
			choice->emptiest = file;
	}
	if (file->fragments <= fragments_max(store) / FRAGMENTED_SHARE)
		return;
	choice->fragments += file->fragments;
	if (choice->fragmented_count < WH_VICTIMS_MAX && choice->fragmented_bytes < memory_bytes) {
		choice->fragmented[choice->fragmented_count++] = file;
		choice->fragmented_bytes += size_of(store, file);
	}
}

static void clean(struct wh_store *store, const struct choice *choice)
{
	bool is_busy = wh_store_now_us(store) < store->writer.written_us + BUSY_US;
	bool has_slack = choice->dead_bytes <= SLACK_FILES * store->settings.file_bytes;

	/* Merging takes as much space as it frees, and takes it first. */
	if (choice->fragments > fragments_max(store) &&
	    store->free_bytes > store->settings.free_bytes_min + choice->fragmented_bytes)
		wh_cleaner_start(store, choice->fragmented, choice->fragmented_count);
	else if (choice->emptiest != NULL && (!has_slack || !is_busy || store->is_low))
		wh_cleaner_start(store, &choice->emptiest, 1);
}

void wh_space_sweep(struct wh_store *store)
{
	struct choice choice = { 0 };

	store->sweep_due = false;
	store->used_bytes = store->checkpointer.bytes +
			    (store->writer.spare != WH_SPARE_NONE ? store->settings.file_bytes : 0);
	WH_LIST_FOR_EACH(link, &store->catalog.files) {
		struct wh_log_file *file = WH_CONTAINER_OF(link, struct wh_log_file, link);
		bool is_replayed = file->number >= store->checkpointer.file && file->used_bytes > 0;

		if (!is_replayed && file->live_bytes == 0 && file->readers == 0) {
			condemn(store, file);
			continue;
		}
		store->used_bytes += size_of(store, file);
		if (!is_replayed && file->live_bytes > 0 &&
		    wh_store_now_us(store) >= file->retry_us)
			consider(store, &choice, file);
	}
	remove_next(store);
	clean(store, &choice);
}
