/* The sender's ACK processing: RTT estimation (RFC 6298), and loss detection by RACK (RFC 8985) or,
 * for a peer without SACK, by NewReno (RFC 6582). */
#include "dataplane/net/tcp.h"

#define LOSSY_S 10

#define DUPLICATE_ACKS_FOR_LOSS 3
#define REO_WND_MULT_MAX 4
#define REO_WND_STEP_US 750
#define REO_WND_PERSIST 16 /* RFC 8985 6.2, step 4 */

static uint32_t clock_of(const struct wh_tcp *tcb)
{
	return (uint32_t)tcb->net->now_us;
}

/* RFC 6298 2 */
static void update_rtt(struct wh_tcp_recovery *recovery, uint32_t rtt_us)
{
	rtt_us = WH_MIN(rtt_us, WH_TCP_RTO_MAX_US);
	if (recovery->srtt_us == WH_TCP_NO_RTT) {
		recovery->srtt_us = rtt_us;
		recovery->rttvar_us = rtt_us / 2;
		return;
	}

	uint32_t error_us = WH_MAX(rtt_us, recovery->srtt_us) - WH_MIN(rtt_us, recovery->srtt_us);

	recovery->rttvar_us = (3 * recovery->rttvar_us + error_us + 2) / 4;
	recovery->srtt_us = (7 * recovery->srtt_us + rtt_us + 4) / 8;
}

/* If our SYN was retransmitted, only a timestamp shows which copy was answered (RFC 6298 3). */
static void time_handshake(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	uint32_t echo_ms = wh_tcp_timestamp(tcb->net, tcb->ts_offset) - segment->timestamp_echo;

	if (tcb->syns_sent == 1)
		update_rtt(&tcb->recovery,
			   (uint32_t)(tcb->net->now_us - tcb->recovery.rto_from_us));
	else if (tcb->has_timestamps && segment->has_timestamp &&
		 echo_ms < WH_TCP_RTO_MAX_US / WH_MILLISECOND_US)
		update_rtt(&tcb->recovery, (echo_ms + 1) * (uint32_t)WH_MILLISECOND_US);
}

void wh_tcp_recovery_start(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	/* No RTT sample after a SYN cookie, whose timestamp encodes options. */
	if (tcb->syns_sent > 0)
		time_handshake(tcb, segment);
	wh_tcp_flight_init(&tcb->flight, tcb->snd_nxt, recovery->srtt_us);
	wh_tcp_congestion_start(tcb);
	recovery->backoff = recovery->unanswered = 0;
}

void wh_tcp_note_loss(struct wh_tcp *tcb)
{
	tcb->recovery.lossy_until_s = wh_tcp_seconds(tcb) + LOSSY_S;
}

/* Each new loss is checked for congestion until cwnd is cut, because the first few losses of a
 * burst look random. */
static void on_loss(struct wh_tcp *tcb, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	wh_tcp_note_loss(tcb);
	recovery->probe_pending = false;
	if (recovery->state == WH_TCP_NO_LOSS) {
		wh_net_inc(tcb->net, WH_NET_TCP_RECOVERIES);
		recovery->state = WH_TCP_RANDOM_LOSS;
		recovery->recovery_point = tcb->snd_nxt;
		recovery->resend_due = true;
		if (recovery->reo_wnd_persist > 0 && --recovery->reo_wnd_persist == 0)
			recovery->reo_wnd_mult = 0;
	}
	if (wh_tcp_congestion_lost(tcb, bytes)) {
		recovery->state = WH_TCP_FAST_RECOVERY;
		recovery->recovery_point = tcb->snd_nxt;
	}
}

/* The reordering window. RFC 8985 6.2 caps it at one RTT, but on a short path a frame can be many
 * RTTs late, so a path that keeps reordering gets a minimum in absolute time. */
static uint32_t reo_wnd_us(const struct wh_tcp_recovery *recovery)
{
	uint32_t usual_us =
		WH_MIN(recovery->srtt_us, WH_TCP_RTO_MAX_US) / 4 * recovery->reo_wnd_mult;
	uint32_t least_us =
		recovery->reo_wnd_mult > 1 ? (recovery->reo_wnd_mult - 1U) * REO_WND_STEP_US : 0;

	return WH_MAX(usual_us, least_us);
}

/* Until the path is seen to reorder, data counts as lost as soon as later data has arrived. Our
 * timers are too coarse to wait for a fraction of a data centre's RTT. */
void wh_tcp_detect_loss(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	uint32_t lost_before = tcb->flight.lost_bytes;
	uint32_t wait_us =
		wh_tcp_flight_detect_loss(&tcb->flight, reo_wnd_us(recovery), clock_of(tcb));

	recovery->reorder_until_us = wait_us > 0 ? tcb->net->now_us + wait_us : 0;
	if (tcb->flight.lost_bytes > lost_before)
		on_loss(tcb, tcb->flight.lost_bytes - lost_before);
}

static void lose_first_segment(struct wh_tcp *tcb)
{
	uint32_t bytes = WH_MIN(wh_tcp_outstanding(tcb), tcb->mss);

	wh_tcp_flight_mark_lost(&tcb->flight, tcb->net->heap,
				(struct wh_tcp_range){ tcb->snd_una, tcb->snd_una + bytes });
	tcb->recovery.resend_due = true;
}

/* RFC 5681 3.2 and RFC 6582 3.2 */
static void recover_without_sack(struct wh_tcp *tcb, uint32_t acked_bytes, bool is_duplicate)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (acked_bytes > 0) {
		recovery->duplicate_acks = 0;
		if (recovery->state == WH_TCP_FAST_RECOVERY)
			lose_first_segment(tcb);
	} else if (is_duplicate && recovery->duplicate_acks < UINT16_MAX &&
		   ++recovery->duplicate_acks == DUPLICATE_ACKS_FOR_LOSS &&
		   recovery->state == WH_TCP_NO_LOSS) {
		lose_first_segment(tcb);
		on_loss(tcb, tcb->flight.lost_bytes);
	}
}

/* Whether the first SACK block is a D-SACK (RFC 2883 5). */
static bool reports_duplicate(const struct wh_tcp_segment *segment)
{
	const struct wh_tcp_range *sacks = segment->sacks;

	return wh_tcp_before(sacks[0].start, segment->ack) ||
	       (segment->sack_count > 1 && !wh_tcp_before(sacks[0].start, sacks[1].start) &&
		!wh_tcp_after(sacks[0].end, sacks[1].end));
}

static void on_sacks(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	uint32_t outstanding = wh_tcp_outstanding(tcb), sacked_before = tcb->flight.sacked_bytes;

	if (reports_duplicate(segment)) {
		struct wh_tcp_range dsack = segment->sacks[0];

		if (dsack.end == recovery->probe_end) {
			recovery->probe_pending = false;
		} else {
			tcb->flight.reordered = true;
			wh_tcp_congestion_not_lost(tcb, dsack.end - dsack.start);
		}
	}
	for (size_t at = 0; at < segment->sack_count; at++) {
		struct wh_tcp_range range = segment->sacks[at];
		uint32_t from = range.start - tcb->snd_una, to = range.end - tcb->snd_una;

		if (from < to && to <= outstanding)
			wh_tcp_flight_sack(&tcb->flight, tcb->net->heap, range, clock_of(tcb));
	}
	if (tcb->flight.sacked_bytes > sacked_before) {
		recovery->probes = 0;
		recovery->probe_from_us = tcb->net->now_us;
	}
}

static void recover_with_sack(struct wh_tcp *tcb, const struct wh_tcp_segment *segment,
			      uint32_t lost_before)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (segment->sack_count > 0)
		on_sacks(tcb, segment);
	if (tcb->flight.lost_bytes < lost_before)
		wh_tcp_congestion_not_lost(tcb, lost_before - tcb->flight.lost_bytes);
	if (tcb->flight.reordered) {
		tcb->flight.reordered = false;
		wh_tcp_note_loss(tcb);
		recovery->reo_wnd_mult = WH_MIN(recovery->reo_wnd_mult + 1, REO_WND_MULT_MAX);
		recovery->reo_wnd_persist = REO_WND_PERSIST;
	}
	/* No D-SACK came, so the tail-loss probe repaired a real loss (RFC 8985 7.4.2). */
	if (recovery->probe_pending && wh_tcp_after(segment->ack, recovery->probe_end)) {
		recovery->probe_pending = false;
		wh_tcp_note_loss(tcb);
		wh_tcp_congestion_lost(tcb, tcb->mss);
	}
	recovery->reorder_until_us = 0;
	if (tcb->flight.sacked_bytes > 0 || recovery->state != WH_TCP_NO_LOSS)
		wh_tcp_detect_loss(tcb);
}

static void advance(struct wh_tcp *tcb, uint32_t acked_bytes)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	/* A FIN has a sequence number, but is not in the send queue. */
	size_t queued_bytes = WH_MIN(acked_bytes, tcb->transport.in_flight_bytes);

	tcb->snd_una += acked_bytes;
	wh_tcp_flight_ack(&tcb->flight, tcb->net->heap, tcb->snd_una, clock_of(tcb));
	recovery->rto_from_us = recovery->probe_from_us = tcb->net->now_us;
	recovery->backoff = recovery->unanswered = recovery->probes = 0;
	recovery->resend_due &= tcb->flight.lost_bytes > 0;
	wh_tcp_congestion_acked(tcb, acked_bytes);
	if (recovery->state != WH_TCP_NO_LOSS &&
	    !wh_tcp_before(tcb->snd_una, recovery->recovery_point))
		recovery->state = WH_TCP_NO_LOSS;
	tcb->sent_due = true;
	tcb->transport.in_flight_bytes -= queued_bytes;
	wh_sendq_drop(&tcb->transport.out, queued_bytes);
}

void wh_tcp_on_ack(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	uint32_t acked_bytes = segment->ack - tcb->snd_una, lost_before = tcb->flight.lost_bytes;
	uint32_t window = (uint32_t)segment->window << tcb->snd_shift;
	/* RFC 5681 2 */
	bool is_duplicate = acked_bytes == 0 && window == tcb->snd_wnd &&
			    wh_tcp_segment_end(segment) == segment->seq &&
			    wh_tcp_outstanding(tcb) > 0;

	wh_tcp_make_ready(tcb);
	if (acked_bytes > 0 || !wh_tcp_before(segment->seq, tcb->snd_wl1)) {
		if (tcb->snd_wnd == 0 && window > 0)
			tcb->recovery.backoff = 0;
		tcb->snd_wnd = window;
		tcb->snd_wnd_max = WH_MAX(tcb->snd_wnd_max, window);
		tcb->snd_wl1 = segment->seq;
	}
	/* A peer may keep a zero window for as long as it answers probes (RFC 9293 3.8.6.1). */
	if (window == 0)
		tcb->recovery.unanswered = 0;
	if (acked_bytes > 0)
		advance(tcb, acked_bytes);
	if (tcb->has_sack)
		recover_with_sack(tcb, segment, lost_before);
	else
		recover_without_sack(tcb, acked_bytes, is_duplicate);
	if (tcb->flight.sample_us != WH_TCP_NO_RTT) {
		update_rtt(&tcb->recovery, tcb->flight.sample_us);
		wh_tcp_congestion_rtt(tcb, tcb->flight.sample_us);
		tcb->flight.sample_us = WH_TCP_NO_RTT;
	}
}

/* The bytes still in the network (RFC 6675 4). Each duplicate ACK means one segment fewer. */
static uint32_t pipe_bytes(const struct wh_tcp *tcb)
{
	uint32_t bytes =
		wh_tcp_outstanding(tcb) - tcb->flight.sacked_bytes - tcb->flight.lost_bytes;

	return bytes - WH_MIN(bytes, (uint32_t)tcb->recovery.duplicate_acks * tcb->mss);
}

uint32_t wh_tcp_cwnd_room(const struct wh_tcp *tcb)
{
	uint32_t pipe = pipe_bytes(tcb);

	return tcb->recovery.cwnd - WH_MIN(tcb->recovery.cwnd, pipe);
}

void wh_tcp_note_sent(struct wh_tcp *tcb, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (wh_tcp_outstanding(tcb) == 0)
		recovery->rto_from_us = tcb->net->now_us;
	recovery->probe_from_us = tcb->net->now_us;
	wh_tcp_flight_send(&tcb->flight, tcb->net->heap,
			   (struct wh_tcp_range){ tcb->snd_nxt, tcb->snd_nxt + bytes },
			   clock_of(tcb));
	tcb->snd_nxt += bytes;
	wh_tcp_congestion_sent(tcb, bytes);
	recovery->cwnd_in_use = pipe_bytes(tcb) >= recovery->cwnd / 2;
}

bool wh_tcp_next_resend(const struct wh_tcp *tcb, struct wh_tcp_range *range)
{
	if (tcb->flight.lost_bytes > 0) {
		if (!tcb->recovery.resend_due && wh_tcp_cwnd_room(tcb) == 0)
			return false;
		*range = wh_tcp_flight_first_lost(&tcb->flight);
		range->end = range->start + WH_MIN(range->end - range->start, tcb->mss);
		return true;
	}
	if (!tcb->recovery.resend_due || wh_tcp_outstanding(tcb) == 0)
		return false;
	/* A tail-loss probe. Its acknowledgement shows what else is missing (RFC 8985 7.3). */
	*range = wh_tcp_flight_last_missing(&tcb->flight);
	range->start = range->end - WH_MIN(range->end - range->start, tcb->mss);
	return true;
}

void wh_tcp_note_resent(struct wh_tcp *tcb, struct wh_tcp_range range)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	wh_net_inc(tcb->net, WH_NET_TCP_RETRANSMITS);
	recovery->retransmissions++;
	if (tcb->flight.lost_bytes == 0) {
		recovery->probe_end = range.end;
		recovery->probe_pending = recovery->state == WH_TCP_NO_LOSS;
	}
	recovery->resend_due = false;
	recovery->probe_from_us = tcb->net->now_us;
	wh_tcp_flight_resend(&tcb->flight, tcb->net->heap, range, clock_of(tcb));
}

/* SACKed data is resent too, because the peer may have dropped it (RFC 2018 8). */
void wh_tcp_resend_all(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	recovery->state = WH_TCP_RESEND_ALL;
	recovery->recovery_point = tcb->snd_nxt;
	recovery->duplicate_acks = 0;
	recovery->reorder_until_us = 0;
	recovery->probe_pending = false;
	wh_tcp_flight_mark_lost(&tcb->flight, tcb->net->heap,
				(struct wh_tcp_range){ tcb->snd_una, tcb->snd_nxt });
}
