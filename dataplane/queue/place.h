/* Where a message lies in a queue's memory. Owner of every struct: the queue's core. */
#pragma once

#include "dataplane/message/message.h"

struct wh_chunk {
	struct wh_chunk *next, *prev; /* among those with messages never taken */
	uint64_t position;            /* of its first byte, among all the bytes ever queued */
	uint64_t born_us;             /* when its first message came, and the rest soon after */
	/* The numbers below this one are unused in the log, and kept for the messages of this chunk
	 * and of those before it, should they have to be paged out. 0 if there are none. */
	uint64_t gap_end;

	uint32_t capacity, used, live_bytes;
	uint32_t void_bytes; /* of the live ones: what messages that expired in place have left */
	bool has_blobs;
	bool has_numbers; /* then all its messages have */
	uint8_t priority; /* of its backlog */
	_Alignas(WH_MSG_ALIGNMENT) uint8_t bytes[];
};

struct wh_place {
	struct wh_chunk *chunk;
	uint32_t offset, bytes;
};

static inline struct wh_message *wh_place_message(struct wh_place place)
{
	return (struct wh_message *)(void *)&place.chunk->bytes[place.offset];
}

static inline struct wh_place wh_place_at(struct wh_chunk *chunk, uint32_t offset)
{
	return (struct wh_place){ chunk, offset, wh_message_at(&chunk->bytes[offset])->bytes };
}

/* It stays the same when the message is moved. */
static inline uint64_t wh_place_position(struct wh_place place)
{
	return place.chunk->position + place.offset;
}

static inline void wh_place_discard(struct wh_place place, struct wh_ipc *ipc)
{
	if (place.chunk->has_blobs)
		wh_message_drop(ipc, wh_place_message(place));
	place.chunk->live_bytes -= place.bytes;
	if (place.chunk->live_bytes == 0)
		wh_heap_free(ipc->heap, place.chunk);
}

/* Copies a taken message into a chunk of its own, so that it pins nothing else. */
void wh_place_move_out(struct wh_place *place, struct wh_heap *heap);

/* The same, but only out of a chunk that is mostly dead. */
void wh_place_move_straggler(struct wh_place *place, struct wh_heap *heap);
