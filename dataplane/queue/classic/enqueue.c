/* Puts published messages into a queue. Consecutive messages that the queue treats alike form a
 * run, which is enqueued in one step. That is usually the whole batch. */
#include "dataplane/message/publish.h"
#include "dataplane/queue/classic/groups.h"
#include "dataplane/queue/classic/retry.h"

#define HIGH_PRIORITY_MIN 5 /* in a quorum queue, as in RabbitMQ */
#define PERSISTENT 2        /* the delivery mode */

/* How a queue treats a message. Owner: the caller. */
struct treatment {
	uint64_t ttl_ms;
	uint8_t priority;
	bool persistent;
};

static uint8_t priority_of(const struct wh_classic_queue *queue,
			   const struct wh_properties *properties)
{
	if (queue->subqueue_count == 1 || !wh_has_property(properties, WH_PROPERTY_PRIORITY))
		return 0;
	/* A priority would let the message overtake others of its group. */
	if (queue->groups != NULL && wh_groups_have_key(queue, properties))
		return 0;

	uint8_t priority = wh_property(properties, WH_PROPERTY_PRIORITY).data[0];

	return wh_queue_args_has_two_priorities(queue->base.args)
		       ? priority >= HIGH_PRIORITY_MIN
		       : (uint8_t)WH_MIN(priority, queue->subqueue_count - 1);
}

/* In a delay queue, a message's deadline is the time at which it is due. */
static uint64_t ttl_of(const struct wh_queue_args *args, const struct wh_properties *properties)
{
	uint64_t ttl_ms = WH_UNLIMITED;

	if (args->is_delay_queue)
		return WH_MAX(wh_properties_delay_ms(properties), 1);
	if (wh_has_property(properties, WH_PROPERTY_EXPIRATION))
		wh_expiration_read(wh_property(properties, WH_PROPERTY_EXPIRATION), &ttl_ms);
	return WH_MIN(ttl_ms, args->ttl_ms);
}

/* As in RabbitMQ, quorum queues and delay queues persist everything. */
bool wh_classic_is_persistent(const struct wh_classic_queue *queue,
			      const struct wh_message *message)
{
	if (!queue->base.durable)
		return false;
	if (queue->base.is_quorum || queue->base.args->is_delay_queue)
		return true;

	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));

	return wh_has_property(&properties, WH_PROPERTY_DELIVERY_MODE) &&
	       wh_property(&properties, WH_PROPERTY_DELIVERY_MODE).data[0] == PERSISTENT;
}

WH_HOT_INLINE struct treatment treatment_of(const struct wh_classic_queue *queue,
					    const struct wh_message *message)
{
	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));

	return (struct treatment){ ttl_of(queue->base.args, &properties),
				   priority_of(queue, &properties),
				   wh_classic_is_persistent(queue, message) };
}

static bool is_same(struct treatment one, struct treatment other)
{
	return one.ttl_ms == other.ttl_ms && one.priority == other.priority &&
	       one.persistent == other.persistent;
}

/* Returns the run that starts the batch, and stores its treatment. A message that exceeds a length
 * limit, expires at once or is delayed makes a run by itself. */
static struct wh_run first_run(const struct wh_classic_queue *queue, struct wh_run batch,
			       bool has_expirations, struct treatment *treatment)
{
	const struct wh_queue_args *args = queue->base.args;
	struct wh_totals room = wh_max_length_room(queue);

	if (!has_expirations && !queue->base.durable && queue->subqueue_count == 1 &&
	    !args->is_delay_queue && args->ttl_ms != 0 && batch.count <= room.count &&
	    batch.body_bytes <= room.body_bytes) {
		*treatment = (struct treatment){ args->ttl_ms };
		return batch;
	}

	const struct wh_message *message = wh_run_first(batch);
	struct wh_run run = wh_run_of(message);

	*treatment = treatment_of(queue, message);
	if (treatment->ttl_ms == 0 || args->is_delay_queue)
		return run;
	for (uint64_t most = WH_MIN(batch.count, room.count); run.count < most;
	     wh_run_add(&run, message)) {
		message = wh_message_next(message);
		if (run.body_bytes + message->body_bytes > room.body_bytes ||
		    !is_same(treatment_of(queue, message), *treatment))
			break;
	}
	return run;
}

/* `id` is NULL unless the queue deduplicates, in which case the run is one message. */
static void enqueue_run(struct wh_classic_queue *queue, struct wh_run run,
			struct treatment treatment, struct wh_publisher from,
			const struct wh_dedup_id *id)
{
	const struct wh_queue_args *args = queue->base.args;
	struct wh_message_list *subqueue = &queue->subqueues[treatment.priority];
	uint64_t now_us = queue->base.shard->now_us, ttl_ms = treatment.ttl_ms;
	struct wh_trailer trailer = { ttl_ms != WH_UNLIMITED ? now_us + ttl_ms * WH_MILLISECOND_US
							     : WH_NEVER,
				      .enqueued_us = now_us, .persistent = treatment.persistent };

	if (args->overflow != WH_DROP_HEAD && wh_max_length_refuse(queue, wh_run_first(run), from))
		return;
	if (ttl_ms != WH_UNLIMITED && !args->is_delay_queue && !queue->expires) {
		queue->expires = true;
		wh_classic_update_flags(queue);
	}
	if (wh_classic_append(queue, subqueue, run, trailer, from.channel))
		wh_queue_count_ready(&queue->base, run.count, run.body_bytes);
	if (id != NULL)
		wh_dedup_remember(&queue->base, id,
				  treatment.persistent
					  ? &queue->paging->pagers[treatment.priority].log
					  : NULL);
	wh_queue_count_event(&queue->base, WH_PUBLISHED, run.count);
	if (args->is_delay_queue) {
		wh_delay_queue_hold_all(queue);
		return;
	}
	/* Waiting consumers take what they can before anything is dropped. */
	if (ttl_ms == 0 || wh_max_length_exceeded(queue, (struct wh_totals){ 0 }))
		wh_classic_dispatch(&queue->base);
	if (ttl_ms == 0)
		wh_ttl_expire_front(queue, subqueue, now_us + 1, false);
	wh_queue_schedule(&queue->base);
}

/* Not inlined, so that the plain case saves no registers for it. */
__attribute__((noinline)) static void enqueue_runs(struct wh_classic_queue *queue,
						   const struct wh_msg_publish *msg)
{
	struct wh_publisher from = msg->from;

	for (struct wh_run left = wh_publish_run(msg); left.count > 0;) {
		struct treatment treatment;
		struct wh_run run = first_run(queue, left, msg->has_expirations, &treatment);

		enqueue_run(queue, run, treatment, from, NULL);
		wh_run_skip(&left, run);
		from.sequence += run.count;
	}
	wh_throttle_if_behind(queue, from.channel);
}

__attribute__((noinline)) static void enqueue_unique(struct wh_classic_queue *queue,
						     const struct wh_msg_publish *msg)
{
	struct wh_publisher from = msg->from;
	struct wh_run batch = wh_publish_run(msg);
	struct wh_dedup_id id;

	WH_RUN_FOR_EACH(message, batch) {
		struct treatment treatment = treatment_of(queue, message);

		if (!wh_dedup_drops(&queue->base, message, from, treatment.persistent, &id))
			enqueue_run(queue, wh_run_of(message), treatment, from, &id);
		from.sequence++;
	}
	wh_throttle_if_behind(queue, from.channel);
}

static bool has_persistent(const struct wh_classic_queue *queue, struct wh_run run)
{
	WH_RUN_FOR_EACH(message, run) {
		if (wh_classic_is_persistent(queue, message))
			return true;
	}
	return false;
}

/* Whether the messages simply join the others in memory. A queue with a slow dispatch may have
 * limits or priorities, or be paged out. */
static bool is_plain(const struct wh_classic_queue *queue, const struct wh_msg_publish *msg)
{
	return !queue->base.slow_dispatch && !msg->has_expirations &&
	       (queue->base.store_id == 0 ||
		(!(queue->base.durable && has_persistent(queue, wh_publish_run(msg))) &&
		 wh_pager_can_skip_wal(queue)));
}

void wh_classic_enqueue(struct wh_queue *base, const struct wh_msg_publish *msg)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base);

	if (base->dedup != NULL) {
		enqueue_unique(queue, msg);
		return;
	}
	if (!is_plain(queue, msg)) {
		enqueue_runs(queue, msg);
		return;
	}
	wh_message_list_append_plain(queue->subqueues, base->shard->ipc, wh_publish_run(msg),
				     base->shard->now_us);
	wh_queue_count_ready(base, msg->count, msg->body_bytes);
	wh_queue_count_event(base, WH_PUBLISHED, msg->count);
	wh_queue_schedule(base);
}
