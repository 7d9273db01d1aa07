/* Decides whether a method is in its place, and finds its handler. */
#include "control/conn/request.h"

#include "control/conn/handshake.h"
#include "control/conn/rights.h"
#include "control/conn/room.h"
#include "control/meta/limits.h"
#include "control/meta/policy.h"
#include "control/store/store.h"
#include "dataplane/amqp/table.h"

void wh_request_delegate(struct wh_request *request)
{
	wh_heap_free(request->control->heap, request);
}

static void finish(struct wh_request *request)
{
	wh_connection_resume(request->control, request->conn);
	wh_heap_free(request->control->heap, request);
}

void wh_request_reply(struct wh_request *request, const struct wh_method *reply)
{
	if (!request->method.no_wait)
		wh_connection_send(request->control, request->channel->connection,
				   request->channel->number, reply);
	finish(request);
}

void wh_request_refuse(struct wh_request *request, struct wh_error *error)
{
	error->method = request->method.id;
	wh_channel_fail(request->control, request->channel, error);
	finish(request);
}

void wh_request_fail(struct wh_request *request, enum wh_reply_code code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	struct wh_error error = wh_error_of_list(code, request->method.id, format, arguments);
	va_end(arguments);

	wh_request_refuse(request, &error);
}

static bool may_use(struct wh_request *request, enum wh_right right, bool is_exchange,
		    struct wh_bytes name)
{
	struct wh_error error;

	if (wh_rights_allow(request->channel->connection, right, is_exchange, name, &error))
		return true;
	wh_request_refuse(request, &error);
	return false;
}

bool wh_request_may_use_queue(struct wh_request *request, enum wh_right right, struct wh_bytes name)
{
	return may_use(request, right, false, name);
}

bool wh_request_may_use_exchange(struct wh_request *request, enum wh_right right,
				 struct wh_bytes name)
{
	return may_use(request, right, true, name);
}

bool wh_request_may_use_key(struct wh_request *request, enum wh_right right)
{
	const struct wh_method *method = &request->method;
	const struct wh_topic_permission *permission =
		wh_rights_topic_permission(request->channel->connection, method->exchange);

	if (permission == NULL ||
	    wh_topic_permission_allows(permission, right, method->routing_key))
		return true;
	wh_request_fail(request, WH_ACCESS_REFUSED,
			"%s access to topic '%.*s' in " WH_EXCHANGE_FORMAT
			" refused for user '%.*s'",
			wh_right_names[right], WH_BYTES_ARGS(method->routing_key),
			WH_NAME_ARGS(method->exchange, method),
			WH_BYTES_ARGS(permission->user->named.name));
	return false;
}

bool wh_request_may_name(struct wh_request *request, unsigned target, struct wh_bytes name)
{
	struct wh_error error;

	if (wh_policies_are_decided(request->vhost, target, name, &error))
		return true;
	wh_request_refuse(request, &error);
	return false;
}

bool wh_request_has_room(struct wh_request *request, const struct wh_registry *registry,
			 size_t most, const char *things)
{
	struct wh_control *control = request->control;
	bool is_consumer = registry == &control->consumers;

	if (registry->count >= most) {
		wh_request_fail(request, WH_PRECONDITION_FAILED, "the limit of %zu %s is reached",
				most, things);
	} else if (is_consumer ? !wh_room_for_consumer(control, request->channel->connection)
			       : !wh_control_has_room(control)) {
		struct wh_error error = wh_room_error(request->method.id, things);

		wh_request_refuse(request, &error);
	} else if (!is_consumer && control->alarms.told.level == WH_MEMORY_EXHAUSTED) {
		wh_request_fail(
			request, WH_RESOURCE_ERROR,
			"no memory is left for more %s: all of --memory is in use. Consume or "
			"purge messages, or raise it",
			things);
	} else {
		return true;
	}
	return false;
}

struct wh_request *wh_request_continue(struct wh_completion *completion)
{
	struct wh_request *request = WH_CONTAINER_OF(completion, struct wh_request, completion);

	request->channel = wh_channel_find(request->control, request->channel_id);
	if (request->channel != NULL)
		return request;
	finish(request);
	return NULL;
}

static void handle_second_open(struct wh_request *request)
{
	wh_request_fail(request, WH_CHANNEL_ERROR, "second 'channel.open' seen");
}

static const struct {
	enum wh_method_id id;
	void (*handle)(struct wh_request *request);
} handlers[] = {
	{ WH_BASIC_GET, wh_handle_basic_get },
	{ WH_BASIC_PUBLISH, wh_handle_basic_publish },
	{ WH_BASIC_QOS, wh_handle_basic_qos },
	{ WH_BASIC_CONSUME, wh_handle_basic_consume },
	{ WH_BASIC_CANCEL, wh_handle_basic_cancel },
	{ WH_BASIC_RECOVER, wh_handle_basic_recover },
	{ WH_BASIC_RECOVER_ASYNC, wh_handle_basic_recover },
	{ WH_QUEUE_DECLARE, wh_handle_queue_declare },
	{ WH_QUEUE_PURGE, wh_handle_queue_purge },
	{ WH_QUEUE_DELETE, wh_handle_queue_delete },
	{ WH_CHANNEL_OPEN, handle_second_open },
	{ WH_CHANNEL_FLOW, wh_handle_channel_flow },
	{ WH_ACCESS_REQUEST, wh_handle_access_request },
	{ WH_CONFIRM_SELECT, wh_handle_confirm_select },
	{ WH_QUEUE_BIND, wh_handle_queue_bind },
	{ WH_QUEUE_UNBIND, wh_handle_queue_unbind },
	{ WH_EXCHANGE_DECLARE, wh_handle_exchange_declare },
	{ WH_EXCHANGE_DELETE, wh_handle_exchange_delete },
	{ WH_EXCHANGE_BIND, wh_handle_exchange_binding },
	{ WH_EXCHANGE_UNBIND, wh_handle_exchange_binding },
	{ WH_TX_SELECT, wh_handle_tx_select },
	{ WH_TX_COMMIT, wh_handle_tx_end },
	{ WH_TX_ROLLBACK, wh_handle_tx_end },
};

static void run_handler(struct wh_request *request)
{
	for (size_t at = 0; at < WH_COUNT_OF(handlers); at++) {
		if (handlers[at].id == request->method.id) {
			handlers[at].handle(request);
			return;
		}
	}
	wh_request_fail(request, WH_COMMAND_INVALID, "unimplemented method");
}

static void retry(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_request *request = wh_request_continue(completion);

	(void)control;
	if (request != NULL)
		run_handler(request);
}

void wh_request_retry_after(struct wh_request *request, struct wh_queue *queue)
{
	wh_queue_await(queue, &request->completion, retry);
}

void wh_request_await_store(struct wh_request *request, wh_completion_fn *then)
{
	if (request->concerns_store && request->control->store != NULL)
		wh_store_await(request->control->store, &request->completion, then);
	else
		then(request->control, &request->completion);
}

bool wh_request_may_store(struct wh_request *request, const char *things)
{
	if (request->control->store == NULL || wh_store_takes_definitions(request->control->store))
		return true;
	wh_request_fail(request, WH_RESOURCE_ERROR,
			"the disk has no room for more durable %s. Consume, purge or delete, or "
			"make room on it",
			things);
	return false;
}

bool wh_request_may_take(struct wh_request *request, struct wh_queue *queue)
{
	struct wh_store *store = request->control->store;

	if (queue->terminus.key == 0)
		return true;
	if (queue->taken_serial == 0)
		queue->taken_serial =
			wh_store_add(store, WH_RECORD_TAKEN, queue->terminus.key, wh_text(""));
	if (wh_store_is_synced(store, queue->taken_serial))
		return true;
	wh_store_await(store, &request->completion, retry);
	return false;
}

static void refuse(struct wh_control *control, struct wh_connection *connection,
		   struct wh_error error)
{
	wh_connection_fail(control, connection, &error);
}

static void on_channel_zero(struct wh_control *control, struct wh_connection *connection,
			    enum wh_method_id id)
{
	/* A password does not expire, so there is nothing to renew. */
	if (id == WH_CONNECTION_UPDATE_SECRET)
		wh_connection_send(control, connection, 0,
				   &(struct wh_method){ WH_CONNECTION_UPDATE_SECRET_OK });
	else if (id != WH_CONNECTION_BLOCKED && id != WH_CONNECTION_UNBLOCKED)
		refuse(control, connection,
		       wh_error_of(WH_CHANNEL_ERROR, id,
				   "unexpected method in connection state running"));
}

static void on_unopened_channel(struct wh_control *control, struct wh_connection *connection,
				uint16_t number, enum wh_method_id id)
{
	const struct wh_user *user = connection->is_counted ? connection->user : NULL;
	size_t user_limit = user != NULL ? wh_limit_of(user->kept.table, WH_MAX_CHANNELS) : 0;

	if (id != WH_CHANNEL_OPEN) {
		refuse(control, connection,
		       wh_error_of(WH_CHANNEL_ERROR, id, "expected 'channel.open'"));
	} else if (connection->channels_by_number.count >= connection->channel_max) {
		refuse(control, connection,
		       wh_error_of(WH_NOT_ALLOWED, id,
				   "number of channels opened (%u) has reached the negotiated "
				   "channel_max (%u)",
				   connection->channel_max, connection->channel_max));
	} else if (user != NULL && user->channel_count >= user_limit) {
		refuse(control, connection,
		       wh_error_of(WH_NOT_ALLOWED, id,
				   "number of channels opened for user '%.*s' has reached the "
				   "maximum allowed user limit of (%zu)",
				   WH_BYTES_ARGS(user->named.name), user_limit));
	} else if (!wh_room_for_channel(control, connection)) {
		refuse(control, connection, wh_room_error(id, "channels"));
	} else {
		wh_channel_open(control, connection, number);
		wh_connection_send(control, connection, number,
				   &(struct wh_method){ WH_CHANNEL_OPEN_OK });
	}
}

/* Deals with all that opens, closes or is out of place. For any other method, returns the working
 * channel that it is for. */
static struct wh_control_channel *screen(struct wh_control *control,
					 struct wh_connection *connection, uint16_t number,
					 const struct wh_method *method)
{
	struct wh_control_channel *channel = wh_idmap_get(&connection->channels_by_number, number);

	if (connection->state == WH_CONNECTION_DONE)
		return NULL;
	if (number == 0 && method->id == WH_CONNECTION_CLOSE) {
		wh_connection_close(control, connection);
	} else if (connection->state == WH_AWAITS_CLOSE_OK) {
		if (number == 0 && method->id == WH_CONNECTION_CLOSE_OK)
			wh_connection_hang_up(control, connection);
	} else if (connection->state != WH_CONNECTION_RUNNING) {
		wh_handshake_continue(control, connection,
				      number == 0 ? method : &(struct wh_method){ WH_NO_METHOD });
	} else if (number == 0) {
		on_channel_zero(control, connection, method->id);
	} else if (channel == NULL) {
		on_unopened_channel(control, connection, number, method->id);
	} else if (method->id == WH_CHANNEL_CLOSE) {
		/* If it crossed ours, the channel stays until ours is confirmed too. */
		if (!channel->failed)
			wh_channel_close(control, channel);
		wh_connection_send(control, connection, number,
				   &(struct wh_method){ WH_CHANNEL_CLOSE_OK });
	} else if (!channel->failed) {
		return channel;
	} else if (method->id == WH_CHANNEL_CLOSE_OK) {
		wh_channel_close(control, channel);
	}
	return NULL;
}

/* RabbitMQ drops line breaks from the names of queues and exchanges. */
static void drop_line_breaks(struct wh_bytes *name)
{
	uint8_t *kept = (uint8_t *)name->data; /* in the request's own copy */
	size_t size = name->size;

	name->size = 0;
	for (size_t at = 0; at < size; at++) {
		if (kept[at] != '\n' && kept[at] != '\r')
			kept[name->size++] = kept[at];
	}
}

static void dispatch(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_request *request = WH_CONTAINER_OF(completion, struct wh_request, completion);
	struct wh_connection *connection = wh_idmap_get(&control->connections_by_id, request->conn);

	request->channel = screen(control, connection, request->channel_number, &request->method);
	if (request->channel == NULL) {
		finish(request);
		return;
	}
	request->channel_id = request->channel->id;
	request->vhost = connection->vhost;
	request->method.virtual_host = connection->vhost->named.name;
	drop_line_breaks(&request->method.queue);
	if (request->method.id != WH_BASIC_PUBLISH)
		drop_line_breaks(&request->method.exchange);
	drop_line_breaks(&request->method.destination);
	run_handler(request);
}

/* A close is answered once the channel's consumers are gone. */
static void on_turn(struct wh_control *control, struct wh_completion *completion)
{
	const struct wh_request *request =
		WH_CONTAINER_OF(completion, struct wh_request, completion);
	struct wh_connection *connection = wh_idmap_get(&control->connections_by_id, request->conn);
	struct wh_control_channel *closing =
		request->method.id == WH_CHANNEL_CLOSE && connection->state == WH_CONNECTION_RUNNING
			? wh_idmap_get(&connection->channels_by_number, request->channel_number)
			: NULL;

	if (closing != NULL)
		wh_channel_release(control, closing);
	wh_connection_await(control, connection, completion, dispatch);
}

void wh_request_on_method(struct wh_control *control, const struct wh_msg_method *msg)
{
	struct wh_connection *connection = wh_idmap_get(&control->connections_by_id, msg->conn);
	struct wh_bytes payload = WH_MSG_TAIL(msg);
	size_t depth_max = control->settings.limits.table_depth;
	struct wh_request *request = wh_heap_alloc(control->heap, sizeof(*request) + payload.size +
									  WH_REQUEST_SPARE_BYTES);

	*request = (struct wh_request){ .control = control,
					.conn = msg->conn,
					.channel_number = msg->channel_number,
					.payload_bytes = payload.size };
	wh_copy(request->payload, payload);

	const char *problem =
		wh_method_decode(wh_bytes_of(request->payload, payload.size), &request->method);

	if (problem != NULL) {
		refuse(control, connection,
		       wh_error_of(WH_FRAME_ERROR, request->method.id, "cannot decode: %s",
				   problem));
		finish(request);
	} else if (wh_table_depth(request->method.arguments) > depth_max ||
		   wh_table_depth(request->method.properties) > depth_max) {
		refuse(control, connection,
		       wh_error_of(WH_FRAME_ERROR, request->method.id, WH_TOO_DEEP_FORMAT,
				   depth_max));
		finish(request);
	} else {
		wh_connection_await(control, connection, &request->completion, on_turn);
	}
}

void wh_request_on_protocol_error(struct wh_control *control,
				  const struct wh_msg_protocol_error *msg)
{
	struct wh_connection *connection = wh_idmap_get(&control->connections_by_id, msg->conn);
	struct wh_control_channel *channel =
		wh_idmap_get(&connection->channels_by_number, msg->channel_number);

	if (channel != NULL && connection->state == WH_CONNECTION_RUNNING)
		wh_channel_fail(control, channel, &msg->error);
	else
		wh_connection_fail(control, connection, &msg->error);
	if (msg->framing_lost)
		wh_connection_hang_up(control, connection);
	else
		wh_connection_resume(control, connection->id);
}
