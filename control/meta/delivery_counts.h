/* Keeps the delivery counts of persistent messages in the store, each as a definition of its own.
 * Nothing waits for them to be committed, so a crash can lose the latest. */
#pragma once

#include "control/meta/queue.h"

void wh_delivery_counts_on_change(struct wh_meta *meta, const struct wh_msg_delivery_count *msg);

/* Takes a queue's counts from it. wh_delivery_counts_advance then removes them from the store, some
 * in each call, and returns whether there were any. */
void wh_delivery_counts_clear(struct wh_meta_queue *queue);
bool wh_delivery_counts_advance(struct wh_meta *meta);

/* Gives one stored count to its shard. `queues` has the restored queues, by store id. */
void wh_delivery_counts_restore(struct wh_meta *meta, const struct wh_idmap *queues,
				struct wh_bytes table, uint64_t store_id);
