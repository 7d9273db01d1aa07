#include "control/mgmt/json.h"

#include <math.h>
#include <stdlib.h>

#include "dataplane/lib/utf8.h"

#define REPLACEMENT "\xef\xbf\xbd"

/* In a key, a NUL is replaced too, because many JSON parsers refuse it there. */
static json_t *to_valid_utf8(struct wh_bytes text, bool is_key)
{
	uint8_t *copy = malloc(strlen(REPLACEMENT) * text.size + 1), *at = copy;

	if (copy == NULL)
		return NULL;
	while (text.size > 0) {
		size_t length = is_key && text.data[0] == 0 ? 0 : wh_utf8_character(text);

		at = wh_copy(at,
			     length > 0 ? wh_bytes_of(text.data, length) : wh_text(REPLACEMENT));
		text = wh_bytes_from(text, WH_MAX(length, 1));
	}

	json_t *string = json_stringn_nocheck((const char *)copy, (size_t)(at - copy));

	free(copy);
	return string;
}

json_t *wh_json_text(struct wh_bytes text)
{
	return to_valid_utf8(text, false);
}

/* Takes ownership of the string. On failure, frees the array and returns NULL. */
static json_t *appended(json_t *array, json_t *string)
{
	if (json_array_append_new(array, string) == 0)
		return array;
	json_decref(array);
	return NULL;
}

json_t *wh_json_array_of(const char *const *names)
{
	json_t *array = json_array();

	for (; *names != NULL; names++)
		array = appended(array, json_string(*names));
	return array;
}

json_t *wh_json_split_words(const char *text)
{
	json_t *array = json_array();

	for (; *(text += strspn(text, ", ")) != '\0'; text += strcspn(text, ", "))
		array = appended(array, json_stringn(text, strcspn(text, ", ")));
	return array;
}

/* A table or an array is returned empty, for fill_container. */
static json_t *convert_shallow(struct wh_value value)
{
	switch (value.kind) {
	case WH_VALUE_BOOLEAN:
		return json_boolean(wh_value_is_true(value));
	case WH_VALUE_SIGNED:
	case WH_VALUE_UNSIGNED:
	case WH_VALUE_TIMESTAMP:
		return json_integer(wh_value_integer(value));
	case WH_VALUE_FLOAT:
	case WH_VALUE_DECIMAL:
		return isfinite(wh_value_real(value)) ? json_real(wh_value_real(value))
						      : json_null();
	case WH_VALUE_STRING:
	case WH_VALUE_BYTES:
		return wh_json_text(value.bytes);
	case WH_VALUE_ARRAY:
		return json_array();
	case WH_VALUE_TABLE:
		return json_object();
	default:
		return json_null();
	}
}

static json_t *fill_container(json_t *container, struct wh_bytes items)
{
	/* A client's table may be the value of a column, which adds a level. */
	struct level {
		json_t *container;
		struct wh_reader left;
	} levels[WH_TABLE_DEPTH_MAX + 2] = { { container, wh_reader_of(items) } };
	size_t depth = 0;

	while (depth > 0 || levels[0].left.left.size > 0) {
		struct level *level = &levels[depth];

		if (level->left.left.size == 0) {
			depth--;
			continue;
		}

		json_t *key = json_is_object(level->container)
				      ? to_valid_utf8(wh_read_shortstr(&level->left), true)
				      : NULL;
		struct wh_value value = wh_read_value(&level->left);
		json_t *item = convert_shallow(value);
		int failed = key != NULL ? json_object_set_new(level->container,
							       json_string_value(key), item)
					 : json_array_append_new(level->container, item);

		json_decref(key);
		if (failed != 0)
			break;
		if (value.kind == WH_VALUE_TABLE || value.kind == WH_VALUE_ARRAY)
			levels[++depth] = (struct level){ item, wh_reader_of(value.bytes) };
	}
	return levels[0].container;
}

json_t *wh_json_table(struct wh_bytes table)
{
	return fill_container(json_object(), table);
}

json_t *wh_json_value(struct wh_value value)
{
	return value.kind == WH_VALUE_TABLE || value.kind == WH_VALUE_ARRAY
		       ? fill_container(convert_shallow(value), value.bytes)
		       : convert_shallow(value);
}

size_t wh_json_value_cost(struct wh_value value)
{
	/* The worst case is an array of empty tables, each only a type byte and a length. */
	size_t factor =
		value.kind == WH_VALUE_TABLE || value.kind == WH_VALUE_ARRAY
			? (WH_JSON_VALUE_BYTES + WH_JSON_CONTAINER_BYTES) / (1 + sizeof(uint32_t))
			: strlen(REPLACEMENT);

	return WH_JSON_VALUE_BYTES + factor * value.bytes.size;
}

/* For an object or an array, writes only the start, and returns it. Otherwise returns NULL. */
static uint8_t *write_shallow(struct wh_writer *writer, const json_t *value)
{
	if (json_is_object(value))
		return wh_write_table_begin(writer);
	if (json_is_array(value))
		return wh_write_array_begin(writer);
	if (json_is_string(value))
		wh_write_string(writer, wh_json_bytes(value));
	else if (json_is_integer(value))
		wh_write_integer(writer, json_integer_value(value));
	else if (json_is_real(value))
		wh_write_real(writer, json_real_value(value));
	else if (json_is_boolean(value))
		wh_write_boolean(writer, json_is_true(value));
	else
		wh_write_void(writer);
	return NULL;
}

struct write_level {
	json_t *container;
	uint8_t *begin;
	void *member;
	size_t index;
};

/* Returns the container's next item, or NULL at the end. In an object, also writes its key. */
static json_t *next_item(struct wh_writer *writer, struct write_level *level)
{
	void *member = level->member;

	if (member == NULL)
		return json_array_get(level->container, level->index++);
	level->member = json_object_iter_next(level->container, member);
	wh_entry(writer, json_object_iter_key(member));
	return json_object_iter_value(member);
}

void wh_json_to_table(struct wh_writer *writer, const json_t *object)
{
	struct write_level levels[WH_TABLE_DEPTH_MAX + 1] = {
		{ (json_t *)object, .member = json_object_iter((json_t *)object) }
	};
	size_t depth = 0;

	while (json_is_object(object) && !writer->failed) {
		json_t *item = next_item(writer, &levels[depth]);

		if (item == NULL && depth == 0)
			return;
		if (item == NULL) {
			wh_write_sized_end(writer, levels[depth--].begin);
			continue;
		}

		uint8_t *begin = write_shallow(writer, item);

		if (begin != NULL && depth == WH_TABLE_DEPTH_MAX)
			writer->failed = true;
		else if (begin != NULL)
			levels[++depth] =
				(struct write_level){ item, begin, json_object_iter(item) };
	}
}
