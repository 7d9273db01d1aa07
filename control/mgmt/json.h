/* Helpers for jansson, and conversion of AMQP field tables. Invalid UTF-8 becomes U+FFFD. */
#pragma once

#include <jansson.h>

#include "dataplane/amqp/table.h"

/* The most that jansson allocates for a value and its key, and the extra for an object or array. */
#define WH_JSON_VALUE_BYTES 192
#define WH_JSON_CONTAINER_BYTES 224

json_t *wh_json_text(struct wh_bytes text);

/* Borrows the string's bytes. Any other type of value gives no bytes. */
static inline struct wh_bytes wh_json_bytes(const json_t *string)
{
	return json_is_string(string)
		       ? wh_bytes_of(json_string_value(string), json_string_length(string))
		       : wh_text("");
}

static inline bool wh_json_is(const json_t *string, const char *text)
{
	return wh_bytes_equal(wh_json_bytes(string), wh_text(text));
}

/* These read a member of an object. A missing or mistyped member reads as 0, false or empty. */

static inline json_int_t wh_json_get_int(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline bool wh_json_get_bool(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static inline struct wh_bytes wh_json_get_bytes(const json_t *object, const char *key)
{
	return wh_json_bytes(json_object_get(object, key));
}

static inline const char *wh_json_get_str(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

/* A list of strings that ends with NULL. */
#define WH_NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Both return a new array of strings, or NULL if a string is not UTF-8. The second splits the text
 * at commas and spaces, which is how command lines and older exports list tags. */
json_t *wh_json_array_of(const char *const *names);
json_t *wh_json_split_words(const char *text);

/* Both return a new tree. The table or the value must be valid. */
json_t *wh_json_table(struct wh_bytes table);
json_t *wh_json_value(struct wh_value value);

/* An upper bound of the memory that wh_json_value allocates. */
size_t wh_json_value_cost(struct wh_value value);

/* Writes an object's members as the entries of a field table, without its length. The writer fails
 * if they do not fit, a key is too long, or they are nested deeper than WH_TABLE_DEPTH_MAX. */
void wh_json_to_table(struct wh_writer *writer, const json_t *object);
