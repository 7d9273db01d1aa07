/* Caches where a channel's publishes go. The targets stay valid while the bytes of basic.publish
 * and the routing table stay the same, unless they depended on the message's properties. */
#include "dataplane/conn/private.h"

#define MANDATORY 1
#define IMMEDIATE 2

/* One step of a match takes about as long as publishing this many bytes of credit. */
#define STEP_COST 16

static size_t targets_bytes(const struct wh_conn_route_cache *cache)
{
	return cache->targets != &cache->only_target ? cache->target_capacity * sizeof(wh_id) : 0;
}

static void free_targets(struct wh_conn_table *conns, struct wh_conn_route_cache *cache)
{
	conns->cached_bytes -= targets_bytes(cache);
	if (cache->targets != &cache->only_target)
		wh_heap_free(conns->heap, cache->targets);
	cache->targets = &cache->only_target;
	cache->target_capacity = 1;
}

static void free_cache(struct wh_conn_table *conns, struct wh_conn_route_cache *cache)
{
	free_targets(conns, cache);
	conns->cached_bytes -= wh_list_linked(&cache->cache_link) ? sizeof(*cache) : 0;
	wh_list_remove(&cache->cache_link);
	cache->channel->cache = NULL;
	wh_heap_free(conns->heap, cache);
}

/* A channel in the middle of a message keeps the method, and finds its targets again later. */
static void evict(struct wh_conn_table *conns, struct wh_conn_route_cache *cache)
{
	if (cache->channel->content == WH_AWAIT_METHOD) {
		free_cache(conns, cache);
		return;
	}
	wh_list_remove(&cache->cache_link);
	conns->cached_bytes -= sizeof(*cache);
	cache->routes_version = 0;
	if (targets_bytes(cache) == 0)
		return;
	free_targets(conns, cache);
	cache->target_count = 0;
	cache->routed = false;
	cache->has_lost_targets = true;
}

/* Makes this the core's newest cache, `bytes` larger. The oldest are evicted to make room. */
static void touch_lru(struct wh_conn_table *conns, struct wh_conn_route_cache *cache, size_t bytes)
{
	conns->cached_bytes += bytes + (wh_list_linked(&cache->cache_link) ? 0 : sizeof(*cache));
	wh_list_remove(&cache->cache_link);
	while (conns->cached_bytes > conns->allowance_bytes && !wh_list_empty(&conns->caches))
		evict(conns, WH_LIST_FIRST(&conns->caches, struct wh_conn_route_cache, cache_link));
	wh_list_append(&conns->caches, &cache->cache_link);
}

static void set_targets(struct wh_conn_table *conns, struct wh_conn_route_cache *cache,
			size_t count)
{
	if (count > cache->target_capacity) {
		free_targets(conns, cache);
		touch_lru(conns, cache, count * sizeof(wh_id));
		cache->target_capacity = count;
		cache->targets = wh_heap_alloc(conns->heap, count * sizeof(wh_id));
	}
	cache->target_count = count;
	cache->shards = 0;
	cache->has_lost_targets = false;
}

static void set_target(struct wh_conn_route_cache *cache, size_t index,
		       const struct wh_destination *queue)
{
	cache->targets[index] = queue->id;
	cache->shards |= wh_bit(wh_id_core(queue->id));
}

void wh_conn_raise_no_exchange(struct wh_conn_channel *channel, struct wh_bytes exchange)
{
	wh_conn_raise(channel->conn, channel->number,
		      wh_error_of(WH_NOT_FOUND, WH_BASIC_PUBLISH,
				  "no exchange '%.*s' in vhost '%.*s'", WH_BYTES_ARGS(exchange),
				  WH_BYTES_ARGS(channel->conn->vhost->name)));
}

__attribute__((cold)) static void refuse(struct wh_conn_channel *channel, struct wh_bytes name,
					 const struct wh_destination *exchange, uint64_t flags)
{
	struct wh_conn *conn = channel->conn;

	if ((flags & IMMEDIATE) != 0)
		wh_conn_raise(conn, channel->number,
			      wh_error_of(WH_NOT_IMPLEMENTED, WH_BASIC_PUBLISH, "immediate=true"));
	else if (exchange == NULL)
		wh_conn_raise_no_exchange(channel, name);
	else
		wh_conn_raise(
			conn, channel->number,
			wh_error_of(WH_ACCESS_REFUSED, WH_BASIC_PUBLISH,
				    "cannot publish to internal exchange '%.*s' in vhost '%.*s'",
				    WH_BYTES_ARGS(name), WH_BYTES_ARGS(conn->vhost->name)));
}

static struct wh_destination *exchange_named(const struct wh_route_vhost *vhost,
					     struct wh_bytes name)
{
	return name.size > 0 ? wh_destination_named(&vhost->exchanges, name)
			     : vhost->default_exchange;
}

/* A publisher changes its key far more often than its exchange. */
static struct wh_destination *next_exchange(const struct wh_conn_channel *channel,
					    struct wh_bytes name)
{
	const struct wh_conn_route_cache *last = channel->cache;

	if (last != NULL && last->routes_version == channel->conn->table->routes->version &&
	    wh_bytes_equal(name, wh_bytes_of(last->method + WH_PUBLISH_ROUTE_AT + 1,
					     last->method[WH_PUBLISH_ROUTE_AT])))
		return last->exchange;
	return exchange_named(channel->conn->vhost, name);
}

/* The routing table may have changed between the method and its content. */
struct wh_destination *wh_conn_route_exchange(const struct wh_conn_channel *channel)
{
	const struct wh_conn_route_cache *cache = channel->cache;
	struct wh_reader route = wh_reader_of(wh_conn_cached_route(cache));

	return cache->routes_version == channel->conn->table->routes->version
		       ? cache->exchange
		       : exchange_named(channel->conn->vhost, wh_read_shortstr(&route));
}

static struct wh_conn_route_cache *cache_of(struct wh_conn_channel *channel)
{
	struct wh_conn_table *conns = channel->conn->table;
	struct wh_conn_route_cache *cache = channel->cache;

	if (cache == NULL) {
		cache = channel->cache = wh_heap_alloc(conns->heap, sizeof(*cache));
		cache->targets = &cache->only_target;
		cache->target_capacity = 1;
		cache->has_lost_targets = false;
		cache->channel = channel;
		wh_list_init(&cache->cache_link);
		conns->traffic.publishers += !channel->has_published;
		channel->has_published = true;
	}
	if (!wh_list_linked(&cache->cache_link))
		touch_lru(conns, cache, 0);
	return cache;
}

bool wh_conn_route_decode(struct wh_conn_channel *channel, struct wh_bytes payload)
{
	struct wh_conn_table *conns = channel->conn->table;
	struct wh_reader reader = wh_reader_of(payload);

	wh_read_bytes(&reader, WH_PUBLISH_ROUTE_AT);

	struct wh_bytes name = wh_read_shortstr(&reader), key = wh_read_shortstr(&reader);
	uint64_t flags = wh_read_number(&reader, 1);
	const struct wh_route_vhost *vhost = channel->conn->vhost;
	struct wh_destination *exchange = next_exchange(channel, name);

	/* The control core decides on an unknown permission, and reports a malformed method. */
	if (!wh_reader_done(&reader) || (!wh_conn_may_write(channel->conn, exchange) &&
					 !wh_conn_may_use_key(channel->conn, exchange, key))) {
		wh_conn_send_to_control(channel->conn, channel->number, payload);
		return false;
	}
	if ((flags & IMMEDIATE) != 0 || exchange == NULL || exchange->internal) {
		refuse(channel, name, exchange, flags);
		return false;
	}

	struct wh_conn_route_cache *cache = cache_of(channel);

	cache->exchange = exchange;
	cache->routes_version = conns->routes->version;
	cache->mandatory = (flags & MANDATORY) != 0;
	cache->method_bytes = (uint32_t)payload.size;
	cache->routed = name.size == 0;
	wh_copy(cache->method, payload);
	if (name.size == 0) {
		const struct wh_destination *queue = wh_destination_named(&vhost->queues, key);

		set_targets(conns, cache, queue != NULL);
		if (queue != NULL)
			set_target(cache, 0, queue);
	}
	return true;
}

void wh_conn_route_match(struct wh_conn_channel *channel, struct wh_bytes route,
			 const struct wh_properties *properties)
{
	struct wh_routes *routes = channel->conn->table->routes;
	struct wh_conn_route_cache *cache = channel->cache;
	struct wh_destination *exchange = wh_conn_route_exchange(channel);
	struct wh_bytes key = wh_bytes_from(route, 2 + (size_t)route.data[0]);
	uint64_t steps = routes->steps;

	routes->found.count = 0;
	if (exchange != NULL)
		wh_routes_match(routes, exchange, key, properties);
	set_targets(channel->conn->table, cache, routes->found.count);
	for (size_t at = 0; at < routes->found.count; at++)
		set_target(cache, at, wh_routes_found(routes, at));
	cache->routed = !routes->used_properties;
	channel->conn->flow.work_left -= (int64_t)(routes->steps - steps) * STEP_COST;
}

void wh_conn_route_free(struct wh_conn_channel *channel)
{
	channel->conn->table->traffic.publishers -= channel->has_published;
	channel->has_published = false;
	if (channel->cache != NULL)
		free_cache(channel->conn->table, channel->cache);
}
