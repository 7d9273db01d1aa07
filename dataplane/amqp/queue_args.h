/* The effective arguments of queues and exchanges. The control core validates them, merges in the
 * policy, and sends each data core that needs them a copy of its own. */
#pragma once

#include "dataplane/amqp/cursor.h"
#include "dataplane/amqp/properties.h"

#define WH_UNLIMITED UINT64_MAX

enum wh_overflow_mode {
	WH_DROP_HEAD,
	WH_REJECT_PUBLISH,
	WH_REJECT_PUBLISH_DLX,
};

/* Which requeues are delayed. The value has one bit for each kind. */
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
	/* A quorum queue stores every message, has two priorities unless it sets `priority_max`,
	 * and picks the consumer with the highest priority as its single active consumer. */
	bool is_quorum;
	/* A delay queue holds its dead-letter exchange's delayed messages. It has no consumers. */
	bool is_delay_queue;
	uint64_t vhost; /* its id */
	enum wh_overflow_mode overflow;
	uint8_t priority_max;
	bool single_active;
	bool dead_letters, has_dead_letter_key;
	bool at_least_once; /* each dead letter is kept until its target queues have it */
	/* A stream uses `bytes_max`, the next two, and deduplication. */
	bool is_stream;
	bool deduplicates, has_groups;
	uint64_t age_max_ms, segment_bytes;
	uint64_t cache_ttl_ms, cache_size;
	struct wh_name name, dead_letter_exchange, dead_letter_key;
	struct wh_name group_header; /* a shard's copy ends before this unless it `has_groups` */
};

#define WH_QUEUE_ARGS_DEFAULT                                                                  \
	{                                                                                      \
		.ttl_ms = WH_UNLIMITED, .length_max = WH_UNLIMITED, .bytes_max = WH_UNLIMITED, \
		.delivery_limit = WH_UNLIMITED, .requeues_in_place = WH_UNLIMITED,             \
		.age_max_ms = WH_UNLIMITED, .segment_bytes = WH_UNLIMITED,                     \
		.cache_ttl_ms = WH_UNLIMITED, .cache_size = WH_UNLIMITED                       \
	}

/* Whether the queue has the two priorities of a quorum queue, normal and high. */
static inline bool wh_queue_args_has_two_priorities(const struct wh_queue_args *args)
{
	return args->is_quorum && args->priority_max == 0;
}

/* A queue has one subqueue for each priority. */
static inline uint16_t wh_queue_args_subqueues(const struct wh_queue_args *args)
{
	return wh_queue_args_has_two_priorities(args) ? 2 : args->priority_max + 1;
}

/* Whether ready messages may be dropped, held back or reordered. */
static inline bool wh_queue_args_affect_ready(const struct wh_queue_args *args)
{
	return (args->ttl_ms & args->length_max & args->bytes_max) != WH_UNLIMITED ||
	       wh_queue_args_subqueues(args) > 1 || args->is_delay_queue;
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
	enum wh_property hashed_property; /* hashed in place of the routing key */
	bool has_alternate, delays;
	uint64_t delay_queue; /* if `delays`: the id of the queue where messages wait */
	struct wh_name alternate, hashed_header;
};
