/* What a session leaves to control: a method, an error, or its own end. None may overtake earlier
 * publishes, so the session parks, sends a mark to each shard that it has published to, and tells
 * control only once all those are back. */
#include "dataplane/conn/private.h"

/* Keeps a mail for control until the fence has passed. Only an error or the end replaces one. */
static void ask_control(struct wh_conn *conn, enum wh_msg_type type, struct wh_bytes body,
			struct wh_bytes tail)
{
	struct wh_msg *msg = wh_heap_alloc(conn->core->heap, sizeof(*msg) + body.size + tail.size);

	*msg = (struct wh_msg){ (uint32_t)(body.size + tail.size), type };
	wh_copy(wh_copy((uint8_t *)(msg + 1), body), tail);
	wh_heap_free(conn->core->heap, conn->for_control);
	conn->for_control = msg;
	conn->parked |= WH_PARKED_FOR_CONTROL;
	wh_conn_touch(conn);
}

void wh_conn_forward(struct wh_conn *conn, uint16_t channel, struct wh_bytes payload)
{
	struct wh_msg_method msg = { conn->id, channel };

	conn->lingers |= channel == 0 && payload.size >= WH_METHOD_ID_BYTES &&
			 wh_load_be32(payload.data) == WH_CONNECTION_CLOSE;
	ask_control(conn, WH_MSG_METHOD, wh_bytes_of(&msg, sizeof(msg)), payload);
}

void wh_conn_fault(struct wh_conn *conn, uint16_t channel, struct wh_error error)
{
	struct wh_msg_protocol_error msg = { conn->id, channel, .error = error };

	ask_control(conn, WH_MSG_PROTOCOL_ERROR, wh_bytes_of(&msg, sizeof(msg)), wh_text(""));
}

void wh_conn_lose_framing(struct wh_conn *conn, struct wh_error error)
{
	struct wh_msg_protocol_error msg = { conn->id, .framing_lost = true, .error = error };

	ask_control(conn, WH_MSG_PROTOCOL_ERROR, wh_bytes_of(&msg, sizeof(msg)), wh_text(""));
}

void wh_conn_end(struct wh_conn *conn, const char *reason)
{
	struct wh_msg_conn_closed msg = { conn->id };

	if (conn->phase == WH_CONN_ENDING)
		return;
	if (!wh_list_empty(&conn->outbox))
		wh_channel_clear_outbox(
			WH_LIST_FIRST(&conn->outbox, struct wh_outgoing, link)->channel);
	conn->phase = WH_CONN_ENDING;
	wh_conn_leave_tenant(conn);
	wh_timer_stop(&conn->timer);
	ask_control(conn, WH_MSG_CONN_CLOSED, wh_bytes_of(&msg, sizeof(msg)), wh_text(reason));
}

bool wh_conn_pass_fence(struct wh_conn *conn)
{
	struct wh_ipc *ipc = conn->core->ipc;
	struct wh_msg *msg = conn->for_control;

	if (!wh_list_empty(&conn->outbox))
		return false;
	WH_FOR_EACH_BIT(shard, conn->unfenced) {
		WH_SEND(ipc, shard, WH_MSG_BARRIER,
			(struct wh_msg_barrier){ conn->id, .publisher = conn->committing });
		conn->fences_awaited++;
	}
	conn->unfenced = 0;
	if (conn->fences_awaited > 0)
		return false;
	wh_ipc_send(ipc, ipc->control, msg->type, wh_bytes_of(msg + 1, msg->body_bytes),
		    wh_text(""));
	wh_heap_free(ipc->heap, msg);
	conn->for_control = NULL;
	return true;
}

void wh_conn_report_desertion(struct wh_conn *conn)
{
	struct wh_ipc *ipc = conn->core->ipc;
	bool waits = conn->phase == WH_CONN_OPEN ? conn->parked != 0 : conn->fences_awaited > 0;

	/* Nobody is left to mind if its place is needed, and it may wait for long. */
	if (conn->blocked)
		wh_list_join(&conn->core->newcomers, &conn->newcomer_link);
	if (!waits || (conn->is_deserted && conn->deserted_commit == conn->committing))
		return;
	conn->is_deserted = true;
	conn->deserted_commit = conn->committing;
	WH_SEND(ipc, ipc->control, WH_MSG_PEER_GONE,
		(struct wh_msg_peer_gone){ conn->id, conn->committing });
}
