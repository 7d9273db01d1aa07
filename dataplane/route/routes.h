/* One data core's routing table: virtual hosts, queues, exchanges and bindings. Control keeps every
 * core's up to date, and answers a method only once all have applied what it changed. */
#pragma once

#include "dataplane/amqp/properties.h"
#include "dataplane/ipc/msg.h"
#include "dataplane/lib/namemap.h"
#include "dataplane/lib/vector.h"

/* A virtual host. Owner: the table's core. */
struct wh_route_host {
	struct wh_namemap queues, exchanges;
	struct wh_destination *default_exchange;
	struct wh_name name;
};

/* A queue, or the part of an exchange that a binding can lead to. Owner: the table's core. */
struct wh_destination {
	struct wh_named named;
	wh_id id;
	uint64_t visited; /* by this match */
	struct wh_route_host *host;
	struct wh_meter *meter; /* of an exchange */
	uint32_t bindings;      /* that have it at either end */
	bool is_gone;           /* it is deleted, and goes with the last of those */
	bool is_exchange;
	bool internal; /* no client publishes to it by name */
};

/* Owner: one data core. */
struct wh_routes {
	struct wh_heap *heap;
	uint64_t secret;
	struct wh_idmap hosts, destinations, bindings;
	uint64_t version; /* a remembered result holds while this stays the same */

	/* The result of the latest match: each queue once, as a struct wh_destination. */
	struct wh_vector found;
	bool used_properties; /* so it does not hold for the next message with the same key */

	uint64_t steps; /* only grows, by about one for each binding, branch or header looked at */

	uint64_t match, step; /* stamps, which spare clearing marks */
	size_t hits;          /* bindings that have matched */
	struct wh_vector to_visit, states[2];
	struct wh_namemap facts; /* the conditions that the headers meet; only during a match */
	struct wh_fact *fact_storage;
};

void wh_routes_init(struct wh_routes *routes, struct wh_heap *heap, uint64_t secret);

void wh_routes_add_vhost(struct wh_routes *routes, const struct wh_msg_route *msg);
void wh_routes_add_queue(struct wh_routes *routes, const struct wh_msg_route *msg);
void wh_routes_add_exchange(struct wh_routes *routes, const struct wh_msg_exchange *msg);
void wh_routes_bind(struct wh_routes *routes, const struct wh_msg_bind *msg);

/* Removes a binding, a queue, an exchange, or a virtual host that has none of those. The bindings
 * of a queue or an exchange have no effect from then on, and are to be removed after it. */
void wh_routes_remove(struct wh_routes *routes, const struct wh_msg_route *msg);

static inline struct wh_destination *wh_destination_named(const struct wh_namemap *map,
							  struct wh_bytes name)
{
	struct wh_named *named = wh_namemap_get(map, name);

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_destination, named) : NULL;
}

/* Fills `found`. The CC and BCC headers add keys. */
void wh_routes_match(struct wh_routes *routes, struct wh_destination *exchange, struct wh_bytes key,
		     const struct wh_properties *properties);

static inline const struct wh_destination *wh_routes_found(const struct wh_routes *routes,
							   size_t index)
{
	return routes->found.items[index];
}

/* Marks a queue, which may be gone or not among those found, for the caller to pass over. */
static inline void wh_routes_strike(struct wh_routes *routes, wh_id id)
{
	struct wh_destination *queue = wh_idmap_get(&routes->destinations, id);

	if (queue != NULL)
		queue->visited = 0;
}

static inline bool wh_routes_is_struck(const struct wh_routes *routes,
				       const struct wh_destination *found)
{
	return found->visited != routes->match;
}
