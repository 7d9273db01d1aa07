/* Deleting exchanges and bindings, with the auto-delete exchanges that are then left without any.
 *
 * A queue or an exchange goes in one step, in the routing tables and in the store. Its bindings
 * have no effect from then on, and a task removes them. A start drops those that a crash left
 * behind. The calls that take a completion call `then` when all of it is done, which may be at
 * once. */
#pragma once

#include "control/meta/exchange.h"

/* Its name is free at once. It may be deleted already, and still have bindings. */
void wh_delete_exchange(struct wh_meta *meta, struct wh_exchange *exchange,
			struct wh_completion *completion, wh_completion_fn *then);

/* Does all of that in one step, however long it takes. */
void wh_delete_exchange_now(struct wh_meta *meta, struct wh_exchange *exchange);

void wh_delete_binding(struct wh_meta *meta, struct wh_binding *binding,
		       struct wh_completion *completion, wh_completion_fn *then);

/* For a queue that has left the routing tables. */
void wh_delete_bindings_to(struct wh_meta *meta, struct wh_resource *queue,
			   struct wh_completion *completion, wh_completion_fn *then);
