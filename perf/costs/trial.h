/* Times each role of a real broker separately, on two CPUs, under the real load generator.
 *
 *     near CPU:  the load  <-TCP, in memory->  data core 0
 *     far CPU:   control, and data core 1
 *
 * The connections are on data core 0. A role is charged for the polls in which it had work, so
 * neither waiting nor the load's own time counts. No device driver is involved. */
#pragma once

#include "perf/load/load.h"

/* Owner: the caller. */
struct wh_trial {
	struct wh_workload workload;
	bool remote_queue; /* the queue is on data core 1 */
	/* The least time between the control core's polls. A control core that limits the broker
	 * finds many acks at each poll, so its cost for each is fairly timed only in batches. */
	uint64_t control_interval_us;
	unsigned near_cpu, far_cpu;
};

/* Nanoseconds per message. Owner: the caller. */
struct wh_costs {
	double conn_core, queue_core, control;
};

/* Exits if the load fails. */
struct wh_costs wh_trial_run(const struct wh_trial *trial);
