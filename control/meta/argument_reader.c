#include "control/meta/argument_reader.h"

#include <inttypes.h>
#include <stdio.h>

#define DESCRIPTION_BYTES 320

void wh_arg_fail(struct wh_arg_reader *reader, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	if (!reader->failed)
		*reader->error =
			wh_error_of_list(WH_PRECONDITION_FAILED, WH_NO_METHOD, format, values);
	va_end(values);
	reader->failed = true;
}

void wh_arg_invalid(struct wh_arg_reader *reader, const char *key, const char *format, ...)
{
	char reason[DESCRIPTION_BYTES];
	va_list values;

	va_start(values, format);
	vsnprintf(reason, sizeof(reason), format, values);
	va_end(values);
	wh_arg_fail(reader, "invalid arg '%s' for %s '%.*s' in vhost '%.*s': %s", key, reader->kind,
		    WH_NAME_ARGS(reader->name, reader->method), reason);
}

bool wh_has_arg(const struct wh_method *method, const char *key)
{
	return wh_table_find(method->arguments, key).kind != WH_VALUE_INVALID;
}

bool wh_arg_integer(struct wh_arg_reader *reader, const char *key, int64_t *number)
{
	struct wh_value value = wh_table_find(reader->method->arguments, key);

	if (wh_value_is_integer(value)) {
		*number = wh_value_integer(value);
		return true;
	}
	if (value.kind != WH_VALUE_INVALID)
		wh_arg_invalid(reader, key, "\"expected integer, got %s\"",
			       wh_value_type_name(value));
	return false;
}

bool wh_arg_count(struct wh_arg_reader *reader, const char *key, int64_t min, int64_t max,
		  uint64_t *count)
{
	int64_t number;

	if (!wh_arg_integer(reader, key, &number))
		return false;
	if (number >= min && number <= max) {
		*count = (uint64_t)number;
		return true;
	}
	if (number > max)
		wh_arg_invalid(reader, key, "{%s,%" PRId64 "}",
			       max == WH_TTL_MS_MAX ? "value_too_large" : "max_value_exceeded",
			       number);
	else
		wh_arg_invalid(reader, key, "{value_%s,%" PRId64 "}",
			       number < 0 ? "negative" : "zero", number);
	return false;
}

bool wh_arg_of_kind(struct wh_arg_reader *reader, const char *key, enum wh_value_kind kind,
		    struct wh_value *value)
{
	*value = wh_table_find(reader->method->arguments, key);
	if (value->kind != kind && value->kind != WH_VALUE_INVALID)
		wh_arg_invalid(reader, key, "{unacceptable_type,%s}", wh_value_type_name(*value));
	return value->kind == kind;
}

bool wh_arg_name(struct wh_arg_reader *reader, const char *key, struct wh_name *name)
{
	struct wh_value value = wh_table_find(reader->method->arguments, key);

	if (value.kind == WH_VALUE_STRING && value.bytes.size <= WH_SHORTSTR_MAX) {
		*name = wh_name_of(value.bytes);
		return true;
	}
	if (value.kind == WH_VALUE_STRING)
		wh_arg_invalid(reader, key, "\"longer than any name\"");
	else if (value.kind != WH_VALUE_INVALID)
		wh_arg_fail(reader, "invalid type '%s' for arg '%s' in %s '%.*s' in vhost '%.*s'",
			    wh_value_type_name(value), key, reader->kind,
			    WH_NAME_ARGS(reader->name, reader->method));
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

int wh_arg_choice(struct wh_arg_reader *reader, const char *key, const char *const *words,
		  const char *problem)
{
	struct wh_value value;

	if (!wh_arg_of_kind(reader, key, WH_VALUE_STRING, &value))
		return 0;

	int at = wh_word_index(value.bytes, words);

	if (at < 0 && problem[0] == '"')
		wh_arg_invalid(reader, key, "%s '%.*s'\"", problem, WH_BYTES_ARGS(value.bytes));
	else if (at < 0)
		wh_arg_invalid(reader, key, "%s", problem);
	return WH_MAX(at, 0);
}

bool wh_arg_flag(struct wh_arg_reader *reader, const char *key)
{
	struct wh_value value;

	return wh_arg_of_kind(reader, key, WH_VALUE_BOOLEAN, &value) && wh_value_is_true(value);
}
