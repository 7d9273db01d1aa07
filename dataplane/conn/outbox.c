/* Sends a message to its queues, a copy at a time, as each is admitted. What has to wait stays in
 * the session's outbox, so no fanout or transaction is too large for a turn or for the room at
 * hand. */
#include "dataplane/conn/private.h"
#include "dataplane/message/publish.h"

struct wh_outgoing *wh_outgoing_create(struct wh_channel *channel, struct wh_message *message)
{
	struct wh_conn_table *conns = channel->conn->core;
	const struct wh_publish *publish = channel->publish;
	size_t target_bytes = publish->target_count * sizeof(wh_id);
	struct wh_outgoing *outgoing = wh_heap_alloc(conns->heap, sizeof(*outgoing) + target_bytes);

	*outgoing = (struct wh_outgoing){ .channel = channel,
					  .message = message,
					  .mandatory = publish->mandatory,
					  .target_count = publish->target_count,
					  .shards = publish->shards };
	wh_list_init(&outgoing->link);
	memcpy(outgoing->targets, publish->targets, target_bytes);
	wh_credit_use(conns->credit, (struct wh_cost){ (int64_t)(sizeof(*outgoing) + target_bytes +
								 message->bytes) });
	return outgoing;
}

void wh_outgoing_destroy(struct wh_outgoing *outgoing)
{
	struct wh_ipc *ipc = outgoing->channel->conn->core->ipc;

	wh_list_remove(&outgoing->link);
	wh_message_destroy(ipc, outgoing->message);
	wh_heap_free(ipc->heap, outgoing);
}

static void send_back(struct wh_channel *channel, const struct wh_message *message)
{
	struct wh_reader route = wh_reader_of(wh_message_route(message));
	struct wh_method method = {
		.id = WH_BASIC_RETURN,
		.reply_code = WH_NO_ROUTE,
		.reply_text = wh_text(wh_reply_name(WH_NO_ROUTE)),
		.exchange = wh_read_shortstr(&route),
	};

	method.routing_key = wh_read_shortstr(&route);
	wh_conn_send(channel->conn, channel->number, &method);
	wh_conn_replied(channel->conn, wh_message_weight(message));
	if (message->in_blob)
		wh_blob_hold(wh_message_blob(message));
	wh_channel_write_content(channel, message);
}

/* Returns how many were admitted. If that is not all, the session is parked. */
static size_t send_copies(struct wh_channel *channel, const struct wh_message *message,
			  const wh_id *queues, size_t count)
{
	struct wh_conn *conn = channel->conn;
	struct wh_publisher from = { channel->id, channel->published + 1 };
	struct wh_cost cost = wh_copy_cost(message);
	size_t sent = 0;

	for (; sent < count && wh_conn_admit_copy(conn, cost); sent++) {
		wh_publish_copy(conn->core->ipc, conn->core->credit, queues[sent], from, message);
		conn->work_left -= cost.memory;
	}
	return sent;
}

static void conclude(struct wh_channel *channel, const struct wh_message *message, size_t queues,
		     uint64_t shards, bool mandatory)
{
	struct wh_traffic *traffic = &channel->conn->core->traffic;

	if (queues == 0 && mandatory)
		send_back(channel, message);
	traffic->received_bytes += message->body_bytes;
	wh_traffic_count_size(traffic, message->body_bytes);
	traffic->routed += queues;
	traffic->unroutable_returned += queues == 0 && mandatory;
	traffic->unroutable_dropped += queues == 0 && !mandatory;
	wh_channel_count_published(channel, shards, 1);
}

void wh_publish_send(struct wh_channel *channel, struct wh_message *message)
{
	struct wh_conn *conn = channel->conn;
	const struct wh_publish *publish = channel->publish;
	size_t sent = send_copies(channel, message, publish->targets, publish->target_count);

	if (sent == publish->target_count) {
		conclude(channel, message, sent, publish->shards, publish->mandatory);
		wh_message_destroy(conn->core->ipc, message);
		return;
	}

	struct wh_outgoing *outgoing = wh_outgoing_create(channel, message);

	outgoing->sent = sent;
	wh_list_append(&conn->outbox, &outgoing->link);
	conn->parked |= WH_PARKED_FOR_OUTBOX;
}

void wh_conn_send_outbox(struct wh_conn *conn)
{
	while (!wh_list_empty(&conn->outbox)) {
		struct wh_outgoing *next = WH_LIST_FIRST(&conn->outbox, struct wh_outgoing, link);

		if (next->sent == 0 && !wh_channel_is_unthrottled(next->channel))
			return;
		next->sent += send_copies(next->channel, next->message, next->targets + next->sent,
					  next->target_count - next->sent);
		if (next->sent < next->target_count)
			return;
		conclude(next->channel, next->message, next->sent, next->shards, next->mandatory);
		wh_outgoing_destroy(next);
	}
	conn->parked &= ~(unsigned)WH_PARKED_FOR_OUTBOX;
}

/* The session parses nothing while its outbox has anything, so all of that is one channel's. */
void wh_channel_clear_outbox(struct wh_channel *channel)
{
	struct wh_conn *conn = channel->conn;

	WH_LIST_FOR_EACH(link, &conn->outbox) {
		struct wh_outgoing *outgoing = WH_CONTAINER_OF(link, struct wh_outgoing, link);

		if (outgoing->channel != channel)
			return;
		wh_outgoing_destroy(outgoing);
	}
	conn->parked &= ~(unsigned)WH_PARKED_FOR_OUTBOX;
}
