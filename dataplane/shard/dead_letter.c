/* Publishes a copy of a message to its queue's dead-letter exchange: because it is dead, or because
 * the queue is a holder and the message is due.
 *
 * A dead letter's x-death header lists where and why it has died, latest first, with one entry and
 * a count for each queue and reason. */
#include "dataplane/amqp/table.h"
#include "dataplane/base/assert.h"
#include "dataplane/mail/publish.h"
#include "dataplane/shard/private.h"

/* For all that one death adds, but a copy of the CC header. */
#define GROWTH_BYTES_MAX (16 * (WH_SHORTSTR_MAX + 1))

static const char *const reasons[] = {
	[WH_DEATH_REJECTED] = "rejected",
	[WH_DEATH_EXPIRED] = "expired",
	[WH_DEATH_MAXLEN] = "maxlen",
	[WH_DEATH_DELIVERY_LIMIT] = "delivery_limit",
};

struct death {
	struct wh_bytes queue, reason, exchange, key;
	struct wh_bytes headers;
	struct wh_properties properties;
	uint64_t time_s;
};

static bool field_is(struct wh_value entry, const char *name, struct wh_bytes text)
{
	return entry.kind == WH_VALUE_TABLE &&
	       wh_bytes_equal(wh_table_find(entry.bytes, name).bytes, text);
}

static bool is_same_death(struct wh_value entry, const struct death *death)
{
	return field_is(entry, "queue", death->queue) && field_is(entry, "reason", death->reason);
}

static struct wh_reader deaths_in(struct wh_bytes headers)
{
	struct wh_value list = wh_table_find(headers, "x-death");

	return wh_reader_of(list.kind == WH_VALUE_ARRAY ? list.bytes : wh_text(""));
}

static void write_first_time(struct wh_writer *writer, const struct death *death)
{
	struct wh_value copies = wh_table_find(death->headers, "CC");

	wh_write_integer(wh_entry(writer, "count"), 1);
	wh_write_string(wh_entry(writer, "reason"), death->reason);
	wh_write_string(wh_entry(writer, "queue"), death->queue);
	wh_write_timestamp(wh_entry(writer, "time"), death->time_s);
	wh_write_string(wh_entry(writer, "exchange"), death->exchange);

	uint8_t *keys = wh_write_array_begin(wh_entry(writer, "routing-keys"));

	wh_write_string(writer, death->key);
	for (struct wh_reader reader = wh_reader_of(copies.bytes);
	     copies.kind == WH_VALUE_ARRAY && reader.left.size > 0;) {
		struct wh_value key = wh_read_value(&reader);

		if (key.kind == WH_VALUE_STRING)
			wh_write_string(writer, key.bytes);
	}
	wh_write_sized_end(writer, keys);
	if (wh_has_property(&death->properties, WH_PROPERTY_EXPIRATION))
		wh_write_string(wh_entry(writer, "original-expiration"),
				wh_property(&death->properties, WH_PROPERTY_EXPIRATION));
}

static void write_this_death(struct wh_writer *writer, const struct death *death)
{
	for (struct wh_reader reader = deaths_in(death->headers); reader.left.size > 0;) {
		struct wh_value entry = wh_read_value(&reader);

		if (!is_same_death(entry, death))
			continue;

		struct wh_value count = wh_table_find(entry.bytes, "count");
		uint64_t before =
			wh_value_is_integer(count) ? (uint64_t)wh_value_integer(count) : 1;

		wh_write_integer(wh_entry(writer, "count"), (int64_t)(before + 1));
		wh_table_copy_without(writer, entry.bytes, (const char *const[]){ "count", NULL });
		return;
	}
	write_first_time(writer, death);
}

static void write_deaths(struct wh_writer *writer, const struct death *death)
{
	uint8_t *list = wh_write_array_begin(wh_entry(writer, "x-death"));
	uint8_t *latest = wh_write_table_begin(writer);

	write_this_death(writer, death);
	wh_write_sized_end(writer, latest);
	for (struct wh_reader reader = deaths_in(death->headers); reader.left.size > 0;) {
		struct wh_value entry = wh_read_value(&reader);

		if (entry.kind == WH_VALUE_TABLE && !is_same_death(entry, death))
			wh_write_table(writer, entry.bytes);
	}
	wh_write_sized_end(writer, list);
}

static void write_headers(struct wh_writer *writer, const struct death *death, bool keep_copies)
{
	static const char *const first[] = { "x-first-death-queue", "x-first-death-reason",
					     "x-first-death-exchange" };
	static const char *const replaced[] = { "CC",
						"x-death",
						"x-last-death-queue",
						"x-last-death-reason",
						"x-last-death-exchange",
						NULL };
	const char *const *last = &replaced[2];
	struct wh_bytes values[] = { death->queue, death->reason, death->exchange };

	wh_table_copy_without(writer, death->headers, &replaced[keep_copies]);
	write_deaths(writer, death);
	for (size_t at = 0; at < WH_COUNT_OF(values); at++) {
		if (wh_table_find(death->headers, first[at]).kind == WH_VALUE_INVALID)
			wh_write_string(wh_entry(writer, first[at]), values[at]);
		wh_write_string(wh_entry(writer, last[at]), values[at]);
	}
}

/* Whether it has died in that queue before, and no client has failed it since. */
static bool would_cycle(struct wh_bytes headers, struct wh_bytes queue)
{
	for (struct wh_reader reader = deaths_in(headers); reader.left.size > 0;) {
		struct wh_value entry = wh_read_value(&reader);

		if (field_is(entry, "reason", wh_text(reasons[WH_DEATH_REJECTED])) ||
		    field_is(entry, "reason", wh_text(reasons[WH_DEATH_DELIVERY_LIMIT])))
			return false;
		if (field_is(entry, "queue", queue))
			return true;
	}
	return false;
}

static void match(struct wh_routes *routes, struct wh_destination *exchange, struct wh_bytes key,
		  struct wh_properties properties)
{
	struct wh_bytes headers = wh_property(&properties, WH_PROPERTY_HEADERS);

	properties.has_copies = wh_table_find(headers, "CC").kind != WH_VALUE_INVALID ||
				wh_has_property(&properties, WH_PROPERTY_ANNOTATIONS);
	wh_routes_match(routes, exchange, key, &properties);
}

/* Takes the message, and sends it where the latest match leads, but not round a cycle of `deaths`.
 */
static uint64_t send_to_found(struct wh_shard *shard, struct wh_message *message,
			      struct wh_bytes deaths)
{
	uint64_t shards = 0;

	for (size_t at = 0; at < shard->routes->found.count; at++) {
		const struct wh_destination *queue = wh_routes_found(shard->routes, at);

		if (would_cycle(deaths, queue->named.name))
			continue;
		wh_publish_copy(shard->post, queue->id, (struct wh_publisher){ 0 }, message);
		shards |= wh_bit(wh_id_core(queue->id));
	}
	wh_message_destroy(shard->post, message);
	return shards;
}

static uint64_t publish(struct wh_shard *shard, struct wh_destination *exchange,
			struct wh_bytes key, struct wh_bytes property_bytes, struct wh_bytes body)
{
	struct wh_routes *routes = shard->routes;
	struct wh_properties properties = wh_properties_trusted(property_bytes);
	uint8_t buffer[WH_ROUTE_BYTES_MAX], *body_at;
	struct wh_writer route = wh_writer_of(buffer, sizeof(buffer));

	match(routes, exchange, key, properties);
	if (routes->found.count == 0)
		return 0;
	wh_write_shortstr(&route, exchange->named.name);
	wh_write_shortstr(&route, key);

	struct wh_message *message =
		wh_message_create(shard->post, wh_written(&route), property_bytes, body.size,
				  routes->found.count, &body_at);

	if (message == NULL)
		return 0;
	wh_copy(body_at, body);
	return send_to_found(shard, message, wh_property(&properties, WH_PROPERTY_HEADERS));
}

static struct wh_destination *exchange_of(const struct wh_shard *shard,
					  const struct wh_queue_rules *rules)
{
	if (rules == NULL || !rules->dead_letters)
		return NULL;

	/* A virtual host goes after its queues. */
	const struct wh_route_host *host = wh_idmap_get(&shard->routes->hosts, rules->host);

	return wh_destination_named(&host->exchanges, wh_name_bytes(&rules->dead_letter_exchange));
}

/* As with RabbitMQ's plug-in, a negative x-delay tells that it has waited, and for how long. */
bool wh_release_delayed(struct wh_shard *shard, const struct wh_shard_queue *queue,
			const struct wh_message *message, uint64_t *shards)
{
	struct wh_destination *exchange = exchange_of(shard, queue->rules);

	*shards = 0;
	if (exchange == NULL)
		return true;

	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));
	struct wh_reader route = wh_reader_of(wh_message_route(message));
	struct wh_message *released = wh_message_with_header(
		shard->post, message, "x-delay", -(int64_t)wh_properties_delay_ms(&properties));

	if (released == NULL)
		return false;
	released->redelivered = false;
	wh_read_shortstr(&route);
	match(shard->routes, exchange, wh_read_shortstr(&route),
	      wh_properties_trusted(wh_message_properties(released)));
	*shards = send_to_found(shard, released, wh_text(""));
	return true;
}

uint64_t wh_dead_letter(struct wh_shard *shard, const struct wh_shard_queue *queue,
			const struct wh_message *message, enum wh_death reason)
{
	const struct wh_queue_rules *rules = queue->rules;
	struct wh_destination *exchange = exchange_of(shard, rules);

	if (exchange == NULL)
		return 0;

	struct wh_reader route = wh_reader_of(wh_message_route(message));
	struct death death = {
		.queue = wh_name_bytes(&rules->name),
		.reason = wh_text(reasons[reason]),
		.exchange = wh_read_shortstr(&route),
		.properties = wh_properties_trusted(wh_message_properties(message)),
		.time_s = (shard->now_us + shard->epoch_us) / WH_SECOND_US,
	};

	death.key = wh_read_shortstr(&route);
	death.headers = wh_property(&death.properties, WH_PROPERTY_HEADERS);
	/* Full queues that overflow into each other multiply a message without any client's help.
	 */
	if (reason == WH_DEATH_MAXLEN && shard->memory_level == WH_MEMORY_EXHAUSTED &&
	    deaths_in(death.headers).left.size > 0)
		return 0;

	size_t room = 2 * (size_t)message->properties_bytes + GROWTH_BYTES_MAX;
	uint8_t *buffer = wh_heap_alloc(shard->heap, 2 * room);
	struct wh_writer headers = wh_writer_of(buffer, room),
			 properties = wh_writer_of(buffer + room, room);
	struct wh_property_changes changes = { .removed = wh_bit(WH_PROPERTY_EXPIRATION) };

	write_headers(&headers, &death, !rules->has_dead_letter_key);
	changes.values[WH_PROPERTY_HEADERS] = wh_written(&headers);
	wh_properties_write(&properties, &death.properties, &changes);
	WH_ASSERT(!headers.failed && !properties.failed);

	uint64_t shards = publish(
		shard, exchange,
		rules->has_dead_letter_key ? wh_name_bytes(&rules->dead_letter_key) : death.key,
		wh_written(&properties), wh_message_body(message));

	wh_heap_free(shard->heap, buffer);
	return shards;
}
