/* Checks how a card reaches memory: the IOMMU, the card's IOMMU group, and vfio's device files. */
#include <linux/capability.h>
#include <unistd.h>

#include "control/cmd/doctor/check.h"

#define GROUPS "/sys/kernel/iommu_groups"
#define NO_IOMMU_SWITCH "/sys/module/vfio/parameters/enable_unsafe_noiommu_mode"

bool wh_doctor_is_uio(const char *driver)
{
	return strcmp(driver, "uio_pci_generic") == 0 || strcmp(driver, "igb_uio") == 0;
}

/* An IOMMU that is on in the firmware has an ACPI table: DMAR for Intel, IVRS for AMD. */
static const char *boot_parameters(struct wh_check_ctx *ctx)
{
	if (wh_doctor_access(ctx, F_OK, "/sys/firmware/acpi/tables/DMAR"))
		return "intel_iommu=on iommu=pt";
	return wh_doctor_access(ctx, F_OK, "/sys/firmware/acpi/tables/IVRS") ? "iommu=pt" : NULL;
}

/* In a cloud, nobody can open the firmware's set-up. */
static bool cannot_have_iommu(struct wh_check_ctx *ctx)
{
	return ctx->cloud != WH_NO_CLOUD && boot_parameters(ctx) == NULL;
}

/* DPDK's guide to the ENA says that vfio-pci does not work with the IOMMU of AWS's Arm servers. */
static bool is_behind_aws_smmu(struct wh_check_ctx *ctx, const char *group)
{
	return ctx->cloud == WH_AWS && *group != '\0' &&
	       wh_doctor_access(ctx, F_OK, "/sys/firmware/acpi/tables/IORT");
}

/* Debian 12's kernels are built without vfio's no-IOMMU mode, which leaves uio. A virtual function
 * has no legacy interrupt, and uio_pci_generic has no other kind. */
static const char *driver_without_iommu(struct wh_check_ctx *ctx)
{
	bool is_virtual = ctx->cloud != WH_NO_CLOUD || strcmp(ctx->plugin, "ena") == 0 ||
			  strcmp(ctx->plugin, "gve") == 0 ||
			  *wh_doctor_link(ctx, WH_PCI_DEVICES "/%s/physfn", ctx->card) != '\0';

	return is_virtual ? "igb_uio" : "uio_pci_generic";
}

static void fix_iommu(struct wh_check_ctx *ctx)
{
	const char *parameters = boot_parameters(ctx);

	if (cannot_have_iommu(ctx))
		return;
	if (strstr(wh_doctor_read(ctx, "/proc/cmdline"), "iommu=off") != NULL)
		wh_doctor_fix(ctx, "sed -i -E 's/(intel_|amd_)?iommu=off//g' /etc/default/grub");
	if (parameters != NULL)
		wh_doctor_fix_boot(ctx, "iommu", parameters);
	else
		wh_doctor_fix(ctx,
			      "# switch VT-d or AMD-Vi on in the firmware's set-up, and reboot");
}

static void check_no_iommu_mode(struct wh_check_ctx *ctx)
{
	wh_doctor_report(ctx, WH_ADVICE, "IOMMU",
			 "vfio is in no-IOMMU mode, which lets the card write anywhere in memory. "
			 "Many virtual machines have no other way");
	fix_iommu(ctx);
	/* CAP_SYS_ADMIN is for reading physical addresses. */
	wh_check_capabilities(ctx, wh_bit(CAP_SYS_RAWIO) | wh_bit(CAP_SYS_ADMIN), "no-IOMMU mode");
}

static const char *report_missing_iommu(struct wh_check_ctx *ctx)
{
	bool exists = boot_parameters(ctx) != NULL;

	wh_doctor_report(ctx, WH_ERROR, "IOMMU", "vfio-pci needs an IOMMU, and %s",
			 exists ? "the kernel has not switched this machine's on"
				: "the firmware shows none");
	fix_iommu(ctx);
	if (exists)
		return "vfio-pci";
	wh_doctor_fix(ctx, "# or, where there is none, bind the card as below, which lets it reach "
			   "all memory");
	return driver_without_iommu(ctx);
}

/* DPDK gives a card on uio physical addresses, which a translating IOMMU would block. */
static const char *check_uio(struct wh_check_ctx *ctx, const char *group)
{
	const char *wanted = "vfio-pci";

	if (*group == '\0' && cannot_have_iommu(ctx)) {
		wh_doctor_report(ctx, WH_PASSED, "IOMMU",
				 "this instance has none, so the card needs uio, and can write "
				 "anywhere in memory");
		wanted = driver_without_iommu(ctx);
	} else if (*group == '\0') {
		wh_doctor_report(ctx, WH_ADVICE, "IOMMU",
				 "there is none on, so vfio-pci cannot be used yet");
		fix_iommu(ctx);
		wanted = driver_without_iommu(ctx);
	} else if (strncmp(wh_doctor_read(ctx, GROUPS "/%s/type", group), "DMA", 3) == 0) {
		wh_doctor_report(ctx, WH_ERROR, "IOMMU",
				 "the IOMMU would block a card that is bound to a uio driver");
		if (is_behind_aws_smmu(ctx, group)) {
			wh_doctor_fix_boot(ctx, "iommu", "iommu.passthrough=1");
			wanted = "igb_uio";
		} else {
			wh_doctor_fix_binding(ctx, ctx->card, "vfio-pci");
		}
	} else if (strcmp(ctx->plugin, "ena") == 0) {
		wanted = "igb_uio"; /* for its write combining */
	}
	wh_check_capabilities(ctx, wh_bit(CAP_SYS_ADMIN), "uio");
	return wanted;
}

/* The kernel lets vfio have a group only if no driver in it does DMA of its own. */
static bool does_no_dma(const char *driver)
{
	return *driver == '\0' || strstr(driver, "vfio") != NULL ||
	       strcmp(driver, "pci-stub") == 0 || strcmp(driver, "pcieport") == 0;
}

static void check_group(struct wh_check_ctx *ctx, const char *group)
{
	struct wh_paths members = wh_doctor_glob(ctx, GROUPS "/%s/devices/*", group);
	bool is_free = true;

	for (size_t at = 0; at < members.count; at++) {
		const char *other = basename(members.all[at]);
		const char *driver = wh_doctor_link(ctx, WH_PCI_DEVICES "/%s/driver", other);

		if (strcmp(other, ctx->card) == 0 || does_no_dma(driver))
			continue;
		is_free = false;
		wh_doctor_report(
			ctx, WH_ERROR, "IOMMU",
			"the card shares group %s with %s, which is bound to %s; vfio takes a "
			"group only as a whole",
			group, other, driver);
		if (wh_doctor_is_spare_card(ctx, other))
			wh_doctor_fix_binding(ctx, other, "vfio-pci");
		else
			wh_doctor_fix(ctx,
				      "# this machine may need that device: move the card to "
				      "another slot, or switch ACS on in the firmware's set-up");
	}
	if (is_free)
		wh_doctor_report(
			ctx, WH_PASSED, "IOMMU",
			"the card is in group %s, where no kernel driver has another device",
			group);
}

/* Only one process can have a group open. Other users' processes are visible only to root. */
static void check_group_is_unused(struct wh_check_ctx *ctx, const char *file)
{
	struct wh_paths descriptors = wh_doctor_glob(ctx, "/proc/[0-9]*/fd/*");

	for (size_t at = 0; at < descriptors.count; at++) {
		if (!wh_doctor_links_to(ctx, descriptors.all[at], file))
			continue;

		unsigned pid = (unsigned)wh_doctor_number(descriptors.all[at] + strlen("/proc/"));

		wh_doctor_report(ctx, WH_ERROR, "access",
				 "process %u (%s) has the card, through %s", pid,
				 wh_doctor_read(ctx, "/proc/%u/comm", pid), file);
		wh_doctor_fix(ctx, "kill %u  # unless it is the broker, and should go on", pid);
		return;
	}
}

const char *wh_check_iommu(struct wh_check_ctx *ctx, const char *driver)
{
	const char *group = wh_doctor_link(ctx, WH_PCI_DEVICES "/%s/iommu_group", ctx->card);
	/* In no-IOMMU mode, vfio creates a dummy group once the card is bound. */
	bool is_no_iommu =
		strcmp(wh_doctor_read(ctx, GROUPS "/%s/name", group), "vfio-noiommu") == 0;

	if (wh_doctor_is_uio(driver) ||
	    (is_behind_aws_smmu(ctx, group) && strcmp(driver, "vfio-pci") != 0))
		return check_uio(ctx, group);
	ctx->pins_memory = *group != '\0' && !is_no_iommu;
	if (ctx->pins_memory)
		check_group(ctx, group);
	else if (is_no_iommu || *wh_doctor_read(ctx, NO_IOMMU_SWITCH) == 'Y')
		check_no_iommu_mode(ctx);
	else
		return cannot_have_iommu(ctx) ? check_uio(ctx, group) : report_missing_iommu(ctx);
	if (strcmp(driver, "vfio-pci") == 0 && *group != '\0') {
		const char *file = wh_doctor_format(ctx, "/dev/vfio/%s%s",
						    is_no_iommu ? "noiommu-" : "", group);

		wh_check_device_file(ctx, "/dev/vfio/vfio", "vfio");
		wh_check_device_file(ctx, file, "vfio-pci");
		check_group_is_unused(ctx, file);
	}
	return "vfio-pci";
}
