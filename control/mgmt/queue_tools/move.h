/* Moves messages from one queue to another, as a client would: each is acknowledged only once its
 * copy is confirmed, so a crash may leave it in both queues but never in neither.
 *
 * One call works for a fraction of a second, so that other commands get their turn. If more is to
 * be done it answers {"resume": [...]}, and the request is to be sent again with that added. The
 * broker keeps nothing in between. */
#pragma once

#include "control/mgmt/lookup.h"

/* The destination is the request's second argument. It also has the "count" and "resume", if any.
 * Returns a reply as verbs.h has it, or NULL with `result` saying why. */
json_t *wh_move_messages(struct wh_queue_address from, const json_t *request,
			 struct wh_result *result);
