/* A virtual device. More can be wrong with one that sits on an interface of the kernel's. */
#include <inttypes.h>
#include <linux/capability.h>
#include <net/ethernet.h>

#include "control/cmd/doctor/exam.h"

/* DPDK 22.11 gives a frame one page of 4 KiB, less headroom and headers. */
#define XDP_MTU_MAX 3542

/* Unlike sysfs, this always shows the network namespace that we are in. */
static bool interface_exists(struct wh_exam *exam, const char *interface)
{
	return wh_exam_field(wh_exam_read(exam, "/proc/net/dev"),
			     wh_exam_format(exam, "%s:", interface)) != NULL;
}

static void check_link(struct wh_exam *exam, const char *interface, bool is_xdp)
{
	unsigned highest = is_xdp ? XDP_MTU_MAX : ETHERMTU;
	unsigned wanted = exam->settings->nic.mtu != 0 ? exam->settings->nic.mtu : ETHERMTU;
	uint64_t mtu = wh_exam_number(wh_exam_read(exam, "/sys/class/net/%s/mtu", interface));

	if (wanted > highest) {
		wh_exam_say(exam, WH_ERROR, "device", "its MTU is at most %u, not %u", highest,
			    wanted);
		wh_exam_mend(exam, "# give --mtu %u", highest);
		wanted = highest;
	}
	/* sysfs was mounted in another namespace. */
	if (mtu == 0)
		return;
	if (!wh_exam_is_up(exam, interface)) {
		wh_exam_say(exam, WH_ADVICE, "interface", "%s is down", interface);
		wh_exam_mend(exam, "ip link set %s up", interface);
	}
	if (mtu < wanted) {
		wh_exam_say(exam, WH_ADVICE, "interface",
			    "%s has an MTU of %" PRIu64 ", and the broker would use %u", interface,
			    mtu, wanted);
		wh_exam_mend(exam, "ip link set %s mtu %u", interface, wanted);
	}
}

static void check_sharing(struct wh_exam *exam, const char *interface, bool is_xdp)
{
	if (wh_exam_has_default_route(exam, interface)) {
		wh_exam_say(exam, WH_ADVICE, "interface",
			    "the kernel has the default route on %s, and %s. Choose another",
			    interface,
			    is_xdp ? "the broker would take that traffic and cut this machine off"
				   : "the broker would share its traffic and its MAC address");
		wh_exam_mend(exam, "ip -brief link  # lists the interfaces");
	} else if (wh_exam_has_route(exam, interface)) {
		wh_exam_say(exam, WH_ADVICE, "interface",
			    "the kernel is using %s too, and the two would compete for its traffic",
			    interface);
		wh_exam_mend(exam, "ip address flush dev %s", interface);
	}
}

static void check_xdp_queues(struct wh_exam *exam, const char *interface)
{
	size_t queues = wh_exam_find(exam, "/sys/class/net/%s/queues/rx-*", interface).count;
	const char *given = wh_exam_device_argument(exam, "queue_count");
	size_t used = given != NULL ? wh_exam_number(given) : 1;
	size_t end = wh_exam_number(wh_exam_device_argument(exam, "start_queue")) + used;

	if (used > wh_settings_data_cores(exam->settings)) {
		wh_exam_say(exam, WH_ERROR, "queues", "queue_count=%zu is more than the data cores",
			    used);
		wh_exam_mend(exam, "# give queue_count=%u, or more --cores",
			     wh_settings_data_cores(exam->settings));
	} else if (queues > 0 && (queues < end || queues > used)) {
		wh_exam_say(exam, queues < end ? WH_ERROR : WH_ADVICE, "queues",
			    "%s receives on %zu, and the broker would read %zu", interface, queues,
			    used);
		wh_exam_mend(exam, "ethtool -L %s combined %zu", interface, end);
	}
}

static void check_interface(struct wh_exam *exam, const char *name, bool is_xdp)
{
	const char *interface = wh_exam_device_argument(exam, "iface");

	if (interface == NULL || !interface_exists(exam, interface)) {
		if (interface == NULL)
			wh_exam_say(exam, WH_ERROR, "device",
				    "it needs an interface: %s,iface=NAME", name);
		else
			wh_exam_say(exam, WH_ERROR, "device",
				    "there is no interface '%s' in this network namespace",
				    interface);
		wh_exam_mend(exam, "ip -brief link  # lists the interfaces");
		return;
	}
	wh_exam_say(exam, WH_FINE, "device",
		    "%s is a virtual device on %s, so it needs no IOMMU and no binding", name,
		    interface);
	check_link(exam, interface, is_xdp);
	check_sharing(exam, interface, is_xdp);
	if (is_xdp)
		check_xdp_queues(exam, interface);
}

void wh_exam_virtual(struct wh_exam *exam, const char *name)
{
	bool is_xdp = wh_bytes_start_with(wh_text(name), wh_text("net_af_xdp"));
	uint64_t capabilities = wh_bit(CAP_NET_RAW) | wh_bit(CAP_NET_ADMIN);

	if (interface_exists(exam, name)) {
		wh_exam_say(
			exam, WH_ERROR, "device",
			"%s is the kernel's name for an interface. Give AF_XDP on it, or the PCI "
			"address of a card",
			name);
		wh_exam_mend(exam, "wirehare doctor --nic net_af_xdp0,iface=%s", name);
		wh_exam_list_cards(exam);
		return;
	}
	if (is_xdp || wh_bytes_start_with(wh_text(name), wh_text("net_af_packet"))) {
		check_interface(exam, name, is_xdp);
		/* libxdp looks up programs by id, for which CAP_BPF is not enough. */
		wh_exam_need_capabilities(exam, capabilities | (is_xdp ? wh_bit(CAP_SYS_ADMIN) : 0),
					  name);
	}
	exam->pins_memory = is_xdp;
	wh_exam_virtual_plugin(exam, name);
}
