/* The properties of a message: a word of flags, then a value for each flag that is set. They are
 * checked once, on the way in, and are kept and sent on as these very bytes. */
#pragma once

#include "dataplane/base/bytes.h"

#define WH_PROPERTY_FLAGS_BYTES 2

/* The bit of each in the flags. The values follow in this order. */
enum wh_property {
	WH_PROPERTY_CONTENT_TYPE = 15,
	WH_PROPERTY_CONTENT_ENCODING = 14,
	WH_PROPERTY_HEADERS = 13,
	WH_PROPERTY_DELIVERY_MODE = 12,
	WH_PROPERTY_PRIORITY = 11,
	WH_PROPERTY_CORRELATION_ID = 10,
	WH_PROPERTY_REPLY_TO = 9,
	WH_PROPERTY_EXPIRATION = 8,
	WH_PROPERTY_MESSAGE_ID = 7,
	WH_PROPERTY_TIMESTAMP = 6,
	WH_PROPERTY_TYPE = 5,
	WH_PROPERTY_USER_ID = 4,
	WH_PROPERTY_APP_ID = 3,
	WH_PROPERTY_CLUSTER_ID = 2,
};

bool wh_properties_check(struct wh_bytes properties);

static inline bool wh_properties_valid(struct wh_bytes properties)
{
	return (properties.size == WH_PROPERTY_FLAGS_BYTES && wh_load_be16(properties.data) == 0) ||
	       wh_properties_check(properties);
}
