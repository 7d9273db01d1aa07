/* A connection's send queue: the bytes that are unsent or unacknowledged. The application encodes
 * straight into it, and the transport reads from it and drops from its front. An empty queue holds
 * no memory. The queue has no limit of its own, so the writer must bound it. */
#pragma once

#include "dataplane/lib/bytes.h"
#include "dataplane/lib/heap.h"

#define WH_SENDQ_SEPARATOR_BYTES_MAX 8

typedef void wh_sendq_release_fn(void *context, void *item);

/* Owner: the core that owns the connection. */
struct wh_sendq {
	struct wh_heap *heap;
	uint8_t *write_at, *write_end; /* the room left in the last piece */
	uint64_t front, back;          /* offsets in the connection's byte stream */
	struct wh_sendq_piece *first, *last, *last_read;
	size_t next_piece_bytes;
};

void wh_sendq_init(struct wh_sendq *queue, struct wh_heap *heap);

static inline size_t wh_sendq_bytes(const struct wh_sendq *queue)
{
	return queue->back - queue->front;
}

void wh_sendq_grow(struct wh_sendq *queue, size_t bytes);

/* Returns room for at least `bytes` (not 0) in one piece. Nothing is queued until the commit. */
static inline uint8_t *wh_sendq_reserve(struct wh_sendq *queue, size_t bytes)
{
	if ((size_t)(queue->write_end - queue->write_at) < bytes)
		wh_sendq_grow(queue, bytes);
	return queue->write_at;
}

/* Queues the reserved bytes up to `end`. */
static inline void wh_sendq_commit(struct wh_sendq *queue, uint8_t *end)
{
	queue->back += (size_t)(end - queue->write_at);
	queue->write_at = end;
}

void wh_sendq_write(struct wh_sendq *queue, struct wh_bytes bytes);

/* Queues `bytes` without copying them. They must not change until they are dropped, at which time
 * `release` is called with `context` and `item`, unless it is NULL. */
void wh_sendq_attach(struct wh_sendq *queue, struct wh_bytes bytes, wh_sendq_release_fn *release,
		     void *context, void *item);

/* Puts `separator` between every `stride` bytes and the next of those that were attached just now.
 * Their size is a multiple of the stride. */
void wh_sendq_space_attached(struct wh_sendq *queue, size_t stride, struct wh_bytes separator);

/* The contiguous bytes that start `offset` after the front: at least one, if any are queued there.
 * Reading forwards takes constant time. */
struct wh_bytes wh_sendq_peek(struct wh_sendq *queue, size_t offset);

void wh_sendq_copy(struct wh_sendq *queue, size_t offset, size_t bytes, uint8_t *to);

/* Delays the release of an attachment, for a device that reads it in place. Owner: the queue's
 * core. */
struct wh_sendq_hold;

/* Keeps what wh_sendq_peek shows at `offset` unchanged until wh_sendq_let_go, even if the queue
 * drops it or ends. Returns NULL unless those bytes were attached with a `release`. */
struct wh_sendq_hold *wh_sendq_hold(struct wh_sendq *queue, size_t offset);

/* `heap` is that of the queue. */
void wh_sendq_let_go(struct wh_heap *heap, struct wh_sendq_hold *hold);

void wh_sendq_drop(struct wh_sendq *queue, size_t bytes);

static inline void wh_sendq_clear(struct wh_sendq *queue)
{
	wh_sendq_drop(queue, wh_sendq_bytes(queue));
}
