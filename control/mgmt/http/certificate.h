/* What HTTPS presents. A connection holds the one that it started with, through any reload. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdint.h>

#include "control/mgmt/http/settings.h"

/* Owner: the server's thread. */
struct wh_http_certificate {
	gnutls_certificate_credentials_t credentials;
	int64_t expires_s; /* Unix time */
	unsigned holders;
};

/* The caller holds it. NULL on failure, with a constant `reason`. */
struct wh_http_certificate *wh_http_certificate_read(const struct wh_http_settings *settings,
						     const char **reason);

/* Accepts NULL. */
void wh_http_certificate_release(struct wh_http_certificate *certificate);
