/* Deletes exchanges and bindings, and any auto-delete exchange that loses its last binding.
 *
 * A queue or an exchange leaves the routing tables and the store in one step. Its bindings have no
 * effect from then on, and a background task removes them. Recovery drops any that a crash leaves
 * behind. `then` is called when everything is done, which may be at once. */
#pragma once

#include "control/meta/exchange.h"

/* The name is free at once. The exchange may be one that another deletion has not finished with. */
void wh_delete_exchange(struct wh_meta *meta, struct wh_exchange *exchange,
			struct wh_completion *completion, wh_completion_fn *then);

/* The same without a task, however long it takes. Only tests call it. */
void wh_delete_exchange_now(struct wh_meta *meta, struct wh_exchange *exchange);

void wh_delete_binding(struct wh_meta *meta, struct wh_binding *binding,
		       struct wh_completion *completion, wh_completion_fn *then);

/* Deletes the bindings of a queue that has left the routing tables. */
void wh_delete_bindings_to(struct wh_meta *meta, struct wh_resource *queue,
			   struct wh_completion *completion, wh_completion_fn *then);
