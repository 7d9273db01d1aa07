/* Frames of every size and layout, and rings and mempools that run out. */
#include "tests/unit/dpdk/fixture.h"

Test(buffer, padding_is_not_delivered_as_data)
{
	fixture_start(&like_ixgbe, (struct wh_dpdk_config){ 0 });
	/* Without timestamps, ACKs and the smallest writes are short enough to be padded. */
	fixture.peer_mss = 1460;
	fixture_exercise(2);
	cr_assert_gt(card.seen.padded, 0);
	fixture_stop();
}

Test(buffer, jumbo_frames_pass_whole)
{
	fixture_start(&like_ena, (struct wh_dpdk_config){ .mtu = 9000 });
	fixture_exercise(2);
	cr_assert_eq(card.seen.scattered, 0);
	cr_assert_eq(fixture_count("rx_errors"), 0);
	fixture_stop();
}

Test(buffer, a_jumbo_frame_may_come_scattered_and_stripped_for_another_core)
{
	struct card_model model = like_ixgbe_vf;

	model.rx_buffer_bytes_max = 2048;
	fixture_start(&model,
		      (struct wh_dpdk_config){ .mtu = 9000, .vlan = 4094, .core_count = 2 });
	fixture_exercise(16);
	cr_assert(card.seen.scattered > 0 && card.seen.stripped > 0);
	cr_assert_eq(fixture_count("drop_too_long"), 0);
	fixture_stop();
}

Test(buffer, a_chain_beyond_the_mtu_is_dropped_and_counted)
{
	static const uint8_t giant[5000] = { 2, 0, 0, 0, 0, 1 };

	fixture_start(&like_ixgbe, (struct wh_dpdk_config){ 0 });
	card.now.mtu = 9000;
	card.now.conf.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_SCATTER;
	card_receive(wh_bytes_of(giant, sizeof(giant)));
	fixture_poll_cores();
	cr_assert_eq(fixture_count("drop_too_long"), 1);
	fixture_stop();
}

Test(buffer, a_vlan_tag_may_stay_in_the_frame)
{
	fixture_start(&like_virtio, (struct wh_dpdk_config){ .vlan = 7 });
	fixture_exercise(2);
	cr_assert(card.seen.stripped == 0 && card.seen.segmented > 0);
	fixture_stop();
}

Test(buffer, a_stripped_tag_of_another_vlan_is_not_taken_for_none)
{
	static const uint8_t tagged[64] = { 2, 0, 0, 0, 0, 1, [12] = 0x81, 0, 0, 7, 0x08, 0 };
	struct card_model model = like_ixgbe;

	model.strips_vlan = true;
	fixture_start(&model, (struct wh_dpdk_config){ 0 });
	card_receive(wh_bytes_of(tagged, sizeof(tagged)));
	fixture_poll_cores();
	cr_assert_eq(fixture_count("drop_not_ours"), 1);
	fixture_stop();
}

Test(buffer, a_lone_frame_is_answered_in_the_same_poll_iteration)
{
	fixture_start(&like_ixgbe, (struct wh_dpdk_config){ 0 });
	fixture_connect(1);
	fixture_send_all(1);
	fixture_poll_peer();
	fixture_poll_cores();
	card_transmit();
	cr_assert_eq(fixture.conns[0].echoed_bytes, 1);
	fixture_stop();
}

static void exercise_short_ring(uint16_t burst_frames, struct wh_dpdk_config config)
{
	struct card_model model = like_i40e;

	model.tx_burst_max = burst_frames;
	fixture_start(&model, config);
	card.tx[0].size = 32;
	fixture_exercise(2);
	cr_assert_gt(card.seen.partial_bursts, 0);
	cr_assert_eq(wh_net_count(fixture.peer.net, WH_NET_TCP_OUT_OF_ORDER), 0);
	fixture_stop();
}

Test(buffer, partial_bursts_and_a_short_ring_lose_and_reorder_nothing)
{
	exercise_short_ring(3, (struct wh_dpdk_config){ .no_tso = true });
}

Test(buffer, nor_do_they_with_tso)
{
	exercise_short_ring(1, (struct wh_dpdk_config){ 0 });
}

Test(buffer, a_retransmission_leaves_alone_what_the_card_still_holds)
{
	fixture_start(&like_i40e, (struct wh_dpdk_config){ 0 });
	fixture.lose_one_in = 30;
	fixture_exercise(2);
	cr_assert_gt(fixture_count("tcp_retransmits"), 0);
	fixture_stop();
}

Test(buffer, pools_cover_the_largest_rings_and_large_buffers_come_back)
{
	struct card_model model = like_i40e;

	model.descriptors.nb_min = CARD_DESCRIPTORS_MAX;
	fixture_start(&model, (struct wh_dpdk_config){ 0 });
	fixture_connect(1);

	/* Use more TSO mbufs than the pool has, so the TX ring must hold and release them all. */
	for (uint64_t mib = 0; card.seen.segmented <= rte_mempool_lookup("large0")->size; mib++) {
		cr_assert_lt(mib, 64);
		fixture_send_all(WH_MIB);
		fixture_await_echoes();
	}
	cr_assert_gt(card.tx[0].queued, CARD_DESCRIPTORS_MAX);
	cr_assert_eq(fixture_count("rx_no_buffer"), 0);
	fixture_stop();
}

Test(buffer, traffic_resumes_after_the_pool_was_empty)
{
	static struct rte_mbuf *taken[4 * CARD_DESCRIPTORS_MAX];
	unsigned count = 0;

	fixture_start(&like_e1000, (struct wh_dpdk_config){ 0 });
	fixture_connect(2);
	while ((taken[count] = rte_pktmbuf_alloc(card.rx[0].pool)) != NULL)
		count++;
	fixture_send_all(100000);
	fixture_run_ms(500);
	cr_assert_gt(fixture_count("rx_no_buffer"), 0);
	rte_pktmbuf_free_bulk(taken, count);
	fixture_await_echoes();
	fixture_stop();
}

Test(buffer, frames_that_find_the_ring_full_are_counted)
{
	static const uint8_t frame[60] = { 2, 0, 0, 0, 0, 1 };

	fixture_start(&like_virtio, (struct wh_dpdk_config){ 0 });
	for (unsigned at = 0; at < 300; at++)
		card_receive(wh_bytes_of(frame, sizeof(frame)));
	cr_assert_eq(fixture_count("rx_missed"), 300 - 256);
	cr_assert_eq(fixture_count("rx_bytes"), 256 * sizeof(frame));
	fixture_stop();
}
