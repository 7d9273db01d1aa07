/* What http.c, which has the thread and the listeners, shares with peer.c and steps.c.
 * One thread runs every listener, so handlers need no locks. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <stdatomic.h>

#include "control/mgmt/http/certificate.h"
#include "control/mgmt/http/http.h"

enum wh_http_port_kind {
	WH_HTTP_PLAIN,
	WH_HTTP_SECURE,
	WH_HTTP_METRICS,
	WH_HTTP_PORT_KINDS
};

/* Owner: the server's thread. */
struct wh_http_port {
	struct wh_http *http;
	struct MHD_Daemon *daemon; /* NULL if it was not asked for */
	enum wh_http_port_kind kind;
};

/* Owner: the server's thread while it runs, but for the last group of fields. */
struct wh_http {
	const struct wh_http_settings *settings;
	struct wh_desk *desk;
	struct wh_http_port ports[WH_HTTP_PORT_KINDS];
	struct wh_http_certificate *certificate;
	json_t *node; /* a string, from the first login on */

	struct wh_http_peer *peers; /* the newest first */
	size_t held_bytes[2]; /* in bodies and responses: of users, and of those without a login */
	int64_t refusal_logged_s;

	pthread_t thread;
	int doorbell;       /* rung after each order */
	atomic_uint orders; /* released in give, and acquired in serve */
	/* Only a figure, so it orders nothing: from wh_http_set_amqp_expiry to log_in. */
	_Atomic int64_t amqp_expires_s;
};

/* libmicrohttpd's callbacks. The first argument of each is the port. */
void wh_http_on_connection(void *port, struct MHD_Connection *connection, void **context,
			   enum MHD_ConnectionNotificationCode event);
void *wh_http_on_target(void *port, const char *target, struct MHD_Connection *connection);
enum MHD_Result wh_http_on_request(void *port, struct MHD_Connection *connection, const char *path,
				   const char *method, const char *version, const char *upload,
				   size_t *upload_bytes, void **context);
void wh_http_on_completed(void *port, struct MHD_Connection *connection, void **context,
			  enum MHD_RequestTerminationCode why);

/* Drops the connections whose time is up. */
void wh_http_drop_late_peers(struct wh_http *http);
