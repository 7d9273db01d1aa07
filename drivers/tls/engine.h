/* OpenSSL's side of one connection. It does no I/O. */
#pragma once

#include <openssl/ssl.h>

#include "drivers/tls/tls.h"

#define WH_TLS_IDENTITY_BYTES_MAX 255

/* Owner: whoever made it, and then the handshake thread. */
struct wh_tls_context {
	SSL_CTX *ssl;
	bool is_server;
	enum wh_tls_login login_from;
};

enum wh_tls_state {
	WH_TLS_READING, /* the handshake needs more input */
	WH_TLS_WRITING, /* it needs more room for output */
	WH_TLS_ESTABLISHED,
	WH_TLS_OVER, /* for the thread to free `ssl`, and to log the failure if there is one */
};

/* Owner: its connection's core, but the handshake thread from when a ring takes it there until the
 * other ring brings it back. */
struct wh_tls_engine {
	SSL *ssl;
	enum wh_tls_state state;
	enum wh_tls_login login_from;
	size_t held_bytes; /* by OpenSSL */

	struct wh_bytes input;           /* what OpenSSL has yet to read */
	uint8_t *output_at, *output_end; /* where it writes during the handshake */
	struct wh_sendq *records;        /* and where afterwards */
	unsigned late_messages; /* of the handshake protocol, since then and in this second */

	const char *failure; /* a constant; or else */
	unsigned long error; /* OpenSSL's; or neither */
	struct wh_endpoint peer;
	struct wh_transport_security security;
	uint8_t identity[WH_TLS_IDENTITY_BYTES_MAX];
};

/* context.c */
void wh_tls_context_free(struct wh_tls_context *context);

/* engine.c, for the handshake thread. The method makes the BIOs that engines use. */
BIO_METHOD *wh_tls_engine_method(void);
void wh_tls_engine_step(struct wh_tls_engine *engine, const struct wh_tls_context *context,
			const BIO_METHOD *method);

/* Moves the calling thread's OpenSSL error to the engine. */
void wh_tls_engine_take_error(struct wh_tls_engine *engine);

/* identity.c: the user that the certificate names. Returns its length, which is 0 if there is no
 * such name or if it is too long. */
size_t wh_tls_identity(const X509 *certificate, enum wh_tls_login from,
		       uint8_t identity[WH_TLS_IDENTITY_BYTES_MAX]);
