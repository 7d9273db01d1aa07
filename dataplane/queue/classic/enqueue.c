/* Puts published messages into a queue. The fast path copies a whole batch. The slow path takes one
 * message at a time: for priorities, TTLs and length limits, for blobs, and for the WAL. */
#include "dataplane/queue/classic/retry.h"

#define HIGH_PRIORITY_MIN 5 /* in a quorum queue, as in RabbitMQ */

static struct wh_message_list *subqueue_for(struct wh_classic_queue *queue,
					    const struct wh_properties *properties)
{
	if (queue->subqueue_count == 1 || !wh_has_property(properties, WH_PROPERTY_PRIORITY))
		return queue->subqueues;

	uint8_t priority = wh_property(properties, WH_PROPERTY_PRIORITY).data[0];

	return &queue->subqueues[wh_queue_args_has_two_priorities(queue->base.args)
					 ? priority >= HIGH_PRIORITY_MIN
					 : WH_MIN(priority, queue->subqueue_count - 1)];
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

static void enqueue_one(struct wh_classic_queue *queue, const struct wh_message *message,
			struct wh_publisher from)
{
	const struct wh_queue_args *args = queue->base.args;
	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));
	struct wh_message_list *subqueue = subqueue_for(queue, &properties);
	uint64_t now_us = queue->base.shard->now_us, ttl_ms = ttl_of(args, &properties);
	uint64_t deadline_us =
		ttl_ms != WH_UNLIMITED ? now_us + ttl_ms * WH_MILLISECOND_US : WH_NEVER;

	if (args->overflow != WH_DROP_HEAD && wh_max_length_refuse(queue, message, from))
		return;
	if (ttl_ms != WH_UNLIMITED && !args->is_delay_queue && !queue->expires) {
		queue->expires = true;
		wh_classic_update_flags(queue);
	}
	if (wh_classic_append(queue, subqueue, message, deadline_us, from.channel))
		wh_queue_count_ready(&queue->base, 1, message->body_bytes);
	wh_queue_count_event(&queue->base, WH_PUBLISHED, 1);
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

void wh_classic_enqueue(struct wh_queue *base, const struct wh_msg_publish *msg, bool is_plain)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base);
	const struct wh_message *message = wh_message_at(WH_MSG_TAIL(msg).data);

	if (is_plain && !queue->slow_enqueue &&
	    (base->store_id == 0 || wh_pager_can_skip_wal(queue, WH_MSG_TAIL(msg)))) {
		wh_message_list_append(queue->subqueues, base->shard->heap, WH_MSG_TAIL(msg),
				       msg->count, base->shard->now_us);
		wh_queue_count_ready(base, msg->count, msg->body_bytes);
		wh_queue_count_event(base, WH_PUBLISHED, msg->count);
		wh_queue_schedule(base);
		return;
	}
	for (uint64_t at = 0; at < msg->count; at++, message = wh_message_next(message))
		enqueue_one(queue, message,
			    (struct wh_publisher){ msg->from.channel, msg->from.sequence + at });
	wh_throttle_if_behind(queue, msg->from.channel);
}
