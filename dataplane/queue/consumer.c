/* A consumer's life on its queue's shard, and the settling of its deliveries. */
#include "dataplane/lib/assert.h"
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/retry.h"
#include "dataplane/queue/stored.h"

struct wh_shard_consumer *wh_consumer_create(struct wh_shard *shard, wh_id id, wh_id queue_id,
					     wh_id conn, wh_id channel_id)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, queue_id);

	/* Control deletes a queue only after it has stopped sending consumers there. */
	WH_ASSERT(queue != NULL);
	/* A newcomer does not get what earlier consumers were waiting for. */
	wh_queue_dispatch(shard, queue);

	struct wh_shard_channel *channel = wh_shard_channel(shard, conn, channel_id);
	struct wh_shard_consumer *consumer = wh_heap_alloc(shard->heap, sizeof(*consumer));

	*consumer = (struct wh_shard_consumer){ .id = id, .queue = queue, .channel = channel };
	wh_list_init(&consumer->rotation_link);
	wh_list_init(&consumer->tier_link);
	wh_list_init(&consumer->served_link);
	wh_list_append(&queue->consumers, &consumer->queue_link);
	wh_list_append(&channel->consumers, &consumer->channel_link);
	channel->consumer_count++;
	channel->only_queue = channel->only_queue == 0 || channel->only_queue == queue_id
				      ? queue_id
				      : WH_SEVERAL_QUEUES;
	wh_idmap_put(&shard->consumers, shard->heap, id, consumer);
	return consumer;
}

/* Returns the size of its body. */
WH_HOT_INLINE uint64_t end_delivery(struct wh_delivery *delivery)
{
	uint64_t body_bytes = delivery->entry.alive & wh_low_bits(WH_DELIVERY_SIZE_BITS);

	delivery->entry.alive = 0;
	return body_bytes;
}

/* The one that has waited longest; in a quorum queue, of those with the highest priority. */
static struct wh_shard_consumer *first_in_line(const struct wh_shard_queue *queue)
{
	struct wh_shard_consumer *first = NULL;

	WH_LIST_FOR_EACH(link, &queue->consumers) {
		struct wh_shard_consumer *next =
			WH_CONTAINER_OF(link, struct wh_shard_consumer, queue_link);

		if (!next->cancelled && (first == NULL || next->priority > first->priority))
			first = next;
		if (first != NULL && !queue->is_quorum)
			break;
	}
	return first;
}

/* Chooses the single active consumer. One that has to yield gets nothing more, but stays `active`
 * until it has settled what it holds, so that no two work at once. */
static void choose_active(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_shard_consumer *first = first_in_line(queue), *active = queue->active;

	if (active != NULL && active != first) {
		active->standby = true;
		wh_rotation_leave(active);
		if (active->in_flight > 0)
			return;
	}
	queue->active = first;
	if (first == NULL)
		return;
	first->standby = false;
	wh_consumer_wake(shard, first);
}

/* Stops deliveries to it. */
static void retire(struct wh_shard *shard, struct wh_shard_consumer *consumer)
{
	struct wh_shard_queue *queue = consumer->queue;
	bool was_active = queue->active == consumer;

	consumer->cancelled = true;
	wh_rotation_leave(consumer);
	if (was_active)
		queue->active = NULL;
	if (was_active || (queue->active != NULL && queue->active->standby))
		choose_active(shard, queue);
}

static void count_settled(struct wh_shard *shard, struct wh_shard_consumer *consumer,
			  uint64_t count, uint64_t body_bytes)
{
	consumer->in_flight -= count;
	wh_queue_count_unacknowledged(shard, consumer->queue, -count, -body_bytes);
	if (consumer->counted)
		wh_channel_settled(shard, consumer->channel, count);
}

static void leave_channel(struct wh_shard_consumer *consumer)
{
	if (consumer->channel != NULL)
		consumer->channel->consumer_count--;
	wh_list_remove(&consumer->channel_link);
	consumer->channel = NULL;
	consumer->counted = false;
}

/* For one that holds nothing. */
static void destroy(struct wh_shard *shard, struct wh_shard_consumer *consumer)
{
	struct wh_shard_queue *queue = consumer->queue;

	retire(shard, consumer);
	wh_list_remove(&consumer->queue_link);
	leave_channel(consumer);
	if (queue->retries != NULL && consumer->next_number > 0)
		wh_isolation_reconsider(queue);
	wh_queue_stir(shard, queue);
	if (queue->stored != NULL)
		wh_stored_shed_soon(shard, queue);
	wh_window_clear(&consumer->deliveries, shard->heap);
	wh_idmap_remove(&shard->consumers, shard->heap, consumer->id);
	wh_heap_free(shard->heap, consumer);
}

/* Its oldest deliveries, up to `most`, are requeued for that reason, or with none discarded. */
static void end_deliveries(struct wh_shard *shard, struct wh_shard_consumer *consumer,
			   uint64_t most, const struct wh_return *why)
{
	uint64_t count = 0, body_bytes = 0;

	for (size_t at = consumer->deliveries.first; at < consumer->deliveries.end && count < most;
	     at++) {
		struct wh_delivery *delivery = wh_delivery_at(consumer, at);

		if (!delivery->entry.alive)
			continue;
		count++;
		body_bytes += end_delivery(delivery);
		if (why != NULL)
			wh_queue_requeue(shard, consumer->queue, delivery->place, *why);
		else
			wh_queue_discard(shard, consumer->queue, delivery->place, 0);
	}
	wh_window_trim(&consumer->deliveries, sizeof(struct wh_delivery), shard->heap);
	count_settled(shard, consumer, count, body_bytes);
}

void wh_consumer_destroy(struct wh_shard *shard, struct wh_shard_consumer *consumer)
{
	if (consumer->get != NULL)
		wh_get_answer_empty(shard, consumer->get);
	retire(shard, consumer);
	end_deliveries(shard, consumer, UINT64_MAX, NULL);
	destroy(shard, consumer);
}

bool wh_consumer_give_back(struct wh_shard *shard, struct wh_shard_consumer *consumer,
			   struct wh_return why)
{
	uint64_t count = WH_MIN(consumer->in_flight, shard->steps_left);

	wh_shard_take_steps(shard, count);
	end_deliveries(shard, consumer, count, &why);
	if (consumer->in_flight > 0)
		return false;
	destroy(shard, consumer);
	return true;
}

void wh_consumer_detach(struct wh_shard *shard, struct wh_shard_consumer *consumer)
{
	if (consumer->get != NULL)
		wh_get_abandon(shard, consumer->get);
	retire(shard, consumer);
	leave_channel(consumer);
}

void wh_consumer_release(struct wh_shard *shard, struct wh_shard_consumer *consumer,
			 struct wh_return why)
{
	wh_consumer_detach(shard, consumer);
	wh_queue_charge_heap(consumer->queue);
	wh_queue_release(shard, consumer, why);
}

static uint64_t prefetch_of(uint16_t count)
{
	return count > 0 ? count : UINT64_MAX;
}

void wh_shard_on_consume(struct wh_shard *shard, const struct wh_msg_consume *msg)
{
	struct wh_shard_consumer *consumer =
		wh_consumer_create(shard, msg->consumer, msg->queue, msg->conn, msg->channel);
	struct wh_shard_queue *queue = consumer->queue;

	consumer->no_ack = msg->no_ack;
	consumer->counted = !msg->no_ack;
	consumer->prefetch = prefetch_of(msg->prefetch);
	consumer->priority = msg->priority;
	if (consumer->priority != 0 && !queue->has_priorities)
		wh_rotation_start_tiers(queue);
	consumer->standby = queue->rules != NULL && queue->rules->single_active;
	if (consumer->standby &&
	    (queue->active == NULL || consumer->priority > queue->active->priority))
		choose_active(shard, queue);
	consumer->credit_bytes = WH_CONSUMER_CREDIT_BYTES;
	wh_consumer_wake(shard, consumer);
	WH_SEND_WITH_TAIL(shard->ipc, wh_id_core(msg->conn), WH_MSG_CONSUME_OK, WH_MSG_TAIL(msg),
			  *msg);
}

void wh_shard_on_cancel(struct wh_shard *shard, const struct wh_msg_cancel *msg)
{
	struct wh_shard_consumer *consumer = wh_idmap_get(&shard->consumers, msg->consumer);

	if (consumer != NULL) {
		wh_queue_dispatch(shard, consumer->queue);
		retire(shard, consumer);
		if (consumer->in_flight == 0)
			wh_consumer_destroy(shard, consumer);
	}
	WH_SEND(shard->ipc, wh_id_core(msg->conn), WH_MSG_CANCELLED, *msg);
}

void wh_shard_on_prefetch(struct wh_shard *shard, const struct wh_msg_prefetch *msg)
{
	struct wh_shard_consumer *consumer = wh_idmap_get(&shard->consumers, msg->consumer);

	if (consumer == NULL)
		return;
	consumer->prefetch = prefetch_of(msg->prefetch);
	wh_consumer_wake(shard, consumer);
}

void wh_shard_on_consumer_credit(struct wh_shard *shard, const struct wh_msg_consumer_credit *msg)
{
	struct wh_shard_consumer *consumer = wh_idmap_get(&shard->consumers, msg->consumer);

	if (consumer == NULL)
		return;
	consumer->credit_bytes += (int64_t)msg->bytes;
	consumer->starved_us = 0;
	wh_consumer_wake(shard, consumer);
}

static void settle_unusually(struct wh_shard *shard, struct wh_shard_queue *queue,
			     struct wh_place place, enum wh_settlement how)
{
	if (how == WH_SETTLED_DEAD)
		wh_queue_bury(shard, queue, place, WH_DEATH_REJECTED);
	else
		wh_queue_requeue(shard, queue, place,
				 (struct wh_return){ how == WH_SETTLED_FAILED ? WH_RETURN_REJECTED
									      : WH_RETURN_NACKED });
}

/* Acks of deliveries that were made in one tick. */
struct ack_run {
	uint64_t alive, count;
};

static void count_acks(struct wh_shard *shard, struct wh_shard_queue *queue, struct ack_run run)
{
	if (run.count == 0)
		return;
	wh_timing_add(&queue->acking, wh_delivery_age_us(run.alive, shard->now_us), run.count);
	wh_queue_meter(shard, queue, WH_ACKNOWLEDGED, run.count);
}

void wh_consumer_settle(struct wh_shard *shard, struct wh_shard_consumer *consumer,
			const struct wh_msg_settle *msg)
{
	struct wh_shard_queue *queue = consumer->queue;
	struct wh_window *deliveries = &consumer->deliveries;
	uint64_t lowest = msg->first_number + (uint64_t)__builtin_ctzll(msg->numbers),
		 body_bytes = 0;
	struct wh_delivery *end = wh_delivery_at(consumer, deliveries->end);
	struct wh_delivery *delivery =
		wh_delivery_at(consumer, wh_window_seek(deliveries, sizeof(*delivery), lowest));
	struct ack_run run = { 0 };

	WH_FOR_EACH_BIT(bit, msg->numbers) {
		while (delivery < end && delivery->entry.key != msg->first_number + bit)
			delivery++;
		/* Control's ledger settles each number once. */
		WH_ASSERT(delivery < end && delivery->entry.alive);
		if ((delivery->entry.alive ^ run.alive) >> WH_DELIVERY_SIZE_BITS != 0) {
			count_acks(shard, queue, run);
			run = (struct ack_run){ delivery->entry.alive };
		}
		body_bytes += end_delivery(delivery);
		if (msg->how == WH_SETTLED_ACK) {
			wh_queue_discard(shard, queue, delivery->place, 0);
			run.count++;
		} else {
			settle_unusually(shard, queue, delivery->place, msg->how);
		}
		delivery++;
	}
	count_acks(shard, queue, run);
	wh_window_trim(deliveries, sizeof(*delivery), shard->heap);
	count_settled(shard, consumer, (uint64_t)__builtin_popcountll(msg->numbers), body_bytes);
	queue->flowed_us = shard->now_us;
	wh_consumer_wake(shard, consumer);
	if (consumer->standby && queue->active == consumer && consumer->in_flight == 0)
		choose_active(shard, queue);
	if (consumer->cancelled && consumer->in_flight == 0)
		wh_consumer_destroy(shard, consumer);
}

void wh_shard_on_settle(struct wh_shard *shard, const struct wh_msg_settle *msg)
{
	struct wh_shard_consumer *consumer = wh_idmap_get(&shard->consumers, msg->consumer);

	if (consumer != NULL && msg->how == WH_SETTLED_ACK)
		wh_consumer_settle(shard, consumer, msg);
	else if (consumer != NULL)
		wh_queue_settle_unusually(shard, consumer, msg);
}
