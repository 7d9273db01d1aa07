/* Fuzzes the codec. Every input is read as a field table, as properties and as a method. What is
 * accepted must encode to the same bytes again, and be safe for code that later trusts it. */
#include <stdlib.h>

#include "control/meta/arguments.h"
#include "control/mgmt/json.h"
#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/properties.h"
#include "dataplane/amqp/table.h"
#include "tests/fuzz/fuzz.h"

#define INPUT_BYTES_MAX (64 * WH_KIB)

static uint8_t scratch[2 * INPUT_BYTES_MAX];

/* The width of a value, or -1 if it has a length, or -2 if there is no such type. */
static int width_of(uint8_t letter)
{
	static const char *const letters[] = { "SxAF", "V", "tbB", "su", "",
					       "Iif",  "D", "",    "",   "lLTd" };

	for (int at = 0; letter != 0 && at < (int)WH_COUNT_OF(letters); at++) {
		if (strchr(letters[at], letter) != NULL)
			return at - 1;
	}
	return -2;
}

/* A second validator, which shares no code with the real one. */
static bool is_table(struct wh_bytes table)
{
	size_t ends[WH_TABLE_DEPTH_MAX + 1] = { table.size }, depth = 0, at = 0;
	bool named[WH_TABLE_DEPTH_MAX + 1] = { true };

	while (at < table.size) {
		while (at == ends[depth])
			depth--;
		at += named[depth] ? 1U + table.data[at] : 0;
		if (at >= ends[depth])
			return false;

		uint8_t letter = table.data[at++];
		int width = width_of(letter);

		if (width == -2 || (width == -1 && at + 4 > ends[depth]))
			return false;

		size_t end =
			width >= 0 ? at + (size_t)width : at + 4 + wh_get_be32(table.data + at);
		bool nests = letter == 'A' || letter == 'F';

		if (end > ends[depth] || (nests && depth == WH_TABLE_DEPTH_MAX))
			return false;
		at = nests ? at + 4 : end;
		if (nests) {
			ends[++depth] = end;
			named[depth] = letter == 'F';
		}
	}
	return true;
}

static void check_value(struct wh_value value, struct wh_value other)
{
	REQUIRE(wh_value_type_name(value) != NULL, "a type has no name");
	REQUIRE(wh_value_equal(value, other) == wh_value_equal(other, value),
		"equality depends on the order");
	REQUIRE(value.kind == WH_VALUE_FLOAT || wh_value_equal(value, value),
		"a value differs from itself");
	if (!wh_value_is_integer(value))
		return;

	struct wh_writer writer = wh_writer_of(scratch, sizeof(scratch));

	wh_write_integer(&writer, wh_value_integer(value));

	struct wh_reader reader = wh_reader_of(wh_written(&writer));

	REQUIRE(wh_value_equal(wh_read_value(&reader), value), "an integer has changed");
}

static void check_json(struct wh_bytes table)
{
	json_t *object = wh_json_table(table);
	char *text = json_dumps(object, 0);

	REQUIRE(text != NULL, "a table cannot be shown to the operator");
	free(text);
	json_decref(object);
}

static void check_arguments(struct wh_bytes table)
{
	struct wh_method method = { .queue = wh_text("q"),
				    .exchange = wh_text("x"),
				    .type = wh_text("headers"),
				    .routing_key = wh_text("1"),
				    .durable = true,
				    .arguments = table };
	struct wh_meta_queue_args queue;
	struct wh_exchange_args exchange;
	struct wh_error error;
	uint32_t weight;

	wh_meta_queue_args_parse(&method, &queue, &error);
	wh_exchange_args_parse(&method, &exchange, &error);
	wh_binding_args_parse(&method, WH_EXCHANGE_HEADERS, &weight, &error);
}

static void check_table(struct wh_bytes table)
{
	static const char *const none[] = { NULL }, *const copies[] = { "CC", "BCC", NULL };
	struct wh_writer writer = wh_writer_of(scratch, sizeof(scratch));
	struct wh_reader reader = wh_reader_of(table);
	struct wh_value previous = { WH_VALUE_VOID };
	struct wh_table_entry entry;

	REQUIRE(wh_table_valid(table) && is_table(table), "a malformed table was accepted");
	wh_table_copy_without(&writer, table, none);
	REQUIRE(wh_bytes_equal(wh_written(&writer), table), "a copy differs");
	writer.at = writer.start;
	wh_table_copy_without(&writer, table, copies);
	REQUIRE(is_table(wh_written(&writer)) &&
			wh_table_find(wh_written(&writer), "BCC").kind == WH_VALUE_INVALID,
		"an entry was not removed cleanly");
	for (unsigned count = 0; count < 64 && wh_table_next(&reader, &entry); count++) {
		struct wh_value found = wh_table_find_bytes(table, entry.name);

		REQUIRE(found.kind != WH_VALUE_INVALID &&
				found.bytes.data <= entry.value.bytes.data,
			"an entry is not found");
		check_value(entry.value, previous);
		previous = entry.value;
	}
	check_json(table);
	check_arguments(table);
}

/* Changes the properties as dead-lettering does. */
static void check_changes(const struct wh_properties *original)
{
	struct wh_property_changes changes = { .removed = wh_bit(WH_PROPERTY_EXPIRATION) };
	struct wh_writer writer = wh_writer_of(scratch, sizeof(scratch));
	struct wh_properties changed;

	changes.values[WH_PROPERTY_HEADERS] = wh_text("\1kV");
	wh_properties_write(&writer, original, &changes);
	REQUIRE(wh_properties_read(wh_written(&writer), &changed), "a change broke the properties");
	for (unsigned property = WH_PROPERTY_CLUSTER_ID; property < WH_PROPERTY_COUNT; property++) {
		bool kept = property != WH_PROPERTY_HEADERS && property != WH_PROPERTY_EXPIRATION;

		REQUIRE(wh_bytes_equal(wh_property(&changed, property),
				       kept ? wh_property(original, property)
					    : changes.values[property]),
			"property %u is wrong after a change", property);
	}
}

static void check_properties(const struct wh_properties *properties)
{
	struct wh_bytes headers = wh_property(properties, WH_PROPERTY_HEADERS);
	struct wh_writer writer = wh_writer_of(scratch, sizeof(scratch));
	uint64_t ttl_ms;

	wh_properties_write(&writer, properties, &(struct wh_property_changes){ 0 });
	REQUIRE(wh_bytes_equal(wh_written(&writer), properties->bytes), "the properties changed");
	REQUIRE(properties->has_cc == (wh_table_find(headers, "CC").kind != WH_VALUE_INVALID ||
				       wh_table_find(headers, "BCC").kind != WH_VALUE_INVALID),
		"has_copies is wrong");
	REQUIRE(wh_expiration_read(wh_property(properties, WH_PROPERTY_EXPIRATION), &ttl_ms) !=
				WH_EXPIRATION_VALID ||
			ttl_ms <= WH_TTL_MS_MAX,
		"an expiration is too long");
	check_changes(properties);
	check_table(headers);
}

/* Unused flag bits are lost in decoding, so one byte may have fewer bits set afterwards. */
static void check_method(struct wh_bytes payload, const struct wh_method *method)
{
	struct wh_writer writer = wh_writer_of(scratch, sizeof(scratch));
	size_t differences = 0;

	wh_method_encode(&writer, 0, method);
	REQUIRE(wh_written(&writer).size == payload.size + WH_FRAME_OVERHEAD, "a length changed");
	for (size_t at = 0; at < payload.size; at++) {
		uint8_t byte = scratch[WH_FRAME_HEAD_BYTES + at];

		differences += byte != payload.data[at];
		REQUIRE((byte & ~payload.data[at]) == 0 && differences <= 1, "a method changed");
	}
	if (method->arguments.size > 0)
		check_table(method->arguments);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wh_bytes bytes = wh_bytes_of(data, WH_MIN(size, INPUT_BYTES_MAX));
	struct wh_properties properties;
	struct wh_method method;

	if (wh_table_valid(bytes))
		check_table(bytes);
	else
		REQUIRE(!is_table(bytes), "a valid table was refused");
	if (wh_properties_read(bytes, &properties))
		check_properties(&properties);
	if (wh_method_decode(bytes, &method) == NULL)
		check_method(bytes, &method);
	return 0;
}

static void write_every_type(void)
{
	for (const char *letter = "VtbBsuIilLTDfdSxAF"; *letter != '\0'; letter++) {
		int width = width_of((uint8_t)*letter);

		wh_write_shortstr(&seed, wh_bytes_of(letter, 1));
		wh_write_number(&seed, (uint8_t)*letter, 1);
		wh_write_number(&seed, width < 0 ? 0 : UINT64_MAX / 3,
				width < 0 ? 4 : (size_t)width);
	}
}

static void write_deepest(void)
{
	uint8_t *begins[WH_TABLE_DEPTH_MAX];

	for (size_t depth = 0; depth < WH_TABLE_DEPTH_MAX; depth++)
		begins[depth] = depth % 2 == 0 ? wh_write_array_begin(wh_entry(&seed, "a"))
					       : wh_write_table_begin(&seed);
	for (size_t depth = 0; depth < WH_TABLE_DEPTH_MAX; depth++)
		wh_write_sized_end(&seed, begins[depth]);
}

void make_seeds(void)
{
	struct wh_property_changes all = { 0 };

	write_every_type();
	end_seed("types");
	write_deepest();
	end_seed("deepest");

	wh_write_integer(wh_entry(&seed, "x-message-ttl"), 1000);
	wh_write_string(wh_entry(&seed, "x-dead-letter-exchange"), wh_text("dead"));
	wh_write_string(wh_entry(&seed, "x-queue-type"), wh_text("quorum"));
	wh_write_string(wh_entry(&seed, "x-match"), wh_text("any"));
	end_seed("arguments");

	for (unsigned property = WH_PROPERTY_CLUSTER_ID; property < WH_PROPERTY_COUNT; property++)
		all.values[property] =
			wh_text(property == WH_PROPERTY_TIMESTAMP ? "12345678" : "2");
	all.values[WH_PROPERTY_HEADERS] = BYTES(2, 'C', 'C', 'A', 0, 0, 0, 1, 'V');
	wh_properties_write(&seed, &(struct wh_properties){ 0 }, &all);
	end_seed("properties");

	wh_write_number(&seed, WH_QUEUE_DECLARE, WH_METHOD_ID_BYTES);
	wh_write_bytes(&seed, BYTES(0, 0, 1, 'q', 2));

	uint8_t *arguments = wh_write_sized_begin(&seed);

	write_every_type();
	wh_write_sized_end(&seed, arguments);
	end_seed("method");
}
