/* Answers with the rows of a listing that the user may see, filtered, sorted and paged as the query
 * says. It asks the broker only for the columns that the response needs. */
#pragma once

#include "control/mgmt/http/layout.h"

#define WH_HTTP_ORDER_COLUMNS 4

/* A type of object that the API lists, such as queues. Constant. */
struct wh_http_resource {
	const char *command;
	const struct wh_http_field *fields;
	const char *order[WH_HTTP_ORDER_COLUMNS];
	const char *name; /* the column that ?name= looks at */

	/* Decides by the `owner` column whether the user may see a row. NULL if every user may. */
	bool (*may_see)(const struct wh_http_request *request, struct wh_bytes value);
	const char *owner;
};

/* What a handler wants listed. Owner: the HTTP thread. */
struct wh_http_listing {
	const struct wh_http_resource *resource;
	struct wh_bytes vhost; /* this and `parameters` go into the command, if not NULL */
	struct {
		const char *name;
		struct wh_bytes value;
	} parameters[2];

	/* A filter that the command cannot apply. `keep` is given these columns of each row.
	 * Without `keep`, a row stays if the first of them equals `wanted`. */
	const char *filter[WH_HTTP_FIELD_COLUMNS];
	bool (*keep)(const struct wh_http_cell *cell);
	struct wh_bytes wanted;

	void *context;        /* passed in each cell */
	size_t context_bytes; /* to copy it; a context of 0 bytes rules out a generator */
	bool is_single;       /* one object with its details, or 404 */
	bool is_nested;       /* within another object, so the URL's query is ignored */
};

/* Appends to the response, or sets its generator. Returns false if it has set an error response. */
bool wh_http_list(struct wh_http_request *request, const struct wh_http_listing *listing);

#define WH_HTTP_LIST(request, ...) wh_http_list(request, &(struct wh_http_listing){ __VA_ARGS__ })
