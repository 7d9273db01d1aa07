#include "dataplane/amqp/properties.h"

#include "dataplane/amqp/table.h"

#define UNDEFINED_FLAGS 0x0003

/* The others are short strings, but for the headers. */
static const uint8_t fixed_bytes[16] = {
	[WH_PROPERTY_DELIVERY_MODE] = 1,
	[WH_PROPERTY_PRIORITY] = 1,
	[WH_PROPERTY_TIMESTAMP] = 8,
};

bool wh_properties_check(struct wh_bytes properties)
{
	struct wh_reader reader = wh_reader_of(properties);
	uint32_t flags = (uint32_t)wh_read_number(&reader, WH_PROPERTY_FLAGS_BYTES);

	if ((flags & UNDEFINED_FLAGS) != 0)
		return false;
	while (flags != 0) {
		unsigned property = 31 - (unsigned)__builtin_clz(flags);

		flags &= ~(1U << property);
		if (property == WH_PROPERTY_HEADERS) {
			if (!wh_table_valid(wh_read_longstr(&reader)))
				return false;
		} else if (fixed_bytes[property] > 0) {
			wh_read_bytes(&reader, fixed_bytes[property]);
		} else {
			wh_read_shortstr(&reader);
		}
	}
	return wh_reader_done(&reader);
}
