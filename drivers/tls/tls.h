/* TLS 1.2 and 1.3 between a transport and the application. This header exposes no OpenSSL type.
 *
 *     application ── plain text ── layer ── lower transport        on each core
 *                                   │ ▲ two rings
 *                                   ▼ │
 *                            the handshake thread                  one, not pinned
 *
 * A layer is the lower transport's handler, and is itself a transport to the application. It sends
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
 * operator in `error`. A client without a `ca_file` trusts any server; with one, the server's
 * certificate must be for `host`. */
struct wh_tls_context *wh_tls_server_context(const struct wh_tls_settings *settings,
					     char error[WH_TLS_ERROR_BYTES]);
struct wh_tls_context *wh_tls_client_context(const char *ca_file, const char *host,
					     char error[WH_TLS_ERROR_BYTES]);

/* For a server's context: the earliest expiry in its certificate chain, in Unix time. */
int64_t wh_tls_context_expires_s(const struct wh_tls_context *context);

/* The handshake thread and its rings. Owner: the thread that started it. */
struct wh_tls;

/* Takes ownership of the context and starts the handshake thread, on `cpus` unless that is NULL.
 * The thread passes failures to `log`, rate-limited. Returns NULL and sets errno on failure. */
struct wh_tls *wh_tls_start(struct wh_tls_context *context, unsigned cores, const cpu_set_t *cpus,
			    void (*log)(struct wh_bytes line));

/* Takes ownership of the context, and uses it for the handshakes that begin from now on. */
void wh_tls_replace_context(struct wh_tls *tls, struct wh_tls_context *context);

/* The cores must have stopped. Frees their layers without notifying peers or handlers. */
void wh_tls_stop(struct wh_tls *tls);

/* Owner: copied to the layer. */
struct wh_tls_layer_config {
	struct wh_heap *heap;
	struct wh_wheel *wheel;
	struct wh_doorbell *doorbell; /* NULL if the core needs no waking */
	struct wh_transport_handler handler;
	/* OpenSSL's memory is charged to the heap. Beyond this much, handshakes are aborted. */
	size_t allowance_bytes;
	uint64_t handshake_us; /* how long a handshake may take; 0 for 10 s */
};

/* One core's TLS layer. Owner: that core, which alone calls the functions that take it. */
struct wh_tls_layer;

struct wh_tls_layer *wh_tls_layer_create(struct wh_tls *tls, unsigned core,
					 const struct wh_tls_layer_config *config);

/* Returns the handler to give to the lower transport. */
const struct wh_transport_handler *wh_tls_handler(const struct wh_tls_layer *layer);

/* Returns the plain-text transport above `lower`, or NULL while the application has none. */
const struct wh_transport *wh_tls_transport_over(const struct wh_transport *lower);

/* Call each before the lower transport's stage of that name. Returns whether it did any work. */
bool wh_tls_receive(struct wh_tls_layer *layer, uint64_t now_us);
bool wh_tls_transmit(struct wh_tls_layer *layer);

/* Whether those stages have more to do. If not, the doorbell rings when they do. */
bool wh_tls_pending(const struct wh_tls_layer *layer);

/* Like wh_sockets_connect. `dial` opens the lower transport, and `opened` follows the handshake. */
typedef struct wh_transport *wh_tls_dial_fn(void *context, void *owner);
struct wh_transport *wh_tls_connect(struct wh_tls_layer *layer, wh_tls_dial_fn *dial, void *context,
				    void *owner);
