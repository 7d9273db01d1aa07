/* Rows of listings as JSON objects, for the commands that are made of several listings. */
#pragma once

#include "control/mgmt/desk.h"
#include "control/mgmt/json.h"

/* Constant while it is in use. The names are borrowed, and may be anything. */
struct wh_queue_address {
	struct wh_desk *desk;
	json_t *vhost, *name;
};

/* Takes the request. The caller owns the rows. NULL, with `result` saying why, on failure. */
json_t *wh_lookup_rows(struct wh_desk *desk, json_t *request, struct wh_result *result);

/* The same for one queue, with every column. */
json_t *wh_lookup_queue(struct wh_queue_address queue, struct wh_result *result);

/* The row of the queue's virtual host, with its limits, what it uses and why it is blocked. */
json_t *wh_lookup_vhost(struct wh_queue_address queue, struct wh_result *result);

/* Sorts them by their first column, and returns them. Shards answer in no fixed order, and a
 * listing that is watched should hold still. */
json_t *wh_lookup_sorted(json_t *rows);

/* A queue's argument "x-KEY" or its policy's KEY, or of two numbers the lower. NULL for neither. */
const json_t *wh_lookup_setting(const json_t *queue, const char *key);

static inline json_int_t wh_row_number(const json_t *row, const char *column)
{
	return json_integer_value(json_object_get(row, column));
}

static inline bool wh_row_flag(const json_t *row, const char *column)
{
	return json_is_true(json_object_get(row, column));
}

/* Up to its first NUL, for a sentence. */
static inline const char *wh_row_text(const json_t *row, const char *column)
{
	return json_string_value(json_object_get(row, column)) ?: "";
}
