/* A client's connection to a data core: a transport that hands bytes over in memory. */
#include "tests/sim/cluster/client.h"

#define WIRES_MAX 128

struct wire {
	struct wh_transport transport;
	struct client *client; /* NULL once it has given up */
	struct node *node;     /* NULL if the wire is unused */
	unsigned core;
	bool is_opened, has_ended, is_closed;
};

static struct wire wires[WIRES_MAX];
static unsigned wire_count;

#define FOR_EACH_WIRE(it) for (struct wire * (it) = wires; (it) < wires + wire_count; (it)++)

static void ignore(struct wh_transport *transport)
{
	(void)transport;
}

static void close_wire(struct wh_transport *transport)
{
	WH_CONTAINER_OF(transport, struct wire, transport)->is_closed = true;
}

static void abort_wire(struct wh_transport *transport)
{
	wh_sendq_clear(&transport->out);
	close_wire(transport);
}

static struct wh_transport_stats measure(struct wh_transport *transport)
{
	(void)transport;
	return (struct wh_transport_stats){ 0 };
}

void wires_reset(void)
{
	wire_count = 0;
}

void wire_open(struct client *client, struct node *node)
{
	static const struct wh_transport_ops ops = { ignore, ignore, close_wire, abort_wire,
						     measure };
	struct wire *wire = wires;

	while (wire < wires + wire_count && wire->node != NULL)
		wire++;
	EXPECT(wire < wires + WIRES_MAX, "the brokers keep too many connections");
	wire_count += wire == wires + wire_count;
	*wire = (struct wire){ { &ops,
				 .peer = { { 127, 0, 0, 1 }, (uint16_t)client->conn.number } },
			       client,
			       node,
			       draw(node->process.cores) };
	wh_sendq_init(&wire->transport.out, &node->roles[wire->core].heap);
	client->conn.wire = wire;
}

void wire_flush(const struct client *client)
{
	node_wake(client->conn.node, client->conn.wire->core);
}

void wire_abandon(struct client *client)
{
	wire_flush(client);
	client->conn.wire->client = NULL;
	client_on_closed(client);
}

static void release(struct wire *wire)
{
	wire->node = NULL;
	if (wire->client != NULL)
		client_on_closed(wire->client);
}

void wires_drop(const struct node *node)
{
	FOR_EACH_WIRE(wire) {
		if (wire->node == node)
			release(wire);
	}
}

static bool receive(struct wire *wire, const struct wh_transport_handler *handler)
{
	struct wh_transport *transport = &wire->transport;
	struct client *client = wire->client;

	if (!wire->is_opened)
		EXPECT(handler->opened(handler->context, transport), "a connection is refused");
	wire->is_opened = true;
	if (client == NULL) {
		wire->has_ended = true;
		handler->ended(transport->owner, WH_TRANSPORT_BROKEN);
		return true;
	}
	if (client->conn.out_bytes == 0 || transport->refuses_input)
		return false;
	handler->received(transport->owner, wh_bytes_of(client->out, client->conn.out_bytes));
	client->conn.out_bytes = 0;
	if (client->conn.is_closing && client->kind == CONSUMER)
		ledger_note_acks(client);
	return true;
}

bool wires_receive(const struct node *node, unsigned core)
{
	bool worked = false;

	FOR_EACH_WIRE(wire) {
		if (wire->node == node && wire->core == core && !wire->is_closed &&
		    !wire->has_ended)
			worked |= receive(wire, &node->cores[core].conns.handler);
	}
	return worked;
}

static void transmit(struct wire *wire, const struct wh_transport_handler *handler)
{
	struct wh_sendq *out = &wire->transport.out;
	struct client *client = wire->client;

	while (wh_sendq_bytes(out) > 0) {
		struct wh_bytes bytes = wh_sendq_peek(out, 0);

		if (client != NULL) {
			bytes.size = WH_MIN(bytes.size, sizeof(client->in) - client->conn.in_bytes);
			wh_copy(client->in + client->conn.in_bytes, bytes);
			client->conn.in_bytes += bytes.size;
			client_on_input(client);
		}
		wh_sendq_drop(out, bytes.size);
	}
	if (wire->is_closed)
		release(wire);
	else if (wire->transport.wants_sent && !wire->has_ended)
		handler->sent(wire->transport.owner);
}

bool wires_transmit(const struct node *node, unsigned core)
{
	bool worked = false;

	FOR_EACH_WIRE(wire) {
		if (wire->node != node || wire->core != core ||
		    (wh_sendq_bytes(&wire->transport.out) == 0 && !wire->is_closed))
			continue;
		transmit(wire, &node->cores[core].conns.handler);
		worked = true;
	}
	return worked;
}
