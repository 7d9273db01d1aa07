/* The limits of a user or a vhost. Each is an entry in its meta record. */
#pragma once

#include "dataplane/amqp/table.h"

#define WH_MAX_CONNECTIONS "max-connections"
#define WH_MAX_CHANNELS "max-channels"
#define WH_MAX_QUEUES "max-queues"
#define WH_MAX_BYTES "max-bytes"
#define WH_MAX_PUBLISH_RATE "max-publish-rate"

/* The limits that each can have, as arrays that end with NULL. */
#define WH_USER_LIMITS ((const char *const[]){ WH_MAX_CONNECTIONS, WH_MAX_CHANNELS, NULL })
#define WH_VHOST_LIMITS                                                          \
	((const char *const[]){ WH_MAX_CONNECTIONS, WH_MAX_QUEUES, WH_MAX_BYTES, \
				WH_MAX_PUBLISH_RATE, NULL })

/* Returns SIZE_MAX if there is no limit. As in RabbitMQ, a negative value means no limit. */
static inline size_t wh_limit_of(struct wh_bytes table, const char *name)
{
	struct wh_value limit = wh_table_find(table, name);

	return wh_value_is_integer(limit) && wh_value_integer(limit) >= 0
		       ? (size_t)wh_value_integer(limit)
		       : SIZE_MAX;
}
