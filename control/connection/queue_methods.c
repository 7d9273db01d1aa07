/* queue.declare, queue.purge and queue.delete. Reply texts are RabbitMQ's: clients match on them.
 */
#include "control/connection/request.h"
#include "dataplane/amqp/table.h"

/* Ignoring one of these would silently break what the application asked for. */
static const char *const unsupported_arguments[] = {
	"x-message-ttl",
	"x-expires",
	"x-max-length",
	"x-max-length-bytes",
	"x-overflow",
	"x-max-priority",
	"x-dead-letter-exchange",
	"x-dead-letter-routing-key",
	"x-single-active-consumer",
	"x-delivery-limit",
};

static uint32_t wire_count(uint64_t count)
{
	return (uint32_t)WH_MIN(count, UINT32_MAX);
}

static void fail_locked(struct wh_request *request, const struct wh_queue *queue)
{
	wh_request_fail(request, WH_RESOURCE_LOCKED,
			"cannot obtain exclusive access to locked " WH_QUEUE_FORMAT ". It could be "
			"originally declared on another connection or the exclusive property value "
			"does not match that of the original declaration.",
			WH_BYTES_ARGS(queue->named.name));
}

/* Returns the queue if the client may use it now, and otherwise takes the request. */
static struct wh_queue *usable(struct wh_request *request, struct wh_queue *queue,
			       struct wh_bytes name)
{
	if (queue == NULL)
		wh_request_fail(request, WH_NOT_FOUND, "no " WH_QUEUE_FORMAT, WH_BYTES_ARGS(name));
	else if (queue->changing)
		wh_request_retry_after(request, queue);
	else if (queue->options.owner != 0 && queue->options.owner != request->session)
		fail_locked(request, queue);
	else
		return queue;
	return NULL;
}

static struct wh_bytes named_or_last(const struct wh_request *request)
{
	const struct wh_control_channel *channel = request->channel;

	return request->method.queue.size > 0
		       ? request->method.queue
		       : wh_bytes_of(channel->last_queue, channel->last_queue_bytes);
}

struct wh_queue *wh_request_queue(struct wh_request *request)
{
	struct wh_bytes name = named_or_last(request);

	if (name.size > 0)
		return usable(request, wh_queue_find(request->control, name), name);
	wh_request_fail(request, WH_NOT_FOUND, "no previously declared queue");
	return NULL;
}

static const char *unsupported_argument(struct wh_bytes arguments)
{
	struct wh_value type = wh_table_find(arguments, "x-queue-type");

	if (type.kind != WH_VALUE_INVALID && !wh_bytes_equal(type.bytes, wh_text("classic")))
		return "x-queue-type";
	for (size_t at = 0; at < WH_COUNT_OF(unsupported_arguments); at++) {
		if (wh_table_find(arguments, unsupported_arguments[at]).kind != WH_VALUE_INVALID)
			return unsupported_arguments[at];
	}
	return NULL;
}

static void create(struct wh_request *request)
{
	struct wh_control *control = request->control;
	const struct wh_method *method = &request->method;

	if (method->queue.data != request->generated_name &&
	    wh_bytes_start_with(method->queue, wh_text("amq."))) {
		wh_request_fail(request, WH_ACCESS_REFUSED,
				"queue name '%.*s' contains reserved prefix 'amq.*'",
				WH_BYTES_ARGS(method->queue));
		return;
	}
	if (control->queues.count >= WH_QUEUES_MAX || !wh_control_has_room(control)) {
		wh_request_fail(request, WH_RESOURCE_ERROR,
				"no room for more than these %zu queues", control->queues.count);
		return;
	}
	if (method->durable && !control->warned_of_durability) {
		control->warned_of_durability = true;
		wh_control_log(control,
			       "a durable queue was declared, but nothing is stored on disk: "
			       "queues and messages will not survive a restart");
	}

	struct wh_queue *queue =
		wh_queue_create(control, &(struct wh_queue_options){
						 .name = method->queue,
						 .arguments = method->arguments,
						 .durable = method->durable,
						 .auto_delete = method->auto_delete,
						 .owner = method->exclusive ? request->session : 0,
					 });

	if (method->exclusive)
		wh_list_append(&request->channel->connection->exclusive_queues, &queue->owner_link);
	wh_request_retry_after(request, queue);
}

static void fail_inequivalent(struct wh_request *request, const char *flag, bool received)
{
	wh_request_fail(request, WH_PRECONDITION_FAILED,
			"inequivalent arg '%s' for " WH_QUEUE_FORMAT
			": received '%s' but current is '%s'",
			flag, WH_BYTES_ARGS(request->method.queue), received ? "true" : "false",
			received ? "false" : "true");
}

/* Takes the request if the declaration differs from the queue. */
static bool check_equivalent(struct wh_request *request, const struct wh_queue *queue)
{
	const struct wh_method *method = &request->method;

	if (method->exclusive != (queue->options.owner != 0))
		fail_locked(request, queue);
	else if (method->durable != queue->options.durable)
		fail_inequivalent(request, "durable", method->durable);
	else if (method->auto_delete != queue->options.auto_delete)
		fail_inequivalent(request, "auto_delete", method->auto_delete);
	else
		return true;
	return false;
}

static void on_counted(struct wh_control *control, struct wh_ticket *ticket)
{
	struct wh_request *request = wh_request_continue(ticket);

	(void)control;
	if (request != NULL)
		wh_request_reply(request,
				 &(struct wh_method){
					 .id = WH_QUEUE_DECLARE_OK,
					 .queue = request->method.queue,
					 .message_count = wire_count(ticket->answer.ready),
					 .consumer_count = wire_count(request->consumer_count),
				 });
}

/* For a new queue this runs twice: to create it, and then to report on it as on any other. */
void wh_handle_queue_declare(struct wh_request *request)
{
	struct wh_method *method = &request->method;
	const char *unsupported = method->passive ? NULL : unsupported_argument(method->arguments);

	if (unsupported != NULL) {
		wh_request_fail(request, WH_NOT_IMPLEMENTED, "queue argument '%s' is not supported",
				unsupported);
		return;
	}
	if (method->queue.size == 0 && !method->passive)
		method->queue = wh_control_generate_name(request->control, "amq.gen-",
							 request->generated_name);

	struct wh_queue *queue = wh_queue_find(request->control, method->queue);

	if (queue == NULL && !method->passive) {
		create(request);
		return;
	}
	queue = usable(request, queue, method->queue);
	if (queue == NULL || (!method->passive && !check_equivalent(request, queue)))
		return;
	wh_copy(request->channel->last_queue, method->queue);
	request->channel->last_queue_bytes = (uint8_t)method->queue.size;
	request->consumer_count = queue->consumer_count;
	wh_ticket_query(request->control, &request->ticket, queue->id, WH_QUERY_COUNT, on_counted);
}

static void on_purged(struct wh_control *control, struct wh_ticket *ticket)
{
	struct wh_request *request = wh_request_continue(ticket);

	(void)control;
	if (request != NULL)
		wh_request_reply(request, &(struct wh_method){
						  .id = WH_QUEUE_PURGE_OK,
						  .message_count = wire_count(ticket->answer.ready),
					  });
}

void wh_handle_queue_purge(struct wh_request *request)
{
	struct wh_queue *queue = wh_request_queue(request);

	if (queue != NULL)
		wh_ticket_query(request->control, &request->ticket, queue->id, WH_QUERY_PURGE,
				on_purged);
}

static void on_deleted(struct wh_control *control, struct wh_ticket *ticket)
{
	struct wh_request *request = wh_request_continue(ticket);

	(void)control;
	if (request == NULL)
		return;
	if (ticket->answer.refused)
		wh_request_fail(request, WH_PRECONDITION_FAILED, WH_QUEUE_FORMAT " not empty",
				WH_BYTES_ARGS(named_or_last(request)));
	else
		wh_request_reply(request, &(struct wh_method){
						  .id = WH_QUEUE_DELETE_OK,
						  .message_count = wire_count(ticket->answer.ready),
					  });
}

void wh_handle_queue_delete(struct wh_request *request)
{
	struct wh_bytes name = named_or_last(request);

	if (name.size > 0 && wh_queue_find(request->control, name) == NULL) {
		wh_request_reply(request, &(struct wh_method){ WH_QUEUE_DELETE_OK });
		return;
	}

	struct wh_queue *queue = wh_request_queue(request);

	if (queue == NULL)
		return;
	if (request->method.if_unused && queue->consumer_count > 0)
		wh_request_fail(request, WH_PRECONDITION_FAILED, WH_QUEUE_FORMAT " in use",
				WH_BYTES_ARGS(name));
	else
		wh_queue_delete(request->control, queue, request->method.if_empty, &request->ticket,
				on_deleted);
}
