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

#include "control/admin/desk.h"

/* The request is borrowed, and may be anything or NULL. It blocks. */
json_t *wh_verbs_answer(struct wh_desk *desk, const json_t *request);

json_t *wh_verbs_refusal(const char *reason, bool is_usage);
