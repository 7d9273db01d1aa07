#include "tests/sim/peer.h"

#include <stdlib.h>

#include "tests/sim/content.h"
#include "tests/sim/crowd.h"

#define CHANNEL 1

#define EXPECT_OF(peer, condition, what) \
	EXPECT(condition, "client %u: %s", (peer)->client->number, what)

struct peer *peer_connect(void)
{
	struct peer *peer = allocate(sizeof(*peer));

	peer->client = crowd_add_peer(peer);
	AWAIT(peer->client->state == CLIENT_OPEN);
	peer_reopen(peer);
	return peer;
}

void peer_forget_channel(struct peer *peer)
{
	*peer = (struct peer){ peer->client, peer->listener, peer->context, peer->reckless };
}

void peer_reopen(struct peer *peer)
{
	peer_forget_channel(peer);
	peer_call(peer, METHOD_OF(WH_CHANNEL_OPEN));
}

static void leave(struct peer *peer, enum fate fate)
{
	peer->client->fate = fate;
	peer->client->actions_left = peer->client->acts_us = 0;
	crowd_wake();
	AWAIT(peer->client->state == CLIENT_GONE);
	free(peer->client);
	free(peer);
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
	client_send_method(peer->client, CHANNEL, &method);
	crowd_wake();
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

void peer_tell(struct peer *peer, struct wh_method method)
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

uint64_t peer_publish(struct peer *peer, struct letter letter)
{
	struct client *client = peer->client;
	uint8_t properties[PROPERTIES_BYTES_MAX];
	struct wh_writer writer = wh_writer_of(properties, sizeof(properties));
	struct wh_bytes body = letter_body(letter.id);

	EXPECT_OF(peer, peer->published++ < LETTERS_MAX, "there are too many letters");
	TRACE("client %u publishes letter %lx", client->number, letter.id);
	peer_send(peer, METHOD_OF(WH_BASIC_PUBLISH, .exchange = text_or_empty(letter.exchange),
				  .routing_key = text_or_empty(letter.key),
				  .mandatory = letter.mandatory));
	letter.persistent |= peer->listener == NULL && content_is_persistent(letter.id);
	letter_write_properties(&writer, &letter);

	uint8_t *at =
		wh_sendq_reserve(&client->transport->out,
				 WH_FRAME_OVERHEAD + WH_CONTENT_HEAD_BYTES + sizeof(properties));

	wh_sendq_commit(&client->transport->out,
			wh_frame_write_content_header(at, CHANNEL, body.size, wh_written(&writer)));
	while (body.size > 0) {
		size_t size = WH_MIN(body.size, client->frame_max - WH_FRAME_OVERHEAD);

		client_send_frame(client, WH_FRAME_BODY, CHANNEL, wh_bytes_of(body.data, size));
		body = wh_bytes_from(body, size);
	}
	if (chance(20))
		world_pause(draw_magnitude(11));
	return letter.id;
}

void peer_await_confirms(struct peer *peer)
{
	AWAIT(peer->confirmed == peer->published);
}

struct receipt peer_take(struct peer *peer)
{
	AWAIT(peer->taken < peer->received);
	return peer->inbox[peer->taken++ % LETTERS_MAX];
}

struct receipt peer_expect(struct peer *peer, uint64_t id)
{
	struct receipt receipt = peer_take(peer);

	EXPECT(receipt.id == id, "client %u got letter %lx instead of %lx", peer->client->number,
	       receipt.id, id);
	return receipt;
}

void peer_expect_nothing(struct peer *peer)
{
	EXPECT(peer->taken == peer->received, "client %u should not have got letter %lx",
	       peer->client->number, peer->inbox[peer->taken % LETTERS_MAX].id);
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
		       "letter %lx in %s has the wrong redelivered flag", ids->at[at], queue);
	}
	peer_cancel(peer, queue);
	peer_expect_nothing(peer);
	peer_call(peer, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(queue), .if_empty = true));
}

static void on_confirm(struct peer *peer, const struct wh_method *method)
{
	uint64_t tag = method->delivery_tag;

	EXPECT_OF(peer, tag >= 1 && tag <= peer->published && peer->verdicts[tag - 1] == 0,
		  "a confirm came for no open publish");
	for (size_t at = method->multiple ? 0 : tag - 1; at < tag; at++) {
		if (peer->verdicts[at] == 0) {
			peer->verdicts[at] = method->id;
			peer->confirmed++;
			if (peer->listener != NULL)
				peer->listener->confirmed(peer->context, at,
							  method->id == WH_BASIC_ACK);
		}
	}
}

static void on_answer(struct peer *peer, const struct wh_method *method)
{
	EXPECT_OF(peer, peer->awaited-- > 0, "an answer came to no question");
	peer->answer = METHOD_OF(method->id, .message_count = method->message_count,
				 .consumer_count = method->consumer_count);
	if (peer->listener != NULL && method->id != WH_BASIC_GET_OK)
		peer->listener->answered(peer->context, &peer->answer);
}

void peer_on_method(struct peer *peer, const struct wh_method *method)
{
	EXPECT_OF(peer, peer->closed_with == 0, "a method came after channel.close");
	EXPECT_OF(peer, peer->arriving == WH_NO_METHOD, "a message was cut short");
	switch (method->id) {
	case WH_BASIC_DELIVER:
	case WH_BASIC_GET_OK:
	case WH_BASIC_RETURN:
		peer->arriving = method->id;
		peer->arrival = (struct receipt){ .tag = method->delivery_tag,
						  .arrived_us = run.now_us,
						  .digest = letter_route_digest(
							  method->exchange, method->routing_key),
						  .redelivered = method->redelivered };
		letter_copy_name(peer->arrival.key, method->routing_key);
		letter_copy_name(peer->arrival.consumer, method->consumer_tag);
		if (method->id == WH_BASIC_GET_OK)
			on_answer(peer, method);
		break;
	case WH_BASIC_ACK:
	case WH_BASIC_NACK:
		on_confirm(peer, method);
		break;
	case WH_CHANNEL_CLOSE:
		EXPECT(peer->reckless, "client %u's channel was closed: %.*s", peer->client->number,
		       WH_BYTES_ARGS(method->reply_text));
		if (peer->client->state == CLIENT_OPEN)
			peer_send(peer, METHOD_OF(WH_CHANNEL_CLOSE_OK));
		peer->closed_with = method->reply_code;
		peer->awaited = 0;
		break;
	default:
		on_answer(peer, method);
	}
}

void peer_on_content(struct peer *peer, uint8_t type, struct wh_bytes payload)
{
	struct receipt *arrival = &peer->arrival;

	EXPECT_OF(peer,
		  peer->arriving != WH_NO_METHOD &&
			  type == (arrival->id == 0 ? WH_FRAME_HEADER : WH_FRAME_BODY),
		  "a frame came out of turn");
	if (type == WH_FRAME_HEADER) {
		EXPECT_OF(peer, payload.size >= WH_CONTENT_HEAD_BYTES, "a header is too short");
		letter_read_properties(arrival, wh_bytes_from(payload, WH_CONTENT_HEAD_BYTES));
		TRACE("client %u gets letter %lx", peer->client->number, arrival->id);
		EXPECT_OF(peer, wh_load_be64(payload.data + 4) == letter_body(arrival->id).size,
			  "the size of a body has changed");
		peer->body_received = 0;
	} else {
		struct wh_bytes rest = wh_bytes_from(letter_body(arrival->id), peer->body_received);

		EXPECT_OF(peer, wh_bytes_start_with(rest, payload), "a body has changed");
		peer->body_received += payload.size;
	}
	if (peer->body_received < letter_body(arrival->id).size)
		return;
	if (peer->arriving == WH_BASIC_RETURN) {
		ids_add(&peer->returned, arrival->id);
	} else if (peer->listener != NULL) {
		peer->listener->received(peer->context, arrival);
		if (peer->arriving == WH_BASIC_GET_OK)
			peer->listener->answered(peer->context, &peer->answer);
	} else {
		EXPECT_OF(peer, peer->received - peer->taken < LETTERS_MAX, "the inbox is full");
		peer->inbox[peer->received++ % LETTERS_MAX] = *arrival;
	}
	peer->arriving = WH_NO_METHOD;
}
