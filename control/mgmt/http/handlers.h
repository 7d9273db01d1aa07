/* Declares the handlers of routes.def, and includes what they use. Path segment 0 is "api". */
#pragma once

#include "control/mgmt/http/body.h"
#include "control/mgmt/http/broker_calls.h"
#include "control/mgmt/http/listing.h"

/* Writes the consumers of the queue whose virtual host and name are the cell's values. */
wh_http_writer wh_http_write_queue_consumers;

/* Returns whether the name is this node's. Tools that know only the host put "rabbit@" before it.
 */
bool wh_http_names_this_node(const struct wh_http_request *request, struct wh_bytes name);

/* NOLINTBEGIN(readability-redundant-declaration): some have several routes. */
#define ROUTE(method, pattern, access, name, body) \
	void wh_http_##name(struct wh_http_request *request);
#include "control/mgmt/http/routes.def"
#undef ROUTE
/* NOLINTEND(readability-redundant-declaration) */
