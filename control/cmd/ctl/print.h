/* Prints the broker's answer. Clients chose the names in it, so control characters are escaped: a
 * name can neither forge a row nor drive the terminal. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "control/cmd/ctl/answer.h"

struct wh_ctl_format {
	bool json, csv;
	bool no_headers;
	bool quiet; /* leave out messages that only confirm an action */
};

/* Prints a result to standard output or an error to standard error. Returns the exit status. */
int wh_ctl_print(json_t *answer, const struct wh_ctl_format *format);

/* The same for an answer that is still text, whose rows are parsed and printed one at a time. */
int wh_ctl_print_answer(struct wh_ctl_answer *answer, const struct wh_ctl_format *format);

/* Prints the line that confirms an action, and takes ownership of it. Returns EX_OK. */
int wh_ctl_print_message(json_t *text, const struct wh_ctl_format *format);

/* Prints one value to standard output, as a table's cell. */
void wh_ctl_print_value(const json_t *value);

/* Wraps the paragraph at spaces, and indents its lines by the width of `prefix`. */
void wh_ctl_print_paragraph(const char *prefix, const json_t *paragraph);

/* Writes JSON indented by two, with `line_break` in place of each line break. */
void wh_ctl_write_indented(FILE *out, const json_t *value, const char *line_break);
