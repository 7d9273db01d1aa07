/* A lock-free ring of bytes, with one thread that writes and one that reads. */
#pragma once

#include <stdatomic.h>

#include "dataplane/lib/macros.h"

/* The counts never wrap. Each is stored with release and loaded with acquire: `written` hands the
 * bytes to the reader, and `read` hands their space back. Owner: as marked. */
struct wh_link_ring {
	uint8_t *memory;
	size_t bytes;                                         /* a power of two */
	_Alignas(2 * WH_CACHE_LINE) _Atomic uint64_t written; /* the writer */
	_Alignas(2 * WH_CACHE_LINE) _Atomic uint64_t read;    /* the reader */
};

struct wh_link_span {
	uint8_t *data;
	size_t size;
};

static inline uint64_t wh_link_ring_written(const struct wh_link_ring *ring)
{
	return atomic_load_explicit(&ring->written, memory_order_acquire);
}

static inline uint64_t wh_link_ring_read(const struct wh_link_ring *ring)
{
	return atomic_load_explicit(&ring->read, memory_order_acquire);
}

static inline size_t wh_link_ring_used(const struct wh_link_ring *ring)
{
	return wh_link_ring_written(ring) - wh_link_ring_read(ring);
}

static inline size_t wh_link_ring_room(const struct wh_link_ring *ring)
{
	return ring->bytes - wh_link_ring_used(ring);
}

static inline struct wh_link_span wh_link_ring_span(const struct wh_link_ring *ring, uint64_t from,
						    size_t bytes)
{
	size_t offset = from & (ring->bytes - 1);

	return (struct wh_link_span){ ring->memory + offset, WH_MIN(bytes, ring->bytes - offset) };
}

/* The free space up to the end of the memory. */
static inline struct wh_link_span wh_link_ring_space(const struct wh_link_ring *ring)
{
	return wh_link_ring_span(ring, wh_link_ring_written(ring), wh_link_ring_room(ring));
}

/* The unread bytes up to the end of the memory. */
static inline struct wh_link_span wh_link_ring_data(const struct wh_link_ring *ring)
{
	return wh_link_ring_span(ring, wh_link_ring_read(ring), wh_link_ring_used(ring));
}

static inline void wh_link_ring_produce(struct wh_link_ring *ring, size_t bytes)
{
	atomic_store_explicit(&ring->written, wh_link_ring_written(ring) + bytes,
			      memory_order_release);
}

static inline void wh_link_ring_consume(struct wh_link_ring *ring, size_t bytes)
{
	atomic_store_explicit(&ring->read, wh_link_ring_read(ring) + bytes, memory_order_release);
}
