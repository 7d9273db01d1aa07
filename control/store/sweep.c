/* Walks over the log's files a few at a time. It gives up those that nothing needs, and chooses
 * the cleaner's work among the others. */
#include "control/store/private.h"

#define FILES_PER_STEP 1024
#define REST_US_PER_FILE 10
#define LONG_FILES 2

/* While the log is busy, so many files' worth of dead bytes is left alone: what pins it is likely
 * to be acked soon. */
#define SLACK_FILES 2
#define BUSY_US WH_SECOND_US

/* No victim is free before the pass ends, so their live bytes may take this much of what is. */
#define VICTIMS_SHARE_OF_FREE 8

static void shortlist(struct wh_shortlist *list, struct wh_candidate candidate)
{
	unsigned at = list->count;

	list->count += list->count < WH_SHORTLIST_MAX;
	for (; at > 0 && list->at[at - 1].rank > candidate.rank; at--) {
		if (at < WH_SHORTLIST_MAX)
			list->at[at] = list->at[at - 1];
	}
	if (at < WH_SHORTLIST_MAX)
		list->at[at] = candidate;
}

static uint64_t size_of(const struct wh_log_file *file)
{
	return WH_MAX(file->length, file->used_bytes);
}

static void consider(struct wh_store *store, const struct wh_log_file *file)
{
	struct wh_file_sweep *self = &store->sweep;
	uint64_t size = size_of(file);
	/* So the cleaner writes at most two bytes for each that it frees. Its own files can have
	 * that much padding, as can any while none can grow, and would be rewritten for ever. */
	uint64_t worthwhile =
		file->has_rewrites || wh_reserve_is_short(store) ? size / 2 : size - size / 3;

	if (file->live_bytes < worthwhile) {
		self->dead_bytes += size - file->live_bytes;
		shortlist(&self->victims, (struct wh_candidate){ file->number, file->live_bytes });
	} else if (file->live_bytes - file->doubtful_bytes < size / 2) {
		shortlist(&self->suspects,
			  (struct wh_candidate){ file->number, file->measured_us });
	}
}

static void visit(struct wh_store *store, struct wh_log_file *file)
{
	bool is_replayed = file->number == store->writer.head.file ||
			   (file->number >= store->checkpointer.file && file->used_bytes > 0);

	if (!is_replayed && file->live_bytes == 0 && file->readers == 0) {
		wh_reserve_give(store, file->number, size_of(file));
		wh_catalog_forget_file(&store->catalog, file);
		return;
	}
	store->sweep.used_bytes += size_of(file);
	if (!is_replayed && file->live_bytes > 0 && wh_store_now_us(store) >= file->retry_us)
		consider(store, file);
}

/* A victim that is left half copied would have used up a spare for nothing. */
static uint64_t victim_bytes_max(const struct wh_store *store)
{
	struct wh_log_position head = store->writer.head;
	uint64_t file_bytes = store->settings.file_bytes;

	if (store->reserve.spare_count > WH_SPARES_FOR_ACKS)
		return UINT64_MAX;
	if (store->reserve.spare_count < WH_SPARES_FOR_ACKS || head.file == 0)
		return 0;
	return (file_bytes - WH_MIN(head.offset, file_bytes)) / 2;
}

/* Returns their live bytes. */
static uint64_t mark_victims(struct wh_store *store)
{
	const struct wh_shortlist *victims = &store->sweep.victims;
	uint64_t bytes = 0, room = WH_MAX(wh_store_free_bytes(store) / VICTIMS_SHARE_OF_FREE,
					  store->settings.file_bytes / 2);

	for (unsigned at = 0; at < victims->count; at++) {
		struct wh_log_file *file = wh_catalog_file(&store->catalog, victims->at[at].file);

		if (bytes + file->live_bytes >
		    WH_MIN(victim_bytes_max(store), bytes > 0 ? room : UINT64_MAX))
			break;
		file->victim_in = store->cleaner.pass + 1;
		bytes += file->live_bytes;
	}
	return bytes;
}

static void mark_suspects(struct wh_store *store)
{
	const struct wh_shortlist *suspects = &store->sweep.suspects;

	for (unsigned at = 0; at < suspects->count; at++) {
		struct wh_log_file *file = wh_catalog_file(&store->catalog, suspects->at[at].file);

		file->suspect_in = store->cleaner.pass + 1;
		file->measured_us = wh_store_now_us(store);
	}
}

static void clean(struct wh_store *store)
{
	const struct wh_file_sweep *self = &store->sweep;
	const struct wh_cleaner *cleaner = &store->cleaner;
	uint64_t now_us = wh_store_now_us(store), live_bytes = 0;
	bool is_tight = wh_space_is_tight(store);
	bool is_busy = now_us < store->writer.written_us + BUSY_US;
	bool has_slack = self->dead_bytes <= SLACK_FILES * store->settings.file_bytes;
	bool merges = wh_plan_wants_merging(store);
	bool measures = self->suspects.count > 0 && (!is_busy || now_us >= cleaner->measure_us);

	if (now_us < cleaner->retry_us || (now_us < cleaner->next_us && !merges && !is_tight))
		return;
	if (!has_slack || !is_busy || is_tight)
		live_bytes = mark_victims(store);
	if (measures)
		mark_suspects(store);
	if (live_bytes > 0 || measures || merges)
		wh_cleaner_start(store, live_bytes, merges);
}

/* The file that is being written is never freed, and a large message can have made it very long. So
 * the log is moved on, by a record that says nothing. */
static void leave_long_head(struct wh_store *store)
{
	struct wh_log_writer *writer = &store->writer;
	uint64_t most = LONG_FILES * store->settings.file_bytes;

	if (writer->head.file == 0 || !wh_list_empty(&writer->writing) ||
	    !wh_list_empty(&writer->queued))
		return;

	const struct wh_log_file *file = wh_catalog_file(&store->catalog, writer->head.file);

	/* On a full disk, the next may be as long. */
	if (file->used_bytes > most || (file->length > most && !wh_space_is_tight(store))) {
		writer->head.file = 0;
		wh_store_add(store, WH_RECORD_TAKEN, 0, wh_text(""));
	}
}

static void begin(struct wh_store *store)
{
	struct wh_file_sweep *self = &store->sweep;

	self->is_due = false;
	self->is_running = true;
	self->used_bytes = self->dead_bytes = self->victims.count = self->suspects.count = 0;
	store->catalog.cursors[WH_SWEEP_WALKER] = store->catalog.files.next;
}

static void finish(struct wh_store *store)
{
	const struct wh_checkpoint_files *files = &store->checkpointer.files;

	store->sweep.is_running = false;
	store->sweep.next_us =
		wh_store_now_us(store) + store->catalog.files_by_number.count * REST_US_PER_FILE;
	store->used_bytes = store->sweep.used_bytes + files->current.bytes + files->next.bytes +
			    store->reserve.spare_count * store->settings.file_bytes;
	if (store->state != WH_STORE_OPEN || !store->writer.is_opened || store->writer.failing)
		return;
	leave_long_head(store);
	if (store->cleaner.state == WH_CLEANER_IDLE)
		clean(store);
}

bool wh_store_sweep(struct wh_store *store)
{
	struct wh_list **cursor = &store->catalog.cursors[WH_SWEEP_WALKER];
	size_t dead_count = store->reserve.dead_count;

	if (!store->sweep.is_running && !store->sweep.is_due)
		return false;
	if (!store->sweep.is_running)
		begin(store);
	for (unsigned left = FILES_PER_STEP; left > 0 && *cursor != &store->catalog.files; left--) {
		struct wh_list *link = *cursor;

		*cursor = link->next;
		visit(store, WH_CONTAINER_OF(link, struct wh_log_file, link));
	}
	if (*cursor != &store->catalog.files)
		return true;
	finish(store);
	return store->reserve.dead_count > dead_count ||
	       store->cleaner.state == WH_CLEANER_PLANNING;
}
