/* Lists messages for wirehare-ctl, and changes nothing. These block. */
#pragma once

#include "control/mgmt/lookup.h"

/* Runs a "peek" command, which is borrowed, until it shows `enough` messages or all that there
 * are, or until no more of them come from the disk. The caller frees the result. */
struct wh_result wh_browse_loaded(struct wh_desk *desk, json_t *command, uint64_t enough);

/* Each returns a listing as verbs.h has it, or NULL with `result` saying why. The request has the
 * "count" and "bytes", if any. Without a name, the second covers every queue. */
json_t *wh_browse_waiting(struct wh_queue_address queue, const json_t *request,
			  struct wh_result *result);
json_t *wh_browse_held(struct wh_queue_address queue, const json_t *request,
		       struct wh_result *result);
