/* The limits that a run sets on its broker, and the checks that they hold after every poll. */
#pragma once

#include "control/core/control.h"
#include "dataplane/lcore/lcore.h"

/* Call it after the store is opened, and before the first poll. */
void bounds_start(void);

/* Call it before each poll of the control core. It sets the plan's vhost limits, once. */
void bounds_limit_vhost(struct wh_control *control);

/* Call it after each poll of any role. */
void bounds_check(const struct wh_control *control, size_t heap_bytes);

/* Whether nothing is charged, reserved or in flight any more, once all queues have gone. */
bool bounds_are_released(const struct wh_control *control);
bool bounds_core_is_released(const struct wh_lcore *core);
