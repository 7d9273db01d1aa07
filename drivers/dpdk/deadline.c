/* Ends the process if a PMD does not return. Some wait for a dead device without a time limit, as
 * virtio does on its control queue. The thread that is caught there is the one that would stop the
 * broker, so only a signal is left. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "drivers/dpdk/port.h"

/* An alarm also runs while the process is frozen. So the minute has two halves, and the second
 * starts only when the process has seen the first end. */
#define HALF_S 30

static volatile sig_atomic_t is_late;

static void on_alarm(int number)
{
	static const char line[] =
		"wirehare: exiting, because the card's driver has not returned for a minute\n";

	(void)number;
	if (!is_late) {
		is_late = true;
		alarm(HALF_S);
		return;
	}
	(void)!write(STDERR_FILENO, line, sizeof(line) - 1);
	_exit(EXIT_FAILURE);
}

void wh_dpdk_deadline_init(void)
{
	sigset_t signals;

	signal(SIGALRM, on_alarm);
	sigemptyset(&signals);
	sigaddset(&signals, SIGALRM);
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

void wh_dpdk_deadline_set(void)
{
	is_late = false;
	alarm(HALF_S);
}

void wh_dpdk_deadline_clear(void)
{
	alarm(0);
}
