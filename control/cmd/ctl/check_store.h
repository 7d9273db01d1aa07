/* wirehare-ctl check_store, which works on the files of a broker that is not running. */
#pragma once

#include "control/cmd/ctl/print.h"

/* Prints the report, and returns the exit status. `salvage_path` may be NULL. */
int wh_ctl_check_store(const char *path, const char *salvage_path,
		       const struct wh_ctl_format *format);
