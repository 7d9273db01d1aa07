/* What the files of dataplane/route share. Owner of every struct: the table's core. */
#pragma once

#include "dataplane/lib/list.h"
#include "dataplane/route/routes.h"

/* A node of the trie that holds an exchange's bindings. A topic exchange has a level for each word
 * of its patterns, a direct exchange has one level of whole keys, and a headers exchange has a
 * level for each condition. The other types use only the root. */
struct wh_branch {
	struct wh_named word;
	struct wh_branch *parent;
	struct wh_namemap words;       /* its children, by word */
	struct wh_branch *star, *hash; /* its children for the wildcards * and # */
	struct wh_list bindings;
	uint64_t step;    /* the last step at which it was among a topic match's states */
	uint64_t matched; /* the last match that took its bindings, so CC keys skip them */
	uint8_t storage[];
};

/* A binding's node in the treap of a consistent-hash exchange. See hash_ring.c. */
struct wh_hash_node {
	struct wh_hash_node *parent, *children[2];
	wh_id id; /* the binding's */
	uint64_t weight, subtree_weight;
	struct wh_list peers; /* all nodes with the same destination, oldest first */
};

struct wh_hash_ring {
	struct wh_hash_node *root;
	struct wh_idmap by_destination; /* the nodes that are in the treap */
};

struct wh_route_binding {
	struct wh_list link;
	struct wh_destination *destination;
	struct wh_route_exchange *exchange;
	struct wh_branch *branch;
	struct wh_route_binding *alternative; /* x-match any: its twin for the next condition */
	struct wh_hash_node node[];           /* only in a consistent-hash exchange */
};

struct wh_route_exchange {
	struct wh_destination destination;
	struct wh_exchange_args args;
	struct wh_branch *root;
	struct wh_hash_ring ring;
	struct wh_rate rate;
};

/* Records that a binding, or the default exchange, leads to this destination. */
static inline void wh_routes_hit(struct wh_routes *routes, struct wh_destination *destination)
{
	routes->steps++;
	if (destination->is_gone)
		return;
	routes->hits++;
	if (destination->visited == routes->match)
		return;
	destination->visited = routes->match;
	wh_vector_push(destination->is_exchange ? &routes->to_visit : &routes->found, routes->heap,
		       destination);
}

static inline void wh_routes_hit_all(struct wh_routes *routes, struct wh_branch *branch)
{
	if (branch->matched == routes->match)
		return;
	branch->matched = routes->match;
	WH_LIST_FOR_EACH(link, &branch->bindings)
		wh_routes_hit(routes,
			      WH_CONTAINER_OF(link, struct wh_route_binding, link)->destination);
}

/* tree.c */

struct wh_branch *wh_branch_create(struct wh_routes *routes, struct wh_branch *parent,
				   struct wh_bytes word);

/* Returns NULL if the branch has no child for that word. */
struct wh_branch *wh_branch_child(const struct wh_branch *branch, struct wh_bytes word);

/* Returns the child for that word, which is created if need be. */
struct wh_branch *wh_branch_grow(struct wh_routes *routes, struct wh_branch *parent,
				 struct wh_bytes word);

static inline void wh_branch_attach(struct wh_branch *branch, struct wh_route_binding *binding)
{
	binding->branch = branch;
	wh_list_append(&branch->bindings, &binding->link);
}

/* Returns the branch for a binding with this key, which is created if need be. */
struct wh_branch *wh_branch_for(struct wh_routes *routes, const struct wh_route_exchange *exchange,
				struct wh_bytes key);

/* Frees the branch, and then its ancestors, as long as they lead to no binding. */
void wh_branch_prune(struct wh_routes *routes, struct wh_branch *branch);

void wh_match_topic(struct wh_routes *routes, struct wh_branch *root, struct wh_bytes key);

/* headers.c */

/* Attaches the binding and creates its alternatives. One that can never match gets no branch. */
void wh_headers_attach(struct wh_routes *routes, struct wh_route_binding *binding,
		       struct wh_bytes arguments);

/* All calls in one match must pass the same headers. Call wh_headers_free_terms after the last. */
void wh_match_headers(struct wh_routes *routes, struct wh_branch *root, struct wh_bytes headers);
void wh_headers_free_terms(struct wh_routes *routes);

/* hash_ring.c */

void wh_hash_ring_add(struct wh_routes *routes, struct wh_route_binding *binding, wh_id id,
		      uint32_t weight);
void wh_hash_ring_remove(struct wh_routes *routes, struct wh_route_binding *binding);
void wh_match_hash(struct wh_routes *routes, struct wh_hash_ring *ring, struct wh_bytes value);
