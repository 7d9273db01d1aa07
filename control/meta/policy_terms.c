/* What a policy may say, and how that combines with a queue's own arguments. */
#include <inttypes.h>

#include "control/meta/policy.h"

#define AT(member) offsetof(struct wh_policy_effect, member)

static const struct term {
	const char *key;
	enum {
		IGNORED,
		COUNT,
		NAME,
		LIMIT, /* a count, or none if it is negative */
		OVERFLOW,
		STRATEGY,
		RETRY
	} kind;
	size_t value_at, flag_at;
	int64_t lowest, highest;
} terms[] = {
	{ "message-ttl", COUNT, AT(queue.rules.ttl_ms), .highest = WH_TTL_MS_MAX },
	{ "max-length", COUNT, AT(queue.rules.length_max), .highest = INT64_MAX },
	{ "max-length-bytes", COUNT, AT(queue.rules.bytes_max), .highest = INT64_MAX },
	{ "expires", COUNT, AT(queue.expires_ms), .lowest = 1, .highest = WH_TTL_MS_MAX },
	{ "consumer-timeout", COUNT, AT(queue.consumer_timeout_ms), .lowest = 1,
	  .highest = INT64_MAX },
	{ "delivery-limit", LIMIT, AT(queue.rules.delivery_limit) },
	{ "delayed-retry-type", RETRY },
	{ "delayed-retry-min", COUNT, AT(queue.rules.retry_min_ms), .highest = WH_TTL_MS_MAX },
	{ "delayed-retry-max", COUNT, AT(queue.rules.retry_max_ms), .highest = WH_TTL_MS_MAX },
	{ "default-prefetch", COUNT, AT(queue.default_prefetch), .highest = UINT16_MAX },
	{ "overflow", OVERFLOW },
	{ "dead-letter-exchange", NAME, AT(queue.rules.dead_letter_exchange),
	  AT(queue.rules.dead_letters) },
	{ "dead-letter-routing-key", NAME, AT(queue.rules.dead_letter_key),
	  AT(queue.rules.has_dead_letter_key) },
	{ "dead-letter-strategy", STRATEGY },
	{ "alternate-exchange", NAME, AT(exchange.alternate), AT(exchange.has_alternate) },
	{ "max-in-memory-bytes" },
	{ "max-in-memory-length" },
	{ "queue-leader-locator" },
	{ "queue-master-locator" },
	{ "queue-mode" },
	{ "queue-version" },
	{ "target-group-size" },
};

/* The keys that an operator policy may have, and which value counts if the regular one has it too.
 */
static const struct operator_term {
	const char *key;
	enum {
		LOWER,
		HIGHER,
		OPERATORS
	} prevailing;
} operator_terms[] = {
	{ "delivery-limit", LOWER },      { "expires", LOWER },
	{ "max-in-memory-bytes", LOWER }, { "max-in-memory-length", LOWER },
	{ "max-length", LOWER },          { "max-length-bytes", LOWER },
	{ "message-ttl", LOWER },         { "overflow", OPERATORS },
	{ "queue-version", OPERATORS },   { "target-group-size", HIGHER },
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

unsigned wh_policy_targets_of(struct wh_bytes table, enum wh_policy_class policy_class)
{
	struct wh_reader words = wh_reader_of(wh_field_of(table, "passes_over", WH_VALUE_ARRAY));
	unsigned targets = wh_policy_targets(wh_field(table, "apply_to"));

	while (words.left.size > 0)
		targets &= ~wh_policy_targets(wh_read_value(&words).bytes);
	return policy_class == WH_OPERATOR_POLICY ? targets & WH_POLICY_QUEUES : targets;
}

static const struct operator_term *operator_term_of(struct wh_bytes key)
{
	for (size_t at = 0; at < WH_COUNT_OF(operator_terms); at++) {
		if (wh_bytes_equal(key, wh_text(operator_terms[at].key)))
			return &operator_terms[at];
	}
	return NULL;
}

static const struct term *term_of(struct wh_bytes key)
{
	for (size_t at = 0; at < WH_COUNT_OF(terms); at++) {
		if (wh_bytes_equal(key, wh_text(terms[at].key)))
			return &terms[at];
	}
	return NULL;
}

enum wh_policy_key wh_policy_key_of(struct wh_bytes key, enum wh_policy_class policy_class)
{
	const struct term *term = term_of(key);

	if (term == NULL || (policy_class == WH_OPERATOR_POLICY && operator_term_of(key) == NULL))
		return WH_POLICY_KEY_UNKNOWN;
	return term->kind == IGNORED ? WH_POLICY_KEY_IGNORED : WH_POLICY_KEY_HONOURED;
}

/* -1 unless it is one of the words. */
static int choice_of(struct wh_value value, const char *const *words)
{
	return value.kind == WH_VALUE_STRING ? wh_word_index(value.bytes, words) : -1;
}

static bool read_term(const struct term *term, struct wh_value value,
		      struct wh_policy_effect *effect)
{
	void *place = (char *)effect + term->value_at;

	switch (term->kind) {
	case COUNT:
		if (!wh_value_is_integer(value) || wh_value_integer(value) < term->lowest ||
		    wh_value_integer(value) > term->highest)
			return false;
		*(uint64_t *)place = (uint64_t)wh_value_integer(value);
		return true;
	case NAME:
		if (value.kind != WH_VALUE_STRING || value.bytes.size > WH_SHORTSTR_MAX)
			return false;
		*(struct wh_name *)place = wh_name_of(value.bytes);
		*((bool *)effect + term->flag_at) = true;
		return true;
	case OVERFLOW:
		effect->queue.rules.overflow = WH_MAX(choice_of(value, wh_overflow_names), 0);
		return choice_of(value, wh_overflow_names) >= 0;
	case STRATEGY:
		effect->queue.rules.at_least_once = choice_of(value, wh_strategy_names) > 0;
		return choice_of(value, wh_strategy_names) >= 0;
	case RETRY:
		effect->queue.rules.retry_type = WH_MAX(choice_of(value, wh_retry_names), 0);
		return choice_of(value, wh_retry_names) >= 0;
	case LIMIT:
		effect->queue.has_delivery_limit = true;
		if (wh_value_is_integer(value) && wh_value_integer(value) >= 0)
			*(uint64_t *)place = (uint64_t)wh_value_integer(value);
		return wh_value_is_integer(value);
	default:
		return true;
	}
}

static struct wh_error complaint_about(const struct term *term, struct wh_bytes key)
{
	static const char *const wanted[] = {
		[NAME] = "a string of at most 255 bytes",
		[LIMIT] = "an integer",
		[OVERFLOW] = "drop-head, reject-publish or reject-publish-dlx",
		[STRATEGY] = "at-most-once or at-least-once",
		[RETRY] = "disabled, all, failed or returned",
	};

	if (term == NULL)
		return wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
				   "'%.*s' is not a policy key that this broker has",
				   WH_BYTES_ARGS(key));
	if (term->kind == COUNT)
		return wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
				   "'%s' must be an integer from %" PRId64 " to %" PRId64,
				   term->key, term->lowest, term->highest);
	return wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD, "'%s' must be %s", term->key,
			   wanted[term->kind]);
}

bool wh_policy_read(struct wh_bytes definition, struct wh_policy_effect *effect,
		    struct wh_error *error)
{
	struct wh_reader reader = wh_reader_of(definition);
	struct wh_table_entry entry;
	bool is_valid = true;

	*effect = (struct wh_policy_effect){ .queue = { WH_NO_RULES,
							.default_prefetch = WH_UNLIMITED } };
	while (wh_table_next(&reader, &entry)) {
		const struct term *term = term_of(entry.name);

		if (term != NULL && read_term(term, entry.value, effect))
			continue;
		if (is_valid)
			*error = complaint_about(term, entry.name);
		is_valid = false;
	}
	return is_valid;
}

/* Where 0 stands for none. */
static uint64_t sooner(uint64_t own_ms, uint64_t other_ms)
{
	return own_ms != 0 && other_ms != 0 ? WH_MIN(own_ms, other_ms) : own_ms + other_ms;
}

void wh_policy_merge(struct wh_queue_arguments *own, const struct wh_queue_arguments *policy)
{
	struct wh_queue_args *rules = &own->rules;

	own->expires_ms = sooner(own->expires_ms, policy->expires_ms);
	own->consumer_timeout_ms = sooner(own->consumer_timeout_ms, policy->consumer_timeout_ms);
	rules->ttl_ms = WH_MIN(rules->ttl_ms, policy->rules.ttl_ms);
	rules->length_max = WH_MIN(rules->length_max, policy->rules.length_max);
	rules->bytes_max = WH_MIN(rules->bytes_max, policy->rules.bytes_max);
	rules->delivery_limit = WH_MIN(rules->delivery_limit, policy->rules.delivery_limit);
	own->has_delivery_limit |= policy->has_delivery_limit;
	own->default_prefetch = policy->default_prefetch;
	if (!own->has_retry_type)
		rules->retry_type = policy->rules.retry_type;
	if (!own->has_retry_min)
		rules->retry_min_ms = policy->rules.retry_min_ms;
	if (!own->has_retry_max)
		rules->retry_max_ms = policy->rules.retry_max_ms;
	if (!own->has_overflow)
		rules->overflow = policy->rules.overflow;
	if (!own->has_strategy)
		rules->at_least_once = policy->rules.at_least_once;
	if (!rules->dead_letters) {
		rules->dead_letters = policy->rules.dead_letters;
		rules->dead_letter_exchange = policy->rules.dead_letter_exchange;
	}
	if (!rules->has_dead_letter_key) {
		rules->has_dead_letter_key = policy->rules.has_dead_letter_key;
		rules->dead_letter_key = policy->rules.dead_letter_key;
	}
}

static bool regular_prevails(struct wh_bytes key, struct wh_value regular,
			     struct wh_value operators)
{
	const struct operator_term *term = operator_term_of(key);

	if (operators.kind == WH_VALUE_INVALID)
		return true;
	if (term == NULL || term->prevailing == OPERATORS || !wh_value_is_integer(regular) ||
	    !wh_value_is_integer(operators))
		return false;

	/* A negative limit is none, so it counts as the highest. */
	bool is_lower = (uint64_t)wh_value_integer(regular) < (uint64_t)wh_value_integer(operators);

	return is_lower == (term->prevailing == LOWER);
}

void wh_policy_combine(struct wh_writer *combined, struct wh_bytes regular,
		       struct wh_bytes operators)
{
	struct wh_table_entry entry;

	for (struct wh_reader reader = wh_reader_of(regular); wh_table_next(&reader, &entry);) {
		if (regular_prevails(entry.name, entry.value,
				     wh_table_find_bytes(operators, entry.name)))
			wh_write_bytes(combined, entry.whole);
	}
	for (struct wh_reader reader = wh_reader_of(operators); wh_table_next(&reader, &entry);) {
		if (!regular_prevails(entry.name, wh_table_find_bytes(regular, entry.name),
				      entry.value))
			wh_write_bytes(combined, entry.whole);
	}
}
