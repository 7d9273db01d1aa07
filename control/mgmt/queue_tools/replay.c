#include "control/mgmt/queue_tools/replay.h"

#include <stdlib.h>

#include "dataplane/amqp/deaths.h"
#include "dataplane/amqp/table.h"

/* The delivery count belonged to the old queue. */
static const char *const stale_headers[] = { "x-delivery-count", NULL };

/* The broker adds these, so only they can make the properties exceed the frame they arrived in. */
static const char *const broker_headers[] = { "x-delivery-count", WH_DEATH_HEADERS, NULL };

/* A dead letter that returns to the queue where it died gets its exchange and routing key back. */
static void restore_route(struct wh_method *route, struct wh_bytes headers, struct wh_bytes queue)
{
	struct wh_value deaths = wh_table_find(headers, "x-death");

	for (struct wh_reader reader = wh_reader_of(deaths.bytes);
	     deaths.kind == WH_VALUE_ARRAY && reader.left.size > 0;) {
		struct wh_value death = wh_read_value(&reader);

		if (death.kind != WH_VALUE_TABLE ||
		    !wh_bytes_equal(wh_table_find(death.bytes, "queue").bytes, queue))
			continue;

		struct wh_value keys = wh_table_find(death.bytes, "routing-keys");
		struct wh_reader first = wh_reader_of(keys.bytes);

		if (keys.kind != WH_VALUE_ARRAY || keys.bytes.size == 0)
			return;

		struct wh_value key = wh_read_value(&first);

		if (key.kind == WH_VALUE_STRING && key.bytes.size <= WH_SHORTSTR_MAX) {
			route->exchange = wh_table_find(death.bytes, "exchange").bytes;
			route->routing_key = key.bytes;
		}
		return;
	}
}

/* Consumers and dead-letter exchanges depend on the routing key, so keep it unless it was only a
 * queue's name. The default exchange can neither keep a key nor ignore a CC header, so such
 * messages go through the move's own fanout exchange. */
static struct wh_method route_of(const struct wh_replay *replay, const struct wh_method *got,
				 struct wh_bytes headers)
{
	struct wh_method route = { WH_BASIC_PUBLISH, .exchange = got->exchange,
				   .routing_key = got->routing_key };

	restore_route(&route, headers, replay->queue);
	if (route.exchange.size == 0)
		route.routing_key = replay->queue;
	route.exchange = wh_bytes_equal(route.routing_key, replay->queue) &&
					 wh_table_find(headers, "CC").kind == WH_VALUE_INVALID
				 ? wh_text("")
				 : replay->exchange;
	return route;
}

/* `scratch` must be twice the size of the properties. */
static struct wh_bytes without_headers(const struct wh_properties *old, const char *const *names,
				       uint8_t *scratch)
{
	struct wh_writer headers = wh_writer_of(scratch, old->bytes.size);
	struct wh_writer properties = wh_writer_of(scratch + old->bytes.size, old->bytes.size);
	struct wh_property_changes changes = { 0 };

	if (!wh_has_property(old, WH_PROPERTY_HEADERS))
		return old->bytes;
	wh_table_copy_without(&headers, wh_property(old, WH_PROPERTY_HEADERS), names);
	changes.values[WH_PROPERTY_HEADERS] = wh_written(&headers);
	wh_properties_write(&properties, old, &changes);
	return wh_written(&properties);
}

bool wh_replay_send(struct wh_replay *replay, struct wh_mgmt_client *client,
		    const struct wh_mgmt_client_message *original)
{
	struct wh_properties old = wh_properties_trusted(original->properties);
	size_t bytes_max = wh_mgmt_client_properties_bytes_max(client);
	uint8_t *scratch = malloc(2 * old.bytes.size);

	if (scratch == NULL)
		return false;

	struct wh_mgmt_client_message copy = {
		route_of(replay, &original->method, wh_property(&old, WH_PROPERTY_HEADERS)),
		without_headers(&old, stale_headers, scratch), original->body
	};
	bool is_trimmed = copy.properties.size > bytes_max;

	if (is_trimmed)
		copy.properties = without_headers(&old, broker_headers, scratch);

	bool fits = copy.properties.size <= bytes_max;

	if (fits) {
		replay->trimmed += is_trimmed;
		wh_mgmt_client_send(client, &copy);
	}
	free(scratch);
	return fits;
}
