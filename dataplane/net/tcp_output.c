/* The transmit stage. Each ready connection sends one burst: first ACKs that report loss, then
 * retransmissions, then new data, and last a bare ACK if one is still due. */
#include "dataplane/net/tcp.h"

#define FRAMES_PER_BURST 32
#define FRAMES_PER_ITERATION 256
#define ACKS_ON_REOPENING 4
#define SEGMENTS_PER_ACK 2

/* What the segments of one connection's burst share. Owner: the connection's core. */
struct burst {
	struct wh_tcp *tcb;
	uint32_t timestamp;
	uint16_t window;
	uint8_t ecn_flags;
	uint8_t ecn; /* the codepoint of the data that is being sent */
	unsigned frames;
	bool device_busy;
};

void wh_tcp_build_template(struct wh_tcp *tcb)
{
	const struct wh_net *net = tcb->net;
	size_t tcp_bytes = TCP_HEADER_BYTES + (tcb->has_timestamps ? TCP_TIMESTAMP_BYTES : 0);
	struct wh_ip peer = tcb->flow.peer_address;
	uint8_t mac[WH_NET_MAC_BYTES];

	memcpy(mac, tcb->template + ETHER_DESTINATION, sizeof(mac));

	uint8_t *ip = wh_ether_write(net, tcb->template, mac, wh_ether_type_for(peer));
	uint8_t *tcp = wh_ip_write_for_tcp(net, ip, peer, tcp_bytes);

	wh_put_be16(tcp + TCP_SOURCE_PORT, tcb->flow.local_port);
	wh_put_be16(tcp + TCP_DESTINATION_PORT, tcb->flow.peer_port);
	tcp[TCP_DATA_OFFSET] = (uint8_t)(tcp_bytes / 4 << 4);
	if (tcb->has_timestamps)
		wh_put_be32(tcp + TCP_HEADER_BYTES, TCP_TIMESTAMP_PREFIX);
	tcb->ip_at = (uint8_t)(ip - tcb->template);
	tcb->tcp_at = (uint8_t)(tcp - tcb->template);
	tcb->header_bytes = (uint8_t)(tcp + tcp_bytes - tcb->template);
	tcb->is_offloaded = net->device.send_offloaded != NULL &&
			    !(wh_ip_is_v6(peer) && net->device.offloads_only_ipv4);
	if (!wh_ip_is_v6(peer))
		tcb->ip_sum = (uint16_t)~wh_get_be16(ip + IPV4_CHECKSUM);
	tcb->tcp_sum = wh_sum_fold(wh_net_pseudo_sum(net, peer) + tcp_bytes +
				   wh_sum_portable(wh_bytes_of(tcp, tcp_bytes)));
}

struct wh_tcp_segment wh_tcp_bare_segment(const struct wh_tcp *tcb, uint8_t flags)
{
	return (struct wh_tcp_segment){
		.flow = tcb->flow,
		.peer_mac = tcb->template + ETHER_DESTINATION,
		.seq = tcb->snd_nxt,
		.ack = tcb->rcv_nxt,
		.flags = flags,
		.has_timestamp = tcb->has_timestamps,
		.timestamp = wh_tcp_timestamp(tcb->net, tcb->ts_offset),
		.timestamp_echo = tcb->ts_recent,
	};
}

/* Returns the window field to send. The right edge never moves back, except by the rounding that
 * RFC 7323 2.4 allows. While the application holds bytes, the edge advances only in large steps, to
 * avoid silly window syndrome (RFC 9293 3.8.6.2.2). */
static uint16_t choose_window(const struct wh_tcp *tcb)
{
	uint32_t limit = wh_tcp_receive_limit(tcb);
	uint32_t offered = tcb->rcv_edge - tcb->rcv_nxt;
	uint32_t room = limit - (uint32_t)WH_MIN(tcb->transport.held_bytes, limit);

	/* A peer waits on a zero window indefinitely, but times out if its data is ignored. */
	if (tcb->transport.refuses_input)
		return 0;
	if (room < offered || (room < limit && room < offered + WH_MIN(tcb->mss, limit / 2)))
		room = offered;
	return (uint16_t)(room >> tcb->rcv_shift);
}

/* Records that a segment has advertised RCV.NXT and the window. */
static void note_frame(struct burst *burst)
{
	struct wh_tcp *tcb = burst->tcb;
	uint32_t edge = tcb->rcv_nxt + ((uint32_t)burst->window << tcb->rcv_shift);

	if (wh_tcp_after(edge, tcb->rcv_edge))
		tcb->rcv_edge = edge;
	tcb->rcv_acked = tcb->rcv_nxt;
	tcb->acks_due -= tcb->acks_due > 0;
	burst->frames++;
}

/* Copies from the send queue, and returns the checksum sum of the copied bytes. */
static uint64_t copy_payload(struct wh_tcp *tcb, size_t offset, size_t bytes, uint8_t *to)
{
	uint64_t sum = 0;

	for (size_t copied = 0; copied < bytes;) {
		struct wh_bytes piece = wh_sendq_peek(&tcb->transport.out, offset + copied);

		piece.size = WH_MIN(piece.size, bytes - copied);

		uint16_t part = tcb->net->checksum.copy_and_sum(to + copied, piece);

		/* A piece at an odd offset has its sum byte-swapped (RFC 1071 2(B)). */
		sum += copied % 2 == 0 ? part : __builtin_bswap16(part);
		copied += piece.size;
	}
	return sum;
}

/* Writes the headers from the template, except the TCP checksum. Returns their sum for that. */
WH_HOT_INLINE uint64_t write_headers(const struct burst *burst, uint8_t *frame, uint32_t seq,
				     uint32_t bytes, uint8_t flags)
{
	const struct wh_tcp *tcb = burst->tcb;
	uint8_t *ip = frame + tcb->ip_at, *tcp = frame + tcb->tcp_at;
	uint8_t all_flags = flags | burst->ecn_flags, ecn = bytes > 0 ? burst->ecn : 0;
	uint64_t sum =
		(uint64_t)tcb->tcp_sum + bytes + seq + tcb->rcv_nxt + all_flags + burst->window;

	if (wh_ip_is_v6(tcb->flow.peer_address)) {
		memcpy(frame, tcb->template, WH_TCP_IPV6_TEMPLATE_BYTES);
		ip[IP_ECN] = (uint8_t)(ecn << IPV6_ECN_SHIFT);
		wh_put_be16(ip + IPV6_PAYLOAD_BYTES,
			    (uint16_t)(tcb->header_bytes - tcb->tcp_at + bytes));
	} else {
		memcpy(frame, tcb->template, WH_TCP_IPV4_TEMPLATE_BYTES);
		ip[IP_ECN] = ecn;
		wh_put_be16(ip + IPV4_TOTAL_BYTES,
			    (uint16_t)(tcb->header_bytes - tcb->ip_at + bytes));
		wh_put_be16(ip + IPV4_CHECKSUM, wh_checksum((uint64_t)tcb->ip_sum + ecn + bytes));
	}
	wh_put_be32(tcp + TCP_SEQ, seq);
	wh_put_be32(tcp + TCP_ACK_SEQ, tcb->rcv_nxt);
	tcp[TCP_FLAGS] = all_flags;
	wh_put_be16(tcp + TCP_WINDOW, burst->window);
	if (tcb->has_timestamps) {
		wh_put_be32(tcp + TCP_HEADER_BYTES + 4, burst->timestamp);
		wh_put_be32(tcp + TCP_HEADER_BYTES + 8, tcb->ts_recent);
		sum += (uint64_t)burst->timestamp + tcb->ts_recent;
	}
	return sum;
}

/* Sends the frame that has `bytes` of payload, with checksum offload or TSO. */
static void send_offloaded(struct wh_tcp *tcb, uint32_t bytes)
{
	struct wh_net *net = tcb->net;
	struct wh_net_offload offload = {
		.link_header_bytes = tcb->ip_at,
		.tcp_header_bytes = (uint8_t)(tcb->header_bytes - tcb->tcp_at),
		.mss = bytes > tcb->mss ? tcb->mss : 0,
		.is_ipv6 = wh_ip_is_v6(tcb->flow.peer_address),
	};

	wh_net_inc(net, WH_NET_FRAMES_SENT);
	net->device.send_offloaded(net->device.context, tcb->header_bytes + bytes, offload);
}

/* Sends `bytes` of the send queue, from `seq`. Returns false if the device was busy. */
static bool send_segment(struct burst *burst, uint32_t seq, uint32_t bytes, uint8_t flags)
{
	struct wh_tcp *tcb = burst->tcb;
	struct wh_net *net = tcb->net;
	uint8_t *frame = wh_net_claim(net);

	if (frame == NULL) {
		burst->device_busy = true;
		return false;
	}

	uint8_t *payload = frame + tcb->header_bytes;
	uint64_t sum = write_headers(burst, frame, seq, bytes, flags);

	/* A bare ACK gains nothing from offload, since the headers are summed already. A frame that
	 * needs padding is not offloaded either, lest the device take padding for payload. */
	if (tcb->is_offloaded && bytes > 0 && tcb->header_bytes + bytes >= ETHER_FRAME_BYTES_MIN) {
		wh_sendq_copy(&tcb->transport.out, seq - tcb->snd_una, bytes, payload);
		send_offloaded(tcb, bytes);
	} else {
		sum += copy_payload(tcb, seq - tcb->snd_una, bytes, payload);
		wh_put_be16(frame + tcb->tcp_at + TCP_CHECKSUM, wh_checksum(sum));
		wh_net_send(net, frame, payload + bytes);
	}
	note_frame(burst);
	return true;
}

/* How many of `bytes` the device should gather into one frame, or 0 if that gains nothing. */
static uint32_t gatherable_bytes(const struct wh_tcp *tcb, uint32_t bytes)
{
	const struct wh_net_device *device = &tcb->net->device;
	size_t frame_bytes = WH_MIN(device->large_bytes, tcb->ip_at + (size_t)UINT16_MAX);
	uint32_t room = tcb->mss;

	if (tcb->mss >= WH_NET_TSO_MSS_MIN && frame_bytes > (size_t)tcb->header_bytes + tcb->mss)
		room = (uint32_t)(frame_bytes - tcb->header_bytes);
	if (bytes > room)
		bytes = room - room % tcb->mss;
	if (bytes > tcb->mss || (device->has_zero_copy && bytes >= WH_NET_ZERO_COPY_BYTES_MIN))
		return bytes;
	return 0;
}

/* Sends as many of the `bytes` from `seq` as fit in one TSO or zero-copy frame. Returns how many,
 * or 0. The device cuts at the MSS as we would, and the scoreboard knows only sequence numbers, so
 * each segment can still be retransmitted alone. */
static uint32_t send_gathered(struct burst *burst, uint32_t seq, uint32_t bytes)
{
	struct wh_tcp *tcb = burst->tcb;
	struct wh_net *net = tcb->net;
	struct wh_net_payload payload = { &tcb->transport.out, seq - tcb->snd_una,
					  gatherable_bytes(tcb, bytes), tcb->mss,
					  tcb->header_bytes };
	uint8_t *frame =
		payload.bytes > 0 ? net->device.gather(net->device.context, &payload) : NULL;

	if (frame == NULL)
		return 0;

	bool is_last = payload.offset + payload.bytes == wh_sendq_bytes(payload.queue);
	uint8_t headers[WH_TCP_IPV6_TEMPLATE_BYTES];

	/* The whole template would overwrite the start of the payload. */
	write_headers(burst, headers, seq, payload.bytes, TCP_ACK | (is_last ? TCP_PSH : 0));
	memcpy(frame, headers, tcb->header_bytes);
	send_offloaded(tcb, payload.bytes);
	if (payload.bytes > tcb->mss)
		wh_net_inc(net, WH_NET_LARGE_FRAMES_SENT);
	if (payload.is_zero_copy)
		wh_net_inc(net, WH_NET_ZERO_COPY_FRAMES_SENT);
	note_frame(burst);
	/* For fairness between connections, count the segments on the wire. */
	burst->frames += (payload.bytes - 1) / tcb->mss;
	return payload.bytes;
}

/* The range may include the FIN, whose sequence number follows the last byte of the queue. */
static bool send_range(struct burst *burst, struct wh_tcp_range range)
{
	const struct wh_tcp *tcb = burst->tcb;
	size_t queued = wh_sendq_bytes(&tcb->transport.out), reach = range.end - tcb->snd_una;
	bool fin = reach > queued;

	return send_segment(burst, range.start, range.end - range.start - fin,
			    TCP_ACK | (reach >= queued ? TCP_PSH : 0) | (fin ? TCP_FIN : 0));
}

static bool can_continue(const struct burst *burst)
{
	return !burst->device_busy && burst->frames < FRAMES_PER_BURST;
}

static struct wh_tcp_segment bare_ack(const struct burst *burst)
{
	struct wh_tcp_segment ack = wh_tcp_bare_segment(burst->tcb, TCP_ACK);

	ack.window = burst->window;
	ack.ecn_flags = burst->ecn_flags;
	return ack;
}

/* Acknowledges every second segment of a received burst but the last (RFC 9293 3.8.6.3), since a
 * sender that counts ACKs would take many round trips to open its window. These ACKs repeat the
 * window's old edge. After a loss they could end within a block that was SACKed, which a sender
 * takes for data that we have dropped. */
static void send_interim_acks(struct burst *burst)
{
	struct wh_tcp *tcb = burst->tcb;
	uint32_t step = SEGMENTS_PER_ACK * (uint32_t)tcb->mss_max;

	if (wh_tcp_is_lossy(tcb) || tcb->transport.refuses_input)
		return;
	while (tcb->rcv_nxt - tcb->rcv_acked > step && !burst->device_busy &&
	       burst->frames < FRAMES_PER_BURST / SEGMENTS_PER_ACK) {
		struct wh_tcp_segment ack = bare_ack(burst);

		ack.ack = tcb->rcv_acked + step;
		ack.window = (uint16_t)((tcb->rcv_edge - ack.ack) >> tcb->rcv_shift);
		burst->device_busy = !wh_tcp_segment_send(tcb->net, &ack);
		if (!burst->device_busy) {
			tcb->rcv_acked = ack.ack;
			burst->frames++;
		}
	}
}

/* SACKs and duplicate ACKs are sent without data, so data segments all have the same header. */
static void send_loss_reports(struct burst *burst)
{
	struct wh_tcp *tcb = burst->tcb;

	while (tcb->acks_due > 0 && !burst->device_busy) {
		struct wh_tcp_segment ack = bare_ack(burst);

		if (tcb->duplicate.start != tcb->duplicate.end)
			ack.sacks[ack.sack_count++] = tcb->duplicate;
		if (tcb->has_sack && wh_tcp_reassembly_sacks(&tcb->reassembly, &ack))
			tcb->acks_due = WH_MAX(tcb->acks_due, 2);
		burst->device_busy = !wh_tcp_segment_send(tcb->net, &ack);
		if (!burst->device_busy) {
			tcb->duplicate.end = tcb->duplicate.start;
			note_frame(burst);
		}
	}
}

static void retransmit(struct burst *burst)
{
	struct wh_tcp_range range;

	while (can_continue(burst) && wh_tcp_next_resend(burst->tcb, &range) &&
	       send_range(burst, range))
		wh_tcp_note_resent(burst->tcb, range);
}

/* How many unsent bytes the windows allow to be sent now. */
static uint32_t sendable_bytes(const struct wh_tcp *tcb)
{
	size_t unsent = wh_transport_unsent_bytes(&tcb->transport);
	uint32_t outstanding = wh_tcp_outstanding(tcb);
	uint32_t window = WH_MIN(tcb->snd_wnd, tcb->send_window.bytes);
	uint32_t cwnd_room = wh_tcp_cwnd_room(tcb);
	uint32_t room = WH_MIN(window - WH_MIN(window, outstanding), cwnd_room);

	if (unsent <= room)
		return (uint32_t)unsent;
	/* Send no runt to fill a window that an ACK will soon widen (RFC 9293 3.8.6.2.1). */
	return outstanding == 0 && room < tcb->mss ? room : room - room % tcb->mss;
}

/* Sends the segment that tells the peer of a cut, and returns its length. It goes alone, because
 * cards differ in which segments of a TSO frame get the flag. */
static uint32_t send_cwr(struct burst *burst, uint32_t bytes)
{
	struct wh_tcp *tcb = burst->tcb;
	struct wh_tcp_range range = { tcb->snd_nxt, tcb->snd_nxt + WH_MIN(bytes, tcb->mss) };

	burst->ecn_flags |= TCP_CWR;
	tcb->cwr_due = !send_range(burst, range);
	burst->ecn_flags &= ~TCP_CWR;
	return tcb->cwr_due ? 0 : range.end - range.start;
}

static void send_new(struct burst *burst)
{
	struct wh_tcp *tcb = burst->tcb;
	uint32_t bytes = wh_tcp_pace(tcb, sendable_bytes(tcb)), sent = 0;
	bool fin = !tcb->has_owner && bytes == wh_transport_unsent_bytes(&tcb->transport);

	/* Only a first transmission may be marked instead of dropped (RFC 3168 6.1.5). */
	burst->ecn = tcb->sends_ect ? IP_ECN_ECT0 : 0;
	if (tcb->cwr_due && bytes > 0 && can_continue(burst))
		sent = send_cwr(burst, bytes);
	for (bool gathers = tcb->net->device.gather != NULL && tcb->is_offloaded;
	     gathers && can_continue(burst);) {
		uint32_t taken = send_gathered(burst, tcb->snd_nxt + sent, bytes - sent);

		sent += taken;
		gathers = taken > 0;
	}
	while (sent < bytes + fin && can_continue(burst)) {
		uint32_t reach = bytes - sent > tcb->mss ? sent + tcb->mss : bytes + fin;

		if (send_range(burst,
			       (struct wh_tcp_range){ tcb->snd_nxt + sent, tcb->snd_nxt + reach }))
			sent = reach;
	}
	if (sent == 0)
		return;
	wh_tcp_note_sent(tcb, sent);
	tcb->transport.in_flight_bytes += WH_MIN(sent, bytes);
	tcb->sent_due = true;
	if (sent > bytes) {
		tcb->fin_sent = true;
		tcb->closed_first = !tcb->fin_received;
	}
}

static void count_acks_due(const struct burst *burst)
{
	struct wh_tcp *tcb = burst->tcb;
	uint32_t window = (uint32_t)burst->window << tcb->rcv_shift;

	/* A reopened window is followed by duplicate ACKs. They make a peer without SACK resend the
	 * refused data (RFC 5681 3.2), and they cover for a lost window update. */
	if (tcb->window_withdrawn != tcb->transport.refuses_input && !tcb->fin_received) {
		tcb->window_withdrawn = tcb->transport.refuses_input;
		tcb->acks_due = tcb->window_withdrawn ? 1 : ACKS_ON_REOPENING;
	}
	/* Send a window update if the window is over twice what the peer last heard. */
	if (tcb->acks_due == 0 && !tcb->fin_received && window / 2 > tcb->rcv_edge - tcb->rcv_nxt)
		tcb->acks_due = 1;
	/* One ACK covers a whole burst and its loss stalls the peer, so a lossy path gets two. */
	if (tcb->acks_due == 1 && tcb->has_sack && wh_tcp_is_lossy(tcb))
		tcb->acks_due = 2;
}

static void send_established(struct burst *burst)
{
	struct wh_tcp *tcb = burst->tcb;

	if (tcb->mss < tcb->mss_max)
		wh_tcp_restore_mss_if_due(tcb);
	if (wh_tcp_outstanding(tcb) == 0)
		wh_tcp_restart_if_idle(tcb);
	if (tcb->dropped_input && !tcb->transport.refuses_input)
		wh_tcp_window_was_too_large(tcb);
	wh_tcp_windows_measure(tcb);
	burst->window = choose_window(tcb);
	burst->timestamp = wh_tcp_timestamp(tcb->net, tcb->ts_offset);
	burst->ecn_flags = tcb->ece_due ? TCP_ECE : 0;
	count_acks_due(burst);
	if (wh_tcp_path_takes(tcb, WH_TCP_LONG_PATH_US))
		send_interim_acks(burst);
	/* No hole can be filled while input is refused, so free the memory for others. */
	if (tcb->transport.refuses_input)
		wh_tcp_reassembly_clear(&tcb->reassembly, tcb->net);
	if (tcb->reassembly.first != NULL || tcb->duplicate.start != tcb->duplicate.end)
		send_loss_reports(burst);
	if (tcb->flight.lost_bytes > 0 || tcb->recovery.resend_due)
		retransmit(burst);
	if (!tcb->fin_sent && tcb->flight.lost_bytes == 0 && !tcb->recovery.is_paused)
		send_new(burst);
	/* A probe uses an old sequence number, which draws an ACK without sending any data. */
	if (tcb->probe_due && send_segment(burst, tcb->snd_una - 1, 0, TCP_ACK))
		tcb->probe_due = false;
	while (tcb->acks_due > 0 && !burst->device_busy)
		send_segment(burst, tcb->snd_nxt, 0, TCP_ACK);
}

/* If the neighbour's entry has expired, the old MAC address stays in use until there is a new one.
 */
static void check_next_hop(struct wh_tcp *tcb)
{
	const uint8_t *mac = wh_neighbour_resolve(tcb->net, tcb->flow.peer_address);

	if (mac != NULL) {
		memcpy(tcb->template + ETHER_DESTINATION, mac, WH_NET_MAC_BYTES);
		tcb->has_next_hop = true;
		tcb->next_hop_check_s = wh_tcp_seconds(tcb) + 1;
	}
}

static void send_due(struct burst *burst)
{
	struct wh_tcp *tcb = burst->tcb;
	struct wh_net *net = tcb->net;

	if (wh_tcp_seconds(tcb) >= tcb->next_hop_check_s)
		check_next_hop(tcb);
	if (tcb->state == WH_TCP_ESTABLISHED) {
		send_established(burst);
	} else if (!tcb->has_next_hop) {
		if (!wh_timer_running(&tcb->timer))
			tcb->recovery.rto_from_us = net->now_us;
		wh_list_append(&net->tcp.unresolved, &tcb->work_link);
	} else if (tcb->syn_due) {
		burst->device_busy = !wh_tcp_send_syn(tcb);
		burst->frames = !burst->device_busy;
	}
	if (!tcb->syn_due || !tcb->has_next_hop)
		wh_tcp_set_timer(tcb);
}

void wh_tcp_transmit(struct wh_net *net)
{
	struct wh_list *ready = &net->tcp.ready;
	struct burst burst = { 0 };

	wh_tcp_process_changed(net);
	for (unsigned frames = 0;
	     frames < FRAMES_PER_ITERATION && !burst.device_busy && !wh_list_empty(ready);
	     frames += burst.frames) {
		struct wh_tcp *tcb = WH_LIST_POP(ready, struct wh_tcp, work_link);

		burst = (struct burst){ .tcb = tcb };
		tcb->ready_for_ack = false;
		send_due(&burst);
		/* If the busy device took no frame at all, the connection stays at the front. */
		if (!can_continue(&burst))
			(burst.frames == 0 ? wh_list_prepend : wh_list_append)(ready,
									       &tcb->work_link);
		if (tcb->sent_due) {
			tcb->sent_due = false;
			if (tcb->has_owner && tcb->transport.wants_sent)
				wh_tcp_handler(tcb)->sent(tcb->transport.owner);
		}
	}
}
