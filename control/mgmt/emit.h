/* Writes JSON straight into a buffer. Each value is followed by a comma, which wh_emit_close and
 * wh_emit_finish take back, so there is no state to keep:
 *
 *     wh_emit_open(out, '{');
 *     wh_emit_text(wh_emit_key(out, "name"), name);
 *     wh_emit_close(out, '}');
 *
 * What is not UTF-8 becomes U+FFFD. Control characters and '<' are escaped. */
#pragma once

#include <jansson.h>

#include "control/mgmt/buffer.h"
#include "dataplane/amqp/table.h"

static inline void wh_emit_open(struct wh_buffer *out, uint8_t bracket)
{
	wh_buffer_byte(out, bracket);
}

static inline void wh_emit_finish(struct wh_buffer *out)
{
	if (!out->failed && out->size > 0 && out->data[out->size - 1] == ',')
		out->size--;
}

static inline void wh_emit_close(struct wh_buffer *out, uint8_t bracket)
{
	wh_emit_finish(out);
	wh_buffer_byte(out, bracket);
	wh_buffer_byte(out, ',');
}

/* For a key that needs no escaping. Returns `out`, for the value. */
static inline struct wh_buffer *wh_emit_key(struct wh_buffer *out, const char *key)
{
	wh_buffer_byte(out, '"');
	wh_buffer_text(out, key);
	wh_buffer_text(out, "\":");
	return out;
}

/* A value that is JSON already. */
static inline void wh_emit_raw(struct wh_buffer *out, const char *json)
{
	wh_buffer_text(out, json);
	wh_buffer_byte(out, ',');
}

static inline void wh_emit_boolean(struct wh_buffer *out, bool value)
{
	wh_buffer_add(out, value ? wh_text("true,") : wh_text("false,"));
}

static inline void wh_emit_integer(struct wh_buffer *out, int64_t value)
{
	wh_buffer_integer(out, value);
	wh_buffer_byte(out, ',');
}

/* To one decimal place, which is quick. */
void wh_emit_rate(struct wh_buffer *out, double value);

void wh_emit_text(struct wh_buffer *out, struct wh_bytes text);

/* A value of a row or of a valid table, with all that is within it. */
void wh_emit_value(struct wh_buffer *out, struct wh_value value);

/* Borrows it. NULL is written as null. */
void wh_emit_json(struct wh_buffer *out, const json_t *value);
