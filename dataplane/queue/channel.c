/* A shard's view of channels: which consumers to release when a channel ends, and channel-wide
 * prefetch. control/conn/prefetch.c is the control core's side of prefetch. */
#include "dataplane/queue/private.h"

/* Each unacknowledged basic.get is a consumer, so a channel can have too many for one iteration. */
#define CONSUMERS_RELEASED_AT_ONCE 1024

struct wh_shard_channel *wh_shard_channel_ensure(struct wh_shard *shard, wh_id conn_id, wh_id id)
{
	struct wh_shard_channel *channel = wh_idmap_get(&shard->channels, id);

	if (channel != NULL)
		return channel;

	struct wh_shard_conn *conn = wh_idmap_get(&shard->conns, conn_id);

	if (conn == NULL) {
		conn = wh_heap_alloc(shard->heap, sizeof(*conn));
		wh_list_init(&conn->channels);
		wh_idmap_put(&shard->conns, shard->heap, conn_id, conn);
	}
	channel = wh_heap_alloc(shard->heap, sizeof(*channel));
	*channel =
		(struct wh_shard_channel){ .id = id, .conn = conn_id, .in_flight_max = UINT64_MAX };
	wh_list_init(&channel->reporting_link);
	wh_list_init(&channel->consumers);
	wh_list_append(&conn->channels, &channel->conn_link);
	wh_idmap_put(&shard->channels, shard->heap, id, channel);
	return channel;
}

/* Counts the channel's deliveries, but stops early once there is more than one. */
static uint64_t held_by(const struct wh_shard_channel *channel)
{
	uint64_t count = 0;

	for (struct wh_list *link = channel->consumers.next;
	     link != &channel->consumers && count <= 1; link = link->next)
		count += WH_CONTAINER_OF(link, struct wh_queue_consumer, channel_link)->in_flight;
	return count;
}

static struct wh_requeue_reason reason_of(enum wh_close_reason why, uint64_t held)
{
	static const struct wh_requeue_reason reasons[] = {
		[WH_CLOSE_ORDERLY] = { WH_REQUEUE_CLOSED },
		[WH_CLOSE_PEER_LOST] = { WH_REQUEUE_LOST },
		[WH_CLOSE_SHUTDOWN] = { WH_REQUEUE_SHUTDOWN },
	};

	return (struct wh_requeue_reason){ reasons[why].cause, .held_several = held > 1 };
}

/* `held` counts the deliveries of all channels that end together. */
static void release(struct wh_shard *shard, struct wh_shard_channel *channel,
		    enum wh_close_reason why, uint64_t held)
{
	channel->starved = channel->shared = false;
	wh_list_remove(&channel->reporting_link);
	wh_list_remove(&channel->conn_link);
	wh_idmap_remove(&shard->channels, shard->heap, channel->id);
	if (channel->consumer_count > CONSUMERS_RELEASED_AT_ONCE &&
	    channel->only_queue != WH_SEVERAL_QUEUES) {
		wh_queue_job_release_channel(wh_idmap_get(&shard->queues, channel->only_queue),
					     channel, reason_of(why, held));
		return;
	}
	WH_LIST_FOR_EACH(link, &channel->consumers) {
		struct wh_queue_consumer *consumer =
			WH_CONTAINER_OF(link, struct wh_queue_consumer, channel_link);

		if (why == WH_CLOSE_PEER_LOST && consumer->no_ack && consumer->next_number > 0)
			consumer->queue->lost_auto_ack =
				(struct wh_last_event){ shard->now_us, consumer->next_number };
		wh_queue_consumer_detach(consumer);
		wh_queue_job_release(consumer, reason_of(why, held));
	}
	wh_heap_free(shard->heap, channel);
}

/* One IPC message releases everything, so all is back in order before the next delivery. */
void wh_shard_on_release(struct wh_shard *shard, const struct wh_msg_release *msg)
{
	struct wh_shard_conn *conn = wh_idmap_get(&shard->conns, msg->conn);

	if (conn == NULL)
		return;
	if (msg->channel == 0) {
		uint64_t held = 0;

		WH_LIST_FOR_EACH(link, &conn->channels)
			held += held_by(WH_CONTAINER_OF(link, struct wh_shard_channel, conn_link));
		WH_LIST_FOR_EACH(link, &conn->channels)
			release(shard, WH_CONTAINER_OF(link, struct wh_shard_channel, conn_link),
				msg->why, held);
	} else {
		struct wh_shard_channel *channel = wh_idmap_get(&shard->channels, msg->channel);

		if (channel != NULL)
			release(shard, channel, msg->why, held_by(channel));
	}
	if (wh_list_empty(&conn->channels)) {
		wh_idmap_remove(&shard->conns, shard->heap, msg->conn);
		wh_heap_free(shard->heap, conn);
	}
}

static void wake_if_starved(struct wh_shard_channel *channel)
{
	if (!channel->starved)
		return;
	channel->starved = false;
	WH_LIST_FOR_EACH(link, &channel->consumers)
		wh_queue_consumer_wake(
			WH_CONTAINER_OF(link, struct wh_queue_consumer, channel_link));
}

void wh_shard_channel_settled(struct wh_shard *shard, struct wh_shard_channel *channel,
			      uint64_t count)
{
	channel->in_flight -= count;
	if (channel->shared) {
		/* The credit goes back to the control core, so that every shard gets a share. */
		channel->in_flight_max -= count;
		wh_list_join(&shard->reporting, &channel->reporting_link);
	} else {
		wake_if_starved(channel);
	}
}

void wh_shard_on_channel_prefetch(struct wh_shard *shard, const struct wh_msg_channel_prefetch *msg)
{
	struct wh_shard_channel *channel = wh_shard_channel_ensure(shard, msg->conn, msg->channel);

	channel->generation = msg->generation;
	channel->shared = msg->shared;
	channel->asked = channel->reported = false;
	channel->credit_known = 0;
	wh_list_remove(&channel->reporting_link);
	if (msg->shared) {
		channel->in_flight_max = channel->in_flight;
		wh_list_append(&shard->reporting, &channel->reporting_link);
	} else {
		channel->in_flight_max = msg->limit > 0 ? msg->limit : UINT64_MAX;
		wake_if_starved(channel);
	}
}

void wh_shard_on_prefetch_grant(struct wh_shard *shard, const struct wh_msg_prefetch_grant *msg)
{
	struct wh_shard_channel *channel = wh_idmap_get(&shard->channels, msg->channel);

	if (channel == NULL)
		return;
	channel->in_flight_max += msg->credit;
	channel->credit_known += msg->credit;
	channel->asked = false;
	wake_if_starved(channel);
	wh_list_join(&shard->reporting, &channel->reporting_link);
}

/* Runs after dispatch, so that credit which is still unused goes back to control as well. */
void wh_shard_report_prefetch(struct wh_shard *shard)
{
	while (!wh_list_empty(&shard->reporting)) {
		struct wh_shard_channel *channel =
			WH_LIST_POP(&shard->reporting, struct wh_shard_channel, reporting_link);
		struct wh_msg_prefetch_report report = {
			.channel = channel->id,
			.change = (int64_t)(channel->in_flight - channel->credit_known),
			.generation = channel->generation,
			.wants_more = channel->starved && !channel->asked,
		};

		channel->in_flight_max = channel->credit_known = channel->in_flight;
		channel->asked |= report.wants_more;
		if (report.change != 0 || report.wants_more || !channel->reported)
			WH_SEND(shard->ipc, shard->ipc->control, WH_MSG_PREFETCH_REPORT, report);
		channel->reported = true;
	}
}
