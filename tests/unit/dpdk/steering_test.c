/* Every frame reaches the core that owns its connection, whatever the card does about RSS. */
#include "drivers/dpdk/capture.h"
#include "tests/unit/dpdk/fixture.h"

/* Steering uses a random secret. This many leave one of three cores empty once in 10^10 runs. */
#define CONNECTIONS 60

static void assert_spread(const char *steering)
{
	assert_has(wh_dpdk_describe(fixture.dpdk), steering);
	for (unsigned core = 0; core < fixture.config.core_count; core++)
		cr_assert_gt(fixture.cores[core].accepted, 0, "core %u has no connection", core);
	cr_assert_eq(fixture_count("tcp_resets_sent"), 0);
}

static void assert_rss_steers(const struct card_model *model)
{
	fixture_start(model, (struct wh_dpdk_config){ .core_count = 3 });
	fixture_exercise(CONNECTIONS);
	assert_spread("3 queues, RSS");
	/* No frame was redirected, except for ARP, which the first queue shares with all cores. */
	for (unsigned core = 1; core < 3; core++) {
		uint64_t fed = wh_net_count(fixture.cores[core].net, WH_NET_FRAMES_RECEIVED);

		cr_assert_leq(fed, card.seen.received[core] + 4);
	}
	fixture_stop();
}

Test(steering, rss_steers_with_a_key_of_40_bytes)
{
	assert_rss_steers(&like_ixgbe);
}

Test(steering, rss_steers_with_a_key_of_52_bytes)
{
	assert_rss_steers(&like_i40e);
}

Test(steering, rss_steers_with_a_table_of_less_than_one_group)
{
	assert_rss_steers(&like_mlx5);
}

Test(steering, neighbouring_ports_rotate_through_the_queues)
{
	uint8_t frame[60] = { 2, 0, 0, 0, 0, 1, [12] = 0x08, 0, 0x45, [17] = 40, [23] = 6 };

	fixture_start(&like_ixgbe, (struct wh_dpdk_config){ .core_count = 4, .no_tso = true });
	for (unsigned step = 1; step <= 2; step++) {
		for (unsigned at = 0; at < 4; at++) {
			wh_put_be16(frame + 34, (uint16_t)(40000 + at * step));
			card_receive(wh_bytes_of(frame, sizeof(frame)));
		}
		for (unsigned queue = 0; queue < 4; queue++)
			cr_assert_eq(card.seen.received[queue], step);
	}
	fixture_stop();
}

static void assert_software_steers(const struct card_model *model, struct wh_dpdk_config config)
{
	fixture_start(model, config);
	fixture_exercise(CONNECTIONS);
	assert_spread("software steering");
	fixture_stop();
}

Test(steering, software_steers_if_the_table_is_out_of_reach)
{
	struct card_model model = like_ixgbe;

	model.table_entries = 0;
	assert_software_steers(&model, (struct wh_dpdk_config){ .core_count = 2 });
	cr_assert_gt(card.seen.received[1], 0, "RSS should still spread the load");
}

Test(steering, software_steers_if_the_card_hashes_only_addresses)
{
	struct card_model model = like_ixgbe;

	model.rss_fields = RTE_ETH_RSS_IPV4;
	assert_software_steers(&model, (struct wh_dpdk_config){ .core_count = 2 });
}

Test(steering, software_follows_flows_that_change_queues_without_rss)
{
	assert_software_steers(&like_virtio, (struct wh_dpdk_config){ .core_count = 3 });
}

Test(steering, cores_without_a_queue_send_through_others)
{
	assert_software_steers(&like_ixgbe_vf, (struct wh_dpdk_config){ .core_count = 3 });
	cr_assert_gt(card.seen.segmented, 0);
}

Test(steering, rss_can_be_switched_off)
{
	assert_software_steers(&like_ixgbe,
			       (struct wh_dpdk_config){ .core_count = 2, .no_rss = true });
	cr_assert_eq(card.now.conf.rxmode.mq_mode, RTE_ETH_MQ_RX_NONE);
}

Test(steering, a_connection_that_we_open_works_wherever_rss_puts_it)
{
	fixture_start(&like_i40e, (struct wh_dpdk_config){ .core_count = 3 });
	for (unsigned at = 0; at < 24; at++)
		fixture_open(&fixture.cores[at % 3], FIXTURE_PORT);
	fixture_await_echoes();
	fixture_send_all(50000);
	fixture_await_echoes();
	cr_assert_eq(fixture.peer.accepted, 24);
	fixture_stop();
}

Test(steering, a_stalled_core_does_not_starve_the_one_that_feeds_it)
{
	uint8_t broadcast[60] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, [12] = 0x08, 0x06 };

	fixture_start(&like_e1000, (struct wh_dpdk_config){ .core_count = 2 });
	fixture.cores[1].is_stalled = true;
	for (unsigned at = 0; at < 8000; at++) {
		card_receive(wh_bytes_of(broadcast, sizeof(broadcast)));
		fixture_poll_cores();
	}
	cr_assert_eq(fixture_count("drop_ring_full"), 8000 - 1023);
	cr_assert(wh_dpdk_pending(fixture.cores[1].core));
	fixture_send(fixture_open(&fixture.cores[0], FIXTURE_PORT), 2 * WH_MIB);
	fixture_await_echoes();
	cr_assert_eq(fixture_count("rx_no_buffer"), 0);
	fixture.cores[1].is_stalled = false;
	fixture_stop();
}

Test(steering, the_capture_rings_hold_each_frame_once)
{
	uint64_t captured[2] = { 0 };

	fixture_start(&like_e1000, (struct wh_dpdk_config){ .core_count = 3 });
	cr_assert_null(wh_dpdk_capture_ring(fixture.dpdk, 3));
	for (unsigned core = 0; core < 3; core++)
		wh_capture_ring_start(wh_dpdk_capture_ring(fixture.dpdk, core),
				      (struct wh_capture_filter){ 0 });
	fixture_connect(12);
	fixture_send_all(10000);
	fixture_await_echoes();
	fixture_run_ms(10);
	for (unsigned core = 0; core < 3; core++) {
		struct wh_capture_ring *ring = wh_dpdk_capture_ring(fixture.dpdk, core);

		for (struct wh_capture_frame frame; wh_capture_ring_peek(ring, &frame);
		     wh_capture_ring_pop(ring))
			captured[frame.is_outgoing]++;
	}
	cr_assert_eq(captured[false], fixture_count("rx_packets"));
	cr_assert_eq(captured[true], fixture_count("tx_packets"));
	fixture_stop();
}
