#include "control/cmd/wirehare/restart.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "control/cmd/common/log.h"
#include "drivers/host/host.h"

bool wh_restart_prepare(struct wh_restart *restart, int argc, char **argv)
{
	size_t bytes = ((size_t)argc + 1) * sizeof(char *);

	FD_ZERO(&restart->inherited);
	for (int fd = 0; fd < FD_SETSIZE; fd++) {
		if (fcntl(fd, F_GETFD) == 0)
			FD_SET(fd, &restart->inherited);
	}
	for (int at = 0; at < argc; at++)
		bytes += strlen(argv[at]) + 1;
	restart->arguments = calloc(1, bytes);
	if (restart->arguments == NULL) {
		wh_log_at(WH_LOG_CRITICAL, "cannot start: %s", strerror(errno));
		return false;
	}

	char *text = (char *)&restart->arguments[argc + 1];

	for (int at = 0; at < argc; at++) {
		restart->arguments[at] = text;
		text = stpcpy(text, argv[at]) + 1;
	}
	return true;
}

void wh_restart_free(struct wh_restart *restart)
{
	free(restart->arguments);
}

/* DPDK leaves descriptors open, among them vfio's, which would keep the next program from the NIC.
 * They cannot be closed here, because DPDK's own threads still use them. */
static void close_on_exec(const fd_set *inherited)
{
	DIR *directory = opendir("/proc/self/fd");

	if (directory == NULL)
		return;
	for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd > STDERR_FILENO && (fd >= FD_SETSIZE || !FD_ISSET(fd, inherited)))
			fcntl(fd, F_SETFD, FD_CLOEXEC);
	}
	closedir(directory);
}

/* The wait is resumed after EINTR, which can come without any signal handler. */
static bool await_signal(unsigned delay_s)
{
	uint64_t deadline_us = wh_host_now_us() + delay_s * WH_SECOND_US;
	sigset_t signals;
	int caught;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	do {
		uint64_t now_us = wh_host_now_us(),
			 left_us = deadline_us - WH_MIN(now_us, deadline_us);
		struct timespec timeout = { (time_t)(left_us / WH_SECOND_US),
					    (long)(left_us % WH_SECOND_US * 1000) };

		caught = sigtimedwait(&signals, NULL, &timeout);
	} while (caught < 0 && errno == EINTR);
	if (caught > 0)
		wh_log("stopping on SIG%s", sigabbrev_np(caught));
	return caught > 0;
}

bool wh_restart_exec(const struct wh_restart *restart, unsigned delay_s)
{
	/* This is the path that was executed. /proc/self/exe would be the old file after an
	 * upgrade. */
	const char *path =
		(const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */

	if (await_signal(delay_s))
		return true;
	wh_log("starting again, as a standby");
	close_on_exec(&restart->inherited);
	execv(path, restart->arguments);
	wh_log_at(WH_LOG_CRITICAL, "cannot start %s again: %s", path, strerror(errno));
	return false;
}
