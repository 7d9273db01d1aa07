/* The commands of wirehare-ctl, whose words follow rabbitmqctl's. A request is
 * {"command": NAME, "arguments": [TEXT...]}, with the options that were given. Its reply is one of
 *
 *     {"columns": [NAME...], "rows": [{...}...]}     for a listing, with "warnings" if it is cut
 *     {"fields": {...}}                              for status
 *     {"value": {...}}                               for the limits of one user or virtual host
 *     {"document": {...}}                            for an export
 *     {"explanation": {...}}                         see queue_tools/explain.h
 *     {"resume": [...]}                              see queue_tools/move.h
 *     {"message": TEXT, "warnings": [TEXT...]}       for an action; most have no warnings
 *     {"error": TEXT, "usage": BOOLEAN}
 */
#pragma once

#include "control/mgmt/definitions.h"

/* Besides the definitions, a request has only what was on a command line. */
#define WH_VERBS_REQUEST_BYTES_MAX (WH_DEFINITIONS_BYTES_MAX + WH_MIB)

/* Owner: whoever holds it. */
struct wh_verbs_reply {
	struct wh_buffer text; /* what comes next */
	struct wh_generator *rest;
};

/* Parses all of a request but its "document", which stays in the line. The caller owns it. NULL,
 * with `result` saying why, also for a line that has failed or is too long. */
json_t *wh_verbs_read(const struct wh_buffer *line, struct wh_bytes *document,
		      struct wh_result *result);

/* The request is borrowed, and may be anything. It blocks. */
struct wh_verbs_reply wh_verbs_run(struct wh_desk *desk, const json_t *request,
				   struct wh_bytes document);

/* Takes the answer. */
struct wh_verbs_reply wh_verbs_reply_of(json_t *answer);

/* Makes an empty reply a listing of the result's rows, which it takes. False if the result is bad.
 */
bool wh_verbs_reply_table(struct wh_verbs_reply *reply, const json_t *columns,
			  struct wh_result *result);

/* The bytes to send next, which the caller then drops from the text. Empty at the end. */
struct wh_bytes wh_verbs_reply_next(struct wh_verbs_reply *reply);
void wh_verbs_reply_free(struct wh_verbs_reply *reply);

json_t *wh_verbs_refusal(const char *reason, bool is_usage);
