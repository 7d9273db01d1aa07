/* The regular expressions of permissions and policies. As in RabbitMQ they match bytes, anywhere in
 * a name. A match is abandoned after too many steps, so that it cannot stall the control core. */
#pragma once

#include "dataplane/lib/heap.h"

#define WH_PATTERN_BYTES_MAX 2048
#define WH_PATTERN_ERROR_BYTES 160

/* Owner: the thread that compiled it. */
struct wh_pattern;

/* Uses malloc if `heap` is NULL. On failure it returns NULL, with the reason in `problem`. */
struct wh_pattern *wh_pattern_compile(struct wh_heap *heap, struct wh_bytes text,
				      char problem[WH_PATTERN_ERROR_BYTES]);

enum wh_match {
	WH_NO_MATCH,
	WH_MATCH,
	WH_MATCH_UNDECIDED, /* the steps or the memory ran out, or the pattern is NULL */
};

/* An undecided match counts as no match, so use this only where refusing is the safe answer. */
bool wh_pattern_matches(const struct wh_pattern *pattern, struct wh_bytes name);

/* For several matches under one limit: takes at most `steps_left` steps, and deducts them. */
enum wh_match wh_pattern_match_within(const struct wh_pattern *pattern, struct wh_bytes name,
				      uint32_t *steps_left);

/* Accepts NULL. */
void wh_pattern_free(struct wh_pattern *pattern);
