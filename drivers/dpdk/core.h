/* The inside of the driver, as a data core sees it. receive.c and transmit.c move frames between
 * the core's stack, its queue pair and the other cores.
 *
 *     rx queue -> steer -+----------------> stack -> backlog -> tx queue, or our outbox
 *                        +-> other cores ----^          ^
 *                                         outboxes of cores that have no queue
 */
#pragma once

#include "drivers/dpdk/port.h"

struct wh_dpdk_core {
	struct wh_dpdk *dpdk;
	struct wh_dpdk_lane *lane;
	struct wh_net *net;
	struct wh_heap *heap;
	uint16_t index;
	bool has_queue;
	bool registered_thread;
	uint64_t strays_from; /* a mask of the cores that may hand us what they receive */
	uint64_t sends_for;   /* and of those whose outboxes we empty */
	uint64_t handed_to;
	uint64_t epoch, link_ups; /* the port's, as last seen */
	uint64_t rx_status_mask;  /* 0 if the device's word on checksums is not taken */
	uint64_t tx_offloads;

	/* For this turn. */
	bool is_tapped;
	bool device_full; /* asking again would only cost time */

	uint16_t backlog_count;
	uint16_t prepared_count; /* at its front: a frame must be prepared only once */
	struct rte_mbuf *backlog[WH_DPDK_BURST_FRAMES];
};

/* Where the core's stack sends. */
struct wh_net_device wh_dpdk_device(struct wh_dpdk_core *core);

/* Takes in what wh_dpdk_watch has decided. Nothing else starts or ends a pause. */
void wh_dpdk_begin_turn(struct wh_dpdk_core *core);

static inline void wh_dpdk_count_drops(struct wh_dpdk_core *core, enum wh_dpdk_drop reason,
				       unsigned count)
{
	_Atomic uint64_t *drops = &core->lane->drops[reason];

	/* Relaxed, like the load in count.c. Only this core writes it. */
	atomic_store_explicit(drops, atomic_load_explicit(drops, memory_order_relaxed) + count,
			      memory_order_relaxed);
}

/* For a frame that lies in one mbuf, as all do that have left receive_from_device. */
static inline struct wh_bytes wh_dpdk_frame(const struct rte_mbuf *mbuf)
{
	return wh_bytes_of(rte_pktmbuf_mtod(mbuf, const void *), mbuf->data_len);
}
