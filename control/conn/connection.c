#include "control/conn/connection.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "control/conn/consumer.h"
#include "control/conn/handshake.h"
#include "dataplane/lib/assert.h"

static wh_chore_fn step;

void wh_endpoint_host(const struct wh_endpoint *endpoint, char host[WH_HOST_BYTES])
{
	inet_ntop(endpoint->is_ipv6 ? AF_INET6 : AF_INET, endpoint->address, host, WH_HOST_BYTES);
}

static void name_connection(struct wh_connection *connection)
{
	char peer[WH_HOST_BYTES], local[WH_HOST_BYTES];

	wh_endpoint_host(&connection->peer, peer);
	wh_endpoint_host(&connection->local, local);
	snprintf(connection->name, sizeof(connection->name),
		 connection->peer.is_ipv6 ? "[%s]:%u -> [%s]:%u" : "%s:%u -> %s:%u", peer,
		 connection->peer.port, local, connection->local.port);
}

void wh_connection_resume(struct wh_control *control, wh_id conn)
{
	WH_SEND(control->ipc, wh_id_core(conn), WH_MSG_RESUME, (struct wh_msg_conn){ conn });
}

/* The session is parked until this. */
static void start_if_due(struct wh_control *control, struct wh_connection *connection)
{
	if (connection->state != WH_AWAITS_START || control->restoring ||
	    (control->settings.holds_clients && !connection->is_operator))
		return;
	connection->state = WH_AWAITS_START_OK;
	wh_handshake_start(control, connection);
	wh_connection_resume(control, connection->id);
}

void wh_connections_start_waiting(struct wh_control *control)
{
	WH_LIST_FOR_EACH(link, &control->connections.items)
		start_if_due(control, WH_CONTAINER_OF(link, struct wh_connection, registry_link));
}

void wh_connection_on_protocol_header(struct wh_control *control,
				      const struct wh_msg_protocol_header *msg)
{
	struct wh_bytes identity = WH_MSG_TAIL(msg);
	struct wh_connection *connection =
		wh_heap_alloc(control->heap, sizeof(*connection) + identity.size);

	*connection = (struct wh_connection){
		.id = msg->conn,
		.control = control,
		.peer = msg->peer,
		.local = msg->local,
		.protocol = msg->protocol,
		.cipher = msg->cipher,
		.identity = wh_bytes_of(connection->storage, identity.size),
		.is_operator = msg->is_operator,
		.opened_us = control->now_us,
	};
	wh_copy(connection->storage, identity);
	name_connection(connection);
	wh_list_init(&connection->channels);
	wh_list_init(&connection->exclusive_queues);
	wh_list_init(&connection->waiting);
	wh_chore_init(&connection->chore);
	wh_list_init(&connection->reservation.link);
	wh_timer_init(&connection->desertion, NULL);
	wh_registry_add(&control->connections, &connection->registry_link);
	wh_idmap_put(&control->connections_by_id, control->heap, connection->id, connection);
	control->cores[wh_id_core(connection->id)].connections++;
	if (control->stopping)
		wh_connection_hang_up(control, connection);
	else
		start_if_due(control, connection);
}

void wh_connection_on_blocked(struct wh_control *control, const struct wh_msg_blocked *msg)
{
	struct wh_connection *connection = wh_idmap_get(&control->connections_by_id, msg->conn);

	connection->blocked = msg->blocked;
}

void wh_connection_send(struct wh_control *control, const struct wh_connection *connection,
			uint16_t channel, const struct wh_method *method)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX];
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));

	wh_method_encode(&writer, channel, method);
	WH_ASSERT(!writer.failed);
	WH_SEND_WITH_TAIL(control->ipc, wh_id_core(connection->id), WH_MSG_WRITE,
			  wh_written(&writer), (struct wh_msg_conn){ connection->id });
}

void wh_connection_send_close(struct wh_control *control, const struct wh_connection *connection,
			      uint16_t channel, const struct wh_error *error)
{
	wh_connection_send(control, connection, channel,
			   &(struct wh_method){
				   .id = channel == 0 ? WH_CONNECTION_CLOSE : WH_CHANNEL_CLOSE,
				   .reply_code = error->code,
				   .reply_text = wh_error_text(error),
				   .failed_method = error->method,
			   });
}

static void set_phase(struct wh_control *control, const struct wh_connection *connection,
		      enum wh_conn_state phase)
{
	WH_SEND(control->ipc, wh_id_core(connection->id), WH_MSG_CONN_STATE,
		(struct wh_msg_conn_state){ connection->id, phase });
}

void wh_connection_count(struct wh_control *control, struct wh_connection *connection)
{
	connection->is_counted = true;
	control->open_connections++;
	connection->vhost->connection_count++;
	connection->user->connection_count++;
}

void wh_connection_uncount(struct wh_control *control, struct wh_connection *connection)
{
	if (!connection->is_counted)
		return;
	connection->is_counted = false;
	control->open_connections--;
	connection->vhost->connection_count--;
	connection->user->connection_count--;
	connection->user->channel_count -= connection->channels_by_number.count;
}

/* The acks that came before the end count. */
static void catch_up(struct wh_control *control, const struct wh_connection *connection)
{
	WH_LIST_FOR_EACH(link, &connection->channels)
		wh_ledger_catch_up(
			&WH_CONTAINER_OF(link, struct wh_control_channel, connection_link)->ledger,
			control->ipc);
}

/* The one way in which a connection stops working. The shards requeue all that it holds, and its
 * records go in the steps that follow. */
static void shut(struct wh_control *control, struct wh_connection *connection,
		 enum wh_connection_state state)
{
	enum wh_close_reason why = connection->conn_ended ? WH_CLOSE_PEER_LOST : WH_CLOSE_ORDERLY;

	/* What an operator's command puts back has not failed. */
	if (control->stopping || connection->is_operator)
		why = WH_CLOSE_SHUTDOWN;
	if (connection->busy_channels > 0)
		catch_up(control, connection);
	WH_FOR_EACH_BIT(shard, connection->shards)
		WH_SEND(control->ipc, shard, WH_MSG_RELEASE,
			(struct wh_msg_release){ connection->id, .why = why });
	connection->shards = 0;
	connection->state = state;
	wh_connection_uncount(control, connection);
	wh_chore_start(control, &connection->chore, step);
}

void wh_connection_fail(struct wh_control *control, struct wh_connection *connection,
			const struct wh_error *error)
{
	if (connection->state > WH_CONNECTION_RUNNING)
		return;
	if (!control->stopping && !connection->is_operator)
		wh_control_log(control, "closing connection %s: %s", connection->name, error->text);
	shut(control, connection, WH_AWAITS_CLOSE_OK);
	set_phase(control, connection, WH_CONN_CLOSING);
	wh_connection_send_close(control, connection, 0, error);
}

void wh_connection_close(struct wh_control *control, struct wh_connection *connection)
{
	connection->owes_close_ok = true;
	shut(control, connection, WH_CONNECTION_DONE);
	set_phase(control, connection, WH_CONN_CLOSING);
}

void wh_connection_hang_up(struct wh_control *control, struct wh_connection *connection)
{
	shut(control, connection, WH_CONNECTION_DONE);
	set_phase(control, connection, WH_CONN_ENDING);
}

void wh_connection_on_closed(struct wh_control *control, const struct wh_msg_conn_closed *msg)
{
	struct wh_connection *connection = wh_idmap_get(&control->connections_by_id, msg->conn);

	/* Port scans and health checks never get as far as a record, or the log. */
	if (connection == NULL)
		return;
	if (connection->state <= WH_CONNECTION_RUNNING && !connection->is_operator)
		wh_control_log(control, "lost connection %s: %.*s", connection->name,
			       WH_BYTES_ARGS(WH_MSG_TAIL(msg)));
	connection->conn_ended = true;
	if (connection->state != WH_CONNECTION_RUNNING || connection->busy_channels == 0)
		shut(control, connection, WH_CONNECTION_DONE);
}

static void destroy(struct wh_control *control, struct wh_connection *connection)
{
	control->cores[wh_id_core(connection->id)].connections--;
	wh_list_remove(&connection->reservation.link);
	wh_timer_stop(&connection->desertion);
	wh_registry_remove(&control->connections, &connection->registry_link);
	wh_idmap_remove(&control->connections_by_id, control->heap, connection->id);
	wh_heap_free(control->heap, (void *)connection->client_properties.data);
	wh_heap_free(control->heap, connection);
}

/* Removes one consumer, channel or exclusive queue; or, when none is left, finishes. */
static void dismantle_step(struct wh_control *control, struct wh_connection *connection)
{
	if (!wh_list_empty(&connection->channels)) {
		struct wh_control_channel *channel = WH_LIST_FIRST(
			&connection->channels, struct wh_control_channel, connection_link);

		if (wh_list_empty(&channel->consumers))
			wh_channel_destroy(control, channel);
		else
			wh_subscription_remove(control,
					       WH_LIST_FIRST(&channel->consumers,
							     struct wh_subscription, channel_link));
		return;
	}
	if (!wh_list_empty(&connection->exclusive_queues)) {
		wh_queue_doom(control, WH_LIST_FIRST(&connection->exclusive_queues, struct wh_queue,
						     owner_link));
		return;
	}
	wh_chore_end(&connection->chore);
	if (connection->conn_ended) {
		destroy(control, connection);
	} else if (connection->owes_close_ok) {
		connection->owes_close_ok = false;
		wh_connection_send(control, connection, 0,
				   &(struct wh_method){ .id = WH_CONNECTION_CLOSE_OK });
		set_phase(control, connection, WH_CONN_ENDING);
	}
}

static void step(struct wh_control *control, struct wh_chore *chore)
{
	struct wh_connection *connection = WH_CONTAINER_OF(chore, struct wh_connection, chore);
	bool is_idle = connection->busy_channels == 0;

	if (is_idle && !wh_list_empty(&connection->waiting)) {
		struct wh_completion *completion =
			WH_LIST_POP(&connection->waiting, struct wh_completion, link);

		completion->then(control, completion);
	} else if (connection->state != WH_CONNECTION_RUNNING) {
		dismantle_step(control, connection);
	} else if (is_idle && connection->conn_ended) {
		shut(control, connection, WH_CONNECTION_DONE);
	} else {
		wh_chore_end(chore);
	}
}

void wh_connection_await(struct wh_control *control, struct wh_connection *connection,
			 struct wh_completion *completion, wh_completion_fn *then)
{
	completion->then = then;
	if (connection->busy_channels > 0)
		wh_list_append(&connection->waiting, &completion->link);
	else
		then(control, completion);
}

void wh_connection_on_chore_ended(struct wh_control *control, struct wh_connection *connection)
{
	if (--connection->busy_channels == 0)
		wh_chore_start(control, &connection->chore, step);
}
