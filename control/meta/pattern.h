/* The regular expressions of permissions and policies. As in RabbitMQ they match bytes, anywhere in
 * a name. A match is abandoned after too many steps, so that it cannot take the service thread
 * for long. */
#pragma once

#include "control/base/service.h"
#include "dataplane/amqp/cursor.h"

#define WH_PATTERN_BYTES_MAX 2048
#define WH_PATTERN_ERROR_BYTES 160

/* Owner: the thread that compiled it. Any thread may match it while the owner holds it. */
struct wh_pattern;

/* Uses malloc if `heap` is NULL. On failure it returns NULL, with the reason in `problem`. */
struct wh_pattern *wh_pattern_compile(struct wh_heap *heap, struct wh_bytes text,
				      char problem[WH_PATTERN_ERROR_BYTES]);

/* Adds a reference, which wh_pattern_free drops. Both accept NULL. */
struct wh_pattern *wh_pattern_hold(struct wh_pattern *pattern);
void wh_pattern_free(struct wh_pattern *pattern);

/* Whether it is ".*" or empty, and so need not be matched. NULL is not. */
bool wh_pattern_covers_all(const struct wh_pattern *pattern);

enum wh_match {
	WH_NO_MATCH,
	WH_MATCH,
	WH_MATCH_UNDECIDED, /* the steps or the memory ran out, or the pattern is NULL */
};

/* Takes at most `steps_left` steps, and deducts them, so that several matches can share a limit. */
enum wh_match wh_pattern_match_within(const struct wh_pattern *pattern, struct wh_bytes name,
				      uint32_t *steps_left);

/* One match for the service thread. Owner: as for its work. */
struct wh_pattern_work {
	struct wh_work work;
	struct wh_pattern *pattern;
	struct wh_name name;
	uint32_t steps_left;
	enum wh_match result;
};

/* Holds the pattern, for the caller to free. The work's `done` and `context` are left to set. */
void wh_pattern_work_init(struct wh_pattern_work *matching, struct wh_pattern *pattern,
			  struct wh_bytes name, uint32_t steps);
