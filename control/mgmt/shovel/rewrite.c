#include "control/mgmt/shovel/rewrite.h"

#include <time.h>

static const struct {
	const char *name;
	uint8_t number_bytes; /* 0 for a short string */
} settable[WH_PROPERTY_COUNT] = {
	[WH_PROPERTY_CONTENT_TYPE] = { "content_type" },
	[WH_PROPERTY_CONTENT_ENCODING] = { "content_encoding" },
	[WH_PROPERTY_DELIVERY_MODE] = { "delivery_mode", 1 },
	[WH_PROPERTY_PRIORITY] = { "priority", 1 },
	[WH_PROPERTY_CORRELATION_ID] = { "correlation_id" },
	[WH_PROPERTY_REPLY_TO] = { "reply_to" },
	[WH_PROPERTY_EXPIRATION] = { "expiration" },
	[WH_PROPERTY_MESSAGE_ID] = { "message_id" },
	[WH_PROPERTY_TIMESTAMP] = { "timestamp", 8 },
	[WH_PROPERTY_TYPE] = { "type" },
	[WH_PROPERTY_USER_ID] = { "user_id" },
	[WH_PROPERTY_APP_ID] = { "app_id" },
	[WH_PROPERTY_CLUSTER_ID] = { "cluster_id" },
};

static const json_t *value_of(const json_t *properties, size_t property)
{
	return settable[property].name != NULL
		       ? json_object_get(properties, settable[property].name)
		       : NULL;
}

bool wh_rewrite_accepts(const json_t *properties)
{
	size_t valid = 0;

	for (size_t at = 0; at < WH_PROPERTY_COUNT; at++) {
		const json_t *value = value_of(properties, at);
		json_int_t number = json_integer_value(value);

		if (settable[at].number_bytes == 0)
			valid += json_is_string(value) &&
				 json_string_length(value) <= WH_SHORTSTR_MAX;
		else
			valid += json_is_integer(value) && number >= 0 &&
				 (settable[at].number_bytes > 1 || number <= UINT8_MAX);
	}
	return valid == json_object_size(properties);
}

/* The latest hop comes first, as in x-death. */
static void add_hop(struct wh_writer *out, struct wh_bytes headers, struct wh_bytes hop)
{
	struct wh_value earlier = wh_table_find(headers, "x-shovelled");
	uint8_t *array = wh_write_array_begin(wh_entry(out, "x-shovelled"));

	wh_write_table(out, hop);
	if (earlier.kind == WH_VALUE_ARRAY)
		wh_write_bytes(out, earlier.bytes);
	wh_write_sized_end(out, array);
}

static void write_headers(struct wh_writer *out, struct wh_bytes headers,
			  const struct wh_shovel_definition *definition, struct wh_bytes hop)
{
	struct wh_value offset = wh_table_find(headers, WH_STREAM_OFFSET_HEADER);
	/* The first two describe the delivery from the source, and not the message. */
	const char *dropped[6] = { "x-delivery-count", WH_STREAM_OFFSET_HEADER };
	size_t count = 2;

	if (definition->adds_forward_headers) {
		dropped[count++] = "x-shovelled";
		add_hop(out, headers, hop);
	}
	if (definition->adds_timestamp) {
		dropped[count++] = "x-shovelled-timestamp";
		wh_write_integer(wh_entry(out, "x-shovelled-timestamp"), time(NULL));
	}
	if (definition->offset_header != NULL && wh_value_is_integer(offset)) {
		dropped[count] = definition->offset_header;
		wh_write_integer(wh_entry(out, definition->offset_header),
				 wh_value_integer(offset));
	}
	wh_table_copy_without(out, headers, dropped);
}

void wh_rewrite(struct wh_writer *out, const struct wh_properties *old,
		const struct wh_shovel_definition *definition, struct wh_bytes hop,
		struct wh_writer scratch)
{
	struct wh_bytes headers = wh_property(old, WH_PROPERTY_HEADERS);
	struct wh_property_changes changes = { 0 };
	uint8_t numbers[WH_PROPERTY_COUNT][sizeof(uint64_t)];

	write_headers(&scratch, headers, definition, hop);
	if (wh_written(&scratch).size > 0)
		changes.values[WH_PROPERTY_HEADERS] = wh_written(&scratch);
	else if (headers.size > 0)
		changes.removed = 1U << WH_PROPERTY_HEADERS;
	for (size_t at = 0; definition->properties != NULL && at < WH_PROPERTY_COUNT; at++) {
		const json_t *value = value_of(definition->properties, at);
		size_t bytes = settable[at].number_bytes;

		if (value == NULL)
			continue;

		uint8_t *end = wh_put_be64(numbers[at], (uint64_t)json_integer_value(value));

		changes.values[at] =
			bytes > 0 ? wh_bytes_of(end - bytes, bytes) : wh_json_bytes(value);
	}
	wh_properties_write(out, old, &changes);
	out->failed |= scratch.failed;
}
