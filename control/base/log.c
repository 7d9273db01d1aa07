#include "control/base/log.h"

#include <stdio.h>

static struct wh_bytes shorten(struct wh_bytes text)
{
	return wh_bytes_of(text.data, WH_MIN(text.size, WH_SHORTSTR_MAX));
}

struct wh_bytes wh_log_pack(uint8_t buffer[WH_LOG_RECORD_BYTES],
			    const struct wh_log_context *context, const char *text)
{
	struct wh_writer writer = wh_writer_of(buffer, WH_LOG_RECORD_BYTES);

	wh_write_bytes(&writer, wh_bytes_of(text, strnlen(text, WH_LOG_TEXT_BYTES)));
	wh_write_number(&writer, 0, 1);
	wh_write_number(&writer, context->level, 1);
	wh_write_number(&writer, context->topic, 1);
	for (size_t at = 0; at < WH_LOG_NAMES; at++) {
		struct wh_bytes name = shorten(context->names[at]);

		wh_write_number(&writer, name.size, 1);
		wh_write_bytes(&writer, name);
	}
	return wh_written(&writer);
}

void wh_log_write_pair(struct wh_writer *writer, const char *key, struct wh_bytes value)
{
	struct wh_bytes shown = shorten(value);

	wh_write_bytes(writer, wh_text(" "));
	wh_write_bytes(writer, wh_text(key));
	wh_write_bytes(writer, wh_text("='"));
	for (size_t at = 0; at < shown.size; at++) {
		uint8_t byte = shown.data[at];
		char text[sizeof("\\xff")] = { (char)byte };

		if (byte == '\0' || byte == '\'')
			snprintf(text, sizeof(text), "\\x%02x", byte);
		wh_write_bytes(writer, wh_text(text));
	}
	wh_write_bytes(writer, wh_text(shown.size < value.size ? "'..." : "'"));
}
