/* The broker's side of wirehare-ctl capture: merges the data cores' taps into one stream, in the
 * form that control/cmd/common/capture_protocol.h describes. Nothing here blocks. One runs at a
 * time. */
#pragma once

#include <jansson.h>
#include <poll.h>

#include "control/cmd/common/capture_protocol.h"
#include "drivers/dpdk/dpdk.h"
#include "drivers/dpdk/tap.h"

/* A tap cannot wake its reader, who therefore looks this often. */
#define WH_CAPTURE_INTERVAL_US WH_MILLISECOND_US

/* Owner: the admin socket. Zero it, and list the taps if there is a NIC. */
struct wh_capture {
	struct wh_tap *taps[WH_DPDK_CORES_MAX];
	unsigned tap_count;
	struct wh_capture_run *run; /* NULL unless a capture is running */
};

/* Returns NULL, having taken the client's non-blocking socket, or else why it refuses. */
const char *wh_capture_begin(struct wh_capture *capture, const json_t *request, int client,
			     uint64_t now_us);

/* Does a bounded amount, and returns what to wait for next. */
struct pollfd wh_capture_serve(struct wh_capture *capture, uint64_t now_us);

/* For a broker that is stopping. The client gets what its socket has room for. */
void wh_capture_close(struct wh_capture *capture, uint64_t now_us);
