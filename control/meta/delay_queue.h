/* The queue in which the messages of a delayed-message exchange wait. It has to be there before
 * the exchange, and goes after it. */
#pragma once

#include "control/meta/queue.h"

struct wh_meta_queue *wh_meta_delay_queue_find(const struct wh_vhost *vhost,
					       struct wh_bytes exchange);
struct wh_meta_queue *wh_meta_delay_queue_create(struct wh_meta *meta, struct wh_vhost *vhost,
						 struct wh_bytes exchange, bool durable);

/* Whether its exchange is there, and delays. */
bool wh_meta_delay_queue_is_in_use(const struct wh_meta_queue *delay_queue);

/* Once all else is restored. A crash can leave a delay queue without its exchange, and a salvage an
 * exchange without its delay queue. */
void wh_meta_delay_queues_restore(struct wh_meta *meta);
