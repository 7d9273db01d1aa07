/* Copies of the frames that pass through a port, for a packet capture. */
#pragma once

#include "dataplane/lib/bytes.h"

#define WH_TAP_RING_BYTES (8 * WH_MIB)

/* More than any frame that is handed to a card for segmentation. */
#define WH_TAP_FRAME_BYTES_MAX (65 * WH_KIB)

struct wh_dpdk;

/* Shared by one data core, which adds frames, and the thread that started the port. */
struct wh_tap;

/* NULL on failure. Its ring costs memory only once a capture has used it. */
struct wh_tap *wh_tap_create(void);

/* Accepts NULL. */
void wh_tap_destroy(struct wh_tap *tap);

/* For the data core: whether a capture is running. It asks once in each turn. */
bool wh_tap_is_on(const struct wh_tap *tap);

/* For the data core. A frame that finds no room is counted and left out. */
void wh_tap_add(struct wh_tap *tap, struct wh_bytes frame, bool is_outgoing);

/* Each data core has one, from wh_dpdk_start to wh_dpdk_stop. NULL beyond the last core. */
struct wh_tap *wh_dpdk_tap(struct wh_dpdk *dpdk, unsigned core);

/* The rest is for the thread that started the port. */

/* Each part matches either end, and 0 matches anything. Owner: the caller. */
struct wh_tap_filter {
	uint32_t host; /* of IPv4 or ARP, in host order */
	uint16_t port; /* of TCP */
};

/* Owner: the tap. The bytes last until wh_tap_pop or wh_tap_start. */
struct wh_tap_frame {
	struct wh_bytes bytes;
	uint64_t time_ns; /* by wh_tap_now_ns */
	bool is_outgoing;
};

/* A clock that never goes back, and that is the same on every thread. */
uint64_t wh_tap_now_ns(void);

/* Forgets what an earlier capture left. */
void wh_tap_start(struct wh_tap *tap, struct wh_tap_filter filter);

/* The frames that it holds can still be read. */
void wh_tap_stop(struct wh_tap *tap);

/* Shows the oldest frame, if there is one. */
bool wh_tap_peek(struct wh_tap *tap, struct wh_tap_frame *frame);

/* Discards the frame that wh_tap_peek showed. */
void wh_tap_pop(struct wh_tap *tap);

/* How many frames of this capture were left out before the oldest that it still holds. */
uint64_t wh_tap_missed(struct wh_tap *tap);
