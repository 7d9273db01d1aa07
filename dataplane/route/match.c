/* Follows a message from exchange to exchange. Each is visited once, so cycles end. */
#include "dataplane/amqp/table.h"
#include "dataplane/base/random.h"
#include "dataplane/route/private.h"

static bool headers_match(struct wh_bytes arguments, struct wh_bytes headers)
{
	struct wh_bytes mode = wh_table_find(arguments, "x-match").bytes;
	bool any = wh_bytes_start_with(mode, wh_text("any")), with_x = mode.size > strlen("any");
	struct wh_reader reader = wh_reader_of(arguments);
	struct wh_table_entry wanted;

	while (wh_table_next(&reader, &wanted)) {
		if (with_x ? wh_bytes_equal(wanted.name, wh_text("x-match"))
			   : wh_bytes_start_with(wanted.name, wh_text("x-")))
			continue;

		struct wh_value found = wh_table_find_bytes(headers, wanted.name);
		bool matches = wanted.value.kind == WH_VALUE_VOID
				       ? found.kind != WH_VALUE_INVALID
				       : wh_value_equal(wanted.value, found);

		if (matches == any)
			return any;
	}
	return !any;
}

static void match_headers(struct wh_routes *routes, const struct wh_branch *root,
			  struct wh_bytes headers)
{
	routes->used_properties = true;
	WH_LIST_FOR_EACH(link, &root->bindings) {
		const struct wh_route_binding *binding =
			WH_CONTAINER_OF(link, struct wh_route_binding, link);

		routes->steps++;
		if (headers_match(binding->arguments, headers))
			wh_routes_hit(routes, binding->destination);
	}
}

/* Jump consistent hashing (Lamping and Veach, 2014): one more bucket takes its share of the keys
 * from the others, and moves no other key. It has no secret, so that every core agrees. */
static uint64_t bucket_of(struct wh_bytes value, uint64_t buckets)
{
	struct wh_random random = { wh_hash(0, value) };
	uint64_t bucket = 0;

	for (uint64_t next = 0; next < buckets;) {
		bucket = next;
		next = (uint64_t)((double)(bucket + 1) * 0x1p31 /
				  (double)((wh_random_next(&random) >> 33) + 1));
	}
	return bucket;
}

static struct wh_route_binding *ring_at(const struct wh_route_exchange *exchange, size_t index)
{
	return exchange->ring.items[index];
}

/* As in RabbitMQ, only the first binding to each destination has any weight. */
static void build_ring(struct wh_routes *routes, struct wh_route_exchange *exchange)
{
	struct wh_idmap seen = { 0 };
	uint64_t weight = 0;

	WH_LIST_FOR_EACH(link, &exchange->root->bindings) {
		struct wh_route_binding *binding =
			WH_CONTAINER_OF(link, struct wh_route_binding, link);

		if (wh_idmap_get(&seen, binding->destination->id) != NULL)
			continue;
		wh_idmap_put(&seen, routes->heap, binding->destination->id, binding);
		weight += binding->weight;
		binding->weight_through = weight;
		wh_vector_push(&exchange->ring, routes->heap, binding);
	}
	wh_idmap_clear(&seen, routes->heap);
}

static void match_hash(struct wh_routes *routes, struct wh_route_exchange *exchange,
		       struct wh_bytes value, const struct wh_properties *properties)
{
	enum wh_property property = exchange->rules.hashed_property;

	if (exchange->ring.count == 0)
		build_ring(routes, exchange);
	if (exchange->ring.count == 0)
		return;
	if (property != WH_NO_PROPERTY) {
		routes->used_properties = true;
		value = wh_property(properties, property);
	}
	if (property == WH_PROPERTY_HEADERS)
		value = wh_table_find_bytes(value, wh_name_bytes(&exchange->rules.hashed_header))
				.bytes;

	size_t low = 0, high = exchange->ring.count - 1;
	uint64_t bucket = bucket_of(value, ring_at(exchange, high)->weight_through);

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (ring_at(exchange, middle)->weight_through > bucket)
			high = middle;
		else
			low = middle + 1;
	}
	wh_routes_hit(routes, ring_at(exchange, low)->destination);
}

static void match_key(struct wh_routes *routes, const struct wh_route_exchange *exchange,
		      struct wh_bytes key)
{
	if (exchange->rules.type == WH_EXCHANGE_DIRECT) {
		wh_match_direct(routes, exchange->root, key);
	} else if (exchange->rules.type == WH_EXCHANGE_TOPIC) {
		wh_match_topic(routes, exchange->root, key);
	} else {
		struct wh_destination *queue =
			wh_destination_named(&exchange->destination.host->queues, key);

		if (queue != NULL)
			wh_routes_hit(routes, queue);
	}
}

static void match_listed_keys(struct wh_routes *routes, const struct wh_route_exchange *exchange,
			      struct wh_value list)
{
	struct wh_reader reader = wh_reader_of(list.bytes);

	while (list.kind == WH_VALUE_ARRAY && reader.left.size > 0) {
		struct wh_value key = wh_read_value(&reader);

		routes->steps++;
		if (key.kind == WH_VALUE_STRING && key.bytes.size <= WH_SHORTSTR_MAX)
			match_key(routes, exchange, key.bytes);
	}
}

static void visit(struct wh_routes *routes, struct wh_route_exchange *exchange, struct wh_bytes key,
		  const struct wh_properties *properties)
{
	struct wh_bytes headers = wh_property(properties, WH_PROPERTY_HEADERS);

	switch (exchange->rules.type) {
	case WH_EXCHANGE_FANOUT:
		wh_routes_hit_all(routes, exchange->root);
		break;
	case WH_EXCHANGE_HEADERS:
		match_headers(routes, exchange->root, headers);
		break;
	case WH_EXCHANGE_CONSISTENT_HASH:
		match_hash(routes, exchange, key, properties);
		break;
	default:
		match_key(routes, exchange, key);
		if (properties->has_copies) {
			match_listed_keys(routes, exchange, wh_table_find(headers, "CC"));
			match_listed_keys(routes, exchange, wh_table_find(headers, "BCC"));
			match_listed_keys(
				routes, exchange,
				wh_table_find(wh_property(properties, WH_PROPERTY_ANNOTATIONS),
					      WH_ANNOTATION_BCC));
		}
	}
}

/* Returns whether the message has to wait. */
static bool delay(struct wh_routes *routes, const struct wh_route_exchange *exchange,
		  const struct wh_properties *properties)
{
	struct wh_destination *holder = wh_idmap_get(&routes->destinations, exchange->rules.holder);

	routes->used_properties = true;
	if (holder == NULL || wh_properties_delay_ms(properties) == 0)
		return false;
	wh_routes_hit(routes, holder);
	return true;
}

void wh_routes_match(struct wh_routes *routes, struct wh_destination *exchange, struct wh_bytes key,
		     const struct wh_properties *properties)
{
	routes->match++;
	routes->found.count = routes->to_visit.count = 0;
	routes->used_properties = properties->has_copies;
	wh_routes_hit(routes, exchange);
	for (size_t at = 0; at < routes->to_visit.count; at++) {
		struct wh_route_exchange *next = routes->to_visit.items[at];
		size_t hits = routes->hits;

		if (next->rules.delays && delay(routes, next, properties))
			continue;
		visit(routes, next, key, properties);
		routes->steps += 1 + routes->hits - hits;
		if (routes->hits > hits || !next->rules.has_alternate)
			continue;

		struct wh_destination *alternate = wh_destination_named(
			&exchange->host->exchanges, wh_name_bytes(&next->rules.alternate));

		if (alternate != NULL)
			wh_routes_hit(routes, alternate);
	}
}
