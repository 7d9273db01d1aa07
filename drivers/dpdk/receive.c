/* Takes frames from the device and from other cores, and gives each to the stack that owns it. */
#include <rte_ring.h>

#include "drivers/dpdk/core.h"

#define PREFETCH_FRAMES 2

/* NONE means that the data is intact though the field is not. BAD is left for the stack to check
 * again and count. */
static bool is_verified(const struct wh_dpdk_core *core, const struct rte_mbuf *mbuf)
{
	uint64_t status = mbuf->ol_flags & core->rx_status_mask;

	return status == RTE_MBUF_F_RX_L4_CKSUM_GOOD || status == RTE_MBUF_F_RX_L4_CKSUM_NONE;
}

/* A frame that goes to every core is copied only by the one that had it from the device. */
static void tap(struct wh_dpdk_core *core, const struct rte_mbuf *mbuf, bool is_stray)
{
	struct wh_bytes frame = wh_dpdk_frame(mbuf);

	if (!is_stray || wh_net_steer(&core->dpdk->interface, frame) != WH_NET_EVERY_CORE)
		wh_tap_add(core->lane->tap, frame, false);
}

static void feed_stack(struct wh_dpdk_core *core, struct rte_mbuf **mbufs, unsigned count,
		       bool are_strays, uint64_t now_us)
{
	if (count == 0)
		return;
	for (unsigned at = 0; at < count; at++) {
		if (at + PREFETCH_FRAMES < count)
			rte_prefetch0(rte_pktmbuf_mtod(mbufs[at + PREFETCH_FRAMES], void *));
		if (core->is_tapped)
			tap(core, mbufs[at], are_strays);
		wh_net_receive(core->net, wh_dpdk_frame(mbufs[at]), is_verified(core, mbufs[at]),
			       now_us);
	}
	rte_pktmbuf_free_bulk(mbufs, count);
}

/* Takes the mbufs. */
static void hand_over(struct wh_dpdk_core *core, unsigned to, struct rte_mbuf **mbufs,
		      unsigned count)
{
	struct rte_ring *ring = core->dpdk->lanes[to].strays_from[core->index];
	unsigned taken = rte_ring_sp_enqueue_burst(ring, (void **)mbufs, count, NULL);

	core->handed_to |= wh_bit(to);
	if (taken < count) {
		wh_dpdk_count_drops(core, WH_DPDK_DROP_RING_FULL, count - taken);
		rte_pktmbuf_free_bulk(mbufs + taken, count - taken);
	}
}

/* The stacks only read a frame, so all can share the one mbuf. */
static void share(struct wh_dpdk_core *core, struct rte_mbuf *mbuf)
{
	WH_FOR_EACH_BIT(to, wh_low_bits(core->dpdk->interface.core_count) & ~wh_bit(core->index)) {
		rte_pktmbuf_refcnt_update(mbuf, 1);
		hand_over(core, (unsigned)to, &mbuf, 1);
	}
}

/* Hands other cores their frames. Returns how many are ours, which it moves to the front. */
static unsigned steer(struct wh_dpdk_core *core, struct rte_mbuf **mbufs, unsigned count)
{
	struct rte_mbuf *strays[WH_DPDK_BURST_FRAMES];
	unsigned kept = 0, stray_count = 0, stray_owner = 0;

	for (unsigned at = 0; at < count; at++) {
		struct rte_mbuf *mbuf = mbufs[at];
		int owner = wh_net_steer(&core->dpdk->interface, wh_dpdk_frame(mbuf));

		if (owner == WH_NET_EVERY_CORE)
			share(core, mbuf);
		if (owner < 0 || owner == core->index) {
			mbufs[kept++] = mbuf;
			continue;
		}
		if (stray_count > 0 && (unsigned)owner != stray_owner) {
			hand_over(core, stray_owner, strays, stray_count);
			stray_count = 0;
		}
		stray_owner = (unsigned)owner;
		strays[stray_count++] = mbuf;
	}
	if (stray_count > 0)
		hand_over(core, stray_owner, strays, stray_count);
	return kept;
}

/* Cards and their drivers may strip a tag or scatter a frame, asked or not. The first mbuf has room
 * for all of any frame within the MTU. */
static bool restore(struct rte_mbuf **mbuf)
{
	return rte_pktmbuf_linearize(*mbuf) == 0 &&
	       (!((*mbuf)->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) || rte_vlan_insert(mbuf) == 0);
}

static unsigned receive_from_device(struct wh_dpdk_core *core, uint64_t now_us)
{
	const struct wh_dpdk *dpdk = core->dpdk;
	struct rte_mbuf *mbufs[WH_DPDK_BURST_FRAMES];
	unsigned count = rte_eth_rx_burst(dpdk->port_id, core->index, mbufs, WH_DPDK_BURST_FRAMES);
	unsigned kept = 0;

	for (unsigned at = 0; at < count; at++) {
		if (restore(&mbufs[at])) {
			mbufs[kept++] = mbufs[at];
		} else {
			wh_dpdk_count_drops(core, WH_DPDK_DROP_TOO_LONG, 1);
			rte_pktmbuf_free(mbufs[at]);
		}
	}
	if (dpdk->interface.core_count > 1)
		kept = steer(core, mbufs, kept);
	feed_stack(core, mbufs, kept, false, now_us);
	return count;
}

unsigned wh_dpdk_receive(struct wh_dpdk_core *core, uint64_t now_us)
{
	unsigned work = 0;

	wh_dpdk_begin_turn(core);
	WH_FOR_EACH_BIT(from, core->strays_from) {
		struct rte_mbuf *mbufs[WH_DPDK_BURST_FRAMES];
		unsigned count = rte_ring_sc_dequeue_burst(
			core->lane->strays_from[from], (void **)mbufs, WH_DPDK_BURST_FRAMES, NULL);

		feed_stack(core, mbufs, count, true, now_us);
		work += count;
	}
	if (core->has_queue && !wh_dpdk_is_paused(core->epoch))
		work += receive_from_device(core, now_us);
	return work;
}
