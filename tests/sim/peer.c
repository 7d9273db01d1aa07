/* Sends what a script asks for, and collects replies, confirms and messages. */
#include "tests/sim/peer.h"

#include <stdlib.h>

#include "tests/sim/clients.h"
#include "tests/sim/content.h"

#define EXPECT_OF(peer, condition, what) \
	EXPECT(condition, "client %u: %s", (peer)->conn->number, what)

struct peer *peer_connect(void)
{
	struct peer *peer = allocate(sizeof(*peer));

	peer->conn = clients_add_peer(peer);
	peer->number = 1;
	AWAIT(peer->conn->state == CLIENT_OPEN);
	peer_reopen(peer);
	return peer;
}

void peer_forget_channel(struct peer *peer)
{
	*peer = (struct peer){ peer->conn,          peer->listener, peer->context,
			       peer->may_be_closed, peer->number,   peer->next };
}

struct peer *peer_add_channel(struct peer *peer)
{
	while (peer->next != NULL)
		peer = peer->next;
	peer->next = allocate(sizeof(*peer));
	peer->next->conn = peer->conn;
	peer->next->number = peer->number + 1;
	peer_reopen(peer->next);
	return peer->next;
}

struct peer *peer_of_channel(struct peer *first, uint16_t number)
{
	struct peer *peer = first;

	while (peer != NULL && peer->number != number)
		peer = peer->next;
	return peer;
}

void peer_reopen(struct peer *peer)
{
	peer_forget_channel(peer);
	peer_call(peer, METHOD_OF(WH_CHANNEL_OPEN));
}

static void leave(struct peer *peer, enum ending ending)
{
	peer->conn->ending = ending;
	peer->conn->actions_left = peer->conn->acts_us = 0;
	clients_wake();
	AWAIT(peer->conn->state == CLIENT_GONE);
	free(peer->conn);
	for (struct peer *next; peer != NULL; peer = next) {
		next = peer->next;
		free(peer);
	}
}

void peer_close(struct peer *peer)
{
	leave(peer, CLOSES);
}

void peer_reset(struct peer *peer)
{
	leave(peer, SENDS_RST);
}

void peer_send(struct peer *peer, struct wh_method method)
{
	client_send_method(peer->conn, peer->number, &method);
	clients_wake();
}

void peer_ask(struct peer *peer, struct wh_method method)
{
	peer->awaited++;
	peer_send(peer, method);
}

struct wh_method peer_call(struct peer *peer, struct wh_method method)
{
	peer_ask(peer, method);
	AWAIT(peer->awaited == 0);
	return peer->answer;
}

void peer_request(struct peer *peer, struct wh_method method)
{
	method.no_wait = method.id != WH_QUEUE_UNBIND && chance(30);
	if (method.no_wait)
		peer_send(peer, method);
	else if (chance(70))
		peer_ask(peer, method);
	else
		peer_call(peer, method);
}

void peer_sync(struct peer *peer)
{
	peer_call(peer, METHOD_OF(WH_CHANNEL_FLOW, .active = true));
}

uint64_t peer_publish(struct peer *peer, struct outgoing message)
{
	struct client *client = peer->conn;
	uint8_t properties[PROPERTIES_BYTES_MAX];
	struct wh_writer writer = wh_writer_of(properties, sizeof(properties));

	EXPECT_OF(peer, peer->published++ < MESSAGES_MAX, "there are too many messages");
	TRACE("client %u publishes message %lx", client->number, message.id);
	peer_send(peer, METHOD_OF(WH_BASIC_PUBLISH, .exchange = text_or_empty(message.exchange),
				  .routing_key = text_or_empty(message.key),
				  .mandatory = message.mandatory));
	message.persistent |= peer->listener == NULL && content_is_persistent(message.id);
	message_write_properties(&writer, &message);
	client_send_content(client, peer->number, wh_written(&writer), message_body(message.id));
	if (chance(20))
		sim_sleep(draw_magnitude(11));
	return message.id;
}

void peer_await_confirms(struct peer *peer)
{
	AWAIT(peer->confirmed == peer->published);
}

struct incoming peer_take(struct peer *peer)
{
	AWAIT(peer->taken < peer->received);
	return peer->inbox[peer->taken++ % MESSAGES_MAX];
}

struct incoming peer_expect(struct peer *peer, uint64_t id)
{
	struct incoming incoming = peer_take(peer);

	EXPECT(incoming.id == id, "client %u got message %lx instead of %lx", peer->conn->number,
	       incoming.id, id);
	return incoming;
}

void peer_expect_nothing(struct peer *peer)
{
	EXPECT(peer->taken == peer->received, "client %u should not have got message %lx",
	       peer->conn->number, peer->inbox[peer->taken % MESSAGES_MAX].id);
}

static struct wh_bytes table_of(const struct arguments *arguments)
{
	return arguments != NULL ? wh_bytes_of(arguments->bytes, arguments->size) : wh_text("");
}

void peer_declare(struct peer *peer, const char *queue, const struct arguments *arguments)
{
	peer_call(peer, METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(queue),
				  .durable = run.plan.durable, .arguments = table_of(arguments)));
}

void peer_consume(struct peer *peer, const char *queue, bool no_ack,
		  const struct arguments *arguments)
{
	peer_call(peer, METHOD_OF(WH_BASIC_CONSUME, .queue = wh_text(queue),
				  .consumer_tag = wh_text(queue), .no_ack = no_ack,
				  .arguments = table_of(arguments)));
}

void peer_cancel(struct peer *peer, const char *queue)
{
	peer_call(peer, METHOD_OF(WH_BASIC_CANCEL, .consumer_tag = wh_text(queue)));
}

struct wh_method peer_inspect(struct peer *peer, const char *queue)
{
	return peer_call(peer,
			 METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(queue), .passive = true));
}

void peer_expect_count(struct peer *peer, const char *queue, size_t ready)
{
	uint32_t count = peer_inspect(peer, queue).message_count;

	EXPECT(count == ready, "%s has %u messages ready instead of %zu", queue, count, ready);
}

void peer_finish_queue(struct peer *peer, const char *queue, const struct ids *ids,
		       size_t redelivered)
{
	peer_expect_count(peer, queue, ids->count);
	peer_consume(peer, queue, true, NULL);
	for (size_t at = 0; at < ids->count; at++) {
		bool flagged = peer_expect(peer, ids->at[at]).redelivered;

		EXPECT(flagged ? redelivered > 0 : at >= redelivered,
		       "message %lx in %s has the wrong redelivered flag", ids->at[at], queue);
	}
	peer_cancel(peer, queue);
	peer_expect_nothing(peer);
	peer_call(peer, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(queue), .if_empty = true));
}

static void on_confirm(struct peer *peer, const struct wh_method *method)
{
	uint64_t tag = method->delivery_tag;

	EXPECT_OF(peer, tag >= 1 && tag <= peer->published && peer->confirms[tag - 1] == 0,
		  "a confirm came for no open publish");
	for (size_t at = method->multiple ? 0 : tag - 1; at < tag; at++) {
		if (peer->confirms[at] == 0) {
			peer->confirms[at] = method->id;
			peer->confirmed++;
			if (peer->listener != NULL)
				peer->listener->confirmed(peer->context, at,
							  method->id == WH_BASIC_ACK);
		}
	}
}

static void on_answer(struct peer *peer, const struct wh_method *method)
{
	EXPECT_OF(peer, peer->awaited-- > 0, "a reply came without a call");
	peer->answer = METHOD_OF(method->id, .message_count = method->message_count,
				 .consumer_count = method->consumer_count);
	if (peer->listener != NULL && method->id != WH_BASIC_GET_OK)
		peer->listener->answered(peer->context, &peer->answer);
}

void peer_on_method(struct peer *peer, const struct wh_method *method)
{
	EXPECT_OF(peer, peer->closed_with == 0, "a method came after channel.close");
	switch (method->id) {
	case WH_BASIC_DELIVER:
	case WH_BASIC_GET_OK:
	case WH_BASIC_RETURN:
		peer->arriving = method->id;
		peer->arrival = (struct incoming){ .tag = method->delivery_tag,
						   .arrived_us = run.now_us,
						   .digest = message_route_digest(
							   method->exchange, method->routing_key),
						   .redelivered = method->redelivered };
		message_copy_name(peer->arrival.key, method->routing_key);
		message_copy_name(peer->arrival.consumer, method->consumer_tag);
		if (method->id == WH_BASIC_GET_OK)
			on_answer(peer, method);
		break;
	case WH_BASIC_ACK:
	case WH_BASIC_NACK:
		on_confirm(peer, method);
		break;
	case WH_CHANNEL_CLOSE:
		EXPECT(peer->may_be_closed, "client %u's channel was closed: %.*s",
		       peer->conn->number, WH_BYTES_ARGS(method->reply_text));
		if (peer->conn->state == CLIENT_OPEN)
			peer_send(peer, METHOD_OF(WH_CHANNEL_CLOSE_OK));
		peer->closed_with = method->reply_code;
		peer->awaited = 0;
		break;
	default:
		on_answer(peer, method);
	}
}

void peer_on_content(struct peer *peer, const struct wh_amqp_frame *frame)
{
	const struct wh_amqp_decoder *decoder = &peer->conn->decoder;
	struct incoming *arrival = &peer->arrival;

	if (frame->head.type == WH_FRAME_HEADER) {
		message_read_properties(arrival, frame->content);
		TRACE("client %u gets message %lx", peer->conn->number, arrival->id);
		EXPECT_OF(peer, decoder->body_bytes == message_body(arrival->id).size,
			  "the size of a body has changed");
	} else {
		content_check_body(message_body(arrival->id), frame);
	}
	if (decoder->body_left > 0)
		return;
	if (peer->arriving == WH_BASIC_RETURN) {
		ids_add(&peer->returned, arrival->id);
	} else if (peer->listener != NULL) {
		peer->listener->received(peer->context, arrival);
		if (peer->arriving == WH_BASIC_GET_OK)
			peer->listener->answered(peer->context, &peer->answer);
	} else {
		EXPECT_OF(peer, peer->received - peer->taken < MESSAGES_MAX, "the inbox is full");
		peer->inbox[peer->received++ % MESSAGES_MAX] = *arrival;
	}
}
