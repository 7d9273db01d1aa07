/* Finds the device among DPDK's ports. DPDK silently skips a NIC that it cannot drive, so the
 * reason has to be read from sysfs. */
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include <rte_pci.h>
#include <rte_version.h>

#include "drivers/dpdk/port.h"

#define PCI_CLASS_NETWORK 0x02
#define PCI_VENDOR_MELLANOX 0x15b3
#define PCI_VENDOR_AMAZON 0x1d0f
#define PCI_VENDOR_GOOGLE 0x1ae0

/* The suffix of Debian's packages, which changes each November. */
#define ABI_VERSION (RTE_VER_YEAR + (RTE_VER_MONTH == 11))

/* What sysfs says about a PCI function. Owner: the main thread. */
struct card {
	char address[PCI_PRI_STR_SIZE];
	char folder[PATH_MAX / 2];
	char driver[NAME_MAX + 1], iommu_group[NAME_MAX + 1]; /* empty if it has none */
	unsigned long vendor, device, class;
};

/* The Debian packages of each vendor's PMDs. */
static const struct {
	unsigned long vendor;
	const char *drivers; /* in the shell's brace syntax */
} vendors[] = {
	{ 0x8086, "{e1000-,igc,ixgbe,i40e,iavf,ice}" },
	{ PCI_VENDOR_MELLANOX, "{mlx4-,mlx5-}" },
	{ 0x1af4, "virtio" },
	{ PCI_VENDOR_AMAZON, "ena" },
	{ PCI_VENDOR_GOOGLE, "gve" },
	{ 0x14e4, "bnxt" },
	{ 0x15ad, "vmxnet3-" },
	{ 0x1924, "sfc" },
};

static unsigned long read_number(const struct card *card, const char *name)
{
	char path[PATH_MAX], text[32];

	snprintf(path, sizeof(path), "%s/%s", card->folder, name);

	FILE *file = fopen(path, "re");

	if (file == NULL)
		return 0;

	bool has_text = fgets(text, sizeof(text), file) != NULL;

	fclose(file);
	return has_text ? strtoul(text, NULL, 16) : 0;
}

static void read_link_name(const struct card *card, const char *name, char to[NAME_MAX + 1])
{
	char path[PATH_MAX], target[PATH_MAX] = "";

	snprintf(path, sizeof(path), "%s/%s", card->folder, name);
	if (readlink(path, target, sizeof(target) - 1) > 0)
		snprintf(to, NAME_MAX + 1, "%s", basename(target));
}

static bool read_card(const char *name, struct card *card)
{
	/* DPDK's own search obeys this variable. */
	const char *devices = getenv("SYSFS_PCI_DEVICES");
	struct rte_pci_addr address;

	if (rte_pci_addr_parse(name, &address) != 0)
		return false;
	rte_pci_device_name(&address, card->address, sizeof(card->address));
	snprintf(card->folder, sizeof(card->folder), "%s/%s",
		 devices != NULL ? devices : "/sys/bus/pci/devices", card->address);
	card->vendor = read_number(card, "vendor");
	card->device = read_number(card, "device");
	card->class = read_number(card, "class") >> 16;
	read_link_name(card, "driver", card->driver);
	read_link_name(card, "iommu_group", card->iommu_group);
	return card->vendor != 0;
}

/* Mellanox NICs stay bound to their kernel driver, through which DPDK works. */
static bool is_bound(const struct card *card)
{
	if (card->vendor == PCI_VENDOR_MELLANOX)
		return wh_dpdk_is(card->driver, "mlx");
	return strcmp(card->driver, "vfio-pci") == 0 || strstr(card->driver, "uio") != NULL;
}

static bool fail_binding(const struct card *card, struct wh_dpdk_error *error)
{
	const char *wanted = card->vendor == PCI_VENDOR_MELLANOX ? "mlx5_core" : "vfio-pci";

	wh_dpdk_fail(error, "%s is bound to %s; ", card->address,
		     *card->driver != '\0' ? card->driver : "no driver");
	if (*card->iommu_group == '\0' &&
	    (card->vendor == PCI_VENDOR_AMAZON || card->vendor == PCI_VENDOR_GOOGLE)) {
		wh_dpdk_append(error, "in a cloud's instance without an IOMMU, it needs igb_uio");
		return false;
	}
	if (*card->iommu_group == '\0' && card->vendor != PCI_VENDOR_MELLANOX)
		wh_dpdk_append(error, "it also has no IOMMU, so first turn that on in the firmware "
				      "and boot with 'intel_iommu=on iommu=pt', then ");
	wh_dpdk_append(
		error,
		"bind it with 'apt install dpdk && modprobe %s && dpdk-devbind.py --bind %s %s'",
		wanted, wanted, card->address);
	return false;
}

static bool fail_driver(const struct card *card, struct wh_dpdk_error *error)
{
	wh_dpdk_fail(error,
		     "no DPDK driver took %s (%04lx:%04lx); if it is missing, install it with ",
		     card->address, card->vendor, card->device);
	for (size_t at = 0; at < WH_COUNT_OF(vendors); at++) {
		if (vendors[at].vendor == card->vendor) {
			wh_dpdk_append(error, "'apt install librte-net-%s%d'", vendors[at].drivers,
				       ABI_VERSION);
			return false;
		}
	}
	wh_dpdk_append(error, "'apt install librte-meta-allpmds'");
	return false;
}

static bool fail_card(const char *name, struct wh_dpdk_error *error)
{
	struct card card = { 0 };
	char group[PATH_MAX];

	if (!read_card(name, &card))
		return wh_dpdk_fail(error,
				    "there is no PCI device %s; list the network cards with "
				    "'lspci -D -d ::0200'",
				    name);
	if (card.class != PCI_CLASS_NETWORK)
		return wh_dpdk_fail(error,
				    "%s is not a network card (its class is 0x%02lx); list those "
				    "with 'lspci -D -d ::0200'",
				    card.address, card.class);
	if (!is_bound(&card))
		return fail_binding(&card, error);
	snprintf(group, sizeof(group), "/dev/vfio/%s", card.iommu_group);
	if (*card.iommu_group != '\0' && access(group, R_OK | W_OK) != 0 && errno == EACCES)
		return wh_dpdk_fail(error, "user %u may not open %s for %s; run 'chown %u %s'",
				    getuid(), group, card.address, getuid(), group);
	return fail_driver(&card, error);
}

bool wh_dpdk_is_same_device(const char *one, const char *other)
{
	struct rte_pci_addr first, second;

	if (wh_dpdk_is_pci_address(one) && rte_pci_addr_parse(one, &first) == 0 &&
	    rte_pci_addr_parse(other, &second) == 0)
		return rte_pci_addr_cmp(&first, &second) == 0;
	return (wh_dpdk_is_vmbus_id(one) ? strcasecmp(one, other) : strcmp(one, other)) == 0;
}

static bool fail_absent(const char *name, struct wh_dpdk_error *error)
{
	if (wh_dpdk_is_pci_address(name))
		return fail_card(name, error);
	if (wh_dpdk_is_vmbus_id(name))
		return wh_dpdk_fail(error,
				    "no DPDK driver took %s; check that it is in "
				    "/sys/bus/vmbus/devices and bound to uio_hv_generic, and "
				    "'apt install librte-net-netvsc%d'",
				    name, ABI_VERSION);
	return wh_dpdk_fail(error,
			    "cannot create %s; check its name and arguments, that its interface "
			    "exists, and that this user may open it",
			    name);
}

/* There may be more ports than EAL was told of. On Hyper-V, some drivers add their own, and take
 * over a virtual function's. */
static bool find_port(struct wh_dpdk_member *member, struct wh_dpdk_error *error)
{
	for (uint16_t port = rte_eth_find_next(0); port < RTE_MAX_ETHPORTS;
	     port = rte_eth_find_next(port + 1)) {
		struct rte_eth_dev_info info;
		struct rte_eth_dev_owner owner;

		if (rte_eth_dev_info_get(port, &info) != 0 ||
		    !wh_dpdk_is_same_device(member->name, rte_dev_name(info.device)))
			continue;
		if (rte_eth_dev_owner_get(port, &owner) == 0 && owner.id != RTE_ETH_DEV_NO_OWNER)
			return wh_dpdk_fail(error,
					    "%s is managed by DPDK's %s; on Azure and Hyper-V, use "
					    "'--nic VMBUS-ID -- --allow %s'",
					    member->name, owner.name, member->name);
		member->port_id = port;
		member->device = info.device;
		member->driver = info.driver_name;
		return true;
	}
	return fail_absent(member->name, error);
}

bool wh_dpdk_find_ports(struct wh_dpdk *dpdk, struct wh_dpdk_error *error)
{
	WH_DPDK_FOR_EACH_MEMBER(member, dpdk) {
		if (!find_port(member, error))
			return false;
	}
	dpdk->port_id = dpdk->members[0].port_id;
	return true;
}

static int node_of_cpu(unsigned cpu)
{
	for (int node = 0; node < RTE_MAX_NUMA_NODES; node++) {
		char path[64];

		snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/node%d", cpu, node);
		if (access(path, F_OK) == 0)
			return node;
	}
	return SOCKET_ID_ANY;
}

void wh_dpdk_check_nodes(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config)
{
	int card_node =
		dpdk->is_hardware ? rte_eth_dev_socket_id(dpdk->members[0].port_id) : SOCKET_ID_ANY;

	for (unsigned core = 0; card_node != SOCKET_ID_ANY && core < config->core_count; core++) {
		int node = node_of_cpu(config->cpus[core]);

		if (node != SOCKET_ID_ANY && node != card_node) {
			wh_dpdk_warn(
				dpdk,
				"%s is on NUMA node %d, but the data core on CPU %u is on node "
				"%d, which slows every packet; give --cores some of the CPUs in "
				"/sys/devices/system/node/node%d/cpulist",
				dpdk->members[0].name, card_node, config->cpus[core], node,
				card_node);
			return;
		}
	}
}
