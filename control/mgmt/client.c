#include "control/mgmt/client.h"

#include <stdio.h>
#include <stdlib.h>

#include "control/mgmt/account.h"
#include "control/mgmt/pump.h"
#include "dataplane/amqp/frame.h"

#define CHANNEL 1
#define PATIENCE_S 30
#define BLOCKED_PATIENCE_S 2

/* Every frame_max allows this. */
#define BODY_FRAME_BYTES (WH_FRAME_MAX_LOWEST - WH_FRAME_OVERHEAD)

/* The bytes from `start` on are still wanted. Owner: its client. */
struct buffer {
	struct wh_buffer bytes;
	size_t start;
};

struct wh_client {
	struct wh_desk *desk;
	struct wh_desk_link link;
	struct buffer input, output, content;
	uint32_t frame_max;
	bool is_broken, has_channel, is_blocked;
	bool bears_blocking;     /* it waits a little for confirms, instead of giving up at once */
	struct wh_error failure; /* that broke it */
	char block_reason[sizeof(WH_CLIENT_BLOCKED) + WH_SHORTSTR_MAX];
};

static bool give_up(struct wh_client *client, const char *reason, struct wh_error *error)
{
	if (!client->is_broken)
		client->failure = wh_error_of(WH_RESOURCE_ERROR, WH_NO_METHOD, "%s", reason);
	client->is_broken = true;
	*error = client->failure;
	return false;
}

/* A writer for so many bytes more, which fails if there is no memory for them. */
static struct wh_writer room_in(struct buffer *buffer, size_t bytes)
{
	if (buffer->start > 0)
		wh_buffer_drop(&buffer->bytes, buffer->start);
	buffer->start = 0;
	if (!wh_buffer_reserve(&buffer->bytes, bytes))
		return (struct wh_writer){ .failed = true };
	return wh_writer_of(buffer->bytes.data + buffer->bytes.size, bytes);
}

static void commit(struct wh_client *client, struct buffer *buffer, const struct wh_writer *writer)
{
	struct wh_error error;

	if (writer->failed)
		give_up(client,
			buffer->bytes.failed ? WH_NO_ROOM : "the request does not fit in AMQP",
			&error);
	else
		buffer->bytes.size += wh_written(writer).size;
}

static struct wh_bytes contents(const struct buffer *buffer)
{
	return wh_bytes_from(wh_buffer_bytes(&buffer->bytes), buffer->start);
}

static void queue_method(struct wh_client *client, uint16_t channel, const struct wh_method *method)
{
	struct wh_writer writer =
		room_in(&client->output, WH_PLAIN_METHOD_FRAME_MAX + method->arguments.size +
						 method->properties.size + method->secret.size);

	wh_method_encode(&writer, channel, method);
	commit(client, &client->output, &writer);
}

static void queue_frame(struct wh_writer *writer, enum wh_frame_type type, struct wh_bytes head,
			struct wh_bytes rest)
{
	wh_write_number(writer, type, 1);
	wh_write_number(writer, CHANNEL, 2);
	wh_write_number(writer, head.size + rest.size, 4);
	wh_write_bytes(writer, head);
	wh_write_bytes(writer, rest);
	wh_write_number(writer, WH_FRAME_END, 1);
}

static void queue_content(struct wh_client *client, struct wh_bytes properties,
			  struct wh_bytes body)
{
	uint8_t head[WH_CONTENT_HEAD_BYTES];
	struct wh_writer writer = room_in(
		&client->output, sizeof(head) + properties.size + body.size +
					 (body.size / BODY_FRAME_BYTES + 2) * WH_FRAME_OVERHEAD);

	wh_store_be64(wh_store_be32(head, WH_CLASS_BASIC << 16), body.size);
	queue_frame(&writer, WH_FRAME_HEADER, wh_bytes_of(head, sizeof(head)), properties);
	while (body.size > 0) {
		size_t bytes = WH_MIN(body.size, BODY_FRAME_BYTES);

		queue_frame(&writer, WH_FRAME_BODY, wh_bytes_of(body.data, bytes), wh_text(""));
		body = wh_bytes_from(body, bytes);
	}
	commit(client, &client->output, &writer);
}

static bool disk_fails(struct wh_desk *desk)
{
	json_t *status = wh_desk_status(desk);
	bool fails = json_is_true(json_object_get(status, "disk_failing"));

	json_decref(status);
	return fails;
}

/* Waits until some output has been sent or some input received. */
static bool send_or_receive(struct wh_client *client, struct wh_error *error)
{
	struct wh_bytes output = contents(&client->output);
	struct wh_writer input = room_in(&client->input, WH_DIRECT_BYTES);
	enum wh_link_news news = client->is_broken || input.failed ? WH_LINK_ENDED : WH_LINK_SILENT;

	for (unsigned seconds = 0; news == WH_LINK_SILENT; seconds++) {
		if (client->is_blocked && seconds == BLOCKED_PATIENCE_S)
			return give_up(client, client->block_reason, error);
		if (seconds == PATIENCE_S)
			return give_up(client,
				       "the broker does not answer; this may yet take effect",
				       error);
		if (seconds > 0 && disk_fails(client->desk))
			return give_up(
				client,
				"the disk is failing or does not answer; this may yet take effect",
				error);
		news = wh_desk_link_move(client->desk, &client->link, &output, &input);
	}
	if (news == WH_LINK_ENDED)
		return give_up(client, "the broker is stopping, or has no room for this", error);
	client->output.start = client->output.bytes.size - output.size;
	commit(client, &client->input, &input);
	return true;
}

/* The payload is valid until the next one is read. The broker's frames need no checking. */
static bool read_frame(struct wh_client *client, uint8_t *type, struct wh_bytes *payload,
		       struct wh_error *error)
{
	for (;;) {
		struct wh_bytes input = contents(&client->input);
		struct wh_frame_head head = input.size >= WH_FRAME_OVERHEAD
						    ? wh_frame_read_head(input.data)
						    : (struct wh_frame_head){ 0 };

		if (head.type != 0 && input.size - WH_FRAME_OVERHEAD >= head.size) {
			*type = head.type;
			*payload = wh_bytes_of(input.data + WH_FRAME_HEAD_BYTES, head.size);
			client->input.start += head.size + WH_FRAME_OVERHEAD;
			return true;
		}
		if (!send_or_receive(client, error))
			return false;
	}
}

static bool on_close(struct wh_client *client, const struct wh_method *close,
		     struct wh_error *error)
{
	*error = (struct wh_error){ close->failed_method, close->reply_code,
				    (uint8_t)close->reply_text.size };
	wh_copy((uint8_t *)error->text, close->reply_text);
	client->has_channel = false;
	if (close->id == WH_CHANNEL_CLOSE) {
		queue_method(client, CHANNEL, &(struct wh_method){ WH_CHANNEL_CLOSE_OK });
	} else {
		client->is_broken = true;
		client->failure = *error;
	}
	return false;
}

/* Reads up to a method with an id from `first` to `last`. */
static bool await(struct wh_client *client, uint32_t first, uint32_t last, struct wh_method *method,
		  struct wh_error *error)
{
	struct wh_bytes payload;
	uint8_t type;

	while (read_frame(client, &type, &payload, error)) {
		if (type != WH_FRAME_METHOD || wh_method_decode(payload, method) != NULL)
			continue;
		if (method->id >= first && method->id <= last)
			return true;
		if (method->id == WH_CHANNEL_CLOSE || method->id == WH_CONNECTION_CLOSE)
			return on_close(client, method, error);
		if (method->id == WH_CONNECTION_TUNE)
			client->frame_max = method->frame_max;
		if (method->id == WH_CONNECTION_BLOCKED || method->id == WH_CONNECTION_UNBLOCKED)
			client->is_blocked = method->id == WH_CONNECTION_BLOCKED;
		if (method->id == WH_CONNECTION_BLOCKED)
			snprintf(client->block_reason, sizeof(client->block_reason),
				 WH_CLIENT_BLOCKED "%.*s", WH_BYTES_ARGS(method->reply_text));
		if (client->is_blocked && !client->bears_blocking)
			return give_up(client, client->block_reason, error);
	}
	return false;
}

static void queue_on_channel(struct wh_client *client, const struct wh_method *method)
{
	if (!client->has_channel) {
		queue_method(client, CHANNEL, &(struct wh_method){ WH_CHANNEL_OPEN });
		queue_method(client, CHANNEL,
			     &(struct wh_method){ WH_CONFIRM_SELECT, .no_wait = true });
	}
	client->has_channel = true;
	queue_method(client, CHANNEL, method);
}

static void queue_handshake(struct wh_client *client, const char *user, struct wh_bytes vhost)
{
	uint8_t table[128], plain[WH_SHORTSTR_MAX + 2];
	struct wh_writer properties = wh_writer_of(table, sizeof(table));
	struct wh_writer secret = wh_writer_of(plain, sizeof(plain));
	struct wh_writer header = room_in(&client->output, WH_PROTOCOL_HEADER_BYTES);
	uint8_t *capabilities = wh_write_table_begin(wh_entry(&properties, "capabilities"));

	wh_write_boolean(wh_entry(&properties, "connection.blocked"), true);
	wh_write_boolean(wh_entry(&properties, "authentication_failure_close"), true);
	wh_write_sized_end(&properties, capabilities);
	wh_write_number(&secret, 0, 1);
	wh_write_bytes(&secret, wh_text(user != NULL ? user : ""));
	wh_write_number(&secret, 0, 1);
	wh_write_bytes(&header, wh_bytes_of(WH_PROTOCOL_HEADER, WH_PROTOCOL_HEADER_BYTES));
	/* The empty name would stand for every permission. */
	header.failed |= secret.failed || (user != NULL && *user == '\0');
	commit(client, &client->output, &header);
	queue_method(client, 0,
		     &(struct wh_method){
			     WH_CONNECTION_START_OK, .properties = wh_written(&properties),
			     .mechanism = wh_text("PLAIN"), .secret = wh_written(&secret) });
	queue_method(client, 0, &(struct wh_method){ WH_CONNECTION_TUNE_OK });
	queue_method(client, 0, &(struct wh_method){ WH_CONNECTION_OPEN, .virtual_host = vhost });
}

struct wh_client *wh_client_open(struct wh_desk *desk, const char *user, struct wh_bytes vhost,
				 struct wh_error *error)
{
	struct wh_client *client = calloc(1, sizeof(*client));
	struct wh_method reply;

	if (client == NULL) {
		*error = wh_error_of(WH_RESOURCE_ERROR, WH_NO_METHOD, "out of memory");
		return NULL;
	}
	client->desk = desk;
	wh_desk_link_open(desk, &client->link);
	queue_handshake(client, user, vhost);
	if (await(client, WH_CONNECTION_OPEN_OK, WH_CONNECTION_OPEN_OK, &reply, error))
		return client;
	client->is_broken = true;
	wh_client_close(client);
	return NULL;
}

void wh_client_close(struct wh_client *client)
{
	struct wh_method reply;
	struct wh_error error;

	if (client == NULL)
		return;
	queue_method(client, 0, &(struct wh_method){ WH_CONNECTION_CLOSE });
	while (!client->is_broken &&
	       !await(client, WH_CONNECTION_CLOSE_OK, WH_CONNECTION_CLOSE_OK, &reply, &error))
		;
	wh_desk_link_close(client->desk, &client->link);
	wh_buffer_free(&client->input.bytes);
	wh_buffer_free(&client->output.bytes);
	wh_buffer_free(&client->content.bytes);
	free(client);
}

bool wh_client_call(struct wh_client *client, const struct wh_method *method,
		    struct wh_method *reply, struct wh_error *error)
{
	/* Each -ok follows its method in the numbering, but for one. */
	uint32_t ok = method->id == WH_EXCHANGE_UNBIND ? WH_EXCHANGE_UNBIND_OK : method->id + 1;
	struct wh_method unwanted;

	queue_on_channel(client, method);
	if (method->id != WH_BASIC_ACK && method->id != WH_BASIC_NACK &&
	    method->id != WH_BASIC_REJECT)
		return await(client, ok, ok, reply != NULL ? reply : &unwanted, error);
	while (contents(&client->output).size > 0) {
		if (!send_or_receive(client, error))
			return false;
	}
	return true;
}

size_t wh_client_properties_bytes_max(const struct wh_client *client)
{
	/* The broker takes frame_max for the size of the payload. */
	return client->frame_max - WH_CONTENT_HEAD_BYTES;
}

void wh_client_send(struct wh_client *client, const struct wh_client_message *message)
{
	struct wh_method method = message->method;

	method.id = WH_BASIC_PUBLISH;
	method.mandatory = true;
	queue_on_channel(client, &method);
	queue_content(client, message->properties, message->body);
}

bool wh_client_await_confirm(struct wh_client *client, struct wh_method *answer,
			     struct wh_error *error)
{
	client->bears_blocking = true;
	return await(client, WH_BASIC_RETURN, WH_BASIC_NACK, answer, error);
}

bool wh_client_publish(struct wh_client *client, const struct wh_client_message *message,
		       bool *was_routed, struct wh_error *error)
{
	struct wh_method method;

	*was_routed = true;
	wh_client_send(client, message);
	while (await(client, WH_BASIC_RETURN, WH_BASIC_NACK, &method, error)) {
		*was_routed &= method.id != WH_BASIC_RETURN;
		if (method.id == WH_BASIC_ACK)
			return true;
		if (method.id == WH_BASIC_NACK) {
			*error =
				wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH, "a queue is full");
			break;
		}
	}
	return false;
}

static void keep(struct wh_client *client, struct wh_bytes bytes)
{
	struct wh_writer writer = room_in(&client->content, bytes.size + 1);

	wh_write_bytes(&writer, bytes);
	commit(client, &client->content, &writer);
}

void wh_client_ask(struct wh_client *client, struct wh_bytes queue, size_t count)
{
	while (count-- > 0)
		queue_on_channel(client, &(struct wh_method){ WH_BASIC_GET, .queue = queue });
}

bool wh_client_get(struct wh_client *client, struct wh_bytes queue,
		   struct wh_client_message *message, struct wh_error *error)
{
	wh_client_ask(client, queue, 1);
	return wh_client_take(client, message, error);
}

bool wh_client_take(struct wh_client *client, struct wh_client_message *message,
		    struct wh_error *error)
{
	struct wh_method *got = &message->method;
	struct wh_bytes payload;
	uint8_t type;

	message->properties = message->body = wh_text("");
	if (!await(client, WH_BASIC_GET_OK, WH_BASIC_GET_EMPTY, got, error))
		return false;
	if (got->id == WH_BASIC_GET_EMPTY)
		return true;
	client->content.bytes.size = 0;
	keep(client, got->exchange);
	keep(client, got->routing_key);
	if (!read_frame(client, &type, &payload, error))
		return false;
	message->body.size = wh_load_be64(payload.data + 4);
	message->properties.size = payload.size - WH_CONTENT_HEAD_BYTES;
	keep(client, wh_bytes_from(payload, WH_CONTENT_HEAD_BYTES));
	for (size_t left = message->body.size; left > 0; left -= payload.size) {
		if (!read_frame(client, &type, &payload, error))
			return false;
		keep(client, payload);
	}
	if (client->is_broken)
		return give_up(client, "", error);

	struct wh_reader kept = wh_reader_of(contents(&client->content));

	got->exchange = wh_read_bytes(&kept, got->exchange.size);
	got->routing_key = wh_read_bytes(&kept, got->routing_key.size);
	message->properties = wh_read_bytes(&kept, message->properties.size);
	message->body = kept.left;
	return true;
}
