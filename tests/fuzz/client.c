#include "tests/fuzz/client.h"

#include <stdlib.h>

#include "dataplane/amqp/properties.h"
#include "dataplane/amqp/table.h"
#include "tests/fuzz/broker.h"

#define WINDOW_BYTES (256 * WH_KIB)
#define PIECES_MAX 64 /* of one write */

struct client clients[CLIENTS_MAX];
bool bodies_are_known;

/* A callback with nothing to do calls this all the same, for its check. */
static struct client *client_of(struct wh_transport *transport)
{
	struct client *client = WH_CONTAINER_OF(transport, struct client, transport);

	REQUIRE(client->handler != NULL, "a stream is used after its end");
	return client;
}

static void check_method(struct client *client, uint16_t channel, struct wh_bytes payload)
{
	struct wh_method method;
	const char *problem = wh_method_decode(payload, &method);

	REQUIRE(problem == NULL, "the broker sent the method %#x: %s", method.id, problem);
	trace("client %d, channel %u: %s %.*s", (int)(client - clients), channel,
	      wh_method_name(method.id), WH_BYTES_ARGS(method.reply_text));

	bool is_delivery = method.id == WH_BASIC_DELIVER || method.id == WH_BASIC_GET_OK;

	if (channel < CHANNELS_FOLLOWED && method.id == WH_CHANNEL_OPEN_OK)
		client->last_tags[channel] = 0;
	if (channel < CHANNELS_FOLLOWED && is_delivery) {
		client->last_tags[channel]++;
		REQUIRE(method.delivery_tag == client->last_tags[channel], "a tag is out of turn");
	}
	client->messages += is_delivery;
	if (is_delivery || method.id == WH_BASIC_RETURN) {
		client->expected = WH_FRAME_HEADER;
		client->content_channel = channel;
	}
}

static void check_content(struct client *client, struct wh_bytes payload)
{
	struct wh_reader reader = wh_reader_of(payload);
	struct wh_properties properties;

	if (client->expected == WH_FRAME_HEADER) {
		REQUIRE(wh_read_number(&reader, 4) == WH_CLASS_BASIC << 16, "content of no class");
		client->body_bytes = wh_read_number(&reader, 8);
		client->body_bytes_seen = 0;
		REQUIRE(wh_properties_read(reader.left, &properties), "malformed properties");
	} else {
		REQUIRE(!bodies_are_known ||
				wh_bytes_equal(payload,
					       pattern(client->body_bytes + client->body_bytes_seen,
						       payload.size)),
			"a body has changed");
		client->body_bytes_seen += payload.size;
		REQUIRE(client->body_bytes_seen <= client->body_bytes, "a body is too long");
	}
	client->expected =
		client->body_bytes_seen < client->body_bytes ? WH_FRAME_BODY : WH_FRAME_METHOD;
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
	/* A content header cannot be split, so it goes out whole whatever was agreed. */
	size_t limit = head.type == WH_FRAME_HEADER ? sizeof(bytes) : client->frame_max;

	REQUIRE((size_t)head.size + WH_FRAME_OVERHEAD <= limit, "a frame of %u bytes", head.size);
	read_exactly(out, bytes, head.size + 1);
	REQUIRE(bytes[head.size] == WH_FRAME_END, "a frame has no end");
	if (head.type == WH_FRAME_HEARTBEAT)
		return;
	REQUIRE(head.type == client->expected &&
			(head.type == WH_FRAME_METHOD || head.channel == client->content_channel),
		"a frame of type %u is out of turn", head.type);
	if (head.type == WH_FRAME_METHOD)
		check_method(client, head.channel, wh_bytes_of(bytes, head.size));
	else
		check_content(client, wh_bytes_of(bytes, head.size));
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

	/* The queue is emptied in the client's turn: that may call back into the broker. */
	client->handler = NULL;
}

static struct wh_transport_stats on_measure(struct wh_transport *transport)
{
	client_of(transport);
	return (struct wh_transport_stats){ 0 };
}

bool clients_turn(void)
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

void client_dial(struct client *client)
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
		.expected = WH_FRAME_METHOD,
	};
	wh_sendq_init(&client->transport.out, broker_heap(number));
	if (!client->handler->opened(client->handler->context, &client->transport))
		client->handler = NULL;
}

void client_connect(struct client *client, uint32_t frame_max, uint16_t heartbeat_s)
{
	uint8_t table[128];
	struct wh_writer properties = wh_writer_of(table, sizeof(table));
	uint8_t *capabilities = wh_write_table_begin(wh_entry(&properties, "capabilities"));

	wh_write_boolean(wh_entry(&properties, "consumer_cancel_notify"), true);
	wh_write_boolean(wh_entry(&properties, "connection.blocked"), true);
	wh_write_sized_end(&properties, capabilities);
	if (client->handler != NULL)
		return;
	client_dial(client);
	client->frame_max = frame_max;
	client_send(client, wh_bytes_of(WH_PROTOCOL_HEADER, WH_PROTOCOL_HEADER_BYTES));
	client_send_method(client, 0,
			   (struct wh_method){ WH_CONNECTION_START_OK,
					       .properties = wh_written(&properties),
					       .mechanism = wh_text("PLAIN"),
					       .secret = wh_bytes_of("\0guest\0guest", 12) });
	client_send_method(client, 0,
			   (struct wh_method){ WH_CONNECTION_TUNE_OK, .frame_max = frame_max,
					       .heartbeat = heartbeat_s });
	client_send_method(client, 0,
			   (struct wh_method){ WH_CONNECTION_OPEN, .virtual_host = wh_text("/") });
	client_send_method(client, 1, (struct wh_method){ WH_CHANNEL_OPEN });
}

bool client_has_room(const struct client *client)
{
	return client->transport.held_bytes <= WINDOW_BYTES && !client->transport.refuses_input;
}

/* A transport would keep back what the broker has no room for. This client has no more to say. */
static bool may_send(struct client *client)
{
	if (!client_has_room(client))
		broker_settle();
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

static uint8_t outgoing[2 * PATTERN_BYTES_MAX];

static void write_frame(struct wh_writer *writer, uint8_t type, uint16_t channel,
			struct wh_bytes payload)
{
	wh_write_number(writer, type, 1);
	wh_write_number(writer, channel, 2);
	wh_write_longstr(writer, payload);
	wh_write_number(writer, WH_FRAME_END, 1);
}

void client_send_frame(struct client *client, uint8_t type, uint16_t channel,
		       struct wh_bytes payload)
{
	struct wh_writer writer = wh_writer_of(outgoing, sizeof(outgoing));

	write_frame(&writer, type, channel, payload);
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
	size_t room = WH_MAX(client->frame_max, WH_FRAME_MAX_LOWEST) - WH_FRAME_OVERHEAD;

	method.id = WH_BASIC_PUBLISH;
	wh_method_encode(&writer, channel, &method);
	writer.at = wh_frame_write_content_header(writer.at, channel, body_bytes, properties);
	for (size_t at = 0; at < body_bytes; at += room)
		write_frame(&writer, WH_FRAME_BODY, channel,
			    pattern(body_bytes + at, WH_MIN(room, body_bytes - at)));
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
