#include "dataplane/lib/meter.h"

/* Nothing was counted after this sample fell due, or it would have been taken then. So if that is
 * a period ago, the last period is known to have been idle. */
void wh_meter_sample(struct wh_meter *meter, uint64_t now_us)
{
	meter->older = meter->newer;
	meter->newer = meter->latest;
	meter->newer.at_us = now_us;
	if (now_us >= meter->older.at_us + 2 * WH_METER_PERIOD_US) {
		meter->older = meter->latest;
		meter->older.at_us = now_us - WH_METER_PERIOD_US;
	}
}

struct wh_meter_reading wh_meter_read(struct wh_meter *meter, uint64_t now_us)
{
	struct wh_meter_reading reading = { .idle_us = now_us - meter->latest.at_us };

	if (now_us >= meter->newer.at_us + WH_METER_PERIOD_US)
		wh_meter_sample(meter, now_us);

	double per_second = (double)WH_SECOND_US / (double)WH_MAX(now_us - meter->older.at_us, 1);

	for (unsigned flow = 0; flow < WH_METER_FLOWS; flow++) {
		reading.counts[flow] = meter->latest.counts[flow];
		reading.rates[flow] =
			(double)(reading.counts[flow] - meter->older.counts[flow]) * per_second;
	}
	return reading;
}

void wh_meter_reading_add(struct wh_meter_reading *sum, const struct wh_meter_reading *part)
{
	for (unsigned flow = 0; flow < WH_METER_FLOWS; flow++) {
		sum->counts[flow] += part->counts[flow];
		sum->rates[flow] += part->rates[flow];
	}
}
