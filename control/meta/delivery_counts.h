/* Stores the delivery counts of persistent messages, each as a definition of its own. Nothing waits
 * for them to be committed, so a crash can lose the latest changes. */
#pragma once

#include "control/meta/queue.h"

void wh_delivery_counts_on_change(struct wh_meta *meta, const struct wh_msg_delivery_count *msg);

/* The first detaches all of a queue's counts. The second removes a batch of detached counts from
 * the store, and returns whether there were any. */
void wh_delivery_counts_clear(struct wh_meta_queue *queue);
bool wh_delivery_counts_advance(struct wh_meta *meta);

/* Sends one stored count to its queue's shard. `queues` maps store ids to the restored queues. */
void wh_delivery_counts_restore(struct wh_meta *meta, const struct wh_idmap *queues,
				struct wh_bytes table, uint64_t store_id);
