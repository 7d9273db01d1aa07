/* Members of a bond that refuse a frame, recover by themselves, or are held back. */
#include "tests/unit/dpdk/fixture.h"

#define SECOND_DEVICE "0000:ff:1f.6"

static void start(void)
{
	struct card_model model = like_i40e;

	model.has_reset = false;
	fixture_start(&model, (struct wh_dpdk_config){ .other_devices = { SECOND_DEVICE },
						       .bond = WH_DPDK_ACTIVE_BACKUP });
	for (unsigned at = 0; at < 4; at++)
		fixture_open(&fixture.cores[0], FIXTURE_PORT);
	fixture_await_echoes();
	fixture_run_ms(1100);
}

static void assert_serves(void)
{
	fixture_send_all(20000);
	fixture_await_echoes();
	fixture_run_ms(200);
	cr_assert_null(wh_dpdk_alarm(fixture.dpdk));
}

Test(bond, a_frame_that_a_member_refuses_does_not_block_the_queue)
{
	start();
	card.bond.frames_to_refuse = 3;
	assert_serves();
	cr_assert_eq(fixture_count("drop_tx_refused"), 3);
	cr_assert_eq(fixture_count("resets"), 0);
	fixture_stop();
}

Test(bond, a_member_that_recovers_keeps_its_queues)
{
	start();
	card.bond.is_recovering = true;
	card_raise(RTE_ETH_EVENT_ERR_RECOVERING);
	fixture_send_all(1000);
	fixture_run_ms(8000);
	cr_assert_str_eq(wh_dpdk_alarm(fixture.dpdk) ?: "none", FIXTURE_DEVICE
			 " is being reset, and " SECOND_DEVICE " cannot take over meanwhile");
	card.bond.is_recovering = false;
	card_raise(RTE_ETH_EVENT_RECOVERY_SUCCESS);
	assert_serves();
	cr_assert_eq(fixture_count("resets"), 1);
	fixture_stop();
}

Test(bond, flow_control_makes_the_members_take_turns_and_none_is_given_up)
{
	start();
	card.is_throttled = true;
	for (unsigned seconds = 0; seconds < 50; seconds++) {
		for (unsigned left = 4; left > 0; left--)
			wh_net_send_filler(fixture.cores[0].net);
		fixture_run_ms(1000);
	}
	cr_assert_geq(fixture_logged(FIXTURE_DEVICE " was held back by flow control"), 3);
	cr_assert_geq(fixture_logged(SECOND_DEVICE " was held back by flow control"), 3);
	card.is_throttled = false;
	assert_serves();
	cr_assert(card.bond.has_member[1] && card.bond.has_member[2]);
	fixture_stop();
}

Test(bond, lacp_has_room_for_its_own_pools)
{
	struct wh_dpdk_config config = {
		FIXTURE_DEVICE, { SECOND_DEVICE }, WH_DPDK_ACTIVE_BACKUP, .core_count = 32
	};
	size_t bytes = wh_dpdk_memory_bytes(&config);

	config.bond = WH_DPDK_LACP;
	cr_assert_geq(wh_dpdk_memory_bytes(&config), bytes + 28 * WH_MIB);
}
