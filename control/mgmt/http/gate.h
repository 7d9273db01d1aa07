/* Who is asking, and whether a browser was tricked into asking for them. */
#pragma once

#include <sys/socket.h>

#include "control/mgmt/http/request.h"

/* The request's headers that matter here, each NULL if it is absent. Owner: the caller. */
struct wh_http_head {
	const char *method, *host, *authorization, *origin, *fetch_site, *content_type, *user_agent;
	const struct sockaddr *address;
};

/* Each returns false if it has failed the request. */
bool wh_http_check_site(struct wh_http_request *request, const struct wh_http_head *head);
bool wh_http_log_in(struct wh_http_request *request, const struct wh_http_head *head);
