#include "control/mgmt/json_writer.h"

#include <math.h>
#include <stdio.h>

#include "dataplane/lib/utf8.h"

#define RATE_MAX 1e15

void wh_jsonw_rate(struct wh_buffer *out, double value)
{
	int64_t tenths = value > 0 && value < RATE_MAX ? (int64_t)(value * 10 + 0.5) : 0;

	wh_buffer_integer(out, tenths / 10);
	wh_buffer_add(out, wh_bytes_of((char[]){ '.', (char)('0' + tenths % 10), ',' }, 3));
}

static bool is_plain(uint8_t byte, bool is_json)
{
	return byte < 0x7f && byte != '<' &&
	       (is_json || (byte >= ' ' && byte != '"' && byte != '\\'));
}

static void add_escape(struct wh_buffer *out, uint8_t point)
{
	static const char hex[] = "0123456789abcdef";

	if (point == '"' || point == '\\') {
		wh_buffer_byte(out, '\\');
		wh_buffer_byte(out, point);
		return;
	}
	wh_buffer_text(out, "\\u00");
	wh_buffer_add(out, wh_bytes_of((char[]){ hex[point >> 4], hex[point & 0xf] }, 2));
}

/* Writes the first character, which is not plain ASCII, and returns its length in `text`. */
static size_t add_special(struct wh_buffer *out, struct wh_bytes text)
{
	size_t length = wh_utf8_character(text);

	if (length == 0)
		wh_buffer_text(out, "\xef\xbf\xbd");
	else if (length == 1)
		add_escape(out, text.data[0]);
	else if (wh_utf8_is_control(text.data))
		add_escape(out, text.data[1]);
	else
		wh_buffer_add(out, wh_bytes_of(text.data, length));
	return WH_MAX(length, 1);
}

/* With `is_json`, quotes, backslashes and C0 controls are left as they are. */
WH_HOT_INLINE void add_escaped(struct wh_buffer *out, struct wh_bytes text, bool is_json)
{
	while (text.size > 0) {
		size_t plain = 0;

		while (plain < text.size && is_plain(text.data[plain], is_json))
			plain++;
		wh_buffer_add(out, wh_bytes_of(text.data, plain));
		text = wh_bytes_from(text, plain);
		if (text.size > 0)
			text = wh_bytes_from(text, add_special(out, text));
	}
}

static void add_quoted(struct wh_buffer *out, struct wh_bytes text, char separator)
{
	wh_buffer_byte(out, '"');
	add_escaped(out, text, false);
	wh_buffer_add(out, wh_bytes_of((char[]){ '"', separator }, 2));
}

void wh_jsonw_string(struct wh_buffer *out, struct wh_bytes text)
{
	add_quoted(out, text, ',');
}

static void write_real(struct wh_buffer *out, double value)
{
	char text[32] = "null";

	if (isfinite(value))
		snprintf(text, sizeof(text), "%.17g", value);
	wh_buffer_text(out, text);
	wh_buffer_text(out, strpbrk(text, ".en") != NULL ? "," : ".0,");
}

/* For a table or an array, writes only the opening bracket and returns false. */
static bool write_shallow(struct wh_buffer *out, struct wh_value value)
{
	switch (value.kind) {
	case WH_VALUE_BOOLEAN:
		wh_jsonw_boolean(out, wh_value_is_true(value));
		return true;
	case WH_VALUE_SIGNED:
	case WH_VALUE_UNSIGNED:
	case WH_VALUE_TIMESTAMP:
		wh_jsonw_integer(out, wh_value_integer(value));
		return true;
	case WH_VALUE_FLOAT:
	case WH_VALUE_DECIMAL:
		write_real(out, wh_value_real(value));
		return true;
	case WH_VALUE_STRING:
	case WH_VALUE_BYTES:
		wh_jsonw_string(out, value.bytes);
		return true;
	case WH_VALUE_ARRAY:
	case WH_VALUE_TABLE:
		wh_jsonw_open(out, value.kind == WH_VALUE_TABLE ? '{' : '[');
		return false;
	default:
		wh_jsonw_raw(out, "null");
		return true;
	}
}

void wh_jsonw_value(struct wh_buffer *out, struct wh_value value)
{
	/* The unwritten rest of each open container. A client's table in a column adds a level. */
	struct wh_value levels[WH_TABLE_DEPTH_MAX + 2];
	size_t depth = 0;

	if (!write_shallow(out, value))
		levels[depth++] = value;
	while (depth > 0) {
		struct wh_value *level = &levels[depth - 1];
		struct wh_reader items = wh_reader_of(level->bytes);

		if (items.left.size == 0) {
			wh_jsonw_close(out, level->kind == WH_VALUE_TABLE ? '}' : ']');
			depth--;
			continue;
		}
		if (level->kind == WH_VALUE_TABLE)
			add_quoted(out, wh_read_shortstr(&items), ':');
		value = wh_read_value(&items);
		level->bytes = items.left;
		if (!write_shallow(out, value))
			levels[depth++] = value;
	}
}

/* jansson does not escape '<', DEL or the C1 controls, which can occur only within strings. */
static int add_dumped(const char *text, size_t size, void *out)
{
	add_escaped(out, wh_bytes_of(text, size), true);
	return 0;
}

void wh_jsonw_tree(struct wh_buffer *out, const json_t *value)
{
	if (json_dump_callback(value != NULL ? value : json_null(), add_dumped, out,
			       JSON_COMPACT | JSON_ENCODE_ANY) != 0)
		out->failed = true;
	wh_buffer_byte(out, ',');
}
