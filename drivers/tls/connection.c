/* A TLS connection's life cycle. It is a handler to the lower transport, and a transport itself. */
#include "drivers/tls/layer.h"

#define CLOSE_US (30 * WH_SECOND_US)

static struct wh_tls_connection *connection_of(struct wh_transport *transport)
{
	return WH_CONTAINER_OF(transport, struct wh_tls_connection, transport);
}

static void schedule(struct wh_tls_connection *connection)
{
	wh_list_join(&connection->layer->due, &connection->due_link);
}

/* OpenSSL's memory is added to the heap's usage, which is what the memory budget reads. */
void wh_tls_charge(struct wh_tls_connection *connection, size_t bytes)
{
	struct wh_tls_layer *layer = connection->layer;

	layer->charged_bytes += bytes - connection->charged_bytes;
	layer->config.heap->used_bytes += bytes - connection->charged_bytes;
	connection->charged_bytes = bytes;
}

void wh_tls_disconnect(struct wh_tls_connection *connection, enum wh_tls_close_mode how,
		       const char *failure)
{
	struct wh_transport *lower = connection->lower;

	schedule(connection);
	if (lower == NULL)
		return;
	connection->lower = NULL;
	connection->failure = failure;
	if (how == WH_TLS_GRACEFUL)
		lower->ops->close(lower);
	else
		lower->ops->abort(lower);
	wh_timer_stop(&connection->deadline);
	wh_list_remove(&connection->queue_link);
	wh_tls_handshake_leave(connection);
	wh_tls_charge(connection, 0);
	if (connection->has_owner)
		connection->layer->config.handler.ended(connection->transport.owner,
							WH_TRANSPORT_BROKEN);
}

/* A FIN without close_notify is accepted too. AMQP has its own close handshake, so a truncation
 * cannot go unnoticed. */
void wh_tls_end_input(struct wh_tls_connection *connection)
{
	bool is_first = !connection->input_ended;

	connection->input_ended = true;
	if (!connection->is_open)
		wh_tls_handshake_advance(connection);
	else if (is_first && connection->has_owner)
		connection->layer->config.handler.ended(connection->transport.owner,
							WH_TRANSPORT_FINISHED);
}

const struct wh_transport *wh_tls_transport_over(const struct wh_transport *lower)
{
	const struct wh_tls_connection *connection = lower->owner;

	return connection->has_owner ? &connection->transport : NULL;
}

static void transport_flush(struct wh_transport *transport)
{
	schedule(connection_of(transport));
}

static void transport_resume(struct wh_transport *transport)
{
	struct wh_tls_connection *connection = connection_of(transport);

	if (connection->lower != NULL && connection->is_open)
		wh_tls_pass_backpressure(connection);
}

static void transport_abort(struct wh_transport *transport)
{
	connection_of(transport)->has_owner = false;
	wh_tls_disconnect(connection_of(transport), WH_TLS_ABORT, NULL);
}

static void transport_close(struct wh_transport *transport)
{
	struct wh_tls_connection *connection = connection_of(transport);
	struct wh_tls_layer *layer = connection->layer;

	if (connection->lower == NULL || !connection->is_open) {
		transport_abort(transport);
		return;
	}
	connection->has_owner = false;
	transport->held_bytes = 0;
	transport->refuses_input = false;
	wh_tls_pass_backpressure(connection);
	wh_timer_set(layer->config.wheel, &connection->deadline, layer->now_us + CLOSE_US);
	schedule(connection);
}

static struct wh_transport_stats transport_measure(struct wh_transport *transport)
{
	struct wh_transport *lower = connection_of(transport)->lower;

	return lower != NULL ? lower->ops->measure(lower) : (struct wh_transport_stats){ 0 };
}

static struct wh_endpoint transport_tcp_peer(struct wh_transport *transport)
{
	struct wh_transport *lower = connection_of(transport)->lower;

	return lower != NULL ? wh_transport_tcp_peer(lower) : transport->peer;
}

static const struct wh_transport_ops transport_ops = { transport_flush,   transport_resume,
						       transport_close,   transport_abort,
						       transport_measure, transport_tcp_peer };

static void on_deadline(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_tls_connection *connection =
		WH_CONTAINER_OF(timer, struct wh_tls_connection, deadline);

	(void)now_us;
	wh_tls_disconnect(connection, WH_TLS_ABORT,
			  connection->is_open ? NULL : "it did not finish the handshake in time");
}

static struct wh_tls_connection *create(struct wh_tls_layer *layer)
{
	struct wh_tls_connection *connection =
		wh_heap_zalloc(layer->config.heap, sizeof(*connection));

	connection->transport.ops = &transport_ops;
	connection->layer = layer;
	wh_sendq_init(&connection->transport.out, layer->config.heap);
	wh_sendq_init(&connection->rx_queue, layer->config.heap);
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
	wh_heap_free(connection->layer->config.heap, connection);
}

static bool on_opened(void *context, struct wh_transport *lower)
{
	struct wh_tls_connection *connection =
		lower->owner != NULL ? lower->owner : create(context);

	lower->owner = connection;
	lower->wants_sent = true;
	connection->lower = lower;
	connection->transport.peer = connection->engine.peer = lower->peer;
	connection->transport.local = lower->local;
	wh_tls_handshake_begin(connection);
	return true;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	struct wh_tls_connection *connection = owner;

	/* What came with a PROXY header is passed on even if `opened` has evicted the connection.
	 */
	if (connection->lower == NULL)
		return;
	if (connection->is_open) {
		wh_tls_decrypt(connection, bytes);
		return;
	}
	wh_sendq_write(&connection->rx_queue, bytes);
	wh_tls_handshake_advance(connection);
}

/* Encrypts more only in the next poll iteration, so that a huge message does not hog the core. */
static void on_sent(void *owner)
{
	struct wh_tls_connection *connection = owner;
	struct wh_transport *transport = &connection->transport;

	if (!connection->is_open)
		return;
	transport->staged_bytes = (uint32_t)wh_transport_unsent_bytes(connection->lower);
	if (wh_sendq_bytes(&transport->out) > 0)
		schedule(connection);
	if (connection->has_owner && transport->wants_sent)
		connection->layer->config.handler.sent(transport->owner);
}

static void on_ended(void *owner, enum wh_transport_end how)
{
	struct wh_tls_connection *connection = owner;

	if (how == WH_TRANSPORT_FINISHED)
		wh_tls_end_input(connection);
	else
		wh_tls_disconnect(connection, WH_TLS_ABORT, wh_tls_peer_gone_reason(connection));
}

static void service(struct wh_tls_connection *connection)
{
	struct wh_transport *transport = &connection->transport;

	if (connection->lower == NULL) {
		wh_sendq_clear(&transport->out);
		wh_sendq_clear(&connection->rx_queue);
		transport->staged_bytes = 0;
		if (!connection->has_owner && !connection->is_offloaded)
			wh_tls_retire(connection);
	} else if (connection->is_open) {
		wh_tls_encrypt(connection);
		if (connection->lower != NULL && !connection->has_owner &&
		    wh_sendq_bytes(&transport->out) == 0)
			wh_tls_shutdown(connection);
	}
}

bool wh_tls_transmit(struct wh_tls_layer *layer)
{
	bool worked = !wh_list_empty(&layer->due);

	while (!wh_list_empty(&layer->due))
		service(WH_LIST_POP(&layer->due, struct wh_tls_connection, due_link));
	if (!wh_list_empty(&layer->queue))
		wh_tls_submit(layer);
	return worked;
}

bool wh_tls_pending(const struct wh_tls_layer *layer)
{
	return !wh_list_empty(&layer->due) || !wh_tls_ring_is_empty(&layer->rings->to_core);
}

struct wh_transport *wh_tls_connect(struct wh_tls_layer *layer, wh_tls_dial_fn *dial, void *context,
				    void *owner)
{
	struct wh_tls_connection *connection = create(layer);

	connection->lower = dial(context, connection);
	if (connection->lower == NULL) {
		wh_tls_free(connection);
		return NULL;
	}
	connection->has_owner = connection->is_client = true;
	connection->transport.owner = owner;
	connection->engine.state = WH_TLS_WRITING;
	return &connection->transport;
}

struct wh_tls_layer *wh_tls_layer_create(struct wh_tls *tls, unsigned core,
					 const struct wh_tls_layer_config *config)
{
	struct wh_tls_layer *layer = wh_heap_zalloc(config->heap, sizeof(*layer));

	layer->config = *config;
	layer->lower_handler =
		(struct wh_transport_handler){ layer,   on_opened, on_received,
					       on_sent, on_ended,  config->handler.is_low_memory };
	layer->rings = wh_tls_handshake_rings(tls, core);
	layer->rings->core_doorbell = config->doorbell;
	layer->rings->layer = layer;
	wh_list_init(&layer->connections);
	wh_list_init(&layer->due);
	wh_list_init(&layer->queue);
	wh_list_init(&layer->handshakes);
	return layer;
}

const struct wh_transport_handler *wh_tls_handler(const struct wh_tls_layer *layer)
{
	return &layer->lower_handler;
}

/* Frees only OpenSSL's memory. The rest is freed with the core's heap. */
void wh_tls_layer_destroy(struct wh_tls_layer *layer)
{
	WH_LIST_FOR_EACH(link, &layer->connections)
		SSL_free(WH_CONTAINER_OF(link, struct wh_tls_connection, link)->engine.ssl);
	wh_tls_allocator_clear(&layer->allocator);
}
