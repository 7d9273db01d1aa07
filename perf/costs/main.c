/* core-costs NEAR-CPU FAR-CPU [MESSAGES]: measures the CPU time per message on each role, and
 * projects the throughput of machines with more cores. */
#include <stdio.h>
#include <stdlib.h>

#include "control/cmd/common/parse.h"
#include "drivers/host/host.h"
#include "perf/costs/trial.h"

#define RUNS 5
#define CASES WH_COUNT_OF(cases)
#define MESSAGES_DEFAULT 5000000

static const struct {
	const char *title;
	uint64_t queues, body_bytes, prefetch, in_flight, divisor;
	uint64_t control_interval_us;
	bool shuffle;
} cases[] = {
	{ "16 B, acks in order", 1, 16, 1000, 4000, 1 },
	{ "1 KiB, acks in order", 1, 1024, 1000, 1000, 10 },
	{ "16 B, shuffled acks", 1, 16, 1000, 4000, 2, .shuffle = true },
	{ "16 B, 1,000 consumers at prefetch 1", 1000, 16, 1, 2, 20, .control_interval_us = 100 },
};

static int by_total(const void *a, const void *b)
{
	const struct wh_costs *first = a, *second = b;
	double difference =
		first->conn_core + first->queue_core - second->conn_core - second->queue_core;

	return (difference > 0) - (difference < 0);
}

static struct wh_costs median_costs(struct wh_trial trial, bool remote_queue)
{
	struct wh_costs runs[RUNS];

	trial.remote_queue = remote_queue;
	for (int run = 0; run < RUNS; run++)
		runs[run] = wh_trial_run(&trial);
	qsort(runs, RUNS, sizeof(runs[0]), by_total);
	return runs[RUNS / 2];
}

/* One core is the control core. With connections and queues spread evenly over N data cores, one
 * queue in N is on the same core as its connections. */
static void project(struct wh_costs local, struct wh_costs remote, unsigned cores)
{
	double data_cores = cores - 1;
	double data_ns =
		(local.conn_core + (data_cores - 1) * (remote.conn_core + remote.queue_core)) /
		data_cores;
	double by_data = 1e3 * data_cores / data_ns, by_control = 1e3 / remote.control;

	printf(" %.1fM/s%s |", WH_MIN(by_data, by_control),
	       by_control < by_data ? " (control)" : "");
}

int main(int argc, char **argv)
{
	uint64_t near, far, messages = MESSAGES_DEFAULT;
	struct wh_costs local[CASES], remote[CASES];

	if (argc < 3 || argc > 4 || !wh_parse_number(argv[1], 0, UINT16_MAX, &near) ||
	    !wh_parse_number(argv[2], 0, UINT16_MAX, &far) ||
	    (argc == 4 && !wh_parse_number(argv[3], 100, UINT32_MAX, &messages)) ||
	    !wh_host_cpu_usable((unsigned)near) || !wh_host_cpu_usable((unsigned)far)) {
		fputs("Usage: core-costs NEAR-CPU FAR-CPU [MESSAGES]\n", stderr);
		return 2;
	}
	puts("\nNanoseconds for each message, with TCP and without a driver\n\n"
	     "| Load | Data core, queue local | Connections' core + queue's core | Control |\n"
	     "| --- | --- | --- | --- |");
	for (size_t at = 0; at < CASES; at++) {
		struct wh_trial trial = {
			.workload = {
				.user = "guest", .password = "guest", .virtual_host = "/",
				.queue_prefix = "perf0000",
				.producers = cases[at].queues, .consumers = cases[at].queues, .queues = cases[at].queues,
				.body_bytes = cases[at].body_bytes,
				.confirm_window = cases[at].in_flight,
				.in_flight = cases[at].in_flight,
				.messages = WH_MAX(messages / cases[at].divisor / cases[at].queues, 1),
				.prefetch = cases[at].prefetch,
				.ack_every = 1,
				.timeout_s = 60,
				.shuffle_acks = cases[at].shuffle,
			},
			.control_interval_us = cases[at].control_interval_us,
			.near_cpu = (unsigned)near,
			.far_cpu = (unsigned)far,
		};

		local[at] = median_costs(trial, false);
		remote[at] = median_costs(trial, true);
		printf("| %s | %.0f | %.0f + %.0f | %.1f |\n", cases[at].title, local[at].conn_core,
		       remote[at].conn_core, remote[at].queue_core, local[at].control);
	}
	puts("\nA projection, not a measurement\n\n| Load | 4 cores | 8 cores | 16 cores |\n| --- "
	     "| --- | --- | --- |");
	for (size_t at = 0; at < CASES; at++) {
		printf("| %s |", cases[at].title);
		for (unsigned cores = 4; cores <= 16; cores *= 2)
			project(local[at], remote[at], cores);
		putchar('\n');
	}
	return 0;
}
