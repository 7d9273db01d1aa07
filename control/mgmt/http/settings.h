/* What the operator asks of the HTTP server. */
#pragma once

#include <sys/socket.h>

/* Owner: whoever holds it. */
struct wh_http_listener {
	const char *text; /* HOST:PORT, or NULL for none */
	struct sockaddr_storage address;
};

/* Owner: whoever holds it. */
struct wh_http_settings {
	struct wh_http_listener plain, secure;                  /* the API, the page and /metrics */
	struct wh_http_listener metrics;                        /* only that */
	const char *certificate_file, *key_file, *key_password; /* for `secure` */
	size_t descriptors; /* for connections, over all listeners */
};
