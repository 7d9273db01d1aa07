/* Keeps the delivery counts of persistent messages in the store, each as a definition of its own.
 * Nothing waits for them to be synced, so a crash can lose the latest. */
#pragma once

#include "control/meta/queue.h"
#include "control/store/catalog.h"

/* Owner: the control core. The store has it. */
struct wh_attempts {
	size_t count;           /* in all queues */
	struct wh_list orphans; /* of deleted ones */
};

void wh_delivery_counts_on_change(struct wh_control *control,
				  const struct wh_msg_delivery_count *msg);

/* The first takes them from a queue, and the second forgets some, and returns whether it did. */
void wh_attempts_forget_all(struct wh_control *control, struct wh_queue *queue);
bool wh_attempts_advance(struct wh_control *control);

/* Gives them to the shards, once the queues are restored. */
void wh_attempts_restore(struct wh_control *control, const struct wh_catalog *catalog);
