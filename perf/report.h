/* Adds up what the loads have counted, and prints a line each second and a summary. */
#pragma once

#include <pthread.h>

#include "perf/options.h"

/* Shared by the loads' threads, each of which takes the lock once a second. */
struct wh_report {
	pthread_mutex_t lock;
	const struct wh_perf_options *options;
	unsigned arrived; /* loads that have added to `second` */
	uint64_t seconds;
	double setup_seconds, measured_seconds;
	uint64_t total_consumed;
	struct wh_load_tally second, measured;
};

/* Collects from a load at the end of each second. */
void wh_report_second(struct wh_report *report, struct wh_load *load);

/* Collects from a load that is done. Its last `seconds` count as measured unless they are 0. */
void wh_report_rest(struct wh_report *report, struct wh_load *load, double seconds);

void wh_report_summary(const struct wh_report *report);
