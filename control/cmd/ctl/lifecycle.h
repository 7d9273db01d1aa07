/* The commands that wait for a broker to start, or stop it. Each returns the exit status. */
#pragma once

#include "control/cmd/ctl/options.h"

bool wh_ctl_is_wait_command(const struct wh_ctl_options *options);

int wh_ctl_wait(const char *socket_path, const struct wh_ctl_options *options);
int wh_ctl_shut_down(const char *socket_path, const struct wh_ctl_options *options);
