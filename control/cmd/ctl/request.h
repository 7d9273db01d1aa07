/* Turns a command line into the request that call.h describes. It also reads the password or the
 * definitions that the command needs. */
#pragma once

#include "control/cmd/ctl/options.h"
#include "control/mgmt/definitions/file.h"

/* Reads a password from standard input, which keeps it out of ps and the shell's history. The bytes
 * are static. Exits if there is none. */
struct wh_bytes wh_ctl_read_password(void);

/* Fills the empty object `request`, and for an import reads `document`. Returns EX_OK, or prints
 * what is wrong and returns an exit status. */
int wh_ctl_request_fill(json_t *request, struct wh_document *document,
			const struct wh_ctl_options *options);
