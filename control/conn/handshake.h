/* From connection.start to connection.open-ok. */
#pragma once

#include "control/conn/connection.h"

void wh_handshake_start(struct wh_control *control, struct wh_connection *connection);

/* Takes a method on channel 0 of a connection that is not running yet. */
void wh_handshake_continue(struct wh_control *control, struct wh_connection *connection,
			   const struct wh_method *method);
