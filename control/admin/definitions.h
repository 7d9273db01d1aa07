/* RabbitMQ's definitions.json. These block, as the desk's calls do. With a `vhost` that is not
 * NULL, the document has only the queues, exchanges, bindings and policies of that one. */
#pragma once

#include "control/admin/desk.h"

#define WH_DEFINITIONS_BYTES_MAX (64 * WH_MIB)

/* Returns the document, or NULL with the reason in `result`. */
json_t *wh_definitions_export(struct wh_desk *desk, const char *vhost, struct wh_result *result);

/* Checks the whole document, which is borrowed, before it changes anything. Returns an array with a
 * sentence for each thing that is not honoured, or NULL with the reason in `result`. */
json_t *wh_definitions_import(struct wh_desk *desk, const char *vhost, const json_t *document,
			      struct wh_result *result);

/* Imports a file, or each .json file in a directory, and logs all there is to say. Returns whether
 * it did. */
bool wh_definitions_load(struct wh_desk *desk, const char *path);
