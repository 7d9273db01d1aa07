/* The broker's side of wirehare-ctl capture. It merges the frames of the data cores' capture rings
 * by time, and sends them as control/cmd/common/capture_protocol.h describes. Nothing here blocks,
 * and one capture runs at a time. */
#pragma once

#include <jansson.h>
#include <poll.h>

#include "control/cmd/common/capture_protocol.h"
#include "drivers/dpdk/capture.h"
#include "drivers/dpdk/dpdk.h"

/* A capture ring cannot wake its reader, so the rings are polled this often. */
#define WH_CAPTURE_INTERVAL_US WH_MILLISECOND_US

/* Owner: the admin socket. Start with it zeroed, and add the rings if there is a NIC. */
struct wh_capture {
	struct wh_capture_ring *taps[WH_DPDK_CORES_MAX];
	unsigned tap_count;
	struct wh_capture_run *run; /* NULL unless a capture is running */
};

/* Takes the client's non-blocking socket and returns NULL, or returns the reason for refusing. */
const char *wh_capture_begin(struct wh_capture *capture, const json_t *request, int client,
			     uint64_t now_us);

/* Sends a bounded amount, and returns what to poll for next. */
struct pollfd wh_capture_serve(struct wh_capture *capture, uint64_t now_us);

/* Ends any capture because the broker is stopping. The client gets what its socket has room for. */
void wh_capture_close(struct wh_capture *capture, uint64_t now_us);
