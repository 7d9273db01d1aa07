/* The verdicts of --qualify on what no virtual device can be made to do. */
#include <criterion/criterion.h>
#include <stdio.h>

#include "perf/qualify/checks.h"

static const char *const names[] = {
	"link_speed_mbps",
	"large_frames_sent",
	"zero_copy_frames_sent",
	"rx_missed",
	"rx_no_buffer",
	"drop_ring_full",
	"link_downs",
	"resets",
	"rx_errors",
	"tx_errors",
	"drop_too_long",
	"drop_checksum",
	"drop_malformed",
	"drop_tx_refused",
	"arp_conflicts",
	"ndp_conflicts",
	"tcp_black_holes",
	"tcp_mtu_lowered",
	"tcp_retransmits",
	"tcp_tail_probes",
	"tcp_recoveries",
	"tcp_out_of_order",
};

static struct wh_qualify_options options = { .nic = { .core_count = 1 } };
static struct wh_findings findings = { &options, .round_count = 1 };
static struct wh_round *const first = &findings.rounds[0];

/* A round without a fault, at 1,000 Mbit/s each way. */
static void set_up(void)
{
	first->failed_step = WH_STEP_COUNT;
	first->last_recorded = WH_STEP_FULL_TALLY;
	for (; first->counter_count < WH_COUNT_OF(names); first->counter_count++)
		snprintf(first->counter_names[first->counter_count], WH_COUNTER_NAME_BYTES, "%s",
			 names[first->counter_count]);
	for (enum wh_step step = WH_STEP_SIZES; step < WH_STEP_FULL_TALLY; step++)
		first->steps[step] = (struct wh_step_record){
			{ 1, 1, 125000000, 125000000, 1000, 1000, .mss = 1448 }, 1
		};
	cr_assert(wh_findings_pass(&findings));
}

static void count_from(enum wh_step step, const char *name, uint64_t value)
{
	size_t at = 0;

	while (strcmp(names[at], name) != 0)
		at++;
	for (; step < WH_STEP_COUNT; step++)
		first->steps[step].counters[at] = value;
}

static struct wh_check check(const char *topic)
{
	unsigned number = 0;

	while (strcmp(wh_round_check(&findings, first, number).topic, topic) != 0)
		number++;
	return wh_round_check(&findings, first, number);
}

TestSuite(qualify, .init = set_up);

Test(qualify, offload_that_had_nothing_to_do_fails)
{
	first->in_use = wh_bit(WH_OFFLOAD_TSO) | wh_bit(WH_OFFLOAD_ZERO_COPY);
	count_from(WH_STEP_SIZES, "large_frames_sent", 1);
	cr_assert_eq(check("TSO, zero-copy").verdict, WH_VERDICT_FAILED);
	count_from(WH_STEP_SIZES, "zero_copy_frames_sent", 1);
	cr_assert_eq(check("TSO, zero-copy").verdict, WH_VERDICT_OK);
}

Test(qualify, rate_is_judged_by_the_speed_of_the_link_if_that_is_known)
{
	cr_assert_eq(check("rates").verdict, WH_VERDICT_SKIPPED);
	count_from(WH_STEP_LINK, "link_speed_mbps", 2500);
	cr_assert_eq(check("rates").verdict, WH_VERDICT_OK);
	count_from(WH_STEP_LINK, "link_speed_mbps", 100000);

	struct wh_check rates = check("rates");

	cr_assert_eq(rates.verdict, WH_VERDICT_FAILED);
	cr_assert_not_null(strstr(rates.text, " 2500 Mbit/s are required"));
}

Test(qualify, jumbo_frames_that_the_peer_never_sent_are_not_called_good)
{
	cr_assert_eq(check("sizes").verdict, WH_VERDICT_OK);
	options.nic.mtu = 9000;
	cr_assert_eq(check("sizes").verdict, WH_VERDICT_SKIPPED);
}

Test(qualify, full_frames_are_told_by_the_headers_of_the_family)
{
	first->steps[WH_STEP_SIZES].totals.mss = 1428;
	cr_assert_eq(check("sizes").verdict, WH_VERDICT_SKIPPED);
	first->steps[WH_STEP_SIZES].totals.is_ipv6 = true;
	cr_assert_eq(check("sizes").verdict, WH_VERDICT_OK);
	first->steps[WH_STEP_SIZES].totals.mss = 0;
	cr_assert_not_null(strstr(check("sizes").text, "a guess"));
}

Test(qualify, smaller_frames_that_tcp_fell_back_to_are_not_called_good)
{
	count_from(WH_STEP_SIZES, "tcp_mtu_lowered", 1);
	cr_assert_eq(check("sizes").verdict, WH_VERDICT_SKIPPED);
	count_from(WH_STEP_SIZES, "tcp_black_holes", 1);
	cr_assert_eq(check("sizes").verdict, WH_VERDICT_FAILED);
}

Test(qualify, conflict_of_either_family_fails_though_it_came_before_the_peer)
{
	count_from(WH_STEP_LINK, "link_downs", 1);
	cr_assert_eq(check("errors").verdict, WH_VERDICT_OK);
	count_from(WH_STEP_LINK, "arp_conflicts", 1);
	cr_assert_eq(check("errors").verdict, WH_VERDICT_FAILED);
	count_from(WH_STEP_LINK, "arp_conflicts", 0);
	count_from(WH_STEP_LINK, "ndp_conflicts", 1);
	cr_assert_eq(check("errors").verdict, WH_VERDICT_FAILED);
}

Test(qualify, probes_are_no_loss_but_hide_none)
{
	count_from(WH_STEP_SIZES, "tcp_retransmits", 100);
	count_from(WH_STEP_SIZES, "tcp_tail_probes", 200);
	cr_assert_eq(check("loss").verdict, WH_VERDICT_OK);
	count_from(WH_STEP_SIZES, "tcp_recoveries", 10);
	cr_assert_eq(check("loss").verdict, WH_VERDICT_FAILED);
}

Test(qualify, loss_at_a_full_ring_is_blamed_on_this_machine)
{
	first->steps[WH_STEP_FULL_TALLY].totals.peer_retransmissions = 500;
	count_from(WH_STEP_RECEIVE, "tcp_out_of_order", 900);
	count_from(WH_STEP_RECEIVE, "rx_missed", 500);
	cr_assert_eq(check("loss").verdict, WH_VERDICT_FAILED);
	cr_assert_not_null(strstr(check("loss").advice, "fell behind"));
}

Test(qualify, reset_of_the_card_fails)
{
	count_from(WH_STEP_SEND, "resets", 1);
	cr_assert_eq(check("errors").verdict, WH_VERDICT_FAILED);
}

Test(qualify, crash_while_the_card_is_closed_fails)
{
	first->failed_step = WH_STEP_STOP;
	cr_assert_eq(check("sizes").verdict, WH_VERDICT_OK);
	cr_assert_eq(check("stop").verdict, WH_VERDICT_FAILED);
}
