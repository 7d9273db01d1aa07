/* A data core's part in TLS handshakes: it limits them, and passes each step to the thread. */
#include "drivers/tls/layer.h"

#define HANDSHAKE_US (10 * WH_SECOND_US)
#define HANDSHAKES_MAX 1024
#define STEP_INPUT_BYTES (8 * WH_KIB)
#define STEP_OUTPUT_BYTES (8 * WH_KIB)

void wh_tls_handshake_leave(struct wh_tls_connection *connection)
{
	connection->layer->handshake_count -= wh_list_linked(&connection->handshake_link);
	wh_list_remove(&connection->handshake_link);
}

/* Evicts the oldest handshakes, so clients that never finish cannot keep others out. */
static void keep_within_bounds(struct wh_tls_layer *layer)
{
	while (layer->handshake_count > 0) {
		const char *failure;

		if (layer->handshake_count > HANDSHAKES_MAX)
			failure = "it was still in its handshake when its place was needed";
		else if (layer->charged_bytes > layer->config.allowance_bytes ||
			 wh_heap_is_overfull(layer->config.heap))
			failure = "TLS has used up its share of --memory";
		else
			return;
		wh_tls_disconnect(
			WH_LIST_FIRST(&layer->handshakes, struct wh_tls_connection, handshake_link),
			WH_TLS_ABORT, failure);
	}
}

/* Queued input is in the heap already, but must also count against `allowance_bytes`. */
static void charge_handshake(struct wh_tls_connection *connection)
{
	size_t waiting = wh_sendq_bytes(&connection->rx_queue);

	wh_tls_charge(connection, connection->handshake_bytes + waiting);
	if (connection->lower->refuses_input && waiting <= STEP_INPUT_BYTES)
		connection->lower->ops->resume(connection->lower);
	connection->lower->refuses_input = waiting > STEP_INPUT_BYTES;
	keep_within_bounds(connection->layer);
}

void wh_tls_handshake_advance(struct wh_tls_connection *connection)
{
	charge_handshake(connection);
	if (connection->lower == NULL || connection->is_offloaded)
		return;
	if (wh_sendq_bytes(&connection->rx_queue) > 0 || connection->engine.state == WH_TLS_WRITING)
		wh_list_join(&connection->layer->queue, &connection->queue_link);
	else if (connection->input_ended)
		wh_tls_disconnect(connection, WH_TLS_GRACEFUL, wh_tls_peer_gone_reason(connection));
}

void wh_tls_handshake_begin(struct wh_tls_connection *connection)
{
	struct wh_tls_layer *layer = connection->layer;

	wh_timer_set(layer->config.wheel, &connection->deadline,
		     layer->now_us + (layer->config.handshake_us ?: HANDSHAKE_US));
	if (!connection->is_client) {
		wh_list_append(&layer->handshakes, &connection->handshake_link);
		layer->handshake_count++;
	}
	wh_tls_handshake_advance(connection);
}

/* The thread works on a copy, since more input may arrive or the lower transport may close. */
static void prepare_step(struct wh_tls_connection *connection)
{
	struct wh_tls_engine *engine = &connection->engine;
	size_t bytes = WH_MIN(wh_sendq_bytes(&connection->rx_queue), STEP_INPUT_BYTES);

	connection->step_buffer =
		wh_heap_alloc(connection->layer->config.heap, STEP_OUTPUT_BYTES + bytes);
	connection->step_input_bytes = bytes;
	engine->output_at = connection->step_buffer;
	engine->output_end = connection->step_buffer + STEP_OUTPUT_BYTES;
	engine->input = wh_tls_gather(&connection->rx_queue, engine->output_end, bytes);
}

static void finish_step(struct wh_tls_connection *connection)
{
	struct wh_tls_engine *engine = &connection->engine;
	struct wh_transport *lower = connection->lower;

	wh_sendq_drop(&connection->rx_queue, connection->step_input_bytes - engine->input.size);
	engine->input.size = 0;
	wh_sendq_write(&lower->out,
		       wh_bytes_of(connection->step_buffer,
				   (size_t)(engine->output_at - connection->step_buffer)));
	lower->ops->flush(lower);
	connection->handshake_bytes = engine->held_bytes;
}

void wh_tls_submit(struct wh_tls_layer *layer)
{
	if (layer->offloaded_count == WH_TLS_OFFLOADED_MAX)
		return;
	while (layer->offloaded_count < WH_TLS_OFFLOADED_MAX && !wh_list_empty(&layer->queue)) {
		struct wh_tls_connection *connection =
			WH_LIST_POP(&layer->queue, struct wh_tls_connection, queue_link);

		if (connection->engine.state != WH_TLS_CLOSED)
			prepare_step(connection);
		connection->is_offloaded = true;
		layer->offloaded_count++;
		wh_tls_ring_push(&layer->rings->to_thread, &connection->engine);
	}
	wh_doorbell_ring(layer->rings->thread_doorbell);
}

/* A connection to be freed goes to the front of the queue, so the thread frees as fast as it
 * allocates. If it only has a failure to log and the ring is full, it is freed at once. */
void wh_tls_retire(struct wh_tls_connection *connection)
{
	struct wh_tls_layer *layer = connection->layer;
	struct wh_tls_engine *engine = &connection->engine;

	if (engine->state != WH_TLS_CLOSED && engine->failure == NULL && engine->error == 0)
		engine->failure = connection->failure;
	engine->state = WH_TLS_CLOSED;
	if (engine->ssl == NULL &&
	    (engine->failure == NULL || layer->offloaded_count == WH_TLS_OFFLOADED_MAX))
		wh_tls_free(connection);
	else
		wh_list_join(layer->queue.next, &connection->queue_link);
}

static void open_transport(struct wh_tls_connection *connection)
{
	const struct wh_transport_handler *handler = &connection->layer->config.handler;
	bool input_ended = connection->input_ended;

	charge_handshake(connection);
	if (connection->lower == NULL)
		return;
	wh_tls_handshake_leave(connection);
	wh_timer_stop(&connection->deadline);
	connection->engine.records = &connection->lower->out;
	connection->transport.security = &connection->engine.security;
	connection->is_open = connection->has_owner = true;
	connection->input_ended = false;
	if (!handler->opened(handler->context, &connection->transport))
		connection->transport.ops->abort(&connection->transport);
	while (wh_sendq_bytes(&connection->rx_queue) > 0) {
		struct wh_bytes early = wh_sendq_peek(&connection->rx_queue, 0);

		wh_tls_decrypt(connection, early);
		wh_sendq_drop(&connection->rx_queue, early.size);
	}
	if (input_ended && connection->lower != NULL)
		wh_tls_end_input(connection);
}

static void on_step_done(struct wh_tls_connection *connection)
{
	connection->is_offloaded = false;
	connection->layer->offloaded_count--;
	if (connection->lower != NULL)
		finish_step(connection);
	wh_heap_free(connection->layer->config.heap, connection->step_buffer);
	connection->step_buffer = NULL;
	if (connection->lower == NULL || connection->engine.state == WH_TLS_CLOSED)
		wh_tls_disconnect(connection, WH_TLS_GRACEFUL, NULL);
	else if (connection->engine.state == WH_TLS_ESTABLISHED)
		open_transport(connection);
	else
		wh_tls_handshake_advance(connection);
}

bool wh_tls_receive(struct wh_tls_layer *layer, uint64_t now_us)
{
	unsigned offloaded_before = layer->offloaded_count;

	layer->now_us = now_us;
	while (layer->offloaded_count > 0 && !wh_tls_ring_is_empty(&layer->rings->to_core))
		on_step_done(WH_CONTAINER_OF(wh_tls_ring_pop(&layer->rings->to_core),
					     struct wh_tls_connection, engine));
	return layer->offloaded_count < offloaded_before;
}
