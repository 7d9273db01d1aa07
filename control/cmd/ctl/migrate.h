/* Moves a live RabbitMQ's definitions and messages to this broker. */
#pragma once

#include "control/cmd/ctl/options.h"

/* Returns the exit status. */
int wh_ctl_migrate(const char *socket_path, const struct wh_ctl_options *options);
