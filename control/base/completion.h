/* How control waits without blocking. A ticket sits in whatever is waiting, and its function is
 * called when the data cores that were asked have all answered. Data cores always answer. */
#pragma once

#include "control/core/control.h"

struct wh_completion;
typedef void wh_completion_fn(struct wh_control *control, struct wh_completion *completion);

/* Owner: the control core. */
struct wh_completion {
	wh_completion_fn *then; /* may free or reuse the ticket */
	unsigned awaited;
	struct wh_msg_completion answer;
	struct wh_bytes tail; /* that came with the answer; valid during `then` */
	struct wh_list link;  /* while it waits for a queue or the store instead */
};

/* Asks the queue's shard. */
void wh_completion_query(struct wh_control *control, struct wh_completion *completion, wh_id queue,
			 enum wh_query query, wh_completion_fn *then);

/* Asks one core for the figures of something. */
void wh_completion_describe(struct wh_control *control, struct wh_completion *completion,
			    unsigned core, struct wh_msg_stats describe, wh_completion_fn *then);

/* Asks the queue's shard for a look at some messages. */
void wh_completion_inspect(struct wh_control *control, struct wh_completion *completion,
			   struct wh_msg_peek inspect, wh_completion_fn *then);

/* Has the shard make the queue. `rules` may be NULL. */
void wh_completion_create_queue(struct wh_control *control, struct wh_completion *completion,
				struct wh_msg_query create, const struct wh_queue_args *rules,
				wh_completion_fn *then);

/* Has every shard sync its part of the log for the last time. */
void wh_completion_halt(struct wh_control *control, struct wh_completion *completion,
			wh_completion_fn *then);

/* Waits until these cores have handled the mail sent so far. With none, calls `then` at once. */
void wh_completion_sync(struct wh_control *control, struct wh_completion *completion,
			uint64_t cores, wh_completion_fn *then);

void wh_completion_on_msg(struct wh_control *control, const struct wh_msg_completion *answer);
