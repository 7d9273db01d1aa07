/* Clients that connect to whichever node serves, and publish again what was not confirmed. */
#include "tests/sim/cluster/client.h"

#include "dataplane/amqp/properties.h"
#include "dataplane/amqp/table.h"

#define CLIENTS_MAX (2 * QUEUES_MAX + 1)
#define CHANNEL 1
#define FRAME_MAX (16 * WH_KIB)
#define PREFETCH (2 * PENDING_MAX)
#define BURST_MAX 6
#define IDLE_US_MAX (3 * WH_SECOND_US)
#define RECONNECT_US (50 * MS)

static struct client clients[CLIENTS_MAX];
static unsigned client_count, connections;
static bool is_declared[QUEUES_MAX], is_finishing, is_deleting;
static uint64_t next_us;

static const char *const queue_names[QUEUES_MAX] = { "first", "second", "third" };

#define FOR_EACH_CLIENT(it) \
	for (struct client * (it) = clients; (it) < clients + client_count; (it)++)

static void act_within(struct client *client, uint64_t delay_us)
{
	client->acts_us = WH_MIN(client->acts_us, run.now_us + draw(delay_us + 1));
	next_us = WH_MIN(next_us, client->acts_us);
}

void clients_reset(void)
{
	client_count = 2 * plan.queues + 1;
	connections = 0;
	is_finishing = is_deleting = false;
	next_us = WH_NEVER;
	memset(is_declared, 0, sizeof(is_declared));
	FOR_EACH_CLIENT(client) {
		unsigned at = (unsigned)(client - clients);

		memset(client, 0, offsetof(struct client, in));
		client->kind = at + 1 == client_count ? DECLARER : at % 2;
		client->queue = at / 2;
		client->acts_us = WH_NEVER;
	}
	wires_reset();
	declarer_reset();
}

static struct wh_writer writer_of(struct client *client)
{
	return wh_writer_of(client->out + client->conn.out_bytes,
			    sizeof(client->out) - client->conn.out_bytes);
}

static void flush(struct client *client, const struct wh_writer *writer)
{
	EXPECT(!writer->failed, "a client has too much to send");
	client->conn.out_bytes += wh_written(writer).size;
	wire_flush(client);
}

void client_send(struct client *client, struct wh_method method)
{
	struct wh_writer writer = writer_of(client);

	if (client->conn.is_closing)
		return;
	wh_method_encode(&writer, method.id == WH_CONNECTION_CLOSE_OK ? 0 : CHANNEL, &method);
	flush(client, &writer);
}

static bool has_to_delete(const struct client *client)
{
	return is_deleting && client->kind != DECLARER &&
	       (is_stream(client->queue) || deduplicates(client->queue));
}

static void delete_queue(struct client *client)
{
	if (client->kind == CONSUMER && !client->has_deleted)
		client_send(client,
			    (struct wh_method){ WH_QUEUE_DELETE,
						.queue = wh_text(queue_names[client->queue]) });
}

static void declare_queue(struct client *client)
{
	uint8_t table[160];
	struct wh_writer arguments = wh_writer_of(table, sizeof(table));

	if (has_to_delete(client)) {
		delete_queue(client);
		return;
	}
	if (deduplicates(client->queue)) {
		wh_write_boolean(wh_entry(&arguments, "x-message-deduplication"), true);
		wh_write_integer(wh_entry(&arguments, "x-cache-ttl"), INT32_MAX);
	}
	if (is_stream(client->queue)) {
		wh_write_string(wh_entry(&arguments, "x-queue-type"), wh_text("stream"));
	} else if (client->queue == 1) {
		wh_write_string(wh_entry(&arguments, "x-queue-type"), wh_text("quorum"));
		wh_write_integer(wh_entry(&arguments, "x-delivery-limit"), -1);
	}
	client_send(client, (struct wh_method){
				    WH_QUEUE_DECLARE, .queue = wh_text(queue_names[client->queue]),
				    .arguments = wh_written(&arguments), .durable = true,
				    .passive = is_declared[client->queue] });
}

static void connect_to(struct client *client, struct node *node)
{
	static const struct wh_amqp_login login = { WH_GUEST,
						    WH_GUEST,
						    { (const uint8_t *)"/", 1 },
						    .frame_max = FRAME_MAX,
						    .channel_max = CHANNEL };

	client->conn =
		(struct connection){ .node = node,
				     .number = ++connections,
				     .is_first = client->last_process < node->process.number };
	client->last_process = WH_MAX(client->last_process, node->process.number);
	wire_open(client, node);

	struct wh_writer writer = writer_of(client);

	wh_amqp_write_handshake(&writer, &login);
	flush(client, &writer);
	client_send(client, (struct wh_method){ WH_CHANNEL_OPEN });
	if (client->kind != DECLARER)
		declare_queue(client);
}

static struct pending publish(struct client *client, size_t body_bytes,
			      const struct message *repeated)
{
	struct message *message = ledger_publish(client, body_bytes, repeated);
	/* Persistent, and with a message_id of 8 bytes. */
	uint8_t properties[4 + sizeof(uint64_t)] = { 0x10, 0x80, 2, sizeof(uint64_t) };

	wh_put_be64(&properties[4], message->original->id);
	TRACE("publisher %u sends message %lu of %zu bytes to %s", client->queue, message->id,
	      body_bytes, client->conn.node->name);
	client_send(client,
		    (struct wh_method){ WH_BASIC_PUBLISH,
					.routing_key = wh_text(queue_names[client->queue]) });

	struct wh_writer writer = writer_of(client);

	wh_amqp_write_content(&writer, CHANNEL, wh_bytes_of(properties, sizeof(properties)),
			      ledger_body(message), FRAME_MAX);
	flush(client, &writer);
	return (struct pending){ ++client->conn.published, message };
}

static size_t draw_body_bytes(void)
{
	return sizeof(uint64_t) + (chance(plan.huge_bodies)
					   ? draw(BODY_BYTES_MOST - sizeof(uint64_t))
					   : draw_magnitude(11));
}

/* A publish that has to be repeated has the tag 0. */
static void act_as_publisher(struct client *client)
{
	uint64_t burst = is_finishing ? !client->has_finished : 1 + draw(BURST_MAX);

	for (unsigned at = 0; at < client->pending_count; at++) {
		const struct message *repeated = client->pending[at].message;

		if (client->pending[at].tag != 0)
			continue;
		client->pending[at] = publish(client, repeated->body_bytes, repeated);
		reach(PATH_REPUBLISH);
	}
	for (; burst > 0 && client->pending_count < PENDING_MAX / 2; burst--) {
		client->pending[client->pending_count++] = publish(client, draw_body_bytes(), NULL);
		client->has_finished = is_finishing;
	}
}

static void on_confirm(struct client *client, const struct wh_method *method)
{
	unsigned kept = 0;

	for (unsigned at = 0; at < client->pending_count; at++) {
		struct pending pending = client->pending[at];
		bool is_meant = pending.tag == method->delivery_tag ||
				(method->multiple && pending.tag != 0 &&
				 pending.tag < method->delivery_tag);

		if (is_meant && method->id == WH_BASIC_ACK) {
			ledger_confirm(pending.message);
			continue;
		}
		pending.tag = is_meant ? 0 : pending.tag;
		client->pending[kept++] = pending;
	}
	client->pending_count = kept;
	if (is_finishing)
		act_within(client, MS);
}

static void ack(struct client *client, struct pending delivery)
{
	if (client->conn.is_closing)
		return;
	client_send(client, (struct wh_method){ WH_BASIC_ACK, .delivery_tag = delivery.tag });
	delivery.message->original->is_acked = true;
	delivery.message->acked_on = client->conn.number;
}

static void ack_stragglers(struct client *client)
{
	while (client->pending_count > 0)
		ack(client, client->pending[--client->pending_count]);
}

static void on_header(struct client *client, const struct wh_amqp_frame *frame)
{
	struct wh_properties properties = wh_properties_trusted(frame->content);
	struct wh_value offset =
		wh_table_find(wh_property(&properties, WH_PROPERTY_HEADERS), "x-stream-offset");

	client->conn.offset =
		wh_value_is_integer(offset) ? (uint64_t)wh_value_integer(offset) : UINT64_MAX;
}

static void on_body(struct client *client, const struct wh_amqp_frame *frame)
{
	struct connection *conn = &client->conn;

	if (frame->body_offset == 0)
		conn->arriving = ledger_identify(client, frame->content);
	UPHOLD(memcmp(ledger_body(conn->arriving).data + frame->body_offset, frame->content.data,
		      frame->content.size) == 0,
	       "the body of message %lu has changed", conn->arriving->id);
	if (conn->decoder.body_left > 0)
		return;

	struct pending delivery = { conn->delivery.delivery_tag, conn->arriving };

	ledger_deliver(client, conn->arriving, conn->delivery.redelivered);
	if (!is_finishing && client->pending_count < PENDING_MAX && chance(plan.stragglers))
		client->pending[client->pending_count++] = delivery;
	else
		ack(client, delivery);
}

static void become_ready(struct client *client)
{
	client->conn.is_ready = true;
	act_within(client, MS);
}

static void consume(struct client *client)
{
	uint8_t table[80];
	struct wh_writer arguments = wh_writer_of(table, sizeof(table));

	if (is_stream(client->queue)) {
		wh_write_string(wh_entry(&arguments, "x-stream-offset"), wh_text("first"));
		wh_write_string(wh_entry(&arguments, "x-stream-consumer-name"), wh_text("name"));
		client_send(client, (struct wh_method){ WH_BASIC_QOS, .prefetch_count = PREFETCH });
	}
	client_send(client, (struct wh_method){ WH_BASIC_CONSUME,
						.queue = wh_text(queue_names[client->queue]),
						.consumer_tag = wh_text("consumer"),
						.arguments = wh_written(&arguments) });
}

static void on_queue_method(struct client *client, const struct wh_method *method)
{
	if (method->id == WH_QUEUE_DECLARE_OK) {
		is_declared[client->queue] = true;
		if (client->kind == PUBLISHER)
			client_send(client, (struct wh_method){ WH_CONFIRM_SELECT });
		else
			consume(client);
	} else if (method->id == WH_QUEUE_DELETE_OK) {
		client->has_deleted = true;
	} else if (method->id == WH_CONFIRM_SELECT_OK || method->id == WH_BASIC_CONSUME_OK) {
		become_ready(client);
	} else if (method->id == WH_BASIC_ACK || method->id == WH_BASIC_NACK) {
		on_confirm(client, method);
	} else if (method->id == WH_BASIC_DELIVER) {
		client->conn.delivery = *method;
	} else if (method->id == WH_CHANNEL_CLOSE) {
		UPHOLD(method->reply_code != WH_NOT_FOUND || client_is_misled(client) ||
			       has_to_delete(client),
		       "the queue %s was declared, and is gone", queue_names[client->queue]);
		declare_queue(client);
	}
}

static void on_method(struct client *client, const struct wh_method *method)
{
	if (method->id == WH_CONNECTION_CLOSE || method->id == WH_CHANNEL_CLOSE)
		TRACE("client %td is told: %.*s", client - clients,
		      WH_BYTES_ARGS(method->reply_text));
	if (method->id == WH_CHANNEL_CLOSE) {
		client_send(client, (struct wh_method){ WH_CHANNEL_CLOSE_OK });
		client_send(client, (struct wh_method){ WH_CHANNEL_OPEN });
	}
	if (method->id == WH_CONNECTION_CLOSE) {
		client_send(client, (struct wh_method){ WH_CONNECTION_CLOSE_OK });
		client->conn.is_closing = true;
	} else if (client->kind != DECLARER) {
		on_queue_method(client, method);
	} else if (method->id == WH_CHANNEL_OPEN_OK) {
		if (!client->conn.is_ready)
			become_ready(client);
	} else if (method->id > WH_CHANNEL_OPEN_OK) {
		declarer_on_answer(client, method);
		if (is_finishing)
			act_within(client, 0);
	}
}

void client_on_input(struct client *client)
{
	struct wh_bytes input = wh_bytes_of(client->in, client->conn.in_bytes);
	struct wh_amqp_frame frame;

	while (wh_amqp_read_frame(&client->conn.decoder, &input, &frame)) {
		UPHOLD(frame.problem == NULL, "a broker sends a bad frame: %s", frame.problem);
		if (frame.head.type == WH_FRAME_METHOD)
			on_method(client, &frame.method);
		else if (frame.head.type == WH_FRAME_HEADER)
			on_header(client, &frame);
		else if (frame.head.type == WH_FRAME_BODY)
			on_body(client, &frame);
	}
	memmove(client->in, input.data, input.size);
	client->conn.in_bytes = input.size;
}

void client_on_closed(struct client *client)
{
	client->conn = (struct connection){ 0 };
	for (unsigned at = 0; at < client->pending_count; at++)
		client->pending[at].tag = 0;
	if (client->kind == CONSUMER)
		client->pending_count = 0;
	if (client->kind == DECLARER)
		declarer_on_closed();
	client->acts_us = WH_NEVER;
	act_within(client, RECONNECT_US);
}

/* A client that finds no node is woken when one begins to serve. */
static void act(struct client *client)
{
	struct node *serving = serving_node();

	if (plan.has_backlog && client->kind == CONSUMER && client->queue == 0 && !is_finishing)
		return;
	if (client->conn.wire == NULL) {
		if (serving != NULL && !serving->process.is_stopping)
			connect_to(client, serving);
		if (serving != NULL)
			act_within(client, IDLE_US_MAX);
		return;
	}
	if (!is_finishing || serving != client->conn.node)
		act_within(client, IDLE_US_MAX);
	if (serving != NULL && serving != client->conn.node && chance(70))
		wire_abandon(client);
	else if (!client->conn.is_ready || client->conn.is_closing)
		return;
	else if (client->kind == PUBLISHER)
		act_as_publisher(client);
	else if (client->kind == DECLARER)
		declarer_act(client, is_finishing);
	else if (is_finishing || chance(10))
		ack_stragglers(client);
}

uint64_t clients_due_us(void)
{
	return next_us;
}

void clients_step(void)
{
	next_us = WH_NEVER;
	FOR_EACH_CLIENT(client) {
		if (client->acts_us <= run.now_us) {
			client->acts_us = WH_NEVER;
			act(client);
		}
		next_us = WH_MIN(next_us, client->acts_us);
	}
}

void clients_notice(struct node *node)
{
	for (unsigned core = 0; core < node->process.cores; core++)
		node_wake(node, core);
	FOR_EACH_CLIENT(client)
		act_within(client, RECONNECT_US);
}

void clients_burst(void)
{
	FOR_EACH_CLIENT(client) {
		if (client->kind == PUBLISHER || (client->kind == DECLARER && chance(30)))
			act_within(client, 0);
	}
}

void clients_ack_stragglers(void)
{
	FOR_EACH_CLIENT(client) {
		if (client->kind == CONSUMER)
			ack_stragglers(client);
	}
}

void clients_finish(void)
{
	is_finishing = true;
	FOR_EACH_CLIENT(client)
		act_within(client, 0);
}

bool clients_have_finished(void)
{
	FOR_EACH_CLIENT(client) {
		if (client->pending_count > 0 ||
		    (client->kind != CONSUMER && !client->has_finished))
			return false;
	}
	return ledger_is_drained();
}

void clients_delete_queues(void)
{
	is_deleting = true;
	FOR_EACH_CLIENT(client) {
		if (has_to_delete(client) && client->conn.wire != NULL)
			delete_queue(client);
	}
}

bool clients_have_deleted(void)
{
	FOR_EACH_CLIENT(client) {
		if (has_to_delete(client) && client->kind == CONSUMER && !client->has_deleted)
			return false;
	}
	return true;
}
