#include "control/admin/json.h"

#include <math.h>
#include <stdlib.h>

#include "dataplane/amqp/table.h"
#include "dataplane/base/utf8.h"

#define REPLACEMENT "\xef\xbf\xbd"

/* JSON readers commonly refuse a NUL in a key. */
static json_t *repaired(struct wh_bytes text, bool is_key)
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
	return repaired(text, false);
}

/* A table or an array comes back empty, to be filled in. */
static json_t *shallow(struct wh_value value)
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

json_t *wh_json_table(struct wh_bytes table)
{
	/* A client's table may be the value of a column, which is one level more. */
	struct level {
		json_t *container;
		struct wh_reader left;
	} levels[WH_TABLE_DEPTH_MAX + 2] = { { json_object(), wh_reader_of(table) } };
	size_t depth = 0;

	while (depth > 0 || levels[0].left.left.size > 0) {
		struct level *level = &levels[depth];

		if (level->left.left.size == 0) {
			depth--;
			continue;
		}

		json_t *key = json_is_object(level->container)
				      ? repaired(wh_read_shortstr(&level->left), true)
				      : NULL;
		struct wh_value value = wh_read_value(&level->left);
		json_t *item = shallow(value);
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
