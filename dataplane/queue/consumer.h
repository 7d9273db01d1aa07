/* Consumers, their channels and their rotation, as every type of queue has them. Owner of every
 * struct: the shard's core. */
#pragma once

#include "dataplane/queue/queue.h"

#define WH_SEVERAL_QUEUES UINT64_MAX

/* A connection that has channels on this shard. */
struct wh_shard_conn {
	struct wh_list channels;
};

/* A channel that has consumers on this shard. */
struct wh_shard_channel {
	uint64_t in_flight;     /* deliveries that count against the channel's prefetch */
	uint64_t in_flight_max; /* the prefetch limit or, if `shared`, the credit from control */
	bool starved;           /* a consumer has left its rotation because of that limit */

	/* If `shared`, the channel has consumers on other shards too, and control grants credit. */
	bool shared, asked, reported; /* `asked` for more credit; `reported` in this generation */
	uint32_t generation;          /* of the latest CHANNEL_PREFETCH; each report repeats it */
	uint64_t credit_known;        /* how much credit control believes that this shard holds */
	struct wh_list reporting_link;

	struct wh_list consumers; /* least recently served first */
	struct wh_list conn_link;
	wh_id only_queue; /* of all its consumers so far, or WH_SEVERAL_QUEUES; 0 at first */
	size_t consumer_count;
	wh_id id, conn;
};

/* A cancelled consumer lives on for as long as it has deliveries in flight. */
struct wh_queue_consumer {
	struct wh_queue *queue;
	const struct wh_queue_type *type; /* the queue's, for prefetching before that is in cache */
	struct wh_shard_channel *channel; /* NULL while a job requeues the consumer's deliveries */
	int64_t credit_bytes;             /* granted by its connection as the send queue drains */
	uint64_t next_number;             /* each consumer's deliveries are numbered from 0 */
	uint64_t in_flight, prefetch;
	int64_t priority;
	uint64_t starved_us; /* when its credit ran out, or 0 */
	bool no_ack, cancelled;
	bool standby;             /* it waits to become the single active consumer */
	bool counted;             /* its deliveries count against the channel's prefetch */
	bool is_skipped;          /* the type has moved `rotation_link` to a list of its own */
	struct wh_queue_get *get; /* the unanswered basic.get that it stands for, or NULL */
	struct wh_list rotation_link, tier_link, queue_link, channel_link;
	wh_id id;
};

/* A basic.get that awaits its answer. It is served as a hidden consumer that takes one message. */
struct wh_queue_get {
	struct wh_msg_get msg;
	struct wh_queue_consumer *consumer;
	struct wh_list link;
};

/* rotation.c */

static inline struct wh_queue_consumer *wh_rotation_consumer(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_queue_consumer, rotation_link);
}

/* Call when a queue gets its first consumer with a priority. The next two need the tiers. */
void wh_rotation_start_tiers(struct wh_queue *queue);
void wh_rotation_join_tier(struct wh_queue_consumer *consumer);
void wh_rotation_leave_tier(struct wh_queue_consumer *consumer);

/* Puts a consumer behind the others of its priority. */
static inline void wh_rotation_join(struct wh_queue_consumer *consumer)
{
	if (consumer->queue->has_priorities)
		wh_rotation_join_tier(consumer);
	else
		wh_list_append(&consumer->queue->rotation, &consumer->rotation_link);
}

/* Harmless if the consumer is not in the rotation. */
static inline void wh_rotation_leave(struct wh_queue_consumer *consumer)
{
	if (wh_list_linked(&consumer->tier_link))
		wh_rotation_leave_tier(consumer);
	wh_list_remove(&consumer->rotation_link);
	consumer->is_skipped = false;
}

/* consumer.c */

/* Returns a consumer to its queue's rotation, because what held it back may have changed. */
static inline void wh_queue_consumer_wake(struct wh_queue_consumer *consumer)
{
	if (consumer->is_skipped)
		wh_rotation_leave(consumer);
	if (!consumer->cancelled && !consumer->standby && !wh_list_linked(&consumer->rotation_link))
		wh_rotation_join(consumer);
	wh_queue_note_room(consumer->queue);
	wh_queue_schedule(consumer->queue);
}

/* The type calls this for the deliveries that its `settle` or `release` has ended. */
void wh_queue_consumer_count_settled(struct wh_queue_consumer *consumer, uint64_t count,
				     uint64_t body_bytes);

/* Discards the consumer's deliveries, and answers its basic.get, if any, with get-empty. */
void wh_queue_consumer_destroy(struct wh_queue_consumer *consumer);

/* Call once a basic.get is answered. Its consumer stays. */
void wh_queue_get_free(struct wh_queue_get *get);

/* channel.c */

/* Returns how many of `wanted` more deliveries the channel's prefetch allows. If that is none, the
 * channel's consumers are woken when there is room. */
static inline uint64_t wh_shard_channel_room(struct wh_shard *shard,
					     struct wh_shard_channel *channel, uint64_t wanted)
{
	if (channel->in_flight < channel->in_flight_max)
		return WH_MIN(wanted, channel->in_flight_max - channel->in_flight);
	channel->starved = true;
	if (channel->shared)
		wh_list_join(&shard->reporting, &channel->reporting_link);
	return 0;
}
