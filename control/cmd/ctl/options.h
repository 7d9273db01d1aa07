/* wirehare-ctl's command line. Options may stand anywhere, as rabbitmqctl's may. */
#pragma once

#include <string.h>

#include "control/cmd/ctl/capture.h"

/* Each is as it was typed, or "" for one that takes no value, or NULL. Owner: main. */
struct wh_ctl_options {
	const char *admin_socket, *formatter, *no_table_headers, *quiet, *silent, *timeout;
	const char *help, *version;
	const char *vhost, *if_empty, *if_unused, *description, *tags, *pre_hashed;
	const char *priority, *apply_to, *salvage, *count;
	const char *default_queue_type, *user, *global, *skip_unenforceable;
	struct wh_ctl_capture_options capture;

	/* What follows from them. Without --help or --version there is a command. */
	const char *command;
	char **arguments;
	int argument_count;
	unsigned timeout_s;
	struct wh_ctl_format format;
};

/* Exits, having said why, at a mistake. */
void wh_ctl_options_parse(struct wh_ctl_options *options, int argc, char **argv);

static inline bool wh_ctl_command_is(const struct wh_ctl_options *options, const char *command)
{
	return strcmp(options->command, command) == 0;
}
