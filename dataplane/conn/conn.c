/* A session's life: opening, its part in each turn, and the end. */
#include "dataplane/amqp/table.h"
#include "dataplane/conn/private.h"

#define HANDSHAKE_FRAME_MAX 8192
#define UNREAD_REPLY_BYTES_MAX (4 * WH_MIB)
#define ALLOWANCE_SHARE 32 /* of the budget, over all cores */

void wh_conn_replied(struct wh_conn *conn, size_t bytes)
{
	const struct wh_conn_table *conns = conn->core;
	size_t most = conns->memory_level == WH_MEMORY_OK
			      ? WH_MIN(conns->allowance_bytes, UNREAD_REPLY_BYTES_MAX)
			      : conns->unsent_bytes_low;

	conn->reply_bytes += bytes;
	if (conn->reply_bytes > most && !conn->broken)
		conn->parked |= WH_PARKED_FOR_READER;
	wh_conn_touch(conn);
}

void wh_conn_send(struct wh_conn *conn, uint16_t channel, const struct wh_method *method)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX];
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));

	wh_method_encode(&writer, channel, method);
	wh_sendq_write(&conn->transport->out, wh_written(&writer));
	wh_conn_replied(conn, wh_written(&writer).size);
}

void wh_conn_unpark(struct wh_conn *conn, enum wh_parking reason)
{
	conn->parked &= ~(unsigned)reason;
	if (reason == WH_PARKED_FOR_CONTROL)
		conn->committing = 0;
	wh_conn_touch(conn);
}

static void destroy(struct wh_conn *conn)
{
	struct wh_conn_table *conns = conn->core;

	wh_conn_drop_channels(conn);
	wh_conn_end_input(conn);
	wh_conn_forget_rights(conn);
	if (conn->broken)
		conn->transport->ops->abort(conn->transport);
	else
		conn->transport->ops->close(conn->transport);
	wh_list_remove(&conn->touched_link);
	wh_list_remove(&conn->waiting_link);
	wh_idmap_remove(&conns->conns, conns->heap, conn->id);
	wh_list_remove(&conn->holder_link);
	wh_list_remove(&conn->newcomer_link);
	wh_timer_stop(&conn->timer);
	wh_conn_release_grant(conn);
	wh_heap_free(conns->heap, conn);
}

/* So clients that never finish their handshakes cannot keep others out. */
static bool evict_newcomer(struct wh_conn_table *conns)
{
	if (wh_list_empty(&conns->newcomers))
		return false;

	struct wh_conn *oldest = WH_LIST_POP(&conns->newcomers, struct wh_conn, newcomer_link);

	oldest->broken = true;
	wh_conn_end(oldest, oldest->blocked
				    ? "it went away while blocked, and its place was needed"
				    : "it was still in its handshake when its place was needed");
	wh_conn_touch(oldest);
	return true;
}

static bool on_opened(void *context, struct wh_transport *transport)
{
	struct wh_conn_table *conns = context;

	if (wh_heap_is_overfull(conns->heap) ||
	    (conns->conns.count >= conns->limits.conns_max && !evict_newcomer(conns)))
		return false;

	struct wh_conn *conn = wh_heap_alloc(conns->heap, sizeof(*conn));

	*conn = (struct wh_conn){
		.core = conns,
		.transport = transport,
		.tenant = &conns->no_tenant,
		.frame_max = HANDSHAKE_FRAME_MAX,
		.id = wh_id_make(++conns->last_serial, conns->ipc->self),
	};
	wh_list_init(&conn->touched_link);
	wh_list_init(&conn->waiting_link);
	wh_list_init(&conn->holder_link);
	wh_list_append(&conns->newcomers, &conn->newcomer_link);
	wh_list_init(&conn->outbox);
	wh_list_init(&conn->confirming);
	wh_list_init(&conn->owed);
	wh_list_init(&conn->channels);
	wh_conn_time_handshake(conn);
	wh_idmap_put(&conns->conns, conns->heap, conn->id, conn);
	transport->owner = conn;
	return true;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	struct wh_conn *conn = owner;

	conn->heard = true;
	conn->received_bytes += bytes.size;
	wh_conn_touch(conn);

	uint32_t account =
		wh_charge_tenant(conn->core->heap, conn->tenant->number, WH_FOR_MESSAGES);

	wh_conn_receive(conn, bytes);
	wh_heap_charge(conn->core->heap, account);
}

static void on_sent(void *owner)
{
	wh_conn_touch(owner);
}

static void on_ended(void *owner, enum wh_transport_end how)
{
	struct wh_conn *conn = owner;

	conn->peer_ended = true;
	conn->broken |= how == WH_TRANSPORT_BROKEN;
	/* What was accepted is parsed before the end is honoured, if it can be by now. */
	wh_conn_unpark(conn, WH_PARKED_FOR_ROOM);
	if (conn->broken)
		wh_conn_unpark(conn, WH_PARKED_FOR_READER);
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
		.round = 1,
		.limits = limits,
		.handler = { conns, on_opened, on_received, on_sent, on_ended,
			     &conns->is_low_memory },
		.unsent_bytes_low = WH_UNSENT_BYTES_LOW,
	};
	if (limits.memory_bytes == 0)
		conns->limits.memory_bytes = SIZE_MAX;
	if (limits.table_depth_max == 0)
		conns->limits.table_depth_max = WH_TABLE_DEPTH_DEFAULT;
	conns->allowance_bytes =
		conns->limits.memory_bytes / ALLOWANCE_SHARE / wh_ipc_data_cores(ipc);
	wh_timer_init(&conns->sweep, wh_conn_table_on_sweep);
	wh_list_init(&conns->holders);
	wh_list_init(&conns->newcomers);
	wh_list_init(&conns->touched);
	wh_list_init(&conns->held);
	wh_list_init(&conns->blocked);
	wh_list_init(&conns->starved);
	wh_list_init(&conns->throttled);
	wh_list_init(&conns->yielded);
	wh_list_init(&conns->asking);
	wh_list_init(&conns->caches);
	wh_conn_tenant_init(&conns->no_tenant, 0, 0);
}

void wh_conn_table_start_round(struct wh_conn_table *conns)
{
	conns->round++;
	wh_conn_table_release(&conns->yielded);
}

/* Some clients report their own close as failed if the stream ends along with close-ok. Control
 * has forgotten the session by now, and it gives up its place as one in its handshake does. */
static void linger(struct wh_conn *conn)
{
	wh_conn_time_linger(conn);
	wh_list_join(&conn->core->newcomers, &conn->newcomer_link);
}

static bool may_send_outbox(const struct wh_conn *conn)
{
	return (conn->parked & (WH_PARKED_FOR_OUTBOX | WH_PARKED_FOR_ROOM)) == WH_PARKED_FOR_OUTBOX;
}

static void finish_turn(struct wh_conn *conn)
{
	struct wh_transport *transport = conn->transport;

	if (wh_transport_unsent_bytes(transport) < conn->core->unsent_bytes_low) {
		conn->reply_bytes = 0;
		conn->parked &= ~(unsigned)WH_PARKED_FOR_READER;
		wh_conn_grant_credit(conn);
	}
	if (may_send_outbox(conn))
		wh_conn_send_outbox(conn);
	if (!conn->parked && transport->held_bytes > 0)
		wh_conn_parse_inbox(conn);
	if ((conn->parked & WH_PARKED_FOR_ROOM) == 0 && !conn->reserving)
		wh_conn_set_blocked(conn, WH_NOT_BLOCKED);
	if (!conn->parked)
		wh_conn_release_grant(conn);
	if (!conn->parked && conn->peer_ended)
		wh_conn_end(conn, "the client went away without closing");
	wh_conn_send_confirms(conn);
	if (conn->for_control != NULL && wh_conn_pass_fence(conn) &&
	    conn->phase == WH_CONN_ENDING && conn->lingers)
		linger(conn);
	if (conn->phase == WH_CONN_ENDING && conn->for_control == NULL &&
	    (!conn->lingers || conn->peer_ended || conn->broken)) {
		destroy(conn);
		return;
	}
	if (conn->peer_ended || conn->broken)
		wh_conn_report_desertion(conn);
	transport->wants_sent =
		!wh_list_empty(&conn->owed) || (conn->parked & WH_PARKED_FOR_READER) != 0;
	if (wh_transport_unsent_bytes(transport) > 0)
		transport->ops->flush(transport);
	wh_list_remove(&conn->touched_link);
	if (conn->peer_ended && conn->blocked)
		wh_conn_abandon_transactions(conn);

	/* A commit that has only just been parsed has yet to be sent. */
	if (may_send_outbox(conn))
		wh_conn_touch(conn);
}

void wh_conn_table_attend(struct wh_conn_table *conns)
{
	while (!wh_list_empty(&conns->touched)) {
		struct wh_conn *conn = WH_LIST_FIRST(&conns->touched, struct wh_conn, touched_link);

		wh_charge_tenant(conns->heap, conn->tenant->number, WH_FOR_MESSAGES);
		finish_turn(conn);
	}
	wh_charge_tenant(conns->heap, 0, WH_FOR_MESSAGES);
}

void wh_conn_table_finish_turn(struct wh_conn_table *conns)
{
	if (conns->has_new_credit)
		wh_conn_table_share_credit(conns);
	if (conns->ipc->congested == 0)
		wh_conn_table_release(&conns->held);
	wh_conn_table_attend(conns);
}

bool wh_conn_table_busy(const struct wh_conn_table *conns)
{
	return !wh_list_empty(&conns->touched) || !wh_list_empty(&conns->yielded) ||
	       (!wh_list_empty(&conns->held) && conns->ipc->congested == 0);
}

bool wh_conn_table_describe(const struct wh_conn_table *conns, wh_id id, struct wh_stats *stats)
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

	if (conn == NULL)
		return;
	wh_sendq_write(&conn->transport->out, WH_MSG_TAIL(msg));
	wh_conn_replied(conn, WH_MSG_TAIL(msg).size);
}

void wh_conn_on_resume(struct wh_conn_table *conns, const struct wh_msg_conn *msg)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, msg->conn);

	if (conn != NULL && conn->phase != WH_CONN_ENDING)
		wh_conn_unpark(conn, WH_PARKED_FOR_CONTROL);
}

void wh_conn_on_state(struct wh_conn_table *conns, const struct wh_msg_conn_state *msg)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, msg->conn);

	if (conn == NULL || conn->phase == WH_CONN_ENDING)
		return;
	if (msg->phase == WH_CONN_ENDING) {
		wh_conn_drop_channels(conn);
		wh_conn_end(conn, "");
		return;
	}
	conn->phase = msg->phase;
	if (msg->phase == WH_CONN_CLOSING) {
		wh_conn_drop_channels(conn);
		wh_conn_unpark(conn, WH_PARKED_FOR_ROOM);
		wh_conn_time_close(conn);
		return;
	}
	wh_list_remove(&conn->newcomer_link);
	conn->frame_max = msg->frame_max;
	conn->tell_blocked = msg->tell_blocked;
	wh_conn_time_heartbeats(conn, msg->heartbeat_s);
}
