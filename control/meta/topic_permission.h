/* A topic permission restricts a user to certain routing keys on one topic exchange. Without one,
 * any key is allowed. It refers to the exchange by name, so the exchange need not exist yet. */
#pragma once

#include "control/meta/user.h"

#define WH_TOPIC_PERMISSIONS_MAX 1000000

/* Owner: the control core. */
struct wh_topic_permission {
	struct wh_named exchange;
	struct wh_user *user;
	struct wh_vhost *vhost;
	struct wh_meta_record record; /* user, vhost, exchange, write, read */
	struct wh_pattern *write, *read;
	struct wh_list registry_link;
	uint8_t storage[];
};

/* Compiles the write or read pattern of a topic permission's record, as wh_pattern_compile does,
 * after replacing {username} and {vhost} with the record's user and vhost. */
struct wh_pattern *wh_topic_pattern_compile(struct wh_heap *heap, struct wh_bytes table,
					    enum wh_access_kind access,
					    char problem[WH_PATTERN_ERROR_BYTES]);

static inline bool wh_has_topic_permissions(const struct wh_user *user,
					    const struct wh_vhost *vhost)
{
	return wh_idmap_get(&user->topic_permissions, vhost->id) != NULL;
}

struct wh_topic_permission *wh_topic_permission_find(const struct wh_user *user,
						     const struct wh_vhost *vhost,
						     struct wh_bytes exchange);

void wh_topic_permission_put(struct wh_meta *meta, struct wh_user *user, struct wh_vhost *vhost,
			     struct wh_bytes table, uint64_t store_id);
void wh_topic_permission_delete(struct wh_meta *meta, struct wh_topic_permission *permission);
