#include "control/meta/arguments.h"

#include <inttypes.h>
#include <stdio.h>

#include "dataplane/amqp/table.h"

#define DESCRIPTION_BYTES 320
#define MATCHED_HEADERS_MAX 64
#define WEIGHT_MAX 1000000

/* Reads one method's arguments, and keeps the first error. Owner: the caller. */
struct parser {
	const struct wh_method *method;
	struct wh_bytes name;
	const char *kind;
	struct wh_error *error;
	bool failed;
};

static WH_PRINTF(2, 3) void fail(struct parser *parser, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	if (!parser->failed)
		*parser->error =
			wh_error_of_list(WH_PRECONDITION_FAILED, WH_NO_METHOD, format, values);
	va_end(values);
	parser->failed = true;
}

static WH_PRINTF(3, 4) void invalid(struct parser *parser, const char *key, const char *format, ...)
{
	char reason[DESCRIPTION_BYTES];
	va_list values;

	va_start(values, format);
	vsnprintf(reason, sizeof(reason), format, values);
	va_end(values);
	fail(parser, "invalid arg '%s' for %s '%.*s' in vhost '%.*s': %s", key, parser->kind,
	     WH_NAME_ARGS(parser->name, parser->method), reason);
}

static bool has(const struct wh_method *method, const char *key)
{
	return wh_table_find(method->arguments, key).kind != WH_VALUE_INVALID;
}

/* The read_ functions that return bool tell whether the argument is present and valid. */

static bool read_integer(struct parser *parser, const char *key, int64_t *number)
{
	struct wh_value value = wh_table_find(parser->method->arguments, key);

	if (wh_value_is_integer(value)) {
		*number = wh_value_integer(value);
		return true;
	}
	if (value.kind != WH_VALUE_INVALID)
		invalid(parser, key, "\"expected integer, got %s\"", wh_value_type_name(value));
	return false;
}

static bool read_count(struct parser *parser, const char *key, int64_t min, int64_t max,
		       uint64_t *count)
{
	int64_t number;

	if (!read_integer(parser, key, &number))
		return false;
	if (number >= min && number <= max) {
		*count = (uint64_t)number;
		return true;
	}
	if (number > max)
		invalid(parser, key, "{%s,%" PRId64 "}",
			max == WH_TTL_MS_MAX ? "value_too_large" : "max_value_exceeded", number);
	else
		invalid(parser, key, "{value_%s,%" PRId64 "}", number < 0 ? "negative" : "zero",
			number);
	return false;
}

static bool read_kind(struct parser *parser, const char *key, enum wh_value_kind kind,
		      struct wh_value *value)
{
	*value = wh_table_find(parser->method->arguments, key);
	if (value->kind != kind && value->kind != WH_VALUE_INVALID)
		invalid(parser, key, "{unacceptable_type,%s}", wh_value_type_name(*value));
	return value->kind == kind;
}

static bool read_name(struct parser *parser, const char *key, struct wh_name *name)
{
	struct wh_value value = wh_table_find(parser->method->arguments, key);

	if (value.kind == WH_VALUE_STRING && value.bytes.size <= WH_SHORTSTR_MAX) {
		*name = wh_name_of(value.bytes);
		return true;
	}
	if (value.kind == WH_VALUE_STRING)
		invalid(parser, key, "\"longer than any name\"");
	else if (value.kind != WH_VALUE_INVALID)
		fail(parser, "invalid type '%s' for arg '%s' in %s '%.*s' in vhost '%.*s'",
		     wh_value_type_name(value), key, parser->kind,
		     WH_NAME_ARGS(parser->name, parser->method));
	return false;
}

int wh_word_index(struct wh_bytes word, const char *const *words)
{
	for (int at = 0; words[at] != NULL; at++) {
		if (wh_bytes_equal(word, wh_text(words[at])))
			return at;
	}
	return -1;
}

/* Returns the index of the argument's value in `words`, or 0 if it is absent or invalid. If
 * `problem` starts with a quotation mark, the error adds the value and closes the quotation. */
static int read_choice(struct parser *parser, const char *key, const char *const *words,
		       const char *problem)
{
	struct wh_value value;

	if (!read_kind(parser, key, WH_VALUE_STRING, &value))
		return 0;

	int at = wh_word_index(value.bytes, words);

	if (at < 0 && problem[0] == '"')
		invalid(parser, key, "%s '%.*s'\"", problem, WH_BYTES_ARGS(value.bytes));
	else if (at < 0)
		invalid(parser, key, "%s", problem);
	return WH_MAX(at, 0);
}

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

const char *const wh_overflow_names[] = {
	[WH_DROP_HEAD] = "drop-head",
	[WH_REJECT_PUBLISH] = "reject-publish",
	[WH_REJECT_PUBLISH_DLX] = "reject-publish-dlx",
	NULL,
};

const char *const wh_strategy_names[] = { "at-most-once", "at-least-once", NULL };

static void read_shard_args(struct parser *parser, struct wh_queue_args *args)
{
	uint64_t priority_max = 0;
	struct wh_value single_active;

	read_count(parser, "x-message-ttl", 0, WH_TTL_MS_MAX, &args->ttl_ms);
	read_count(parser, "x-max-length", 0, INT64_MAX, &args->length_max);
	read_count(parser, "x-max-length-bytes", 0, INT64_MAX, &args->bytes_max);
	read_count(parser, "x-max-priority", 0, UINT8_MAX, &priority_max);
	args->priority_max = (uint8_t)priority_max;
	args->overflow = read_choice(parser, "x-overflow", wh_overflow_names, "invalid_overflow");
	args->single_active =
		read_kind(parser, "x-single-active-consumer", WH_VALUE_BOOLEAN, &single_active) &&
		wh_value_is_true(single_active);
	args->dead_letters =
		read_name(parser, "x-dead-letter-exchange", &args->dead_letter_exchange);
	args->has_dead_letter_key =
		read_name(parser, "x-dead-letter-routing-key", &args->dead_letter_key);
	args->at_least_once = read_choice(parser, "x-dead-letter-strategy", wh_strategy_names,
					  "invalid_dlx_strategy");
	if (args->has_dead_letter_key && !args->dead_letters)
		invalid(parser, "x-dead-letter-routing-key", "routing_key_but_no_dlx_defined");
}

const char *const wh_retry_names[] = {
	[WH_RETRY_DISABLED] = "disabled",
	[WH_RETRY_FAILED] = "failed",
	[WH_RETRY_RETURNED] = "returned",
	[WH_RETRY_ALL] = "all",
	NULL,
};

/* As in RabbitMQ, a negative delivery limit means no limit. */
static void read_retries(struct parser *parser, struct wh_queue_args *args)
{
	int64_t limit;

	if (read_integer(parser, "x-delivery-limit", &limit) && limit >= 0)
		args->delivery_limit = (uint64_t)limit;
	args->retry_type = read_choice(parser, "x-delayed-retry-type", wh_retry_names,
				       "\"unsupported delayed retry type");
	read_count(parser, "x-delayed-retry-min", 0, WH_TTL_MS_MAX, &args->retry_min_ms);
	if (read_count(parser, "x-delayed-retry-max", 0, WH_TTL_MS_MAX, &args->retry_max_ms) &&
	    args->retry_max_ms < args->retry_min_ms)
		invalid(parser, "x-delayed-retry-max", "\"less than x-delayed-retry-min\"");
}

/* These arguments tune features that this broker lacks. They are validated and then ignored. */
static void check_hints(struct parser *parser)
{
	uint64_t count;

	read_choice(parser, "x-queue-mode", WORDS("default", "lazy"), "\"unsupported queue mode");
	read_choice(parser, "x-queue-leader-locator",
		    WORDS("client-local", "balanced", "random", "least-leaders"),
		    "invalid_queue_locator_arg");
	read_count(parser, "x-queue-version", 1, 2, &count);
	read_count(parser, "x-quorum-initial-group-size", 1, INT64_MAX, &count);
}

static void check_quorum(struct parser *parser, const struct wh_method *declare)
{
	const char *property = NULL;

	if (declare->auto_delete)
		property = "auto-delete";
	else if (declare->exclusive)
		property = "exclusive-owner";
	else if (!declare->durable)
		property = "non-durable";
	if (property != NULL)
		fail(parser, "invalid property '%s' for " WH_QUEUE_FORMAT, property,
		     WH_NAME_ARGS(declare->queue, declare));
}

bool wh_meta_queue_takes_default_type(const struct wh_method *declare)
{
	return !has(declare, "x-queue-type") && declare->durable && !declare->exclusive &&
	       !declare->auto_delete;
}

bool wh_meta_queue_args_parse(const struct wh_method *declare, struct wh_meta_queue_args *arguments,
			      struct wh_error *error)
{
	enum {
		CLASSIC,
		QUORUM,
		STREAM
	};
	struct parser parser = { declare, declare->queue, "queue", error };
	int type =
		read_choice(&parser, "x-queue-type",
			    WORDS([CLASSIC] = "classic", [QUORUM] = "quorum", [STREAM] = "stream"),
			    "\"unsupported queue type");

	*arguments = (struct wh_meta_queue_args){
		.shard = WH_QUEUE_ARGS_DEFAULT,
		.has_overflow = has(declare, "x-overflow"),
		.has_strategy = has(declare, "x-dead-letter-strategy"),
		.has_delivery_limit = has(declare, "x-delivery-limit"),
		.has_retry_type = has(declare, "x-delayed-retry-type"),
		.has_retry_min = has(declare, "x-delayed-retry-min"),
		.has_retry_max = has(declare, "x-delayed-retry-max"),
		.quorum = type == QUORUM,
		.default_prefetch = WH_UNLIMITED,
	};
	arguments->shard.name = wh_name_of(declare->queue);
	arguments->shard.is_quorum = type == QUORUM;
	if (type == STREAM)
		invalid(&parser, "x-queue-type",
			"this broker has no streams; use a classic or quorum queue");
	if (type == QUORUM)
		check_quorum(&parser, declare);
	read_shard_args(&parser, &arguments->shard);
	read_retries(&parser, &arguments->shard);
	read_count(&parser, "x-expires", 1, WH_TTL_MS_MAX, &arguments->expires_ms);
	read_count(&parser, "x-consumer-timeout", 1, INT64_MAX, &arguments->consumer_timeout_ms);
	check_hints(&parser);
	return !parser.failed;
}

bool wh_meta_consumer_args_parse(const struct wh_method *consume, struct wh_bytes queue,
				 struct wh_meta_consumer_args *arguments, struct wh_error *error)
{
	struct parser parser = { consume, queue, "queue", error };

	*arguments = (struct wh_meta_consumer_args){ 0 };
	read_integer(&parser, "x-priority", &arguments->priority);
	read_count(&parser, "x-consumer-timeout", 1, INT64_MAX, &arguments->timeout_ms);
	return !parser.failed;
}

static const char *const type_names[] = {
	[WH_EXCHANGE_DIRECT] = "direct",
	[WH_EXCHANGE_FANOUT] = "fanout",
	[WH_EXCHANGE_TOPIC] = "topic",
	[WH_EXCHANGE_HEADERS] = "headers",
	[WH_EXCHANGE_CONSISTENT_HASH] = "x-consistent-hash",
	[WH_EXCHANGE_DEFAULT] = NULL,
};

const char *wh_exchange_type_name(enum wh_exchange_type type, bool delays)
{
	if (delays)
		return WH_DELAYED_TYPE;
	return type_names[type == WH_EXCHANGE_DEFAULT ? WH_EXCHANGE_DIRECT : type];
}

static void read_hashing(struct parser *parser, struct wh_exchange_args *args)
{
	static const enum wh_property properties[] = { WH_PROPERTY_CORRELATION_ID,
						       WH_PROPERTY_MESSAGE_ID,
						       WH_PROPERTY_TIMESTAMP };
	int property = read_choice(parser, "hash-property",
				   WORDS("correlation_id", "message_id", "timestamp"),
				   "\"unsupported property");

	if (has(parser->method, "hash-property"))
		args->hashed_property = properties[property];
	if (!read_name(parser, "hash-header", &args->hashed_header))
		return;
	if (args->hashed_property != WH_NO_PROPERTY)
		invalid(parser, "hash-header",
			"hash-header and hash-property are mutually exclusive");
	args->hashed_property = WH_PROPERTY_HEADERS;
}

bool wh_exchange_args_parse(const struct wh_method *declare, struct wh_exchange_args *args,
			    struct wh_error *error)
{
	struct parser parser = { declare, declare->exchange, "exchange", error };
	bool delays = wh_bytes_equal(declare->type, wh_text(WH_DELAYED_TYPE));
	int type = wh_word_index(delays ? wh_table_find(declare->arguments, "x-delayed-type").bytes
					: declare->type,
				 type_names);

	*args = (struct wh_exchange_args){ .type = WH_MAX(type, 0), .delays = delays };
	if (delays && declare->exchange.size > WH_SHORTSTR_MAX - strlen(WH_DELAY_QUEUE_PREFIX))
		fail(&parser, "the name of a delayed-message exchange may have %zu bytes",
		     WH_SHORTSTR_MAX - strlen(WH_DELAY_QUEUE_PREFIX));
	if (type < 0 && delays)
		fail(&parser,
		     "Invalid argument, 'x-delayed-type' must be an existing exchange type");
	if (type < 0)
		fail(&parser, "unknown exchange type '%.*s'", WH_BYTES_ARGS(declare->type));
	args->has_alternate = read_name(&parser, "alternate-exchange", &args->alternate);
	if (type == WH_EXCHANGE_CONSISTENT_HASH)
		read_hashing(&parser, args);
	return !parser.failed;
}

/* The arguments are limited, since routing looks for each one in the headers of every message. */
static void check_headers_binding(struct parser *parser)
{
	struct wh_reader reader = wh_reader_of(parser->method->arguments);
	struct wh_value mode = wh_table_find(parser->method->arguments, "x-match");
	struct wh_table_entry entry;
	size_t count = 0;

	while (wh_table_next(&reader, &entry))
		count++;
	if (count > MATCHED_HEADERS_MAX)
		fail(parser, "a binding of a headers exchange may have %d arguments, not %zu",
		     MATCHED_HEADERS_MAX, count);
	if (mode.kind == WH_VALUE_INVALID)
		return;
	if (mode.kind != WH_VALUE_STRING)
		fail(parser, "Invalid x-match field type %s; expected longstr",
		     wh_value_type_name(mode));
	else if (wh_word_index(mode.bytes, WORDS("all", "any", "all-with-x", "any-with-x")) < 0)
		fail(parser,
		     "Invalid x-match field value <<\"%.*s\">>; expected all, any, "
		     "all-with-x, or any-with-x",
		     WH_BYTES_ARGS(mode.bytes));
}

bool wh_binding_args_parse(const struct wh_method *bind, enum wh_exchange_type type,
			   uint32_t *weight, struct wh_error *error)
{
	struct parser parser = { bind, .error = error };
	struct wh_bytes key = bind->routing_key;
	uint64_t number = 0;

	if (type == WH_EXCHANGE_HEADERS)
		check_headers_binding(&parser);
	if (type == WH_EXCHANGE_CONSISTENT_HASH &&
	    (wh_bytes_decimal(key, &number) != key.size || number < 1 || number > WEIGHT_MAX))
		fail(&parser, "The binding key must be an integer from 1 to %d: '%.*s'", WEIGHT_MAX,
		     WH_BYTES_ARGS(key));
	*weight = (uint32_t)number;
	return !parser.failed;
}
