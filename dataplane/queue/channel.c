/* What a shard knows of channels: which consumers go when one ends, and its channel-wide prefetch.
 * control/conn/prefetch.c is the other side of that. */
#include "dataplane/queue/private.h"

struct conn {
	struct wh_list channels;
};

struct wh_shard_channel *wh_shard_channel(struct wh_shard *shard, wh_id conn_id, wh_id id)
{
	struct wh_shard_channel *channel = wh_idmap_get(&shard->channels, id);

	if (channel != NULL)
		return channel;

	struct conn *conn = wh_idmap_get(&shard->conns, conn_id);

	if (conn == NULL) {
		conn = wh_heap_alloc(shard->heap, sizeof(*conn));
		wh_list_init(&conn->channels);
		wh_idmap_put(&shard->conns, shard->heap, conn_id, conn);
	}
	channel = wh_heap_alloc(shard->heap, sizeof(*channel));
	*channel = (struct wh_shard_channel){ .id = id, .conn = conn_id, .allowance = UINT64_MAX };
	wh_list_init(&channel->reporting_link);
	wh_list_init(&channel->consumers);
	wh_list_append(&conn->channels, &channel->conn_link);
	wh_idmap_put(&shard->channels, shard->heap, id, channel);
	return channel;
}

uint64_t wh_queue_longest_held_us(const struct wh_shard_queue *queue, wh_id conn_id)
{
	struct conn *conn = wh_idmap_get(&queue->shard->conns, conn_id);
	uint64_t longest_us = 0;
	bool holds_any = false;

	WH_LIST_FOR_EACH(channel_link, &conn->channels) {
		struct wh_shard_channel *channel =
			WH_CONTAINER_OF(channel_link, struct wh_shard_channel, conn_link);

		WH_LIST_FOR_EACH(link, &channel->consumers) {
			const struct wh_shard_consumer *consumer =
				WH_CONTAINER_OF(link, struct wh_shard_consumer, channel_link);

			if (consumer->queue != queue || consumer->no_ack ||
			    consumer->in_flight + consumer->unshipped == 0)
				continue;
			holds_any = true;
			longest_us = WH_MAX(longest_us, wh_consumer_longest_held_us(consumer));
		}
	}
	return holds_any ? longest_us : WH_NEVER;
}

/* It matters only whether that is more than one. */
static uint64_t held_by(const struct wh_shard_channel *channel)
{
	uint64_t count = 0;

	for (struct wh_list *link = channel->consumers.next;
	     link != &channel->consumers && count <= 1; link = link->next)
		count += WH_CONTAINER_OF(link, struct wh_shard_consumer, channel_link)->in_flight;
	return count;
}

static struct wh_return blame(enum wh_close_reason why, uint64_t held)
{
	static const struct wh_return reasons[] = {
		[WH_CLOSE_ORDERLY] = { WH_RETURN_CLOSED },
		[WH_CLOSE_PEER_LOST] = { WH_RETURN_LOST },
		[WH_CLOSE_SHUTDOWN] = { WH_RETURN_BLAMELESS },
	};

	return (struct wh_return){ reasons[why].how, .among_others = held > 1 };
}

/* `held` is by all that go together. */
static void release(struct wh_shard *shard, struct wh_shard_channel *channel,
		    enum wh_close_reason why, uint64_t held)
{
	channel->starved = channel->shared = false;
	wh_list_remove(&channel->reporting_link);
	wh_list_remove(&channel->conn_link);
	wh_idmap_remove(&shard->channels, shard->heap, channel->id);
	if (channel->consumer_count > WH_MANY_CONSUMERS &&
	    channel->only_queue != WH_SEVERAL_QUEUES) {
		wh_queue_release_channel(shard, wh_idmap_get(&shard->queues, channel->only_queue),
					 channel, blame(why, held));
		return;
	}
	WH_LIST_FOR_EACH(link, &channel->consumers) {
		struct wh_shard_consumer *consumer =
			WH_CONTAINER_OF(link, struct wh_shard_consumer, channel_link);

		if (why == WH_CLOSE_PEER_LOST && consumer->no_ack && consumer->next_number > 0)
			consumer->queue->unread =
				(struct wh_incident){ shard->now_us, consumer->next_number };
		wh_consumer_release(shard, consumer, blame(why, held));
	}
	wh_heap_free(shard->heap, channel);
}

/* One mail does it all, so that everything is back in its position before the next delivery. */
void wh_shard_on_release(struct wh_shard *shard, const struct wh_msg_release *msg)
{
	struct conn *conn = wh_idmap_get(&shard->conns, msg->conn);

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

static void feed(struct wh_shard *shard, struct wh_shard_channel *channel)
{
	if (!channel->starved)
		return;
	channel->starved = false;
	WH_LIST_FOR_EACH(link, &channel->consumers)
		wh_consumer_wake(shard,
				 WH_CONTAINER_OF(link, struct wh_shard_consumer, channel_link));
}

void wh_channel_starve(struct wh_shard *shard, struct wh_shard_channel *channel)
{
	channel->starved = true;
	if (channel->shared)
		wh_list_join(&shard->reporting, &channel->reporting_link);
}

void wh_channel_settled(struct wh_shard *shard, struct wh_shard_channel *channel, uint64_t count)
{
	channel->in_flight -= count;
	if (channel->shared) {
		/* The slots go back to control, so that every shard gets its turn. */
		channel->allowance -= count;
		wh_list_join(&shard->reporting, &channel->reporting_link);
	} else {
		feed(shard, channel);
	}
}

void wh_shard_on_channel_prefetch(struct wh_shard *shard, const struct wh_msg_channel_prefetch *msg)
{
	struct wh_shard_channel *channel = wh_shard_channel(shard, msg->conn, msg->channel);

	channel->epoch = msg->epoch;
	channel->shared = msg->shared;
	channel->asked = channel->reported = false;
	channel->slots_known = 0;
	wh_list_remove(&channel->reporting_link);
	if (msg->shared) {
		channel->allowance = channel->in_flight;
		wh_list_append(&shard->reporting, &channel->reporting_link);
	} else {
		channel->allowance = msg->limit > 0 ? msg->limit : UINT64_MAX;
		feed(shard, channel);
	}
}

void wh_shard_on_prefetch_grant(struct wh_shard *shard, const struct wh_msg_prefetch_grant *msg)
{
	struct wh_shard_channel *channel = wh_idmap_get(&shard->channels, msg->channel);

	if (channel == NULL)
		return;
	channel->allowance += msg->slots;
	channel->slots_known += msg->slots;
	channel->asked = false;
	feed(shard, channel);
	wh_list_join(&shard->reporting, &channel->reporting_link);
}

/* Runs after dispatch, so that slots which were lent and are still unused go back as well. */
void wh_shard_report_slots(struct wh_shard *shard)
{
	while (!wh_list_empty(&shard->reporting)) {
		struct wh_shard_channel *channel =
			WH_LIST_POP(&shard->reporting, struct wh_shard_channel, reporting_link);
		struct wh_msg_prefetch_report report = {
			.channel = channel->id,
			.change = (int64_t)(channel->in_flight - channel->slots_known),
			.epoch = channel->epoch,
			.wants_more = channel->starved && !channel->asked,
		};

		channel->allowance = channel->slots_known = channel->in_flight;
		channel->asked |= report.wants_more;
		if (report.change != 0 || report.wants_more || !channel->reported)
			WH_SEND(shard->ipc, shard->ipc->control, WH_MSG_PREFETCH_REPORT, report);
		channel->reported = true;
	}
}
