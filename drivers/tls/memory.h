/* Counts and recycles OpenSSL's allocations. They come from malloc and not from a core's heap,
 * because one thread frees what another allocated. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_TLS_SPARE_BLOCKS 8

/* OpenSSL allocates and frees the same few blocks for each record. They are cached here, so a
 * record needs no malloc and an idle connection holds no buffer. Owner: one thread. */
struct wh_tls_allocator {
	ptrdiff_t balance_bytes;
	unsigned next_victim;
	struct {
		void *memory;
		size_t bytes; /* 0: the slot is empty */
	} spare[WH_TLS_SPARE_BLOCKS];
};

/* Call these before and after OpenSSL. `stop` adds the net allocation to `*held_bytes`. */
void wh_tls_allocator_start(struct wh_tls_allocator *allocator);
void wh_tls_allocator_stop(struct wh_tls_allocator *allocator, size_t *held_bytes);

void wh_tls_allocator_clear(struct wh_tls_allocator *allocator);
