/* Counts the messages through a queue or an exchange, and gives their rates over the last few
 * seconds. No timer is needed: the next call that adds or reads takes the sample that is due. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_RATE_PERIOD_US (2500 * WH_MILLISECOND_US)

/* An exchange uses the first two, for messages in and copies out. */
enum wh_rate_event {
	WH_PUBLISHED,
	WH_DELIVERED,
	WH_ACKNOWLEDGED,
	WH_REDELIVERED,
	WH_RATE_EVENTS,
};

struct wh_rate_counts {
	uint64_t at_us;
	uint64_t counts[WH_RATE_EVENTS];
};

/* Owner: one core. All zeroes is a valid start. */
struct wh_rate {
	struct wh_rate_counts latest;       /* the running counts, and the time of the last event */
	struct wh_rate_counts newer, older; /* samples of them, about a period apart */
};

struct wh_rate_reading {
	uint64_t counts[WH_RATE_EVENTS];
	double rates[WH_RATE_EVENTS]; /* per second */
	uint64_t idle_us;
};

void wh_rate_sample(struct wh_rate *rate, uint64_t now_us);

static inline void wh_rate_add(struct wh_rate *rate, uint64_t now_us, enum wh_rate_event event,
			       uint64_t count)
{
	if (now_us >= rate->newer.at_us + WH_RATE_PERIOD_US)
		wh_rate_sample(rate, now_us);
	rate->latest.at_us = now_us;
	rate->latest.counts[event] += count;
}

struct wh_rate_reading wh_rate_read(struct wh_rate *rate, uint64_t now_us);

void wh_rate_reading_add(struct wh_rate_reading *sum, const struct wh_rate_reading *part);
