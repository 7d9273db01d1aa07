/* RabbitMQ's definitions.json. These block, as the desk's calls do. With a `vhost` that is not
 * NULL, the document has only the queues, exchanges, bindings and policies and limits of that one.
 */
#pragma once

#include "control/mgmt/desk.h"
#include "control/mgmt/generator.h"

#define WH_DEFINITIONS_BYTES_MAX (64 * WH_MIB)

/* Owner: the caller. */
struct wh_import_options {
	const char *vhost;
	/* It may leave out what this broker cannot honour, even if that loses messages or lifts a
	 * restriction. */
	bool skips_unenforceable;
	bool allows_duplicates; /* of a key, as RabbitMQ's HTTP API does */
};

/* Returns what writes the document, or NULL with the reason in `result`. */
struct wh_generator *wh_definitions_export(struct wh_desk *desk, const char *vhost,
					   struct wh_result *result);

/* Checks the whole text, which is borrowed, before it changes anything. Returns an array with a
 * sentence for each thing that is not honoured, or NULL with the reason in `result`. */
json_t *wh_definitions_import(struct wh_desk *desk, struct wh_import_options options,
			      struct wh_bytes text, struct wh_result *result);

/* Imports a file, or each .json file in a directory, and logs all there is to say. Returns whether
 * all is well. With `skips_unchanged` it does nothing if they are what it last loaded. */
bool wh_definitions_load(struct wh_desk *desk, const char *path, struct wh_import_options options,
			 bool skips_unchanged);
