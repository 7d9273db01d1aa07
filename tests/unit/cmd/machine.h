/* A fake machine for the doctor's tests, as a tree of files. It starts with nothing wrong:
 *
 *     CARD       an Intel X710 on vfio-pci, alone in IOMMU group 7, on node 1
 *     OTHER_CARD an I350 on igb, as eno1, with the default route
 *     CPUs       0-3 on node 0 and 4-7 on node 1; 8-15 are their siblings
 *     settings   --nic CARD --cores 6,7 --memory 1G, as root
 */
#pragma once

#include <criterion/criterion.h>

#include "control/cmd/doctor/doctor.h"

#define CARD "0000:3b:00.0"
#define OTHER_CARD "0000:01:00.0"
#define PCI "/sys/bus/pci/devices/"
#define CPUS "/sys/devices/system/cpu/"
#define PLUGINS "/usr/lib/dpdk/pmds-23.0"
#define POOL "/sys/kernel/mm/hugepages/hugepages-2048kB/"
#define NODE_POOL(node) "/sys/devices/system/node/node" #node "/hugepages/hugepages-2048kB/"
#define NO_IOMMU_SWITCH "/sys/module/vfio/parameters/enable_unsafe_noiommu_mode"

#define BIND(card, driver) "echo " driver " > " PCI card "/driver_override"
#define UNBIND(card) "echo " card " > " PCI card "/driver/unbind"

/* Lines of /proc/net/route, without its last columns. */
#define DEFAULT_ROUTE(name) name "\t00000000\t010200C0\t0003\t0\t0\t0\t00000000\t0\n"
#define SUBNET_ROUTE(name) name "\t000200C0\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\n"

#define PLUGIN(name, ids) \
	"\177ELF PMD_INFO_STRING= {\"name\": \"" name "\", \"pci_ids\": [" ids "]}"

extern struct wh_settings settings;
extern const char *plugin_directory; /* PLUGINS at first */

void machine_create(void);
void machine_destroy(void);
const char *machine_root(void);

/* put and put_link create missing directories and replace what was there. drop removes a tree. */
void put(const char *path, const char *text);
void put_link(const char *path, const char *target);
void drop(const char *path);

/* Removes all permissions from a file. */
void forbid(const char *path);

void set_capabilities(const char *mask);
void set_limit(const char *line);
void set_eal_argument(const char *word);

/* Runs the doctor. Its findings other than "ok" must be exactly these, such as "ERROR binding,
 * advice cores", and its summary must agree with them. */
void expect(const char *findings);

/* Whether the last report holds this text. */
bool said(const char *text);
const char *report(void);

#define SAYS(text) cr_assert(said(text), "no '%s' in:\n%s", text, report())
#define OMITS(text) cr_assert_not(said(text), "'%s' in:\n%s", text, report())
#define FIXES(command) SAYS("   " command)
