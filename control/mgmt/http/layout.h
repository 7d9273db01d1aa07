/* Turns the rows of a listing into JSON objects. The keys and constants are rendered once for a
 * request, so each field of a row costs only one copy and one value. */
#pragma once

#include "control/mgmt/http/request.h"

#define WH_HTTP_FIELDS_MAX 80
#define WH_HTTP_FIELD_COLUMNS 3

/* The input from which one field is written. Owner: the HTTP thread. */
struct wh_http_cell {
	struct wh_value values[WH_HTTP_FIELD_COLUMNS];
	struct wh_http_request *request;
	void *context; /* from struct wh_http_listing */
};

/* Writes one value, or nothing to leave a top-level field out. */
typedef void wh_http_writer(struct wh_buffer *out, const struct wh_http_cell *cell);

/* One field of the JSON object. The fields of a nested object must be adjacent. Constant. */
struct wh_http_field {
	const char *path;                           /* keys, with dots between them */
	const char *columns[WH_HTTP_FIELD_COLUMNS]; /* by default, the one that the path names */
	wh_http_writer *write;                      /* called only once if there are no columns */
	const char *constant;                       /* JSON text */
	bool is_detail;                             /* shown for a single object, not in lists */
};

/* Two fields: a counter and its rate. */
#define WH_HTTP_STATISTIC(name, count, rate)                                        \
	{ "message_stats." name, { count } },                                       \
	{                                                                           \
		"message_stats." name "_details.rate", { rate }, wh_http_write_rate \
	}

wh_http_writer wh_http_write_rate, wh_http_write_node, wh_http_write_text_or_null;

/* The plan for writing each row of one response. Owner: the HTTP thread. */
struct wh_http_layout {
	const char *columns[WH_COLUMNS_MAX + 1]; /* to ask the broker for; NULL follows the last */
	size_t column_count;

	struct wh_http_step {
		wh_http_writer *write; /* NULL if `text` has the value already */
		size_t text_end;       /* in `text`; it starts where the previous step's ends */
		size_t closes;         /* nested objects that end before it */
		uint8_t columns[WH_HTTP_FIELD_COLUMNS];
	} steps[WH_HTTP_FIELDS_MAX]; /* one for each field */
	size_t step_count;
	size_t depth;          /* nested objects that are open after the last step */
	struct wh_buffer text; /* the keys and the constants */
	struct wh_http_cell cell;
};

/* Adds the column to those asked for, if it is new, and returns its position in each row. */
size_t wh_http_layout_column(struct wh_http_layout *layout, const char *name);

/* The first column of a field, or NULL if it has none. */
const char *wh_http_field_column(const struct wh_http_field *field);

/* Returns whether ?columns= selects the path, a field within it, or an object that contains it. */
bool wh_http_wants(struct wh_bytes columns, const char *path);

/* `fields` ends with an entry without a path. An empty `columns` selects all fields. The caller
 * sets the cell's request and context first, and frees `text` afterwards. */
void wh_http_layout_plan(struct wh_http_layout *layout, const struct wh_http_field *fields,
			 struct wh_bytes columns, bool with_details);

void wh_http_layout_write(struct wh_http_layout *layout, const struct wh_value *row,
			  struct wh_buffer *out);
