/* What the files of dataplane/route share. Owner of every struct: the table's core. */
#pragma once

#include "dataplane/base/list.h"
#include "dataplane/route/routes.h"

/* An exchange keeps its bindings in a tree. A topic exchange has a level for each word of its
 * patterns, and a direct one a single level of whole keys. The others use only the root. */
struct wh_branch {
	struct wh_named word;
	struct wh_branch *parent;
	struct wh_namemap words;
	struct wh_branch *star, *hash;
	struct wh_list bindings;
	uint64_t step; /* at which it was last among a topic match's states */
	uint8_t storage[];
};

struct wh_route_binding {
	struct wh_list link;
	struct wh_destination *destination;
	struct wh_route_exchange *exchange;
	struct wh_branch *branch;
	uint64_t weight, weight_through; /* its own, and with all before it */
	struct wh_bytes arguments;
	uint8_t storage[];
};

struct wh_route_exchange {
	struct wh_destination destination;
	struct wh_exchange_rules rules;
	struct wh_branch *root;
	struct wh_vector ring; /* a consistent-hash exchange's bindings; emptied by each change */
	struct wh_meter meter;
	uint8_t name[];
};

/* Records that a binding, or the default exchange, leads there. */
static inline void wh_routes_hit(struct wh_routes *routes, struct wh_destination *destination)
{
	routes->hits++;
	if (destination->visited == routes->match)
		return;
	destination->visited = routes->match;
	wh_vector_push(destination->is_exchange ? &routes->to_visit : &routes->found, routes->heap,
		       destination);
}

static inline void wh_routes_hit_all(struct wh_routes *routes, const struct wh_branch *branch)
{
	WH_LIST_FOR_EACH(link, &branch->bindings)
		wh_routes_hit(routes,
			      WH_CONTAINER_OF(link, struct wh_route_binding, link)->destination);
}

/* tree.c */

struct wh_branch *wh_branch_create(struct wh_routes *routes, struct wh_branch *parent,
				   struct wh_bytes word);

/* The branch where a binding with this key belongs, made if need be. */
struct wh_branch *wh_branch_for(struct wh_routes *routes, const struct wh_route_exchange *exchange,
				struct wh_bytes key);

/* Frees the branch, and those above it, for as long as they lead to no binding. */
void wh_branch_prune(struct wh_routes *routes, struct wh_branch *branch);

void wh_match_direct(struct wh_routes *routes, const struct wh_branch *root, struct wh_bytes key);
void wh_match_topic(struct wh_routes *routes, struct wh_branch *root, struct wh_bytes key);
