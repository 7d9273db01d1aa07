/* The newest messages of a stream, in memory, so that consumers at its head need no disk. */
#include "dataplane/queue/stream/private.h"

#define CHUNK_BYTES_MIN WH_KIB
#define CHUNK_BYTES_MAX (64 * WH_KIB)
#define BLOB_BYTES_MAX (256 * WH_KIB) /* a chunk is the unit of eviction, with its blobs */
#define TRAILER_BYTES (2 * sizeof(uint64_t))

/* The key is the chunk's first offset. */
struct slot {
	struct wh_window_entry head;
	struct wh_stream_chunk *chunk;
};

static struct slot *slot_at(const struct wh_stream *stream, size_t at)
{
	return wh_window_at(&stream->cache, sizeof(struct slot), at);
}

static struct wh_stream_chunk *last_chunk(const struct wh_stream *stream)
{
	return wh_window_empty(&stream->cache) ? NULL
					       : slot_at(stream, stream->cache.end - 1)->chunk;
}

void wh_stream_cache_drop(struct wh_stream *stream, uint64_t offset)
{
	struct wh_ipc *ipc = stream->base.shard->ipc;

	while (!wh_window_empty(&stream->cache)) {
		struct slot *first = slot_at(stream, stream->cache.first);
		struct wh_stream_chunk *chunk = first->chunk;

		if (chunk->end > offset)
			return;
		wh_run_drop(ipc, (struct wh_run){ wh_bytes_of(chunk->bytes, chunk->used),
						  .blob_bytes = chunk->blob_bytes });
		stream->streams->cached_bytes -= chunk->capacity + chunk->blob_bytes;
		wh_list_remove(&chunk->link);
		wh_heap_free(ipc->heap, chunk);
		first->head.alive = false;
		wh_window_trim(&stream->cache, sizeof(*first), ipc->heap);
	}
}

void wh_stream_cache_trim(struct wh_stream *stream)
{
	struct wh_stream_shard *streams = stream->streams;
	uint64_t needed = stream->next;

	if (!wh_stream_is_stored(stream))
		return;
	WH_LIST_FOR_EACH(link, &stream->base.consumers) {
		const struct wh_stream_consumer *consumer =
			WH_CONTAINER_OF(link, struct wh_stream_consumer, base.queue_link);

		if (!consumer->base.cancelled && !wh_position_is_taken(consumer))
			needed = WH_MIN(needed, consumer->reader.offset);
	}
	wh_stream_cache_drop(stream, needed);
	while (streams->cached_bytes > streams->limits.waiting_bytes) {
		const struct wh_stream_chunk *oldest =
			WH_LIST_FIRST(&streams->chunks, struct wh_stream_chunk, link);

		wh_stream_cache_drop(oldest->stream, oldest->end);
	}
}

static struct wh_stream_chunk *add_chunk(struct wh_stream *stream, size_t needed)
{
	struct wh_heap *heap = stream->base.shard->heap;
	const struct wh_stream_chunk *last = last_chunk(stream);
	size_t wanted = last != NULL ? WH_MIN(2 * (size_t)last->used, CHUNK_BYTES_MAX) : 0;
	size_t capacity = WH_MAX(WH_MAX(wanted, CHUNK_BYTES_MIN), needed);

	/* The cache has no gaps. It was not filled while the stream had no consumer. */
	if (last != NULL && last->end != stream->next)
		wh_stream_cache_drop(stream, stream->next);
	wh_stream_cache_trim(stream);

	struct wh_stream_chunk *chunk = wh_heap_alloc(heap, sizeof(*chunk) + capacity);

	*chunk = (struct wh_stream_chunk){ stream, .first = stream->next, stream->next,
					   (uint32_t)capacity };
	wh_list_append(&stream->streams->chunks, &chunk->link);
	stream->streams->cached_bytes += capacity;
	*(struct slot *)wh_window_append(&stream->cache, sizeof(struct slot), heap) =
		(struct slot){ { chunk->first, true }, chunk };
	return chunk;
}

void wh_stream_cache_add(struct wh_stream *stream, const struct wh_message *message,
			 uint64_t unix_us)
{
	struct wh_stream_chunk *chunk = last_chunk(stream);
	size_t bytes = message->bytes + TRAILER_BYTES;
	uint64_t trailer[] = { stream->next, unix_us };

	if (chunk == NULL || chunk->end != stream->next || chunk->capacity - chunk->used < bytes ||
	    chunk->blob_bytes >= BLOB_BYTES_MAX)
		chunk = add_chunk(stream, bytes);

	struct wh_message *copy = (void *)&chunk->bytes[chunk->used];

	memcpy(wh_copy((uint8_t *)copy, wh_bytes_of(message, message->bytes)), trailer,
	       sizeof(trailer));
	copy->bytes = (uint32_t)bytes;
	copy->has_seq = copy->has_deadline = true;
	chunk->used += (uint32_t)bytes;
	chunk->end++;
	chunk->blob_bytes += wh_message_blob_bytes(message);
	stream->streams->cached_bytes += wh_message_blob_bytes(message);
}

const struct wh_stream_chunk *wh_stream_cache_find(const struct wh_stream *stream, uint64_t offset)
{
	if (wh_window_empty(&stream->cache))
		return NULL;

	const struct wh_stream_chunk *chunk =
		slot_at(stream, wh_window_seek(&stream->cache, sizeof(struct slot), offset))->chunk;

	return chunk->first <= offset && offset < chunk->end ? chunk : NULL;
}

uint64_t wh_stream_cache_start(const struct wh_stream *stream)
{
	const struct wh_stream_chunk *last = last_chunk(stream);

	return last != NULL && last->end == stream->next
		       ? slot_at(stream, stream->cache.first)->chunk->first
		       : stream->next;
}
