/* Reads and checks the arguments of declarations. Unknown ones are tolerated. A refusal carries
 * RabbitMQ's text, and no method: the caller adds that. */
#pragma once

#include "dataplane/amqp/method.h"
#include "dataplane/ipc/msg.h"

#define WH_PRECONDITION_ERROR(...) wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD, __VA_ARGS__)
#define WH_QUEUE_FORMAT "queue '%.*s' in vhost '%.*s'"
#define WH_EXCHANGE_FORMAT "exchange '%.*s' in vhost '%.*s'"

/* For those formats. Control sets the `virtual_host` of each method that it handles. */
#define WH_NAME_ARGS(name, method) WH_BYTES_ARGS(name), WH_BYTES_ARGS((method)->virtual_host)

/* Owner: the caller. */
struct wh_meta_queue_args {
	struct wh_queue_args shard; /* the part that the shard applies */
	/* A policy yields to these. */
	bool has_overflow, has_strategy, has_retry_type, has_retry_min, has_retry_max;
	bool has_delivery_limit; /* which may be negative, for none */
	bool quorum;
	uint64_t default_prefetch;                /* only a policy has it; WH_UNLIMITED for none */
	uint64_t expires_ms, consumer_timeout_ms; /* 0 for none */
};

/* Owner: the caller. */
struct wh_meta_consumer_args {
	int64_t priority;
	uint64_t timeout_ms; /* 0 for none */
};

/* The messages that such an exchange delays wait in a queue of its own, its delay queue. */
#define WH_DELAYED_TYPE "x-delayed-message"
#define WH_DELAY_QUEUE_PREFIX "amq.delayed."

/* The names of enum wh_overflow_mode, of enum wh_retry_type and of the two values of
 * `at_least_once`, each up to a NULL. */
extern const char *const wh_overflow_names[], *const wh_retry_names[], *const wh_strategy_names[];

/* The word's place in a list that ends with NULL, or -1. */
int wh_word_index(struct wh_bytes word, const char *const *words);

/* Whether the declaration names no type, and could be of a quorum queue. If not, and without a
 * type, it is of a classic one. */
bool wh_meta_queue_takes_default_type(const struct wh_method *declare);

/* Each of these returns whether all is well, and otherwise fills `error`. */

bool wh_meta_queue_args_parse(const struct wh_method *declare, struct wh_meta_queue_args *arguments,
			      struct wh_error *error);
bool wh_meta_queue_args_match(const struct wh_method *declare, struct wh_bytes current,
			      struct wh_error *error);

bool wh_meta_consumer_args_parse(const struct wh_method *consume, struct wh_bytes queue,
				 struct wh_meta_consumer_args *arguments, struct wh_error *error);

bool wh_exchange_args_parse(const struct wh_method *declare, struct wh_exchange_args *args,
			    struct wh_error *error);
bool wh_exchange_args_match(const struct wh_method *declare, struct wh_bytes current,
			    struct wh_error *error);

/* `weight` is for a consistent-hash exchange. */
bool wh_binding_args_parse(const struct wh_method *bind, enum wh_exchange_type type,
			   uint32_t *weight, struct wh_error *error);

const char *wh_exchange_type_name(enum wh_exchange_type type, bool delays);

/* The error for a declaration whose flag or type differs. */
struct wh_error wh_inequivalent(const struct wh_method *declare, const char *what,
				const char *received, const char *current);

static inline bool wh_flag_matches(const struct wh_method *declare, const char *flag, bool received,
				   bool current, struct wh_error *error)
{
	if (received != current)
		*error = wh_inequivalent(declare, flag, received ? "true" : "false",
					 current ? "true" : "false");
	return received == current;
}
