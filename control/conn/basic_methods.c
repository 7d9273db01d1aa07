/* The methods of class basic that data cores forward to the control core. */
#include "control/conn/authorize.h"
#include "control/conn/consumer.h"
#include "control/conn/request.h"

/* The data core only asks for authorization, and does the publish itself. The reply is the method's
 * payload, and a byte that is 1 if the authorization is for that routing key alone. */
void wh_handle_basic_publish(struct wh_request *request)
{
	if (!wh_request_may_use_exchange(request, WH_WRITE, request->method.exchange) ||
	    !wh_request_may_use_key(request, WH_WRITE))
		return;
	request->payload[request->payload_bytes] =
		wh_ctrl_topic_permission(request->channel->connection, request->method.exchange) !=
		NULL;
	wh_ctrl_channel_notify(request->channel, WH_CHANNEL_MAY_PUBLISH,
			       wh_bytes_of(request->payload, request->payload_bytes + 1));
	wh_request_delegate(request);
}

static void on_consumers_updated(struct wh_completion *completion)
{
	const struct wh_request *request = wh_request_continue(completion);

	if (request != NULL)
		wh_completion_sync(request->base, completion,
				   request->method.global ? request->channel->prefetch.shards : 0,
				   wh_request_complete);
}

/* As in RabbitMQ, global=false limits each consumer that starts later, and global=true limits all
 * of the channel's consumers together. */
void wh_handle_basic_qos(struct wh_request *request)
{
	struct wh_method *method = &request->method;
	struct wh_ctrl_channel *channel = request->channel;

	method->global &= !request->base->settings.forbidden.global_qos;
	if (method->prefetch_size != 0) {
		wh_request_fail(request, WH_NOT_IMPLEMENTED, "prefetch_size!=0 (%u)",
				method->prefetch_size);
		return;
	}
	if (method->global)
		wh_prefetch_set(&channel->prefetch, request->base->ipc, method->prefetch_count);
	else
		channel->consumer_prefetch = method->prefetch_count;
	channel->overrides_prefetch = !method->global && channel->connection->qos_changes_consumers;
	if (method->global || channel->overrides_prefetch)
		channel->prefetch_updates_left = channel->consumer_count;
	wh_ctrl_channel_run_deferred(channel);
	wh_ctrl_channel_await(channel, &request->completion, on_consumers_updated);
}

/* A stream's consumer gets its credit by acking, so it needs a prefetch of its own. Takes the
 * request if it returns false. */
static bool may_read_stream(struct wh_request *request, struct wh_meta_queue *stream,
			    struct wh_meta_consumer_args *args)
{
	const struct wh_method *method = &request->method;
	struct wh_bytes name = stream->options.name;
	struct wh_error error;

	if (method->no_ack)
		return wh_request_fail(
			request, WH_NOT_IMPLEMENTED,
			"automatic acknowledgement not supported by stream " WH_QUEUE_FORMAT,
			WH_NAME_ARGS(name, method));
	if (request->channel->consumer_prefetch == 0)
		return wh_request_fail(
			request, WH_PRECONDITION_FAILED,
			"consumer prefetch count is not set for stream " WH_QUEUE_FORMAT,
			WH_NAME_ARGS(name, method));
	if (request->channel->prefetch.limit > 0)
		return wh_request_fail(request, WH_NOT_IMPLEMENTED,
				       WH_QUEUE_FORMAT " does not support global qos",
				       WH_NAME_ARGS(name, method));
	if (!wh_meta_stream_consumer_args_parse(
		    method, name, request->base->now_us + request->base->settings.epoch_us, args,
		    &error))
		return wh_request_refuse(request, &error);
	if (args->name.size == 0 || wh_meta_position_find(stream, args->name) != NULL)
		return true;
	if (stream->position_count >= WH_POSITIONS_MAX)
		return wh_request_fail(
			request, WH_PRECONDITION_FAILED,
			"the limit of %d consumer names is reached in stream " WH_QUEUE_FORMAT,
			WH_POSITIONS_MAX, WH_NAME_ARGS(name, method));
	return wh_request_may_create(request, &request->meta->positions,
				     request->base->settings.limits.consumers, "stream positions",
				     true);
}

void wh_handle_basic_consume(struct wh_request *request)
{
	struct wh_method *method = &request->method;
	size_t channel_limit = request->base->settings.limits.channel_consumers;

	if (channel_limit != 0 && request->channel->consumer_count >= channel_limit) {
		wh_request_fail(request, WH_NOT_ALLOWED,
				"reached maximum (%zu) of consumers per channel", channel_limit);
		return;
	}
	if (method->consumer_tag.size == 0)
		method->consumer_tag = wh_control_generate_name(request->base, "amq.ctag-",
								request->generated_tag);
	if (wh_ctrl_consumer_find(request->channel, method->consumer_tag) != NULL) {
		wh_request_fail(request, WH_NOT_ALLOWED, "attempt to reuse consumer tag '%.*s'",
				WH_BYTES_ARGS(method->consumer_tag));
		return;
	}
	if (wh_bytes_equal(method->queue, wh_text(WH_DIRECT_REPLY_TO))) {
		wh_reply_to_consume(request);
		return;
	}

	struct wh_meta_queue *queue = wh_request_queue(request, WH_READ);
	struct wh_meta_consumer_args args;
	struct wh_error error;

	if (queue == NULL)
		return;
	/* As in RabbitMQ, a quorum queue with a single active consumer ignores `exclusive`. */
	method->exclusive &= !(queue->options.quorum && queue->options.single_active);
	if (!wh_meta_consumer_args_parse(method, queue->options.name, &args, &error)) {
		wh_request_refuse(request, &error);
	} else if (queue->in_exclusive_use ||
		   (method->exclusive &&
		    (queue->consumer_count > 0 || queue->options.single_active))) {
		wh_request_fail(request, WH_ACCESS_REFUSED, WH_QUEUE_FORMAT " in exclusive use",
				WH_NAME_ARGS(queue->options.name, method));
	} else if (wh_request_may_create(request, &request->conns->consumers,
					 request->base->settings.limits.consumers, "consumers",
					 false) &&
		   (queue->options.stream ? may_read_stream(request, queue, &args)
					  : wh_request_may_consume(request, queue))) {
		wh_ctrl_consumer_start(request->channel, queue, method, &args);
		wh_request_delegate(request);
	}
}

void wh_handle_basic_cancel(struct wh_request *request)
{
	struct wh_bytes tag = request->method.consumer_tag;
	struct wh_ctrl_consumer *consumer = wh_ctrl_consumer_find(request->channel, tag);

	if (consumer == NULL) {
		wh_ctrl_channel_notify(request->channel, WH_CHANNEL_CANCELS, tag);
		wh_request_reply(request);
		return;
	}
	wh_ctrl_consumer_cancel(consumer, &request->method);
	wh_request_delegate(request);
}

void wh_handle_basic_get(struct wh_request *request)
{
	struct wh_meta_queue *queue = wh_request_queue(request, WH_READ);

	if (queue != NULL && queue->options.stream) {
		wh_request_fail(request, WH_NOT_IMPLEMENTED,
				"basic.get not supported by stream queues " WH_QUEUE_FORMAT,
				WH_NAME_ARGS(queue->options.name, &request->method));
		return;
	}
	if (queue == NULL || !wh_request_may_consume(request, queue))
		return;

	unsigned shard = wh_id_core(queue->resource.id);

	wh_meta_queue_touch(queue);
	wh_ctrl_channel_use_shard(request->channel, shard);
	WH_SEND(request->base->ipc, shard, WH_MSG_GET,
		(struct wh_msg_get){
			.conn = request->conn,
			.channel = request->channel_id,
			.queue = queue->resource.id,
			.consumer = wh_control_new_id(request->base, shard),
			.timeout_ms = wh_ack_timeout_ms(queue, 0),
			.channel_number = request->channel_number,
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
		wh_ctrl_channel_on_ack(request->conns,
				       &(struct wh_msg_ack){ request->channel_id,
							     .method = WH_BASIC_RECOVER,
							     .multiple = true, .requeue = true });
	else
		wh_ctrl_channel_notify(request->channel, WH_CHANNEL_RECOVERS, wh_text(""));
	request->method.no_wait = true;
	wh_request_reply(request);
}
