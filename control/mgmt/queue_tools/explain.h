/* Says in plain words what is wrong with a queue, and what to change. An explanation is
 *
 *     {"queue": NAME, "summary": TEXT,
 *      "findings": [{"id": WORD, "text": TEXT, "advice": TEXT, "consumers": [{...}...]}...]}
 *
 * Programs may rely on the ids. The sentences may change, and they quote text from clients. */
#pragma once

#include "control/mgmt/lookup.h"

/* A condition that has lasted less than this is normal for a busy queue, and is not reported. */
#define WH_EXPLAIN_THRESHOLD_MS 2000

/* An event that is older than this is not reported. */
#define WH_EXPLAIN_RECENT_MS (15 * 60 * 1000)

/* Blocks, and returns a new explanation, or NULL with `result` saying why. */
json_t *wh_explain(struct wh_queue_address queue, struct wh_result *result);

/* Builds an explanation from borrowed rows of list_queues, list_consumers and list_vhosts. */
json_t *wh_explain_rows(const json_t *queue, const json_t *consumers, const json_t *vhost);
