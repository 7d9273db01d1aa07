/* Pagination: ?page=, ?page_size=, ?name= and ?use_regex=. As in RabbitMQ, the other three apply
 * only with ?page=. A function that returns false has set an error response. */
#pragma once

#include "control/mgmt/http/request.h"

/* Owner: the HTTP thread. */
struct wh_http_paging {
	uint64_t page, size; /* the page is 0 if none is asked for */
	struct wh_bytes name;
	struct wh_http_regex *regex;
};

/* The caller frees `paging` after a failure too. */
bool wh_http_paging_read(struct wh_http_request *request, struct wh_http_paging *paging);
void wh_http_paging_free(struct wh_http_paging *paging);

bool wh_http_paging_match(struct wh_http_request *request, struct wh_http_paging *paging,
			  struct wh_bytes name, bool *matches);
