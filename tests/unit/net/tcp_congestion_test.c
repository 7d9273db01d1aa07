/* The congestion window and the reordering window. */
#include "tests/unit/net/script.h"

#define RTT_US (10 * MS)

SCRIPTED(tcp_congestion);

static int32_t sent;

static uint32_t cwnd(void)
{
	return TRANSPORT_STATS().congestion_window_bytes;
}

static void send_round(int32_t segments, uint64_t rtt_us)
{
	app_writes((size_t)segments * MSS);
	while (wh_net_pending(script.net))
		transmit();
	discard_sent();
	sent += segments * MSS;
	script.now_us += rtt_us;
}

static void reach_160_segments(void)
{
	answer_to_syn((struct segment){
		.mss = MSS, .permits_sack = true, .has_shift = true, .shift = 4 });
	script.now_us += RTT_US;
	PEER_SENDS(.flags = ACK);
	for (int32_t segments = 10; segments < 160; segments *= 2) {
		send_round(segments, RTT_US);
		PEER_SENDS(.flags = ACK, .ack = sent);
	}
	cr_assert_eq(cwnd(), 160 * MSS);
}

/* The peer SACKs segments `lost` up to `reported` of the last round trip's 160. */
static void report_loss(int32_t lost, int32_t reported)
{
	int32_t first = sent - 160 * MSS;

	PEER_SENDS(.flags = ACK, .ack = first, .sack_count = 1,
		   .sacks = { { first + lost * MSS, first + reported * MSS } });
}

Test(tcp_congestion, a_little_loss_without_a_queue_leaves_cwnd_alone)
{
	reach_160_segments();
	send_round(160, RTT_US);
	report_loss(3, 160);
	cr_assert_eq(transmit(), 3);
	cr_assert_eq(cwnd(), 160 * MSS);
}

/* Returns the window as a percentage of what it was before the loss. */
static uint32_t lose_one_after_slow_rounds(int rounds)
{
	reach_160_segments();
	for (int round = 0; round < rounds; round++) {
		send_round(160, 4 * RTT_US);
		PEER_SENDS(.flags = ACK, .ack = sent);
	}
	send_round(160, 4 * RTT_US);

	uint32_t before = cwnd();

	report_loss(1, 160);
	return 100 * cwnd() / before;
}

Test(tcp_congestion, one_loss_behind_a_standing_queue_cuts_the_window)
{
	cr_assert_eq(lose_one_after_slow_rounds(2), 70);
}

Test(tcp_congestion, one_stall_is_no_standing_queue)
{
	cr_assert_eq(lose_one_after_slow_rounds(1), 100);
}

Test(tcp_congestion, what_only_came_late_does_not_add_up_to_heavy_loss)
{
	reach_160_segments();
	for (int round = 0; round < 10; round++) {
		int32_t first = sent;

		send_round(160, RTT_US);
		report_loss(12, 160);
		while (COUNT(TCP_RETRANSMITS) < 12 * (uint64_t)(round + 1))
			pass(MS);
		PEER_SENDS(.flags = ACK, .ack = sent, .sack_count = 1,
			   .sacks = { { first, first + 12 * MSS } });
	}
	cr_assert_eq(COUNT(TCP_CONGESTIONS), 0);
}

Test(tcp_congestion, loss_that_turns_out_heavy_halves_the_window_once)
{
	reach_160_segments();
	send_round(160, RTT_US);

	int32_t first = sent - 160 * MSS;

	for (int32_t seq = first + MSS; seq < sent; seq += 2 * MSS) {
		PEER_SENDS(.flags = ACK, .ack = first, .sack_count = 1,
			   .sacks = { { seq, seq + MSS } });
		cr_assert(seq > first + MSS || cwnd() == 160 * MSS);
	}
	cr_assert_eq(cwnd(), 80 * MSS);
}

Test(tcp_congestion, on_a_clear_path_a_window_that_was_cut_grows_by_a_sixteenth_each_round_trip)
{
	reach_160_segments();
	send_round(160, RTT_US);
	report_loss(16, 160);
	transmit();
	PEER_SENDS(.flags = ACK, .ack = sent);
	cr_assert_eq(cwnd(), 80 * MSS);
	/* Until the next RTT sample the path may be full, so cwnd first grows by one segment. */
	static const uint32_t segments[] = { 81, 86, 91, 97 };

	for (size_t round = 0; round < WH_COUNT_OF(segments); round++) {
		send_round((int32_t)cwnd() / MSS, RTT_US);
		PEER_SENDS(.flags = ACK, .ack = sent);
		cr_assert_eq(cwnd(), segments[round] * MSS, "it is %u", cwnd());
	}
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
	cr_assert_eq(stats.peer_window_bytes, 100 << 4);
	cr_assert(stats.retransmissions > 0 && stats.retransmissions == COUNT(TCP_RETRANSMITS));
}

Test(tcp_congestion, once_the_path_has_reordered_a_late_segment_is_waited_for)
{
	reach_160_segments();
	send_round(160, RTT_US);
	report_loss(1, 160);
	PEER_SENDS(.flags = ACK, .ack = sent);
	send_round(160, RTT_US);
	report_loss(1, 160);
	pass(2 * MS);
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
