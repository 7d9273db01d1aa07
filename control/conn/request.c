/* Checks that a method is valid in its connection's and channel's state, and runs its handler. */
#include "control/conn/request.h"

#include "control/conn/handshake.h"
#include "control/conn/log.h"
#include "control/meta/limits.h"
#include "control/meta/persist.h"
#include "dataplane/amqp/table.h"

void wh_request_delegate(struct wh_request *request)
{
	wh_request_free_checks(request);
	wh_heap_free(request->base->heap, request);
}

static void finish(struct wh_request *request)
{
	wh_ctrl_conn_resume(request->conns, request->conn, request->channel_number);
	wh_request_delegate(request);
}

static struct wh_ctrl_conn *connection_of(const struct wh_request *request)
{
	return wh_idmap_get(&request->conns->connections_by_id, request->conn);
}

/* Takes the request. The data core may hold frames that other channels sent before this method, so
 * it is left to raise the error after them. */
static void fail_connection(struct wh_request *request, const struct wh_error *error)
{
	struct wh_ctrl_conn *connection = connection_of(request);

	if (request->channel_number == 0 || connection->state != WH_CONNECTION_RUNNING) {
		wh_ctrl_conn_fail(connection, error);
		finish(request);
		return;
	}
	WH_SEND(request->base->ipc, wh_id_core(request->conn), WH_MSG_RAISE,
		(struct wh_msg_protocol_error){ request->conn, request->channel_number,
						.error = *error });
	wh_request_delegate(request);
}

/* Each -ok has the id after its method's, except exchange.unbind-ok. The encoder ignores the fields
 * that the -ok does not have. */
void wh_request_reply(struct wh_request *request)
{
	const struct wh_method *method = &request->method;
	struct wh_method ok = {
		.id = method->id == WH_EXCHANGE_UNBIND ? WH_EXCHANGE_UNBIND_OK : method->id + 1,
		.queue = method->queue,
		.consumer_tag = method->consumer_tag,
		.message_count = (uint32_t)WH_MIN(request->completion.reply.ready, UINT32_MAX),
		.consumer_count = (uint32_t)WH_MIN(request->consumer_count, UINT32_MAX),
		.active = method->active,
		.reserved_1 = 1, /* the ticket in access.request-ok */
	};

	wh_ctrl_conn_log_method(request->channel->connection, method);
	if (!method->no_wait)
		wh_ctrl_conn_send(request->channel->connection, request->channel->number, &ok);
	finish(request);
}

bool wh_request_refuse(struct wh_request *request, struct wh_error *error)
{
	error->method = request->method.id;
	if (wh_error_is_soft(error)) {
		wh_ctrl_channel_fail(request->channel, error);
		finish(request);
	} else {
		fail_connection(request, error);
	}
	return false;
}

bool wh_request_fail(struct wh_request *request, enum wh_reply_code code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	struct wh_error error = wh_error_of_list(code, request->method.id, format, arguments);
	va_end(arguments);

	return wh_request_refuse(request, &error);
}

bool wh_request_may_create(struct wh_request *request, const struct wh_registry *registry,
			   size_t limit, const char *plural, bool is_stored)
{
	const struct wh_admission *admission = request->meta->admission;
	bool is_consumer = registry == &request->conns->consumers;

	if (registry->count >= limit)
		return wh_request_fail(request, WH_PRECONDITION_FAILED,
				       "the limit of %zu %s is reached", limit, plural);
	if (is_consumer ? !wh_ctrl_admits(request->channel->connection, registry->count)
			: !wh_admission_allows_metadata(admission))
		return wh_request_fail(request, WH_RESOURCE_ERROR, WH_NO_MEMORY_FORMAT, plural);
	if (!is_consumer && admission->alarms.sent.level == WH_MEMORY_EXHAUSTED)
		return wh_request_fail(request, WH_RESOURCE_ERROR,
				       "no memory is left for more %s: all of --memory is in use. "
				       "Consume or purge messages, or raise it",
				       plural);
	if (is_stored && !wh_meta_can_persist(request->meta))
		return wh_request_fail(request, WH_RESOURCE_ERROR,
				       "the disk has no room for more durable %s. Consume, purge "
				       "or delete, or make room on it",
				       plural);
	return true;
}

struct wh_request *wh_request_continue(struct wh_completion *completion)
{
	struct wh_request *request = wh_request_of(completion);

	request->channel = wh_ctrl_channel_find(request->conns, request->channel_id);
	if (request->channel != NULL)
		return request;
	finish(request);
	return NULL;
}

static void on_committed(struct wh_completion *completion)
{
	struct wh_request *request = wh_request_continue(completion);

	if (request != NULL)
		wh_request_reply(request);
}

void wh_request_complete(struct wh_completion *completion)
{
	const struct wh_request *request = wh_request_of(completion);

	if (request->needs_commit && request->meta->store != NULL)
		wh_store_await_commit(request->meta->store, completion, on_committed);
	else
		on_committed(completion);
}

static void run_handler(struct wh_request *request)
{
#define X(id, handler) { id, handler },
	static const struct {
		enum wh_method_id id;
		void (*handle)(struct wh_request *request);
	} handlers[] = { WH_REQUEST_HANDLERS(X) };
#undef X

	/* The stop would miss a new consumer. The client gets connection.close instead. */
	if (request->base->is_stopping && request->method.id == WH_BASIC_CONSUME) {
		finish(request);
		return;
	}
	for (size_t at = 0; at < WH_COUNT_OF(handlers); at++) {
		if (handlers[at].id == request->method.id) {
			handlers[at].handle(request);
			return;
		}
	}
	wh_request_fail(request, WH_COMMAND_INVALID, "unimplemented method");
}

void wh_request_retry(struct wh_completion *completion)
{
	struct wh_request *request = wh_request_continue(completion);

	if (request != NULL)
		run_handler(request);
}

void wh_request_retry_after(struct wh_request *request, struct wh_meta_queue *queue)
{
	wh_meta_queue_await(queue, &request->completion, wh_request_retry);
}

bool wh_request_may_consume(struct wh_request *request, struct wh_meta_queue *queue)
{
	if (wh_meta_persist_consumed(queue))
		return true;
	wh_store_await_commit(request->meta->store, &request->completion, wh_request_retry);
	return false;
}

static void on_channel_zero(struct wh_ctrl_conn *connection, enum wh_method_id id)
{
	/* A password does not expire, so there is nothing to renew. */
	if (id == WH_CONNECTION_UPDATE_SECRET)
		wh_ctrl_conn_send(connection, 0,
				  &(struct wh_method){ WH_CONNECTION_UPDATE_SECRET_OK });
	else if (id != WH_CONNECTION_BLOCKED && id != WH_CONNECTION_UNBLOCKED)
		wh_ctrl_conn_failf(connection, WH_CHANNEL_ERROR, id,
				   "unexpected method in connection state running");
}

/* Takes the request. */
static void on_unopened_channel(struct wh_request *request, struct wh_ctrl_conn *connection)
{
	const struct wh_user *user = connection->is_counted ? connection->user : NULL;
	size_t user_limit = user != NULL ? wh_limit_of(user->record.table, WH_MAX_CHANNELS) : 0;
	uint64_t node_limit = request->base->settings.limits.all_channels;
	uint16_t number = request->channel_number;

	if (request->method.id != WH_CHANNEL_OPEN) {
		wh_request_fail(request, WH_CHANNEL_ERROR, "expected 'channel.open'");
	} else if (connection->channels_by_number.count >= connection->channel_max) {
		wh_request_fail(request, WH_NOT_ALLOWED,
				"number of channels opened (%u) has reached the negotiated "
				"channel_max (%u)",
				connection->channel_max, connection->channel_max);
	} else if (user != NULL && user->channel_count >= user_limit) {
		wh_request_fail(request, WH_NOT_ALLOWED,
				"number of channels opened for user '%.*s' has reached the "
				"maximum allowed user limit of (%zu)",
				WH_BYTES_ARGS(user->named.name), user_limit);
	} else if (node_limit != 0 && !connection->is_direct &&
		   request->conns->channels.count >= node_limit) {
		wh_request_fail(request, WH_NOT_ALLOWED,
				"number of channels opened on this node has reached the maximum "
				"allowed limit of (%zu)",
				(size_t)node_limit);
	} else if (!wh_ctrl_admits_channel(connection)) {
		wh_request_fail(request, WH_RESOURCE_ERROR, WH_NO_MEMORY_FORMAT, "channels");
	} else {
		wh_ctrl_channel_open(connection, number);
		wh_ctrl_conn_send(connection, number, &(struct wh_method){ WH_CHANNEL_OPEN_OK });
		finish(request);
	}
}

/* Handles the methods that open the connection or close something, or are invalid in the current
 * state, and returns NULL. For any other method it returns the open channel that the method is for.
 */
static struct wh_ctrl_channel *precheck(struct wh_ctrl_conn *connection,
					const struct wh_request *request)
{
	const struct wh_method *method = &request->method;
	uint16_t number = request->channel_number;
	struct wh_ctrl_channel *channel = wh_idmap_get(&connection->channels_by_number, number);

	if (connection->state == WH_CONNECTION_DONE)
		return NULL;
	if (number == 0 && method->id == WH_CONNECTION_CLOSE) {
		wh_ctrl_conn_close(connection);
	} else if (number == 0 && method->id == WH_CONNECTION_CLOSE_OK &&
		   (connection->state == WH_AWAITS_CLOSE_OK || connection->is_stopping)) {
		wh_ctrl_conn_hang_up(connection);
	} else if (connection->state == WH_AWAITS_CLOSE_OK) {
		return NULL;
	} else if (connection->state != WH_CONNECTION_RUNNING) {
		wh_handshake_continue(connection,
				      number == 0 ? method : &(struct wh_method){ WH_NO_METHOD },
				      request->checks.password);
	} else if (number == 0) {
		on_channel_zero(connection, method->id);
	} else if (method->id == WH_CHANNEL_CLOSE) {
		/* If both sides sent a close, the channel stays until the client's close-ok. */
		if (!channel->failed)
			wh_ctrl_channel_close(channel);
		wh_ctrl_conn_send(connection, number, &(struct wh_method){ WH_CHANNEL_CLOSE_OK });
	} else if (!channel->failed) {
		return channel;
	} else if (method->id == WH_CHANNEL_CLOSE_OK) {
		wh_ctrl_channel_close(channel);
	}
	return NULL;
}

/* RabbitMQ drops line breaks from the names of queues and exchanges. */
static void drop_line_breaks(struct wh_bytes *name)
{
	uint8_t *text = (uint8_t *)name->data; /* in the request's own copy */
	size_t size = name->size;

	name->size = 0;
	for (size_t at = 0; at < size; at++) {
		if (text[at] != '\n' && text[at] != '\r')
			text[name->size++] = text[at];
	}
}

/* Returns the channel of the request's number, if it exists and its connection is running. */
static struct wh_ctrl_channel *running_channel_of(const struct wh_request *request)
{
	const struct wh_ctrl_conn *connection = connection_of(request);

	return connection->state == WH_CONNECTION_RUNNING && request->channel_number != 0
		       ? wh_idmap_get(&connection->channels_by_number, request->channel_number)
		       : NULL;
}

static void dispatch(struct wh_completion *completion)
{
	struct wh_request *request = wh_request_of(completion);
	struct wh_ctrl_conn *connection = connection_of(request);

	if (connection == NULL) {
		finish(request);
		return;
	}
	if (!wh_login_check_password(request, connection, dispatch))
		return;
	if (connection->state == WH_CONNECTION_RUNNING && request->channel_number != 0 &&
	    running_channel_of(request) == NULL) {
		on_unopened_channel(request, connection);
		return;
	}
	request->channel = precheck(connection, request);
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

/* A method waits for the task of its channel, and one on channel 0 for those of all channels. */
static void await_idle(struct wh_request *request, wh_completion_fn *then)
{
	struct wh_ctrl_channel *channel = running_channel_of(request);

	if (request->channel_number == 0)
		wh_ctrl_conn_await(connection_of(request), &request->completion, then);
	else if (channel != NULL)
		wh_ctrl_channel_await(channel, &request->completion, then);
	else
		then(&request->completion);
}

/* A channel.close is answered only once the channel's consumers are gone. */
static void on_idle(struct wh_completion *completion)
{
	struct wh_request *request = wh_request_of(completion);
	struct wh_ctrl_channel *channel = running_channel_of(request);

	if (channel != NULL && request->method.id == WH_CHANNEL_CLOSE)
		wh_ctrl_channel_release(channel);
	await_idle(request, dispatch);
}

void wh_request_on_method(struct wh_ctrl_conns *conns, const struct wh_msg_method *msg)
{
	struct wh_bytes payload = WH_MSG_TAIL(msg);
	size_t depth_max = conns->base->settings.limits.table_depth;
	struct wh_request *request = wh_heap_alloc(conns->heap, sizeof(*request) + payload.size +
									WH_REQUEST_TAILROOM_BYTES);

	*request = (struct wh_request){ conns, conns->meta, conns->base, .conn = msg->conn };
	request->channel_number = msg->channel_number;
	request->payload_bytes = payload.size;
	wh_copy(request->payload, payload);

	const char *problem =
		wh_method_decode(wh_bytes_of(request->payload, payload.size), &request->method);

	if (problem != NULL) {
		wh_request_fail(request, WH_FRAME_ERROR, "cannot decode: %s", problem);
	} else if (wh_table_depth(request->method.arguments) > depth_max ||
		   wh_table_depth(request->method.properties) > depth_max) {
		wh_request_fail(request, WH_FRAME_ERROR, WH_TOO_DEEP_FORMAT, depth_max);
	} else {
		await_idle(request, on_idle);
	}
}

void wh_request_on_protocol_error(struct wh_ctrl_conns *conns,
				  const struct wh_msg_protocol_error *msg)
{
	struct wh_ctrl_conn *connection = wh_idmap_get(&conns->connections_by_id, msg->conn);
	struct wh_ctrl_channel *channel =
		wh_idmap_get(&connection->channels_by_number, msg->channel_number);

	if (channel != NULL && connection->state == WH_CONNECTION_RUNNING)
		wh_ctrl_channel_fail(channel, &msg->error);
	else
		wh_ctrl_conn_fail(connection, &msg->error);
	if (msg->framing_lost)
		wh_ctrl_conn_hang_up(connection);
	else
		wh_ctrl_conn_resume(conns, connection->id, msg->channel_number);
}
