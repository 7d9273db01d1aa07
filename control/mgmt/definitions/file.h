/* Reads a definitions file, for the broker and for wirehare-ctl. */
#pragma once

#include <stdio.h>

#include "control/mgmt/buffer.h"
#include "control/mgmt/json_scanner.h"

/* The text of a definitions document, and an index of its sections. Owner: the calling thread. */
struct wh_document {
	struct wh_json_scanner scanner; /* has the reason if a call fails */
	json_t *members;
	struct wh_buffer storage; /* holds the text if it was read from a file */
	char *path;               /* or NULL */
};

/* Both need a zeroed document, and scan only its top level. The first borrows the text. */
bool wh_document_open(struct wh_document *document, struct wh_bytes text);
bool wh_document_read(struct wh_document *document, FILE *file);

/* Returns whether the whole document is valid JSON. */
bool wh_document_check(struct wh_document *document);

/* Call it after a failure too. */
void wh_document_free(struct wh_document *document);

static inline struct wh_bytes wh_document_part(const struct wh_document *document, const char *key)
{
	return wh_json_member_text(&document->scanner, document->members, key);
}
