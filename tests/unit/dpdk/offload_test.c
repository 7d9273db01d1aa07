/* Checksums and TCP segmentation: by the card where it offers them, and otherwise in software. */
#include "tests/unit/dpdk/fixture.h"

static void assert_offloads(const struct card_model *model, struct wh_dpdk_config config, bool sums,
			    bool segments)
{
	fixture_start(model, config);
	fixture_exercise(2);
	cr_assert_eq(card.seen.summed > 0, sums);
	cr_assert_eq(card.seen.segmented > 0, segments);
	cr_assert_eq(strstr(wh_dpdk_describe(fixture.dpdk), "tx checksum") != NULL, sums);
	cr_assert_eq(strstr(wh_dpdk_describe(fixture.dpdk), "TSO") != NULL, segments);
	cr_assert_eq(fixture_count("drop_checksum"), 0);
	fixture_stop();
}

Test(offload, the_card_sums_and_segments)
{
	assert_offloads(&like_i40e, (struct wh_dpdk_config){ 0 }, true, true);
}

Test(offload, a_driver_that_prepares_nothing_still_gets_the_pseudo_header_sum)
{
	assert_offloads(&like_mlx5, (struct wh_dpdk_config){ 0 }, true, true);
}

Test(offload, a_card_that_sums_only_tcp_gets_a_right_ip_checksum)
{
	assert_offloads(&like_virtio, (struct wh_dpdk_config){ 0 }, true, true);
}

Test(offload, a_card_that_offers_nothing_is_asked_for_nothing)
{
	assert_offloads(&like_nothing_offered, (struct wh_dpdk_config){ 0 }, false, false);
}

Test(offload, tso_can_be_switched_off)
{
	assert_offloads(&like_i40e, (struct wh_dpdk_config){ .no_tso = true }, true, false);
}

Test(offload, no_tx_checksum_works_around_a_card_that_sums_wrongly)
{
	struct card_model model = like_i40e;

	model.sums_wrongly = true;
	assert_offloads(&model, (struct wh_dpdk_config){ .no_tx_checksum = true }, false, false);
}

static void assert_corruption_is_caught(enum card_rx_checksum rx_checksum, bool no_rx_checksum)
{
	struct card_model model = like_ixgbe;

	model.rx_checksum = rx_checksum;
	fixture_start(&model, (struct wh_dpdk_config){ .no_rx_checksum = no_rx_checksum });
	fixture.corrupt_one_in = 40;
	fixture_exercise(2);
	fixture.corrupt_one_in = 0;
	fixture_run_ms(10);
	cr_assert_gt(fixture.corrupted, 0);
	cr_assert_eq(fixture_count("drop_checksum"), fixture.corrupted);
	fixture_stop();
}

Test(offload, a_frame_that_the_card_calls_bad_is_dropped)
{
	assert_corruption_is_caught(CARD_CHECKS, false);
}

Test(offload, a_frame_that_the_card_did_not_check_is_checked)
{
	assert_corruption_is_caught(CARD_SAYS_UNKNOWN, false);
}

Test(offload, a_frame_whose_checksum_was_never_made_is_taken)
{
	assert_corruption_is_caught(CARD_SAYS_NONE, false);
}

Test(offload, no_rx_checksum_ignores_a_card_that_marks_every_frame_good)
{
	assert_corruption_is_caught(CARD_SAYS_GOOD, true);
}

Test(offload, a_peer_cannot_choose_an_mss_that_stops_the_card)
{
	fixture_start(&like_i40e, (struct wh_dpdk_config){ 0 });
	fixture.peer_mss = WH_NET_TSO_MSS_MIN - 1;
	fixture_exercise(2);
	cr_assert_eq(card.seen.segmented, 0);
	fixture_stop();
}

Test(offload, a_reset_segment_has_its_checksum)
{
	fixture_start(&like_i40e, (struct wh_dpdk_config){ 0 });

	struct conn *conn = fixture_open(&fixture.peer, FIXTURE_PORT + 1);

	conn->may_break = true;
	fixture_run_ms(50);
	cr_assert(conn->is_broken);
	fixture_stop();
}

Test(offload, a_frame_that_the_driver_refuses_is_counted_and_the_rest_go)
{
	fixture_start(&like_i40e, (struct wh_dpdk_config){ 0 });
	card.refuse_one_in = 23;
	fixture_exercise(2);
	cr_assert_gt(card.seen.refused, 0);
	cr_assert_eq(fixture_count("drop_tx_refused"), card.seen.refused);
	fixture_stop();
}
