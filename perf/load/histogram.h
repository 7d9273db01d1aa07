/* A log-linear histogram: each power of two is cut into 128 equal steps, so a value is known to
 * within 1%, whatever its size. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_HISTOGRAM_STEP_BITS 7
#define WH_HISTOGRAM_BUCKETS ((64 - WH_HISTOGRAM_STEP_BITS + 1) << WH_HISTOGRAM_STEP_BITS)

/* All zeroes is an empty histogram. Owner: one thread. */
struct wh_histogram {
	uint64_t count, max;
	uint64_t buckets[WH_HISTOGRAM_BUCKETS];
};

void wh_histogram_add(struct wh_histogram *histogram, uint64_t value, uint64_t count);
void wh_histogram_merge(struct wh_histogram *into, const struct wh_histogram *from);

/* The quantile, rounded up to the top of its bucket, so it is never too low. */
uint64_t wh_histogram_quantile(const struct wh_histogram *histogram, double fraction);
