/* Answers with the rows of a listing: those that the user may see, narrowed, sorted and paged as
 * the query says. Only the columns that the answer needs are asked for. */
#pragma once

#include "control/mgmt/http/layout.h"

#define WH_HTTP_ORDER_COLUMNS 4

/* Owner: nobody; they are constant. */
struct wh_http_kind {
	const char *command;
	const struct wh_http_field *fields;
	const char *order[WH_HTTP_ORDER_COLUMNS];
	const char *name; /* the column that ?name= looks at */

	/* Whether the user may see a row, by the value in this column. NULL if they all may. */
	bool (*may_see)(const struct wh_http_request *request, struct wh_bytes value);
	const char *owner;
};

/* Owner: the caller. */
struct wh_http_listing {
	const struct wh_http_kind *kind;
	struct wh_bytes vhost; /* these narrow the command down, unless their `data` is NULL */
	struct {
		const char *name;
		struct wh_bytes value;
	} parameters[2];

	/* What the command cannot narrow down: the rows that `keeps` says so of, given these
	 * columns, or without it those whose first column is `wanted`. */
	const char *filter[WH_HTTP_FIELD_COLUMNS];
	bool (*keeps)(const struct wh_http_cell *cell);
	struct wh_bytes wanted;

	void *context;        /* for the cells */
	size_t context_bytes; /* if it may be copied. Or else a long answer is written all at once
			       */
	bool is_single;       /* one object with its details, or 404 */
	bool is_nested;       /* within another object, so the query is not meant for it */
};

/* Appends to the response, or leaves that to its stream. False if it has failed the request. */
bool wh_http_list(struct wh_http_request *request, const struct wh_http_listing *listing);
