/* Enforces users' permissions on their connections. */
#pragma once

#include "control/conn/connection.h"
#include "control/meta/topic_permission.h"

/* Whether an open connection has that access to every queue and exchange. If not, `pattern` is set
 * to what their names must match, or to NULL if it has access to none. */
bool wh_ctrl_allows_all(const struct wh_ctrl_conn *connection, enum wh_access_kind access,
			struct wh_pattern **pattern);

struct wh_error wh_ctrl_access_error(const struct wh_ctrl_conn *connection,
				     enum wh_access_kind access, bool is_exchange,
				     struct wh_bytes name);

/* Returns the topic permission that restricts an open connection on that exchange, or NULL. */
const struct wh_topic_permission *wh_ctrl_topic_permission(const struct wh_ctrl_conn *connection,
							   struct wh_bytes exchange);

/* Sends the data core what it needs to check publishes. It drops its cached authorizations. */
void wh_ctrl_send_permissions(const struct wh_ctrl_conn *connection);

/* After a user's tags or permissions have changed: updates the connection, or closes it. */
void wh_ctrl_reauthorize_conn(struct wh_ctrl_conn *connection);
