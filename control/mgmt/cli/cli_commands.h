/* The broker's side of wirehare-ctl's commands, whose syntax follows rabbitmqctl's. A request is
 * {"command": NAME, "arguments": [TEXT...]}, plus the options that were given. A reply is one of
 *
 *     {"columns": [NAME...], "rows": [{...}...]}     for a listing, with "warnings" if it is cut
 *     {"fields": {...}}                              for status and cluster_status
 *     {"value": {...}}                               for the limits of one user or virtual host
 *     {"document": {...}}                            for an export
 *     {"explanation": {...}}                         see queue_tools/explain.h
 *     {"resume": [...]}                              see queue_tools/move.h
 *     {"message": TEXT, "warnings": [TEXT...]}       for an action; most have no warnings
 *     {"error": TEXT, "usage": BOOLEAN}              or with an exit "status" in place of "usage"
 */
#pragma once

#include "control/mgmt/definitions/definitions.h"

/* Apart from a definitions document, a request holds only what was on a command line. */
#define WH_MGMT_CLI_REQUEST_BYTES_MAX (WH_DEFINITIONS_BYTES_MAX + WH_MIB)

/* A reply that is being sent. Owner: the admin socket's thread. */
struct wh_mgmt_cli_reply {
	struct wh_buffer text; /* the bytes to send next; `rest` produces more */
	struct wh_generator *rest;
};

/* Parses a request into a new object, except for its "document", which stays text in `line`.
 * Returns NULL with `result` saying why, which includes a line that has failed or is too long. */
json_t *wh_mgmt_cli_parse(const struct wh_buffer *line, struct wh_bytes *document,
			  struct wh_result *result);

/* Runs a command, and blocks until it is done. Borrows the request, which may be any JSON. */
struct wh_mgmt_cli_reply wh_mgmt_cli_run(struct wh_mgmt_rpc *rpc, const json_t *request,
					 struct wh_bytes document);

/* Takes ownership of the answer. */
struct wh_mgmt_cli_reply wh_mgmt_cli_reply_of(json_t *answer);

/* Turns an empty reply into a listing, and takes over the rows. Returns whether `result` is OK. */
bool wh_mgmt_cli_reply_table(struct wh_mgmt_cli_reply *reply, const json_t *columns,
			     struct wh_result *result);

/* Returns the bytes to send next, or none at the end. The caller drops from `text` what it sent. */
struct wh_bytes wh_mgmt_cli_reply_next(struct wh_mgmt_cli_reply *reply);
void wh_mgmt_cli_reply_free(struct wh_mgmt_cli_reply *reply);

json_t *wh_mgmt_cli_error(const char *reason, bool is_usage);
