/* The sender's one timer. It serves retransmissions (RFC 6298), tail-loss probes and the reordering
 * window (RFC 8985), SYN retransmissions, zero-window probes, pacing and pauses. */
#include "dataplane/net/tcp.h"

#define RTO_FIRST_US WH_SECOND_US
#define RTO_AFTER_LOST_SYN_US (3 * WH_SECOND_US) /* RFC 6298 5.7 */
#define RTO_MIN_US (200 * WH_MILLISECOND_US)     /* any less would fire on delayed ACKs */
#define BACKOFF_MAX 8
#define UNANSWERED_MAX 9 /* timeouts in a row, which take at least 100 s (RFC 9293 3.8.3) */

#define PROBE_SLACK_US WH_MILLISECOND_US
#define DELAYED_ACK_US (50 * WH_MILLISECOND_US)
#define PROBES_MAX 6
#define RTO_RESTARTS_MAX 2 /* for a probe, and for the recovery that it starts */

static uint64_t plain_rto_us(const struct wh_tcp *tcb)
{
	const struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (recovery->srtt_us != WH_TCP_NO_RTT)
		return recovery->srtt_us + WH_MAX(4 * (uint64_t)recovery->rttvar_us, RTO_MIN_US);
	return tcb->state == WH_TCP_ESTABLISHED && tcb->syns_sent > 1 ? RTO_AFTER_LOST_SYN_US
								      : RTO_FIRST_US;
}

void wh_tcp_restart_if_idle(struct wh_tcp *tcb)
{
	if (tcb->net->now_us > tcb->recovery.probe_from_us + plain_rto_us(tcb))
		wh_tcp_congestion_restart(tcb);
}

/* Only the timeout resends what a peer has SACKed and then dropped, so it must come in the end. */
void wh_tcp_restart_rto(struct wh_tcp *tcb)
{
	if (tcb->recovery.rto_restarts == RTO_RESTARTS_MAX)
		return;
	tcb->recovery.rto_restarts++;
	tcb->recovery.rto_from_us = tcb->net->now_us;
}

/* A window of one segment that is still marked must fall further (RFC 9438 4.6). RFC 3168 6.1.2
 * waits for an RTO at once, which in a data centre is thousands of RTTs. These pauses double until
 * they get there, so each about halves the rate. */
void wh_tcp_pause(struct wh_tcp *tcb)
{
	struct wh_tcp_congestion *congestion = tcb->congestion;
	uint64_t first_us = WH_MAX(tcb->recovery.srtt_us, WH_MILLISECOND_US);
	uint64_t pause_us = WH_MAX(2 * (uint64_t)congestion->pause_us, first_us);

	congestion->pause_us = (uint32_t)WH_MIN(pause_us, plain_rto_us(tcb));
	congestion->paused_until_us = tcb->net->now_us + congestion->pause_us;
	tcb->recovery.is_paused = true;
}

static bool awaits_window(const struct wh_tcp *tcb)
{
	return tcb->snd_wnd == 0 && wh_transport_unsent_bytes(&tcb->transport) > 0;
}

/* The same timeout paces SYNs, retransmissions and window probes. */
static uint64_t rto_deadline_us(const struct wh_tcp *tcb)
{
	const struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (wh_tcp_outstanding(tcb) == 0 && !awaits_window(tcb))
		return WH_NEVER;
	return recovery->rto_from_us +
	       WH_MIN(plain_rto_us(tcb) << recovery->backoff, WH_TCP_RTO_MAX_US);
}

/* The tail-loss probe of RFC 8985 7.2, except that it repeats with back-off and also runs during
 * recovery. A lost probe or retransmission would otherwise cost an RTO: thousands of RTTs. */
static uint64_t probe_deadline_us(const struct wh_tcp *tcb)
{
	const struct wh_tcp_recovery *recovery = &tcb->recovery;
	uint64_t wait_us = 2 * (uint64_t)recovery->srtt_us + PROBE_SLACK_US;

	if (wh_tcp_outstanding(tcb) == tcb->flight.sacked_bytes || !tcb->has_sack ||
	    recovery->srtt_us == WH_TCP_NO_RTT || recovery->backoff > 0 ||
	    recovery->probes == PROBES_MAX)
		return WH_NEVER;
	/* On a path without loss, silence after little data is probably a delayed ACK. */
	if (wh_tcp_outstanding(tcb) < 2U * tcb->mss && !wh_tcp_is_lossy(tcb))
		wait_us += DELAYED_ACK_US;
	return recovery->probe_from_us + (wait_us << recovery->probes);
}

/* A timer that is no longer needed is left to fire: that is cheaper than stopping it each time. */
void wh_tcp_set_timer(struct wh_tcp *tcb)
{
	uint64_t rto_us = rto_deadline_us(tcb), probe_us = probe_deadline_us(tcb);
	uint64_t deadline_us = WH_MIN(rto_us, probe_us);

	if (tcb->recovery.awaits_pacer)
		deadline_us = WH_MIN(deadline_us, wh_tcp_pacer_deadline_us(tcb));
	if (tcb->recovery.is_paused)
		deadline_us = WH_MIN(deadline_us, tcb->congestion->paused_until_us);
	if (tcb->recovery.reorder_until_us != 0)
		deadline_us = WH_MIN(deadline_us, tcb->recovery.reorder_until_us);
	if (deadline_us != WH_NEVER)
		wh_timer_set(tcb->net->wheel, &tcb->timer, deadline_us);
}

static void on_rto(struct wh_tcp *tcb)
{
	wh_net_inc(tcb->net, WH_NET_TCP_RTO_EXPIRIES);
	wh_tcp_note_loss(tcb);
	wh_tcp_suspect_black_hole(tcb);
	wh_tcp_congestion_timed_out(tcb);
	wh_tcp_resend_all(tcb);
}

static void probe_window(struct wh_tcp *tcb)
{
	wh_net_inc(tcb->net, WH_NET_TCP_WINDOW_PROBES);
	tcb->probe_due = true;
}

static void probe_tail(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	wh_net_inc(tcb->net, WH_NET_TCP_TAIL_PROBES);
	/* RFC 8985 7.3 */
	if (recovery->probes == 0 && !wh_tcp_is_repairing(tcb))
		wh_tcp_restart_rto(tcb);
	recovery->probes++;
	recovery->probe_from_us = tcb->net->now_us;
	recovery->resend_due = true;
}

static void on_timeout(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	recovery->rto_from_us = tcb->net->now_us;
	recovery->backoff = WH_MIN(recovery->backoff + 1, BACKOFF_MAX);
	if (++recovery->unanswered == UNANSWERED_MAX)
		wh_tcp_time_out(tcb);
	else if (tcb->state != WH_TCP_ESTABLISHED)
		tcb->syn_due = true;
	else if (wh_tcp_outstanding(tcb) == 0)
		probe_window(tcb);
	else
		on_rto(tcb);
}

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_tcp *tcb = WH_CONTAINER_OF(timer, struct wh_tcp, timer);
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (tcb->state == WH_TCP_CLOSED)
		return;
	tcb->net->now_us = now_us;
	if (!tcb->has_next_hop)
		wh_list_remove(&tcb->work_link);
	wh_tcp_make_ready(tcb);
	recovery->awaits_pacer = false;
	if (recovery->is_paused && now_us >= tcb->congestion->paused_until_us)
		recovery->is_paused = false;
	if (now_us >= rto_deadline_us(tcb))
		on_timeout(tcb);
	else if (recovery->reorder_until_us != 0 && now_us >= recovery->reorder_until_us)
		wh_tcp_on_reorder_timeout(tcb);
	else if (now_us >= probe_deadline_us(tcb))
		probe_tail(tcb);
	wh_tcp_set_timer(tcb);
}

void wh_tcp_timeout_init(struct wh_tcp *tcb)
{
	tcb->recovery.srtt_us = WH_TCP_NO_RTT;
	wh_timer_init(&tcb->timer, on_timer);
}
