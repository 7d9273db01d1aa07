#include "dataplane/amqp/properties.h"

#include "dataplane/amqp/table.h"

#define CONTINUATION_FLAG 0x0001

/* All other properties are short strings, except for the two tables. */
static const uint8_t fixed_bytes[WH_PROPERTY_COUNT] = {
	[WH_PROPERTY_DELIVERY_MODE] = 1,
	[WH_PROPERTY_PRIORITY] = 1,
	[WH_PROPERTY_TIMESTAMP] = 8,
};

/* Clears the highest flag and returns its property, whose value comes next. */
static enum wh_property take_flag(uint32_t *flags)
{
	unsigned property = 31 - (unsigned)__builtin_clz(*flags);

	*flags &= ~(1U << property);
	return property;
}

WH_HOT_INLINE bool is_table(enum wh_property property)
{
	return property == WH_PROPERTY_HEADERS || property == WH_PROPERTY_ANNOTATIONS;
}

WH_HOT_INLINE struct wh_bytes read_value(struct wh_reader *reader, enum wh_property property)
{
	if (is_table(property))
		return wh_read_longstr(reader);
	return fixed_bytes[property] > 0 ? wh_read_bytes(reader, fixed_bytes[property])
					 : wh_read_shortstr(reader);
}

static unsigned check_headers(struct wh_bytes headers)
{
	struct wh_reader reader = wh_reader_of(headers);
	struct wh_table_entry entry;
	unsigned found = 0;
	bool nested = false;

	while (wh_table_next(&reader, &entry)) {
		nested |= entry.value.kind == WH_VALUE_TABLE || entry.value.kind == WH_VALUE_ARRAY;
		if (wh_bytes_equal(entry.name, wh_text("CC")) ||
		    wh_bytes_equal(entry.name, wh_text("BCC")))
			found = WH_PROPERTIES_HAVE_CC;
	}
	if (!nested)
		return reader.failed ? WH_PROPERTIES_INVALID : found;

	size_t depth = wh_table_depth(headers);

	if (depth == SIZE_MAX)
		return WH_PROPERTIES_INVALID;
	return depth > WH_TABLE_DEPTH_MIN ? found | WH_PROPERTIES_ARE_DEEP : found;
}

WH_HOT_INLINE unsigned check(struct wh_bytes bytes, uint64_t refused_flags)
{
	struct wh_reader reader = wh_reader_of(bytes);
	uint32_t flags = (uint32_t)wh_read_number(&reader, WH_PROPERTY_FLAGS_BYTES);
	unsigned found = 0;

	if ((flags & refused_flags) != 0)
		return WH_PROPERTIES_INVALID;
	while (flags != 0) {
		enum wh_property property = take_flag(&flags);
		struct wh_bytes value = read_value(&reader, property);

		if (is_table(property))
			found |= check_headers(value);
	}
	return wh_reader_done(&reader) ? found : WH_PROPERTIES_INVALID;
}

unsigned wh_properties_check(struct wh_bytes bytes)
{
	return check(bytes, CONTINUATION_FLAG | wh_bit(WH_PROPERTY_ANNOTATIONS));
}

bool wh_properties_check_stored(struct wh_bytes bytes)
{
	return (check(bytes, CONTINUATION_FLAG) & WH_PROPERTIES_INVALID) == 0;
}

struct wh_bytes wh_property(const struct wh_properties *properties, enum wh_property wanted)
{
	struct wh_reader reader =
		wh_reader_of(wh_bytes_from(properties->bytes, WH_PROPERTY_FLAGS_BYTES));
	struct wh_bytes value = wh_text("");

	if (!wh_has_property(properties, wanted))
		return value;
	for (uint32_t flags = properties->flags & ~wh_low_bits(wanted); flags != 0;)
		value = read_value(&reader, take_flag(&flags));
	return value;
}

struct wh_bytes wh_properties_visible(struct wh_bytes bytes)
{
	struct wh_properties properties = wh_properties_trusted(bytes);

	if (wh_has_property(&properties, WH_PROPERTY_ANNOTATIONS))
		bytes.size -=
			sizeof(uint32_t) + wh_property(&properties, WH_PROPERTY_ANNOTATIONS).size;
	return bytes;
}

void wh_properties_write(struct wh_writer *writer, const struct wh_properties *original,
			 const struct wh_property_changes *changes)
{
	uint32_t flags = original->flags & ~changes->removed;

	for (unsigned property = 0; property < WH_PROPERTY_COUNT; property++)
		flags |= (uint32_t)(changes->values[property].data != NULL) << property;
	wh_write_number(writer, flags, WH_PROPERTY_FLAGS_BYTES);
	while (flags != 0) {
		enum wh_property property = take_flag(&flags);
		struct wh_bytes value = changes->values[property];

		if (value.data == NULL)
			value = wh_property(original, property);
		if (is_table(property))
			wh_write_longstr(writer, value);
		else if (fixed_bytes[property] > 0)
			wh_write_bytes(writer, value);
		else
			wh_write_shortstr(writer, value);
	}
}

enum wh_expiration wh_expiration_read(struct wh_bytes text, uint64_t *ttl_ms)
{
	size_t sign = text.size > 0 && (text.data[0] == '+' || text.data[0] == '-');
	size_t digits = wh_bytes_decimal(wh_bytes_from(text, sign), ttl_ms);

	if (digits == 0)
		return WH_EXPIRATION_NO_INTEGER;
	if (sign + digits < text.size)
		return WH_EXPIRATION_LEFTOVER;
	if (text.data[0] == '-' && *ttl_ms > 0)
		return WH_EXPIRATION_NEGATIVE;
	return *ttl_ms > WH_TTL_MS_MAX ? WH_EXPIRATION_TOO_LARGE : WH_EXPIRATION_VALID;
}

uint64_t wh_annotation(struct wh_bytes properties, const char *name)
{
	struct wh_properties all = wh_properties_trusted(properties);
	struct wh_value value = wh_table_find(wh_property(&all, WH_PROPERTY_ANNOTATIONS), name);

	return wh_value_is_integer(value) ? (uint64_t)wh_value_integer(value) : 0;
}

/* Some clients can only send a header as text. */
uint64_t wh_properties_delay_ms(const struct wh_properties *properties)
{
	struct wh_value value =
		wh_table_find(wh_property(properties, WH_PROPERTY_HEADERS), "x-delay");
	uint64_t delay_ms = 0;

	if (wh_value_is_integer(value) && wh_value_integer(value) > 0)
		delay_ms = (uint64_t)wh_value_integer(value);
	else if (value.kind == WH_VALUE_FLOAT && wh_value_real(value) >= 1)
		delay_ms = (uint64_t)WH_MIN(wh_value_real(value), (double)WH_TTL_MS_MAX);
	else if (value.kind == WH_VALUE_STRING &&
		 wh_bytes_decimal(value.bytes, &delay_ms) < value.bytes.size)
		return 0;
	return WH_MIN(delay_ms, (uint64_t)WH_TTL_MS_MAX);
}
