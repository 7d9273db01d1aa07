#include "perf/qualify/checks.h"

#include <inttypes.h>

#include "perf/qualify/sizes.h"

/* With 32 connections for each, a core or queue falls short by chance once in millions of runs. */
#define LEAST_SHARE_OF_MEAN 4

/* One message at a time on each core fills no link. At full load TCP seeks the limit by loss. */
#define LIGHT_LOSS_PERCENT_MAX 0.5
#define FULL_LOSS_PERCENT_MAX 5.0

/* The peer has one thread and the kernel's TCP, so no more is asked of a faster link. */
#define JUDGED_MBITS_MAX 10000
#define LEAST_SHARE_OF_LINK 4

#define DEFAULT_MTU 1500

/* With those of TCP and its timestamps. */
#define IPV4_HEADER_BYTES 52
#define IPV6_HEADER_BYTES 72

/* What a judge works on. Owner: wh_round_check. */
struct hearing {
	const struct wh_qualify_options *options;
	const struct wh_round *round;
	struct wh_check check;
};

#define SAY(hearing, ...) wh_finding_append((hearing)->check.text, __VA_ARGS__)

static uint64_t rise(const struct wh_round *round, enum wh_step from, enum wh_step to,
		     const char *name)
{
	return wh_round_counter(round, to, name) - wh_round_counter(round, from, name);
}

static enum wh_verdict ok_if(bool condition)
{
	return condition ? WH_VERDICT_OK : WH_VERDICT_FAILED;
}

static enum wh_verdict skip(struct hearing *hearing, const char *why)
{
	SAY(hearing, "%s", why);
	return WH_VERDICT_SKIPPED;
}

static enum wh_verdict judge_start(struct hearing *hearing)
{
	SAY(hearing, "%s", hearing->round->description);
	return WH_VERDICT_OK;
}

static enum wh_verdict judge_link(struct hearing *hearing)
{
	uint64_t mbits = wh_round_counter(hearing->round, WH_STEP_LINK, "link_speed_mbps");

	if (mbits > 0)
		SAY(hearing, "up at %" PRIu64 " Mbit/s", mbits);
	else
		SAY(hearing, "up, at a speed that the device does not tell");
	return WH_VERDICT_OK;
}

static enum wh_verdict judge_peer(struct hearing *hearing)
{
	SAY(hearing, "%s", hearing->round->peer);
	return WH_VERDICT_OK;
}

static bool is_even(struct hearing *hearing, const uint64_t *shares, unsigned count)
{
	uint64_t sum = 0, least = UINT64_MAX;

	for (unsigned at = 0; at < count; at++) {
		SAY(hearing, " %" PRIu64, shares[at]);
		sum += shares[at];
		least = WH_MIN(least, shares[at]);
	}
	return least > 0 && least * count * LEAST_SHARE_OF_MEAN >= sum;
}

static enum wh_verdict judge_spread(struct hearing *hearing)
{
	const struct wh_round *round = hearing->round;
	const struct wh_dpdk_facts *facts = &round->facts;
	unsigned cores = hearing->options->nic.core_count;

	if (cores == 1)
		return skip(hearing, "there is one data core; give --cores several");
	SAY(hearing, "connections by data core");

	bool cores_are_even = is_even(hearing, round->connections_by_core, cores);
	const char *unjudged = facts->queue_count == 1            ? "the device has one"
			       : facts->is_pci && !facts->has_rss ? "RSS is off or not offered"
			       : !round->counts_by_queue          ? "DPDK cannot count their frames"
								  : NULL;

	if (unjudged != NULL) {
		SAY(hearing, "; the queues are not checked, as %s", unjudged);
		return cores_are_even ? WH_VERDICT_SKIPPED : WH_VERDICT_FAILED;
	}
	SAY(hearing, "; frames by queue");
	return ok_if(is_even(hearing, round->frames_by_queue, facts->queue_count) &&
		     cores_are_even);
}

/* Where full frames do not get through, TCP goes on with smaller ones, and every body arrives. */
static enum wh_verdict judge_sizes(struct hearing *hearing)
{
	const struct wh_round *round = hearing->round;
	const struct wh_step_totals *totals = &round->steps[WH_STEP_SIZES].totals;
	unsigned mtu = hearing->options->nic.mtu != 0 ? hearing->options->nic.mtu : DEFAULT_MTU;

	if (rise(round, WH_STEP_MEET, WH_STEP_SIZES, "tcp_black_holes") > 0) {
		SAY(hearing, "full frames from the card vanished, until TCP sent smaller ones");
		return WH_VERDICT_FAILED;
	}
	SAY(hearing, "every byte was right in %" PRIu64 " bodies each way, of 0 to %zu bytes",
	    totals->exchanges, WH_QUALIFY_LARGEST_BYTES);
	if (totals->mss == 0)
		return skip(hearing, "; no two segments had the same size, so the MSS is a guess");
	SAY(hearing, ", in segments of %u", totals->mss);
	if (totals->mss + (totals->is_ipv6 ? IPV6_HEADER_BYTES : IPV4_HEADER_BYTES) >= mtu &&
	    rise(round, WH_STEP_MEET, WH_STEP_SIZES, "tcp_mtu_lowered") == 0)
		return WH_VERDICT_OK;
	SAY(hearing, "; frames of %u bytes are not checked, as the peer or the path has a", mtu);
	return skip(hearing, " smaller MTU");
}

static double mbits_of(uint64_t bytes, const struct wh_step_record *step)
{
	return (double)bytes * 8 / 1e6 / step->seconds;
}

static enum wh_verdict judge_rates(struct hearing *hearing)
{
	const struct wh_step_record *steps = hearing->round->steps;
	const struct wh_step_record *trips = &steps[WH_STEP_ROUND_TRIPS];
	double out = mbits_of(steps[WH_STEP_SEND].totals.sent_bytes, &steps[WH_STEP_SEND]);
	double in = mbits_of(steps[WH_STEP_RECEIVE].totals.received_bytes, &steps[WH_STEP_RECEIVE]);
	uint64_t link = wh_round_counter(hearing->round, WH_STEP_LINK, "link_speed_mbps");
	uint64_t least = hearing->options->least_mbits;

	if (least == 0)
		least = WH_MIN(link, JUDGED_MBITS_MAX) / LEAST_SHARE_OF_LINK;
	SAY(hearing, "%.0f Mbit/s out, %.0f in, and %.0f round trips a second on %" PRIu64, out, in,
	    (double)trips->totals.exchanges / trips->seconds, trips->totals.connections);
	if (least == 0)
		return skip(hearing, " connections; without the link's speed or --min-mbits, there "
				     "is nothing to judge that by");
	SAY(hearing, " connections; %" PRIu64 " Mbit/s are required", least);
	return ok_if(WH_MIN(in, out) >= (double)least);
}

/* The worse direction's loss between two tallies. A pause of either machine causes retransmissions
 * too, so our probes do not count, and neither do more of the peer's than we have seen gaps. Not
 * every probe is a retransmission, but every recovery is a loss. */
static double loss_percent(struct hearing *hearing, enum wh_step from, enum wh_step to)
{
	const struct wh_round *round = hearing->round;
	uint64_t sent = 1, received = 1;
	uint64_t resent = rise(round, from, to, "tcp_retransmits");
	uint64_t probes = rise(round, from, to, "tcp_tail_probes");
	uint64_t recoveries = rise(round, from, to, "tcp_recoveries");
	uint64_t lost = WH_MAX(resent - WH_MIN(resent, probes), recoveries);
	uint64_t gaps = rise(round, from, to, "tcp_out_of_order");
	uint64_t peer_resent = round->steps[to].totals.peer_retransmissions -
			       round->steps[from].totals.peer_retransmissions;

	for (enum wh_step step = from; step < to; step++) {
		sent += round->steps[step].totals.sent_segments;
		received += round->steps[step].totals.received_segments;
	}

	double out = 100.0 * (double)lost / (double)sent;
	double in = 100.0 * (double)WH_MIN(peer_resent, gaps) / (double)received;

	SAY(hearing, "%.2f%% out and %.2f%% in", out, in);
	return WH_MAX(out, in);
}

/* Names the counters that have risen since a step, and returns whether there are any. */
static bool list_risen(struct hearing *hearing, enum wh_step since, const char *const *names,
		       const char *lead)
{
	bool any = false;

	for (; *names != NULL; names++) {
		uint64_t count = rise(hearing->round, since, WH_STEP_FULL_TALLY, *names);

		if (count > 0)
			SAY(hearing, "%s%s %" PRIu64, any ? ", " : lead, *names, count);
		any |= count > 0;
	}
	return any;
}

static enum wh_verdict judge_loss(struct hearing *hearing)
{
	static const char *const overruns[] = { "rx_missed", "rx_no_buffer", "drop_ring_full",
						NULL };
	double light = loss_percent(hearing, WH_STEP_FIRST_TALLY, WH_STEP_LIGHT_TALLY);

	SAY(hearing, " at light load (%.1f%% allowed), ", LIGHT_LOSS_PERCENT_MAX);

	double full = loss_percent(hearing, WH_STEP_LIGHT_TALLY, WH_STEP_FULL_TALLY);

	SAY(hearing, " at full load (%.0f%%)", FULL_LOSS_PERCENT_MAX);
	if (list_risen(hearing, WH_STEP_MEET, overruns, "; this machine dropped frames: "))
		hearing->check.advice = "A data core fell behind. Keep other work off its CPU, as "
					"'wirehare doctor' advises, or give --cores more.";
	return ok_if(light <= LIGHT_LOSS_PERCENT_MAX && full <= FULL_LOSS_PERCENT_MAX);
}

/* A link may flap and damage frames while it comes up, so those count only once the peer is there.
 * But another host with this address shows itself at the very start, when that is announced. */
static enum wh_verdict judge_errors(struct hearing *hearing)
{
	static const char *const faults[] = { "resets", "arp_conflicts", "ndp_conflicts", NULL };
	static const char *const errors[] = {
		"link_downs",    "rx_errors",      "tx_errors",       "drop_too_long",
		"drop_checksum", "drop_malformed", "drop_tx_refused", NULL,
	};
	const struct wh_round *round = hearing->round;
	uint32_t before = round->steps[WH_STEP_FIRST_TALLY].totals.peer_bad_checksums;
	uint32_t after = round->steps[WH_STEP_FULL_TALLY].totals.peer_bad_checksums;
	bool any = list_risen(hearing, WH_STEP_START, faults, "");

	any |= list_risen(hearing, WH_STEP_MEET, errors, any ? ", " : "");
	if (!any)
		SAY(hearing, "none in the card's or the stack's counters");
	if (!wh_round_got_past(round, WH_STEP_FULL_TALLY) || before == WH_QUALIFY_UNKNOWN ||
	    after == WH_QUALIFY_UNKNOWN) {
		SAY(hearing, "; the peer's count of bad checksums is unknown");
		return any ? WH_VERDICT_FAILED : WH_VERDICT_SKIPPED;
	}
	SAY(hearing, "; the peer's kernel saw %u bad checksums", after - before);
	return ok_if(!any && after == before);
}

/* The other checks say whether the offloads work. This one says whether they had anything to do. */
static enum wh_verdict judge_use(struct hearing *hearing)
{
	const struct wh_round *round = hearing->round;
	bool has_tso = round->in_use & wh_bit(WH_OFFLOAD_TSO);
	bool has_zero_copy = round->in_use & wh_bit(WH_OFFLOAD_ZERO_COPY);
	uint64_t large = rise(round, WH_STEP_SEGMENT, WH_STEP_SIZES, "large_frames_sent");
	uint64_t lent = rise(round, WH_STEP_SEGMENT, WH_STEP_SIZES, "zero_copy_frames_sent");

	if (!has_tso && !has_zero_copy)
		return skip(hearing, "neither is in use");
	SAY(hearing, "the card segmented %" PRIu64 " frames of those sizes, and read %" PRIu64,
	    large, lent);
	SAY(hearing, " in place");
	return ok_if((large > 0) == has_tso && (lent > 0) == has_zero_copy);
}

static enum wh_verdict judge_stop(struct hearing *hearing)
{
	SAY(hearing, "the driver let go of the card");
	return WH_VERDICT_OK;
}

/* A check is judged once the round has got past its step. A round that fails is the failure of the
 * first check whose step it did not get past. */
static const struct {
	const char *topic;
	enum wh_step step;
	enum wh_verdict (*judge)(struct hearing *hearing);
	const char *advice;
} checks[] = {
	{ "start", WH_STEP_START, judge_start,
	  "Stop any broker on this card, and run 'wirehare doctor' with the same options." },
	{ "link", WH_STEP_LINK, judge_link,
	  "Check the cable, the transceiver and the port of the switch." },
	{ "peer", WH_STEP_MEET, judge_peer,
	  "Start the peer in time, and let it reach port 5672. If rx_packets is 0, check the "
	  "cable and the VLAN on the switch, and otherwise --address, --gateway and --vlan." },
	{ "spread", WH_STEP_FIRST_TALLY, judge_spread,
	  "With --no-rss the cores share the connections, but one of them receives every frame. "
	  "In a virtual machine, give the card a queue for each data core, and RSS." },
	{ "sizes", WH_STEP_LIGHT_TALLY, judge_sizes,
	  "If large frames are lost in every round, lower --mtu to the path's MTU. If bytes change "
	  "in every round, suspect a device on the path, or either machine's memory." },
	{ "TSO, zero-copy", WH_STEP_LIGHT_TALLY, judge_use,
	  "An offload that is on had nothing to do, or the reverse. Please report that." },
	{ "rates", WH_STEP_FULL_TALLY, judge_rates,
	  "Mend any loss first. Check the speed of the peer's link and of the card's PCIe slot, "
	  "and that both machines are idle. For a slower path, give --min-mbits." },
	{ "loss", WH_STEP_FULL_TALLY, judge_loss,
	  "Frames are lost on the way. Read the counters of the switch's ports and of the peer's "
	  "card, and try another cable." },
	{ "errors", WH_STEP_MEET, judge_errors,
	  "If every round has them, check the cable, the switch, the MTU on both sides, and that "
	  "no other host has this address." },
	{ "stop", WH_STEP_STOP, judge_stop, "Please report that, with the output of 'dmesg'." },
};

_Static_assert(WH_COUNT_OF(checks) == WH_CHECK_COUNT, "every check is reported");

static bool is_blamed(const struct wh_round *round, unsigned number)
{
	unsigned first = 0;

	while (wh_round_got_past(round, checks[first].step))
		first++;
	return number == first && !round->was_interrupted;
}

struct wh_check wh_round_check(const struct wh_findings *findings, const struct wh_round *round,
			       unsigned number)
{
	struct hearing hearing = { findings->options,
				   round,
				   { checks[number].topic, .advice = checks[number].advice } };

	if (wh_round_got_past(round, checks[number].step)) {
		hearing.check.verdict = checks[number].judge(&hearing);
	} else if (is_blamed(round, number)) {
		SAY(&hearing, "%s", round->failure);
		hearing.check.verdict = WH_VERDICT_FAILED;
	} else {
		hearing.check.verdict =
			skip(&hearing, round->was_interrupted ? "the run was interrupted"
							      : "the round had failed by then");
	}
	return hearing.check;
}

bool wh_round_passes(const struct wh_findings *findings, const struct wh_round *round)
{
	for (unsigned number = 0; number < WH_CHECK_COUNT; number++) {
		if (wh_round_check(findings, round, number).verdict == WH_VERDICT_FAILED)
			return false;
	}
	return !round->was_interrupted;
}

bool wh_findings_pass(const struct wh_findings *findings)
{
	for (unsigned at = 0; at < findings->round_count; at++) {
		if (!wh_round_passes(findings, &findings->rounds[at]))
			return false;
	}
	return !atomic_load_explicit(&findings->is_interrupted, memory_order_relaxed);
}
