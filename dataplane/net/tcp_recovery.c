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

/* The age of the timestamp that `segment` echoes, to within a millisecond, or WH_TCP_NO_RTT. */
static uint32_t echo_age_us(const struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	uint32_t age_ms = wh_tcp_timestamp(tcb->net, tcb->ts_offset) - segment->timestamp_echo;

	if (!tcb->has_timestamps || !segment->has_timestamp ||
	    age_ms >= WH_TCP_RTO_MAX_US / WH_MILLISECOND_US)
		return WH_TCP_NO_RTT;
	return age_ms * (uint32_t)WH_MILLISECOND_US;
}

/* If the RTT outgrows the timers, every short flight is sent twice and gives no sample, so they
 * would stay too short for good. The echo is too coarse to show more than such a rise. With a
 * D-SACK it may be as old as an outage that swallowed the first ACK. */
static void time_retransmitted(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	uint32_t age_us = echo_age_us(tcb, segment);

	if (age_us != WH_TCP_NO_RTT && age_us > tcb->recovery.srtt_us + WH_MILLISECOND_US &&
	    !wh_tcp_segment_has_dsack(segment))
		update_rtt(&tcb->recovery, age_us);
}

/* If our SYN was retransmitted, only a timestamp shows which copy was answered (RFC 6298 3). */
static void time_handshake(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	uint32_t age_us = echo_age_us(tcb, segment);

	if (tcb->syns_sent == 1)
		update_rtt(&tcb->recovery,
			   (uint32_t)(tcb->net->now_us - tcb->recovery.rto_from_us));
	else if (age_us != WH_TCP_NO_RTT)
		update_rtt(&tcb->recovery, age_us + (uint32_t)WH_MILLISECOND_US);
}

void wh_tcp_recovery_start(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	/* No RTT sample after a SYN cookie, whose timestamp encodes options. */
	if (tcb->syns_sent > 0)
		time_handshake(tcb, segment);
	wh_tcp_flight_init(&tcb->flight, tcb->snd_nxt, recovery->srtt_us);
	wh_tcp_congestion_start(tcb);
	recovery->recovery_point = tcb->snd_nxt;
	recovery->backoff = recovery->unanswered = 0;
}

void wh_tcp_note_loss(struct wh_tcp *tcb)
{
	tcb->recovery.lossy_until_s = wh_tcp_seconds(tcb) + LOSSY_S;
}

/* Responds to congestion that leaves nothing to retransmit. Like a loss, it cuts the window at most
 * once for each window of data (RFC 3168 6.1.2). */
static void enter_cwr(struct wh_tcp *tcb, enum wh_tcp_signal signal)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (recovery->state == WH_TCP_NO_LOSS) {
		wh_tcp_congestion_cut(tcb, signal);
		recovery->recovery_point = tcb->snd_nxt;
		if (wh_tcp_outstanding(tcb) > 0)
			recovery->state = WH_TCP_CWR;
		else
			recovery->cwnd = recovery->ssthresh;
	}
	wh_tcp_undo_forbid(tcb);
}

static void on_loss(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	wh_tcp_note_loss(tcb);
	recovery->probe_pending = false;
	if (wh_tcp_is_repairing(tcb))
		return;
	wh_net_inc(tcb->net, WH_NET_TCP_RECOVERIES);
	if (recovery->state == WH_TCP_NO_LOSS)
		wh_tcp_congestion_cut(tcb, WH_TCP_LOSS);
	recovery->state = WH_TCP_FAST_RECOVERY;
	recovery->recovery_point = tcb->snd_nxt;
	/* On a long path the timer would expire before the retransmission could be acknowledged. */
	wh_tcp_restart_rto(tcb);
	recovery->resend_due = tcb->flight.lost_bytes > 0;
	if (recovery->reo_wnd_persist > 0 && --recovery->reo_wnd_persist == 0)
		recovery->reo_wnd_mult = 0;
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
static void detect_loss(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	uint32_t lost_before = tcb->flight.lost_bytes;
	uint32_t wait_us =
		wh_tcp_flight_detect_loss(&tcb->flight, reo_wnd_us(recovery), clock_of(tcb));

	recovery->reorder_until_us = wait_us > 0 ? tcb->net->now_us + wait_us : 0;
	if (tcb->flight.lost_bytes > lost_before)
		on_loss(tcb);
}

void wh_tcp_on_reorder_timeout(struct wh_tcp *tcb)
{
	detect_loss(tcb);
	if (wh_tcp_is_reducing(tcb))
		wh_tcp_congestion_reduce(tcb, 0);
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
		   !wh_tcp_is_repairing(tcb)) {
		lose_first_segment(tcb);
		on_loss(tcb);
	}
}

static void on_sacks(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	uint32_t outstanding = wh_tcp_outstanding(tcb), sacked_before = tcb->flight.sacked_bytes;

	if (wh_tcp_segment_has_dsack(segment)) {
		if (segment->sacks[0].end == recovery->probe_end)
			recovery->probe_pending = false;
		else
			tcb->flight.reordered = true;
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

static void recover_with_sack(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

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
		enter_cwr(tcb, WH_TCP_LOSS);
	}
	recovery->reorder_until_us = 0;
	if (tcb->flight.sacked_bytes > 0 || wh_tcp_is_repairing(tcb))
		detect_loss(tcb);
}

/* Without timestamps, only timers that stay backed off can learn that the RTT has outgrown them
 * (Karn's algorithm). One ACK that cannot be timed is most likely a plain loss. */
static void end_back_off(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	bool lacks_sample = tcb->flight.sample_us == WH_TCP_NO_RTT;

	if (!lacks_sample || !recovery->lacks_sample || tcb->has_timestamps)
		recovery->backoff = recovery->probes = 0;
	recovery->lacks_sample = lacks_sample;
}

static void advance(struct wh_tcp *tcb, uint32_t acked_bytes)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;
	/* A FIN has a sequence number, but is not in the send queue. */
	size_t queued_bytes = WH_MIN(acked_bytes, tcb->transport.in_flight_bytes);

	tcb->snd_una += acked_bytes;
	wh_tcp_flight_ack(&tcb->flight, tcb->net->heap, tcb->snd_una, clock_of(tcb));
	recovery->rto_from_us = recovery->probe_from_us = tcb->net->now_us;
	recovery->unanswered = recovery->rto_restarts = 0;
	end_back_off(tcb);
	recovery->resend_due &= tcb->flight.lost_bytes > 0;
	tcb->sent_due = true;
	tcb->transport.in_flight_bytes -= queued_bytes;
	wh_sendq_drop(&tcb->transport.out, queued_bytes);
}

/* Ends a recovery that was needless, or whose window of data has been acknowledged. */
static void finish_recovery(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	if (wh_tcp_may_undo(tcb) && wh_tcp_undo_if_needless(tcb, segment)) {
		wh_tcp_flight_unmark_lost(&tcb->flight);
		recovery->resend_due = false;
		recovery->state = WH_TCP_NO_LOSS;
	}
	if (recovery->state == WH_TCP_NO_LOSS ||
	    wh_tcp_before(tcb->snd_una, recovery->recovery_point))
		return;
	if (wh_tcp_is_reducing(tcb))
		recovery->cwnd = recovery->ssthresh;
	recovery->state = WH_TCP_NO_LOSS;
	/* What was sent after the cut and lost too is a new congestion event. */
	if (wh_tcp_flight_has_loss(&tcb->flight)) {
		on_loss(tcb);
		wh_tcp_undo_forbid(tcb);
	}
}

/* The peer echoes a mark until our CWR arrives, which follows the recovery point. */
static void on_ecn_echo(struct wh_tcp *tcb)
{
	if (tcb->snd_una == tcb->recovery.recovery_point)
		return;
	if (tcb->recovery.state == WH_TCP_NO_LOSS)
		wh_net_inc(tcb->net, WH_NET_TCP_ECN_CONGESTIONS);
	enter_cwr(tcb, WH_TCP_ECN_ECHO);
}

/* What has not arrived, as far as we know: it is in the network, or lost. */
static uint32_t undelivered_bytes(const struct wh_tcp *tcb)
{
	return wh_tcp_pipe(tcb) + tcb->flight.lost_bytes;
}

void wh_tcp_on_ack(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	uint32_t acked_bytes = segment->ack - tcb->snd_una, undelivered = undelivered_bytes(tcb);
	uint32_t window = (uint32_t)segment->window << tcb->snd_shift;
	bool was_reducing = wh_tcp_is_reducing(tcb);
	bool echoes_mark = (segment->ecn_flags & TCP_ECE) && tcb->has_ecn;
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
	if (segment->sack_count > 0 && tcb->has_sack)
		on_sacks(tcb, segment);
	/* A mark shows congestion, whatever became of the data (RFC 4015). */
	if (echoes_mark)
		wh_tcp_undo_forbid(tcb);
	finish_recovery(tcb, segment);
	if (tcb->has_sack)
		recover_with_sack(tcb, segment);
	else
		recover_without_sack(tcb, acked_bytes, is_duplicate);
	if (echoes_mark)
		on_ecn_echo(tcb);
	if (tcb->flight.sample_us != WH_TCP_NO_RTT)
		update_rtt(&tcb->recovery, tcb->flight.sample_us);
	else if (acked_bytes > 0)
		time_retransmitted(tcb, segment);
	if (wh_tcp_is_reducing(tcb)) {
		uint32_t delivered = undelivered - WH_MIN(undelivered, undelivered_bytes(tcb));

		/* An ACK without news, such as a window update, must release nothing. */
		if (delivered > 0 || acked_bytes > 0 || !was_reducing)
			wh_tcp_congestion_reduce(tcb, delivered);
	} else if (acked_bytes > 0 && !was_reducing) {
		wh_tcp_congestion_acked(tcb, acked_bytes, tcb->flight.sample_us);
	}
	tcb->flight.sample_us = WH_TCP_NO_RTT;
}

uint32_t wh_tcp_cwnd_room(const struct wh_tcp *tcb)
{
	uint32_t pipe = wh_tcp_pipe(tcb);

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
}

bool wh_tcp_next_resend(struct wh_tcp *tcb, struct wh_tcp_range *range)
{
	if (tcb->flight.lost_bytes > 0) {
		if (!tcb->recovery.resend_due && wh_tcp_cwnd_room(tcb) == 0)
			return false;
		*range = wh_tcp_flight_first_lost(&tcb->flight);
		range->end = range->start + WH_MIN(range->end - range->start, tcb->mss);
		return tcb->recovery.resend_due || wh_tcp_pace(tcb, range->end - range->start) > 0;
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
		recovery->probe_pending = !wh_tcp_is_repairing(tcb);
	}
	recovery->resend_due = false;
	recovery->probe_from_us = tcb->net->now_us;
	wh_tcp_flight_resend(&tcb->flight, tcb->net->heap, range, clock_of(tcb));
	wh_tcp_undo_note_resent(tcb, range);
	wh_tcp_congestion_sent(tcb, range.end - range.start);
}

/* SACKed data is resent too, because the peer may have dropped it (RFC 2018 8). */
void wh_tcp_resend_all(struct wh_tcp *tcb)
{
	struct wh_tcp_recovery *recovery = &tcb->recovery;

	/* A reduction that is cut short by a lower MTU must still reach its goal. */
	if (wh_tcp_is_reducing(tcb))
		recovery->cwnd = WH_MIN(WH_MAX(recovery->cwnd, tcb->mss), recovery->ssthresh);
	recovery->state = WH_TCP_RESEND_ALL;
	recovery->recovery_point = tcb->snd_nxt;
	recovery->duplicate_acks = 0;
	recovery->reorder_until_us = 0;
	recovery->probe_pending = false;
	wh_tcp_flight_mark_lost(&tcb->flight, tcb->net->heap,
				(struct wh_tcp_range){ tcb->snd_una, tcb->snd_nxt });
}
