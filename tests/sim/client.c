#include "tests/sim/client.h"

#include "dataplane/amqp/table.h"
#include "tests/sim/coverage.h"
#include "tests/sim/peer.h"

/* Long enough that retransmissions do not make a healthy client miss two. */
#define HEARTBEAT_S 20
#define IDLE_US_MAX (200 * WH_MILLISECOND_US)

void client_init(struct client *client, struct peer *peer)
{
	static unsigned clients;
	bool unlucky = peer != NULL || (run.stage == STORM && chance(run.plan.mishaps));

	*client = (struct client){ .number = ++clients, .peer = peer };
	client->fate = unlucky ? 1 + draw(FATES - 1) : CLOSES;
	client->frame_max = PICK(WH_FRAME_MAX_LOWEST, 8200, 20000, WH_FRAME_MAX_HIGHEST);
	/* An RST can be lost, and then only heartbeats tell the broker. */
	client->heartbeat_s = unlucky || chance(50) ? HEARTBEAT_S : 0;
	client->actions_left = 1 + draw(PICK(30, 300, 3000));
	client->pace_us = PICK(5, 50, 500);
}

void client_send_frame(struct client *client, enum wh_frame_type type, uint16_t channel,
		       struct wh_bytes payload)
{
	struct wh_sendq *out = &client->transport->out;
	uint8_t *at = wh_sendq_reserve(out, payload.size + WH_FRAME_OVERHEAD);

	at = wh_frame_write_head(at, type, channel, payload.size);
	wh_sendq_commit(out, wh_frame_write_end(wh_copy(at, payload)));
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
	say("client %u.%u %s %s%s tag %lu%s%s%s", client->number, channel, verb,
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

static void loosen(struct client *client)
{
	for (unsigned at = 0; at < client->channel_count; at++) {
		if (client->channels[at].tenure != NULL)
			oracle_loosen(client->channels[at].tenure);
	}
}

void client_condemn(struct client *client)
{
	client->condemned = true;
	loosen(client);
}

static void hang_up(struct client *client, bool abruptly)
{
	TRACE("client %u hangs up with %s", client->number, abruptly ? "RST" : "FIN");
	loosen(client);
	if (abruptly)
		client->transport->ops->abort(client->transport);
	else
		client->transport->ops->close(client->transport);
	client->transport = NULL;
	client->state = CLIENT_GONE;
}

static void log_in(struct client *client)
{
	uint8_t table[128];
	struct wh_writer properties = wh_writer_of(table, sizeof(table));
	uint8_t *capabilities = wh_write_table_begin(wh_entry(&properties, "capabilities"));

	wh_write_boolean(wh_entry(&properties, "consumer_cancel_notify"), true);
	wh_write_boolean(wh_entry(&properties, "connection.blocked"), chance(50));
	wh_write_sized_end(&properties, capabilities);
	client_send_method(client, 0,
			   &(struct wh_method){ WH_CONNECTION_START_OK,
						.properties = wh_written(&properties),
						.mechanism = wh_text("PLAIN"),
						.secret = wh_bytes_of("\0guest\0guest", 12) });
}

static void on_connection_method(struct client *client, const struct wh_method *method)
{
	switch (method->id) {
	case WH_CONNECTION_START:
		log_in(client);
		break;
	case WH_CONNECTION_TUNE:
		client_send_method(client, 0,
				   &(struct wh_method){ WH_CONNECTION_TUNE_OK,
							.frame_max = client->frame_max,
							.heartbeat = client->heartbeat_s });
		client_send_method(
			client, 0,
			&(struct wh_method){ WH_CONNECTION_OPEN, .virtual_host = wh_text("/") });
		break;
	case WH_CONNECTION_OPEN_OK:
		client->state = CLIENT_OPEN;
		break;
	case WH_CONNECTION_CLOSE:
		EXPECT(client->condemned, "client %u was closed: %.*s", client->number,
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

static void on_frame(struct client *client, struct wh_frame_head head, struct wh_bytes payload)
{
	struct wh_method method;

	if (head.channel == SPARE_CHANNEL && client->fate == SENDS_GARBAGE)
		return;
	EXPECT(payload.data[payload.size] == WH_FRAME_END &&
		       head.channel <= (client->peer != NULL ? 1 : client->channel_count),
	       "client %u got a malformed frame", client->number);
	if (head.type == WH_FRAME_METHOD) {
		const char *problem = wh_method_decode(payload, &method);

		EXPECT(problem == NULL, "client %u got a bad method: %s", client->number, problem);
		trace(client, head.channel, "gets", &method);
		if (head.channel == 0)
			on_connection_method(client, &method);
		else if (client->peer != NULL)
			peer_on_method(client->peer, &method);
		else
			channel_on_method(&client->channels[head.channel - 1], &method);
	} else if (head.channel == 0) {
		EXPECT(head.type == WH_FRAME_HEARTBEAT, "client %u got content on channel 0",
		       client->number);
	} else if (client->peer != NULL) {
		peer_on_content(client->peer, head.type, payload);
	} else {
		channel_on_content(&client->channels[head.channel - 1], head.type, payload);
	}
}

static void read_input(struct client *client)
{
	struct wh_bytes left = wh_bytes_of(client->input, client->input_bytes);

	while (client->state != CLIENT_GONE && left.size >= WH_FRAME_OVERHEAD) {
		struct wh_frame_head head = wh_frame_read_head(left.data);

		EXPECT(head.size <= client->frame_max - WH_FRAME_OVERHEAD,
		       "client %u got a frame of %u bytes", client->number, head.size);
		if (left.size < head.size + WH_FRAME_OVERHEAD)
			break;
		on_frame(client, head, wh_bytes_of(left.data + WH_FRAME_HEAD_BYTES, head.size));
		left = wh_bytes_from(left, head.size + WH_FRAME_OVERHEAD);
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
	loosen(client);
	client_send_method(client, 0,
			   &(struct wh_method){ WH_CONNECTION_CLOSE, .reply_code = 200 });
	client->state = CLIENT_CLOSING;
}

static void meet_fate(struct client *client)
{
	if (client->fate == CLOSES) {
		close_in_order(client);
		return;
	}
	client_condemn(client);
	if (client->fate == SENDS_GARBAGE) {
		client_send_garbage(client);
		client->state = CLIENT_CLOSING;
	} else if (client->fate == FALLS_SILENT) {
		TRACE("client %u falls silent", client->number);
		client->state = CLIENT_SILENT;
	} else {
		hang_up(client, client->fate == SENDS_RST);
	}
}

static bool act(struct client *client)
{
	bool acted = false, finished = run.stage != STORM;

	if (client->gives_up) {
		close_in_order(client);
		return true;
	}
	if (client->peer != NULL && client->actions_left > 0)
		return false;
	if ((run.stage == STORM || client->peer != NULL) && client->actions_left == 0) {
		meet_fate(client);
		return true;
	}
	if (run.stage == STORM && draw(300) == 0)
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

bool client_turn(struct client *client)
{
	bool acted = false,
	     reads = client->state != CLIENT_SILENT && run.now_us >= client->reads_us;

	if (reads)
		read_input(client);
	if (client->state == CLIENT_GONE)
		return false;
	/* A silent client is never told of its end, if the one RST is lost. */
	if (client->state == CLIENT_SILENT ? client->ended || run.stage > CALM
					   : client->ended && reads) {
		EXPECT(client->condemned, "client %u lost its connection", client->number);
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
