/* A PCI card: whether it is there, and which kernel driver has it. */
#include <linux/capability.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/cmd/doctor/exam.h"

#define NETWORK_CLASS "0x02"

static bool is_network_card(struct wh_exam *exam, const char *card)
{
	return wh_bytes_start_with(wh_text(wh_exam_read(exam, WH_PCI_DEVICES "/%s/class", card)),
				   wh_text(NETWORK_CLASS));
}

/* The interface of this card that the default route passes through, or NULL. */
static const char *lifeline_of(struct wh_exam *exam, const char *card)
{
	struct wh_paths interfaces = wh_exam_interfaces(exam, card);

	for (size_t at = 0; at < interfaces.count; at++) {
		if (wh_exam_has_default_route(exam, interfaces.all[at]))
			return interfaces.all[at];
	}
	return NULL;
}

bool wh_exam_can_spare(struct wh_exam *exam, const char *card)
{
	return is_network_card(exam, card) && lifeline_of(exam, card) == NULL;
}

void wh_exam_list_cards(struct wh_exam *exam)
{
	struct wh_paths devices = wh_exam_find(exam, WH_PCI_DEVICES "/*");
	unsigned listed = 0;

	for (size_t at = 0; at < devices.count; at++) {
		const char *card = basename(devices.all[at]);

		if (!is_network_card(exam, card))
			continue;

		const char *driver = wh_exam_link(exam, "%s/driver", devices.all[at]);
		struct wh_paths interfaces = wh_exam_interfaces(exam, card);

		wh_exam_mend(exam, "wirehare doctor --nic %s  # %s%s%s%s", card,
			     *driver != '\0' ? driver : "no driver",
			     interfaces.count > 0 ? ", " : "",
			     interfaces.count > 0 ? interfaces.all[0] : "",
			     lifeline_of(exam, card) != NULL ? ", has the default route" : "");
		listed++;
	}
	if (listed == 0)
		wh_exam_mend(exam, "# this machine has no PCI network card");
}

/* As sysfs spells it. */
static const char *full_address(struct wh_exam *exam, const char *address)
{
	bool has_domain = strchr(address, ':') != strrchr(address, ':');
	unsigned long parts[4] = { 0 };
	const char *at = address;

	for (size_t part = !has_domain; part < WH_COUNT_OF(parts); part++) {
		char *end;

		parts[part] = strtoul(at, &end, 16);
		if (end == at || *end != "::."[part])
			return address;
		at = end + 1;
	}
	return wh_exam_format(exam, "%04lx:%02lx:%02lx.%lx", parts[0], parts[1], parts[2],
			      parts[3]);
}

void wh_exam_mend_binding(struct wh_exam *exam, const char *card, const char *driver)
{
	struct wh_paths interfaces = wh_exam_interfaces(exam, card);

	wh_exam_mend(exam, "modprobe %s", driver);
	for (size_t at = 0; at < interfaces.count; at++) {
		if (wh_exam_is_up(exam, interfaces.all[at]))
			wh_exam_mend(exam, "ip link set %s down", interfaces.all[at]);
	}
	wh_exam_mend(exam, "echo %s > " WH_PCI_DEVICES "/%s/driver_override", driver, card);
	if (*wh_exam_link(exam, WH_PCI_DEVICES "/%s/driver", card) != '\0')
		wh_exam_mend(exam, "echo %s > " WH_PCI_DEVICES "/%s/driver/unbind", card, card);
	wh_exam_mend(exam, "echo %s > /sys/bus/pci/drivers_probe", card);
}

/* For the default route it prints no command that would cut off whoever pastes it. */
static void ask_for_vfio(struct wh_exam *exam, const char *driver)
{
	struct wh_paths interfaces = wh_exam_interfaces(exam, exam->card);
	const char *lifeline = lifeline_of(exam, exam->card), *use = "";

	if (lifeline != NULL) {
		wh_exam_say(
			exam, WH_ERROR, "binding",
			"the kernel has the default route on this card (%s), so taking it would "
			"cut this machine off. Choose another card, or first move the route",
			lifeline);
		wh_exam_mend(exam, "wirehare doctor  # lists the cards");
		return;
	}
	for (size_t at = 0; at < interfaces.count; at++) {
		if (wh_exam_is_up(exam, interfaces.all[at]))
			use = wh_exam_format(exam,
					     ". The kernel is using it as %s, which will vanish",
					     interfaces.all[at]);
	}
	wh_exam_say(exam, WH_ERROR, "binding", "the card is bound to %s, and DPDK needs vfio-pci%s",
		    *driver != '\0' ? driver : "no driver", use);
	wh_exam_mend_binding(exam, exam->card, "vfio-pci");
}

static void check_binding(struct wh_exam *exam, const char *driver)
{
	if (strcmp(driver, "vfio-pci") == 0) {
		wh_exam_say(exam, WH_FINE, "binding", "the card is bound to vfio-pci");
	} else if (!wh_exam_is_uio(driver)) {
		ask_for_vfio(exam, driver);
	} else {
		wh_exam_say(exam, WH_ADVICE, "binding",
			    "the card is bound to %s, which lets it write anywhere in memory",
			    driver);
		wh_exam_mend_binding(exam, exam->card, "vfio-pci");
	}
}

/* DPDK shares these cards with their kernel driver, and reaches them through verbs. */
static void check_mellanox(struct wh_exam *exam, const char *family, const char *driver)
{
	const char *wanted = wh_exam_format(exam, "%s_core", family);
	const char *lifeline = lifeline_of(exam, exam->card);
	struct wh_paths verbs =
		wh_exam_find(exam, WH_PCI_DEVICES "/%s/infiniband_verbs/uverbs*", exam->card);

	exam->pins_memory = true;
	if (strcmp(driver, wanted) != 0) {
		wh_exam_say(exam, WH_ERROR, "binding",
			    "the card is bound to %s, but this kind must stay on its kernel driver",
			    *driver != '\0' ? driver : "no driver");
		wh_exam_mend_binding(exam, exam->card, wanted);
		return;
	}
	if (lifeline == NULL) {
		wh_exam_say(exam, WH_FINE, "binding", "the card stays on %s, and needs no IOMMU",
			    driver);
	} else {
		wh_exam_say(
			exam, WH_ADVICE, "binding",
			"the kernel has the default route on this card (%s), and the broker would "
			"take that traffic and cut this machine off. Choose another card",
			lifeline);
		wh_exam_mend(exam, "wirehare doctor  # lists the cards");
	}
	if (verbs.count == 0) {
		wh_exam_say(exam, WH_ERROR, "access", "the card has no verbs device");
		wh_exam_mend(exam, "modprobe -a ib_uverbs %s_ib", family);
	} else {
		wh_exam_need_device_file(
			exam, wh_exam_format(exam, "/dev/infiniband/%s", basename(verbs.all[0])),
			"ib_uverbs");
	}
	wh_exam_need_capabilities(exam, wh_bit(CAP_NET_RAW) | wh_bit(CAP_NET_ADMIN), family);
}

/* Without this file DPDK does not take the card. */
static void check_ice_firmware(struct wh_exam *exam)
{
	if (wh_exam_number(wh_exam_device_argument(exam, "safe-mode-support")) == 1 ||
	    wh_exam_find(exam, "/lib/firmware/intel/ice/ddp/ice.pkg*").count > 0 ||
	    wh_exam_find(exam, "/lib/firmware/updates/intel/ice/ddp/ice.pkg*").count > 0)
		return;
	wh_exam_say(exam, WH_ERROR, "firmware",
		    "the card needs /lib/firmware/intel/ice/ddp/ice.pkg, which is missing");
	wh_exam_mend(exam, "apt-get install firmware-misc-nonfree  # from non-free-firmware");
}

void wh_exam_card(struct wh_exam *exam, const char *address)
{
	const char *card = full_address(exam, address);

	exam->needs_huge_pages = true;
	if (!is_network_card(exam, card)) {
		wh_exam_say(exam, WH_ERROR, "device", "%s %s. Choose one of this machine's", card,
			    wh_exam_may(exam, F_OK, WH_PCI_DEVICES "/%s", card)
				    ? "is not a network card"
				    : "is not the PCI address of any card");
		wh_exam_list_cards(exam);
		return;
	}

	const char *node = wh_exam_read(exam, WH_PCI_DEVICES "/%s/numa_node", card);
	const char *driver = wh_exam_link(exam, WH_PCI_DEVICES "/%s/driver", card);

	exam->card = card;
	exam->node = *node == '\0' || *node == '-' ? -1 : (int)wh_exam_number(node);
	wh_exam_say(exam, WH_FINE, "device", "%s is a network card", card);

	const char *plugin = wh_exam_card_plugin(exam);

	if (strcmp(plugin, "ice") == 0)
		check_ice_firmware(exam);
	if (strcmp(plugin, "mlx4") == 0 || strcmp(plugin, "mlx5") == 0) {
		check_mellanox(exam, plugin, driver);
		return;
	}
	/* In the order in which they must be mended. */
	wh_exam_iommu(exam, driver);
	check_binding(exam, driver);
}
