/* Hands ready messages to consumers. They are first assigned, one at a time and in strict rotation,
 * and then shipped, with each consumer's share in one mail. */
#include "dataplane/message/publish.h"
#include "dataplane/queue/retry.h"

#define SHIPMENT_BYTES_MAX (32 * WH_KIB)
#define PLAIN_RUN_MAX 64
#define STRAGGLER_LAG_BYTES WH_MIB

/* The record of a delivery, with the room that its window keeps, can outweigh a small message. So
 * when memory is short all of them together may take an eighth of it, and each consumer then has
 * only a few. */
#define DELIVERY_BYTES (3 * sizeof(struct wh_delivery))
#define DELIVERIES_SHARE 8
#define FEW_IN_FLIGHT 1024

/* What a consumer's deliveries may come to without credit, so that a full broker can be drained. */
#define UNRESERVED_BYTES (32 * WH_KIB)
#define RESERVED_AT_ONCE 256 /* deliveries */

static int64_t credit_of(const struct wh_shard *shard, const struct wh_shard_consumer *consumer)
{
	return consumer->credit_bytes - shard->withheld_credit_bytes;
}

static void wake_all(struct wh_shard *shard)
{
	shard->has_waiting_consumers = false;
	WH_IDMAP_FOR_EACH(slot, &shard->consumers)
		wh_consumer_wake(shard, slot->value);
}

void wh_shard_on_memory_level(struct wh_shard *shard, const struct wh_msg_memory_level *msg,
			      size_t budget_bytes)
{
	bool has_eased = msg->level < shard->memory_level;

	shard->memory_level = msg->level;
	shard->is_backlogged = msg->is_backlogged;
	shard->journal.disk_level = msg->disk_level;
	shard->withheld_credit_bytes = msg->level >= WH_MEMORY_CRITICAL
					       ? WH_CONSUMER_CREDIT_BYTES - WH_TIGHT_CREDIT_BYTES
					       : 0;
	if (msg->level >= WH_MEMORY_FULL)
		shard->unacknowledged_max = 0;
	else if (msg->level == WH_MEMORY_OK)
		shard->unacknowledged_max = UINT64_MAX;
	else
		shard->unacknowledged_max = budget_bytes / DELIVERIES_SHARE / DELIVERY_BYTES /
					    wh_ipc_data_cores(shard->ipc);
	if (has_eased)
		wake_all(shard);
}

void wh_shard_on_budget_grant(struct wh_shard *shard)
{
	if (shard->has_waiting_consumers)
		wake_all(shard);
}

/* The window fills up after as many deliveries as it holds, which pays for this pass over it. */
static void move_stragglers(struct wh_shard *shard, struct wh_shard_consumer *consumer)
{
	size_t shipped_end = consumer->deliveries.end - consumer->unshipped;

	for (size_t at = consumer->deliveries.first; at < shipped_end; at++) {
		struct wh_delivery *delivery = wh_delivery_at(consumer, at);

		if (!delivery->entry.alive)
			continue;

		const struct wh_chunk *chunk = delivery->place.chunk;

		if (chunk->position + STRAGGLER_LAG_BYTES <
		    wh_backlog_fresh_position(&consumer->queue->subqueues[chunk->priority]))
			wh_place_move_straggler(&delivery->place, shard->heap);
	}
}

struct wh_place wh_consumer_assign(struct wh_shard *shard, struct wh_shard_consumer *consumer,
				   struct wh_backlog *subqueue)
{
	if (wh_window_full(&consumer->deliveries))
		move_stragglers(shard, consumer);

	struct wh_place place = wh_queue_take(shard, consumer->queue, subqueue);
	struct wh_delivery *delivery =
		wh_window_append(&consumer->deliveries, sizeof(*delivery), shard->heap);
	const struct wh_message *message = wh_place_message(place);

	*delivery =
		(struct wh_delivery){ { consumer->next_number++,
					wh_delivery_stamp(shard->now_us) | message->body_bytes },
				      place };
	if (consumer->queue->is_quorum) {
		consumer->queue->high_streak =
			subqueue->priority > 0
				? WH_MIN(consumer->queue->high_streak + 1, WH_HIGH_STREAK_MAX)
				: 0;
		wh_queue_recall_requeues(shard, consumer->queue, place);
	}
	if (message->redelivered)
		wh_queue_meter(shard, consumer->queue, WH_REDELIVERED, 1);
	else
		wh_timing_add(&consumer->queue->waiting, shard->now_us - place.chunk->born_us, 1);
	return place;
}

static bool needs_credit(const struct wh_shard_consumer *consumer)
{
	return consumer->in_flight * wh_queue_requeue_bytes(consumer->queue) >= UNRESERVED_BYTES;
}

/* How many more deliveries there is memory for. A message without any time to live expires if its
 * consumer so much as pauses, so they may use the overdraft. */
static uint64_t reserve(struct wh_shard *shard, struct wh_shard_consumer *consumer)
{
	struct wh_window *deliveries = &consumer->deliveries;
	bool must_pack = wh_window_full(deliveries);
	size_t window_bytes = must_pack ? 2 * consumer->in_flight * sizeof(struct wh_delivery) : 0;
	size_t bytes = consumer->reserved == 0
			       ? RESERVED_AT_ONCE * wh_queue_requeue_bytes(consumer->queue)
			       : 0;
	struct wh_cost cost = { (int64_t)(bytes + window_bytes) };

	if (!wh_credit_stretches_to(shard->credit, cost)) {
		shard->has_waiting_consumers = true;
		return 0;
	}
	wh_credit_use(shard->credit, cost);
	if (consumer->reserved == 0)
		consumer->reserved = RESERVED_AT_ONCE;
	if (must_pack) {
		move_stragglers(shard, consumer);
		wh_window_pack(deliveries, sizeof(struct wh_delivery), shard->heap);
	}
	return WH_MIN(consumer->reserved, deliveries->capacity - deliveries->end);
}

/* How many more messages memory and the prefetch limits allow. */
static uint64_t vacancies(struct wh_shard *shard, struct wh_shard_consumer *consumer)
{
	struct wh_shard_channel *channel = consumer->channel;
	uint64_t most = shard->unacknowledged < shard->unacknowledged_max
				? consumer->prefetch
				: WH_MIN(consumer->prefetch, FEW_IN_FLIGHT);
	uint64_t own = most - WH_MIN(consumer->in_flight, most);

	if (own > 0 && !consumer->no_ack) {
		uint64_t room =
			needs_credit(consumer) ? reserve(shard, consumer) : RESERVED_AT_ONCE;

		own = WH_MIN(own, room);
	}
	if (own == 0 || !consumer->counted)
		return own;
	if (channel->in_flight >= channel->allowance) {
		wh_channel_starve(shard, channel);
		return 0;
	}
	return WH_MIN(own, channel->allowance - channel->in_flight);
}

/* The common case, in a tight loop: fresh, small messages from one chunk. Returns how many. */
static uint64_t assign_run(struct wh_shard *shard, struct wh_shard_consumer *consumer,
			   uint64_t most, uint64_t *body_bytes)
{
	struct wh_backlog *backlog = consumer->queue->subqueues;
	struct wh_window *deliveries = &consumer->deliveries;

	if (backlog->returned.count > 0 || backlog->first->has_blobs || wh_window_full(deliveries))
		return 0;

	struct wh_place place = { backlog->first, backlog->first_offset };
	uint64_t end =
		WH_MIN(place.chunk->used, place.offset + (uint64_t)credit_of(shard, consumer));
	struct wh_delivery *delivery = wh_delivery_at(consumer, deliveries->end);
	uint64_t number = consumer->next_number, count = 0, bytes = 0, redelivered = 0;
	uint64_t stamp = wh_delivery_stamp(shard->now_us);

	most = WH_MIN(most, deliveries->capacity - deliveries->end);
	for (; count < most && place.offset < end; count++, place.offset += place.bytes) {
		struct wh_message header = *wh_place_message(place);

		place.bytes = header.bytes;
		bytes += header.body_bytes;
		redelivered += header.redelivered; /* before a restart */
		delivery[count] =
			(struct wh_delivery){ { number + count, stamp | header.body_bytes },
					      place };
	}
	*body_bytes += bytes;
	wh_timing_add(&consumer->queue->waiting, shard->now_us - place.chunk->born_us,
		      count - redelivered);
	wh_queue_count_ready(shard, consumer->queue, -count, -bytes);
	if (redelivered > 0)
		wh_queue_meter(shard, consumer->queue, WH_REDELIVERED, redelivered);
	deliveries->end += count;
	consumer->next_number += count;
	consumer->credit_bytes -= place.offset - backlog->first_offset;
	wh_backlog_skip(backlog, count, place.offset - backlog->first_offset);
	return count;
}

/* For a queue that has `retries`. Their records too can outweigh small messages, so while memory is
 * short, a queue that has many waiting makes no first deliveries. */
static bool may_have(struct wh_shard *shard, struct wh_shard_consumer *consumer,
		     const struct wh_backlog *subqueue)
{
	struct wh_shard_queue *queue = consumer->queue;
	struct wh_attempts *attempts = wh_attempts_of(queue, wh_backlog_front(subqueue));

	if (attempts == NULL && !consumer->no_ack &&
	    queue->retries->delayed.count >= WH_MAX(shard->unacknowledged_max, FEW_IN_FLIGHT))
		return false;
	if (wh_isolation_admit(shard, consumer, attempts))
		return true;
	wh_rotation_leave(consumer);
	wh_isolation_pass_over(consumer);
	return false;
}

/* Assigns up to `most` messages, while the consumer's credit lasts. Returns how many. */
static uint64_t assign(struct wh_shard *shard, struct wh_shard_consumer *consumer, uint64_t most)
{
	struct wh_shard_queue *queue = consumer->queue;
	uint64_t count = 0, body_bytes = 0;

	while (count < most && credit_of(shard, consumer) > 0) {
		uint64_t added = queue->governed
					 ? 0
					 : assign_run(shard, consumer, most - count, &body_bytes);

		if (added == 0) {
			struct wh_backlog *subqueue = queue->governed
							      ? wh_queue_next_subqueue(shard, queue)
							      : queue->subqueues;

			if (subqueue == NULL ||
			    (queue->retries != NULL && !may_have(shard, consumer, subqueue)))
				break;

			struct wh_place place = wh_consumer_assign(shard, consumer, subqueue);

			consumer->credit_bytes -=
				(int64_t)wh_message_weight(wh_place_message(place));
			body_bytes += wh_place_message(place)->body_bytes;
			added = 1;
		}
		consumer->unshipped += added;
		count += added;
	}
	if (count > 0)
		wh_queue_note_delivery(queue, consumer->no_ack);
	if (!consumer->no_ack) {
		consumer->in_flight += count;
		consumer->reserved -= WH_MIN(count, consumer->reserved);
		consumer->channel->in_flight += count;
		wh_queue_count_unacknowledged(shard, queue, count, body_bytes);
	}
	if (count > 0)
		wh_queue_meter(shard, queue, WH_DELIVERED, count);
	return count;
}

/* Copies the messages, each stretch that lies together in one go. */
static void pack(uint8_t *to, const struct wh_delivery *delivery, const struct wh_delivery *end)
{
	while (delivery < end) {
		struct wh_place stretch = delivery->place;

		for (delivery++; delivery < end && delivery->place.chunk == stretch.chunk &&
				 delivery->place.offset == stretch.offset + stretch.bytes;
		     delivery++)
			stretch.bytes += delivery->place.bytes;
		to = wh_copy(to, wh_bytes_of(wh_place_message(stretch), stretch.bytes));
	}
}

/* Sends one mail's worth from `first`, and returns the delivery after them. */
static struct wh_delivery *ship_some(struct wh_shard *shard, struct wh_shard_consumer *consumer,
				     struct wh_delivery *first, const struct wh_delivery *end)
{
	struct wh_delivery *delivery = first;
	size_t bytes = 0, blob_bytes = 0;

	for (; delivery < end && bytes < SHIPMENT_BYTES_MAX; delivery++) {
		const struct wh_message *message = wh_place_message(delivery->place);

		bytes += delivery->place.bytes;
		if (delivery->place.chunk->has_blobs && message->in_blob) {
			wh_blob_hold(wh_message_blob(message));
			blob_bytes += wh_message_weight(message) - message->bytes;
		}
	}

	struct wh_msg_deliver *msg = wh_ipc_open(shard->ipc, wh_id_core(consumer->channel->conn),
						 WH_MSG_DELIVER, sizeof(*msg) + bytes);

	*msg = (struct wh_msg_deliver){
		.consumer = consumer->id,
		.first_number = first->entry.key,
		.count = (uint32_t)(delivery - first),
		.credit_bytes = (uint32_t)(bytes + blob_bytes),
	};
	pack((uint8_t *)(msg + 1), first, delivery);
	return delivery;
}

void wh_queue_send_message(struct wh_shard *shard, const struct wh_shard_queue *queue,
			   struct wh_place place, unsigned to, enum wh_msg_type type,
			   struct wh_bytes head)
{
	const struct wh_attempts *attempts = wh_attempts_of(queue, place);
	const struct wh_message *message = wh_place_message(place);
	struct wh_message *counted =
		attempts != NULL ? wh_message_with_entry(shard->ipc, message, WH_PROPERTY_HEADERS,
							 "x-delivery-count", attempts->count)
				 : NULL;

	if (counted != NULL)
		message = counted;
	else if (message->in_blob)
		wh_blob_hold(wh_message_blob(message));
	wh_ipc_send(shard->ipc, to, type, head, wh_bytes_of(message, message->bytes));
	wh_heap_free(shard->heap, counted);
}

/* The same, where some may have failed before. Each of those goes in a mail of its own. */
static struct wh_delivery *ship_counted(struct wh_shard *shard, struct wh_shard_consumer *consumer,
					struct wh_delivery *first, const struct wh_delivery *end)
{
	const struct wh_delivery *plain_end = first;

	while (plain_end < end && plain_end - first < PLAIN_RUN_MAX &&
	       wh_attempts_of(consumer->queue, plain_end->place) == NULL)
		plain_end++;
	if (plain_end > first)
		return ship_some(shard, consumer, first, plain_end);

	struct wh_msg_deliver msg = { consumer->id, first->entry.key, 1,
				      (uint32_t)wh_message_weight(wh_place_message(first->place)) };

	wh_queue_send_message(shard, consumer->queue, first->place,
			      wh_id_core(consumer->channel->conn), WH_MSG_DELIVER,
			      wh_bytes_of(&msg, sizeof(msg)));
	return first + 1;
}

static void ship(struct wh_shard *shard, struct wh_shard_consumer *consumer)
{
	struct wh_delivery *end = wh_delivery_at(consumer, consumer->deliveries.end);
	struct wh_delivery *first = end - consumer->unshipped;

	for (struct wh_delivery *next = first; next < end;)
		next = (consumer->queue->retries != NULL ? ship_counted
							 : ship_some)(shard, consumer, next, end);
	if (consumer->no_ack) {
		for (const struct wh_delivery *delivery = first; delivery < end; delivery++)
			wh_queue_discard(shard, consumer->queue, delivery->place, 0);
		consumer->deliveries.end -= consumer->unshipped;
	}
	consumer->unshipped = 0;
	if (credit_of(shard, consumer) <= 0)
		consumer->starved_us = shard->now_us;
	wh_list_remove(&consumer->channel_link);
	wh_list_append(&consumer->channel->consumers, &consumer->channel_link);
}

/* Returns how many bytes it has assigned, to consumers that it adds to `served`. */
static size_t assign_in_turn(struct wh_shard *shard, struct wh_shard_queue *queue,
			     struct wh_list *served)
{
	size_t bytes = 0;

	while (queue->ready > 0 && !wh_list_empty(&queue->rotation)) {
		struct wh_shard_consumer *consumer = wh_rotation_consumer(queue->rotation.next);
		struct wh_list *next = consumer->rotation_link.next;
		int64_t credit_bytes = consumer->credit_bytes;
		uint64_t most = credit_of(shard, consumer) > 0 ? vacancies(shard, consumer) : 0;
		bool has_equal = next != &queue->rotation &&
				 wh_rotation_consumer(next)->priority == consumer->priority;

		if (most == 0) {
			wh_rotation_leave(consumer);
			continue;
		}
		if (assign(shard, consumer, has_equal ? 1 : WH_MIN(most, queue->ready)) == 0) {
			/* Unless another may do, all that was next had expired. It keeps its turn.
			 */
			if (consumer->is_passed_over)
				continue;
			break;
		}
		bytes += (size_t)(credit_bytes - consumer->credit_bytes);
		wh_list_join(served, &consumer->served_link);
		if (has_equal && !consumer->is_passed_over) {
			wh_rotation_leave(consumer);
			wh_rotation_join(consumer);
		}
		if (queue->retries != NULL)
			wh_isolation_review(shard, queue);
	}
	return bytes;
}

size_t wh_queue_dispatch(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	uint32_t account = wh_queue_charge_heap(queue);
	struct wh_list served;

	wh_list_init(&served);
	if (queue->retries != NULL) {
		wh_queue_end_delays(shard, queue);
		wh_isolation_review(shard, queue);
	}
	wh_list_remove(&queue->stirred_link);

	size_t bytes = queue->settling == 0 ? assign_in_turn(shard, queue, &served) : 0;

	while (!wh_list_empty(&served))
		ship(shard, WH_LIST_POP(&served, struct wh_shard_consumer, served_link));
	if (queue->governed || queue->throttled != NULL)
		wh_queue_enforce(shard, queue);
	if (!wh_list_empty(&queue->gets))
		wh_queue_answer_gets(shard, queue);
	if (queue->retries != NULL)
		wh_retries_tidy(shard, queue);
	wh_heap_charge(shard->heap, account);
	return bytes;
}
