/* The delay queue, in which the messages of a delayed-message exchange wait. It is created before
 * its exchange, and deleted after it. */
#pragma once

#include "control/meta/queue.h"

struct wh_meta_queue *wh_meta_delay_queue_find(const struct wh_vhost *vhost,
					       struct wh_bytes exchange);
struct wh_meta_queue *wh_meta_delay_queue_create(struct wh_meta *meta, struct wh_vhost *vhost,
						 struct wh_bytes exchange, bool durable);

/* Whether the queue's exchange exists and is a delayed-message exchange. */
bool wh_meta_delay_queue_is_in_use(const struct wh_meta_queue *delay_queue);

/* Call this after everything else is restored. It repairs what a crash can leave (a delay queue
 * without its exchange) and what a salvage can leave (the reverse). */
void wh_meta_delay_queues_restore(struct wh_meta *meta);
