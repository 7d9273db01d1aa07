/* Gives the stack mbufs to fill, and sends them to the NIC in batches.
 *
 * Each frame is made of fresh mbufs, which we never touch once the NIC has them. */
#include <rte_ip.h>
#include <rte_ring.h>
#include <rte_tcp.h>

#include "drivers/dpdk/core.h"

/* With its link header, as under Linux. */
#define TSO_FRAME_BYTES UINT16_MAX

static void remove_from_batch(struct wh_dpdk_core *core, unsigned first, unsigned count)
{
	core->tx_count -= count;
	for (unsigned at = first; at < core->tx_count; at++)
		core->tx_batch[at] = core->tx_batch[at + count];
}

static void drop_refused(struct wh_dpdk_core *core, unsigned at)
{
	wh_dpdk_count_drops(core, WH_DPDK_DROP_TX_REFUSED, 1);
	rte_pktmbuf_free(core->tx_batch[at]);
	remove_from_batch(core, at, 1);
}

/* rte_eth_tx_prepare adapts headers to the NIC, and stops at a frame that the NIC cannot send. Only
 * the queue's own core may call it, so frames from other cores are prepared here too. */
static void prepare(struct wh_dpdk_core *core)
{
	while (core->prepared_count < core->tx_count) {
		core->prepared_count += rte_eth_tx_prepare(core->dpdk->port_id, core->index,
							   &core->tx_batch[core->prepared_count],
							   core->tx_count - core->prepared_count);
		if (core->prepared_count == core->tx_count)
			return;
		drop_refused(core, core->prepared_count);
	}
}

/* A bond prepares frames within its burst, and hands back one that a member refuses as if the ring
 * were full. Unless it is dropped, that frame blocks the queue for good. */
static bool drop_if_member_refuses(struct wh_dpdk_core *core)
{
	if (!wh_dpdk_is_bonded(core->dpdk) || core->tx_offloads == 0)
		return false;
	WH_DPDK_FOR_EACH_MEMBER(member, core->dpdk) {
		if (member->is_enrolled &&
		    rte_eth_tx_prepare(member->port_id, core->index, core->tx_batch, 1) == 0) {
			drop_refused(core, 0);
			return true;
		}
	}
	return false;
}

static unsigned send_to_device(struct wh_dpdk_core *core)
{
	if (wh_dpdk_is_paused(core->generation))
		return 0;
	if (core->tx_offloads != 0)
		prepare(core);

	unsigned sent =
		rte_eth_tx_burst(core->dpdk->port_id, core->index, core->tx_batch, core->tx_count);

	if (sent > 0)
		wh_dpdk_count(&core->conf->frames_taken, sent);
	else if (core->tx_count > 0 && !drop_if_member_refuses(core))
		wh_dpdk_count(&core->conf->bursts_refused, 1);
	core->prepared_count = (uint16_t)(core->tx_count - sent);
	return sent;
}

static unsigned send_to_tx_ring(struct wh_dpdk_core *core)
{
	core->wake_mask |= wh_bit(core->index % core->dpdk->queue_count);
	return rte_ring_sp_enqueue_burst(core->conf->tx_ring, (void **)core->tx_batch,
					 core->tx_count, NULL);
}

static void flush(struct wh_dpdk_core *core)
{
	if (core->tx_count == 0 || core->device_full)
		return;
	remove_from_batch(core, 0, core->has_queue ? send_to_device(core) : send_to_tx_ring(core));
	core->device_full = core->tx_count > 0;
}

WH_HOT_INLINE uint8_t *claim_from(struct wh_dpdk_core *core, struct rte_mempool *pool)
{
	if (core->tx_count == WH_DPDK_BURST_FRAMES)
		flush(core);
	if (core->tx_count == WH_DPDK_BURST_FRAMES)
		return NULL;

	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);

	core->tx_batch[core->tx_count] = mbuf;
	return mbuf != NULL ? rte_pktmbuf_mtod(mbuf, uint8_t *) : NULL;
}

static uint8_t *claim_frame(void *context)
{
	struct wh_dpdk_core *core = context;

	return claim_from(core, core->conf->pool);
}

static uint8_t *gather(void *context, struct wh_net_payload *payload)
{
	struct wh_dpdk_core *core = context;
	bool has_chains = core->tx_offloads & RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
	uint8_t *headers = claim_from(core, has_chains ? core->conf->pool : core->conf->large_pool);

	if (headers == NULL || wh_dpdk_gather(core, core->tx_batch[core->tx_count], payload))
		return headers;
	rte_pktmbuf_free(core->tx_batch[core->tx_count]);
	return NULL;
}

static void send_frame(void *context, size_t bytes)
{
	struct wh_dpdk_core *core = context;
	struct rte_mbuf *mbuf = core->tx_batch[core->tx_count++];

	mbuf->pkt_len = mbuf->data_len = (uint16_t)bytes;
	if (core->is_capturing)
		wh_capture_ring_add(core->conf->capture, wh_dpdk_frame(mbuf), true);
}

/* Not inlined, so that only a capture pays for the stack frame. */
__attribute__((noinline)) static void capture_chain(struct wh_dpdk_core *core,
						    const struct rte_mbuf *head)
{
	uint8_t frame[TSO_FRAME_BYTES];

	wh_capture_ring_add(
		core->conf->capture,
		wh_bytes_of(rte_pktmbuf_read(head, 0, head->pkt_len, frame), head->pkt_len), true);
}

static void send_chain(struct wh_dpdk_core *core)
{
	const struct rte_mbuf *head = core->tx_batch[core->tx_count++];

	if (core->is_capturing)
		capture_chain(core, head);
}

void wh_dpdk_request_offloads(struct rte_mbuf *mbuf, uint64_t enabled,
			      struct wh_net_offload offload)
{
	uint8_t *ip = rte_pktmbuf_mtod_offset(mbuf, uint8_t *, offload.link_header_bytes);
	struct rte_ipv4_hdr *ipv4 = (struct rte_ipv4_hdr *)ip;
	struct rte_ipv6_hdr *ipv6 = (struct rte_ipv6_hdr *)ip;
	size_t ip_bytes = offload.is_ipv6 ? sizeof(*ipv6) : sizeof(*ipv4);
	struct rte_tcp_hdr *tcp = (struct rte_tcp_hdr *)(ip + ip_bytes);

	mbuf->ol_flags = (offload.is_ipv6 ? RTE_MBUF_F_TX_IPV6 : RTE_MBUF_F_TX_IPV4) |
			 RTE_MBUF_F_TX_TCP_CKSUM;
	mbuf->tx_offload = rte_mbuf_tx_offload(offload.link_header_bytes, ip_bytes,
					       offload.tcp_header_bytes, offload.mss, 0, 0, 0);
	if (offload.mss != 0) {
		mbuf->ol_flags |= RTE_MBUF_F_TX_TCP_SEG;
		if (!offload.is_ipv6 && (enabled & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM)) {
			mbuf->ol_flags |= RTE_MBUF_F_TX_IP_CKSUM;
			ipv4->hdr_checksum = 0;
		}
	}
	/* Most NICs expect the pseudo-header's sum in the field, and not every PMD writes it. */
	tcp->cksum = offload.is_ipv6 ? rte_ipv6_phdr_cksum(ipv6, mbuf->ol_flags)
				     : rte_ipv4_phdr_cksum(ipv4, mbuf->ol_flags);
}

static void send_offloaded(void *context, size_t bytes, struct wh_net_offload offload)
{
	struct wh_dpdk_core *core = context;
	struct rte_mbuf *mbuf = core->tx_batch[core->tx_count];

	if (mbuf->next == NULL)
		send_frame(core, bytes);
	else
		send_chain(core);
	wh_dpdk_request_offloads(mbuf, core->tx_offloads, offload);
}

struct wh_net_device wh_dpdk_device(struct wh_dpdk_core *core)
{
	struct wh_net_device device = { .context = core, .claim = claim_frame, .send = send_frame };

	if (core->tx_offloads & RTE_ETH_TX_OFFLOAD_TCP_CKSUM)
		device.send_offloaded = send_offloaded;
	if (core->tx_offloads & RTE_ETH_TX_OFFLOAD_TCP_TSO)
		device.large_bytes = TSO_FRAME_BYTES;
	device.has_zero_copy = core->has_zero_copy;
	device.offloads_only_ipv4 = core->dpdk->plan.offloads_only_ipv4;
	if (device.large_bytes > 0 || device.has_zero_copy)
		device.gather = gather;
	return device;
}

static unsigned send_for_others(struct wh_dpdk_core *core)
{
	unsigned work = 0;

	WH_FOR_EACH_BIT(other, core->sends_for) {
		unsigned count = rte_ring_sc_dequeue_burst(
			core->dpdk->lcores[other].tx_ring, (void **)&core->tx_batch[core->tx_count],
			WH_DPDK_BURST_FRAMES - core->tx_count, NULL);

		core->tx_count += count;
		work += count;
		if (core->tx_count == WH_DPDK_BURST_FRAMES)
			flush(core);
	}
	return work;
}

static unsigned send_all(struct wh_dpdk_core *core, uint64_t now_us)
{
	core->now_us = now_us;
	core->device_full = false;
	if (core->tx_count == WH_DPDK_BURST_FRAMES)
		flush(core);

	unsigned work = send_for_others(core);

	work += wh_net_transmit(core->net, now_us);
	if (core->has_zero_copy)
		work += wh_dpdk_recall(core);
	flush(core);
	return work;
}

unsigned wh_dpdk_transmit(struct wh_dpdk_core *core, uint64_t now_us, uint64_t *wake_mask)
{
	unsigned work = core->is_silent ? 0 : send_all(core, now_us);

	*wake_mask = core->wake_mask;
	core->wake_mask = 0;
	return work;
}
