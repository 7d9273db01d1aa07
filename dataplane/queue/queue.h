/* What every type of queue has, and the helpers with which a type keeps it up to date. */
#pragma once

#include "dataplane/lib/prefetch.h"
#include "dataplane/queue/shard.h"

/* What a queue's tenant is charged for it. Only bodies are counted both in and out. Other bytes
 * are counted on arrival, and assumed to leave at their average size. Owner: the shard's core. */
struct wh_queue_charge {
	struct wh_list link; /* in the shard's `uncharged` */
	uint64_t queued_bytes, requeue_bytes;
	uint64_t other_bytes, other_count;
};

/* A queue's deliveries by kind. Most have only WH_CONSUMED, and do without this struct. Owner: the
 * shard's core. */
struct wh_queue_kinds {
	struct wh_rate deliveries; /* by enum wh_delivery_kind */
	uint64_t empty_gets;
};

/* Owner: the shard's core. */
struct wh_queue {
	struct wh_shard *shard;
	struct wh_queue_type *type;
	uint64_t ready, unacknowledged;
	uint64_t ready_bytes, unacknowledged_bytes; /* of bodies */
	struct wh_list runnable_link;
	struct wh_list rotation; /* consumers that may have room: by priority, then round-robin */
	struct wh_list tiers;    /* if `has_priorities`, the first of each priority in `rotation` */
	struct wh_queue_charge charge;
	struct wh_list jobs, busy_link;
	uint32_t settling; /* jobs that settle or release; nothing is delivered until they end */
	uint32_t tenant;
	bool has_priorities; /* a consumer has, or once had, a priority other than 0 */
	bool slow_dispatch;  /* the type must look at ready messages even without a consumer */
	bool durable, is_quorum;
	bool is_hidden;                   /* it serves another queue, and is not in the sums */
	bool uses_wal;                    /* it has written to the shard's WAL buffer */
	bool has_room;                    /* see wh_queue_note_room */
	const struct wh_queue_args *args; /* never NULL */
	wh_id id;
	uint64_t store_id;            /* 0 if the broker has no store */
	struct wh_losses *losses;     /* NULL until the first loss */
	struct wh_dedup *dedup;       /* NULL unless the queue deduplicates */
	uint64_t progress_us;         /* see wh_queue_note_delivery */
	struct wh_queue_kinds *kinds; /* see wh_queue_kinds */
	uint64_t room_changed_us;
	double utilisation; /* as of that time */
	uint64_t last_get_us;
	struct wh_rate rate;
	struct wh_timing wait_times, ack_times;
	struct wh_last_event lost_auto_ack, requeue_loop; /* for the stats */
	struct wh_list consumers, gets;
	struct wh_queue_consumer *active; /* with x-single-active-consumer */
	struct wh_timer timer;            /* makes the queue runnable; the type sets it */
};

/* Shared by all queues that have no arguments. */
extern const struct wh_queue_args wh_queue_no_args;

/* Takes `args`. The queue is not yet in the shard's table. */
void wh_queue_init(struct wh_queue *queue, struct wh_shard *shard, struct wh_queue_type *type,
		   const struct wh_msg_query *msg, const struct wh_queue_args *args);

/* The queue must have no messages or consumers left. */
void wh_queue_fini(struct wh_queue *queue);

static inline void wh_queue_make_runnable(struct wh_queue *queue)
{
	wh_list_join(&queue->shard->runnable, &queue->runnable_link);
}

/* For a dispatch that has more to do, but lets the core receive and transmit first. */
static inline void wh_queue_yield(struct wh_queue *queue)
{
	wh_list_join(&queue->shard->yielded, &queue->runnable_link);
}

/* Prefetches the members that a publish or an ack touches. A type keeps its own such members in
 * the cache lines that follow the struct. */
WH_HOT_INLINE void wh_queue_prefetch(const struct wh_queue *queue)
{
	WH_PREFETCH_UP_TO(queue, lost_auto_ack);
	wh_prefetch_bytes(queue + 1, 4 * WH_CACHE_LINE);
}

/* Makes the queue runnable if a dispatch could do anything with its ready messages. */
static inline void wh_queue_schedule(struct wh_queue *queue)
{
	if (queue->ready > 0 && (queue->slow_dispatch || !wh_list_empty(&queue->rotation)))
		wh_queue_make_runnable(queue);
}

static inline void wh_shard_take_steps(struct wh_shard *shard, uint64_t count)
{
	shard->steps_left -= WH_MIN(count, shard->steps_left);
}

/* Charges the core's next allocations to the queue's tenant. Returns the previous account. */
static inline uint32_t wh_queue_charge_heap(const struct wh_queue *queue)
{
	return wh_charge_tenant(queue->shard->heap, queue->tenant, WH_FOR_MESSAGES);
}

static inline void wh_queue_mark_uncharged(struct wh_queue *queue)
{
	wh_list_join(&queue->shard->uncharged, &queue->charge.link);
}

/* Notes new messages of `bytes` in all, of which the sender has already charged `paid_bytes`. */
static inline void wh_queue_charge_arrivals(struct wh_queue *queue, struct wh_totals messages,
					    uint64_t bytes, uint64_t paid_bytes)
{
	queue->charge.queued_bytes += paid_bytes;
	queue->charge.other_bytes += bytes - messages.body_bytes;
	queue->charge.other_count += messages.count;
	wh_queue_mark_uncharged(queue);
}

/* For one of those that is not queued after all. It must not skew the others' average size. */
static inline void wh_queue_uncharge_arrival(struct wh_queue *queue,
					     const struct wh_message *message)
{
	struct wh_queue_charge *charge = &queue->charge;

	charge->other_bytes -=
		WH_MIN(wh_message_total_bytes(message) - message->body_bytes, charge->other_bytes);
	charge->other_count -= charge->other_count > 0;
}

/* To subtract with this function or the next, pass negated numbers. */
static inline void wh_queue_count_ready(struct wh_queue *queue, uint64_t count, uint64_t body_bytes)
{
	queue->shard->ready += queue->is_hidden ? 0 : count;
	queue->ready += count;
	queue->ready_bytes += body_bytes;
	wh_queue_mark_uncharged(queue);
}

static inline void wh_queue_count_unacknowledged(struct wh_queue *queue, uint64_t count,
						 uint64_t body_bytes)
{
	queue->shard->unacknowledged += count;
	queue->unacknowledged += count;
	queue->unacknowledged_bytes += body_bytes;
	wh_queue_mark_uncharged(queue);
}

static inline void wh_queue_count_event(struct wh_queue *queue, enum wh_rate_event event,
					uint64_t count)
{
	wh_rate_add(&queue->rate, queue->shard->now_us, event, count);
	wh_rate_add(&queue->shard->rate, queue->shard->now_us, event, count);
}

/* Returns the queue's counts by kind of delivery, which it allocates on first use. */
struct wh_queue_kinds *wh_queue_kinds(struct wh_queue *queue);

static inline void wh_queue_count_delivered(struct wh_queue *queue, enum wh_delivery_kind kind,
					    uint64_t count)
{
	struct wh_shard *shard = queue->shard;
	enum wh_rate_event index = (enum wh_rate_event)kind;

	if (kind != WH_CONSUMED || queue->kinds != NULL)
		wh_rate_add(&wh_queue_kinds(queue)->deliveries, shard->now_us, index, count);
	wh_rate_add(&shard->deliveries, shard->now_us, index, count);
	wh_queue_count_event(queue, WH_DELIVERED, count);
}

#define WH_UTILISATION_US (5 * WH_SECOND_US)

/* A moving average of `has_room`. After WH_UTILISATION_US without a change, it is 0 or 1. */
static inline double wh_queue_utilisation(const struct wh_queue *queue)
{
	uint64_t unchanged_us =
		WH_MIN(queue->shard->now_us - queue->room_changed_us, WH_UTILISATION_US);
	double weight = (double)unchanged_us * (1.0 / WH_UTILISATION_US);

	return queue->utilisation + (queue->has_room - queue->utilisation) * weight;
}

/* Call it when the rotation may have become empty, or ceased to be. */
static inline void wh_queue_note_room(struct wh_queue *queue)
{
	if (queue->has_room != wh_list_empty(&queue->rotation))
		return;
	queue->utilisation = wh_queue_utilisation(queue);
	queue->room_changed_us = queue->shard->now_us;
	queue->has_room = !queue->has_room;
}

/* Call before counting deliveries. A queue makes progress when messages are settled or need no ack.
 * Giving more to consumers that already hold some is not progress. */
static inline void wh_queue_note_delivery(struct wh_queue *queue, bool no_ack)
{
	if (no_ack || queue->unacknowledged == 0)
		queue->progress_us = queue->shard->now_us;
}

/* Returns the queue's loss counters, which it allocates on first use. */
struct wh_losses *wh_queue_losses(struct wh_queue *queue);

/* Adds one to a member of struct wh_losses, for the queue and for its shard. */
#define WH_COUNT_LOSS(queue, member) \
	(wh_queue_losses(queue)->member++, (queue)->shard->losses[(queue)->is_quorum].member++)
