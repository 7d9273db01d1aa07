/* Reads and checks the arguments of declarations. Unknown ones are tolerated. A refusal carries
 * RabbitMQ's text, and no method: the caller adds that. */
#pragma once

#include "dataplane/amqp/method.h"
#include "dataplane/mail/mail.h"

#define WH_VIRTUAL_HOST "/"
#define WH_QUEUE_FORMAT "queue '%.*s' in vhost '" WH_VIRTUAL_HOST "'"
#define WH_EXCHANGE_FORMAT "exchange '%.*s' in vhost '" WH_VIRTUAL_HOST "'"

/* Owner: the caller. */
struct wh_queue_arguments {
	struct wh_queue_rules rules;
	bool has_rules;
	bool quorum;
	uint64_t expires_ms, consumer_timeout_ms; /* 0 for none */
};

/* Owner: the caller. */
struct wh_consumer_arguments {
	int64_t priority;
	uint64_t timeout_ms; /* 0 for none */
};

/* Each of these returns whether all is well, and otherwise fills `error`. */

bool wh_queue_arguments_read(const struct wh_method *declare, struct wh_queue_arguments *arguments,
			     struct wh_error *error);
bool wh_queue_arguments_match(const struct wh_method *declare, struct wh_bytes current,
			      struct wh_error *error);

bool wh_consumer_arguments_read(struct wh_bytes table, struct wh_bytes queue,
				struct wh_consumer_arguments *arguments, struct wh_error *error);

bool wh_exchange_arguments_read(const struct wh_method *declare, struct wh_exchange_rules *rules,
				struct wh_error *error);
bool wh_exchange_arguments_match(const struct wh_method *declare, struct wh_bytes current,
				 struct wh_error *error);

/* `weight` is for a consistent-hash exchange. */
bool wh_binding_arguments_read(const struct wh_method *bind, enum wh_exchange_type type,
			       uint32_t *weight, struct wh_error *error);

const char *wh_exchange_type_name(enum wh_exchange_type type);

/* The error for a flag or a type that differs. `kind` is "queue" or "exchange". */
struct wh_error wh_inequivalent(const char *kind, struct wh_bytes name, const char *what,
				const char *received, const char *current);

static inline bool wh_flag_matches(const char *kind, struct wh_bytes name, const char *flag,
				   bool received, bool current, struct wh_error *error)
{
	if (received != current)
		*error = wh_inequivalent(kind, name, flag, received ? "true" : "false",
					 current ? "true" : "false");
	return received == current;
}
