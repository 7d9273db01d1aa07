/* Checks a PCI card: whether it exists, and which kernel driver it is bound to. */
#include <linux/capability.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/cmd/doctor/check.h"

#define NETWORK_CLASS "0x02"

static bool is_network_card(struct wh_check_ctx *ctx, const char *card)
{
	return wh_bytes_start_with(wh_text(wh_doctor_read(ctx, WH_PCI_DEVICES "/%s/class", card)),
				   wh_text(NETWORK_CLASS));
}

/* Returns the card's interface that carries the default route, or NULL. */
static const char *default_route_interface(struct wh_check_ctx *ctx, const char *card)
{
	struct wh_paths interfaces = wh_doctor_interfaces(ctx, card);

	for (size_t at = 0; at < interfaces.count; at++) {
		if (wh_doctor_has_default_route(ctx, interfaces.all[at]))
			return interfaces.all[at];
	}
	return NULL;
}

bool wh_doctor_is_spare_card(struct wh_check_ctx *ctx, const char *card)
{
	return is_network_card(ctx, card) && default_route_interface(ctx, card) == NULL;
}

void wh_doctor_list_cards(struct wh_check_ctx *ctx)
{
	struct wh_paths devices = wh_doctor_glob(ctx, WH_PCI_DEVICES "/*");
	unsigned listed = 0;

	for (size_t at = 0; at < devices.count; at++) {
		const char *card = basename(devices.all[at]);

		if (!is_network_card(ctx, card))
			continue;

		const char *driver = wh_doctor_link(ctx, "%s/driver", devices.all[at]);
		struct wh_paths interfaces = wh_doctor_interfaces(ctx, card);

		wh_doctor_fix(ctx, "wirehare doctor --nic %s  # %s%s%s%s", card,
			      *driver != '\0' ? driver : "no driver",
			      interfaces.count > 0 ? ", " : "",
			      interfaces.count > 0 ? interfaces.all[0] : "",
			      default_route_interface(ctx, card) != NULL ? ", has the default route"
									 : "");
		listed++;
	}
	if (listed == 0)
		wh_doctor_fix(ctx, "# this machine has no PCI network card");
}

/* Returns the PCI address as sysfs spells it, with the domain and leading zeroes. */
static const char *full_address(struct wh_check_ctx *ctx, const char *address)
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
	return wh_doctor_format(ctx, "%04lx:%02lx:%02lx.%lx", parts[0], parts[1], parts[2],
				parts[3]);
}

void wh_doctor_fix_binding(struct wh_check_ctx *ctx, const char *card, const char *driver)
{
	struct wh_paths interfaces = wh_doctor_interfaces(ctx, card);

	wh_doctor_fix(ctx, "modprobe %s", driver);
	for (size_t at = 0; at < interfaces.count; at++) {
		if (wh_doctor_is_up(ctx, interfaces.all[at]))
			wh_doctor_fix(ctx, "ip link set %s down", interfaces.all[at]);
	}
	wh_doctor_fix(ctx, "echo %s > " WH_PCI_DEVICES "/%s/driver_override", driver, card);
	if (*wh_doctor_link(ctx, WH_PCI_DEVICES "/%s/driver", card) != '\0')
		wh_doctor_fix(ctx, "echo %s > " WH_PCI_DEVICES "/%s/driver/unbind", card, card);
	wh_doctor_fix(ctx, "echo %s > /sys/bus/pci/drivers_probe", card);
}

/* For the card with the default route, no rebinding is suggested: it would cut off the operator. */
static void report_wrong_driver(struct wh_check_ctx *ctx, const char *driver)
{
	struct wh_paths interfaces = wh_doctor_interfaces(ctx, ctx->card);
	const char *routed = default_route_interface(ctx, ctx->card), *use = "";

	if (routed != NULL) {
		wh_doctor_report(
			ctx, WH_ERROR, "binding",
			"the kernel has the default route on this card (%s), so taking it would "
			"cut this machine off. Choose another card, or first move the route",
			routed);
		wh_doctor_fix(ctx, "wirehare doctor  # lists the cards");
		return;
	}
	for (size_t at = 0; at < interfaces.count; at++) {
		if (wh_doctor_is_up(ctx, interfaces.all[at]))
			use = wh_doctor_format(ctx,
					       ". The kernel is using it as %s, which will vanish",
					       interfaces.all[at]);
	}
	wh_doctor_report(ctx, WH_ERROR, "binding",
			 "the card is bound to %s, and DPDK needs vfio-pci%s",
			 *driver != '\0' ? driver : "no driver", use);
	wh_doctor_fix_binding(ctx, ctx->card, "vfio-pci");
}

static void check_binding(struct wh_check_ctx *ctx, const char *driver)
{
	if (strcmp(driver, "vfio-pci") == 0) {
		wh_doctor_report(ctx, WH_PASSED, "binding", "the card is bound to vfio-pci");
	} else if (!wh_doctor_is_uio(driver)) {
		report_wrong_driver(ctx, driver);
	} else {
		wh_doctor_report(ctx, WH_ADVICE, "binding",
				 "the card is bound to %s, which lets it write anywhere in memory",
				 driver);
		wh_doctor_fix_binding(ctx, ctx->card, "vfio-pci");
	}
}

/* DPDK shares Mellanox cards with their kernel driver, and reaches them through RDMA verbs. */
static void check_mellanox(struct wh_check_ctx *ctx, const char *family, const char *driver)
{
	const char *wanted = wh_doctor_format(ctx, "%s_core", family);
	const char *routed = default_route_interface(ctx, ctx->card);
	struct wh_paths verbs =
		wh_doctor_glob(ctx, WH_PCI_DEVICES "/%s/infiniband_verbs/uverbs*", ctx->card);

	ctx->pins_memory = true;
	if (strcmp(driver, wanted) != 0) {
		wh_doctor_report(
			ctx, WH_ERROR, "binding",
			"the card is bound to %s, but this kind must stay on its kernel driver",
			*driver != '\0' ? driver : "no driver");
		wh_doctor_fix_binding(ctx, ctx->card, wanted);
		return;
	}
	if (routed == NULL) {
		wh_doctor_report(ctx, WH_PASSED, "binding",
				 "the card stays on %s, and needs no IOMMU", driver);
	} else {
		wh_doctor_report(
			ctx, WH_ADVICE, "binding",
			"the kernel has the default route on this card (%s), and the broker would "
			"take that traffic and cut this machine off. Choose another card",
			routed);
		wh_doctor_fix(ctx, "wirehare doctor  # lists the cards");
	}
	if (verbs.count == 0) {
		wh_doctor_report(ctx, WH_ERROR, "access", "the card has no verbs device");
		wh_doctor_fix(ctx, "modprobe -a ib_uverbs %s_ib", family);
	} else {
		wh_check_device_file(
			ctx, wh_doctor_format(ctx, "/dev/infiniband/%s", basename(verbs.all[0])),
			"ib_uverbs");
	}
	wh_check_capabilities(ctx, wh_bit(CAP_NET_RAW) | wh_bit(CAP_NET_ADMIN), family);
}

/* DPDK's ice driver refuses the card without this firmware file, unless it is in safe mode. */
static void check_ice_firmware(struct wh_check_ctx *ctx)
{
	if (wh_doctor_number(wh_doctor_device_argument(ctx, "safe-mode-support")) == 1 ||
	    wh_doctor_glob(ctx, "/lib/firmware/intel/ice/ddp/ice.pkg*").count > 0 ||
	    wh_doctor_glob(ctx, "/lib/firmware/updates/intel/ice/ddp/ice.pkg*").count > 0)
		return;
	wh_doctor_report(ctx, WH_ERROR, "firmware",
			 "the card needs /lib/firmware/intel/ice/ddp/ice.pkg, which is missing");
	wh_doctor_fix(ctx, "apt-get install firmware-misc-nonfree  # from non-free-firmware");
}

void wh_check_card(struct wh_check_ctx *ctx, const char *address)
{
	const char *card = full_address(ctx, address);

	ctx->needs_huge_pages = true;
	if (!is_network_card(ctx, card)) {
		wh_doctor_report(ctx, WH_ERROR, "device", "%s %s. Choose one of this machine's",
				 card,
				 wh_doctor_access(ctx, F_OK, WH_PCI_DEVICES "/%s", card)
					 ? "is not a network card"
					 : "is not the PCI address of any card");
		wh_doctor_list_cards(ctx);
		return;
	}

	const char *node = wh_doctor_read(ctx, WH_PCI_DEVICES "/%s/numa_node", card);
	const char *driver = wh_doctor_link(ctx, WH_PCI_DEVICES "/%s/driver", card);

	ctx->card = card;
	ctx->node = *node == '\0' || *node == '-' ? -1 : (int)wh_doctor_number(node);
	wh_doctor_report(ctx, WH_PASSED, "device", "%s is a network card", card);

	const char *plugin = wh_check_card_plugin(ctx);

	if (strcmp(plugin, "ice") == 0)
		check_ice_firmware(ctx);
	if (strcmp(plugin, "mlx4") == 0 || strcmp(plugin, "mlx5") == 0) {
		check_mellanox(ctx, plugin, driver);
		return;
	}
	/* The IOMMU comes first, because it must be fixed before the binding. */
	wh_check_iommu(ctx, driver);
	check_binding(ctx, driver);
}
