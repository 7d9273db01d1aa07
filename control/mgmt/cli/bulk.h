/* The callbacks of cli_commands.c for the commands that act on many connections or vhosts. */
#pragma once

#include "control/mgmt/rpc.h"

bool wh_bulk_choose_connections(json_t *command, const json_t *request, struct wh_result *result);
json_t *wh_bulk_closed_reply(struct wh_result *result, const json_t *request);

/* Runs the "put_permission" in each virtual host, and stops at the first failure. */
json_t *wh_bulk_set_permissions(struct wh_mgmt_rpc *rpc, json_t *command, struct wh_result *result);
