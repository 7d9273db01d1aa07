/* One device of the port: its only one, or a member of its bond. */
#pragma once

#include <stdatomic.h>

#include <rte_ethdev.h>

#include "drivers/dpdk/dpdk.h"

#define WH_DPDK_DEVICE_BYTES_MAX 512
#define WH_DPDK_LINE_BYTES 512

enum wh_dpdk_condition {
	WH_DPDK_WORKING,
	WH_DPDK_RECOVERING, /* by itself, and it may not be touched meanwhile */
	WH_DPDK_NEEDS_RESET,
	WH_DPDK_BEYOND_REPAIR,
};

/* Owner: the main thread. Whichever thread the PMD calls back on sets the two atomics. */
struct wh_dpdk_member {
	char name[WH_DPDK_DEVICE_BYTES_MAX + 1]; /* without the arguments after a comma */
	uint16_t port_id;
	struct rte_device *device; /* NULL unless the port is open */
	const char *driver;
	unsigned interface_index; /* the kernel's, under af_xdp or af_packet; or 0 */

	_Atomic uint64_t events; /* a bit for each enum rte_eth_event_type that is yet to be seen */
	atomic_bool is_recovering;

	enum wh_dpdk_condition condition;
	uint64_t broken_since_us; /* or WH_NEVER; it lasts until the device is enrolled again */
	uint64_t mute_since_us;   /* when it stopped reporting its link, or WH_NEVER */
	uint64_t last_hang_us;
	unsigned hangs;                 /* in close succession */
	char fault[WH_DPDK_LINE_BYTES]; /* why its last reset failed, or why it was given up */

	bool is_enrolled; /* the cores' bursts may reach it; it changes only while they pause */
	bool has_carrier; /* as the kernel sees it, or true if the kernel does not */
	bool has_link, has_reported_link;
	enum wh_dpdk_member_state state;
	uint32_t speed_mbps;
	uint64_t link_downs, resets;

	/* Its counters as last read, and what to add for those that resets cleared. */
	struct rte_eth_stats stats, stats_lost;
};

/* Whether the cores may use it. A device without a link is harmless, unless a bond would take it
 * to have one. A member that recovers stays in its bond: its PMD has made its bursts harmless, and
 * taking it out would free the queues that the PMD is about to restart. */
static inline bool wh_dpdk_member_is_fit(const struct wh_dpdk_member *member, bool is_bonded)
{
	if (member->condition == WH_DPDK_RECOVERING)
		return is_bonded && member->is_enrolled;
	return member->condition == WH_DPDK_WORKING && (member->has_carrier || !is_bonded);
}

/* Starts to listen for the device's events. `device` is its whole string. Returns 0 or -errno. */
int wh_dpdk_member_watch(struct wh_dpdk *dpdk, struct wh_dpdk_member *member, const char *device);

/* Stops and closes the device, if it is open. */
void wh_dpdk_member_close(struct wh_dpdk_member *member);

/* Updates the device's condition and link. */
void wh_dpdk_member_check(struct wh_dpdk *dpdk, struct wh_dpdk_member *member);

/* Has the device reset, unless resets have not cured it. `symptom` follows its name in the log. */
void wh_dpdk_member_hangs(struct wh_dpdk *dpdk, struct wh_dpdk_member *member, const char *symptom);

/* Does what a device that is not enrolled needs: a reset, or its release. */
void wh_dpdk_member_repair(struct wh_dpdk *dpdk, struct wh_dpdk_member *member);

/* Logs `failure`, and has the reset tried again until its time is up. */
void wh_dpdk_member_retry(struct wh_dpdk *dpdk, struct wh_dpdk_member *member, const char *failure);
