/* Appends blocks to the log: all that wait, in one write with one sync, and one write at a time.
 *
 * After a failure the kernel may have dropped the data and forgotten the error, so that file is
 * never written or synced again. The same blocks go to a new one. */
#include "control/store/private.h"
#include "dataplane/base/assert.h"

#define OWN_BLOCK_BYTES (WH_DISK_ALIGNMENT - sizeof(struct wh_block_head))

struct wh_block *wh_add_own_record(struct wh_store *store, struct wh_list *blocks,
				   size_t usual_bytes, struct wh_record head, struct wh_bytes text)
{
	bool has_text = head.type == WH_RECORD_DEFINE;
	size_t bytes = has_text ? sizeof(struct wh_define_record) + text.size : sizeof(head);
	struct wh_block *block =
		wh_blocks_room(blocks, store->heap, wh_store_role(store), usual_bytes, bytes);
	struct wh_define_record *record = wh_block_end(block);

	*(struct wh_record *)wh_block_end(block) = head;
	if (has_text) {
		record->text_bytes = text.size;
		wh_copy(record->text, text);
	}
	wh_block_add(block, bytes);
	return block;
}

uint64_t wh_store_add(struct wh_store *store, enum wh_record_type type, uint64_t key,
		      struct wh_bytes text)
{
	struct wh_log_writer *writer = &store->writer;

	writer->awaited = wh_add_own_record(store, &writer->queued, OWN_BLOCK_BYTES,
					    (struct wh_record){ .type = type, .key = key }, text);
	writer->awaited->serial = ++writer->last_serial;
	return writer->last_serial;
}

uint64_t wh_writer_add_blocks(struct wh_store *store, struct wh_list *blocks)
{
	struct wh_log_writer *writer = &store->writer;

	if (wh_list_empty(blocks))
		return 0;
	wh_block_of(blocks->prev)->serial = ++writer->last_serial;
	wh_list_splice(&writer->queued, blocks);
	return writer->last_serial;
}

bool wh_store_is_synced(const struct wh_store *store, uint64_t serial)
{
	return serial <= store->writer.synced_serial;
}

void wh_store_await(struct wh_store *store, struct wh_ticket *ticket, wh_ticket_fn *then)
{
	ticket->then = then;
	if (store->writer.awaited != NULL)
		wh_list_append(&store->writer.awaited->waiting, &ticket->link);
	else
		then(store->control, ticket);
}

void wh_store_on_block(struct wh_store *store, const struct wh_mail_block *mail)
{
	wh_list_append(&store->writer.queued, &mail->block->link);
}

static void fail(struct wh_store *store, const struct wh_disk_request *request, const char *verb)
{
	struct wh_log_writer *writer = &store->writer;

	if (!writer->failing)
		wh_control_log(store->control,
			       "cannot %s %s/%s: %s. Publishers are blocked, and nothing more is "
			       "confirmed until the log can be written again",
			       verb, store->disk->path, request->name,
			       strerror((int)-request->result));
	writer->failing = true;
	writer->retry_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
}

static void recover(struct wh_store *store)
{
	if (store->writer.failing)
		wh_control_log(store->control, "the log can be written again");
	store->writer.failing = false;
}

static void apply(struct wh_store *store, const struct wh_block_head *block)
{
	struct wh_bytes records = wh_block_records(block);
	const struct wh_record *record;

	wh_catalog_add_block(&store->catalog, block);
	store->checkpointer.log_bytes_since += wh_block_footprint(block->bytes);
	store->unmeasured_bytes += wh_block_footprint(block->bytes);
	while ((record = wh_record_next(&records)) != NULL) {
		bool fits = wh_catalog_apply(&store->catalog, block, record);

		WH_ASSERT(fits);
	}
}

static void retire(struct wh_store *store, struct wh_block *block)
{
	struct wh_log_writer *writer = &store->writer;

	if (block->owner != wh_store_role(store)) {
		wh_post_open(store->control->post, block->owner, WH_MAIL_SYNCED, 0);
		return;
	}
	writer->synced_serial = WH_MAX(writer->synced_serial, block->serial);
	if (writer->awaited == block)
		writer->awaited = NULL;
	while (!wh_list_empty(&block->waiting)) {
		struct wh_ticket *ticket = WH_LIST_POP(&block->waiting, struct wh_ticket, link);

		ticket->then(store->control, ticket);
	}
	wh_heap_free(store->heap, block);
}

static void on_written(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, writer.write);
	struct wh_log_writer *writer = &store->writer;

	writer->waits_since_us = wh_store_now_us(store);
	if (request->result < 0) {
		fail(store, request, "write");
		/* If nothing was ever synced in it, this has it swept away. */
		wh_catalog_file(&store->catalog, writer->head.file)->length =
			WH_MAX(writer->head.offset, store->settings.file_bytes);
		writer->head.file = 0;
		wh_list_splice(&writer->writing, &writer->queued);
		wh_list_splice(&writer->queued, &writer->writing);
		return;
	}
	recover(store);
	writer->syncs++;
	writer->written_us = wh_store_now_us(store);
	while (!wh_list_empty(&writer->writing)) {
		struct wh_block *block = wh_block_of(wh_list_pop(&writer->writing));

		apply(store, block->head);
		retire(store, block);
	}
}

static bool head_has_room(const struct wh_store *store)
{
	return store->writer.head.file != 0 &&
	       store->writer.head.offset < store->settings.file_bytes;
}

static void write_queued(struct wh_store *store)
{
	struct wh_log_writer *writer = &store->writer;

	writer->write = (struct wh_disk_request){ WH_DISK_WRITE, .offset = writer->head.offset,
						  .pieces = writer->pieces, .then_sync = true,
						  .done = on_written };
	/* The last block may run over the size of the file, which wastes none of it. */
	while (!wh_list_empty(&writer->queued) && writer->write.piece_count < WH_DISK_PIECES_MAX &&
	       head_has_room(store)) {
		struct wh_block *block = wh_block_of(wh_list_pop(&writer->queued));

		wh_block_seal(block->head, store->catalog.store, writer->head, store->catalog.end);
		writer->pieces[writer->write.piece_count++] = wh_block_piece(block);
		writer->head.offset += wh_block_piece(block).bytes;
		wh_list_append(&writer->writing, &block->link);
	}
	wh_store_submit(store, &writer->write, writer->head.file);
}

static void on_prepared(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, writer.prepare);
	struct wh_log_writer *writer = &store->writer;

	if (request->result < 0) {
		fail(store, request, "make");
		writer->remake = true;
		writer->spare = WH_SPARE_NONE;
	} else if (request->verb == WH_DISK_CREATE) {
		request->verb = WH_DISK_SYNC_DIRECTORY;
		wh_store_submit(store, request, writer->last_file);
	} else {
		writer->spare = WH_SPARE_READY;
		/* Otherwise the next write will tell, but blocked publishers cause none. */
		if (head_has_room(store) || wh_list_empty(&writer->queued))
			recover(store);
		wh_space_measure(store);
	}
}

void wh_writer_advance(struct wh_store *store)
{
	struct wh_log_writer *writer = &store->writer;
	bool may_retry = wh_store_now_us(store) >= writer->retry_us;
	bool wants_write = !wh_list_empty(&writer->queued) && wh_list_empty(&writer->writing) &&
			   !wh_checkpoint_is_copying(store);

	if (wh_list_empty(&writer->queued) && wh_list_empty(&writer->writing))
		writer->waits_since_us = WH_NEVER;
	else if (writer->waits_since_us == WH_NEVER || writer->failing ||
		 wh_checkpoint_is_copying(store))
		writer->waits_since_us = wh_store_now_us(store);
	if (wants_write && !head_has_room(store) && writer->spare == WH_SPARE_READY && may_retry) {
		writer->head = (struct wh_log_position){ writer->last_file, 0 };
		writer->spare = WH_SPARE_NONE;
	}
	if (wants_write && head_has_room(store))
		write_queued(store);
	if (writer->spare == WH_SPARE_NONE && may_retry) {
		writer->spare = WH_SPARE_COMING;
		writer->last_file += !writer->remake;
		writer->remake = false;
		writer->prepare = (struct wh_disk_request){ WH_DISK_CREATE,
							    .bytes = store->settings.file_bytes,
							    .done = on_prepared };
		wh_store_submit(store, &writer->prepare, writer->last_file);
	}
}
