/* The callbacks of cli_commands.c for the limits of users and of virtual hosts. */
#pragma once

#include "control/mgmt/result.h"

/* Each completes the command from the request, and returns false if the request is invalid. */
bool wh_limits_list_users(json_t *command, const json_t *request, struct wh_result *result);
bool wh_limits_list_vhosts(json_t *command, const json_t *request, struct wh_result *result);
bool wh_limits_clear_users(json_t *command, const json_t *request, struct wh_result *result);
bool wh_limits_replace_vhosts(json_t *command, const json_t *request, struct wh_result *result);

/* Builds the reply to either listing. Returns NULL if it has failed the result. */
json_t *wh_limits_reply(struct wh_result *result, const json_t *request);
