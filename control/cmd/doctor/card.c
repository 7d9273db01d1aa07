/* Checks a card on PCI or on Hyper-V's vmbus: whether it exists, and its kernel driver. */
#include <ctype.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/cmd/doctor/check.h"

#define NETWORK_CLASS "0x02"
#define VMBUS_NETWORK_CLASS "{f8615163-df3e-46c5-913f-f2d2f965ed0e}"
#define UUID_BYTES 36
#define ENA_POLL_ARGUMENT "control_path_poll_interval"

const char *wh_doctor_card_directory(struct wh_check_ctx *ctx, const char *card)
{
	return wh_doctor_format(
		ctx, "%s/%s", wh_dpdk_is_vmbus_id(card) ? WH_VMBUS_DEVICES : WH_PCI_DEVICES, card);
}

static const char *driver_of(struct wh_check_ctx *ctx, const char *card)
{
	return wh_doctor_link(ctx, "%s/driver", wh_doctor_card_directory(ctx, card));
}

static bool is_network_card(struct wh_check_ctx *ctx, const char *card)
{
	if (wh_dpdk_is_vmbus_id(card))
		return strcmp(wh_doctor_read(ctx, WH_VMBUS_DEVICES "/%s/class_id", card),
			      VMBUS_NETWORK_CLASS) == 0;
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

static unsigned list_bus(struct wh_check_ctx *ctx, const char *directory)
{
	struct wh_paths devices = wh_doctor_glob(ctx, "%s/*", directory);
	unsigned listed = 0;

	for (size_t at = 0; at < devices.count; at++) {
		const char *card = basename(devices.all[at]);

		if (!is_network_card(ctx, card))
			continue;

		const char *driver = driver_of(ctx, card);
		struct wh_paths interfaces = wh_doctor_interfaces(ctx, card);

		wh_doctor_fix(ctx, "wirehare doctor --nic %s  # %s%s%s%s", card,
			      *driver != '\0' ? driver : "no driver",
			      interfaces.count > 0 ? ", " : "",
			      interfaces.count > 0 ? interfaces.all[0] : "",
			      default_route_interface(ctx, card) != NULL ? ", has the default route"
									 : "");
		listed++;
	}
	return listed;
}

void wh_doctor_list_cards(struct wh_check_ctx *ctx)
{
	unsigned listed = list_bus(ctx, WH_VMBUS_DEVICES);

	/* On Azure, each PCI card belongs to one of the netvsc devices. */
	if (listed == 0 || wh_doctor_cloud(ctx) != WH_AZURE)
		listed += list_bus(ctx, WH_PCI_DEVICES);
	if (listed == 0)
		wh_doctor_fix(ctx, "# this machine has no PCI network card");
}

/* Returns the UUID as sysfs spells it. */
static const char *lower_case_uuid(struct wh_check_ctx *ctx, const char *name)
{
	char uuid[UUID_BYTES + 1] = "";

	for (size_t at = 0; at < UUID_BYTES; at++)
		uuid[at] = (char)tolower((unsigned char)name[at]);
	return wh_doctor_format(ctx, "%s", uuid);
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
	const char *directory = wh_doctor_card_directory(ctx, card);
	struct wh_paths interfaces = wh_doctor_interfaces(ctx, card);

	if (strcmp(driver, "igb_uio") == 0)
		wh_doctor_fix_igb_uio(ctx);
	wh_doctor_fix(ctx, "modprobe %s", driver);
	for (size_t at = 0; at < interfaces.count; at++) {
		if (wh_doctor_is_up(ctx, interfaces.all[at]))
			wh_doctor_fix(ctx, "ip link set %s down", interfaces.all[at]);
	}
	wh_doctor_fix(ctx, "echo %s > %s/driver_override", driver, directory);
	if (*driver_of(ctx, card) != '\0')
		wh_doctor_fix(ctx, "echo %s > %s/driver/unbind", card, directory);
	wh_doctor_fix(ctx, "echo %s > /sys/bus/%s/drivers_probe", card,
		      wh_dpdk_is_vmbus_id(card) ? "vmbus" : "pci");
}

/* For the card with the default route, no rebinding is suggested: it would cut off the operator. */
static void report_wrong_driver(struct wh_check_ctx *ctx, const char *driver, const char *wanted)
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
	wh_doctor_report(ctx, WH_ERROR, "binding", "the card is bound to %s, and DPDK needs %s%s",
			 *driver != '\0' ? driver : "no driver", wanted, use);
	wh_doctor_fix_binding(ctx, ctx->card, wanted);
}

/* uio_pci_generic has only legacy interrupts, which these cards lack. Since DPDK 24.03, an argument
 * lets the ENA's driver poll instead. */
static bool is_usable_uio(struct wh_check_ctx *ctx, const char *driver)
{
	if (strcmp(driver, "uio_pci_generic") != 0)
		return wh_doctor_is_uio(driver);
	if (strcmp(ctx->plugin, "ena") == 0)
		return wh_doctor_has_dpdk_abi(ctx, "24.1") &&
		       wh_doctor_number(wh_doctor_device_argument(ctx, ENA_POLL_ARGUMENT)) > 0;
	return strcmp(ctx->plugin, "gve") != 0;
}

static void check_binding(struct wh_check_ctx *ctx, const char *driver, const char *wanted)
{
	if (strcmp(driver, wanted) != 0 && !is_usable_uio(ctx, driver)) {
		report_wrong_driver(ctx, driver, wanted);
	} else if (!wh_doctor_is_uio(driver) ||
		   (wh_doctor_is_uio(wanted) && ctx->cloud != WH_NO_CLOUD)) {
		wh_doctor_report(ctx, WH_PASSED, "binding", "the card is bound to %s", driver);
	} else {
		wh_doctor_report(ctx, WH_ADVICE, "binding",
				 "the card is bound to %s, which lets it write anywhere in memory",
				 driver);
		if (wh_doctor_is_uio(wanted))
			wh_doctor_fix(ctx, "# once there is an IOMMU, bind it to vfio-pci");
		else
			wh_doctor_fix_binding(ctx, ctx->card, wanted);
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

static void check_drivers(struct wh_check_ctx *ctx)
{
	const char *driver = driver_of(ctx, ctx->card);

	ctx->plugin = wh_check_card_plugin(ctx);
	if (strcmp(ctx->plugin, "ice") == 0)
		check_ice_firmware(ctx);
	if (wh_dpdk_is_vmbus_id(ctx->card)) {
		wh_check_capabilities(ctx, wh_bit(CAP_SYS_ADMIN), "uio");
		check_binding(ctx, driver, "uio_hv_generic");
	} else if (strcmp(ctx->plugin, "mlx4") == 0 || strcmp(ctx->plugin, "mlx5") == 0) {
		check_mellanox(ctx, ctx->plugin, driver);
	} else {
		/* The IOMMU comes first, because it must be fixed before the binding. */
		const char *wanted = wh_check_iommu(ctx, driver);

		check_binding(ctx, driver, wanted);
		wh_check_write_combining(ctx, driver);
	}
}

void wh_check_card(struct wh_check_ctx *ctx, const char *address)
{
	const char *card = wh_dpdk_is_vmbus_id(address) ? lower_case_uuid(ctx, address)
							: full_address(ctx, address);
	const char *directory = wh_doctor_card_directory(ctx, card);

	ctx->needs_huge_pages = true;
	if (!is_network_card(ctx, card)) {
		const char *missing = wh_dpdk_is_vmbus_id(card)
					      ? "is not the vmbus id of any card"
					      : "is not the PCI address of any card";

		wh_doctor_report(
			ctx, WH_ERROR, "device", "%s %s. Choose one of this machine's", card,
			wh_doctor_access(ctx, F_OK, "%s", directory) ? "is not a network card"
								     : missing);
		wh_doctor_list_cards(ctx);
		return;
	}

	const char *node = wh_doctor_read(ctx, "%s/numa_node", directory);

	ctx->card = card;
	ctx->node = *node == '\0' || *node == '-' ? -1 : (int)wh_doctor_number(node);
	ctx->cloud = wh_doctor_cloud(ctx);
	wh_doctor_report(ctx, WH_PASSED, "device", "%s is a network card", card);
	wh_check_cloud(ctx);
	check_drivers(ctx);
}
