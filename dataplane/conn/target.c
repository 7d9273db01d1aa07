/* Where a channel's publishes go. The answer is kept for as long as the method's bytes and the
 * routing table stay the same, unless it depended on the message's properties. */
#include "dataplane/conn/private.h"

#define MANDATORY 1
#define IMMEDIATE 2

static size_t list_bytes(const struct wh_publish *publish)
{
	return publish->targets != &publish->only_target ? publish->target_capacity * sizeof(wh_id)
							 : 0;
}

static void free_list(struct wh_conn_table *conns, struct wh_publish *publish)
{
	conns->cached_bytes -= list_bytes(publish);
	if (publish->targets != &publish->only_target)
		wh_heap_free(conns->heap, publish->targets);
	publish->targets = &publish->only_target;
	publish->target_capacity = 1;
}

static void free_publish(struct wh_conn_table *conns, struct wh_publish *publish)
{
	free_list(conns, publish);
	conns->cached_bytes -= wh_list_linked(&publish->cache_link) ? sizeof(*publish) : 0;
	wh_list_remove(&publish->cache_link);
	publish->channel->publish = NULL;
	wh_heap_free(conns->heap, publish);
}

/* A channel in the middle of a message needs the method, but can find its targets again. */
static void evict(struct wh_conn_table *conns, struct wh_publish *publish)
{
	if (publish->channel->content == WH_AWAIT_METHOD) {
		free_publish(conns, publish);
		return;
	}
	wh_list_remove(&publish->cache_link);
	conns->cached_bytes -= sizeof(*publish);
	publish->routes_version = 0;
	if (list_bytes(publish) == 0)
		return;
	free_list(conns, publish);
	publish->target_count = 0;
	publish->routed = false;
	publish->has_lost_targets = true;
}

/* Counts it, and so many bytes more, as the newest of the core's caches. The oldest make room. */
static void cache(struct wh_conn_table *conns, struct wh_publish *publish, size_t bytes)
{
	conns->cached_bytes +=
		bytes + (wh_list_linked(&publish->cache_link) ? 0 : sizeof(*publish));
	wh_list_remove(&publish->cache_link);
	while (conns->cached_bytes > conns->allowance_bytes && !wh_list_empty(&conns->caches))
		evict(conns, WH_LIST_FIRST(&conns->caches, struct wh_publish, cache_link));
	wh_list_append(&conns->caches, &publish->cache_link);
}

static void set_targets(struct wh_conn_table *conns, struct wh_publish *publish, size_t count)
{
	if (count > publish->target_capacity) {
		free_list(conns, publish);
		cache(conns, publish, count * sizeof(wh_id));
		publish->target_capacity = count;
		publish->targets = wh_heap_alloc(conns->heap, count * sizeof(wh_id));
	}
	publish->target_count = count;
	publish->shards = 0;
	publish->has_lost_targets = false;
}

static void set_target(struct wh_publish *publish, size_t index, const struct wh_destination *queue)
{
	publish->targets[index] = queue->id;
	publish->shards |= wh_bit(wh_id_core(queue->id));
}

void wh_target_refuse_missing(struct wh_channel *channel, struct wh_bytes exchange)
{
	wh_conn_fault(channel->conn, channel->number,
		      wh_error_of(WH_NOT_FOUND, WH_BASIC_PUBLISH,
				  "no exchange '%.*s' in vhost '%.*s'", WH_BYTES_ARGS(exchange),
				  WH_BYTES_ARGS(channel->conn->host->name)));
}

__attribute__((cold)) static void refuse(struct wh_channel *channel, struct wh_bytes name,
					 const struct wh_destination *exchange, uint64_t flags)
{
	struct wh_conn *conn = channel->conn;

	if ((flags & IMMEDIATE) != 0)
		wh_conn_fault(conn, channel->number,
			      wh_error_of(WH_NOT_IMPLEMENTED, WH_BASIC_PUBLISH, "immediate=true"));
	else if (exchange == NULL)
		wh_target_refuse_missing(channel, name);
	else
		wh_conn_fault(
			conn, channel->number,
			wh_error_of(WH_ACCESS_REFUSED, WH_BASIC_PUBLISH,
				    "cannot publish to internal exchange '%.*s' in vhost '%.*s'",
				    WH_BYTES_ARGS(name), WH_BYTES_ARGS(conn->host->name)));
}

static struct wh_destination *exchange_named(const struct wh_route_host *host, struct wh_bytes name)
{
	return name.size > 0 ? wh_destination_named(&host->exchanges, name)
			     : host->default_exchange;
}

/* The table may have changed between the method and its content. */
struct wh_destination *wh_target_exchange(const struct wh_channel *channel)
{
	const struct wh_publish *publish = channel->publish;
	struct wh_reader route = wh_reader_of(wh_publish_route(publish));

	return publish->routes_version == channel->conn->core->routes->version
		       ? publish->exchange
		       : exchange_named(channel->conn->host, wh_read_shortstr(&route));
}

void wh_target_meter(const struct wh_channel *channel, uint64_t count)
{
	const struct wh_destination *exchange = wh_target_exchange(channel);
	uint64_t now_us = channel->conn->core->now_us;

	if (exchange == NULL)
		return;
	wh_meter_add(exchange->meter, now_us, WH_PUBLISHED, count);
	wh_meter_add(exchange->meter, now_us, WH_DELIVERED, count * channel->publish->target_count);
}

static struct wh_publish *publish_of(struct wh_channel *channel)
{
	struct wh_conn_table *conns = channel->conn->core;
	struct wh_publish *publish = channel->publish;

	if (publish == NULL) {
		publish = channel->publish = wh_heap_alloc(conns->heap, sizeof(*publish));
		publish->targets = &publish->only_target;
		publish->target_capacity = 1;
		publish->has_lost_targets = false;
		publish->channel = channel;
		wh_list_init(&publish->cache_link);
		conns->traffic.publishers += !channel->has_published;
		channel->has_published = true;
	}
	if (!wh_list_linked(&publish->cache_link))
		cache(conns, publish, 0);
	return publish;
}

bool wh_target_read_method(struct wh_channel *channel, struct wh_bytes payload)
{
	struct wh_conn_table *conns = channel->conn->core;
	struct wh_reader reader = wh_reader_of(payload);

	wh_read_bytes(&reader, WH_PUBLISH_ROUTE_AT);

	struct wh_bytes name = wh_read_shortstr(&reader), key = wh_read_shortstr(&reader);
	uint64_t flags = wh_read_number(&reader, 1);
	const struct wh_route_host *host = channel->conn->host;
	struct wh_destination *exchange = exchange_named(host, name);

	/* If it is malformed, control cannot decode it either, and says so. */
	if (!wh_reader_done(&reader) || (!wh_conn_may_write(channel->conn, exchange) &&
					 !wh_conn_may_use_key(channel->conn, exchange, key))) {
		wh_conn_forward(channel->conn, channel->number, payload);
		return false;
	}
	if ((flags & IMMEDIATE) != 0 || exchange == NULL || exchange->internal) {
		refuse(channel, name, exchange, flags);
		return false;
	}

	struct wh_publish *publish = publish_of(channel);

	publish->exchange = exchange;
	publish->routes_version = conns->routes->version;
	publish->mandatory = (flags & MANDATORY) != 0;
	publish->method_bytes = (uint32_t)payload.size;
	publish->routed = name.size == 0;
	wh_copy(publish->method, payload);
	if (name.size == 0) {
		const struct wh_destination *queue = wh_destination_named(&host->queues, key);

		set_targets(conns, publish, queue != NULL);
		if (queue != NULL)
			set_target(publish, 0, queue);
	}
	return true;
}

void wh_target_route(struct wh_channel *channel, const struct wh_properties *properties)
{
	struct wh_routes *routes = channel->conn->core->routes;
	struct wh_publish *publish = channel->publish;
	struct wh_reader route = wh_reader_of(wh_publish_route(publish));
	struct wh_destination *exchange = wh_target_exchange(channel);
	uint64_t steps = routes->steps;

	wh_read_shortstr(&route);
	routes->found.count = 0;
	if (exchange != NULL)
		wh_routes_match(routes, exchange, wh_read_shortstr(&route), properties);
	set_targets(channel->conn->core, publish, routes->found.count);
	for (size_t at = 0; at < routes->found.count; at++)
		set_target(publish, at, wh_routes_found(routes, at));
	publish->routed = !routes->used_properties;
	channel->conn->work_left -= (int64_t)(routes->steps - steps) * WH_ROUTE_STEP_COST;
}

void wh_target_recover(struct wh_channel *channel, const struct wh_message *message)
{
	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));

	properties.has_copies = true; /* there may be some, and finding out takes as long */
	wh_target_route(channel, &properties);
}

void wh_target_forget(struct wh_channel *channel)
{
	channel->conn->core->traffic.publishers -= channel->has_published;
	channel->has_published = false;
	if (channel->publish != NULL)
		free_publish(channel->conn->core, channel->publish);
}
