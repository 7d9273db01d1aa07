/* Sizes and allocates each data core's mempools and rings, on the NIC's NUMA node. */
#include <rte_malloc.h>
#include <rte_mbuf.h>
#include <rte_ring.h>

#include "drivers/dpdk/port.h"

#define POOL_CACHE 256

/* A mempool cache holds up to 1.5 times its size, and a thread also holds a few bursts. */
#define THREAD_MBUFS (2 * POOL_CACHE)

/* The pool for the payload of chains. A NIC keeps a sent mbuf until it reuses the descriptor, and a
 * chain also takes descriptors for other things. If the pool runs out, ordinary frames cycle the TX
 * ring and free its mbufs. */
#define LARGE_POOL_CACHE 32
#define LARGE_MBUFS (WH_DPDK_DESCRIPTORS / 2 + 4 * LARGE_POOL_CACHE)
#define LARGE_ROOM_BYTES (RTE_PKTMBUF_HEADROOM + WH_DPDK_LARGE_BYTES)

#define MBUF_OVERHEAD_BYTES 256 /* the mbuf itself and the pool's header */
#define BASE_MEMORY_BYTES (32 * WH_MIB)

/* When a member first has a link, the bond makes it a pool for LACP with an mbuf for each TX
 * descriptor, and aborts the process if it cannot. */
#define LACP_MBUF_BYTES 512

/* Owner: the caller of make_pool. */
struct pool_shape {
	const char *name;
	unsigned mbufs, cache_mbufs;
	uint16_t room_bytes;
};

/* Enough mbufs that the pool cannot run out even when every ring and cache is full. The main thread
 * counts too, because a reset frees the NIC's mbufs into that thread's cache. */
static unsigned pool_mbufs(bool is_hardware, unsigned cores, unsigned descriptors)
{
	return (is_hardware ? THREAD_MBUFS : WH_DPDK_XDP_FILL_MBUFS) + descriptors +
	       cores * (WH_DPDK_RING_FRAMES + THREAD_MBUFS);
}

/* A whole frame fits in one mbuf. NICs round the size of a receive buffer down to a KiB. */
static uint16_t room_bytes(uint16_t mtu)
{
	size_t frame_bytes = mtu + WH_NET_LINK_HEADER_BYTES_MAX + RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN;

	return (uint16_t)(RTE_PKTMBUF_HEADROOM +
			  WH_MAX(wh_align_up(frame_bytes, WH_KIB), RTE_MBUF_DEFAULT_DATAROOM));
}

size_t wh_dpdk_memory_bytes(const struct wh_dpdk_config *config)
{
	bool is_hardware = wh_dpdk_is_hardware(config->device);
	unsigned members = wh_dpdk_device_count(config);
	bool sums = is_hardware && !config->no_tx_checksum, has_tso = sums && !config->no_tso;
	bool has_zero_copy = sums && wh_dpdk_wants_zero_copy(config, has_tso);
	size_t cores = config->core_count;
	size_t core_bytes =
		pool_mbufs(is_hardware, config->core_count, members * 2 * WH_DPDK_DESCRIPTORS) *
		((size_t)room_bytes(wh_dpdk_mtu(config)) + MBUF_OVERHEAD_BYTES);

	core_bytes += cores * 2 * WH_DPDK_RING_FRAMES * sizeof(void *);
	if (has_tso || has_zero_copy)
		core_bytes +=
			(size_t)members * LARGE_MBUFS * (LARGE_ROOM_BYTES + MBUF_OVERHEAD_BYTES);
	if (has_zero_copy)
		core_bytes += WH_DPDK_LOANS * (sizeof(struct wh_dpdk_loan) + MBUF_OVERHEAD_BYTES);
	if (config->bond == WH_DPDK_LACP)
		core_bytes += (size_t)members * WH_DPDK_DESCRIPTORS * LACP_MBUF_BYTES;
	return BASE_MEMORY_BYTES + cores * core_bytes;
}

static struct rte_mempool *make_pool(const struct wh_dpdk *dpdk, unsigned index,
				     struct pool_shape shape)
{
	struct rte_pktmbuf_pool_private private = { .mbuf_data_room_size = shape.room_bytes };
	/* af_xdp gives the pool to the kernel, and assumes that its mbufs are back to back. */
	unsigned flags = dpdk->is_hardware ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG;
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "%s%u", shape.name, index);

	struct rte_mempool *pool = rte_mempool_create_empty(
		name, shape.mbufs, sizeof(struct rte_mbuf) + shape.room_bytes, shape.cache_mbufs,
		sizeof(private), dpdk->plan.node, flags);

	if (pool == NULL || rte_mempool_set_ops_byname(pool, wh_dpdk_pool_ops(), NULL) != 0) {
		rte_mempool_free(pool);
		return NULL;
	}
	rte_pktmbuf_pool_init(pool, &private);
	if (rte_mempool_populate_default(pool) < 0) {
		rte_mempool_free(pool);
		return NULL;
	}
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return pool;
}

/* rte_ring_create would use a memzone for each pair of cores, and memzones are limited. */
static struct rte_ring *make_ring(int socket)
{
	size_t bytes = (size_t)rte_ring_get_memsize(WH_DPDK_RING_FRAMES);
	struct rte_ring *ring = rte_zmalloc_socket("handoff", bytes, RTE_CACHE_LINE_SIZE, socket);

	if (ring != NULL)
		rte_ring_init(ring, "handoff", WH_DPDK_RING_FRAMES, RING_F_SP_ENQ | RING_F_SC_DEQ);
	return ring;
}

static bool make_rings(struct wh_dpdk *dpdk, unsigned index)
{
	struct wh_dpdk_lcore_conf *conf = &dpdk->lcores[index];

	for (unsigned from = 0; from < dpdk->queue_count; from++) {
		if (from == index)
			continue;
		conf->redirected_from[from] = make_ring(dpdk->plan.node);
		if (conf->redirected_from[from] == NULL)
			return false;
	}
	if (index < dpdk->queue_count)
		return true;
	conf->tx_ring = make_ring(dpdk->plan.node);
	return conf->tx_ring != NULL;
}

static bool make_loans(struct wh_dpdk *dpdk, unsigned index)
{
	struct wh_dpdk_lcore_conf *conf = &dpdk->lcores[index];
	struct pool_shape external = { "external", WH_DPDK_LOANS, LARGE_POOL_CACHE };

	if (!dpdk->plan.allows_zero_copy)
		return true;
	conf->external_pool = make_pool(dpdk, index, external);
	conf->loans =
		rte_calloc_socket("loans", WH_DPDK_LOANS, sizeof(*conf->loans), 0, dpdk->plan.node);
	return conf->external_pool != NULL && conf->loans != NULL;
}

static bool make_pools(struct wh_dpdk *dpdk, unsigned index)
{
	const struct wh_dpdk_plan *plan = &dpdk->plan;
	struct wh_dpdk_lcore_conf *conf = &dpdk->lcores[index];
	struct pool_shape large = { "large", dpdk->member_count * LARGE_MBUFS, LARGE_POOL_CACHE,
				    LARGE_ROOM_BYTES };
	struct pool_shape ordinary = {
		.name = "frames",
		.mbufs = pool_mbufs(dpdk->is_hardware, dpdk->interface.core_count,
				    dpdk->member_count *
					    (plan->rx_descriptors + plan->tx_descriptors)),
		.cache_mbufs = POOL_CACHE,
		.room_bytes = room_bytes(dpdk->interface.mtu),
	};

	conf->pool = make_pool(dpdk, index, ordinary);
	if (conf->pool == NULL ||
	    !((plan->tx_offloads & RTE_ETH_TX_OFFLOAD_TCP_TSO) || plan->allows_zero_copy))
		return conf->pool != NULL;
	conf->large_pool = make_pool(dpdk, index, large);
	return conf->large_pool != NULL;
}

static bool fail_memory(const struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
			struct wh_dpdk_error *error)
{
	size_t mib = wh_dpdk_memory_bytes(config) / WH_MIB + 1;
	int node = dpdk->plan.node;

	wh_dpdk_fail(error, "there is too little memory for the packet buffers of %s", dpdk->name);
	if (node != SOCKET_ID_ANY)
		wh_dpdk_append(error,
			       ", which need %zu MiB of huge pages on NUMA node %d; reserve them "
			       "with 'echo %zu > /sys/devices/system/node/node%d/hugepages/"
			       "hugepages-2048kB/nr_hugepages'",
			       mib, node, mib / 2 + 1, node);
	else if (dpdk->has_huge_pages)
		wh_dpdk_append(error, "; reserve more with 'sysctl vm.nr_hugepages=%zu'", mib);
	else
		wh_dpdk_append(error, "; give DPDK more with '-- -m %zu'", 4 * mib);
	return false;
}

bool wh_dpdk_lcores_create(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
			   struct wh_dpdk_error *error)
{
	for (unsigned index = 0; index < dpdk->interface.core_count; index++) {
		if (!make_rings(dpdk, index) || !make_pools(dpdk, index) ||
		    !make_loans(dpdk, index))
			return fail_memory(dpdk, config, error);
		dpdk->lcores[index].capture = wh_capture_ring_create();
		if (dpdk->lcores[index].capture == NULL)
			return wh_dpdk_fail(error, "there is no memory for packet captures");
	}
	return true;
}

/* Mempools and rings are freed with EAL's memory. */
void wh_dpdk_lcores_free(struct wh_dpdk *dpdk)
{
	for (unsigned index = 0; index < dpdk->interface.core_count; index++)
		wh_capture_ring_destroy(dpdk->lcores[index].capture);
}
