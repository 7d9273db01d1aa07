/* What the files of drivers/link share. A link is what the control core sees: a state and two
 * rings. A connection is what wh-repl keeps: a socket and its TLS. An inbound connection gets a
 * link only when its handshake has succeeded, and a connection outlives its link while it closes.
 *
 *   send    -> output ring -> SSL_write -> BIO pair -> send(2)
 *   receive <- input ring  <- SSL_read  <- BIO pair <- recv(2)
 *
 * The BIO pair lets one system call carry many records. OpenSSL's own read-ahead would move the
 * rest of its buffer after each record. */
#pragma once

#include <pthread.h>

#include "drivers/host/host.h"
#include "drivers/link/address.h"
#include "drivers/link/link.h"
#include "drivers/link/ring.h"
#include "drivers/link/secret.h"

#define WH_LINK_OUTPUT_BYTES (2 * WH_LINK_ROOM_BYTES)
#define WH_LINK_INPUT_BYTES WH_MIB
#define WH_LINK_BATCH_BYTES (256 * WH_KIB) /* the most in one system call */

#define WH_LINK_HANDSHAKES_MAX 32 /* inbound */
#define WH_LINK_CLOSING_MAX 16
#define WH_LINK_CONNECTIONS_MAX (WH_LINKS_MAX + WH_LINK_HANDSHAKES_MAX + WH_LINK_CLOSING_MAX)
_Static_assert(WH_LINK_CONNECTIONS_MAX <= 64, "connections are listed in a 64-bit mask");

/* What epoll reports besides the numbers of connections. */
enum {
	WH_LINK_EVENT_LISTENER = WH_LINK_CONNECTIONS_MAX,
	WH_LINK_EVENT_DOORBELL
};

/* Owner: as marked. Whoever claims a free link may write all of it, until the link is announced. */
struct wh_link {
	struct wh_link_driver *driver;
	uint64_t bit;                        /* in the driver's masks */
	char address[WH_LINK_ADDRESS_BYTES]; /* of an outbound link */
	uint64_t arrival;                    /* the order of inbound links */
	uint64_t flushed_input;              /* the control core: input.read at the last flush */

	/* wh-repl. It stores the state with release, after `error` and the last input. */
	_Atomic enum wh_link_state state;
	char error[160];
	struct wh_link_connection *connection;

	struct wh_link_ring output, input;
};

enum wh_link_phase {
	WH_LINK_PHASE_LOOKUP,
	WH_LINK_PHASE_CONNECT,
	WH_LINK_PHASE_HANDSHAKE,
	WH_LINK_PHASE_OPEN,
	WH_LINK_PHASE_CLOSING,
};

/* Owner: wh-repl. */
struct wh_link_connection {
	struct wh_link_driver *driver;
	struct wh_link *link;
	enum wh_link_phase phase;
	uint64_t deadline_us;
	int fd;
	SSL *ssl;
	BIO *network; /* the socket's half of the BIO pair */
	bool is_inbound;

	/* Events are edge-triggered, so these last until a system call shows otherwise. */
	bool is_readable, is_writable, has_hung_up;
	bool needs_input; /* OpenSSL has used up what was received */
	bool is_shut_down, has_tls_failed;
	int send_error;
	unsigned records; /* sent so far */

	union wh_link_sockaddr peer;
	struct wh_link_addresses addresses;
	unsigned addresses_tried;
	int connect_error; /* ECONNREFUSED only if there was no other */
};

/* Owner: as marked. */
struct wh_link_driver {
	/* The control core. */
	struct wh_links links;
	bool must_wake, has_own_news;
	uint64_t received; /* the links that were read since the last flush */

	/* Constant. */
	struct wh_doorbell *core_doorbell;
	void (*log)(struct wh_bytes line);
	uint8_t *ring_memory;
	pthread_t thread;

	/* Both threads. A bit is set with release and taken with acquire, which hands its link
	 * over. Either thread sets `claimed`, and only wh-repl clears it. */
	struct wh_doorbell doorbell;
	_Atomic uint64_t claimed;
	_Atomic uint64_t to_connect, to_close; /* for wh-repl */
	_Atomic bool is_stopping;
	_Alignas(2 * WH_CACHE_LINE) _Atomic uint64_t to_accept; /* for the control core */
	_Atomic bool has_news;
	struct wh_link all[WH_LINKS_MAX];

	/* wh-repl. */
	SSL_CTX *tls;
	int epoll_fd, listener;
	bool is_listener_ready;
	uint64_t now_us, next_accept_us, arrivals;
	uint64_t log_period_end_us;
	unsigned log_period_lines; /* including those that were left out */
	struct wh_link_lookups lookups;
	uint64_t in_use;
	struct wh_link_connection connections[WH_LINK_CONNECTIONS_MAX];
};

/* links.c */

extern const struct wh_links_ops wh_link_driver_ops;

/* Returns a free link, or NULL. Either thread may call it. */
struct wh_link *wh_link_claim(struct wh_link_driver *driver);

/* These are for wh-repl. */
void wh_link_free(struct wh_link *link);
void wh_link_set_state(struct wh_link *link, enum wh_link_state state);
void wh_link_announce_arrival(struct wh_link *link);
void wh_link_announce_input(struct wh_link *link);
void wh_link_announce_room(struct wh_link *link, uint64_t read_before);

/* thread.c */

void *wh_link_thread(void *argument);
void wh_link_log(struct wh_link_connection *connection, const char *why);

/* connection.c. Any of these may free the connection. */

void wh_link_dial(struct wh_link *link);
void wh_link_dial_addresses(struct wh_link_connection *connection);
void wh_link_admit(struct wh_link_driver *driver, int fd, const union wh_link_sockaddr *peer);
void wh_link_serve(struct wh_link_connection *connection);
bool wh_link_has_work(const struct wh_link_connection *connection);

/* Parts the connection from its link, and lets what was sent leave. */
void wh_link_hang_up(struct wh_link_connection *connection);
void wh_link_drop(struct wh_link_connection *connection);

/* records.c. Those that return a text return why the connection has ended, or else NULL. */

const char *wh_link_read_socket(struct wh_link_connection *connection);

/* Returns whether no encrypted bytes are left to send. */
bool wh_link_write_socket(struct wh_link_connection *connection);

/* Each moves one batch at most. */
const char *wh_link_pump_input(struct wh_link_connection *connection);
const char *wh_link_pump_output(struct wh_link_connection *connection);
bool wh_link_can_pump(const struct wh_link_connection *connection);
