/* Processes received segments (RFC 9293 3.10.7), with the checks of RFC 5961 and RFC 7323. */
#include "dataplane/net/tcp.h"

/* Challenge ACKs are limited per connection: a shared limit would be a side channel. */
#define CHALLENGE_INTERVAL_US (100 * WH_MILLISECOND_US)
/* After this long the peer's timestamp clock may have wrapped (RFC 7323 5.5). */
#define TIMESTAMP_LIFE_US (WH_SECOND_US * 24 * 24 * 60 * 60)
#define ACKS_DUE_MAX 8

static void deliver(struct wh_tcp *tcb, struct wh_bytes bytes)
{
	tcb->rcv_nxt += (uint32_t)bytes.size;
	if (tcb->has_owner && bytes.size > 0)
		wh_tcp_handler(tcb)->received(tcb->transport.owner, bytes);
}

/* PAWS. A segment without a timestamp passes, because some stacks omit it from keep-alives. */
static bool has_old_timestamp(const struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	return segment->has_timestamp && wh_tcp_before(segment->timestamp, tcb->ts_recent) &&
	       tcb->has_timestamps && tcb->net->now_us - tcb->last_rx_us < TIMESTAMP_LIFE_US;
}

/* RFC 7323 4.3 */
static void note_timestamp(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	if (segment->has_timestamp && !wh_tcp_after(segment->seq, tcb->rcv_acked))
		tcb->ts_recent = segment->timestamp;
}

/* Schedules a challenge ACK (RFC 5961 7). This also answers window probes and keep-alives. */
static void challenge(struct wh_tcp *tcb)
{
	struct wh_net *net = tcb->net;

	if (net->now_us < tcb->next_challenge_us) {
		wh_net_inc(net, WH_NET_REPLIES_LIMITED);
		return;
	}
	tcb->next_challenge_us = net->now_us + CHALLENGE_INTERVAL_US;
	wh_net_inc(net, WH_NET_TCP_CHALLENGES);
	tcb->syn_due = tcb->state == WH_TCP_SYN_RECEIVED;
	wh_tcp_schedule_ack(tcb);
}

/* The ACK of a rejected empty segment is rate-limited, or two ends could trade ACKs for ever. */
static void reject(struct wh_tcp *tcb, const struct wh_tcp_segment *segment,
		   enum wh_net_counter why)
{
	wh_net_inc(tcb->net, why);
	if (wh_tcp_segment_end(segment) != segment->seq && tcb->state == WH_TCP_ESTABLISHED)
		wh_tcp_schedule_ack(tcb);
	else
		challenge(tcb);
}

/* RFC 5961 3.2. Some stacks send a reset with the sequence number of their earlier FIN. */
static void on_reset(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	if (segment->seq == tcb->rcv_nxt ||
	    (tcb->fin_received && segment->seq == tcb->rcv_nxt - 1)) {
		wh_net_inc(tcb->net, WH_NET_TCP_RESETS_RECEIVED);
		wh_tcp_fail(tcb);
	} else if (segment->seq - tcb->rcv_nxt <= tcb->rcv_edge - tcb->rcv_nxt) {
		challenge(tcb);
	} else {
		wh_net_inc(tcb->net, WH_NET_DROP_OUT_OF_WINDOW);
	}
}

/* RFC 5961 4.2. On a half-open connection, the SYN is a retransmission or a new attempt. */
static void on_late_syn(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	struct wh_net *net = tcb->net;

	if (tcb->state != WH_TCP_SYN_RECEIVED || segment->flags != TCP_SYN) {
		challenge(tcb);
	} else if (segment->seq + 1 != tcb->rcv_nxt) {
		wh_tcp_free(tcb);
		wh_tcp_accept(net, segment);
	} else {
		/* An echo of the first SYN would make the peer take its timeout for the RTT. */
		if (segment->has_timestamp && wh_tcp_after(segment->timestamp, tcb->ts_recent))
			tcb->ts_recent = segment->timestamp;
		challenge(tcb);
	}
}

/* Records a range for the next D-SACK (RFC 2883 4). A sender takes back a needless cut only once it
 * has heard of all its retransmissions, so those of one burst are reported together. */
static void note_duplicate(struct wh_tcp *tcb, uint32_t start, uint32_t end)
{
	if (!tcb->has_sack)
		return;
	if (start != tcb->duplicate.end)
		tcb->duplicate.start = start;
	tcb->duplicate.end = end;
}

/* RFC 3168 6.1.3 */
static void note_ecn(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	if (segment->ecn_flags & TCP_CWR)
		tcb->ece_due = false;
	if (segment->ecn == IP_ECN_CE && segment->payload.size > 0 && tcb->has_ecn) {
		wh_net_inc(tcb->net, WH_NET_TCP_ECN_MARKS);
		tcb->ece_due = true;
	}
}

/* Trims the segment to our window. Returns false if it is unacceptable. A segment that starts
 * exactly at the right edge is kept for its ACK or FIN, which need no room. */
static bool trim(struct wh_tcp *tcb, struct wh_tcp_segment *segment)
{
	uint32_t end = wh_tcp_segment_end(segment);

	if (wh_tcp_before(segment->seq, tcb->rcv_nxt)) {
		if (!wh_tcp_after(end, tcb->rcv_nxt) ||
		    tcb->rcv_nxt - segment->seq > segment->payload.size) {
			note_duplicate(tcb, segment->seq, end);
			return false;
		}
		note_duplicate(tcb, segment->seq, tcb->rcv_nxt);
		segment->payload = wh_bytes_from(segment->payload, tcb->rcv_nxt - segment->seq);
		segment->seq = tcb->rcv_nxt;
	}
	if (segment->seq - tcb->rcv_nxt > tcb->rcv_edge - tcb->rcv_nxt)
		return false;
	if (segment->payload.size > tcb->rcv_edge - segment->seq) {
		segment->payload.size = tcb->rcv_edge - segment->seq;
		segment->flags &= ~TCP_FIN;
		wh_net_inc(tcb->net, WH_NET_DROP_OUT_OF_WINDOW);
		wh_tcp_schedule_ack(tcb);
	}
	return true;
}

/* Returns false if the segment must not be processed further. */
static bool check_ack(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	if (tcb->state == WH_TCP_SYN_RECEIVED) {
		if (segment->ack != tcb->snd_nxt) {
			wh_net_inc(tcb->net, WH_NET_DROP_BAD_ACK);
			wh_tcp_reply_reset(tcb->net, segment);
			return false;
		}
		wh_tcp_establish(tcb, segment);
		return tcb->state == WH_TCP_ESTABLISHED;
	}
	/* RFC 5961 5.2 */
	if (tcb->snd_nxt - segment->ack > wh_tcp_outstanding(tcb) + tcb->snd_wnd_max) {
		wh_net_inc(tcb->net, WH_NET_DROP_BAD_ACK);
		challenge(tcb);
		return false;
	}
	return true;
}

static void on_fin(struct wh_tcp *tcb)
{
	tcb->rcv_nxt++;
	tcb->rcv_edge++; /* a FIN takes a sequence number, but no room in the window */
	tcb->fin_received = true;
	if (tcb->has_owner)
		wh_tcp_handler(tcb)->ended(tcb->transport.owner, WH_TRANSPORT_FINISHED);
}

static void note_refused(struct wh_tcp *tcb)
{
	wh_net_inc(tcb->net, WH_NET_DROP_INPUT_REFUSED);
	tcb->dropped_input = true;
}

/* Delivers the queued fragments that are now in order. Returns true if they end in a FIN. */
static bool deliver_queued(struct wh_tcp *tcb)
{
	struct wh_tcp_reassembly *reassembly = &tcb->reassembly;
	bool fin = false;

	while (!fin && reassembly->first != NULL &&
	       !wh_tcp_after(reassembly->first->range.start, tcb->rcv_nxt)) {
		const struct wh_tcp_fragment *fragment = reassembly->first;

		/* A whole window may be queued behind the hole. Dropping it is safe, because the
		 * peer keeps data that was only SACKed and resends it (RFC 2018 8). */
		if (tcb->transport.refuses_input) {
			note_refused(tcb);
			wh_tcp_reassembly_clear(reassembly, tcb->net);
			break;
		}
		if (wh_tcp_after(fragment->range.end, tcb->rcv_nxt)) {
			fin = fragment->fin;
			deliver(tcb, wh_bytes_from(wh_tcp_fragment_bytes(fragment),
						   tcb->rcv_nxt - fragment->range.start));
		}
		wh_tcp_reassembly_drop_first(reassembly, tcb->net);
	}
	return fin;
}

static void on_data(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	wh_tcp_make_ready(tcb);
	if (tcb->transport.refuses_input && segment->payload.size > 0) {
		note_refused(tcb);
		wh_tcp_schedule_ack(tcb);
		return;
	}
	if (segment->seq != tcb->rcv_nxt) {
		wh_net_inc(tcb->net, WH_NET_TCP_OUT_OF_ORDER);
		wh_tcp_note_loss(tcb);
		if (!wh_tcp_reassembly_add(&tcb->reassembly, tcb->net, segment,
					   tcb->receive_window.bytes))
			note_duplicate(tcb, segment->seq, wh_tcp_segment_end(segment));
		/* A peer without SACK counts duplicate ACKs (RFC 5681 4.2). */
		tcb->acks_due = WH_MIN(tcb->acks_due + 1, tcb->has_sack ? 1 : ACKS_DUE_MAX);
		return;
	}
	tcb->acks_due = 1;
	deliver(tcb, segment->payload);
	if ((segment->flags & TCP_FIN) || deliver_queued(tcb)) {
		wh_tcp_reassembly_clear(&tcb->reassembly, tcb->net);
		on_fin(tcb);
	}
}

static void finish_if_done(struct wh_tcp *tcb)
{
	if (tcb->state != WH_TCP_ESTABLISHED || !tcb->fin_received || !tcb->fin_sent ||
	    wh_tcp_outstanding(tcb) > 0)
		return;
	if (tcb->closed_first)
		wh_tcp_time_wait_enter(tcb);
	wh_tcp_set_closed(tcb);
}

/* RFC 9293 3.10.7.4 */
static void input_with_checks(struct wh_tcp *tcb, struct wh_tcp_segment *segment)
{
	if (segment->flags & TCP_RST) {
		on_reset(tcb, segment);
	} else if (segment->flags & TCP_SYN) {
		on_late_syn(tcb, segment);
	} else if (!(segment->flags & TCP_ACK)) {
		wh_net_inc(tcb->net, WH_NET_DROP_BAD_ACK);
	} else if (has_old_timestamp(tcb, segment)) {
		/* The segment was probably only late: a D-SACK says that it was not lost. */
		if (!wh_tcp_after(wh_tcp_segment_end(segment), tcb->rcv_nxt) &&
		    segment->payload.size > 0)
			note_duplicate(tcb, segment->seq, wh_tcp_segment_end(segment));
		reject(tcb, segment, WH_NET_DROP_OLD_TIMESTAMP);
	} else if (!trim(tcb, segment)) {
		reject(tcb, segment, WH_NET_DROP_OUT_OF_WINDOW);
	} else if (check_ack(tcb, segment)) {
		wh_tcp_note_rx(tcb);
		note_timestamp(tcb, segment);
		note_ecn(tcb, segment);
		if (!wh_tcp_before(segment->ack, tcb->snd_una))
			wh_tcp_on_ack(tcb, segment);
		if (wh_tcp_segment_end(segment) != segment->seq && !tcb->fin_received)
			on_data(tcb, segment);
		finish_if_done(tcb);
	}
}

/* Header prediction: in-order data within the window, on a connection in the normal state. */
static bool is_predicted(const struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	return tcb->state == WH_TCP_ESTABLISHED && segment->flags == TCP_ACK &&
	       segment->ecn_flags == 0 && segment->ecn != IP_ECN_CE &&
	       segment->seq == tcb->rcv_nxt && segment->payload.size > 0 &&
	       segment->payload.size <= tcb->rcv_edge - tcb->rcv_nxt &&
	       segment->ack - tcb->snd_una <= wh_tcp_outstanding(tcb) &&
	       tcb->reassembly.first == NULL && !tcb->fin_received &&
	       !tcb->transport.refuses_input && !has_old_timestamp(tcb, segment);
}

static void input_predicted(struct wh_tcp *tcb, const struct wh_tcp_segment *segment)
{
	tcb->ready_for_ack |= !wh_list_linked(&tcb->work_link);
	wh_tcp_note_rx(tcb);
	note_timestamp(tcb, segment);
	tcb->snd_wl1 = segment->seq;
	if (segment->ack != tcb->snd_una || segment->sack_count > 0 ||
	    (uint32_t)segment->window << tcb->snd_shift != tcb->snd_wnd)
		wh_tcp_on_ack(tcb, segment);
	wh_tcp_schedule_ack(tcb);
	deliver(tcb, segment->payload);
}

static void input_unknown(struct wh_net *net, struct wh_tcp_segment *segment)
{
	if (segment->flow.peer_port == 0 || segment->flow.local_port == 0) {
		wh_net_inc(net, WH_NET_DROP_MALFORMED);
		return;
	}
	if (wh_tcp_time_wait_input(net, segment))
		return;

	bool listens = net->mode != WH_NET_REFUSING && !net->is_suspended &&
		       wh_tcp_flow_is_passive(&net->interface, segment->flow);
	bool is_ack = (segment->flags & ~TCP_FIN) == TCP_ACK;
	struct wh_tcp_segment syn;
	enum wh_tcp_cookie cookie =
		listens && is_ack ? wh_tcp_cookie_check(net, segment, &syn) : WH_TCP_NO_COOKIE;
	struct wh_tcp *tcb =
		cookie == WH_TCP_GOOD_COOKIE ? wh_tcp_accept_cookie(net, &syn, segment) : NULL;

	if (tcb != NULL) {
		input_with_checks(tcb, segment);
	} else if (listens && segment->flags == TCP_SYN) {
		wh_tcp_accept(net, segment);
	} else {
		wh_net_inc(net, WH_NET_DROP_NO_CONNECTION);
		if (cookie != WH_TCP_EARLY_COOKIE)
			wh_tcp_reply_reset(net, segment);
	}
}

void wh_tcp_receive(struct wh_net *net, const struct wh_ip_packet *packet)
{
	struct wh_tcp_segment segment;

	if (!wh_tcp_segment_parse(net, packet, &segment))
		return;

	struct wh_tcp *tcb = net->tcp.last;

	if (tcb == NULL || !wh_tcp_flow_equal(&tcb->flow, &segment.flow)) {
		tcb = wh_idmap_get(&net->tcp.by_flow,
				   wh_tcp_flow_key(&net->interface, segment.flow));
		net->tcp.last = tcb;
		/* Another flow has the key, so this one cannot have a connection. */
		if (tcb != NULL && !wh_tcp_flow_equal(&tcb->flow, &segment.flow)) {
			wh_net_inc(net, WH_NET_DROP_NO_CONNECTION);
			wh_tcp_reply_reset(net, &segment);
			return;
		}
	}
	if (tcb == NULL)
		input_unknown(net, &segment);
	else if (is_predicted(tcb, &segment))
		input_predicted(tcb, &segment);
	else if (tcb->state == WH_TCP_SYN_SENT)
		wh_tcp_input_syn_sent(tcb, &segment);
	else
		input_with_checks(tcb, &segment);
}
