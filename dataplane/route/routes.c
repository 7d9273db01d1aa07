#include "dataplane/route/routes.h"

struct route {
	struct wh_named named;
	wh_id queue;
	uint8_t name[];
};

void wh_routes_init(struct wh_routes *routes, struct wh_heap *heap, uint64_t secret)
{
	*routes = (struct wh_routes){ .heap = heap, .queues.secret = secret };
}

static struct route *find(const struct wh_routes *routes, struct wh_bytes name)
{
	struct wh_named *named = wh_namemap_get(&routes->queues, name);

	return named != NULL ? WH_CONTAINER_OF(named, struct route, named) : NULL;
}

void wh_routes_update(struct wh_routes *routes, const struct wh_mail_route *update)
{
	struct wh_bytes name = WH_MAIL_TAIL(update);
	struct route *route = find(routes, name);

	routes->version++;
	if (route != NULL) {
		wh_namemap_remove(&routes->queues, routes->heap, &route->named);
		wh_heap_free(routes->heap, route);
	}
	if (update->queue == 0)
		return;
	route = wh_heap_alloc(routes->heap, sizeof(*route) + name.size);
	route->queue = update->queue;
	route->named.name = wh_bytes_of(route->name, name.size);
	wh_copy(route->name, name);
	wh_namemap_add(&routes->queues, routes->heap, &route->named);
}

wh_id wh_routes_find_queue(const struct wh_routes *routes, struct wh_bytes name)
{
	const struct route *route = find(routes, name);

	return route != NULL ? route->queue : 0;
}
