/* Puts a command line in the form that call.h describes, with what it reads from elsewhere: a
 * password, or definitions. */
#pragma once

#include "control/cmd/ctl/options.h"
#include "control/mgmt/definitions/file.h"

/* Adds to an empty object, and for an import reads the document. Returns 0 or, having said why, the
 * exit status. */
int wh_ctl_request_fill(json_t *request, struct wh_document *document,
			const struct wh_ctl_options *options);
