/* A connection's life: what it is to the transport below, and to the application above. */
#include "drivers/tls/layer.h"

#define CLOSE_US (30 * WH_SECOND_US)

static struct wh_tls_connection *connection_of(struct wh_transport *transport)
{
	return WH_CONTAINER_OF(transport, struct wh_tls_connection, transport);
}

static void make_due(struct wh_tls_connection *connection)
{
	wh_list_join(&connection->layer->due, &connection->due_link);
}

/* The heap's figure is what the memory budget goes by. */
void wh_tls_charge(struct wh_tls_connection *connection, size_t bytes)
{
	struct wh_tls_layer *layer = connection->layer;

	layer->charged_bytes += bytes - connection->charged_bytes;
	layer->host.heap->used_bytes += bytes - connection->charged_bytes;
	connection->charged_bytes = bytes;
}

void wh_tls_hang_up(struct wh_tls_connection *connection, enum wh_tls_parting how,
		    const char *failure)
{
	struct wh_transport *wire = connection->wire;

	make_due(connection);
	if (wire == NULL)
		return;
	connection->wire = NULL;
	connection->failure = failure;
	if (how == WH_TLS_IN_ORDER)
		wire->ops->close(wire);
	else
		wire->ops->abort(wire);
	wh_timer_stop(&connection->deadline);
	wh_list_remove(&connection->queue_link);
	wh_tls_handshake_leave(connection);
	wh_tls_charge(connection, 0);
	if (connection->has_owner)
		connection->layer->host.handler.ended(connection->transport.owner,
						      WH_TRANSPORT_BROKEN);
}

/* A FIN without close_notify counts the same: AMQP has its own close, so nothing can be cut off
 * unnoticed. */
void wh_tls_end_input(struct wh_tls_connection *connection)
{
	bool is_news = !connection->input_ended;

	connection->input_ended = true;
	if (!connection->is_open)
		wh_tls_handshake_advance(connection);
	else if (is_news && connection->has_owner)
		connection->layer->host.handler.ended(connection->transport.owner,
						      WH_TRANSPORT_FINISHED);
}

const struct wh_transport *wh_tls_transport_over(const struct wh_transport *wire)
{
	const struct wh_tls_connection *connection = wire->owner;

	return connection->has_owner ? &connection->transport : NULL;
}

static void transport_flush(struct wh_transport *transport)
{
	make_due(connection_of(transport));
}

static void transport_resume(struct wh_transport *transport)
{
	struct wh_tls_connection *connection = connection_of(transport);

	if (connection->wire != NULL && connection->is_open)
		wh_tls_mirror_input(connection);
}

static void transport_abort(struct wh_transport *transport)
{
	connection_of(transport)->has_owner = false;
	wh_tls_hang_up(connection_of(transport), WH_TLS_BY_RESET, NULL);
}

static void transport_close(struct wh_transport *transport)
{
	struct wh_tls_connection *connection = connection_of(transport);
	struct wh_tls_layer *layer = connection->layer;

	if (connection->wire == NULL || !connection->is_open) {
		transport_abort(transport);
		return;
	}
	connection->has_owner = false;
	transport->held_bytes = 0;
	transport->refuses_input = false;
	wh_tls_mirror_input(connection);
	wh_timer_set(layer->host.wheel, &connection->deadline, layer->now_us + CLOSE_US);
	make_due(connection);
}

static struct wh_transport_stats transport_measure(struct wh_transport *transport)
{
	struct wh_transport *wire = connection_of(transport)->wire;

	return wire != NULL ? wire->ops->measure(wire) : (struct wh_transport_stats){ 0 };
}

static const struct wh_transport_ops transport_ops = { transport_flush, transport_resume,
						       transport_close, transport_abort,
						       transport_measure };

static void on_deadline(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_tls_connection *connection =
		WH_CONTAINER_OF(timer, struct wh_tls_connection, deadline);

	(void)now_us;
	wh_tls_hang_up(connection, WH_TLS_BY_RESET,
		       connection->is_open ? NULL : "it did not finish the handshake in time");
}

static struct wh_tls_connection *create(struct wh_tls_layer *layer)
{
	struct wh_tls_connection *connection =
		wh_heap_zalloc(layer->host.heap, sizeof(*connection));

	connection->transport.ops = &transport_ops;
	connection->layer = layer;
	wh_sendq_init(&connection->transport.out, layer->host.heap);
	wh_sendq_init(&connection->inbox, layer->host.heap);
	wh_timer_init(&connection->deadline, on_deadline);
	wh_list_append(&layer->connections, &connection->link);
	wh_list_init(&connection->due_link);
	wh_list_init(&connection->queue_link);
	wh_list_init(&connection->handshake_link);
	return connection;
}

void wh_tls_free(struct wh_tls_connection *connection)
{
	wh_list_remove(&connection->link);
	wh_list_remove(&connection->due_link);
	wh_heap_free(connection->layer->host.heap, connection);
}

static bool on_opened(void *context, struct wh_transport *wire)
{
	struct wh_tls_connection *connection = wire->owner != NULL ? wire->owner : create(context);

	wire->owner = connection;
	wire->wants_sent = true;
	connection->wire = wire;
	connection->transport.peer = connection->engine.peer = wire->peer;
	connection->transport.local = wire->local;
	wh_tls_handshake_begin(connection);
	return true;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	struct wh_tls_connection *connection = owner;

	if (connection->is_open) {
		wh_tls_decrypt(connection, bytes);
		return;
	}
	wh_sendq_write(&connection->inbox, bytes);
	wh_tls_handshake_advance(connection);
}

/* More is encrypted only in the next turn, so that a huge message does not keep the core. */
static void on_sent(void *owner)
{
	struct wh_tls_connection *connection = owner;
	struct wh_transport *transport = &connection->transport;

	if (!connection->is_open)
		return;
	transport->staged_bytes = (uint32_t)wh_transport_unsent_bytes(connection->wire);
	if (wh_sendq_bytes(&transport->out) > 0)
		make_due(connection);
	if (connection->has_owner && transport->wants_sent)
		connection->layer->host.handler.sent(transport->owner);
}

static void on_ended(void *owner, enum wh_transport_end how)
{
	struct wh_tls_connection *connection = owner;

	if (how == WH_TRANSPORT_FINISHED)
		wh_tls_end_input(connection);
	else
		wh_tls_hang_up(connection, WH_TLS_BY_RESET, wh_tls_desertion(connection));
}

static void attend(struct wh_tls_connection *connection)
{
	struct wh_transport *transport = &connection->transport;

	if (connection->wire == NULL) {
		wh_sendq_clear(&transport->out);
		wh_sendq_clear(&connection->inbox);
		transport->staged_bytes = 0;
		if (!connection->has_owner && !connection->is_away)
			wh_tls_retire(connection);
	} else if (connection->is_open) {
		wh_tls_encrypt(connection);
		if (connection->wire != NULL && !connection->has_owner &&
		    wh_sendq_bytes(&transport->out) == 0)
			wh_tls_say_goodbye(connection);
	}
}

bool wh_tls_transmit(struct wh_tls_layer *layer)
{
	bool worked = !wh_list_empty(&layer->due);

	while (!wh_list_empty(&layer->due))
		attend(WH_LIST_POP(&layer->due, struct wh_tls_connection, due_link));
	if (!wh_list_empty(&layer->queue))
		wh_tls_hand_over(layer);
	return worked;
}

bool wh_tls_pending(const struct wh_tls_layer *layer)
{
	return !wh_list_empty(&layer->due) || !wh_tls_ring_is_empty(&layer->lane->to_core);
}

struct wh_transport *wh_tls_connect(struct wh_tls_layer *layer, wh_tls_dial_fn *dial, void *context,
				    void *owner)
{
	struct wh_tls_connection *connection = create(layer);

	connection->wire = dial(context, connection);
	if (connection->wire == NULL) {
		wh_tls_free(connection);
		return NULL;
	}
	connection->has_owner = connection->is_dialled = true;
	connection->transport.owner = owner;
	connection->engine.state = WH_TLS_WRITING;
	return &connection->transport;
}

struct wh_tls_layer *wh_tls_layer_create(struct wh_tls *tls, unsigned core,
					 const struct wh_tls_host *host)
{
	struct wh_tls_layer *layer = wh_heap_zalloc(host->heap, sizeof(*layer));

	layer->host = *host;
	layer->wire_handler =
		(struct wh_transport_handler){ layer,   on_opened, on_received,
					       on_sent, on_ended,  host->handler.is_low_memory };
	layer->lane = wh_tls_lane(tls, core);
	layer->lane->core_doorbell = host->doorbell;
	layer->lane->layer = layer;
	wh_list_init(&layer->connections);
	wh_list_init(&layer->due);
	wh_list_init(&layer->queue);
	wh_list_init(&layer->handshakes);
	return layer;
}

const struct wh_transport_handler *wh_tls_handler(const struct wh_tls_layer *layer)
{
	return &layer->wire_handler;
}

/* What is in the core's heap goes with that. */
void wh_tls_layer_destroy(struct wh_tls_layer *layer)
{
	WH_LIST_FOR_EACH(link, &layer->connections)
		SSL_free(WH_CONTAINER_OF(link, struct wh_tls_connection, link)->engine.ssl);
	wh_tls_meter_clear(&layer->meter);
}
