/* Reads the arguments of one method, each by its type, and keeps the first error. */
#pragma once

#include "control/meta/arguments.h"
#include "dataplane/amqp/table.h"

#define WH_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Owner: the caller. */
struct wh_arg_reader {
	const struct wh_method *method;
	struct wh_bytes name; /* of the object, which is a `kind` */
	const char *kind;
	struct wh_error *error;
	bool failed;
};

void wh_arg_fail(struct wh_arg_reader *reader, const char *format, ...) WH_PRINTF(2, 3);

/* The same, with a text that first names the argument and the object. */
void wh_arg_invalid(struct wh_arg_reader *reader, const char *key, const char *format, ...)
	WH_PRINTF(3, 4);

bool wh_has_arg(const struct wh_method *method, const char *key);

/* These four return whether the argument is present and valid. */
bool wh_arg_integer(struct wh_arg_reader *reader, const char *key, int64_t *number);
bool wh_arg_count(struct wh_arg_reader *reader, const char *key, int64_t min, int64_t max,
		  uint64_t *count);
bool wh_arg_of_kind(struct wh_arg_reader *reader, const char *key, enum wh_value_kind kind,
		    struct wh_value *value);
bool wh_arg_name(struct wh_arg_reader *reader, const char *key, struct wh_name *name);

/* Returns false if the argument is absent or invalid, too. */
bool wh_arg_flag(struct wh_arg_reader *reader, const char *key);

/* Returns the index of the argument's value in `words`, or 0 if it is absent or invalid. If
 * `problem` starts with a quotation mark, the error adds the value and closes the quotation. */
int wh_arg_choice(struct wh_arg_reader *reader, const char *key, const char *const *words,
		  const char *problem);

/* In stream_arguments.c: reads a stream's retention, and refuses what a stream cannot have. */
void wh_read_stream_args(struct wh_arg_reader *reader, struct wh_queue_args *args);
