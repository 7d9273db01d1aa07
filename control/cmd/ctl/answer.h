/* The broker's answer, as it came. Its rows and its entries are parsed one at a time. */
#pragma once

#include <stdio.h>

#include "control/mgmt/buffer.h"
#include "control/mgmt/outline.h"

/* Owner: whoever holds it. */
struct wh_ctl_answer {
	struct wh_buffer text;
	struct wh_outline outline;
	json_t *fields;                 /* all but these two */
	struct wh_bytes rows, document; /* empty if it has none */
};

/* The text is there, and the rest is all zeros. False if the outline has a fault. */
bool wh_ctl_answer_open(struct wh_ctl_answer *answer);
void wh_ctl_answer_free(struct wh_ctl_answer *answer);

/* Writes the document with an indent of two. False if it is not JSON after all. */
bool wh_ctl_answer_write_document(struct wh_ctl_answer *answer, FILE *out);
