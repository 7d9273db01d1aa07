/* Control's record of each user, and of what each may do in each virtual host. */
#pragma once

#include "control/meta/pattern.h"
#include "control/meta/vhost.h"

#define WH_USERS_MAX 100000
#define WH_PERMISSIONS_MAX 1000000

/* Owner: the control core. */
struct wh_user {
	struct wh_named named;
	struct wh_meta_record
		record; /* name, password_hash, hashing_algorithm, tags, and its limits */
	struct wh_idmap permissions;       /* by the virtual host's id */
	struct wh_idmap topic_permissions; /* the same, but each is a map by the exchange's name */
	size_t connection_count, channel_count; /* those that count against the limits */
	struct wh_list registry_link;
	uint8_t name[];
};

enum wh_access_kind {
	WH_CONFIGURE,
	WH_WRITE,
	WH_READ,
	WH_ACCESS_KINDS,
};

extern const char *const wh_access_names[WH_ACCESS_KINDS];

/* Owner: the control core. */
struct wh_permission {
	struct wh_user *user;
	struct wh_vhost *vhost;
	struct wh_meta_record record; /* user, vhost, and a pattern for each right */
	struct wh_pattern *patterns[WH_ACCESS_KINDS];
	bool covers_all[WH_ACCESS_KINDS]; /* without a match */
	struct wh_list registry_link;
};

/* user.c */

struct wh_user *wh_user_find(const struct wh_meta *meta, struct wh_bytes name);
struct wh_user *wh_user_put(struct wh_meta *meta, struct wh_bytes table, uint64_t store_id);

/* Deleting takes two calls. After the first nobody finds it; by the second nothing refers to it. */
void wh_user_unlink(struct wh_meta *meta, struct wh_user *user);
void wh_user_destroy(struct wh_meta *meta, struct wh_user *user);

bool wh_user_has_tag(const struct wh_user *user, const char *tag);

/* Whether that user may log in from loopback only. Any thread may ask. */
bool wh_is_local_only(const struct wh_access_settings *access, struct wh_bytes user);

/* The user may be NULL, which takes as long to refuse. */
bool wh_user_has_password(const struct wh_user *user, struct wh_bytes password);

/* permission.c */

static inline struct wh_permission *wh_permission_find(const struct wh_user *user,
						       const struct wh_vhost *vhost)
{
	return wh_idmap_get(&user->permissions, vhost->id);
}

void wh_permission_put(struct wh_meta *meta, struct wh_user *user, struct wh_vhost *vhost,
		       struct wh_bytes table, uint64_t store_id);
void wh_permission_delete(struct wh_meta *meta, struct wh_permission *permission);

/* NULL allows nothing. The default exchange is called "amq.default" here. */
bool wh_permission_allows(const struct wh_permission *permission, enum wh_access_kind access,
			  struct wh_bytes name);
