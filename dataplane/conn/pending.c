/* Sends a message to its queues, one copy at a time, as flow control admits each. The rest waits in
 * the connection's pending list, so a fanout or a commit of any size can span many iterations. */
#include "dataplane/conn/private.h"

struct wh_conn_pending *wh_conn_pending_create(struct wh_conn_channel *channel,
					       struct wh_message *message)
{
	struct wh_conn_table *conns = channel->conn->table;
	const struct wh_conn_route_cache *cache = channel->cache;
	size_t target_bytes = cache->target_count * sizeof(wh_id);
	struct wh_conn_pending *pending =
		wh_heap_alloc(conns->heap, sizeof(*pending) + target_bytes);

	*pending = (struct wh_conn_pending){ .channel = channel,
					     .message = message,
					     .mandatory = cache->mandatory,
					     .target_count = cache->target_count,
					     .shards = cache->shards };
	wh_list_init(&pending->link);
	memcpy(pending->targets, cache->targets, target_bytes);
	wh_credit_use(conns->credit, (struct wh_cost){ (int64_t)(sizeof(*pending) + target_bytes +
								 message->bytes) });
	return pending;
}

void wh_conn_pending_destroy(struct wh_conn_pending *pending)
{
	struct wh_ipc *ipc = pending->channel->conn->table->ipc;

	wh_list_remove(&pending->link);
	wh_message_destroy(ipc, pending->message);
	wh_heap_free(ipc->heap, pending);
}

static void send_return(struct wh_conn_channel *channel, const struct wh_message *message)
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
	wh_conn_count_reply(channel->conn, wh_message_total_bytes(message));
	if (message->in_blob)
		wh_blob_hold(wh_message_blob(message));
	wh_conn_channel_write_content(channel, message);
}

/* Returns how many copies were sent. If that is not all of them, the connection is paused. */
static size_t send_copies(struct wh_conn_channel *channel, const struct wh_message *message,
			  const wh_id *queues, size_t count)
{
	struct wh_conn *conn = channel->conn;
	struct wh_publisher from = { channel->id, channel->published + 1 };
	struct wh_cost cost = wh_copy_cost(message);
	size_t sent = 0;

	for (;
	     sent < count && wh_conn_flow_check_copy(conn, cost, wh_bit(wh_id_core(queues[sent])));
	     sent++) {
		wh_publish_copy(conn->table->ipc, conn->table->credit, queues[sent], from, message);
		conn->flow.work_left -= cost.memory;
	}
	return sent;
}

static void finish_publish(struct wh_conn_channel *channel, const struct wh_message *message,
			   size_t queues, uint64_t shards, bool mandatory)
{
	struct wh_traffic *traffic = &channel->conn->table->traffic;

	if (queues == 0 && mandatory && !channel->conn->stop.has_sent_close)
		send_return(channel, message);
	traffic->received_bytes += message->body_bytes;
	wh_traffic_count_size(traffic, message->body_bytes);
	traffic->routed += queues;
	traffic->unroutable_returned += queues == 0 && mandatory;
	traffic->unroutable_dropped += queues == 0 && !mandatory;
	wh_conn_channel_count_published(channel, shards, 1);
}

void wh_conn_publish_send(struct wh_conn_channel *channel, struct wh_message *message)
{
	struct wh_conn *conn = channel->conn;
	const struct wh_conn_route_cache *cache = channel->cache;
	size_t sent = send_copies(channel, message, cache->targets, cache->target_count);

	if (sent == cache->target_count) {
		finish_publish(channel, message, sent, cache->shards, cache->mandatory);
		wh_message_destroy(conn->table->ipc, message);
		return;
	}

	struct wh_conn_pending *pending = wh_conn_pending_create(channel, message);

	pending->sent = sent;
	wh_list_append(&conn->pending, &pending->link);
	wh_conn_pause(&conn->flow, WH_PAUSED_SENDING);
}

void wh_conn_send_pending(struct wh_conn *conn)
{
	while (!wh_list_empty(&conn->pending)) {
		struct wh_conn_pending *next =
			WH_LIST_FIRST(&conn->pending, struct wh_conn_pending, link);

		if (next->sent == 0 && !wh_conn_flow_check_throttle(next->channel))
			return;
		next->sent += send_copies(next->channel, next->message, next->targets + next->sent,
					  next->target_count - next->sent);
		if (next->sent < next->target_count)
			return;
		finish_publish(next->channel, next->message, next->sent, next->shards,
			       next->mandatory);
		wh_conn_pending_destroy(next);
	}
	wh_conn_resume(conn, WH_PAUSED_SENDING);
}

/* Nothing is parsed while publishes are pending, so they all belong to one channel. */
void wh_conn_channel_drop_pending(struct wh_conn_channel *channel)
{
	struct wh_conn *conn = channel->conn;

	WH_LIST_FOR_EACH(link, &conn->pending) {
		struct wh_conn_pending *pending =
			WH_CONTAINER_OF(link, struct wh_conn_pending, link);

		if (pending->channel != channel)
			return;
		wh_conn_pending_destroy(pending);
	}
	wh_conn_resume(conn, WH_PAUSED_SENDING);
}
