/* The doctor on instances of the clouds, which it knows from /sys alone. */
#include "tests/unit/cmd/machine.h"

#define DMI "/sys/class/dmi/id/"
#define VMBUS "/sys/bus/vmbus/devices/"
#define NETVSC "000d3a1b-2c4e-000d-3a1b-2c4e000d3a1b"
#define VMBUS_DISK "00000000-0000-8899-0000-000000000000"
#define INSTALL_IGB_UIO "apt-get install linux-headers-6.1.0-37-cloud-amd64 dpdk-kmods-dkms\n"
#define COMBINE_WRITES \
	"echo 'options igb_uio wc_activate=1' > /etc/modprobe.d/wirehare-igb-uio.conf"

/* A virtual machine without an IOMMU, whose second card is on its kernel driver. */
static void create_instance(void)
{
	machine_create();
	drop(PCI CARD "/iommu_group");
	drop("/dev/vfio");
	put("/proc/sys/kernel/osrelease", "6.1.0-37-cloud-amd64");
}

TestSuite(doctor_cloud, .init = create_instance, .fini = machine_destroy);

static void set_card(const char *vendor, const char *device, const char *driver)
{
	put(PCI CARD "/vendor", vendor);
	put(PCI CARD "/device", device);
	put_link(PCI CARD "/driver", driver);
}

static void make_aws(const char *driver)
{
	put(DMI "sys_vendor", "Amazon EC2");
	set_card("0x1d0f", "0xec20", driver);
	put(PCI CARD "/resource2_wc", "");
	put(PLUGINS "/librte_net_ena.so.23.0", PLUGIN("net_ena", "[7439, 60448, 65535, 65535]"));
}

static void make_azure(void)
{
	put(DMI "chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77");
	put(VMBUS VMBUS_DISK "/class_id", "{32412632-86cb-44a2-9b5c-50d1417354f5}");
	put(VMBUS NETVSC "/class_id", "{f8615163-df3e-46c5-913f-f2d2f965ed0e}");
	put(VMBUS NETVSC "/net/eth1", "");
	put_link(VMBUS NETVSC "/driver", "hv_netvsc");
	put("/sys/class/net/eth1/flags", "0x1003");
	settings.nic.device = NETVSC;
}

static void says_in_order(const char *first, const char *second)
{
	SAYS(first);
	cr_assert_not_null(strstr(strstr(report(), first), second), "%s", report());
}

Test(doctor_cloud, an_ena_is_led_to_igb_uio_with_write_combining)
{
	make_aws("ena");
	expect("ERROR binding");
	SAYS("this is AWS");
	says_in_order(INSTALL_IGB_UIO, COMBINE_WRITES);
	says_in_order(COMBINE_WRITES, "modprobe igb_uio\n");
	says_in_order("modprobe igb_uio\n", BIND(CARD, "igb_uio"));
	OMITS("vfio");
	OMITS("uio_pci_generic");
	OMITS("firmware");

	put("/etc/modprobe.d/wirehare-igb-uio.conf", "options igb_uio wc_activate=1");
	put("/lib/modules/6.1.0-37-cloud-amd64/updates/dkms/igb_uio.ko.xz", "");
	expect("ERROR binding");
	OMITS("apt-get");
	OMITS("wc_activate");
	put_link(PCI CARD "/driver", "igb_uio");
	expect("");
	set_capabilities("0");
	expect("ERROR access");
}

Test(doctor_cloud, the_only_card_of_an_instance_is_left_alone)
{
	make_aws("ena");
	put(PCI CARD "/net/ens5", "");
	put("/proc/net/route", DEFAULT_ROUTE("ens5"));
	expect("ERROR binding");
	OMITS("unbind");
}

Test(doctor_cloud, igb_uio_is_loaded_again_to_combine_writes)
{
	make_aws("igb_uio");
	put("/sys/module/igb_uio/refcnt", "0");
	put("/etc/modprobe.d/dpdk.conf",
	    "#options igb_uio wc_activate=1\noptions igb_uio intr_mode=msix\n# wc_activate=1");
	expect("advice write combining");
	says_in_order(COMBINE_WRITES, "modprobe -r igb_uio\n");
	says_in_order("modprobe -r igb_uio\n", "modprobe igb_uio\n");
	put("/proc/cmdline", "quiet igb_uio.wc_activate=1");
	expect("");

	drop("/proc/cmdline");
	drop(PCI CARD "/resource2_wc");
	expect("");
}

Test(doctor_cloud, an_ena_on_uio_pci_generic_has_no_interrupt)
{
	make_aws("uio_pci_generic");
	expect("ERROR binding");
	FIXES(BIND(CARD, "igb_uio"));
	settings.nic.device = CARD ",control_path_poll_interval=500";
	expect("ERROR binding");

	plugin_directory = "/pmds-25.0";
	put("/pmds-25.0/librte_mempool_ring.so.25.0", "");
	put("/pmds-25.0/librte_net_ena.so.25.0", PLUGIN("net_ena", "[7439, 60448, 65535, 65535]"));
	expect("");
	settings.nic.device = CARD ",control_path_poll_interval=0";
	expect("ERROR binding");
}

Test(doctor_cloud, an_ena_on_vfio_lacks_write_combining)
{
	make_aws("vfio-pci");
	expect("ERROR binding, advice write combining");

	put_link(PCI CARD "/iommu_group", "7");
	put("/sys/kernel/iommu_groups/7/name", "vfio-noiommu");
	put("/dev/vfio/vfio", "");
	put("/dev/vfio/noiommu-7", "");
	expect("advice IOMMU, advice write combining");
	FIXES(BIND(CARD, "igb_uio"));
	OMITS("firmware");

	drop("/sys/kernel/iommu_groups/7/name");
	put("/dev/vfio/7", "");
	expect("advice write combining");
	SAYS("apply the patch");
	OMITS("igb_uio");
}

Test(doctor_cloud, a_metal_instance_can_switch_its_iommu_on_or_keep_igb_uio)
{
	make_aws("ena");
	put("/sys/firmware/acpi/tables/DMAR", "");
	expect("ERROR IOMMU, ERROR binding");
	SAYS("intel_iommu=on");

	put("/proc/cmdline", "igb_uio.wc_activate=1");
	put_link(PCI CARD "/driver", "igb_uio");
	put_link(PCI CARD "/iommu_group", "7");
	put("/sys/kernel/iommu_groups/7/type", "identity");
	expect("");
}

Test(doctor_cloud, a_metal_instance_on_arm_needs_its_iommu_out_of_the_way)
{
	make_aws("ena");
	put("/sys/firmware/acpi/tables/IORT", "");
	expect("ERROR binding");
	OMITS("passthrough");

	put_link(PCI CARD "/iommu_group", "7");
	expect("ERROR IOMMU, ERROR binding");
	says_in_order("iommu.passthrough=1", BIND(CARD, "igb_uio"));
	OMITS("vfio");

	put("/proc/cmdline", "igb_uio.wc_activate=1");
	put_link(PCI CARD "/driver", "igb_uio");
	expect("ERROR IOMMU");
	OMITS("vfio");
	put("/sys/kernel/iommu_groups/7/type", "identity");
	expect("");
}

Test(doctor_cloud, only_the_firmware_names_a_cloud)
{
	put_link(PCI CARD "/driver", "i40e");
	put(DMI "sys_vendor", "Microsoft Corporation");
	put(DMI "product_name", "Virtual Machine");
	expect("ERROR IOMMU, ERROR binding");
	OMITS("cloud:");
	put(DMI "bios_version", "4.11.amazon");
	expect("ERROR binding");
	SAYS("this is AWS");
}

Test(doctor_cloud, google_needs_igb_uio_and_its_own_mtu)
{
	put(DMI "product_name", "Google Compute Engine");
	set_card("0x1ae0", "0x0042", "gve");
	expect("advice MTU, ERROR plug-in, ERROR binding");
	FIXES("# give --mtu 1460");
	FIXES("apt-get install librte-net-gve23\n");
	says_in_order(INSTALL_IGB_UIO, BIND(CARD, "igb_uio"));
	OMITS("wc_activate");

	settings.nic.mtu = 1460;
	put(PLUGINS "/librte_net_gve.so.23.0", PLUGIN("net_gve", "[6880, 66, 65535, 65535]"));
	put_link(PCI CARD "/driver", "uio_pci_generic");
	expect("ERROR binding");
	put_link(PCI CARD "/driver", "igb_uio");
	expect("");

	put(PLUGINS "/librte_net_virtio.so.23.0", PLUGIN("net_virtio", "[6900, 4096, 0, 0]"));
	set_card("0x1af4", "0x1000", "uio_pci_generic");
	expect("");
}

Test(doctor_cloud, azure_binds_the_netvsc_device)
{
	make_azure();
	expect("ERROR plug-in, ERROR binding");
	SAYS("this is Azure");
	FIXES("apt-get install librte-net-netvsc23\n");
	says_in_order("modprobe uio_hv_generic\n", "ip link set eth1 down\n");
	FIXES("echo uio_hv_generic > " VMBUS NETVSC "/driver_override");
	FIXES("echo " NETVSC " > " VMBUS NETVSC "/driver/unbind");
	FIXES("echo " NETVSC " > /sys/bus/vmbus/drivers_probe");

	put(PLUGINS "/librte_net_netvsc.so.23.0", PLUGIN("net_netvsc", ""));
	put("/proc/net/route", DEFAULT_ROUTE("eth1"));
	expect("ERROR binding");
	OMITS("unbind");

	put_link(VMBUS NETVSC "/driver", "uio_hv_generic");
	settings.nic.device = "000D3A1B-2C4E-000D-3A1B-2C4E000D3A1B,latency=20";
	expect("");
}

Test(doctor_cloud, azure_offers_netvsc_in_place_of_its_virtual_function)
{
	make_azure();
	settings.nic.device = VMBUS_DISK;
	expect("ERROR device");
	FIXES("wirehare doctor --nic " NETVSC "  # hv_netvsc, eth1\n");
	OMITS(CARD);

	settings.nic.device = CARD;
	put_link(PCI CARD "/driver", "igb_uio");
	expect("advice cloud");
	FIXES("wirehare doctor --nic " NETVSC);

	drop(DMI);
	settings.nic.device = NULL;
	expect("");
	FIXES("wirehare doctor --nic " NETVSC);
	FIXES("wirehare doctor --nic " CARD);
}
