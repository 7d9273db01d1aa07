/* Prints what check_store has found. */
#pragma once

#include "control/cmd/ctl/print.h"
#include "control/fsck/definitions.h"

/* `salvage_path` is NULL unless a salvage has been written. */
void wh_ctl_report(const struct wh_survey *survey, const struct wh_vector *definitions,
		   const char *salvage_path, const struct wh_ctl_format *format);
