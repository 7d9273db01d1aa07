/* What the files of dataplane/queue share. Owner of every struct: the shard's core. */
#pragma once

#include "dataplane/lib/window.h"
#include "dataplane/queue/backlog.h"
#include "dataplane/queue/shard.h"

/* As in RabbitMQ, a quorum queue's priorities from 5 on are high, and those get two deliveries for
 * each normal one. */
#define WH_HIGH_PRIORITY_MIN 5
#define WH_HIGH_STREAK_MAX 2

/* What a queue's tenant is charged for it. Only bodies are counted as they come and go. All else
 * that its messages have is known as they come, and is taken to go in equal parts. */
struct wh_charge {
	struct wh_list link;
	uint64_t queued_bytes, promised_bytes;
	uint64_t other_bytes, other_count;
};

struct wh_shard_queue {
	uint64_t ready, unacknowledged;
	uint64_t ready_bytes, unacknowledged_bytes; /* of bodies */
	struct wh_list stirred_link;
	/* Consumers that may be able to take a message: by priority, and then by turn. */
	struct wh_list rotation;
	struct wh_list tiers; /* the first of each priority among those, if it `has_priorities` */
	struct wh_charge charge;
	struct wh_list jobs;
	uint32_t settling; /* of those jobs, which come before any delivery */
	uint32_t tenant;
	bool has_priorities; /* among its consumers, now or earlier */
	uint16_t subqueue_count;
	bool inspects;    /* its rules look at each message that comes */
	bool governed;    /* limits.c has a say in what is delivered next */
	bool expires;     /* it has had a message with a deadline */
	bool is_trimming; /* a policy has put it over a limit, perhaps by millions */
	bool durable;
	bool is_quorum;
	uint8_t high_streak; /* a quorum queue's deliveries of high priority since a normal one */
	uint64_t key;        /* in the store, or 0 without one */
	struct wh_stored_queue *stored; /* NULL until it has logged something */
	struct wh_queue_args *rules;    /* NULL if it has none */
	struct wh_retries *retries;     /* NULL unless a message has failed, or is delayed */
	struct wh_deferred *deferred;   /* NULL unless a dead message has no room for its letter */
	struct wh_forwarder *forwarder; /* NULL unless it is a holder or a spool, and is sending */
	struct wh_shard_queue *spool;   /* NULL until it has had to keep a dead letter */
	struct wh_shard_queue *source;  /* of a spool */
	struct wh_losses *losses;       /* NULL until it has had one */
	struct wh_idmap *throttled;     /* the channels that wait for it; NULL for none */
	struct wh_timetable *timetable; /* NULL until it has paged out a message that waits */
	struct wh_list busy_link, front_link;
	uint64_t flowed_us; /* see wh_queue_note_delivery */
	struct wh_meter meter;
	struct wh_timing waiting, acking;
	struct wh_incident unread, returning;
	uint64_t taken_us;          /* of the latest basic.get */
	uint64_t peeked_until_us;   /* it loads its front as if it had a consumer */
	uint64_t next_look_back_us; /* at all that was put back, for what has expired */
	struct wh_list consumers, gets;
	struct wh_shard_consumer *active; /* if the rules allow only one */
	struct wh_timer expiry;
	struct wh_shard *shard;
	wh_id id;
	struct wh_backlog subqueues[]; /* by message priority */
};

#define WH_SEVERAL_QUEUES UINT64_MAX

/* Each unacknowledged basic.get is a consumer, so there can be more than one turn can remove. */
#define WH_MANY_CONSUMERS 1024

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
	struct wh_list conn_link;
	wh_id only_queue; /* of all its consumers so far; 0 before the first, or WH_SEVERAL_QUEUES
			   */
	size_t consumer_count;
	wh_id id, conn;
};

/* The key is the consumer's number for it. So that an ack need not touch the message, `alive` is a
 * set bit, then the time in ticks, and then the size of the body. */
struct wh_delivery {
	struct wh_window_entry entry;
	struct wh_place place;
};

#define WH_DELIVERY_SIZE_BITS 30
#define WH_DELIVERY_TICK_BITS 33 /* 25 days */
#define WH_DELIVERY_TICK_US 256

/* `alive`, but for the size. */
static inline uint64_t wh_delivery_stamp(uint64_t now_us)
{
	return wh_bit(63) | now_us / WH_DELIVERY_TICK_US << WH_DELIVERY_SIZE_BITS;
}

static inline uint64_t wh_delivery_age_us(uint64_t alive, uint64_t now_us)
{
	return ((now_us / WH_DELIVERY_TICK_US - (alive >> WH_DELIVERY_SIZE_BITS)) &
		wh_low_bits(WH_DELIVERY_TICK_BITS)) *
	       WH_DELIVERY_TICK_US;
}

/* Why a message is requeued. Owner: the caller. */
struct wh_return {
	enum {
		WH_RETURN_NACKED,
		WH_RETURN_REJECTED,
		WH_RETURN_CLOSED,    /* its channel or its connection, in good order */
		WH_RETURN_LOST,      /* its connection broke */
		WH_RETURN_BLAMELESS, /* the broker stops */
	} how;
	bool among_others; /* which were held too, and are requeued for the same reason */
};

/* It outlives its cancellation for as long as it has deliveries in flight. */
struct wh_shard_consumer {
	struct wh_shard_queue *queue;
	struct wh_shard_channel *channel; /* NULL while a job requeues what it held */
	struct wh_window deliveries;
	int64_t credit_bytes;
	uint64_t next_number;
	uint64_t in_flight, prefetch;
	uint64_t reserved; /* further deliveries that it has paid for */
	size_t unshipped;  /* the last deliveries, which this dispatch has assigned */
	int64_t priority;
	uint64_t starved_us; /* when its credit ran out, or 0 */
	bool no_ack, cancelled;
	bool standby;        /* for the single active consumer */
	bool counted;        /* against the channel's prefetch */
	struct wh_get *get;  /* the basic.get that it stands for, until that is answered */
	bool is_passed_over; /* and so out of the rotation: see suspect.c */
	struct wh_list rotation_link, tier_link, served_link, queue_link, channel_link;
	wh_id id;
};

static inline struct wh_delivery *wh_delivery_at(const struct wh_shard_consumer *consumer,
						 size_t index)
{
	return wh_window_at(&consumer->deliveries, sizeof(struct wh_delivery), index);
}

/* For a consumer that has a delivery. */
static inline uint64_t wh_consumer_longest_held_us(const struct wh_shard_consumer *consumer)
{
	return wh_delivery_age_us(wh_delivery_at(consumer, consumer->deliveries.first)->entry.alive,
				  consumer->queue->shard->now_us);
}

static inline void wh_queue_stir(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	if (queue->ready > 0 && (queue->governed || !wh_list_empty(&queue->rotation)))
		wh_list_join(&shard->stirred, &queue->stirred_link);
}

static inline void wh_queue_recharge(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	wh_list_join(&shard->uncharged, &queue->charge.link);
}

/* What the core allocates from here on is for the queue. Returns the account to go back to. */
static inline uint32_t wh_queue_charge_heap(const struct wh_shard_queue *queue)
{
	return wh_charge_tenant(queue->shard->heap, queue->tenant, WH_FOR_MESSAGES);
}

static inline void wh_shard_take_steps(struct wh_shard *shard, uint64_t count)
{
	shard->steps_left -= WH_MIN(count, shard->steps_left);
}

/* In these two, a number that is subtracted is given negated. */
static inline void wh_queue_count_ready(struct wh_shard *shard, struct wh_shard_queue *queue,
					uint64_t count, uint64_t body_bytes)
{
	shard->ready += queue->source == NULL ? count : 0;
	queue->ready += count;
	queue->ready_bytes += body_bytes;
	wh_queue_recharge(shard, queue);
}

static inline void wh_queue_count_unacknowledged(struct wh_shard *shard,
						 struct wh_shard_queue *queue, uint64_t count,
						 uint64_t body_bytes)
{
	shard->unacknowledged += count;
	queue->unacknowledged += count;
	queue->unacknowledged_bytes += body_bytes;
	wh_queue_recharge(shard, queue);
}

/* Before deliveries are counted. Messages flow when they are settled, or need not be: to give more
 * to consumers that already hold some is no progress. */
static inline void wh_queue_note_delivery(struct wh_shard_queue *queue, bool no_ack)
{
	if (no_ack || queue->unacknowledged == 0)
		queue->flowed_us = queue->shard->now_us;
}

static inline void wh_queue_meter(struct wh_shard *shard, struct wh_shard_queue *queue,
				  enum wh_meter_flow flow, uint64_t count)
{
	wh_meter_add(&queue->meter, shard->now_us, flow, count);
	wh_meter_add(&shard->meter, shard->now_us, flow, count);
}

static inline struct wh_place wh_queue_take(struct wh_shard *shard, struct wh_shard_queue *queue,
					    struct wh_backlog *subqueue)
{
	struct wh_place place = wh_backlog_take(subqueue, shard->heap);

	wh_queue_count_ready(shard, queue, -1, -(uint64_t)wh_place_message(place)->body_bytes);
	return place;
}

static inline struct wh_shard_consumer *wh_rotation_consumer(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_shard_consumer, rotation_link);
}

/* rotation.c: for a queue that `has_priorities`, and the first of them to make it so. */

void wh_rotation_start_tiers(struct wh_shard_queue *queue);
void wh_rotation_join_tier(struct wh_shard_consumer *consumer);
void wh_rotation_leave_tier(struct wh_shard_consumer *consumer);

/* Puts a consumer behind those of its priority. */
static inline void wh_rotation_join(struct wh_shard_consumer *consumer)
{
	if (consumer->queue->has_priorities)
		wh_rotation_join_tier(consumer);
	else
		wh_list_append(&consumer->queue->rotation, &consumer->rotation_link);
}

/* Does nothing if it is not in the rotation. */
static inline void wh_rotation_leave(struct wh_shard_consumer *consumer)
{
	if (wh_list_linked(&consumer->tier_link))
		wh_rotation_leave_tier(consumer);
	wh_list_remove(&consumer->rotation_link);
	consumer->is_passed_over = false;
}

/* Returns a consumer to its queue's rotation, since what held it back may have changed. */
static inline void wh_consumer_wake(struct wh_shard *shard, struct wh_shard_consumer *consumer)
{
	if (consumer->is_passed_over)
		wh_rotation_leave(consumer);
	if (!consumer->cancelled && !consumer->standby && !wh_list_linked(&consumer->rotation_link))
		wh_rotation_join(consumer);
	wh_queue_stir(shard, consumer->queue);
}

static inline const struct wh_queue_args *wh_queue_args(const struct wh_shard_queue *queue)
{
	static const struct wh_queue_args none = WH_NO_RULES;

	return queue->rules != NULL ? queue->rules : &none;
}

/* A requeue cannot wait for memory, so what it takes is counted from the delivery on: a place among
 * the returned, and in a queue that counts deliveries also that record and a chunk of its own. */
static inline size_t wh_queue_requeue_bytes(const struct wh_shard_queue *queue)
{
	return queue->rules != NULL && queue->rules->counts_deliveries ? 256 : 32;
}

/* Whether it is the holder of a delayed-message exchange. */
static inline bool wh_queue_holds_delayed(const struct wh_shard_queue *queue)
{
	return queue->rules != NULL && queue->rules->is_holder;
}

/* Whether its lanes take turns. Otherwise a lane waits until those above it are empty. */
static inline bool wh_queue_alternates(const struct wh_shard_queue *queue)
{
	return queue->rules != NULL && wh_rules_alternate(queue->rules);
}

static inline bool wh_queue_has_takers(const struct wh_shard_queue *queue)
{
	return !wh_list_empty(&queue->consumers) || queue->shard->now_us < queue->peeked_until_us ||
	       queue->source != NULL;
}

/* Adds one to a member of struct wh_losses, for the queue and for its shard. */
#define WH_COUNT_LOSS(queue, member) \
	(wh_queue_losses(queue)->member++, (queue)->shard->losses[(queue)->is_quorum].member++)

/* shard.c */

/* It takes the rules, which may be NULL. The queue is in no map yet. */
struct wh_shard_queue *wh_shard_queue_create(struct wh_shard *shard, const struct wh_msg_query *msg,
					     struct wh_queue_args *rules);

struct wh_losses *wh_queue_losses(struct wh_shard_queue *queue);

/* Carries out a query about a queue, which may be gone, and answers it. */
void wh_shard_answer(struct wh_shard *shard, const struct wh_msg_query *msg);

/* Works out anew whether it is `governed`. */
void wh_queue_review(struct wh_shard_queue *queue);

/* charge.c */

/* For messages that have come, of so many bytes in all, for which their tenant has been `paid`. */
static inline void wh_queue_note_sizes(struct wh_shard_queue *queue, struct wh_tally messages,
				       uint64_t bytes, uint64_t paid_bytes)
{
	queue->charge.queued_bytes += paid_bytes;
	queue->charge.other_bytes += bytes - messages.body_bytes;
	queue->charge.other_count += messages.count;
	wh_queue_recharge(queue->shard, queue);
}

/* For a queue that is empty, and about to go. */
void wh_queue_discharge(struct wh_shard *shard, struct wh_shard_queue *queue);

/* jobs.c */

/* These do the same as their mail asks, now or in steps. */
void wh_queue_settle_unusually(struct wh_shard *shard, struct wh_shard_consumer *consumer,
			       const struct wh_msg_settle *msg);
void wh_queue_query(struct wh_shard *shard, struct wh_shard_queue *queue,
		    const struct wh_msg_query *msg);

/* Requeues what a consumer without a channel holds, and destroys it. */
void wh_queue_release(struct wh_shard *shard, struct wh_shard_consumer *consumer,
		      struct wh_return why);

/* The same for all the consumers of a channel that is in no map, and then frees that. They must be
 * this queue's. */
void wh_queue_release_channel(struct wh_shard *shard, struct wh_shard_queue *queue,
			      struct wh_shard_channel *channel, struct wh_return why);

/* Returns whether any made progress. */
bool wh_shard_do_jobs(struct wh_shard *shard);

/* throttle.c */

/* Has a channel that has just published wait, if the queue is far behind with what is dead. */
void wh_queue_throttle_if_behind(struct wh_shard *shard, struct wh_shard_queue *queue,
				 wh_id channel);

/* For a queue that has `throttled`. */
void wh_queue_unthrottle_if_even(struct wh_shard *shard, struct wh_shard_queue *queue);
void wh_queue_unthrottle(struct wh_shard *shard, struct wh_shard_queue *queue);

/* retry.c */

/* Makes a delivered message ready again, or delays or dead-letters it. */
void wh_queue_requeue(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		      struct wh_return why);

/* For a message that is being delivered from a quorum queue, and may have gone to its back. */
void wh_queue_recall_requeues(struct wh_shard *shard, struct wh_shard_queue *queue,
			      struct wh_place place);

/* For a queue that has `retries`. */
void wh_retries_forget(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place);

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
	if (queue->retries != NULL)
		wh_retries_forget(shard, queue, place);
	if (place.chunk->has_numbers)
		wh_queue_log_drop(shard, queue, place, dead_letter_shards);
	wh_place_discard(place, shard->ipc);
}

/* limits.c */

/* Whether it is over a limit, and has to drop messages from its front. */
bool wh_queue_overflows(const struct wh_shard_queue *queue);

/* Enqueues or refuses one message, and takes its reference to a blob. */
void wh_queue_admit(struct wh_shard *shard, struct wh_shard_queue *queue,
		    const struct wh_message *message, struct wh_publisher from);

/* The lane with the next message to deliver, which has not expired. NULL if there is none, if it
 * is not loaded yet, or if more have expired than one turn may deal with. */
struct wh_backlog *wh_queue_next_subqueue(struct wh_shard *shard, struct wh_shard_queue *queue);

/* Drops what has expired or is over the limit, and sets the timer for the next to expire. */
void wh_queue_enforce(struct wh_shard *shard, struct wh_shard_queue *queue);

/* Whether this turn may drop one more message of its own accord, which is then counted. */
bool wh_queue_may_expire(struct wh_shard *shard, const struct wh_shard_queue *queue);

/* dispatch.c */

/* Delivers all that the queue's consumers can take, and returns how many bytes that was. */
size_t wh_queue_dispatch(struct wh_shard *shard, struct wh_shard_queue *queue);

/* Takes the lane's oldest message and records it as the consumer's next delivery. */
struct wh_place wh_consumer_assign(struct wh_shard *shard, struct wh_shard_consumer *consumer,
				   struct wh_backlog *subqueue);

/* Mails one assigned message, with the count of its deliveries if it has one. */
void wh_queue_send_message(struct wh_shard *shard, const struct wh_shard_queue *queue,
			   struct wh_place place, unsigned to, enum wh_msg_type type,
			   struct wh_bytes head);

/* get.c */

void wh_queue_answer_gets(struct wh_shard *shard, struct wh_shard_queue *queue);
void wh_get_answer_empty(struct wh_shard *shard, struct wh_get *get);

/* For one whose channel the broker is closing: that is all the answer that it gets. */
void wh_get_abandon(struct wh_shard *shard, struct wh_get *get);

/* consumer.c */

struct wh_shard_consumer *wh_consumer_create(struct wh_shard *shard, wh_id id, wh_id queue_id,
					     wh_id conn, wh_id channel_id);

/* What the consumer still holds is discarded. */
void wh_consumer_destroy(struct wh_shard *shard, struct wh_shard_consumer *consumer);

/* Ends the deliveries that the mail names. It may destroy a consumer that has been cancelled. */
void wh_consumer_settle(struct wh_shard *shard, struct wh_shard_consumer *consumer,
			const struct wh_msg_settle *msg);

/* Requeues as many of its deliveries as there are steps left. After the last it destroys the
 * consumer, and returns true. */
bool wh_consumer_give_back(struct wh_shard *shard, struct wh_shard_consumer *consumer,
			   struct wh_return why);

/* Stops it, and takes it from its channel. */
void wh_consumer_detach(struct wh_shard *shard, struct wh_shard_consumer *consumer);

/* For one whose channel goes. What it still holds is requeued. */
void wh_consumer_release(struct wh_shard *shard, struct wh_shard_consumer *consumer,
			 struct wh_return why);

/* channel.c */

/* Finds the channel's record, or makes it. */
struct wh_shard_channel *wh_shard_channel(struct wh_shard *shard, wh_id conn, wh_id id);

/* The age of the oldest delivery that a session holds of this queue, or WH_NEVER for none. */
uint64_t wh_queue_longest_held_us(const struct wh_shard_queue *queue, wh_id conn);

void wh_channel_starve(struct wh_shard *shard, struct wh_shard_channel *channel);
void wh_channel_settled(struct wh_shard *shard, struct wh_shard_channel *channel, uint64_t count);
void wh_shard_report_slots(struct wh_shard *shard);
