/* The last steps of the start, which wait for the running broker. */
#pragma once

#include "control/cmd/wirehare/settings.h"
#include "control/mgmt/desk.h"

/* Loads the definitions, lets clients in and says that the broker is ready. It blocks, so it is not
 * for the main thread. Returns false, having logged why, if the broker should stop. */
bool wh_open_for_clients(struct wh_desk *desk, const struct wh_settings *settings);
