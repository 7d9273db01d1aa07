/* The life of a consumer on its queue's shard, for any type of queue. */
#include "dataplane/lib/assert.h"
#include "dataplane/queue/private.h"

static struct wh_queue_consumer *create(struct wh_shard *shard, wh_id id, wh_id queue_id,
					wh_id conn, wh_id channel_id)
{
	struct wh_queue *queue = wh_idmap_get(&shard->queues, queue_id);

	/* Control deletes a queue only after it has stopped sending consumers there. */
	WH_ASSERT(queue != NULL);
	/* A new consumer must not get the messages that earlier consumers were waiting for. */
	queue->type->dispatch(queue);

	struct wh_shard_channel *channel = wh_shard_channel_ensure(shard, conn, channel_id);
	struct wh_queue_consumer *consumer =
		wh_heap_zalloc(shard->heap, queue->type->consumer_bytes);

	*consumer = (struct wh_queue_consumer){ queue, queue->type, channel, .id = id };
	wh_list_init(&consumer->rotation_link);
	wh_list_init(&consumer->tier_link);
	wh_list_append(&queue->consumers, &consumer->queue_link);
	wh_list_append(&channel->consumers, &consumer->channel_link);
	channel->consumer_count++;
	channel->only_queue = channel->only_queue == 0 || channel->only_queue == queue_id
				      ? queue_id
				      : WH_SEVERAL_QUEUES;
	wh_idmap_put(&shard->consumers, shard->heap, id, consumer);
	return consumer;
}

/* The oldest consumer; in a quorum queue, the oldest of those with the highest priority. */
static struct wh_queue_consumer *first_in_line(const struct wh_queue *queue)
{
	struct wh_queue_consumer *first = NULL;

	WH_LIST_FOR_EACH(link, &queue->consumers) {
		struct wh_queue_consumer *next =
			WH_CONTAINER_OF(link, struct wh_queue_consumer, queue_link);

		if (!next->cancelled && (first == NULL || next->priority > first->priority))
			first = next;
		if (first != NULL && !queue->is_quorum)
			break;
	}
	return first;
}

/* Chooses the single active consumer. A consumer that has to yield gets no more messages, but stays
 * `active` until it has settled those it holds, so that no two consumers work at once. */
static void choose_active(struct wh_queue *queue)
{
	struct wh_queue_consumer *first = first_in_line(queue), *active = queue->active;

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
	wh_queue_consumer_wake(first);
}

static void stop_deliveries(struct wh_queue_consumer *consumer)
{
	struct wh_queue *queue = consumer->queue;
	bool was_active = queue->active == consumer;

	consumer->cancelled = true;
	wh_rotation_leave(consumer);
	if (was_active)
		queue->active = NULL;
	if (was_active || (queue->active != NULL && queue->active->standby))
		choose_active(queue);
	wh_queue_note_room(queue);
}

static void leave_channel(struct wh_queue_consumer *consumer)
{
	if (consumer->channel != NULL)
		consumer->channel->consumer_count--;
	wh_list_remove(&consumer->channel_link);
	consumer->channel = NULL;
	consumer->counted = false;
}

/* The consumer must have no deliveries in flight. */
static void free_consumer(struct wh_queue_consumer *consumer)
{
	struct wh_queue *queue = consumer->queue;

	stop_deliveries(consumer);
	wh_list_remove(&consumer->queue_link);
	leave_channel(consumer);
	queue->type->fini_consumer(consumer);
	wh_queue_schedule(queue);
	wh_idmap_remove(&queue->shard->consumers, queue->shard->heap, consumer->id);
	wh_heap_free(queue->shard->heap, consumer);
}

void wh_queue_get_free(struct wh_queue_get *get)
{
	get->consumer->get = NULL;
	wh_list_remove(&get->link);
	wh_heap_free(get->consumer->queue->shard->heap, get);
}

void wh_queue_consumer_destroy(struct wh_queue_consumer *consumer)
{
	struct wh_queue_get *get = consumer->get;

	if (get != NULL) {
		WH_SEND(consumer->queue->shard->ipc, wh_id_core(get->msg.conn), WH_MSG_GET_OK,
			get->msg);
		wh_queue_get_free(get);
	}
	stop_deliveries(consumer);
	consumer->queue->type->release(consumer, consumer->in_flight, NULL);
	free_consumer(consumer);
}

void wh_queue_consumer_detach(struct wh_queue_consumer *consumer)
{
	struct wh_queue_get *get = consumer->get;

	/* The broker is closing the channel, so a basic.get needs no answer. The data core
	 * waits for one, though. */
	if (get != NULL) {
		WH_SEND(consumer->queue->shard->ipc, wh_id_core(get->msg.conn), WH_MSG_RESUME,
			(struct wh_msg_resume){ get->msg.conn, get->msg.channel_number });
		wh_queue_get_free(get);
	}
	stop_deliveries(consumer);
	leave_channel(consumer);
}

bool wh_queue_consumer_requeue_some(struct wh_queue_consumer *consumer,
				    struct wh_requeue_reason why)
{
	struct wh_queue *queue = consumer->queue;
	uint64_t count = WH_MIN(consumer->in_flight, queue->shard->steps_left);

	wh_shard_take_steps(queue->shard, count);
	queue->type->release(consumer, count, &why);
	if (consumer->in_flight > 0)
		return false;
	free_consumer(consumer);
	return true;
}

static uint64_t prefetch_of(uint16_t count)
{
	return count > 0 ? count : UINT64_MAX;
}

void wh_shard_on_consume(struct wh_shard *shard, const struct wh_msg_consume *msg)
{
	struct wh_queue_consumer *consumer =
		create(shard, msg->consumer, msg->queue, msg->conn, msg->channel);
	struct wh_queue *queue = consumer->queue;

	queue->type->init_consumer(consumer, msg);
	consumer->no_ack = msg->no_ack;
	consumer->counted = !msg->no_ack;
	consumer->prefetch = prefetch_of(msg->prefetch);
	consumer->priority = msg->priority;
	if (consumer->priority != 0 && !queue->has_priorities)
		wh_rotation_start_tiers(queue);
	consumer->standby = queue->args->single_active;
	if (consumer->standby &&
	    (queue->active == NULL || consumer->priority > queue->active->priority))
		choose_active(queue);
	consumer->credit_bytes = WH_CONSUMER_CREDIT_BYTES;
	wh_queue_consumer_wake(consumer);
	WH_SEND_WITH_TAIL(shard->ipc, wh_id_core(msg->conn), WH_MSG_CONSUME_OK,
			  msg->is_stream ? wh_bytes_of(msg + 1, msg->tag_bytes) : WH_MSG_TAIL(msg),
			  *msg);
}

void wh_shard_on_get(struct wh_shard *shard, const struct wh_msg_get *msg)
{
	struct wh_queue_consumer *hidden =
		create(shard, msg->consumer, msg->queue, msg->conn, msg->channel);
	struct wh_queue *queue = hidden->queue;

	queue->type->init_consumer(hidden, NULL);
	hidden->cancelled = true;
	hidden->get = wh_heap_alloc(shard->heap, sizeof(*hidden->get));
	*hidden->get = (struct wh_queue_get){ *msg, hidden };
	wh_list_append(&queue->gets, &hidden->get->link);
	queue->last_get_us = shard->now_us;
	queue->type->answer_gets(queue);
}

void wh_shard_on_cancel(struct wh_shard *shard, const struct wh_msg_cancel *msg)
{
	struct wh_queue_consumer *consumer = wh_idmap_get(&shard->consumers, msg->consumer);

	if (consumer != NULL) {
		consumer->queue->type->dispatch(consumer->queue);
		stop_deliveries(consumer);
		if (consumer->in_flight == 0)
			wh_queue_consumer_destroy(consumer);
	}
	WH_SEND(shard->ipc, wh_id_core(msg->conn), WH_MSG_CANCELLED, *msg);
}

void wh_shard_on_prefetch(struct wh_shard *shard, const struct wh_msg_prefetch *msg)
{
	struct wh_queue_consumer *consumer = wh_idmap_get(&shard->consumers, msg->consumer);

	if (consumer == NULL)
		return;
	consumer->prefetch = prefetch_of(msg->prefetch);
	wh_queue_consumer_wake(consumer);
}

void wh_shard_on_consumer_credit(struct wh_shard *shard, const struct wh_msg_consumer_credit *msg)
{
	struct wh_queue_consumer *consumer = wh_idmap_get(&shard->consumers, msg->consumer);

	if (consumer == NULL)
		return;
	consumer->credit_bytes += (int64_t)msg->bytes;
	consumer->starved_us = 0;
	wh_queue_consumer_wake(consumer);
}

void wh_queue_consumer_count_settled(struct wh_queue_consumer *consumer, uint64_t count,
				     uint64_t body_bytes)
{
	consumer->in_flight -= count;
	wh_queue_count_unacknowledged(consumer->queue, -count, -body_bytes);
	if (consumer->counted)
		wh_shard_channel_settled(consumer->queue->shard, consumer->channel, count);
}

uint64_t wh_queue_consumer_settle(struct wh_queue_consumer *consumer,
				  const struct wh_msg_settle *msg)
{
	struct wh_queue *queue = consumer->queue;
	uint64_t settled = queue->type->settle(consumer, msg);

	if (settled == 0)
		return 0;
	queue->progress_us = queue->shard->now_us;
	wh_queue_consumer_wake(consumer);
	if (consumer->standby && queue->active == consumer && consumer->in_flight == 0)
		choose_active(queue);
	if (consumer->cancelled && consumer->in_flight == 0)
		wh_queue_consumer_destroy(consumer);
	return settled;
}

void wh_shard_on_settle(struct wh_shard *shard, const struct wh_msg_settle *msg)
{
	struct wh_queue_consumer *consumer = wh_idmap_get(&shard->consumers, msg->consumer);

	if (consumer != NULL && msg->how == WH_SETTLED_ACK)
		wh_queue_consumer_settle(consumer, msg);
	else if (consumer != NULL)
		wh_queue_job_settle(consumer->queue, msg);
}

bool wh_shard_consumer_stats(const struct wh_shard *shard, wh_id id, struct wh_stats *stats)
{
	const struct wh_queue_consumer *consumer = wh_idmap_get(&shard->consumers, id);

	if (consumer == NULL)
		return false;
	stats->unacknowledged = consumer->in_flight;
	stats->events.counts[WH_DELIVERED] = consumer->next_number;
	stats->stalled_us = consumer->starved_us != 0 ? shard->now_us - consumer->starved_us : 0;
	consumer->type->consumer_stats(consumer, stats);
	return true;
}
