/* What the arguments of a declaration ask for, as control has checked them and sends them on.
 * Owner of each struct: whoever holds the copy. */
#pragma once

#include "dataplane/amqp/cursor.h"
#include "dataplane/amqp/properties.h"

#define WH_UNLIMITED UINT64_MAX

enum wh_overflow_mode {
	WH_DROP_HEAD,
	WH_REJECT_PUBLISH,
	WH_REJECT_PUBLISH_DLX,
};

/* Which requeues are delayed; a bit for each kind. */
enum wh_retry_type {
	WH_RETRY_DISABLED,
	WH_RETRY_FAILED,
	WH_RETRY_RETURNED,
	WH_RETRY_ALL,
};

struct wh_queue_args {
	uint64_t ttl_ms, length_max, bytes_max;
	uint64_t delivery_limit;
	/* A message that was requeued more often than this goes to the back of the queue. */
	uint64_t requeues_in_place;
	uint64_t retry_min_ms, retry_max_ms;
	enum wh_retry_type retry_type;
	bool counts_deliveries;
	/* It stores every message, has two priorities unless it is given others, and its single
	 * active consumer is the one with the highest priority. */
	bool is_quorum;
	/* It holds the delayed messages of its dead-letter exchange, and has no consumers. */
	bool is_holder;
	uint64_t host; /* the id of its virtual host */
	enum wh_overflow_mode overflow;
	uint8_t priority_max;
	bool single_active;
	bool dead_letters, has_dead_letter_key;
	bool at_least_once; /* it keeps each dead letter until the queues that it goes to have it */
	struct wh_name name, dead_letter_exchange, dead_letter_key;
};

#define WH_NO_RULES                                                                  \
	{                                                                            \
		WH_UNLIMITED, WH_UNLIMITED, WH_UNLIMITED, WH_UNLIMITED, WH_UNLIMITED \
	}

/* Whether it has the two priorities of a quorum queue, normal and high. */
static inline bool wh_rules_alternate(const struct wh_queue_args *rules)
{
	return rules->is_quorum && rules->priority_max == 0;
}

/* A queue has a lane for each priority. */
static inline uint16_t wh_rules_subqueues(const struct wh_queue_args *rules)
{
	return wh_rules_alternate(rules) ? 2 : rules->priority_max + 1;
}

/* Whether a queue has to look at each message that comes or goes. */
static inline bool wh_rules_inspect(const struct wh_queue_args *rules)
{
	return (rules->ttl_ms & rules->length_max & rules->bytes_max) != WH_UNLIMITED ||
	       wh_rules_subqueues(rules) > 1 || rules->is_holder;
}

enum wh_exchange_type {
	WH_EXCHANGE_DIRECT,
	WH_EXCHANGE_FANOUT,
	WH_EXCHANGE_TOPIC,
	WH_EXCHANGE_HEADERS,
	WH_EXCHANGE_CONSISTENT_HASH,
	WH_EXCHANGE_DEFAULT,
};

struct wh_exchange_args {
	enum wh_exchange_type type;
	enum wh_property hashed_property; /* in place of the routing key */
	bool has_alternate, delays;
	uint64_t holder; /* if it delays: the id of the queue where messages wait */
	struct wh_name alternate, hashed_header;
};
