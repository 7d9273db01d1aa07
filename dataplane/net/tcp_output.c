/* Segments out. Each ready connection gets a visit, in which it sends acknowledgements that carry
 * news of loss, then retransmissions, then new data, and a bare ACK only if one is still owed. */
#include "dataplane/net/tcp.h"

#define FRAMES_PER_VISIT 32
#define FRAMES_PER_TURN 256
#define ACKS_ON_REOPENING 4

/* What all the segments of one visit share. Owner: the connection's core. */
struct visit {
	struct wh_tcp *conn;
	uint32_t timestamp;
	uint16_t window;
	unsigned frames;
	bool device_busy;
};

void wh_tcp_build_template(struct wh_tcp *conn)
{
	const struct wh_net *net = conn->net;
	size_t tcp_bytes = TCP_HEADER_BYTES + (conn->has_timestamps ? TCP_TIMESTAMP_BYTES : 0);
	uint8_t mac[WH_NET_MAC_BYTES];

	memcpy(mac, conn->template + ETHER_DESTINATION, sizeof(mac));

	uint8_t *ip = wh_ether_write(net, conn->template, mac, ETHER_TYPE_IPV4);
	uint8_t *tcp =
		wh_ipv4_write(net, ip, conn->flow.peer_address, IPV4_PROTOCOL_TCP, tcp_bytes);

	wh_store_be16(tcp + TCP_SOURCE_PORT, conn->flow.local_port);
	wh_store_be16(tcp + TCP_DESTINATION_PORT, conn->flow.peer_port);
	tcp[TCP_DATA_OFFSET] = (uint8_t)(tcp_bytes / 4 << 4);
	if (conn->has_timestamps)
		wh_store_be32(tcp + TCP_HEADER_BYTES, TCP_TIMESTAMP_PREFIX);
	conn->ip_at = (uint8_t)(ip - conn->template);
	conn->header_bytes = (uint8_t)(tcp + tcp_bytes - conn->template);
	conn->ip_sum = (uint16_t)~wh_load_be16(ip + IPV4_CHECKSUM);
	conn->tcp_sum = wh_sum_fold(wh_net_pseudo_sum(net, conn->flow.peer_address) + tcp_bytes +
				    wh_sum_portable(wh_bytes_of(tcp, tcp_bytes)));
}

struct wh_segment wh_tcp_bare_segment(const struct wh_tcp *conn, uint8_t flags)
{
	return (struct wh_segment){
		.flow = conn->flow,
		.peer_mac = conn->template + ETHER_DESTINATION,
		.seq = conn->snd_nxt,
		.ack = conn->rcv_nxt,
		.flags = flags,
		.has_timestamp = conn->has_timestamps,
		.timestamp = wh_tcp_timestamp(conn->net, conn->ts_offset),
		.timestamp_echo = conn->ts_recent,
	};
}

/* The window field to send. The edge never moves back, save by the rounding that RFC 7323 2.4
 * allows, and while the application holds bytes it moves only in useful steps (RFC 9293 3.8.6.2.2).
 */
static uint16_t choose_window(const struct wh_tcp *conn)
{
	uint32_t limit =
		WH_MIN(conn->receive_window.bytes, (uint32_t)UINT16_MAX << conn->rcv_shift);
	uint32_t offered = conn->rcv_edge - conn->rcv_nxt;
	uint32_t room = limit - (uint32_t)WH_MIN(conn->transport.held_bytes, limit);

	/* A peer waits for a shut window without end, but gives up on data that is ignored. */
	if (conn->transport.refuses_input)
		return 0;
	if (room < limit && room < offered + WH_MIN(conn->mss, limit / 2))
		room = offered;
	return (uint16_t)(room >> conn->rcv_shift);
}

/* A segment has told the peer of RCV.NXT and the window. */
static void note_frame(struct visit *visit)
{
	struct wh_tcp *conn = visit->conn;
	uint32_t edge = conn->rcv_nxt + ((uint32_t)visit->window << conn->rcv_shift);

	if (wh_after(edge, conn->rcv_edge))
		conn->rcv_edge = edge;
	conn->rcv_acked = conn->rcv_nxt;
	conn->acks_due -= conn->acks_due > 0;
	visit->frames++;
}

/* Returns the sum of what it copied. */
static uint64_t copy_payload(struct wh_tcp *conn, size_t offset, size_t bytes, uint8_t *to)
{
	uint64_t sum = 0;

	for (size_t copied = 0; copied < bytes;) {
		struct wh_bytes piece = wh_sendq_peek(&conn->transport.out, offset + copied);

		piece.size = WH_MIN(piece.size, bytes - copied);

		uint16_t part = conn->net->summer.copy_and_sum(to + copied, piece);

		/* RFC 1071 2(B) */
		sum += copied % 2 == 0 ? part : __builtin_bswap16(part);
		copied += piece.size;
	}
	return sum;
}

static void copy_payload_unsummed(struct wh_tcp *conn, size_t offset, size_t bytes, uint8_t *to)
{
	for (size_t copied = 0; copied < bytes;) {
		struct wh_bytes piece = wh_sendq_peek(&conn->transport.out, offset + copied);

		piece.size = WH_MIN(piece.size, bytes - copied);
		wh_copy(to + copied, piece);
		copied += piece.size;
	}
}

/* Fills in the template, all but the TCP checksum, and returns the sum of it. */
WH_HOT_INLINE uint64_t write_headers(const struct visit *visit, uint8_t *frame, uint32_t seq,
				     uint32_t bytes, uint8_t flags)
{
	const struct wh_tcp *conn = visit->conn;
	uint8_t *ip = frame + conn->ip_at, *tcp = ip + IPV4_HEADER_BYTES;
	uint64_t sum =
		(uint64_t)conn->tcp_sum + bytes + seq + conn->rcv_nxt + flags + visit->window;

	memcpy(frame, conn->template, sizeof(conn->template));
	wh_store_be16(ip + IPV4_TOTAL_BYTES, (uint16_t)(conn->header_bytes - conn->ip_at + bytes));
	wh_store_be16(ip + IPV4_CHECKSUM, wh_checksum((uint64_t)conn->ip_sum + bytes));
	wh_store_be32(tcp + TCP_SEQ, seq);
	wh_store_be32(tcp + TCP_ACK_SEQ, conn->rcv_nxt);
	tcp[TCP_FLAGS] = flags;
	wh_store_be16(tcp + TCP_WINDOW, visit->window);
	if (conn->has_timestamps) {
		wh_store_be32(tcp + TCP_HEADER_BYTES + 4, visit->timestamp);
		wh_store_be32(tcp + TCP_HEADER_BYTES + 8, conn->ts_recent);
		sum += (uint64_t)visit->timestamp + conn->ts_recent;
	}
	return sum;
}

/* Completes a frame that has its headers, for a device that sums it, and cuts it if need be. */
static void finish_offloaded(struct wh_tcp *conn, uint8_t *frame, uint32_t seq, uint32_t bytes)
{
	struct wh_net *net = conn->net;
	struct wh_net_offload offload = {
		.link_header_bytes = conn->ip_at,
		.tcp_header_bytes = (uint8_t)(conn->header_bytes - conn->ip_at - IPV4_HEADER_BYTES),
		.mss = bytes > conn->mss ? conn->mss : 0,
	};

	copy_payload_unsummed(conn, seq - conn->snd_una, bytes, frame + conn->header_bytes);
	wh_net_tally(net, WH_NET_FRAMES_SENT);
	net->device.send_offloaded(net->device.context, conn->header_bytes + bytes, offload);
}

/* Sends `bytes` of the queue from `seq`, on the template. False if the device was busy. */
static bool send_segment(struct visit *visit, uint32_t seq, uint32_t bytes, uint8_t flags)
{
	struct wh_tcp *conn = visit->conn;
	struct wh_net *net = conn->net;
	uint8_t *frame = wh_net_claim(net);

	if (frame == NULL) {
		visit->device_busy = true;
		return false;
	}

	uint8_t *payload = frame + conn->header_bytes;
	uint64_t sum = write_headers(visit, frame, seq, bytes, flags);

	/* The sum of the headers is at hand, so a bare ACK gains nothing from the device. Nor is it
	 * asked to tell padding from payload. */
	if (net->device.send_offloaded != NULL && bytes > 0 &&
	    conn->header_bytes + bytes >= ETHER_FRAME_BYTES_MIN) {
		finish_offloaded(conn, frame, seq, bytes);
	} else {
		sum += copy_payload(conn, seq - conn->snd_una, bytes, payload);
		wh_store_be16(frame + conn->ip_at + IPV4_HEADER_BYTES + TCP_CHECKSUM,
			      wh_checksum(sum));
		wh_net_send(net, frame, payload + bytes);
	}
	note_frame(visit);
	return true;
}

/* Sends as many of the `bytes` from `seq` as fit in one frame for the device to cut up, and returns
 * how many that was, or 0. They are cut where we would cut them, and the record of what is in
 * flight knows only sequence numbers, so each segment is still mended on its own. */
static uint32_t send_large(struct visit *visit, uint32_t seq, uint32_t bytes)
{
	struct wh_tcp *conn = visit->conn;
	struct wh_net *net = conn->net;
	size_t frame_bytes = WH_MIN(net->device.large_bytes, conn->ip_at + (size_t)UINT16_MAX);
	uint32_t room = (uint32_t)(frame_bytes - WH_MIN(frame_bytes, conn->header_bytes));

	if (bytes > room)
		bytes = room - room % conn->mss;
	if (bytes <= conn->mss || conn->mss < WH_NET_TSO_MSS_MIN)
		return 0;

	uint8_t *frame = net->device.claim_large(net->device.context);
	bool is_last = seq + bytes - conn->snd_una == wh_sendq_bytes(&conn->transport.out);

	if (frame == NULL)
		return 0;
	write_headers(visit, frame, seq, bytes, TCP_ACK | (is_last ? TCP_PSH : 0));
	finish_offloaded(conn, frame, seq, bytes);
	wh_net_tally(net, WH_NET_LARGE_FRAMES_SENT);
	note_frame(visit);
	/* Turns are fair by what goes on the wire. */
	visit->frames += (bytes - 1) / conn->mss;
	return bytes;
}

/* The span may take in the FIN, whose number follows the last byte of the queue. */
static bool send_span(struct visit *visit, struct wh_span span)
{
	const struct wh_tcp *conn = visit->conn;
	size_t queued = wh_sendq_bytes(&conn->transport.out), reach = span.end - conn->snd_una;
	bool fin = reach > queued;

	return send_segment(visit, span.start, span.end - span.start - fin,
			    TCP_ACK | (reach >= queued ? TCP_PSH : 0) | (fin ? TCP_FIN : 0));
}

static bool may_go_on(const struct visit *visit)
{
	return !visit->device_busy && visit->frames < FRAMES_PER_VISIT;
}

/* SACK blocks and duplicate ACKs travel alone, so data segments all have the same header. */
static void send_loss_reports(struct visit *visit)
{
	struct wh_tcp *conn = visit->conn;

	while (conn->acks_due > 0 && !visit->device_busy) {
		struct wh_segment ack = wh_tcp_bare_segment(conn, TCP_ACK);

		ack.window = visit->window;
		if (conn->duplicate.start != conn->duplicate.end)
			ack.sacks[ack.sack_count++] = conn->duplicate;
		if (conn->has_sack)
			wh_reassembly_report(&conn->reassembly, &ack);
		visit->device_busy = !wh_segment_send(conn->net, &ack);
		if (!visit->device_busy) {
			conn->duplicate.end = conn->duplicate.start;
			note_frame(visit);
		}
	}
}

static void send_again(struct visit *visit)
{
	struct wh_span span;

	while (may_go_on(visit) && wh_tcp_next_resend(visit->conn, &span) && send_span(visit, span))
		wh_tcp_note_resent(visit->conn, span);
}

/* How many unsent bytes the windows let out now. */
static uint32_t sendable_bytes(const struct wh_tcp *conn)
{
	size_t unsent = wh_transport_unsent_bytes(&conn->transport);
	uint32_t outstanding = wh_tcp_outstanding(conn);
	uint32_t window = WH_MIN(conn->snd_wnd, conn->send_window.bytes);
	uint32_t allowance = wh_tcp_allowance(conn);
	uint32_t room = WH_MIN(window - WH_MIN(window, outstanding), allowance);

	if (unsent <= room)
		return (uint32_t)unsent;
	/* No sliver is sent to fill a window that an ACK is about to widen (RFC 9293 3.8.6.2.1). */
	return outstanding == 0 && room < conn->mss ? room : room - room % conn->mss;
}

static void send_new(struct visit *visit)
{
	struct wh_tcp *conn = visit->conn;
	uint32_t bytes = sendable_bytes(conn), sent = 0;
	bool fin = !conn->has_owner && bytes == wh_transport_unsent_bytes(&conn->transport);

	for (bool large = conn->net->device.claim_large != NULL; large && may_go_on(visit);) {
		uint32_t taken = send_large(visit, conn->snd_nxt + sent, bytes - sent);

		sent += taken;
		large = taken > 0;
	}
	while (sent < bytes + fin && may_go_on(visit)) {
		uint32_t reach = bytes - sent > conn->mss ? sent + conn->mss : bytes + fin;

		if (send_span(visit,
			      (struct wh_span){ conn->snd_nxt + sent, conn->snd_nxt + reach }))
			sent = reach;
	}
	if (sent == 0)
		return;
	wh_tcp_note_sent(conn, sent);
	conn->transport.in_flight_bytes += WH_MIN(sent, bytes);
	conn->sent_due = true;
	if (sent > bytes) {
		conn->fin_sent = true;
		conn->closed_first = !conn->fin_received;
	}
}

static void count_acks_due(const struct visit *visit)
{
	struct wh_tcp *conn = visit->conn;
	uint32_t window = (uint32_t)visit->window << conn->rcv_shift;

	/* After the window, duplicate ACKs: they make a peer without SACK send again what was
	 * refused (RFC 5681 3.2), and for any peer they stand in for an update that is lost. */
	if (conn->window_withdrawn != conn->transport.refuses_input && !conn->fin_received) {
		conn->window_withdrawn = conn->transport.refuses_input;
		conn->acks_due = conn->window_withdrawn ? 1 : ACKS_ON_REOPENING;
	}
	/* The peer may be held up by the window that it knows. */
	if (conn->acks_due == 0 && !conn->fin_received &&
	    window / 2 > conn->rcv_edge - conn->rcv_nxt)
		conn->acks_due = 1;
	/* One ACK answers a whole burst, so losing it would stall the peer until a timer fires. */
	if (conn->acks_due == 1 && conn->has_sack && wh_tcp_is_lossy(conn))
		conn->acks_due = 2;
}

static void send_established(struct visit *visit)
{
	struct wh_tcp *conn = visit->conn;

	if (conn->mss < conn->mss_max)
		wh_tcp_restore_mss_if_due(conn);
	if (wh_tcp_outstanding(conn) == 0)
		wh_tcp_end_pause(conn);
	wh_tcp_windows_measure(conn);
	visit->window = choose_window(conn);
	visit->timestamp = wh_tcp_timestamp(conn->net, conn->ts_offset);
	count_acks_due(visit);
	/* No hole can be filled for now, and other connections need the room. */
	if (conn->transport.refuses_input)
		wh_reassembly_clear(&conn->reassembly, conn->net);
	if (conn->reassembly.first != NULL || conn->duplicate.start != conn->duplicate.end)
		send_loss_reports(visit);
	if (conn->flight.lost_bytes > 0 || conn->recovery.resend_due)
		send_again(visit);
	if (!conn->fin_sent && conn->flight.lost_bytes == 0)
		send_new(visit);
	/* An old sequence number draws an ACK, and unlike a byte of data needs no keeping track of.
	 */
	if (conn->probe_due && send_segment(visit, conn->snd_una - 1, 0, TCP_ACK))
		conn->probe_due = false;
	while (conn->acks_due > 0 && !visit->device_busy)
		send_segment(visit, conn->snd_nxt, 0, TCP_ACK);
}

/* An address that ARP has forgotten stays in use until there is a new one. */
static void check_next_hop(struct wh_tcp *conn)
{
	const uint8_t *mac = wh_arp_resolve(conn->net, conn->flow.peer_address);

	if (mac != NULL) {
		memcpy(conn->template + ETHER_DESTINATION, mac, WH_NET_MAC_BYTES);
		conn->has_next_hop = true;
		conn->next_hop_check_s = wh_tcp_seconds(conn) + 1;
	}
}

static void send_due(struct visit *visit)
{
	struct wh_tcp *conn = visit->conn;
	struct wh_net *net = conn->net;

	if (wh_tcp_seconds(conn) >= conn->next_hop_check_s)
		check_next_hop(conn);
	if (conn->state == WH_TCP_ESTABLISHED) {
		send_established(visit);
	} else if (!conn->has_next_hop) {
		if (!wh_timer_running(&conn->timer))
			conn->recovery.rto_from_us = net->now_us;
		wh_list_append(&net->tcp.unresolved, &conn->turn);
	} else if (conn->syn_due) {
		visit->device_busy = !wh_tcp_send_syn(conn);
		visit->frames = !visit->device_busy;
	}
	if (!conn->syn_due || !conn->has_next_hop)
		wh_tcp_set_timer(conn);
}

void wh_tcp_transmit(struct wh_net *net)
{
	struct wh_list *ready = &net->tcp.ready;
	struct visit visit = { 0 };

	wh_tcp_settle(net);
	for (unsigned frames = 0;
	     frames < FRAMES_PER_TURN && !visit.device_busy && !wh_list_empty(ready);
	     frames += visit.frames) {
		struct wh_tcp *conn = WH_LIST_POP(ready, struct wh_tcp, turn);

		visit = (struct visit){ .conn = conn };
		conn->ready_for_ack = false;
		send_due(&visit);
		/* One that the device kept from sending at all keeps its place at the front. */
		if (!may_go_on(&visit))
			(visit.frames == 0 ? wh_list_prepend : wh_list_append)(ready, &conn->turn);
		if (conn->sent_due) {
			conn->sent_due = false;
			if (conn->has_owner && conn->transport.wants_sent)
				wh_tcp_handler(conn)->sent(conn->transport.owner);
		}
	}
}
