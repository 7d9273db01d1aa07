/* How a card reaches memory: the IOMMU, the card's group in it, and vfio's device files. */
#include <linux/capability.h>
#include <unistd.h>

#include "control/cmd/doctor/exam.h"

#define GROUPS "/sys/kernel/iommu_groups"
#define NO_IOMMU_SWITCH "/sys/module/vfio/parameters/enable_unsafe_noiommu_mode"

bool wh_exam_is_uio(const char *driver)
{
	return strcmp(driver, "uio_pci_generic") == 0 || strcmp(driver, "igb_uio") == 0;
}

/* The firmware describes Intel's IOMMU in one table and AMD's in another, if it is switched on. */
static const char *boot_parameters(struct wh_exam *exam)
{
	if (wh_exam_may(exam, F_OK, "/sys/firmware/acpi/tables/DMAR"))
		return "intel_iommu=on iommu=pt";
	return wh_exam_may(exam, F_OK, "/sys/firmware/acpi/tables/IVRS") ? "iommu=pt" : NULL;
}

static void mend_iommu(struct wh_exam *exam)
{
	const char *parameters = boot_parameters(exam);

	if (strstr(wh_exam_read(exam, "/proc/cmdline"), "iommu=off") != NULL)
		wh_exam_mend(exam, "sed -i -E 's/(intel_|amd_)?iommu=off//g' /etc/default/grub");
	if (parameters != NULL)
		wh_exam_mend_boot(exam, "iommu", parameters);
	else
		wh_exam_mend(exam,
			     "# switch VT-d or AMD-Vi on in the firmware's set-up, and reboot");
}

static void check_without_iommu(struct wh_exam *exam, bool is_allowed)
{
	if (is_allowed) {
		wh_exam_say(
			exam, WH_ADVICE, "IOMMU",
			"vfio is in no-IOMMU mode, which lets the card write anywhere in memory. "
			"Many virtual machines have no other way");
		mend_iommu(exam);
		/* The second is for learning physical addresses. */
		wh_exam_need_capabilities(exam, wh_bit(CAP_SYS_RAWIO) | wh_bit(CAP_SYS_ADMIN),
					  "no-IOMMU mode");
		return;
	}

	bool exists = boot_parameters(exam) != NULL;

	wh_exam_say(exam, WH_ERROR, "IOMMU", "vfio-pci needs an IOMMU, and %s",
		    exists ? "the kernel has not switched this machine's on"
			   : "the firmware shows none");
	mend_iommu(exam);
	if (exists)
		return;
	wh_exam_mend(exam, "# or, where there is none, let the card reach all memory:");
	/* Not vfio's no-IOMMU mode, which Debian's kernels are built without. */
	wh_exam_mend_binding(exam, exam->card, "uio_pci_generic");
}

/* DPDK gives such a card physical addresses, which an IOMMU that translates would block. */
static void check_uio(struct wh_exam *exam, const char *group)
{
	if (*group == '\0') {
		wh_exam_say(exam, WH_ADVICE, "IOMMU",
			    "there is none on, so vfio-pci cannot be used yet");
		mend_iommu(exam);
	} else if (strncmp(wh_exam_read(exam, GROUPS "/%s/type", group), "DMA", 3) == 0) {
		wh_exam_say(exam, WH_ERROR, "IOMMU",
			    "the IOMMU would block a card that is bound to a uio driver");
		wh_exam_mend_binding(exam, exam->card, "vfio-pci");
	}
	wh_exam_need_capabilities(exam, wh_bit(CAP_SYS_ADMIN), "uio");
}

/* The kernel lets vfio have a group only if no driver in it does DMA of its own. */
static bool is_harmless(const char *driver)
{
	return *driver == '\0' || strstr(driver, "vfio") != NULL ||
	       strcmp(driver, "pci-stub") == 0 || strcmp(driver, "pcieport") == 0;
}

static void check_group(struct wh_exam *exam, const char *group)
{
	struct wh_paths members = wh_exam_find(exam, GROUPS "/%s/devices/*", group);
	bool is_free = true;

	for (size_t at = 0; at < members.count; at++) {
		const char *other = basename(members.all[at]);
		const char *driver = wh_exam_link(exam, WH_PCI_DEVICES "/%s/driver", other);

		if (strcmp(other, exam->card) == 0 || is_harmless(driver))
			continue;
		is_free = false;
		wh_exam_say(exam, WH_ERROR, "IOMMU",
			    "the card shares group %s with %s, which is bound to %s; vfio takes a "
			    "group only as a whole",
			    group, other, driver);
		if (wh_exam_can_spare(exam, other))
			wh_exam_mend_binding(exam, other, "vfio-pci");
		else
			wh_exam_mend(exam,
				     "# this machine may need that device: move the card to "
				     "another slot, or switch ACS on in the firmware's set-up");
	}
	if (is_free)
		wh_exam_say(exam, WH_FINE, "IOMMU",
			    "the card is in group %s, where no kernel driver has another device",
			    group);
}

/* A group can be open only once. Other users' processes show only to root. */
static void check_holders(struct wh_exam *exam, const char *file)
{
	struct wh_paths descriptors = wh_exam_find(exam, "/proc/[0-9]*/fd/*");

	for (size_t at = 0; at < descriptors.count; at++) {
		if (!wh_exam_leads_to(exam, descriptors.all[at], file))
			continue;

		unsigned pid = (unsigned)wh_exam_number(descriptors.all[at] + strlen("/proc/"));

		wh_exam_say(exam, WH_ERROR, "access", "process %u (%s) has the card, through %s",
			    pid, wh_exam_read(exam, "/proc/%u/comm", pid), file);
		wh_exam_mend(exam, "kill %u  # unless it is the broker, and should go on", pid);
		return;
	}
}

void wh_exam_iommu(struct wh_exam *exam, const char *driver)
{
	const char *group = wh_exam_link(exam, WH_PCI_DEVICES "/%s/iommu_group", exam->card);
	/* No-IOMMU mode makes up a group once the card is bound. */
	bool is_made_up = strcmp(wh_exam_read(exam, GROUPS "/%s/name", group), "vfio-noiommu") == 0;

	if (wh_exam_is_uio(driver)) {
		check_uio(exam, group);
		return;
	}
	exam->pins_memory = *group != '\0' && !is_made_up;
	if (exam->pins_memory)
		check_group(exam, group);
	else
		check_without_iommu(exam,
				    is_made_up || *wh_exam_read(exam, NO_IOMMU_SWITCH) == 'Y');
	if (strcmp(driver, "vfio-pci") != 0 || *group == '\0')
		return;

	const char *file =
		wh_exam_format(exam, "/dev/vfio/%s%s", is_made_up ? "noiommu-" : "", group);

	wh_exam_need_device_file(exam, "/dev/vfio/vfio", "vfio");
	wh_exam_need_device_file(exam, file, "vfio-pci");
	check_holders(exam, file);
}
