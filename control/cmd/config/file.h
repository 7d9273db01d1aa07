/* Splits a file in the syntax of rabbitmq.conf into keys and values, whatever the keys mean.
 *
 * Any line may hold a password, so no message quotes a value or an unrecognised key. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_CONFIG_BYTES_MAX (256 * WH_KIB)
#define WH_CONFIG_LINES_MAX 2048 /* not counting comments and blank lines */
#define WH_CONFIG_VALUE_BYTES_MAX 4096

/* Owner: its file. */
struct wh_config_line {
	const char *key, *value;
	unsigned number;
	bool has_double_quotes; /* which RabbitMQ would take as part of the value */
	bool touches_comment;   /* as in "key = a#b" */
};

/* Owner: the main thread. */
struct wh_config_file {
	const char *path; /* NULL for none */
	struct wh_config_line lines[WH_CONFIG_LINES_MAX];
	unsigned line_count, error_count;
	char text[WH_CONFIG_BYTES_MAX + 1];
	char arena[WH_CONFIG_BYTES_MAX]; /* for the strings of wh_config_format */
	size_t arena_bytes;
};

/* Reads `path`, and reports every malformed line. */
void wh_config_file_read(struct wh_config_file *file);

/* Returns NULL, or what is wrong with the value. */
const char *wh_config_check_characters(const char *value);

/* Returns a string that lasts as long as `file`. Exits if the arena is full. */
char *wh_config_format(struct wh_config_file *file, const char *format, ...) WH_PRINTF(2, 3);

/* Both write to standard error. Line 0 means the file as a whole. */
void wh_config_error(struct wh_config_file *file, unsigned line, const char *format, ...)
	WH_PRINTF(3, 4);
void wh_config_warn(const struct wh_config_file *file, unsigned line, const char *format, ...)
	WH_PRINTF(3, 4);
