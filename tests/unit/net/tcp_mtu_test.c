/* Path MTU discovery and black holes. */
#include "tests/unit/net/script.h"

#define TOO_BIG 4

SCRIPTED(tcp_mtu);

static void send_two_full_segments(void)
{
	connect_with((struct segment){ .mss = 1460, .permits_sack = true });
	send_and_discard(2920);
}

/* The size of the first segment of a new write, which is then acknowledged. */
static size_t segment_bytes(void)
{
	PEER_SENDS(.flags = ACK, .ack = (int32_t)script.transport->out.back);
	discard_sent();
	app_writes(1460);

	size_t bytes = transmit_and_take().bytes;

	PEER_SENDS(.flags = ACK, .ack = (int32_t)script.transport->out.back);
	return bytes;
}

static void idle_for_seconds(unsigned seconds)
{
	for (; seconds > 0; seconds -= 10) {
		pass_seconds(10);
		PEER_SENDS(.flags = ACK, .ack = (int32_t)script.transport->out.back);
	}
}

Test(tcp_mtu, what_was_too_big_goes_again_at_once_and_is_not_taken_for_congestion)
{
	send_two_full_segments();
	inject(unreachable_frame(TOO_BIG, 1040, 1460));
	cr_assert_eq(transmit(), 3);
	EXPECT(ACK, 0, 0, 1000);
	EXPECT(ACK, 1000, 0, 1000);
	EXPECT(ACK, 2000, 0, 920);
	inject(unreachable_frame(TOO_BIG, 1040, 0));
	cr_assert_eq(transmit(), 0);
	cr_assert_eq(COUNT(TCP_CONGESTIONS), 0);
}

Test(tcp_mtu, an_error_must_quote_a_segment_in_flight_and_lower_the_mtu)
{
	struct frame corrupted;

	send_two_full_segments();
	inject(unreachable_frame(TOO_BIG, 1040, -1));
	inject(unreachable_frame(TOO_BIG, 1040, 2920));
	inject(unreachable_frame(TOO_BIG, 9000, 0));
	/* Corrupt the quoted protocol, each address and each port. */
	for (const char *at = "\x09\x0f\x13\x15\x17"; *at != 0; at++) {
		corrupted = unreachable_frame(TOO_BIG, 1040, 0);
		corrupted.data[TCP_AT + 8 + *at] ^= 0x10;
		set_checksums(&corrupted);
		inject(corrupted);
	}
	cr_assert_eq(COUNT(ICMP_ERRORS_IGNORED), 8);
	cr_assert_eq(segment_bytes(), 1460);
}

Test(tcp_mtu, a_quote_that_is_cut_short_is_ignored)
{
	send_two_full_segments();
	for (uint16_t bytes = 28; bytes < 56; bytes++) {
		struct frame frame = unreachable_frame(TOO_BIG, 1040, 0);

		frame.size = IP_AT + bytes;
		wh_put_be16(frame.data + IP_AT + 2, bytes);
		set_checksums(&frame);
		inject(frame);
	}
	cr_assert_eq(COUNT(ICMP_ERRORS_IGNORED), 28);
}

Test(tcp_mtu, other_errors_are_soft)
{
	send_two_full_segments();
	for (uint8_t code = 0; code < TOO_BIG; code++)
		inject(unreachable_frame(code, 1040, 0));
	cr_assert_str_eq(script.events, "o");
	cr_assert_eq(segment_bytes(), 1460);
}

Test(tcp_mtu, no_mtu_means_the_next_plateau_and_a_tiny_one_the_floor)
{
	send_two_full_segments();
	inject(unreachable_frame(TOO_BIG, 0, 0));
	TRANSMIT_AND_EXPECT(ACK, 0, 0, 1240);
	discard_sent();
	inject(unreachable_frame(TOO_BIG, 1, 0));
	TRANSMIT_AND_EXPECT(ACK, 0, 0, 536);
}

Test(tcp_mtu, a_lowered_mtu_lasts_ten_minutes)
{
	send_two_full_segments();
	inject(unreachable_frame(TOO_BIG, 1040, 0));
	transmit();
	cr_assert_eq(segment_bytes(), 1000);
	idle_for_seconds(590);
	cr_assert_eq(segment_bytes(), 1000);
	idle_for_seconds(10);
	cr_assert_eq(segment_bytes(), 1460);
}

/* Returns the size of the first segment that is small enough. */
static size_t await_segment_within(size_t bytes)
{
	for (int iteration = 0; iteration < 10000; iteration++) {
		pass(MS);
		while (transmit() > 0) {
			struct segment segment = take_segment();

			if (segment.bytes <= bytes)
				return segment.bytes;
		}
	}
	return 0;
}

Test(tcp_mtu, a_black_hole_is_found_step_by_step)
{
	send_two_full_segments();
	cr_assert_eq(await_segment_within(1400), 1240);
	cr_assert_eq(await_segment_within(1200), 536);
}

Test(tcp_mtu, an_outage_costs_small_segments_only_for_a_short_while)
{
	send_two_full_segments();
	await_segment_within(1400);
	cr_assert_eq(segment_bytes(), 1240);
	idle_for_seconds(20);
	cr_assert_eq(segment_bytes(), 1460);
}

Test(tcp_mtu, the_loss_of_a_small_segment_suggests_no_black_hole)
{
	connect_with((struct segment){ .mss = 1460 });
	send_and_discard(500);
	pass_seconds(20);
	cr_assert_eq(COUNT(TCP_BLACK_HOLES), 0);
}

Test(tcp_mtu, an_error_goes_to_the_core_of_its_connection_or_with_rss_to_all)
{
	struct wh_net_interface *interface = &script.config.interface;

	for (interface->core_count = 1; interface->core_count <= 64; interface->core_count++)
		cr_assert_eq(steer(unreachable_frame(TOO_BIG, 1040, 0)),
			     steer(tcp_frame((struct segment){ 0 })));
	interface->device_steers = true;
	cr_assert_eq(steer(unreachable_frame(TOO_BIG, 1040, 0)), WH_NET_EVERY_CORE);
	cr_assert_eq(steer(unreachable_frame(1, 0, 0)), WH_NET_THIS_CORE);
	interface->listen_port++;
	cr_assert_eq(steer(unreachable_frame(TOO_BIG, 1040, 0)),
		     steer(tcp_frame((struct segment){ 0 })));
}
