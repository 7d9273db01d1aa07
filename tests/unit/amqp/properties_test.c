#include "dataplane/amqp/properties.h"

#include "dataplane/amqp/cursor.h"
#include "tests/unit/amqp/literal.h"
#include "tests/unit/lib/fixture.h"

static struct wh_bytes value_for(unsigned property)
{
	switch (property) {
	case WH_PROPERTY_HEADERS:
		return LITERAL("\0\0\0\4\1kt\1");
	case WH_PROPERTY_DELIVERY_MODE:
	case WH_PROPERTY_PRIORITY:
		return LITERAL("\2");
	case WH_PROPERTY_TIMESTAMP:
		return LITERAL("12345678");
	default:
		return LITERAL("\3xyz");
	}
}

static bool is_valid(struct wh_bytes bytes)
{
	struct wh_properties properties;

	return wh_properties_read(bytes, &properties);
}

Test(properties, every_combination_is_valid_at_its_exact_length_only)
{
	for (uint32_t flags = 0; flags <= UINT16_MAX; flags += 4) {
		uint8_t bytes[128] = { 0 };
		struct wh_writer writer = wh_writer_of(bytes, sizeof(bytes));

		wh_write_number(&writer, flags, WH_PROPERTY_FLAGS_BYTES);
		for (unsigned property = 16; property-- > 0;) {
			if ((flags & wh_bit(property)) != 0)
				wh_write_bytes(&writer, value_for(property));
		}

		size_t exact = wh_written(&writer).size;

		for (size_t size = 0; size <= exact + 1; size++)
			CHECK(is_valid(wh_bytes_of(bytes, size)) == (size == exact));
	}
}

Test(properties, undefined_flags_are_refused)
{
	cr_assert_not(is_valid(LITERAL("\0\1\0")));
	cr_assert_not(is_valid(LITERAL("\0\2\0")));
}

Test(properties, malformed_headers_are_refused)
{
	cr_assert(is_valid(LITERAL("\x20\0\0\0\0\3\1kV")));
	cr_assert_not(is_valid(LITERAL("\x20\0\0\0\0\3\1k?")));
}
