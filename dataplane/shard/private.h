/* What the files of dataplane/shard share. Owner of every struct: the shard's core. */
#pragma once

#include "dataplane/base/window.h"
#include "dataplane/shard/backlog.h"
#include "dataplane/shard/shard.h"

struct wh_shard_queue {
	struct wh_backlog backlog;
	struct wh_list stirred_link;
	struct wh_list rotation; /* consumers that may be able to take a message, next one first */
	struct wh_list consumers;
	uint64_t unacknowledged;
	wh_id id;
};

/* A channel that has consumers on this shard. */
struct wh_shard_channel {
	uint64_t in_flight; /* to consumers that count against the channel's prefetch */
	uint64_t allowance; /* the most that may be in flight */
	bool starved;       /* a consumer has left its rotation for want of allowance */

	/* While the allowance is slots lent by control: */
	bool shared, asked, reported;
	uint32_t epoch;
	uint64_t slots_known; /* how many control believes that this shard holds */
	struct wh_list reporting_link;

	struct wh_list consumers; /* the one served longest ago first */
	struct wh_list session_link;
	wh_id id, session;
};

struct wh_delivery {
	struct wh_window_entry entry; /* the key is the consumer's number for it */
	struct wh_place place;
};

/* It outlives its cancellation for as long as it has deliveries in flight. */
struct wh_shard_consumer {
	struct wh_shard_queue *queue;
	struct wh_shard_channel *channel;
	struct wh_window deliveries;
	int64_t credit_bytes;
	uint64_t next_number;
	uint64_t in_flight, prefetch;
	size_t unshipped; /* the last deliveries, which this dispatch has assigned */
	bool no_ack, cancelled;
	bool counted; /* against the channel's prefetch */
	struct wh_list rotation_link, served_link, queue_link, channel_link;
	wh_id id;
};

static inline struct wh_delivery *wh_delivery_at(const struct wh_shard_consumer *consumer,
						 size_t index)
{
	return wh_window_at(&consumer->deliveries, sizeof(struct wh_delivery), index);
}

static inline void wh_queue_stir(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	if (queue->backlog.ready > 0 && !wh_list_empty(&queue->rotation))
		wh_list_join(&shard->stirred, &queue->stirred_link);
}

/* Returns a consumer to its queue's rotation, since what held it back may have changed. */
static inline void wh_consumer_wake(struct wh_shard *shard, struct wh_shard_consumer *consumer)
{
	if (!consumer->cancelled)
		wh_list_join(&consumer->queue->rotation, &consumer->rotation_link);
	wh_queue_stir(shard, consumer->queue);
}

/* dispatch.c */

/* Delivers all that the queue's consumers can take, and returns how many bytes that was. */
size_t wh_queue_dispatch(struct wh_shard *shard, struct wh_shard_queue *queue);

/* Takes the queue's oldest message and records it as the consumer's next delivery. */
struct wh_place wh_consumer_assign(struct wh_shard *shard, struct wh_shard_consumer *consumer);

/* consumer.c */

/* What the consumer still holds is requeued or discarded. */
void wh_consumer_destroy(struct wh_shard *shard, struct wh_shard_consumer *consumer, bool requeue);

/* channel.c */

/* Finds the channel's record, or makes it. */
struct wh_shard_channel *wh_shard_channel(struct wh_shard *shard, wh_id session, wh_id id);

void wh_channel_starve(struct wh_shard *shard, struct wh_shard_channel *channel);
void wh_channel_settled(struct wh_shard *shard, struct wh_shard_channel *channel, uint64_t count);
void wh_shard_report_slots(struct wh_shard *shard);
