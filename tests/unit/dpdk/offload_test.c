/* Checksums and segmentation: in the card where it offers them, and otherwise in software. */
#include "tests/unit/dpdk/rig.h"

static void assert_offloads(const struct card_model *model, struct wh_dpdk_config config, bool sums,
			    bool segments)
{
	rig_start(model, config);
	rig_exercise(2);
	cr_assert_eq(card.seen.summed > 0, sums);
	cr_assert_eq(card.seen.segmented > 0, segments);
	cr_assert_eq(strstr(wh_dpdk_describe(rig.dpdk), "tx checksum") != NULL, sums);
	cr_assert_eq(strstr(wh_dpdk_describe(rig.dpdk), "TSO") != NULL, segments);
	cr_assert_eq(rig_count("drop_checksum"), 0);
	rig_stop();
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

Test(offload, a_card_that_sums_wrongly_works_with_the_switch)
{
	struct card_model model = like_i40e;

	model.sums_wrongly = true;
	assert_offloads(&model, (struct wh_dpdk_config){ .no_tx_checksum = true }, false, false);
}

static void assert_corruption_is_caught(enum card_verdict verdict, bool no_rx_checksum)
{
	struct card_model model = like_ixgbe;

	model.verdict = verdict;
	rig_start(&model, (struct wh_dpdk_config){ .no_rx_checksum = no_rx_checksum });
	rig.corrupt_one_in = 40;
	rig_exercise(2);
	rig.corrupt_one_in = 0;
	rig_run_ms(10);
	cr_assert_gt(rig.corrupted, 0);
	cr_assert_eq(rig_count("drop_checksum"), rig.corrupted);
	rig_stop();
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

Test(offload, a_card_that_calls_all_good_is_not_believed_with_the_switch)
{
	assert_corruption_is_caught(CARD_SAYS_GOOD, true);
}

Test(offload, a_peer_cannot_choose_an_mss_that_stops_the_card)
{
	rig_start(&like_i40e, (struct wh_dpdk_config){ 0 });
	rig.peer_mss = WH_NET_TSO_MSS_MIN - 1;
	rig_exercise(2);
	cr_assert_eq(card.seen.segmented, 0);
	rig_stop();
}

Test(offload, a_reset_segment_has_its_checksum)
{
	rig_start(&like_i40e, (struct wh_dpdk_config){ 0 });

	struct call *call = rig_call(&rig.peer, RIG_PORT + 1);

	call->may_break = true;
	rig_run_ms(50);
	cr_assert(call->is_broken);
	rig_stop();
}

Test(offload, a_frame_that_the_driver_refuses_is_counted_and_the_rest_go)
{
	rig_start(&like_i40e, (struct wh_dpdk_config){ 0 });
	card.refuse_one_in = 23;
	rig_exercise(2);
	cr_assert_gt(card.seen.refused, 0);
	cr_assert_eq(rig_count("drop_tx_refused"), card.seen.refused);
	rig_stop();
}
