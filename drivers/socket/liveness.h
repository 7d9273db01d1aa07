/* Detects a kernel socket's dead peer about as soon as our own TCP would. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_LIVENESS_INTERVAL_US (10 * WH_SECOND_US)

/* Owner: its connection. It starts as zeroes. */
struct wh_liveness {
	uint32_t segments_received; /* at the last check */
	uint32_t silent_checks;     /* in a row */
};

enum wh_peer_state {
	WH_PEER_IDLE, /* no data is pending, so the keep-alives take over */
	WH_PEER_UNACKED,
	WH_PEER_GONE,
};

/* Enables TCP keep-alives on the socket. */
void wh_liveness_keep_alive(int fd);

/* Call this one interval after a send, and again each interval while it returns WH_PEER_UNACKED. */
enum wh_peer_state wh_liveness_check(struct wh_liveness *liveness, int fd);
