/* Counts what flows through something, and knows the rates of the last few seconds. It needs no
 * timer: whoever counts or reads next takes the sample that is due. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_METER_PERIOD_US (2500 * WH_MILLISECOND_US)

/* For an exchange, the first two are what came in and what went out. */
enum wh_meter_flow {
	WH_PUBLISHED,
	WH_DELIVERED,
	WH_ACKNOWLEDGED,
	WH_REDELIVERED,
	WH_METER_FLOWS,
};

/* Owner: the meter's. */
struct wh_sample {
	uint64_t at_us;
	uint64_t counts[WH_METER_FLOWS];
};

/* Owner: one core. All zeroes is a meter that has counted nothing. */
struct wh_meter {
	struct wh_sample latest;
	struct wh_sample newer, older;
};

/* Owner: whoever holds it. */
struct wh_meter_reading {
	uint64_t counts[WH_METER_FLOWS];
	double rates[WH_METER_FLOWS]; /* per second */
	uint64_t idle_us;
};

void wh_meter_sample(struct wh_meter *meter, uint64_t now_us);

static inline void wh_meter_add(struct wh_meter *meter, uint64_t now_us, enum wh_meter_flow flow,
				uint64_t count)
{
	if (now_us >= meter->newer.at_us + WH_METER_PERIOD_US)
		wh_meter_sample(meter, now_us);
	meter->latest.at_us = now_us;
	meter->latest.counts[flow] += count;
}

struct wh_meter_reading wh_meter_read(struct wh_meter *meter, uint64_t now_us);

void wh_meter_reading_add(struct wh_meter_reading *sum, const struct wh_meter_reading *part);
