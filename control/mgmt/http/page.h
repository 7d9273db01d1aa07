/* The built-in page. Its files are in control/mgmt/http/page, and are compiled into the program. */
#pragma once

#include "control/mgmt/http/request.h"

/* Constant. */
struct wh_page_file {
	const char *name;
	const uint8_t *data;
	size_t size;
};

/* Made by control/mgmt/http/page/embed. The last has no name. */
extern const struct wh_page_file wh_page_files[];

/* GET / and /page/..., for a user with a management tag. The content security policy allows
 * scripts, style sheets, images and fetches from this server, and nothing inline. */
void wh_http_page(struct wh_http_request *request);

/* GET /page/data: all that one refresh of the page needs. */
void wh_page_data(struct wh_http_request *request);
