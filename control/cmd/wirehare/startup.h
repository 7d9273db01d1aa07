/* The last steps of startup, which send commands to the broker once its cores run. */
#pragma once

#include "control/cmd/config/settings.h"
#include "control/mgmt/rpc.h"

/* Loads the definitions, admits clients and logs that the broker is ready. It blocks, so the
 * management thread must not call it. On failure, logs why and returns false. */
bool wh_startup_finish(struct wh_mgmt_rpc *rpc, const struct wh_settings *settings);

/* For a node of a cluster, in place of the above: says that it has started, as a standby. */
void wh_startup_stand_by(const struct wh_settings *settings);

/* The rest, once the node has taken over. It blocks too. Definitions that cannot be loaded are only
 * logged, since the cluster would otherwise be left without a primary. */
void wh_startup_take_over(struct wh_mgmt_rpc *rpc, const struct wh_settings *settings);
