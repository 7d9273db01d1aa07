/* close_all_connections with --per-connection-delay. The waiting is done here, so that the broker
 * answers other commands meanwhile. A client that has connected again is not closed twice. */
#pragma once

#include "control/cmd/ctl/options.h"

/* Returns the exit status. */
int wh_ctl_close_paced(const char *socket_path, const struct wh_ctl_options *options);
