/* The congestion window. It opens by slow start (RFC 5681) with HyStart++, and then follows CUBIC.
 * A loss or an ECN echo cuts ssthresh once for each window of data, and proportional rate reduction
 * (RFC 6937) takes cwnd there in one RTT. */
#include "dataplane/net/tcp.h"

#define NO_SSTHRESH UINT32_MAX

void wh_tcp_congestion_start(struct wh_tcp *tcb)
{
	/* RFC 6928 2: use one segment if the SYN was retransmitted more than once. */
	tcb->recovery.cwnd = tcb->syns_sent > 2 ? tcb->mss : wh_tcp_initial_window(tcb);
	tcb->recovery.ssthresh = NO_SSTHRESH;
}

struct wh_tcp_congestion *wh_tcp_congestion_of(struct wh_tcp *tcb)
{
	if (tcb->congestion == NULL)
		tcb->congestion = wh_heap_zalloc(tcb->net->heap, sizeof(*tcb->congestion));
	return tcb->congestion;
}

static void note_cwnd_in_use(struct wh_tcp *tcb)
{
	tcb->recovery.cwnd_in_use = true;
	tcb->recovery.in_use_end = tcb->snd_nxt;
}

/* cwnd grows only by the ACKs of a flight that it held back (RFC 9438 5.8). In slow start half of
 * it is enough, since those ACKs double the flight. */
static void check_cwnd_use(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	size_t wanted = wh_tcp_pipe(tcb);

	if (recovery->awaits_pacer)
		wanted = WH_MIN(wanted + wh_transport_unsent_bytes(&tcb->transport), tcb->snd_wnd);
	if (recovery->cwnd < recovery->ssthresh ? wanted >= recovery->cwnd / 2
						: wanted + tcb->mss > recovery->cwnd)
		note_cwnd_in_use(tcb);
	else if (!wh_tcp_before(tcb->snd_una, recovery->in_use_end))
		recovery->cwnd_in_use = false;
}

void wh_tcp_congestion_sent(struct wh_tcp *tcb, uint32_t bytes)
{
	check_cwnd_use(tcb);
	if (wh_tcp_is_reducing(tcb))
		tcb->congestion->prr.sent_bytes += bytes;
	if (wh_tcp_is_paced(tcb))
		wh_tcp_pacer_sent(tcb, bytes);
}

/* HyStart++ guards only a slow start that has no ssthresh to end it. It looks for a rise of several
 * milliseconds, so it has nothing to do while the RTT is short. */
static enum wh_hystart_phase slow_start_phase(struct wh_tcp *tcb, uint32_t rtt_us)
{
	if (tcb->recovery.ssthresh != NO_SSTHRESH || rtt_us == WH_TCP_NO_RTT ||
	    (tcb->congestion == NULL && rtt_us < WH_TCP_LONG_PATH_US))
		return WH_HYSTART_SLOW_START;
	return wh_hystart_sample(&wh_tcp_congestion_of(tcb)->hystart, rtt_us,
				 (struct wh_tcp_range){ tcb->snd_una, tcb->snd_nxt });
}

/* Every acknowledged byte counts (RFC 3465), however many one ACK covers. */
static uint32_t slow_start(struct wh_tcp *tcb, uint32_t bytes, uint32_t rtt_us)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	enum wh_hystart_phase phase = slow_start_phase(tcb, rtt_us);

	if (phase == WH_HYSTART_DONE)
		recovery->ssthresh = recovery->cwnd;
	else if (phase == WH_HYSTART_CONSERVATIVE)
		bytes /= WH_HYSTART_GROWTH_DIVISOR;
	return WH_MIN(recovery->cwnd + bytes, recovery->ssthresh);
}

static uint32_t avoid_congestion(struct wh_tcp *tcb, uint32_t bytes)
{
	struct wh_tcp_congestion *congestion = wh_tcp_congestion_of(tcb);
	uint32_t srtt_us = WH_MIN(tcb->recovery.srtt_us, WH_TCP_RTO_MAX_US);
	struct wh_cubic_ack ack = {
		.cwnd = tcb->recovery.cwnd,
		.mss = tcb->mss,
		.bytes = bytes,
		.srtt_us = srtt_us,
		/* A longer gap means that cwnd was not in use, which must not count (4.2). */
		.elapsed_us =
			(uint32_t)WH_MIN(tcb->net->now_us - congestion->grown_us, 2 * srtt_us),
	};

	congestion->grown_us = tcb->net->now_us;
	congestion->pause_us = 0;
	return wh_cubic_grow(&congestion->cubic, &ack);
}

void wh_tcp_congestion_acked(struct wh_tcp *tcb, uint32_t bytes, uint32_t rtt_us)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (!recovery->cwnd_in_use || recovery->cwnd >= tcb->send_window.bytes)
		return;

	uint32_t cwnd = recovery->cwnd < recovery->ssthresh ? slow_start(tcb, bytes, rtt_us)
							    : avoid_congestion(tcb, bytes);

	/* A cut of a larger cwnd might not slow the connection at all. */
	recovery->cwnd = WH_MIN(cwnd, tcb->send_window.bytes);
}

/* RFC 9438 4.6. A marked segment still arrives, so ECN alone could not slow a sender that kept two
 * segments in flight. */
void wh_tcp_congestion_cut(struct wh_tcp *tcb, enum wh_tcp_signal signal)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	struct wh_tcp_congestion *congestion = wh_tcp_congestion_of(tcb);
	/* The send window may have shrunk since cwnd grew. */
	uint32_t cwnd = WH_MIN(recovery->cwnd, tcb->send_window.bytes);
	uint32_t least = signal == WH_TCP_ECN_ECHO ? tcb->mss : 2U * tcb->mss;
	uint32_t left;

	wh_net_inc(tcb->net, WH_NET_TCP_CONGESTIONS);
	wh_tcp_undo_save(tcb);
	left = wh_cubic_cut(&congestion->cubic, cwnd);
	recovery->ssthresh = WH_MAX(left, least);
	recovery->cwnd_in_use = false;
	congestion->prr = (struct wh_tcp_prr){ 0 };
	tcb->cwr_due = tcb->has_ecn;
	if (signal == WH_TCP_ECN_ECHO && cwnd < 2U * tcb->mss)
		wh_tcp_pause(tcb);
}

/* RFC 6937 3, with the slow-start reduction bound. */
void wh_tcp_congestion_reduce(struct wh_tcp *tcb, uint32_t delivered_bytes)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	struct wh_tcp_prr *prr = &tcb->congestion->prr;
	uint32_t pipe = wh_tcp_pipe(tcb);
	uint64_t room;

	if (prr->flight_bytes == 0)
		prr->flight_bytes = pipe + tcb->flight.lost_bytes + delivered_bytes;
	prr->delivered_bytes += delivered_bytes;
	if (pipe > recovery->ssthresh) {
		uint64_t due = (prr->delivered_bytes * recovery->ssthresh + prr->flight_bytes - 1) /
			       prr->flight_bytes;

		room = due - WH_MIN(due, prr->sent_bytes);
	} else {
		uint64_t owed =
			prr->delivered_bytes - WH_MIN(prr->delivered_bytes, prr->sent_bytes);

		room = WH_MAX(owed, delivered_bytes) + tcb->mss;
		room = WH_MIN(room, recovery->ssthresh - pipe);
	}
	recovery->cwnd = (uint32_t)WH_MIN(pipe + room, tcb->send_window.bytes);
}

/* RFC 9438 4.8. If this window of data has had its cut, the timeout proves that it was needed. */
void wh_tcp_congestion_timed_out(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (recovery->state == WH_TCP_NO_LOSS)
		wh_tcp_congestion_cut(tcb, WH_TCP_LOSS);
	else if (wh_tcp_is_reducing(tcb))
		wh_tcp_undo_forbid(tcb);
	wh_cubic_forget(&wh_tcp_congestion_of(tcb)->cubic);
	recovery->cwnd = tcb->mss;
	note_cwnd_in_use(tcb);
}

/* RFC 5681 4.1. Slow start leads back to most of the old window (RFC 2861 3). */
void wh_tcp_congestion_restart(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (recovery->cwnd <= wh_tcp_initial_window(tcb))
		return;
	recovery->ssthresh = WH_MAX(recovery->ssthresh, recovery->cwnd / 4 * 3);
	recovery->cwnd = wh_tcp_initial_window(tcb);
	/* All that it knew of the path is stale. */
	wh_tcp_congestion_release(tcb);
}

void wh_tcp_congestion_release(struct wh_tcp *tcb)
{
	wh_heap_free(tcb->net->heap, tcb->congestion);
	tcb->congestion = NULL;
	tcb->recovery.awaits_pacer = tcb->recovery.is_paused = false;
}
