/* Applies control's changes to the table. */
#include "dataplane/route/private.h"

struct queue {
	struct wh_destination destination;
	uint8_t name[];
};

void wh_routes_init(struct wh_routes *routes, struct wh_heap *heap, uint64_t secret)
{
	*routes = (struct wh_routes){ .heap = heap, .secret = secret, .facts.secret = secret };
}

void wh_routes_add_vhost(struct wh_routes *routes, const struct wh_msg_route *msg)
{
	struct wh_route_host *host = wh_heap_alloc(routes->heap, sizeof(*host));

	*host = (struct wh_route_host){ .queues.secret = routes->secret,
					.exchanges.secret = routes->secret,
					.name = wh_name_of(WH_MSG_TAIL(msg)) };
	wh_idmap_put(&routes->hosts, routes->heap, msg->id, host);
}

static bool is_named(const struct wh_destination *destination)
{
	return destination->is_exchange || !destination->internal;
}

static struct wh_namemap *map_of(const struct wh_destination *destination)
{
	return destination->is_exchange ? &destination->host->exchanges
					: &destination->host->queues;
}

static void add(struct wh_routes *routes, struct wh_destination *destination, uint8_t *storage,
		struct wh_bytes name)
{
	wh_copy(storage, name);
	destination->named.name = wh_bytes_of(storage, name.size);
	if (is_named(destination))
		wh_namemap_add(map_of(destination), routes->heap, &destination->named);
	wh_idmap_put(&routes->destinations, routes->heap, destination->id, destination);
	routes->version++;
}

void wh_routes_add_queue(struct wh_routes *routes, const struct wh_msg_route *msg)
{
	struct queue *queue = wh_heap_alloc(routes->heap, sizeof(*queue) + WH_MSG_TAIL(msg).size);

	queue->destination =
		(struct wh_destination){ .id = msg->id,
					 .host = wh_idmap_get(&routes->hosts, msg->host),
					 .internal = msg->is_hidden };
	add(routes, &queue->destination, queue->name, WH_MSG_TAIL(msg));
}

void wh_routes_add_exchange(struct wh_routes *routes, const struct wh_msg_exchange *msg)
{
	struct wh_route_exchange *exchange = wh_idmap_get(&routes->destinations, msg->id);
	struct wh_route_host *host = wh_idmap_get(&routes->hosts, msg->host);

	if (exchange != NULL) {
		exchange->rules = msg->rules;
		routes->version++;
		return;
	}
	exchange = wh_heap_alloc(routes->heap, sizeof(*exchange) + WH_MSG_TAIL(msg).size);
	*exchange = (struct wh_route_exchange){
		.destination = { .id = msg->id,
				 .host = host,
				 .meter = &exchange->meter,
				 .is_exchange = true,
				 .internal = msg->internal },
		.rules = msg->rules,
		.root = wh_branch_create(routes, NULL, wh_text("")),
	};
	if (msg->rules.type == WH_EXCHANGE_DEFAULT)
		host->default_exchange = &exchange->destination;
	add(routes, &exchange->destination, exchange->name, WH_MSG_TAIL(msg));
}

static bool hashes(const struct wh_route_exchange *exchange)
{
	return exchange->rules.type == WH_EXCHANGE_CONSISTENT_HASH;
}

void wh_routes_bind(struct wh_routes *routes, const struct wh_msg_bind *msg)
{
	struct wh_route_exchange *exchange = wh_idmap_get(&routes->destinations, msg->source);
	struct wh_bytes key = wh_bytes_of(WH_MSG_TAIL(msg).data, msg->key_bytes);
	struct wh_route_binding *binding = wh_heap_alloc(
		routes->heap, sizeof(*binding) + (hashes(exchange) ? sizeof(struct wh_share) : 0));

	*binding = (struct wh_route_binding){
		.destination = wh_idmap_get(&routes->destinations, msg->destination),
		.exchange = exchange,
	};
	exchange->destination.bindings++;
	binding->destination->bindings++;
	if (hashes(exchange))
		wh_hash_ring_add(routes, binding, msg->id, msg->weight);
	else if (exchange->rules.type == WH_EXCHANGE_HEADERS)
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

	/* What publishers remember outlasts the removal of bindings that had no effect. */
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

static void remove_destination(struct wh_routes *routes, struct wh_destination *destination)
{
	if (is_named(destination))
		wh_namemap_remove(map_of(destination), routes->heap, &destination->named);
	wh_idmap_remove(&routes->destinations, routes->heap, destination->id);
	destination->is_gone = true;
	free_if_unused(routes->heap, destination);
}

static void remove_host(struct wh_routes *routes, wh_id id)
{
	wh_heap_free(routes->heap, wh_idmap_get(&routes->hosts, id));
	wh_idmap_remove(&routes->hosts, routes->heap, id);
}

void wh_routes_remove(struct wh_routes *routes, const struct wh_msg_route *msg)
{
	struct wh_route_binding *binding = wh_idmap_get(&routes->bindings, msg->id);
	struct wh_destination *destination = wh_idmap_get(&routes->destinations, msg->id);

	routes->version += binding == NULL;
	/* These may have grown for what is going now. */
	wh_vector_free(&routes->found, routes->heap);
	wh_vector_free(&routes->to_visit, routes->heap);
	wh_vector_free(&routes->states[0], routes->heap);
	wh_vector_free(&routes->states[1], routes->heap);
	if (binding != NULL)
		remove_binding(routes, msg->id, binding);
	else if (destination != NULL)
		remove_destination(routes, destination);
	else
		remove_host(routes, msg->id);
}
