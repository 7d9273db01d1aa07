/* Reads a definitions file, for the broker and for wirehare-ctl. */
#pragma once

#include <stdio.h>

#include "control/mgmt/buffer.h"
#include "control/mgmt/outline.h"

/* The text of some definitions, and where its sections lie. Owner: whoever holds it. */
struct wh_document {
	struct wh_outline outline; /* has the reason if a call fails */
	json_t *members;
	struct wh_buffer storage; /* if it was read from a file */
	char *path;               /* or NULL */
};

/* Both start from all zeros, and look at the outline alone. The first borrows the text. */
bool wh_document_open(struct wh_document *document, struct wh_bytes text);
bool wh_document_read(struct wh_document *document, FILE *file);

/* Whether all of it is JSON. */
bool wh_document_check(struct wh_document *document);

/* Also after a failure. */
void wh_document_free(struct wh_document *document);

static inline struct wh_bytes wh_document_part(const struct wh_document *document, const char *key)
{
	return wh_outline_member(&document->outline, document->members, key);
}

/* The array for "a,b", as older exports and the command line have it. NULL if it is not UTF-8. */
json_t *wh_definitions_tags(const char *text);
