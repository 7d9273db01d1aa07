/* Control's record of each virtual host. */
#pragma once

#include "control/access/kept.h"

#define WH_VHOSTS_MAX 100000

/* Owner: the control core. */
struct wh_vhost {
	struct wh_named named;
	wh_id id;
	struct wh_kept kept; /* name, description, tags */
	struct wh_namemap queues_by_name, exchanges_by_name;
	struct wh_list policies; /* the one that prevails first */
	size_t policy_count;
	struct wh_list roster_link;
	uint8_t name[];
};

struct wh_vhost *wh_vhost_find(const struct wh_control *control, struct wh_bytes name);

/* Makes it, with its standard exchanges, or changes it. */
struct wh_vhost *wh_vhost_put(struct wh_control *control, struct wh_bytes table,
			      uint64_t stored_key);

/* The same for a name alone. */
struct wh_vhost *wh_vhost_ensure(struct wh_control *control, struct wh_bytes name);

/* Deleting takes two calls. After the first nobody finds it; for the second it must be empty. */
void wh_vhost_hide(struct wh_control *control, struct wh_vhost *vhost);
void wh_vhost_destroy(struct wh_control *control, struct wh_vhost *vhost);

/* Undoes the first of those. */
void wh_vhost_show(struct wh_control *control, struct wh_vhost *vhost);
