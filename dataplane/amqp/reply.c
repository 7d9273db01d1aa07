#include "dataplane/amqp/reply.h"

#include <stdio.h>

#include "dataplane/lib/utf8.h"

const char *wh_reply_name(enum wh_reply_code code)
{
	switch (code) {
#define X(name, code)   \
	case WH_##name: \
		return #name;
		WH_REPLY_CODES(X)
#undef X
	}
	return "UNKNOWN";
}

struct wh_error wh_error_of_list(enum wh_reply_code code, uint32_t method, const char *format,
				 va_list arguments)
{
	struct wh_error error = { .method = method, .code = code };
	size_t prefix =
		(size_t)snprintf(error.text, sizeof(error.text), "%s - ", wh_reply_name(code));

	vsnprintf(error.text + prefix, sizeof(error.text) - prefix, format, arguments);

	/* Clients decode the text as UTF-8, and it may quote any bytes. */
	struct wh_bytes text = wh_text(error.text);

	for (size_t at = wh_utf8_prefix(text); at < text.size;
	     at += wh_utf8_prefix(wh_bytes_from(text, at)))
		error.text[at] = '?';
	error.text_bytes = (uint8_t)text.size;
	return error;
}

struct wh_error wh_error_of(enum wh_reply_code code, uint32_t method, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	struct wh_error error = wh_error_of_list(code, method, format, arguments);
	va_end(arguments);
	return error;
}
