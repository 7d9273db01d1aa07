/* How control waits without blocking. A ticket sits in whatever is waiting, and its function is
 * called when the data cores that were asked have all answered. Data cores always answer. */
#pragma once

#include "control/core/control.h"

struct wh_ticket;
typedef void wh_ticket_fn(struct wh_control *control, struct wh_ticket *ticket);

/* Owner: the control core. */
struct wh_ticket {
	wh_ticket_fn *then; /* may free or reuse the ticket */
	unsigned awaited;
	struct wh_mail_answer answer;
	struct wh_bytes tail; /* that came with the answer; valid during `then` */
	struct wh_list link;  /* while it waits for a queue or the store instead */
};

/* Asks the queue's shard. */
void wh_ticket_query(struct wh_control *control, struct wh_ticket *ticket, wh_id queue,
		     enum wh_query query, wh_ticket_fn *then);

/* Asks one core for the figures of something. */
void wh_ticket_describe(struct wh_control *control, struct wh_ticket *ticket, unsigned core,
			struct wh_mail_describe describe, wh_ticket_fn *then);

/* Asks the queue's shard for a look at some messages. */
void wh_ticket_inspect(struct wh_control *control, struct wh_ticket *ticket,
		       struct wh_mail_inspect inspect, wh_ticket_fn *then);

/* Has the shard make the queue. `rules` may be NULL. */
void wh_ticket_create_queue(struct wh_control *control, struct wh_ticket *ticket,
			    struct wh_mail_query create, const struct wh_queue_rules *rules,
			    wh_ticket_fn *then);

/* Has every shard sync its part of the log for the last time. */
void wh_ticket_halt(struct wh_control *control, struct wh_ticket *ticket, wh_ticket_fn *then);

/* Waits until these cores have handled the mail sent so far. With none, calls `then` at once. */
void wh_ticket_sync(struct wh_control *control, struct wh_ticket *ticket, uint64_t cores,
		    wh_ticket_fn *then);

void wh_ticket_on_answer(struct wh_control *control, const struct wh_mail_answer *answer);
