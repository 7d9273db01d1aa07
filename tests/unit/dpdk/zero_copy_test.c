/* Bodies that the card reads where they lie. The card fails a test if a frame changes before it has
 * freed it, or if it is handed memory that was not mapped for it. */
#include "dataplane/lib/random.h"
#include "tests/unit/dpdk/fixture.h"

#define BODY_BYTES 50000
#define RECALL_MS 5200

static void start(const struct card_model *model, struct wh_dpdk_config config)
{
	if (fixture.pinned_bytes == 0)
		fixture.pinned_bytes = 16 * WH_MIB;
	fixture_start(model, config);
	for (unsigned core = 0; core < fixture.config.core_count; core++)
		fixture_open(&fixture.cores[core], FIXTURE_PORT);
	fixture_await_echoes();
}

/* The cores opened the first connections. */
static void queue_bodies(unsigned count, size_t bytes)
{
	for (unsigned core = 0; core < fixture.config.core_count; core++) {
		for (unsigned left = count; left > 0; left--)
			fixture_send_body(&fixture.conns[core], bytes);
	}
}

static void echo_bodies(unsigned count, size_t bytes)
{
	queue_bodies(count, bytes);
	fixture_await_echoes();
}

/* Sizes on both sides of the thresholds, in random order. */
static void echo_mixed_bodies(void)
{
	static const size_t sizes[] = { 1,    600,  2047, 2048,  2049,  2048, 4474,
					4475, 4476, 9000, 16256, 16257, 70001 };
	struct wh_random random = { 1 };

	for (unsigned left = 200; left > 0; left--)
		queue_bodies(1, sizes[wh_random_below(&random, WH_COUNT_OF(sizes))]);
	fixture_await_echoes();
}

static void assert_all_comes_back(void)
{
	fixture_run_ms(RECALL_MS);
	cr_assert_eq(fixture.bodies, 0);
	cr_assert_eq(fixture_count("zero_copy_buffers_returned"),
		     fixture_count("zero_copy_buffers_lent"));
}

static void assert_zero_copy(const struct card_model *model, struct wh_dpdk_config config,
			     bool is_used)
{
	start(model, config);
	echo_mixed_bodies();
	cr_assert_eq(card.seen.external_bytes > 0, is_used);
	cr_assert_eq(fixture_count("zero_copy_frames_sent") > 0, is_used);
	cr_assert_eq(strstr(wh_dpdk_describe(fixture.dpdk), "zero-copy") != NULL, is_used);
	cr_assert_eq(card.mapped_count > 0, is_used);
	cr_assert_eq(fixture_count("tcp_retransmits"), 0);
	assert_all_comes_back();
	cr_assert_eq(fixture_count("filler_frames_sent") > 0, is_used);
	fixture_stop();
}

Test(zero_copy, works_with_tso)
{
	assert_zero_copy(&like_i40e, (struct wh_dpdk_config){ 0 }, true);
}

Test(zero_copy, keeps_a_jumbo_segment_within_eight_descriptors)
{
	assert_zero_copy(&like_i40e, (struct wh_dpdk_config){ .mtu = 9000 }, true);
}

Test(zero_copy, works_with_jumbo_frames_and_no_tso)
{
	assert_zero_copy(&like_ena, (struct wh_dpdk_config){ .mtu = 9000 }, true);
}

Test(zero_copy, works_on_a_vlan_with_indirect_descriptors)
{
	assert_zero_copy(&like_virtio, (struct wh_dpdk_config){ .vlan = 7 }, true);
}

Test(zero_copy, works_on_cores_with_and_without_a_queue)
{
	assert_zero_copy(&like_ixgbe_vf, (struct wh_dpdk_config){ .core_count = 3 }, true);
}

Test(zero_copy, works_with_the_shortest_chains)
{
	struct card_model model = like_mlx5;

	model.descriptors.nb_seg_max = 4;
	assert_zero_copy(&model, (struct wh_dpdk_config){ 0 }, true);
}

Test(zero_copy, works_with_a_short_ring_and_partial_bursts)
{
	struct card_model model = like_i40e;

	model.descriptors.nb_max = 256;
	model.tx_burst_max = 3;
	assert_zero_copy(&model, (struct wh_dpdk_config){ 0 }, true);
}

Test(zero_copy, can_be_switched_off)
{
	assert_zero_copy(&like_i40e, (struct wh_dpdk_config){ .no_zero_copy = true }, false);
}

Test(zero_copy, needs_transmit_checksums)
{
	assert_zero_copy(&like_i40e, (struct wh_dpdk_config){ .no_tx_checksum = true, .mtu = 9000 },
			 false);
}

Test(zero_copy, needs_chains)
{
	struct card_model model = like_i40e;

	model.tx_offloads &= ~RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
	assert_zero_copy(&model, (struct wh_dpdk_config){ 0 }, false);
}

Test(zero_copy, needs_tso_or_jumbo_frames)
{
	assert_zero_copy(&like_ena, (struct wh_dpdk_config){ 0 }, false);
}

Test(zero_copy, is_not_for_vmxnet3_which_may_be_emulated)
{
	assert_zero_copy(&like_vmxnet3, (struct wh_dpdk_config){ 0 }, false);
}

Test(zero_copy, nor_for_e1000)
{
	assert_zero_copy(&like_e1000, (struct wh_dpdk_config){ .mtu = 9000 }, false);
}

Test(zero_copy, needs_a_known_driver)
{
	struct card_model model = like_i40e;

	model.driver = "net_enabled";
	assert_zero_copy(&model, (struct wh_dpdk_config){ 0 }, false);
}

Test(zero_copy, a_failed_mapping_is_logged_and_bodies_are_copied)
{
	struct card_model model = like_i40e;

	model.refuses_dma_map = true;
	assert_zero_copy(&model, (struct wh_dpdk_config){ 0 }, false);
	cr_assert_eq(fixture_logged("bodies will be copied"), 1);
}

Test(zero_copy, nearly_all_of_a_large_body_is_read_in_place)
{
	start(&like_i40e, (struct wh_dpdk_config){ 0 });
	echo_bodies(1, 2 * WH_MIB);
	cr_assert_gt(card.seen.external_bytes, 2 * WH_MIB / 100 * 95);
	cr_assert_gt(card.seen.largest_frame_bytes, 63 * WH_KIB);
	fixture_stop();
}

Test(zero_copy, short_bodies_are_copied)
{
	start(&like_i40e, (struct wh_dpdk_config){ 0 });
	echo_bodies(200, WH_NET_ZERO_COPY_BYTES_MIN - 1);
	cr_assert_eq(card.seen.external_bytes, 0);
	cr_assert_eq(fixture.bodies, 0);
	fixture_stop();
}

Test(zero_copy, what_lies_beyond_the_pinned_memory_is_copied)
{
	fixture.pinned_bytes = 2 * WH_MIB;
	start(&like_i40e, (struct wh_dpdk_config){ 0 });
	echo_bodies(1, 3 * WH_MIB);
	cr_assert_gt(card.seen.external_bytes, 0);
	cr_assert_lt(card.seen.external_bytes, fixture.pinned_bytes);
	fixture_stop();
}

Test(zero_copy, pinned_pages_are_not_given_back_to_the_kernel)
{
	start(&like_i40e, (struct wh_dpdk_config){ 0 });

	const uint8_t *end = fixture.cores[0].memory + fixture.pinned_bytes;
	struct wh_bytes across = wh_dpdk_skip_pinned(fixture.dpdk, wh_bytes_of(end - 100, 300));

	cr_assert(across.data == end && across.size == 200);
	cr_assert_eq(wh_dpdk_skip_pinned(fixture.dpdk, wh_bytes_of(end - 100, 50)).size, 0);
	cr_assert_eq(wh_dpdk_skip_pinned(fixture.dpdk, wh_bytes_of(end, 50)).size, 50);
	fixture_stop();
}

Test(zero_copy, an_ack_does_not_release_a_body_but_a_quiet_port_does)
{
	start(&like_i40e, (struct wh_dpdk_config){ 0 });
	echo_bodies(1, BODY_BYTES);
	fixture_run_ms(1000);
	cr_assert_eq(wh_sendq_bytes(&fixture.conns[0].transport->out), 0);
	cr_assert_eq(fixture.bodies, 1);
	assert_all_comes_back();

	uint64_t fillers = fixture_count("filler_frames_sent");

	cr_assert_leq(fillers, card.tx[0].size + 64);
	fixture_run_ms(2 * RECALL_MS);
	cr_assert_eq(fixture_count("filler_frames_sent"), fillers);
	fixture_stop();
}

Test(zero_copy, a_busy_port_needs_no_fillers)
{
	start(&like_virtio, (struct wh_dpdk_config){ 0 });
	for (unsigned round = 0; round < 200; round++) {
		echo_bodies(1, 5000);
		for (unsigned left = 4; left > 0; left--) {
			fixture_send_all(1);
			fixture_run_ms(10);
		}
	}
	cr_assert_gt(fixture_count("zero_copy_buffers_returned"), 100);
	cr_assert_eq(fixture_count("filler_frames_sent"), 0);
	fixture_stop();
}

Test(zero_copy, a_card_that_never_frees_gets_a_bounded_number_of_fillers)
{
	start(&like_virtio, (struct wh_dpdk_config){ 0 });
	echo_bodies(1, BODY_BYTES);
	card.never_frees = true;
	fixture_run_ms(RECALL_MS);
	cr_assert_eq(fixture_count("filler_frames_sent"), 2 * card.tx[0].size);
	cr_assert_eq(fixture.bodies, 1);
	echo_bodies(1, BODY_BYTES);
}

Test(zero_copy, a_silent_node_sends_no_fillers)
{
	start(&like_i40e, (struct wh_dpdk_config){ 0 });
	echo_bodies(1, BODY_BYTES);
	wh_dpdk_set_mode(fixture.cores[0].core, WH_NET_SILENT, fixture.now_us);
	fixture_run_ms(RECALL_MS);
	cr_assert_eq(fixture_count("filler_frames_sent"), 0);
	wh_dpdk_set_mode(fixture.cores[0].core, WH_NET_SERVING, fixture.now_us);
	assert_all_comes_back();
	fixture_stop();
}

Test(zero_copy, a_body_outlives_its_connection_until_the_card_has_read_it)
{
	start(&like_i40e, (struct wh_dpdk_config){ 0 });
	card.is_slow = true;
	queue_bodies(1, 10000);
	fixture_poll_cores();
	fixture.conns[0].transport->ops->abort(fixture.conns[0].transport);
	fixture.conns[0].is_broken = fixture.conns[1].may_break = true;
	fixture_run_ms(RECALL_MS);
	cr_assert_eq(wh_net_connections(fixture.cores[0].net), 0);
	cr_assert_eq(fixture.bodies, 1);
	card.is_slow = false;
	assert_all_comes_back();
	fixture_stop();
}

Test(zero_copy, lost_and_refused_frames_are_sent_again_and_their_bodies_come_back)
{
	start(&like_i40e, (struct wh_dpdk_config){ 0 });
	fixture.lose_one_in = 30;
	card.refuse_one_in = 23;
	echo_mixed_bodies();
	cr_assert(fixture_count("tcp_retransmits") > 0 && card.seen.refused > 0);
	cr_assert_gt(card.seen.external_bytes, 0);
	assert_all_comes_back();
	fixture_stop();
}

Test(zero_copy, a_reset_returns_what_the_card_held)
{
	start(&like_ixgbe_vf, (struct wh_dpdk_config){ .core_count = 3 });
	echo_bodies(2, BODY_BYTES);
	card.is_slow = true;
	queue_bodies(2, BODY_BYTES);
	fixture_run_ms(1);
	card_hang();
	card.is_slow = false;
	fixture_await_echoes();
	cr_assert_eq(card.seen.resets, 1);
	cr_assert_leq(fixture.bodies, 3 * 2);

	uint64_t before_bytes = card.seen.external_bytes;

	echo_bodies(2, BODY_BYTES);
	cr_assert_gt(card.seen.external_bytes, before_bytes);
	assert_all_comes_back();
	fixture_stop();
}

Test(zero_copy, bodies_are_copied_while_the_card_has_every_loan)
{
	struct card_model model = like_virtio;

	model.descriptors.nb_min = model.descriptors.nb_max = CARD_DESCRIPTORS_MAX;
	fixture.pinned_bytes = 48 * WH_MIB;
	start(&model, (struct wh_dpdk_config){ 0 });
	/* The card keeps all these frames, and each body is in over 60 pieces. */
	for (unsigned left = 9; left > 0; left--)
		echo_bodies(4, WH_MIB);
	cr_assert_eq(fixture_count("zero_copy_buffers_lent"),
		     rte_mempool_lookup("external0")->size);
	assert_all_comes_back();
	fixture_stop();
}
