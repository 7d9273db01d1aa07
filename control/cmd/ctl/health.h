/* The health checks of rabbitmq-diagnostics, and its other commands that only read the status. */
#pragma once

#include "control/cmd/ctl/options.h"

bool wh_ctl_is_health_command(const struct wh_ctl_options *options);

/* Returns the exit status, which is EX_UNAVAILABLE for a check that fails. */
int wh_ctl_health(const char *socket_path, const struct wh_ctl_options *options);
