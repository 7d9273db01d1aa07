/* Passes a method, an error or the connection's end to the control core. None of those may overtake
 * earlier publishes. So a barrier goes to each shard that the connection has published to, and the
 * IPC message follows only once all the barriers have returned.
 *
 * What concerns one channel is a request, and only that channel waits for the answer: see held.c.
 * What concerns the connection pauses it, and waits until every channel has caught up. */
#include "dataplane/conn/private.h"
#include "dataplane/lib/assert.h"

static struct wh_msg *make_msg(struct wh_heap *heap, enum wh_msg_type type, struct wh_bytes body,
			       struct wh_bytes tail)
{
	struct wh_msg *msg = wh_heap_alloc(heap, sizeof(*msg) + body.size + tail.size);

	*msg = (struct wh_msg){ (uint32_t)(body.size + tail.size), type };
	wh_copy(wh_copy((uint8_t *)(msg + 1), body), tail);
	return msg;
}

static void forward(struct wh_ipc *ipc, struct wh_msg **msg)
{
	wh_ipc_send(ipc, ipc->control, (*msg)->type, wh_bytes_of(*msg + 1, (*msg)->body_bytes),
		    wh_text(""));
	wh_heap_free(ipc->heap, *msg);
	*msg = NULL;
}

/* Only an error or the end replaces an IPC message that still waits. */
static void ask_for_conn(struct wh_conn *conn, struct wh_msg *msg)
{
	wh_heap_free(conn->table->heap, conn->barrier.msg);
	conn->barrier.msg = msg;
	wh_conn_pause(&conn->flow, WH_PAUSED_CONTROL);
}

static void ask_for_channel(struct wh_conn *conn, uint16_t number, struct wh_msg *msg)
{
	struct wh_heap *heap = conn->table->heap;
	struct wh_conn_request *request = wh_idmap_get(&conn->requests, number);

	/* A queue has refused a commit's publish, which it does before the barrier returns. */
	if (request != NULL) {
		WH_ASSERT(request->msg != NULL);
		wh_heap_free(heap, request->msg);
		request->msg = msg;
		return;
	}
	request = wh_heap_alloc(heap, sizeof(*request));
	*request = (struct wh_conn_request){ .msg = msg,
					     .bytes = sizeof(*request) + msg->body_bytes,
					     .number = number };
	conn->held.bytes += request->bytes;
	wh_list_append(&conn->barrier.requests, &request->link);
	wh_idmap_put(&conn->requests, heap, number, request);
}

static void ask_control(struct wh_conn *conn, uint16_t channel, enum wh_msg_type type,
			struct wh_bytes body, struct wh_bytes tail)
{
	if (conn->state == WH_CONN_ENDING)
		return;

	struct wh_msg *msg = make_msg(conn->table->heap, type, body, tail);

	if (channel == 0)
		ask_for_conn(conn, msg);
	else
		ask_for_channel(conn, channel, msg);
	wh_conn_schedule(conn);
}

void wh_conn_send_to_control(struct wh_conn *conn, uint16_t channel, struct wh_bytes payload)
{
	struct wh_msg_method msg = { conn->id, channel };

	conn->end.lingers |= channel == 0 && payload.size >= WH_METHOD_ID_BYTES &&
			     wh_get_be32(payload.data) == WH_CONNECTION_CLOSE;
	ask_control(conn, channel, WH_MSG_METHOD, wh_bytes_of(&msg, sizeof(msg)), payload);
}

void wh_conn_raise(struct wh_conn *conn, uint16_t channel, struct wh_error error)
{
	struct wh_msg_protocol_error msg = { conn->id, wh_error_is_soft(&error) ? channel : 0,
					     .error = error };

	ask_control(conn, msg.channel_number, WH_MSG_PROTOCOL_ERROR, wh_bytes_of(&msg, sizeof(msg)),
		    wh_text(""));
}

void wh_conn_raise_fatal(struct wh_conn *conn, struct wh_error error)
{
	struct wh_msg_protocol_error msg = { conn->id, .framing_lost = true, .error = error };

	ask_control(conn, 0, WH_MSG_PROTOCOL_ERROR, wh_bytes_of(&msg, sizeof(msg)), wh_text(""));
}

static void free_request(struct wh_conn *conn, struct wh_conn_request *request)
{
	conn->held.bytes -= request->bytes;
	wh_list_remove(&request->link);
	wh_heap_free(conn->table->heap, request->msg);
	wh_heap_free(conn->table->heap, request);
}

void wh_conn_end(struct wh_conn *conn, const char *reason)
{
	struct wh_msg_conn_closed msg = { conn->id };

	if (conn->state == WH_CONN_ENDING)
		return;
	if (!wh_list_empty(&conn->pending))
		wh_conn_channel_drop_pending(wh_conn_sending_channel(conn));
	WH_IDMAP_FOR_EACH(slot, &conn->requests)
		free_request(conn, slot->value);
	wh_idmap_clear(&conn->requests, conn->table->heap);
	ask_control(conn, 0, WH_MSG_CONN_CLOSED, wh_bytes_of(&msg, sizeof(msg)), wh_text(reason));
	conn->state = WH_CONN_ENDING;
	wh_conn_leave_tenant(conn);
	wh_timer_stop(&conn->timer);
}

/* Returns how many it sent. */
static unsigned send_barriers(struct wh_conn *conn, uint64_t shards, uint16_t number,
			      wh_id committing)
{
	unsigned count = (unsigned)__builtin_popcountll(shards);

	WH_FOR_EACH_BIT(shard, shards)
		WH_SEND(conn->table->ipc, shard, WH_MSG_BARRIER,
			(struct wh_msg_barrier){ conn->id, .sequence = number,
						 .publisher = committing });
	conn->barrier.awaited += count;
	conn->barrier.awaited_shards |= shards;
	conn->barrier.shards = 0;
	return count;
}

/* A barrier of another request proves nothing while it is out, so its shard gets one again. Only
 * the barriers of a commit wait for the disk. */
static void send_request_barriers(struct wh_conn *conn, struct wh_conn_request *request)
{
	const struct wh_conn_channel *channel =
		wh_idmap_get(&conn->channels_by_number, request->number);
	bool commits = channel != NULL && channel->commit.is_unanswered;
	uint64_t shards = conn->barrier.shards | conn->barrier.awaited_shards |
			  (commits ? channel->commit.shards : 0);

	request->awaited = send_barriers(conn, shards, request->number, commits ? channel->id : 0);
	request->has_sent_barriers = true;
}

void wh_conn_advance_requests(struct wh_conn *conn)
{
	const struct wh_conn_channel *sending = wh_conn_sending_channel(conn);

	WH_LIST_FOR_EACH(link, &conn->barrier.requests) {
		struct wh_conn_request *request =
			WH_CONTAINER_OF(link, struct wh_conn_request, link);

		if (sending != NULL && sending->number == request->number)
			continue;
		if (!request->has_sent_barriers)
			send_request_barriers(conn, request);
		if (request->awaited > 0)
			continue;
		wh_list_remove(link);
		forward(conn->table->ipc, &request->msg);
	}
}

bool wh_conn_advance_barrier(struct wh_conn *conn)
{
	if (!wh_list_empty(&conn->pending) ||
	    (conn->state != WH_CONN_ENDING && wh_conn_has_waiting_channels(conn)))
		return false;
	send_barriers(conn, conn->barrier.shards, 0, 0);
	if (conn->barrier.awaited > 0)
		return false;
	forward(conn->table->ipc, &conn->barrier.msg);
	return true;
}

void wh_conn_count_barrier(struct wh_conn *conn, uint16_t number)
{
	struct wh_conn_request *request = wh_conn_request_of(conn, number);

	if (request != NULL)
		request->awaited--;
	if (--conn->barrier.awaited == 0)
		conn->barrier.awaited_shards = 0;
	wh_conn_schedule(conn);
}

void wh_conn_end_request(struct wh_conn *conn, uint16_t number)
{
	struct wh_conn_request *request = wh_conn_request_of(conn, number);
	struct wh_conn_channel *channel = wh_idmap_get(&conn->channels_by_number, number);

	/* The connection is ending. */
	if (request == NULL)
		return;
	if (channel != NULL && channel->commit.is_unanswered) {
		channel->commit.is_unanswered = false;
		conn->end.is_reported = false;
	}
	free_request(conn, request);
	wh_idmap_remove(&conn->requests, conn->table->heap, number);
	wh_conn_resume(conn, WH_PAUSED_CHANNELS);
	wh_conn_schedule_replay(conn);
}

void wh_conn_on_resume(struct wh_conn_table *conns, const struct wh_msg_resume *msg)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, msg->conn);

	if (conn == NULL || conn->state == WH_CONN_ENDING)
		return;
	if (msg->channel_number == 0)
		wh_conn_resume(conn, WH_PAUSED_CONTROL);
	else
		wh_conn_end_request(conn, msg->channel_number);
}

void wh_conn_on_raise(struct wh_conn_table *conns, const struct wh_msg_protocol_error *msg)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, msg->conn);

	if (conn == NULL || conn->state == WH_CONN_ENDING)
		return;
	wh_conn_drop_held_of(conn, msg->channel_number);
	wh_conn_end_request(conn, msg->channel_number);
	wh_conn_raise(conn, 0, msg->error);
}

static void send_peer_gone(struct wh_conn *conn)
{
	struct wh_ipc *ipc = conn->table->ipc;
	wh_id committing[WH_REQUESTS_MAX];
	size_t count = 0;

	WH_LIST_FOR_EACH(link, &conn->channels) {
		const struct wh_conn_channel *channel =
			WH_CONTAINER_OF(link, struct wh_conn_channel, conn_link);

		if (!channel->commit.is_unanswered)
			continue;
		WH_ASSERT(count < WH_REQUESTS_MAX);
		committing[count++] = channel->id;
	}
	WH_SEND_WITH_TAIL(ipc, ipc->control, WH_MSG_PEER_GONE,
			  wh_bytes_of(committing, count * sizeof(wh_id)),
			  (struct wh_msg_conn){ conn->id });
}

void wh_conn_report_peer_gone(struct wh_conn *conn)
{
	bool waits = conn->state == WH_CONN_OPEN
			     ? conn->flow.paused != 0 || conn->requests.count > 0
			     : conn->barrier.awaited > 0;

	/* A block can last long, and there is no client left to mind an eviction. */
	if (conn->flow.is_blocked)
		wh_list_join(&conn->table->evictable, &conn->end.evictable_link);
	if (!waits || conn->end.is_reported)
		return;
	conn->end.is_reported = true;
	send_peer_gone(conn);
}
