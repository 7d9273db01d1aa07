/* Opening a connection, from either end (RFC 9293 3.5). */
#include "dataplane/net/tcp.h"

#define MSS_DEFAULT 536
#define MSS_MIN 128 /* or a peer could make us send a header for each few bytes */
#define LOCAL_PORT_MIN 1024

static uint16_t link_mss(const struct wh_net *net)
{
	return net->interface.mtu - IPV4_HEADER_BYTES - TCP_HEADER_BYTES;
}

/* The window in a SYN is never scaled (RFC 7323 2.2). */
static uint16_t first_window(const struct wh_net *net)
{
	return (uint16_t)WH_MIN(net->limits.receive_window_bytes, UINT16_MAX);
}

static uint16_t peer_mss(const struct wh_segment *syn)
{
	return syn->mss != 0 ? WH_MAX(syn->mss, MSS_MIN) : MSS_DEFAULT;
}

static uint32_t ts_offset_of(uint64_t signature)
{
	return (uint32_t)(signature >> 32);
}

/* Starts out offering every option. */
static struct wh_tcp *start(struct wh_net *net, struct wh_flow flow, enum wh_tcp_state state)
{
	struct wh_tcp *conn = wh_tcp_create(net, flow, state);
	uint64_t signature = wh_flow_signature(&net->interface, flow);

	conn->snd_una = (uint32_t)signature;
	conn->ts_offset = ts_offset_of(signature);
	conn->snd_una += (uint32_t)(net->now_us / 4); /* RFC 9293 3.4.1 */
	conn->snd_nxt = conn->snd_una + 1;
	conn->has_timestamps = conn->has_sack = conn->has_window_shift = true;
	conn->rcv_shift = wh_tcp_window_shift(net);
	return conn;
}

static void take_syn(struct wh_tcp *conn, const struct wh_segment *syn)
{
	conn->has_timestamps = syn->has_timestamp;
	conn->has_sack = syn->permits_sack;
	conn->has_window_shift = syn->has_window_shift;
	conn->snd_shift = syn->window_shift;
	if (!syn->has_window_shift)
		conn->rcv_shift = 0;
	conn->mss = conn->mss_max = WH_MIN(peer_mss(syn), link_mss(conn->net)) -
				    (syn->has_timestamp ? TCP_TIMESTAMP_BYTES : 0);
	conn->ts_recent = syn->timestamp;
	wh_tcp_note_heard(conn);
	/* Data on a SYN is not acknowledged, so the peer sends it again. */
	conn->rcv_nxt = conn->rcv_acked = syn->seq + 1;
	conn->rcv_edge = conn->rcv_nxt + first_window(conn->net);
	conn->snd_wnd = conn->snd_wnd_max = syn->window;
	conn->snd_wl1 = syn->seq;
}

bool wh_tcp_send_syn(struct wh_tcp *conn)
{
	struct wh_segment syn = wh_tcp_bare_segment(
		conn, conn->state == WH_TCP_SYN_SENT ? TCP_SYN : TCP_SYN | TCP_ACK);

	syn.seq = conn->snd_una;
	syn.window = first_window(conn->net);
	syn.mss = link_mss(conn->net);
	syn.permits_sack = conn->has_sack;
	syn.has_window_shift = conn->has_window_shift;
	syn.window_shift = conn->rcv_shift;
	if (!wh_segment_send(conn->net, &syn))
		return false;
	conn->syn_due = false;
	conn->syns_sent += conn->syns_sent < UINT8_MAX;
	conn->recovery.rto_from_us = conn->net->now_us;
	return true;
}

static struct wh_tcp *start_half_open(struct wh_net *net, const struct wh_segment *syn)
{
	struct wh_tcp *conn = start(net, syn->flow, WH_TCP_SYN_RECEIVED);

	take_syn(conn, syn);
	/* The way the SYN came will do until ARP knows better. */
	memcpy(conn->template + ETHER_DESTINATION, syn->peer_mac, WH_NET_MAC_BYTES);
	conn->has_next_hop = true;
	return conn;
}

/* There is no limit on the rate, which a flood would use up. If the device is busy or the reply is
 * lost, the peer sends its SYN again. */
static void send_cookie(struct wh_net *net, const struct wh_segment *syn)
{
	uint32_t ts_offset = ts_offset_of(wh_flow_signature(&net->interface, syn->flow));
	struct wh_segment reply = {
		.flow = syn->flow,
		.peer_mac = syn->peer_mac,
		.ack = syn->seq + 1,
		.flags = TCP_SYN | TCP_ACK,
		.window = first_window(net),
		.mss = link_mss(net),
		.permits_sack = syn->permits_sack,
		.has_window_shift = syn->has_window_shift,
		.window_shift = wh_tcp_window_shift(net),
		.has_timestamp = syn->has_timestamp,
		.timestamp = wh_tcp_timestamp(net, ts_offset),
		.timestamp_echo = syn->timestamp,
	};

	wh_tcp_cookie_bake(net, syn, peer_mss(syn), &reply);
	if (wh_segment_send(net, &reply))
		wh_net_tally(net, WH_NET_TCP_COOKIES_SENT);
}

/* Half-open connections do not count, as they would make way. */
static bool is_full(const struct wh_net *net)
{
	return net->tcp.count - net->tcp.half_open_count >= net->limits.connections;
}

void wh_tcp_accept(struct wh_net *net, const struct wh_segment *syn)
{
	if (is_full(net)) {
		wh_net_tally(net, WH_NET_DROP_CONNECTION_LIMIT);
		wh_segment_refuse(net, syn);
	} else if (net->tcp.count >= net->limits.connections ||
		   net->tcp.half_open_count >= net->limits.half_open) {
		send_cookie(net, syn);
	} else {
		start_half_open(net, syn);
	}
}

struct wh_tcp *wh_tcp_accept_cookie(struct wh_net *net, const struct wh_segment *syn,
				    const struct wh_segment *ack)
{
	if (is_full(net)) {
		wh_net_tally(net, WH_NET_DROP_CONNECTION_LIMIT);
		return NULL;
	}
	/* This peer has shown that it is real, and the oldest has not (RFC 4987 3.4). */
	if (net->tcp.count >= net->limits.connections) {
		wh_tcp_free(WH_LIST_FIRST(&net->tcp.half_open, struct wh_tcp, age));
		wh_net_tally(net, WH_NET_TCP_HALF_OPEN_EVICTED);
	}

	struct wh_tcp *conn = start_half_open(net, syn);

	conn->snd_una = ack->ack - 1;
	conn->snd_nxt = ack->ack;
	wh_net_tally(net, WH_NET_TCP_COOKIES_ACCEPTED);
	return conn;
}

/* Finds a port whose flow is unused, and whose frames are steered to this core. */
static bool choose_port(struct wh_net *net, struct wh_flow *flow)
{
	for (unsigned tries = 0; tries <= UINT16_MAX; tries++) {
		flow->local_port = net->tcp.next_port++;

		uint64_t key = wh_flow_key(&net->interface, *flow);

		if (flow->local_port >= LOCAL_PORT_MIN &&
		    !wh_flow_is_accepted(&net->interface, *flow) &&
		    wh_flow_core(&net->interface, *flow) == net->core &&
		    wh_idmap_get(&net->tcp.by_flow, key) == NULL &&
		    wh_idmap_get(&net->tcp.time_wait_by_flow, key) == NULL)
			return true;
	}
	return false;
}

struct wh_transport *wh_net_connect(struct wh_net *net, uint32_t address, uint16_t port,
				    void *owner)
{
	struct wh_flow flow = { .peer_address = address, .peer_port = port };

	if (port == 0 || !wh_net_is_peer(net, address) || wh_arp_next_hop(net, address) == 0 ||
	    net->tcp.count >= net->limits.connections || !choose_port(net, &flow))
		return NULL;

	struct wh_tcp *conn = start(net, flow, WH_TCP_SYN_SENT);

	conn->has_owner = true;
	conn->transport.owner = owner;
	return &conn->transport;
}

/* RFC 9293 3.10.7.3, without simultaneous open: nobody connects to a port that we chose. */
void wh_tcp_input_syn_sent(struct wh_tcp *conn, const struct wh_segment *segment)
{
	struct wh_net *net = conn->net;

	if (!(segment->flags & TCP_ACK) || conn->syns_sent == 0) {
		wh_net_tally(net, WH_NET_DROP_BAD_ACK);
	} else if (segment->ack != conn->snd_nxt) {
		wh_net_tally(net, WH_NET_DROP_BAD_ACK);
		wh_segment_refuse(net, segment);
	} else if (segment->flags & TCP_RST) {
		wh_net_tally(net, WH_NET_TCP_RESETS_RECEIVED);
		wh_tcp_break(conn);
	} else if (segment->flags & TCP_SYN) {
		take_syn(conn, segment);
		conn->acks_due = 1;
		wh_tcp_establish(conn, segment);
	}
}
