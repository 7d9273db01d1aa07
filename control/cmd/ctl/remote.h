/* The broker that a migration reads from: its HTTP API, and the way to its AMQP port. */
#pragma once

#include <curl/curl.h>

#include "control/cmd/ctl/options.h"

/* Owner: wirehare-ctl's one thread. */
struct wh_remote {
	const struct wh_ctl_options *options;
	CURL *curl;
	char *base, *host, *user, *password; /* `base` is the URL without its login */
	bool is_tls;
};

/* Takes the URL of --from, and reads the password if that has none. Exits at a mistake. */
void wh_remote_open(struct wh_remote *remote, const struct wh_ctl_options *options);
void wh_remote_close(struct wh_remote *remote);

/* Gets a path under /api. Returns a new value, or prints why there is none and returns NULL. */
json_t *wh_remote_get(struct wh_remote *remote, const char *path);

/* Returns the AMQP port that the API names, or prints why there is none and returns 0. It is one
 * for TLS if the API is. */
unsigned wh_remote_amqp_port(struct wh_remote *remote);

/* Returns the AMQP URI of a virtual host, with the password, as a new string. Without a `remote`,
 * it is the URI by which a shovel reaches its own broker. */
json_t *wh_remote_amqp_uri(const struct wh_remote *remote, unsigned port, const char *vhost);
