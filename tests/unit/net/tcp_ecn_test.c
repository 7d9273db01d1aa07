/* Explicit congestion notification (RFC 3168). */
#include "tests/unit/net/script.h"

SCRIPTED(tcp_ecn);

static const struct segment ecn_syn = { .flags = ECE | CWR, .mss = MSS, .permits_sack = true };

static uint8_t codepoint_of_data(void)
{
	transmit_and_discard();
	app_writes(1);
	return transmit_and_take().ecn;
}

static uint32_t cwnd(void)
{
	return TRANSPORT_STATS().congestion_window_bytes;
}

Test(tcp_ecn, only_new_data_is_ecn_capable)
{
	connect_with(ecn_syn);
	cr_assert_eq(codepoint_of_data(), ECT0);
	PEER_SENDS(.flags = ACK, .text = "x");
	cr_assert_eq(transmit_and_take().ecn, 0);
	pass(100 * MS);

	struct segment again = take_segment();

	cr_assert(again.bytes == 1 && again.ecn == 0);
}

Test(tcp_ecn, a_peer_that_did_not_ask_gets_none_of_it)
{
	connect_peer();
	cr_assert_eq(codepoint_of_data(), 0);
	PEER_SENDS(.flags = ACK | ECE, .ack = 1, .text = "x", .ecn = CE);
	TRANSMIT_AND_EXPECT(ACK, 1, 1, 0);
	cr_assert_eq(COUNT(TCP_CONGESTIONS), 0);
}

Test(tcp_ecn, it_is_declined_on_a_path_that_garbles_the_codepoint)
{
	cr_assert_eq(answer_to_syn((struct segment){ .flags = ECE | CWR, .ecn = CE }).flags,
		     SYN | ACK);
}

Test(tcp_ecn, a_syn_ack_that_is_sent_again_leaves_it_out)
{
	cr_assert_eq(answer_to_syn(ecn_syn).flags, SYN | ACK | ECE);
	pass(SECONDS);
	EXPECT(SYN | ACK, -1, 0, 0);
	PEER_SENDS(.flags = ACK);
	cr_assert_eq(codepoint_of_data(), 0);
	/* The first may have arrived, and then the peer counts on our echo. */
	PEER_SENDS(.flags = ACK, .text = "x", .ecn = CE);
	TRANSMIT_AND_EXPECT(ACK | ECE, 1, 1, 0);
}

static uint16_t connect_to_peer(void)
{
	start();
	wh_net_connect(script.net, wh_ipv4(PEER_ADDRESS), PEER_PORT, &script);

	struct segment syn = transmit_and_take();

	cr_assert(syn.flags == (SYN | ECE | CWR) && syn.ecn == 0);
	return syn.our_port;
}

Test(tcp_ecn, an_active_open_asks_for_it)
{
	PEER_SENDS(.flags = SYN | ACK | ECE, .seq = -1, .our_port = connect_to_peer());
	cr_assert_eq(codepoint_of_data(), ECT0);
	cr_assert_eq(COUNT(TCP_CONGESTIONS), 0);
}

Test(tcp_ecn, a_peer_that_only_reflects_our_flags_has_not_granted_it)
{
	PEER_SENDS(.flags = SYN | ACK | ECE | CWR, .seq = -1, .our_port = connect_to_peer());
	cr_assert_eq(codepoint_of_data(), 0);
}

Test(tcp_ecn, a_path_that_drops_the_first_syn_gets_a_plain_one)
{
	uint16_t port = connect_to_peer();

	pass(SECONDS);
	EXPECT(SYN, -1, 0, 0);
	PEER_SENDS(.flags = SYN | ACK, .seq = -1, .our_port = port);
	cr_assert_eq(codepoint_of_data(), 0);
}

Test(tcp_ecn, a_mark_is_echoed_until_the_peer_has_cut_its_window)
{
	connect_with(ecn_syn);
	PEER_SENDS(.flags = ACK, .text = "a", .ecn = CE);
	TRANSMIT_AND_EXPECT(ACK | ECE, 0, 1, 0);
	PEER_SENDS(.flags = ACK | CWR, .seq = 1, .text = "b", .ecn = CE);
	TRANSMIT_AND_EXPECT(ACK | ECE, 0, 2, 0);
	PEER_SENDS(.flags = ACK, .seq = 3, .text = "d", .ecn = ECT0);
	TRANSMIT_AND_EXPECT(ACK | ECE, 0, 2, 0);
	discard_sent();
	PEER_SENDS(.flags = ACK | CWR, .seq = 2, .text = "c", .ecn = ECT0);
	TRANSMIT_AND_EXPECT(ACK, 0, 4, 0);
	cr_assert_eq(COUNT(TCP_ECN_MARKS), 2);
}

Test(tcp_ecn, a_mark_outside_the_window_is_ignored)
{
	connect_with(ecn_syn);
	PEER_SENDS(.flags = ACK, .seq = 1000000, .text = "a", .ecn = CE);
	TRANSMIT_AND_EXPECT(ACK, 0, 0, 0);
}

Test(tcp_ecn, echoes_cut_the_window_once_for_each_flight_and_one_segment_says_so)
{
	offer_offloads(16000);
	connect_with(ecn_syn);
	send_and_discard(10 * MSS);
	for (int32_t ack = 2 * MSS; ack <= 10 * MSS; ack += 2 * MSS)
		PEER_SENDS(.flags = ACK | ECE, .ack = ack);
	cr_assert_eq(cwnd(), 7 * MSS);
	app_writes(10 * MSS);
	cr_assert_eq(transmit(), 7);
	EXPECT(ACK | CWR, 10 * MSS, 0, MSS);
	for (int32_t seq = 11 * MSS; seq < 17 * MSS; seq += MSS) {
		struct segment data = take_segment();

		cr_assert(data.seq == seq && data.ecn == ECT0 && !(data.flags & CWR));
	}
	PEER_SENDS(.flags = ACK | ECE, .ack = 17 * MSS);
	cr_assert_eq(cwnd(), 4900);
	cr_assert_eq(COUNT(TCP_ECN_CONGESTIONS), 2);
	cr_assert_eq(COUNT(TCP_RETRANSMITS), 0);
}

Test(tcp_ecn, a_loss_in_the_flight_that_was_marked_is_repaired_without_a_second_cut)
{
	connect_with(ecn_syn);
	send_and_discard(10 * MSS);
	PEER_SENDS(.flags = ACK | ECE, .ack = MSS);
	PEER_SENDS(.flags = ACK | ECE, .ack = MSS, .sack_count = 1,
		   .sacks = { { 2 * MSS, 10 * MSS } });
	TRANSMIT_AND_EXPECT(ACK, MSS, 0, MSS);
	/* The mark stands, although the segment was only late. */
	PEER_SENDS(.flags = ACK, .ack = 10 * MSS, .sack_count = 1, .sacks = { { MSS, 2 * MSS } });
	cr_assert_eq(cwnd(), 7 * MSS);
}

Test(tcp_ecn, a_mark_on_the_ack_that_shows_a_needless_cut_keeps_the_cut)
{
	connect_with(ecn_syn);
	send_and_discard(10 * MSS);
	PEER_SENDS(.flags = ACK, .sack_count = 1, .sacks = { { MSS, 10 * MSS } });
	transmit();
	PEER_SENDS(.flags = ACK | ECE, .ack = 10 * MSS, .sack_count = 1, .sacks = { { 0, MSS } });
	cr_assert_eq(cwnd(), 7 * MSS);
}

/* Acknowledges the flight with `flags`. Returns how many milliseconds pass until the next. */
static unsigned silence_after(uint8_t flags)
{
	static int32_t acked;
	unsigned ms = 0;

	discard_sent();
	acked += (int32_t)script.transport->in_flight_bytes;
	PEER_SENDS(.flags = flags, .ack = acked);
	for (; transmit() == 0; ms++) {
		cr_assert_lt(ms, 1000);
		pass(MS);
	}
	return ms;
}

static void mark_down_to_one_segment(void)
{
	connect_with(ecn_syn);
	send_and_discard(100 * MSS);
	while (cwnd() >= 2 * MSS)
		cr_assert(silence_after(ACK | ECE) == 0 && COUNT(TCP_CONGESTIONS) < 10);
	cr_assert_eq(transmit(), 1);
}

Test(tcp_ecn, marks_at_one_segment_bring_pauses_that_double_up_to_the_rto)
{
	mark_down_to_one_segment();
	for (unsigned ms = 1; ms < 1000; ms *= 2) {
		cr_assert_eq(silence_after(ACK | ECE), WH_MIN(ms, 200));
		cr_assert_eq(transmit(), 1);
		cr_assert(take_segment().flags & CWR);
	}
	cr_assert_eq(cwnd(), MSS);
	cr_assert_eq(COUNT(TCP_RETRANSMITS), 0);
}

Test(tcp_ecn, the_pauses_end_with_the_marks)
{
	mark_down_to_one_segment();
	for (int round = 0; round < 5; round++)
		silence_after(ACK | ECE);
	cr_assert_eq(silence_after(ACK), 0);
	cr_assert_eq(cwnd(), 2 * MSS);
	cr_assert_eq(silence_after(ACK | ECE), 0);
	cr_assert_eq(silence_after(ACK | ECE), 1);
	for (int round = 0; round < 5; round++)
		cr_assert_eq(silence_after(ACK), 0);
	cr_assert_geq(transmit(), 3);
}

Test(tcp_ecn, a_pause_holds_back_no_ack)
{
	mark_down_to_one_segment();
	discard_sent();

	int32_t end = (int32_t)(100 * MSS - wh_transport_unsent_bytes(script.transport));

	PEER_SENDS(.flags = ACK | ECE, .ack = end, .text = "x");
	cr_assert_eq(transmit(), 1);
	EXPECT(ACK, end, 1, 0);
}
