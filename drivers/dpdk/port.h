/* The inside of the driver: eal.c starts DPDK, port.c the device, and core.c moves frames. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "drivers/dpdk/dpdk.h"

#define WH_DPDK_DESCRIPTORS 1024
#define WH_DPDK_HANDOFF_FRAMES 1024
#define WH_DPDK_POOL_CACHE 256

/* Where a set-up step explains its failure. Owner: the thread that starts the port. */
struct wh_dpdk_error {
	char *text;
	size_t bytes;
};

/* What one data core works with. Owner: that core, once the port has started. */
struct wh_dpdk_lane {
	struct rte_mempool *pool;
	/* Received frames that belong here, from each other core. */
	struct rte_ring *strays_from[WH_DPDK_CORES_MAX];
	/* Frames to send, if this core has no queue. Core `index % queue_count` sends them. */
	struct rte_ring *outbox;
};

struct wh_dpdk {
	struct wh_net_interface interface;
	struct wh_net_limits limits;
	uint16_t port_id;
	uint16_t queue_count; /* the first so many cores have a queue pair each */
	bool is_pci, has_huge_pages;
	bool eal_started, port_found;
	atomic_bool link_up; /* written by core 0 */
	char description[160];

	/* DPDK's own words while it starts, for our error message. NULL if they go to stderr. */
	FILE *log;
	char log_text[1024];

	struct wh_dpdk_lane lanes[WH_DPDK_CORES_MAX];
};

/* Writes the message and returns false. */
bool wh_dpdk_fail(struct wh_dpdk_error *error, const char *format, ...) WH_PRINTF(2, 3);

/* Whether a device string names a virtual device of this driver. */
static inline bool wh_dpdk_is(const char *device, const char *driver)
{
	return wh_bytes_start_with(wh_text(device), wh_text(driver));
}

/* The number of mbufs in one core's pool, and the data room of each. */
unsigned wh_dpdk_pool_mbufs(const struct wh_dpdk *dpdk);
uint16_t wh_dpdk_mbuf_room_bytes(const struct wh_dpdk *dpdk);

bool wh_dpdk_eal_start(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
		       struct wh_dpdk_error *error);

/* Sends DPDK's log to standard error from now on. If there is an `error`, adds to it what DPDK has
 * said so far. */
void wh_dpdk_eal_release_log(struct wh_dpdk *dpdk, struct wh_dpdk_error *error);

void wh_dpdk_eal_stop(struct wh_dpdk *dpdk);
