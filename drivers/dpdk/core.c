/* Moves frames between one data core's stack, its queue pair and the other cores.
 *
 *     rx queue -> steer -+----------------> stack -> backlog -> tx queue, or our outbox
 *                        +-> other cores ----^          ^
 *                                         outboxes of cores that have no queue
 */
#include <rte_ethdev.h>
#include <rte_lcore.h>
#include <rte_mbuf.h>
#include <rte_ring.h>

#include "drivers/dpdk/port.h"

#define BURST_FRAMES 32
#define PREFETCH_FRAMES 2
#define LINK_CHECK_US (100 * WH_MILLISECOND_US)
#define FRAME_BYTES_MAX (WH_NET_MTU_MAX + WH_NET_LINK_HEADER_BYTES_MAX + RTE_ETHER_CRC_LEN)

struct wh_dpdk_core {
	struct wh_dpdk *dpdk;
	const struct wh_dpdk_lane *lane;
	struct wh_net *net;
	struct wh_heap *heap;
	uint16_t index;
	bool has_queue;
	bool registered_thread;
	uint64_t strays_from; /* a mask of the cores that may hand us what they receive */
	uint64_t sends_for;   /* and of those whose outboxes we empty */
	uint64_t handed_to;
	uint64_t dropped;
	uint64_t link_check_us;

	bool device_full; /* in this turn: asking again would only cost time */
	uint16_t backlog_count;
	struct rte_mbuf *backlog[BURST_FRAMES];

	uint8_t joined[FRAME_BYTES_MAX]; /* for a frame that arrives in several mbufs */
};

static void flush(struct wh_dpdk_core *core)
{
	const struct wh_dpdk *dpdk = core->dpdk;
	unsigned sent;

	if (core->backlog_count == 0 || core->device_full)
		return;
	if (core->has_queue) {
		sent = rte_eth_tx_burst(dpdk->port_id, core->index, core->backlog,
					core->backlog_count);
	} else {
		sent = rte_ring_sp_enqueue_burst(core->lane->outbox, (void **)core->backlog,
						 core->backlog_count, NULL);
		core->handed_to |= wh_bit(core->index % dpdk->queue_count);
	}
	core->backlog_count -= sent;
	core->device_full = core->backlog_count > 0;
	for (unsigned at = 0; at < core->backlog_count; at++)
		core->backlog[at] = core->backlog[sent + at];
}

static uint8_t *claim_frame(void *context)
{
	struct wh_dpdk_core *core = context;

	if (core->backlog_count == BURST_FRAMES)
		flush(core);
	if (core->backlog_count == BURST_FRAMES)
		return NULL;

	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(core->lane->pool);

	core->backlog[core->backlog_count] = mbuf;
	return mbuf != NULL ? rte_pktmbuf_mtod(mbuf, uint8_t *) : NULL;
}

static void send_frame(void *context, size_t bytes)
{
	struct wh_dpdk_core *core = context;
	struct rte_mbuf *mbuf = core->backlog[core->backlog_count++];

	mbuf->pkt_len = mbuf->data_len = (uint16_t)bytes;
}

struct wh_dpdk_core *wh_dpdk_attach(struct wh_dpdk *dpdk, unsigned index, struct wh_heap *heap,
				    struct wh_wheel *wheel, const struct wh_stream_handler *handler,
				    uint64_t now_us)
{
	struct wh_dpdk_core *core = wh_heap_zalloc(heap, sizeof(*core));
	struct wh_net_config config = {
		.interface = dpdk->interface,
		.limits = dpdk->limits,
		.core = index,
		.heap = heap,
		.wheel = wheel,
		.device = { .context = core, .claim = claim_frame, .send = send_frame },
		.handler = *handler,
	};

	core->net = wh_net_create(&config, now_us);
	core->dpdk = dpdk;
	core->lane = &dpdk->lanes[index];
	core->heap = heap;
	core->index = (uint16_t)index;
	core->has_queue = index < dpdk->queue_count;
	core->strays_from = wh_low_bits(dpdk->queue_count) & ~wh_bit(index);
	for (unsigned other = dpdk->queue_count; other < dpdk->interface.core_count; other++) {
		if (other % dpdk->queue_count == index)
			core->sends_for |= wh_bit(other);
	}
	/* This earns the thread a cache in each pool. It works without, only slower. */
	core->registered_thread = rte_lcore_id() == LCORE_ID_ANY && rte_thread_register() == 0;
	return core;
}

void wh_dpdk_detach(struct wh_dpdk_core *core)
{
	wh_net_destroy(core->net);
	rte_pktmbuf_free_bulk(core->backlog, core->backlog_count);
	if (core->registered_thread)
		rte_thread_unregister();
	wh_heap_free(core->heap, core);
}

/* Empty, and so dropped as malformed, if it is longer than any frame we could have asked for. */
static struct wh_bytes frame_of(struct wh_dpdk_core *core, const struct rte_mbuf *mbuf)
{
	if (mbuf->nb_segs == 1)
		return wh_bytes_of(rte_pktmbuf_mtod(mbuf, const void *), mbuf->data_len);
	if (mbuf->pkt_len > sizeof(core->joined))
		return wh_bytes_of(core->joined, 0);
	return wh_bytes_of(rte_pktmbuf_read(mbuf, 0, mbuf->pkt_len, core->joined), mbuf->pkt_len);
}

/* NONE means that the data is intact though the field is not. BAD is left for the stack to count.
 */
static bool is_verified(const struct rte_mbuf *mbuf)
{
	uint64_t status = mbuf->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK;

	return status == RTE_MBUF_F_RX_L4_CKSUM_GOOD || status == RTE_MBUF_F_RX_L4_CKSUM_NONE;
}

static void feed_stack(struct wh_dpdk_core *core, struct rte_mbuf **mbufs, unsigned count,
		       uint64_t now_us)
{
	for (unsigned at = 0; at < count; at++) {
		if (at + PREFETCH_FRAMES < count)
			rte_prefetch0(rte_pktmbuf_mtod(mbufs[at + PREFETCH_FRAMES], void *));
		wh_net_receive(core->net, frame_of(core, mbufs[at]), is_verified(mbufs[at]),
			       now_us);
	}
	if (count > 0)
		rte_pktmbuf_free_bulk(mbufs, count);
}

/* Takes the mbufs. */
static void hand_over(struct wh_dpdk_core *core, unsigned to, struct rte_mbuf **mbufs,
		      unsigned count)
{
	struct rte_ring *ring = core->dpdk->lanes[to].strays_from[core->index];
	unsigned taken = rte_ring_sp_enqueue_burst(ring, (void **)mbufs, count, NULL);

	core->handed_to |= wh_bit(to);
	core->dropped += count - taken;
	rte_pktmbuf_free_bulk(mbufs + taken, count - taken);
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
	struct rte_mbuf *strays[BURST_FRAMES];
	unsigned kept = 0, stray_count = 0, stray_owner = 0;

	for (unsigned at = 0; at < count; at++) {
		struct rte_mbuf *mbuf = mbufs[at];
		int owner = wh_net_steer(&core->dpdk->interface, frame_of(core, mbuf));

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

static unsigned receive_from_device(struct wh_dpdk_core *core, uint64_t now_us)
{
	const struct wh_dpdk *dpdk = core->dpdk;
	struct rte_mbuf *mbufs[BURST_FRAMES];
	unsigned count = rte_eth_rx_burst(dpdk->port_id, core->index, mbufs, BURST_FRAMES);

	/* Some devices strip the tag unasked. If it cannot be put back, the stack drops the frame.
	 */
	for (unsigned at = 0; at < count; at++) {
		if (mbufs[at]->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED)
			rte_vlan_insert(&mbufs[at]);
	}
	feed_stack(core, mbufs, dpdk->interface.core_count > 1 ? steer(core, mbufs, count) : count,
		   now_us);
	return count;
}

static void check_link(struct wh_dpdk_core *core, uint64_t now_us)
{
	struct rte_eth_link link;

	core->link_check_us = now_us + LINK_CHECK_US;

	/* A device that cannot tell is taken to be up. */
	bool up = rte_eth_link_get_nowait(core->dpdk->port_id, &link) != 0 || link.link_status;

	if (up && !wh_dpdk_link_up(core))
		wh_net_announce(core->net);
	/* Relaxed, like the load in wh_dpdk_link_up: the flag guards no other data. */
	atomic_store_explicit(&core->dpdk->link_up, up, memory_order_relaxed);
}

unsigned wh_dpdk_receive(struct wh_dpdk_core *core, uint64_t now_us)
{
	unsigned work = 0;

	core->device_full = false;
	if (core->index == 0 && now_us >= core->link_check_us)
		check_link(core, now_us);
	WH_FOR_EACH_BIT(from, core->strays_from) {
		struct rte_mbuf *mbufs[BURST_FRAMES];
		unsigned count = rte_ring_sc_dequeue_burst(core->lane->strays_from[from],
							   (void **)mbufs, BURST_FRAMES, NULL);

		feed_stack(core, mbufs, count, now_us);
		work += count;
	}
	return work + (core->has_queue ? receive_from_device(core, now_us) : 0);
}

static unsigned send_for_others(struct wh_dpdk_core *core)
{
	unsigned work = 0;

	WH_FOR_EACH_BIT(other, core->sends_for) {
		unsigned count =
			rte_ring_sc_dequeue_burst(core->dpdk->lanes[other].outbox,
						  (void **)&core->backlog[core->backlog_count],
						  BURST_FRAMES - core->backlog_count, NULL);

		core->backlog_count += count;
		work += count;
		if (core->backlog_count == BURST_FRAMES)
			flush(core);
	}
	return work;
}

unsigned wh_dpdk_transmit(struct wh_dpdk_core *core, uint64_t now_us, uint64_t *handed_to)
{
	core->device_full = false;
	if (core->backlog_count == BURST_FRAMES)
		flush(core);

	unsigned work = send_for_others(core);

	work += wh_net_transmit(core->net, now_us);
	flush(core);
	*handed_to = core->handed_to;
	core->handed_to = 0;
	return work;
}

bool wh_dpdk_pending(const struct wh_dpdk_core *core)
{
	WH_FOR_EACH_BIT(from, core->strays_from) {
		if (!rte_ring_empty(core->lane->strays_from[from]))
			return true;
	}
	/* Output can wait for a link that is down for hours, and spinning would not help. */
	if (!wh_dpdk_link_up(core))
		return false;
	WH_FOR_EACH_BIT(other, core->sends_for) {
		if (!rte_ring_empty(core->dpdk->lanes[other].outbox))
			return true;
	}
	return core->backlog_count > 0 || wh_net_pending(core->net);
}

struct wh_net *wh_dpdk_net(struct wh_dpdk_core *core)
{
	return core->net;
}

bool wh_dpdk_link_up(const struct wh_dpdk_core *core)
{
	/* Relaxed, like the store in check_link. */
	return atomic_load_explicit(&core->dpdk->link_up, memory_order_relaxed);
}

uint64_t wh_dpdk_dropped(const struct wh_dpdk_core *core)
{
	return core->dropped;
}
