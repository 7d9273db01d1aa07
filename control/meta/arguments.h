/* Parses and validates the arguments of declarations, and ignores unknown ones. An error has
 * RabbitMQ's text but no method id, which the caller adds. */
#pragma once

#include "dataplane/amqp/method.h"
#include "dataplane/ipc/msg.h"

#define WH_PRECONDITION_ERROR(...) wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD, __VA_ARGS__)
#define WH_QUEUE_FORMAT "queue '%.*s' in vhost '%.*s'"
#define WH_EXCHANGE_FORMAT "exchange '%.*s' in vhost '%.*s'"

/* The printf arguments for those formats. Dispatch sets `virtual_host` in every method. */
#define WH_NAME_ARGS(name, method) WH_BYTES_ARGS(name), WH_BYTES_ARGS((method)->virtual_host)

/* Owner: the caller. */
struct wh_meta_queue_args {
	struct wh_queue_args shard; /* the part that the shard applies */
	/* Whether the declaration has these arguments, which then override a policy. */
	bool has_overflow, has_strategy, has_retry_type, has_retry_min, has_retry_max;
	bool has_delivery_limit; /* even a negative one, which means no limit */
	bool has_deduplication;
	bool quorum;
	uint64_t default_prefetch;                /* set only by a policy; WH_UNLIMITED if unset */
	uint64_t expires_ms, consumer_timeout_ms; /* 0 for none */
};

/* Owner: the caller. */
struct wh_meta_consumer_args {
	int64_t priority;
	uint64_t timeout_ms; /* 0 for none */

	/* For a stream. The bytes are borrowed from the method. */
	struct wh_stream_consume stream;
	struct wh_bytes name, filter; /* the name may be empty; the filter is an array's values */
};

#define WH_SEGMENT_BYTES_LIMIT INT64_C(3000000000) /* for the argument, as in RabbitMQ */

/* The values of x-queue-type. The array ends with NULL. */
extern const char *const wh_queue_type_names[];

/* An exchange of this type keeps delayed messages in a queue of its own; see delay_queue.h. */
#define WH_DELAYED_TYPE "x-delayed-message"
#define WH_DELAY_QUEUE_PREFIX "amq.delayed."

/* The names of the values of enum wh_overflow_mode, enum wh_retry_type and `at_least_once`. Each
 * array ends with NULL. */
extern const char *const wh_overflow_names[], *const wh_retry_names[], *const wh_strategy_names[];

/* Returns the word's index in an array that ends with NULL, or -1. */
int wh_word_index(struct wh_bytes word, const char *const *words);

/* Whether the default queue type applies: the declaration has no x-queue-type, and its flags allow
 * a quorum queue. Any other declaration without a type makes a classic queue. */
bool wh_meta_queue_takes_default_type(const struct wh_method *declare);

/* The functions with an `error` fill it in and return false if the method is invalid. Those named
 * _match compare a redeclaration with the `current` arguments. */

bool wh_meta_queue_args_parse(const struct wh_method *declare, struct wh_meta_queue_args *arguments,
			      struct wh_error *error);
/* The same for a stored declaration. An earlier release may have ignored an argument that has a
 * meaning now, so if its value is invalid it is still ignored. */
bool wh_meta_queue_args_parse_stored(const struct wh_method *declare,
				     struct wh_meta_queue_args *arguments);
bool wh_meta_queue_args_match(const struct wh_method *declare, struct wh_bytes current,
			      struct wh_error *error);

bool wh_meta_consumer_args_parse(const struct wh_method *consume, struct wh_bytes queue,
				 struct wh_meta_consumer_args *arguments, struct wh_error *error);

/* stream_arguments.c */

/* Adds what only a stream's consumer has. `unix_us` is the present. */
bool wh_meta_stream_consumer_args_parse(const struct wh_method *consume, struct wh_bytes queue,
					uint64_t unix_us, struct wh_meta_consumer_args *arguments,
					struct wh_error *error);

/* Reads a text such as "7D", which is not zero. Returns false if it is anything else. */
bool wh_stream_age_parse(struct wh_bytes text, uint64_t *age_ms);

#define WH_STREAM_AGE_FORMS "a number and one of the units Y, M, D, h, m and s"

/* Reads "first", "last", "next", or an age. */
bool wh_stream_start_parse(struct wh_bytes text, uint64_t unix_us, struct wh_stream_start *start);

bool wh_exchange_args_parse(const struct wh_method *declare, struct wh_exchange_args *args,
			    struct wh_error *error);
bool wh_exchange_args_match(const struct wh_method *declare, struct wh_bytes current,
			    struct wh_error *error);

/* `weight` gets the binding's weight for a consistent-hash exchange, and otherwise 0. */
bool wh_binding_args_parse(const struct wh_method *bind, enum wh_exchange_type type,
			   uint32_t *weight, struct wh_error *error);

const char *wh_exchange_type_name(enum wh_exchange_type type, bool delays);

/* These compare a field of a declaration, such as "type" or "durable", with the current value. */
bool wh_field_matches(const struct wh_method *declare, const char *field, const char *received,
		      const char *current, struct wh_error *error);

static inline bool wh_flag_matches(const struct wh_method *declare, const char *flag, bool received,
				   bool current, struct wh_error *error)
{
	return wh_field_matches(declare, flag, received ? "true" : "false",
				current ? "true" : "false", error);
}
