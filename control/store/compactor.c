/* Frees segments and shrinks the index, by writing live messages to the WAL again. For each batch,
 * compactor_plan.c selects records, compactor_batch.c reads them, and this file builds new ones.
 * Messages may be acked meanwhile, and applying a new record does not revive them. */
#include "control/store/private.h"
#include "dataplane/wal/crc32c.h"

#define BYTES_PER_STEP (256 * WH_KIB)
#define BYTES_PER_ITEM 256 /* each item's fixed cost, as bytes of a step */
#define BLOCKS_PER_BATCH 4
#define BLOCKS_PER_SEGMENT 4
#define BLOCKS_PER_WRITE 4

#define EXTENTS_PER_REST_US 2        /* a rest between passes limits their share of the CPU */
#define IDLE_MEASURED_BYTES_PER_US 8 /* the rate of measuring on a busy WAL... */
#define LITTLE_SHARE 4               /* ...while it finds less than a quarter dead */

static size_t block_bytes(const struct wh_store *store)
{
	return WH_MIN(store->compactor.batch.bytes_max / BLOCKS_PER_BATCH,
		      store->settings.segment_bytes / BLOCKS_PER_SEGMENT);
}

static struct wh_block *room_for(struct wh_store *store, size_t bytes)
{
	return wh_blocks_room(&store->compactor.blocks, store->heap, wh_store_role(store),
			      block_bytes(store) - sizeof(struct wh_block_head), bytes);
}

static void add_record(struct wh_store *store, struct wh_block *block, const void *end)
{
	size_t bytes = (size_t)((const uint8_t *)end - (uint8_t *)wh_block_end(block));

	wh_block_add(block, bytes);
	store->compactor.copied_bytes += bytes;
}

static void report_damage(struct wh_store *store, struct wh_batch_item *item)
{
	item->is_missing = true;
	wh_index_segment(&store->index, item->segment)->retry_us = WH_NEVER;
	wh_store_report_damage(store, (struct wh_wal_position){ item->segment, item->offset },
			       "a record fails its checksum");
}

/* Returns the item's extent, or NULL if all of its messages have been removed meanwhile. */
static struct wh_extent *extent_of(const struct wh_index_subqueue *subqueue,
				   const struct wh_batch_item *item)
{
	struct wh_extent *extent = subqueue != NULL ? wh_extent_seek(subqueue, item->first) : NULL;

	return extent != NULL && extent->segment->number == item->segment &&
			       extent->offset == item->offset
		       ? extent
		       : NULL;
}

static const struct wh_messages_record *record_of(const struct wh_batch_item *item)
{
	return (const void *)item->data;
}

static bool is_stale(const struct wh_extent *extent, const struct wh_wal_message *message)
{
	return extent->has_stale && !message->persistent;
}

/* Whether the item was read and is the extent's record. A mismatch is reported as damage. */
static bool check(struct wh_store *store, const struct wh_index_subqueue *subqueue,
		  const struct wh_extent *extent, struct wh_batch_item *item)
{
	if (!item->is_missing &&
	    (!wh_record_holds(&record_of(item)->head, extent->bytes, subqueue->id, extent->first) ||
	     record_of(item)->span != extent->span))
		report_damage(store, item);
	return !item->is_missing;
}

static void measure(struct wh_store *store, struct wh_index_subqueue *subqueue,
		    struct wh_batch_item *item)
{
	struct wh_extent *extent = extent_of(subqueue, item);
	struct wh_wal_message message;
	uint64_t bytes = sizeof(struct wh_messages_record);

	if (extent == NULL || !check(store, subqueue, extent, item))
		return;
	for (struct wh_message_cursor cursor = wh_message_cursor_of(record_of(item));
	     wh_message_cursor_next(&cursor, &message);) {
		if (wh_extent_is_live(extent, message.seq) && !is_stale(extent, &message))
			bytes += wh_wal_message_bytes(&message);
	}
	store->compactor.measured_bytes += item->bytes;
	store->compactor.found_dead_bytes +=
		wh_extent_live_bytes(extent) - WH_MIN(wh_extent_live_bytes(extent), bytes);
	wh_extent_measure(&store->index, subqueue, extent, bytes);
}

/* Acks the transient messages of an earlier run. Their shard would do so only on reading them. */
static void drop_stale(struct wh_store *store, const struct wh_index_subqueue *subqueue,
		       const struct wh_extent *extent, const struct wh_batch_item *item)
{
	struct wh_block *block = room_for(
		store, sizeof(struct wh_ack_record) + extent->live * sizeof(struct wh_seq_range));
	struct wh_ack_record *record = wh_block_end(block);
	struct wh_seq_range *end = record->ranges;
	struct wh_wal_message message;

	*record = (struct wh_ack_record){ { .type = WH_RECORD_ACK, .key = subqueue->id } };
	for (struct wh_message_cursor cursor = wh_message_cursor_of(record_of(item));
	     wh_message_cursor_next(&cursor, &message);) {
		if (!is_stale(extent, &message) || !wh_extent_is_live(extent, message.seq))
			continue;
		if (end > record->ranges && end[-1].first + end[-1].count == message.seq)
			end[-1].count++;
		else if (end < record->ranges + extent->live)
			*end++ = (struct wh_seq_range){ message.seq, 1 };
	}
	add_record(store, block, end);
}

/* Copies the live messages. Returns their end, or NULL if the record disagrees with the index. */
static uint8_t *copy_live(struct wh_messages_record *to, uint8_t *at,
			  const struct wh_extent *extent, const struct wh_messages_record *from)
{
	struct wh_wal_message message;
	uint32_t live = 0;

	for (struct wh_message_cursor cursor = wh_message_cursor_of(from);
	     wh_message_cursor_next(&cursor, &message);) {
		if (!wh_extent_is_live(extent, message.seq))
			continue;
		live++;
		if (is_stale(extent, &message))
			continue;
		if (to->count == 0)
			to->first = message.seq;
		at = wh_wal_message_begin(to, at, &message);
		at = wh_copy(wh_copy(at, message.properties), message.body);
	}
	return live == extent->live ? at : NULL;
}

/* Builds one COMPACTED record from checked items, whose sizes add up to `bytes`. */
static void merge(struct wh_store *store, const struct wh_index_subqueue *subqueue,
		  struct wh_batch_item *item, const struct wh_batch_item *end, size_t bytes)
{
	struct wh_block *block = room_for(store, bytes);
	struct wh_messages_record *record = wh_block_end(block);
	uint8_t *at = (uint8_t *)(record + 1);

	*record =
		(struct wh_messages_record){ { .type = WH_RECORD_COMPACTED, .key = subqueue->id } };
	for (; item < end; item++) {
		const struct wh_extent *extent = extent_of(subqueue, item);

		if (extent != NULL &&
		    (at = copy_live(record, at, extent, record_of(item))) == NULL) {
			report_damage(store, item);
			break;
		}
	}
	if (at != NULL && record->count > 0) {
		add_record(store, block, at);
	} else if (wh_block_records(block->head).size == 0) {
		wh_list_remove(&block->link);
		wh_heap_free(store->heap, block);
	}
}

/* Rewrites the next item and those to be merged with it, stopping at a damaged one. */
static void rewrite(struct wh_store *store, const struct wh_index_subqueue *subqueue)
{
	struct wh_compactor *self = &store->compactor;
	struct wh_batch_item *first = &self->batch.items[self->next_item], *item = first;
	size_t bytes = 0;

	do {
		const struct wh_extent *extent = extent_of(subqueue, item);

		self->next_item++;
		if (extent == NULL)
			continue;
		if (!check(store, subqueue, extent, item))
			break;
		if (extent->has_stale)
			drop_stale(store, subqueue, extent, item);
		if (extent->segment->compact_pass == self->pass)
			self->remaining_bytes -=
				WH_MIN(self->remaining_bytes, wh_extent_live_bytes(extent));
		bytes += item->bytes;
	} while (++item < self->batch.items + self->batch.count && item->purpose == WH_TO_MERGE);
	if (bytes > 0)
		merge(store, subqueue, first, item, bytes);
}

/* A large record has one message, so compacting it changes only its type and its checksum. */
static void checksum_large(struct wh_store *store, const struct wh_index_subqueue *subqueue,
			   struct wh_batch_item *item)
{
	struct wh_compactor *self = &store->compactor;
	struct wh_messages_record *record = wh_block_end(self->large);
	struct wh_bytes head = wh_bytes_of(&record->head.bytes, sizeof(*record) - sizeof(uint32_t));

	if (item->is_missing || extent_of(subqueue, item) == NULL) {
		self->next_item++;
		return;
	}
	if (self->checksummed_bytes == 0) {
		self->old_crc = wh_crc32c(head);
		record->head.type = WH_RECORD_COMPACTED;
		self->new_crc = wh_crc32c(head);
		self->checksummed_bytes = sizeof(*record);
	}

	struct wh_bytes part =
		wh_bytes_of(item->data + self->checksummed_bytes,
			    WH_MIN(item->bytes - self->checksummed_bytes, BYTES_PER_STEP));

	self->old_crc = wh_crc32c_extend(self->old_crc, part);
	self->new_crc = wh_crc32c_extend(self->new_crc, part);
	self->checksummed_bytes += part.size;
	if (self->checksummed_bytes < item->bytes)
		return;
	self->next_item++;
	if (self->old_crc != record->head.crc || record->head.bytes != item->bytes ||
	    record->head.key != item->subqueue || record->first != item->first ||
	    record->span != 1 || record->count != 1 || extent_of(subqueue, item)->span != 1) {
		report_damage(store, item);
		return;
	}
	record->head.crc = self->new_crc;
	self->large->head->bytes += item->bytes;
	self->copied_bytes += item->bytes;
	self->remaining_bytes -= WH_MIN(self->remaining_bytes, item->bytes);
	wh_list_append(&self->blocks, &self->large->link);
	self->large = NULL;
}

static bool has_unwritten_blocks(const struct wh_store *store)
{
	return !wh_list_empty(&store->writer.rewrites) || store->writer.rewrites_writing > 0;
}

static void submit_blocks(struct wh_store *store)
{
	wh_list_splice(&store->writer.rewrites, &store->compactor.blocks);
	store->compactor.copied_bytes = 0;
}

/* The writer gets a few blocks at a time, so that confirms do not wait behind a long write. */
static bool may_copy(struct wh_store *store)
{
	if (store->compactor.copied_bytes < BLOCKS_PER_WRITE * block_bytes(store))
		return true;
	if (has_unwritten_blocks(store))
		return false;
	submit_blocks(store);
	return true;
}

static void free_batch(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;

	wh_heap_free(store->heap, self->large);
	self->large = NULL;
	self->next_item = self->checksummed_bytes = 0;
	wh_batch_free(store, &self->batch);
}

static bool copy(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;
	size_t work = 0;

	while (work < BYTES_PER_STEP && may_copy(store)) {
		if (self->next_item == self->batch.count) {
			free_batch(store);
			wh_batch_begin(store, &self->batch);
			self->state = WH_COMPACTOR_PLANNING;
			return true;
		}

		struct wh_batch_item *item = &self->batch.items[self->next_item];
		struct wh_index_subqueue *subqueue = wh_index_find(&store->index, item->subqueue);

		if (self->large != NULL) {
			checksum_large(store, subqueue, item);
			return true;
		}
		if (item->purpose == WH_TO_MEASURE)
			measure(store, subqueue, &self->batch.items[self->next_item++]);
		else
			rewrite(store, subqueue);
		for (; item < self->batch.items + self->next_item; item++)
			work += item->bytes + BYTES_PER_ITEM;
	}
	return work > 0;
}

static void end_pass(struct wh_store *store)
{
	free_batch(store);
	submit_blocks(store);
	store->compactor.state = WH_COMPACTOR_SYNCING;
}

static void close_batch(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;
	struct wh_batch *batch = &self->batch;

	if (batch->count == 0) {
		end_pass(store);
	} else if (batch->count > 1 || batch->bytes <= WH_RECORD_BYTES_USUAL) {
		wh_batch_close(store, batch, NULL);
		self->state = WH_COMPACTOR_READING;
	} else if (wh_budget_has_room(store->budget, batch->bytes)) {
		self->large = wh_block_create(store->heap, wh_store_role(store), batch->bytes);
		wh_batch_close(store, batch, wh_block_end(self->large));
		self->state = WH_COMPACTOR_READING;
	} else {
		wh_index_segment(&store->index, batch->items->segment)->retry_us =
			wh_store_now_us(store) + WH_STORE_RETRY_US;
		batch->count = batch->bytes = 0;
	}
}

static void finish(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;
	uint64_t now_us = wh_store_now_us(store);

	self->state = WH_COMPACTOR_IDLE;
	self->merges = false;
	self->remaining_bytes = 0;
	self->next_us = now_us + store->index.extent_count / EXTENTS_PER_REST_US;
	if (self->found_dead_bytes < self->measured_bytes / LITTLE_SHARE)
		self->measure_us = now_us + self->measured_bytes / IDLE_MEASURED_BYTES_PER_US;
	store->gc.is_due = true;
}

/* Ends the pass early, and drops its unwritten blocks, on which nothing depends. The next pass is
 * delayed, since the same cause may stop it too. */
static void abandon(struct wh_store *store)
{
	wh_store_free_blocks(store, &store->compactor.blocks);
	wh_store_free_blocks(store, &store->writer.rewrites);
	end_pass(store);
	store->compactor.retry_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
}

bool wh_compactor_advance(struct wh_store *store)
{
	struct wh_compactor *self = &store->compactor;

	if (self->state == WH_COMPACTOR_IDLE)
		return false;
	if (self->batch.reads == 0 &&
	    (store->state != WH_STORE_OPEN || wh_store_writer_refuses_rewrites(store)))
		abandon(store);
	switch (self->state) {
	case WH_COMPACTOR_PLANNING:
		if (wh_compactor_plan_advance(store))
			close_batch(store);
		return true;
	case WH_COMPACTOR_READING:
		if (!wh_batch_read(store, &self->batch))
			return false;
		self->state = WH_COMPACTOR_COPYING;
		return true;
	case WH_COMPACTOR_COPYING:
		return copy(store);
	default:
		if (has_unwritten_blocks(store))
			return false;
		finish(store);
		return true;
	}
}
