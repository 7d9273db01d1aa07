/* The sender's control loop: acknowledgements, round-trip time (RFC 6298), and loss detection (RFC
 * 8985, or RFC 6582 for a peer without SACK). */
#include "dataplane/net/tcp.h"

#define LOSSY_S 10

#define DUPLICATE_ACKS_FOR_LOSS 3
#define PATIENCE_MAX 4
#define PATIENCE_STEP_US 750
#define PATIENCE_LIFE 16 /* RFC 8985 6.2, step 4 */

static uint32_t clock_of(const struct wh_tcp *conn)
{
	return (uint32_t)conn->net->now_us;
}

/* RFC 6298 2 */
static void take_rtt(struct wh_tcp_recovery *recovery, uint32_t rtt_us)
{
	rtt_us = WH_MIN(rtt_us, WH_TCP_RTO_MAX_US);
	if (recovery->srtt_us == WH_NO_RTT) {
		recovery->srtt_us = rtt_us;
		recovery->rttvar_us = rtt_us / 2;
		return;
	}

	uint32_t error_us = WH_MAX(rtt_us, recovery->srtt_us) - WH_MIN(rtt_us, recovery->srtt_us);

	recovery->rttvar_us = (3 * recovery->rttvar_us + error_us + 2) / 4;
	recovery->srtt_us = (7 * recovery->srtt_us + rtt_us + 4) / 8;
}

/* If our SYN went more than once, only a timestamp tells which was answered (RFC 6298 3). */
static void time_handshake(struct wh_tcp *conn, const struct wh_segment *segment)
{
	uint32_t echo_ms = wh_tcp_timestamp(conn->net, conn->ts_offset) - segment->timestamp_echo;

	if (conn->syns_sent == 1)
		take_rtt(&conn->recovery,
			 (uint32_t)(conn->net->now_us - conn->recovery.rto_from_us));
	else if (conn->has_timestamps && segment->has_timestamp &&
		 echo_ms < WH_TCP_RTO_MAX_US / WH_MILLISECOND_US)
		take_rtt(&conn->recovery, (echo_ms + 1) * (uint32_t)WH_MILLISECOND_US);
}

void wh_tcp_recovery_start(struct wh_tcp *conn, const struct wh_segment *segment)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	/* A cookie's timestamp is not the time. */
	if (conn->syns_sent > 0)
		time_handshake(conn, segment);
	wh_flight_init(&conn->flight, conn->snd_nxt, recovery->srtt_us);
	wh_tcp_congestion_start(conn);
	recovery->backoff = recovery->unanswered = 0;
}

void wh_tcp_note_loss(struct wh_tcp *conn)
{
	conn->recovery.lossy_until_s = wh_tcp_seconds(conn) + LOSSY_S;
}

/* Each loss is judged afresh until one is put down to congestion: the first few of a burst look
 * like chance. */
static void take_loss(struct wh_tcp *conn, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	wh_tcp_note_loss(conn);
	recovery->probe_unjudged = false;
	if (recovery->repair == WH_TCP_INTACT) {
		wh_net_tally(conn->net, WH_NET_TCP_RECOVERIES);
		recovery->repair = WH_TCP_MENDING;
		recovery->repair_end = conn->snd_nxt;
		recovery->resend_due = true;
		if (recovery->patience_life > 0 && --recovery->patience_life == 0)
			recovery->patience = 0;
	}
	if (wh_tcp_congestion_lost(conn, bytes)) {
		recovery->repair = WH_TCP_FAST_RECOVERY;
		recovery->repair_end = conn->snd_nxt;
	}
}

/* RFC 8985 6.2 stops at one round trip. On a short path a frame can be many of them late, so one
 * that goes on reordering earns more. */
static uint32_t patience_us(const struct wh_tcp_recovery *recovery)
{
	uint32_t usual_us = WH_MIN(recovery->srtt_us, WH_TCP_RTO_MAX_US) / 4 * recovery->patience;
	uint32_t least_us =
		recovery->patience > 1 ? (recovery->patience - 1U) * PATIENCE_STEP_US : 0;

	return WH_MAX(usual_us, least_us);
}

/* Whatever is overtaken counts as lost at once, until the path is seen to reorder: our timers are
 * far coarser than a round trip within a data centre. */
void wh_tcp_detect_loss(struct wh_tcp *conn)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;
	uint32_t lost_before = conn->flight.lost_bytes;
	uint32_t wait_us =
		wh_flight_detect_loss(&conn->flight, patience_us(recovery), clock_of(conn));

	recovery->reorder_until_us = wait_us > 0 ? conn->net->now_us + wait_us : 0;
	if (conn->flight.lost_bytes > lost_before)
		take_loss(conn, conn->flight.lost_bytes - lost_before);
}

static void lose_first_segment(struct wh_tcp *conn)
{
	uint32_t bytes = WH_MIN(wh_tcp_outstanding(conn), conn->mss);

	wh_flight_lose(&conn->flight, conn->net->heap,
		       (struct wh_span){ conn->snd_una, conn->snd_una + bytes });
	conn->recovery.resend_due = true;
}

/* RFC 5681 3.2 and RFC 6582 3.2 */
static void follow_without_sack(struct wh_tcp *conn, uint32_t acked_bytes, bool is_duplicate)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	if (acked_bytes > 0) {
		recovery->duplicate_acks = 0;
		if (recovery->repair == WH_TCP_FAST_RECOVERY)
			lose_first_segment(conn);
	} else if (is_duplicate && recovery->duplicate_acks < UINT16_MAX &&
		   ++recovery->duplicate_acks == DUPLICATE_ACKS_FOR_LOSS &&
		   recovery->repair == WH_TCP_INTACT) {
		lose_first_segment(conn);
		take_loss(conn, conn->flight.lost_bytes);
	}
}

/* RFC 2883 5 */
static bool reports_duplicate(const struct wh_segment *segment)
{
	const struct wh_span *sacks = segment->sacks;

	return wh_before(sacks[0].start, segment->ack) ||
	       (segment->sack_count > 1 && !wh_before(sacks[0].start, sacks[1].start) &&
		!wh_after(sacks[0].end, sacks[1].end));
}

static void take_sacks(struct wh_tcp *conn, const struct wh_segment *segment)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;
	uint32_t outstanding = wh_tcp_outstanding(conn), sacked_before = conn->flight.sacked_bytes;

	if (reports_duplicate(segment)) {
		struct wh_span twice = segment->sacks[0];

		if (twice.end == recovery->probe_end) {
			recovery->probe_unjudged = false;
		} else {
			conn->flight.reordered = true;
			wh_tcp_congestion_found(conn, twice.end - twice.start);
		}
	}
	for (size_t at = 0; at < segment->sack_count; at++) {
		struct wh_span span = segment->sacks[at];
		uint32_t from = span.start - conn->snd_una, to = span.end - conn->snd_una;

		if (from < to && to <= outstanding)
			wh_flight_sack(&conn->flight, conn->net->heap, span, clock_of(conn));
	}
	if (conn->flight.sacked_bytes > sacked_before) {
		recovery->probes = 0;
		recovery->probe_from_us = conn->net->now_us;
	}
}

static void follow_with_sack(struct wh_tcp *conn, const struct wh_segment *segment,
			     uint32_t lost_before)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	if (segment->sack_count > 0)
		take_sacks(conn, segment);
	if (conn->flight.lost_bytes < lost_before)
		wh_tcp_congestion_found(conn, lost_before - conn->flight.lost_bytes);
	if (conn->flight.reordered) {
		conn->flight.reordered = false;
		wh_tcp_note_loss(conn);
		recovery->patience = WH_MIN(recovery->patience + 1, PATIENCE_MAX);
		recovery->patience_life = PATIENCE_LIFE;
	}
	/* No duplicate was reported, so the probe mended a real loss (RFC 8985 7.4.2). */
	if (recovery->probe_unjudged && wh_after(segment->ack, recovery->probe_end)) {
		recovery->probe_unjudged = false;
		wh_tcp_note_loss(conn);
		wh_tcp_congestion_lost(conn, conn->mss);
	}
	recovery->reorder_until_us = 0;
	if (conn->flight.sacked_bytes > 0 || recovery->repair != WH_TCP_INTACT)
		wh_tcp_detect_loss(conn);
}

static void advance(struct wh_tcp *conn, uint32_t acked_bytes)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;
	/* A FIN has a number, but is not in the queue. */
	size_t queued_bytes = WH_MIN(acked_bytes, conn->transport.in_flight_bytes);

	conn->snd_una += acked_bytes;
	wh_flight_ack(&conn->flight, conn->net->heap, conn->snd_una, clock_of(conn));
	recovery->rto_from_us = recovery->probe_from_us = conn->net->now_us;
	recovery->backoff = recovery->unanswered = recovery->probes = 0;
	recovery->resend_due &= conn->flight.lost_bytes > 0;
	wh_tcp_congestion_acked(conn, acked_bytes);
	if (recovery->repair != WH_TCP_INTACT && !wh_before(conn->snd_una, recovery->repair_end))
		recovery->repair = WH_TCP_INTACT;
	conn->sent_due = true;
	conn->transport.in_flight_bytes -= queued_bytes;
	wh_sendq_drop(&conn->transport.out, queued_bytes);
}

void wh_tcp_take_ack(struct wh_tcp *conn, const struct wh_segment *segment)
{
	uint32_t acked_bytes = segment->ack - conn->snd_una, lost_before = conn->flight.lost_bytes;
	uint32_t window = (uint32_t)segment->window << conn->snd_shift;
	/* RFC 5681 2 */
	bool is_duplicate = acked_bytes == 0 && window == conn->snd_wnd &&
			    wh_segment_end(segment) == segment->seq && wh_tcp_outstanding(conn) > 0;

	wh_tcp_make_ready(conn);
	if (acked_bytes > 0 || !wh_before(segment->seq, conn->snd_wl1)) {
		if (conn->snd_wnd == 0 && window > 0)
			conn->recovery.backoff = 0;
		conn->snd_wnd = window;
		conn->snd_wnd_max = WH_MAX(conn->snd_wnd_max, window);
		conn->snd_wl1 = segment->seq;
	}
	/* A peer may keep its window shut for as long as it answers (RFC 9293 3.8.6.1). */
	if (window == 0)
		conn->recovery.unanswered = 0;
	if (acked_bytes > 0)
		advance(conn, acked_bytes);
	if (conn->has_sack)
		follow_with_sack(conn, segment, lost_before);
	else
		follow_without_sack(conn, acked_bytes, is_duplicate);
	if (conn->flight.sample_us != WH_NO_RTT) {
		take_rtt(&conn->recovery, conn->flight.sample_us);
		wh_tcp_congestion_timed(conn, conn->flight.sample_us);
		conn->flight.sample_us = WH_NO_RTT;
	}
}

/* What is still in the network (RFC 6675 4). Each duplicate ACK stands for a segment that is not.
 */
static uint32_t pipe_bytes(const struct wh_tcp *conn)
{
	uint32_t bytes =
		wh_tcp_outstanding(conn) - conn->flight.sacked_bytes - conn->flight.lost_bytes;

	return bytes - WH_MIN(bytes, (uint32_t)conn->recovery.duplicate_acks * conn->mss);
}

uint32_t wh_tcp_allowance(const struct wh_tcp *conn)
{
	uint32_t pipe = pipe_bytes(conn);

	return conn->recovery.cwnd - WH_MIN(conn->recovery.cwnd, pipe);
}

void wh_tcp_note_sent(struct wh_tcp *conn, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	if (wh_tcp_outstanding(conn) == 0)
		recovery->rto_from_us = conn->net->now_us;
	recovery->probe_from_us = conn->net->now_us;
	wh_flight_send(&conn->flight, conn->net->heap,
		       (struct wh_span){ conn->snd_nxt, conn->snd_nxt + bytes }, clock_of(conn));
	conn->snd_nxt += bytes;
	wh_tcp_congestion_sent(conn, bytes);
	recovery->cwnd_in_use = pipe_bytes(conn) >= recovery->cwnd / 2;
}

bool wh_tcp_next_resend(const struct wh_tcp *conn, struct wh_span *span)
{
	if (conn->flight.lost_bytes > 0) {
		if (!conn->recovery.resend_due && wh_tcp_allowance(conn) == 0)
			return false;
		*span = wh_flight_first_lost(&conn->flight);
		span->end = span->start + WH_MIN(span->end - span->start, conn->mss);
		return true;
	}
	if (!conn->recovery.resend_due || wh_tcp_outstanding(conn) == 0)
		return false;
	/* A tail-loss probe. Its acknowledgement shows what else is missing (RFC 8985 7.3). */
	*span = wh_flight_last_missing(&conn->flight);
	span->start = span->end - WH_MIN(span->end - span->start, conn->mss);
	return true;
}

void wh_tcp_note_resent(struct wh_tcp *conn, struct wh_span span)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	wh_net_tally(conn->net, WH_NET_TCP_RETRANSMITS);
	recovery->retransmissions++;
	if (conn->flight.lost_bytes == 0) {
		recovery->probe_end = span.end;
		recovery->probe_unjudged = recovery->repair == WH_TCP_INTACT;
	}
	recovery->resend_due = false;
	recovery->probe_from_us = conn->net->now_us;
	wh_flight_resend(&conn->flight, conn->net->heap, span, clock_of(conn));
}

/* What was SACKed is sent again too, as the peer may have dropped it (RFC 2018 8). */
void wh_tcp_start_over(struct wh_tcp *conn)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	recovery->repair = WH_TCP_STARTING_OVER;
	recovery->repair_end = conn->snd_nxt;
	recovery->duplicate_acks = 0;
	recovery->reorder_until_us = 0;
	recovery->probe_unjudged = false;
	wh_flight_lose(&conn->flight, conn->net->heap,
		       (struct wh_span){ conn->snd_una, conn->snd_nxt });
}
