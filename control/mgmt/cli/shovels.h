/* The callbacks of cli_commands.c for the commands of RabbitMQ's shovel plugin. */
#pragma once

#include "control/mgmt/rpc.h"

json_t *wh_cli_shovel_status(struct wh_mgmt_rpc *rpc, json_t *command, struct wh_result *result);
json_t *wh_cli_restart_shovel(struct wh_mgmt_rpc *rpc, json_t *command, struct wh_result *result);
