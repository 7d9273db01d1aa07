/* Seeds the defaults: the vhost and the user that a new broker starts with. */
#pragma once

#include "control/meta/user.h"

/* Creates the defaults, unless the store records that this was done. Later calls do nothing. */
void wh_meta_seed_defaults(struct wh_meta *meta);

/* These make a user, and give it permissions, from the settings. The password may be NULL. */
struct wh_user *wh_seed_user(struct wh_meta *meta, struct wh_bytes name, const char *password,
			     const char *tags);
void wh_seed_permission(struct wh_meta *meta, struct wh_user *user, struct wh_vhost *vhost,
			const struct wh_permission_settings *patterns);

/* Whether an earlier start has seeded the store. `unchanged_user` gets the name of the user that it
 * created, or is empty if that user has been changed since. */
bool wh_meta_was_seeded(const struct wh_meta *meta, struct wh_bytes *unchanged_user);
