#include "control/store/rewrite.h"
#include "dataplane/lib/assert.h"

static const struct wh_messages_record *record_of(const struct wh_batch_item *item)
{
	return (const void *)item->data;
}

static bool is_live(const struct wh_batch_item *item)
{
	return item->extent.live > 0;
}

static bool is_stale(const struct wh_extent *extent, const struct wh_wal_message *message)
{
	return extent->has_stale && !message->persistent;
}

/* Whether the item was read and is its extent's record. A mismatch is noted as damage. */
static bool check(struct wh_batch_item *item)
{
	const struct wh_extent *extent = &item->extent;

	if (item->is_missing)
		return false;
	item->is_damaged = !wh_record_holds(&record_of(item)->head, item->salt, extent->bytes,
					    item->subqueue, extent->first) ||
			   record_of(item)->span != extent->span;
	return !item->is_damaged;
}

static void measure(struct wh_batch_item *item)
{
	struct wh_wal_message message;

	if (!is_live(item) || !check(item))
		return;
	item->live_bytes = sizeof(struct wh_messages_record);
	for (struct wh_message_cursor cursor = wh_message_cursor_of(record_of(item));
	     wh_message_cursor_next(&cursor, &message);) {
		if (wh_extent_is_live(&item->extent, message.seq) &&
		    !is_stale(&item->extent, &message))
			item->live_bytes += (uint32_t)wh_wal_message_bytes(&message);
	}
}

static void add_record(struct wh_block *block, const void *end)
{
	wh_block_add(block, (size_t)((const uint8_t *)end - (uint8_t *)wh_block_end(block)));
}

/* Acks the transient messages of an earlier run. Their shard would do so only on reading them. */
static void drop_stale(struct wh_block *block, const struct wh_batch_item *item)
{
	const struct wh_extent *extent = &item->extent;
	struct wh_ack_record *record = wh_block_end(block);
	struct wh_seq_range *end = record->ranges;
	struct wh_wal_message message;

	*record = (struct wh_ack_record){ { .type = WH_RECORD_ACK, .key = item->subqueue } };
	for (struct wh_message_cursor cursor = wh_message_cursor_of(record_of(item));
	     wh_message_cursor_next(&cursor, &message);) {
		if (!is_stale(extent, &message) || !wh_extent_is_live(extent, message.seq))
			continue;
		if (end > record->ranges && end[-1].first + end[-1].count == message.seq)
			end[-1].count++;
		else if (end < record->ranges + extent->live)
			*end++ = (struct wh_seq_range){ message.seq, 1 };
	}
	add_record(block, end);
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

/* Builds one COMPACTED record from checked items. */
static void merge(struct wh_block *block, struct wh_batch_item *item,
		  const struct wh_batch_item *end)
{
	struct wh_messages_record *record = wh_block_end(block);
	uint8_t *at = (uint8_t *)(record + 1);

	*record = (struct wh_messages_record){ { .type = WH_RECORD_COMPACTED,
						 .key = item->subqueue } };
	for (; item < end; item++) {
		if (is_live(item) &&
		    (at = copy_live(record, at, &item->extent, record_of(item))) == NULL) {
			item->is_damaged = true;
			return;
		}
	}
	if (record->count > 0)
		add_record(block, at);
}

/* Returns the end of the run that starts at `item`. */
static struct wh_batch_item *run_end(const struct wh_rewrite *self, struct wh_batch_item *item)
{
	while (++item < self->end && item->purpose == WH_TO_MERGE)
		continue;
	return item;
}

static size_t room_for_run(const struct wh_rewrite *self, struct wh_batch_item *item)
{
	size_t bytes = 0;

	for (const struct wh_batch_item *end = run_end(self, item); item < end; item++) {
		if (item->purpose == WH_TO_MEASURE || item->is_missing || !is_live(item))
			continue;
		bytes += item->bytes;
		if (item->extent.has_stale)
			bytes += sizeof(struct wh_ack_record) +
				 item->extent.live * sizeof(struct wh_seq_range);
	}
	return bytes;
}

size_t wh_rewrite_room(const struct wh_rewrite *self)
{
	size_t bytes = 0;

	for (struct wh_batch_item *item = self->next; item < self->end && bytes == 0;
	     item = run_end(self, item))
		bytes = room_for_run(self, item);
	return bytes;
}

/* Rewrites the next item and those to be merged with it, stopping after a bad one. */
static void rewrite_run(struct wh_rewrite *self)
{
	struct wh_batch_item *first = self->next, *item = first, *end = run_end(self, first);
	bool has_any = false;

	for (; item < end; item++) {
		if (!is_live(item))
			continue;
		if (!check(item))
			break;
		WH_ASSERT(self->block != NULL); /* wh_rewrite_room has asked for one */
		if (item->extent.has_stale)
			drop_stale(self->block, item);
		has_any = true;
	}
	if (has_any)
		merge(self->block, first, item);
	self->next = item < end ? item + 1 : end;
}

void wh_rewrite_items(struct wh_disk_request *request)
{
	struct wh_rewrite *self = WH_CONTAINER_OF(request, struct wh_rewrite, request);

	while (self->next < self->end) {
		if (self->next->purpose == WH_TO_MEASURE)
			measure(self->next++);
		else if (self->block == NULL ||
			 room_for_run(self, self->next) <= wh_block_room(self->block))
			rewrite_run(self);
		else
			return;
	}
}

/* A large record has one message, so compacting it changes only its type and its checksum. */
void wh_rewrite_large(struct wh_disk_request *request)
{
	struct wh_rewrite *self = WH_CONTAINER_OF(request, struct wh_rewrite, request);
	struct wh_batch_item *item = self->next++;
	struct wh_messages_record *record = wh_block_end(self->block);

	if (!is_live(item) || !check(item))
		return;
	item->is_damaged = record->span != 1 || record->count != 1;
	if (item->is_damaged)
		return;
	record->head.type = WH_RECORD_COMPACTED;
	wh_block_add(self->block, item->bytes);
}
