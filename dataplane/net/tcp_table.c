/* The life cycle of connections, and the operations that the application has on them. */
#include "dataplane/net/tcp.h"

/* For a handshake to complete, and for a close. */
#define DEADLINE_US (30 * WH_SECOND_US)

void wh_tcp_table_init(struct wh_net *net)
{
	struct wh_tcp_table *table = &net->tcp;

	wh_list_init(&table->ready);
	wh_list_init(&table->changed);
	wh_list_init(&table->unresolved);
	wh_list_init(&table->half_open);
	wh_list_init(&table->others);
	table->next_port = (uint16_t)wh_flow_signature(&net->interface, (struct wh_flow){ 0 });
	wh_tcp_time_wait_init(net);
}

void wh_tcp_table_clear(struct wh_net *net)
{
	struct wh_tcp_table *table = &net->tcp;

	wh_list_splice(&table->others, &table->half_open);
	while (!wh_list_empty(&table->others))
		wh_tcp_free(WH_LIST_FIRST(&table->others, struct wh_tcp, age));
	wh_tcp_time_wait_clear(net);
}

static struct wh_tcp *conn_of(struct wh_transport *transport)
{
	return WH_CONTAINER_OF(transport, struct wh_tcp, transport);
}

static void mark_changed(struct wh_tcp *conn)
{
	wh_list_remove(&conn->turn);
	wh_list_append(&conn->net->tcp.changed, &conn->turn);
}

static void transport_wake(struct wh_transport *transport)
{
	struct wh_tcp *conn = conn_of(transport);

	if (conn->state == WH_TCP_CLOSED)
		mark_changed(conn);
	else
		wh_tcp_make_ready(conn);
}

/* Data leaves in the order of the flushes, and not in that of the input that led to it. */
static void transport_flush(struct wh_transport *transport)
{
	struct wh_tcp *conn = conn_of(transport);

	if (conn->ready_for_ack)
		wh_list_remove(&conn->turn);
	conn->ready_for_ack = false;
	transport_wake(transport);
}

static void transport_abort(struct wh_transport *transport)
{
	struct wh_tcp *conn = conn_of(transport);

	conn->has_owner = false;
	conn->reset_due |= conn->state == WH_TCP_ESTABLISHED;
	wh_tcp_end(conn);
}

static void transport_close(struct wh_transport *transport)
{
	struct wh_tcp *conn = conn_of(transport);

	if (conn->state != WH_TCP_ESTABLISHED) {
		transport_abort(transport);
		return;
	}
	conn->has_owner = false;
	wh_timer_stop(&conn->deadline);
	transport->held_bytes = 0;
	transport->refuses_input = false;
	mark_changed(conn);
}

static struct wh_transport_stats transport_measure(struct wh_transport *transport)
{
	const struct wh_tcp *conn = conn_of(transport);

	return (struct wh_transport_stats){
		.rtt_us = conn->recovery.srtt_us != WH_NO_RTT ? conn->recovery.srtt_us : 0,
		.peer_window_bytes = conn->snd_wnd,
		.congestion_window_bytes = conn->recovery.cwnd,
		.retransmissions = conn->recovery.retransmissions,
	};
}

static const struct wh_transport_ops transport_ops = {
	.flush = transport_flush,
	.resume = transport_wake,
	.close = transport_close,
	.abort = transport_abort,
	.measure = transport_measure,
};

static void on_deadline(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_tcp *conn = WH_CONTAINER_OF(timer, struct wh_tcp, deadline);

	conn->net->now_us = now_us;
	if (conn->state == WH_TCP_ESTABLISHED && conn->has_owner)
		wh_tcp_watch_fire(conn);
	else
		wh_tcp_time_out(conn);
}

static struct wh_endpoint endpoint_of(uint32_t address, uint16_t port)
{
	struct wh_endpoint endpoint = { .port = port };

	wh_store_be32(endpoint.address, address);
	return endpoint;
}

struct wh_tcp *wh_tcp_create(struct wh_net *net, struct wh_flow flow, enum wh_tcp_state state)
{
	struct wh_tcp_table *table = &net->tcp;
	struct wh_tcp *conn = wh_heap_zalloc(net->heap, sizeof(*conn));
	bool half_open = state == WH_TCP_SYN_RECEIVED;

	conn->transport.ops = &transport_ops;
	conn->transport.peer = endpoint_of(flow.peer_address, flow.peer_port);
	conn->transport.local = endpoint_of(net->interface.address, flow.local_port);
	wh_sendq_init(&conn->transport.out, net->heap);
	conn->net = net;
	conn->handler_index = flow.local_port == net->interface.second_port;
	conn->flow = flow;
	conn->state = state;
	conn->syn_due = true;
	wh_timer_init(&conn->deadline, on_deadline);
	wh_tcp_timeout_init(conn);

	wh_idmap_put(&table->by_flow, net->heap, wh_flow_key(&net->interface, flow), conn);
	wh_list_append(half_open ? &table->half_open : &table->others, &conn->age);
	wh_list_append(&table->changed, &conn->turn);
	table->count++;
	table->half_open_count += half_open;
	return conn;
}

static void set_state(struct wh_tcp *conn, enum wh_tcp_state state)
{
	struct wh_tcp_table *table = &conn->net->tcp;

	if (conn->state == WH_TCP_SYN_RECEIVED) {
		table->half_open_count--;
		wh_list_remove(&conn->age);
		wh_list_append(&table->others, &conn->age);
	}
	conn->state = state;
	wh_timer_stop(&conn->deadline);
}

void wh_tcp_establish(struct wh_tcp *conn, const struct wh_segment *segment)
{
	struct wh_net *net = conn->net;

	wh_net_tally(net,
		     conn->state == WH_TCP_SYN_SENT ? WH_NET_TCP_CONNECTED : WH_NET_TCP_ACCEPTED);
	set_state(conn, WH_TCP_ESTABLISHED);
	conn->snd_una = conn->snd_nxt;
	conn->syn_due = false;
	conn->has_owner = true;
	wh_tcp_build_template(conn);
	wh_tcp_recovery_start(conn, segment);
	wh_tcp_windows_start(conn);
	wh_tcp_note_heard(conn);
	wh_tcp_watch_set(conn);
	wh_list_remove(&conn->turn);
	wh_tcp_make_ready(conn);
	if (!wh_tcp_handler(conn)->opened(wh_tcp_handler(conn)->context, &conn->transport))
		transport_abort(&conn->transport);
}

void wh_tcp_end(struct wh_tcp *conn)
{
	struct wh_net *net = conn->net;

	if (conn->state != WH_TCP_CLOSED) {
		set_state(conn, WH_TCP_CLOSED);
		wh_idmap_remove(&net->tcp.by_flow, net->heap,
				wh_flow_key(&net->interface, conn->flow));
		if (net->tcp.last == conn)
			net->tcp.last = NULL;
	}
	mark_changed(conn);
}

void wh_tcp_break(struct wh_tcp *conn)
{
	wh_tcp_end(conn);
	if (conn->has_owner)
		wh_tcp_handler(conn)->ended(conn->transport.owner, WH_TRANSPORT_BROKEN);
}

void wh_tcp_time_out(struct wh_tcp *conn)
{
	wh_net_tally(conn->net, WH_NET_TCP_TIMED_OUT);
	conn->reset_due = conn->state == WH_TCP_ESTABLISHED;
	wh_tcp_break(conn);
}

static void release_buffers(struct wh_tcp *conn)
{
	wh_timer_stop(&conn->timer);
	wh_tcp_windows_release(conn);
	wh_flight_clear(&conn->flight, conn->net->heap);
	wh_reassembly_clear(&conn->reassembly, conn->net);
	conn->transport.in_flight_bytes = 0;
	wh_sendq_clear(&conn->transport.out);
}

void wh_tcp_free(struct wh_tcp *conn)
{
	wh_tcp_end(conn);
	release_buffers(conn);
	wh_list_remove(&conn->turn);
	wh_list_remove(&conn->age);
	conn->net->tcp.count--;
	wh_heap_free(conn->net->heap, conn);
}

static void clear_away(struct wh_tcp *conn)
{
	/* One try is enough: whatever the peer sends next is answered with another reset. */
	if (conn->reset_due) {
		struct wh_segment reset = wh_tcp_bare_segment(conn, TCP_RST | TCP_ACK);

		wh_segment_send(conn->net, &reset);
		conn->reset_due = false;
	}
	if (conn->has_owner)
		release_buffers(conn);
	else
		wh_tcp_free(conn);
}

void wh_tcp_settle(struct wh_net *net)
{
	while (!wh_list_empty(&net->tcp.changed)) {
		struct wh_tcp *conn = WH_LIST_POP(&net->tcp.changed, struct wh_tcp, turn);

		if (conn->state == WH_TCP_CLOSED) {
			clear_away(conn);
		} else {
			wh_timer_set(net->wheel, &conn->deadline, net->now_us + DEADLINE_US);
			wh_tcp_make_ready(conn);
		}
	}
}
