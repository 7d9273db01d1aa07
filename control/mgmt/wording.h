/* Sentences for the operator. */
#pragma once

#include "control/mgmt/json.h"

/* Returned by value, so its text lasts to the end of the statement. Owner: the caller. */
struct wh_phrase {
	char text[3 * WH_SHORTSTR_MAX];
};

/* For a few sentences: it cuts what is longer. */
json_t *wh_json_format(const char *format, ...) WH_PRINTF(1, 2);

/* Such as "3 minutes". */
struct wh_phrase wh_duration(json_int_t ms);

/* The number, and whichever words agree with it. */
struct wh_phrase wh_counted(json_int_t count, const char *one, const char *many);

static inline const char *wh_plural(json_int_t count)
{
	return count == 1 ? "" : "s";
}
