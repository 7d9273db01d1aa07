/* Shows the operator a stream's messages, and finds the offset that a time stands for. */
#include "dataplane/queue/peek.h"

#include "dataplane/queue/stream/private.h"

/* A peek waits for the disk for at most this long, and its loads are kept as long for the next. */
#define PATIENCE_US WH_SECOND_US

/* Returns the offset of the first message that was due to be shown, or WH_NO_OFFSET. */
static uint64_t show(struct wh_peek *peek, struct wh_stream_reader *reader)
{
	uint64_t unix_us = peek->queue->shard->now_us + peek->queue->shard->epoch_us;
	uint64_t first = WH_NO_OFFSET;
	struct wh_stream_source source;
	struct wh_stream_message message;

	while (wh_peek_wants_more(peek) && wh_stream_reader_open(reader, &source)) {
		while (wh_peek_wants_more(peek) &&
		       wh_stream_reader_next(reader, &source, &message)) {
			if (wh_stream_is_too_early(reader, &message))
				continue;
			first = WH_MIN(first, message.offset);
			wh_peek_add(peek,
				    (struct wh_peeked){ message.route, message.properties,
							message.body },
				    (struct wh_peek_entry){
					    .age_us = unix_us - WH_MIN(unix_us, message.unix_us),
					    .offset = message.offset });
		}
	}
	return first;
}

void wh_stream_continue_peek(struct wh_stream *stream, bool must)
{
	struct wh_stream_reader *reader = &stream->peeker;
	uint64_t now_us = stream->base.shard->now_us;
	bool is_over = must || now_us >= stream->peek_ends_us;

	if (stream->peek.completion == 0) {
		if (reader->is_loading && is_over)
			wh_stream_reader_rest(reader);
		else if (reader->is_loading)
			wh_stream_run_by(stream, stream->peek_ends_us);
		return;
	}

	struct wh_peek peek = wh_peek_begin_answer(&stream->base, &stream->peek);
	uint64_t offset = show(&peek, reader);

	if (offset == WH_NO_OFFSET && (reader->offset >= stream->synced || stream->peek.count == 0))
		offset = reader->offset;
	wh_stream_run_by(stream, stream->peek_ends_us);
	if (offset == WH_NO_OFFSET && !is_over && wh_peek_wants_more(&peek)) {
		wh_peek_abandon(&peek);
		return;
	}
	stream->peek.completion = 0;
	wh_peek_answer(&peek,
		       stream->synced - WH_MIN(WH_MIN(offset, reader->offset), stream->synced),
		       offset);
}

/* Deliveries are not listed, since their messages stay in the stream. */
void wh_stream_peek(struct wh_queue *base, const struct wh_msg_peek *msg)
{
	struct wh_stream *stream = WH_STREAM(base);

	wh_stream_continue_peek(stream, stream->peek.completion != 0);
	stream->peek = *msg;
	if (msg->unacknowledged)
		stream->peek.count = 0;
	stream->peek_ends_us = base->shard->now_us + PATIENCE_US;
	wh_stream_reader_seek(&stream->peeker, msg->start);
	wh_stream_continue_peek(stream, false);
}
