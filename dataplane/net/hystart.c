/* The algorithm of RFC 9406 4.2, with the constants of 4.3. */
#include "dataplane/net/hystart.h"

#define RISE_US_MIN 4000U
#define RISE_US_MAX 16000U
#define RISE_DIVISOR 8
#define SAMPLES_MIN 8
#define CSS_ROUNDS 5

static void begin_round(struct wh_hystart *hystart, uint32_t end)
{
	hystart->round_end = end;
	hystart->last_min_rtt_us = hystart->min_rtt_us;
	hystart->min_rtt_us = UINT32_MAX;
	hystart->samples = 0;
	hystart->css_rounds += hystart->baseline_rtt_us != 0;
}

static bool rtt_has_risen(const struct wh_hystart *hystart)
{
	uint32_t last_us = hystart->last_min_rtt_us;
	uint32_t rise_us = WH_MIN(last_us / RISE_DIVISOR, RISE_US_MAX);

	return last_us != 0 && hystart->min_rtt_us >= last_us + WH_MAX(rise_us, RISE_US_MIN);
}

enum wh_hystart_phase wh_hystart_sample(struct wh_hystart *hystart, uint32_t rtt_us,
					struct wh_tcp_range outstanding)
{
	/* Gigabytes may have passed since the last sample, so `round_end` can seem to be ahead. */
	if (hystart->min_rtt_us == 0 ||
	    hystart->round_end - outstanding.start > outstanding.end - outstanding.start)
		begin_round(hystart, outstanding.end);
	if (hystart->css_rounds >= CSS_ROUNDS)
		return WH_HYSTART_DONE;
	hystart->min_rtt_us = WH_MIN(hystart->min_rtt_us, rtt_us);
	hystart->samples += hystart->samples < SAMPLES_MIN;
	if (hystart->samples == SAMPLES_MIN) {
		if (hystart->min_rtt_us < hystart->baseline_rtt_us)
			hystart->baseline_rtt_us = hystart->css_rounds = 0;
		else if (hystart->baseline_rtt_us == 0 && rtt_has_risen(hystart))
			hystart->baseline_rtt_us = hystart->min_rtt_us;
	}
	return hystart->baseline_rtt_us != 0 ? WH_HYSTART_CONSERVATIVE : WH_HYSTART_SLOW_START;
}
