/* The connection handshake, from connection.start to connection.open-ok. */
#pragma once

#include "control/conn/request.h"

void wh_handshake_start(struct wh_ctrl_conn *connection);

/* Handles a method on channel 0 of a connection that is not open yet. `password` is what
 * wh_login_check_password has left in the request. */
void wh_handshake_continue(struct wh_ctrl_conn *connection, const struct wh_method *method,
			   const struct wh_password_check *password);

/* login.c */

struct wh_bytes wh_login_mechanisms(const struct wh_ctrl_conn *connection);

/* Returns true unless the request is a connection.start-ok whose password has yet to be checked
 * against the user's current hash. Then it takes the request, and calls `then` for another try. */
bool wh_login_check_password(struct wh_request *request, struct wh_ctrl_conn *connection,
			     wh_completion_fn *then);

/* Sets the connection's user and mechanism, or logs why not and returns false. */
bool wh_login(struct wh_ctrl_conn *connection, const struct wh_method *start_ok,
	      const struct wh_password_check *password);
