/* Reply codes, and the errors that close a channel or a connection. */
#pragma once

#include <stdarg.h>

#include "dataplane/amqp/cursor.h"

#define WH_REPLY_CODES(X)           \
	X(NO_ROUTE, 312)            \
	X(CONNECTION_FORCED, 320)   \
	X(ACCESS_REFUSED, 403)      \
	X(NOT_FOUND, 404)           \
	X(RESOURCE_LOCKED, 405)     \
	X(PRECONDITION_FAILED, 406) \
	X(FRAME_ERROR, 501)         \
	X(COMMAND_INVALID, 503)     \
	X(CHANNEL_ERROR, 504)       \
	X(UNEXPECTED_FRAME, 505)    \
	X(RESOURCE_ERROR, 506)      \
	X(NOT_ALLOWED, 530)         \
	X(NOT_IMPLEMENTED, 540)

enum wh_reply_code {
#define X(name, code) WH_##name = (code),
	WH_REPLY_CODES(X)
#undef X
};

struct wh_error {
	uint32_t method; /* the enum wh_method_id at fault, or 0 */
	uint16_t code;
	uint8_t text_bytes;
	char text[WH_SHORTSTR_MAX + 1];
};

const char *wh_reply_name(enum wh_reply_code code);

/* The text is "NAME - details", cut to fit a short string, and always valid UTF-8. */
struct wh_error wh_error_of(enum wh_reply_code code, uint32_t method, const char *format, ...)
	WH_PRINTF(3, 4);
struct wh_error wh_error_of_list(enum wh_reply_code code, uint32_t method, const char *format,
				 va_list arguments) WH_PRINTF(3, 0);

static inline struct wh_bytes wh_error_text(const struct wh_error *error)
{
	return wh_bytes_of(error->text, error->text_bytes);
}

/* A soft error closes only the channel. */
static inline bool wh_error_is_soft(const struct wh_error *error)
{
	return error->code >= 400 && error->code < 500;
}
