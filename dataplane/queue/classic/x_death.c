/* A dead letter's x-death header lists where and why it has died, latest first, with one entry and
 * a count for each queue and reason.
 *
 * A client may publish such a header, and the counts then continue from there. But only the entries
 * that the broker has written since can show a cycle, so an annotation says how many those are. */
#include "dataplane/amqp/deaths.h"
#include "dataplane/amqp/table.h"
#include "dataplane/lib/assert.h"
#include "dataplane/queue/classic/dead_letter.h"

/* The most that one death adds to the properties, apart from a copy of the CC header. */
#define GROWTH_BYTES_MAX (16 * (WH_SHORTSTR_MAX + 1))

/* Owner: the caller. */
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

static void write_new_death(struct wh_writer *writer, const struct death *death)
{
	struct wh_value cc = wh_table_find(death->headers, "CC");

	wh_write_integer(wh_entry(writer, "count"), 1);
	wh_write_string(wh_entry(writer, "reason"), death->reason);
	wh_write_string(wh_entry(writer, "queue"), death->queue);
	wh_write_timestamp(wh_entry(writer, "time"), death->time_s);
	wh_write_string(wh_entry(writer, "exchange"), death->exchange);

	uint8_t *keys = wh_write_array_begin(wh_entry(writer, "routing-keys"));

	wh_write_string(writer, death->key);
	for (struct wh_reader reader = wh_reader_of(cc.bytes);
	     cc.kind == WH_VALUE_ARRAY && reader.left.size > 0;) {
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
	write_new_death(writer, death);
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

static void write_headers(struct wh_writer *writer, const struct death *death, bool keep_cc)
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

	wh_table_copy_without(writer, death->headers, &replaced[keep_cc]);
	write_deaths(writer, death);
	for (size_t at = 0; at < WH_COUNT_OF(values); at++) {
		if (wh_table_find(death->headers, first[at]).kind == WH_VALUE_INVALID)
			wh_write_string(wh_entry(writer, first[at]), values[at]);
		wh_write_string(wh_entry(writer, last[at]), values[at]);
	}
}

static void write_annotations(struct wh_writer *writer, const struct death *death, bool keep_cc)
{
	static const char *const replaced[] = { WH_ANNOTATION_BCC, WH_ANNOTATION_DEATHS,
						WH_ANNOTATION_REQUEUES, NULL };
	uint64_t own = wh_annotation(death->properties.bytes, WH_ANNOTATION_DEATHS);
	struct wh_reader reader = deaths_in(death->headers);
	int64_t count = 1;

	/* This death moves to the front, and replaces the broker's earlier entry for it, if any. */
	for (; own > 0 && reader.left.size > 0; own--)
		count += !is_same_death(wh_read_value(&reader), death);
	wh_table_copy_without(writer, wh_property(&death->properties, WH_PROPERTY_ANNOTATIONS),
			      &replaced[keep_cc]);
	wh_write_integer(wh_entry(writer, WH_ANNOTATION_DEATHS), count);
}

struct wh_bytes wh_x_death_add(struct wh_shard *shard, const struct wh_queue_args *args,
			       const struct wh_message *message, enum wh_death reason)
{
	struct wh_reader route = wh_reader_of(wh_message_route(message));
	struct death death = {
		.queue = wh_name_bytes(&args->name),
		.reason = wh_text(wh_death_names[reason]),
		.exchange = wh_read_shortstr(&route),
		.properties = wh_properties_trusted(wh_message_properties(message)),
		.time_s = (shard->now_us + shard->epoch_us) / WH_SECOND_US,
	};
	size_t room = 2 * (size_t)message->properties_bytes + GROWTH_BYTES_MAX;
	uint8_t *buffer = wh_heap_alloc(shard->heap, 2 * room);
	struct wh_writer properties = wh_writer_of(buffer, room),
			 tables = wh_writer_of(buffer + room, room);
	struct wh_property_changes changes = { .removed = wh_bit(WH_PROPERTY_EXPIRATION) };

	death.key = wh_read_shortstr(&route);
	death.headers = wh_property(&death.properties, WH_PROPERTY_HEADERS);
	write_headers(&tables, &death, !args->has_dead_letter_key);
	changes.values[WH_PROPERTY_HEADERS] = wh_written(&tables);
	write_annotations(&tables, &death, !args->has_dead_letter_key);
	changes.values[WH_PROPERTY_ANNOTATIONS] =
		wh_bytes_from(wh_written(&tables), changes.values[WH_PROPERTY_HEADERS].size);
	wh_properties_write(&properties, &death.properties, &changes);
	WH_ASSERT(!tables.failed && !properties.failed);
	return wh_deaths_limit(shard->heap, wh_written(&properties));
}

bool wh_x_death_would_cycle(struct wh_bytes properties, struct wh_bytes queue)
{
	struct wh_properties all = wh_properties_trusted(properties);
	struct wh_reader reader = deaths_in(wh_property(&all, WH_PROPERTY_HEADERS));

	for (uint64_t own = wh_annotation(properties, WH_ANNOTATION_DEATHS);
	     own > 0 && reader.left.size > 0; own--) {
		struct wh_value entry = wh_read_value(&reader);

		if (field_is(entry, "reason", wh_text(wh_death_names[WH_DEATH_REJECTED])) ||
		    field_is(entry, "reason", wh_text(wh_death_names[WH_DEATH_DELIVERY_LIMIT])))
			return false;
		if (field_is(entry, "queue", queue))
			return true;
	}
	return false;
}
