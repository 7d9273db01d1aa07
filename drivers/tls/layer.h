/* What the files of a core's layer share. Owner of every struct: that core. */
#pragma once

#include "drivers/tls/lane.h"
#include "drivers/tls/memory.h"

#define WH_TLS_RECORD_BYTES (16 * WH_KIB) /* of plain text, at most (RFC 8446 5.1) */

/* It lasts until it has neither a wire nor an owner, and the thread has freed OpenSSL's part. */
struct wh_tls_connection {
	struct wh_transport transport; /* the application's */
	struct wh_transport *wire;     /* the transport's; NULL once it is closed */
	struct wh_tls_layer *layer;

	bool has_owner;      /* between `opened` or wh_tls_connect, and `close` or `abort` */
	bool is_open;        /* the handshake has succeeded */
	bool is_dialled;     /* by us */
	bool input_ended;    /* by a FIN, or by close_notify */
	bool is_away;        /* the thread has the engine */
	const char *failure; /* which goes to the engine in the end */

	struct wh_sendq inbox; /* what has arrived, until the handshake is over */
	uint8_t *parcel;       /* the input and output of a step that is away */
	size_t parcel_input_bytes;
	size_t handshake_bytes; /* what OpenSSL held after the last step */
	size_t charged_bytes;
	uint32_t records_sent;    /* with the present key */
	uint64_t second_ends_us;  /* when the engine's late messages are forgotten */
	struct wh_timer deadline; /* for the handshake, and for a close */
	struct wh_list link, due_link, queue_link, handshake_link;
	struct wh_tls_engine engine;
};

struct wh_tls_layer {
	struct wh_tls_host host;
	struct wh_transport_handler wire_handler;
	struct wh_tls_lane *lane;
	struct wh_tls_meter meter;
	uint64_t now_us;
	size_t charged_bytes;
	unsigned away_count, handshake_count;
	struct wh_list connections;
	struct wh_list due;        /* for the transmit stage */
	struct wh_list queue;      /* for the thread */
	struct wh_list handshakes; /* oldest first */
	uint8_t plain[4 * WH_TLS_RECORD_BYTES];
};

enum wh_tls_parting {
	WH_TLS_IN_ORDER, /* after what is queued on the wire */
	WH_TLS_BY_RESET
};

/* connection.c */

/* Sets how much of OpenSSL's memory is counted for the connection. */
void wh_tls_charge(struct wh_tls_connection *connection, size_t bytes);

/* Lets go of the wire, and tells the owner. `failure` is a constant for the log, or NULL. */
void wh_tls_hang_up(struct wh_tls_connection *connection, enum wh_tls_parting how,
		    const char *failure);

/* The peer will send no more. */
void wh_tls_end_input(struct wh_tls_connection *connection);

void wh_tls_free(struct wh_tls_connection *connection);

/* handover.c */

/* A handshake begins when the wire is open. It advances after each change of its input, which
 * queues it for the thread if that has something to do. It leaves the layer's count of handshakes
 * however it ends. */
void wh_tls_handshake_begin(struct wh_tls_connection *connection);
void wh_tls_handshake_advance(struct wh_tls_connection *connection);
void wh_tls_handshake_leave(struct wh_tls_connection *connection);

/* What to log of a peer that has gone, or NULL. Health checks say nothing, and are not logged. */
static inline const char *wh_tls_desertion(const struct wh_tls_connection *connection)
{
	return !connection->is_open && connection->inbox.back > 0
		       ? "it went away during the handshake"
		       : NULL;
}

/* Frees a connection that has neither a wire nor an owner and is not away, or first sends it to
 * the thread. */
void wh_tls_retire(struct wh_tls_connection *connection);

/* Gives the thread what waits for it, as far as there is room. */
void wh_tls_hand_over(struct wh_tls_layer *layer);

/* records.c */

/* Copies the first `bytes` of the queue, and returns the copy. */
struct wh_bytes wh_tls_gather(struct wh_sendq *queue, uint8_t *to, size_t bytes);

void wh_tls_decrypt(struct wh_tls_connection *connection, struct wh_bytes bytes);
void wh_tls_encrypt(struct wh_tls_connection *connection);

/* Sends close_notify, and hangs up. */
void wh_tls_say_goodbye(struct wh_tls_connection *connection);

/* Passes the application's back-pressure on to the wire. */
void wh_tls_mirror_input(struct wh_tls_connection *connection);
