/* A session's copy of its channels, which control opens and closes. */
#include "dataplane/conn/private.h"

static void open_channel(struct wh_conn *conn, wh_id id, uint16_t number)
{
	struct wh_conn_table *conns = conn->core;
	struct wh_channel *channel = wh_heap_alloc(conns->heap, sizeof(*channel));

	*channel = (struct wh_channel){ .conn = conn, .id = id, .number = number };
	wh_list_init(&channel->consumers);
	wh_list_init(&channel->uncommitted);
	wh_list_init(&channel->confirming_link);
	wh_list_append(&conn->channels, &channel->conn_link);
	wh_idmap_put(&conn->channels_by_number, conns->heap, number, channel);
	wh_idmap_put(&conns->channels, conns->heap, id, channel);
}

/* From here on, mail from shards no longer finds the channel, and late deliveries are dropped. */
static void stop_channel(struct wh_channel *channel)
{
	struct wh_conn_table *conns = channel->conn->core;

	channel->failed = true;
	WH_LIST_FOR_EACH(link, &channel->consumers)
		wh_consumer_forget(WH_CONTAINER_OF(link, struct wh_consumer, channel_link));
	wh_publish_abandon(channel);
	wh_transaction_end(channel, false);
	wh_confirms_forget(channel);
	wh_idmap_remove(&conns->channels, conns->heap, channel->id);
}

static void drop_channel(struct wh_channel *channel)
{
	struct wh_conn *conn = channel->conn;

	stop_channel(channel);
	conn->recent_channel = NULL;
	wh_list_remove(&channel->conn_link);
	wh_idmap_remove(&conn->channels_by_number, conn->core->heap, channel->number);
	wh_heap_free(conn->core->heap, channel);
}

void wh_conn_drop_channels(struct wh_conn *conn)
{
	WH_LIST_FOR_EACH(link, &conn->channels)
		drop_channel(WH_CONTAINER_OF(link, struct wh_channel, conn_link));
	wh_conn_leave_tenant(conn);
}

void wh_conn_abandon_transactions(struct wh_conn *conn)
{
	WH_LIST_FOR_EACH(link, &conn->channels) {
		struct wh_channel *channel = WH_CONTAINER_OF(link, struct wh_channel, conn_link);

		if (!channel->transacts || channel->failed || channel->id == conn->committing)
			continue;
		stop_channel(channel);
		wh_conn_unpark(conn, WH_PARKED_FOR_ROOM);
	}
}

/* A client takes recover-ok for the line between the deliveries that were requeued and those that
 * it still has to settle. Only the session knows which tags it has written when it draws that. */
static void recover(struct wh_channel *channel)
{
	struct wh_ipc *ipc = channel->conn->core->ipc;

	WH_SEND(ipc, ipc->control, WH_MSG_ACK,
		(struct wh_msg_ack){ channel->id, .method = WH_BASIC_RECOVER, .multiple = true,
				     .requeue = true });
	wh_conn_send(channel->conn, channel->number,
		     &(struct wh_method){ .id = WH_BASIC_RECOVER_OK });
}

void wh_conn_on_channel(struct wh_conn_table *conns, const struct wh_msg_channel *msg)
{
	struct wh_conn *conn = wh_idmap_get(&conns->conns, msg->conn);

	if (conn == NULL)
		return;
	if (msg->change == WH_CHANNEL_OPENED) {
		open_channel(conn, msg->channel, msg->number);
		return;
	}

	struct wh_channel *channel = wh_idmap_get(&conn->channels_by_number, msg->number);

	if (channel == NULL)
		return;
	switch (msg->change) {
	case WH_CHANNEL_CONFIRMS:
		wh_confirms_select(channel);
		return;
	case WH_CHANNEL_TRANSACTS:
		channel->transacts = true;
		return;
	case WH_CHANNEL_CANCELS:
		wh_channel_cancel_tag(channel, WH_MSG_TAIL(msg));
		return;
	case WH_CHANNEL_RECOVERS:
		recover(channel);
		return;
	case WH_CHANNEL_MAY_PUBLISH:
		wh_channel_may_publish(channel, WH_MSG_TAIL(msg));
		return;
	default:
		break;
	}
	if (msg->change == WH_CHANNEL_FAILED)
		stop_channel(channel);
	else
		drop_channel(channel);
	/* The publish that it was parked at may now be one to discard. */
	wh_conn_unpark(conn, WH_PARKED_FOR_ROOM);
}
