/* The second half of check_store: reads every live persistent message, as a broker would. */
#pragma once

#include "control/fsck/definitions.h"
#include "control/fsck/salvage.h"

/* Counts each queue's messages, and charges those that cannot be read to the survey's damages.
 * Copies the rest, and the definitions that stand, to `salvage` unless that is NULL. */
void wh_ctl_read_contents(struct wh_survey *survey, const struct wh_vector *definitions,
			  struct wh_salvage *salvage);
