/* Seeds the defaults: the vhost and the user that a new broker starts with. */
#pragma once

#include "control/meta/meta.h"

/* Creates the defaults, unless the store records that this was done. Later calls do nothing. */
void wh_meta_seed_defaults(struct wh_meta *meta);

/* Whether an earlier start has seeded the store. `unchanged_user` gets the name of the user that it
 * created, or is empty if that user has been changed since. */
bool wh_meta_was_seeded(const struct wh_meta *meta, struct wh_bytes *unchanged_user);
