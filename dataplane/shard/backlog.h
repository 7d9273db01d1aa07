/* The messages of one queue.
 *
 * They are packed into chunks in the order of arrival and stay where they are while they are
 * delivered. Taking one yields its place, which is later either discarded or put back. A chunk is
 * freed with its last message. Messages that were put back wait in a heap, ordered by their
 * original position, and are all older than any that was never taken. */
#pragma once

#include "dataplane/base/timer.h"
#include "dataplane/mail/message.h"

/* Owner: the queue's core, as for everything here. */
struct wh_chunk {
	struct wh_chunk *next; /* among those with messages never taken */
	uint64_t position;     /* of its first byte, among all the bytes ever queued */
	uint32_t capacity, used, live_bytes;
	bool has_blobs, has_numbers;
	uint8_t priority; /* of its backlog */
	_Alignas(WH_MAIL_ALIGNMENT) uint8_t bytes[];
};

struct wh_place {
	struct wh_chunk *chunk;
	uint32_t offset, bytes;
};

struct wh_returned {
	uint64_t position;
	struct wh_place place;
};

/* What a queue keeps with a message. */
struct wh_trailer {
	uint64_t deadline_us; /* WH_NEVER for none */
	uint64_t number;      /* in the log; 0 for none */
	bool persistent;
};

/* All zeroes is an empty backlog, and an empty backlog holds no memory. */
struct wh_backlog {
	uint64_t ready; /* fresh and returned */
	struct wh_chunk *first, *last;
	uint32_t first_offset;
	uint8_t priority;
	uint64_t next_position;
	size_t blob_bytes;       /* of the fresh messages */
	uint64_t burst_position; /* at which it last had no fresh message */
	struct wh_returned *returned;
	size_t returned_count, returned_capacity;
};

static inline struct wh_message *wh_place_message(struct wh_place place)
{
	return (struct wh_message *)(void *)&place.chunk->bytes[place.offset];
}

/* The position of the oldest message that was never taken. */
static inline uint64_t wh_backlog_fresh_position(const struct wh_backlog *backlog)
{
	return backlog->first != NULL ? backlog->first->position + backlog->first_offset
				      : backlog->next_position;
}

static inline size_t wh_backlog_fresh_bytes(const struct wh_backlog *backlog)
{
	return backlog->next_position - wh_backlog_fresh_position(backlog) + backlog->blob_bytes;
}

/* Copies in messages that lie back to back, none of them in a blob. */
void wh_backlog_append(struct wh_backlog *backlog, struct wh_heap *heap, struct wh_bytes messages,
		       uint64_t count);

/* Adds a message, and returns it for the caller to fill in what follows the header. */
struct wh_message *wh_backlog_place(struct wh_backlog *backlog, struct wh_heap *heap,
				    struct wh_message header, struct wh_trailer trailer);

/* Copies in any message, and returns the copy. Takes its reference to a blob. */
const struct wh_message *wh_backlog_append_one(struct wh_backlog *backlog, struct wh_post *post,
					       const struct wh_message *message,
					       struct wh_trailer trailer);

/* Moves the messages of another backlog, none of which was ever taken, to the end of this one. */
void wh_backlog_join(struct wh_backlog *backlog, struct wh_backlog *tail);

/* The message that would be taken next. There must be one ready. */
static inline const struct wh_message *wh_backlog_front(const struct wh_backlog *backlog)
{
	return wh_place_message(
		backlog->returned_count > 0
			? backlog->returned[0].place
			: (struct wh_place){ backlog->first, backlog->first_offset });
}

struct wh_place wh_backlog_take_returned(struct wh_backlog *backlog, struct wh_heap *heap);

/* Takes the first `count` fresh messages, which are `bytes` long and lie in one chunk. */
static inline void wh_backlog_skip(struct wh_backlog *backlog, uint64_t count, uint32_t bytes)
{
	backlog->ready -= count;
	backlog->first_offset += bytes;
	if (backlog->first_offset == backlog->first->used) {
		backlog->first = backlog->first->next;
		backlog->first_offset = 0;
	}
}

/* Takes the oldest message. There must be one ready. */
static inline struct wh_place wh_backlog_take(struct wh_backlog *backlog, struct wh_heap *heap)
{
	if (backlog->returned_count > 0)
		return wh_backlog_take_returned(backlog, heap);

	struct wh_place place = { backlog->first, backlog->first_offset };

	place.bytes = wh_place_message(place)->bytes;
	backlog->blob_bytes -= wh_message_weight(wh_place_message(place)) - place.bytes;
	wh_backlog_skip(backlog, 1, place.bytes);
	return place;
}

/* Makes a taken message ready again, in its original position and flagged as redelivered. */
void wh_backlog_put_back(struct wh_backlog *backlog, struct wh_heap *heap, struct wh_place place);

/* Discards everything that is ready. */
void wh_backlog_purge(struct wh_backlog *backlog, struct wh_post *post);

static inline void wh_place_discard(struct wh_place place, struct wh_post *post)
{
	if (place.chunk->has_blobs)
		wh_message_drop(post, wh_place_message(place));
	place.chunk->live_bytes -= place.bytes;
	if (place.chunk->live_bytes == 0)
		wh_heap_free(post->heap, place.chunk);
}

/* Copies a taken message out of a chunk that is mostly dead, so that it pins little. */
void wh_place_move_straggler(struct wh_place *place, struct wh_heap *heap);
