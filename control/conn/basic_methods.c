/* The methods of class basic that sessions leave to control. */
#include "control/conn/consumer.h"
#include "control/conn/request.h"
#include "control/conn/rights.h"

/* The session asks whether its user may, and carries on with the publish itself. The answer is
 * the method, and a byte that is 1 if it holds for that routing key alone. */
void wh_handle_basic_publish(struct wh_request *request)
{
	if (!wh_request_may_use_exchange(request, WH_WRITE, request->method.exchange) ||
	    !wh_request_may_use_key(request, WH_WRITE))
		return;
	request->payload[request->payload_bytes] =
		wh_rights_topic_permission(request->channel->connection,
					   request->method.exchange) != NULL;
	wh_channel_tell_conn(request->control, request->channel, WH_CHANNEL_MAY_PUBLISH,
			     wh_bytes_of(request->payload, request->payload_bytes + 1));
	wh_request_delegate(request);
}

static void on_limit_applied(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_request *request = wh_request_continue(completion);

	(void)control;
	if (request != NULL)
		wh_request_reply(request, &(struct wh_method){ WH_BASIC_QOS_OK });
}

static void on_reviewed(struct wh_control *control, struct wh_completion *completion)
{
	const struct wh_request *request = wh_request_continue(completion);

	if (request != NULL)
		wh_completion_sync(control, completion,
				   request->method.global ? request->channel->prefetch.shards : 0,
				   on_limit_applied);
}

/* As in RabbitMQ, global=false is for each consumer that starts later, and global=true is for the
 * channel's consumers together. */
void wh_handle_basic_qos(struct wh_request *request)
{
	const struct wh_method *method = &request->method;
	struct wh_control_channel *channel = request->channel;

	if (method->prefetch_size != 0) {
		wh_request_fail(request, WH_NOT_IMPLEMENTED, "prefetch_size!=0 (%u)",
				method->prefetch_size);
		return;
	}
	if (method->global)
		wh_prefetch_set(&channel->prefetch, request->control->ipc, method->prefetch_count);
	else
		channel->consumer_prefetch = method->prefetch_count;
	channel->changes_consumers = !method->global && channel->connection->qos_changes_consumers;
	if (method->global || channel->changes_consumers)
		channel->reviews_left = channel->consumer_count;
	wh_channel_proceed(request->control, channel);
	wh_connection_await(request->control, channel->connection, &request->completion,
			    on_reviewed);
}

void wh_handle_basic_consume(struct wh_request *request)
{
	struct wh_control *control = request->control;
	struct wh_method *method = &request->method;

	if (method->consumer_tag.size == 0)
		method->consumer_tag =
			wh_control_generate_name(control, "amq.ctag-", request->generated_tag);
	if (wh_subscription_find(request->channel, method->consumer_tag) != NULL) {
		wh_request_fail(request, WH_NOT_ALLOWED, "attempt to reuse consumer tag '%.*s'",
				WH_BYTES_ARGS(method->consumer_tag));
		return;
	}
	if (wh_bytes_equal(method->queue, wh_text(WH_DIRECT_REPLY_TO))) {
		wh_reply_to_consume(request);
		return;
	}

	struct wh_queue *queue = wh_request_queue(request, WH_READ);
	struct wh_consumer_arguments wishes;
	struct wh_error error;

	if (queue == NULL)
		return;
	/* As in RabbitMQ: a quorum queue's single active consumer is exclusive enough. */
	method->exclusive &= !(queue->options.quorum && queue->options.single_active);
	if (!wh_consumer_arguments_read(method, queue->options.name, &wishes, &error)) {
		wh_request_refuse(request, &error);
	} else if (queue->in_exclusive_use ||
		   (method->exclusive &&
		    (queue->consumer_count > 0 || queue->options.single_active))) {
		wh_request_fail(request, WH_ACCESS_REFUSED, WH_QUEUE_FORMAT " in exclusive use",
				WH_NAME_ARGS(queue->options.name, method));
	} else if (wh_request_has_room(request, &control->consumers,
				       control->settings.limits.consumers, "consumers") &&
		   wh_request_may_take(request, queue)) {
		wh_subscription_start(control, request->channel, queue, method, &wishes);
		wh_request_delegate(request);
	}
}

void wh_handle_basic_cancel(struct wh_request *request)
{
	struct wh_bytes tag = request->method.consumer_tag;
	struct wh_subscription *subscription = wh_subscription_find(request->channel, tag);

	if (subscription == NULL) {
		wh_channel_tell_conn(request->control, request->channel, WH_CHANNEL_CANCELS, tag);
		wh_request_reply(request,
				 &(struct wh_method){ WH_BASIC_CANCEL_OK, .consumer_tag = tag });
		return;
	}
	wh_subscription_cancel(request->control, subscription, request->method.no_wait);
	wh_request_delegate(request);
}

void wh_handle_basic_get(struct wh_request *request)
{
	struct wh_queue *queue = wh_request_queue(request, WH_READ);

	if (queue == NULL || !wh_request_may_take(request, queue))
		return;

	unsigned shard = wh_id_core(queue->terminus.id);

	wh_queue_note_use(queue);
	wh_channel_use_shard(request->channel, shard);
	WH_SEND(request->control->ipc, shard, WH_MSG_GET,
		(struct wh_msg_get){
			.conn = request->conn,
			.channel = request->channel_id,
			.queue = queue->terminus.id,
			.consumer = wh_control_new_id(request->control, shard),
			.timeout_ms = wh_ack_timeout_ms(queue, 0),
			.no_ack = request->method.no_ack,
		});
	wh_request_delegate(request);
}

void wh_handle_basic_recover(struct wh_request *request)
{
	if (!request->method.requeue) {
		wh_request_fail(request, WH_NOT_IMPLEMENTED, "requeue=false");
		return;
	}
	if (request->method.id == WH_BASIC_RECOVER_ASYNC)
		wh_channel_on_ack(request->control,
				  &(struct wh_msg_ack){ request->channel_id,
							.method = WH_BASIC_RECOVER,
							.multiple = true, .requeue = true });
	else
		wh_channel_tell_conn(request->control, request->channel, WH_CHANNEL_RECOVERS,
				     wh_text(""));
	request->method.no_wait = true;
	wh_request_reply(request, &(struct wh_method){ WH_BASIC_RECOVER_OK });
}
