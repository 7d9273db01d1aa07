/* Control's record of each exchange and binding. Every change is sent to all routing tables at
 * once; whoever has to know that it is in force syncs with the data cores afterwards. */
#pragma once

#include "control/meta/queue.h"

#define WH_EXCHANGES_MAX 1000000
#define WH_BINDINGS_MAX 10000000

/* A deleted one stays in the registry until its bindings are gone. Owner: the control core. */
struct wh_exchange {
	struct wh_resource resource;
	enum wh_exchange_type type;
	bool durable, auto_delete, internal, delays;
	struct wh_bytes arguments;
	struct wh_list outgoing; /* the bindings that it is the source of */
	struct wh_list registry_link, deleting_link;
	uint8_t storage[];
};

/* Owner: the control core. */
struct wh_binding {
	struct wh_named identity; /* both ends, the key and the arguments */
	wh_id id;
	uint64_t store_id; /* of its definition, or 0 */
	struct wh_exchange *source;
	struct wh_resource *destination;
	struct wh_bytes key, arguments;
	struct wh_list registry_link, source_link, destination_link;
	uint8_t storage[];
};

/* Makes the default exchange and the amq.* ones. */
void wh_exchanges_create_standard(struct wh_meta *meta, struct wh_vhost *vhost);

struct wh_exchange *wh_exchange_find(const struct wh_vhost *vhost, struct wh_bytes name);

struct wh_exchange *wh_exchange_create(struct wh_meta *meta, struct wh_vhost *vhost,
				       const struct wh_method *declare, enum wh_exchange_type type);

/* Tells the routing tables, after its policy has changed. */
void wh_exchange_apply_policy(struct wh_meta *meta, const struct wh_exchange *exchange);

/* Returns the binding, which may have been there already. The method has its key and arguments. */
struct wh_binding *wh_binding_add(struct wh_meta *meta, struct wh_exchange *source,
				  struct wh_resource *destination, const struct wh_method *method,
				  uint32_t weight);

/* NULL if it is not there. */
struct wh_binding *wh_binding_find(struct wh_meta *meta, struct wh_exchange *source,
				   struct wh_resource *destination, const struct wh_method *method);
