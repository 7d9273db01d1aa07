/* A core's part in a handshake: it bounds them, and carries bytes to and from the thread. */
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

/* The oldest go, so clients that never finish cannot keep others out. */
static void keep_within_bounds(struct wh_tls_layer *layer)
{
	while (layer->handshake_count > 0) {
		const char *failure;

		if (layer->handshake_count > HANDSHAKES_MAX)
			failure = "it was still in its handshake when its place was needed";
		else if (layer->charged_bytes > layer->host.allowance_bytes ||
			 wh_heap_is_overfull(layer->host.heap))
			failure = "TLS has used up its share of --memory";
		else
			return;
		wh_tls_hang_up(
			WH_LIST_FIRST(&layer->handshakes, struct wh_tls_connection, handshake_link),
			WH_TLS_BY_RESET, failure);
	}
}

/* Input that waits here is in the heap already, but must count against the allowance too. */
static void charge_handshake(struct wh_tls_connection *connection)
{
	size_t waiting = wh_sendq_bytes(&connection->inbox);

	wh_tls_charge(connection, connection->handshake_bytes + waiting);
	if (connection->wire->refuses_input && waiting <= STEP_INPUT_BYTES)
		connection->wire->ops->resume(connection->wire);
	connection->wire->refuses_input = waiting > STEP_INPUT_BYTES;
	keep_within_bounds(connection->layer);
}

void wh_tls_handshake_advance(struct wh_tls_connection *connection)
{
	charge_handshake(connection);
	if (connection->wire == NULL || connection->is_away)
		return;
	if (wh_sendq_bytes(&connection->inbox) > 0 || connection->engine.state == WH_TLS_WRITING)
		wh_list_join(&connection->layer->queue, &connection->queue_link);
	else if (connection->input_ended)
		wh_tls_hang_up(connection, WH_TLS_IN_ORDER, wh_tls_desertion(connection));
}

void wh_tls_handshake_begin(struct wh_tls_connection *connection)
{
	struct wh_tls_layer *layer = connection->layer;

	wh_timer_set(layer->host.wheel, &connection->deadline, layer->now_us + HANDSHAKE_US);
	if (!connection->is_dialled) {
		wh_list_append(&layer->handshakes, &connection->handshake_link);
		layer->handshake_count++;
	}
	wh_tls_handshake_advance(connection);
}

/* The thread gets copies, since more may arrive, or the wire may go, while it works. */
static void pack(struct wh_tls_connection *connection)
{
	struct wh_tls_engine *engine = &connection->engine;
	size_t bytes = WH_MIN(wh_sendq_bytes(&connection->inbox), STEP_INPUT_BYTES);

	connection->parcel = wh_heap_alloc(connection->layer->host.heap, STEP_OUTPUT_BYTES + bytes);
	connection->parcel_input_bytes = bytes;
	engine->output_at = connection->parcel;
	engine->output_end = connection->parcel + STEP_OUTPUT_BYTES;
	engine->input = wh_tls_gather(&connection->inbox, engine->output_end, bytes);
}

static void unpack(struct wh_tls_connection *connection)
{
	struct wh_tls_engine *engine = &connection->engine;
	struct wh_transport *wire = connection->wire;

	wh_sendq_drop(&connection->inbox, connection->parcel_input_bytes - engine->input.size);
	engine->input.size = 0;
	wh_sendq_write(&wire->out, wh_bytes_of(connection->parcel,
					       (size_t)(engine->output_at - connection->parcel)));
	wire->ops->flush(wire);
	connection->handshake_bytes = engine->held_bytes;
}

void wh_tls_hand_over(struct wh_tls_layer *layer)
{
	if (layer->away_count == WH_TLS_AWAY_MAX)
		return;
	while (layer->away_count < WH_TLS_AWAY_MAX && !wh_list_empty(&layer->queue)) {
		struct wh_tls_connection *connection =
			WH_LIST_POP(&layer->queue, struct wh_tls_connection, queue_link);

		if (connection->engine.state != WH_TLS_OVER)
			pack(connection);
		connection->is_away = true;
		layer->away_count++;
		wh_tls_ring_push(&layer->lane->to_thread, &connection->engine);
	}
	wh_doorbell_ring(layer->lane->thread_doorbell);
}

/* These go to the front of the queue, so the thread frees as fast as it makes. One that has only a
 * line for the log does not wait at all. */
void wh_tls_retire(struct wh_tls_connection *connection)
{
	struct wh_tls_layer *layer = connection->layer;
	struct wh_tls_engine *engine = &connection->engine;

	if (engine->state != WH_TLS_OVER && engine->failure == NULL && engine->error == 0)
		engine->failure = connection->failure;
	engine->state = WH_TLS_OVER;
	if (engine->ssl == NULL &&
	    (engine->failure == NULL || layer->away_count == WH_TLS_AWAY_MAX))
		wh_tls_free(connection);
	else
		wh_list_join(layer->queue.next, &connection->queue_link);
}

static void open_stream(struct wh_tls_connection *connection)
{
	const struct wh_transport_handler *handler = &connection->layer->host.handler;
	bool input_ended = connection->input_ended;

	charge_handshake(connection);
	if (connection->wire == NULL)
		return;
	wh_tls_handshake_leave(connection);
	wh_timer_stop(&connection->deadline);
	connection->engine.records = &connection->wire->out;
	connection->transport.security = &connection->engine.security;
	connection->is_open = connection->has_owner = true;
	connection->input_ended = false;
	if (!handler->opened(handler->context, &connection->transport))
		connection->transport.ops->abort(&connection->transport);
	while (wh_sendq_bytes(&connection->inbox) > 0) {
		struct wh_bytes early = wh_sendq_peek(&connection->inbox, 0);

		wh_tls_decrypt(connection, early);
		wh_sendq_drop(&connection->inbox, early.size);
	}
	if (input_ended && connection->wire != NULL)
		wh_tls_end_input(connection);
}

static void take_back(struct wh_tls_connection *connection)
{
	connection->is_away = false;
	connection->layer->away_count--;
	if (connection->wire != NULL)
		unpack(connection);
	wh_heap_free(connection->layer->host.heap, connection->parcel);
	connection->parcel = NULL;
	if (connection->wire == NULL || connection->engine.state == WH_TLS_OVER)
		wh_tls_hang_up(connection, WH_TLS_IN_ORDER, NULL);
	else if (connection->engine.state == WH_TLS_ESTABLISHED)
		open_stream(connection);
	else
		wh_tls_handshake_advance(connection);
}

bool wh_tls_receive(struct wh_tls_layer *layer, uint64_t now_us)
{
	unsigned away_before = layer->away_count;

	layer->now_us = now_us;
	while (layer->away_count > 0 && !wh_tls_ring_is_empty(&layer->lane->to_core))
		take_back(WH_CONTAINER_OF(wh_tls_ring_pop(&layer->lane->to_core),
					  struct wh_tls_connection, engine));
	return layer->away_count < away_before;
}
