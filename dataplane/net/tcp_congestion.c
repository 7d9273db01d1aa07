/* The congestion window: Reno (RFC 5681) with byte counting (RFC 3465), except that a loss alone
 * does not cut cwnd. Plain Reno keeps about nine segments in flight at 2% loss, even on an idle
 * path.
 *
 * A congested path shows one of two signs: with deep buffers the RTT grows, and with shallow ones
 * the loss rate does. A loss with neither sign is only retransmitted. */
#include "dataplane/net/tcp.h"

#define FIRST_WINDOW_SEGMENTS 10 /* RFC 6928 */

/* Loss is heavy if at least 1 in 20 of the last few hundred segments was lost. */
#define HEAVY_LOSS_ONE_IN 20
#define RECENT_SEGMENTS 512

/* With neither sign, cwnd grows by a sixteenth per RTT. At Reno's one segment per RTT, a path of 1
 * Gbit/s and 20 ms would take 17 s to recover from one halving. */
#define GROWTH_ONE_IN 16

/* This many segments may be queued even on an idle path, because both ends work in bursts. */
#define BURST_SEGMENTS 64

/* A stall at either end delays one window of data, but a standing queue delays every window. */
#define STANDING_WINDOWS 2

void wh_tcp_congestion_start(struct wh_tcp *tcb)
{
	/* RFC 6928 2: use one segment if the SYN was retransmitted more than once. */
	tcb->recovery.cwnd = (tcb->syns_sent > 2 ? 1 : FIRST_WINDOW_SEGMENTS) * tcb->mss;
	tcb->recovery.ssthresh = UINT32_MAX;
}

void wh_tcp_congestion_sent(struct wh_tcp *tcb, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	recovery->recent_bytes += bytes;
	if (recovery->recent_bytes > RECENT_SEGMENTS * (uint32_t)tcb->mss &&
	    recovery->recent_bytes / 2 > recovery->cwnd) {
		recovery->recent_bytes /= 2;
		recovery->recent_lost_bytes /= 2;
	}
}

/* Estimates the bytes queued in the path as cwnd * (RTT - minimum RTT) / RTT. */
void wh_tcp_congestion_rtt(struct wh_tcp *tcb, uint32_t rtt_us)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	uint64_t harmless_bytes = recovery->cwnd / 8 + BURST_SEGMENTS * (uint32_t)tcb->mss;

	if ((uint64_t)recovery->cwnd * (rtt_us - tcb->flight.min_rtt_us) <= harmless_bytes * rtt_us)
		recovery->no_queue_bytes = STANDING_WINDOWS * recovery->cwnd;
}

static bool loss_is_heavy(const struct wh_tcp *tcb)
{
	const struct wh_tcp_recovery *recovery = &tcb->recovery;

	/* Without SACK the loss rate is unknown, so behave as plain Reno. */
	return !tcb->has_sack ||
	       recovery->recent_lost_bytes >= recovery->recent_bytes / HEAVY_LOSS_ONE_IN;
}

static bool path_seems_full(const struct wh_tcp *tcb)
{
	return tcb->recovery.no_queue_bytes == 0 || loss_is_heavy(tcb);
}

/* RFC 5681 3.1. cwnd grows only while it is being used. */
void wh_tcp_congestion_acked(struct wh_tcp *tcb, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	recovery->no_queue_bytes -= WH_MIN(bytes, recovery->no_queue_bytes);
	if (recovery->state == WH_TCP_FAST_RECOVERY || !recovery->cwnd_in_use ||
	    recovery->cwnd >= tcb->send_window.bytes)
		return;
	if (recovery->cwnd < recovery->ssthresh) {
		recovery->cwnd = WH_MIN(recovery->cwnd + bytes, recovery->ssthresh);
		return;
	}

	/* How many bytes must be acknowledged for cwnd to grow by one segment. */
	uint32_t step = recovery->cwnd;

	if (!path_seems_full(tcb))
		step = WH_MIN(step, GROWTH_ONE_IN * (uint32_t)tcb->mss);
	/* Cap what was accumulated under a larger step, or cwnd would jump. */
	recovery->growth_bytes = WH_MIN(recovery->growth_bytes, step) + bytes;
	recovery->cwnd += recovery->growth_bytes / step * tcb->mss;
	recovery->growth_bytes %= step;
}

static void cut_window(struct wh_tcp *tcb, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	wh_net_inc(tcb->net, WH_NET_TCP_CONGESTIONS);
	recovery->ssthresh = WH_MAX(bytes, 2U * tcb->mss);
	recovery->cwnd = recovery->ssthresh;
	recovery->growth_bytes = 0;
}

bool wh_tcp_congestion_lost(struct wh_tcp *tcb, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	recovery->recent_lost_bytes =
		WH_MIN(recovery->recent_lost_bytes + bytes, recovery->recent_bytes);
	/* Cut at most once for each window of data (RFC 5681 4.3). */
	if (recovery->state == WH_TCP_FAST_RECOVERY || recovery->state == WH_TCP_RESEND_ALL)
		return false;
	if (!path_seems_full(tcb))
		return false;
	/* A standing queue alone is an early sign, and gets the milder cut of RFC 9438 4.6. */
	cut_window(tcb, loss_is_heavy(tcb) ? recovery->cwnd / 2 : recovery->cwnd / 10 * 7);
	return true;
}

void wh_tcp_congestion_not_lost(struct wh_tcp *tcb, uint32_t bytes)
{
	tcb->recovery.recent_lost_bytes -= WH_MIN(bytes, tcb->recovery.recent_lost_bytes);
}

/* RFC 5681 3.1 */
void wh_tcp_congestion_timed_out(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (recovery->state == WH_TCP_NO_LOSS || recovery->state == WH_TCP_RANDOM_LOSS)
		cut_window(tcb, recovery->cwnd / 2);
	recovery->cwnd = tcb->mss;
	recovery->cwnd_in_use = true;
}

/* RFC 5681 4.1. Slow start leads back to most of the old window (RFC 2861 3). */
void wh_tcp_congestion_restart(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	recovery->ssthresh = WH_MAX(recovery->ssthresh, recovery->cwnd / 4 * 3);
	recovery->cwnd = WH_MIN(recovery->cwnd, FIRST_WINDOW_SEGMENTS * (uint32_t)tcb->mss);
}
