/* The control core's exchanges and bindings. Every change is sent to all routing tables at once. A
 * caller that must know when a change is in force then calls wh_completion_sync_all. */
#pragma once

#include "control/meta/queue.h"

#define WH_EXCHANGES_MAX 1000000
#define WH_BINDINGS_MAX 10000000

/* A deleted exchange stays in the registry until its bindings are gone. Owner: the control core. */
struct wh_exchange {
	struct wh_resource resource;
	enum wh_exchange_type type;
	bool durable, auto_delete, internal, delays;
	struct wh_bytes arguments;
	struct wh_list outgoing; /* the bindings whose source it is */
	struct wh_list registry_link, deleting_link;
	uint8_t storage[];
};

/* Owner: the control core. */
struct wh_binding {
	struct wh_named identity; /* the ids of both ends, the key and the sorted arguments */
	wh_id id;
	uint64_t store_id; /* of its definition in the store, or 0 */
	struct wh_exchange *source;
	struct wh_resource *destination;
	struct wh_bytes key, arguments;
	struct wh_list registry_link, source_link, destination_link;
	uint8_t storage[];
};

/* Creates the default exchange and the amq.* exchanges. */
void wh_exchanges_create_standard(struct wh_meta *meta, struct wh_vhost *vhost);

struct wh_exchange *wh_exchange_find(const struct wh_vhost *vhost, struct wh_bytes name);

/* `policies` is as for wh_policies_set. */
struct wh_exchange *wh_exchange_create(struct wh_meta *meta, struct wh_vhost *vhost,
				       const struct wh_method *declare, enum wh_exchange_type type,
				       const struct wh_policy_match *policies);

/* Sends the exchange's effective arguments to the routing tables, as after a change of policy. */
void wh_exchange_apply_policy(struct wh_meta *meta, const struct wh_exchange *exchange);

/* Returns the new binding, or an equal one that exists. The method gives its key and arguments. */
struct wh_binding *wh_binding_add(struct wh_meta *meta, struct wh_exchange *source,
				  struct wh_resource *destination, const struct wh_method *method,
				  uint32_t weight);

struct wh_binding *wh_binding_find(struct wh_meta *meta, struct wh_exchange *source,
				   struct wh_resource *destination, const struct wh_method *method);
