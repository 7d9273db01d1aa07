/* wirehare-ctl check_store, which works on the files of a broker that is not running. */
#pragma once

#include "control/cmd/ctl/print.h"

/* `salvage_path` may be NULL. Prints its report, and returns the exit status. */
int wh_ctl_check_store(const char *path, const char *salvage_path,
		       const struct wh_ctl_format *format);
