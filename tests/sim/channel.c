/* Opens and closes a channel, and checks its replies and the messages that it receives. */
#include <stdlib.h>

#include "tests/sim/client.h"
#include "tests/sim/content.h"

#define EXPECT_ON(channel, condition, what) \
	EXPECT(condition, "client %u.%u: %s", (channel)->client->number, (channel)->number, what)

void channel_send(struct channel *channel, struct wh_method method)
{
	client_send_method(channel->client, channel->number, &method);
}

void channel_call(struct channel *channel, struct queue *queue, struct wh_method method)
{
	channel->call = (struct call){
		.id = method.id,
		.queue = queue,
		.no_ack = method.no_ack,
		.sent_us = run.now_us,
		.published = channel->out.published.count,
		.settled = channel->in.settled.count,
		.accepted = queue != NULL ? queue->accepted : 0,
	};
	if (queue != NULL)
		method.queue = wh_text(queue->name);
	method.durable = run.plan.durable;
	channel_send(channel, method);
}

static void open_channel(struct channel *channel)
{
	free(channel->out.published.at);
	free(channel->in.settled.at);
	free(channel->in.held);
	*channel = (struct channel){
		.client = channel->client,
		.behaviour = channel->behaviour,
		.number = channel->number,
		.state = CHANNEL_OPEN,
		.own_queue = channel->own_queue,
		.own_messages = channel->own_messages,
		.incarnation = oracle_new_incarnation(),
	};
	if (channel->behaviour->may_be_closed || channel->client->expects_close)
		oracle_put_in_doubt(channel->incarnation);
	channel_call(channel, NULL, (struct wh_method){ WH_CHANNEL_OPEN });
}

void channel_close(struct channel *channel)
{
	channel->finishing = run.stage != STAGE_STRESS;
	oracle_put_in_doubt(channel->incarnation);
	inbound_requeue_all(channel);
	channel_call(channel, NULL,
		     (struct wh_method){ WH_CHANNEL_CLOSE, .reply_code = WH_REPLY_SUCCESS });
}

bool channel_act(struct channel *channel)
{
	if (channel->state == CHANNEL_CLOSED) {
		open_channel(channel);
		return true;
	}
	if (channel->state == CHANNEL_FINISHED || channel->call.id == WH_CHANNEL_OPEN ||
	    channel->call.id == WH_CHANNEL_CLOSE)
		return false;
	if (channel->out.unfinished == NULL)
		return channel->behaviour->act(channel);
	outbound_continue(channel);
	return true;
}

static bool answers(enum wh_method_id answer, enum wh_method_id call)
{
	return answer == call + 1 || (call == WH_BASIC_GET && answer == WH_BASIC_GET_EMPTY);
}

/* A channel's commands take effect in order, so a reply proves that all earlier ones have. */
static void on_answer(struct channel *channel, const struct wh_method *answer,
		      const struct message *message)
{
	const struct call *call = &channel->call;

	EXPECT_ON(channel, answers(answer->id, call->id), "a reply does not match the call");
	while (channel->out.accepted < call->published)
		oracle_accepted(channel->out.published.at[channel->out.accepted++]);
	while (channel->in.gone < call->settled)
		channel->in.settled.at[channel->in.gone++]->gone = true;

	if (call->id == WH_QUEUE_DECLARE)
		call->queue->exists = call->queue->kind == WORK_QUEUE;
	if (call->id == WH_BASIC_GET)
		call->queue->open_auto_acks -= call->no_ack;
	else if (call->id == WH_BASIC_RECOVER)
		inbound_on_recovered(channel);
	else if (call->id == WH_BASIC_CANCEL)
		inbound_on_cancelled(inbound_find(channel, answer->consumer_tag));
	else if (call->id == WH_QUEUE_DECLARE && call->queue->kind == WORK_QUEUE)
		oracle_counted(call->queue, call->accepted, answer->message_count);
	else if (call->id == WH_CHANNEL_CLOSE)
		channel->state = channel->finishing ? CHANNEL_FINISHED : CHANNEL_CLOSED;
	if (channel->behaviour->answered != NULL)
		channel->behaviour->answered(channel, answer, message);
	channel->call.id = WH_NO_METHOD;
}

static void on_closed_by_broker(struct channel *channel, const struct wh_method *close)
{
	EXPECT(channel->behaviour->may_be_closed, "client %u.%u was closed: %.*s",
	       channel->client->number, channel->number, WH_BYTES_ARGS(close->reply_text));
	if (channel->client->state == CLIENT_OPEN)
		channel_send(channel, (struct wh_method){ WH_CHANNEL_CLOSE_OK });
	/* If the two closes crossed, ours is still answered. */
	if (channel->call.id != WH_CHANNEL_CLOSE)
		channel->state = CHANNEL_CLOSED;
}

static void begin_arrival(struct channel *channel, const struct wh_method *method)
{
	struct arrival *arrival = &channel->arrival;

	*arrival = (struct arrival){ .method = { method->id, .delivery_tag = method->delivery_tag,
						 .redelivered = method->redelivered,
						 .message_count = method->message_count } };
	wh_copy((uint8_t *)arrival->routing_key, method->routing_key);
	if (method->id != WH_BASIC_DELIVER)
		return;
	arrival->subscription = inbound_find(channel, method->consumer_tag);
	EXPECT_ON(channel, arrival->subscription != NULL, "a delivery came for no consumer");
}

void channel_on_method(struct channel *channel, const struct wh_method *method)
{
	EXPECT_ON(channel, channel->state == CHANNEL_OPEN, "a method came while it is closed");
	switch (method->id) {
	case WH_BASIC_DELIVER:
	case WH_BASIC_GET_OK:
	case WH_BASIC_RETURN:
		begin_arrival(channel, method);
		break;
	case WH_BASIC_ACK:
		outbound_on_confirm(channel, method);
		break;
	case WH_BASIC_CANCEL:
		EXPECT_ON(channel, channel->behaviour->may_be_closed, "a consumer was cancelled");
		inbound_on_cancelled(inbound_find(channel, method->consumer_tag));
		break;
	case WH_CHANNEL_CLOSE:
		on_closed_by_broker(channel, method);
		break;
	default:
		on_answer(channel, method, NULL);
	}
}

static void on_header(struct channel *channel, struct wh_bytes properties)
{
	struct arrival *arrival = &channel->arrival;

	arrival->message = content_identify(properties);
	TRACE("client %u.%u gets message %lu", channel->client->number, channel->number,
	      arrival->message->id);
	EXPECT_ON(channel, channel->client->decoder.body_bytes == arrival->message->body_bytes,
		  "the size of a body has changed");
	EXPECT_ON(channel, strcmp(arrival->routing_key, arrival->message->queue->name) == 0,
		  "a routing key has changed");
}

void channel_on_content(struct channel *channel, const struct wh_amqp_frame *frame)
{
	struct arrival *arrival = &channel->arrival;

	if (frame->head.type == WH_FRAME_HEADER)
		on_header(channel, frame->content);
	else
		content_check_body(content_body(arrival->message), frame);
	if (channel->client->decoder.body_left > 0)
		return;
	if (arrival->method.id == WH_BASIC_RETURN)
		oracle_returned(arrival->message, channel->incarnation);
	else
		inbound_on_delivery(channel);
	if (arrival->method.id == WH_BASIC_GET_OK)
		on_answer(channel, &arrival->method, arrival->message);
}
