/* The last steps of startup, which send commands to the broker once its cores run. */
#pragma once

#include "control/cmd/config/settings.h"
#include "control/mgmt/rpc.h"

/* Loads the definitions, admits clients and logs that the broker is ready. It blocks, so the
 * management thread must not call it. On failure, logs why and returns false. */
bool wh_startup_finish(struct wh_mgmt_rpc *rpc, const struct wh_settings *settings);
