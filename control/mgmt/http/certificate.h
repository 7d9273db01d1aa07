/* A listener's certificate and key. A connection keeps its original pair across reloads. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdint.h>

/* Constant. */
struct wh_http_key_files {
	const char *certificate, *key, *password;
};

/* Owner: the HTTP thread. */
struct wh_http_certificate {
	gnutls_certificate_credentials_t credentials;
	int64_t expires_s; /* Unix time */
	unsigned references;
};

/* Returns a certificate with one reference, or NULL with a static string in `reason`. */
struct wh_http_certificate *wh_http_certificate_read(const struct wh_http_key_files *files,
						     const char **reason);

/* Accepts NULL. */
void wh_http_certificate_release(struct wh_http_certificate *certificate);
