/* Closing, resets, TIME-WAIT and keep-alives. */
#include "tests/unit/net/script.h"

SCRIPTED(tcp_close);

static void reach_time_wait(uint16_t port)
{
	connect_with((struct segment){ .peer_port = port });
	app_closes();
	EXPECT(FIN | ACK, 0, 0, 0);
	PEER_SENDS(.flags = FIN | ACK, .ack = 1, .peer_port = port);
	cr_assert_eq(transmit(), 1);
	EXPECT(ACK, 1, 1, 0);
	cr_assert_eq(wh_net_connections(script.net), 0);
}

Test(tcp_close, data_before_a_reset_is_delivered_first)
{
	connect_peer();
	PEER_SENDS(.flags = ACK, .text = "bye");
	PEER_SENDS(.flags = RST, .seq = 3);
	cr_assert_str_eq(script.events, "orb");
	cr_assert_eq(transmit(), 0);
}

Test(tcp_close, a_broken_transport_stays_valid_and_discards_what_is_flushed)
{
	connect_peer();
	PEER_SENDS(.flags = RST);
	pass(SECONDS);
	app_writes(100);
	cr_assert_eq(transmit(), 0);
	cr_assert_eq(wh_sendq_bytes(&script.transport->out), 0);
	app_closes();
	cr_assert_eq(wh_net_connections(script.net), 0);
}

Test(tcp_close, inexact_resets_and_syns_draw_a_limited_challenge)
{
	connect_peer();
	PEER_SENDS(.flags = RST, .seq = 1 << 24);
	cr_assert_eq(transmit(), 0);
	PEER_SENDS(.flags = RST, .seq = 1);
	cr_assert_eq(transmit(), 1);
	PEER_SENDS(.flags = SYN, .seq = 5);
	cr_assert_eq(transmit(), 1);
	pass(SECONDS);
	PEER_SENDS(.flags = SYN, .seq = 5);
	cr_assert_eq(transmit(), 2);
	EXPECT(ACK, 0, 0, 0);
	cr_assert_str_eq(script.events, "o");
}

Test(tcp_close, a_peer_that_has_finished_can_still_read)
{
	connect_peer();

	PEER_SENDS(.flags = ACK | FIN, .text = "a");
	cr_assert_str_eq(script.events, "orf");
	app_writes(3);
	TRANSMIT_AND_EXPECT(ACK, 0, 2, 3);
	app_closes();
	EXPECT(FIN | ACK, 3, 2, 0);
	PEER_SENDS(.flags = ACK, .seq = 2, .ack = 4);
	transmit();
	cr_assert_eq(wh_net_connections(script.net), 0);
}

Test(tcp_close, broken_may_follow_finished)
{
	connect_peer();
	PEER_SENDS(.flags = ACK | FIN);
	PEER_SENDS(.flags = RST, .seq = 1);
	cr_assert_str_eq(script.events, "ofb");
}

Test(tcp_close, the_fin_waits_behind_data_and_is_retransmitted)
{
	connect_peer();
	app_writes(11 * MSS);
	app_closes();
	for (int32_t seq = 0; seq < 10 * MSS; seq += MSS)
		EXPECT(ACK, seq, 0, MSS);
	PEER_SENDS(.flags = ACK, .ack = 10 * MSS);
	TRANSMIT_AND_EXPECT(FIN | ACK, 10 * MSS, 0, MSS);
	PEER_SENDS(.flags = ACK, .ack = 11 * MSS);
	pass(100 * MS);
	EXPECT(FIN | ACK, 11 * MSS, 0, 0);
}

Test(tcp_close, what_arrives_after_close_is_acknowledged_and_discarded)
{
	connect_peer();
	app_closes();
	discard_sent();
	PEER_SENDS(.flags = ACK, .text = "late");
	TRANSMIT_AND_EXPECT(ACK, 1, 4, 0);
	cr_assert_str_eq(script.events, "o");
}

Test(tcp_close, both_ends_may_close_at_once)
{
	connect_peer();
	app_closes();
	discard_sent();
	PEER_SENDS(.flags = FIN | ACK);
	TRANSMIT_AND_EXPECT(ACK, 1, 1, 0);
	PEER_SENDS(.flags = ACK, .seq = 1, .ack = 1);
	transmit();
	cr_assert_eq(wh_net_connections(script.net), 0);
}

Test(tcp_close, a_peer_that_never_closes_is_reset)
{
	connect_peer();
	app_closes();
	discard_sent();
	PEER_SENDS(.flags = ACK, .ack = 1);
	pass(31 * SECONDS);
	EXPECT(RST | ACK, 1, 0, 0);
	cr_assert_eq(wh_net_connections(script.net), 0);
}

Test(tcp_close, abort_discards_and_resets)
{
	connect_peer();
	app_writes(10);
	script.transport->ops->abort(script.transport);
	cr_assert_eq(transmit(), 1);
	EXPECT(RST | ACK, 0, 0, 0);
}

Test(tcp_close, time_wait_outlasts_a_reset_and_then_expires)
{
	start();

	size_t baseline = script.heap.used_bytes;

	reach_time_wait(PEER_PORT);
	PEER_SENDS(.flags = RST, .seq = 1);
	PEER_SENDS(.flags = FIN | ACK, .ack = 1);
	EXPECT(ACK, 1, 1, 0);
	pass(61 * SECONDS);
	cr_assert_eq(script.heap.used_bytes, baseline);
}

Test(tcp_close, time_wait_admits_only_a_newer_syn)
{
	reach_time_wait(PEER_PORT);
	PEER_SENDS(.flags = SYN, .seq = -1);
	EXPECT(ACK, 1, 1, 0);
	PEER_SENDS(.flags = SYN, .seq = 100);
	TRANSMIT_AND_EXPECT(SYN | ACK, -1, 101, 0);
}

Test(tcp_close, time_wait_makes_way_for_a_peer_that_has_restarted)
{
	reach_time_wait(PEER_PORT);
	PEER_SENDS(.flags = SYN, .seq = -100);
	EXPECT(ACK, 1, 1, 0);
	PEER_SENDS(.flags = RST, .seq = 1);
	PEER_SENDS(.flags = SYN, .seq = -100);
	TRANSMIT_AND_EXPECT(SYN | ACK, -1, -99, 0);
}

Test(tcp_close, the_oldest_time_wait_is_evicted)
{
	script.config.limits.time_wait = 2;
	for (uint16_t port = 1; port <= 3; port++)
		reach_time_wait(port);
	PEER_SENDS(.flags = FIN | ACK, .ack = 1, .peer_port = 1);
	cr_assert_eq(take_segment().flags, RST);
}

/* Skips the ARP requests that accompany the keep-alives. */
static void expect_keep_alives(uint64_t count)
{
	cr_assert_eq(COUNT(TCP_KEEP_ALIVES), count);
	EXPECT(ACK, -1, 0, 0);
	discard_sent();
}

Test(tcp_close, a_quiet_peer_is_kept_for_as_long_as_it_answers_keep_alives)
{
	connect_peer();
	for (uint64_t count = 1; count <= 10; count++) {
		pass_seconds(299);
		cr_assert_eq(COUNT(TCP_KEEP_ALIVES), count - 1);
		pass_seconds(1);
		expect_keep_alives(count);
		PEER_SENDS(.flags = ACK);
	}
	cr_assert_str_eq(script.events, "o");
}

Test(tcp_close, a_peer_that_has_vanished_is_given_up_after_six_keep_alives)
{
	script.config.limits.keep_alive_s = 20;
	connect_peer();
	pass_seconds(79);
	expect_keep_alives(6);
	cr_assert_str_eq(script.events, "o");
	pass_seconds(1);
	cr_assert_str_eq(script.events, "ob");
	EXPECT(RST | ACK, 0, 0, 0);
}

Test(tcp_close, a_keep_alive_that_falls_due_does_not_cut_a_close_short)
{
	connect_peer();
	pass_seconds(299);
	script.transport->ops->close(script.transport);
	pass_seconds(1);
	EXPECT(FIN | ACK, 0, 0, 0);
}
