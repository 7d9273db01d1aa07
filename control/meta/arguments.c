#include "control/meta/arguments.h"

#include "control/meta/argument_reader.h"

#define MATCHED_HEADERS_MAX 64
#define WEIGHT_MAX 1000000

const char *const wh_overflow_names[] = {
	[WH_DROP_HEAD] = "drop-head",
	[WH_REJECT_PUBLISH] = "reject-publish",
	[WH_REJECT_PUBLISH_DLX] = "reject-publish-dlx",
	NULL,
};

const char *const wh_strategy_names[] = { "at-most-once", "at-least-once", NULL };

static void read_shard_args(struct wh_arg_reader *reader, struct wh_queue_args *args)
{
	uint64_t priority_max = 0;

	wh_arg_count(reader, "x-message-ttl", 0, WH_TTL_MS_MAX, &args->ttl_ms);
	wh_arg_count(reader, "x-max-length", 0, INT64_MAX, &args->length_max);
	wh_arg_count(reader, "x-max-length-bytes", 0, INT64_MAX, &args->bytes_max);
	wh_arg_count(reader, "x-max-priority", 0, UINT8_MAX, &priority_max);
	args->priority_max = (uint8_t)priority_max;
	args->overflow = wh_arg_choice(reader, "x-overflow", wh_overflow_names, "invalid_overflow");
	args->single_active = wh_arg_flag(reader, "x-single-active-consumer");
	args->dead_letters =
		wh_arg_name(reader, "x-dead-letter-exchange", &args->dead_letter_exchange);
	args->has_dead_letter_key =
		wh_arg_name(reader, "x-dead-letter-routing-key", &args->dead_letter_key);
	args->at_least_once = wh_arg_choice(reader, "x-dead-letter-strategy", wh_strategy_names,
					    "invalid_dlx_strategy");
	if (args->has_dead_letter_key && !args->dead_letters)
		wh_arg_invalid(reader, "x-dead-letter-routing-key",
			       "routing_key_but_no_dlx_defined");
}

const char *const wh_retry_names[] = {
	[WH_RETRY_DISABLED] = "disabled",
	[WH_RETRY_FAILED] = "failed",
	[WH_RETRY_RETURNED] = "returned",
	[WH_RETRY_ALL] = "all",
	NULL,
};

/* As in RabbitMQ, a negative delivery limit means no limit. */
static void read_retries(struct wh_arg_reader *reader, struct wh_queue_args *args)
{
	int64_t limit;

	if (wh_arg_integer(reader, "x-delivery-limit", &limit) && limit >= 0)
		args->delivery_limit = (uint64_t)limit;
	args->retry_type = wh_arg_choice(reader, "x-delayed-retry-type", wh_retry_names,
					 "\"unsupported delayed retry type");
	wh_arg_count(reader, "x-delayed-retry-min", 0, WH_TTL_MS_MAX, &args->retry_min_ms);
	if (wh_arg_count(reader, "x-delayed-retry-max", 0, WH_TTL_MS_MAX, &args->retry_max_ms) &&
	    args->retry_max_ms < args->retry_min_ms)
		wh_arg_invalid(reader, "x-delayed-retry-max", "\"less than x-delayed-retry-min\"");
}

/* These arguments tune features that this broker lacks. They are validated and then ignored. */
static void check_hints(struct wh_arg_reader *reader)
{
	uint64_t count;

	wh_arg_choice(reader, "x-queue-mode", WH_WORDS("default", "lazy"),
		      "\"unsupported queue mode");
	wh_arg_choice(reader, "x-queue-leader-locator",
		      WH_WORDS("client-local", "balanced", "random", "least-leaders"),
		      "invalid_queue_locator_arg");
	wh_arg_count(reader, "x-queue-version", 1, 2, &count);
	wh_arg_count(reader, "x-quorum-initial-group-size", 1, INT64_MAX, &count);
}

static void check_lasting(struct wh_arg_reader *reader, const struct wh_method *declare)
{
	const char *property = NULL;

	if (declare->auto_delete)
		property = "auto-delete";
	else if (declare->exclusive)
		property = "exclusive-owner";
	else if (!declare->durable)
		property = "non-durable";
	if (property != NULL)
		wh_arg_fail(reader, "invalid property '%s' for " WH_QUEUE_FORMAT, property,
			    WH_NAME_ARGS(declare->queue, declare));
}

static void read_key_args(struct wh_arg_reader *reader, struct wh_meta_queue_args *arguments)
{
	struct wh_queue_args *args = &arguments->shard;

	arguments->has_deduplication = wh_has_arg(reader->method, "x-message-deduplication");
	args->deduplicates = wh_arg_flag(reader, "x-message-deduplication");
	wh_arg_count(reader, "x-cache-ttl", 1, WH_TTL_MS_MAX, &args->cache_ttl_ms);
	wh_arg_count(reader, "x-cache-size", 1, INT64_MAX, &args->cache_size);
	if (!wh_arg_name(reader, "x-message-group-header", &args->group_header))
		return;
	args->has_groups = wh_name_bytes(&args->group_header).size > 0;
	if (!args->has_groups)
		wh_arg_invalid(reader, "x-message-group-header", "\"the name is empty\"");
}

bool wh_meta_queue_takes_default_type(const struct wh_method *declare)
{
	return !wh_has_arg(declare, "x-queue-type") && declare->durable && !declare->exclusive &&
	       !declare->auto_delete;
}

enum {
	CLASSIC,
	QUORUM,
	STREAM
};

const char *const wh_queue_type_names[] = {
	[CLASSIC] = "classic",
	[QUORUM] = "quorum",
	[STREAM] = "stream",
	NULL,
};

/* Reads the arguments that every release has validated. */
static void read_queue_args(struct wh_arg_reader *reader, struct wh_meta_queue_args *arguments)
{
	const struct wh_method *declare = reader->method;
	int type = wh_arg_choice(reader, "x-queue-type", wh_queue_type_names,
				 "\"unsupported queue type");

	*arguments = (struct wh_meta_queue_args){
		.shard = WH_QUEUE_ARGS_DEFAULT,
		.has_overflow = wh_has_arg(declare, "x-overflow"),
		.has_strategy = wh_has_arg(declare, "x-dead-letter-strategy"),
		.has_delivery_limit = wh_has_arg(declare, "x-delivery-limit"),
		.has_retry_type = wh_has_arg(declare, "x-delayed-retry-type"),
		.has_retry_min = wh_has_arg(declare, "x-delayed-retry-min"),
		.has_retry_max = wh_has_arg(declare, "x-delayed-retry-max"),
		.quorum = type == QUORUM,
		.default_prefetch = WH_UNLIMITED,
	};
	arguments->shard.name = wh_name_of(declare->queue);
	arguments->shard.is_quorum = type == QUORUM;
	arguments->shard.is_stream = type == STREAM;
	if (type != CLASSIC)
		check_lasting(reader, declare);
	if (type == STREAM)
		wh_read_stream_args(reader, &arguments->shard);
	read_shard_args(reader, &arguments->shard);
	read_retries(reader, &arguments->shard);
	wh_arg_count(reader, "x-expires", 1, WH_TTL_MS_MAX, &arguments->expires_ms);
	wh_arg_count(reader, "x-consumer-timeout", 1, INT64_MAX, &arguments->consumer_timeout_ms);
	check_hints(reader);
}

bool wh_meta_queue_args_parse(const struct wh_method *declare, struct wh_meta_queue_args *arguments,
			      struct wh_error *error)
{
	struct wh_arg_reader reader = { declare, declare->queue, "queue", error };

	read_queue_args(&reader, arguments);
	read_key_args(&reader, arguments);
	return !reader.failed;
}

bool wh_meta_queue_args_parse_stored(const struct wh_method *declare,
				     struct wh_meta_queue_args *arguments)
{
	struct wh_error error;
	struct wh_arg_reader reader = { declare, declare->queue, "queue", &error };

	read_queue_args(&reader, arguments);

	bool is_valid = !reader.failed;

	read_key_args(&reader, arguments);
	return is_valid;
}

bool wh_meta_consumer_args_parse(const struct wh_method *consume, struct wh_bytes queue,
				 struct wh_meta_consumer_args *arguments, struct wh_error *error)
{
	struct wh_arg_reader reader = { consume, queue, "queue", error };

	*arguments = (struct wh_meta_consumer_args){ .filter = wh_text("") };
	wh_arg_integer(&reader, "x-priority", &arguments->priority);
	wh_arg_count(&reader, "x-consumer-timeout", 1, INT64_MAX, &arguments->timeout_ms);
	return !reader.failed;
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

static void read_hashing(struct wh_arg_reader *reader, struct wh_exchange_args *args)
{
	static const enum wh_property properties[] = { WH_PROPERTY_CORRELATION_ID,
						       WH_PROPERTY_MESSAGE_ID,
						       WH_PROPERTY_TIMESTAMP };
	int property = wh_arg_choice(reader, "hash-property",
				     WH_WORDS("correlation_id", "message_id", "timestamp"),
				     "\"unsupported property");

	if (wh_has_arg(reader->method, "hash-property"))
		args->hashed_property = properties[property];
	if (!wh_arg_name(reader, "hash-header", &args->hashed_header))
		return;
	if (args->hashed_property != WH_NO_PROPERTY)
		wh_arg_invalid(reader, "hash-header",
			       "hash-header and hash-property are mutually exclusive");
	args->hashed_property = WH_PROPERTY_HEADERS;
}

bool wh_exchange_args_parse(const struct wh_method *declare, struct wh_exchange_args *args,
			    struct wh_error *error)
{
	struct wh_arg_reader reader = { declare, declare->exchange, "exchange", error };
	bool delays = wh_bytes_equal(declare->type, wh_text(WH_DELAYED_TYPE));
	int type = wh_word_index(delays ? wh_table_find(declare->arguments, "x-delayed-type").bytes
					: declare->type,
				 type_names);

	*args = (struct wh_exchange_args){ .type = WH_MAX(type, 0), .delays = delays };
	if (delays && declare->exchange.size > WH_SHORTSTR_MAX - strlen(WH_DELAY_QUEUE_PREFIX))
		wh_arg_fail(&reader, "the name of a delayed-message exchange may have %zu bytes",
			    WH_SHORTSTR_MAX - strlen(WH_DELAY_QUEUE_PREFIX));
	if (type < 0 && delays)
		wh_arg_fail(&reader,
			    "Invalid argument, 'x-delayed-type' must be an existing exchange type");
	if (type < 0)
		wh_arg_fail(&reader, "unknown exchange type '%.*s'", WH_BYTES_ARGS(declare->type));
	args->has_alternate = wh_arg_name(&reader, "alternate-exchange", &args->alternate);
	if (type == WH_EXCHANGE_CONSISTENT_HASH)
		read_hashing(&reader, args);
	return !reader.failed;
}

/* The arguments are limited, since routing looks for each one in the headers of every message. */
static void check_headers_binding(struct wh_arg_reader *reader)
{
	struct wh_reader entries = wh_reader_of(reader->method->arguments);
	struct wh_value mode = wh_table_find(reader->method->arguments, "x-match");
	struct wh_table_entry entry;
	size_t count = 0;

	while (wh_table_next(&entries, &entry))
		count++;
	if (count > MATCHED_HEADERS_MAX)
		wh_arg_fail(reader,
			    "a binding of a headers exchange may have %d arguments, not %zu",
			    MATCHED_HEADERS_MAX, count);
	if (mode.kind == WH_VALUE_INVALID)
		return;
	if (mode.kind != WH_VALUE_STRING)
		wh_arg_fail(reader, "Invalid x-match field type %s; expected longstr",
			    wh_value_type_name(mode));
	else if (wh_word_index(mode.bytes, WH_WORDS("all", "any", "all-with-x", "any-with-x")) < 0)
		wh_arg_fail(reader,
			    "Invalid x-match field value <<\"%.*s\">>; expected all, any, "
			    "all-with-x, or any-with-x",
			    WH_BYTES_ARGS(mode.bytes));
}

bool wh_binding_args_parse(const struct wh_method *bind, enum wh_exchange_type type,
			   uint32_t *weight, struct wh_error *error)
{
	struct wh_arg_reader reader = { bind, .error = error };
	struct wh_bytes key = bind->routing_key;
	uint64_t number = 0;

	if (type == WH_EXCHANGE_HEADERS)
		check_headers_binding(&reader);
	if (type == WH_EXCHANGE_CONSISTENT_HASH &&
	    (wh_bytes_decimal(key, &number) != key.size || number < 1 || number > WEIGHT_MAX))
		wh_arg_fail(&reader, "The binding key must be an integer from 1 to %d: '%.*s'",
			    WEIGHT_MAX, WH_BYTES_ARGS(key));
	*weight = (uint32_t)number;
	return !reader.failed;
}
