/* Splits files in the syntax of rabbitmq.conf into keys and values, whatever the keys mean.
 *
 * Any line may hold a password, so no message quotes a value or an unrecognised key. */
#pragma once

#include "dataplane/lib/macros.h"

/* These three hold for all the files together. */
#define WH_CONFIG_FILES_MAX 256
#define WH_CONFIG_BYTES_MAX (256 * WH_KIB)
#define WH_CONFIG_LINES_MAX 2048 /* not counting comments and blank lines */

#define WH_CONFIG_VALUE_BYTES_MAX 4096

/* Owner: its file. */
struct wh_config_line {
	const char *path;
	unsigned number; /* 0 for the file as a whole */
	const char *key, *value;
	const char *name; /* the key, or for an alias the key that it stands for */
	const struct wh_config_line *overridden_by; /* a later line with the same key, or NULL */
	bool has_double_quotes; /* which RabbitMQ would take as part of the value */
	bool touches_comment;   /* as in "key = a#b" */
};

/* All the files, as if they were one. Owner: the main thread. */
struct wh_config_file {
	struct wh_config_line lines[WH_CONFIG_LINES_MAX];
	unsigned line_count, error_count, file_count, include_depth;
	char text[WH_CONFIG_BYTES_MAX + WH_CONFIG_FILES_MAX + 1];
	char arena[WH_CONFIG_BYTES_MAX]; /* for the strings of wh_config_format */
	size_t text_bytes, arena_bytes;
};

/* Adds the lines of `path` and of the files that it includes, and reports each malformed line. */
void wh_config_file_read(struct wh_config_file *file, const char *path);

/* Does that for each file that matches, in the order of their names, and returns their number. A
 * relative pattern starts from the directory of the path `beside`. */
size_t wh_config_file_read_matches(struct wh_config_file *file, const char *beside,
				   const char *pattern);

/* Returns the last line that counts and whose name starts with `prefix`, or NULL. Its value must
 * contain `word`, if that is given. */
const struct wh_config_line *wh_config_find_line(const struct wh_config_file *file,
						 const char *prefix, const char *word);

/* Returns NULL, or what is wrong with the value. */
const char *wh_config_check_characters(const char *value);

/* Returns a string that lasts as long as `file`. Exits if the arena is full. */
char *wh_config_format(struct wh_config_file *file, const char *format, ...) WH_PRINTF(2, 3);

/* These write to standard error. */
void wh_config_error(struct wh_config_file *file, const struct wh_config_line *line,
		     const char *format, ...) WH_PRINTF(3, 4);
void wh_config_warn(const struct wh_config_line *line, const char *format, ...) WH_PRINTF(2, 3);
void wh_config_warn_overridden(const struct wh_config_line *line,
			       const struct wh_config_line *winner);

#define WH_WHOLE_FILE(name) (&(struct wh_config_line){ .path = (name) })
