/* Handles a client that disconnects while it is blocked, or while one of its methods waits for the
 * disk. The connection cannot end yet, since its remaining input must still be processed. But other
 * clients need its deliveries, exclusive queues and share of the limits, so those are released. */
#include "control/conn/consumer.h"

/* Releasing voids the acks that are still in the input, so we wait out a normal sync. */
#define SLOW_DISK_US (250 * WH_MILLISECOND_US)
#define CHECK_US (50 * WH_MILLISECOND_US)

/* A transaction's acks must take effect together with its publishes, which may be in their queues
 * already. So the deliveries that it settles are not requeued. */
static bool may_be_committing(const struct wh_ctrl_channel *channel)
{
	return channel->is_committing && !wh_window_empty(&channel->unacked.tx_acks);
}

static struct wh_ctrl_channel *channel_at(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_ctrl_channel, connection_link);
}

static void send_release(struct wh_ctrl_conns *conns, uint64_t shards, wh_id conn, wh_id channel)
{
	WH_FOR_EACH_BIT(shard, shards)
		WH_SEND(conns->ipc, shard, WH_MSG_RELEASE,
			(struct wh_msg_release){ conn, channel, WH_CLOSE_PEER_LOST });
}

static void release_channel(struct wh_ctrl_channel *channel)
{
	WH_LIST_FOR_EACH(link, &channel->consumers) {
		struct wh_ctrl_consumer *consumer =
			WH_CONTAINER_OF(link, struct wh_ctrl_consumer, channel_link);

		if (may_be_committing(channel))
			wh_ctrl_consumer_cancel(consumer, NULL);
		else
			wh_ctrl_consumer_remove(consumer);
	}
	if (may_be_committing(channel))
		wh_unacked_requeue_all(&channel->unacked, channel->conns->ipc);
	else
		wh_unacked_clear(&channel->unacked, channel->conns->heap);
}

static void release(struct wh_ctrl_conn *connection)
{
	struct wh_ctrl_conns *conns = connection->conns;
	bool releases_all = true;

	WH_LIST_FOR_EACH(link, &connection->channels) {
		wh_unacked_catch_up(&channel_at(link)->unacked, conns->ipc);
		releases_all &= !may_be_committing(channel_at(link));
	}
	/* One RELEASE for all channels lets a shard see which messages were held together. */
	if (releases_all)
		send_release(conns, connection->shards, connection->id, 0);
	WH_LIST_FOR_EACH(link, &connection->channels) {
		struct wh_ctrl_channel *channel = channel_at(link);

		if (!releases_all && !may_be_committing(channel))
			send_release(conns, channel->shards, connection->id, channel->id);
		release_channel(channel);
	}
	while (!wh_list_empty(&connection->exclusive_queues))
		wh_meta_queue_schedule_delete(WH_LIST_FIRST(&connection->exclusive_queues,
							    struct wh_meta_queue, owner_link));
	wh_ctrl_conn_uncount(connection);
	connection->is_released = true;
}

static bool is_disk_in_trouble(const struct wh_store *store)
{
	if (store == NULL)
		return false;

	struct wh_store_status disk = wh_store_status(store);

	return disk.is_failing || disk.lacks_copies || disk.unresponsive_us >= SLOW_DISK_US;
}

/* The check repeats, since the client's remaining methods may acquire more, and then wait again. */
static void on_check(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_ctrl_conn *connection =
		WH_CONTAINER_OF(timer, struct wh_ctrl_conn, peer_gone_timer);

	if (connection->state != WH_CONNECTION_RUNNING)
		return;
	if (connection->blocked || is_disk_in_trouble(connection->conns->meta->store))
		release(connection);
	wh_timer_set(&connection->conns->base->wheel, timer,
		     now_us + (connection->is_released ? WH_SECOND_US : CHECK_US));
}

static void mark_committing(struct wh_ctrl_conn *connection, struct wh_bytes ids)
{
	const wh_id *id = (const void *)ids.data;

	WH_LIST_FOR_EACH(link, &connection->channels)
		channel_at(link)->is_committing = false;
	for (size_t at = 0; at < ids.size / sizeof(*id); at++) {
		struct wh_ctrl_channel *channel =
			wh_idmap_get(&connection->conns->channels_by_id, id[at]);

		if (channel != NULL)
			channel->is_committing = true;
	}
}

void wh_ctrl_conn_on_peer_gone(struct wh_ctrl_conns *conns, const struct wh_msg_conn *msg)
{
	struct wh_ctrl_conn *connection = wh_idmap_get(&conns->connections_by_id, msg->conn);

	if (connection == NULL)
		return;
	wh_ctrl_conn_close_flow(connection);
	mark_committing(connection, WH_MSG_TAIL(msg));
	wh_timer_stop(&connection->peer_gone_timer);
	wh_timer_init(&connection->peer_gone_timer, on_check);
	on_check(&connection->peer_gone_timer, conns->base->now_us);
}
