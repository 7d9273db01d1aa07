/* The broker's side of wirehare-ctl's cluster commands. */
#pragma once

#include "control/mgmt/rpc.h"

/* These two fit the `complete` and `make_reply` of cli_commands.c. */
bool wh_cluster_complete(json_t *command, const json_t *request, struct wh_result *result);
json_t *wh_cluster_reply(struct wh_result *result, const json_t *request);

/* Returns what cluster_status shows, as a new object, or NULL if the broker is stopping. */
json_t *wh_cluster_fields(struct wh_mgmt_rpc *rpc);
