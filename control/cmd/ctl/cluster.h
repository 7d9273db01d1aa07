/* The commands that show or change a cluster. The broker only begins a change, and may start again
 * in the course of it. So it is wirehare-ctl that waits for the outcome. */
#pragma once

#include "control/cmd/ctl/options.h"

bool wh_ctl_is_cluster_command(const struct wh_ctl_options *options);

/* Returns the exit status. */
int wh_ctl_cluster(const char *socket_path, const struct wh_ctl_options *options);
