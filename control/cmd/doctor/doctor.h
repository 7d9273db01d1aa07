/* wirehare doctor: judges whether the broker can start on this machine, and says what would mend
 * each fault. It changes nothing, and never starts DPDK. */
#pragma once

#include <stdio.h>

#include "control/cmd/wirehare/settings.h"

/* What is examined. Owner: the caller. */
struct wh_doctor_case {
	const struct wh_settings *settings;
	size_t packet_memory_bytes; /* what DPDK will ask for */
	size_t address_space_bytes; /* what the broker will reserve */
	size_t memory_limit_bytes;  /* of the machine, or of the control group */
	int uring_error;            /* 0, or -errno for why io_uring cannot be used */
	const char *root; /* where /sys, /proc, /dev and the rest are: "" for the real ones */
	const char *plugin_directory; /* DPDK's, such as /usr/lib/x86_64-linux-gnu/dpdk/pmds-23.0 */
};

/* Prints the findings and a verdict. Returns whether the broker can start. */
bool wh_doctor_examine(const struct wh_doctor_case *subject, FILE *out);

/* main.c: the command, from its name in argv[0] on. Returns the exit status. */
int wh_doctor_main(int argc, char **argv);
