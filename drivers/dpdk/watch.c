/* What the thread that started the port does for it from then on: the link, resets, the watchdog.
 *
 * No core may be inside the device's driver while it is reset, and none may wait. So:
 *
 *     this thread                          each core, at the start of a turn
 *     makes the epoch odd
 *                                          sees that, leaves the device alone, and says so
 *     finds that all have said so
 *     resets the device and brings it up
 *     makes the epoch even
 *                                          sees that, and polls again
 *
 * To TCP that is a device that was busy for a while, and lost what it held. */
#include <stdarg.h>

#include <rte_cycles.h>
#include <rte_timer.h>

#include "drivers/dpdk/port.h"

void wh_dpdk_warn(struct wh_dpdk *dpdk, const char *format, ...)
{
	struct wh_dpdk_error warnings = { dpdk->watch.warnings, sizeof(dpdk->watch.warnings) };
	char line[WH_DPDK_LINE_BYTES];
	va_list values;

	va_start(values, format);
	vsnprintf(line, sizeof(line), format, values);
	va_end(values);
	wh_dpdk_explain(&warnings, "%s\n", line);
}

static int on_reset_event(uint16_t port, enum rte_eth_event_type event, void *context, void *unused)
{
	struct wh_dpdk *dpdk = context;

	(void)port, (void)event, (void)unused;
	/* Relaxed, like its uses in look and reset: it guards no other data. */
	atomic_store_explicit(&dpdk->wants_reset, true, memory_order_relaxed);
	return 0;
}

bool wh_dpdk_watch_start(struct wh_dpdk *dpdk, struct wh_dpdk_error *error)
{
	int status = dpdk->is_pci ? rte_timer_subsystem_init() : 0;

	if (status == 0 || status == -EALREADY)
		status = rte_eth_dev_callback_register(dpdk->port_id, RTE_ETH_EVENT_INTR_RESET,
						       on_reset_event, dpdk);
	return status == 0 ||
	       wh_dpdk_fail(error, "cannot watch %s: %s", dpdk->name, strerror(abs(status)));
}

void wh_dpdk_watch_stop(struct wh_dpdk *dpdk)
{
	/* It is refused only while the callback runs, which is for an instant. */
	while (rte_eth_dev_callback_unregister(dpdk->port_id, RTE_ETH_EVENT_INTR_RESET,
					       on_reset_event, dpdk) == -EAGAIN)
		rte_pause();
}

/* Relaxed, like the loads in core.c and count.c: neither guards other data. Returns whether this
 * is a change. */
static bool publish_link(struct wh_dpdk *dpdk, bool up)
{
	if (up == atomic_load_explicit(&dpdk->link_up, memory_order_relaxed))
		return false;
	atomic_store_explicit(&dpdk->link_up, up, memory_order_relaxed);
	if (up)
		atomic_fetch_add_explicit(&dpdk->link_ups, 1, memory_order_relaxed);
	else
		dpdk->watch.link_downs++;
	return true;
}

static void check_link(struct wh_dpdk *dpdk)
{
	struct wh_dpdk_watch *watch = &dpdk->watch;
	struct rte_eth_link link;

	/* A device that cannot tell is taken to be up. */
	if (rte_eth_link_get_nowait(dpdk->port_id, &link) != 0)
		link = (struct rte_eth_link){ .link_status = RTE_ETH_LINK_UP };

	bool up = link.link_status == RTE_ETH_LINK_UP;
	/* A virtual device makes its speed up. */
	bool knows_speed = up && dpdk->is_pci && link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;

	watch->speed_mbps = knows_speed ? link.link_speed : 0;
	if (!publish_link(dpdk, up) && watch->has_reported_link)
		return;
	watch->has_reported_link = true;
	if (watch->speed_mbps != 0)
		wh_dpdk_warn(dpdk, "the link of %s is up at %u Mbit/s", dpdk->name,
			     watch->speed_mbps);
	else
		wh_dpdk_warn(dpdk, "the link of %s is %s", dpdk->name, up ? "up" : "down");
}

/* Release: pairs with follow_watch in core.c, so a core that polls again sees the new queues. */
static void advance_epoch(struct wh_dpdk *dpdk)
{
	atomic_fetch_add_explicit(&dpdk->epoch, 1, memory_order_release);
}

static void pause_cores(struct wh_dpdk *dpdk)
{
	wh_dpdk_warn(dpdk, "%s asks to be reset; connections wait meanwhile", dpdk->name);
	wh_dpdk_stats_read(dpdk);
	publish_link(dpdk, false);
	dpdk->watch.speed_mbps = 0;
	advance_epoch(dpdk);
}

static bool cores_have_paused(const struct wh_dpdk *dpdk, uint64_t epoch)
{
	/* Acquire: pairs with follow_watch in core.c, after the core's last use of its queue. */
	for (unsigned core = 0; core < dpdk->queue_count; core++) {
		if (atomic_load_explicit(&dpdk->lanes[core].epoch_seen, memory_order_acquire) !=
		    epoch)
			return false;
	}
	return true;
}

/* A virtual function may come back with a new address, but our peers know the old one. */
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

/* A failure is tried again at every call, since a host can take long to come back, but it is
 * logged only when it changes. */
static void try_reset(struct wh_dpdk *dpdk)
{
	struct wh_dpdk_watch *watch = &dpdk->watch;
	char failure[sizeof(watch->reset_failure)] = "";

	if (reset(dpdk, &(struct wh_dpdk_error){ failure, sizeof(failure) })) {
		watch->resets++;
		wh_dpdk_stats_carry(dpdk);
		advance_epoch(dpdk);
		wh_dpdk_warn(dpdk, "%s has been reset", dpdk->name);
	} else if (strcmp(failure, watch->reset_failure) != 0) {
		wh_dpdk_warn(dpdk, "%s; trying again until it works", failure);
	}
	memcpy(watch->reset_failure, failure, sizeof(failure));
}

static void tend_card(struct wh_dpdk *dpdk)
{
	/* ENA's watchdog is a timer of the thread that started the port. */
	rte_timer_manage();
	/* Some cards count bytes in 36 bits, which wrap within a minute at 10 Gbit/s. */
	if (rte_get_timer_cycles() - dpdk->watch.stats_read_cycles > rte_get_timer_hz())
		wh_dpdk_stats_read(dpdk);
}

static void look(struct wh_dpdk *dpdk)
{
	/* Relaxed: only this thread makes it odd or even. */
	uint64_t epoch = atomic_load_explicit(&dpdk->epoch, memory_order_relaxed);

	if (wh_dpdk_is_paused(epoch)) {
		if (cores_have_paused(dpdk, epoch))
			try_reset(dpdk);
		return;
	}
	if (dpdk->is_pci)
		tend_card(dpdk);
	/* Relaxed, like the store in on_reset_event. */
	if (atomic_load_explicit(&dpdk->wants_reset, memory_order_relaxed))
		pause_cores(dpdk);
	else
		check_link(dpdk);
}

void wh_dpdk_watch(struct wh_dpdk *dpdk, void (*log)(const char *line))
{
	char *lines = dpdk->watch.warnings, *rest;

	look(dpdk);
	for (char *line = strtok_r(lines, "\n", &rest); line != NULL;
	     line = strtok_r(NULL, "\n", &rest))
		log(line);
	lines[0] = '\0';
}
