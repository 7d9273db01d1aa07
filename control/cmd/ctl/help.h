/* wirehare-ctl's list of commands, for --help and the man page. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The texts for --help have their own line breaks. Constant. */
struct wh_ctl_command_help {
	const char *usage;
	const char *help;    /* or NULL */
	const char *details; /* what the man page adds, or NULL */
	const char *columns; /* of a listing, or NULL */
	const char *section; /* an entry with only this is the heading of those that follow */
};

extern const struct wh_ctl_command_help wh_ctl_commands[];
extern const size_t wh_ctl_command_count;

/* Writes the text of --help to standard output. */
void wh_ctl_help(void);

/* Writes all that is known about one command. Returns false if there is no such command. */
bool wh_ctl_help_with(const char *name);
