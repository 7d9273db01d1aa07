/* Gives the stack buffers to fill, and takes them to the device.
 *
 * Each frame is written into a fresh mbuf of one segment, and never looked at again once the device
 * has it. So it does not matter how long a device keeps one, nor how short a chain it takes. */
#include <rte_ip.h>
#include <rte_ring.h>
#include <rte_tcp.h>

#include "drivers/dpdk/core.h"

static void remove_from_backlog(struct wh_dpdk_core *core, unsigned first, unsigned count)
{
	core->backlog_count -= count;
	for (unsigned at = first; at < core->backlog_count; at++)
		core->backlog[at] = core->backlog[at + count];
}

/* The driver adapts each frame's headers to its card, and stops at one that the card cannot send.
 * Only the queue's own core may ask it, so frames from an outbox are prepared here too. */
static void prepare(struct wh_dpdk_core *core)
{
	while (core->prepared_count < core->backlog_count) {
		core->prepared_count += rte_eth_tx_prepare(
			core->dpdk->port_id, core->index, &core->backlog[core->prepared_count],
			core->backlog_count - core->prepared_count);
		if (core->prepared_count == core->backlog_count)
			return;
		wh_dpdk_count_drops(core, WH_DPDK_DROP_TX_REFUSED, 1);
		rte_pktmbuf_free(core->backlog[core->prepared_count]);
		remove_from_backlog(core, core->prepared_count, 1);
	}
}

static unsigned send_to_device(struct wh_dpdk_core *core)
{
	if (wh_dpdk_is_paused(core->epoch))
		return 0;
	if (core->tx_offloads != 0)
		prepare(core);

	unsigned sent = rte_eth_tx_burst(core->dpdk->port_id, core->index, core->backlog,
					 core->backlog_count);

	core->prepared_count = (uint16_t)(core->backlog_count - sent);
	return sent;
}

static unsigned send_to_outbox(struct wh_dpdk_core *core)
{
	core->handed_to |= wh_bit(core->index % core->dpdk->queue_count);
	return rte_ring_sp_enqueue_burst(core->lane->outbox, (void **)core->backlog,
					 core->backlog_count, NULL);
}

static void flush(struct wh_dpdk_core *core)
{
	if (core->backlog_count == 0 || core->device_full)
		return;
	remove_from_backlog(core, 0, core->has_queue ? send_to_device(core) : send_to_outbox(core));
	core->device_full = core->backlog_count > 0;
}

WH_HOT_INLINE uint8_t *claim_from(struct wh_dpdk_core *core, struct rte_mempool *pool)
{
	if (core->backlog_count == WH_DPDK_BURST_FRAMES)
		flush(core);
	if (core->backlog_count == WH_DPDK_BURST_FRAMES)
		return NULL;

	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);

	core->backlog[core->backlog_count] = mbuf;
	return mbuf != NULL ? rte_pktmbuf_mtod(mbuf, uint8_t *) : NULL;
}

static uint8_t *claim_frame(void *context)
{
	struct wh_dpdk_core *core = context;

	return claim_from(core, core->lane->pool);
}

static uint8_t *claim_large(void *context)
{
	struct wh_dpdk_core *core = context;

	return claim_from(core, core->lane->large_pool);
}

static void send_frame(void *context, size_t bytes)
{
	struct wh_dpdk_core *core = context;
	struct rte_mbuf *mbuf = core->backlog[core->backlog_count++];

	mbuf->pkt_len = mbuf->data_len = (uint16_t)bytes;
	if (core->is_tapped)
		wh_tap_add(core->lane->tap, wh_dpdk_frame(mbuf), true);
}

static void send_offloaded(void *context, size_t bytes, struct wh_net_offload offload)
{
	struct wh_dpdk_core *core = context;
	struct rte_mbuf *mbuf = core->backlog[core->backlog_count];
	uint8_t *ip = rte_pktmbuf_mtod_offset(mbuf, uint8_t *, offload.link_header_bytes);
	struct rte_ipv4_hdr *ipv4 = (struct rte_ipv4_hdr *)ip;
	struct rte_tcp_hdr *tcp = (struct rte_tcp_hdr *)(ip + sizeof(*ipv4));

	send_frame(core, bytes);
	mbuf->ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_TCP_CKSUM;
	mbuf->tx_offload = rte_mbuf_tx_offload(offload.link_header_bytes, sizeof(*ipv4),
					       offload.tcp_header_bytes, offload.mss, 0, 0, 0);
	if (offload.mss != 0) {
		mbuf->ol_flags |= RTE_MBUF_F_TX_TCP_SEG;
		if (core->tx_offloads & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM) {
			mbuf->ol_flags |= RTE_MBUF_F_TX_IP_CKSUM;
			ipv4->hdr_checksum = 0;
		}
	}
	/* Most cards add to the sum of the pseudo-header, and not every driver writes it for them.
	 */
	tcp->cksum = rte_ipv4_phdr_cksum(ipv4, mbuf->ol_flags);
}

struct wh_net_device wh_dpdk_device(struct wh_dpdk_core *core)
{
	struct wh_net_device device = { .context = core, .claim = claim_frame, .send = send_frame };

	if (core->tx_offloads & RTE_ETH_TX_OFFLOAD_TCP_CKSUM)
		device.send_offloaded = send_offloaded;
	if (core->tx_offloads & RTE_ETH_TX_OFFLOAD_TCP_TSO) {
		device.claim_large = claim_large;
		device.large_bytes = WH_DPDK_LARGE_BYTES;
	}
	return device;
}

static unsigned send_for_others(struct wh_dpdk_core *core)
{
	unsigned work = 0;

	WH_FOR_EACH_BIT(other, core->sends_for) {
		unsigned count =
			rte_ring_sc_dequeue_burst(core->dpdk->lanes[other].outbox,
						  (void **)&core->backlog[core->backlog_count],
						  WH_DPDK_BURST_FRAMES - core->backlog_count, NULL);

		core->backlog_count += count;
		work += count;
		if (core->backlog_count == WH_DPDK_BURST_FRAMES)
			flush(core);
	}
	return work;
}

unsigned wh_dpdk_transmit(struct wh_dpdk_core *core, uint64_t now_us, uint64_t *handed_to)
{
	core->device_full = false;
	if (core->backlog_count == WH_DPDK_BURST_FRAMES)
		flush(core);

	unsigned work = send_for_others(core);

	work += wh_net_transmit(core->net, now_us);
	flush(core);
	*handed_to = core->handed_to;
	core->handed_to = 0;
	return work;
}
