/* Splits a file in the syntax of rabbitmq.conf into keys and values. It knows no key.
 *
 * Any line may hold a password, whatever it looks like, so no message quotes a value or a key that
 * was not recognised. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_CONFIG_BYTES_MAX (256 * WH_KIB)
#define WH_CONFIG_LINES_MAX 2048 /* with a key */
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
	char made[WH_CONFIG_BYTES_MAX]; /* for values that are not a part of the text */
	size_t made_bytes;
};

/* Reads `path`, and reports every malformed line. */
void wh_config_file_read(struct wh_config_file *file);

/* Returns NULL, or what is wrong with the value. */
const char *wh_config_check_characters(const char *value);

/* Returns a text that lasts as long as the file. Exits if there is no room. */
char *wh_config_format(struct wh_config_file *file, const char *format, ...) WH_PRINTF(2, 3);

/* Both write to standard error. Line 0 is the whole file. */
void wh_config_error(struct wh_config_file *file, unsigned line, const char *format, ...)
	WH_PRINTF(3, 4);
void wh_config_warn(const struct wh_config_file *file, unsigned line, const char *format, ...)
	WH_PRINTF(3, 4);
