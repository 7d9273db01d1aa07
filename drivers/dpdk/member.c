/* Follows the health of one device, resets it when that may help, and gives it up when not. */
#define ALLOW_EXPERIMENTAL_API /* for rte_dev_event_callback_register */

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "drivers/dpdk/port.h"

/* How long a device may take to come back. A virtual function waits for its host's driver. */
#define REPAIR_US (60 * WH_SECOND_US)

/* A device is given up at its third hang, unless it worked this long between two of them. */
#define HANGS_MAX 3
#define CURED_US (60 * WH_SECOND_US)

static const enum rte_eth_event_type events[] = {
	RTE_ETH_EVENT_INTR_RESET,       RTE_ETH_EVENT_INTR_RMV,        RTE_ETH_EVENT_ERR_RECOVERING,
	RTE_ETH_EVENT_RECOVERY_SUCCESS, RTE_ETH_EVENT_RECOVERY_FAILED,
};

/* Release: pairs with follow_recovery, so the cores resume on the queues that the PMD has rebuilt.
 * Every use of `events` is relaxed, since it guards no other data. */
static int on_port_event(uint16_t port, enum rte_eth_event_type event, void *context, void *unused)
{
	struct wh_dpdk_member *member = context;

	(void)port, (void)unused;
	if (event == RTE_ETH_EVENT_ERR_RECOVERING || event == RTE_ETH_EVENT_RECOVERY_SUCCESS)
		atomic_store_explicit(&member->is_recovering, event == RTE_ETH_EVENT_ERR_RECOVERING,
				      memory_order_release);
	else
		atomic_fetch_or_explicit(&member->events, wh_bit(event), memory_order_relaxed);
	return 0;
}

/* vfio asks for a card that is being unplugged or unbound, and the kernel waits until it has it. */
static void on_device_event(const char *name, enum rte_dev_event_type event, void *context)
{
	(void)name;
	if (event == RTE_DEV_EVENT_REMOVE)
		on_port_event(0, RTE_ETH_EVENT_INTR_RMV, context, NULL);
}

/* The PMDs of af_xdp and af_packet call their link up even without a carrier, so the kernel is
 * asked too. The index is kept, because a new interface of the same name would not be ours. */
static unsigned find_interface(const char *device)
{
	const char *name = strstr(device, ",iface=");
	char interface[IF_NAMESIZE];

	if (name == NULL ||
	    !(wh_dpdk_is(device, "net_af_xdp") || wh_dpdk_is(device, "net_af_packet")))
		return 0;
	name += strlen(",iface=");
	snprintf(interface, sizeof(interface), "%.*s", (int)strcspn(name, ","), name);
	return if_nametoindex(interface);
}

int wh_dpdk_member_watch(struct wh_dpdk *dpdk, struct wh_dpdk_member *member, const char *device)
{
	int status = 0;

	member->broken_since_us = member->mute_since_us = WH_NEVER;
	member->is_enrolled = member->has_carrier = true;
	member->interface_index = find_interface(device);
	for (size_t at = 0; status == 0 && at < WH_COUNT_OF(events); at++)
		status = rte_eth_dev_callback_register(member->port_id, events[at], on_port_event,
						       member);
	if (status != 0 || !dpdk->is_hardware)
		return status;
	return rte_dev_event_callback_register(rte_dev_name(member->device), on_device_event,
					       member);
}

void wh_dpdk_member_close(struct wh_dpdk_member *member)
{
	if (member->device == NULL)
		return;
	/* -EAGAIN means that a callback is running, which takes only an instant. */
	while (rte_dev_event_callback_unregister(NULL, on_device_event, member) == -EAGAIN)
		rte_pause();
	for (size_t at = 0; at < WH_COUNT_OF(events); at++) {
		while (rte_eth_dev_callback_unregister(member->port_id, events[at], on_port_event,
						       member) == -EAGAIN)
			rte_pause();
	}
	rte_eth_dev_stop(member->port_id);
	rte_eth_dev_close(member->port_id);
	member->device = NULL;
}

static void give_up(struct wh_dpdk *dpdk, struct wh_dpdk_member *member, const char *reason)
{
	member->condition = WH_DPDK_BEYOND_REPAIR;
	wh_dpdk_fail(&(struct wh_dpdk_error){ member->fault, sizeof(member->fault) }, "%s %s",
		     member->name, reason);
	wh_dpdk_warn(dpdk, "%s", member->fault);
}

static void break_down(struct wh_dpdk *dpdk, struct wh_dpdk_member *member,
		       enum wh_dpdk_condition condition)
{
	if (condition == WH_DPDK_NEEDS_RESET)
		wh_dpdk_stats_read(member);
	member->condition = condition;
	member->broken_since_us = WH_MIN(member->broken_since_us, dpdk->monitor.now_us);
}

void wh_dpdk_member_hangs(struct wh_dpdk *dpdk, struct wh_dpdk_member *member, const char *symptom)
{
	uint64_t now_us = dpdk->monitor.now_us;

	member->hangs = now_us - member->last_hang_us < CURED_US ? member->hangs + 1 : 1;
	member->last_hang_us = now_us;
	wh_dpdk_warn(dpdk, "%s %s", member->name, symptom);
	if (member->hangs == HANGS_MAX)
		give_up(dpdk, member, "hangs again after each reset");
	else
		break_down(dpdk, member, WH_DPDK_NEEDS_RESET);
}

/* Returns false if the interface has been deleted, or has left our network namespace.
 *
 * IFF_RUNNING follows the carrier by up to a second, so only a carrier that returns waits for it.
 */
static bool read_carrier(const struct wh_dpdk *dpdk, struct wh_dpdk_member *member)
{
	struct ifreq request = { .ifr_ifindex = (int)member->interface_index };
	struct ethtool_value carrier = { .cmd = ETHTOOL_GLINK };
	int fd = dpdk->monitor.interface_socket;

	if (member->interface_index == 0)
		return true;
	if (ioctl(fd, SIOCGIFNAME, &request) != 0)
		return errno != ENODEV;
	request.ifr_data = (void *)&carrier;

	bool knows_carrier = ioctl(fd, SIOCETHTOOL, &request) == 0;
	bool is_running =
		ioctl(fd, SIOCGIFFLAGS, &request) == 0 && (request.ifr_flags & IFF_RUNNING) != 0;

	member->has_carrier = knows_carrier
				      ? carrier.data != 0 && (member->has_carrier || is_running)
				      : is_running;
	return true;
}

static void follow_recovery(struct wh_dpdk *dpdk, struct wh_dpdk_member *member)
{
	/* Acquire: pairs with the store in on_port_event. */
	bool is_recovering = atomic_load_explicit(&member->is_recovering, memory_order_acquire);

	if (is_recovering && member->condition != WH_DPDK_RECOVERING) {
		wh_dpdk_warn(dpdk, "%s is recovering from an error", member->name);
		break_down(dpdk, member, WH_DPDK_RECOVERING);
	} else if (!is_recovering && member->condition == WH_DPDK_RECOVERING) {
		wh_dpdk_warn(dpdk, "%s has recovered", member->name);
		member->condition = WH_DPDK_WORKING;
		member->broken_since_us = WH_NEVER;
		member->resets++;
		wh_dpdk_stats_carry(member);
	} else if (is_recovering && dpdk->monitor.now_us - member->broken_since_us >= REPAIR_US) {
		give_up(dpdk, member, "has not recovered within a minute");
	}
}

static void check_condition(struct wh_dpdk *dpdk, struct wh_dpdk_member *member)
{
	uint64_t seen = atomic_load_explicit(&member->events, memory_order_relaxed);

	if ((seen & wh_bit(RTE_ETH_EVENT_INTR_RMV)) || !read_carrier(dpdk, member) ||
	    (member->condition != WH_DPDK_RECOVERING && rte_eth_dev_is_removed(member->port_id))) {
		give_up(dpdk, member, "has been removed");
	} else if (seen & wh_bit(RTE_ETH_EVENT_RECOVERY_FAILED)) {
		give_up(dpdk, member, "could not recover from an error");
	} else if ((seen & wh_bit(RTE_ETH_EVENT_INTR_RESET)) &&
		   member->condition == WH_DPDK_WORKING) {
		wh_dpdk_warn(dpdk, "%s asks to be reset", member->name);
		break_down(dpdk, member, WH_DPDK_NEEDS_RESET);
	} else if (member->condition != WH_DPDK_NEEDS_RESET) {
		follow_recovery(dpdk, member);
	}
}

/* A device that has no way to report its link is taken to be up, but not one that fails to. */
static struct rte_eth_link query_link(struct wh_dpdk *dpdk, struct wh_dpdk_member *member)
{
	struct rte_eth_link link;
	int status = rte_eth_link_get_nowait(member->port_id, &link);

	if (status == 0 || status == -ENOTSUP) {
		member->mute_since_us = WH_NEVER;
		return status == 0 ? link : (struct rte_eth_link){ .link_status = RTE_ETH_LINK_UP };
	}
	if (member->mute_since_us == WH_NEVER) {
		member->mute_since_us = dpdk->monitor.now_us;
		wh_dpdk_warn(dpdk, "cannot ask %s for its link: %s", member->name,
			     strerror(abs(status)));
	} else if (dpdk->monitor.now_us - member->mute_since_us >= WH_DPDK_HANG_US) {
		member->mute_since_us = WH_NEVER;
		wh_dpdk_member_hangs(dpdk, member, "has not reported its link for 5 s");
	}
	return (struct rte_eth_link){ .link_status = RTE_ETH_LINK_DOWN };
}

static void check_link(struct wh_dpdk *dpdk, struct wh_dpdk_member *member)
{
	bool is_running = member->condition == WH_DPDK_WORKING && member->is_enrolled;
	struct rte_eth_link link = { .link_status = RTE_ETH_LINK_DOWN };

	if (is_running)
		link = query_link(dpdk, member);

	bool up = link.link_status == RTE_ETH_LINK_UP && member->has_carrier;
	/* The speed that a vdev reports is fictitious. */
	bool knows_speed = up && dpdk->is_hardware && link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;

	member->speed_mbps = knows_speed ? link.link_speed : 0;
	if (up == member->has_link && member->has_reported_link)
		return;
	member->link_downs += member->has_link;
	member->has_link = up;
	member->has_reported_link = true;
	if (member->speed_mbps != 0)
		wh_dpdk_warn(dpdk, "the link of %s is up at %u Mbit/s", member->name,
			     member->speed_mbps);
	else if (is_running)
		wh_dpdk_warn(dpdk, "the link of %s is %s", member->name, up ? "up" : "down");
}

void wh_dpdk_member_check(struct wh_dpdk *dpdk, struct wh_dpdk_member *member)
{
	if (member->condition != WH_DPDK_BEYOND_REPAIR)
		check_condition(dpdk, member);
	check_link(dpdk, member);
}

/* A virtual function may come back with a new MAC address, but our peers know the old one. */
static bool restore_mac(const struct wh_dpdk *dpdk, struct wh_dpdk_error *error)
{
	struct rte_ether_addr ours, now;

	memcpy(ours.addr_bytes, dpdk->interface.mac, WH_NET_MAC_BYTES);
	if (rte_eth_macaddr_get(dpdk->port_id, &now) != 0 || rte_is_same_ether_addr(&ours, &now) ||
	    rte_eth_dev_default_mac_addr_set(dpdk->port_id, &ours) == 0)
		return true;
	return wh_dpdk_fail(error,
			    "%s now has the MAC address " RTE_ETHER_ADDR_PRT_FMT
			    " and will not take back its old one",
			    dpdk->name, RTE_ETHER_ADDR_BYTES(&now));
}

/* A bond starts its members itself, as it enrols them. */
static bool reset(struct wh_dpdk *dpdk, struct wh_dpdk_member *member, struct wh_dpdk_error *error)
{
	bool steers;

	/* This reset answers every request so far. */
	atomic_fetch_and_explicit(&member->events, ~wh_bit(RTE_ETH_EVENT_INTR_RESET),
				  memory_order_relaxed);

	int status = rte_eth_dev_reset(member->port_id);

	if (status == -ENOTSUP)
		status = rte_eth_dev_stop(member->port_id);
	if (status != 0)
		return wh_dpdk_fail(error, "cannot reset %s: %s", member->name,
				    strerror(abs(status)));
	if (wh_dpdk_is_bonded(dpdk))
		return true;
	if (!wh_dpdk_bring_up(dpdk, &steers, error) || !restore_mac(dpdk, error) ||
	    !wh_dpdk_join_groups(dpdk, error))
		return false;
	wh_dpdk_rss_check(dpdk, member, steers);
	return true;
}

/* The failure is logged only when its text changes. */
void wh_dpdk_member_retry(struct wh_dpdk *dpdk, struct wh_dpdk_member *member, const char *failure)
{
	break_down(dpdk, member, WH_DPDK_NEEDS_RESET);
	if (strcmp(failure, member->fault) != 0)
		wh_dpdk_warn(dpdk, "%s; trying again for up to a minute", failure);
	snprintf(member->fault, sizeof(member->fault), "%s", failure);
	if (dpdk->monitor.now_us - member->broken_since_us >= REPAIR_US)
		give_up(dpdk, member, "could not be reset within a minute");
}

void wh_dpdk_member_repair(struct wh_dpdk *dpdk, struct wh_dpdk_member *member)
{
	struct rte_device *device = member->device;
	char failure[sizeof(member->fault)];

	/* The process lives on with the other members, so the kernel gets this one back now. */
	if (member->condition == WH_DPDK_BEYOND_REPAIR && device != NULL &&
	    wh_dpdk_is_bonded(dpdk)) {
		wh_dpdk_member_close(member);
		rte_dev_remove(device);
	}
	if (member->condition != WH_DPDK_NEEDS_RESET)
		return;
	if (reset(dpdk, member, &(struct wh_dpdk_error){ failure, sizeof(failure) }))
		member->condition = WH_DPDK_WORKING;
	else
		wh_dpdk_member_retry(dpdk, member, failure);
}
