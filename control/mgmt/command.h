/* Requests, as control/command/commands.def describes them. Any thread may call these. */
#pragma once

#include "control/command/msg.h"
#include "control/meta/kept.h"

/* Whether the request is right in itself: its parameters, names, patterns, hash and policy. It does
 * not look at the broker. If not, `result` says why. */
bool wh_command_vet(const json_t *request, struct wh_result *result);

/* Vets it, and makes the mail for control. `parameters` has room for WH_PARAMETERS_BYTES_MAX. A new
 * password is hashed here. */
bool wh_command_encode(const json_t *request, struct wh_msg_command *msg,
		       struct wh_writer *parameters, struct wh_result *result);
