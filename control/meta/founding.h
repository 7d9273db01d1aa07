/* The virtual host and the user that a new broker starts with. */
#pragma once

#include "control/core/control.h"

/* Makes them, unless the store says that this was done before. Later calls do nothing. */
void wh_access_found(struct wh_control *control);
