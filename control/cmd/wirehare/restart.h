/* Starts the program again in the same process, which is how a primary becomes a standby. */
#pragma once

#include <stdbool.h>
#include <sys/select.h>

/* What the program was started with. Owner: the main thread. */
struct wh_restart {
	char **arguments;
	fd_set inherited; /* descriptors, which an argument may name as /dev/fd/N */
};

/* Call it before DPDK starts, which edits its arguments and opens descriptors. Logs any failure. */
bool wh_restart_prepare(struct wh_restart *restart, int argc, char **argv);

/* Waits for `delay_s`, and replaces the program with the one that is now installed at its path.
 * Returns true if SIGTERM or SIGINT came first, or false after logging a failure.
 *
 * The caller has blocked those signals. They stay blocked and pending across execve(2), so the new
 * program gets one that comes later. */
bool wh_restart_exec(const struct wh_restart *restart, unsigned delay_s);

void wh_restart_free(struct wh_restart *restart);
