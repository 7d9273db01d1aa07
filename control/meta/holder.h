/* The queue in which the messages of a delayed-message exchange wait. It has to be there before
 * the exchange, and goes after it. */
#pragma once

#include "control/meta/queue.h"

struct wh_queue *wh_holder_find(const struct wh_vhost *vhost, struct wh_bytes exchange);
struct wh_queue *wh_holder_create(struct wh_control *control, struct wh_vhost *vhost,
				  struct wh_bytes exchange, bool durable);

/* Once all else is restored. A crash can leave a holder without its exchange, and a salvage an
 * exchange without its holder. */
void wh_holders_restore(struct wh_control *control);
