/* Formats text for the operator. */
#pragma once

#include "control/mgmt/json.h"

/* A short text that is returned by value, so it lasts to the end of the statement. */
struct wh_phrase {
	char text[3 * WH_SHORTSTR_MAX];
};

/* Returns a new JSON string. It is meant for a few sentences, and truncates anything longer. */
json_t *wh_json_format(const char *format, ...) WH_PRINTF(1, 2);

/* For example, "3 minutes". */
struct wh_phrase wh_phrase_duration(json_int_t ms);

/* The count and then the singular or the plural, such as "2 messages are". */
struct wh_phrase wh_phrase_count(json_int_t count, const char *one, const char *many);

static inline const char *wh_plural(json_int_t count)
{
	return count == 1 ? "" : "s";
}
