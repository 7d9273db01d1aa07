#include "control/conn/rights.h"

#include "control/conn/consumer.h"
#include "control/meta/exchange.h"

bool wh_rights_allow(const struct wh_connection *connection, enum wh_right right, bool is_exchange,
		     struct wh_bytes name, struct wh_error *error)
{
	const struct wh_user *user = connection->user;

	if (is_exchange && name.size == 0)
		name = wh_text("amq.default");
	if (user == NULL ||
	    wh_permission_allows(wh_permission_find(user, connection->vhost), right, name))
		return true;
	*error = wh_error_of(WH_ACCESS_REFUSED, WH_NO_METHOD,
			     "%s access to %s '%.*s' in vhost '%.*s' refused for user '%.*s'",
			     wh_right_names[right], is_exchange ? "exchange" : "queue",
			     WH_BYTES_ARGS(name), WH_BYTES_ARGS(connection->vhost->named.name),
			     WH_BYTES_ARGS(user->named.name));
	return false;
}

/* A delayed-message exchange has the type that it routes by. */
const struct wh_topic_permission *wh_rights_topic_permission(const struct wh_connection *connection,
							     struct wh_bytes exchange)
{
	const struct wh_exchange *found = wh_exchange_find(connection->vhost, exchange);

	return connection->user != NULL && found != NULL && found->type == WH_EXCHANGE_TOPIC
		       ? wh_topic_permission_find(connection->user, connection->vhost, exchange)
		       : NULL;
}

void wh_rights_tell_conn(struct wh_control *control, const struct wh_connection *connection)
{
	const struct wh_user *user = connection->user;
	bool checks_topics = user != NULL && wh_has_topic_permissions(user, connection->vhost);
	struct wh_msg_permissions msg = {
		.conn = connection->id,
		.host = connection->vhost->id,
		.writes_all = user == NULL ||
			      (!checks_topics &&
			       wh_permission_find(user, connection->vhost)->covers_all[WH_WRITE]),
		.checks_topics = checks_topics,
		.impersonates = user == NULL || wh_user_has_tag(user, "impersonator"),
	};

	WH_SEND_WITH_TAIL(control->ipc, wh_id_core(connection->id), WH_MSG_PERMISSIONS,
			  user != NULL ? user->named.name : wh_text(""), msg);
}

void wh_rights_review_connection(struct wh_control *control, struct wh_connection *connection)
{
	if (connection->state != WH_CONNECTION_RUNNING)
		return;
	if (wh_permission_find(connection->user, connection->vhost) != NULL) {
		wh_rights_tell_conn(control, connection);
		return;
	}

	struct wh_error error = wh_error_of(WH_CONNECTION_FORCED, WH_NO_METHOD,
					    "user '%.*s' no longer has access to vhost '%.*s'",
					    WH_BYTES_ARGS(connection->user->named.name),
					    WH_BYTES_ARGS(connection->vhost->named.name));

	wh_connection_fail(control, connection, &error);
}

void wh_rights_review_consumer(struct wh_control *control, const struct wh_subscription *consumer)
{
	struct wh_control_channel *channel = wh_channel_find(control, consumer->channel->id);
	const struct wh_queue_options *queue = &consumer->queue->options;
	struct wh_error error;

	if (channel != NULL && !queue->for_replies &&
	    !wh_rights_allow(channel->connection, WH_READ, false, queue->name, &error))
		wh_channel_fail(control, channel, &error);
}
