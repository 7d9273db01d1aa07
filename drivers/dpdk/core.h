/* A data core's private part of the DPDK driver. receive.c and transmit.c move frames between the
 * core's stack, its NIC queue pair and the other cores. gather.c makes chains of mbufs, and loans.c
 * keeps track of the external buffers in them.
 *
 *     rx queue -> steer -+----------------> stack -> tx_batch -> tx queue, or our tx_ring
 *                        +-> other cores ----^          ^
 *                                         tx_rings of cores that have no queue pair */
#pragma once

#include "drivers/dpdk/port.h"

struct wh_dpdk_core {
	struct wh_dpdk *dpdk;
	struct wh_dpdk_lcore_conf *conf;
	struct wh_net *net;
	struct wh_heap *heap;
	uint16_t index;
	bool has_queue;
	bool registered_thread;
	bool is_silent;           /* so even frames that were waiting for the device stay here */
	uint64_t redirected_from; /* a mask of the cores that may redirect frames to us */
	uint64_t sends_for;       /* a mask of the cores whose tx_ring we drain */
	uint64_t wake_mask;
	uint64_t generation, link_ups; /* the port's values, as last seen */
	uint64_t rx_status_mask;       /* 0 if the NIC's checksum flags are not trusted */
	uint64_t tx_offloads;
	bool has_zero_copy;
	unsigned fillers_left; /* in this round */
	uint64_t next_fillers_us, next_drain_us;

	/* Valid for the current poll iteration. */
	uint64_t now_us;
	bool is_capturing;
	bool device_full; /* the last flush left frames behind, so do not retry yet */

	uint16_t tx_count;
	uint16_t prepared_count; /* frames at the front that must not be prepared again */
	struct rte_mbuf *tx_batch[WH_DPDK_BURST_FRAMES];
};

/* Returns the device through which the core's stack sends. */
struct wh_net_device wh_dpdk_device(struct wh_dpdk_core *core);

/* Adds the payload to a fresh mbuf, behind room for the headers. If mbufs run out it returns false,
 * and the caller frees the chain. */
bool wh_dpdk_gather(struct wh_dpdk_core *core, struct rte_mbuf *head,
		    struct wh_net_payload *payload);

/* Returns an mbuf whose external buffer is `bytes`, which lie at `offset` in the queue, or NULL if
 * they have to be copied. */
struct rte_mbuf *wh_dpdk_lend(struct wh_dpdk_core *core, struct wh_sendq *queue, size_t offset,
			      struct wh_bytes bytes);

/* Lets go of the attachments whose mbufs have been freed, and returns how many mbufs those were. */
unsigned wh_dpdk_reclaim(struct wh_dpdk_core *core);

/* Sends filler frames if the NIC has kept an external buffer for too long. Returns how many. */
unsigned wh_dpdk_recall(struct wh_dpdk_core *core);

/* Picks up what wh_dpdk_monitor has decided. A core pauses or resumes only here. */
void wh_dpdk_begin_iteration(struct wh_dpdk_core *core);

/* Relaxed, like the loads in stats.c and watchdog.c. Only one core writes each counter. */
static inline void wh_dpdk_count(_Atomic uint64_t *counter, unsigned count)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + count,
			      memory_order_relaxed);
}

static inline void wh_dpdk_count_drops(struct wh_dpdk_core *core, enum wh_dpdk_drop reason,
				       unsigned count)
{
	wh_dpdk_count(&core->conf->drops[reason], count);
}

/* The frame must be in a single mbuf, which receive_from_device ensures. */
static inline struct wh_bytes wh_dpdk_frame(const struct rte_mbuf *mbuf)
{
	return wh_bytes_of(rte_pktmbuf_mtod(mbuf, const void *), mbuf->data_len);
}
