#include "control/conn/authorize.h"

#include "control/conn/consumer.h"
#include "control/meta/exchange.h"

bool wh_ctrl_authorize(const struct wh_ctrl_conn *connection, enum wh_access_kind access,
		       bool is_exchange, struct wh_bytes name, struct wh_error *error)
{
	const struct wh_user *user = connection->user;

	if (is_exchange && name.size == 0)
		name = wh_text("amq.default");
	if (user == NULL ||
	    wh_permission_allows(wh_permission_find(user, connection->vhost), access, name))
		return true;
	*error = wh_error_of(WH_ACCESS_REFUSED, WH_NO_METHOD,
			     "%s access to %s '%.*s' in vhost '%.*s' refused for user '%.*s'",
			     wh_access_names[access], is_exchange ? "exchange" : "queue",
			     WH_BYTES_ARGS(name), WH_BYTES_ARGS(connection->vhost->named.name),
			     WH_BYTES_ARGS(user->named.name));
	return false;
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

void wh_ctrl_reauthorize_consumer(const struct wh_ctrl_consumer *consumer)
{
	struct wh_ctrl_channel *channel =
		wh_ctrl_channel_find(consumer->channel->conns, consumer->channel->id);
	const struct wh_meta_queue_options *queue = &consumer->queue->options;
	struct wh_error error;

	if (channel != NULL && !queue->is_reply_to &&
	    !wh_ctrl_authorize(channel->connection, WH_READ, false, queue->name, &error))
		wh_ctrl_channel_fail(channel, &error);
}
