#include "control/meta/arguments.h"

#include <inttypes.h>
#include <stdio.h>

#include "dataplane/amqp/table.h"

#define DESCRIPTION_BYTES 320
#define MATCHED_HEADERS_MAX 64
#define WEIGHT_MAX 1000000

/* The table at hand, and the first thing that was wrong with it. */
struct reading {
	const struct wh_method *method;
	struct wh_bytes name;
	const char *kind;
	struct wh_error *error;
	bool failed;
};

static void fail(struct reading *reading, struct wh_error error)
{
	if (!reading->failed)
		*reading->error = error;
	reading->failed = true;
}

static WH_PRINTF(3, 4) void invalid(struct reading *reading, const char *key, const char *format,
				    ...)
{
	char reason[DESCRIPTION_BYTES];
	va_list values;

	va_start(values, format);
	vsnprintf(reason, sizeof(reason), format, values);
	va_end(values);
	fail(reading,
	     wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
			 "invalid arg '%s' for %s '%.*s' in vhost '%.*s': %s", key, reading->kind,
			 WH_NAME_ARGS(reading->name, reading->method), reason));
}

static bool has(const struct wh_method *method, const char *key)
{
	return wh_table_find(method->arguments, key).kind != WH_VALUE_INVALID;
}

/* Each reader returns whether the argument is there and is valid. */

static bool read_integer(struct reading *reading, const char *key, int64_t *number)
{
	struct wh_value value = wh_table_find(reading->method->arguments, key);

	if (wh_value_is_integer(value)) {
		*number = wh_value_integer(value);
		return true;
	}
	if (value.kind != WH_VALUE_INVALID)
		invalid(reading, key, "\"expected integer, got %s\"", wh_value_type_name(value));
	return false;
}

static bool read_count(struct reading *reading, const char *key, int64_t lowest, int64_t highest,
		       uint64_t *count)
{
	int64_t number;

	if (!read_integer(reading, key, &number))
		return false;
	if (number >= lowest && number <= highest) {
		*count = (uint64_t)number;
		return true;
	}
	if (number > highest)
		invalid(reading, key, "{%s,%" PRId64 "}",
			highest == WH_TTL_MS_MAX ? "value_too_large" : "max_value_exceeded",
			number);
	else
		invalid(reading, key, "{value_%s,%" PRId64 "}", number < 0 ? "negative" : "zero",
			number);
	return false;
}

static bool read_kind(struct reading *reading, const char *key, enum wh_value_kind kind,
		      struct wh_value *value)
{
	*value = wh_table_find(reading->method->arguments, key);
	if (value->kind != kind && value->kind != WH_VALUE_INVALID)
		invalid(reading, key, "{unacceptable_type,%s}", wh_value_type_name(*value));
	return value->kind == kind;
}

static bool read_name(struct reading *reading, const char *key, struct wh_name *name)
{
	struct wh_value value = wh_table_find(reading->method->arguments, key);

	if (value.kind == WH_VALUE_STRING && value.bytes.size <= WH_SHORTSTR_MAX) {
		*name = wh_name_of(value.bytes);
		return true;
	}
	if (value.kind == WH_VALUE_STRING)
		invalid(reading, key, "\"longer than any name\"");
	else if (value.kind != WH_VALUE_INVALID)
		fail(reading, wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
					  "invalid type '%s' for arg '%s' in %s '%.*s' in vhost "
					  "'%.*s'",
					  wh_value_type_name(value), key, reading->kind,
					  WH_NAME_ARGS(reading->name, reading->method)));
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

/* Returns 0 unless it is there and is valid. A complaint in quotes goes on to name the word. */
static int read_choice(struct reading *reading, const char *key, const char *const *words,
		       const char *complaint)
{
	struct wh_value value;

	if (!read_kind(reading, key, WH_VALUE_STRING, &value))
		return 0;

	int place = wh_word_index(value.bytes, words);

	if (place < 0 && complaint[0] == '"')
		invalid(reading, key, "%s '%.*s'\"", complaint, WH_BYTES_ARGS(value.bytes));
	else if (place < 0)
		invalid(reading, key, "%s", complaint);
	return WH_MAX(place, 0);
}

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

const char *const wh_overflow_names[] = {
	[WH_DROP_HEAD] = "drop-head",
	[WH_REJECT_PUBLISH] = "reject-publish",
	[WH_REJECT_PUBLISH_DLX] = "reject-publish-dlx",
	NULL,
};

const char *const wh_strategy_names[] = { "at-most-once", "at-least-once", NULL };

static void read_rules(struct reading *reading, struct wh_queue_args *rules)
{
	uint64_t priority_max = 0;
	struct wh_value single_active;

	read_count(reading, "x-message-ttl", 0, WH_TTL_MS_MAX, &rules->ttl_ms);
	read_count(reading, "x-max-length", 0, INT64_MAX, &rules->length_max);
	read_count(reading, "x-max-length-bytes", 0, INT64_MAX, &rules->bytes_max);
	read_count(reading, "x-max-priority", 0, UINT8_MAX, &priority_max);
	rules->priority_max = (uint8_t)priority_max;
	rules->overflow = read_choice(reading, "x-overflow", wh_overflow_names, "invalid_overflow");
	rules->single_active =
		read_kind(reading, "x-single-active-consumer", WH_VALUE_BOOLEAN, &single_active) &&
		wh_value_is_true(single_active);
	rules->dead_letters =
		read_name(reading, "x-dead-letter-exchange", &rules->dead_letter_exchange);
	rules->has_dead_letter_key =
		read_name(reading, "x-dead-letter-routing-key", &rules->dead_letter_key);
	rules->at_least_once = read_choice(reading, "x-dead-letter-strategy", wh_strategy_names,
					   "invalid_dlx_strategy");
	if (rules->has_dead_letter_key && !rules->dead_letters)
		invalid(reading, "x-dead-letter-routing-key", "routing_key_but_no_dlx_defined");
}

const char *const wh_retry_names[] = {
	[WH_RETRY_DISABLED] = "disabled",
	[WH_RETRY_FAILED] = "failed",
	[WH_RETRY_RETURNED] = "returned",
	[WH_RETRY_ALL] = "all",
	NULL,
};

/* As in RabbitMQ, a negative limit is none. */
static void read_retries(struct reading *reading, struct wh_queue_args *rules)
{
	int64_t limit;

	if (read_integer(reading, "x-delivery-limit", &limit) && limit >= 0)
		rules->delivery_limit = (uint64_t)limit;
	rules->retry_type = read_choice(reading, "x-delayed-retry-type", wh_retry_names,
					"\"unsupported delayed retry type");
	read_count(reading, "x-delayed-retry-min", 0, WH_TTL_MS_MAX, &rules->retry_min_ms);
	if (read_count(reading, "x-delayed-retry-max", 0, WH_TTL_MS_MAX, &rules->retry_max_ms) &&
	    rules->retry_max_ms < rules->retry_min_ms)
		invalid(reading, "x-delayed-retry-max", "\"less than x-delayed-retry-min\"");
}

/* These tune what this broker does not have. Their values are checked, and have no effect. */
static void check_hints(struct reading *reading)
{
	uint64_t count;

	read_choice(reading, "x-queue-mode", WORDS("default", "lazy"), "\"unsupported queue mode");
	read_choice(reading, "x-queue-leader-locator",
		    WORDS("client-local", "balanced", "random", "least-leaders"),
		    "invalid_queue_locator_arg");
	read_count(reading, "x-queue-version", 1, 2, &count);
	read_count(reading, "x-quorum-initial-group-size", 1, INT64_MAX, &count);
}

static void check_quorum(struct reading *reading, const struct wh_method *declare)
{
	const char *property = NULL;

	if (declare->auto_delete)
		property = "auto-delete";
	else if (declare->exclusive)
		property = "exclusive-owner";
	else if (!declare->durable)
		property = "non-durable";
	if (property != NULL)
		fail(reading, wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
					  "invalid property '%s' for " WH_QUEUE_FORMAT, property,
					  WH_NAME_ARGS(declare->queue, declare)));
}

bool wh_queue_takes_default_type(const struct wh_method *declare)
{
	return !has(declare, "x-queue-type") && declare->durable && !declare->exclusive &&
	       !declare->auto_delete;
}

bool wh_queue_arguments_read(const struct wh_method *declare, struct wh_queue_arguments *arguments,
			     struct wh_error *error)
{
	enum {
		CLASSIC,
		QUORUM,
		STREAM
	};
	struct reading reading = { declare, declare->queue, "queue", error };
	int type =
		read_choice(&reading, "x-queue-type",
			    WORDS([CLASSIC] = "classic", [QUORUM] = "quorum", [STREAM] = "stream"),
			    "\"unsupported queue type");

	*arguments = (struct wh_queue_arguments){
		.rules = WH_NO_RULES,
		.has_overflow = has(declare, "x-overflow"),
		.has_strategy = has(declare, "x-dead-letter-strategy"),
		.has_delivery_limit = has(declare, "x-delivery-limit"),
		.has_retry_type = has(declare, "x-delayed-retry-type"),
		.has_retry_min = has(declare, "x-delayed-retry-min"),
		.has_retry_max = has(declare, "x-delayed-retry-max"),
		.quorum = type == QUORUM,
		.default_prefetch = WH_UNLIMITED,
	};
	arguments->rules.name = wh_name_of(declare->queue);
	arguments->rules.is_quorum = type == QUORUM;
	if (type == STREAM)
		invalid(&reading, "x-queue-type",
			"this broker has no streams; use a classic or quorum queue");
	if (type == QUORUM)
		check_quorum(&reading, declare);
	read_rules(&reading, &arguments->rules);
	read_retries(&reading, &arguments->rules);
	read_count(&reading, "x-expires", 1, WH_TTL_MS_MAX, &arguments->expires_ms);
	read_count(&reading, "x-consumer-timeout", 1, INT64_MAX, &arguments->consumer_timeout_ms);
	check_hints(&reading);
	return !reading.failed;
}

bool wh_consumer_arguments_read(const struct wh_method *consume, struct wh_bytes queue,
				struct wh_consumer_arguments *arguments, struct wh_error *error)
{
	struct reading reading = { consume, queue, "queue", error };

	*arguments = (struct wh_consumer_arguments){ 0 };
	read_integer(&reading, "x-priority", &arguments->priority);
	read_count(&reading, "x-consumer-timeout", 1, INT64_MAX, &arguments->timeout_ms);
	return !reading.failed;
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

static void read_hashing(struct reading *reading, struct wh_exchange_args *rules)
{
	static const enum wh_property properties[] = { WH_PROPERTY_CORRELATION_ID,
						       WH_PROPERTY_MESSAGE_ID,
						       WH_PROPERTY_TIMESTAMP };
	int property = read_choice(reading, "hash-property",
				   WORDS("correlation_id", "message_id", "timestamp"),
				   "\"unsupported property");

	if (has(reading->method, "hash-property"))
		rules->hashed_property = properties[property];
	if (!read_name(reading, "hash-header", &rules->hashed_header))
		return;
	if (rules->hashed_property != WH_NO_PROPERTY)
		invalid(reading, "hash-header",
			"hash-header and hash-property are mutually exclusive");
	rules->hashed_property = WH_PROPERTY_HEADERS;
}

bool wh_exchange_arguments_read(const struct wh_method *declare, struct wh_exchange_args *rules,
				struct wh_error *error)
{
	struct reading reading = { declare, declare->exchange, "exchange", error };
	bool delays = wh_bytes_equal(declare->type, wh_text(WH_DELAYED_TYPE));
	int type = wh_word_index(delays ? wh_table_find(declare->arguments, "x-delayed-type").bytes
					: declare->type,
				 type_names);

	*rules = (struct wh_exchange_args){ .type = WH_MAX(type, 0), .delays = delays };
	if (delays && declare->exchange.size > WH_SHORTSTR_MAX - strlen(WH_HOLDER_PREFIX))
		fail(&reading,
		     wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
				 "the name of a delayed-message exchange may have %zu bytes",
				 WH_SHORTSTR_MAX - strlen(WH_HOLDER_PREFIX)));
	if (type < 0 && delays)
		fail(&reading, wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
					   "Invalid argument, 'x-delayed-type' must be an existing "
					   "exchange type"));
	if (type < 0)
		fail(&reading,
		     wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
				 "unknown exchange type '%.*s'", WH_BYTES_ARGS(declare->type)));
	rules->has_alternate = read_name(&reading, "alternate-exchange", &rules->alternate);
	if (type == WH_EXCHANGE_CONSISTENT_HASH)
		read_hashing(&reading, rules);
	return !reading.failed;
}

/* Each of them is looked for among the headers of every message. */
static bool check_matched_headers(struct wh_bytes arguments, struct wh_error *error)
{
	struct wh_reader reader = wh_reader_of(arguments);
	struct wh_table_entry entry;
	size_t count = 0;

	while (wh_table_next(&reader, &entry))
		count++;
	if (count > MATCHED_HEADERS_MAX)
		*error = wh_error_of(
			WH_PRECONDITION_FAILED, WH_NO_METHOD,
			"a binding of a headers exchange may have %d arguments, not %zu",
			MATCHED_HEADERS_MAX, count);
	return count <= MATCHED_HEADERS_MAX;
}

static bool check_match_mode(struct wh_value mode, struct wh_error *error)
{
	if (mode.kind == WH_VALUE_INVALID)
		return true;
	if (mode.kind != WH_VALUE_STRING)
		*error = wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
				     "Invalid x-match field type %s; expected longstr",
				     wh_value_type_name(mode));
	else if (wh_word_index(mode.bytes, WORDS("all", "any", "all-with-x", "any-with-x")) < 0)
		*error = wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
				     "Invalid x-match field value <<\"%.*s\">>; expected all, any, "
				     "all-with-x, or any-with-x",
				     WH_BYTES_ARGS(mode.bytes));
	else
		return true;
	return false;
}

bool wh_binding_arguments_read(const struct wh_method *bind, enum wh_exchange_type type,
			       uint32_t *weight, struct wh_error *error)
{
	uint64_t number = 0;

	*weight = 0;
	if (type == WH_EXCHANGE_HEADERS)
		return check_matched_headers(bind->arguments, error) &&
		       check_match_mode(wh_table_find(bind->arguments, "x-match"), error);
	if (type != WH_EXCHANGE_CONSISTENT_HASH)
		return true;
	if (wh_bytes_decimal(bind->routing_key, &number) == bind->routing_key.size && number >= 1 &&
	    number <= WEIGHT_MAX) {
		*weight = (uint32_t)number;
		return true;
	}
	*error = wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
			     "The binding key must be an integer from 1 to %d: '%.*s'", WEIGHT_MAX,
			     WH_BYTES_ARGS(bind->routing_key));
	return false;
}
