#include "control/mgmt/shovel/definition.h"

#include <stdio.h>

#include "control/meta/arguments.h"
#include "control/mgmt/shovel/rewrite.h"

#define PREFETCH_DEFAULT 1000
#define RECONNECT_DELAY_DEFAULT_S 5
#define RECONNECT_DELAY_MAX_S 86400

#define invalid(result, ...) (wh_result_fail(result, WH_INVALID, __VA_ARGS__), false)

static bool is_name(const json_t *value)
{
	return json_is_string(value) && json_string_length(value) <= WH_SHORTSTR_MAX;
}

static bool is_flag(const json_t *value)
{
	return json_is_boolean(value);
}

static bool is_count(const json_t *value)
{
	return json_is_integer(value) && json_integer_value(value) >= 0;
}

/* Erlang's encoders cannot tell an empty object from an empty list. */
static bool is_table(const json_t *value)
{
	return json_is_object(value) || (json_is_array(value) && json_array_size(value) == 0);
}

static bool is_uris(const json_t *value)
{
	return json_is_string(value) || json_array_size(value) > 0;
}

static bool is_protocol(const json_t *value)
{
	return wh_word_index(wh_json_bytes(value), WH_NAMES("amqp091", "local")) >= 0;
}

static bool is_ack_mode(const json_t *value)
{
	return wh_word_index(wh_json_bytes(value),
			     WH_NAMES("on-confirm", "on-publish", "no-ack")) >= 0;
}

static bool is_delete_after(const json_t *value)
{
	return is_count(value) || wh_json_is(value, "never") || wh_json_is(value, "queue-length");
}

static bool is_properties(const json_t *value)
{
	return is_table(value) && wh_rewrite_accepts(value);
}

/* clang-format off */
static const struct {
	const char *const *keys;
	bool (*accepts)(const json_t *value);
	const char *expected;
} kinds[] = {
	{ WH_NAMES("src-uri", "dest-uri"), is_uris, "a URI, or an array of them" },
	{ WH_NAMES("src-protocol", "dest-protocol"), is_protocol, "amqp091 or local" },
	{ WH_NAMES("src-queue", "src-exchange", "src-exchange-key", "src-consumer-name",
		   "dest-queue", "dest-exchange", "dest-exchange-key", "dest-offset-header"),
	  is_name, "a string of at most 255 bytes" },
	{ WH_NAMES("src-queue-args", "src-consumer-args", "dest-queue-args"),
	  is_table, "an object" },
	{ WH_NAMES("src-predeclared", "dest-predeclared", "dest-keep-routing-key",
		   "dest-add-forward-headers", "add-forward-headers", "dest-add-timestamp-header",
		   "add-timestamp-header", "transient", "drain-fully"),
	  is_flag, "true or false" },
	{ WH_NAMES("src-prefetch-count", "prefetch-count", "reconnect-delay"),
	  is_count, "an integer that is not negative" },
	{ WH_NAMES("src-delete-after", "delete-after"),
	  is_delete_after, "never, queue-length or a count" },
	{ WH_NAMES("ack-mode"), is_ack_mode, "on-confirm, on-publish or no-ack" },
	{ WH_NAMES("dest-publish-properties", "publish-properties"),
	  is_properties, "an object of AMQP properties other than headers, such as delivery_mode" },
};
/* clang-format on */

static bool check_key(const char *key, const json_t *value, struct wh_result *result)
{
	for (size_t at = 0; at < WH_COUNT_OF(kinds); at++) {
		if (wh_word_index(wh_text(key), kinds[at].keys) >= 0)
			return kinds[at].accepts(value) ||
			       invalid(result, "a shovel's '%s' must be %s", key,
				       kinds[at].expected);
	}
	return invalid(result, "a shovel has no '%.40s'", key);
}

static const json_t *get(const json_t *value, const char *side, const char *name)
{
	char key[WH_SHORTSTR_MAX];

	snprintf(key, sizeof(key), "%s-%s", side, name);
	return json_object_get(value, key);
}

/* Older releases of RabbitMQ wrote these keys without their side. */
static const json_t *get_either(const json_t *value, const char *side, const char *name)
{
	return get(value, side, name) ?: json_object_get(value, name);
}

static struct wh_bytes name_of(const json_t *value)
{
	return value != NULL ? wh_json_bytes(value) : (struct wh_bytes){ 0 };
}

static unsigned count_of(const json_t *value, unsigned absent, unsigned highest)
{
	return value != NULL ? (unsigned)WH_MIN(json_integer_value(value), (json_int_t)highest)
			     : absent;
}

static bool read_end(const json_t *value, const char *side, struct wh_shovel_end *end,
		     struct wh_result *result)
{
	struct wh_uri uri;

	*end = (struct wh_shovel_end){ get(value, side, "uri"),
				       get(value, side, "queue-args"),
				       name_of(get(value, side, "queue")),
				       name_of(get(value, side, "exchange")),
				       name_of(get(value, side, "exchange-key")),
				       json_is_true(get(value, side, "predeclared")) };
	if (end->uris == NULL)
		return invalid(result, "a shovel needs '%s-uri'", side);
	for (size_t at = 0; at < wh_shovel_uri_count(end->uris); at++) {
		const char *problem = wh_uri_parse(wh_shovel_uri(end->uris, at), &uri);

		if (problem != NULL)
			return invalid(result, "a shovel's '%s-uri' is refused: %s", side, problem);
	}
	if (end->queue.data != NULL && end->queue.size == 0)
		return invalid(result, "a shovel's '%s-queue' cannot be empty", side);
	return end->queue.data == NULL || end->exchange.data == NULL ||
	       invalid(result, "a shovel cannot have both '%s-queue' and '%s-exchange'", side,
		       side);
}

static int64_t delete_after_of(const json_t *value)
{
	if (json_is_integer(value))
		return json_integer_value(value);
	return wh_json_is(value, "queue-length") ? WH_SHOVEL_QUEUE_LENGTH : WH_SHOVEL_NEVER;
}

bool wh_shovel_read(const json_t *value, struct wh_shovel_definition *definition,
		    struct wh_result *result)
{
	const char *key;
	json_t *member;

	if (!json_is_object(value))
		return invalid(result, "a shovel's value must be an object");
	json_object_foreach((json_t *)value, key, member) {
		if (!check_key(key, member, result))
			return false;
	}
	*definition = (struct wh_shovel_definition){
		.consumer_args = get(value, "src", "consumer-args"),
		.properties = get_either(value, "dest", "publish-properties"),
		.consumer_tag = wh_json_bytes(get(value, "src", "consumer-name")),
		.offset_header = json_string_value(get(value, "dest", "offset-header")),
		.delete_after = delete_after_of(get_either(value, "src", "delete-after")),
		.prefetch = count_of(get_either(value, "src", "prefetch-count"), PREFETCH_DEFAULT,
				     UINT16_MAX)
				    ?: UINT16_MAX,
		.reconnect_delay_s = count_of(json_object_get(value, "reconnect-delay"),
					      RECONNECT_DELAY_DEFAULT_S, RECONNECT_DELAY_MAX_S),
		.adds_forward_headers =
			json_is_true(get_either(value, "dest", "add-forward-headers")),
		.adds_timestamp = json_is_true(get_either(value, "dest", "add-timestamp-header")),
		.keeps_routing_key = json_is_true(get(value, "dest", "keep-routing-key")),
		.is_transient = wh_json_get_bool(value, "transient"),
		.drains_fully = wh_json_get_bool(value, "drain-fully"),
	};
	if (!read_end(value, "src", &definition->source, result) ||
	    !read_end(value, "dest", &definition->destination, result))
		return false;
	if (definition->keeps_routing_key && definition->destination.queue.data == NULL)
		return invalid(result, "a shovel's 'dest-keep-routing-key' needs 'dest-queue'");
	return definition->source.queue.data != NULL || definition->source.exchange.data != NULL ||
	       invalid(result, "a shovel needs 'src-queue' or 'src-exchange'");
}

void wh_shovel_redact(json_t *value)
{
	for (const char *const *key = WH_NAMES("src-uri", "dest-uri"); *key != NULL; key++) {
		json_t *uris = json_object_get(value, *key);

		for (size_t at = 0; at < json_array_size(uris); at++)
			json_array_set_new(uris, at, wh_uri_redacted(wh_shovel_uri(uris, at)));
		if (json_is_string(uris))
			json_object_set_new(value, *key, wh_uri_redacted(wh_json_bytes(uris)));
	}
}
