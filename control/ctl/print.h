/* Shows the broker's answer. Names in it were chosen by clients, so no control character is
 * printed as it is: a name can neither forge a row nor drive the terminal. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

struct wh_ctl_format {
	bool json;
	bool no_headers;
	bool quiet; /* leave out messages that only confirm an action */
};

/* Prints a result to standard output or an error to standard error. Returns the exit status. */
int wh_ctl_print(json_t *answer, const struct wh_ctl_format *format);

/* Prints one value to standard output, as a table's cell. */
void wh_ctl_print_value(const json_t *value);

/* `layout` is jansson's JSON_COMPACT or JSON_INDENT. */
void wh_ctl_write_json(FILE *out, const json_t *value, size_t layout);
