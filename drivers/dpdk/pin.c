/* Maps the start of each heap for the NIC, once and for good, so that sending from it takes no
 * system call. The mappings end with the process: only closing a NIC surely stops its DMA, and a
 * closed NIC can unmap nothing. */
#define ALLOW_EXPERIMENTAL_API /* for rte_dev_dma_map */

#include <sys/mman.h>
#include <unistd.h>

#include "drivers/dpdk/port.h"

/* What DPDK may still have to lock, when it sets up the queues again after a reset. */
#define LOCKABLE_BYTES_LEFT (32 * WH_MIB)

/* Heaps lie far above DPDK's own memory, and some NICs drop the high bits of an address. The NICs
 * of these PMDs, and their virtual functions, take all 64.
 *
 * So do e1000, igb and vmxnet3. But QEMU's models of them drop a frame if the IOMMU maps one of its
 * buffers to pages that are not adjacent, as those of a heap need not be. */
static const char *const wide_drivers[] = {
	"mlx5_pci", "net_bnxt", "net_ena",   "net_i40e",
	"net_iavf", "net_ice",  "net_ixgbe", "net_virtio",
};

/* Without an IOMMU a NIC needs physical addresses, and the kernel may move a heap's pages. */
bool wh_dpdk_can_reach_heaps(const struct rte_eth_dev_info *info)
{
	size_t name_bytes = strlen(info->driver_name);

	for (size_t at = 0; at < WH_COUNT_OF(wide_drivers); at++) {
		size_t bytes = strlen(wide_drivers[at]);

		if (wh_dpdk_is(info->driver_name, wide_drivers[at]) &&
		    (name_bytes == bytes || info->driver_name[bytes] == '_'))
			return rte_eal_iova_mode() == RTE_IOVA_VA;
	}
	return false;
}

/* Under vfio this fills the IOMMU's tables, and on mlx5 it registers a memory region. Either pins
 * the pages. */
static bool map(const struct wh_dpdk *dpdk, void *memory, size_t bytes)
{
	struct rte_eth_dev_info info;

	if (rte_eth_dev_info_get(dpdk->port_id, &info) != 0 ||
	    rte_extmem_register(memory, bytes, NULL, 0, (size_t)sysconf(_SC_PAGESIZE)) != 0)
		return false;
	/* After a fork, an older kernel would move our next write to a copy of the page. */
	if (madvise(memory, bytes, MADV_DONTFORK) == 0 &&
	    rte_dev_dma_map(info.device, memory, (uintptr_t)memory, bytes) == 0)
		return true;
	madvise(memory, bytes, MADV_DOFORK);
	rte_extmem_unregister(memory, bytes);
	return false;
}

bool wh_dpdk_pin(struct wh_dpdk *dpdk, void *memory, size_t bytes)
{
	struct wh_dpdk_error description = { dpdk->description, sizeof(dpdk->description) };

	if (!dpdk->plan.allows_zero_copy || dpdk->pinned_count == WH_COUNT_OF(dpdk->pinned))
		return false;
	if (dpdk->has_huge_pages && !wh_dpdk_can_lock(bytes + LOCKABLE_BYTES_LEFT)) {
		wh_dpdk_warn(
			dpdk,
			"bodies will be copied for %s, because too little memory may be locked; "
			"raise the limit with 'ulimit -l unlimited', or systemd's "
			"LimitMEMLOCK=infinity",
			dpdk->name);
		return false;
	}
	if (!map(dpdk, memory, bytes)) {
		wh_dpdk_warn(
			dpdk,
			"bodies will be copied for %s, because their memory cannot be mapped for "
			"it; an IOMMU needs 48 address bits for that",
			dpdk->name);
		return false;
	}
	if (dpdk->pinned_count == 0)
		wh_dpdk_append(&description, ", zero-copy");
	dpdk->pinned[dpdk->pinned_count++] = wh_bytes_of(memory, bytes);
	return true;
}

/* How many bytes are pinned from `data` on. */
static size_t pinned_bytes_from(const struct wh_dpdk *dpdk, const uint8_t *data)
{
	for (unsigned at = 0; at < dpdk->pinned_count; at++) {
		size_t offset = (uintptr_t)data - (uintptr_t)dpdk->pinned[at].data;

		if (offset < dpdk->pinned[at].size)
			return dpdk->pinned[at].size - offset;
	}
	return 0;
}

bool wh_dpdk_is_pinned(const struct wh_dpdk *dpdk, struct wh_bytes bytes)
{
	return pinned_bytes_from(dpdk, bytes.data) >= bytes.size;
}

struct wh_bytes wh_dpdk_skip_pinned(const struct wh_dpdk *dpdk, struct wh_bytes range)
{
	size_t pinned_bytes = pinned_bytes_from(dpdk, range.data);

	return pinned_bytes > 0 ? wh_bytes_from(range, WH_MIN(pinned_bytes, range.size)) : range;
}
