/* The callbacks of cli_commands.c for RabbitMQ's feature flags. None can be turned off here. */
#pragma once

#include "control/mgmt/rpc.h"

json_t *wh_features_list(struct wh_mgmt_rpc *rpc, json_t *command, struct wh_result *result);
json_t *wh_features_enable(struct wh_mgmt_rpc *rpc, json_t *command, struct wh_result *result);
