/* Reports the counters of the NIC, the driver and the stacks. It runs on the main thread. */
#include <rte_cycles.h>

#include "drivers/dpdk/port.h"

static const struct {
	const char *name;
	size_t offset;
} device_counters[] = {
	{ "rx_packets", offsetof(struct rte_eth_stats, ipackets) },
	{ "rx_bytes", offsetof(struct rte_eth_stats, ibytes) },
	{ "rx_missed", offsetof(struct rte_eth_stats, imissed) },
	{ "rx_no_buffer", offsetof(struct rte_eth_stats, rx_nombuf) },
	{ "rx_errors", offsetof(struct rte_eth_stats, ierrors) },
	{ "tx_packets", offsetof(struct rte_eth_stats, opackets) },
	{ "tx_bytes", offsetof(struct rte_eth_stats, obytes) },
	{ "tx_errors", offsetof(struct rte_eth_stats, oerrors) },
};

static const char *const drop_names[WH_DPDK_DROP_COUNT] = {
	[WH_DPDK_DROP_RING_FULL] = "drop_ring_full",
	[WH_DPDK_DROP_TOO_LONG] = "drop_too_long",
	[WH_DPDK_DROP_TX_REFUSED] = "drop_tx_refused",
};

static uint64_t *field(struct rte_eth_stats *stats, size_t counter)
{
	return (uint64_t *)((char *)stats + device_counters[counter].offset);
}

void wh_dpdk_stats_read(struct wh_dpdk *dpdk)
{
	struct rte_eth_stats stats;

	if (rte_eth_stats_get(dpdk->port_id, &stats) == 0)
		dpdk->monitor.stats = stats;
	dpdk->monitor.stats_read_cycles = rte_get_timer_cycles();
}

void wh_dpdk_stats_carry(struct wh_dpdk *dpdk)
{
	struct wh_dpdk_monitor *monitor = &dpdk->monitor;
	struct rte_eth_stats before = monitor->stats;

	wh_dpdk_stats_read(dpdk);
	for (size_t at = 0; at < WH_COUNT_OF(device_counters); at++)
		*field(&monitor->stats_lost, at) +=
			*field(&before, at) - *field(&monitor->stats, at);
}

static uint64_t sum_drops(const struct wh_dpdk *dpdk, enum wh_dpdk_drop reason)
{
	uint64_t sum = 0;

	/* Relaxed, like the store in wh_dpdk_count_drops. */
	for (unsigned core = 0; core < dpdk->interface.core_count; core++)
		sum += atomic_load_explicit(&dpdk->lcores[core].drops[reason],
					    memory_order_relaxed);
	return sum;
}

static void report_loans(const struct wh_dpdk *dpdk, wh_dpdk_counter_fn *report, void *context)
{
	uint64_t made = 0, returned = 0;

	/* Relaxed, like the stores in loans.c. */
	for (unsigned core = 0; core < dpdk->interface.core_count; core++) {
		const struct wh_dpdk_lcore_conf *conf = &dpdk->lcores[core];

		returned += atomic_load_explicit(&conf->loans_returned, memory_order_relaxed);
		made += atomic_load_explicit(&conf->loans_made, memory_order_relaxed);
	}
	report(context, "zero_copy_buffers_lent", made);
	report(context, "zero_copy_buffers_returned", returned);
}

static uint64_t sum_stacks(const struct wh_dpdk *dpdk, enum wh_net_counter counter)
{
	uint64_t sum = 0;

	for (unsigned core = 0; core < dpdk->interface.core_count; core++) {
		/* Acquire: pairs with the store in wh_dpdk_attach. */
		const struct wh_net *net =
			atomic_load_explicit(&dpdk->lcores[core].net, memory_order_acquire);

		sum += net != NULL ? wh_net_count(net, counter) : 0;
	}
	return sum;
}

void wh_dpdk_stats_report(struct wh_dpdk *dpdk, wh_dpdk_counter_fn *report, void *context)
{
	struct wh_dpdk_monitor *monitor = &dpdk->monitor;

	/* Relaxed: only this thread pauses the port or sets `link_up`, in link_monitor.c. */
	if (!wh_dpdk_is_paused(atomic_load_explicit(&dpdk->generation, memory_order_relaxed)))
		wh_dpdk_stats_read(dpdk);
	report(context, "link_up", atomic_load_explicit(&dpdk->link_up, memory_order_relaxed));
	report(context, "link_speed_mbps", monitor->speed_mbps);
	report(context, "link_downs", monitor->link_downs);
	report(context, "resets", monitor->resets);
	for (size_t at = 0; at < WH_COUNT_OF(device_counters); at++)
		report(context, device_counters[at].name,
		       *field(&monitor->stats, at) + *field(&monitor->stats_lost, at));
	for (enum wh_dpdk_drop reason = 0; reason < WH_DPDK_DROP_COUNT; reason++)
		report(context, drop_names[reason], sum_drops(dpdk, reason));
	report_loans(dpdk, report, context);
	for (enum wh_net_counter counter = 0; counter < WH_NET_COUNTER_COUNT; counter++)
		report(context, wh_net_counter_name(counter), sum_stacks(dpdk, counter));
}
