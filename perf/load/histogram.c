#include "perf/load/histogram.h"

#define STEPS (1U << WH_HISTOGRAM_STEP_BITS)

static size_t bucket_of(uint64_t value)
{
	unsigned shift = 63 - (unsigned)__builtin_clzll(value | STEPS) - WH_HISTOGRAM_STEP_BITS;

	return (size_t)shift * STEPS + (value >> shift);
}

static uint64_t highest_in(size_t bucket)
{
	size_t shift = WH_MAX(bucket / STEPS, 1) - 1;

	return (bucket - shift * STEPS) << shift | wh_low_bits(shift);
}

void wh_histogram_add(struct wh_histogram *histogram, uint64_t value, uint64_t count)
{
	histogram->buckets[bucket_of(value)] += count;
	histogram->count += count;
	histogram->max = WH_MAX(histogram->max, value);
}

void wh_histogram_merge(struct wh_histogram *into, const struct wh_histogram *from)
{
	for (size_t bucket = 0; bucket <= bucket_of(from->max); bucket++)
		into->buckets[bucket] += from->buckets[bucket];
	into->count += from->count;
	into->max = WH_MAX(into->max, from->max);
}

uint64_t wh_histogram_quantile(const struct wh_histogram *histogram, double fraction)
{
	uint64_t seen = 0;

	for (size_t bucket = 0; bucket < WH_HISTOGRAM_BUCKETS; bucket++) {
		seen += histogram->buckets[bucket];
		if (seen > 0 && (double)seen >= fraction * (double)histogram->count)
			return WH_MIN(highest_in(bucket), histogram->max);
	}
	return 0;
}
