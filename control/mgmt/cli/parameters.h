/* The callbacks of cli_commands.c for runtime parameters. That is what RabbitMQ calls shovels, the
 * limits of a virtual host, and operator policies. */
#pragma once

#include "control/mgmt/rpc.h"

json_t *wh_parameters_list(struct wh_mgmt_rpc *rpc, json_t *command, struct wh_result *result);
json_t *wh_parameters_list_global(struct wh_mgmt_rpc *rpc, json_t *command,
				  struct wh_result *result);

/* Turns set_parameter or clear_parameter into the command for its component. The value, which only
 * the first has, is in "definition". */
bool wh_parameters_translate(json_t *command, const json_t *request, struct wh_result *result);
