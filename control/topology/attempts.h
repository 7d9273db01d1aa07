/* Keeps the delivery counts of persistent messages in the store, each as a definition of its own.
 * Nothing waits for them to be synced, so a crash can lose the latest. */
#pragma once

#include "control/store/catalog.h"
#include "control/topology/queue.h"

void wh_attempts_on_change(struct wh_control *control, const struct wh_mail_attempts *mail);
void wh_attempts_forget_all(struct wh_control *control, struct wh_queue *queue);

/* Gives them to the shards, once the queues are restored. */
void wh_attempts_restore(struct wh_control *control, const struct wh_catalog *catalog);
