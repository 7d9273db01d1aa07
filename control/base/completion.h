/* How the control core waits without blocking. A completion is embedded in whatever is waiting, and
 * its callback runs once the data cores that were asked have all replied. They always reply. */
#pragma once

#include "control/base/base.h"

struct wh_completion;
typedef void wh_completion_fn(struct wh_completion *completion);

/* Owner: the control core. */
struct wh_completion {
	wh_completion_fn *then; /* may free or reuse the completion */
	unsigned pending;
	struct wh_msg_completion reply;
	struct wh_bytes tail; /* of the reply; valid only during `then` */
	struct wh_list link;  /* for waiting on a queue or on the store instead */
};

/* Returns the id to put in an IPC message. `then` runs after `replies` COMPLETIONs with it. */
wh_id wh_completion_expect(struct wh_control_base *base, struct wh_completion *completion,
			   unsigned replies, wh_completion_fn *then);

/* Sends a QUERY to each core in the mask, which must not be empty. */
void wh_completion_ask(struct wh_control_base *base, struct wh_completion *completion,
		       uint64_t cores, struct wh_msg_query query, struct wh_bytes tail,
		       wh_completion_fn *then);

/* Sends a QUERY about a queue to its shard. */
void wh_completion_query(struct wh_control_base *base, struct wh_completion *completion,
			 wh_id queue, enum wh_query query, wh_completion_fn *then);

/* Calls `then` once these cores have handled all IPC sent so far, or at once if there are none. */
void wh_completion_sync(struct wh_control_base *base, struct wh_completion *completion,
			uint64_t cores, wh_completion_fn *then);

static inline void wh_completion_sync_all(struct wh_control_base *base,
					  struct wh_completion *completion, wh_completion_fn *then)
{
	wh_completion_sync(base, completion, wh_control_all_cores(base), then);
}

/* Empties a list of waiting completions, and calls each. A callback may wait in that list again. */
void wh_completions_run(struct wh_list *waiters);

void wh_completion_on_msg(struct wh_control_base *base, const struct wh_msg_completion *reply);
