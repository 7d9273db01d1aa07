/* The keys of a policy's definition, and how they combine with a queue's own arguments. */
#include <inttypes.h>

#include "control/meta/policy.h"

#define AT(member) offsetof(struct wh_policy_args, member)

static const struct spec {
	const char *key;
	/* Which value applies if both a regular and an operator policy have the key. */
	enum {
		REGULAR_ONLY, /* an operator policy cannot have it */
		LOWER,
		HIGHER,
		OPERATOR
	} winner;
	enum {
		IGNORED,
		COUNT,
		NAME,
		LIMIT, /* a count, or no limit if it is negative */
		OVERFLOW,
		STRATEGY,
		RETRY,
		AGE,
		HEADER, /* a name that is not empty */
		FLAG
	} kind;
	size_t value_at, flag_at;
	int64_t min, max;
} specs[] = {
	{ "message-ttl", LOWER, COUNT, AT(queue.shard.ttl_ms), .max = WH_TTL_MS_MAX },
	{ "max-length", LOWER, COUNT, AT(queue.shard.length_max), .max = INT64_MAX },
	{ "max-length-bytes", LOWER, COUNT, AT(queue.shard.bytes_max), .max = INT64_MAX },
	{ "expires", LOWER, COUNT, AT(queue.expires_ms), .min = 1, .max = WH_TTL_MS_MAX },
	{ "consumer-timeout", REGULAR_ONLY, COUNT, AT(queue.consumer_timeout_ms), .min = 1,
	  .max = INT64_MAX },
	{ "delivery-limit", LOWER, LIMIT, AT(queue.shard.delivery_limit) },
	{ "delayed-retry-type", REGULAR_ONLY, RETRY },
	{ "delayed-retry-min", REGULAR_ONLY, COUNT, AT(queue.shard.retry_min_ms),
	  .max = WH_TTL_MS_MAX },
	{ "delayed-retry-max", REGULAR_ONLY, COUNT, AT(queue.shard.retry_max_ms),
	  .max = WH_TTL_MS_MAX },
	{ "default-prefetch", REGULAR_ONLY, COUNT, AT(queue.default_prefetch), .max = UINT16_MAX },
	{ "overflow", OPERATOR, OVERFLOW },
	{ "dead-letter-exchange", REGULAR_ONLY, NAME, AT(queue.shard.dead_letter_exchange),
	  AT(queue.shard.dead_letters) },
	{ "dead-letter-routing-key", REGULAR_ONLY, NAME, AT(queue.shard.dead_letter_key),
	  AT(queue.shard.has_dead_letter_key) },
	{ "dead-letter-strategy", REGULAR_ONLY, STRATEGY },
	{ "alternate-exchange", REGULAR_ONLY, NAME, AT(exchange.alternate),
	  AT(exchange.has_alternate) },
	{ "max-age", REGULAR_ONLY, AGE, AT(queue.shard.age_max_ms) },
	{ "stream-max-segment-size-bytes", REGULAR_ONLY, COUNT, AT(queue.shard.segment_bytes),
	  .max = WH_SEGMENT_BYTES_LIMIT },
	{ "message-group-header", REGULAR_ONLY, HEADER, AT(queue.shard.group_header),
	  AT(queue.shard.has_groups) },
	{ "message-deduplication", REGULAR_ONLY, FLAG, AT(queue.shard.deduplicates) },
	{ "cache-ttl", LOWER, COUNT, AT(queue.shard.cache_ttl_ms), .min = 1, .max = WH_TTL_MS_MAX },
	{ "cache-size", LOWER, COUNT, AT(queue.shard.cache_size), .min = 1, .max = INT64_MAX },
	{ "initial-cluster-size" },
	{ "stream-filter-size-bytes" },
	{ "max-in-memory-bytes", LOWER },
	{ "max-in-memory-length", LOWER },
	{ "queue-leader-locator" },
	{ "queue-master-locator" },
	{ "queue-mode" },
	{ "queue-version", OPERATOR },
	{ "target-group-size", HIGHER },
};

unsigned wh_policy_targets(struct wh_bytes apply_to)
{
	static const struct {
		const char *word;
		unsigned targets;
	} words[] = {
		{ "", WH_POLICY_QUEUES | WH_POLICY_EXCHANGE },
		{ "all", WH_POLICY_QUEUES | WH_POLICY_EXCHANGE },
		{ "queues", WH_POLICY_QUEUES },
		{ "exchanges", WH_POLICY_EXCHANGE },
		{ "classic_queues", WH_POLICY_CLASSIC },
		{ "quorum_queues", WH_POLICY_QUORUM },
		{ "streams", WH_POLICY_STREAM },
	};

	for (size_t at = 0; at < WH_COUNT_OF(words); at++) {
		if (wh_bytes_equal(apply_to, wh_text(words[at].word)))
			return words[at].targets;
	}
	return 0;
}

/* As in RabbitMQ, a policy that is plainly for queues passes over streams, and the other way round.
 * Otherwise its max-length-bytes would become a stream's retention, or it would hide a policy that
 * was meant for the stream. */
static unsigned types_excluded_by(struct wh_bytes definition)
{
	static const char *const of_streams[] = { "max-age", "stream-max-segment-size-bytes",
						  "initial-cluster-size", NULL };
	static const char *const of_queues[] = { "message-ttl",
						 "max-length",
						 "expires",
						 "delivery-limit",
						 "delayed-retry-type",
						 "delayed-retry-min",
						 "delayed-retry-max",
						 "overflow",
						 "dead-letter-exchange",
						 "dead-letter-routing-key",
						 "dead-letter-strategy",
						 "message-group-header",
						 "max-in-memory-bytes",
						 "max-in-memory-length",
						 "queue-master-locator",
						 "queue-mode",
						 "target-group-size",
						 NULL };
	struct wh_table_entry entry;
	unsigned excluded = 0;

	for (struct wh_reader reader = wh_reader_of(definition); wh_table_next(&reader, &entry);) {
		if (wh_word_index(entry.name, of_streams) >= 0)
			excluded |= WH_POLICY_CLASSIC | WH_POLICY_QUORUM;
		if (wh_word_index(entry.name, of_queues) >= 0)
			excluded |= WH_POLICY_STREAM;
	}
	return excluded;
}

unsigned wh_policy_targets_of(struct wh_bytes table, enum wh_policy_class policy_class)
{
	struct wh_reader words = wh_reader_of(wh_field_of(table, "passes_over", WH_VALUE_ARRAY));
	unsigned targets = wh_policy_targets(wh_field(table, "apply_to")) &
			   ~types_excluded_by(wh_field_of(table, "definition", WH_VALUE_TABLE));

	while (words.left.size > 0)
		targets &= ~wh_policy_targets(wh_read_value(&words).bytes);
	return policy_class == WH_OPERATOR_POLICY ? targets & WH_POLICY_QUEUES : targets;
}

static const struct spec *spec_of(struct wh_bytes key)
{
	for (size_t at = 0; at < WH_COUNT_OF(specs); at++) {
		if (wh_bytes_equal(key, wh_text(specs[at].key)))
			return &specs[at];
	}
	return NULL;
}

enum wh_policy_key wh_policy_key_of(struct wh_bytes key, enum wh_policy_class policy_class)
{
	const struct spec *spec = spec_of(key);

	if (spec == NULL || (policy_class == WH_OPERATOR_POLICY && spec->winner == REGULAR_ONLY))
		return WH_POLICY_KEY_UNKNOWN;
	return spec->kind == IGNORED ? WH_POLICY_KEY_IGNORED : WH_POLICY_KEY_HONOURED;
}

/* Returns the value's index in `words`, or -1. */
static int choice_of(struct wh_value value, const char *const *words)
{
	return value.kind == WH_VALUE_STRING ? wh_word_index(value.bytes, words) : -1;
}

static bool read_key(const struct spec *spec, struct wh_value value, struct wh_policy_args *args)
{
	void *field = (char *)args + spec->value_at;

	switch (spec->kind) {
	case COUNT:
		if (!wh_value_is_integer(value) || wh_value_integer(value) < spec->min ||
		    wh_value_integer(value) > spec->max)
			return false;
		*(uint64_t *)field = (uint64_t)wh_value_integer(value);
		return true;
	case AGE:
		return value.kind == WH_VALUE_STRING && wh_stream_age_parse(value.bytes, field);
	case FLAG:
		*(bool *)field = wh_value_is_true(value);
		return value.kind == WH_VALUE_BOOLEAN;
	case NAME:
	case HEADER:
		if (value.kind != WH_VALUE_STRING || value.bytes.size > WH_SHORTSTR_MAX ||
		    (spec->kind == HEADER && value.bytes.size == 0))
			return false;
		*(struct wh_name *)field = wh_name_of(value.bytes);
		*((bool *)args + spec->flag_at) = true;
		return true;
	case OVERFLOW:
		args->queue.shard.overflow = WH_MAX(choice_of(value, wh_overflow_names), 0);
		return choice_of(value, wh_overflow_names) >= 0;
	case STRATEGY:
		args->queue.shard.at_least_once = choice_of(value, wh_strategy_names) > 0;
		return choice_of(value, wh_strategy_names) >= 0;
	case RETRY:
		args->queue.shard.retry_type = WH_MAX(choice_of(value, wh_retry_names), 0);
		return choice_of(value, wh_retry_names) >= 0;
	case LIMIT:
		args->queue.has_delivery_limit = true;
		if (wh_value_is_integer(value) && wh_value_integer(value) >= 0)
			*(uint64_t *)field = (uint64_t)wh_value_integer(value);
		return wh_value_is_integer(value);
	default:
		return true;
	}
}

static struct wh_error error_for(const struct spec *spec, struct wh_bytes key)
{
	static const char *const expected[] = {
		[NAME] = "a string of at most 255 bytes",
		[HEADER] = "a string of 1 to 255 bytes",
		[FLAG] = "true or false",
		[AGE] = WH_STREAM_AGE_FORMS,
		[LIMIT] = "an integer",
		[OVERFLOW] = "drop-head, reject-publish or reject-publish-dlx",
		[STRATEGY] = "at-most-once or at-least-once",
		[RETRY] = "disabled, all, failed or returned",
	};

	if (spec == NULL)
		return WH_PRECONDITION_ERROR("'%.*s' is not a policy key that this broker has",
					     WH_BYTES_ARGS(key));
	if (spec->kind == COUNT)
		return WH_PRECONDITION_ERROR("'%s' must be an integer from %" PRId64 " to %" PRId64,
					     spec->key, spec->min, spec->max);
	return WH_PRECONDITION_ERROR("'%s' must be %s", spec->key, expected[spec->kind]);
}

bool wh_policy_parse(struct wh_bytes definition, struct wh_policy_args *args,
		     struct wh_error *error)
{
	struct wh_reader reader = wh_reader_of(definition);
	struct wh_table_entry entry;
	bool is_valid = true;

	*args = (struct wh_policy_args){ .queue = { WH_QUEUE_ARGS_DEFAULT,
						    .default_prefetch = WH_UNLIMITED } };
	while (wh_table_next(&reader, &entry)) {
		const struct spec *spec = spec_of(entry.name);

		if (spec != NULL && read_key(spec, entry.value, args))
			continue;
		if (is_valid)
			*error = error_for(spec, entry.name);
		is_valid = false;
	}
	return is_valid;
}

/* A timeout of 0 means no timeout. */
static uint64_t min_timeout(uint64_t own_ms, uint64_t other_ms)
{
	return own_ms != 0 && other_ms != 0 ? WH_MIN(own_ms, other_ms) : own_ms + other_ms;
}

void wh_policy_merge(struct wh_meta_queue_args *own, const struct wh_meta_queue_args *policy)
{
	struct wh_queue_args *args = &own->shard;

	own->expires_ms = min_timeout(own->expires_ms, policy->expires_ms);
	own->consumer_timeout_ms =
		min_timeout(own->consumer_timeout_ms, policy->consumer_timeout_ms);
	args->ttl_ms = WH_MIN(args->ttl_ms, policy->shard.ttl_ms);
	args->length_max = WH_MIN(args->length_max, policy->shard.length_max);
	args->bytes_max = WH_MIN(args->bytes_max, policy->shard.bytes_max);
	args->delivery_limit = WH_MIN(args->delivery_limit, policy->shard.delivery_limit);
	args->age_max_ms = WH_MIN(args->age_max_ms, policy->shard.age_max_ms);
	args->segment_bytes = WH_MIN(args->segment_bytes, policy->shard.segment_bytes);
	args->cache_ttl_ms = WH_MIN(args->cache_ttl_ms, policy->shard.cache_ttl_ms);
	args->cache_size = WH_MIN(args->cache_size, policy->shard.cache_size);
	if (!own->has_deduplication)
		args->deduplicates = policy->shard.deduplicates;
	if (!args->has_groups) {
		args->has_groups = policy->shard.has_groups;
		args->group_header = policy->shard.group_header;
	}
	own->has_delivery_limit |= policy->has_delivery_limit;
	own->default_prefetch = policy->default_prefetch;
	if (!own->has_retry_type)
		args->retry_type = policy->shard.retry_type;
	if (!own->has_retry_min)
		args->retry_min_ms = policy->shard.retry_min_ms;
	if (!own->has_retry_max)
		args->retry_max_ms = policy->shard.retry_max_ms;
	if (!own->has_overflow)
		args->overflow = policy->shard.overflow;
	if (!own->has_strategy)
		args->at_least_once = policy->shard.at_least_once;
	if (!args->dead_letters) {
		args->dead_letters = policy->shard.dead_letters;
		args->dead_letter_exchange = policy->shard.dead_letter_exchange;
	}
	if (!args->has_dead_letter_key) {
		args->has_dead_letter_key = policy->shard.has_dead_letter_key;
		args->dead_letter_key = policy->shard.dead_letter_key;
	}
}

static bool regular_wins(struct wh_bytes key, struct wh_value regular, struct wh_value override)
{
	const struct spec *spec = spec_of(key);

	if (override.kind == WH_VALUE_INVALID)
		return true;
	if (spec == NULL || (spec->winner != LOWER && spec->winner != HIGHER) ||
	    !wh_value_is_integer(regular) || !wh_value_is_integer(override))
		return false;

	/* A negative value means no limit, so the unsigned comparison ranks it highest. */
	bool is_lower = (uint64_t)wh_value_integer(regular) < (uint64_t)wh_value_integer(override);

	return is_lower == (spec->winner == LOWER);
}

void wh_policy_combine(struct wh_writer *combined, struct wh_bytes regular,
		       struct wh_bytes override)
{
	struct wh_table_entry entry;

	for (struct wh_reader reader = wh_reader_of(regular); wh_table_next(&reader, &entry);) {
		if (regular_wins(entry.name, entry.value,
				 wh_table_find_bytes(override, entry.name)))
			wh_write_bytes(combined, entry.whole);
	}
	for (struct wh_reader reader = wh_reader_of(override); wh_table_next(&reader, &entry);) {
		if (!regular_wins(entry.name, wh_table_find_bytes(regular, entry.name),
				  entry.value))
			wh_write_bytes(combined, entry.whole);
	}
}
