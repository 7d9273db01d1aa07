/* Checks a redeclaration against the existing queue or exchange. Unknown arguments are ignored. */
#include <inttypes.h>
#include <stdio.h>

#include "control/meta/arguments.h"
#include "dataplane/amqp/table.h"

#define VALUE_BYTES 300

static struct wh_error inequivalence_error(const struct wh_method *declare, const char *field,
					   const char *received, const char *current)
{
	bool is_queue = declare->id != WH_EXCHANGE_DECLARE;
	struct wh_bytes name = is_queue ? declare->queue : declare->exchange;

	return WH_PRECONDITION_ERROR(
		"inequivalent arg '%s' for %s '%.*s' in vhost '%.*s': received %s but "
		"current is %s",
		field, is_queue ? "queue" : "exchange", WH_NAME_ARGS(name, declare), received,
		current);
}

bool wh_field_matches(const struct wh_method *declare, const char *field, const char *received,
		      const char *current, struct wh_error *error)
{
	char quoted[2][VALUE_BYTES];

	if (strcmp(received, current) == 0)
		return true;
	snprintf(quoted[0], VALUE_BYTES, "'%s'", received);
	snprintf(quoted[1], VALUE_BYTES, "'%s'", current);
	*error = inequivalence_error(declare, field, quoted[0], quoted[1]);
	return false;
}

/* Formats a value for an error text. Its type is included if the other side has no value. */
static const char *describe(struct wh_value value, struct wh_value other,
			    char text[2 * VALUE_BYTES])
{
	char plain[VALUE_BYTES];

	if (value.kind == WH_VALUE_INVALID)
		return "none";
	if (value.kind == WH_VALUE_BOOLEAN)
		snprintf(plain, sizeof(plain), "%s", wh_value_is_true(value) ? "true" : "false");
	else if (wh_value_is_integer(value))
		snprintf(plain, sizeof(plain), "%" PRId64, wh_value_integer(value));
	else
		snprintf(plain, sizeof(plain), "%.*s", WH_BYTES_ARGS(value.bytes));
	if (other.kind == WH_VALUE_INVALID)
		snprintf(text, 2 * VALUE_BYTES, "the value '%s' of type '%s'", plain,
			 wh_value_type_name(value));
	else
		snprintf(text, 2 * VALUE_BYTES, "'%s'", plain);
	return text;
}

static struct wh_value value_of(struct wh_bytes table, const char *key)
{
	struct wh_value value = wh_table_find(table, key);

	if (value.kind == WH_VALUE_INVALID && strcmp(key, "x-queue-type") == 0)
		return (struct wh_value){ WH_VALUE_STRING, wh_text("classic") };
	return value;
}

static bool keys_match(const struct wh_method *declare, const char *const *keys,
		       struct wh_bytes table, struct wh_error *error)
{
	for (; *keys != NULL; keys++) {
		struct wh_value received = value_of(declare->arguments, *keys),
				current = value_of(table, *keys);
		char texts[2][2 * VALUE_BYTES];

		if (!wh_value_equal(received, current)) {
			*error = inequivalence_error(declare, *keys,
						     describe(received, current, texts[0]),
						     describe(current, received, texts[1]));
			return false;
		}
	}
	return true;
}

bool wh_meta_queue_args_match(const struct wh_method *declare, struct wh_bytes current,
			      struct wh_error *error)
{
	static const char *const keys[] = {
		"x-expires",
		"x-message-ttl",
		"x-dead-letter-exchange",
		"x-dead-letter-routing-key",
		"x-dead-letter-strategy",
		"x-max-length",
		"x-max-length-bytes",
		"x-max-priority",
		"x-overflow",
		"x-queue-mode",
		"x-queue-version",
		"x-single-active-consumer",
		"x-queue-type",
		"x-quorum-initial-group-size",
		"x-queue-leader-locator",
		"x-delivery-limit",
		"x-delayed-retry-type",
		"x-delayed-retry-min",
		"x-delayed-retry-max",
		"x-message-group-header",
		"x-message-deduplication",
		"x-cache-ttl",
		"x-cache-size",
		NULL,
	};
	static const char *const of_streams[] = { "x-max-age", "x-stream-max-segment-size-bytes",
						  NULL };

	return keys_match(declare, keys, current, error) &&
	       (!wh_bytes_equal(value_of(current, "x-queue-type").bytes, wh_text("stream")) ||
		keys_match(declare, of_streams, current, error));
}

bool wh_exchange_args_match(const struct wh_method *declare, struct wh_bytes current,
			    struct wh_error *error)
{
	static const char *const keys[] = { "alternate-exchange", "x-delayed-type", NULL };

	return keys_match(declare, keys, current, error);
}
