/* Receives frames from the NIC and from other cores, and steers each to the stack that owns it. */
#include <rte_eth_bond.h>
#include <rte_ring.h>

#include "drivers/dpdk/core.h"

#define PREFETCH_FRAMES 2
#define DRAIN_US WH_MILLISECOND_US

/* CKSUM_NONE means that the data is intact although the checksum field is not. A frame marked
 * CKSUM_BAD is left for the stack to check again and count. */
static bool is_verified(const struct wh_dpdk_core *core, const struct rte_mbuf *mbuf)
{
	uint64_t status = mbuf->ol_flags & core->rx_status_mask;

	return status == RTE_MBUF_F_RX_L4_CKSUM_GOOD || status == RTE_MBUF_F_RX_L4_CKSUM_NONE;
}

/* A frame that goes to every core is captured only by the core that received it from the NIC. */
static void capture(struct wh_dpdk_core *core, const struct rte_mbuf *mbuf, bool is_redirected)
{
	struct wh_bytes frame = wh_dpdk_frame(mbuf);

	if (!is_redirected || wh_net_steer(&core->dpdk->interface, frame) != WH_NET_EVERY_CORE)
		wh_capture_ring_add(core->conf->capture, frame, false);
}

static void prefetch_connections(const struct wh_dpdk_core *core, struct rte_mbuf **mbufs,
				 unsigned count)
{
	struct wh_bytes frames[WH_DPDK_BURST_FRAMES];

	for (unsigned at = 0; at < count; at++) {
		frames[at] = wh_dpdk_frame(mbufs[at]);
		rte_prefetch0(frames[at].data);
	}
	wh_net_prefetch(core->net, frames, count);
}

static void feed_stack(struct wh_dpdk_core *core, struct rte_mbuf **mbufs, unsigned count,
		       bool are_redirected, uint64_t now_us)
{
	if (count == 0)
		return;
	if (count > 1 && wh_net_wants_prefetch(core->net))
		prefetch_connections(core, mbufs, count);
	for (unsigned at = 0; at < count; at++) {
		if (at + PREFETCH_FRAMES < count)
			rte_prefetch0(rte_pktmbuf_mtod(mbufs[at + PREFETCH_FRAMES], void *));
		if (core->is_capturing)
			capture(core, mbufs[at], are_redirected);
		wh_net_receive(core->net, wh_dpdk_frame(mbufs[at]), is_verified(core, mbufs[at]),
			       now_us);
	}
	rte_pktmbuf_free_bulk(mbufs, count);
}

/* Passes the mbufs to core `to`, and drops those that do not fit in its ring. */
static void redirect(struct wh_dpdk_core *core, unsigned to, struct rte_mbuf **mbufs,
		     unsigned count)
{
	struct rte_ring *ring = core->dpdk->lcores[to].redirected_from[core->index];
	unsigned taken = rte_ring_sp_enqueue_burst(ring, (void **)mbufs, count, NULL);

	core->wake_mask |= wh_bit(to);
	if (taken < count) {
		wh_dpdk_count_drops(core, WH_DPDK_DROP_RING_FULL, count - taken);
		rte_pktmbuf_free_bulk(mbufs + taken, count - taken);
	}
}

/* Passes a frame to all other cores. The stacks only read it, so they can share the mbuf. */
static void share(struct wh_dpdk_core *core, struct rte_mbuf *mbuf)
{
	WH_FOR_EACH_BIT(to, wh_low_bits(core->dpdk->interface.core_count) & ~wh_bit(core->index)) {
		rte_pktmbuf_refcnt_update(mbuf, 1);
		redirect(core, (unsigned)to, &mbuf, 1);
	}
}

/* Redirects other cores' frames. Moves our own to the front, and returns their count. */
static unsigned steer(struct wh_dpdk_core *core, struct rte_mbuf **mbufs, unsigned count)
{
	struct rte_mbuf *redirected[WH_DPDK_BURST_FRAMES];
	unsigned kept = 0, redirected_count = 0, target = 0;

	for (unsigned at = 0; at < count; at++) {
		struct rte_mbuf *mbuf = mbufs[at];
		int owner = wh_net_steer(&core->dpdk->interface, wh_dpdk_frame(mbuf));

		if (owner == WH_NET_EVERY_CORE)
			share(core, mbuf);
		if (owner < 0 || owner == core->index) {
			mbufs[kept++] = mbuf;
			continue;
		}
		if (redirected_count > 0 && (unsigned)owner != target) {
			redirect(core, target, redirected, redirected_count);
			redirected_count = 0;
		}
		target = (unsigned)owner;
		redirected[redirected_count++] = mbuf;
	}
	if (redirected_count > 0)
		redirect(core, target, redirected, redirected_count);
	return kept;
}

/* Linearizes the frame and restores its VLAN tag: NICs and PMDs may scatter or strip unasked. The
 * first mbuf has room for any frame within the MTU. */
static bool normalize(struct rte_mbuf **mbuf)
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
		if (normalize(&mbufs[at])) {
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

/* The bond reads only its active member. A backup's rings would fill with broadcasts, so that it
 * would count all others as missed, and pass on hours-old ARP when it takes over. */
static void drain_backups(struct wh_dpdk_core *core, uint64_t now_us)
{
	int active = rte_eth_bond_primary_get(core->dpdk->port_id);
	struct rte_mbuf *mbufs[WH_DPDK_BURST_FRAMES];

	core->next_drain_us = now_us + DRAIN_US;
	WH_DPDK_FOR_EACH_MEMBER(member, core->dpdk) {
		if (member->is_enrolled && member->port_id != active)
			rte_pktmbuf_free_bulk(mbufs, rte_eth_rx_burst(member->port_id, core->index,
								      mbufs, WH_DPDK_BURST_FRAMES));
	}
}

unsigned wh_dpdk_receive(struct wh_dpdk_core *core, uint64_t now_us)
{
	unsigned work = 0;

	wh_dpdk_begin_iteration(core);
	if (core->has_zero_copy)
		work += wh_dpdk_reclaim(core);
	WH_FOR_EACH_BIT(from, core->redirected_from) {
		struct rte_mbuf *mbufs[WH_DPDK_BURST_FRAMES];
		unsigned count =
			rte_ring_sc_dequeue_burst(core->conf->redirected_from[from], (void **)mbufs,
						  WH_DPDK_BURST_FRAMES, NULL);

		feed_stack(core, mbufs, count, true, now_us);
		work += count;
	}
	if (!core->has_queue || wh_dpdk_is_paused(core->generation))
		return work;
	if (core->dpdk->bond == WH_DPDK_ACTIVE_BACKUP && now_us >= core->next_drain_us)
		drain_backups(core, now_us);
	return work + receive_from_device(core, now_us);
}
