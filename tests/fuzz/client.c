/* Sends client input to the fuzzed broker, and checks its output. */
#include "tests/fuzz/client.h"

#include <stdlib.h>

#include "dataplane/amqp/properties.h"
#include "tests/fuzz/broker.h"

#define WINDOW_BYTES (256 * WH_KIB)
#define PIECES_MAX 64 /* of one write */

struct client clients[CLIENTS_MAX];
bool bodies_are_known;

static uint8_t outgoing[2 * PATTERN_BYTES_MAX];

/* Callbacks with nothing else to do call this too, for its check. */
static struct client *client_of(struct wh_transport *transport)
{
	struct client *client = WH_CONTAINER_OF(transport, struct client, transport);

	REQUIRE(client->handler != NULL, "a transport is used after its end");
	return client;
}

static void check_method(struct client *client, uint16_t channel, const struct wh_method *method)
{
	bool is_delivery = method->id == WH_BASIC_DELIVER || method->id == WH_BASIC_GET_OK;

	trace("client %d, channel %u: %s %.*s", (int)(client - clients), channel,
	      wh_method_name(method->id), WH_BYTES_ARGS(method->reply_text));
	if (channel < CHANNELS_FOLLOWED && method->id == WH_CHANNEL_OPEN_OK)
		client->last_tags[channel] = 0;
	if (channel < CHANNELS_FOLLOWED && is_delivery) {
		client->last_tags[channel]++;
		REQUIRE(method->delivery_tag == client->last_tags[channel],
			"a tag is out of order");
	}
	client->messages += is_delivery;
}

static void check_frame(struct client *client, struct wh_bytes bytes)
{
	struct wh_properties properties;
	struct wh_amqp_frame frame;

	wh_amqp_read_frame(&client->decoder, &bytes, &frame);
	REQUIRE(frame.problem == NULL, "the broker sent a bad frame of type %u, method %#x: %s",
		frame.head.type, frame.method.id, frame.problem);
	if (frame.head.type == WH_FRAME_METHOD)
		check_method(client, frame.head.channel, &frame.method);
	if (frame.head.type == WH_FRAME_HEADER)
		REQUIRE(wh_properties_read(frame.content, &properties), "malformed properties");
	if (frame.head.type == WH_FRAME_BODY && bodies_are_known)
		REQUIRE(wh_bytes_equal(frame.content,
				       pattern(client->decoder.body_bytes + frame.body_offset,
					       frame.content.size)),
			"a body has changed");
}

static void read_exactly(struct wh_sendq *out, uint8_t *to, size_t bytes)
{
	REQUIRE(bytes <= wh_sendq_bytes(out), "the broker sent a part of a frame");
	while (bytes > 0) {
		struct wh_bytes piece = wh_sendq_peek(out, 0);

		piece.size = WH_MIN(piece.size, bytes);
		to = wh_copy(to, piece);
		bytes -= piece.size;
		wh_sendq_drop(out, piece.size);
	}
}

static void read_frame(struct client *client)
{
	static uint8_t bytes[2 * WH_FRAME_MAX_HIGHEST];
	struct wh_sendq *out = &client->transport.out;

	read_exactly(out, bytes, WH_FRAME_HEAD_BYTES);
	if (out->front == WH_FRAME_HEAD_BYTES && bytes[0] == WH_PROTOCOL_HEADER[0]) {
		read_exactly(out, bytes, WH_PROTOCOL_HEADER_BYTES - WH_FRAME_HEAD_BYTES);
		return;
	}

	struct wh_frame_head head = wh_frame_read_head(bytes);
	/* A content header cannot be split, so the broker sends it whole, whatever frame_max is. */
	size_t limit = head.type == WH_FRAME_HEADER ? sizeof(bytes) : client->frame_max;

	REQUIRE((size_t)head.size + WH_FRAME_OVERHEAD <= limit, "a frame of %u bytes", head.size);
	read_exactly(out, bytes + WH_FRAME_HEAD_BYTES, head.size + 1);
	check_frame(client, wh_bytes_of(bytes, head.size + WH_FRAME_OVERHEAD));
}

static void read_all(struct client *client)
{
	while (wh_sendq_bytes(&client->transport.out) > 0)
		read_frame(client);
}

static void on_wake(struct wh_transport *transport)
{
	client_of(transport);
}

static void on_end(struct wh_transport *transport)
{
	struct client *client = client_of(transport);

	/* The send queue is emptied later, in clients_poll: that may call back into the broker. */
	client->handler = NULL;
}

static struct wh_transport_stats on_measure(struct wh_transport *transport)
{
	client_of(transport);
	return (struct wh_transport_stats){ 0 };
}

bool clients_poll(void)
{
	bool worked = false;

	for (struct client *client = clients; client < clients + CLIENTS_MAX; client++) {
		if (wh_sendq_bytes(&client->transport.out) == 0 ||
		    (client->stalled && !client->broken && client->handler != NULL))
			continue;
		read_all(client);
		if (client->handler != NULL && client->transport.wants_sent)
			client->handler->sent(client->transport.owner);
		worked = true;
	}
	return worked;
}

void client_open_transport(struct client *client)
{
	static const struct wh_transport_ops ops = { .flush = on_wake,
						     .resume = on_wake,
						     .close = on_end,
						     .abort = on_end,
						     .measure = on_measure };
	unsigned number = (unsigned)(client - clients);

	if (client->handler != NULL)
		return;
	read_all(client);
	*client = (struct client){
		.transport = { .ops = &ops,
			       .peer = { { 10, 0, 0, 2 }, (uint16_t)(1000 + number) },
			       .local = { { 10, 0, 0, 1 }, WH_AMQP_PORT } },
		.handler = broker_handler(number),
		.frame_max = WH_FRAME_MAX_HIGHEST,
	};
	wh_sendq_init(&client->transport.out, broker_heap(number));
	if (!client->handler->opened(client->handler->context, &client->transport))
		client->handler = NULL;
}

void client_connect(struct client *client, uint32_t frame_max, uint16_t heartbeat_s)
{
	struct wh_writer writer = wh_writer_of(outgoing, sizeof(outgoing));
	struct wh_amqp_login login = { "guest",
				       "guest",
				       wh_text("/"),
				       .frame_max = frame_max,
				       .heartbeat_s = heartbeat_s,
				       .capabilities = { "consumer_cancel_notify",
							 "connection.blocked" } };

	if (client->handler != NULL)
		return;
	client_open_transport(client);
	client->frame_max = frame_max;
	wh_amqp_write_handshake(&writer, &login);
	client_send(client, wh_written(&writer));
	client_send_method(client, 1, (struct wh_method){ WH_CHANNEL_OPEN });
}

bool client_has_room(const struct client *client)
{
	return client->transport.held_bytes <= WINDOW_BYTES && !client->transport.refuses_input;
}

/* A real transport would buffer what the broker has no room for. This client resets instead. */
static bool may_send(struct client *client)
{
	if (!client_has_room(client))
		broker_run_until_idle();
	if (!client_has_room(client))
		client_end(client, WH_TRANSPORT_BROKEN);
	return client->handler != NULL && !client->finished && !client->broken;
}

void client_send(struct client *client, struct wh_bytes bytes)
{
	for (unsigned count = 0; bytes.size > 0 && may_send(client); count++) {
		bool cut = client->piece_bytes > 0 && count < PIECES_MAX;
		size_t size = cut ? WH_MIN(client->piece_bytes, bytes.size) : bytes.size;
		uint8_t *copy = exact_copy(wh_bytes_of(bytes.data, size));

		client->handler->received(client->transport.owner, wh_bytes_of(copy, size));
		free(copy);
		bytes = wh_bytes_from(bytes, size);
	}
}

void client_send_frame(struct client *client, uint8_t type, uint16_t channel,
		       struct wh_bytes payload)
{
	struct wh_writer writer = wh_writer_of(outgoing, sizeof(outgoing));

	wh_amqp_write_frame(&writer, type, channel, payload);
	client_send(client, wh_written(&writer));
}

void client_send_method(struct client *client, uint16_t channel, struct wh_method method)
{
	struct wh_writer writer = wh_writer_of(outgoing, sizeof(outgoing));

	wh_method_encode(&writer, channel, &method);
	client_send(client, wh_written(&writer));
}

void client_publish(struct client *client, uint16_t channel, struct wh_method method,
		    struct wh_bytes properties, size_t body_bytes)
{
	struct wh_writer writer = wh_writer_of(outgoing, sizeof(outgoing));

	method.id = WH_BASIC_PUBLISH;
	wh_method_encode(&writer, channel, &method);
	wh_amqp_write_content(&writer, channel, properties, pattern(body_bytes, body_bytes),
			      WH_MAX(client->frame_max, WH_FRAME_MAX_LOWEST));
	client_send(client, wh_written(&writer));
}

void client_end(struct client *client, enum wh_transport_end how)
{
	bool *already = how == WH_TRANSPORT_BROKEN ? &client->broken : &client->finished;

	if (client->handler == NULL || client->broken || *already)
		return;
	*already = true;
	client->handler->ended(client->transport.owner, how);
}

void clients_reset(void)
{
	for (struct client *client = clients; client < clients + CLIENTS_MAX; client++)
		client_end(client, WH_TRANSPORT_BROKEN);
}

void clients_forget(void)
{
	memset(clients, 0, sizeof(clients));
}
