/* Encrypts and decrypts an established connection's records, on the connection's own core. */
#include <openssl/err.h>

#include "drivers/tls/layer.h"

/* The most unsent ciphertext. This also bounds a connection's work in one poll iteration. */
#define STAGED_BYTES_MAX (128 * WH_KIB)

/* AES-GCM is safe for 2^24.5 records under one key (RFC 8446 5.5). */
#define RECORDS_PER_KEY (UINT32_C(1) << 24)

struct wh_bytes wh_tls_gather(struct wh_sendq *queue, uint8_t *to, size_t bytes)
{
	for (size_t at = 0; at < bytes;) {
		struct wh_bytes piece = wh_sendq_peek(queue, at);

		piece.size = WH_MIN(piece.size, bytes - at);
		wh_copy(to + at, piece);
		at += piece.size;
	}
	return wh_bytes_of(to, bytes);
}

/* A partial record inside OpenSSL does not count as held, or the window could close on its rest. */
void wh_tls_pass_backpressure(struct wh_tls_connection *connection)
{
	struct wh_transport *transport = &connection->transport, *lower = connection->lower;

	if (transport->held_bytes < lower->held_bytes ||
	    lower->refuses_input > transport->refuses_input)
		lower->ops->resume(lower);
	lower->held_bytes = transport->held_bytes;
	lower->refuses_input = transport->refuses_input;
}

static void stop_allocator(struct wh_tls_connection *connection)
{
	wh_tls_allocator_stop(&connection->layer->allocator, &connection->engine.held_bytes);
	wh_tls_charge(connection, connection->engine.held_bytes);
}

/* Decrypts into the layer's buffer while a whole record fits. Sets `*error` to the SSL_ERROR code
 * if OpenSSL stopped first. */
static struct wh_bytes read_batch(struct wh_tls_connection *connection, int *error)
{
	struct wh_tls_engine *engine = &connection->engine;
	struct wh_tls_layer *layer = connection->layer;
	size_t filled = 0, bytes;

	wh_tls_allocator_start(&layer->allocator);
	while (*error == SSL_ERROR_NONE && engine->input.size > 0 &&
	       filled + WH_TLS_RECORD_BYTES <= sizeof(layer->plain)) {
		if (SSL_read_ex(engine->ssl, layer->plain + filled, WH_TLS_RECORD_BYTES, &bytes) ==
		    1)
			filled += bytes;
		else if (SSL_want_read(engine->ssl))
			*error = SSL_ERROR_WANT_READ;
		else
			*error = SSL_get_error(engine->ssl, 0);
	}
	stop_allocator(connection);
	return wh_bytes_of(layer->plain, filled);
}

void wh_tls_decrypt(struct wh_tls_connection *connection, struct wh_bytes bytes)
{
	struct wh_tls_engine *engine = &connection->engine;
	struct wh_tls_layer *layer = connection->layer;
	int error = SSL_ERROR_NONE;
	bool has_failed = false;

	if (layer->now_us >= connection->second_ends_us) {
		connection->second_ends_us = layer->now_us + WH_SECOND_US;
		engine->post_handshake_count = 0;
	}
	engine->input = bytes;
	while (error == SSL_ERROR_NONE && engine->input.size > 0 && connection->has_owner &&
	       connection->lower != NULL && !connection->input_ended && !has_failed) {
		struct wh_bytes plain = read_batch(connection, &error);

		has_failed = engine->failure != NULL || error == SSL_ERROR_SSL ||
			     error == SSL_ERROR_SYSCALL;
		if (has_failed)
			wh_tls_engine_take_error(engine);
		if (plain.size > 0)
			layer->config.handler.received(connection->transport.owner, plain);
	}
	engine->input.size = 0;
	if (connection->lower == NULL)
		return;
	wh_tls_pass_backpressure(connection);
	if (has_failed) /* OpenSSL has queued an alert, which a reset would discard. */
		wh_tls_disconnect(connection, WH_TLS_GRACEFUL, NULL);
	else if (error == SSL_ERROR_ZERO_RETURN)
		wh_tls_end_input(connection);
}

static bool write_record(struct wh_tls_connection *connection, struct wh_bytes plain)
{
	SSL *ssl = connection->engine.ssl;
	size_t written;

	if (++connection->records_sent >= RECORDS_PER_KEY && SSL_version(ssl) == TLS1_3_VERSION &&
	    SSL_is_init_finished(ssl)) {
		SSL_key_update(ssl, SSL_KEY_UPDATE_NOT_REQUESTED);
		connection->records_sent = 0;
	}
	wh_tls_allocator_start(&connection->layer->allocator);

	bool is_written = SSL_write_ex(ssl, plain.data, plain.size, &written) == 1;

	stop_allocator(connection);
	return is_written;
}

/* Records are filled to the maximum, across the boundaries of messages and buffers. */
void wh_tls_encrypt(struct wh_tls_connection *connection)
{
	struct wh_transport *transport = &connection->transport, *lower = connection->lower;
	struct wh_sendq *out = &transport->out;

	while (wh_sendq_bytes(out) > 0 && wh_transport_unsent_bytes(lower) < STAGED_BYTES_MAX) {
		size_t bytes = WH_MIN(wh_sendq_bytes(out), WH_TLS_RECORD_BYTES);
		struct wh_bytes plain = wh_sendq_peek(out, 0);

		if (plain.size < bytes)
			plain = wh_tls_gather(out, connection->layer->plain, bytes);
		if (!write_record(connection, wh_bytes_of(plain.data, bytes))) {
			wh_tls_engine_take_error(&connection->engine);
			wh_tls_disconnect(connection, WH_TLS_GRACEFUL, NULL);
			return;
		}
		wh_sendq_drop(out, bytes);
	}
	transport->staged_bytes = (uint32_t)wh_transport_unsent_bytes(lower);
	if (transport->staged_bytes > 0)
		lower->ops->flush(lower);
}

void wh_tls_shutdown(struct wh_tls_connection *connection)
{
	wh_tls_allocator_start(&connection->layer->allocator);
	if (SSL_shutdown(connection->engine.ssl) < 0)
		ERR_clear_error();
	stop_allocator(connection);
	wh_tls_disconnect(connection, WH_TLS_GRACEFUL, NULL);
}
