/* The inside of the driver, as the thread that starts the port sees it. core.h has the rest.
 *
 *     port.c    checks the settings, and starts and stops all the others
 *     eal.c     DPDK itself
 *     probe.c   finds the device, or says why DPDK could not
 *     device.c  chooses queues and offloads, and brings the device up
 *     rss.c     how a card spreads flows over its queues
 *     lanes.c   each core's pools and rings
 *     watch.c   the link, resets and the watchdog
 *     memif.c   a way round a race in that device's driver
 *     count.c   counters */
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include <rte_ethdev.h>

#include "drivers/dpdk/dpdk.h"
#include "drivers/dpdk/tap.h"

#define WH_DPDK_DESCRIPTORS 1024
#define WH_DPDK_XDP_FILL_MBUFS 2048 /* what af_xdp lends the kernel, whatever it is told */
#define WH_DPDK_BURST_FRAMES 32     /* a vector receive path returns nothing if asked for under 8 */
#define WH_DPDK_HANDOFF_FRAMES 1024
#define WH_DPDK_DEVICE_BYTES_MAX 512
#define WH_DPDK_LINE_BYTES 512

/* A frame to be segmented lies in one buffer, so no card's limit on the length of a chain applies.
 * This fits one descriptor on all of Intel's; the least that one takes is 16,288 bytes. */
#define WH_DPDK_LARGE_BYTES 16256

/* Why a data core dropped a frame. */
enum wh_dpdk_drop {
	WH_DPDK_DROP_RING_FULL,
	WH_DPDK_DROP_TOO_LONG,
	WH_DPDK_DROP_TX_REFUSED,
	WH_DPDK_DROP_COUNT,
};

/* Where a set-up step explains its failure. Owner: the thread that starts the port. */
struct wh_dpdk_error {
	char *text;
	size_t bytes;
};

/* What one data core works with. Owner: that core, once the port has started. */
struct wh_dpdk_lane {
	struct rte_mempool *pool;
	struct rte_mempool *large_pool; /* NULL without TSO */
	/* Received frames that belong here, from each other core. */
	struct rte_ring *strays_from[WH_DPDK_CORES_MAX];
	/* Frames to send, if this core has no queue. Core `index % queue_count` sends them. */
	struct rte_ring *outbox;
	struct wh_tap *tap;

	/* Written by the core, for the thread that started the port. */
	_Alignas(WH_CACHE_LINE) _Atomic uint64_t epoch_seen;
	_Atomic(struct wh_net *) net; /* NULL unless it is attached */
	_Atomic uint64_t drops[WH_DPDK_DROP_COUNT];
};

/* What is asked of the device. It is chosen once, and asked again after each reset.
 * Owner: the thread that starts the port. */
struct wh_dpdk_plan {
	uint16_t rx_descriptors, tx_descriptors;
	uint64_t rx_offloads, tx_offloads;
	uint64_t rss_fields; /* 0: no RSS */
	uint8_t rss_key_bytes;
	uint8_t rss_key[UINT8_MAX];
	int node; /* of NUMA, or SOCKET_ID_ANY */
};

/* Owner: the thread that starts the port. */
struct wh_dpdk_watch {
	bool has_reported_link;
	uint32_t speed_mbps;
	uint64_t link_downs, resets;
	/* The device's counters as last read, and what to add for those that resets cleared. */
	struct rte_eth_stats stats, stats_lost;
	uint64_t stats_read_cycles;
	char warnings[2 * WH_DPDK_LINE_BYTES]; /* lines that are yet to be logged */
	char reset_failure[WH_DPDK_LINE_BYTES];
};

struct wh_dpdk {
	struct wh_net_interface interface;
	struct wh_net_limits limits;
	uint16_t port_id;
	uint16_t queue_count; /* the first so many cores have a queue pair each */
	bool is_pci, has_huge_pages;
	bool eal_started, port_found;

	/* These three are written by watch.c, and the epoch also by memif.c. It is odd while no
	 * core may touch the device. */
	_Atomic uint64_t epoch;
	_Atomic uint64_t link_ups;
	atomic_bool link_up;
	atomic_bool wants_reset; /* set by whichever thread the device's driver calls back on */

	struct wh_dpdk_plan plan;
	struct wh_dpdk_watch watch;
	char name[WH_DPDK_DEVICE_BYTES_MAX + 1]; /* without the arguments after a comma */
	char description[240];

	/* DPDK's own words while it starts, for our error message. NULL if they go to stderr. */
	FILE *log;
	char log_text[1024];

	struct wh_dpdk_lane lanes[WH_DPDK_CORES_MAX];
};

/* Writes the message and returns false. */
bool wh_dpdk_fail(struct wh_dpdk_error *error, const char *format, ...) WH_PRINTF(2, 3);

/* Adds to a message, as far as there is room. */
void wh_dpdk_explain(struct wh_dpdk_error *error, const char *format, ...) WH_PRINTF(2, 3);

/* Whether a device string names a virtual device of this driver. */
static inline bool wh_dpdk_is(const char *device, const char *driver)
{
	return wh_bytes_start_with(wh_text(device), wh_text(driver));
}

/* [domain:]bus:device.function. The name of a virtual device has letters beyond these. */
static inline bool wh_dpdk_is_pci_address(const char *device)
{
	size_t bytes = strcspn(device, ",");

	return strspn(device, "0123456789abcdefABCDEF:.") == bytes && memchr(device, ':', bytes);
}

static inline uint16_t wh_dpdk_mtu(const struct wh_dpdk_config *config)
{
	return config->mtu != 0 ? config->mtu : RTE_ETHER_MTU;
}

static inline bool wh_dpdk_is_paused(uint64_t epoch)
{
	return epoch % 2 == 1;
}

bool wh_dpdk_eal_start(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
		       struct wh_dpdk_error *error);

/* Sends DPDK's log to standard error from now on. If there is an `error`, adds to it what DPDK has
 * said so far. */
void wh_dpdk_eal_release_log(struct wh_dpdk *dpdk, struct wh_dpdk_error *error);

void wh_dpdk_eal_stop(struct wh_dpdk *dpdk);

bool wh_dpdk_find_port(struct wh_dpdk *dpdk, struct wh_dpdk_error *error);

/* Leaves a warning if a data core is on another NUMA node than the card. */
void wh_dpdk_check_nodes(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config);

/* Sets the queue count and the plan. */
bool wh_dpdk_plan(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
		  struct wh_dpdk_error *error);

/* Takes a device that is stopped and starts it by the plan. Sets `*steers` to whether it will keep
 * each flow on one core, now and after any reset. */
bool wh_dpdk_bring_up(struct wh_dpdk *dpdk, bool *steers, struct wh_dpdk_error *error);

void wh_dpdk_rss_plan(struct wh_dpdk *dpdk, const struct rte_eth_dev_info *info);

/* For a device that has started. Returns what wh_dpdk_bring_up calls `steers`. */
bool wh_dpdk_rss_spread(struct wh_dpdk *dpdk);

bool wh_dpdk_lanes_make(struct wh_dpdk *dpdk, struct wh_dpdk_error *error);
void wh_dpdk_lanes_free(struct wh_dpdk *dpdk);

/* The stop goes before the device is closed. */
bool wh_dpdk_watch_start(struct wh_dpdk *dpdk, struct wh_dpdk_error *error);
void wh_dpdk_watch_stop(struct wh_dpdk *dpdk);

/* For a net_memif while cores may be attached to it, and with NULL afterwards. */
void wh_dpdk_memif_guard(struct wh_dpdk *dpdk);

/* Leaves a line for wh_dpdk_watch to log. */
void wh_dpdk_warn(struct wh_dpdk *dpdk, const char *format, ...) WH_PRINTF(2, 3);

/* Brings `watch.stats` up to date. The device must be running. */
void wh_dpdk_stats_read(struct wh_dpdk *dpdk);

/* After a reset, which clears the counters of some devices: makes them go on from the last read. */
void wh_dpdk_stats_carry(struct wh_dpdk *dpdk);
