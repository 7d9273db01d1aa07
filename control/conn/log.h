/* The log's lines about clients, which name the user, the virtual host and the client. */
#pragma once

#include "control/conn/connection.h"

/* The names are borrowed from the connection. */
struct wh_log_context wh_ctrl_conn_context(const struct wh_ctrl_conn *connection,
					   enum wh_log_level level, enum wh_log_topic topic);

void wh_ctrl_conn_log(const struct wh_ctrl_conn *connection, enum wh_log_level level,
		      enum wh_log_topic topic, const char *format, ...) WH_PRINTF(4, 5);

/* Call it for a method that has succeeded. It is logged if it changes the topology, and came from
 * the API or an import. Clients' own declarations are too frequent for that. */
void wh_ctrl_conn_log_method(const struct wh_ctrl_conn *connection, const struct wh_method *method);
