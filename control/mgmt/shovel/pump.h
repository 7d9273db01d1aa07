/* Moves one shovel's messages. A message is acked to the source only once the destination has
 * confirmed it, and is kept until then. So a destination that fails or refuses gets the same copy
 * again, and the source sees no requeue, which would count against a delivery limit. */
#pragma once

#include "control/mgmt/shovel/definition.h"
#include "control/mgmt/shovel/link.h"

/* Owner: whoever has the copy. */
struct wh_pump_status {
	bool is_running, is_blocked;
	int64_t forwarded, pending, remaining; /* the last is negative if there is no end */
	size_t source_uri, destination_uri;    /* the ones in use, or tried last */
	char reason[WH_LINK_FAILURE_BYTES + sizeof("the destination: ")]; /* empty if all is well */
};

typedef void wh_pump_report_fn(struct wh_link_context *context,
			       const struct wh_pump_status *status);

/* Runs until it is cancelled, or has failed and may not reconnect. Returns true if it has instead
 * moved all that the definition asks for. */
bool wh_pump_run(struct wh_link_context *context, const char *vhost,
		 const struct wh_shovel_definition *definition, wh_pump_report_fn *report);
