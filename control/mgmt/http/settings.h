/* The HTTP server's settings. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

/* Constant once the server has started. */
struct wh_http_listener {
	const char *text; /* HOST:PORT, or NULL for none */
	struct sockaddr_storage address;
};

/* Constant once the server has started. */
struct wh_http_settings {
	struct wh_http_listener plain, secure;                  /* the API, the page and /metrics */
	struct wh_http_listener metrics, secure_metrics;        /* only /metrics */
	const char *certificate_file, *key_file, *key_password; /* for `secure` */
	const char *metrics_certificate_file, *metrics_key_file, *metrics_key_password;
	bool returns_per_object_metrics; /* /metrics answers as /metrics/per-object does */
	bool names_queues_without_login; /* on the metrics listeners */
	size_t descriptors;              /* file descriptors for connections, over all listeners */
};
