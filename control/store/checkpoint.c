/* Writes the catalog out, so that a restart need replay only the log that follows, and the files
 * before that can go. It is copied in memory a few records at a time, while the log waits; then
 * written under another name while the log goes on; and then renamed. */
#include "control/store/private.h"

#define RECORDS_PER_STEP 512
#define REPLAY_FILES 4      /* how much log a restart should have to read */
#define LOG_TO_CHECKPOINT 4 /* unless checkpoints would be more than this part of the writing */
#define EAGER_US WH_SECOND_US
#define LAZY_US (60 * WH_SECOND_US)

static void add_record(struct wh_store *store, struct wh_bytes fixed, struct wh_bytes tail)
{
	struct wh_block *block =
		wh_blocks_room(&store->checkpointer.blocks, store->heap, wh_store_role(store),
			       store->block_bytes, fixed.size + tail.size);

	wh_copy(wh_copy(wh_block_end(block), fixed), tail);
	wh_block_add(block, fixed.size + tail.size);
}

static void add_own(struct wh_store *store, enum wh_record_type type, uint64_t key,
		    struct wh_bytes text)
{
	wh_add_own_record(store, &store->checkpointer.blocks, store->block_bytes,
			  (struct wh_record){ .type = type, .key = key }, text);
}

static void copy_file(struct wh_store *store, const struct wh_log_file *file)
{
	struct wh_file_record record = wh_file_record_of(file);

	if (file->live_bytes > 0 || file->number == store->catalog.end.file)
		add_record(store, wh_bytes_of(&record, sizeof(record)), wh_text(""));
}

static void copy_definition(struct wh_store *store, const struct wh_definition *definition)
{
	add_own(store, WH_RECORD_DEFINE, definition->key, definition->text);
	if (definition->taken)
		add_own(store, WH_RECORD_TAKEN, definition->key, wh_text(""));
}

/* Copies the lane's own record or its next extent. Returns whether the lane is done. */
static bool copy_from_lane(struct wh_store *store, const struct wh_lane *lane)
{
	uint64_t *next_number = &store->checkpointer.next_number;

	if (*next_number == 0) {
		struct wh_lane_record record = wh_lane_record_of(lane);

		add_record(store, wh_bytes_of(&record, sizeof(record)), wh_text(""));
	}

	const struct wh_extent *extent = wh_lane_seek(lane, *next_number);

	*next_number = extent != NULL ? wh_extent_end(extent) : 0;
	if (extent == NULL)
		return true;

	struct wh_extent_record record = wh_extent_record_of(lane, extent);

	add_record(store, wh_bytes_of(&record, sizeof(record)),
		   wh_bytes_of(extent->dropped,
			       extent->dropped != NULL ? wh_bitmap_bytes(extent->span) : 0));
	return false;
}

/* Ends the copy, and makes the request that starts the writing. */
static void seal(struct wh_store *store)
{
	struct wh_checkpointer *self = &store->checkpointer;
	struct wh_log_position at = { 0 };

	add_own(store, WH_RECORD_END, store->last_key, wh_text(""));
	WH_LIST_FOR_EACH(link, &self->blocks) {
		wh_block_seal(wh_block_of(link)->head, store->catalog.store, at,
			      store->catalog.end);
		at.offset += wh_block_piece(wh_block_of(link)).bytes;
	}
	self->state = WH_CHECKPOINT_WRITING;
	self->position = store->catalog.end;
	self->bytes = at.offset;
	self->log_bytes_since = 0;
	self->unwritten = self->blocks.next;
	self->request = (struct wh_disk_request){ WH_DISK_CREATE, WH_NEW_CHECKPOINT_NAME,
						  WH_CHECKPOINT_NAME, .bytes = at.offset,
						  .pieces = self->pieces };
}

/* Turns the request that is done into the next. Returns false after the last. */
static bool continue_request(struct wh_checkpointer *self)
{
	struct wh_disk_request *request = &self->request;

	if (request->verb == WH_DISK_SYNC_DIRECTORY)
		return false;
	if (self->unwritten == &self->blocks) {
		request->verb =
			request->verb == WH_DISK_WRITE ? WH_DISK_RENAME : WH_DISK_SYNC_DIRECTORY;
		return true;
	}
	request->verb = WH_DISK_WRITE;
	request->offset = wh_block_of(self->unwritten)->head->at.offset;
	for (request->piece_count = 0;
	     self->unwritten != &self->blocks && request->piece_count < WH_DISK_PIECES_MAX;
	     self->unwritten = self->unwritten->next)
		self->pieces[request->piece_count++] = wh_block_piece(wh_block_of(self->unwritten));
	request->then_sync = self->unwritten == &self->blocks;
	return true;
}

static void finish(struct wh_store *store)
{
	wh_store_free_blocks(store, &store->checkpointer.blocks);
	store->checkpointer.state = WH_CHECKPOINT_IDLE;
	store->checkpointer.tried_us = wh_store_now_us(store);
}

static void on_step(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, checkpointer.request);
	struct wh_checkpointer *self = &store->checkpointer;

	if (request->result >= 0 && continue_request(self)) {
		store->disk->ops->submit(store->disk, request);
		return;
	}
	if (request->result >= 0)
		self->file = self->position.file;
	else if (!self->failing)
		wh_control_log(store->control,
			       "cannot write a checkpoint in %s: %s. Until one is written, the log "
			       "only grows",
			       store->disk->path, strerror((int)-request->result));
	self->failing = request->result < 0;
	store->sweep_due = true;
	finish(store);
}

int wh_checkpoint_write_first(struct wh_store *store)
{
	struct wh_checkpointer *self = &store->checkpointer;

	seal(store);
	do
		store->disk->ops->run(store->disk, &self->request);
	while (self->request.result >= 0 && continue_request(self));
	finish(store);
	return (int)self->request.result;
}

static void copy_next(struct wh_store *store)
{
	struct wh_checkpointer *self = &store->checkpointer;
	struct wh_catalog *catalog = &store->catalog;
	struct wh_list *link = self->cursor;

	self->cursor = link->next;
	if (link == &catalog->files) {
		self->state = WH_COPYING_DEFINITIONS;
		self->cursor = catalog->definitions.next;
	} else if (link == &catalog->definitions) {
		self->state = WH_COPYING_LANES;
		self->cursor = catalog->lanes.next;
	} else if (link == &catalog->lanes) {
		seal(store);
		self->request.done = on_step;
		store->disk->ops->submit(store->disk, &self->request);
	} else if (self->state == WH_COPYING_FILES) {
		copy_file(store, WH_CONTAINER_OF(link, struct wh_log_file, link));
	} else if (self->state == WH_COPYING_DEFINITIONS) {
		copy_definition(store, WH_CONTAINER_OF(link, struct wh_definition, link));
	} else if (!copy_from_lane(store, WH_CONTAINER_OF(link, struct wh_lane, link))) {
		self->cursor = link;
	}
}

static bool is_current(const struct wh_store *store)
{
	return store->checkpointer.position.file == store->catalog.end.file &&
	       store->checkpointer.position.offset == store->catalog.end.offset;
}

static bool is_due(const struct wh_store *store)
{
	const struct wh_checkpointer *self = &store->checkpointer;
	uint64_t since_us = wh_store_now_us(store) - self->tried_us;

	/* Nothing else would show that the end of the log had gone missing. */
	if (store->state == WH_STORE_SEALING)
		return !self->failing && !is_current(store);
	/* One frees nothing until the log has moved on to another file. */
	if (self->file == store->catalog.end.file)
		return false;
	if (self->failing || store->is_low)
		return since_us >= EAGER_US;
	return self->log_bytes_since >= WH_MAX(REPLAY_FILES * store->settings.file_bytes,
					       LOG_TO_CHECKPOINT * self->bytes) ||
	       since_us >= (self->log_bytes_since >= self->bytes ? EAGER_US : LAZY_US);
}

bool wh_checkpoint_is_settled(const struct wh_store *store)
{
	const struct wh_checkpointer *self = &store->checkpointer;

	return self->state == WH_CHECKPOINT_IDLE && (is_current(store) || self->failing);
}

bool wh_checkpoint_advance(struct wh_store *store)
{
	struct wh_checkpointer *self = &store->checkpointer;

	if (self->state == WH_CHECKPOINT_IDLE && wh_list_empty(&store->writer.writing) &&
	    is_due(store)) {
		self->state = WH_COPYING_FILES;
		self->cursor = store->catalog.files.next;
	}

	unsigned steps = 0;

	for (; steps < RECORDS_PER_STEP && wh_checkpoint_is_copying(store); steps++)
		copy_next(store);
	return steps > 0;
}
