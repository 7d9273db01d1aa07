/* Chunks, which hold a queue's messages in memory, and references to the messages in them. Owner of
 * every struct: the shard's core. */
#pragma once

#include "dataplane/lib/min_heap.h"
#include "dataplane/message/message.h"

struct wh_chunk {
	struct wh_chunk *next, *prev; /* among the chunks with undelivered messages */
	uint64_t position;            /* of its first byte, among all bytes ever queued */
	uint64_t enqueued_us;         /* of its first message; the others came soon after */
	union {
		/* If not 0, the sequence numbers below this are a gap in the WAL, kept for the
		 * messages of this chunk and of those before it in case they are evicted. */
		uint64_t gap_end;
		uint64_t parked_us; /* in a chunk that holds one parked message */
	};

	uint32_t capacity, used, live_bytes;
	uint32_t tombstone_bytes; /* the part of `live_bytes` that tombstones take */
	bool has_blobs;
	bool has_seqs;    /* all its messages have sequence numbers, or else none has */
	uint8_t priority; /* of its message list */
	_Alignas(WH_MSG_ALIGNMENT) uint8_t bytes[];
};

/* Chunks that are linked by `next`. `last` is valid unless `first` is NULL. */
struct wh_chunk_chain {
	struct wh_chunk *first, *last;
};

struct wh_message_ref {
	struct wh_chunk *chunk;
	uint32_t offset, bytes;
};

static inline struct wh_message *wh_ref_message(struct wh_message_ref ref)
{
	return (struct wh_message *)(void *)&ref.chunk->bytes[ref.offset];
}

static inline struct wh_message_ref wh_ref_at(struct wh_chunk *chunk, uint32_t offset)
{
	return (struct wh_message_ref){ chunk, offset,
					wh_message_at(&chunk->bytes[offset])->bytes };
}

/* The position stays the same when the message is moved to another chunk. */
static inline uint64_t wh_ref_position(struct wh_message_ref ref)
{
	return ref.chunk->position + ref.offset;
}

/* Visits the messages of a chunk from an offset on, tombstones included. */
#define WH_CHUNK_FOR_EACH(message, chunk, offset)                                         \
	for (const struct wh_message *(message) = wh_message_at(&(chunk)->bytes[offset]); \
	     (const uint8_t *)(message) < &(chunk)->bytes[(chunk)->used];                 \
	     (message) = wh_message_next(message))

/* A chunk is freed with its last live byte. */
static inline void wh_chunk_release(struct wh_chunk *chunk, struct wh_heap *heap, uint32_t bytes)
{
	chunk->live_bytes -= bytes;
	if (chunk->live_bytes == 0)
		wh_heap_free(heap, chunk);
}

static inline void wh_ref_discard(struct wh_message_ref ref, struct wh_ipc *ipc)
{
	if (ref.chunk->has_blobs)
		wh_message_drop(ipc, wh_ref_message(ref));
	wh_chunk_release(ref.chunk, ipc->heap, ref.bytes);
}

/* A min-heap entry for the message. wh_ref_of gives the reference back. */
static inline struct wh_min_heap_entry wh_ref_entry(uint64_t key, uint64_t tiebreak,
						    struct wh_message_ref ref)
{
	return (struct wh_min_heap_entry){
		key, tiebreak, { ref.chunk }, (uint64_t)ref.bytes << 32 | ref.offset
	};
}

static inline struct wh_message_ref wh_ref_of(struct wh_min_heap_entry entry)
{
	return (struct wh_message_ref){ entry.item, (uint32_t)entry.value, entry.value >> 32 };
}

static inline struct wh_message_ref wh_ref_pop(struct wh_min_heap *min_heap, struct wh_heap *heap)
{
	return wh_ref_of(wh_min_heap_pop(min_heap, heap));
}

/* Copies a taken message into a chunk of its own, so that it pins nothing else. */
void wh_ref_move_to_own_chunk(struct wh_message_ref *ref, struct wh_heap *heap);

/* The same, but only out of a chunk that is mostly dead. */
void wh_ref_compact(struct wh_message_ref *ref, struct wh_heap *heap);
