/* The virtual host and the user that a new broker starts with. */
#pragma once

#include "control/meta/meta.h"

/* Makes them, unless the store says that this was done before. Later calls do nothing. */
void wh_meta_seed_defaults(struct wh_meta *meta);

/* Whether an earlier start has seeded the store. Also finds the name of the user that it made,
 * which is left empty if that user has been changed since. */
bool wh_meta_was_seeded(const struct wh_meta *meta, struct wh_bytes *unchanged_user);
