/* IPv6 on the mock card: its multicast filter, RSS and offloads. */
#include "tests/unit/dpdk/fixture.h"

static void start(const struct card_model *model, struct wh_dpdk_config config)
{
	fixture.has_ipv6 = true;
	fixture_start(model, config);
}

static void finish(void)
{
	cr_assert_eq(fixture_count("drop_checksum") + fixture_count("drop_tx_refused") +
			     fixture_count("tcp_resets_sent"),
		     0);
	fixture_stop();
}

static void assert_offloads(const struct card_model *model, struct wh_dpdk_config config)
{
	start(model, config);
	fixture_exercise(1);
	cr_assert(fixture.conns[0].transport->peer.is_ipv6);
	cr_assert(card.seen.summed > 0 && card.seen.segmented > 0);
	finish();
}

Test(ipv6, the_card_sums_and_segments)
{
	assert_offloads(&like_i40e, (struct wh_dpdk_config){ .vlan = 7 });
}

Test(ipv6, a_driver_that_prepares_nothing_still_gets_the_pseudo_header_sum)
{
	assert_offloads(&like_mlx5, (struct wh_dpdk_config){ 0 });
}

Test(ipv6, a_card_that_sums_only_ipv4_is_asked_only_for_that_at_the_mtu_of_aws)
{
	struct card_model model = like_ena;

	model.sums_only_ipv4 = true;
	model.group_list_error = model.all_groups_error = -ENOTSUP;
	start(&model, (struct wh_dpdk_config){ .mtu = 9001 });
	fixture_exercise(2);
	cr_assert_eq(fixture_logged("refuses to offload IPv6"), 1);
	cr_assert(card.seen.summed > 0 && card.seen.largest_frame_bytes >= 9001 + 14);
	cr_assert_eq(fixture_count("rx_errors") + fixture_count("drop_too_long"), 0);
	finish();
}

static void assert_spread(const struct card_model *model, const char *steering)
{
	unsigned accepted[2] = { 0 };

	start(model, (struct wh_dpdk_config){ .core_count = 2, .no_tso = true });
	assert_has(wh_dpdk_describe(fixture.dpdk), steering);
	fixture_connect(60);
	fixture_send_all(5000);
	fixture_await_echoes();
	for (const struct conn *conn = fixture.conns; conn < fixture.conns + fixture.conn_count;
	     conn++) {
		if (conn->echoes && conn->transport->peer.is_ipv6)
			accepted[conn->transport->out.heap == &fixture.cores[1].heap]++;
	}
	cr_assert(accepted[0] > 0 && accepted[1] > 0);
	finish();
}

Test(ipv6, rss_spreads_the_connections_of_one_client)
{
	assert_spread(&like_ixgbe, "2 queues, RSS");
}

/* Linux gives its outgoing connections even ports. */
Test(ipv6, neighbouring_even_ports_alternate_between_two_queues)
{
	uint8_t frame[74] = { 2, 0, 0, 0, 0, 1, [12] = 0x86, 0xdd, 0x60, [19] = 20, 6 };

	start(&like_ixgbe, (struct wh_dpdk_config){ .core_count = 2, .no_tso = true });

	int64_t lead = (int64_t)card.seen.received[0] - (int64_t)card.seen.received[1];

	for (uint16_t port = 40000; port < 40032; port += 4) {
		for (uint16_t step = 0; step <= 2; step += 2) {
			wh_put_be16(frame + 54, port + step);
			card_receive(wh_bytes_of(frame, sizeof(frame)));
		}
		cr_assert_eq((int64_t)card.seen.received[0] - (int64_t)card.seen.received[1], lead);
	}
	cr_assert_geq(card.seen.received[1], 8);
	fixture_stop();
}

Test(ipv6, software_steers_if_the_card_hashes_only_the_ports_of_ipv4)
{
	struct card_model model = like_ixgbe;

	model.rss_fields &= ~RTE_ETH_RSS_NONFRAG_IPV6_TCP;
	assert_spread(&model, "software steering");
}

Test(ipv6, the_groups_are_joined_again_after_a_reset)
{
	start(&like_ixgbe_vf, (struct wh_dpdk_config){ 0 });
	card_hang();
	fixture_run_ms(500);
	cr_assert(card.seen.resets == 1 && !card.now.hears_all_groups);
	fixture_exercise(1);
	finish();
}

Test(ipv6, a_card_without_a_list_of_groups_hears_them_all)
{
	struct card_model model = like_e1000;

	model.group_list_error = -ENOTSUP;
	start(&model, (struct wh_dpdk_config){ 0 });
	fixture_exercise(1);
	finish();
}

Test(ipv6, a_card_that_refuses_multicast_does_not_start)
{
	struct card_model model = like_ixgbe_vf;

	model.group_list_error = model.all_groups_error = -EPERM;
	fixture.has_ipv6 = true;
	cr_assert_not(fixture_try_start(&model, (struct wh_dpdk_config){ 0 }));
	assert_has(fixture.error, "will not receive the multicast that IPv6 needs");
}
