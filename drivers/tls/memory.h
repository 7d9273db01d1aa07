/* OpenSSL's allocations. It has no use for a core's heap, since what one thread allocates another
 * frees. So they stay malloc's, and are metered and recycled here. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_TLS_SPARE_BLOCKS 8

/* OpenSSL allocates and frees the same few blocks for each record. They wait here in between, so
 * records reach no malloc, and idle connections keep no buffers. Owner: one thread. */
struct wh_tls_meter {
	ptrdiff_t balance_bytes;
	unsigned next_victim;
	struct {
		void *memory;
		size_t bytes; /* 0: the place is empty */
	} spare[WH_TLS_SPARE_BLOCKS];
};

/* These two enclose calls of OpenSSL. The second adds what those allocated to `*held_bytes`, and
 * takes off what they freed. */
void wh_tls_meter_start(struct wh_tls_meter *meter);
void wh_tls_meter_stop(struct wh_tls_meter *meter, size_t *held_bytes);

void wh_tls_meter_clear(struct wh_tls_meter *meter);
