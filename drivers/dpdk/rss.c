/* RSS: the NIC hashes each flow with a key, and looks up its queue in the redirection table.
 *
 * We never compute that hash: a connection lives on the core where its SYN arrives. This needs the
 * same mapping after a reset and on each member of a bond, so we rely on RSS only if the NIC takes
 * both our key and our table. Otherwise RSS still spreads the load, and software steers. */
#include "dataplane/lib/random.h"
#include "drivers/dpdk/port.h"

#define TABLE_ENTRIES_MAX 4096

/* The hash is linear, so a random key may put all of a client's neighbouring ports on one core.
 * With this seed's key, consecutive ports, or consecutive even ports, rotate through the queues if
 * their number is a power of two up to 32. */
#define KEY_SEED 2296

/* IPv6's ports come so much later in the hash's input than IPv4's. The key repeats after as many
 * bytes, so that the ports of both families meet the same bits of it. */
#define KEY_PERIOD_BYTES 24

/* The bits of the families that the port has. */
static uint64_t fields_in_use(const struct wh_dpdk *dpdk, uint64_t ipv4, uint64_t ipv6)
{
	return (wh_ip_is_set(dpdk->interface.ipv4.address) ? ipv4 : 0) |
	       (wh_ip_is_set(dpdk->interface.ipv6.address) ? ipv6 : 0);
}

static uint64_t port_fields(const struct wh_dpdk *dpdk)
{
	return fields_in_use(dpdk, RTE_ETH_RSS_NONFRAG_IPV4_TCP, RTE_ETH_RSS_NONFRAG_IPV6_TCP);
}

void wh_dpdk_rss_plan(struct wh_dpdk *dpdk, const struct rte_eth_dev_info *info)
{
	struct wh_dpdk_plan *plan = &dpdk->plan;
	struct wh_random random = { KEY_SEED };

	plan->rss_fields =
		info->flow_type_rss_offloads &
		(fields_in_use(dpdk, RTE_ETH_RSS_IPV4, RTE_ETH_RSS_IPV6) | port_fields(dpdk));
	/* Given a key of any other length, some NICs fail and others silently use their own. */
	plan->rss_key_bytes = info->hash_key_size;
	for (size_t at = 0; at < plan->rss_key_bytes; at++)
		plan->rss_key[at] = at < KEY_PERIOD_BYTES ? (uint8_t)wh_random_next(&random)
							  : plan->rss_key[at - KEY_PERIOD_BYTES];
}

static bool set_table(const struct wh_dpdk *dpdk, uint16_t port, uint16_t *entries)
{
	struct rte_eth_rss_reta_entry64 groups[TABLE_ENTRIES_MAX / RTE_ETH_RETA_GROUP_SIZE] = { 0 };
	struct rte_eth_dev_info info;

	/* The table's size can depend on the number of queues, so it is known only now. */
	if (rte_eth_dev_info_get(port, &info) != 0 || info.reta_size < dpdk->queue_count ||
	    info.reta_size > TABLE_ENTRIES_MAX)
		return false;
	for (unsigned at = 0; at < info.reta_size; at++) {
		struct rte_eth_rss_reta_entry64 *group = &groups[at / RTE_ETH_RETA_GROUP_SIZE];

		group->mask |= wh_bit(at % RTE_ETH_RETA_GROUP_SIZE);
		group->reta[at % RTE_ETH_RETA_GROUP_SIZE] = (uint16_t)(at % dpdk->queue_count);
	}
	*entries = info.reta_size;
	return rte_eth_dev_rss_reta_update(port, groups, info.reta_size) == 0;
}

/* A NIC may reject our key and still start. If it cannot report its key, we assume ours. */
static bool has_other_key(const struct wh_dpdk *dpdk, uint16_t port)
{
	const struct wh_dpdk_plan *plan = &dpdk->plan;
	uint8_t key[sizeof(plan->rss_key)];
	struct rte_eth_rss_conf conf = { .rss_key = key, .rss_key_len = plan->rss_key_bytes };

	memcpy(key, plan->rss_key, sizeof(key));
	return rte_eth_dev_rss_hash_conf_get(port, &conf) == 0 &&
	       memcmp(key, plan->rss_key, plan->rss_key_bytes) != 0;
}

/* Frames from before the table was set may be in the wrong queue, and would draw a TCP reset. */
static void discard_received(const struct wh_dpdk *dpdk, uint16_t port)
{
	for (uint16_t queue = 0; queue < dpdk->queue_count; queue++) {
		struct rte_mbuf *mbufs[WH_DPDK_BURST_FRAMES];
		unsigned count = 1;

		for (unsigned total = 0; count > 0 && total < dpdk->plan.rx_descriptors;
		     total += count) {
			count = rte_eth_rx_burst(port, queue, mbufs, WH_DPDK_BURST_FRAMES);
			rte_pktmbuf_free_bulk(mbufs, count);
		}
	}
}

bool wh_dpdk_rss_apply(struct wh_dpdk *dpdk, const struct wh_dpdk_member *member)
{
	uint16_t entries;

	if (dpdk->plan.rss_fields == 0 || !set_table(dpdk, member->port_id, &entries))
		return false;
	discard_received(dpdk, member->port_id);
	if (dpdk->plan.rss_table_entries == 0)
		dpdk->plan.rss_table_entries = entries;
	/* Another kind of card, or another size of table, may put a flow on another queue. */
	if (entries != dpdk->plan.rss_table_entries ||
	    strcmp(member->driver, dpdk->members[0].driver) != 0)
		return false;
	/* A hash of the addresses alone would put all of one client's connections on one core. */
	return dpdk->queue_count == dpdk->interface.core_count &&
	       (port_fields(dpdk) & ~dpdk->plan.rss_fields) == 0 &&
	       !has_other_key(dpdk, member->port_id);
}

void wh_dpdk_rss_check(struct wh_dpdk *dpdk, const struct wh_dpdk_member *member, bool steers)
{
	if (dpdk->interface.device_steers && !steers)
		wh_dpdk_warn(dpdk,
			     "%s did not take back its RSS key or table, so connections may break; "
			     "--no-rss avoids that",
			     member->name);
}
