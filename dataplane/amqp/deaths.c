#include "dataplane/amqp/deaths.h"

#include "dataplane/amqp/table.h"

/* Enough for about 500 entries with typical names, or 70 with the longest. */
#define HISTORY_BYTES_KEPT (64 * WH_KIB)

/* The longest field that the broker writes into an entry, apart from the routing keys. */
#define FIELD_BYTES_MAX (WH_SHORTSTR_MAX + 32)

static void write_first_key(struct wh_writer *writer, const struct wh_table_entry *field)
{
	struct wh_reader keys = wh_reader_of(field->value.bytes);
	struct wh_value first = wh_read_value(&keys);

	if (first.kind != WH_VALUE_STRING || first.bytes.size > WH_SHORTSTR_MAX)
		return;
	wh_write_shortstr(writer, field->name);

	uint8_t *list = wh_write_array_begin(writer);

	wh_write_string(writer, first.bytes);
	wh_write_sized_end(writer, list);
}

static void write_brief_entry(struct wh_writer *writer, struct wh_bytes entry)
{
	static const char *const names[] = {
		"routing-keys",       "count", "reason", "queue", "time", "exchange",
		"original-expiration"
	};
	uint8_t *table = wh_write_table_begin(writer);
	struct wh_table_entry field;
	uint64_t unseen = wh_low_bits(WH_COUNT_OF(names));

	for (struct wh_reader reader = wh_reader_of(entry); wh_table_next(&reader, &field);) {
		WH_FOR_EACH_BIT(at, unseen) {
			if (!wh_bytes_equal(field.name, wh_text(names[at])))
				continue;
			unseen &= ~wh_bit(at);
			if (at == 0 && field.value.kind == WH_VALUE_ARRAY)
				write_first_key(writer, &field);
			else if (field.whole.size <= FIELD_BYTES_MAX)
				wh_write_bytes(writer, field.whole);
		}
	}
	wh_write_sized_end(writer, table);
}

/* Writes x-death with as many of the latest entries as fit in `bytes_max`. Returns how many. */
static size_t write_history(struct wh_writer *writer, struct wh_bytes history, size_t bytes_max)
{
	uint8_t *list = wh_write_array_begin(wh_entry(writer, "x-death"));
	size_t start = wh_written(writer).size, count = 0;

	for (struct wh_reader reader = wh_reader_of(history); reader.left.size > 0; count++) {
		struct wh_writer before = *writer;
		struct wh_value entry = wh_read_value(&reader);

		if (entry.kind != WH_VALUE_TABLE)
			break;
		write_brief_entry(writer, entry.bytes);
		if (wh_written(writer).size - start > bytes_max) {
			*writer = before;
			break;
		}
	}
	wh_write_sized_end(writer, list);
	return count;
}

/* The history may take what the rest leaves of `bytes_max`, and at least `history_bytes_min`. */
static struct wh_bytes shorten(uint8_t *scratch, struct wh_bytes bytes, size_t bytes_max,
			       size_t history_bytes_min)
{
	static const char *const history_only[] = { "x-death", NULL };
	static const char *const all_death_headers[] = { WH_DEATH_HEADERS, NULL };
	struct wh_properties properties = wh_properties_trusted(bytes);
	struct wh_bytes headers = wh_property(&properties, WH_PROPERTY_HEADERS);
	struct wh_value history = wh_table_find(headers, "x-death");
	size_t rest_bytes = wh_properties_visible(bytes).size - history.bytes.size;
	size_t room = WH_MAX(bytes_max - WH_MIN(rest_bytes, bytes_max), history_bytes_min);
	struct wh_writer writer = wh_writer_of(scratch, bytes.size),
			 table = wh_writer_of(scratch + bytes.size, bytes.size);
	struct wh_property_changes changes = { 0 };

	if (history.kind != WH_VALUE_ARRAY || history.bytes.size <= room)
		return bytes;
	wh_table_copy_without(&table, headers, history_only);
	if (write_history(&table, history.bytes, room) == 0) {
		table = wh_writer_of(scratch + bytes.size, bytes.size);
		wh_table_copy_without(&table, headers, all_death_headers);
	}
	changes.values[WH_PROPERTY_HEADERS] = wh_written(&table);
	wh_properties_write(&writer, &properties, &changes);
	return wh_written(&writer);
}

struct wh_bytes wh_deaths_limit(struct wh_heap *heap, struct wh_bytes properties)
{
	size_t bytes_max = wh_properties_bytes_max(WH_FRAME_MAX_HIGHEST);

	if (properties.size <= bytes_max)
		return properties;

	uint8_t *scratch = wh_heap_alloc(heap, wh_deaths_scratch_bytes(properties));
	struct wh_bytes result = shorten(scratch, properties, bytes_max, HISTORY_BYTES_KEPT);

	wh_heap_free(heap, result.data == scratch ? (void *)properties.data : scratch);
	return result;
}

struct wh_bytes wh_deaths_fit(uint8_t *scratch, struct wh_bytes properties, size_t bytes_max)
{
	struct wh_bytes shorter = shorten(scratch, properties, bytes_max, 0);

	return wh_properties_visible(shorter).size <= bytes_max ? shorter : properties;
}
