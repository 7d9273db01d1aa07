/* AMQP URIs, with RabbitMQ's query parameters. No error quotes a URI, which may have a password. */
#pragma once

#include <limits.h>

#include "control/mgmt/json.h"

/* What a listing shows in place of a password. */
#define WH_URI_HIDDEN "****"

/* Decoded. Owner: the caller. */
struct wh_uri {
	bool is_tls, verifies_peer, is_external;
	char host[WH_SHORTSTR_MAX + 1]; /* empty for this broker; an IPv6 address has brackets */
	char user[WH_SHORTSTR_MAX + 1], password[WH_SHORTSTR_MAX + 1], vhost[WH_SHORTSTR_MAX + 1];
	char server_name[WH_SHORTSTR_MAX + 1], key_password[WH_SHORTSTR_MAX + 1];
	char ca_file[PATH_MAX], cert_file[PATH_MAX], key_file[PATH_MAX];
	unsigned port, heartbeat_s, timeout_ms;
};

static inline bool wh_uri_is_local(const struct wh_uri *uri)
{
	return uri->host[0] == '\0';
}

/* Returns NULL, or what is wrong. */
const char *wh_uri_parse(struct wh_bytes text, struct wh_uri *uri);

/* Both return a new string, for a text that has parsed. The first has WH_URI_HIDDEN for each
 * password. The second has neither the login nor the query. */
json_t *wh_uri_redacted(struct wh_bytes text);
json_t *wh_uri_address(struct wh_bytes text);
