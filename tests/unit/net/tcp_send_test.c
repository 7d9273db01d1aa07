/* Sending: the peer's window, a busy device, loss recovery and timeouts. */
#include "tests/unit/net/script.h"

SCRIPTED(tcp_send);

Test(tcp_send, small_writes_leave_at_once)
{
	connect_peer();
	send_and_discard(1);
	app_writes(1);
	TRANSMIT_AND_EXPECT(ACK, 1, 0, 1);
	cr_assert_eq(script.transport->in_flight_bytes, 2);
}

Test(tcp_send, slow_start_begins_at_ten_segments_and_doubles)
{
	connect_peer();
	app_writes(50 * MSS);
	cr_assert_eq(transmit(), 10);
	discard_sent();
	PEER_SENDS(.flags = ACK, .ack = 10 * MSS);
	cr_assert_eq(transmit(), 20);
}

Test(tcp_send, the_peers_window_is_scaled_and_respected)
{
	connect_peer();
	PEER_SENDS(.flags = ACK, .window = 2 * MSS >> 4);
	app_writes(5 * MSS);
	cr_assert_eq(transmit(), 2);
}

Test(tcp_send, a_window_smaller_than_a_segment_is_used)
{
	connect_peer();
	PEER_SENDS(.flags = ACK, .window = 1);
	app_writes(MSS);
	TRANSMIT_AND_EXPECT(ACK, 0, 0, 16);
}

Test(tcp_send, a_shrinking_window_holds_back_new_data)
{
	connect_peer();
	send_and_discard(3 * MSS);
	PEER_SENDS(.flags = ACK, .ack = MSS, .window = 1);
	app_writes(MSS);
	cr_assert_eq(transmit(), 0);
}

Test(tcp_send, a_zero_window_is_probed_for_as_long_as_the_peer_answers)
{
	connect_peer();
	PEER_SENDS(.flags = ACK, .zero_window = true);
	app_writes(5);
	for (int round = 0; round < 20; round++) {
		pass_seconds(60);
		EXPECT(ACK, -1, 0, 0);
		discard_sent();
		PEER_SENDS(.flags = ACK, .zero_window = true);
	}
	PEER_SENDS(.flags = ACK);
	TRANSMIT_AND_EXPECT(ACK, 0, 0, 5);
	cr_assert_str_eq(script.events, "o");
}

Test(tcp_send, a_busy_device_delays_and_loses_nothing)
{
	connect_peer();
	script.transport->wants_sent = true;
	script.device_room = 0;
	app_writes(3 * MSS);
	cr_assert_eq(transmit(), 0);
	cr_assert_eq(script.sent_calls, 0);
	for (int32_t seq = 0; seq < 3 * MSS; seq += MSS) {
		cr_assert(wh_net_pending(script.net));
		script.device_room = 1;
		TRANSMIT_AND_EXPECT(ACK, seq, 0, MSS);
	}
	cr_assert_eq(script.sent_calls, 3);
	cr_assert_eq(COUNT(TCP_RETRANSMITS), 0);
}

Test(tcp_send, connections_share_a_slow_device_round_robin)
{
	struct wh_transport *transports[3];

	for (uint16_t at = 0; at < 3; at++) {
		connect_with((struct segment){ .peer_port = at + 1 });
		transports[at] = script.transport;
	}
	for (size_t at = 0; at < 3; at++) {
		script.transport = transports[at];
		app_writes(5 * MSS);
	}
	for (int iteration = 0; iteration < 9; iteration++) {
		script.device_room = 1;
		cr_assert_eq(transmit_and_take().peer_port, iteration % 3 + 1);
	}
}

Test(tcp_send, data_leaves_in_the_order_of_the_flushes_whoever_was_heard_first)
{
	connect_with((struct segment){ .peer_port = 1 });

	struct wh_transport *other = script.transport;

	connect_with((struct segment){ .peer_port = 2 });

	struct wh_transport *heard = script.transport;

	PEER_SENDS(.flags = ACK, .peer_port = 2, .text = "publish");
	script.transport = other;
	app_writes(10);
	script.transport = heard;
	app_writes(10);
	cr_assert_eq(transmit(), 2);
	cr_assert_eq(take_segment().peer_port, 1);
	cr_assert_eq(take_segment().peer_port, 2);
}

Test(tcp_send, only_what_sacks_show_missing_is_sent_again)
{
	connect_peer();
	send_and_discard(6 * MSS);
	PEER_SENDS(.flags = ACK, .ack = MSS, .sack_count = 2,
		   .sacks = { { 4 * MSS, 6 * MSS }, { 2 * MSS, 3 * MSS } });
	cr_assert_eq(transmit(), 2);
	EXPECT(ACK, MSS, 0, MSS);
	EXPECT(ACK, 3 * MSS, 0, MSS);
	cr_assert_eq(COUNT(TCP_RECOVERIES), 1);
}

Test(tcp_send, a_lost_retransmission_is_noticed_without_a_timer)
{
	connect_peer();
	send_and_discard(2 * MSS);
	PEER_SENDS(.flags = ACK, .sack_count = 1, .sacks = { { MSS, 2 * MSS } });
	send_and_discard(MSS);
	PEER_SENDS(.flags = ACK, .sack_count = 1, .sacks = { { MSS, 3 * MSS } });
	cr_assert_eq(transmit(), 1);
	EXPECT(ACK, 0, 0, MSS);
}

Test(tcp_send, a_loss_cuts_the_congestion_window_to_seven_tenths)
{
	connect_peer();
	send_and_discard(10 * MSS);
	PEER_SENDS(.flags = ACK, .sack_count = 1, .sacks = { { MSS, 10 * MSS } });
	transmit_and_discard();
	PEER_SENDS(.flags = ACK, .ack = 10 * MSS);
	app_writes(20 * MSS);
	cr_assert_eq(transmit(), 7);
}

Test(tcp_send, sacks_outside_what_was_sent_are_ignored)
{
	connect_peer();
	send_and_discard(3 * MSS);
	PEER_SENDS(.flags = ACK, .sack_count = 3,
		   .sacks = { { MSS, 4 * MSS }, { 2 * MSS, MSS }, { -MSS, MSS } });
	cr_assert_eq(transmit(), 0);
}

Test(tcp_send, sacks_of_every_other_byte_take_bounded_memory)
{
	connect_peer();
	send_and_discard(10 * MSS);

	size_t before = script.heap.used_bytes;

	for (int32_t seq = 1; seq < 10 * MSS; seq += 2)
		PEER_SENDS(.flags = ACK, .sack_count = 1, .sacks = { { seq, seq + 1 } });
	cr_assert_lt(script.heap.used_bytes - before, 32 * WH_KIB);
	cr_assert_eq(transmit_and_take().seq, 0);
	PEER_SENDS(.flags = ACK, .ack = 10 * MSS);
	discard_sent();
	app_writes(MSS);
	cr_assert_eq(transmit(), 1);
}

Test(tcp_send, without_sack_three_duplicates_and_then_each_partial_ack_resend)
{
	connect_with((struct segment){ .mss = MSS });
	send_and_discard(8 * MSS);
	PEER_SENDS(.flags = ACK);
	PEER_SENDS(.flags = ACK);
	cr_assert_eq(transmit(), 0);
	PEER_SENDS(.flags = ACK);
	cr_assert_eq(transmit(), 1);
	EXPECT(ACK, 0, 0, MSS);
	PEER_SENDS(.flags = ACK, .ack = 2 * MSS);
	TRANSMIT_AND_EXPECT(ACK, 2 * MSS, 0, MSS);
}

Test(tcp_send, a_lost_tail_is_probed_long_before_the_rto)
{
	connect_peer();
	send_and_discard(4 * MSS);
	pass(1 * MS);
	EXPECT(ACK, 3 * MSS, 0, MSS);
	PEER_SENDS(.flags = ACK, .ack = 2 * MSS, .sack_count = 1,
		   .sacks = { { 3 * MSS, 4 * MSS } });
	TRANSMIT_AND_EXPECT(ACK, 2 * MSS, 0, MSS);
}

Test(tcp_send, a_delayed_ack_draws_no_probe_on_a_clean_path)
{
	connect_peer();
	send_and_discard(100);
	pass(45 * MS);
	cr_assert_eq(transmit(), 0);
}

Test(tcp_send, the_rto_doubles_and_is_not_restarted_by_duplicate_acks)
{
	connect_with((struct segment){ .mss = MSS });
	send_and_discard(2 * MSS);
	for (uint64_t rto_us = 200 * MS; rto_us < SECONDS; rto_us *= 2) {
		pass(rto_us - MS);
		PEER_SENDS(.flags = ACK);
		discard_sent();
		pass(MS);
		EXPECT(ACK, 0, 0, MSS);
	}
	cr_assert_eq(COUNT(TCP_RTO_EXPIRIES), 3);
}

Test(tcp_send, a_silent_peer_is_given_up_after_100_seconds)
{
	connect_peer();
	app_writes(5);
	pass(100 * SECONDS);
	cr_assert_str_eq(script.events, "o");
	pass(20 * SECONDS);
	cr_assert_str_eq(script.events, "ob");
}

Test(tcp_send, the_rto_stops_doubling_at_a_minute)
{
	answer_to_syn((struct segment){ .mss = MSS });
	script.now_us += SECONDS / 2;
	PEER_SENDS(.flags = ACK);
	app_writes(5);
	transmit();
	while (COUNT(TCP_RTO_EXPIRIES) < 6)
		pass_seconds(1);
	pass_seconds(59);
	cr_assert_eq(COUNT(TCP_RTO_EXPIRIES), 6);
	pass_seconds(1);
	cr_assert_eq(COUNT(TCP_RTO_EXPIRIES), 7);
}

Test(tcp_send, no_runt_is_sent_while_an_ack_is_awaited)
{
	connect_with((struct segment){ .mss = MSS });
	PEER_SENDS(.flags = ACK, .window = 2 * MSS + 10);
	app_writes(5 * MSS);
	cr_assert_eq(transmit(), 2);
}

Test(tcp_send, what_was_sacked_is_kept_in_case_the_peer_drops_it)
{
	connect_peer();
	send_and_discard(2 * MSS);
	PEER_SENDS(.flags = ACK, .sack_count = 1, .sacks = { { MSS, 2 * MSS } });
	pass(200 * MS);
	discard_sent();
	PEER_SENDS(.flags = ACK, .ack = MSS);
	TRANSMIT_AND_EXPECT(ACK, MSS, 0, MSS);
}

/* The peer has dropped the second segment, and SACKs each copy of a later one that it gets. */
static void expect_resend_after_reneging(int32_t last_sacked)
{
	connect_peer();
	send_and_discard(4 * MSS);
	PEER_SENDS(.flags = ACK, .sack_count = 1, .sacks = { { MSS, last_sacked } });
	PEER_SENDS(.flags = ACK, .ack = MSS);
	discard_sent();
	for (int waited_ms = 0; waited_ms < 1000; waited_ms++) {
		pass(MS);
		while (transmit() > 0) {
			struct segment sent = take_segment();

			if (sent.seq == MSS && sent.bytes > 0)
				return;
			PEER_SENDS(.flags = ACK, .ack = MSS, .sack_count = 1,
				   .sacks = { { sent.seq, sent.seq + (int32_t)sent.bytes } });
		}
	}
	cr_assert_fail("the dropped segment is never sent again");
}

Test(tcp_send, probes_do_not_put_off_the_timeout_after_the_peer_has_dropped_what_it_sacked)
{
	expect_resend_after_reneging(3 * MSS);
}

Test(tcp_send, data_that_is_all_sacked_but_not_acknowledged_is_sent_again)
{
	expect_resend_after_reneging(4 * MSS);
}

Test(tcp_send, a_sack_that_is_repeated_after_a_timeout_is_no_round_trip)
{
	connect_peer();
	send_and_discard(3 * MSS);
	PEER_SENDS(.flags = ACK, .sack_count = 1, .sacks = { { 2 * MSS, 3 * MSS } });

	uint32_t rtt_us = TRANSPORT_STATS().rtt_us;

	pass(250 * MS);
	cr_assert_eq(COUNT(TCP_RTO_EXPIRIES), 1);
	PEER_SENDS(.flags = ACK, .ack = MSS, .sack_count = 1, .sacks = { { 2 * MSS, 3 * MSS } });
	cr_assert_eq(TRANSPORT_STATS().rtt_us, rtt_us);
}

Test(tcp_send, a_loss_is_repaired_across_the_wrap_of_our_numbers)
{
	connect_peer();
	PEER_SENDS(.flags = RST);
	/* An initial sequence number rises by one every 4 microseconds. */
	script.now_us += 4 * (uint64_t)(0U - 2500 - script.our_isn);
	connect_peer();
	cr_assert_eq(script.our_isn, 0U - 2500);
	send_and_discard(6 * MSS);
	PEER_SENDS(.flags = ACK, .ack = MSS, .sack_count = 2,
		   .sacks = { { 4 * MSS, 6 * MSS }, { 2 * MSS, 3 * MSS } });
	cr_assert_eq(transmit(), 2);
	EXPECT(ACK, MSS, 0, MSS);
	EXPECT(ACK, 3 * MSS, 0, MSS);
	PEER_SENDS(.flags = ACK, .ack = 6 * MSS);
	cr_assert_eq(wh_sendq_bytes(&script.transport->out), 0);
}
