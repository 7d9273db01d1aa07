/* Segments in (RFC 9293 3.10.7), with the checks of RFC 5961 and RFC 7323. */
#include "dataplane/net/tcp.h"

/* For each connection: a limit shared between them would leak to an attacker. */
#define CHALLENGE_INTERVAL_US (100 * WH_MILLISECOND_US)
/* After this long the peer's clock may have wrapped (RFC 7323 5.5). */
#define TIMESTAMP_LIFE_US (WH_SECOND_US * 24 * 24 * 60 * 60)
#define ACKS_DUE_MAX 8

static struct wh_tcp *find(struct wh_net *net, struct wh_flow flow)
{
	struct wh_tcp_table *table = &net->tcp;

	if (table->last == NULL || wh_flow_id(table->last->flow) != wh_flow_id(flow))
		table->last = wh_idmap_get(&table->by_flow, wh_flow_key(&net->interface, flow));
	return table->last;
}

static void deliver(struct wh_tcp *conn, struct wh_bytes bytes)
{
	conn->rcv_nxt += (uint32_t)bytes.size;
	if (conn->has_owner && bytes.size > 0)
		wh_tcp_handler(conn)->received(conn->transport.owner, bytes);
}

/* A segment without a timestamp passes: some stacks leave it off their keep-alives. */
static bool has_old_timestamp(const struct wh_tcp *conn, const struct wh_segment *segment)
{
	return segment->has_timestamp && wh_before(segment->timestamp, conn->ts_recent) &&
	       conn->has_timestamps && conn->net->now_us - conn->heard_us < TIMESTAMP_LIFE_US;
}

/* RFC 7323 4.3 */
static void note_timestamp(struct wh_tcp *conn, const struct wh_segment *segment)
{
	if (segment->has_timestamp && !wh_after(segment->seq, conn->rcv_acked))
		conn->ts_recent = segment->timestamp;
}

/* Tells the peer where we stand (RFC 5961 7). It answers window probes and keep-alives too. */
static void challenge(struct wh_tcp *conn)
{
	struct wh_net *net = conn->net;

	if (net->now_us < conn->next_challenge_us) {
		wh_net_tally(net, WH_NET_REPLIES_LIMITED);
		return;
	}
	conn->next_challenge_us = net->now_us + CHALLENGE_INTERVAL_US;
	wh_net_tally(net, WH_NET_TCP_CHALLENGES);
	conn->syn_due = conn->state == WH_TCP_SYN_RECEIVED;
	wh_tcp_owe_ack(conn);
}

/* Only what takes up sequence numbers is answered freely, or two ends could trade ACKs for ever. */
static void reject(struct wh_tcp *conn, const struct wh_segment *segment, enum wh_net_counter why)
{
	wh_net_tally(conn->net, why);
	if (wh_segment_end(segment) != segment->seq && conn->state == WH_TCP_ESTABLISHED)
		wh_tcp_owe_ack(conn);
	else
		challenge(conn);
}

/* RFC 5961 3.2. Some stacks reset at the number of a FIN that they have already sent. */
static void take_reset(struct wh_tcp *conn, const struct wh_segment *segment)
{
	if (segment->seq == conn->rcv_nxt ||
	    (conn->fin_received && segment->seq == conn->rcv_nxt - 1)) {
		wh_net_tally(conn->net, WH_NET_TCP_RESETS_RECEIVED);
		wh_tcp_break(conn);
	} else if (segment->seq - conn->rcv_nxt <= conn->rcv_edge - conn->rcv_nxt) {
		challenge(conn);
	} else {
		wh_net_tally(conn->net, WH_NET_DROP_OUT_OF_WINDOW);
	}
}

/* RFC 5961 4.2. While half open, it is the peer trying again, or starting afresh. */
static void take_late_syn(struct wh_tcp *conn, const struct wh_segment *segment)
{
	struct wh_net *net = conn->net;

	if (conn->state == WH_TCP_SYN_RECEIVED && segment->flags == TCP_SYN &&
	    segment->seq + 1 != conn->rcv_nxt) {
		wh_tcp_free(conn);
		wh_tcp_accept(net, segment);
	} else {
		challenge(conn);
	}
}

/* RFC 2883 4 */
static void note_duplicate(struct wh_tcp *conn, uint32_t start, uint32_t end)
{
	if (conn->has_sack)
		conn->duplicate = (struct wh_span){ start, end };
}

/* Cuts off what lies outside our window. False if the segment is unacceptable. One that starts at
 * the very edge is kept for its ACK or FIN, which need no room. */
static bool trim(struct wh_tcp *conn, struct wh_segment *segment)
{
	uint32_t end = wh_segment_end(segment);

	if (wh_before(segment->seq, conn->rcv_nxt)) {
		if (!wh_after(end, conn->rcv_nxt) ||
		    conn->rcv_nxt - segment->seq > segment->payload.size) {
			note_duplicate(conn, segment->seq, end);
			return false;
		}
		note_duplicate(conn, segment->seq, conn->rcv_nxt);
		segment->payload = wh_bytes_from(segment->payload, conn->rcv_nxt - segment->seq);
		segment->seq = conn->rcv_nxt;
	}
	if (segment->seq - conn->rcv_nxt > conn->rcv_edge - conn->rcv_nxt)
		return false;
	if (segment->payload.size > conn->rcv_edge - segment->seq) {
		segment->payload.size = conn->rcv_edge - segment->seq;
		segment->flags &= ~TCP_FIN;
		wh_net_tally(conn->net, WH_NET_DROP_OUT_OF_WINDOW);
		wh_tcp_owe_ack(conn);
	}
	return true;
}

/* False if the segment goes no further. */
static bool check_ack(struct wh_tcp *conn, const struct wh_segment *segment)
{
	if (conn->state == WH_TCP_SYN_RECEIVED) {
		if (segment->ack != conn->snd_nxt) {
			wh_net_tally(conn->net, WH_NET_DROP_BAD_ACK);
			wh_segment_refuse(conn->net, segment);
			return false;
		}
		wh_tcp_establish(conn, segment);
		return conn->state == WH_TCP_ESTABLISHED;
	}
	/* RFC 5961 5.2 */
	if (conn->snd_nxt - segment->ack > wh_tcp_outstanding(conn) + conn->snd_wnd_max) {
		wh_net_tally(conn->net, WH_NET_DROP_BAD_ACK);
		challenge(conn);
		return false;
	}
	return true;
}

static void take_fin(struct wh_tcp *conn)
{
	conn->rcv_nxt++;
	conn->rcv_edge++; /* a FIN takes a number, but no room */
	conn->fin_received = true;
	if (conn->has_owner)
		wh_tcp_handler(conn)->ended(conn->transport.owner, WH_TRANSPORT_FINISHED);
}

/* Delivers the fragments whose turn has come. Returns true if they end in a FIN. */
static bool catch_up(struct wh_tcp *conn)
{
	struct wh_reassembly *reassembly = &conn->reassembly;
	bool fin = false;

	while (!fin && reassembly->first != NULL &&
	       !wh_after(reassembly->first->span.start, conn->rcv_nxt)) {
		const struct wh_fragment *fragment = reassembly->first;

		/* A whole window may have waited behind the hole. The peer keeps what was only
		 * SACKed, and sends it again (RFC 2018 8). */
		if (conn->transport.refuses_input) {
			wh_net_tally(conn->net, WH_NET_DROP_INPUT_REFUSED);
			wh_reassembly_clear(reassembly, conn->net);
			break;
		}
		if (wh_after(fragment->span.end, conn->rcv_nxt)) {
			fin = fragment->fin;
			deliver(conn, wh_bytes_from(wh_fragment_bytes(fragment),
						    conn->rcv_nxt - fragment->span.start));
		}
		wh_reassembly_drop_first(reassembly, conn->net);
	}
	return fin;
}

static void take_text(struct wh_tcp *conn, const struct wh_segment *segment)
{
	wh_tcp_make_ready(conn);
	if (conn->transport.refuses_input && segment->payload.size > 0) {
		wh_net_tally(conn->net, WH_NET_DROP_INPUT_REFUSED);
		wh_tcp_owe_ack(conn);
		return;
	}
	if (segment->seq != conn->rcv_nxt) {
		wh_net_tally(conn->net, WH_NET_TCP_OUT_OF_ORDER);
		wh_tcp_note_loss(conn);
		if (!wh_reassembly_add(&conn->reassembly, conn->net, segment,
				       conn->receive_window.bytes))
			note_duplicate(conn, segment->seq, wh_segment_end(segment));
		/* A peer without SACK counts these (RFC 5681 4.2). */
		conn->acks_due = WH_MIN(conn->acks_due + 1, conn->has_sack ? 1 : ACKS_DUE_MAX);
		return;
	}
	conn->acks_due = 1;
	deliver(conn, segment->payload);
	if ((segment->flags & TCP_FIN) || catch_up(conn)) {
		wh_reassembly_clear(&conn->reassembly, conn->net);
		take_fin(conn);
	}
}

static void finish_if_done(struct wh_tcp *conn)
{
	if (conn->state != WH_TCP_ESTABLISHED || !conn->fin_received || !conn->fin_sent ||
	    wh_tcp_outstanding(conn) > 0)
		return;
	if (conn->closed_first)
		wh_tcp_time_wait_enter(conn);
	wh_tcp_end(conn);
}

/* RFC 9293 3.10.7.4 */
static void input_with_checks(struct wh_tcp *conn, struct wh_segment *segment)
{
	if (segment->flags & TCP_RST) {
		take_reset(conn, segment);
	} else if (segment->flags & TCP_SYN) {
		take_late_syn(conn, segment);
	} else if (!(segment->flags & TCP_ACK)) {
		wh_net_tally(conn->net, WH_NET_DROP_BAD_ACK);
	} else if (has_old_timestamp(conn, segment)) {
		/* Mostly it was only late, and its sender should learn that it was not lost. */
		if (!wh_after(wh_segment_end(segment), conn->rcv_nxt) && segment->payload.size > 0)
			note_duplicate(conn, segment->seq, wh_segment_end(segment));
		reject(conn, segment, WH_NET_DROP_OLD_TIMESTAMP);
	} else if (!trim(conn, segment)) {
		reject(conn, segment, WH_NET_DROP_OUT_OF_WINDOW);
	} else if (check_ack(conn, segment)) {
		wh_tcp_note_heard(conn);
		note_timestamp(conn, segment);
		if (!wh_before(segment->ack, conn->snd_una))
			wh_tcp_take_ack(conn, segment);
		if (wh_segment_end(segment) != segment->seq && !conn->fin_received)
			take_text(conn, segment);
		finish_if_done(conn);
	}
}

/* Header prediction: the next bytes, within the window, on a connection with nothing amiss. */
static bool is_expected(const struct wh_tcp *conn, const struct wh_segment *segment)
{
	return conn->state == WH_TCP_ESTABLISHED && segment->flags == TCP_ACK &&
	       segment->seq == conn->rcv_nxt && segment->payload.size > 0 &&
	       segment->payload.size <= conn->rcv_edge - conn->rcv_nxt &&
	       segment->ack - conn->snd_una <= wh_tcp_outstanding(conn) &&
	       conn->reassembly.first == NULL && !conn->fin_received &&
	       !conn->transport.refuses_input && !has_old_timestamp(conn, segment);
}

static void input_expected(struct wh_tcp *conn, const struct wh_segment *segment)
{
	conn->ready_for_ack |= !wh_list_linked(&conn->turn);
	wh_tcp_note_heard(conn);
	note_timestamp(conn, segment);
	conn->snd_wl1 = segment->seq;
	if (segment->ack != conn->snd_una || segment->sack_count > 0 ||
	    (uint32_t)segment->window << conn->snd_shift != conn->snd_wnd)
		wh_tcp_take_ack(conn, segment);
	wh_tcp_owe_ack(conn);
	deliver(conn, segment->payload);
}

static void input_unknown(struct wh_net *net, struct wh_segment *segment)
{
	if (segment->flow.peer_port == 0 || segment->flow.local_port == 0) {
		wh_net_tally(net, WH_NET_DROP_MALFORMED);
		return;
	}
	if (wh_tcp_time_wait_input(net, segment))
		return;

	bool listens = wh_flow_is_accepted(&net->interface, segment->flow);
	bool is_ack = (segment->flags & ~TCP_FIN) == TCP_ACK;
	struct wh_segment syn;
	enum wh_tcp_cookie cookie =
		listens && is_ack ? wh_tcp_cookie_check(net, segment, &syn) : WH_TCP_NO_COOKIE;
	struct wh_tcp *conn =
		cookie == WH_TCP_GOOD_COOKIE ? wh_tcp_accept_cookie(net, &syn, segment) : NULL;

	if (conn != NULL) {
		input_with_checks(conn, segment);
	} else if (listens && segment->flags == TCP_SYN) {
		wh_tcp_accept(net, segment);
	} else {
		wh_net_tally(net, WH_NET_DROP_NO_CONNECTION);
		if (cookie != WH_TCP_EARLY_COOKIE)
			wh_segment_refuse(net, segment);
	}
}

void wh_tcp_receive(struct wh_net *net, const struct wh_packet *packet)
{
	struct wh_segment segment;

	if (!wh_segment_parse(net, packet, &segment))
		return;

	struct wh_tcp *conn = find(net, segment.flow);

	if (conn == NULL)
		input_unknown(net, &segment);
	else if (is_expected(conn, &segment))
		input_expected(conn, &segment);
	else if (conn->state == WH_TCP_SYN_SENT)
		wh_tcp_input_syn_sent(conn, &segment);
	else
		input_with_checks(conn, &segment);
}
