/* Holds connections to their users' permissions. */
#pragma once

#include "control/conn/connection.h"
#include "control/meta/topic_permission.h"

struct wh_subscription;

/* Whether a running connection may do that to a queue or an exchange. If not, fills `error`. */
bool wh_rights_allow(const struct wh_connection *connection, enum wh_right right, bool is_exchange,
		     struct wh_bytes name, struct wh_error *error);

/* The one that holds a running connection to certain keys on that exchange, or NULL. */
const struct wh_topic_permission *wh_rights_topic_permission(const struct wh_connection *connection,
							     struct wh_bytes exchange);

/* Tells the session what it needs to check publishes. It forgets what it was allowed before. */
void wh_rights_tell_conn(struct wh_control *control, const struct wh_connection *connection);

/* After a change to its user's tags or permissions: tells the session, or closes the connection. */
void wh_rights_review_connection(struct wh_control *control, struct wh_connection *connection);

/* The same for a consumer, whose channel is closed if it may no longer read. */
void wh_rights_review_consumer(struct wh_control *control, const struct wh_subscription *consumer);
