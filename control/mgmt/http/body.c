#include "control/mgmt/http/body.h"

/* RabbitMQ's default frame size. */
#define TABLE_BYTES_MAX (128 * WH_KIB)

static const json_t *member(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return json_is_null(value) ? NULL : value;
}

static bool fail_type(struct wh_http_request *request, const char *key, const char *wanted)
{
	return wh_http_bad_request(request, "'%s' must be %s", key, wanted);
}

bool wh_http_require(struct wh_http_request *request, const char *const *keys)
{
	struct wh_buffer missing = { 0 };

	for (; *keys != NULL; keys++) {
		if (member(request->document, *keys) == NULL)
			wh_buffer_format(&missing, "{key_missing,%s},", *keys);
	}

	bool complete = missing.size == 0 && !missing.failed;

	wh_jsonw_finish(&missing);
	if (!complete)
		wh_http_bad_request(request, "[%.*s]", WH_BYTES_ARGS(wh_buffer_bytes(&missing)));
	wh_buffer_free(&missing);
	return complete;
}

bool wh_http_read_text(struct wh_http_request *request, const char *key, struct wh_bytes *text)
{
	const json_t *value = member(request->document, key);

	if (json_is_string(value))
		*text = wh_json_bytes(value);
	return value == NULL || json_is_string(value) || fail_type(request, key, "a string");
}

bool wh_http_read_boolean(struct wh_http_request *request, const char *key, bool *value)
{
	const json_t *given = member(request->document, key);

	if (json_is_true(given) || wh_json_is(given, "true"))
		*value = true;
	else if (json_is_false(given) || wh_json_is(given, "false"))
		*value = false;
	else if (given != NULL)
		return fail_type(request, key, "true or false");
	return true;
}

bool wh_http_read_count(struct wh_http_request *request, const json_t *object, const char *key,
			uint64_t *count)
{
	const json_t *given = member(object, key);

	if (json_is_integer(given) && json_integer_value(given) >= 0)
		*count = (uint64_t)json_integer_value(given);
	else if (given != NULL && !wh_http_parse_number(wh_json_bytes(given), count))
		return fail_type(request, key, "a whole number that is not negative");
	return true;
}

bool wh_http_read_table(struct wh_http_request *request, const json_t *object, const char *key,
			struct wh_buffer *table)
{
	const json_t *given = member(object, key);

	/* Erlang and PHP both write an empty table as []. */
	if (given == NULL || (json_is_array(given) && json_array_size(given) == 0))
		return true;
	if (!json_is_object(given))
		return fail_type(request, key, "an object");
	if (!wh_buffer_reserve(table, TABLE_BYTES_MAX))
		return wh_http_unavailable(request);

	struct wh_writer writer = wh_writer_of(table->data, TABLE_BYTES_MAX);

	wh_json_to_table(&writer, given);
	table->size = wh_written(&writer).size;
	if (!writer.failed)
		return true;
	wh_buffer_free(table);
	return wh_http_bad_request(
		request,
		"'%s' is larger than %zu bytes, is nested too deeply, or has a key of "
		"more than %d bytes",
		key, TABLE_BYTES_MAX, WH_SHORTSTR_MAX);
}

bool wh_http_check_short(struct wh_http_request *request, struct wh_bytes name)
{
	return name.size <= WH_SHORTSTR_MAX ||
	       wh_http_bad_request(request,
				   "a name, a key or a property has %zu bytes, and may have %d",
				   name.size, WH_SHORTSTR_MAX);
}
