/* Says in plain words what is wrong with a queue, and what to change. An explanation is
 *
 *     {"queue": NAME, "summary": TEXT,
 *      "findings": [{"id": WORD, "text": TEXT, "advice": TEXT, "consumers": [{...}...]}...]}
 *
 * The ids are for programs to rely on. The sentences may change, and they quote clients. */
#pragma once

#include "control/mgmt/lookup.h"

/* What lasts less long than this is the ordinary coming and going of a busy queue. */
#define WH_EXPLAIN_PATIENCE_MS 2000

/* For how long something that has happened is worth telling. */
#define WH_EXPLAIN_MEMORY_MS (15 * 60 * 1000)

/* The caller owns it. NULL, with `result` saying why, on failure. It blocks. */
json_t *wh_explain(struct wh_queue_address queue, struct wh_result *result);

/* The same from borrowed rows: one of list_queues, those of list_consumers, one of list_vhosts. */
json_t *wh_explain_rows(const json_t *queue, const json_t *consumers, const json_t *vhost);
