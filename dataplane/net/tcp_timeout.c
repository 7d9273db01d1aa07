/* The sender's one timer: for retransmissions (RFC 6298), tail-loss probes and reordering (RFC
 * 8985), SYNs and a shut window. */
#include "dataplane/net/tcp.h"

#define RTO_FIRST_US WH_SECOND_US
#define RTO_AFTER_LOST_SYN_US (3 * WH_SECOND_US) /* RFC 6298 5.7 */
#define RTO_MIN_US (200 * WH_MILLISECOND_US)     /* any less would fire on delayed ACKs */
#define BACKOFF_MAX 8
#define UNANSWERED_MAX 10 /* at least 100 s of them (RFC 9293 3.8.3) */

#define PROBE_SLACK_US WH_MILLISECOND_US
#define DELAYED_ACK_US (50 * WH_MILLISECOND_US)
#define PROBES_MAX 6

static uint64_t plain_rto_us(const struct wh_tcp *conn)
{
	const struct wh_tcp_recovery *recovery = &conn->recovery;

	if (recovery->srtt_us != WH_NO_RTT)
		return recovery->srtt_us + WH_MAX(4 * (uint64_t)recovery->rttvar_us, RTO_MIN_US);
	return conn->state == WH_TCP_ESTABLISHED && conn->syns_sent > 1 ? RTO_AFTER_LOST_SYN_US
									: RTO_FIRST_US;
}

void wh_tcp_end_pause(struct wh_tcp *conn)
{
	if (conn->net->now_us > conn->recovery.probe_from_us + plain_rto_us(conn))
		wh_tcp_congestion_restart(conn);
}

static bool awaits_window(const struct wh_tcp *conn)
{
	return conn->snd_wnd == 0 && wh_transport_unsent_bytes(&conn->transport) > 0;
}

/* The same timeout paces SYNs, retransmissions and window probes. */
static uint64_t rto_deadline_us(const struct wh_tcp *conn)
{
	const struct wh_tcp_recovery *recovery = &conn->recovery;

	if (wh_tcp_outstanding(conn) == 0 && !awaits_window(conn))
		return WH_NEVER;
	return recovery->rto_from_us +
	       WH_MIN(plain_rto_us(conn) << recovery->backoff, WH_TCP_RTO_MAX_US);
}

/* RFC 8985 7.2, except that probes repeat with back-off and go on during recovery: a lost probe or
 * retransmission would otherwise cost an RTO, which is thousands of round trips. */
static uint64_t probe_deadline_us(const struct wh_tcp *conn)
{
	const struct wh_tcp_recovery *recovery = &conn->recovery;
	uint64_t wait_us = 2 * (uint64_t)recovery->srtt_us + PROBE_SLACK_US;

	if (wh_tcp_outstanding(conn) == 0 || !conn->has_sack || recovery->srtt_us == WH_NO_RTT ||
	    recovery->backoff > 0 || recovery->probes == PROBES_MAX)
		return WH_NEVER;
	/* On a clean path, silence after little data is most likely a delayed ACK. */
	if (wh_tcp_outstanding(conn) < 2U * conn->mss && !wh_tcp_is_lossy(conn))
		wait_us += DELAYED_ACK_US;
	return recovery->probe_from_us + (wait_us << recovery->probes);
}

/* A timer that is no longer needed is left to fire: that is cheaper than stopping it each time. */
void wh_tcp_set_timer(struct wh_tcp *conn)
{
	uint64_t rto_us = rto_deadline_us(conn), probe_us = probe_deadline_us(conn);
	uint64_t deadline_us = WH_MIN(rto_us, probe_us);

	if (conn->recovery.reorder_until_us != 0)
		deadline_us = WH_MIN(deadline_us, conn->recovery.reorder_until_us);
	if (deadline_us != WH_NEVER)
		wh_timer_set(conn->net->wheel, &conn->timer, deadline_us);
}

static void lose_everything(struct wh_tcp *conn)
{
	wh_net_tally(conn->net, WH_NET_TCP_RTO_EXPIRIES);
	wh_tcp_note_loss(conn);
	wh_tcp_suspect_black_hole(conn);
	wh_tcp_congestion_timed_out(conn);
	wh_tcp_start_over(conn);
}

static void probe_window(struct wh_tcp *conn)
{
	wh_net_tally(conn->net, WH_NET_TCP_WINDOW_PROBES);
	conn->probe_due = true;
}

static void expire(struct wh_tcp *conn)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	recovery->rto_from_us = conn->net->now_us;
	recovery->backoff = WH_MIN(recovery->backoff + 1, BACKOFF_MAX);
	if (++recovery->unanswered == UNANSWERED_MAX)
		wh_tcp_time_out(conn);
	else if (conn->state != WH_TCP_ESTABLISHED)
		conn->syn_due = true;
	else if (wh_tcp_outstanding(conn) == 0)
		probe_window(conn);
	else
		lose_everything(conn);
}

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_tcp *conn = WH_CONTAINER_OF(timer, struct wh_tcp, timer);
	struct wh_tcp_recovery *recovery = &conn->recovery;

	if (conn->state == WH_TCP_CLOSED)
		return;
	conn->net->now_us = now_us;
	if (!conn->has_next_hop)
		wh_list_remove(&conn->turn);
	wh_tcp_make_ready(conn);
	if (now_us >= rto_deadline_us(conn)) {
		expire(conn);
	} else if (recovery->reorder_until_us != 0 && now_us >= recovery->reorder_until_us) {
		wh_tcp_detect_loss(conn);
	} else if (now_us >= probe_deadline_us(conn)) {
		wh_net_tally(conn->net, WH_NET_TCP_TAIL_PROBES);
		recovery->probes++;
		recovery->probe_from_us = now_us;
		recovery->resend_due = true;
	}
	wh_tcp_set_timer(conn);
}

void wh_tcp_timeout_init(struct wh_tcp *conn)
{
	conn->recovery.srtt_us = WH_NO_RTT;
	wh_timer_init(&conn->timer, on_timer);
}
