/* Copies of the frames that pass through a port, for a packet capture. */
#pragma once

#include "dataplane/base/bytes.h"

struct wh_dpdk;

/* Shared by one data core, which adds frames, and the thread that started the port. */
struct wh_tap;

struct wh_tap *wh_tap_create(void);
void wh_tap_destroy(struct wh_tap *tap);

/* For the data core: whether a capture is running. It asks once in each turn. */
bool wh_tap_is_on(const struct wh_tap *tap);

/* For the data core. A frame that finds no room is counted and left out. */
void wh_tap_add(struct wh_tap *tap, struct wh_bytes frame, bool is_outgoing);

/* Each data core has one, from wh_dpdk_start to wh_dpdk_stop. NULL beyond the last core. */
struct wh_tap *wh_dpdk_tap(struct wh_dpdk *dpdk, unsigned core);
