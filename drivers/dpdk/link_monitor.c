/* The main thread's periodic work for a port: link state, device resets and the watchdog.
 *
 * No core may be inside the PMD during a reset, and no core may block. So:
 *
 *     the main thread                      each data core, at the start of a poll iteration
 *     makes the generation odd
 *                                          stops using the device, and sets generation_seen
 *     waits until all cores have set it
 *     resets the device and starts it
 *     makes the generation even
 *                                          uses the device again
 *
 * To TCP this looks like a device that was busy for a while and lost the frames that it held. */
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_timer.h>

#include "drivers/dpdk/port.h"

void wh_dpdk_warn(struct wh_dpdk *dpdk, const char *format, ...)
{
	struct wh_dpdk_error warnings = { dpdk->monitor.warnings, sizeof(dpdk->monitor.warnings) };
	char line[WH_DPDK_LINE_BYTES];
	va_list values;

	va_start(values, format);
	vsnprintf(line, sizeof(line), format, values);
	va_end(values);
	wh_dpdk_append(&warnings, "%s\n", line);
}

static int on_reset_event(uint16_t port, enum rte_eth_event_type event, void *context, void *unused)
{
	struct wh_dpdk *dpdk = context;

	(void)port, (void)event, (void)unused;
	/* Relaxed, like its uses in check_port and reset: the flag guards no other data. */
	atomic_store_explicit(&dpdk->wants_reset, true, memory_order_relaxed);
	return 0;
}

/* The PMDs of af_xdp and af_packet call their link up even without a carrier, so the kernel is
 * asked too. Returns 0 or -errno. */
static int watch_interface(struct wh_dpdk_monitor *monitor, const char *device)
{
	const char *name = strstr(device, ",iface=");

	if (name == NULL ||
	    !(wh_dpdk_is(device, "net_af_xdp") || wh_dpdk_is(device, "net_af_packet")))
		return 0;
	name += strlen(",iface=");
	monitor->interface_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (monitor->interface_socket < 0)
		return -errno;
	snprintf(monitor->interface, sizeof(monitor->interface), "%.*s", (int)strcspn(name, ","),
		 name);
	return 0;
}

static bool has_carrier(const struct wh_dpdk_monitor *monitor)
{
	struct ifreq request = { 0 };

	memcpy(request.ifr_name, monitor->interface, sizeof(monitor->interface));
	return monitor->interface[0] == '\0' ||
	       (ioctl(monitor->interface_socket, SIOCGIFFLAGS, &request) == 0 &&
		(request.ifr_flags & IFF_RUNNING) != 0);
}

bool wh_dpdk_monitor_start(struct wh_dpdk *dpdk, const char *device, struct wh_dpdk_error *error)
{
	int status =
		dpdk->is_pci ? rte_timer_subsystem_init() : watch_interface(&dpdk->monitor, device);

	if (status == 0 || status == -EALREADY)
		status = rte_eth_dev_callback_register(dpdk->port_id, RTE_ETH_EVENT_INTR_RESET,
						       on_reset_event, dpdk);
	return status == 0 ||
	       wh_dpdk_fail(error, "cannot watch %s: %s", dpdk->name, strerror(abs(status)));
}

void wh_dpdk_monitor_stop(struct wh_dpdk *dpdk)
{
	/* -EAGAIN means that the callback is running, which takes only an instant. */
	while (rte_eth_dev_callback_unregister(dpdk->port_id, RTE_ETH_EVENT_INTR_RESET,
					       on_reset_event, dpdk) == -EAGAIN)
		rte_pause();
	if (dpdk->monitor.interface[0] != '\0')
		close(dpdk->monitor.interface_socket);
}

/* Returns whether the state changed. Relaxed, like the loads in core.c and stats.c: neither field
 * guards other data. */
static bool publish_link(struct wh_dpdk *dpdk, bool up)
{
	if (up == atomic_load_explicit(&dpdk->link_up, memory_order_relaxed))
		return false;
	atomic_store_explicit(&dpdk->link_up, up, memory_order_relaxed);
	if (up)
		atomic_fetch_add_explicit(&dpdk->link_ups, 1, memory_order_relaxed);
	else
		dpdk->monitor.link_downs++;
	return true;
}

static void check_link(struct wh_dpdk *dpdk)
{
	struct wh_dpdk_monitor *monitor = &dpdk->monitor;
	struct rte_eth_link link;

	/* A device that cannot report its link is assumed to be up. */
	if (rte_eth_link_get_nowait(dpdk->port_id, &link) != 0)
		link = (struct rte_eth_link){ .link_status = RTE_ETH_LINK_UP };

	bool up = link.link_status == RTE_ETH_LINK_UP && has_carrier(monitor);
	/* The speed that a vdev reports is fictitious. */
	bool knows_speed = up && dpdk->is_pci && link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;

	monitor->speed_mbps = knows_speed ? link.link_speed : 0;
	if (!publish_link(dpdk, up) && monitor->has_reported_link)
		return;
	monitor->has_reported_link = true;
	if (monitor->speed_mbps != 0)
		wh_dpdk_warn(dpdk, "the link of %s is up at %u Mbit/s", dpdk->name,
			     monitor->speed_mbps);
	else
		wh_dpdk_warn(dpdk, "the link of %s is %s", dpdk->name, up ? "up" : "down");
}

/* Release: pairs with sync_generation in core.c, so a core that resumes sees the new queues. */
static void advance_generation(struct wh_dpdk *dpdk)
{
	atomic_fetch_add_explicit(&dpdk->generation, 1, memory_order_release);
}

static void pause_cores(struct wh_dpdk *dpdk)
{
	wh_dpdk_warn(dpdk, "%s asks to be reset; connections wait meanwhile", dpdk->name);
	wh_dpdk_stats_read(dpdk);
	publish_link(dpdk, false);
	dpdk->monitor.speed_mbps = 0;
	advance_generation(dpdk);
}

static bool cores_have_paused(const struct wh_dpdk *dpdk, uint64_t generation)
{
	/* Acquire: pairs with sync_generation in core.c, after the core's last use of its queue. */
	for (unsigned core = 0; core < dpdk->queue_count; core++) {
		if (atomic_load_explicit(&dpdk->lcores[core].generation_seen,
					 memory_order_acquire) != generation)
			return false;
	}
	return true;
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
			    " and will not take back its old one; restart wirehare",
			    dpdk->name, RTE_ETHER_ADDR_BYTES(&now));
}

static bool reset(struct wh_dpdk *dpdk, struct wh_dpdk_error *error)
{
	bool steers;

	/* This reset answers every request so far. Relaxed, like the store in on_reset_event. */
	atomic_store_explicit(&dpdk->wants_reset, false, memory_order_relaxed);

	int status = rte_eth_dev_reset(dpdk->port_id);

	if (status == -ENOTSUP)
		status = rte_eth_dev_stop(dpdk->port_id);
	if (status != 0)
		return wh_dpdk_fail(error, "cannot reset %s: %s", dpdk->name,
				    strerror(abs(status)));
	if (!wh_dpdk_bring_up(dpdk, &steers, error) || !restore_mac(dpdk, error))
		return false;
	if (dpdk->interface.device_steers && !steers)
		wh_dpdk_warn(dpdk,
			     "%s did not take back its RSS key or table, so connections may break; "
			     "--no-rss avoids that",
			     dpdk->name);
	return true;
}

/* A failed reset is retried at every call, since a VF's host can take long to come back. The
 * failure is logged only when its text changes. */
static void try_reset(struct wh_dpdk *dpdk)
{
	struct wh_dpdk_monitor *monitor = &dpdk->monitor;
	char failure[sizeof(monitor->reset_failure)] = "";

	if (reset(dpdk, &(struct wh_dpdk_error){ failure, sizeof(failure) })) {
		monitor->resets++;
		wh_dpdk_stats_carry(dpdk);
		advance_generation(dpdk);
		wh_dpdk_warn(dpdk, "%s has been reset", dpdk->name);
	} else if (strcmp(failure, monitor->reset_failure) != 0) {
		wh_dpdk_warn(dpdk, "%s; trying again until it works", failure);
	}
	memcpy(monitor->reset_failure, failure, sizeof(failure));
}

static void run_nic_timers(struct wh_dpdk *dpdk)
{
	/* ENA's watchdog is an rte_timer of the thread that started the port. */
	rte_timer_manage();
	/* Read the counters each second: 36-bit byte counters wrap within a minute at 10 Gbit/s. */
	if (rte_get_timer_cycles() - dpdk->monitor.stats_read_cycles > rte_get_timer_hz())
		wh_dpdk_stats_read(dpdk);
}

static void check_port(struct wh_dpdk *dpdk)
{
	/* Relaxed: only this thread makes the generation odd or even. */
	uint64_t generation = atomic_load_explicit(&dpdk->generation, memory_order_relaxed);

	if (wh_dpdk_is_paused(generation)) {
		if (cores_have_paused(dpdk, generation))
			try_reset(dpdk);
		return;
	}
	if (dpdk->is_pci)
		run_nic_timers(dpdk);
	/* Relaxed, like the store in on_reset_event. */
	if (atomic_load_explicit(&dpdk->wants_reset, memory_order_relaxed))
		pause_cores(dpdk);
	else
		check_link(dpdk);
}

void wh_dpdk_monitor(struct wh_dpdk *dpdk, void (*log)(const char *line))
{
	char *lines = dpdk->monitor.warnings, *rest;

	check_port(dpdk);
	for (char *line = strtok_r(lines, "\n", &rest); line != NULL;
	     line = strtok_r(NULL, "\n", &rest))
		log(line);
	lines[0] = '\0';
}

bool wh_dpdk_is_link_up(const struct wh_dpdk *dpdk)
{
	/* Relaxed, like the store in publish_link. */
	return atomic_load_explicit(&dpdk->link_up, memory_order_relaxed);
}
