/* Field tables and clients' bytes as JSON. What is not UTF-8 becomes U+FFFD. */
#pragma once

#include <jansson.h>

#include "dataplane/amqp/table.h"

/* What jansson takes, at most: for a value with its key, and besides for an object or an array. */
#define WH_JSON_VALUE_BYTES 192
#define WH_JSON_CONTAINER_BYTES 224

json_t *wh_json_text(struct wh_bytes text);

/* Borrowed. Empty unless it is a string. */
static inline struct wh_bytes wh_json_bytes(const json_t *string)
{
	return json_is_string(string)
		       ? wh_bytes_of(json_string_value(string), json_string_length(string))
		       : wh_text("");
}

/* The table or the value must be valid. */
json_t *wh_json_table(struct wh_bytes table);
json_t *wh_json_value(struct wh_value value);

/* An upper bound of the memory that wh_json_value takes. */
size_t wh_json_value_cost(struct wh_value value);

/* Writes an object's members as a table's entries, without a length. The writer fails if they do
 * not fit, a key is too long, or they lie deeper than WH_TABLE_DEPTH_MAX. */
void wh_json_write_table(struct wh_writer *writer, const json_t *object);
