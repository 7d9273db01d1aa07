/* The limits that a run sets its broker, and the checks that it stays within them at every step. */
#pragma once

#include "control/core/control.h"
#include "dataplane/lcore/lcore.h"

/* For a broker that has its store, and has had no turn yet. */
void bounds_start(void);

/* Before each turn of control. */
void bounds_limit_host(struct wh_control *control);

/* After each turn of a role. */
void bounds_check(const struct wh_control *control, size_t heap_bytes);

/* Whether nothing is charged, reserved or in flight any more, once all queues have gone. */
bool bounds_are_released(const struct wh_control *control);
bool bounds_core_is_released(const struct wh_lcore *core);
