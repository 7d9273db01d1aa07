/* Drives one connection: its handshake, input, heartbeats and ending. */
#include "tests/sim/client.h"

#include "tests/sim/broker.h"
#include "tests/sim/coverage.h"
#include "tests/sim/peer.h"

/* Long enough that retransmissions do not make a healthy client miss two heartbeats. */
#define HEARTBEAT_S 20
#define IDLE_US_MAX (200 * WH_MILLISECOND_US)

void client_init(struct client *client, struct peer *peer)
{
	static unsigned clients;
	bool ends_badly =
		peer != NULL || (run.stage == STAGE_STRESS && chance(run.plan.bad_endings));

	*client = (struct client){ .number = ++clients, .peer = peer };
	client->ending = ends_badly ? 1 + draw(ENDINGS - 1) : CLOSES;
	client->frame_max = PICK(WH_FRAME_MAX_LOWEST, 8200, 20000, WH_FRAME_MAX_HIGHEST);
	/* An RST can be lost, and then only heartbeats tell the broker. */
	client->heartbeat_s = ends_badly || chance(50) ? HEARTBEAT_S : 0;
	client->actions_left = 1 + draw(PICK(30, 300, 3000));
	client->pace_us = PICK(5, 50, 500);
}

static struct wh_writer reserve_output(struct client *client, size_t bytes)
{
	return wh_writer_of(wh_sendq_reserve(&client->transport->out, bytes), bytes);
}

void client_send_frame(struct client *client, enum wh_frame_type type, uint16_t channel,
		       struct wh_bytes payload)
{
	struct wh_writer writer = reserve_output(client, payload.size + WH_FRAME_OVERHEAD);

	wh_amqp_write_frame(&writer, type, channel, payload);
	wh_sendq_commit(&client->transport->out, writer.at);
}

void client_send_content(struct client *client, uint16_t channel, struct wh_bytes properties,
			 struct wh_bytes body)
{
	struct wh_writer writer =
		reserve_output(client, WH_AMQP_CONTENT_BYTES_MAX(properties, body));

	wh_amqp_write_content(&writer, channel, properties, body, client->frame_max);
	wh_sendq_commit(&client->transport->out, writer.at);
}

void client_send_header(struct client *client, uint16_t channel, struct wh_bytes properties,
			uint64_t body_bytes)
{
	struct wh_sendq *out = &client->transport->out;
	uint8_t *at =
		wh_sendq_reserve(out, WH_FRAME_OVERHEAD + WH_CONTENT_HEAD_BYTES + properties.size);

	wh_sendq_commit(out, wh_frame_write_content_header(at, channel, body_bytes, properties));
}

static void trace(const struct client *client, uint16_t channel, const char *verb,
		  const struct wh_method *method)
{
	const struct wh_bytes texts[] = { method->exchange,   method->destination,
					  method->queue,      method->routing_key,
					  method->reply_text, method->consumer_tag };
	uint8_t line[WH_COUNT_OF(texts) * (WH_SHORTSTR_MAX + 1) + 1], *end = line;

	if (!run.verbose)
		return;
	for (size_t at = 0; at < WH_COUNT_OF(texts); at++) {
		if (texts[at].size > 0)
			end = wh_copy(wh_copy(end, wh_text(" ")), texts[at]);
	}
	*end = 0;
	print_line("client %u.%u %s %s%s tag %lu%s%s%s", client->number, channel, verb,
		   wh_method_name(method->id), (const char *)line, method->delivery_tag,
		   method->multiple ? " multiple" : "", method->requeue ? " requeue" : "",
		   method->redelivered ? " redelivered" : "");
}

void client_send_method(struct client *client, uint16_t channel, const struct wh_method *method)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX];
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));

	trace(client, channel, "sends", method);
	wh_method_encode(&writer, channel, method);
	wh_sendq_write(&client->transport->out, wh_written(&writer));
}

static void put_in_doubt(struct client *client)
{
	for (unsigned at = 0; at < client->channel_count; at++) {
		if (client->channels[at].incarnation != NULL)
			oracle_put_in_doubt(client->channels[at].incarnation);
	}
}

void client_expect_close(struct client *client)
{
	client->expects_close = true;
	put_in_doubt(client);
}

static void hang_up(struct client *client, bool abruptly)
{
	TRACE("client %u hangs up with %s", client->number, abruptly ? "RST" : "FIN");
	put_in_doubt(client);
	if (abruptly)
		client->transport->ops->abort(client->transport);
	else
		client->transport->ops->close(client->transport);
	client->transport = NULL;
	client->state = CLIENT_GONE;
}

static void answer_handshake(struct client *client, enum wh_method_id received)
{
	struct wh_writer writer = reserve_output(client, WH_AMQP_HANDSHAKE_BYTES_MAX);
	struct wh_amqp_login login = { "guest",
				       "guest",
				       wh_text("/"),
				       .capabilities = { "consumer_cancel_notify" },
				       .frame_max = client->frame_max,
				       .heartbeat_s = client->heartbeat_s };

	if (received == WH_CONNECTION_START && chance(50))
		login.capabilities[1] = "connection.blocked";
	TRACE("client %u.0 answers %s", client->number, wh_method_name(received));
	wh_amqp_write_answer(&writer, &login, received);
	wh_sendq_commit(&client->transport->out, writer.at);
}

static void on_connection_method(struct client *client, const struct wh_method *method)
{
	switch (method->id) {
	case WH_CONNECTION_START:
	case WH_CONNECTION_TUNE:
		answer_handshake(client, method->id);
		break;
	case WH_CONNECTION_OPEN_OK:
		client->state = CLIENT_OPEN;
		break;
	case WH_CONNECTION_CLOSE:
		if (!client->expects_close)
			broker_check_refusal(method->reply_text);
		EXPECT(client->expects_close, "client %u was closed: %.*s", client->number,
		       WH_BYTES_ARGS(method->reply_text));
		client_send_method(client, 0, &(struct wh_method){ WH_CONNECTION_CLOSE_OK });
		hang_up(client, false);
		break;
	case WH_CONNECTION_CLOSE_OK:
		EXPECT(client->state == CLIENT_CLOSING, "client %u did not close", client->number);
		hang_up(client, false);
		break;
	case WH_CONNECTION_BLOCKED:
		cover(EVENT_BLOCKED);
		break;
	default:
		EXPECT(method->id == WH_CONNECTION_UNBLOCKED, "client %u got %s", client->number,
		       wh_method_name(method->id));
	}
}

static void on_frame(struct client *client, const struct wh_amqp_frame *frame)
{
	uint16_t channel = frame->head.channel;

	EXPECT(frame->problem == NULL, "client %u got a bad frame: %s", client->number,
	       frame->problem);
	if (frame->head.type == WH_FRAME_HEARTBEAT ||
	    (channel == SPARE_CHANNEL && client->ending == SENDS_GARBAGE))
		return;

	struct peer *peer = peer_of_channel(client->peer, channel);

	EXPECT(peer != NULL || channel <= client->channel_count,
	       "client %u got a frame on channel %u", client->number, channel);
	if (frame->head.type == WH_FRAME_METHOD) {
		trace(client, channel, "gets", &frame->method);
		if (channel == 0)
			on_connection_method(client, &frame->method);
		else if (peer != NULL)
			peer_on_method(peer, &frame->method);
		else
			channel_on_method(&client->channels[channel - 1], &frame->method);
	} else if (peer != NULL) {
		peer_on_content(peer, frame);
	} else {
		channel_on_content(&client->channels[channel - 1], frame);
	}
}

static void read_input(struct client *client)
{
	struct wh_bytes left = wh_bytes_of(client->input, client->input_bytes);
	struct wh_amqp_frame frame;

	while (client->state != CLIENT_GONE) {
		bool is_whole = wh_amqp_read_frame(&client->decoder, &left, &frame);

		EXPECT(frame.head.size <= client->frame_max - WH_FRAME_OVERHEAD,
		       "client %u got a frame of %u bytes", client->number, frame.head.size);
		if (!is_whole)
			break;
		on_frame(client, &frame);
		client->idle_us = 0;
		client->acts_us = WH_MIN(client->acts_us, run.now_us + client->pace_us);
	}
	if (left.size < client->input_bytes)
		memmove(client->input, left.data, left.size);
	client->input_bytes = left.size;
	if (client->state != CLIENT_GONE && client->transport->held_bytes > 0) {
		client->transport->held_bytes = 0;
		client->transport->ops->resume(client->transport);
	}
}

static void close_in_order(struct client *client)
{
	put_in_doubt(client);
	client_send_method(
		client, 0,
		&(struct wh_method){ WH_CONNECTION_CLOSE, .reply_code = WH_REPLY_SUCCESS });
	client->state = CLIENT_CLOSING;
}

static void end_connection(struct client *client)
{
	if (client->ending == CLOSES) {
		close_in_order(client);
		return;
	}
	client_expect_close(client);
	if (client->ending == SENDS_GARBAGE) {
		client_send_garbage(client);
		client->state = CLIENT_CLOSING;
	} else if (client->ending == FALLS_SILENT) {
		TRACE("client %u falls silent", client->number);
		client->state = CLIENT_SILENT;
	} else {
		hang_up(client, client->ending == SENDS_RST);
	}
}

static bool act(struct client *client)
{
	bool acted = false, finished = run.stage != STAGE_STRESS;

	if (client->wants_close) {
		close_in_order(client);
		return true;
	}
	if (client->peer != NULL && client->actions_left > 0)
		return false;
	if ((run.stage == STAGE_STRESS || client->peer != NULL) && client->actions_left == 0) {
		end_connection(client);
		return true;
	}
	if (run.stage == STAGE_STRESS && draw(300) == 0)
		client->reads_us = run.now_us + draw_magnitude(21);
	for (unsigned at = 0; at < client->channel_count; at++) {
		acted |= channel_act(&client->channels[at]);
		finished &= client->channels[at].state == CHANNEL_FINISHED;
	}
	if (finished)
		close_in_order(client);
	client->actions_left -= acted && client->actions_left > 0;
	return acted;
}

bool client_poll(struct client *client)
{
	bool acted = false,
	     reads = client->state != CLIENT_SILENT && run.now_us >= client->reads_us;

	if (reads)
		read_input(client);
	if (client->state == CLIENT_GONE)
		return false;
	/* If the one RST is lost, a silent client never learns of its end, so it also leaves once
	 * the drain stage is over. */
	if (client->state == CLIENT_SILENT ? client->ended || run.stage > STAGE_DRAIN
					   : client->ended && reads) {
		EXPECT(client->expects_close, "client %u lost its connection", client->number);
		hang_up(client, true);
		return false;
	}
	if (run.now_us >= client->acts_us) {
		acted = client->state == CLIENT_OPEN && act(client);
		client->idle_us = acted ? 0 : WH_MIN(2 * client->idle_us + 10, IDLE_US_MAX);
		client->acts_us = run.now_us + client->idle_us + draw(client->pace_us);
	}
	if (client->state == CLIENT_GONE)
		return acted;
	if (client->heartbeat_s > 0 && run.now_us >= client->heartbeat_us &&
	    (client->state == CLIENT_OPEN || client->state == CLIENT_CLOSING)) {
		client_send_frame(client, WH_FRAME_HEARTBEAT, 0, wh_text(""));
		client->heartbeat_us = run.now_us + client->heartbeat_s * WH_SECOND_US / 4;
	}
	if (wh_transport_unsent_bytes(client->transport) > 0)
		client->transport->ops->flush(client->transport);
	return acted;
}

static bool on_opened(void *context, struct wh_transport *transport)
{
	(void)context;
	wh_sendq_write(&transport->out, wh_bytes_of(WH_PROTOCOL_HEADER, WH_PROTOCOL_HEADER_BYTES));
	return true;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	struct client *client = owner;

	if (client->input_capacity - client->input_bytes < bytes.size) {
		client->input_capacity = 2 * (client->input_bytes + bytes.size);
		client->input = reallocate(client->input, client->input_capacity);
	}
	wh_copy(client->input + client->input_bytes, bytes);
	client->input_bytes += bytes.size;
	if (client->state == CLIENT_SILENT || run.now_us < client->reads_us)
		client->transport->held_bytes += bytes.size;
}

static void on_sent(void *owner)
{
	(void)owner;
}

static void on_ended(void *owner, enum wh_transport_end how)
{
	(void)how;
	((struct client *)owner)->ended = true;
}

const struct wh_transport_handler client_handler = { NULL, on_opened, on_received, on_sent,
						     on_ended };
