/* TSO frames are as large as each card's limits on chains allow. */
#include "drivers/dpdk/capture.h"
#include "tests/unit/dpdk/fixture.h"

#define MSS 1448
#define HEADER_BYTES 66
#define FULL_FRAME_BYTES (HEADER_BYTES + 45 * MSS)

static void send_from_every_core(void)
{
	for (unsigned core = 0; core < fixture.config.core_count; core++)
		fixture_open(&fixture.cores[core], FIXTURE_PORT);
	fixture_await_echoes();
	fixture_send_all(WH_MIB);
	fixture_await_echoes();
}

static void assert_largest_frame(const struct card_model *model, size_t segments, size_t mbufs)
{
	fixture_start(model, (struct wh_dpdk_config){ 0 });
	send_from_every_core();
	cr_assert_eq(card.seen.largest_frame_bytes, HEADER_BYTES + segments * MSS);
	cr_assert_eq(card.seen.longest_chain, mbufs);
	cr_assert_eq(fixture_count("tcp_retransmits"), 0);
	fixture_stop();
}

Test(tso, a_frame_has_all_the_segments_that_fit_in_64_kib)
{
	assert_largest_frame(&like_i40e, 45, 5);
}

Test(tso, a_card_without_chains_gets_one_large_buffer)
{
	struct card_model model = like_i40e;

	model.tx_offloads &= ~RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
	assert_largest_frame(&model, 11, 1);
}

Test(tso, a_short_limit_on_chains_shortens_the_frame_to_whole_segments)
{
	struct card_model model = like_i40e;

	model.descriptors.nb_seg_max = 4;
	assert_largest_frame(&model, 23, 3);
}

Test(tso, so_does_a_short_limit_on_the_buffers_of_one_segment)
{
	struct card_model model = like_i40e;

	model.descriptors.nb_mtu_seg_max = 3;
	assert_largest_frame(&model, 12, 2);
}

Test(tso, chains_are_not_enabled_without_a_use_for_them)
{
	fixture_start(&like_i40e, (struct wh_dpdk_config){ .no_tso = true });
	cr_assert_eq(card.now.conf.txmode.offloads, RTE_ETH_TX_OFFLOAD_TCP_CKSUM);
	fixture_stop();
}

Test(tso, a_core_without_a_queue_sends_full_frames_through_another)
{
	struct card_model model = like_i40e;

	model.queues_max = 1;
	fixture_start(&model, (struct wh_dpdk_config){ .core_count = 2 });
	fixture_send(fixture_open(&fixture.cores[1], FIXTURE_PORT), WH_MIB);
	fixture_await_echoes();
	cr_assert_eq(card.seen.largest_frame_bytes, FULL_FRAME_BYTES);
	fixture_stop();
}

Test(tso, a_card_that_keeps_a_chain_in_every_slot_leaves_buffers_to_receive_into)
{
	struct card_model model = like_virtio;

	model.descriptors.nb_max = 1024;
	fixture_start(&model, (struct wh_dpdk_config){ 0 });
	send_from_every_core();
	/* These frames would take more buffers than the ordinary pool has. */
	fixture_send_all(24 * WH_MIB);
	fixture_await_echoes();
	cr_assert_eq(fixture_count("rx_no_buffer"), 0);
	fixture_stop();
}

Test(tso, frames_go_one_by_one_while_large_buffers_run_out)
{
	static struct rte_mbuf *taken[CARD_DESCRIPTORS_MAX];
	unsigned count = 0;

	fixture_start(&like_i40e, (struct wh_dpdk_config){ 0 });
	while ((taken[count] = rte_pktmbuf_alloc(rte_mempool_lookup("large0"))) != NULL)
		count++;
	/* Two buffers are enough to start a full frame, but not to finish it. */
	rte_pktmbuf_free(taken[--count]);
	rte_pktmbuf_free(taken[--count]);
	send_from_every_core();
	cr_assert_lt(card.seen.largest_frame_bytes, FULL_FRAME_BYTES);
	cr_assert_eq(fixture_count("tcp_retransmits"), 0);
	rte_pktmbuf_free_bulk(taken, count);
	fixture_stop();
}

Test(tso, a_capture_has_the_whole_of_a_chain)
{
	struct wh_capture_frame frame;
	size_t payload_bytes = 0, largest_bytes = 0;

	fixture_start(&like_i40e, (struct wh_dpdk_config){ 0 });

	struct wh_capture_ring *ring = wh_dpdk_capture_ring(fixture.dpdk, 0);
	struct conn *conn = fixture_open(&fixture.cores[0], FIXTURE_PORT);
	static uint8_t sent[WH_MIB];

	fixture_await_echoes();
	fixture_run_ms(2);
	wh_capture_ring_start(ring, (struct wh_capture_filter){ 0 });
	fixture_send(conn, sizeof(sent));
	wh_sendq_copy(&conn->transport->out, 0, sizeof(sent), sent);
	fixture_await_echoes();
	for (; wh_capture_ring_peek(ring, &frame); wh_capture_ring_pop(ring)) {
		if (!frame.is_outgoing || frame.bytes.size <= HEADER_BYTES)
			continue;

		struct wh_bytes payload = wh_bytes_from(frame.bytes, HEADER_BYTES);

		cr_assert(wh_bytes_start_with(
			wh_bytes_of(sent + payload_bytes, sizeof(sent) - payload_bytes), payload));
		payload_bytes += payload.size;
		largest_bytes = WH_MAX(largest_bytes, frame.bytes.size);
	}
	cr_assert_eq(payload_bytes, sizeof(sent));
	cr_assert_eq(largest_bytes, FULL_FRAME_BYTES);
	fixture_stop();
}
