/* The rings that carry engines between one core and the handshake thread. */
#pragma once

#include "drivers/tls/engine.h"

/* A core has at most this many engines with the thread, so neither ring can overflow. */
#define WH_TLS_OFFLOADED_MAX 32

/* Shared by one producer and one consumer, each of which writes only its own counter. */
struct wh_tls_ring {
	_Alignas(2 * WH_CACHE_LINE) _Atomic unsigned pushed;
	struct wh_tls_engine *engines[WH_TLS_OFFLOADED_MAX];
	_Alignas(2 * WH_CACHE_LINE) unsigned popped;
};

/* Shared by one core and the thread. The pointers are set before the first push. */
struct wh_tls_handshake_rings {
	struct wh_tls_ring to_thread, to_core;
	struct wh_doorbell *thread_doorbell, *core_doorbell;
	struct wh_tls_layer *layer;
};

static inline void wh_tls_ring_push(struct wh_tls_ring *ring, struct wh_tls_engine *engine)
{
	unsigned pushed = atomic_load_explicit(&ring->pushed, memory_order_relaxed);

	ring->engines[pushed % WH_TLS_OFFLOADED_MAX] = engine;
	/* Release: pairs with the load in wh_tls_ring_is_empty. */
	atomic_store_explicit(&ring->pushed, pushed + 1, memory_order_release);
}

/* For the consumer. */
static inline bool wh_tls_ring_is_empty(const struct wh_tls_ring *ring)
{
	/* Acquire: pairs with the store in wh_tls_ring_push. */
	return atomic_load_explicit(&ring->pushed, memory_order_acquire) == ring->popped;
}

/* Returns NULL if the ring is empty. */
static inline struct wh_tls_engine *wh_tls_ring_pop(struct wh_tls_ring *ring)
{
	return wh_tls_ring_is_empty(ring) ? NULL
					  : ring->engines[ring->popped++ % WH_TLS_OFFLOADED_MAX];
}

/* thread.c */
struct wh_tls_handshake_rings *wh_tls_handshake_rings(struct wh_tls *tls, unsigned core);

/* connection.c, for wh_tls_stop. */
void wh_tls_layer_destroy(struct wh_tls_layer *layer);
