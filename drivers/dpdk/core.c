/* A data core's life with the port: it attaches, follows what the watch decides, and detaches. */
#include "drivers/dpdk/core.h"

#include <rte_lcore.h>
#include <rte_ring.h>

struct wh_dpdk_core *wh_dpdk_attach(struct wh_dpdk *dpdk, unsigned index, struct wh_heap *heap,
				    struct wh_wheel *wheel,
				    const struct wh_transport_handler *handler, uint64_t now_us)
{
	struct wh_dpdk_core *core = wh_heap_zalloc(heap, sizeof(*core));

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
	/* Some cards give their verdict unasked. */
	if (dpdk->plan.rx_offloads & RTE_ETH_RX_OFFLOAD_TCP_CKSUM)
		core->rx_status_mask = RTE_MBUF_F_RX_L4_CKSUM_MASK;
	core->tx_offloads = dpdk->plan.tx_offloads;

	struct wh_net_config config = {
		.interface = dpdk->interface,
		.limits = dpdk->limits,
		.core = index,
		.heap = heap,
		.wheel = wheel,
		.device = wh_dpdk_device(core),
		.handler = *handler,
	};

	core->net = wh_net_create(&config, now_us);
	/* Release: pairs with the load in count.c. */
	atomic_store_explicit(&core->lane->net, core->net, memory_order_release);
	/* This earns the thread a cache in each pool. It works without, only slower. */
	core->registered_thread = rte_lcore_id() == LCORE_ID_ANY && rte_thread_register() == 0;
	return core;
}

void wh_dpdk_detach(struct wh_dpdk_core *core)
{
	/* Release: pairs with may_be_in_burst in memif.c. count.c does not load it meanwhile. */
	atomic_store_explicit(&core->lane->net, NULL, memory_order_release);
	wh_net_destroy(core->net);
	rte_pktmbuf_free_bulk(core->backlog, core->backlog_count);
	if (core->registered_thread)
		rte_thread_unregister();
	wh_heap_free(core->heap, core);
}

static void follow_watch(struct wh_dpdk_core *core)
{
	/* Acquire: pairs with advance_epoch in watch.c. */
	uint64_t epoch = atomic_load_explicit(&core->dpdk->epoch, memory_order_acquire);

	if (epoch == core->epoch)
		return;
	core->epoch = epoch;
	/* Release: pairs with cores_have_paused in watch.c. */
	atomic_store_explicit(&core->lane->epoch_seen, epoch, memory_order_release);
}

void wh_dpdk_begin_turn(struct wh_dpdk_core *core)
{
	follow_watch(core);
	core->device_full = false;
	core->is_tapped = wh_tap_is_on(core->lane->tap);
	if (core->index != 0)
		return;

	/* Relaxed, like the addition in publish_link in watch.c. */
	uint64_t link_ups = atomic_load_explicit(&core->dpdk->link_ups, memory_order_relaxed);

	if (link_ups != core->link_ups) {
		core->link_ups = link_ups;
		wh_net_announce(core->net);
	}
}

/* Relaxed: only a hint, and the dequeue that follows does the acquiring. rte_ring_empty would
 * read the same without atomics, which is a data race. */
static bool has_frames(const struct rte_ring *ring)
{
	return __atomic_load_n(&ring->prod.tail, __ATOMIC_RELAXED) !=
	       __atomic_load_n(&ring->cons.tail, __ATOMIC_RELAXED);
}

bool wh_dpdk_pending(const struct wh_dpdk_core *core)
{
	WH_FOR_EACH_BIT(from, core->strays_from) {
		if (has_frames(core->lane->strays_from[from]))
			return true;
	}
	/* Output can wait for a link that is down for hours, and spinning would not help.
	 * Relaxed, like the store in publish_link in watch.c. */
	if (!atomic_load_explicit(&core->dpdk->link_up, memory_order_relaxed))
		return false;
	WH_FOR_EACH_BIT(other, core->sends_for) {
		if (has_frames(core->dpdk->lanes[other].outbox))
			return true;
	}
	return core->backlog_count > 0 || wh_net_pending(core->net);
}

struct wh_net *wh_dpdk_net(struct wh_dpdk_core *core)
{
	return core->net;
}
