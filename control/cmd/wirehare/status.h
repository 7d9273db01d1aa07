/* Adds what the control core does not know to the status: the process, listeners and NIC. */
#pragma once

#include <jansson.h>

#include "control/cmd/wirehare/broker.h"

/* Only the management thread may call this. */
void wh_status_add(const struct wh_broker *broker, uint64_t started_us, json_t *fields);
