/* The congestion window, pacing and the reordering window. */
#include <math.h>

#include "dataplane/net/cubic.h"
#include "dataplane/net/hystart.h"
#include "tests/unit/net/script.h"

#define RTT_US MS
#define LONG_RTT_US (40 * MS)

SCRIPTED(tcp_congestion);

static int32_t sent;

static uint32_t cwnd(void)
{
	return TRANSPORT_STATS().congestion_window_bytes;
}

static void transmit_all(void)
{
	while (wh_net_pending(script.net))
		transmit();
}

/* Gives the pacer the whole round trip. Retransmission timers do not run. */
static void send_round(int32_t segments, uint64_t rtt_us)
{
	app_writes((size_t)segments * MSS);
	for (uint64_t ms = 0; ms < rtt_us / MS; ms++) {
		script.transport->ops->flush(script.transport);
		transmit_all();
		script.now_us += MS;
	}
	transmit_all();
	discard_sent();
	sent += segments * MSS;
	cr_assert_eq(wh_transport_unsent_bytes(script.transport), 0);
}

static void connect_over(uint64_t rtt_us, uint32_t timestamp)
{
	answer_to_syn((struct segment){ .mss = timestamp != 0 ? MSS + 12 : MSS,
					.permits_sack = true,
					.has_shift = true,
					.shift = 7,
					.timestamp = timestamp });
	script.now_us += rtt_us;
	PEER_SENDS(.flags = ACK);
}

/* The path is too short for pacing. */
static void reach_160_segments_with(uint32_t timestamp)
{
	connect_over(RTT_US, timestamp);
	for (int32_t segments = 10; segments < 160; segments *= 2) {
		send_round(segments, RTT_US);
		PEER_SENDS(.flags = ACK, .ack = sent);
	}
	cr_assert_eq(cwnd(), 160 * MSS);
}

static void reach_160_segments(void)
{
	reach_160_segments_with(0);
}

/* The peer SACKs segments `lost` up to `reported` of the last round trip's 160. */
static void report_loss(int32_t lost, int32_t reported)
{
	int32_t first = sent - 160 * MSS;

	PEER_SENDS(.flags = ACK, .ack = first, .sack_count = 1,
		   .sacks = { { first + lost * MSS, first + reported * MSS } });
}

Test(tcp_congestion, one_loss_cuts_the_window_even_in_slow_start)
{
	reach_160_segments();
	send_round(160, RTT_US);
	report_loss(1, 160);
	cr_assert_eq(transmit(), 1);
	PEER_SENDS(.flags = ACK, .ack = sent);
	cr_assert_eq(cwnd(), 112 * MSS);
}

Test(tcp_congestion, many_losses_in_one_window_cut_it_once)
{
	reach_160_segments();
	send_round(160, RTT_US);

	int32_t first = sent - 160 * MSS;

	for (int32_t seq = first + MSS; seq < sent; seq += 2 * MSS) {
		PEER_SENDS(.flags = ACK, .ack = first, .sack_count = 1,
			   .sacks = { { seq, seq + MSS } });
		transmit();
	}
	PEER_SENDS(.flags = ACK, .ack = sent);
	cr_assert_eq(cwnd(), 112 * MSS);
	cr_assert_eq(COUNT(TCP_CONGESTIONS), 1);
}

Test(tcp_congestion, a_loss_of_what_was_sent_after_the_cut_cuts_again)
{
	reach_160_segments();
	send_round(160, RTT_US);
	report_loss(1, 160);
	send_round(10, RTT_US);
	PEER_SENDS(.flags = ACK, .ack = sent - 10 * MSS, .sack_count = 1,
		   .sacks = { { sent - 9 * MSS, sent } });
	transmit();
	PEER_SENDS(.flags = ACK, .ack = sent);
	cr_assert_eq(cwnd(), 112 * MSS * 7 / 10);
}

Test(tcp_congestion, during_recovery_seven_segments_leave_for_every_ten_that_arrive)
{
	reach_160_segments();
	send_round(160, RTT_US);
	app_writes(200 * MSS);
	for (int32_t arrived = 10; arrived <= 90; arrived += 10) {
		report_loss(1, 1 + arrived);
		cr_assert_eq(transmit(), 7);
		discard_sent();
	}
}

Test(tcp_congestion, a_heavy_loss_is_repaired_no_faster_than_in_slow_start)
{
	reach_160_segments();
	send_round(160, RTT_US);
	for (int32_t reported = 151; reported < 160; reported++) {
		report_loss(150, reported);
		cr_assert_eq(transmit(), 2);
		discard_sent();
	}
}

Test(tcp_congestion, during_recovery_an_ack_without_news_releases_nothing)
{
	reach_160_segments();
	send_round(160, RTT_US);
	report_loss(150, 151);
	transmit_and_discard();
	for (int count = 0; count < 10; count++) {
		report_loss(150, 151);
		cr_assert_eq(transmit(), 0);
	}
}

/* Each flight is acknowledged at once, when the pacer has long let it out. */
static void transfer_over_a_long_path(size_t segments, uint16_t window)
{
	connect_over(LONG_RTT_US, 0);
	app_writes(segments * MSS);
	while (wh_sendq_bytes(&script.transport->out) > 0) {
		pass(2 * LONG_RTT_US);
		discard_sent();
		sent += (int32_t)script.transport->in_flight_bytes;
		PEER_SENDS(.flags = ACK, .ack = sent, .window = window);
	}
}

Test(tcp_congestion, pacing_does_not_grow_a_window_that_the_peer_holds_back)
{
	transfer_over_a_long_path(400, 32 * MSS >> 7);
	cr_assert_leq(cwnd(), 3 * 32 * MSS);
}

Test(tcp_congestion, a_cut_starts_from_the_send_window_if_that_has_shrunk)
{
	transfer_over_a_long_path(1500, 0);
	cr_assert_gt(cwnd(), 400 * MSS);
	/* A trickle keeps the connection from counting as idle. */
	for (int round = 0; round < 200; round++) {
		pass(100 * MS);
		send_round(1, LONG_RTT_US);
		PEER_SENDS(.flags = ACK, .ack = sent);
	}
	send_round(2, LONG_RTT_US);
	PEER_SENDS(.flags = ACK, .ack = sent - 2 * MSS, .sack_count = 1,
		   .sacks = { { sent - MSS, sent } });
	transmit();
	PEER_SENDS(.flags = ACK, .ack = sent);
	cr_assert_eq(cwnd(), 256 * WH_KIB * 7 / 10);
}

Test(tcp_congestion, a_window_that_is_not_filled_does_not_grow)
{
	reach_160_segments();
	send_round(160, RTT_US);
	report_loss(1, 160);
	transmit();
	for (int round = 0; round < 20; round++) {
		PEER_SENDS(.flags = ACK, .ack = sent);
		send_round(100, RTT_US);
	}
	cr_assert_eq(cwnd(), 112 * MSS);
	for (int round = 0; round < 5; round++) {
		PEER_SENDS(.flags = ACK, .ack = sent);
		send_round((int32_t)cwnd() / MSS, RTT_US);
	}
	cr_assert(cwnd() > 114 * MSS && cwnd() < 115 * MSS, "it is %u", cwnd());
}

/* Returns cwnd in segments, `seconds` after a cut at `peak` segments. */
static double cubic_after(uint32_t peak, uint32_t rtt_us, double seconds)
{
	struct wh_cubic cubic = { 0 };
	struct wh_cubic_ack ack = { wh_cubic_cut(&cubic, peak * MSS), MSS, 2 * MSS, rtt_us };

	for (uint64_t now_us = 0; now_us < (uint64_t)(seconds * 1e6); now_us += ack.elapsed_us) {
		ack.elapsed_us = (uint32_t)round((double)rtt_us * ack.bytes / ack.cwnd);
		ack.cwnd = wh_cubic_grow(&cubic, &ack);
	}
	return (double)ack.cwnd / MSS;
}

Test(tcp_congestion, on_a_long_path_the_window_follows_the_cubic_curve)
{
	double k = cbrt(1000 * 0.3 / 0.4);

	for (int seconds = 1; seconds < 25; seconds += 2)
		cr_assert_float_eq(cubic_after(1000, 100 * MS, seconds) /
					   (1000 + 0.4 * pow(seconds - k, 3)),
				   1, 0.01);
}

Test(tcp_congestion, on_a_short_path_the_window_keeps_up_with_reno)
{
	/* It takes 57 round trips to regain the 30 segments, and then gains one in each. */
	cr_assert_float_eq(cubic_after(100, 2 * MS, 0.1), 70 + 50 * 0.529, 1);
	cr_assert_float_eq(cubic_after(100, 2 * MS, 0.2), 100 + 43, 2);
}

Test(tcp_congestion, a_peak_below_the_last_one_lowers_the_plateau)
{
	struct wh_cubic cubic = { 0 };

	wh_cubic_cut(&cubic, 100 * MSS);
	cr_assert_eq(wh_cubic_cut(&cubic, 80 * MSS), 56 * MSS);
	cr_assert_eq(cubic.w_max, 68 * MSS);
}

/* The ACKs on their way back, one for each segment. */
static struct {
	uint64_t at_us;
	int32_t ack;
} acks[4096];
static size_t acks_sent, acks_arrived;

/* Sends for a millisecond, as much as is allowed. */
static void tick(uint64_t rtt_us)
{
	if (wh_transport_unsent_bytes(script.transport) < cwnd())
		app_writes(cwnd());
	for (pass(MS); transmit() > 0; acks_sent++) {
		acks[acks_sent].at_us = script.now_us + rtt_us;
		acks[acks_sent].ack = take_segment().seq + MSS;
	}
	for (; acks_arrived < acks_sent && acks[acks_arrived].at_us <= script.now_us;
	     acks_arrived++)
		PEER_SENDS(.flags = ACK, .ack = acks[acks_arrived].ack);
}

/* Runs until all that is in flight has arrived. Returns how much cwnd grew, as a percentage of the
 * bytes that were acknowledged. */
static size_t growth_at(uint64_t rtt_ms)
{
	size_t before = cwnd(), first = acks_arrived;

	tick(rtt_ms * MS);
	for (size_t end = acks_sent; acks_arrived < end;)
		tick(rtt_ms * MS);
	return 100 * (cwnd() - before) / ((acks_arrived - first) * MSS);
}

/* Returns after the first round that is all conservative slow start. */
static void let_the_rtt_rise(void)
{
	script.config.limits.send_window_bytes = 4 * WH_MIB;
	connect_over(LONG_RTT_US, 0);
	cr_assert_eq(growth_at(40), 100);
	for (int round = 0; growth_at(46) != 25; round++)
		cr_assert_lt(round, 3);
}

Test(tcp_congestion, slow_start_slows_when_the_rtt_rises_and_then_ends)
{
	let_the_rtt_rise();
	cr_assert_eq(growth_at(46), 25);
	cr_assert_eq(growth_at(46), 25);
	growth_at(46);
	growth_at(46);
	cr_assert_leq(growth_at(46), 1);
	cr_assert_eq(COUNT(TCP_CONGESTIONS), 0);
}

Test(tcp_congestion, slow_start_resumes_if_the_rise_was_jitter)
{
	let_the_rtt_rise();
	growth_at(40);
	growth_at(40);
	cr_assert_eq(growth_at(40), 100);
}

Test(tcp_congestion, a_rise_is_seen_after_gigabytes_that_did_not_fill_the_window)
{
	struct wh_hystart hystart = { 0 };
	struct wh_tcp_range later = { 3U << 30, (3U << 30) + 10 * MSS };
	enum wh_hystart_phase phase =
		wh_hystart_sample(&hystart, 40 * MS, (struct wh_tcp_range){ 0, 10 * MSS });

	for (int count = 0; count < 8; count++, later.start += MSS)
		phase = wh_hystart_sample(&hystart, 50 * MS, later);
	cr_assert_eq(phase, WH_HYSTART_CONSERVATIVE);
}

Test(tcp_congestion, on_a_long_path_a_window_is_spread_over_the_round_trip)
{
	connect_over(LONG_RTT_US, 0);
	for (int32_t segments = 10; segments < 80; segments *= 2) {
		send_round(segments, LONG_RTT_US);
		PEER_SENDS(.flags = ACK, .ack = sent);
	}

	/* In slow start the rate is twice cwnd for each RTT. The initial window leaves at once. */
	size_t each_ms = 2 * 80 * MS / TRANSPORT_STATS().rtt_us, count;

	app_writes(80 * MSS);
	count = transmit();
	cr_assert(count > 10 && count <= 12 + each_ms * 5 / 4, "%zu left at once", count);
	while (count < 80 - each_ms) {
		cr_assert_not(wh_net_pending(script.net));
		discard_sent();
		pass(MS);
		cr_assert(transmit() >= each_ms && transmit() <= each_ms + 1, "%zu left",
			  transmit());
		count += transmit();
	}
}

Test(tcp_congestion, a_short_and_clean_path_is_not_paced_and_takes_no_state)
{
	connect_peer();
	send_round(1, 0);
	PEER_SENDS(.flags = ACK, .ack = sent);

	size_t used_bytes = script.heap.used_bytes;

	for (int32_t segments = 10; segments <= 40; segments *= 2) {
		send_round(segments, 0);
		script.now_us += 100;
		PEER_SENDS(.flags = ACK, .ack = sent);
	}
	cr_assert_eq(script.heap.used_bytes, used_bytes);
}

/* Two segments seem lost and are retransmitted. Returns where they start. */
static int32_t retransmit_two(uint32_t timestamp)
{
	reach_160_segments_with(timestamp);
	send_round(160, RTT_US);
	report_loss(2, 160);
	cr_assert_eq(transmit(), 2);
	return sent - 160 * MSS;
}

Test(tcp_congestion, a_cut_is_undone_once_every_retransmission_is_reported_as_a_duplicate)
{
	int32_t first = retransmit_two(0);

	PEER_SENDS(.flags = ACK, .ack = sent, .sack_count = 1, .sacks = { { first, first + MSS } });
	/* This duplicate is not one of the retransmissions. */
	PEER_SENDS(.flags = ACK, .ack = sent, .sack_count = 1, .sacks = { { sent - MSS, sent } });
	cr_assert_eq(cwnd(), 112 * MSS);
	PEER_SENDS(.flags = ACK, .ack = sent, .sack_count = 1,
		   .sacks = { { first + MSS, first + 2 * MSS } });
	cr_assert_eq(cwnd(), 160 * MSS);
	cr_assert_eq(COUNT(TCP_CONGESTIONS_UNDONE), 1);
}

Test(tcp_congestion, a_cut_is_undone_if_the_echo_is_older_than_the_retransmission)
{
	retransmit_two(1);
	PEER_SENDS(.flags = ACK, .ack = sent, .timestamp = 1, .echo = take_segment().timestamp - 1);
	cr_assert_eq(cwnd(), 160 * MSS);
}

Test(tcp_congestion, a_cut_stays_if_the_echo_is_that_of_the_retransmission)
{
	retransmit_two(1);
	PEER_SENDS(.flags = ACK, .ack = sent, .timestamp = 1, .echo = take_segment().timestamp);
	cr_assert_eq(cwnd(), 112 * MSS);
}

Test(tcp_congestion, a_cut_stays_if_only_the_first_of_two_segments_was_late)
{
	int32_t first = retransmit_two(1);
	uint32_t timestamp = take_segment().timestamp;

	PEER_SENDS(.flags = ACK, .ack = first + MSS, .timestamp = 1, .echo = timestamp - 1);
	PEER_SENDS(.flags = ACK, .ack = sent, .timestamp = 1, .echo = timestamp);
	cr_assert_eq(cwnd(), 112 * MSS);
}

Test(tcp_congestion, a_timeout_that_was_only_a_stall_is_undone_and_the_flight_is_not_sent_again)
{
	reach_160_segments_with(1);
	app_writes(100 * MSS);

	uint32_t timestamp = transmit_and_take().timestamp;

	pass(250 * MS);
	cr_assert_eq(cwnd(), MSS);
	discard_sent();
	PEER_SENDS(.flags = ACK, .ack = sent + 2 * MSS, .timestamp = 1, .echo = timestamp);
	cr_assert_geq(cwnd(), 160 * MSS);
	cr_assert_eq(transmit(), 0);
}

Test(tcp_congestion, a_long_flight_with_many_holes_has_only_the_holes_sent_again)
{
	script.config.limits.send_window_bytes = 4 * WH_MIB;
	connect_with((struct segment){
		.mss = MSS, .permits_sack = true, .has_shift = true, .shift = 7 });
	for (int32_t segments = 10; segments < 2000; segments *= 2) {
		send_round(segments, 0);
		PEER_SENDS(.flags = ACK, .ack = sent);
	}

	int32_t first = sent;

	for (int count = 0; count < 2000; count++)
		send_round(1, 0);
	for (int32_t at = 0; at < 2000; at++) {
		int32_t hole = at - at % 50;

		if (at != hole)
			PEER_SENDS(.flags = ACK, .ack = first, .sack_count = 1,
				   .sacks = {
					   { first + (hole + 1) * MSS, first + (at + 1) * MSS } });
		transmit();
	}
	cr_assert_eq(COUNT(TCP_RETRANSMITS), 2000 / 50);
}

Test(tcp_congestion, after_an_idle_period_the_window_starts_again)
{
	reach_160_segments();
	pass(SECONDS);
	app_writes(100 * MSS);
	cr_assert_eq(transmit(), 10);
}

Test(tcp_congestion, a_timeout_leaves_one_segment)
{
	reach_160_segments();
	send_round(160, RTT_US);
	pass(SECONDS);
	cr_assert_eq(cwnd(), MSS);
}

Test(tcp_congestion, acks_for_parts_of_a_segment_earn_no_more_than_one_for_all)
{
	connect_peer();
	send_and_discard(10 * MSS);
	for (int32_t ack = 1; ack <= MSS; ack++)
		PEER_SENDS(.flags = ACK, .ack = ack);
	cr_assert_eq(cwnd(), 11 * MSS);
}

Test(tcp_congestion, the_first_two_duplicate_acks_each_let_a_new_segment_out)
{
	connect_with((struct segment){ .mss = MSS });
	send_and_discard(20 * MSS);
	for (int32_t seq = 10 * MSS; seq < 12 * MSS; seq += MSS) {
		PEER_SENDS(.flags = ACK);
		cr_assert_eq(transmit(), 1);
		EXPECT(ACK, seq, 0, MSS);
	}
}

Test(tcp_congestion, data_and_window_updates_are_not_duplicate_acks)
{
	connect_with((struct segment){ .mss = MSS });
	send_and_discard(8 * MSS);
	for (uint16_t count = 0; count < 4; count++)
		PEER_SENDS(.flags = ACK, .seq = count, .text = "x");
	for (uint16_t count = 0; count < 4; count++)
		PEER_SENDS(.flags = ACK, .seq = 4, .window = 60000 + count);
	transmit();
	cr_assert_eq(COUNT(TCP_RETRANSMITS), 0);
}

Test(tcp_congestion, a_retransmission_is_counted_but_not_timed)
{
	reach_160_segments();
	send_round(1, 0);
	pass(SECONDS);
	PEER_SENDS(.flags = ACK, .ack = sent, .window = 100);

	struct wh_transport_stats stats = TRANSPORT_STATS();

	cr_assert_eq(stats.rtt_us, RTT_US);
	cr_assert_eq(stats.peer_window_bytes, 100 << 7);
	cr_assert(stats.retransmissions > 0 && stats.retransmissions == COUNT(TCP_RETRANSMITS));
}

Test(tcp_congestion, data_that_waited_behind_a_retransmission_is_not_timed)
{
	connect_over(RTT_US, 0);
	send_round(5, 0);
	pass(10 * SECONDS);
	PEER_SENDS(.flags = ACK, .ack = sent);
	cr_assert_eq(TRANSPORT_STATS().rtt_us, RTT_US);
}

/* The ACK echoes the first transmission. */
static void deliver_one_after(uint64_t delay_us, size_t dsack_count)
{
	discard_sent();
	app_writes(MSS);
	sent += MSS;

	uint32_t timestamp = transmit_and_take().timestamp;

	pass(delay_us);
	PEER_SENDS(.flags = ACK, .ack = sent, .timestamp = 1, .echo = timestamp,
		   .sack_count = dsack_count, .sacks = { { sent - MSS, sent } });
}

static void expect_timers_to_follow_within(int rounds)
{
	while (rounds-- > 0)
		deliver_one_after(500 * MS, 0);

	uint64_t retransmissions = COUNT(TCP_RETRANSMITS);

	deliver_one_after(500 * MS, 0);
	cr_assert_eq(COUNT(TCP_RETRANSMITS), retransmissions);
}

Test(tcp_congestion, the_timers_follow_an_rtt_that_has_outgrown_them)
{
	connect_over(RTT_US, 1);
	expect_timers_to_follow_within(10);
}

Test(tcp_congestion, without_timestamps_they_follow_it_by_staying_backed_off)
{
	connect_over(RTT_US, 0);
	expect_timers_to_follow_within(30);
}

Test(tcp_congestion, an_outage_that_lost_only_acks_is_no_round_trip)
{
	connect_over(RTT_US, 1);
	deliver_one_after(10 * SECONDS, 1);
	cr_assert_eq(TRANSPORT_STATS().rtt_us, RTT_US);
}

/* Leaves an RTO of `rtt_us` and 200 ms. */
static void settle_on(uint64_t rtt_us)
{
	connect_over(rtt_us, 0);
	for (int round = 0; round < 10; round++) {
		send_round(1, rtt_us);
		PEER_SENDS(.flags = ACK, .ack = sent);
	}
}

Test(tcp_congestion, on_a_long_path_a_lost_tail_is_repaired_without_a_timeout)
{
	settle_on(150 * MS);
	send_round(4, 0);
	pass(3 * 150 * MS + MS);
	EXPECT(ACK, sent - MSS, 0, MSS);
	PEER_SENDS(.flags = ACK, .ack = sent - 4 * MSS, .sack_count = 1,
		   .sacks = { { sent - MSS, sent } });
	pass(250 * MS);
	cr_assert_eq(COUNT(TCP_RTO_EXPIRIES), 0);
}

Test(tcp_congestion, a_segment_that_is_always_lost_times_out_although_later_ones_arrive)
{
	connect_over(RTT_US, 0);
	send_round(1, 0);
	for (int round = 0; round < 8; round++) {
		send_and_discard(1);
		pass(50 * MS);
		PEER_SENDS(.flags = ACK, .sack_count = 1, .sacks = { { MSS, MSS + round + 1 } });
	}
	cr_assert_eq(COUNT(TCP_RTO_EXPIRIES), 1);
}

Test(tcp_congestion, once_the_path_has_reordered_a_late_segment_is_waited_for)
{
	reach_160_segments();
	send_round(160, RTT_US);
	report_loss(1, 160);
	PEER_SENDS(.flags = ACK, .ack = sent);
	send_round(160, RTT_US);
	report_loss(1, 160);
	cr_assert_eq(transmit(), 0);
	pass(MS);
	EXPECT(ACK, sent - 160 * MSS, 0, MSS);
}

Test(tcp_congestion, a_short_path_that_keeps_reordering_is_given_more_than_a_round_trip)
{
	connect_peer();
	for (int round = 0; round < 5; round++) {
		send_round(2, 0);
		PEER_SENDS(.flags = ACK, .ack = sent - 2 * MSS, .sack_count = 1,
			   .sacks = { { sent - MSS, sent } });
		if (round < 4)
			PEER_SENDS(.flags = ACK, .ack = sent);
	}

	uint64_t recoveries = COUNT(TCP_RECOVERIES);

	cr_assert_eq(recoveries, 2);
	script.now_us += 2 * MS;
	PEER_SENDS(.flags = ACK, .ack = sent - 2 * MSS);
	cr_assert_eq(COUNT(TCP_RECOVERIES), recoveries);
	script.now_us += MS;
	PEER_SENDS(.flags = ACK, .ack = sent - 2 * MSS);
	cr_assert_eq(COUNT(TCP_RECOVERIES), recoveries + 1);
}
