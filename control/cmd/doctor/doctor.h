/* wirehare doctor checks whether the broker can start on this machine, and prints the commands that
 * would fix each problem. It changes nothing, and never starts DPDK. */
#pragma once

#include <stdio.h>

#include "control/cmd/config/settings.h"

/* What the checks need besides the machine's files. Owner: the caller. */
struct wh_doctor_input {
	const struct wh_settings *settings;
	size_t packet_memory_bytes; /* what DPDK will ask for */
	size_t address_space_bytes; /* what the broker will reserve */
	size_t memory_limit_bytes;  /* of the machine, or of the control group */
	int uring_error;            /* 0, or -errno for why io_uring cannot be used */
	/* What the drivers say against the secret, and the settings for etcd; NULL for nothing. */
	const char *secret_error, *etcd_error;
	const char *root; /* a prefix for /sys, /proc, /dev and the rest; "" but in tests */
	const char *plugin_directory; /* DPDK's, such as /usr/lib/x86_64-linux-gnu/dpdk/pmds-23.0 */
};

/* Prints the findings and a summary. Returns whether the broker can start. */
bool wh_doctor_run(const struct wh_doctor_input *input, FILE *out);

/* main.c: runs the command, whose name is argv[0]. Returns the exit status. */
int wh_doctor_main(int argc, char **argv);
