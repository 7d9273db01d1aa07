/* Writes the index to disk, so that a restart replays only the WAL that follows, and older segments
 * can be freed. The index is copied in steps to the idle file, which then becomes the checkpoint.
 *
 * The WAL goes on meanwhile, and will be replayed from where it ended when the copy began. So later
 * additions are left out, and a subqueue's totals are written as they were then. Later ACK,
 * DELETE_QUEUE, UNDEFINE, CONSUMED and FORGET records may already show, since they are idempotent.
 * Only the compactor's records have to wait. */
#include "control/store/private.h"

#define SEGMENT_BYTES_PER_RECORD (8 * WH_KIB) /* so a step copies at most 2,048 records */
#define BLOCK_BYTES (64 * WH_KIB)
#define BLOCKS_PER_WRITE 16
#define WRITES_PER_SEGMENT 4
#define WRITE_SHARE_OF_MEMORY 128
#define REPLAY_SEGMENTS 4   /* how much WAL a restart should have to read */
#define WAL_TO_CHECKPOINT 4 /* but the WAL between checkpoints is 4 times their size */
#define EAGER_US WH_SECOND_US
#define LAZY_US (60 * WH_SECOND_US)

static void add_record(struct wh_store *store, struct wh_bytes fixed, struct wh_bytes tail)
{
	struct wh_block *block =
		wh_blocks_room(&store->checkpointer.blocks, store->heap, wh_store_role(store),
			       BLOCK_BYTES - sizeof(struct wh_block_head), fixed.size + tail.size);

	wh_copy(wh_copy(wh_block_end(block), fixed), tail);
	wh_block_add(block, fixed.size + tail.size);
	store->checkpointer.copied_bytes +=
		wh_align_up(fixed.size + tail.size, WH_RECORD_ALIGNMENT);
}

static void add_plain(struct wh_store *store, enum wh_record_type type, uint64_t key)
{
	struct wh_record record = { .type = type, .key = key };

	add_record(store, wh_bytes_of(&record, sizeof(record)), wh_text(""));
}

static void copy_segment(struct wh_store *store, const struct wh_store_segment *segment)
{
	struct wh_wal_position position = store->checkpointer.position;
	struct wh_segment_record record = wh_index_segment_record(segment);

	if (segment->number == position.segment)
		record.used_bytes = position.offset;
	else if (segment->number > position.segment || segment->live_bytes == 0)
		return;
	add_record(store, wh_bytes_of(&record, sizeof(record)), wh_text(""));
}

static void copy_definition(struct wh_store *store, const struct wh_index_definition *definition)
{
	struct wh_define_record record = {
		{ .type = WH_RECORD_DEFINE, .key = definition->store_id }, definition->text.size
	};

	if (definition->generation == store->index.generation)
		return;
	add_record(store, wh_bytes_of(&record, sizeof(record)), definition->text);
	if (definition->consumed)
		add_plain(store, WH_RECORD_CONSUMED, definition->store_id);
}

static void copy_note(struct wh_store *store, const struct wh_index_note *note)
{
	if (note->generation != store->index.generation)
		add_record(store, wh_bytes_of(note->record, sizeof(*note->record)),
			   wh_note_text(note->record));
}

static void enter_subqueue(struct wh_store *store, const struct wh_index_subqueue *subqueue)
{
	struct wh_subqueue_record record = wh_index_subqueue_record(subqueue);

	if (subqueue->generation == store->index.generation) {
		record.persistent = subqueue->before.persistent;
		record.next_seq = subqueue->before.next_seq;
	}
	store->checkpointer.walk = (struct wh_extent_cursor){ subqueue->id, 0, record.next_seq };
	if (record.next_seq != 0)
		add_record(store, wh_bytes_of(&record, sizeof(record)), wh_text(""));
}

/* Copies the subqueue's next extent, after its SUBQUEUE record. Returns true if none is left. */
static bool copy_from_subqueue(struct wh_store *store, const struct wh_index_subqueue *subqueue)
{
	struct wh_extent_cursor *walk = &store->checkpointer.walk;

	if (walk->subqueue_id != subqueue->id)
		enter_subqueue(store, subqueue);

	const struct wh_extent *extent = wh_extent_seek(subqueue, walk->seq);

	if (extent == NULL || extent->first >= walk->end)
		return true;

	struct wh_extent_record record = wh_index_extent_record(subqueue, extent);
	size_t bitmap_bytes = extent->dropped != NULL ? wh_bitmap_bytes(extent->span) : 0;

	walk->seq = wh_extent_end(extent);
	if (wh_position_precedes(record.at, store->checkpointer.position))
		add_record(store, wh_bytes_of(&record, sizeof(record)),
			   wh_bytes_of(extent->dropped, bitmap_bytes));
	return false;
}

static void copy_next(struct wh_store *store)
{
	struct wh_checkpointer *self = &store->checkpointer;
	struct wh_index *index = &store->index;
	struct wh_list **cursor = &index->cursors[WH_CURSOR_CHECKPOINT], *link = *cursor;

	*cursor = link->next;
	if (link == &index->segments) {
		self->state = WH_COPYING_DEFINITIONS;
		*cursor = index->definitions.next;
	} else if (link == &index->definitions) {
		self->state = WH_COPYING_NOTES;
		*cursor = index->notes.next;
	} else if (link == &index->notes) {
		self->state = WH_COPYING_SUBQUEUES;
		*cursor = index->subqueues.next;
	} else if (link == &index->subqueues) {
		self->state = WH_CHECKPOINT_ENDING;
		add_plain(store, WH_RECORD_END, store->last_store_id);
	} else if (self->state == WH_COPYING_SEGMENTS) {
		copy_segment(store, WH_CONTAINER_OF(link, struct wh_store_segment, link));
	} else if (self->state == WH_COPYING_DEFINITIONS) {
		copy_definition(store, WH_CONTAINER_OF(link, struct wh_index_definition, link));
	} else if (self->state == WH_COPYING_NOTES) {
		copy_note(store, WH_CONTAINER_OF(link, struct wh_index_note, link));
	} else if (!copy_from_subqueue(store,
				       WH_CONTAINER_OF(link, struct wh_index_subqueue, link))) {
		*cursor = link;
	}
}

/* Seals the blocks that have been copied, and builds the request that writes them. */
static void prepare_write(struct wh_store *store)
{
	struct wh_checkpointer *self = &store->checkpointer;

	self->request = (struct wh_disk_request){
		WH_DISK_WRITE,          WH_NEW_CHECKPOINT_NAME,
		WH_CHECKPOINT_NAME,     .offset = self->written_bytes,
		.pieces = self->pieces, .then_sync = self->state == WH_CHECKPOINT_ENDING,
	};
	WH_LIST_FOR_EACH(link, &self->blocks) {
		wh_block_seal(wh_block_of(link)->head, store->index.store,
			      (struct wh_wal_position){ 0, self->written_bytes }, self->position);
		self->pieces[self->request.piece_count++] = wh_block_piece(wh_block_of(link));
		self->written_bytes += wh_block_piece(wh_block_of(link)).bytes;
	}
	self->copied_bytes = 0;
}

static void finish(struct wh_store *store, int result)
{
	struct wh_checkpointer *self = &store->checkpointer;

	if (result == 0) {
		self->synced = self->position;
		self->bytes = self->written_bytes;
	} else if (!self->failing) {
		wh_control_log_at(
			store->base, WH_LOG_ERROR,
			"cannot write a checkpoint in %s: %s. Until one is written, the log "
			"only grows",
			store->disk->path, strerror(-result));
	}
	self->failing = result != 0;
	self->state = WH_CHECKPOINT_IDLE;
	self->is_writing = false;
	self->last_attempt_us = wh_store_now_us(store);
	store->gc.is_due = true;
	wh_store_tell_mirror(store);
}

/* Tracks the lengths of the two files. A request that failed may still have taken effect. */
static void update_file_sizes(struct wh_checkpointer *self, const struct wh_disk_request *request)
{
	struct wh_checkpoint_files *files = &self->files;
	struct wh_checkpoint_file written = files->next;

	if (request->op == WH_DISK_SYNC_DIRECTORY) {
		files->is_unsynced = request->result < 0;
	} else if (request->op == WH_DISK_WRITE) {
		if (request->result == 0)
			files->next.bytes = WH_MAX(written.bytes, self->written_bytes);
		else if (request->result == -ENOENT)
			files->next.bytes = 0;
		else
			files->next.may_be_longer |= self->written_bytes > written.bytes;
	} else if (request->result == 0) {
		files->next = request->op == WH_DISK_EXCHANGE ? files->current
							      : (struct wh_checkpoint_file){ 0 };
		files->current = written;
	} else {
		written = (struct wh_checkpoint_file){ WH_MIN(written.bytes, files->current.bytes),
						       true };
		files->current = files->next = written;
		files->is_unsynced = true;
	}
}

static void submit(struct wh_store *store, enum wh_disk_op op)
{
	store->checkpointer.request.op = op;
	store->checkpointer.is_writing = true;
	store->disk->ops->submit(store->disk, &store->checkpointer.request);
}

static void on_step(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, checkpointer.request);
	struct wh_checkpointer *self = &store->checkpointer;

	wh_store_free_blocks(store, &self->blocks);
	if (request->op == WH_DISK_EXCHANGE &&
	    (request->result == -EINVAL || request->result == -ENOSYS)) {
		submit(store, WH_DISK_RENAME);
		return;
	}
	update_file_sizes(self, request);
	if (request->result < 0 || request->op == WH_DISK_SYNC_DIRECTORY)
		finish(store, (int)request->result);
	else if (request->op != WH_DISK_WRITE)
		submit(store, WH_DISK_SYNC_DIRECTORY);
	else if (self->state == WH_CHECKPOINT_ENDING)
		submit(store, WH_DISK_EXCHANGE);
	else
		self->is_writing = false;
}

int wh_store_format(struct wh_disk *disk, struct wh_heap *heap, uint64_t store_id,
		    uint64_t file_bytes)
{
	static const enum wh_disk_op ops[] = {
		WH_DISK_CREATE, WH_DISK_WRITE, WH_DISK_RENAME,
		WH_DISK_CREATE, WH_DISK_SYNC,  WH_DISK_SYNC_DIRECTORY
	};
	struct wh_block *block = wh_block_create(heap, 0, sizeof(struct wh_record));
	struct wh_wal_position none = { 0 };

	*(struct wh_record *)wh_block_end(block) = (struct wh_record){ .type = WH_RECORD_END };
	wh_block_add(block, sizeof(struct wh_record));

	struct wh_disk_piece piece = wh_block_seal_front(block, store_id, none, none);
	struct wh_disk_request request = { .name = WH_NEW_CHECKPOINT_NAME,
					   .new_name = WH_CHECKPOINT_NAME,
					   .bytes = file_bytes,
					   .pieces = &piece,
					   .piece_count = 1,
					   .then_sync = true };

	for (size_t at = 0; at < WH_COUNT_OF(ops) && request.result == 0; at++) {
		request.op = ops[at];
		disk->ops->run(disk, &request);
	}
	wh_heap_free(heap, block);
	return (int)request.result;
}

static bool is_current(const struct wh_store *store)
{
	return store->checkpointer.position.segment == store->index.end.segment &&
	       store->checkpointer.position.offset == store->index.end.offset;
}

static bool is_due(const struct wh_store *store)
{
	const struct wh_checkpointer *self = &store->checkpointer;
	uint64_t since_us = wh_store_now_us(store) - self->last_attempt_us;

	/* Only a last checkpoint lets recovery notice if the end of the WAL goes missing. */
	if (store->state == WH_STORE_FINISHING)
		return !self->failing && !is_current(store);
	/* The OPENED record would have to wait for the copy, so let it go first if it can. */
	if (!store->writer.is_opened &&
	    (store->pool.prealloc_count > 0 || store->pool.preparing != NULL))
		return false;
	if (self->failing && since_us < EAGER_US)
		return false;
	if (wh_checkpoint_files_want_swap(store))
		return true;
	/* A checkpoint frees nothing until the WAL has moved on to another segment. */
	if (self->synced.segment == store->index.end.segment)
		return false;
	if (self->failing || wh_pool_is_short(store))
		return true;
	if (wh_space_is_low(store))
		return since_us >= EAGER_US;
	if (self->wal_bytes_since >= WAL_TO_CHECKPOINT * self->bytes)
		return self->wal_bytes_since >= REPLAY_SEGMENTS * store->settings.segment_bytes ||
		       since_us >= EAGER_US;
	/* When the store is idle, keep the WAL to replay smaller than the checkpoint. */
	if (self->wal_bytes_since >= self->bytes && store->compactor.state == WH_COMPACTOR_IDLE &&
	    wh_store_now_us(store) >= store->writer.written_us + EAGER_US)
		return since_us >= EAGER_US;
	return since_us >= LAZY_US;
}

bool wh_checkpoint_is_final(const struct wh_store *store)
{
	const struct wh_checkpointer *self = &store->checkpointer;

	return self->state == WH_CHECKPOINT_IDLE && !self->files.is_busy &&
	       (is_current(store) || self->failing || self->files.next.bytes == 0);
}

static bool may_begin(const struct wh_store *store)
{
	const struct wh_checkpoint_files *files = &store->checkpointer.files;
	const struct wh_store_mirror *mirror = store->settings.mirror;

	if (mirror != NULL &&
	    (mirror->checkpoint_readers > 0 || wh_store_has_uncommitted_tail(store)))
		return false;
	return !files->is_busy && !files->is_unsynced && files->next.bytes > 0 &&
	       wh_list_empty(&store->writer.writing) && is_due(store);
}

static void begin(struct wh_store *store)
{
	struct wh_checkpointer *self = &store->checkpointer;

	self->state = WH_COPYING_SEGMENTS;
	self->position = store->index.end;
	self->walk.subqueue_id = self->written_bytes = self->copied_bytes = self->wal_bytes_since =
		0;
	store->index.generation++;
	store->index.cursors[WH_CURSOR_CHECKPOINT] = store->index.segments.next;
}

/* How much to copy before writing. It leaves room in the last block for a few more records. */
static size_t write_bytes(const struct wh_store *store)
{
	size_t blocks = WH_MIN(store->budget->limit_bytes / WRITE_SHARE_OF_MEMORY / BLOCK_BYTES,
			       BLOCKS_PER_WRITE);

	if (blocks == 0 || !wh_budget_has_room(store->budget, blocks * BLOCK_BYTES))
		blocks = 1;
	return WH_MIN(blocks * (BLOCK_BYTES - WH_KIB),
		      store->settings.segment_bytes / WRITES_PER_SEGMENT - WH_KIB / 4);
}

bool wh_checkpoint_advance(struct wh_store *store)
{
	struct wh_checkpointer *self = &store->checkpointer;

	if (self->state == WH_CHECKPOINT_IDLE) {
		wh_checkpoint_files_advance(store);
		if (!may_begin(store) || wh_snapshots_keep_checkpoint(store))
			return false;
		begin(store);
	}
	if (self->is_writing)
		return false;

	size_t bytes = write_bytes(store);
	size_t steps_max = WH_MAX(store->settings.segment_bytes / SEGMENT_BYTES_PER_RECORD, 1);

	for (size_t steps = 0;
	     steps < steps_max && self->copied_bytes < bytes && wh_checkpoint_is_copying(store);
	     steps++)
		copy_next(store);
	if (self->copied_bytes >= bytes || self->state == WH_CHECKPOINT_ENDING) {
		prepare_write(store);
		self->request.done = on_step;
		submit(store, WH_DISK_WRITE);
	}
	return true;
}
