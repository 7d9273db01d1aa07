/* Adds up what the loads have counted, and prints a line each second and a summary. */
#pragma once

#include <pthread.h>

#include "perf/options.h"

/* Shared by the loads' threads, each of which takes the lock once a second. */
struct wh_report {
	pthread_mutex_t lock;
	const struct wh_perf_options *options;
	unsigned loads_reported; /* how many have added their counts to `second` */
	uint64_t seconds;
	double setup_seconds, measured_seconds;
	uint64_t total_consumed;
	struct wh_load_totals second, measured;
};

/* Collects a load's counts at the end of a second. The last load to do so prints the line. */
void wh_report_second(struct wh_report *report, struct wh_load *load);

/* Collects the last counts of a finished load. If `seconds` is above 0, they count as measured, and
 * `seconds` is the length of the whole measurement. */
void wh_report_remainder(struct wh_report *report, struct wh_load *load, double seconds);

/* `dpdk` is NULL on kernel sockets. Otherwise its cores must have detached. */
void wh_report_summary(const struct wh_report *report, struct wh_dpdk *dpdk);
