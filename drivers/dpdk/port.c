/* Sets up the device, with a pool and, where it has enough, a queue pair for each data core. */
#include "drivers/dpdk/port.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>
#include <rte_mbuf_pool_ops.h>
#include <rte_ring.h>

#define VLAN_MAX 4094
#define XDP_FILL_RING_MBUFS 2048

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* Closing an af_xdp port leaves one of libxdp's records behind. */
const char *__lsan_default_suppressions(void)
{
	return "leak:xsk_umem__create";
}
#endif

bool wh_dpdk_fail(struct wh_dpdk_error *error, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vsnprintf(error->text, error->bytes, format, values);
	va_end(values);
	return false;
}

/* Enough that the pool cannot run dry while its mbufs wait in every ring and cache there is. */
unsigned wh_dpdk_pool_mbufs(const struct wh_dpdk *dpdk)
{
	unsigned cores = dpdk->interface.core_count;

	return XDP_FILL_RING_MBUFS + 2 * WH_DPDK_DESCRIPTORS +
	       cores * (WH_DPDK_HANDOFF_FRAMES + 2 * WH_DPDK_POOL_CACHE);
}

/* A whole frame fits in one mbuf. Cards round the size of a receive buffer down to a KiB. */
uint16_t wh_dpdk_mbuf_room_bytes(const struct wh_dpdk *dpdk)
{
	size_t frame_bytes = dpdk->interface.mtu + WH_NET_LINK_HEADER_BYTES_MAX + RTE_VLAN_HLEN +
			     RTE_ETHER_CRC_LEN;

	return (uint16_t)(RTE_PKTMBUF_HEADROOM +
			  WH_MAX(wh_align_up(frame_bytes, WH_KIB), RTE_MBUF_DEFAULT_DATAROOM));
}

/* [domain:]bus:device.function. The name of a virtual device has letters beyond these. */
static bool is_pci_address(const char *device)
{
	size_t bytes = strcspn(device, ",");

	return strspn(device, "0123456789abcdefABCDEF:.") == bytes && memchr(device, ':', bytes);
}

static bool check_cores(const struct wh_dpdk_config *config, struct wh_dpdk_error *error)
{
	long cpu_count = sysconf(_SC_NPROCESSORS_CONF);

	if (config->core_count == 0 || config->core_count > WH_DPDK_CORES_MAX)
		return wh_dpdk_fail(error, "there must be 1 to %d data cores, not %u",
				    WH_DPDK_CORES_MAX, config->core_count);
	for (unsigned core = 0; core < config->core_count; core++) {
		if (config->cpus[core] >= cpu_count)
			return wh_dpdk_fail(error, "there is no CPU %u; the last is %ld",
					    config->cpus[core], cpu_count - 1);
	}
	return true;
}

static bool take_config(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
			struct wh_dpdk_error *error)
{
	struct wh_net_interface *interface = &dpdk->interface;

	dpdk->is_pci = is_pci_address(config->device);
	dpdk->limits = config->limits;
	*interface = (struct wh_net_interface){
		.address = config->address,
		.prefix_bits = config->prefix_bits,
		.gateway = config->gateway,
		.listen_port = config->port,
		.mtu = config->mtu != 0 ? config->mtu : RTE_ETHER_MTU,
		.vlan = config->vlan,
		.core_count = config->core_count,
	};
	if (config->address == 0 || config->prefix_bits > 32)
		return wh_dpdk_fail(error, "the port needs an IPv4 address, such as 10.0.0.2/24");
	if (config->gateway != 0 &&
	    (config->gateway ^ config->address) > wh_low_bits(32U - config->prefix_bits))
		return wh_dpdk_fail(error, "the gateway is outside the port's /%u subnet",
				    config->prefix_bits);
	if (interface->mtu < WH_NET_MTU_MIN || interface->mtu > WH_NET_MTU_MAX)
		return wh_dpdk_fail(error, "the MTU must be from %d to %d, not %u", WH_NET_MTU_MIN,
				    WH_NET_MTU_MAX, interface->mtu);
	if (config->vlan > VLAN_MAX)
		return wh_dpdk_fail(error, "the VLAN must be from 1 to %d, not %u", VLAN_MAX,
				    config->vlan);
	if (getrandom(interface->secret, sizeof(interface->secret), 0) !=
	    (ssize_t)sizeof(interface->secret))
		return wh_dpdk_fail(error, "cannot get random bytes: %s", strerror(errno));
	return true;
}

static bool find_port(struct wh_dpdk *dpdk, const char *device, struct wh_dpdk_error *error)
{
	/* EAL was told of one device only. */
	dpdk->port_id = rte_eth_find_next(0);
	dpdk->port_found = dpdk->port_id < RTE_MAX_ETHPORTS;
	if (dpdk->port_found)
		return true;
	if (dpdk->is_pci)
		return wh_dpdk_fail(error,
				    "DPDK cannot drive %s; check that it is a network card, and "
				    "bind it with 'dpdk-devbind.py --bind vfio-pci %s'",
				    device, device);
	return wh_dpdk_fail(error,
			    "cannot create %s; check its name and arguments, that its interface "
			    "exists, and that this user may open it",
			    device);
}

static bool choose_queue_count(struct wh_dpdk *dpdk, const char *device,
			       const struct rte_eth_dev_info *info, struct wh_dpdk_error *error)
{
	unsigned cores = dpdk->interface.core_count;
	unsigned offered = WH_MIN(info->max_rx_queues, info->max_tx_queues);

	/* memif's peer may agree to fewer rings than we set up, and the driver does not check. */
	if (wh_dpdk_is(device, "net_memif"))
		offered = 1;
	/* The kernel spreads frames over all of these queues, whether they are read or not. */
	if (offered > cores &&
	    (wh_dpdk_is(device, "net_af_packet") || wh_dpdk_is(device, "net_af_xdp")))
		return wh_dpdk_fail(error, "%s has %u queues for %u data cores; ask for fewer",
				    device, offered, cores);
	dpdk->queue_count = (uint16_t)WH_MIN(offered, cores);
	return true;
}

static bool configure(struct wh_dpdk *dpdk, const char *device, struct wh_dpdk_error *error)
{
	struct rte_eth_conf conf = { .rxmode.mtu = dpdk->interface.mtu };
	struct rte_eth_dev_info info;
	int status = rte_eth_dev_info_get(dpdk->port_id, &info);

	if (status != 0)
		return wh_dpdk_fail(error, "cannot query %s: %s", device, rte_strerror(-status));
	if (!choose_queue_count(dpdk, device, &info, error))
		return false;

	/* No virtual device keeps a flow on one queue, whatever it advertises. */
	if (dpdk->is_pci) {
		uint64_t hash = info.flow_type_rss_offloads & RTE_ETH_RSS_NONFRAG_IPV4_TCP;

		conf.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_TCP_CKSUM;
		if (hash != 0 && dpdk->queue_count > 1) {
			conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
			conf.rx_adv_conf.rss_conf.rss_hf = hash;
			dpdk->interface.device_steers =
				dpdk->queue_count == dpdk->interface.core_count;
		}
	}
	status = rte_eth_dev_configure(dpdk->port_id, dpdk->queue_count, dpdk->queue_count, &conf);
	if (status != 0)
		return wh_dpdk_fail(
			error, "%s does not accept a queue count of %u with an MTU of %u: %s",
			device, dpdk->queue_count, dpdk->interface.mtu, rte_strerror(-status));
	return true;
}

static struct rte_mempool *make_pool(const struct wh_dpdk *dpdk, unsigned index, int socket)
{
	struct rte_pktmbuf_pool_private private = { .mbuf_data_room_size =
							    wh_dpdk_mbuf_room_bytes(dpdk) };
	/* af_xdp hands the pool to the kernel, and takes its mbufs to lie back to back. */
	unsigned flags = dpdk->is_pci ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG;
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "frames%u", index);

	struct rte_mempool *pool =
		rte_mempool_create_empty(name, wh_dpdk_pool_mbufs(dpdk),
					 sizeof(struct rte_mbuf) + private.mbuf_data_room_size,
					 WH_DPDK_POOL_CACHE, sizeof(private), socket, flags);

	if (pool == NULL ||
	    rte_mempool_set_ops_byname(pool, rte_mbuf_best_mempool_ops(), NULL) != 0) {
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

/* Not rte_ring_create: there is a ring for each pair of cores, and memory zones are few. */
static struct rte_ring *make_ring(int socket)
{
	size_t bytes = (size_t)rte_ring_get_memsize(WH_DPDK_HANDOFF_FRAMES);
	struct rte_ring *ring = rte_zmalloc_socket("handoff", bytes, RTE_CACHE_LINE_SIZE, socket);

	if (ring != NULL)
		rte_ring_init(ring, "handoff", WH_DPDK_HANDOFF_FRAMES,
			      RING_F_SP_ENQ | RING_F_SC_DEQ);
	return ring;
}

static bool make_lane(struct wh_dpdk *dpdk, unsigned index, int socket)
{
	struct wh_dpdk_lane *lane = &dpdk->lanes[index];

	for (unsigned from = 0; from < dpdk->queue_count; from++) {
		if (from == index)
			continue;
		lane->strays_from[from] = make_ring(socket);
		if (lane->strays_from[from] == NULL)
			return false;
	}
	if (index >= dpdk->queue_count) {
		lane->outbox = make_ring(socket);
		if (lane->outbox == NULL)
			return false;
	}
	lane->pool = make_pool(dpdk, index, socket);
	return lane->pool != NULL;
}

static bool set_up_queues(struct wh_dpdk *dpdk, const char *device, struct wh_dpdk_error *error)
{
	uint16_t port = dpdk->port_id, rx_count = WH_DPDK_DESCRIPTORS,
		 tx_count = WH_DPDK_DESCRIPTORS;
	int socket = dpdk->has_huge_pages ? rte_eth_dev_socket_id(port) : SOCKET_ID_ANY;
	int status = rte_eth_dev_adjust_nb_rx_tx_desc(port, &rx_count, &tx_count);

	for (unsigned index = 0; index < dpdk->interface.core_count; index++) {
		if (!make_lane(dpdk, index, socket))
			return wh_dpdk_fail(
				error, "there is too little %s for the packet buffers of %s",
				dpdk->has_huge_pages ? "huge-page memory on its NUMA node"
						     : "memory",
				device);
	}
	for (uint16_t queue = 0; status == 0 && queue < dpdk->queue_count; queue++) {
		status = rte_eth_rx_queue_setup(port, queue, rx_count, (unsigned)socket, NULL,
						dpdk->lanes[queue].pool);
		if (status == 0)
			status = rte_eth_tx_queue_setup(port, queue, tx_count, (unsigned)socket,
							NULL);
	}
	if (status != 0)
		return wh_dpdk_fail(error, "cannot set up the queues of %s: %s", device,
				    rte_strerror(-status));
	return true;
}

static bool start_port(struct wh_dpdk *dpdk, const char *device, struct wh_dpdk_error *error)
{
	const struct wh_net_interface *interface = &dpdk->interface;
	const char *steering = interface->device_steers ? "RSS" : "software steering";
	struct rte_ether_addr mac;
	struct rte_eth_dev_info info;
	int status = rte_eth_dev_start(dpdk->port_id);

	if (status == 0)
		status = rte_eth_macaddr_get(dpdk->port_id, &mac);
	if (status == 0)
		status = rte_eth_dev_info_get(dpdk->port_id, &info);
	if (status != 0)
		return wh_dpdk_fail(error, "cannot start %s", device);
	memcpy(dpdk->interface.mac, mac.addr_bytes, WH_NET_MAC_BYTES);
	snprintf(dpdk->description, sizeof(dpdk->description),
		 "%s, " RTE_ETHER_ADDR_PRT_FMT ", %u queue%s, %s, %s pages", info.driver_name,
		 RTE_ETHER_ADDR_BYTES(&mac), dpdk->queue_count, dpdk->queue_count == 1 ? "" : "s",
		 interface->core_count == 1 ? "one data core" : steering,
		 dpdk->has_huge_pages ? "huge" : "ordinary");
	return true;
}

struct wh_dpdk *wh_dpdk_start(const struct wh_dpdk_config *config, char *error, size_t error_bytes)
{
	struct wh_dpdk_error why = { .bytes = error_bytes };
	struct wh_dpdk *dpdk = calloc(1, sizeof(*dpdk));
	const char *device = config->device;

	why.text = error;
	if (dpdk == NULL) {
		wh_dpdk_fail(&why, "out of memory");
		return NULL;
	}

	bool started = check_cores(config, &why) && take_config(dpdk, config, &why) &&
		       wh_dpdk_eal_start(dpdk, config, &why) && find_port(dpdk, device, &why) &&
		       configure(dpdk, device, &why) && set_up_queues(dpdk, device, &why) &&
		       start_port(dpdk, device, &why);

	wh_dpdk_eal_release_log(dpdk, started ? NULL : &why);
	if (started)
		return dpdk;
	wh_dpdk_stop(dpdk);
	return NULL;
}

/* Pools and rings go with EAL's memory. */
void wh_dpdk_stop(struct wh_dpdk *dpdk)
{
	if (dpdk->port_found) {
		rte_eth_dev_stop(dpdk->port_id);
		rte_eth_dev_close(dpdk->port_id);
	}
	wh_dpdk_eal_stop(dpdk);
	free(dpdk);
}

const char *wh_dpdk_describe(const struct wh_dpdk *dpdk)
{
	return dpdk->description;
}
