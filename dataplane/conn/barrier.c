/* Passes a method, an error or the connection's end to the control core. None of those may overtake
 * earlier publishes. So the connection pauses, sends a barrier to each shard that it has published
 * to, and sends the IPC message only once all the barriers have returned. */
#include "dataplane/conn/private.h"

/* Holds an IPC message until the barriers return. Only an error or the end replaces a held one. */
static void ask_control(struct wh_conn *conn, enum wh_msg_type type, struct wh_bytes body,
			struct wh_bytes tail)
{
	struct wh_msg *msg = wh_heap_alloc(conn->table->heap, sizeof(*msg) + body.size + tail.size);

	*msg = (struct wh_msg){ (uint32_t)(body.size + tail.size), type };
	wh_copy(wh_copy((uint8_t *)(msg + 1), body), tail);
	wh_heap_free(conn->table->heap, conn->barrier.msg);
	conn->barrier.msg = msg;
	wh_conn_pause(&conn->flow, WH_PAUSED_CONTROL);
	wh_conn_schedule(conn);
}

void wh_conn_send_to_control(struct wh_conn *conn, uint16_t channel, struct wh_bytes payload)
{
	struct wh_msg_method msg = { conn->id, channel };

	conn->end.lingers |= channel == 0 && payload.size >= WH_METHOD_ID_BYTES &&
			     wh_get_be32(payload.data) == WH_CONNECTION_CLOSE;
	ask_control(conn, WH_MSG_METHOD, wh_bytes_of(&msg, sizeof(msg)), payload);
}

void wh_conn_raise(struct wh_conn *conn, uint16_t channel, struct wh_error error)
{
	struct wh_msg_protocol_error msg = { conn->id, channel, .error = error };

	ask_control(conn, WH_MSG_PROTOCOL_ERROR, wh_bytes_of(&msg, sizeof(msg)), wh_text(""));
}

void wh_conn_raise_fatal(struct wh_conn *conn, struct wh_error error)
{
	struct wh_msg_protocol_error msg = { conn->id, .framing_lost = true, .error = error };

	ask_control(conn, WH_MSG_PROTOCOL_ERROR, wh_bytes_of(&msg, sizeof(msg)), wh_text(""));
}

void wh_conn_end(struct wh_conn *conn, const char *reason)
{
	struct wh_msg_conn_closed msg = { conn->id };

	if (conn->state == WH_CONN_ENDING)
		return;
	if (!wh_list_empty(&conn->pending))
		wh_conn_channel_drop_pending(
			WH_LIST_FIRST(&conn->pending, struct wh_conn_pending, link)->channel);
	conn->state = WH_CONN_ENDING;
	wh_conn_leave_tenant(conn);
	wh_timer_stop(&conn->timer);
	ask_control(conn, WH_MSG_CONN_CLOSED, wh_bytes_of(&msg, sizeof(msg)), wh_text(reason));
}

bool wh_conn_advance_barrier(struct wh_conn *conn)
{
	struct wh_ipc *ipc = conn->table->ipc;
	struct wh_msg *msg = conn->barrier.msg;

	if (!wh_list_empty(&conn->pending))
		return false;
	WH_FOR_EACH_BIT(shard, conn->barrier.shards) {
		WH_SEND(ipc, shard, WH_MSG_BARRIER,
			(struct wh_msg_barrier){ conn->id, .publisher = conn->barrier.committing });
		conn->barrier.awaited++;
	}
	conn->barrier.shards = 0;
	if (conn->barrier.awaited > 0)
		return false;
	wh_ipc_send(ipc, ipc->control, msg->type, wh_bytes_of(msg + 1, msg->body_bytes),
		    wh_text(""));
	wh_heap_free(ipc->heap, msg);
	conn->barrier.msg = NULL;
	return true;
}

void wh_conn_report_peer_gone(struct wh_conn *conn)
{
	struct wh_ipc *ipc = conn->table->ipc;
	bool waits =
		conn->state == WH_CONN_OPEN ? conn->flow.paused != 0 : conn->barrier.awaited > 0;

	/* A block can last long, and there is no client left to mind an eviction. */
	if (conn->flow.is_blocked)
		wh_list_join(&conn->table->evictable, &conn->end.evictable_link);
	if (!waits ||
	    (conn->end.is_reported && conn->end.reported_commit == conn->barrier.committing))
		return;
	conn->end.is_reported = true;
	conn->end.reported_commit = conn->barrier.committing;
	WH_SEND(ipc, ipc->control, WH_MSG_PEER_GONE,
		(struct wh_msg_peer_gone){ conn->id, conn->barrier.committing });
}
