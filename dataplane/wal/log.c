/* Writes a subqueue's MESSAGES, ACK and DELETE_QUEUE records into its shard's WAL buffer. */
#include "dataplane/wal/log.h"

#include "dataplane/wal/record_builder.h"

void wh_wal_log_append(struct wh_wal_log *log, const struct wh_wal_message *message,
		       struct wh_blob *blob)
{
	size_t bytes = wh_wal_message_bytes(message);
	size_t blob_bytes = blob != NULL ? message->properties.size + message->body.size : 0;
	struct wh_record_builder *builder = log->messages;

	if (!wh_builder_has_room(log->wal, builder, bytes)) {
		struct wh_record head = { .type = WH_RECORD_MESSAGES, .key = log->subqueue_id };

		/* A message's ack must not come before the message. */
		wh_builder_close(log->acks);
		builder = wh_builder_create(log->wal, &log->messages, head,
					    sizeof(struct wh_messages_record), bytes - blob_bytes);
		((struct wh_messages_record *)(void *)builder->bytes)->first = message->seq;
		wh_wal_enqueue(log->wal, &builder->entry, false);
	}

	uint8_t *at = wh_builder_extend(log->wal, builder, bytes - blob_bytes);

	at = wh_wal_message_begin((void *)builder->bytes, at, message);
	if (blob != NULL)
		wh_builder_splice(log->wal, builder, blob, message);
	else
		wh_copy(wh_copy(at, message->properties), message->body);
	wh_wal_totals_add(&log->live, wh_wal_totals_of(message->body.size, message->persistent));
}

size_t wh_wal_log_record_bytes(const struct wh_wal_log *log)
{
	return log->messages != NULL ? log->messages->record_bytes : 0;
}

void wh_wal_log_end_record(struct wh_wal_log *log)
{
	wh_builder_close(log->messages);
}

static struct wh_record_builder *create_acks(struct wh_wal_log *log,
					     struct wh_record_builder **open)
{
	struct wh_record head = { .type = WH_RECORD_ACK, .key = log->subqueue_id };

	return wh_builder_create(log->wal, open, head, sizeof(struct wh_ack_record),
				 sizeof(struct wh_seq_range));
}

static struct wh_record_builder *open_acks(struct wh_wal_log *log)
{
	if (!wh_builder_has_room(log->wal, log->acks, sizeof(struct wh_seq_range)))
		wh_wal_enqueue(log->wal, &create_acks(log, &log->acks)->entry, false);
	return log->acks;
}

static void add_range(struct wh_wal_log *log, struct wh_record_builder *builder,
		      struct wh_seq_range range, struct wh_wal_totals gone)
{
	struct wh_ack_record *record = (void *)builder->bytes;
	size_t count = (builder->used - sizeof(*record)) / sizeof(range);

	wh_wal_totals_subtract(&log->live, gone);
	wh_totals_add(&record->persistent, gone.persistent);
	if (count > 0 &&
	    record->ranges[count - 1].first + record->ranges[count - 1].count == range.first)
		record->ranges[count - 1].count += range.count;
	else
		*(struct wh_seq_range *)wh_builder_extend(log->wal, builder, sizeof(range)) = range;
}

void wh_wal_log_ack(struct wh_wal_log *log, uint64_t first, uint64_t count,
		    struct wh_wal_totals gone)
{
	add_range(log, open_acks(log), (struct wh_seq_range){ first, count }, gone);
}

void wh_wal_log_purge(struct wh_wal_log *log, uint64_t first, uint64_t count,
		      struct wh_wal_totals gone)
{
	struct wh_record_builder *builder = create_acks(log, NULL);

	add_range(log, builder, (struct wh_seq_range){ first, count }, gone);
	wh_wal_enqueue(log->wal, &builder->entry, true);
}

void wh_wal_log_ack_message(struct wh_wal_log *log, uint64_t seq, const struct wh_message *message,
			    uint64_t shards)
{
	struct wh_wal_buffer *wal = log->wal;
	struct wh_wal_totals gone = wh_wal_totals_of(message->body_bytes, message->persistent);

	if (shards == 0) {
		wh_wal_log_ack(log, seq, 1, gone);
		return;
	}
	if (!wh_builder_has_room(wal, log->deferred_acks, sizeof(struct wh_seq_range)))
		wh_list_append(&wal->next_flush,
			       &create_acks(log, &log->deferred_acks)->entry.link);
	add_range(log, log->deferred_acks, (struct wh_seq_range){ seq, 1 }, gone);
	wal->next_flush_shards |= shards;
	wal->next_flush_bytes += wh_message_total_bytes(message);
}

void wh_wal_log_delivered(struct wh_wal_log *log, uint64_t seq, bool durable)
{
	if (seq < log->delivered_end)
		return;
	log->delivered_end = seq + 1;
	if (durable)
		((struct wh_ack_record *)(void *)open_acks(log)->bytes)->delivered_end = seq + 1;
}

void wh_wal_log_delete(struct wh_wal_log *log)
{
	struct wh_record head = { .type = WH_RECORD_DELETE_QUEUE, .key = log->subqueue_id };

	if (log->next_seq <= 1)
		return;
	wh_builder_close(log->messages);
	wh_builder_close(log->acks);
	wh_builder_close(log->deferred_acks);
	wh_wal_enqueue(log->wal, &wh_builder_create(log->wal, NULL, head, sizeof(head), 0)->entry,
		       true);
}
