/* The options that describe a DPDK port and its CPUs, which wirehare and wirehare-perf share. */
#pragma once

#include "control/cmd/common/command_line.h"
#include "drivers/dpdk/dpdk.h"

/* These take a struct wh_dpdk_config, so that must come first in the program's settings. */
const char *wh_set_nic(void *config, const char *value);
const char *wh_set_address(void *config, const char *value);
const char *wh_set_gateway(void *config, const char *value);
const char *wh_set_port(void *config, const char *value);
const char *wh_set_mtu(void *config, const char *value);
const char *wh_set_vlan(void *config, const char *value);

/* clang-format off */
#define WH_NIC_SWITCH(name, field, help) \
	{ name, NULL, help, NULL, offsetof(struct wh_dpdk_config, field), .key = "nic." #field }

#define WH_NIC_OPTIONS \
	{ "--nic", "DEVICE", "bypass the kernel on this PCI address or DPDK virtual device", \
	  wh_set_nic, .key = "nic.device" }, \
	{ "--address", "A.B.C.D/N", "our address on that device", \
	  wh_set_address, .key = "nic.address" }, \
	{ "--gateway", "A.B.C.D", "the router to other networks", \
	  wh_set_gateway, .key = "nic.gateway" }, \
	{ "--mtu", "N", "the device's MTU (1500)", \
	  wh_set_mtu, .key = "nic.mtu" }, \
	{ "--vlan", "N", "its VLAN (untagged)", \
	  wh_set_vlan, .key = "nic.vlan" }, \
	WH_NIC_SWITCH("--no-rss", no_rss, "steer flows to cores in software"), \
	WH_NIC_SWITCH("--no-rx-checksum", no_rx_checksum, "check checksums in software"), \
	WH_NIC_SWITCH("--no-tx-checksum", no_tx_checksum, "make checksums in software; implies --no-tso"), \
	WH_NIC_SWITCH("--no-tso", no_tso, "cut TCP segments in software")
/* clang-format on */

/* Takes the words after "--", and refuses options that are missing or have no device to go with.
 * For a program without a configuration file; the broker's checks are in settings.c. */
void wh_nic_options_finish(const struct wh_command_line *line, struct wh_dpdk_config *config,
			   int eal_count, char **eal_arguments);

/* Like a setter, for --cores. */
const char *wh_read_cpus(const char *value, unsigned *cpus, unsigned count_max, unsigned *count);
