/* Requests, as control/admin/commands.def describes them. Any thread may call these. */
#pragma once

#include "control/access/kept.h"
#include "control/admin/mail.h"

/* Whether the request is right in itself: its parameters, names, patterns, hash and policy. It does
 * not look at the broker. If not, `result` says why. */
bool wh_command_vet(const json_t *request, struct wh_result *result);

/* Vets it, and makes the mail for control. `parameters` has room for WH_PARAMETERS_BYTES_MAX. A new
 * password is hashed here. */
bool wh_command_encode(const json_t *request, struct wh_mail_command *mail,
		       struct wh_writer *parameters, struct wh_result *result);
