#include "control/mgmt/shovel/link.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <time.h>

#include "control/meta/shovel.h"

#define FRAME_BYTES_MAX ((size_t)WH_FRAME_MAX_HIGHEST + WH_FRAME_OVERHEAD)
#define INPUT_BYTES (FRAME_BYTES_MAX + 2 * WH_DIRECT_BYTES)
#define WAIT_MS 250
#define CLOSE_TIMEOUT_MS 2000

int64_t wh_link_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool wh_link_fail(struct wh_link *link, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!wh_link_has_failed(link))
		vsnprintf(link->failure, sizeof(link->failure), format, arguments);
	va_end(arguments);
	return false;
}

static bool break_off(struct wh_link *link, const char *reason)
{
	link->is_broken = true;
	return wh_link_fail(link, "%s", reason);
}

void wh_link_send(struct wh_link *link, struct wh_method method)
{
	size_t bytes = (size_t)2 * WH_PLAIN_METHOD_FRAME_MAX + method.arguments.size;
	bool is_for_connection = method.id >> 16 == WH_CONNECTION_START >> 16;

	if (!wh_buffer_reserve(&link->output, bytes))
		return;

	struct wh_writer writer = wh_writer_of(link->output.data + link->output.size, bytes);

	wh_method_encode(&writer, is_for_connection ? 0 : WH_LINK_CHANNEL, &method);
	link->output.size += wh_written(&writer).size;
}

static bool has_room(const struct wh_link *link)
{
	return link->input.size - link->read_bytes + WH_DIRECT_BYTES <= INPUT_BYTES;
}

static void keep_alive(struct wh_link *link, int64_t now_ms)
{
	static const uint8_t heartbeat[] = { WH_FRAME_HEARTBEAT, 0, 0, 0, 0, 0, 0, WH_FRAME_END };

	/* A peer that is not being read cannot be heard. */
	if (!has_room(link))
		link->received_ms = now_ms;
	if (link->heartbeat_ms == 0)
		return;
	if (now_ms - link->received_ms > 2 * link->heartbeat_ms)
		break_off(link, "the peer has missed its heartbeats");
	if (link->output.size == 0 && now_ms - link->sent_ms > link->heartbeat_ms / 4)
		wh_buffer_add(&link->output, wh_bytes_of(heartbeat, sizeof(heartbeat)));
}

static void move_bytes(struct wh_link *link, struct wh_bytes *output, struct wh_writer *input)
{
	if (link->is_direct) {
		if (!wh_mgmt_direct_try(link->context->rpc, &link->direct, output, input))
			break_off(link, "this broker closed the connection");
	} else if ((input != NULL && !wh_socket_receive(&link->socket, input)) ||
		   !wh_socket_send(&link->socket, output)) {
		break_off(link, link->socket.error);
	}
}

bool wh_link_transfer(struct wh_link *link)
{
	if (link->output.failed)
		break_off(link, WH_NO_ROOM);
	if (link->context == NULL || link->is_broken)
		return false;
	if (link->read_bytes > 0)
		wh_buffer_drop(&link->input, link->read_bytes);
	link->read_bytes = 0;

	struct wh_bytes output = wh_buffer_bytes(&link->output);
	struct wh_writer input =
		wh_writer_of(link->input.data + link->input.size, INPUT_BYTES - link->input.size);
	int64_t now_ms = wh_link_now_ms();

	move_bytes(link, &output, has_room(link) ? &input : NULL);

	size_t sent = link->output.size - output.size, received = wh_written(&input).size;

	if (sent > 0) {
		wh_buffer_drop(&link->output, sent);
		link->sent_ms = now_ms;
	}
	if (received > 0)
		link->received_ms = now_ms;
	link->input.size += received;
	keep_alive(link, now_ms);
	return sent + received > 0;
}

static void on_close(struct wh_link *link, const struct wh_method *close)
{
	wh_link_send(link, (struct wh_method){ close->id + 1 });
	wh_link_fail(link, "%.*s", WH_BYTES_ARGS(close->reply_text));
	link->reply_code = close->reply_code;
	link->has_channel = false;
	if (close->id == WH_CONNECTION_CLOSE) {
		wh_link_transfer(link);
		link->is_broken = true;
	}
}

bool wh_link_read(struct wh_link *link)
{
	struct wh_bytes input = wh_bytes_from(wh_buffer_bytes(&link->input), link->read_bytes);
	const struct wh_method *method = &link->frame.method;

	link->previous_decoder = link->decoder;
	if (!wh_amqp_read_frame(&link->decoder, &input, &link->frame))
		return link->frame.head.size > WH_FRAME_MAX_HIGHEST &&
		       break_off(link, "the peer does not speak AMQP 0-9-1 on this port");
	link->read_bytes = link->input.size - input.size;
	if (link->frame.problem != NULL)
		return break_off(link, link->frame.problem);
	if (method->id == WH_CONNECTION_BLOCKED || method->id == WH_CONNECTION_UNBLOCKED)
		link->is_blocked = method->id == WH_CONNECTION_BLOCKED;
	if (method->id != WH_CHANNEL_CLOSE && method->id != WH_CONNECTION_CLOSE)
		return true;
	on_close(link, method);
	return false;
}

void wh_link_unread(struct wh_link *link)
{
	link->read_bytes -= link->frame.head.size + WH_FRAME_OVERHEAD;
	link->decoder = link->previous_decoder;
}

static struct pollfd interest_of(const struct wh_link *link)
{
	if (link == NULL || link->socket.curl == NULL || link->is_broken)
		return (struct pollfd){ -1 };

	bool has_output = link->output.size > 0 || wh_socket_is_congested(&link->socket);
	short events = (short)((has_room(link) ? POLLIN : 0) | (has_output ? POLLOUT : 0));

	return (struct pollfd){ events != 0 ? link->socket.fd : -1, events };
}

void wh_link_wait(const struct wh_link_context *context, const struct wh_link *first,
		  const struct wh_link *second)
{
	struct pollfd fds[] = { { context->wake_fd, POLLIN },
				interest_of(first),
				interest_of(second) };
	eventfd_t wakes;

	if (poll(fds, WH_COUNT_OF(fds), WAIT_MS) > 0 && fds[0].revents != 0)
		eventfd_read(context->wake_fd, &wakes);
}

/* Skips other frames. A link that is closing waits even if the shovel is cancelled. So does one
 * that has begun to consume, since breaking off would requeue its first deliveries. */
static bool await(struct wh_link *link, enum wh_method_id id, bool is_closing)
{
	int64_t deadline_ms = wh_link_now_ms() + (is_closing ? CLOSE_TIMEOUT_MS : link->timeout_ms);
	bool may_cancel = !is_closing && id != WH_BASIC_CONSUME_OK;

	for (;;) {
		while (wh_link_read(link)) {
			if (link->frame.method.id == id)
				return true;
		}
		if (wh_link_has_failed(link))
			return false;
		if (wh_link_now_ms() > deadline_ms || (may_cancel && link->context->is_cancelled))
			return break_off(link, "the peer does not answer");
		if (!wh_link_transfer(link) && !link->is_broken)
			wh_link_wait(link->context, link, NULL);
	}
}

bool wh_link_call(struct wh_link *link, struct wh_method method)
{
	if (link->is_broken)
		return false;
	if (!link->has_channel) {
		link->failure[0] = '\0';
		link->reply_code = 0;
		link->has_channel = true;
		wh_link_send(link, (struct wh_method){ WH_CHANNEL_OPEN });
	}
	wh_link_send(link, method);
	return await(link, method.id + 1, false);
}

static void send_start_ok(struct wh_link *link, const struct wh_uri *uri)
{
	uint8_t table[3 * WH_SHORTSTR_MAX], plain[2 * (WH_SHORTSTR_MAX + 1)];
	struct wh_writer properties = wh_writer_of(table, sizeof(table));
	struct wh_writer secret = wh_writer_of(plain, sizeof(plain));
	char name[sizeof("Shovel ") + WH_SHORTSTR_MAX];
	bool is_external = uri->is_external && !link->is_direct;

	snprintf(name, sizeof(name), "Shovel %s", link->context->name);
	wh_write_string(wh_entry(&properties, "product"), wh_text("wirehare"));
	wh_write_string(wh_entry(&properties, "connection_name"), wh_text(name));
	wh_write_string(wh_entry(&properties, WH_SHOVEL_PROPERTY), wh_text("dynamic"));

	uint8_t *capabilities = wh_write_table_begin(wh_entry(&properties, "capabilities"));

	wh_write_boolean(wh_entry(&properties, "authentication_failure_close"), true);
	wh_write_boolean(wh_entry(&properties, "connection.blocked"), true);
	wh_write_boolean(wh_entry(&properties, "consumer_cancel_notify"), true);
	wh_write_sized_end(&properties, capabilities);
	if (!is_external) {
		wh_write_number(&secret, 0, 1);
		wh_write_bytes(&secret, wh_bytes_of(uri->user, strlen(uri->user) + 1));
		wh_write_bytes(&secret, wh_text(uri->password));
	}
	wh_link_send(link, (struct wh_method){
				   WH_CONNECTION_START_OK, .properties = wh_written(&properties),
				   .mechanism = wh_text(is_external ? "EXTERNAL" : "PLAIN"),
				   .secret = wh_written(&secret), .locale = wh_text("en_US") });
}

static bool shake_hands(struct wh_link *link, const struct wh_uri *uri)
{
	uint16_t heartbeat_s = link->is_direct ? 0 : (uint16_t)uri->heartbeat_s;

	wh_buffer_add(&link->output, wh_bytes_of(WH_PROTOCOL_HEADER, WH_PROTOCOL_HEADER_BYTES));
	if (!await(link, WH_CONNECTION_START, false))
		return false;
	send_start_ok(link, uri);
	if (!await(link, WH_CONNECTION_TUNE, false))
		return false;

	uint32_t offered = link->frame.method.frame_max ?: WH_FRAME_MAX_HIGHEST;

	wh_link_send(link, (struct wh_method){ WH_CONNECTION_TUNE_OK, .channel_max = 1,
					       .frame_max = WH_MIN(offered, WH_FRAME_MAX_HIGHEST),
					       .heartbeat = heartbeat_s });
	wh_link_send(link,
		     (struct wh_method){ WH_CONNECTION_OPEN, .virtual_host = wh_text(uri->vhost) });
	link->heartbeat_ms = heartbeat_s * INT64_C(1000);
	link->is_established = await(link, WH_CONNECTION_OPEN_OK, false);
	return link->is_established;
}

/* A direct connection trusts its user's name, so a password is checked here. */
static bool connect_directly(struct wh_link *link, const struct wh_uri *uri)
{
	struct wh_mgmt_rpc *rpc = link->context->rpc;

	if (uri->password[0] != '\0') {
		struct wh_result login =
			wh_mgmt_rpc_call(rpc, json_pack("{ss ss ss sb}", "command", "authenticate",
							"name", uri->user, "password",
							uri->password, "from_loopback", true));

		wh_result_free(&login);
		if (!wh_result_ok(&login))
			return break_off(link, login.text);
	}
	link->is_direct = true;
	link->direct.wake_fd = &link->context->wake_fd;
	wh_mgmt_direct_open(rpc, &link->direct);
	return true;
}

bool wh_link_open(struct wh_link *link, struct wh_link_context *context, const struct wh_uri *uri)
{
	*link = (struct wh_link){ context, .timeout_ms = uri->timeout_ms };
	if (!wh_buffer_reserve(&link->input, INPUT_BYTES))
		return break_off(link, WH_NO_ROOM);
	if (wh_uri_is_local(uri))
		return connect_directly(link, uri) && shake_hands(link, uri);
	if (!wh_socket_connect(&link->socket, uri, &context->is_cancelled))
		return break_off(link, link->socket.error);
	return shake_hands(link, uri);
}

void wh_link_close(struct wh_link *link)
{
	if (link->context == NULL)
		return;
	if (link->is_established && !link->is_broken) {
		link->failure[0] = '\0';
		/* RabbitMQ may drop a channel's last acks if only the connection is closed. */
		if (link->has_channel) {
			wh_link_send(link, (struct wh_method){ WH_CHANNEL_CLOSE,
							       .reply_code = WH_REPLY_SUCCESS });
			await(link, WH_CHANNEL_CLOSE_OK, true);
		}
		wh_link_send(link, (struct wh_method){ WH_CONNECTION_CLOSE,
						       .reply_code = WH_REPLY_SUCCESS });
		await(link, WH_CONNECTION_CLOSE_OK, true);
	}
	if (link->is_direct)
		wh_mgmt_direct_close(link->context->rpc, &link->direct);
	wh_socket_close(&link->socket);
	wh_buffer_free(&link->input);
	wh_buffer_free(&link->output);
	*link = (struct wh_link){ 0 };
}
