#include "control/mgmt/http/escape.h"

#include "dataplane/lib/utf8.h"

#define REPLACEMENT "\xef\xbf\xbd"

static bool is_printable_ascii(uint8_t byte)
{
	return byte >= ' ' && byte < 0x7f;
}

/* Returns the length of the first character if it needs no escaping, and otherwise 0. */
static size_t plain_character(struct wh_bytes text)
{
	size_t length = wh_utf8_character(text);

	if (length == 0 || wh_utf8_is_control(text.data))
		return 0;
	return wh_bytes_start_with(text, wh_text(REPLACEMENT)) ? 0 : length;
}

struct wh_bytes wh_escape_name(struct wh_escape_buffer *buffer, struct wh_bytes name)
{
	static const uint8_t hex[] = "0123456789abcdef";
	uint8_t *at = buffer->text;
	size_t ascii = 0;

	name.size = WH_MIN(name.size, UINT8_MAX);
	while (ascii < name.size && is_printable_ascii(name.data[ascii]))
		ascii++;
	if (ascii == name.size)
		return name;
	while (name.size > 0) {
		size_t length = plain_character(name);

		if (length > 0) {
			at = wh_copy(at, wh_bytes_of(name.data, length));
		} else {
			at = wh_copy(at, wh_text(REPLACEMENT));
			*at++ = hex[name.data[0] >> 4];
			*at++ = hex[name.data[0] & 0xf];
		}
		name = wh_bytes_from(name, WH_MAX(length, 1));
	}
	return wh_bytes_of(buffer->text, (size_t)(at - buffer->text));
}
