/* The option parser of all the programs. Each program lists its options in one table, from which
 * --help is printed too. docs/generator makes the man pages, the sample configuration and the
 * reference page from the same tables. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_EXIT_USAGE 2
#define WH_OPTIONS_MAX 192

/* An option, a configuration key, or both. Constant.
 *
 * Without `set`, the value is stored at `offset` in the settings: as a bool for a switch, as a
 * uint64_t if there is a `highest`, and otherwise as a pointer to the text. */
struct wh_option {
	const char *name;  /* such as "--mtu"; NULL for a key without an option */
	const char *value; /* the value's placeholder, such as "N"; NULL for a switch */
	const char *help;  /* the line in --help, where {} stands for `default_text` */
	/* Returns NULL, or a description of the values that are valid. */
	const char *(*set)(void *settings, const char *value);
	size_t offset;
	uint64_t lowest, highest;
	bool may_be_empty;       /* for a text */
	const char *alias;       /* such as "-x" */
	const char *commands[4]; /* the wirehare-ctl commands that take it; none means all */

	const char *key; /* in the configuration file; a final * stands for any name */
	/* Replaces `set` for a key whose values are not written like the option's. */
	const char *(*read)(void *settings, const struct wh_option *option, const char *value);

	/* For the documentation. The first two may have `code` in them, as in Markdown. */
	const char *default_text, *description;
	const char *key_value; /* the key's placeholder or only value, where `value` does not fit */
	const char *example;   /* for the sample configuration: a value, or whole lines */
	bool is_set_in_sample; /* the example is not commented out */
	const char *section;   /* an entry with only this is the heading of those that follow */
};

/* For an entry with a configuration key. */
#define WH_KEY(name, by_default, text) \
	.key = (name), .default_text = (by_default), .description = (text)

/* Constant. */
struct wh_command_line {
	const char *program, *summary;
	const struct wh_option *options;
	size_t option_count;
	/* Options may stand among other arguments, be abbreviated, and be joined as in -qp/. A
	 * mistake exits with EX_USAGE, and --help and --version are entries like any other. */
	bool is_gnu_style;
};

/* Applies one value, which for a switch is "true" or "false". Returns NULL, or a description of the
 * values that are valid. That text lasts until the next call. */
const char *wh_option_set(const struct wh_option *option, void *settings, const char *value);

/* Applies the options in argv, and sets `is_given` at the table index of each. Returns the index in
 * argv of the first argument that is no option. Exits after --help, --version or a mistake. */
int wh_command_line_read(const struct wh_command_line *line, void *settings,
			 bool is_given[WH_OPTIONS_MAX], int argc, char **argv);

/* Prints the message, and exits with WH_EXIT_USAGE. */
_Noreturn void wh_command_line_refuse(const struct wh_command_line *line, const char *format, ...)
	WH_PRINTF(2, 3);
