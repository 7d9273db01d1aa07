/* The findings of an explanation that need no look at consumers. Each function adds any that it has
 * to an array, from borrowed rows of list_queues and list_stream_positions. */
#pragma once

#include "control/mgmt/queue_tools/explain.h"

/* Takes ownership of the text and of the array of consumers. */
void wh_findings_add(json_t *findings, const char *id, json_t *text, const char *advice,
		     json_t *consumers);

void wh_find_stuck_key(json_t *findings, const json_t *queue);
void wh_find_evicted_ids(json_t *findings, const json_t *queue);
void wh_find_in_stream(json_t *findings, const json_t *stream, const json_t *positions);
