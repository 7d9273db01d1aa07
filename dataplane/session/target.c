/* Where a channel's publishes go. The answer is kept for as long as the method's bytes and the
 * routing table stay the same, unless it depended on the message's properties. */
#include "dataplane/session/private.h"

#define MANDATORY 1
#define IMMEDIATE 2

static void set_targets(struct wh_publish *publish, struct wh_heap *heap, size_t count)
{
	if (count > publish->target_capacity) {
		if (publish->targets != &publish->only_target)
			wh_heap_free(heap, publish->targets);
		publish->target_capacity = count;
		publish->targets = wh_heap_alloc(heap, count * sizeof(wh_id));
	}
	publish->target_count = count;
	publish->shards = 0;
}

static void set_target(struct wh_publish *publish, size_t index, const struct wh_destination *queue)
{
	publish->targets[index] = queue->id;
	publish->shards |= wh_bit(wh_id_core(queue->id));
}

void wh_target_refuse_missing(struct wh_channel *channel, struct wh_bytes exchange)
{
	wh_session_fault(channel->session, channel->number,
			 wh_error_of(WH_NOT_FOUND, WH_BASIC_PUBLISH,
				     "no exchange '%.*s' in vhost '%.*s'", WH_BYTES_ARGS(exchange),
				     WH_BYTES_ARGS(channel->session->host->name)));
}

__attribute__((cold)) static void refuse(struct wh_channel *channel, struct wh_bytes name,
					 const struct wh_destination *exchange, uint64_t flags)
{
	struct wh_session *session = channel->session;

	if ((flags & IMMEDIATE) != 0)
		wh_session_fault(
			session, channel->number,
			wh_error_of(WH_NOT_IMPLEMENTED, WH_BASIC_PUBLISH, "immediate=true"));
	else if (exchange == NULL)
		wh_target_refuse_missing(channel, name);
	else
		wh_session_fault(
			session, channel->number,
			wh_error_of(WH_ACCESS_REFUSED, WH_BASIC_PUBLISH,
				    "cannot publish to internal exchange '%.*s' in vhost '%.*s'",
				    WH_BYTES_ARGS(name), WH_BYTES_ARGS(session->host->name)));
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

	return publish->routes_version == channel->session->core->routes->version
		       ? publish->exchange
		       : exchange_named(channel->session->host, wh_read_shortstr(&route));
}

void wh_target_meter(const struct wh_channel *channel, uint64_t count)
{
	const struct wh_destination *exchange = wh_target_exchange(channel);
	uint64_t now_us = channel->session->core->now_us;

	if (exchange == NULL)
		return;
	wh_meter_add(exchange->meter, now_us, WH_PUBLISHED, count);
	wh_meter_add(exchange->meter, now_us, WH_DELIVERED, count * channel->publish->target_count);
}

static struct wh_publish *publish_of(struct wh_channel *channel)
{
	if (channel->publish == NULL) {
		channel->publish =
			wh_heap_alloc(channel->session->core->heap, sizeof(*channel->publish));
		channel->publish->targets = &channel->publish->only_target;
		channel->publish->target_capacity = 1;
		channel->session->core->traffic.publishers++;
	}
	return channel->publish;
}

bool wh_target_read_method(struct wh_channel *channel, struct wh_bytes payload)
{
	struct wh_sessions *sessions = channel->session->core;
	struct wh_reader reader = wh_reader_of(payload);

	wh_read_bytes(&reader, WH_PUBLISH_ROUTE_AT);

	struct wh_bytes name = wh_read_shortstr(&reader), key = wh_read_shortstr(&reader);
	uint64_t flags = wh_read_number(&reader, 1);
	const struct wh_route_host *host = channel->session->host;
	struct wh_destination *exchange = exchange_named(host, name);

	/* If it is malformed, control cannot decode it either, and says so. */
	if (!wh_reader_done(&reader) ||
	    (!wh_session_may_write(channel->session, exchange) &&
	     !wh_session_may_use_key(channel->session, exchange, key))) {
		wh_session_forward(channel->session, channel->number, payload);
		return false;
	}
	if ((flags & IMMEDIATE) != 0 || exchange == NULL || exchange->internal) {
		refuse(channel, name, exchange, flags);
		return false;
	}

	struct wh_publish *publish = publish_of(channel);

	publish->exchange = exchange;
	publish->routes_version = sessions->routes->version;
	publish->mandatory = (flags & MANDATORY) != 0;
	publish->method_bytes = (uint32_t)payload.size;
	publish->routed = name.size == 0;
	wh_copy(publish->method, payload);
	if (name.size == 0) {
		const struct wh_destination *queue = wh_destination_named(&host->queues, key);

		set_targets(publish, sessions->heap, queue != NULL);
		if (queue != NULL)
			set_target(publish, 0, queue);
	}
	return true;
}

void wh_target_route(struct wh_channel *channel, const struct wh_properties *properties)
{
	struct wh_routes *routes = channel->session->core->routes;
	struct wh_publish *publish = channel->publish;
	struct wh_reader route = wh_reader_of(wh_publish_route(publish));
	struct wh_destination *exchange = wh_target_exchange(channel);

	wh_read_shortstr(&route);
	routes->found.count = 0;
	if (exchange != NULL)
		wh_routes_match(routes, exchange, wh_read_shortstr(&route), properties);
	set_targets(publish, routes->heap, routes->found.count);
	for (size_t at = 0; at < routes->found.count; at++)
		set_target(publish, at, wh_routes_found(routes, at));
	publish->routed = !routes->used_properties;
}

void wh_target_forget(struct wh_channel *channel)
{
	struct wh_heap *heap = channel->session->core->heap;

	if (channel->publish != NULL && channel->publish->targets != &channel->publish->only_target)
		wh_heap_free(heap, channel->publish->targets);
	channel->session->core->traffic.publishers -= channel->publish != NULL;
	wh_heap_free(heap, channel->publish);
	channel->publish = NULL;
}
