/* How a row of a listing becomes a JSON object. The keys and the constants are put together once
 * for a request, so a row costs a copy and a value for each field. */
#pragma once

#include "control/mgmt/http/request.h"

#define WH_HTTP_FIELDS_MAX 40
#define WH_HTTP_FIELD_COLUMNS 3

/* What a field is made from. Owner: the caller. */
struct wh_http_cell {
	struct wh_value values[WH_HTTP_FIELD_COLUMNS];
	struct wh_http_request *request;
	void *context; /* the listing's */
};

/* Writes one value, or nothing to leave a top-level field out. */
typedef void wh_http_writer(struct wh_buffer *out, const struct wh_http_cell *cell);

/* Fields of one nested object stand together. Owner: nobody; they are constant. */
struct wh_http_field {
	const char *path;                           /* keys, with dots between them */
	const char *columns[WH_HTTP_FIELD_COLUMNS]; /* by default, the one that the path names */
	wh_http_writer *write;                      /* without columns it is called only once */
	const char *constant;                       /* JSON */
	bool is_detail;                             /* lists do not have it */
};

/* A count, and how fast it grows. */
#define WH_HTTP_STATISTIC(name, count, rate)                                        \
	{ "message_stats." name, { count } },                                       \
	{                                                                           \
		"message_stats." name "_details.rate", { rate }, wh_http_write_rate \
	}

wh_http_writer wh_http_write_rate, wh_http_write_node, wh_http_write_text_or_null;

/* Owner: the caller. */
struct wh_http_layout {
	const char *columns[WH_COLUMNS_MAX]; /* to ask the broker for */
	size_t column_count;

	struct wh_http_step {
		wh_http_writer *write; /* NULL if the text has the value */
		size_t text_end;       /* its part of `text` starts where the previous one's ends */
		size_t closes;         /* nested objects that end before it */
		uint8_t columns[WH_HTTP_FIELD_COLUMNS];
	} steps[WH_HTTP_FIELDS_MAX]; /* one for each field */
	size_t step_count;
	size_t depth;          /* nested objects that are open after the last step */
	struct wh_buffer text; /* the keys and the constants */
	struct wh_http_cell cell;
};

/* Where that column will be in each row. */
size_t wh_http_layout_column(struct wh_http_layout *layout, const char *name);

/* The first column of a field, or NULL if it has none. */
const char *wh_http_field_column(const struct wh_http_field *field);

/* Whether ?columns= asks for the path, for something within it, or for something that holds it. */
bool wh_http_wants(struct wh_bytes columns, const char *path);

/* The fields end with one that has no path. `columns` is empty for all of them. The caller has set
 * the cell's request and context, and frees the text. */
void wh_http_layout_plan(struct wh_http_layout *layout, const struct wh_http_field *fields,
			 struct wh_bytes columns, bool with_details);

void wh_http_layout_write(struct wh_http_layout *layout, const struct wh_value *row,
			  struct wh_buffer *out);
