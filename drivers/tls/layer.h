/* The private part of one core's TLS layer. Owner of every struct: that core. */
#pragma once

#include "drivers/tls/handshake_rings.h"
#include "drivers/tls/memory.h"

#define WH_TLS_RECORD_BYTES (16 * WH_KIB) /* the most plain text in a record (RFC 8446 5.1) */

/* Freed once the lower transport and the application are done and the thread has freed `ssl`. */
struct wh_tls_connection {
	struct wh_transport transport; /* plain text, for the application */
	struct wh_transport *lower;    /* carries the records; NULL once closed */
	struct wh_tls_layer *layer;

	bool has_owner;      /* between `opened` or wh_tls_connect, and `close` or `abort` */
	bool is_open;        /* the handshake has succeeded */
	bool is_client;      /* we opened the connection */
	bool input_ended;    /* by a FIN, or by close_notify */
	bool is_offloaded;   /* the handshake thread has the engine */
	const char *failure; /* a constant reason, passed to the engine for the log */

	struct wh_sendq rx_queue; /* input that arrived during the handshake */
	uint8_t *step_buffer;     /* the output and input of an offloaded step */
	size_t step_input_bytes;
	size_t handshake_bytes; /* what OpenSSL held after the last step */
	size_t charged_bytes;
	uint32_t records_sent;    /* with the current key */
	uint64_t second_ends_us;  /* when `post_handshake_count` is next cleared */
	struct wh_timer deadline; /* for the handshake, and for a close */
	struct wh_list link, due_link, queue_link, handshake_link;
	struct wh_tls_engine engine;
};

struct wh_tls_layer {
	struct wh_tls_layer_config config;
	struct wh_transport_handler lower_handler;
	struct wh_tls_handshake_rings *rings;
	struct wh_tls_allocator allocator;
	uint64_t now_us;
	size_t charged_bytes;
	unsigned offloaded_count, handshake_count;
	struct wh_list connections;
	struct wh_list due;        /* awaiting the transmit stage */
	struct wh_list queue;      /* awaiting room in the ring to the thread */
	struct wh_list handshakes; /* oldest first */
	uint8_t plain[4 * WH_TLS_RECORD_BYTES];
};

enum wh_tls_close_mode {
	WH_TLS_GRACEFUL, /* sends what the lower transport has queued */
	WH_TLS_ABORT
};

/* connection.c */

/* Sets how many bytes of OpenSSL's memory the connection is charged with. */
void wh_tls_charge(struct wh_tls_connection *connection, size_t bytes);

/* Closes the lower transport and tells the application. `failure` is a constant to log, or NULL. */
void wh_tls_disconnect(struct wh_tls_connection *connection, enum wh_tls_close_mode how,
		       const char *failure);

/* Handles the end of the peer's input. */
void wh_tls_end_input(struct wh_tls_connection *connection);

void wh_tls_free(struct wh_tls_connection *connection);

/* handshake.c */

/* Call `begin` when the lower transport opens. Call `advance` after each change of input, to queue
 * the next step for the thread if there is one. `leave` removes the connection from the layer's
 * count of handshakes, however the handshake ended. */
void wh_tls_handshake_begin(struct wh_tls_connection *connection);
void wh_tls_handshake_advance(struct wh_tls_connection *connection);
void wh_tls_handshake_leave(struct wh_tls_connection *connection);

/* The reason to log when the peer is gone, or NULL. A health check sends nothing, so gets none. */
static inline const char *wh_tls_peer_gone_reason(const struct wh_tls_connection *connection)
{
	return !connection->is_open && connection->rx_queue.back > 0
		       ? "it went away during the handshake"
		       : NULL;
}

/* Frees a connection that the lower transport, the application and the thread have all released. It
 * may first have to go to the thread, to free `ssl` or to log a failure. */
void wh_tls_retire(struct wh_tls_connection *connection);

/* Pushes queued connections to the handshake thread, as far as the ring has room. */
void wh_tls_submit(struct wh_tls_layer *layer);

/* records.c */

/* Copies the first `bytes` of the queue, and returns the copy. */
struct wh_bytes wh_tls_gather(struct wh_sendq *queue, uint8_t *to, size_t bytes);

void wh_tls_decrypt(struct wh_tls_connection *connection, struct wh_bytes bytes);
void wh_tls_encrypt(struct wh_tls_connection *connection);

/* Sends close_notify, and disconnects. */
void wh_tls_shutdown(struct wh_tls_connection *connection);

/* Passes the application's back-pressure on to the lower transport. */
void wh_tls_pass_backpressure(struct wh_tls_connection *connection);
