#include "control/conn/authorize.h"

#include "control/meta/exchange.h"

bool wh_ctrl_allows_all(const struct wh_ctrl_conn *connection, enum wh_access_kind access,
			struct wh_pattern **pattern)
{
	if (connection->user == NULL)
		return true;

	const struct wh_permission *permission =
		wh_permission_find(connection->user, connection->vhost);

	*pattern = permission != NULL ? permission->patterns[access] : NULL;
	return permission != NULL && permission->covers_all[access];
}

struct wh_error wh_ctrl_access_error(const struct wh_ctrl_conn *connection,
				     enum wh_access_kind access, bool is_exchange,
				     struct wh_bytes name)
{
	return wh_error_of(WH_ACCESS_REFUSED, WH_NO_METHOD,
			   "%s access to %s '%.*s' in vhost '%.*s' refused for user '%.*s'",
			   wh_access_names[access], is_exchange ? "exchange" : "queue",
			   WH_BYTES_ARGS(name), WH_BYTES_ARGS(connection->vhost->named.name),
			   WH_BYTES_ARGS(connection->user->named.name));
}

/* The `type` of a delayed-message exchange is its x-delayed-type, so it can be a topic exchange. */
const struct wh_topic_permission *wh_ctrl_topic_permission(const struct wh_ctrl_conn *connection,
							   struct wh_bytes exchange)
{
	const struct wh_exchange *found = wh_exchange_find(connection->vhost, exchange);

	return connection->user != NULL && found != NULL && found->type == WH_EXCHANGE_TOPIC
		       ? wh_topic_permission_find(connection->user, connection->vhost, exchange)
		       : NULL;
}

void wh_ctrl_send_permissions(const struct wh_ctrl_conn *connection)
{
	const struct wh_user *user = connection->user;
	bool checks_topics = user != NULL && wh_has_topic_permissions(user, connection->vhost);
	struct wh_msg_permissions msg = {
		.conn = connection->id,
		.vhost = connection->vhost->id,
		.writes_all = user == NULL ||
			      (!checks_topics &&
			       wh_permission_find(user, connection->vhost)->covers_all[WH_WRITE]),
		.checks_topics = checks_topics,
		.impersonates = user == NULL || wh_user_has_tag(user, "impersonator"),
	};

	WH_SEND_WITH_TAIL(connection->conns->ipc, wh_id_core(connection->id), WH_MSG_PERMISSIONS,
			  user != NULL ? user->named.name : wh_text(""), msg);
}

void wh_ctrl_reauthorize_conn(struct wh_ctrl_conn *connection)
{
	if (connection->state != WH_CONNECTION_RUNNING)
		return;
	if (wh_permission_find(connection->user, connection->vhost) != NULL) {
		wh_ctrl_send_permissions(connection);
		return;
	}
	wh_ctrl_conn_failf(connection, WH_CONNECTION_FORCED, WH_NO_METHOD,
			   "user '%.*s' no longer has access to vhost '%.*s'",
			   WH_BYTES_ARGS(connection->user->named.name),
			   WH_BYTES_ARGS(connection->vhost->named.name));
}
