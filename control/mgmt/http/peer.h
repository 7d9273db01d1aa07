/* An HTTP connection, and the request that is under way on it. */
#pragma once

#include <time.h>

#include "control/mgmt/http/routes.h"
#include "control/mgmt/http/server.h"

/* Owner: the server's thread. */
struct wh_http_peer {
	struct wh_http_peer *next;
	struct wh_http_port *port;
	struct MHD_Connection *connection;
	struct wh_http_certificate *certificate;
	int64_t deadline_s; /* a trickle of bytes does not put it off */
	bool is_dropped;

	/* The rest is cleared after each request. */
	char *target;                      /* the segments and parameters of `request` lie in it */
	const struct wh_http_route *route; /* NULL once the request is refused */
	struct wh_http_request request;
	struct wh_buffer body;
	char allowed[WH_HTTP_ALLOWED_BYTES];
	size_t held_bytes, dropped_bytes;
	bool has_head, is_anonymous, wants_login;
};

static inline int64_t wh_http_now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec;
}

/* Sets how many bytes of a body or a response are counted for the peer. */
static inline void wh_http_hold(struct wh_http_peer *peer, size_t bytes)
{
	peer->port->http->held_bytes[peer->is_anonymous] += bytes - peer->held_bytes;
	peer->held_bytes = bytes;
}
