/* What the operator is told when a card does not start, or is on the wrong NUMA node. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/dpdk/fixture.h"

#define DOCTOR "'wirehare doctor --nic " FIXTURE_DEVICE "'"

static void assert_refused(const struct card_model *model, struct wh_dpdk_config config)
{
	cr_assert_not(fixture_try_start(model, config));
	assert_has(fixture.error, DOCTOR);
	cr_assert_str_eq(strstr(fixture.error, DOCTOR), DOCTOR);
}

Test(start, an_mtu_beyond_the_card_is_refused_with_its_range)
{
	assert_refused(&like_nothing_offered, (struct wh_dpdk_config){ .mtu = 9000 });
	assert_has(fixture.error, "takes an MTU from 68 to 1500, not 9000; change --mtu");
}

Test(start, a_refused_configuration_names_the_switches_that_may_help)
{
	struct card_model model = like_ixgbe;

	model.refuses_offloads = true;
	assert_refused(&model, (struct wh_dpdk_config){ .core_count = 2, .no_rx_checksum = true });
	assert_has(fixture.error,
		   "cannot configure " FIXTURE_DEVICE " with 2 queues and an MTU of 1500: "
		   "Invalid argument; try --no-rss --no-tx-checksum");
}

static void write_file(const char *name, const char *text)
{
	FILE *file = fopen(name, "we");

	cr_assert(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static const char *vendor = "0x1d0f\n";

/* Starts with a fake sysfs and no port. If `class` is NULL, there is no PCI device either. */
static void refuse_with_sysfs(const char *class, const char *driver, const char *iommu_group)
{
	static const char *const names[] = { "vendor", "device", "class", "driver", "iommu_group" };
	char devices[] = "/tmp/wirehare-sysfs-XXXXXX";

	cr_assert(mkdtemp(devices) != NULL && setenv("SYSFS_PCI_DEVICES", devices, 1) == 0);
	cr_assert(chdir(devices) == 0 && mkdir(FIXTURE_DEVICE, 0700) == 0 &&
		  chdir(FIXTURE_DEVICE) == 0);
	if (class != NULL) {
		write_file("vendor", vendor);
		write_file("device", "0xec20\n");
		write_file("class", class);
	}
	cr_assert(driver == NULL || symlink(driver, "driver") == 0);
	cr_assert(iommu_group == NULL || symlink(iommu_group, "iommu_group") == 0);
	assert_refused(&(struct card_model){ .is_absent = true }, (struct wh_dpdk_config){ 0 });
	for (size_t at = 0; at < WH_COUNT_OF(names); at++)
		unlink(names[at]);
	cr_assert(chdir("..") == 0 && rmdir(FIXTURE_DEVICE) == 0 && rmdir(devices) == 0);
}

Test(start, an_address_without_a_device_is_said_to_be_so)
{
	refuse_with_sysfs(NULL, NULL, NULL);
	assert_has(fixture.error, "there is no PCI device " FIXTURE_DEVICE);
}

Test(start, a_disk_is_not_offered_to_vfio)
{
	refuse_with_sysfs("0x010802\n", "../drivers/nvme", NULL);
	assert_has(fixture.error, "is not a network card");
	cr_assert_null(strstr(fixture.error, "vfio"));
}

Test(start, a_card_that_the_kernel_has_comes_with_the_command_to_bind_it)
{
	vendor = "0x8086\n";
	refuse_with_sysfs("0x020000\n", "../drivers/ice", NULL);
	assert_has(fixture.error, "is bound to ice; it also has no IOMMU");
	assert_has(fixture.error, "dpdk-devbind.py --bind vfio-pci " FIXTURE_DEVICE);
}

Test(start, the_card_of_a_cloud_is_not_sent_to_the_firmware)
{
	refuse_with_sysfs("0x020000\n", "../drivers/ena", NULL);
	assert_has(fixture.error, "it needs igb_uio");
	cr_assert_null(strstr(fixture.error, "firmware"));
}

Test(start, a_bound_card_without_a_driver_comes_with_the_package)
{
	refuse_with_sysfs("0x020000\n", "../drivers/vfio-pci", "../iommu_groups/none");
	assert_has(fixture.error, "(1d0f:ec20)");
	assert_has(fixture.error, "'apt install librte-net-ena2");
}

Test(start, a_core_on_another_node_than_the_card_is_warned_of_once)
{
	struct card_model model = like_ixgbe;

	if (access("/sys/devices/system/node/node0", F_OK) != 0)
		cr_skip_test("this kernel knows no NUMA nodes");
	model.is_on_last_node = true;
	fixture_start(&model, (struct wh_dpdk_config){ .core_count = 2 });
	fixture_run_ms(300);
	cr_assert_eq(fixture_logged("but the data core on CPU"), 1);
	fixture_stop();
}

Test(start, an_address_without_its_domain_finds_the_card)
{
	fixture.card_name = FIXTURE_DEVICE;
	fixture_start(&like_ixgbe, (struct wh_dpdk_config){ .device = "FF:1F.7,an_argument=1" });
	fixture_stop();
}

Test(start, the_port_of_another_device_is_not_taken)
{
	fixture.card_name = "net_failsafe_vsc0";
	assert_refused(&like_ixgbe, (struct wh_dpdk_config){ 0 });
	assert_has(fixture.error, "there is no PCI device");
}

Test(start, a_port_that_netvsc_manages_is_refused_with_the_way_to_use_it)
{
	struct card_model model = like_mlx5;

	model.owner = "netvsc";
	assert_refused(&model, (struct wh_dpdk_config){ 0 });
	assert_has(fixture.error, "is managed by DPDK's netvsc");
	assert_has(fixture.error, "'--nic VMBUS-ID -- --allow " FIXTURE_DEVICE "'");
}

Test(start, a_vmbus_device_is_a_card_with_offloads)
{
	fixture.card_name = "000d3a6e-4548-000d-3a6e-4548000d3a6e";
	fixture_start(&like_virtio,
		      (struct wh_dpdk_config){ .device = "000D3A6E-4548-000D-3A6E-4548000D3A6E" });
	fixture_exercise(2);
	cr_assert_gt(card.seen.segmented, 0);
	fixture_stop();
}
