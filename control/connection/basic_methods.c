/* The methods of class basic that sessions leave to control. */
#include "control/connection/request.h"
#include "control/topology/subscription.h"
#include "dataplane/amqp/table.h"

static void on_limit_applied(struct wh_control *control, struct wh_ticket *ticket)
{
	struct wh_request *request = wh_request_continue(ticket);

	(void)control;
	if (request != NULL)
		wh_request_reply(request, &(struct wh_method){ WH_BASIC_QOS_OK });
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
	} else if (method->global) {
		wh_prefetch_set(&channel->prefetch, request->control->post, method->prefetch_count);
		wh_ticket_sync(request->control, &request->ticket, channel->prefetch.shards,
			       on_limit_applied);
	} else {
		channel->consumer_prefetch = method->prefetch_count;
		wh_request_reply(request, &(struct wh_method){ WH_BASIC_QOS_OK });
	}
}

void wh_handle_basic_consume(struct wh_request *request)
{
	struct wh_control *control = request->control;
	struct wh_method *method = &request->method;

	if (method->consumer_tag.size == 0)
		method->consumer_tag =
			wh_control_generate_name(control, "amq.ctag-", request->generated_name);
	if (wh_subscription_find(request->channel, method->consumer_tag) != NULL) {
		wh_request_fail(request, WH_NOT_ALLOWED, "attempt to reuse consumer tag '%.*s'",
				WH_BYTES_ARGS(method->consumer_tag));
		return;
	}

	struct wh_queue *queue = wh_request_queue(request);

	if (queue == NULL)
		return;
	if (wh_table_find(method->arguments, "x-priority").kind != WH_VALUE_INVALID) {
		wh_request_fail(request, WH_NOT_IMPLEMENTED,
				"consumer argument 'x-priority' is not supported");
	} else if (queue->in_exclusive_use || (method->exclusive && queue->consumer_count > 0)) {
		wh_request_fail(request, WH_ACCESS_REFUSED, WH_QUEUE_FORMAT " in exclusive use",
				WH_BYTES_ARGS(queue->named.name));
	} else if (control->consumers.count >= WH_CONSUMERS_MAX || !wh_control_has_room(control)) {
		wh_request_fail(request, WH_RESOURCE_ERROR,
				"no room for more than these %zu consumers",
				control->consumers.count);
	} else {
		wh_subscription_start(control, request->channel, queue, method);
		wh_request_delegate(request);
	}
}

void wh_handle_basic_cancel(struct wh_request *request)
{
	struct wh_bytes tag = request->method.consumer_tag;
	struct wh_subscription *subscription = wh_subscription_find(request->channel, tag);

	if (subscription == NULL) {
		wh_request_reply(request,
				 &(struct wh_method){ WH_BASIC_CANCEL_OK, .consumer_tag = tag });
		return;
	}
	wh_subscription_cancel(request->control, subscription, request->method.no_wait);
	wh_request_delegate(request);
}

void wh_handle_basic_get(struct wh_request *request)
{
	struct wh_queue *queue = wh_request_queue(request);

	if (queue == NULL)
		return;

	unsigned shard = wh_id_core(queue->id);

	wh_channel_use_shard(request->channel, shard);
	WH_SEND(request->control->post, shard, WH_MAIL_GET,
		(struct wh_mail_get){
			.session = request->session,
			.channel = request->channel_id,
			.queue = queue->id,
			.consumer = wh_control_new_id(request->control, shard),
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
		wh_ledger_requeue_all(&request->channel->ledger, request->control->post);
	else
		wh_channel_recover(request->control, request->channel);
	request->method.no_wait = true;
	wh_request_reply(request, &(struct wh_method){ WH_BASIC_RECOVER_OK });
}
