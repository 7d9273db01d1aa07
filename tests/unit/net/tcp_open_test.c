/* Active and passive open, and the negotiation of options. */
#include <stdlib.h>

#include "tests/unit/net/script.h"

SCRIPTED(tcp_open);

Test(tcp_open, the_options_that_were_offered_are_answered)
{
	start();
	PEER_SENDS(.flags = SYN | ECE | CWR, .seq = -1, .permits_sack = true, .has_shift = true,
		   .timestamp = 77);

	struct segment reply = transmit_and_take();

	cr_assert(reply.flags == (SYN | ACK | ECE) && reply.permits_sack && reply.has_shift);
	cr_assert(reply.mss == 1460 && reply.echo == 77 && reply.window == 0xffff);
	cr_assert_str_eq(script.events, "");
}

Test(tcp_open, a_peer_that_offers_nothing_gets_no_option_and_small_segments)
{
	struct segment reply = answer_to_syn((struct segment){ 0 });

	cr_assert(!reply.permits_sack && !reply.has_shift && reply.timestamp == 0);
	PEER_SENDS(.flags = ACK);
	app_writes(600);
	TRANSMIT_AND_EXPECT(ACK, 0, 0, 536);
}

Test(tcp_open, a_tiny_mss_is_raised)
{
	connect_with((struct segment){ .mss = 1 });
	app_writes(200);
	cr_assert_eq(transmit(), 2);
}

Test(tcp_open, the_third_segment_may_carry_data_and_a_fin)
{
	answer_to_syn((struct segment){ 0 });
	PEER_SENDS(.flags = ACK | FIN, .text = "hi");
	cr_assert_str_eq(script.events, "orf");
}

Test(tcp_open, a_syn_ack_is_repeated_until_the_handshake_is_given_up)
{
	start();
	PEER_SENDS(.flags = SYN, .seq = -1);
	cr_assert_eq(transmit(), 1);
	PEER_SENDS(.flags = SYN, .seq = -1);
	cr_assert_eq(transmit(), 2);
	pass(31 * SECONDS);
	cr_assert_eq(transmit(), 6);
	cr_assert_eq(wh_net_connections(script.net), 0);
	cr_assert_str_eq(script.events, "");
}

Test(tcp_open, the_answer_to_a_repeated_syn_echoes_its_timestamp)
{
	cr_assert_eq(answer_to_syn((struct segment){ .timestamp = 7 }).echo, 7);
	PEER_SENDS(.flags = SYN, .seq = -1, .timestamp = 1007);
	cr_assert_eq(transmit_and_take().echo, 1007);
}

Test(tcp_open, a_wrong_third_segment_is_reset_and_opens_nothing)
{
	answer_to_syn((struct segment){ 0 });
	PEER_SENDS(.flags = ACK, .ack = 5);
	EXPECT(RST, 5, 0, 0);
	cr_assert_str_eq(script.events, "");
}

Test(tcp_open, an_unknown_flow_is_reset_unless_it_sends_a_reset)
{
	start();
	PEER_SENDS(.flags = SYN, .seq = -1, .our_port = 80);
	PEER_SENDS(.flags = ACK, .ack = 9);
	PEER_SENDS(.flags = RST);
	cr_assert_eq(transmit(), 2);
	EXPECT(RST | ACK, -1, 0, 0);
	EXPECT(RST, 9, 0, 0);
}

Test(tcp_open, a_connection_that_the_handler_refuses_is_reset)
{
	script.refuses = true;
	connect_peer();
	cr_assert_eq(COUNT(TCP_RESETS_SENT), 1);
	cr_assert_eq(wh_net_connections(script.net), 0);
}

Test(tcp_open, a_client_gets_in_while_the_half_open_table_is_full)
{
	script.config.limits.half_open = 8;
	start();
	for (uint16_t port = 1; port <= 100; port++)
		PEER_SENDS(.flags = SYN, .peer_port = port);
	cr_assert_eq(wh_net_connections(script.net), 8);
	transmit_and_discard();
	connect_peer();
	cr_assert_str_eq(script.events, "o");
}

Test(tcp_open, beyond_the_limit_connections_are_refused)
{
	script.config.limits.connections = 1;
	connect_peer();
	PEER_SENDS(.flags = SYN, .peer_port = 1);
	cr_assert_eq(take_segment().flags, RST | ACK);
	cr_assert_null(wh_net_connect(script.net, wh_ipv4(PEER_ADDRESS), 80, NULL));
}

Test(tcp_open, the_tcp_peer_outlasts_a_proxy_header)
{
	connect_peer();
	script.transport->peer = (struct wh_endpoint){ { 203, 0, 113, 1 } };

	struct wh_endpoint peer = wh_transport_tcp_peer(script.transport);

	cr_assert_eq(wh_get_be32(peer.address), PEER_ADDRESS);
}

Test(tcp_open, idle_connections_are_small_and_silent)
{
	start();

	size_t before = script.heap.used_bytes;

	for (uint16_t port = 1; port <= 2000; port++)
		connect_with((struct segment){ .peer_port = port });
	cr_assert_lt(script.heap.used_bytes - before, 2000 * 710);
	pass(2 * SECONDS);
	cr_assert_eq(transmit(), 0);
	cr_assert_eq(wh_wheel_run(&script.wheel, script.now_us + 100 * SECONDS), 0);
}

static struct wh_transport *send_syn(void)
{
	start();

	struct wh_transport *transport =
		wh_net_connect(script.net, wh_ipv4(PEER_ADDRESS), PEER_PORT, &script);

	TRANSMIT_AND_EXPECT(SYN | ECE | CWR, -1, 0, 0);
	return transport;
}

Test(tcp_open, connect_opens_the_transport_that_it_returned)
{
	struct wh_transport *transport = send_syn();

	PEER_SENDS(.flags = SYN | ACK, .seq = -1, .our_port = transport->local.port);
	cr_assert_eq(script.transport, transport);
	TRANSMIT_AND_EXPECT(ACK, 0, 0, 0);
}

Test(tcp_open, a_refused_connect_is_broken_but_not_by_a_blind_reset)
{
	struct wh_transport *transport = send_syn();

	PEER_SENDS(.flags = RST | ACK, .ack = 7, .our_port = transport->local.port);
	cr_assert_str_eq(script.events, "");
	PEER_SENDS(.flags = RST | ACK, .our_port = transport->local.port);
	cr_assert_str_eq(script.events, "b");
	transport->ops->close(transport);
	cr_assert_eq(transmit(), 0);
	cr_assert_eq(wh_net_connections(script.net), 0);
}

Test(tcp_open, connect_times_out_even_if_the_device_never_takes_the_syn)
{
	start();
	script.device_room = 0;
	wh_net_connect(script.net, wh_ipv4(PEER_ADDRESS), PEER_PORT, &script);
	pass(31 * SECONDS);
	cr_assert_str_eq(script.events, "b");
}

Test(tcp_open, unknown_options_are_skipped_and_nothing_after_the_end_is_read)
{
	static const uint8_t options[] = { 99, 3, 0, 2, 4, 0x03, 0x21, 0, 3, 3, 7, 0xff };
	struct frame syn = tcp_frame((struct segment){ .flags = SYN, .seq = -1, .timestamp = 1 });

	start();
	memcpy(syn.data + TCP_AT + 20, options, sizeof(options));
	set_checksums(&syn);
	inject(syn);
	cr_assert_not(transmit_and_take().has_shift);
	PEER_SENDS(.flags = ACK);
	app_writes(MSS);
	TRANSMIT_AND_EXPECT(ACK, 0, 0, 0x321);
}

Test(tcp_open, data_on_a_syn_is_left_for_the_peer_to_send_again)
{
	connect_with((struct segment){ .text = "early" });
	cr_assert_str_eq(script.events, "o");
}

Test(tcp_open, the_mss_is_the_lower_of_the_two_less_our_options)
{
	connect_with((struct segment){ .mss = 9000, .timestamp = 1 });
	app_writes(2000);
	TRANSMIT_AND_EXPECT(ACK, 0, 0, 1448);
}

Test(tcp_open, a_window_scale_beyond_14_is_taken_as_14)
{
	connect_with((struct segment){ .has_shift = true, .shift = 200 });
	cr_assert_eq(TRANSPORT_STATS().peer_window_bytes, 0xffff << 14);
}

Test(tcp_open, initial_numbers_follow_the_clock_and_differ_between_flows)
{
	connect_peer();

	uint32_t first = script.our_isn;

	PEER_SENDS(.flags = RST);
	pass(4 * MS);
	connect_peer();
	cr_assert_eq(script.our_isn - first, 1000);
	connect_with((struct segment){ .peer_port = PEER_PORT + 1 });
	cr_assert_gt(abs((int32_t)(script.our_isn - first)), 1 << 20);
}

static struct segment repeat_syn_ack(struct segment syn)
{
	answer_to_syn(syn);
	discard_sent();
	pass(SECONDS);
	return take_segment();
}

Test(tcp_open, after_a_repeated_handshake_the_first_timeout_is_three_seconds)
{
	repeat_syn_ack((struct segment){ 0 });
	PEER_SENDS(.flags = ACK);
	send_and_discard(1);
	pass(3 * SECONDS - MS);
	cr_assert_eq(transmit(), 0);
	pass(MS);
	EXPECT(ACK, 0, 0, 1);
}

Test(tcp_open, a_timestamp_times_a_repeated_handshake)
{
	uint32_t echo = repeat_syn_ack((struct segment){ .timestamp = 1 }).timestamp;

	pass(20 * MS);
	PEER_SENDS(.flags = ACK, .timestamp = 2, .echo = echo);
	cr_assert_eq(TRANSPORT_STATS().rtt_us, 21 * MS);
}
