/* What the command "backup" needs beyond its row in cli_commands.c. */
#pragma once

#include "control/mgmt/result.h"

bool wh_backup_complete(json_t *command, const json_t *request, struct wh_result *result);
json_t *wh_backup_reply(struct wh_result *result, const json_t *request);
