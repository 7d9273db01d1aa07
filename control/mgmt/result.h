/* What a command comes to. Rows stay in the compact form that control sent them in, since a listing
 * can have a million. */
#pragma once

#include <jansson.h>

#include "control/mgmt/buffer.h"
#include "dataplane/amqp/table.h"

#define WH_COLUMNS_MAX 56
#define WH_RESULT_TEXT_BYTES 1024

enum wh_outcome {
	WH_DONE,
	WH_CREATED,     /* done, and it was not there before */
	WH_INVALID,     /* the request is wrong in itself */
	WH_MISSING,     /* what it names is not there */
	WH_REFUSED,     /* it cannot be done as things are */
	WH_FORBIDDEN,   /* what it names is protected from it */
	WH_UNAVAILABLE, /* the broker is stopping, has no memory, or its disk is failing */
};

/* Owner: whoever holds it. */
struct wh_result {
	enum wh_outcome outcome;
	char text[WH_RESULT_TEXT_BYTES]; /* why not; it may quote a client's bytes */
	uint64_t messages; /* that were purged or deleted, or that a peek could show */

	const char *columns[WH_COLUMNS_MAX]; /* constant, and in the order asked for */
	size_t column_count, row_count;
	struct wh_buffer rows; /* field values, back to back and in no fixed order of rows */
};

static inline bool wh_result_is_good(const struct wh_result *result)
{
	return result->outcome <= WH_CREATED;
}

static inline struct wh_reader wh_result_rows(const struct wh_result *result)
{
	return wh_reader_of(wh_buffer_bytes(&result->rows));
}

/* Fills in a value for each column, borrowed from the result. False after the last row. */
bool wh_result_next(const struct wh_result *result, struct wh_reader *rows,
		    struct wh_value values[WH_COLUMNS_MAX]);

/* Drops the rows that `keeps` does not say so of. */
void wh_result_filter(struct wh_result *result,
		      bool (*keeps)(const struct wh_value *row, const void *context),
		      const void *context);

/* An object for the row, which the caller owns. It costs a malloc for each value. */
json_t *wh_result_row_json(const struct wh_result *result, const struct wh_value *row);

/* An array of those for all rows. NULL, and the outcome a bad one, if there is no room for it. */
json_t *wh_result_json(struct wh_result *result);

void wh_result_free(struct wh_result *result);

/* Makes the outcome a bad one. */
void wh_result_fail(struct wh_result *result, enum wh_outcome outcome, const char *format, ...)
	WH_PRINTF(3, 4);

/* The same for want of memory. Returns false. */
bool wh_result_lack_room(struct wh_result *result);
