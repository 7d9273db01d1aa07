/* A stream's sparse index, by which it finds a time and applies retention. Retention removes the
 * messages from one entry to the next together. Each entry is stored as a note. */
#include "dataplane/queue/stream/private.h"

/* As in RabbitMQ, x-max-length-bytes never takes the newest segment's worth of messages. */
#define SEGMENT_BYTES_MAX (16 * WH_MIB)

/* Entries are closer than WH_STREAM_INDEX_INTERVAL_BYTES only in a short stream with small
 * segments, or in one that is written slowly. */
#define INTERVAL_BYTES_MIN (4 * WH_KIB)
#define CLOSE_ENTRIES_MAX 1024
#define INTERVALS_PER_AGE 64

#define ENTRIES_PER_STEP 1024

/* The key is the offset. */
struct slot {
	struct wh_window_entry head;
	struct wh_stream_index_entry entry;
};

static struct slot *slot_at(const struct wh_stream *stream, size_t at)
{
	return wh_window_at(&stream->index, sizeof(struct slot), at);
}

static const struct wh_stream_index_entry *first_entry(const struct wh_stream *stream)
{
	return &slot_at(stream, stream->index.first)->entry;
}

/* Where the first entry's messages end: the second entry, or what the next one would be. */
static struct wh_stream_index_entry second_entry(const struct wh_stream *stream)
{
	if (stream->index.first + 1 < stream->index.end)
		return slot_at(stream, stream->index.first + 1)->entry;
	return (struct wh_stream_index_entry){ stream->next,
					       .previous_unix_us = stream->latest_unix_us,
					       .before = stream->appended };
}

static void put(struct wh_stream *stream, struct wh_stream_index_entry entry)
{
	*(struct slot *)wh_window_append(&stream->index, sizeof(struct slot),
					 stream->base.shard->heap) =
		(struct slot){ { entry.offset, true }, entry };
}

static void drop_first_entry(struct wh_stream *stream)
{
	slot_at(stream, stream->index.first)->head.alive = false;
	wh_window_trim(&stream->index, sizeof(struct slot), stream->base.shard->heap);
}

static uint64_t bytes_from(const struct wh_stream *stream,
			   const struct wh_stream_index_entry *entry)
{
	return stream->appended.stored_bytes - entry->before.stored_bytes;
}

void wh_stream_index_add(struct wh_stream *stream, uint64_t unix_us)
{
	const struct wh_queue_args *args = stream->base.args;
	struct wh_stream_index_entry entry = { stream->next, unix_us, stream->latest_unix_us,
					       stream->appended };

	put(stream, entry);

	uint64_t interval_bytes =
		WH_MAX(WH_MAX(args->segment_bytes, INTERVAL_BYTES_MIN),
		       bytes_from(stream, first_entry(stream)) / CLOSE_ENTRIES_MAX);

	stream->next_entry_bytes =
		entry.before.stored_bytes + WH_MIN(interval_bytes, WH_STREAM_INDEX_INTERVAL_BYTES);
	stream->next_entry_unix_us =
		unix_us + WH_MIN(args->age_max_ms / INTERVALS_PER_AGE,
				 WH_STREAM_INDEX_INTERVAL_US / WH_MILLISECOND_US) *
				  WH_MILLISECOND_US;
	if (!wh_stream_is_stored(stream))
		return;
	memcpy(wh_wal_note(&stream->notes, &stream->log, entry.offset, sizeof(entry)), &entry,
	       sizeof(entry));
	wh_wal_end_note(&stream->notes);
}

void wh_stream_restore_note(struct wh_queue *base, struct wh_bytes text)
{
	struct wh_stream *stream = WH_STREAM(base);
	struct wh_stream_index_entry entry;

	if (text.size != sizeof(entry))
		return;
	memcpy(&entry, text.data, sizeof(entry));
	if (wh_window_empty(&stream->index) ||
	    entry.offset > slot_at(stream, stream->index.end - 1)->entry.offset)
		put(stream, entry);
}

/* The store has the totals of what is live. The size of the messages after the last entry is taken
 * as the least possible, and their time as the latest possible, so that retention is never early.
 */
static void restore_sums(struct wh_stream *stream, const struct wh_msg_restore *msg)
{
	const struct wh_stream_index_entry *last = &slot_at(stream, stream->index.end - 1)->entry;
	uint64_t unix_us = stream->base.shard->now_us + stream->base.shard->epoch_us;
	struct wh_totals all = first_entry(stream)->before.messages;

	wh_totals_add(&all, (struct wh_totals){ msg->count, msg->body_bytes });

	struct wh_totals tail = all;

	wh_totals_subtract(&tail, last->before.messages);
	stream->appended =
		(struct wh_stream_sums){ all, last->before.stored_bytes + tail.body_bytes +
						      tail.count * sizeof(struct wh_message_head) };
	stream->latest_unix_us =
		WH_MIN(WH_MAX(unix_us, last->unix_us), last->unix_us + WH_STREAM_INDEX_INTERVAL_US);
}

/* A crash can come between the ACK that retention logs and its FORGET. */
void wh_stream_restore(struct wh_queue *base, const struct wh_msg_restore *msg)
{
	struct wh_stream *stream = WH_STREAM(base);
	struct wh_totals live = { msg->count, msg->body_bytes };

	stream->log.next_seq = msg->next_seq;
	stream->next = stream->synced = msg->next_seq - 1;
	stream->first = WH_MIN(msg->first_seq - 1, stream->next);
	while (!wh_window_empty(&stream->index) && first_entry(stream)->offset < stream->first)
		drop_first_entry(stream);
	if (stream->first == stream->next)
		wh_window_clear(&stream->index, base->shard->heap);
	else if (wh_window_empty(&stream->index))
		put(stream, (struct wh_stream_index_entry){
				    stream->first, base->shard->now_us + base->shard->epoch_us });
	if (wh_window_empty(&stream->index))
		return;
	restore_sums(stream, msg);
	wh_queue_charge_arrivals(base, live, WH_MAX(msg->stored_bytes, msg->body_bytes), 0);
	wh_queue_count_ready(base, live.count, live.body_bytes);
	wh_queue_make_runnable(base);
}

uint64_t wh_stream_index_seek(const struct wh_stream *stream, uint64_t unix_us)
{
	size_t low = stream->index.first;

	if (wh_window_empty(&stream->index) || unix_us > stream->latest_unix_us)
		return stream->next;
	for (size_t count = stream->index.end - low; count > 1; count -= count / 2) {
		if (slot_at(stream, low + count / 2)->entry.previous_unix_us < unix_us)
			low += count / 2;
	}
	return slot_at(stream, low)->entry.offset;
}

uint64_t wh_stream_first_unix_us(const struct wh_stream *stream)
{
	return first_entry(stream)->unix_us;
}

/* Returns the Unix time at which the first entry's messages have to go, or UINT64_MAX. */
static uint64_t first_goes_unix_us(const struct wh_stream *stream)
{
	const struct wh_queue_args *args = stream->base.args;

	if (wh_window_empty(&stream->index))
		return UINT64_MAX;

	struct wh_stream_index_entry second = second_entry(stream);

	if (second.offset > stream->synced)
		return UINT64_MAX;
	if (bytes_from(stream, first_entry(stream)) > args->bytes_max &&
	    second.offset < stream->next &&
	    bytes_from(stream, &second) >= WH_MIN(args->segment_bytes, SEGMENT_BYTES_MAX))
		return 0;
	return args->age_max_ms != WH_UNLIMITED
		       ? second.previous_unix_us + args->age_max_ms * WH_MILLISECOND_US
		       : UINT64_MAX;
}

/* Returns the totals of the messages. */
static struct wh_totals remove_first(struct wh_stream *stream)
{
	struct wh_stream_index_entry second = second_entry(stream);
	struct wh_totals gone = second.before.messages;

	wh_totals_subtract(&gone, first_entry(stream)->before.messages);
	stream->first = second.offset;
	drop_first_entry(stream);
	if (wh_window_empty(&stream->index))
		stream->next_entry_bytes = 0;
	return gone;
}

static void remove_due(struct wh_stream *stream, uint64_t unix_us)
{
	struct wh_queue *base = &stream->base;
	uint64_t first = stream->first;
	struct wh_totals gone = { 0 };

	for (unsigned left = ENTRIES_PER_STEP; left > 0 && first_goes_unix_us(stream) <= unix_us;
	     left--)
		wh_totals_add(&gone, remove_first(stream));
	gone = (struct wh_totals){ WH_MIN(gone.count, base->ready),
				   WH_MIN(gone.body_bytes, base->ready_bytes) };
	if (wh_window_empty(&stream->index))
		gone = (struct wh_totals){ base->ready, base->ready_bytes };
	wh_queue_count_ready(base, -gone.count, -gone.body_bytes);
	if (wh_stream_is_stored(stream) && stream->first > first) {
		wh_wal_log_ack(&stream->log, first + 1, stream->first - first,
			       (struct wh_wal_totals){ gone, gone });
		wh_wal_forget(&stream->notes, stream->first);
	}
	wh_stream_cache_drop(stream, stream->first);
	wh_stream_catch_up(stream);
}

void wh_stream_apply_retention(struct wh_stream *stream)
{
	struct wh_shard *shard = stream->base.shard;
	uint64_t unix_us = shard->now_us + shard->epoch_us;

	if (shard->halted)
		return;
	/* The stream's positions come after it, and have to count what they miss. */
	if (wh_stream_is_stored(stream) && !stream->streams->limits.restored) {
		wh_stream_run_by(stream, shard->now_us + WH_SECOND_US / 10);
		return;
	}
	if (first_goes_unix_us(stream) <= unix_us)
		remove_due(stream, unix_us);

	uint64_t due_us = first_goes_unix_us(stream);

	if (due_us != UINT64_MAX)
		wh_stream_run_by(stream, shard->now_us + (due_us - WH_MIN(due_us, unix_us)));
}
