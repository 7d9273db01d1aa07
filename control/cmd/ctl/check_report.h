/* Prints what check_store has found. */
#pragma once

#include "control/cmd/ctl/print.h"
#include "control/fsck/fsck.h"

/* `salvage_path` is NULL unless a salvage has been written. */
void wh_ctl_report(const struct wh_fsck *fsck, const char *salvage_path,
		   const struct wh_ctl_format *format);
