/* CUBIC's window function, in integers. */
#include "dataplane/net/cubic.h"

/* The factor of a cut, and that of fast convergence, (1 + beta) / 2 (RFC 9438 4.6 and 4.7). */
#define BETA_PERCENT 70
#define CONVERGENCE_PERCENT ((100 + BETA_PERCENT) / 2)

/* With 3 * (1 - beta) / (1 + beta) segments for each RTT, the mean window is Reno's (4.3). */
#define ALPHA_PERMILLE (3000 * (100 - BETA_PERCENT) / (100 + BETA_PERCENT))

/* 1 / C, where C is 0.4 segments for each cubed second (5.1). */
#define CUBED_MS_PER_SEGMENT UINT64_C(2500000000)

/* The curve has passed any window by then, and its cube still fits in 64 bits. */
#define ELAPSED_MS_MAX (1U << 20)

/* The window grows in this many steps for each RTT. That saves the divisions on most ACKs, and
 * keeps a step well above the one byte to which it is rounded. */
#define STEPS_PER_WINDOW 16

static uint32_t percent_of(uint32_t bytes, uint32_t percent)
{
	return (uint32_t)((uint64_t)bytes * percent / 100);
}

uint32_t wh_cubic_cut(struct wh_cubic *cubic, uint32_t cwnd)
{
	*cubic = (struct wh_cubic){
		/* A window that falls short of its last peak makes room for a new flow. */
		.w_max = cwnd < cubic->w_max ? percent_of(cwnd, CONVERGENCE_PERCENT) : cwnd,
		.cwnd_prior = cwnd,
	};
	return percent_of(cwnd, BETA_PERCENT);
}

void wh_cubic_forget(struct wh_cubic *cubic)
{
	*cubic = (struct wh_cubic){ .cwnd_prior = cubic->cwnd_prior };
}

static uint32_t cube_root(uint64_t cube)
{
	uint64_t root = 0;

	for (uint64_t bit = ELAPSED_MS_MAX / 2; bit > 0; bit /= 2) {
		if ((root + bit) * (root + bit) * (root + bit) <= cube)
			root += bit;
	}
	return (uint32_t)root;
}

/* RFC 9438 4.2, and 4.10 if there was no congestion event. */
static void begin_epoch(struct wh_cubic *cubic, uint32_t cwnd, uint32_t mss)
{
	cubic->w_max = WH_MAX(cubic->w_max, cwnd);
	cubic->w_est = cwnd;
	cubic->k_ms = cube_root((cubic->w_max - cwnd) * CUBED_MS_PER_SEGMENT / mss);
}

/* W_cubic(t) = C * (t - K)^3 + W_max */
static int64_t w_cubic(const struct wh_cubic *cubic, uint32_t t_us, uint32_t mss)
{
	int64_t ms = (int64_t)(t_us / 1000) - cubic->k_ms;

	return cubic->w_max + ms * ms * ms / 10000 * mss / (int64_t)(CUBED_MS_PER_SEGMENT / 10000);
}

uint32_t wh_cubic_grow(struct wh_cubic *cubic, const struct wh_cubic_ack *ack)
{
	int64_t cwnd = ack->cwnd;

	if (cubic->w_est == 0)
		begin_epoch(cubic, ack->cwnd, ack->mss);
	else
		cubic->elapsed_us =
			WH_MIN(cubic->elapsed_us + ack->elapsed_us, ELAPSED_MS_MAX * 1000);
	cubic->acked_bytes += ack->bytes;
	if (cubic->acked_bytes < cwnd / STEPS_PER_WINDOW)
		return ack->cwnd;

	int64_t acked = WH_MIN(cubic->acked_bytes, cwnd);
	int64_t alpha = cubic->w_est < cubic->cwnd_prior ? ALPHA_PERMILLE : 1000;

	cubic->acked_bytes = 0;
	cubic->w_est += (uint32_t)((alpha * ack->mss * acked / cwnd + 500) / 1000);
	/* 4.3: on a short path, Reno is the faster. */
	if (w_cubic(cubic, cubic->elapsed_us, ack->mss) < cubic->w_est)
		return WH_MAX(cubic->w_est, ack->cwnd);

	/* 4.4 and 4.5: aim for where the curve will be in one RTT. */
	int64_t ahead = w_cubic(cubic, cubic->elapsed_us + ack->srtt_us, ack->mss) - cwnd;

	ahead = WH_MIN(ahead, cwnd / 2);
	return (uint32_t)(cwnd + WH_MAX(ahead, 0) * acked / cwnd);
}
