/* Durable queues, exchanges and bindings in the store. A definition's text is the virtual host, as
 * a short string, and then the payload of the AMQP method that makes the thing. */
#pragma once

#include "control/meta/queue.h"
#include "control/store/catalog.h"

/* Returns the definition's key. Without a store it warns, once, and returns 0. */
uint64_t wh_durable_define(struct wh_control *control, const struct wh_method *method);

/* Whether there is such a definition, and the store has yet to sync it. */
bool wh_durable_is_pending(const struct wh_control *control, uint64_t key);

/* Does nothing for 0. */
void wh_durable_forget(struct wh_control *control, uint64_t key);

/* restore.c: makes all that the catalog defines, and gives each shard its lanes. Returns false if a
 * definition makes no sense. */
bool wh_durable_restore(struct wh_control *control, const struct wh_catalog *catalog);
