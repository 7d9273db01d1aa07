/* Cards that are removed, recover by themselves, or hang without a word. */
#include "tests/unit/dpdk/fixture.h"

static void start(const struct card_model *model, unsigned connections)
{
	fixture_start(model, (struct wh_dpdk_config){ .core_count = 2, .no_tso = true });
	fixture_connect(connections);
	fixture_run_ms(1100);
	cr_assert_null(wh_dpdk_alarm(fixture.dpdk));
}

static void assert_alarm(const char *text, bool has_failed)
{
	const char *alarm = wh_dpdk_alarm(fixture.dpdk);

	cr_assert_str_eq(alarm ?: "none", text, "the alarm is: %s", alarm);
	cr_assert_eq(fixture_count("link_up"), 0);
	cr_assert_eq(wh_dpdk_has_failed(fixture.dpdk), has_failed);
}

static void assert_back(uint64_t resets)
{
	fixture_send_all(1000);
	fixture_await_echoes();
	fixture_run_ms(200);
	cr_assert_null(wh_dpdk_alarm(fixture.dpdk));
	cr_assert_eq(fixture_count("resets"), resets);
	fixture_stop();
}

Test(failure, a_link_that_is_down_is_an_alarm_and_never_a_hang)
{
	start(&like_virtio, 40);
	card.link_up = false;
	fixture_send_all(20000);
	fixture_run_ms(12000);
	assert_alarm("the link of " FIXTURE_DEVICE " is down", false);
	card.link_up = true;
	assert_back(0);
}

Test(failure, a_card_that_reports_its_removal_has_failed)
{
	start(&like_mlx5, 2);
	card_raise(RTE_ETH_EVENT_INTR_RMV);
	fixture_run_ms(100);
	assert_alarm(FIXTURE_DEVICE " has been removed", true);
	cr_assert_eq(fixture_logged("has been removed"), 1);
	fixture_stop();
}

Test(failure, so_has_one_that_is_found_to_be_gone)
{
	start(&like_i40e, 2);
	card.is_removed = true;
	fixture_run_ms(100);
	assert_alarm(FIXTURE_DEVICE " has been removed", true);
	fixture_stop();
}

/* The mock fails the test if a stopped card is asked anything. */
static void begin_recovery(void)
{
	start(&like_bnxt, 4);
	card_raise(RTE_ETH_EVENT_ERR_RECOVERING);
	fixture_run_ms(200);
	rte_eth_dev_stop(0);
	fixture_run_ms(2000);
	assert_alarm(FIXTURE_DEVICE " is being reset", false);
}

Test(failure, a_card_is_left_alone_while_it_recovers)
{
	begin_recovery();

	uint64_t announcements = fixture.announcements;

	rte_eth_dev_start(0);
	card_raise(RTE_ETH_EVENT_RECOVERY_SUCCESS);
	fixture_run_ms(300);
	cr_assert_gt(fixture.announcements, announcements);
	assert_back(1);
}

Test(failure, a_failed_recovery_is_final)
{
	begin_recovery();
	card_raise(RTE_ETH_EVENT_RECOVERY_FAILED);
	fixture_run_ms(100);
	assert_alarm(FIXTURE_DEVICE " could not recover from an error", true);
	fixture_stop();
}

Test(failure, a_recovery_gets_a_minute)
{
	begin_recovery();
	fixture_run_ms(59000);
	assert_alarm(FIXTURE_DEVICE " has not recovered within a minute", true);
	fixture_stop();
}

Test(failure, the_time_for_which_the_process_was_frozen_does_not_count)
{
	start(&like_bnxt, 0);
	card_raise(RTE_ETH_EVENT_ERR_RECOVERING);
	fixture_run_ms(200);
	fixture.now_us += 120 * WH_SECOND_US;
	fixture_run_ms(1000);
	assert_alarm(FIXTURE_DEVICE " is being reset", false);
	card_raise(RTE_ETH_EVENT_RECOVERY_SUCCESS);
	assert_back(1);
}

Test(failure, a_process_that_was_frozen_within_the_driver_lives_on)
{
	start(&like_i40e, 2);
	for (unsigned resets = 0; resets < 2; resets++) {
		card.is_frozen_in_stop = true;
		card_hang();
		fixture_run_ms(1000);
	}
	assert_back(2);
}

Test(failure, resets_that_fail_get_a_minute)
{
	start(&like_i40e, 2);
	card.resets_to_fail = UINT_MAX;
	card_hang();
	fixture_run_ms(59000);
	assert_alarm(FIXTURE_DEVICE " is being reset", false);
	fixture_run_ms(1500);
	assert_alarm(FIXTURE_DEVICE " could not be reset within a minute", true);
	fixture_stop();
}

Test(failure, a_reset_that_never_returns_ends_the_process, .exit_code = 1)
{
	start(&like_i40e, 2);
	card.never_stops = true;
	card_hang();
	fixture_run_ms(1000);
}

Test(failure, so_does_a_stop_that_never_returns, .exit_code = 1)
{
	start(&like_i40e, 2);
	for (unsigned core = 0; core < fixture.config.core_count; core++)
		wh_dpdk_detach(fixture.cores[core].core);
	card.never_stops = true;
	wh_dpdk_stop(fixture.dpdk);
}

Test(failure, a_card_without_a_link_query_is_taken_to_be_up)
{
	start(&like_i40e, 2);
	card.link_error = -ENOTSUP;
	fixture_run_ms(6000);
	assert_back(0);
}

Test(failure, a_link_query_that_fails_is_a_link_that_is_down_and_then_a_reset)
{
	start(&like_i40e, 2);
	card.link_error = -EIO;
	fixture_run_ms(4000);
	assert_alarm("the link of " FIXTURE_DEVICE " is down", false);
	cr_assert_eq(fixture_logged("for its link: Input/output error"), 1);
	fixture_run_ms(1600);
	card.link_error = 0;
	assert_back(1);
}

/* The broker's end opens the connections, so that it sends although the card receives nothing. */
static void start_sending(const struct card_model *model, unsigned connections)
{
	start(model, 0);
	for (unsigned at = 0; at < connections; at++)
		fixture_open(&fixture.cores[0], FIXTURE_PORT);
	fixture_await_echoes();
	fixture_run_ms(1100);
}

static void assert_hang_is_cured(size_t bytes)
{
	card.now.is_hung = true;
	fixture_send_all(bytes);
	fixture_run_ms(4900);
	cr_assert_null(wh_dpdk_alarm(fixture.dpdk));
	/* The card is asked for its count once a second, and retransmissions come ever later. */
	fixture_run_ms(5000);
	cr_assert_eq(fixture_logged("has a link, but sent nothing for 5 s"), 1);
	assert_back(1);
}

Test(failure, a_queue_that_takes_no_more_frames_is_reset)
{
	struct card_model model = like_mlx5;

	model.descriptors.nb_max = 128;
	start_sending(&model, 30);
	assert_hang_is_cured(20000);
}

Test(failure, a_quiet_card_that_counts_none_of_its_frames_is_reset)
{
	start_sending(&like_i40e, 4);
	assert_hang_is_cured(1);
}

Test(failure, flow_control_is_an_alarm_and_never_a_hang)
{
	start_sending(&like_i40e, 4);
	card.is_throttled = true;
	fixture_send_all(1000);
	fixture_run_ms(25000);
	assert_alarm("flow control holds back " FIXTURE_DEVICE, false);
	cr_assert_eq(fixture_logged("turn off flow control"), 1);
	card.is_throttled = false;
	fixture_run_ms(1100);
	assert_back(0);
}

Test(failure, earlier_pause_frames_excuse_no_hang)
{
	start_sending(&like_i40e, 4);
	card.seen.pause_frames = 100;
	card.now.is_hung = true;
	fixture_send_all(1);
	fixture_run_ms(7000);
	cr_assert_eq(fixture_logged("flow control"), 0);
	assert_back(1);
}

Test(failure, an_idle_card_and_a_stalled_core_are_no_hang)
{
	start_sending(&like_i40e, 2);
	fixture.cores[0].is_stalled = true;
	fixture_send_all(1000);
	fixture_run_ms(12000);
	fixture.cores[0].is_stalled = false;
	assert_back(0);
}

Test(failure, a_card_that_hangs_after_each_reset_has_failed)
{
	start(&like_i40e, 0);
	card.link_error = -EIO;
	fixture_run_ms(20000);
	assert_alarm(FIXTURE_DEVICE " hangs again after each reset", true);
	cr_assert_eq(card.seen.resets, 2);
	fixture_stop();
}
