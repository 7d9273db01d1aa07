/* Applies the control core's changes to the routing table. */
#include "dataplane/route/private.h"

void wh_routes_init(struct wh_routes *routes, struct wh_heap *heap, uint64_t secret)
{
	*routes = (struct wh_routes){ .heap = heap, .secret = secret, .terms.secret = secret };
}

void wh_routes_add_vhost(struct wh_routes *routes, const struct wh_msg_route *msg)
{
	struct wh_route_vhost *vhost = wh_heap_alloc(routes->heap, sizeof(*vhost));

	*vhost = (struct wh_route_vhost){ .queues.secret = routes->secret,
					  .exchanges.secret = routes->secret,
					  .name = wh_name_of(WH_MSG_TAIL(msg)) };
	wh_idmap_put(&routes->vhosts, routes->heap, msg->id, vhost);
}

/* Returns NULL for a hidden queue, which has no name to be found by. */
static struct wh_namemap *map_of(const struct wh_destination *destination)
{
	if (destination->is_exchange)
		return &destination->vhost->exchanges;
	return destination->internal ? NULL : &destination->vhost->queues;
}

static void add(struct wh_routes *routes, struct wh_destination *destination, void *storage,
		struct wh_bytes name)
{
	wh_copy(storage, name);
	destination->named.name = wh_bytes_of(storage, name.size);
	if (map_of(destination) != NULL)
		wh_namemap_add(map_of(destination), routes->heap, &destination->named);
	wh_idmap_put(&routes->destinations, routes->heap, destination->id, destination);
	routes->version++;
}

void wh_routes_add_queue(struct wh_routes *routes, const struct wh_msg_route *msg)
{
	struct wh_destination *queue =
		wh_heap_alloc(routes->heap, sizeof(*queue) + WH_MSG_TAIL(msg).size);

	*queue = (struct wh_destination){ .id = msg->id,
					  .vhost = wh_idmap_get(&routes->vhosts, msg->vhost),
					  .internal = msg->is_hidden };
	add(routes, queue, queue + 1, WH_MSG_TAIL(msg));
}

void wh_routes_add_exchange(struct wh_routes *routes, const struct wh_msg_exchange *msg)
{
	struct wh_route_exchange *exchange = wh_idmap_get(&routes->destinations, msg->id);
	struct wh_route_vhost *vhost = wh_idmap_get(&routes->vhosts, msg->vhost);

	if (exchange != NULL) {
		exchange->args = msg->args;
		routes->version++;
		return;
	}
	exchange = wh_heap_alloc(routes->heap, sizeof(*exchange) + WH_MSG_TAIL(msg).size);
	*exchange = (struct wh_route_exchange){
		.destination = { .id = msg->id,
				 .vhost = vhost,
				 .rate = &exchange->rate,
				 .is_exchange = true,
				 .internal = msg->internal },
		.args = msg->args,
		.root = wh_branch_create(routes, NULL, wh_text("")),
	};
	if (msg->args.type == WH_EXCHANGE_DEFAULT)
		vhost->default_exchange = &exchange->destination;
	add(routes, &exchange->destination, exchange + 1, WH_MSG_TAIL(msg));
}

static bool hashes(const struct wh_route_exchange *exchange)
{
	return exchange->args.type == WH_EXCHANGE_CONSISTENT_HASH;
}

void wh_routes_bind(struct wh_routes *routes, const struct wh_msg_bind *msg)
{
	struct wh_route_exchange *exchange = wh_idmap_get(&routes->destinations, msg->source);
	struct wh_bytes key = wh_bytes_of(WH_MSG_TAIL(msg).data, msg->key_bytes);
	struct wh_route_binding *binding = wh_heap_alloc(
		routes->heap,
		sizeof(*binding) + (hashes(exchange) ? sizeof(struct wh_hash_node) : 0));

	*binding = (struct wh_route_binding){
		.destination = wh_idmap_get(&routes->destinations, msg->destination),
		.exchange = exchange,
	};
	exchange->destination.bindings++;
	binding->destination->bindings++;
	if (hashes(exchange))
		wh_hash_ring_add(routes, binding, msg->id, msg->weight);
	else if (exchange->args.type == WH_EXCHANGE_HEADERS)
		wh_headers_attach(routes, binding, wh_bytes_from(WH_MSG_TAIL(msg), key.size));
	else
		wh_branch_attach(wh_branch_for(routes, exchange, key), binding);
	wh_idmap_put(&routes->bindings, routes->heap, msg->id, binding);
	routes->version++;
}

static void free_if_unused(struct wh_heap *heap, struct wh_destination *destination)
{
	if (!destination->is_gone || destination->bindings > 0)
		return;
	if (destination->is_exchange)
		wh_heap_free(
			heap,
			WH_CONTAINER_OF(destination, struct wh_route_exchange, destination)->root);
	wh_heap_free(heap, destination);
}

static void remove_binding(struct wh_routes *routes, wh_id id, struct wh_route_binding *binding)
{
	struct wh_destination *source = &binding->exchange->destination;
	struct wh_destination *destination = binding->destination;

	/* Route caches stay valid if the binding had already stopped routing. */
	routes->version += !source->is_gone && (!destination->is_gone || hashes(binding->exchange));
	if (hashes(binding->exchange))
		wh_hash_ring_remove(routes, binding);
	wh_idmap_remove(&routes->bindings, routes->heap, id);
	for (struct wh_route_binding *next; binding != NULL; binding = next) {
		next = binding->alternative;
		if (binding->branch != NULL) {
			wh_list_remove(&binding->link);
			wh_branch_prune(routes, binding->branch);
		}
		wh_heap_free(routes->heap, binding);
	}
	source->bindings--;
	free_if_unused(routes->heap, source);
	destination->bindings--;
	free_if_unused(routes->heap, destination);
}

void wh_routes_remove(struct wh_routes *routes, const struct wh_msg_route *msg)
{
	struct wh_route_binding *binding = wh_idmap_get(&routes->bindings, msg->id);
	struct wh_destination *destination = wh_idmap_get(&routes->destinations, msg->id);

	routes->version += binding == NULL;
	/* Free the scratch vectors, which may have grown large for what is being removed. */
	wh_vector_free(&routes->found, routes->heap);
	wh_vector_free(&routes->to_visit, routes->heap);
	wh_vector_free(&routes->states[0], routes->heap);
	wh_vector_free(&routes->states[1], routes->heap);
	if (binding != NULL) {
		remove_binding(routes, msg->id, binding);
	} else if (destination != NULL) {
		if (map_of(destination) != NULL)
			wh_namemap_remove(map_of(destination), routes->heap, &destination->named);
		wh_idmap_remove(&routes->destinations, routes->heap, destination->id);
		destination->is_gone = true;
		free_if_unused(routes->heap, destination);
	} else {
		wh_heap_free(routes->heap, wh_idmap_get(&routes->vhosts, msg->id));
		wh_idmap_remove(&routes->vhosts, routes->heap, msg->id);
	}
}
