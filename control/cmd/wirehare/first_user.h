/* default_user, default_pass and default_vhost create the first account of a new store. This
 * compares them with a store that already exists. */
#pragma once

#include "control/core/control.h"

/* The owner of `control` calls this as soon as the store is open. It logs where the store differs
 * from the settings, and returns false if that must keep a lone broker from starting. */
bool wh_first_user_check(const struct wh_control *control, const char *data_dir,
			 bool loads_definitions);
