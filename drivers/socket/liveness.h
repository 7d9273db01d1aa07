/* Finds a peer that went without a word, about as soon as our own TCP would. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_LIVENESS_INTERVAL_US (10 * WH_SECOND_US)

/* Owner: its connection. It starts as zeroes. */
struct wh_liveness {
	uint32_t segments_received; /* at the last look */
	uint32_t silent_looks;      /* in a row */
};

enum wh_peer_state {
	WH_PEER_OWES_NOTHING, /* so it is up to the keep-alives */
	WH_PEER_AWAITED,
	WH_PEER_GONE,
};

/* Has the kernel probe a connection that is idle. */
void wh_liveness_keep_alive(int fd);

/* Call it an interval after a send, and after each further one while the peer is awaited. */
enum wh_peer_state wh_liveness_look(struct wh_liveness *liveness, int fd);
