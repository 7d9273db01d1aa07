/* TLS 1.2 and 1.3 between a transport and the application. No OpenSSL type shows here.
 *
 *     application ── stream ── layer ── stream ── transport        on each core
 *                                │ ▲ two rings
 *                                ▼ │
 *                         the handshake thread                     one, not pinned
 *
 * A layer is a handler to the transport and gives the application streams of plain text. It sends
 * each step of a handshake to the thread, and encrypts and decrypts records itself. */
#pragma once

#include <sched.h>

#include "dataplane/io/transport.h"
#include "dataplane/lib/timer.h"
#include "drivers/host/host.h"
#include "drivers/tls/settings.h"

#define WH_TLS_ERROR_BYTES 1024

/* Certificates, keys and policy. Owner: whoever holds it. */
struct wh_tls_context;

/* These read their files, and never prompt. On failure they return NULL, with a sentence for the
 * operator in `error`. A client without a `ca_file` believes any server; with one, the server's
 * certificate must be for `host`. */
struct wh_tls_context *wh_tls_server_context(const struct wh_tls_settings *settings,
					     char error[WH_TLS_ERROR_BYTES]);
struct wh_tls_context *wh_tls_client_context(const char *ca_file, const char *host,
					     char error[WH_TLS_ERROR_BYTES]);

/* For a server's: the Unix time at which its certificate, or any in its chain, expires. */
int64_t wh_tls_context_expires_s(const struct wh_tls_context *context);

/* Owner: the thread that started it. */
struct wh_tls;

/* Takes the context and starts the handshake thread, on `cpus` unless that is NULL. The thread
 * tells `log` why connections fail, at a bounded rate. Returns NULL and sets errno on failure. */
struct wh_tls *wh_tls_start(struct wh_tls_context *context, unsigned cores, const cpu_set_t *cpus,
			    void (*log)(struct wh_bytes line));

/* Takes the context, for the handshakes that begin from now on. */
void wh_tls_replace_context(struct wh_tls *tls, struct wh_tls_context *context);

/* The cores must have stopped. It frees their layers, without a word to anybody. */
void wh_tls_stop(struct wh_tls *tls);

/* What a core gives its layer. Owner: copied to the layer. */
struct wh_tls_host {
	struct wh_heap *heap;
	struct wh_wheel *wheel;
	struct wh_doorbell *doorbell; /* NULL if the core needs no waking */
	struct wh_transport_handler handler;
	/* What OpenSSL holds counts as use of the heap. Beyond this, it lets in no more clients. */
	size_t allowance_bytes;
};

/* Owner: one core, which alone calls the functions that take it. */
struct wh_tls_layer;

struct wh_tls_layer *wh_tls_layer_create(struct wh_tls *tls, unsigned core,
					 const struct wh_tls_host *host);

/* For the transport. */
const struct wh_transport_handler *wh_tls_handler(const struct wh_tls_layer *layer);

/* The application's stream over one that this handler has, or NULL while it has none. */
const struct wh_transport *wh_tls_transport_over(const struct wh_transport *wire);

/* Each comes before the transport's stage of that name, and returns whether it did anything. */
bool wh_tls_receive(struct wh_tls_layer *layer, uint64_t now_us);
bool wh_tls_transmit(struct wh_tls_layer *layer);

/* Whether those have more to do. If not, the doorbell rings when they have. */
bool wh_tls_pending(const struct wh_tls_layer *layer);

/* As wh_sockets_connect, which `dial` stands for. `opened` follows the handshake. */
typedef struct wh_transport *wh_tls_dial_fn(void *context, void *owner);
struct wh_transport *wh_tls_connect(struct wh_tls_layer *layer, wh_tls_dial_fn *dial, void *context,
				    void *owner);
