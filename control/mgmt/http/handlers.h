/* The handlers that routes.def names. Segment 0 of their requests is "api". */
#pragma once

#include <microhttpd.h>

#include "control/mgmt/http/request.h"

/* NOLINTBEGIN(readability-redundant-declaration): some have several routes. */
#define ROUTE(method, pattern, right, name, body) \
	void wh_http_##name(struct wh_http_request *request);
#include "control/mgmt/http/routes.def"
#undef ROUTE
/* NOLINTEND(readability-redundant-declaration) */
