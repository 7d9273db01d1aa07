/* TLS 1.3 in which the cluster's secret is the only credential. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

/* A context for both ends of a link. On failure it returns NULL, and `error` says why. */
SSL_CTX *wh_link_tls_create(const char *secret_file, char *error, size_t error_bytes);
void wh_link_tls_destroy(SSL_CTX *context);

/* Says in plain words why a call of OpenSSL has just failed, and empties its error queue. */
const char *wh_link_tls_failure(const SSL *ssl, bool was_open);
