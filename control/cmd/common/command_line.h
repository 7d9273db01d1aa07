/* Reads a command line by a table of options, and prints --help from the same table. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_EXIT_USAGE 2

/* Constant. Without `set` it stores at `offset`: true for a switch, a uint64_t if it has a
 * `highest`, or else the text. */
struct wh_option {
	const char *name;  /* NULL for a setting that only a configuration file has */
	const char *value; /* what --help calls it; NULL for a switch */
	const char *help;
	/* Returns NULL, or what the value should have been. */
	const char *(*set)(void *settings, const char *value);
	size_t offset;
	uint64_t lowest, highest;
	const char *alias;

	const char *key; /* in a configuration file; a final * stands for any name */
	/* For a key whose values differ from the option's. Returns as `set` does. */
	const char *(*read)(void *settings, const struct wh_option *option, const char *value);
};

/* Constant. */
struct wh_command_line {
	const char *program, *summary;
	const struct wh_option *options;
	size_t option_count;
	void (*note_given)(void *settings, const struct wh_option *option); /* or NULL */
};

/* A switch takes "true" or "false". Returns NULL, or what the value should have been, in a text
 * that lasts until the next call. */
const char *wh_option_set(const struct wh_option *option, void *settings, const char *value);

/* Returns the index of the first word after "--", or argc. Exits after --help, --version or a
 * mistake. */
int wh_command_line_read(const struct wh_command_line *line, void *settings, int argc, char **argv);

_Noreturn void wh_command_line_refuse(const struct wh_command_line *line, const char *format, ...)
	WH_PRINTF(2, 3);
