/* Appends blocks to the WAL: all that wait go in one write with one sync, one write at a time.
 *
 * After a failure the kernel may have dropped the data and forgotten the error, so that segment is
 * never written or synced again. The same blocks go to a new segment.
 *
 * While too few segments are preallocated, a block with messages waits, and so do its shard's later
 * blocks. Other blocks overtake them. */
#include "control/store/private.h"
#include "dataplane/lib/assert.h"

/* A unit of work is a record, a removed extent, or 1 KiB. A step takes about a millisecond. */
#define WORK_PER_STEP 4096
#define BYTES_PER_WORK 1024

/* A block of over 1/8 of a segment may run past the segment's end, rather than waste that space. */
#define OVERRUN_SHARE 8

#define OWN_BLOCK_BYTES (WH_DISK_ALIGNMENT - sizeof(struct wh_block_head))

uint64_t wh_store_append(struct wh_store *store, enum wh_record_type type, uint64_t store_id,
			 struct wh_bytes text)
{
	struct wh_store_writer *writer = &store->writer;
	struct wh_define_record record = { { .type = type, .key = store_id }, text.size };
	size_t head_bytes = type == WH_RECORD_DEFINE ? sizeof(record) : sizeof(record.head);
	size_t bytes = head_bytes + text.size;
	struct wh_block *block = wh_blocks_room(&writer->queued, store->heap, wh_store_role(store),
						OWN_BLOCK_BYTES, bytes);

	wh_copy(wh_copy(wh_block_end(block), wh_bytes_of(&record, head_bytes)), text);
	wh_block_add(block, bytes);
	writer->uncommitted_bytes += wh_align_up(bytes, WH_RECORD_ALIGNMENT);
	writer->last_own_block = block;
	return block->lsn = ++writer->last_lsn;
}

uint64_t wh_store_last_lsn(const struct wh_store *store)
{
	return store->writer.last_lsn;
}

bool wh_store_is_committed(const struct wh_store *store, uint64_t lsn)
{
	return lsn <= store->writer.committed_lsn;
}

void wh_store_await_commit(struct wh_store *store, struct wh_completion *completion,
			   wh_completion_fn *then)
{
	completion->then = then;
	if (store->writer.last_own_block != NULL)
		wh_list_append(&store->writer.last_own_block->waiting, &completion->link);
	else
		then(completion);
}

void wh_store_on_block(struct wh_store *store, const struct wh_msg_block *msg)
{
	wh_list_append(&store->writer.queued, &msg->block->link);
}

/* The commit point: the block is synced and indexed, so its producer is told. */
static void commit_block(struct wh_store *store, struct wh_block *block)
{
	struct wh_store_writer *writer = &store->writer;

	if (block->owner != wh_store_role(store)) {
		wh_ipc_open(store->ipc, block->owner, WH_MSG_SYNCED, 0);
		return;
	}
	writer->committed_lsn = WH_MAX(writer->committed_lsn, block->lsn);
	if (!writer->is_opened)
		wh_store_tell_mirror(store);
	writer->is_opened = true;
	if (block->lsn != 0)
		writer->uncommitted_bytes -= wh_block_records(block->head).size;
	if (writer->last_own_block == block)
		writer->last_own_block = NULL;
	wh_completions_run(&block->waiting);
	wh_heap_free(store->heap, block);
}

/* Applies a block's next records. Returns the work done: at least `allowed` if records are left. */
static size_t apply_some(struct wh_store *store, const struct wh_block_head *block, size_t allowed)
{
	struct wh_index *index = &store->index;
	struct wh_bytes *records = &store->writer.unapplied;
	size_t work = 0;

	if (records->data == NULL) {
		*records = wh_block_records(block);
		wh_index_add_block(index, block);
		store->checkpointer.wal_bytes_since += wh_block_footprint(block->bytes);
	}
	while (records->size > 0 && work < allowed) {
		const struct wh_record *record = (const void *)records->data;
		size_t extents = index->extent_count;

		if (!wh_index_drop_ahead(index, record, WORK_PER_STEP))
			return allowed;

		/* Recovery has already applied this run's OPENED, which is its first record. */
		bool fits =
			wh_record_next(records) != NULL &&
			(record->type == WH_RECORD_OPENED || wh_index_apply(index, block, record));

		WH_ASSERT(fits);
		work += 1 + extents - WH_MIN(extents, index->extent_count);
		if (record->type != WH_RECORD_MESSAGES)
			work += record->bytes / BYTES_PER_WORK;
	}
	return work;
}

bool wh_store_writer_apply(struct wh_store *store)
{
	struct wh_store_writer *writer = &store->writer;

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
		commit_block(store, block);
	}
	writer->is_applying = !wh_list_empty(&writer->writing);
	return true;
}

static void prepend_all(struct wh_list *list, struct wh_list *first)
{
	wh_list_splice(first, list);
	wh_list_splice(list, first);
}

static void on_failed(struct wh_store *store)
{
	struct wh_store_writer *writer = &store->writer;
	struct wh_store_segment *segment = wh_index_segment(&store->index, writer->head.segment);
	struct wh_list rewrites;

	if (!writer->failing)
		wh_control_log_at(
			store->base, WH_LOG_ERROR,
			"cannot write %s/%s: %s. Publishers are blocked, and nothing more is "
			"confirmed until the log can be written again",
			store->disk->path, writer->write.name,
			strerror((int)-writer->write.result));
	writer->failing = true;
	writer->retry_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
	segment->length = WH_MAX(segment->length, writer->head.offset);
	segment->is_suspect = true;
	writer->head.segment = 0;
	WH_LIST_FOR_EACH(link, &writer->writing)
		wh_block_unseal(wh_block_of(link)->head);
	wh_list_init(&rewrites);
	for (; writer->rewrites_writing > 0; writer->rewrites_writing--)
		wh_list_append(&rewrites, wh_list_pop(&writer->writing));
	prepend_all(&writer->rewrites, &rewrites);
	prepend_all(&writer->queued, &writer->writing);
}

static void clear_failure(struct wh_store *store)
{
	if (store->writer.failing)
		wh_control_log_at(store->base, WH_LOG_WARNING, "the log can be written again");
	store->writer.failing = false;
}

void wh_store_commit(struct wh_store *store)
{
	store->writer.awaits_commit = false;
	store->writer.is_applying = true;
	wh_store_writer_apply(store);
}

static void on_written(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, writer.write);
	struct wh_store_writer *writer = &store->writer;

	writer->waiting_since_us = wh_store_now_us(store);
	wh_store_tell_mirror(store);
	if (request->result < 0) {
		on_failed(store);
		return;
	}
	clear_failure(store);
	store->allocated_bytes[0] +=
		writer->head.offset - WH_MIN(writer->head.offset, store->settings.segment_bytes);
	writer->syncs++;
	if (writer->rewrites_writing < writer->block_count)
		writer->written_us = wh_store_now_us(store);
	writer->synced = writer->head;
	writer->awaits_commit = true;
	if (store->settings.mirror == NULL)
		wh_store_commit(store);
}

static bool has_messages(const struct wh_block *block)
{
	struct wh_bytes records = wh_block_records(block->head);

	for (const struct wh_record *record; (record = wh_record_next(&records)) != NULL;) {
		if (wh_record_is_for_publishes(record))
			return true;
	}
	return false;
}

static bool fits_at(const struct wh_store *store, const struct wh_block *block, uint64_t offset)
{
	uint64_t bytes = wh_block_piece(block).bytes, segment_bytes = store->settings.segment_bytes;

	return offset + bytes <= segment_bytes ||
	       (offset < segment_bytes && bytes > segment_bytes / OVERRUN_SHARE &&
		wh_space_has(store, segment_bytes + bytes) && !wh_pool_is_short(store));
}

enum placement {
	IN_HEAD,
	IN_NEXT_SEGMENT,
	NOWHERE
};

/* Finds where a block can go while leaving `reserved` preallocated segments. */
static enum placement find_placement(const struct wh_store *store, const struct wh_block *block,
				     size_t reserved)
{
	struct wh_wal_position head = store->writer.head;

	if (head.segment != 0 && fits_at(store, block, head.offset))
		return store->pool.prealloc_count >= reserved ? IN_HEAD : NOWHERE;
	return store->pool.prealloc_count > reserved && (reserved == 0 || fits_at(store, block, 0))
		       ? IN_NEXT_SEGMENT
		       : NOWHERE;
}

bool wh_store_writer_refuses_rewrites(const struct wh_store *store)
{
	const struct wh_list *rewrites = &store->writer.rewrites;

	if (wh_list_empty(rewrites))
		return false;

	const struct wh_block *block = wh_block_of(rewrites->next);

	return find_placement(store, block, WH_PREALLOC_FOR_ACKS) == NOWHERE &&
	       (!fits_at(store, block, 0) ||
		(wh_pool_is_short(store) && store->pool.preparing == NULL));
}

static void begin_segment(struct wh_store *store)
{
	struct wh_store_writer *writer = &store->writer;
	struct wh_pool_file file = wh_pool_take(store);

	if (writer->head.segment != 0)
		store->pool.busy_until_us = wh_store_now_us(store) + WH_RETIRED_KEPT_US;
	wh_index_segment(&store->index, file.number)->length = file.length;
	wh_zero_fill_begin(&writer->zero_fill, file.written_bytes, file.length);
	writer->is_head_reused = file.is_reused;
	writer->head_began_us = wh_store_now_us(store);
	writer->head = (struct wh_wal_position){ file.number, 0 };
	writer->write.offset = 0;
}

/* The append point: gives a block its position in the WAL, and adds it to the write. Returns false
 * if the block has to wait for the next write. */
static bool append_block(struct wh_store *store, struct wh_block *block, enum placement placement)
{
	struct wh_store_writer *writer = &store->writer;

	if (placement == NOWHERE || writer->block_count == WH_DISK_PIECES_MAX ||
	    wh_store_huge_block(writer) != NULL ||
	    (placement == IN_NEXT_SEGMENT && writer->block_count > 0))
		return false;
	if (placement == IN_NEXT_SEGMENT)
		begin_segment(store);
	writer->pieces[writer->block_count++] =
		wh_block_seal_front(block, store->index.store, writer->head, store->index.end);
	writer->head.offset += wh_block_piece(block).bytes;
	wh_list_remove(&block->link);
	wh_list_append(&writer->writing, &block->link);
	return true;
}

static void append_rewrites(struct wh_store *store)
{
	struct wh_store_writer *writer = &store->writer;

	WH_LIST_FOR_EACH(link, &writer->rewrites) {
		if (!append_block(store, wh_block_of(link),
				  find_placement(store, wh_block_of(link), WH_PREALLOC_FOR_ACKS)))
			return;
		writer->rewrites_writing++;
	}
}

static void append_queued(struct wh_store *store)
{
	uint64_t waiting_shards = 0;

	WH_LIST_FOR_EACH(link, &store->writer.queued) {
		struct wh_block *block = wh_block_of(link);
		bool is_own = block->owner == wh_store_role(store);

		if (!is_own && (waiting_shards & wh_bit(block->owner)) != 0)
			continue;

		enum placement placement = find_placement(store, block, WH_PREALLOC_RESERVED);

		if (placement == NOWHERE && has_messages(block))
			waiting_shards |= wh_bit(block->owner);
		else if (!append_block(store, block,
				       placement != NOWHERE ? placement
							    : find_placement(store, block, 0)))
			return;
	}
}

/* Keeps the messages that are gathered for a stream apart from those before and after them. */
static void leave_head(struct wh_store *store)
{
	struct wh_store_writer *writer = &store->writer;

	if (writer->rewrites_start_segment && !wh_list_empty(&writer->rewrites)) {
		writer->rewrites_start_segment = false;
		writer->is_head_closed = true;
	}
	if (writer->is_head_closed && store->pool.prealloc_count > WH_PREALLOC_RESERVED)
		writer->head.segment = 0;
	writer->is_head_closed = false;
}

static void start_write(struct wh_store *store)
{
	struct wh_store_writer *writer = &store->writer;
	bool is_copying = wh_checkpoint_is_copying(store);

	/* A checkpoint that began before the OPENED must not show the effect of later records. */
	if (is_copying && !writer->is_opened)
		return;
	if (!is_copying)
		leave_head(store);
	writer->write = (struct wh_disk_request){ WH_DISK_WRITE, .offset = writer->head.offset,
						  .pieces = writer->pieces, .then_sync = true,
						  .done = on_written };
	writer->block_count = 0;
	if (!is_copying)
		append_rewrites(store);
	append_queued(store);
	if (writer->block_count == 0)
		return;
	writer->write.piece_count = writer->block_count;
	wh_store_tell_mirror(store);
	if (wh_store_huge_block(writer) != NULL) {
		wh_bounce_write(store, wh_store_huge_block(writer));
		return;
	}
	/* A copy-on-write file system needs new space even for zeroes. */
	if (!wh_space_is_low(store))
		wh_zero_fill(&writer->zero_fill, &writer->write, writer->pieces);
	wh_store_submit(store, &writer->write, writer->head.segment);
}

void wh_store_writer_advance(struct wh_store *store)
{
	struct wh_store_writer *writer = &store->writer;
	bool has_blocks = !wh_list_empty(&writer->queued) || !wh_list_empty(&writer->rewrites);

	if (wh_list_empty(&writer->writing) && wh_store_now_us(store) >= writer->retry_us) {
		if (has_blocks)
			start_write(store);
		else
			clear_failure(store); /* the compactor withdrew the failed blocks */
	}
	/* Waiting for space, a retry or other nodes does not make the disk unresponsive. */
	if (writer->awaits_commit ||
	    (wh_list_empty(&writer->writing) &&
	     (wh_list_empty(&writer->queued) || store->pool.preparing == NULL)))
		writer->waiting_since_us = WH_NEVER;
	else if (writer->waiting_since_us == WH_NEVER || writer->failing || writer->is_applying)
		writer->waiting_since_us = wh_store_now_us(store);
}
