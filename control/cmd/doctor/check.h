/* What the doctor's checks share. Paths are passed and printed without the input's `root`. */
#pragma once

#include <sched.h>

#include "control/cmd/doctor/doctor.h"

#define WH_PCI_DEVICES "/sys/bus/pci/devices"
#define WH_VMBUS_DEVICES "/sys/bus/vmbus/devices"
#define WH_NODES "/sys/devices/system/node"

enum wh_severity {
	WH_PASSED,
	WH_ADVICE,
	WH_ERROR,
	WH_SEVERITIES
};

enum wh_cloud {
	WH_NO_CLOUD,
	WH_AWS,
	WH_AZURE,
	WH_GOOGLE
};

/* The state of one run. Owner: the thread in wh_doctor_run. */
struct wh_check_ctx {
	const struct wh_doctor_input *input;
	const struct wh_settings *settings;
	const char *device; /* the one being checked, with its arguments */
	FILE *out;
	unsigned counts[WH_SEVERITIES];
	struct wh_arena_block *arena; /* every string returned below, until the run ends */

	/* What the device's checks have found out, for the checks that follow. */
	enum wh_cloud cloud;
	const char *card;   /* its full PCI address or its UUID on Hyper-V's vmbus, or NULL */
	const char *plugin; /* the name of the card's DPDK driver, or "" if that is not known */
	int node;           /* the card's NUMA node, or -1 */
	bool needs_huge_pages, pins_memory;
	uint64_t page_bytes; /* of the huge pages that would be used, or 0 */
};

/* Owner: the arena. */
struct wh_paths {
	const char **all;
	size_t count;
};

/* machine.c */

const char *wh_doctor_format(struct wh_check_ctx *ctx, const char *format, ...) WH_PRINTF(2, 3);
void wh_doctor_free(struct wh_check_ctx *ctx);

/* These return a file's text without its last line end, or the last component of a symbolic link's
 * target. Both return "" if there is none. */
const char *wh_doctor_read(struct wh_check_ctx *ctx, const char *format, ...) WH_PRINTF(2, 3);
const char *wh_doctor_link(struct wh_check_ctx *ctx, const char *format, ...) WH_PRINTF(2, 3);

/* Returns the paths that match a pattern, sorted. */
struct wh_paths wh_doctor_glob(struct wh_check_ctx *ctx, const char *format, ...) WH_PRINTF(2, 3);

/* Whether this user has the access, which is F_OK or a mask of R_OK and so on. */
bool wh_doctor_access(struct wh_check_ctx *ctx, int access, const char *format, ...)
	WH_PRINTF(3, 4);

bool wh_doctor_links_to(struct wh_check_ctx *ctx, const char *link, const char *target);

const char *wh_doctor_next_line(const char *text);

/* Returns what follows `name` and any blanks on the first line that starts with it, or NULL. */
const char *wh_doctor_field(const char *text, const char *name);

/* Parses decimal, or hexadecimal after 0x. Returns 0 for NULL or a text that is no number. */
uint64_t wh_doctor_number(const char *text);
uint64_t wh_doctor_read_number(struct wh_check_ctx *ctx, const char *format, ...) WH_PRINTF(2, 3);

/* These parse and format the kernel's form of a CPU list, such as "0-3,8". */
cpu_set_t wh_doctor_cpus(const char *list);
const char *wh_doctor_cpu_list(struct wh_check_ctx *ctx, const cpu_set_t *cpus);

/* The first prints a finding. The second prints a command that fixes it, as root would type it. */
void wh_doctor_report(struct wh_check_ctx *ctx, enum wh_severity severity, const char *topic,
		      const char *format, ...) WH_PRINTF(4, 5);
void wh_doctor_fix(struct wh_check_ctx *ctx, const char *format, ...) WH_PRINTF(2, 3);

/* Prints the commands that add kernel boot parameters, in a GRUB file named after `name`. */
void wh_doctor_fix_boot(struct wh_check_ctx *ctx, const char *name, const char *parameters);

/* doctor.c: the value of an argument in the device string or for the EAL, or NULL. */
const char *wh_doctor_device_argument(struct wh_check_ctx *ctx, const char *name);
const char *wh_doctor_eal_argument(const struct wh_check_ctx *ctx, const char *option);

/* kernel_use.c */
struct wh_paths wh_doctor_interfaces(struct wh_check_ctx *ctx, const char *card);
bool wh_doctor_is_up(struct wh_check_ctx *ctx, const char *interface);
bool wh_doctor_has_default_route(struct wh_check_ctx *ctx, const char *interface);
bool wh_doctor_has_route(struct wh_check_ctx *ctx, const char *interface);

/* card.c */
const char *wh_doctor_card_directory(struct wh_check_ctx *ctx, const char *card);
void wh_check_card(struct wh_check_ctx *ctx, const char *address);
void wh_doctor_list_cards(struct wh_check_ctx *ctx);
void wh_doctor_fix_binding(struct wh_check_ctx *ctx, const char *card, const char *driver);

/* Whether the device is a network card that does not carry the default route. */
bool wh_doctor_is_spare_card(struct wh_check_ctx *ctx, const char *card);

/* iommu.c. The second returns the kernel driver that suits the card on this machine. */
bool wh_doctor_is_uio(const char *driver);
const char *wh_check_iommu(struct wh_check_ctx *ctx, const char *driver);

/* cloud.c. The last prints what must come before `modprobe igb_uio`. */
enum wh_cloud wh_doctor_cloud(struct wh_check_ctx *ctx);
void wh_check_cloud(struct wh_check_ctx *ctx);
void wh_check_write_combining(struct wh_check_ctx *ctx, const char *driver);
void wh_doctor_fix_igb_uio(struct wh_check_ctx *ctx);

/* plugin.c. The first returns the name of the card's DPDK driver, or "" if that is not known. */
const char *wh_check_card_plugin(struct wh_check_ctx *ctx);
void wh_check_virtual_plugin(struct wh_check_ctx *ctx, const char *name);

/* Whether DPDK's ABI has this version, such as "24.1", or a later one. */
bool wh_doctor_has_dpdk_abi(const struct wh_check_ctx *ctx, const char *version);

/* virtual.c, memory.c, store.c and cpus.c */
void wh_check_virtual(struct wh_check_ctx *ctx, const char *name);
void wh_check_huge_pages(struct wh_check_ctx *ctx);
void wh_check_memory(struct wh_check_ctx *ctx);
void wh_check_store(struct wh_check_ctx *ctx);
void wh_check_cores(struct wh_check_ctx *ctx);

/* limits.c. `capabilities` is a mask, such as wh_bit(CAP_NET_RAW). */
void wh_check_capabilities(struct wh_check_ctx *ctx, uint64_t capabilities, const char *purpose);
void wh_check_device_file(struct wh_check_ctx *ctx, const char *path, const char *module);
void wh_check_limits(struct wh_check_ctx *ctx);
