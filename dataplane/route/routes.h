/* One data core's routing table: which queue has which name. Control keeps every core's up to date,
 * and answers a declaration only once all have applied it. */
#pragma once

#include "dataplane/base/namemap.h"
#include "dataplane/mail/mail.h"

/* Owner: one data core. */
struct wh_routes {
	struct wh_heap *heap;
	struct wh_namemap queues;
	uint64_t version; /* a remembered result holds while this stays the same */
};

void wh_routes_init(struct wh_routes *routes, struct wh_heap *heap, uint64_t secret);

void wh_routes_update(struct wh_routes *routes, const struct wh_mail_route *update);

/* Where the default exchange sends that routing key, or 0. */
wh_id wh_routes_find_queue(const struct wh_routes *routes, struct wh_bytes name);
