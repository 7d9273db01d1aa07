/* What the kernel does with a network interface. */
#include <net/if.h>

#include "control/cmd/doctor/exam.h"

/* A VLAN on a bridge on a bond on the card. */
#define STACKED_INTERFACES_MAX 3

struct wh_paths wh_exam_interfaces(struct wh_exam *exam, const char *card)
{
	struct wh_paths found = wh_exam_find(exam, WH_PCI_DEVICES "/%s/net/*", card);

	if (found.count == 0)
		found = wh_exam_find(exam, WH_PCI_DEVICES "/%s/virtio*/net/*", card);
	for (size_t at = 0; at < found.count; at++)
		found.all[at] = basename(found.all[at]);
	return found;
}

bool wh_exam_is_up(struct wh_exam *exam, const char *interface)
{
	return wh_exam_number(wh_exam_read(exam, "/sys/class/net/%s/flags", interface)) & IFF_UP;
}

static bool rests_on(struct wh_exam *exam, const char *upper, const char *interface)
{
	const char *path = wh_exam_format(exam, "/sys/class/net/%s", upper);

	for (unsigned depth = 0; depth < STACKED_INTERFACES_MAX; depth++) {
		if (wh_exam_find(exam, "%s/lower_%s", path, interface).count > 0)
			return true;
		path = wh_exam_format(exam, "%s/lower_*", path);
	}
	return strcmp(upper, interface) == 0;
}

static bool has_ipv4_route(struct wh_exam *exam, const char *interface, bool only_default)
{
	for (const char *line = wh_exam_read(exam, "/proc/net/route"); *line != '\0';
	     line = wh_exam_next_line(line)) {
		char name[IFNAMSIZ], mask[9];

		if (sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %8s", name, mask) == 2 &&
		    (!only_default || strcmp(mask, "00000000") == 0) &&
		    rests_on(exam, name, interface))
			return true;
	}
	return false;
}

static bool has_ipv6_default_route(struct wh_exam *exam, const char *interface)
{
	for (const char *line = wh_exam_read(exam, "/proc/net/ipv6_route"); *line != '\0';
	     line = wh_exam_next_line(line)) {
		char name[IFNAMSIZ], prefix_bits[3];

		if (sscanf(line, "%*s %2s %*s %*s %*s %*s %*s %*s %*s %15s", prefix_bits, name) ==
			    2 &&
		    strcmp(prefix_bits, "00") == 0 && rests_on(exam, name, interface))
			return true;
	}
	return false;
}

bool wh_exam_has_default_route(struct wh_exam *exam, const char *interface)
{
	return has_ipv4_route(exam, interface, true) || has_ipv6_default_route(exam, interface);
}

bool wh_exam_has_route(struct wh_exam *exam, const char *interface)
{
	return has_ipv4_route(exam, interface, false);
}
