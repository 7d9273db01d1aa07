/* Reports the counters of the NIC, the driver and the stacks. It runs on the main thread. */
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

void wh_dpdk_stats_read(struct wh_dpdk_member *member)
{
	struct rte_eth_stats stats;

	if (member->is_enrolled && member->condition == WH_DPDK_WORKING &&
	    rte_eth_stats_get(member->port_id, &stats) == 0)
		member->stats = stats;
}

void wh_dpdk_stats_carry(struct wh_dpdk_member *member)
{
	struct rte_eth_stats before = member->stats;

	wh_dpdk_stats_read(member);
	for (size_t at = 0; at < WH_COUNT_OF(device_counters); at++)
		*field(&member->stats_lost, at) += *field(&before, at) - *field(&member->stats, at);
}

static uint64_t sum_members(struct wh_dpdk *dpdk, size_t counter)
{
	uint64_t sum = 0;

	WH_DPDK_FOR_EACH_MEMBER(member, dpdk)
		sum += *field(&member->stats, counter) + *field(&member->stats_lost, counter);
	return sum;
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
	uint64_t resets = 0;

	WH_DPDK_FOR_EACH_MEMBER(member, dpdk) {
		wh_dpdk_stats_read(member);
		resets += member->resets;
	}
	report(context, "link_up", wh_dpdk_is_link_up(dpdk));
	report(context, "duplicate_address", monitor->is_duplicate);
	report(context, "link_speed_mbps", monitor->speed_mbps);
	report(context, "link_downs", monitor->link_downs);
	report(context, "resets", resets);
	for (size_t at = 0; at < WH_COUNT_OF(device_counters); at++)
		report(context, device_counters[at].name, sum_members(dpdk, at));
	for (enum wh_dpdk_drop reason = 0; reason < WH_DPDK_DROP_COUNT; reason++)
		report(context, drop_names[reason], sum_drops(dpdk, reason));
	report_loans(dpdk, report, context);
	for (enum wh_net_counter counter = 0; counter < WH_NET_COUNTER_COUNT; counter++)
		report(context, wh_net_counter_name(counter), sum_stacks(dpdk, counter));
}

const char *wh_dpdk_state_name(enum wh_dpdk_member_state state)
{
	static const char *const names[] = {
		[WH_DPDK_DOWN] = "down",           [WH_DPDK_ACTIVE] = "active",
		[WH_DPDK_BACKUP] = "backup",       [WH_DPDK_NEGOTIATING] = "negotiating",
		[WH_DPDK_RESETTING] = "resetting", [WH_DPDK_FAILED] = "failed",
	};

	return names[state];
}

bool wh_dpdk_member_status(const struct wh_dpdk *dpdk, unsigned index,
			   struct wh_dpdk_member_status *status)
{
	if (!wh_dpdk_is_bonded(dpdk) || index >= dpdk->member_count)
		return false;

	const struct wh_dpdk_member *member = &dpdk->members[index];

	*status = (struct wh_dpdk_member_status){
		.name = member->name,
		.state = member->state,
		.speed_mbps = member->speed_mbps,
		.link_downs = member->link_downs,
		.resets = member->resets,
		.rx_packets = member->stats.ipackets + member->stats_lost.ipackets,
		.tx_packets = member->stats.opackets + member->stats_lost.opackets,
	};
	return true;
}
