/* Authenticates requests, and refuses those that a browser may have been tricked into (CSRF). */
#pragma once

#include <sys/socket.h>

#include "control/mgmt/http/request.h"

/* The headers that these checks need, each NULL if it is absent. Owner: the HTTP thread. */
struct wh_http_headers {
	const char *method, *host, *authorization, *origin, *fetch_site, *content_type, *user_agent;
	const struct sockaddr *address;
};

/* Each returns false if it has set an error response. */
bool wh_http_check_site(struct wh_http_request *request, const struct wh_http_headers *headers);
bool wh_http_log_in(struct wh_http_request *request, const struct wh_http_headers *headers);
