/* What the files of dataplane/shard share. Owner of every struct: the shard's core. */
#pragma once

#include "dataplane/base/window.h"
#include "dataplane/shard/backlog.h"
#include "dataplane/shard/shard.h"

struct wh_shard_queue {
	uint64_t ready, unacknowledged;
	uint64_t ready_bytes, unacknowledged_bytes; /* of bodies */
	struct wh_list stirred_link;
	/* Consumers that may be able to take a message: by priority, and then the next one first.
	 */
	struct wh_list rotation;
	uint16_t lane_count;
	bool governed;    /* limits.c has a say in what is delivered next */
	bool expires;     /* it has had a message with a deadline */
	bool is_trimming; /* a policy has put it over a limit, perhaps by millions */
	bool durable;
	uint64_t key;                   /* in the store, or 0 without one */
	struct wh_stored_queue *stored; /* NULL until it has logged something */
	struct wh_queue_rules *rules;   /* NULL if it has none */
	struct wh_meter meter;
	struct wh_list consumers, gets;
	struct wh_shard_consumer *active; /* if the rules allow only one */
	struct wh_timer expiry;
	struct wh_shard *shard;
	wh_id id;
	struct wh_backlog lanes[]; /* by message priority */
};

enum wh_death {
	WH_DEATH_REJECTED,
	WH_DEATH_EXPIRED,
	WH_DEATH_MAXLEN,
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
	/* The key is the consumer's number for it. `alive` is one more than the size of its body,
	 * so that an ack need not touch the message. */
	struct wh_window_entry entry;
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
	int64_t priority;
	bool no_ack, cancelled;
	bool standby;       /* for the single active consumer */
	bool counted;       /* against the channel's prefetch */
	struct wh_get *get; /* the basic.get that it stands for, until that is answered */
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
	if (queue->ready > 0 && (queue->governed || !wh_list_empty(&queue->rotation)))
		wh_list_join(&shard->stirred, &queue->stirred_link);
}

/* In these two, a number that is subtracted is given negated. */
static inline void wh_queue_count_ready(struct wh_shard *shard, struct wh_shard_queue *queue,
					uint64_t count, uint64_t body_bytes)
{
	shard->ready += count;
	queue->ready += count;
	queue->ready_bytes += body_bytes;
}

static inline void wh_queue_count_unacknowledged(struct wh_shard *shard,
						 struct wh_shard_queue *queue, uint64_t count,
						 uint64_t body_bytes)
{
	shard->unacknowledged += count;
	queue->unacknowledged += count;
	queue->unacknowledged_bytes += body_bytes;
}

static inline void wh_queue_meter(struct wh_shard *shard, struct wh_shard_queue *queue,
				  enum wh_meter_flow flow, uint64_t count)
{
	wh_meter_add(&queue->meter, shard->now_us, flow, count);
	wh_meter_add(&shard->meter, shard->now_us, flow, count);
}

static inline struct wh_place wh_queue_take(struct wh_shard *shard, struct wh_shard_queue *queue,
					    struct wh_backlog *lane)
{
	struct wh_place place = wh_backlog_take(lane, shard->heap);

	wh_queue_count_ready(shard, queue, -1, -(uint64_t)wh_place_message(place)->body_bytes);
	return place;
}

static inline struct wh_shard_consumer *wh_rotation_consumer(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_shard_consumer, rotation_link);
}

/* Puts a consumer behind those of its priority. */
static inline void wh_rotation_join(struct wh_shard_consumer *consumer)
{
	struct wh_list *rotation = &consumer->queue->rotation, *before = rotation;

	while (before->prev != rotation &&
	       wh_rotation_consumer(before->prev)->priority < consumer->priority)
		before = before->prev;
	wh_list_append(before, &consumer->rotation_link);
}

/* Returns a consumer to its queue's rotation, since what held it back may have changed. */
static inline void wh_consumer_wake(struct wh_shard *shard, struct wh_shard_consumer *consumer)
{
	if (!consumer->cancelled && !consumer->standby && !wh_list_linked(&consumer->rotation_link))
		wh_rotation_join(consumer);
	wh_queue_stir(shard, consumer->queue);
}

/* stored.c */

/* For a place whose chunk `has_numbers`. */
void wh_queue_log_drop(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		       uint64_t dead_letter_shards);
void wh_queue_log_requeue(struct wh_shard *shard, struct wh_shard_queue *queue,
			  struct wh_place place);

/* The end of a taken message, whose dead letters, if any, went to these shards. */
static inline void wh_queue_discard(struct wh_shard *shard, struct wh_shard_queue *queue,
				    struct wh_place place, uint64_t dead_letter_shards)
{
	if (place.chunk->has_numbers)
		wh_queue_log_drop(shard, queue, place, dead_letter_shards);
	wh_place_discard(place, shard->post);
}

/* limits.c */

/* Whether it is over a limit, and has to drop messages from its front. */
bool wh_queue_overflows(const struct wh_shard_queue *queue);

/* Enqueues or refuses one message, and takes its reference to a blob. */
void wh_queue_admit(struct wh_shard *shard, struct wh_shard_queue *queue,
		    const struct wh_message *message, struct wh_publisher from);

/* The lane with the next message to deliver, which has not expired. NULL if there is none, if it
 * is not loaded yet, or if more have expired than one turn may deal with. */
struct wh_backlog *wh_queue_next_lane(struct wh_shard *shard, struct wh_shard_queue *queue);

/* Drops what has expired or is over the limit, and sets the timer for the next to expire. */
void wh_queue_enforce(struct wh_shard *shard, struct wh_shard_queue *queue);

void wh_shard_allow_expiries(struct wh_shard *shard);

/* dead_letter.c */

/* Does nothing unless the queue has a dead-letter exchange. The message is borrowed. Returns the
 * shards that it went to. */
uint64_t wh_dead_letter(struct wh_shard *shard, const struct wh_shard_queue *queue,
			const struct wh_message *message, enum wh_death reason);

/* dispatch.c */

/* Delivers all that the queue's consumers can take, and returns how many bytes that was. */
size_t wh_queue_dispatch(struct wh_shard *shard, struct wh_shard_queue *queue);

/* Takes the lane's oldest message and records it as the consumer's next delivery. */
struct wh_place wh_consumer_assign(struct wh_shard *shard, struct wh_shard_consumer *consumer,
				   struct wh_backlog *lane);

/* get.c */

void wh_queue_answer_gets(struct wh_shard *shard, struct wh_shard_queue *queue);
void wh_get_answer_empty(struct wh_shard *shard, struct wh_get *get);

/* For one whose channel the broker is closing: that is all the answer that it gets. */
void wh_get_abandon(struct wh_shard *shard, struct wh_get *get);

/* consumer.c */

struct wh_shard_consumer *wh_consumer_create(struct wh_shard *shard, wh_id id, wh_id queue_id,
					     wh_id session, wh_id channel_id);

/* What the consumer still holds is requeued or discarded. */
void wh_consumer_destroy(struct wh_shard *shard, struct wh_shard_consumer *consumer, bool requeue);

/* channel.c */

/* Finds the channel's record, or makes it. */
struct wh_shard_channel *wh_shard_channel(struct wh_shard *shard, wh_id session, wh_id id);

void wh_channel_starve(struct wh_shard *shard, struct wh_shard_channel *channel);
void wh_channel_settled(struct wh_shard *shard, struct wh_shard_channel *channel, uint64_t count);
void wh_shard_report_slots(struct wh_shard *shard);
