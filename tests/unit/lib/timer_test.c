#include "dataplane/lib/timer.h"

#include "tests/unit/lib/fixture.h"

#define MS WH_MILLISECOND_US

struct probe {
	struct wh_timer timer;
	uint64_t due_us; /* the model: WH_NEVER unless it should be running */
	struct probe *to_stop;
};

static struct wh_wheel wheel;
static struct probe probes[100];

static void stop(struct probe *probe)
{
	wh_timer_stop(&probe->timer);
	probe->due_us = WH_NEVER;
}

static void set(struct probe *probe, uint64_t due_us)
{
	wh_timer_set(&wheel, &probe->timer, due_us);
	probe->due_us = due_us;
}

static void fire(struct wh_timer *timer, uint64_t now_us)
{
	struct probe *probe = WH_CONTAINER_OF(timer, struct probe, timer);

	CHECK(probe->due_us <= now_us);
	probe->due_us = WH_NEVER;
	if (probe->to_stop != NULL)
		stop(probe->to_stop);
}

static void fire_again_at_once(struct wh_timer *timer, uint64_t now_us)
{
	wh_timer_set(&wheel, timer, now_us);
}

static void set_up(void)
{
	wh_wheel_init(&wheel, 0);
	for (size_t at = 0; at < WH_COUNT_OF(probes); at++) {
		wh_timer_init(&probes[at].timer, fire);
		probes[at].due_us = WH_NEVER;
	}
}

TestSuite(timer, .init = set_up);

Test(timer, fires_once_and_never_early)
{
	cr_assert_eq(wh_wheel_next_us(&wheel), WH_NEVER);
	set(&probes[0], 5 * MS + 1);
	cr_assert_eq(wh_wheel_next_us(&wheel), 6 * MS);
	cr_assert_eq(wh_wheel_run(&wheel, 5 * MS), 0);
	cr_assert_eq(wh_wheel_run(&wheel, 6 * MS), 1);
	cr_assert_eq(wh_wheel_next_us(&wheel), WH_NEVER);
}

Test(timer, timer_without_a_callback_still_counts_as_due)
{
	probes[0].timer.fire = NULL;
	set(&probes[0], MS);
	cr_assert_eq(wh_wheel_run(&wheel, MS), 1);
}

Test(timer, deadline_beyond_one_revolution_waits_for_its_own)
{
	set(&probes[0], (2 * WH_WHEEL_SLOTS + 1) * MS);
	cr_assert_eq(wh_wheel_run(&wheel, MS), 0);
	cr_assert_eq(wh_wheel_run(&wheel, (WH_WHEEL_SLOTS + 1) * MS), 0);
	cr_assert_eq(wh_wheel_run(&wheel, (2 * WH_WHEEL_SLOTS + 1) * MS), 1);
}

Test(timer, callback_may_stop_a_timer_that_is_also_due)
{
	probes[0].to_stop = &probes[1];
	probes[1].to_stop = &probes[0];
	set(&probes[0], MS);
	set(&probes[1], MS);
	cr_assert_eq(wh_wheel_run(&wheel, MS), 1);
}

Test(timer, timer_that_sets_itself_fires_once_per_tick)
{
	probes[0].timer.fire = fire_again_at_once;
	set(&probes[0], MS);
	cr_assert_eq(wh_wheel_run(&wheel, 10 * MS), 1);
	cr_assert_eq(wh_wheel_run(&wheel, 10 * MS), 0);
	cr_assert_eq(wh_wheel_run(&wheel, 11 * MS), 1);
}

Test(timer, random_use_is_never_early_nor_more_than_a_tick_late)
{
	uint64_t now_us = 0, fired = 0;

	for (int step = 0; step < 50000; step++) {
		struct probe *probe = &probes[draw(WH_COUNT_OF(probes))];

		if (draw(8) == 0)
			stop(probe);
		else
			set(probe, now_us + 1 + draw_magnitude(25));

		uint64_t next_us = wh_wheel_next_us(&wheel);

		now_us += draw(100) == 0 ? draw(10 * WH_SECOND_US) : draw_magnitude(13);

		unsigned count = wh_wheel_run(&wheel, now_us);

		CHECK(count == 0 || now_us >= next_us);
		fired += count;
		for (size_t at = 0; at < WH_COUNT_OF(probes); at++) {
			CHECK(probes[at].due_us > now_us / MS * MS);
			CHECK(wh_timer_running(&probes[at].timer) ==
			      (probes[at].due_us != WH_NEVER));
		}
	}
	cr_assert_gt(fired, 10000);
}
