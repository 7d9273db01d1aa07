/* The inside of the doctor. Paths are given, and printed, as they are on the real machine. */
#pragma once

#include <sched.h>

#include "control/cmd/doctor/doctor.h"

#define WH_PCI_DEVICES "/sys/bus/pci/devices"
#define WH_NODES "/sys/devices/system/node"

enum wh_grade {
	WH_FINE,
	WH_ADVICE,
	WH_ERROR,
	WH_GRADES
};

/* Owner: the caller of wh_doctor_examine. */
struct wh_exam {
	const struct wh_doctor_case *subject;
	const struct wh_settings *settings;
	FILE *out;
	unsigned counts[WH_GRADES];
	struct wh_scrap *scraps; /* every string that is returned below; they last for the exam */

	/* What the checks of the device have learnt, for those that follow. */
	const char *card; /* its full PCI address, or NULL */
	int node;         /* the card's, or -1 */
	bool needs_huge_pages, pins_memory;
	uint64_t page_bytes; /* of the huge pages that would be used, or 0 */
};

/* Owner: the exam. */
struct wh_paths {
	const char **all;
	size_t count;
};

/* machine.c */

const char *wh_exam_format(struct wh_exam *exam, const char *format, ...) WH_PRINTF(2, 3);
void wh_exam_free(struct wh_exam *exam);

/* A file's text without its last line end, or a link's last component. "" if there is none. */
const char *wh_exam_read(struct wh_exam *exam, const char *format, ...) WH_PRINTF(2, 3);
const char *wh_exam_link(struct wh_exam *exam, const char *format, ...) WH_PRINTF(2, 3);

/* The paths that match a pattern, in order. */
struct wh_paths wh_exam_find(struct wh_exam *exam, const char *format, ...) WH_PRINTF(2, 3);

/* Whether this user has the access, which is F_OK or a mask of R_OK and so on. */
bool wh_exam_may(struct wh_exam *exam, int access, const char *format, ...) WH_PRINTF(3, 4);

bool wh_exam_leads_to(struct wh_exam *exam, const char *link, const char *target);

const char *wh_exam_next_line(const char *text);

/* What follows `name` on the first line that starts with it, less blanks. NULL if none does. */
const char *wh_exam_field(const char *text, const char *name);

/* In decimal, or in hexadecimal after 0x. 0 for NULL and for what is no number. */
uint64_t wh_exam_number(const char *text);

/* Reads the kernel's form of a list, such as "0-3,8". */
cpu_set_t wh_exam_cpus(const char *list);
const char *wh_exam_cpu_list(struct wh_exam *exam, const cpu_set_t *cpus);

/* One finding, and then each of the commands that mend it, as root would type them. */
void wh_exam_say(struct wh_exam *exam, enum wh_grade grade, const char *topic, const char *format,
		 ...) WH_PRINTF(4, 5);
void wh_exam_mend(struct wh_exam *exam, const char *format, ...) WH_PRINTF(2, 3);

/* The commands that add to the kernel's command line, by way of a file with this name. */
void wh_exam_mend_boot(struct wh_exam *exam, const char *name, const char *parameters);

/* doctor.c: the value of an argument in the device string or for the EAL, or NULL. */
const char *wh_exam_device_argument(struct wh_exam *exam, const char *name);
const char *wh_exam_eal_argument(const struct wh_exam *exam, const char *option);

/* kernel_use.c */
struct wh_paths wh_exam_interfaces(struct wh_exam *exam, const char *card);
bool wh_exam_is_up(struct wh_exam *exam, const char *interface);
bool wh_exam_has_default_route(struct wh_exam *exam, const char *interface);
bool wh_exam_has_route(struct wh_exam *exam, const char *interface);

/* card.c */
void wh_exam_card(struct wh_exam *exam, const char *address);
void wh_exam_list_cards(struct wh_exam *exam);
void wh_exam_mend_binding(struct wh_exam *exam, const char *card, const char *driver);

/* Whether it is a network card, and not the one with the default route. */
bool wh_exam_can_spare(struct wh_exam *exam, const char *card);

/* iommu.c */
bool wh_exam_is_uio(const char *driver);
void wh_exam_iommu(struct wh_exam *exam, const char *driver);

/* plugin.c. The first returns the name of the card's DPDK driver, or "" if that is not known. */
const char *wh_exam_card_plugin(struct wh_exam *exam);
void wh_exam_virtual_plugin(struct wh_exam *exam, const char *name);

/* virtual.c, memory.c, store.c and cpus.c */
void wh_exam_virtual(struct wh_exam *exam, const char *name);
void wh_exam_huge_pages(struct wh_exam *exam);
void wh_exam_memory(struct wh_exam *exam);
void wh_exam_store(struct wh_exam *exam);
void wh_exam_cores(struct wh_exam *exam);

/* limits.c. Capabilities are a mask of bits such as CAP_NET_RAW's. */
void wh_exam_need_capabilities(struct wh_exam *exam, uint64_t capabilities, const char *purpose);
void wh_exam_need_device_file(struct wh_exam *exam, const char *path, const char *module);
void wh_exam_limits(struct wh_exam *exam);
