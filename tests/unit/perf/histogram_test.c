#include <criterion/criterion.h>

#include "dataplane/lib/random.h"
#include "perf/load/histogram.h"

static struct wh_histogram histogram, other;

Test(histogram, a_value_is_reported_to_within_one_percent_and_never_too_low)
{
	struct wh_random random = { 1 };

	for (unsigned trial = 0; trial < 2000; trial++) {
		uint64_t value = wh_random_next(&random) >> trial % 64;

		histogram = (struct wh_histogram){ 0 };
		wh_histogram_add(&histogram, value, 1);
		wh_histogram_add(&histogram, UINT64_MAX, 1);

		uint64_t median = wh_histogram_quantile(&histogram, 0.5);

		cr_assert(median >= value && median - value <= value / 100);
	}
}

Test(histogram, rare_slow_values_show_only_in_the_tail)
{
	wh_histogram_add(&histogram, 10, 9900);
	wh_histogram_add(&other, 100, 90);
	wh_histogram_add(&other, 123456, 10);
	wh_histogram_merge(&histogram, &other);

	cr_assert_eq(wh_histogram_quantile(&histogram, 0.99), 10);
	cr_assert_eq(wh_histogram_quantile(&histogram, 0.999), 100);
	cr_assert_eq(wh_histogram_quantile(&histogram, 1), 123456);
}

Test(histogram, an_empty_histogram_reports_zero)
{
	cr_assert_eq(wh_histogram_quantile(&histogram, 0.5), 0);
}
