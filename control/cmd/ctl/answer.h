/* The broker's answer as text. To save memory, rows and definitions are parsed one at a time. */
#pragma once

#include <stdio.h>

#include "control/mgmt/buffer.h"
#include "control/mgmt/json_scanner.h"

/* Owner: the caller. */
struct wh_ctl_answer {
	struct wh_buffer text;
	struct wh_json_scanner scanner;
	json_t *fields;                 /* all members but the next two */
	struct wh_bytes rows, document; /* empty if the answer has none */
};

/* Needs `text` filled in and the rest zeroed. Returns false if the text is not a JSON object. */
bool wh_ctl_answer_open(struct wh_ctl_answer *answer);
void wh_ctl_answer_free(struct wh_ctl_answer *answer);

/* Writes the document, indented by two. Returns false if a part of it is not valid JSON. */
bool wh_ctl_answer_write_document(struct wh_ctl_answer *answer, FILE *out);
