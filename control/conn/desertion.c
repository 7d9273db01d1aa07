#include "control/conn/desertion.h"

#include "control/conn/channel.h"
#include "control/conn/consumer.h"
#include "control/store/store.h"

/* Releasing undoes the acks that the client sent after the method. So a sync that is merely under
 * way is waited for. */
#define SLOW_DISK_US (250 * WH_MILLISECOND_US)
#define LOOK_US (50 * WH_MILLISECOND_US)

/* The acks of a transaction must take effect along with its publishes, which may be in their queues
 * already. So the messages that it settles stay held. */
static bool may_be_committing(const struct wh_control_channel *channel)
{
	return channel->id == channel->connection->committing &&
	       !wh_window_empty(&channel->ledger.held);
}

static struct wh_control_channel *channel_at(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_control_channel, connection_link);
}

static void tell_shards(struct wh_control *control, uint64_t shards, wh_id conn, wh_id channel)
{
	WH_FOR_EACH_BIT(shard, shards)
		WH_SEND(control->ipc, shard, WH_MSG_RELEASE,
			(struct wh_msg_release){ conn, channel, WH_CLOSE_PEER_LOST });
}

static void release_channel(struct wh_control *control, struct wh_control_channel *channel)
{
	WH_LIST_FOR_EACH(link, &channel->consumers) {
		struct wh_subscription *consumer =
			WH_CONTAINER_OF(link, struct wh_subscription, channel_link);

		(may_be_committing(channel) ? wh_subscription_evict
					    : wh_subscription_remove)(control, consumer);
	}
	if (may_be_committing(channel))
		wh_ledger_requeue_all(&channel->ledger, control->ipc);
	else
		wh_ledger_clear(&channel->ledger, control->heap);
}

static void release(struct wh_control *control, struct wh_connection *connection)
{
	bool is_whole = true;

	WH_LIST_FOR_EACH(link, &connection->channels) {
		wh_ledger_catch_up(&channel_at(link)->ledger, control->ipc);
		is_whole &= !may_be_committing(channel_at(link));
	}
	/* One mail for all its channels lets a shard see what the client held together. */
	if (is_whole)
		tell_shards(control, connection->shards, connection->id, 0);
	WH_LIST_FOR_EACH(link, &connection->channels) {
		struct wh_control_channel *channel = channel_at(link);

		if (!is_whole && !may_be_committing(channel))
			tell_shards(control, channel->shards, connection->id, channel->id);
		release_channel(control, channel);
	}
	while (!wh_list_empty(&connection->exclusive_queues))
		wh_queue_doom(control, WH_LIST_FIRST(&connection->exclusive_queues, struct wh_queue,
						     owner_link));
	wh_connection_uncount(control, connection);
	connection->is_released = true;
}

static bool is_disk_in_trouble(const struct wh_control *control)
{
	if (control->store == NULL)
		return false;

	struct wh_store_status disk = wh_store_status(control->store);

	return disk.is_failing || disk.silence_us >= SLOW_DISK_US;
}

/* It goes on looking, since the client's later methods may take more, and wait again. */
static void look(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_connection *connection = WH_CONTAINER_OF(timer, struct wh_connection, desertion);
	struct wh_control *control = connection->control;

	if (connection->state != WH_CONNECTION_RUNNING)
		return;
	if (connection->blocked || is_disk_in_trouble(control))
		release(control, connection);
	wh_timer_set(&control->wheel, timer,
		     now_us + (connection->is_released ? WH_SECOND_US : LOOK_US));
}

void wh_connection_on_peer_gone(struct wh_control *control, const struct wh_msg_peer_gone *msg)
{
	struct wh_connection *connection = wh_idmap_get(&control->connections_by_id, msg->conn);

	if (connection == NULL)
		return;
	connection->committing = msg->committing;
	wh_timer_stop(&connection->desertion);
	wh_timer_init(&connection->desertion, look);
	look(&connection->desertion, control->now_us);
}
