/* Ends deliveries: by ack, nack or reject, or because their consumer is gone. */
#include "dataplane/lib/assert.h"
#include "dataplane/queue/classic/dead_letter.h"
#include "dataplane/queue/classic/retry.h"

/* Returns the size of the message's body. */
WH_HOT_INLINE uint64_t end_delivery(struct wh_delivery *delivery)
{
	uint64_t body_bytes = delivery->entry.alive & wh_low_bits(WH_DELIVERY_SIZE_BITS);

	delivery->entry.alive = 0;
	return body_bytes;
}

uint64_t wh_classic_oldest_delivery_age_us(const struct wh_queue_consumer *base)
{
	const struct wh_classic_consumer *consumer = WH_CLASSIC_CONSUMER(base);

	return wh_delivery_age_us(wh_delivery_at(consumer, consumer->deliveries.first)->entry.alive,
				  base->queue->shard->now_us);
}

void wh_classic_release(struct wh_queue_consumer *base, uint64_t count,
			const struct wh_requeue_reason *why)
{
	struct wh_classic_consumer *consumer = WH_CLASSIC_CONSUMER(base);
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base->queue);
	uint64_t body_bytes = 0;

	for (size_t at = consumer->deliveries.first, left = count; left > 0; at++) {
		struct wh_delivery *delivery = wh_delivery_at(consumer, at);

		if (!delivery->entry.alive)
			continue;
		left--;
		body_bytes += end_delivery(delivery);
		if (why != NULL)
			wh_classic_requeue(queue, delivery->ref, *why);
		else
			wh_classic_discard(queue, delivery->ref, 0);
	}
	wh_window_trim(&consumer->deliveries, sizeof(struct wh_delivery), queue->base.shard->heap);
	wh_queue_consumer_count_settled(base, count, body_bytes);
}

static void reject(struct wh_classic_queue *queue, struct wh_message_ref ref,
		   enum wh_settlement how)
{
	struct wh_requeue_reason why = { how == WH_SETTLED_FAILED ? WH_REQUEUE_REJECTED
								  : WH_REQUEUE_NACKED };

	if (how == WH_SETTLED_DEAD)
		wh_classic_dead_letter(queue, ref, WH_DEATH_REJECTED);
	else
		wh_classic_requeue(queue, ref, why);
}

/* Acks of deliveries that were made in the same tick, and so are counted together. */
struct ack_run {
	uint64_t alive, count;
};

static void count_acks(struct wh_queue *queue, struct ack_run run)
{
	if (run.count == 0)
		return;
	wh_timing_add(&queue->ack_times, wh_delivery_age_us(run.alive, queue->shard->now_us),
		      run.count);
	wh_queue_count_event(queue, WH_ACKNOWLEDGED, run.count);
}

/* Settles the deliveries in `mask`, which is some or all of the IPC message's. */
static void settle(struct wh_classic_consumer *consumer, const struct wh_msg_settle *msg,
		   uint64_t mask)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(consumer->base.queue);
	struct wh_window *deliveries = &consumer->deliveries;
	uint64_t lowest = msg->first_number + (uint64_t)__builtin_ctzll(mask), body_bytes = 0;
	struct wh_delivery *end = wh_delivery_at(consumer, deliveries->end);
	struct wh_delivery *delivery =
		wh_delivery_at(consumer, wh_window_seek(deliveries, sizeof(*delivery), lowest));
	struct ack_run run = { 0 };

	WH_FOR_EACH_BIT(bit, mask) {
		while (delivery < end && delivery->entry.key != msg->first_number + bit)
			delivery++;
		/* The control core's unacked map settles each delivery only once. */
		WH_ASSERT(delivery < end && delivery->entry.alive);
		if ((delivery->entry.alive ^ run.alive) >> WH_DELIVERY_SIZE_BITS != 0) {
			count_acks(&queue->base, run);
			run = (struct ack_run){ delivery->entry.alive };
		}
		body_bytes += end_delivery(delivery);
		if (msg->how == WH_SETTLED_ACK) {
			wh_classic_discard(queue, delivery->ref, 0);
			run.count++;
		} else {
			reject(queue, delivery->ref, msg->how);
		}
		delivery++;
	}
	count_acks(&queue->base, run);
	wh_window_trim(deliveries, sizeof(*delivery), queue->base.shard->heap);
	wh_queue_consumer_count_settled(&consumer->base, (uint64_t)__builtin_popcountll(mask),
					body_bytes);
}

/* A short wait for a dead letter is worth it. For a long one, the message is deferred instead. */
static bool must_wait_for_letter(struct wh_shard *shard)
{
	return !wh_dead_letter_is_blocked(shard) &&
	       (shard->ipc->congested != 0 || !wh_credit_covers(shard->credit, WH_COST_MIN));
}

uint64_t wh_classic_settle(struct wh_queue_consumer *base, const struct wh_msg_settle *msg)
{
	struct wh_shard *shard = base->queue->shard;
	bool dead_letters = msg->how == WH_SETTLED_DEAD && base->queue->args->dead_letters;
	uint64_t left = msg->numbers;

	if (msg->how == WH_SETTLED_ACK) {
		settle(WH_CLASSIC_CONSUMER(base), msg, left);
		return left;
	}
	while (left != 0 && shard->steps_left > 0 &&
	       !(dead_letters && must_wait_for_letter(shard))) {
		uint64_t mask = dead_letters ? left & -left : left;

		left &= ~mask;
		wh_shard_take_steps(shard, (uint64_t)__builtin_popcountll(mask));
		settle(WH_CLASSIC_CONSUMER(base), msg, mask);
	}
	return msg->numbers & ~left;
}
