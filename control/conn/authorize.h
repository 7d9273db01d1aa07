/* Enforces users' permissions on their connections. */
#pragma once

#include "control/conn/connection.h"
#include "control/meta/topic_permission.h"

struct wh_ctrl_consumer;

/* Whether an open connection has that access to a queue or exchange. If not, fills in `error`. */
bool wh_ctrl_authorize(const struct wh_ctrl_conn *connection, enum wh_access_kind access,
		       bool is_exchange, struct wh_bytes name, struct wh_error *error);

/* Returns the topic permission that restricts an open connection on that exchange, or NULL. */
const struct wh_topic_permission *wh_ctrl_topic_permission(const struct wh_ctrl_conn *connection,
							   struct wh_bytes exchange);

/* Sends the data core what it needs to check publishes. It drops its cached authorizations. */
void wh_ctrl_send_permissions(const struct wh_ctrl_conn *connection);

/* After a user's tags or permissions have changed: updates the connection, or closes it. */
void wh_ctrl_reauthorize_conn(struct wh_ctrl_conn *connection);

/* The same for a consumer. Its channel is closed if the user may no longer read the queue. */
void wh_ctrl_reauthorize_consumer(const struct wh_ctrl_consumer *consumer);
