#include "dataplane/lib/rate.h"

#include "tests/unit/lib/fixture.h"

#define STEP_US (10 * WH_MILLISECOND_US)

static struct wh_rate rate;
static uint64_t now_us;

static struct wh_rate_reading count_for(uint64_t seconds, uint64_t per_step)
{
	for (uint64_t end_us = now_us + seconds * WH_SECOND_US; now_us < end_us;) {
		now_us += STEP_US;
		wh_rate_add(&rate, now_us, WH_DELIVERED, per_step);
	}
	return wh_rate_read(&rate, now_us);
}

Test(rate, the_rate_follows_a_change_within_two_periods)
{
	struct wh_rate_reading before = count_for(20, 1), reading = count_for(5, 30);

	cr_assert_float_eq(before.rates[WH_DELIVERED], 100, 1);
	cr_assert_float_eq(reading.rates[WH_DELIVERED], 3000, 30);
	cr_assert_eq(reading.counts[WH_DELIVERED], 2000 + 15000);
	cr_assert(reading.counts[WH_PUBLISHED] == 0 && reading.rates[WH_PUBLISHED] <= 0);
}

Test(rate, after_a_silence_the_rate_is_zero_and_the_count_stays)
{
	count_for(7, 5);

	struct wh_rate_reading reading = wh_rate_read(&rate, now_us + 60 * WH_SECOND_US);

	cr_assert_float_eq(reading.rates[WH_DELIVERED], 0, 0.001);
	cr_assert_eq(reading.counts[WH_DELIVERED], 3500);
	cr_assert_eq(reading.idle_us, 60 * WH_SECOND_US);
}

Test(rate, a_long_silence_does_not_dilute_what_follows)
{
	now_us = 3600 * WH_SECOND_US;

	struct wh_rate_reading reading = count_for(2, 10);

	cr_assert_gt(reading.rates[WH_DELIVERED], 400);
}

Test(rate, readings_add_up)
{
	struct wh_rate_reading part = count_for(10, 1), sum = part;

	wh_rate_reading_add(&sum, &part);
	cr_assert_eq(sum.counts[WH_DELIVERED], 2000);
	cr_assert_float_eq(sum.rates[WH_DELIVERED], 200, 2);
}
