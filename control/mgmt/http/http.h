/* The management API, the page and /metrics, on a thread of their own.
 * Threads: the main one calls these functions, unless they say otherwise. */
#pragma once

#include "control/mgmt/desk.h"
#include "control/mgmt/http/settings.h"

struct wh_http;

/* At least one listener is set. The settings outlive it. Logs the reason if it returns NULL. */
struct wh_http *wh_http_start(const struct wh_http_settings *settings, struct wh_desk *desk);

/* Requests wait until this is called, by any thread, so that none sees a broker half set up. */
void wh_http_admit(struct wh_http *http);

/* Reads the certificate and the key again. If they are no good it says so, and keeps the old ones.
 * It does not wait for the server's thread, which may be waiting for the main one. */
void wh_http_reload(struct wh_http *http);

/* For the health check: the Unix time at which the certificate of AMQP's TLS expires. */
void wh_http_set_amqp_expiry(struct wh_http *http, int64_t expires_s);

/* For when the desk has closed, so that no request waits. */
void wh_http_stop(struct wh_http *http);
