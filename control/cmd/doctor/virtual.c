/* Checks a DPDK virtual device and, for AF_XDP and AF_PACKET, the kernel interface under it. */
#include <inttypes.h>
#include <linux/capability.h>
#include <net/ethernet.h>

#include "control/cmd/doctor/check.h"

/* DPDK 22.11 gives a frame one page of 4 KiB, less headroom and headers. */
#define XDP_MTU_MAX 3542

/* Unlike sysfs, /proc/net/dev always shows this process's network namespace. */
static bool interface_exists(struct wh_check_ctx *ctx, const char *interface)
{
	return wh_doctor_field(wh_doctor_read(ctx, "/proc/net/dev"),
			       wh_doctor_format(ctx, "%s:", interface)) != NULL;
}

static void check_link(struct wh_check_ctx *ctx, const char *interface, bool is_xdp)
{
	unsigned highest = is_xdp ? XDP_MTU_MAX : ETHERMTU;
	unsigned wanted = ctx->settings->nic.mtu != 0 ? ctx->settings->nic.mtu : ETHERMTU;
	uint64_t mtu = wh_doctor_read_number(ctx, "/sys/class/net/%s/mtu", interface);

	if (wanted > highest) {
		wh_doctor_report(ctx, WH_ERROR, "device", "its MTU is at most %u, not %u", highest,
				 wanted);
		wh_doctor_fix(ctx, "# give --mtu %u", highest);
		wanted = highest;
	}
	/* No MTU means that sysfs shows another network namespace, so there is nothing to check. */
	if (mtu == 0)
		return;
	if (!wh_doctor_is_up(ctx, interface)) {
		wh_doctor_report(ctx, WH_ADVICE, "interface", "%s is down", interface);
		wh_doctor_fix(ctx, "ip link set %s up", interface);
	}
	if (mtu < wanted) {
		wh_doctor_report(ctx, WH_ADVICE, "interface",
				 "%s has an MTU of %" PRIu64 ", and the broker would use %u",
				 interface, mtu, wanted);
		wh_doctor_fix(ctx, "ip link set %s mtu %u", interface, wanted);
	}
}

static void check_sharing(struct wh_check_ctx *ctx, const char *interface, bool is_xdp)
{
	if (wh_doctor_has_default_route(ctx, interface)) {
		wh_doctor_report(
			ctx, WH_ADVICE, "interface",
			"the kernel has the default route on %s, and %s. Choose another", interface,
			is_xdp ? "the broker would take that traffic and cut this machine off"
			       : "the broker would share its traffic and its MAC address");
		wh_doctor_fix(ctx, "ip -brief link  # lists the interfaces");
	} else if (wh_doctor_has_route(ctx, interface)) {
		wh_doctor_report(
			ctx, WH_ADVICE, "interface",
			"the kernel is using %s too, and the two would compete for its traffic",
			interface);
		wh_doctor_fix(ctx, "ip address flush dev %s", interface);
	}
}

static void check_xdp_queues(struct wh_check_ctx *ctx, const char *interface)
{
	size_t queues = wh_doctor_glob(ctx, "/sys/class/net/%s/queues/rx-*", interface).count;
	const char *given = wh_doctor_device_argument(ctx, "queue_count");
	size_t used = given != NULL ? wh_doctor_number(given) : 1;
	size_t end = wh_doctor_number(wh_doctor_device_argument(ctx, "start_queue")) + used;

	if (used > wh_settings_data_cores(ctx->settings)) {
		wh_doctor_report(ctx, WH_ERROR, "queues",
				 "queue_count=%zu is more than the data cores", used);
		wh_doctor_fix(ctx, "# give queue_count=%u, or more --cores",
			      wh_settings_data_cores(ctx->settings));
	} else if (queues > 0 && (queues < end || queues > used)) {
		wh_doctor_report(ctx, queues < end ? WH_ERROR : WH_ADVICE, "queues",
				 "%s receives on %zu, and the broker would read %zu", interface,
				 queues, used);
		wh_doctor_fix(ctx, "ethtool -L %s combined %zu", interface, end);
	}
}

static void check_interface(struct wh_check_ctx *ctx, const char *name, bool is_xdp)
{
	const char *interface = wh_doctor_device_argument(ctx, "iface");

	if (interface == NULL || !interface_exists(ctx, interface)) {
		if (interface == NULL)
			wh_doctor_report(ctx, WH_ERROR, "device",
					 "it needs an interface: %s,iface=NAME", name);
		else
			wh_doctor_report(ctx, WH_ERROR, "device",
					 "there is no interface '%s' in this network namespace",
					 interface);
		wh_doctor_fix(ctx, "ip -brief link  # lists the interfaces");
		return;
	}
	wh_doctor_report(ctx, WH_PASSED, "device",
			 "%s is a virtual device on %s, so it needs no IOMMU and no binding", name,
			 interface);
	check_link(ctx, interface, is_xdp);
	check_sharing(ctx, interface, is_xdp);
	if (is_xdp)
		check_xdp_queues(ctx, interface);
}

void wh_check_virtual(struct wh_check_ctx *ctx, const char *name)
{
	bool is_xdp = wh_bytes_start_with(wh_text(name), wh_text("net_af_xdp"));
	uint64_t capabilities = wh_bit(CAP_NET_RAW) | wh_bit(CAP_NET_ADMIN);

	if (interface_exists(ctx, name)) {
		wh_doctor_report(
			ctx, WH_ERROR, "device",
			"%s is the kernel's name for an interface. Give AF_XDP on it, or the PCI "
			"address of a card",
			name);
		wh_doctor_fix(ctx, "wirehare doctor --nic net_af_xdp0,iface=%s", name);
		wh_doctor_list_cards(ctx);
		return;
	}
	if (is_xdp || wh_bytes_start_with(wh_text(name), wh_text("net_af_packet"))) {
		check_interface(ctx, name, is_xdp);
		/* libxdp looks up programs by id, for which CAP_BPF is not enough. */
		wh_check_capabilities(ctx, capabilities | (is_xdp ? wh_bit(CAP_SYS_ADMIN) : 0),
				      name);
	}
	ctx->pins_memory = is_xdp;
	wh_check_virtual_plugin(ctx, name);
}
