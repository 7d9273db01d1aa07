/* Writes JSON straight into a buffer. Every value is followed by a comma, which wh_jsonw_close and
 * wh_jsonw_finish remove, so the writer keeps no state:
 *
 *     wh_jsonw_open(out, '{');
 *     wh_jsonw_string(wh_jsonw_key(out, "name"), name);
 *     wh_jsonw_close(out, '}');
 *
 * Bytes that are not UTF-8 become U+FFFD. Control characters and '<' are escaped. */
#pragma once

#include "control/mgmt/buffer.h"
#include "control/mgmt/json.h"

static inline void wh_jsonw_open(struct wh_buffer *out, uint8_t bracket)
{
	wh_buffer_byte(out, bracket);
}

static inline void wh_jsonw_finish(struct wh_buffer *out)
{
	if (!out->failed && out->size > 0 && out->data[out->size - 1] == ',')
		out->size--;
}

static inline void wh_jsonw_close(struct wh_buffer *out, uint8_t bracket)
{
	wh_jsonw_finish(out);
	wh_buffer_byte(out, bracket);
	wh_buffer_byte(out, ',');
}

/* The key must need no escaping. Returns `out`, to pass to the call that writes the value. */
static inline struct wh_buffer *wh_jsonw_key(struct wh_buffer *out, const char *key)
{
	wh_buffer_byte(out, '"');
	wh_buffer_text(out, key);
	wh_buffer_text(out, "\":");
	return out;
}

/* Writes a value that is JSON text already. */
static inline void wh_jsonw_raw(struct wh_buffer *out, const char *json)
{
	wh_buffer_text(out, json);
	wh_buffer_byte(out, ',');
}

static inline void wh_jsonw_boolean(struct wh_buffer *out, bool value)
{
	wh_buffer_add(out, value ? wh_text("true,") : wh_text("false,"));
}

static inline void wh_jsonw_integer(struct wh_buffer *out, int64_t value)
{
	wh_buffer_integer(out, value);
	wh_buffer_byte(out, ',');
}

/* Writes one decimal place, which avoids printf. */
void wh_jsonw_rate(struct wh_buffer *out, double value);

void wh_jsonw_string(struct wh_buffer *out, struct wh_bytes text);

/* Writes a field value from a row or from a valid table, with everything nested in it. */
void wh_jsonw_value(struct wh_buffer *out, struct wh_value value);

/* Borrows the value. NULL is written as null. */
void wh_jsonw_tree(struct wh_buffer *out, const json_t *value);
