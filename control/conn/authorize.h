/* Holds connections to their users' permissions. */
#pragma once

#include "control/conn/connection.h"
#include "control/meta/topic_permission.h"

struct wh_ctrl_consumer;

/* Whether a running connection may do that to a queue or an exchange. If not, fills `error`. */
bool wh_ctrl_authorize(const struct wh_ctrl_conn *connection, enum wh_access_kind access,
		       bool is_exchange, struct wh_bytes name, struct wh_error *error);

/* The one that holds a running connection to certain keys on that exchange, or NULL. */
const struct wh_topic_permission *wh_ctrl_topic_permission(const struct wh_ctrl_conn *connection,
							   struct wh_bytes exchange);

/* Tells the session what it needs to check publishes. It forgets what it was allowed before. */
void wh_ctrl_send_permissions(const struct wh_ctrl_conn *connection);

/* After a change to its user's tags or permissions: tells the session, or closes the connection. */
void wh_ctrl_reauthorize_conn(struct wh_ctrl_conn *connection);

/* The same for a consumer, whose channel is closed if it may no longer read. */
void wh_ctrl_reauthorize_consumer(const struct wh_ctrl_consumer *consumer);
