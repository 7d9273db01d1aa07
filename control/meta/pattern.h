/* The regular expressions of permissions and policies. As in RabbitMQ they match bytes, anywhere in
 * a name. A match that takes too many steps is given up, so no pattern can stall control. */
#pragma once

#include "dataplane/lib/heap.h"

#define WH_PATTERN_BYTES_MAX 2048
#define WH_PATTERN_ERROR_BYTES 160

/* Owner: the thread that compiled it. */
struct wh_pattern;

/* With no heap it uses malloc. Returns NULL, and says why, if it is not valid. */
struct wh_pattern *wh_pattern_compile(struct wh_heap *heap, struct wh_bytes text,
				      char problem[WH_PATTERN_ERROR_BYTES]);

enum wh_match {
	WH_NO_MATCH,
	WH_MATCH,
	WH_MATCH_UNDECIDED, /* the steps or the memory ran out, or the pattern is NULL */
};

/* For what is safe to refuse: a match that is undecided counts as none. */
bool wh_pattern_matches(const struct wh_pattern *pattern, struct wh_bytes name);

/* For matches that share one bound: takes no more steps than are left, and deducts them. */
enum wh_match wh_pattern_match_within(const struct wh_pattern *pattern, struct wh_bytes name,
				      uint32_t *steps_left);

/* Accepts NULL. */
void wh_pattern_free(struct wh_pattern *pattern);
