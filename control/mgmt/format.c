#include "control/mgmt/format.h"

#include <stdarg.h>
#include <stdio.h>

#define FORMATTED_BYTES 2048

json_t *wh_json_format(const char *format, ...)
{
	char text[FORMATTED_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return wh_json_text(wh_text(text));
}

struct wh_phrase wh_phrase_duration(json_int_t ms)
{
	static const struct {
		const char *name;
		json_int_t ms;
	} units[] = {
		{ "second", 1000 }, { "minute", 60000 }, { "hour", 3600000 }, { "day", 86400000 }
	};
	struct wh_phrase phrase = { "less than a second" };

	for (size_t at = 0; at < WH_COUNT_OF(units) && ms >= units[at].ms * (at > 0 ? 2 : 1); at++)
		snprintf(phrase.text, sizeof(phrase.text), "%lld %s%s", ms / units[at].ms,
			 units[at].name, wh_plural(ms / units[at].ms));
	return phrase;
}

struct wh_phrase wh_phrase_count(json_int_t count, const char *one, const char *many)
{
	struct wh_phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%lld %s", count, count == 1 ? one : many);
	return phrase;
}
