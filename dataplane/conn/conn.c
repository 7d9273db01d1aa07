/* A connection's life cycle: opening, its work in each poll iteration, and closing. */
#include "dataplane/amqp/table.h"
#include "dataplane/conn/private.h"

#define HANDSHAKE_FRAME_MAX 8192
#define ALLOWANCE_SHARE 32 /* the allowances of all cores together are a 32nd of the budget */

#define HANDSHAKE_US (10 * WH_SECOND_US)
#define LINGER_US WH_SECOND_US

void wh_conn_send(struct wh_conn *conn, uint16_t channel, const struct wh_method *method)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX];
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));

	if (conn->stop.has_sent_close)
		return;
	wh_method_encode(&writer, channel, method);
	wh_sendq_write(&conn->transport->out, wh_written(&writer));
	wh_conn_count_reply(conn, wh_written(&writer).size);
}

static void destroy(struct wh_conn *conn)
{
	struct wh_conn_table *conns = conn->table;

	wh_conn_drop_channels(conn);
	wh_conn_flow_refuse_input(conn, false);
	wh_conn_free_input(conn);
	wh_conn_drop_held(conn);
	wh_conn_free_permissions(conn);
	if (conn->end.is_broken)
		conn->transport->ops->abort(conn->transport);
	else
		conn->transport->ops->close(conn->transport);
	wh_list_remove(&conn->scheduled_link);
	wh_list_remove(&conn->flow.wait_link);
	wh_idmap_remove(&conns->conns, conns->heap, conn->id);
	wh_list_remove(&conn->bodies.stall_link);
	wh_list_remove(&conn->end.evictable_link);
	wh_timer_stop(&conn->timer);
	wh_conn_release_reservation(conn);
	wh_heap_free(conns->heap, conn);
}

/* Frees a place, so that clients that never finish their handshakes cannot keep others out. */
static bool evict_oldest(struct wh_conn_table *conns)
{
	if (wh_list_empty(&conns->evictable))
		return false;

	struct wh_conn *oldest = WH_LIST_POP(&conns->evictable, struct wh_conn, end.evictable_link);

	oldest->end.is_broken = true;
	wh_conn_end(oldest, oldest->flow.is_blocked
				    ? "it went away while blocked, and its place was needed"
				    : "it was still in its handshake when its place was needed");
	wh_conn_schedule(oldest);
	return true;
}

static bool on_opened(void *context, struct wh_transport *transport)
{
	struct wh_conn_table *conns = context;

	if (wh_heap_is_overfull(conns->heap) ||
	    (conns->conns.count >= conns->limits.conns_max && !evict_oldest(conns)))
		return false;

	struct wh_conn *conn = wh_heap_alloc(conns->heap, sizeof(*conn));

	*conn = (struct wh_conn){
		.table = conns,
		.transport = transport,
		.tenant = &conns->no_tenant,
		.frame_max = HANDSHAKE_FRAME_MAX,
		.id = wh_id_make(++conns->last_serial, conns->ipc->self),
	};
	wh_list_init(&conn->scheduled_link);
	wh_list_init(&conn->flow.wait_link);
	wh_list_init(&conn->bodies.stall_link);
	wh_list_append(&conns->evictable, &conn->end.evictable_link);
	wh_list_init(&conn->barrier.requests);
	wh_list_init(&conn->held.runs);
	wh_list_init(&conn->pending);
	wh_list_init(&conn->confirming);
	wh_list_init(&conn->owed);
	wh_list_init(&conn->channels);
	wh_timer_init(&conn->timer, wh_conn_on_timer);
	wh_conn_set_timer(conn, conns->limits.handshake_us);
	wh_idmap_put(&conns->conns, conns->heap, conn->id, conn);
	transport->owner = conn;
	return true;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	struct wh_conn *conn = owner;

	conn->heartbeat.has_received = true;
	conn->received_bytes += bytes.size;
	wh_conn_schedule(conn);

	uint32_t account =
		wh_charge_tenant(conn->table->heap, conn->tenant->number, WH_FOR_MESSAGES);

	wh_conn_receive(conn, bytes);
	wh_heap_charge(conn->table->heap, account);
}

static void on_sent(void *owner)
{
	wh_conn_schedule(owner);
}

static void on_ended(void *owner, enum wh_transport_end how)
{
	struct wh_conn *conn = owner;

	conn->end.is_peer_gone = true;
	conn->end.is_broken |= how == WH_TRANSPORT_BROKEN;
	/* Input that was accepted is parsed before the connection ends, so retry it now. */
	wh_conn_retry(conn);
	if (conn->end.is_broken)
		wh_conn_resume(conn, WH_PAUSED_UNREAD);
}

void wh_conn_table_init(struct wh_conn_table *conns, struct wh_ipc *ipc, struct wh_wheel *wheel,
			struct wh_routes *routes, struct wh_credit *credit,
			struct wh_conn_limits limits)
{
	*conns = (struct wh_conn_table){
		.heap = ipc->heap,
		.ipc = ipc,
		.wheel = wheel,
		.routes = routes,
		.credit = credit,
		.iteration = 1,
		.limits = limits,
		.handler = { conns, on_opened, on_received, on_sent, on_ended,
			     &conns->is_low_memory, wh_conn_prefetch_input },
		.unsent_bytes_low = WH_UNSENT_BYTES_LOW,
	};
	if (limits.memory_bytes == 0)
		conns->limits.memory_bytes = SIZE_MAX;
	if (limits.table_depth_max == 0)
		conns->limits.table_depth_max = WH_TABLE_DEPTH_DEFAULT;
	if (limits.handshake_us == 0)
		conns->limits.handshake_us = HANDSHAKE_US;
	conns->allowance_bytes =
		conns->limits.memory_bytes / ALLOWANCE_SHARE / wh_ipc_data_cores(ipc);
	wh_timer_init(&conns->stall_timer, wh_conn_table_on_stall_check);
	wh_list_init(&conns->stall_watch);
	wh_list_init(&conns->evictable);
	wh_list_init(&conns->scheduled);
	for (size_t reason = 0; reason < WH_PAUSE_LISTS; reason++)
		wh_list_init(&conns->waiting[reason]);
	wh_list_init(&conns->asking);
	wh_list_init(&conns->caches);
	wh_conn_tenant_init(&conns->no_tenant, 0, 0);
}

static void serve(struct wh_conn *conn)
{
	struct wh_transport *transport = conn->transport;

	wh_conn_flow_continue(conn);
	if (!conn->flow.paused && conn->end.is_peer_gone && conn->requests.count == 0)
		wh_conn_end(conn, "the client went away without closing");
	wh_conn_send_confirms(conn);
	if (conn->state == WH_CONN_STOPPING)
		wh_conn_stop_advance(conn);
	if (conn->requests.count > 0)
		wh_conn_advance_requests(conn);
	if (conn->barrier.msg != NULL && wh_conn_advance_barrier(conn) &&
	    conn->state == WH_CONN_ENDING && conn->end.lingers) {
		/* Some clients report their own close as failed if TCP closes together with
		 * close-ok. So linger until the client disconnects or the place is needed. */
		wh_conn_set_timer(conn, LINGER_US);
		wh_list_join(&conn->table->evictable, &conn->end.evictable_link);
	}
	if (conn->state == WH_CONN_ENDING && conn->barrier.msg == NULL &&
	    (!conn->end.lingers || conn->end.is_peer_gone || conn->end.is_broken)) {
		destroy(conn);
		return;
	}
	if (conn->end.is_peer_gone || conn->end.is_broken)
		wh_conn_report_peer_gone(conn);
	transport->wants_sent =
		!wh_list_empty(&conn->owed) || (conn->flow.paused & wh_bit(WH_PAUSED_UNREAD)) != 0;
	if (wh_transport_unsent_bytes(transport) > 0)
		transport->ops->flush(transport);
	wh_list_remove(&conn->scheduled_link);
	if (conn->end.is_peer_gone && conn->flow.is_blocked)
		wh_conn_abandon_transactions(conn);

	/* A commit that was parsed just now has yet to send its publishes. */
	if (wh_conn_may_send_pending(&conn->flow))
		wh_conn_schedule(conn);
}

void wh_conn_table_run_scheduled(struct wh_conn_table *conns)
{
	while (!wh_list_empty(&conns->scheduled)) {
		struct wh_conn *conn =
			WH_LIST_FIRST(&conns->scheduled, struct wh_conn, scheduled_link);

		wh_charge_tenant(conns->heap, conn->tenant->number, WH_FOR_MESSAGES);
		serve(conn);
	}
	wh_charge_tenant(conns->heap, 0, WH_FOR_MESSAGES);
}

bool wh_conn_is_open(const struct wh_transport *transport)
{
	return ((const struct wh_conn *)transport->owner)->state == WH_CONN_OPEN;
}

bool wh_conn_table_get_stats(const struct wh_conn_table *conns, wh_id id, struct wh_stats *stats)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, id);

	if (conn == NULL)
		return false;
	stats->transport = conn->transport->ops->measure(conn->transport);
	stats->received_bytes = conn->received_bytes;
	stats->sent_bytes = conn->transport->out.front + conn->transport->in_flight_bytes;
	return true;
}

void wh_conn_on_write(struct wh_conn_table *conns, const struct wh_msg_conn *msg)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, msg->conn);

	if (conn == NULL || conn->stop.has_sent_close)
		return;
	wh_sendq_write(&conn->transport->out, WH_MSG_TAIL(msg));
	wh_conn_count_reply(conn, WH_MSG_TAIL(msg).size);
}

void wh_conn_on_state(struct wh_conn_table *conns, const struct wh_msg_conn_state *msg)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, msg->conn);

	if (conn == NULL || conn->state == WH_CONN_ENDING)
		return;
	if (msg->state == WH_CONN_ENDING) {
		wh_conn_drop_channels(conn);
		wh_conn_end(conn, "");
		return;
	}
	if (msg->state == WH_CONN_STOPPING) {
		wh_conn_stop_begin(conn, msg->close_wait_us);
		return;
	}
	conn->state = msg->state;
	if (msg->state == WH_CONN_CLOSING) {
		wh_conn_drop_channels(conn);
		wh_conn_retry(conn);
		/* If the client's close has crossed that of a stop, it is owed a close-ok. */
		conn->stop.has_sent_close = false;
		wh_conn_set_timer(conn, WH_CLOSE_OK_US);
		return;
	}
	wh_list_remove(&conn->end.evictable_link);
	conn->frame_max = msg->frame_max;
	conn->flow.tell_blocked = msg->tell_blocked;
	wh_conn_start_heartbeats(conn, msg->heartbeat_s);
}
