/* Links that flap, and cards that ask to be reset. */
#include <pthread.h>

#include "tests/unit/dpdk/fixture.h"

#define RESETS_UNDER_THREADS 20

Test(link_monitor, connections_outlive_a_link_that_flaps)
{
	fixture_start(&like_virtio, (struct wh_dpdk_config){ .core_count = 2 });
	fixture_connect(8);
	cr_assert_eq(fixture_count("link_speed_mbps"), 25000);
	for (unsigned flap = 1; flap <= 3; flap++) {
		cr_assert_eq(fixture.announcements, flap);
		fixture_send_all(200000);
		fixture_run_ms(1);
		card.link_up = false;
		fixture_run_ms(1500);
		cr_assert(fixture_count("link_up") == 0 && fixture_count("link_downs") == flap);
		cr_assert_not(wh_dpdk_pending(fixture.cores[0].core), "a core would spin");
		card.link_up = true;
		fixture_await_echoes();
		fixture_run_ms(200);
	}
	cr_assert_eq(fixture_logged("the link of " FIXTURE_DEVICE " is down"), 3);
	cr_assert_eq(fixture_logged("the link of " FIXTURE_DEVICE " is up at 25000 Mbit/s"), 4);
	fixture_stop();
}

Test(link_monitor, the_announcement_waits_for_room_behind_a_full_ring)
{
	fixture_start(&like_virtio, (struct wh_dpdk_config){ .no_tso = true });
	for (unsigned at = 0; at < 40; at++)
		fixture_open(&fixture.cores[0], FIXTURE_PORT);
	fixture_await_echoes();
	card.link_up = false;
	fixture_send_all(20000);
	fixture_run_ms(200);
	cr_assert_gt(fixture_count("device_busy"), 0);
	cr_assert_eq(fixture.announcements, 1);
	card.link_up = true;
	fixture_monitor();
	fixture_await_echoes();
	cr_assert_eq(fixture.announcements, 2);
	fixture_stop();
}

static void set_mode(enum wh_net_mode mode)
{
	for (unsigned core = 0; core < fixture.config.core_count; core++)
		wh_dpdk_set_mode(fixture.cores[core].core, mode, fixture.now_us);
}

Test(link_monitor, silent_cores_drain_their_queues_and_send_nothing_when_the_link_returns)
{
	fixture_start(&like_virtio, (struct wh_dpdk_config){ .core_count = 2 });
	fixture_connect(8);
	fixture_run_ms(100);
	set_mode(WH_NET_SILENT);

	uint64_t sent = fixture_count("tx_packets");

	card.link_up = false;
	fixture_run_ms(200);
	cr_assert_not(wh_dpdk_is_link_up(fixture.dpdk));
	card.link_up = true;
	fixture_send_all(1000);
	fixture_run_ms(200);
	cr_assert(wh_dpdk_is_link_up(fixture.dpdk));
	cr_assert_geq(fixture_count("drop_standby"), 8);
	cr_assert_eq(fixture_count("tx_packets"), sent);
	set_mode(WH_NET_CLAIMING);
	fixture_await_echoes();
	cr_assert_gt(fixture.announcements, 1);
	fixture_stop();
}

/* Traffic is under way in both directions when the card hangs. */
static void hang_and_recover(void)
{
	uint64_t resets = fixture_count("resets"), announcements = fixture.announcements;

	fixture_send_all(60000);
	for (unsigned iteration = 0; iteration < 3; iteration++) {
		fixture_poll_peer();
		fixture_poll_cores();
	}

	uint64_t packets = fixture_count("rx_packets");

	card_hang();
	fixture_await_echoes();
	fixture_run_ms(200);
	cr_assert_eq(fixture_count("resets"), resets + 1);
	cr_assert_eq(fixture_count("link_up"), 1);
	cr_assert_eq(fixture.announcements, announcements + 1);
	cr_assert_gt(fixture_count("rx_packets"), packets);
	cr_assert_eq(fixture_count("tcp_resets_sent"), 0);
}

static void assert_survives_resets(const struct card_model *model, struct wh_dpdk_config config)
{
	fixture_start(model, config);
	fixture_connect(16);
	hang_and_recover();
	hang_and_recover();

	uint64_t received = 0;

	for (unsigned queue = 0; queue < CARD_QUEUES_MAX; queue++)
		received += card.seen.received[queue];
	/* Frames that arrive while the card is being started are not counted. */
	cr_assert(fixture_count("rx_packets") <= received &&
		  fixture_count("rx_packets") + 128 >= received);
	cr_assert_eq(fixture_logged("has been reset"), 2);
	fixture_stop();
}

Test(link_monitor, connections_stay_on_their_cores_through_a_reset)
{
	assert_survives_resets(&like_i40e, (struct wh_dpdk_config){ .core_count = 3 });
}

Test(link_monitor, a_reset_restores_the_mac_address_the_vlan_and_the_mtu)
{
	assert_survives_resets(&like_ixgbe_vf,
			       (struct wh_dpdk_config){ .core_count = 3, .vlan = 9, .mtu = 4000 });
}

Test(link_monitor, a_watchdog_is_run_and_its_card_may_come_back_with_another_key)
{
	assert_survives_resets(&like_ena, (struct wh_dpdk_config){ .core_count = 2 });
}

Test(link_monitor, a_card_that_has_no_reset_is_stopped_and_started)
{
	assert_survives_resets(&like_mlx5, (struct wh_dpdk_config){ .core_count = 2 });
}

Test(link_monitor, a_reset_that_fails_is_tried_again_and_logged_once)
{
	fixture_start(&like_i40e, (struct wh_dpdk_config){ .core_count = 2 });
	fixture_open(&fixture.cores[1], FIXTURE_PORT);
	fixture_connect(4);
	card.resets_to_fail = 10;
	card_hang();
	fixture_run_ms(300);
	fixture_send_all(10000);
	fixture_run_ms(400);
	cr_assert(fixture_count("resets") == 0 && fixture_count("link_up") == 0);
	fixture_await_echoes();
	cr_assert_eq(card.seen.resets, 11);
	cr_assert_eq(fixture_logged("cannot reset " FIXTURE_DEVICE), 1);
	fixture_stop();
}

Test(link_monitor, a_reset_waits_for_the_last_core)
{
	fixture_start(&like_i40e, (struct wh_dpdk_config){ .core_count = 2 });
	fixture.cores[1].is_stalled = true;
	card_hang();
	fixture_run_ms(1000);
	cr_assert_eq(card.seen.resets, 0);
	fixture.cores[1].is_stalled = false;
	fixture_run_ms(200);
	cr_assert_eq(card.seen.resets, 1);
	fixture_stop();
}

/* Relaxed: pthread_join orders everything else. */
static atomic_bool is_over;

static void *poll_core(void *argument)
{
	const struct host *host = argument;

	while (!atomic_load_explicit(&is_over, memory_order_relaxed)) {
		for (unsigned iteration = 0; iteration < 1000; iteration++)
			wh_dpdk_receive(host->core, fixture.now_us);
		sched_yield();
	}
	return NULL;
}

Test(link_monitor, threads_that_poll_are_out_of_the_driver_during_a_reset)
{
	pthread_t threads[2];

	fixture_start(&like_i40e, (struct wh_dpdk_config){ .core_count = 2 });
	fixture_run_ms(1);
	for (size_t at = 0; at < WH_COUNT_OF(threads); at++)
		cr_assert_eq(pthread_create(&threads[at], NULL, poll_core, &fixture.cores[at]), 0);
	for (unsigned reset = 1; reset <= RESETS_UNDER_THREADS; reset++) {
		card_hang();
		while (card.seen.resets < reset) {
			fixture_monitor();
			sched_yield();
		}
	}
	atomic_store_explicit(&is_over, true, memory_order_relaxed);
	for (size_t at = 0; at < WH_COUNT_OF(threads); at++)
		pthread_join(threads[at], NULL);
	fixture_exercise(4);
	fixture_stop();
}
