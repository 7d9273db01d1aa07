#include "perf/report.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

static double quantile_us(const struct wh_load_totals *tally, double fraction)
{
	return (double)wh_histogram_quantile(&tally->latency_ns, fraction) / 1000;
}

static void print_latency(FILE *to, const struct wh_load_totals *tally)
{
	fprintf(to, "latency p50 %.1f, p99 %.1f, p99.9 %.1f, max %.1f us\n",
		quantile_us(tally, 0.5), quantile_us(tally, 0.99), quantile_us(tally, 0.999),
		quantile_us(tally, 1));
}

static void finish_second(struct wh_report *report)
{
	const struct wh_load_totals *second = &report->second;
	FILE *to = report->options->json ? stderr : stdout;
	bool is_warmup = ++report->seconds <= report->options->warmup_seconds;

	fprintf(to,
		"%s %3" PRIu64 " s: published %" PRIu64 ", confirmed %" PRIu64 ", consumed %" PRIu64
		", ",
		is_warmup ? "warm" : "time", report->seconds, second->published, second->confirmed,
		second->consumed);
	print_latency(to, second);
	fflush(to);
	report->total_consumed += second->consumed;
	if (!is_warmup) {
		wh_load_totals_merge(&report->measured, second);
		report->measured_seconds += 1;
	}
	memset(&report->second, 0, sizeof(report->second));
	report->loads_reported = 0;
}

void wh_report_second(struct wh_report *report, struct wh_load *load)
{
	pthread_mutex_lock(&report->lock);
	wh_load_collect(load, &report->second);
	if (++report->loads_reported == report->options->nic.core_count)
		finish_second(report);
	pthread_mutex_unlock(&report->lock);
}

void wh_report_remainder(struct wh_report *report, struct wh_load *load, double seconds)
{
	wh_load_collect(load, &report->second);
	report->total_consumed += report->second.consumed;
	if (seconds > 0) {
		wh_load_totals_merge(&report->measured, &report->second);
		report->measured_seconds = seconds;
	}
	memset(&report->second, 0, sizeof(report->second));
}

static void add_traffic(void *device, const char *name, uint64_t value)
{
	static const char *const wanted[] = { "rx_packets", "rx_bytes", "tx_packets", "tx_bytes" };

	for (size_t at = 0; at < WH_COUNT_OF(wanted); at++) {
		if (strcmp(name, wanted[at]) == 0)
			json_object_set_new(device, name, json_integer((json_int_t)value));
	}
}

void wh_report_summary(const struct wh_report *report, struct wh_dpdk *dpdk)
{
	const struct wh_load_totals *measured = &report->measured;
	double seconds = report->measured_seconds;
	bool consumes = report->options->workload.half != WH_PUBLISHING_HALF;
	uint64_t messages = consumes ? measured->consumed : measured->confirmed;
	uint64_t bytes = consumes ? measured->consumed_bytes : measured->published_bytes;
	double rate = seconds > 0 ? (double)messages / seconds : 0;
	double byte_rate = seconds > 0 ? (double)bytes / seconds : 0;

	if (!report->options->json) {
		printf("%s %.0f messages/s, %.1f MB/s of bodies, over %.2f s\n",
		       consumes ? "consumed" : "confirmed", rate, byte_rate / 1e6, seconds);
		print_latency(stdout, measured);
		if (consumes)
			printf("all %" PRIu64 " messages arrived once and in order\n",
			       report->total_consumed);
		return;
	}

	json_t *summary = json_pack(
		"{sf sf sI sI sf sf s{sf sf sf sf}}", "setup_seconds", report->setup_seconds,
		"seconds", seconds, "consumed", (json_int_t)measured->consumed, "checked",
		(json_int_t)report->total_consumed, "messages_per_second", rate,
		"body_bytes_per_second", byte_rate, "latency_us", "p50", quantile_us(measured, 0.5),
		"p99", quantile_us(measured, 0.99), "p99.9", quantile_us(measured, 0.999), "max",
		quantile_us(measured, 1));

	if (dpdk != NULL) {
		json_t *device = json_object();

		wh_dpdk_stats_report(dpdk, add_traffic, device);
		json_object_set_new(summary, "device", device);
	}
	json_dumpf(summary, stdout, JSON_REAL_PRECISION(10));
	json_decref(summary);
	putchar('\n');
}
