/* Requests, as control/admin/commands.def describes them. Any thread may call these. */
#pragma once

#include "control/admin/result.h"

/* Whether the request is right in itself: its parameters, names, patterns, hash and policy. It does
 * not look at the broker. If not, `result` says why. */
bool wh_command_vet(const json_t *request, struct wh_result *result);

enum wh_policy_key {
	WH_POLICY_KEY_UNKNOWN, /* a policy that has one is refused */
	WH_POLICY_KEY_IGNORED, /* it is kept, and has no effect */
	WH_POLICY_KEY_HONOURED,
};

enum wh_policy_key wh_command_policy_key(const char *key);
