/* Appends blocks to the log: all that wait, in one write with one sync, and one write at a time.
 *
 * After a failure the kernel may have dropped the data and forgotten the error, so that file is
 * never written or synced again. The same blocks go to a new one.
 *
 * While the reserve is short, messages wait, and so does all that their shard has sent since. Other
 * blocks pass them. */
#include "control/store/bounce.h"
#include "dataplane/lib/assert.h"

/* In records and extents. A step takes about a millisecond. */
#define WORK_PER_STEP 4096
#define BYTES_PER_WORK 1024

/* A block that is larger than this part of a file runs over its end, rather than waste that. */
#define OVERRUN_SHARE 8

#define OWN_BLOCK_BYTES (WH_DISK_ALIGNMENT - sizeof(struct wh_block_head))

uint64_t wh_store_add(struct wh_store *store, enum wh_record_type type, uint64_t key,
		      struct wh_bytes text)
{
	struct wh_log_writer *writer = &store->writer;
	bool has_text = type == WH_RECORD_DEFINE;
	size_t bytes =
		has_text ? sizeof(struct wh_define_record) + text.size : sizeof(struct wh_record);
	struct wh_block *block = wh_blocks_room(&writer->queued, store->heap, wh_store_role(store),
						OWN_BLOCK_BYTES, bytes);
	struct wh_define_record *record = wh_block_end(block);

	*(struct wh_record *)wh_block_end(block) = (struct wh_record){ .type = type, .key = key };
	if (has_text) {
		record->text_bytes = text.size;
		wh_copy(record->text, text);
	}
	wh_block_add(block, bytes);
	writer->own_bytes += wh_align_up(bytes, WH_RECORD_ALIGNMENT);
	writer->awaited = block;
	return block->serial = ++writer->last_serial;
}

bool wh_store_is_synced(const struct wh_store *store, uint64_t serial)
{
	return serial <= store->writer.synced_serial;
}

void wh_store_await(struct wh_store *store, struct wh_completion *completion,
		    wh_completion_fn *then)
{
	completion->then = then;
	if (store->writer.awaited != NULL)
		wh_list_append(&store->writer.awaited->waiting, &completion->link);
	else
		then(store->control, completion);
}

void wh_store_on_block(struct wh_store *store, const struct wh_msg_block *msg)
{
	wh_list_append(&store->writer.queued, &msg->block->link);
}

static void retire(struct wh_store *store, struct wh_block *block)
{
	struct wh_log_writer *writer = &store->writer;

	if (block->owner != wh_store_role(store)) {
		wh_ipc_open(store->control->ipc, block->owner, WH_MSG_SYNCED, 0);
		return;
	}
	writer->synced_serial = WH_MAX(writer->synced_serial, block->serial);
	writer->is_opened = true;
	if (block->serial != 0)
		writer->own_bytes -= wh_block_records(block->head).size;
	if (writer->awaited == block)
		writer->awaited = NULL;
	while (!wh_list_empty(&block->waiting)) {
		struct wh_completion *completion =
			WH_LIST_POP(&block->waiting, struct wh_completion, link);

		completion->then(store->control, completion);
	}
	wh_heap_free(store->heap, block);
}

/* Returns the work that it has done, which is all that was allowed if the block is not finished. */
static size_t apply_some(struct wh_store *store, const struct wh_block_head *block, size_t allowed)
{
	struct wh_catalog *catalog = &store->catalog;
	struct wh_bytes *records = &store->writer.unapplied;
	size_t work = 0;

	if (records->data == NULL) {
		*records = wh_block_records(block);
		wh_catalog_add_block(catalog, block);
		store->checkpointer.log_bytes_since += wh_block_footprint(block->bytes);
	}
	while (records->size > 0 && work < allowed) {
		const struct wh_record *record = (const void *)records->data;
		size_t extents = catalog->extent_count;

		if (!wh_catalog_drop_ahead(catalog, record, WORK_PER_STEP))
			return allowed;

		/* The recovery has done what an OPENED does, and nothing has come between. */
		bool fits = wh_record_next(records) != NULL &&
			    (record->type == WH_RECORD_OPENED ||
			     wh_catalog_apply(catalog, block, record));

		WH_ASSERT(fits);
		work += 1 + extents - WH_MIN(extents, catalog->extent_count);
		if (record->type != WH_RECORD_MESSAGES)
			work += record->bytes / BYTES_PER_WORK;
	}
	return work;
}

bool wh_writer_apply(struct wh_store *store)
{
	struct wh_log_writer *writer = &store->writer;

	if (!writer->is_applying)
		return false;
	for (size_t work = 0; work < WORK_PER_STEP && !wh_list_empty(&writer->writing);) {
		struct wh_block *block = wh_block_of(writer->writing.next);

		work += apply_some(store, block->head, WORK_PER_STEP - work);
		if (writer->unapplied.size > 0)
			break;
		writer->unapplied.data = NULL;
		writer->rewrites_writing -= writer->rewrites_writing > 0;
		wh_list_remove(&block->link);
		retire(store, block);
	}
	writer->is_applying = !wh_list_empty(&writer->writing);
	return true;
}

static void put_back(struct wh_list *list, struct wh_list *first)
{
	wh_list_splice(first, list);
	wh_list_splice(list, first);
}

static void on_failed(struct wh_store *store)
{
	struct wh_log_writer *writer = &store->writer;
	struct wh_log_file *file = wh_catalog_file(&store->catalog, writer->head.file);
	struct wh_list rewrites;

	if (!writer->failing)
		wh_control_log(
			store->control,
			"cannot write %s/%s: %s. Publishers are blocked, and nothing more is "
			"confirmed until the log can be written again",
			store->disk->path, writer->write.name,
			strerror((int)-writer->write.result));
	writer->failing = true;
	writer->retry_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
	file->length = WH_MAX(file->length, writer->head.offset);
	writer->head.file = 0;
	wh_list_init(&rewrites);
	for (; writer->rewrites_writing > 0; writer->rewrites_writing--)
		wh_list_append(&rewrites, wh_list_pop(&writer->writing));
	put_back(&writer->rewrites, &rewrites);
	put_back(&writer->queued, &writer->writing);
}

static void recover(struct wh_store *store)
{
	if (store->writer.failing)
		wh_control_log(store->control, "the log can be written again");
	store->writer.failing = false;
}

static void on_written(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, writer.write);
	struct wh_log_writer *writer = &store->writer;

	writer->waits_since_us = wh_store_now_us(store);
	if (request->result < 0) {
		on_failed(store);
		return;
	}
	recover(store);
	store->taken_bytes[0] +=
		writer->head.offset - WH_MIN(writer->head.offset, store->settings.file_bytes);
	writer->syncs++;
	if (writer->rewrites_writing < request->piece_count)
		writer->written_us = wh_store_now_us(store);
	writer->is_applying = true;
	wh_writer_apply(store);
}

static bool has_messages(const struct wh_block *block)
{
	struct wh_bytes records = wh_block_records(block->head);

	for (const struct wh_record *record; (record = wh_record_next(&records)) != NULL;) {
		if (record->type == WH_RECORD_MESSAGES)
			return true;
	}
	return false;
}

static bool fits_at(const struct wh_store *store, const struct wh_block *block, uint64_t offset)
{
	uint64_t bytes = wh_block_piece(block).bytes, file_bytes = store->settings.file_bytes;

	return offset + bytes <= file_bytes ||
	       (offset < file_bytes && bytes > file_bytes / OVERRUN_SHARE &&
		wh_space_has(store, file_bytes + bytes) && !wh_reserve_is_short(store));
}

enum placing {
	IN_HEAD,
	IN_NEXT_FILE,
	NOWHERE
};

/* Where it can go, and leave so many spares. */
static enum placing place(const struct wh_store *store, const struct wh_block *block, size_t spares)
{
	struct wh_log_position head = store->writer.head;

	if (head.file != 0 && fits_at(store, block, head.offset))
		return store->reserve.spare_count >= spares ? IN_HEAD : NOWHERE;
	return store->reserve.spare_count > spares && (spares == 0 || fits_at(store, block, 0))
		       ? IN_NEXT_FILE
		       : NOWHERE;
}

bool wh_writer_refuses_rewrites(const struct wh_store *store)
{
	const struct wh_list *rewrites = &store->writer.rewrites;

	if (wh_list_empty(rewrites))
		return false;

	const struct wh_block *block = wh_block_of(rewrites->next);

	return place(store, block, WH_SPARES_FOR_ACKS) == NOWHERE &&
	       (!fits_at(store, block, 0) ||
		(wh_reserve_is_short(store) && store->reserve.coming == NULL));
}

/* A block whose body lies elsewhere is the last of its write. NULL if the write has none. */
static struct wh_block *huge_block(const struct wh_log_writer *writer)
{
	struct wh_block *last =
		wh_list_empty(&writer->writing) ? NULL : wh_block_of(writer->writing.prev);

	return last != NULL && last->rest.size > 0 ? last : NULL;
}

/* Adds a block to the write. Returns false if it has to wait for the next. */
static bool take(struct wh_store *store, struct wh_block *block, enum placing placing)
{
	struct wh_log_writer *writer = &store->writer;

	if (placing == NOWHERE || writer->write.piece_count == WH_DISK_PIECES_MAX ||
	    huge_block(writer) != NULL ||
	    (placing == IN_NEXT_FILE && writer->write.piece_count > 0))
		return false;
	if (placing == IN_NEXT_FILE) {
		struct wh_log_file spare = wh_reserve_take(store);

		wh_catalog_file(&store->catalog, spare.number)->length = spare.length;
		writer->head = (struct wh_log_position){ spare.number, 0 };
		writer->write.offset = 0;
	}
	writer->pieces[writer->write.piece_count++] =
		wh_block_seal_front(block, store->catalog.store, writer->head, store->catalog.end);
	writer->head.offset += wh_block_piece(block).bytes;
	wh_list_remove(&block->link);
	wh_list_append(&writer->writing, &block->link);
	return true;
}

static void take_rewrites(struct wh_store *store)
{
	WH_LIST_FOR_EACH(link, &store->writer.rewrites) {
		if (!take(store, wh_block_of(link),
			  place(store, wh_block_of(link), WH_SPARES_FOR_ACKS)))
			return;
		store->writer.rewrites_writing++;
	}
}

static void take_queued(struct wh_store *store)
{
	uint64_t waiting_shards = 0;

	WH_LIST_FOR_EACH(link, &store->writer.queued) {
		struct wh_block *block = wh_block_of(link);
		bool is_own = block->owner == wh_store_role(store);

		if (!is_own && (waiting_shards & wh_bit(block->owner)) != 0)
			continue;

		enum placing placing = place(store, block, WH_SPARES_KEPT);

		if (placing == NOWHERE && has_messages(block))
			waiting_shards |= wh_bit(block->owner);
		else if (!take(store, block, placing != NOWHERE ? placing : place(store, block, 0)))
			return;
	}
}

static void start_write(struct wh_store *store)
{
	struct wh_log_writer *writer = &store->writer;
	bool is_copying = wh_checkpoint_is_copying(store);

	/* A checkpoint must not show what follows an OPENED that it does not include. */
	if (is_copying && !writer->is_opened)
		return;
	writer->write = (struct wh_disk_request){ WH_DISK_WRITE, .offset = writer->head.offset,
						  .pieces = writer->pieces, .then_sync = true,
						  .done = on_written };
	if (!is_copying)
		take_rewrites(store);
	take_queued(store);
	if (huge_block(writer) != NULL)
		wh_bounce_write(store, huge_block(writer));
	else if (writer->write.piece_count > 0)
		wh_store_submit(store, &writer->write, writer->head.file);
}

void wh_writer_advance(struct wh_store *store)
{
	struct wh_log_writer *writer = &store->writer;
	bool has_blocks = !wh_list_empty(&writer->queued) || !wh_list_empty(&writer->rewrites);

	if (wh_list_empty(&writer->writing) && wh_store_now_us(store) >= writer->retry_us) {
		if (has_blocks)
			start_write(store);
		else
			recover(store); /* the cleaner has taken back what failed */
	}
	/* Blocks that wait for room, or for their next try, do not wait for an answer. */
	if (wh_list_empty(&writer->writing) &&
	    (wh_list_empty(&writer->queued) || store->reserve.coming == NULL))
		writer->waits_since_us = WH_NEVER;
	else if (writer->waits_since_us == WH_NEVER || writer->failing || writer->is_applying)
		writer->waits_since_us = wh_store_now_us(store);
}
