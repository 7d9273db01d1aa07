/* The part of the status that control does not know: the process, its listeners, and the NIC. */
#pragma once

#include <jansson.h>

#include "control/cmd/wirehare/broker.h"

/* For the main thread. */
void wh_status_add(const struct wh_broker *broker, uint64_t started_us, json_t *fields);
