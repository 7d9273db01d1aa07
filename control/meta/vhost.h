/* Control's record of each virtual host. */
#pragma once

#include "control/meta/meta.h"

#define WH_VHOSTS_MAX 100000

/* A queue may have one policy of each class. */
enum wh_policy_class {
	WH_REGULAR_POLICY,
	WH_OPERATOR_POLICY,
	WH_POLICY_CLASSES,
};

/* Owner: the control core. */
struct wh_vhost {
	struct wh_named named;
	wh_id id;
	/* name, description, tags, default_queue_type, protected_from_deletion, and its limits */
	struct wh_meta_record record;
	size_t connection_count, queue_count; /* those that count against the limits */
	struct wh_tenant tenant;
	struct wh_namemap queues_by_name, exchanges_by_name;
	struct wh_list policies[WH_POLICY_CLASSES]; /* the one that prevails first */
	size_t policy_count;                        /* of both classes */
	struct wh_list registry_link;
	uint8_t name[];
};

struct wh_vhost *wh_vhost_find(const struct wh_meta *meta, struct wh_bytes name);

/* Makes it, with its standard exchanges, or changes it. */
struct wh_vhost *wh_vhost_put(struct wh_meta *meta, struct wh_bytes table, uint64_t store_id);

/* The same for a name alone. */
struct wh_vhost *wh_vhost_ensure(struct wh_meta *meta, struct wh_bytes name);

/* Whether its default queue type, or without one the broker's, is quorum. */
bool wh_vhost_defaults_to_quorum(const struct wh_meta *meta, struct wh_bytes table);

/* Deleting takes two calls. After the first nobody finds it; for the second it must be empty. */
void wh_vhost_unlink(struct wh_meta *meta, struct wh_vhost *vhost);
void wh_vhost_destroy(struct wh_meta *meta, struct wh_vhost *vhost);

/* Undoes the first of those. */
void wh_vhost_link(struct wh_meta *meta, struct wh_vhost *vhost);
