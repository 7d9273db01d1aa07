/* The control core's vhosts. */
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
	struct wh_list policies[WH_POLICY_CLASSES]; /* highest priority first */
	size_t policy_count;                        /* of both classes */
	struct wh_policy_snapshot *policy_snapshot; /* of them, or NULL; see selection.h */
	struct wh_list registry_link;
	uint8_t name[];
};

struct wh_vhost *wh_vhost_find(const struct wh_meta *meta, struct wh_bytes name);

/* Creates the vhost that the table names, with its standard exchanges, or updates it. A new one
 * that is not being restored gets the defaults of the settings. */
struct wh_vhost *wh_vhost_put(struct wh_meta *meta, struct wh_bytes table, uint64_t store_id);

/* Changes the vhost's record, as wh_meta_record_put does. */
void wh_vhost_update(struct wh_meta *meta, struct wh_vhost *vhost, struct wh_bytes table,
		     uint64_t store_id);

/* vhost_defaults.c: gives a vhost without queues its default policies and users. Then it updates
 * the vhost with `table`, and with the default limits that the table does not set. */
void wh_vhost_apply_defaults(struct wh_meta *meta, struct wh_vhost *vhost, struct wh_bytes table);

/* Returns the vhost of that name. If there is none, it creates one without those defaults. */
struct wh_vhost *wh_vhost_ensure(struct wh_meta *meta, struct wh_bytes name);

/* The default queue type in a vhost's record, or else the broker's. */
const char *wh_vhost_default_queue_type(const struct wh_meta *meta, struct wh_bytes table);

/* To delete a vhost: unlink it so that no lookup finds it, delete its contents, and destroy it. */
void wh_vhost_unlink(struct wh_meta *meta, struct wh_vhost *vhost);
void wh_vhost_destroy(struct wh_meta *meta, struct wh_vhost *vhost);

/* Undoes wh_vhost_unlink. */
void wh_vhost_link(struct wh_meta *meta, struct wh_vhost *vhost);
