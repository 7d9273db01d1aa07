/* A run: messages that lie back to back, in an IPC message or in a queue, and their totals. */
#pragma once

#include "dataplane/message/message.h"

/* All zeroes is an empty run. Owner: the core that owns the messages. */
struct wh_run {
	struct wh_bytes messages;
	uint64_t count, body_bytes;
	size_t blob_bytes; /* of the content that is in blobs */
};

#define WH_RUN_FOR_EACH(message, run)                                                \
	for (const struct wh_message *(message) = wh_run_first(run);                 \
	     (const uint8_t *)(message) < (run).messages.data + (run).messages.size; \
	     (message) = wh_message_next(message))

static inline const struct wh_message *wh_run_first(struct wh_run run)
{
	return wh_message_at(run.messages.data);
}

/* Returns an empty run that starts where this one does. */
static inline struct wh_run wh_run_start(struct wh_run run)
{
	return (struct wh_run){ wh_bytes_of(run.messages.data, 0) };
}

/* Adds the message that follows the run. */
static inline void wh_run_add(struct wh_run *run, const struct wh_message *message)
{
	run->messages.size += message->bytes;
	run->count++;
	run->body_bytes += message->body_bytes;
	run->blob_bytes += wh_message_blob_bytes(message);
}

static inline struct wh_run wh_run_of(const struct wh_message *message)
{
	return (struct wh_run){ wh_bytes_of(message, message->bytes), 1, message->body_bytes,
				wh_message_blob_bytes(message) };
}

/* Removes the run's first messages, which `front` describes. */
static inline void wh_run_skip(struct wh_run *run, struct wh_run front)
{
	run->messages = wh_bytes_from(run->messages, front.messages.size);
	run->count -= front.count;
	run->body_bytes -= front.body_bytes;
	run->blob_bytes -= front.blob_bytes;
}

static inline size_t wh_run_total_bytes(struct wh_run run)
{
	return run.messages.size + run.blob_bytes;
}

/* Blobs lie apart, and often in another core's cache. This overlaps the waits for them. */
static inline void wh_run_prefetch_blobs(struct wh_run run)
{
	WH_RUN_FOR_EACH(message, run) {
		if (message->in_blob)
			__builtin_prefetch(wh_message_blob(message));
	}
}

/* These two are wh_message_hold and wh_message_drop for each message. */
static inline void wh_run_hold(struct wh_run run)
{
	if (run.blob_bytes == 0)
		return;
	WH_RUN_FOR_EACH(message, run)
		wh_message_hold(message);
}

static inline void wh_run_drop(struct wh_ipc *ipc, struct wh_run run)
{
	if (run.blob_bytes == 0)
		return;
	WH_RUN_FOR_EACH(message, run)
		wh_message_drop(ipc, message);
}
