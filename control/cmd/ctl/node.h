/* Reads the broker's status, and checks that this broker is the one that --node names.
 *
 * Scripts pass names such as rabbit or rabbit@localhost, which must work. But rabbitmqctl can reach
 * other machines and wirehare-ctl cannot, so a command for one of those must never run here. */
#pragma once

#include "control/cmd/ctl/options.h"

/* Returns the status as a new object, or NULL after printing why, unless `is_quiet`. Exits if the
 * broker is not the node that was named. */
json_t *wh_ctl_node_status(const char *socket_path, const struct wh_ctl_options *options,
			   unsigned timeout_s, bool is_quiet);

/* Makes that check if there is a --node. Returns false if the broker does not answer. */
bool wh_ctl_reaches_node(const char *socket_path, const struct wh_ctl_options *options);

/* Says why the broker with that status has not started, or returns NULL. A standby has started. */
const char *wh_ctl_why_not_running(const json_t *status);

/* Whether the text is a numeric address that the kernel of this machine has, or a wildcard. */
bool wh_ctl_is_local_address(const char *text);
