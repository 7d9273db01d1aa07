/* Checksum offload and TSO. The scripted device checks each request and the resulting frames. */
#include "tests/unit/net/script.h"

SCRIPTED(offload);

Test(offload, the_device_sums_data_but_not_bare_or_padded_frames)
{
	offer_offloads(0);
	connect_peer();
	app_writes(MSS + 1);
	cr_assert_eq(transmit(), 2);
	cr_assert(take_frame()->offloaded);
	cr_assert_not(take_frame()->offloaded);
	PEER_SENDS(.flags = ACK, .text = "a");
	transmit();
	cr_assert_not(take_frame()->offloaded);
}

Test(offload, large_frames_hold_whole_segments_and_the_fin_follows)
{
	offer_offloads(4500);
	connect_with((struct segment){ .mss = MSS + 12, .timestamp = 1 });
	app_writes(9 * MSS + 500);
	app_closes();
	cr_assert_eq(COUNT(LARGE_FRAMES_SENT), 3);
	for (int32_t seq = 0; seq < 9 * MSS; seq += MSS)
		EXPECT(ACK, seq, 0, MSS);
	EXPECT(ACK, 9 * MSS, 0, 500);
	EXPECT(FIN | ACK, 9 * MSS + 500, 0, 0);
}

Test(offload, a_large_frame_fits_the_length_field_of_ipv4)
{
	int32_t acked = 0;

	offer_offloads(80 * WH_KIB);
	connect_peer();
	app_writes(150 * MSS);
	for (int32_t window = 10; window <= 80; window *= 2) {
		while (transmit() < (size_t)window)
			cr_assert(wh_net_pending(script.net));
		for (int32_t left = window; left > 0; left--, acked += MSS)
			EXPECT(ACK, acked, 0, MSS);
		PEER_SENDS(.flags = ACK, .ack = acked);
	}
	cr_assert_eq(COUNT(LARGE_FRAMES_SENT), 5);
}

Test(offload, one_segment_or_a_tiny_mss_is_not_left_to_the_device_to_cut)
{
	offer_offloads(64 * WH_KIB);
	connect_peer();
	send_and_discard(MSS);
	connect_with((struct segment){ .mss = WH_NET_TSO_MSS_MIN - 1, .peer_port = 1 });
	app_writes(1000);
	cr_assert_eq(transmit(), 4);
	cr_assert_eq(COUNT(LARGE_FRAMES_SENT), 0);
}

Test(offload, single_frames_stand_in_when_large_ones_run_out)
{
	offer_offloads(3500);
	connect_peer();
	script.large_room = 1;
	app_writes(8 * MSS);
	cr_assert_eq(transmit(), 8);
	for (int32_t seq = 0; seq < 8 * MSS; seq += MSS)
		EXPECT(ACK, seq, 0, MSS);
	cr_assert_eq(COUNT(LARGE_FRAMES_SENT), 1);
}

Test(offload, only_the_lost_segment_of_a_large_frame_is_sent_again)
{
	offer_offloads(64 * WH_KIB);
	connect_peer();
	send_and_discard(8 * MSS);
	PEER_SENDS(.flags = ACK, .ack = 3 * MSS, .sack_count = 1,
		   .sacks = { { 4 * MSS, 8 * MSS } });
	cr_assert_eq(transmit(), 1);
	EXPECT(ACK, 3 * MSS, 0, MSS);
}
