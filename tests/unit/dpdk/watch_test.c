/* Links that flap, and cards that ask to be reset. */
#include <pthread.h>

#include "tests/unit/dpdk/rig.h"

#define RESETS_UNDER_THREADS 20

Test(watch, connections_outlive_a_link_that_flaps)
{
	rig_start(&like_virtio, (struct wh_dpdk_config){ .core_count = 2 });
	rig_connect(8);
	cr_assert_eq(rig_count("link_speed_mbps"), 25000);
	for (unsigned flap = 1; flap <= 3; flap++) {
		cr_assert_eq(rig.announcements, flap);
		rig_send_all(200000);
		rig_run_ms(1);
		card.link_up = false;
		rig_run_ms(1500);
		cr_assert(rig_count("link_up") == 0 && rig_count("link_downs") == flap);
		cr_assert_not(wh_dpdk_pending(rig.cores[0].core), "a core would spin");
		card.link_up = true;
		rig_settle();
		rig_run_ms(200);
	}
	cr_assert_eq(rig_logged("the link of " RIG_DEVICE " is down"), 3);
	cr_assert_eq(rig_logged("the link of " RIG_DEVICE " is up at 25000 Mbit/s"), 4);
	rig_stop();
}

Test(watch, the_announcement_waits_for_room_behind_a_full_ring)
{
	rig_start(&like_virtio, (struct wh_dpdk_config){ .no_tso = true });
	for (unsigned at = 0; at < 40; at++)
		rig_call(&rig.cores[0], RIG_PORT);
	rig_settle();
	card.link_up = false;
	rig_send_all(20000);
	rig_run_ms(200);
	cr_assert_gt(rig_count("device_busy"), 0);
	cr_assert_eq(rig.announcements, 1);
	card.link_up = true;
	rig_watch();
	rig_settle();
	cr_assert_eq(rig.announcements, 2);
	rig_stop();
}

/* Traffic is under way in both directions when the card hangs. */
static void hang_and_recover(void)
{
	uint64_t resets = rig_count("resets"), announcements = rig.announcements;

	rig_send_all(60000);
	for (unsigned turn = 0; turn < 3; turn++) {
		rig_turn_peer();
		rig_turn_cores();
	}

	uint64_t packets = rig_count("rx_packets");

	card_hang();
	rig_settle();
	rig_run_ms(200);
	cr_assert_eq(rig_count("resets"), resets + 1);
	cr_assert_eq(rig_count("link_up"), 1);
	cr_assert_eq(rig.announcements, announcements + 1);
	cr_assert_gt(rig_count("rx_packets"), packets);
	cr_assert_eq(rig_count("tcp_resets_sent"), 0);
}

static void assert_survives_resets(const struct card_model *model, struct wh_dpdk_config config)
{
	rig_start(model, config);
	rig_connect(16);
	hang_and_recover();
	hang_and_recover();

	uint64_t received = 0;

	for (unsigned queue = 0; queue < CARD_QUEUES_MAX; queue++)
		received += card.seen.received[queue];
	/* What arrives while the card is brought up is not counted. */
	cr_assert(rig_count("rx_packets") <= received && rig_count("rx_packets") + 128 >= received);
	cr_assert_eq(rig_logged("has been reset"), 2);
	rig_stop();
}

Test(watch, connections_stay_on_their_cores_through_a_reset)
{
	assert_survives_resets(&like_i40e, (struct wh_dpdk_config){ .core_count = 3 });
}

Test(watch, a_reset_restores_the_mac_address_the_vlan_and_the_mtu)
{
	assert_survives_resets(&like_ixgbe_vf,
			       (struct wh_dpdk_config){ .core_count = 3, .vlan = 9, .mtu = 4000 });
}

Test(watch, a_watchdog_is_run_and_its_card_may_come_back_with_another_key)
{
	assert_survives_resets(&like_ena, (struct wh_dpdk_config){ .core_count = 2 });
}

Test(watch, a_card_that_has_no_reset_is_stopped_and_started)
{
	assert_survives_resets(&like_mlx5, (struct wh_dpdk_config){ .core_count = 2 });
}

Test(watch, a_reset_that_fails_is_tried_again_and_logged_once)
{
	rig_start(&like_i40e, (struct wh_dpdk_config){ .core_count = 2 });
	rig_call(&rig.cores[1], RIG_PORT);
	rig_connect(4);
	card.resets_to_fail = 10;
	card_hang();
	rig_run_ms(300);
	rig_send_all(10000);
	rig_run_ms(400);
	cr_assert(rig_count("resets") == 0 && rig_count("link_up") == 0);
	rig_settle();
	cr_assert_eq(card.seen.resets, 11);
	cr_assert_eq(rig_logged("cannot reset " RIG_DEVICE), 1);
	rig_stop();
}

Test(watch, a_reset_waits_for_the_last_core)
{
	rig_start(&like_i40e, (struct wh_dpdk_config){ .core_count = 2 });
	rig.cores[1].is_stalled = true;
	card_hang();
	rig_run_ms(1000);
	cr_assert_eq(card.seen.resets, 0);
	rig.cores[1].is_stalled = false;
	rig_run_ms(200);
	cr_assert_eq(card.seen.resets, 1);
	rig_stop();
}

/* Relaxed: the join orders the rest. */
static atomic_bool is_over;

static void *poll_core(void *argument)
{
	const struct host *host = argument;

	while (!atomic_load_explicit(&is_over, memory_order_relaxed)) {
		for (unsigned turn = 0; turn < 1000; turn++)
			wh_dpdk_receive(host->core, rig.now_us);
		sched_yield();
	}
	return NULL;
}

Test(watch, threads_that_poll_are_out_of_the_driver_during_a_reset)
{
	pthread_t threads[2];

	rig_start(&like_i40e, (struct wh_dpdk_config){ .core_count = 2 });
	rig_run_ms(1);
	for (size_t at = 0; at < WH_COUNT_OF(threads); at++)
		cr_assert_eq(pthread_create(&threads[at], NULL, poll_core, &rig.cores[at]), 0);
	for (unsigned reset = 1; reset <= RESETS_UNDER_THREADS; reset++) {
		card_hang();
		while (card.seen.resets < reset) {
			rig_watch();
			sched_yield();
		}
	}
	atomic_store_explicit(&is_over, true, memory_order_relaxed);
	for (size_t at = 0; at < WH_COUNT_OF(threads); at++)
		pthread_join(threads[at], NULL);
	rig_exercise(4);
	rig_stop();
}
