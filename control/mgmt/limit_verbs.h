/* What the verbs for the limits of users and of virtual hosts need beyond the table in verbs.c. */
#pragma once

#include "control/mgmt/result.h"

/* Each of these finishes a command, and returns false if the request is wrong. */
bool wh_limits_list_users(json_t *command, const json_t *request, struct wh_result *result);
bool wh_limits_list_vhosts(json_t *command, const json_t *request, struct wh_result *result);
bool wh_limits_clear_users(json_t *command, const json_t *request, struct wh_result *result);
bool wh_limits_replace_vhosts(json_t *command, const json_t *request, struct wh_result *result);

/* The reply to either listing. NULL if it has made the result a bad one. */
json_t *wh_limits_present(struct wh_result *result, const json_t *request);
