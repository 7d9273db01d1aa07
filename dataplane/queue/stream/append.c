/* Appends published messages to a stream, and lets consumers read them once they are synced. */
#include "dataplane/message/publish.h"
#include "dataplane/queue/stream/private.h"

static void log_message(struct wh_stream *stream, const struct wh_message *message,
			const struct wh_wal_message *logged, bool caches)
{
	struct wh_ipc *ipc = stream->base.shard->ipc;
	struct wh_blob *blob = message->in_blob ? wh_message_blob(message) : NULL;

	if (caches && blob != NULL) {
		/* The IPC message is the receiver's until its handler returns. */
		blob = wh_blob_adopt(ipc, blob);
		wh_message_set_blob((struct wh_message *)message, blob);
		if (wh_stream_is_stored(stream))
			wh_blob_hold(blob);
	}
	if (caches)
		wh_stream_cache_add(stream, message, logged->deadline_unix_us);
	if (!wh_stream_is_stored(stream))
		return;
	wh_wal_log_append(&stream->log, logged, blob);
	stream->log.next_seq++;
}

static void append(struct wh_stream *stream, const struct wh_message *message, uint64_t unix_us,
		   bool caches)
{
	struct wh_wal_message logged = { stream->next + 1,
					 unix_us,
					 true,
					 wh_message_route(message),
					 wh_message_properties(message),
					 wh_message_body(message) };

	log_message(stream, message, &logged, caches);
	if (stream->appended.stored_bytes >= stream->next_entry_bytes ||
	    unix_us >= stream->next_entry_unix_us)
		wh_stream_index_add(stream, unix_us);
	wh_totals_add(&stream->appended.messages, (struct wh_totals){ 1, logged.body.size });
	stream->appended.stored_bytes += wh_wal_message_bytes(&logged);
	stream->latest_unix_us = unix_us;
	stream->next++;
}

static void advance_synced(struct wh_stream *stream, uint64_t synced)
{
	stream->synced = synced;
	while (!wh_list_empty(&stream->at_head))
		wh_queue_consumer_wake(wh_rotation_consumer(stream->at_head.next));
	wh_queue_make_runnable(&stream->base); /* for retention too */
}

static void await_sync(struct wh_stream *stream)
{
	struct wh_shard *shard = stream->base.shard;
	struct wh_msg_stream_synced msg = { stream->base.id, stream->next };

	if (stream->awaits_sync || stream->synced == stream->next)
		return;
	stream->awaits_sync = true;
	wh_wal_send(&shard->wal, shard->ipc->self, WH_MSG_STREAM_SYNCED,
		    wh_bytes_of(&msg, sizeof(msg)), WH_WAL_SYNCED);
}

void wh_stream_on_synced(struct wh_shard *shard, const struct wh_msg_stream_synced *msg)
{
	struct wh_stream *stream = wh_idmap_get(&shard->queues, msg->queue);

	if (stream == NULL)
		return;
	stream->awaits_sync = false;
	advance_synced(stream, WH_MAX(stream->synced, msg->end));
	await_sync(stream);
}

void wh_stream_enqueue(struct wh_queue *base, const struct wh_msg_publish *msg)
{
	struct wh_stream *stream = WH_STREAM(base);
	struct wh_shard *shard = base->shard;
	struct wh_run batch = wh_publish_run(msg);
	struct wh_totals added = stream->appended.messages;
	uint64_t unix_us = WH_MAX(shard->now_us + shard->epoch_us, stream->latest_unix_us);
	bool is_stored = wh_stream_is_stored(stream);
	bool caches = !is_stored || !wh_list_empty(&base->consumers);
	struct wh_dedup_id id;

	WH_RUN_FOR_EACH(message, batch) {
		if (base->dedup != NULL && wh_dedup_drops(base, message, msg->from, is_stored, &id))
			continue;
		append(stream, message, unix_us, caches);
		if (base->dedup != NULL)
			wh_dedup_remember(base, &id, is_stored ? &stream->log : NULL);
	}
	added = (struct wh_totals){ stream->appended.messages.count - added.count,
				    stream->appended.messages.body_bytes - added.body_bytes };
	wh_queue_count_ready(base, added.count, added.body_bytes);
	wh_queue_count_event(base, WH_PUBLISHED, added.count);
	if (!is_stored) {
		advance_synced(stream, stream->next);
		return;
	}
	if (msg->from.channel != 0)
		wh_wal_note_publisher(&shard->wal, msg->from.channel, true);
	await_sync(stream);
}
