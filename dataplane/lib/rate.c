#include "dataplane/lib/rate.h"

/* No event was counted since this sample fell due, or the sample would have been taken then. So if
 * it is a whole period overdue, the last period is known to have been idle. */
void wh_rate_sample(struct wh_rate *rate, uint64_t now_us)
{
	rate->older = rate->newer;
	rate->newer = rate->latest;
	rate->newer.at_us = now_us;
	if (now_us >= rate->older.at_us + 2 * WH_RATE_PERIOD_US) {
		rate->older = rate->latest;
		rate->older.at_us = now_us - WH_RATE_PERIOD_US;
	}
}

struct wh_rate_reading wh_rate_read(struct wh_rate *rate, uint64_t now_us)
{
	struct wh_rate_reading reading = { .idle_us = now_us - rate->latest.at_us };

	if (now_us >= rate->newer.at_us + WH_RATE_PERIOD_US)
		wh_rate_sample(rate, now_us);

	double per_second = (double)WH_SECOND_US / (double)WH_MAX(now_us - rate->older.at_us, 1);

	for (unsigned event = 0; event < WH_RATE_EVENTS; event++) {
		reading.counts[event] = rate->latest.counts[event];
		reading.rates[event] =
			(double)(reading.counts[event] - rate->older.counts[event]) * per_second;
	}
	return reading;
}

void wh_rate_reading_add(struct wh_rate_reading *sum, const struct wh_rate_reading *part)
{
	for (unsigned event = 0; event < WH_RATE_EVENTS; event++) {
		sum->counts[event] += part->counts[event];
		sum->rates[event] += part->rates[event];
	}
}
