/* The connection handshake, from connection.start to connection.open-ok. */
#pragma once

#include "control/conn/connection.h"

void wh_handshake_start(struct wh_ctrl_conn *connection);

/* Handles a method on channel 0 of a connection that is not open yet. */
void wh_handshake_continue(struct wh_ctrl_conn *connection, const struct wh_method *method);

/* login.c */

#define WH_LOGIN_REASON_BYTES 400

struct wh_bytes wh_login_mechanisms(const struct wh_ctrl_conn *connection);

/* Sets the connection's user and mechanism, or returns false with a reason that is safe to log. */
bool wh_login(struct wh_ctrl_conn *connection, const struct wh_method *start_ok,
	      char reason[WH_LOGIN_REASON_BYTES]);
