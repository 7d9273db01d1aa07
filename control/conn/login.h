/* Finds out who a client is, from its connection.start-ok. */
#pragma once

#include "control/conn/connection.h"

#define WH_LOGIN_REASON_BYTES 400

struct wh_bytes wh_login_mechanisms(const struct wh_connection *connection);

/* Sets the connection's user and mechanism, or else gives a reason that is fit for the log. */
bool wh_login(const struct wh_control *control, struct wh_connection *connection,
	      const struct wh_method *start_ok, char reason[WH_LOGIN_REASON_BYTES]);
