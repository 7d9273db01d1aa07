/* The main thread of a round. It starts the card, leads the data cores through the steps, and
 * records what each step did. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "dataplane/amqp/frame.h"
#include "dataplane/lib/assert.h"
#include "drivers/host/host.h"
#include "perf/qualify/checks.h"
#include "perf/qualify/core.h"

#define POLL_MS 2
#define MONITOR_US (50 * WH_MILLISECOND_US)
#define FAREWELL_US (3 * WH_SECOND_US)

/* Owner: the main thread. There is one in a process, since the driver's log has no context. */
static struct {
	struct wh_findings *findings;
	struct wh_round *round;
	struct wh_stage stage;
	struct wh_stage_core *cores[WH_DPDK_CORES_MAX];
	unsigned core_count;
	struct wh_dpdk_queue_frames queues[WH_DPDK_CORES_MAX];
	uint64_t monitored_us;
} play = { .stage = { .lock = PTHREAD_MUTEX_INITIALIZER } };

static void keep_log(const char *line)
{
	wh_finding_append(play.round->log, "%s\n", line);
}

static void idle(void)
{
	poll(NULL, 0, POLL_MS);
	if (wh_host_now_us() < play.monitored_us + MONITOR_US)
		return;
	wh_dpdk_monitor(play.stage.dpdk, keep_log);
	play.monitored_us = wh_host_now_us();
}

static void name_step(enum wh_step step)
{
	atomic_store_explicit(&play.round->step, step, memory_order_relaxed);
	atomic_store_explicit(&play.stage.step, step, memory_order_release);
}

static unsigned count_greeted(void)
{
	return atomic_load_explicit(&play.stage.greeted, memory_order_relaxed);
}

/* Takes over what the cores have noted, and returns whether the round must end. */
static bool has_failed(enum wh_step step)
{
	struct wh_round *round = play.round;

	round->was_interrupted =
		atomic_load_explicit(&play.findings->is_interrupted, memory_order_relaxed);
	pthread_mutex_lock(&play.stage.lock);
	memcpy(round->failure, play.stage.failure, sizeof(round->failure));
	memcpy(round->peer, play.stage.peer, sizeof(round->peer));
	pthread_mutex_unlock(&play.stage.lock);
	if (round->was_interrupted || round->failure[0] != '\0')
		round->failed_step = step;
	return round->failed_step == step;
}

static bool is_done(enum wh_step step)
{
	if (step == WH_STEP_LINK && !wh_dpdk_is_link_up(play.stage.dpdk))
		return false;
	if (step == WH_STEP_MEET && count_greeted() < wh_stage_connections(&play.stage))
		return false;
	for (unsigned at = 0; at < play.core_count; at++) {
		if (wh_stage_core_totals(play.cores[at], step) == NULL)
			return false;
	}
	return true;
}

static uint64_t meeting_seconds(void)
{
	return play.stage.options->timeout_s * (play.findings->round_count == 1
							? WH_FIRST_MEETING_TIMEOUTS
							: WH_LATER_MEETING_TIMEOUTS);
}

/* In the other steps each core watches the time, because it knows what it is waiting for. */
static void check_time(enum wh_step step, uint64_t elapsed_s)
{
	if (step == WH_STEP_LINK && elapsed_s >= play.stage.options->timeout_s)
		wh_stage_fail(&play.stage, "still down after %" PRIu64 " s", elapsed_s);
	if (step == WH_STEP_MEET && elapsed_s >= meeting_seconds())
		wh_stage_fail(&play.stage, "%u of its %u connections came in %" PRIu64 " s",
			      count_greeted(), wh_stage_connections(&play.stage), elapsed_s);
}

static void keep_counter(void *context, const char *name, uint64_t value)
{
	struct wh_round *round = play.round;
	unsigned *count = context;

	WH_ASSERT(*count < WH_COUNTERS_MAX);
	snprintf(round->counter_names[*count], WH_COUNTER_NAME_BYTES, "%s", name);
	round->steps[round->step].counters[(*count)++] = value;
}

static void record_counters(void)
{
	unsigned count = 0;

	wh_dpdk_stats_report(play.stage.dpdk, keep_counter, &count);
	play.round->counter_count = count;
	play.round->last_recorded = play.round->step;
}

static void record_totals(enum wh_step step)
{
	struct wh_round *round = play.round;
	struct wh_step_totals *sum = &round->steps[step].totals;

	for (unsigned at = 0; at < play.core_count; at++) {
		const struct wh_step_totals *part = wh_stage_core_totals(play.cores[at], step);
		uint64_t frames =
			atomic_exchange_explicit(&play.queues[at].count, 0, memory_order_relaxed);

		sum->connections += part->connections;
		sum->exchanges += part->exchanges;
		sum->sent_bytes += part->sent_bytes;
		sum->received_bytes += part->received_bytes;
		sum->sent_segments += part->sent_segments;
		sum->received_segments += part->received_segments;
		sum->peer_retransmissions += part->peer_retransmissions;
		sum->peer_bad_checksums = WH_MAX(sum->peer_bad_checksums, part->peer_bad_checksums);
		sum->mss = WH_MAX(sum->mss, part->mss);
		sum->is_ipv6 |= part->is_ipv6;
		if (step == WH_STEP_FIRST_TALLY) {
			round->connections_by_core[at] = part->connections;
			round->frames_by_queue[at] = frames;
		}
	}
}

static bool take_step(enum wh_step step)
{
	uint64_t start_us = wh_host_now_us();
	bool done, failed;

	name_step(step);
	if (step == WH_STEP_MEET && play.findings->round_count == 1)
		fprintf(stderr,
			"Waiting up to %" PRIu64 " s for the peer. On another machine, run "
			"'wirehare-perf --qualify --card ADDRESS' with this card's address.\n",
			meeting_seconds());
	/* A core notes a failure before it is done, so the questions are asked in this order. */
	do {
		idle();
		done = is_done(step);
		if (!done)
			check_time(step, (wh_host_now_us() - start_us) / WH_SECOND_US);
		failed = has_failed(step);
	} while (!done && !failed);
	play.round->steps[step].seconds = (double)(wh_host_now_us() - start_us) / WH_SECOND_US;
	record_counters();
	if (!failed)
		record_totals(step);
	return !failed;
}

/* The peer resets its connections when it has heard. */
static void say_farewell(void)
{
	uint64_t turned_off, until_us = wh_host_now_us() + FAREWELL_US;

	play.stage.farewell = (struct wh_qualify_message){
		WH_QUALIFY_FAREWELL,
		.values = { !wh_findings_next_round(play.findings, &turned_off),
			    wh_findings_pass(play.findings) }
	};
	name_step(WH_STEP_FAREWELL);
	while (count_greeted() > 0 && wh_host_now_us() < until_us)
		idle();
}

static bool start_card(void)
{
	struct wh_round *round = play.round;
	struct wh_dpdk_config config = play.stage.options->nic;

	config.port = WH_AMQP_PORT;
	WH_FOR_EACH_BIT(offload, round->turned_off)
		*((bool *)&config + wh_offload_switches[offload].offset) = true;

	struct wh_dpdk *dpdk = wh_dpdk_start(&config, round->failure, sizeof(round->failure));

	if (dpdk == NULL) {
		round->failed_step = WH_STEP_START;
		return false;
	}

	bool has_zero_copy = wh_dpdk_pin(dpdk, wh_qualify_make_pattern(), WH_QUALIFY_PATTERN_BYTES);

	play.stage.dpdk = dpdk;
	round->facts = wh_dpdk_inspect(dpdk);
	round->counts_by_queue = wh_dpdk_count_by_queue(dpdk, play.queues);
	round->in_use = (uint64_t)round->facts.has_rss << WH_OFFLOAD_RSS |
			(uint64_t)round->facts.has_rx_checksum << WH_OFFLOAD_RX_CHECKSUM |
			(uint64_t)round->facts.has_tx_checksum << WH_OFFLOAD_TX_CHECKSUM |
			(uint64_t)round->facts.has_tso << WH_OFFLOAD_TSO |
			(uint64_t)has_zero_copy << WH_OFFLOAD_ZERO_COPY;
	wh_finding_append(round->description, "%s", wh_dpdk_describe(dpdk));
	return true;
}

void wh_round_play(struct wh_findings *findings)
{
	play.findings = findings;
	play.round = &findings->rounds[findings->round_count - 1];
	play.stage.options = findings->options;
	play.core_count = findings->options->nic.core_count;
	if (!start_card())
		return;
	for (unsigned at = 0; at < play.core_count; at++)
		play.cores[at] = wh_stage_core_start(&play.stage, at);
	for (enum wh_step step = WH_STEP_LINK; step < WH_STEP_FAREWELL && take_step(step); step++)
		;
	say_farewell();
	name_step(WH_STEP_STOP);
	for (unsigned at = 0; at < play.core_count; at++)
		wh_stage_core_join(play.cores[at]);
	wh_dpdk_stop(play.stage.dpdk);
}
