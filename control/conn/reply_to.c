/* Direct reply-to. Behind the pseudo-queue is a real, unlisted queue on the requester's data core.
 * It is exclusive and auto-delete, and its name is the reply address. */
#include "control/conn/request.h"

#define ADDRESS_PREFIX WH_DIRECT_REPLY_TO "."

bool wh_reply_to_declare(struct wh_request *request)
{
	struct wh_bytes name = request->method.queue;
	const struct wh_meta_queue *queue = wh_meta_queue_find(request->vhost, name);

	if (!wh_bytes_equal(name, wh_text(WH_DIRECT_REPLY_TO)) &&
	    (queue == NULL || !queue->options.is_reply_to || queue->consumer_count == 0))
		return false;
	request->consumer_count = 1;
	wh_request_reply(request);
	return true;
}

void wh_reply_to_consume(struct wh_request *request)
{
	struct wh_method *method = &request->method;

	if (!method->no_ack) {
		wh_request_fail(request, WH_PRECONDITION_FAILED,
				"reply consumer cannot acknowledge");
	} else if (request->channel->has_reply_consumer) {
		wh_request_fail(request, WH_PRECONDITION_FAILED, "reply consumer already set");
	} else {
		method->queue = wh_control_generate_name(request->base, ADDRESS_PREFIX,
							 request->generated_queue);
		wh_request_create_queue(request, &(struct wh_meta_queue_options){
							 .name = method->queue,
							 .auto_delete = true,
							 .is_reply_to = true,
							 .owner = request->conn,
						 });
	}
}
