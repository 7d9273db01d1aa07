/* Hands ready messages to consumers. Messages are first assigned, in strict round-robin order, and
 * then flushed, with each consumer's share batched into DELIVER messages. */
#include "dataplane/queue/classic/groups.h"
#include "dataplane/queue/classic/retry.h"

#define DELIVER_BYTES_MAX (32 * WH_KIB)
#define PLAIN_RUN_MAX 64
#define COMPACT_LAG_BYTES WH_MIB

/* As in RabbitMQ, a quorum queue makes this many high-priority deliveries for each normal one. */
#define HIGH_STREAK_MAX 2

/* A delivery's entry, with the spare room in its window, can outweigh a small message. So while
 * memory is short, all entries together may take an eighth of the budget, after which each
 * consumer gets only a few deliveries. */
#define DELIVERY_BYTES (3 * sizeof(struct wh_delivery))
#define DELIVERIES_SHARE 8
#define FEW_IN_FLIGHT 1024

/* The memory that a consumer's deliveries may take unreserved, so a full broker can be drained. */
#define UNRESERVED_BYTES (32 * WH_KIB)
#define RESERVED_AT_ONCE 256 /* deliveries */

static int64_t credit_of(const struct wh_shard *shard, const struct wh_classic_consumer *consumer)
{
	return consumer->base.credit_bytes - shard->withheld_credit_bytes;
}

void wh_classic_set_memory_level(struct wh_queue_type *type)
{
	struct wh_classic_shard *classic = WH_CONTAINER_OF(type, struct wh_classic_shard, type);

	if (classic->shard->memory_level >= WH_MEMORY_FULL)
		classic->unacknowledged_max = 0;
	else if (classic->shard->memory_level == WH_MEMORY_OK)
		classic->unacknowledged_max = UINT64_MAX;
	else
		classic->unacknowledged_max =
			classic->shard->budget_bytes / DELIVERIES_SHARE / DELIVERY_BYTES;
}

/* Returns false if the subqueue has a front message that cannot be delivered, nor cleared now. */
static bool clear_front(struct wh_classic_queue *queue, struct wh_message_list *subqueue)
{
	while (wh_ttl_expire_front(queue, subqueue, queue->base.shard->now_us, true)) {
		if (queue->groups == NULL || subqueue->ready == 0)
			return true;

		enum wh_front front = wh_groups_check_front(queue, subqueue);

		if (front != WH_FRONT_PARKED)
			return front == WH_FRONT_FREE;
	}
	return false;
}

struct wh_message_list *wh_classic_next_subqueue(struct wh_classic_queue *queue)
{
	if (queue->high_streak == HIGH_STREAK_MAX &&
	    wh_queue_args_has_two_priorities(queue->base.args) &&
	    clear_front(queue, queue->subqueues) && queue->subqueues->ready > 0)
		return queue->subqueues;
	for (struct wh_message_list *subqueue = &queue->subqueues[queue->subqueue_count];
	     subqueue-- > queue->subqueues;) {
		if (!clear_front(queue, subqueue))
			return NULL;
		if (subqueue->ready > 0)
			return subqueue;
		if (wh_pager_has_on_disk(queue, subqueue))
			return NULL;
	}
	return NULL;
}

/* Stops old unacknowledged messages from pinning chunks that are mostly dead. It runs when the
 * window is full, which takes as many deliveries as the window holds, so the cost is amortized. */
static void compact_deliveries(struct wh_classic_consumer *consumer)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(consumer->base.queue);
	size_t sent_end = consumer->deliveries.end - consumer->unsent;

	for (size_t at = consumer->deliveries.first; at < sent_end; at++) {
		struct wh_delivery *delivery = wh_delivery_at(consumer, at);
		const struct wh_chunk *chunk = delivery->ref.chunk;

		if (delivery->entry.alive &&
		    chunk->position + COMPACT_LAG_BYTES <
			    wh_message_list_first_position(&queue->subqueues[chunk->priority]))
			wh_ref_compact(&delivery->ref, queue->base.shard->heap);
	}
}

static void count_streak(struct wh_classic_queue *queue, const struct wh_message_list *subqueue,
			 uint64_t count)
{
	queue->high_streak =
		subqueue->priority > 0 ? WH_MIN(queue->high_streak + count, HIGH_STREAK_MAX) : 0;
}

struct wh_message_ref wh_classic_assign(struct wh_classic_consumer *consumer,
					struct wh_message_list *subqueue)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(consumer->base.queue);
	struct wh_shard *shard = queue->base.shard;

	if (wh_window_full(&consumer->deliveries))
		compact_deliveries(consumer);

	struct wh_message_ref ref = wh_classic_take(queue, subqueue);
	struct wh_delivery *delivery =
		wh_window_append(&consumer->deliveries, sizeof(*delivery), shard->heap);
	const struct wh_message *message = wh_ref_message(ref);

	*delivery =
		(struct wh_delivery){ { consumer->base.next_number++,
					wh_delivery_stamp(shard->now_us) | message->body_bytes },
				      ref };
	if (queue->groups != NULL)
		wh_groups_claim(queue, ref, &consumer->base);
	if (queue->base.is_quorum) {
		count_streak(queue, subqueue, 1);
		wh_classic_restore_requeues(queue, ref);
	}
	if (message->redelivered)
		wh_queue_count_event(&queue->base, WH_REDELIVERED, 1);
	else
		wh_timing_add(&queue->base.wait_times, shard->now_us - ref.chunk->enqueued_us, 1);
	return ref;
}

/* Returns how many more deliveries there is memory for. A message with a TTL of 0 expires if its
 * consumer so much as pauses, so deliveries may overdraw the core's credit. */
static uint64_t reserve(struct wh_shard *shard, struct wh_classic_consumer *consumer)
{
	struct wh_window *deliveries = &consumer->deliveries;
	uint64_t in_flight = consumer->base.in_flight;
	size_t requeue_bytes = wh_classic_requeue_bytes(consumer->base.queue);

	if (in_flight * requeue_bytes < UNRESERVED_BYTES)
		return RESERVED_AT_ONCE;

	bool must_pack = wh_window_full(deliveries);
	size_t window_bytes = must_pack ? 2 * in_flight * sizeof(struct wh_delivery) : 0;
	size_t bytes = consumer->reserved == 0 ? RESERVED_AT_ONCE * requeue_bytes : 0;
	struct wh_cost cost = { (int64_t)(bytes + window_bytes) };

	if (!wh_credit_covers_overdrawn(shard->credit, cost)) {
		shard->has_waiting_consumers = true;
		return 0;
	}
	wh_credit_use(shard->credit, cost);
	if (consumer->reserved == 0)
		consumer->reserved = RESERVED_AT_ONCE;
	if (must_pack) {
		compact_deliveries(consumer);
		wh_window_pack(deliveries, sizeof(struct wh_delivery), shard->heap);
	}
	return WH_MIN(consumer->reserved, deliveries->capacity - deliveries->end);
}

/* Returns how many more deliveries memory and the prefetch limits allow. */
static uint64_t prefetch_room(struct wh_classic_queue *queue, struct wh_queue_consumer *consumer)
{
	struct wh_shard *shard = queue->base.shard;
	uint64_t most = shard->unacknowledged < queue->classic->unacknowledged_max
				? consumer->prefetch
				: WH_MIN(consumer->prefetch, FEW_IN_FLIGHT);
	uint64_t room = most - WH_MIN(consumer->in_flight, most);

	if (room > 0 && !consumer->no_ack) {
		uint64_t reserved = reserve(shard, WH_CLASSIC_CONSUMER(consumer));

		room = WH_MIN(room, reserved);
	}
	return room > 0 && consumer->counted ? wh_shard_channel_room(shard, consumer->channel, room)
					     : room;
}

/* Whether the subqueue's next deliveries are simply the messages of its first chunk, in order. */
static bool allows_run(const struct wh_classic_queue *queue, const struct wh_message_list *subqueue)
{
	if (subqueue->requeued.count > 0 || subqueue->first->tombstone_bytes > 0 ||
	    queue->retries != NULL)
		return false;
	if (queue->subqueue_count == 1 || !wh_queue_args_has_two_priorities(queue->base.args))
		return true;

	const struct wh_message_list *other = &queue->subqueues[1 - subqueue->priority];

	return other->ready == 0 && !wh_pager_has_on_disk(queue, other);
}

/* Whether the message has expired, may carry a delivery count in its annotations, or has to wait
 * for its group. If not, the caller must assign it. */
WH_HOT_INLINE bool ends_run(struct wh_classic_queue *queue, struct wh_classic_consumer *consumer,
			    struct wh_message_ref ref)
{
	const struct wh_message *message = wh_ref_message(ref);

	return wh_message_deadline(message) < queue->base.shard->now_us ||
	       (queue->base.is_quorum &&
		wh_properties_are_annotated(wh_message_properties(message))) ||
	       (queue->groups != NULL && !wh_groups_claim_fresh(queue, ref, &consumer->base));
}

/* The fast path: assigns undelivered messages from one chunk. Returns how many. */
static uint64_t assign_run(struct wh_classic_queue *queue, struct wh_classic_consumer *consumer,
			   struct wh_message_list *subqueue, uint64_t most, uint64_t *body_bytes)
{
	struct wh_shard *shard = queue->base.shard;
	struct wh_window *deliveries = &consumer->deliveries;

	if (wh_window_full(deliveries) || !allows_run(queue, subqueue))
		return 0;

	struct wh_message_ref ref = { subqueue->first, subqueue->first_offset };
	struct wh_run run = { wh_bytes_of(wh_ref_message(ref), 0) };
	struct wh_delivery *delivery = wh_delivery_at(consumer, deliveries->end);
	size_t bytes_max = ref.chunk->used - ref.offset, credit = credit_of(shard, consumer);
	uint64_t number = consumer->base.next_number, redelivered = 0;
	uint64_t now_us = shard->now_us, stamp = wh_delivery_stamp(now_us);
	bool may_end = queue->base.is_quorum || queue->expires || queue->groups != NULL;

	most = WH_MIN(most, deliveries->capacity - deliveries->end);
	while (run.count < most && run.messages.size < bytes_max &&
	       wh_run_total_bytes(run) < credit && !(may_end && ends_run(queue, consumer, ref))) {
		struct wh_message header = *wh_ref_message(ref);

		ref.bytes = header.bytes;
		redelivered += header.redelivered; /* delivered before a restart */
		delivery[run.count] =
			(struct wh_delivery){ { number + run.count, stamp | header.body_bytes },
					      ref };
		wh_run_add(&run, &header);
		ref.offset += header.bytes;
	}
	if (run.count == 0)
		return 0;
	*body_bytes += run.body_bytes;
	wh_timing_add(&queue->base.wait_times, now_us - ref.chunk->enqueued_us,
		      run.count - redelivered);
	wh_queue_count_ready(&queue->base, -run.count, -run.body_bytes);
	if (redelivered > 0)
		wh_queue_count_event(&queue->base, WH_REDELIVERED, redelivered);
	count_streak(queue, subqueue, run.count);
	deliveries->end += run.count;
	consumer->base.next_number += run.count;
	consumer->base.credit_bytes -= (int64_t)wh_run_total_bytes(run);
	wh_message_list_take_run(subqueue, shard->heap, run);
	return run.count;
}

/* The queue must have `retries`. Retry states too can outweigh small messages, so while memory is
 * short, a queue with many delayed retries makes no first deliveries. */
static bool may_deliver_next(struct wh_classic_queue *queue, struct wh_queue_consumer *consumer,
			     const struct wh_message_list *subqueue)
{
	struct wh_retry_state *retry = wh_retry_state_of(queue, wh_message_list_front(subqueue));

	if (retry == NULL && !consumer->no_ack &&
	    queue->retries->delayed.count >=
		    WH_MAX(queue->classic->unacknowledged_max, FEW_IN_FLIGHT))
		return false;
	return wh_isolation_allows(consumer, retry);
}

/* The slow path: assigns the next message, if the consumer may have it. Returns how many. */
static uint64_t assign_one(struct wh_classic_queue *queue, struct wh_classic_consumer *consumer,
			   struct wh_message_list *subqueue, uint64_t *body_bytes)
{
	if (queue->retries != NULL && !may_deliver_next(queue, &consumer->base, subqueue))
		return 0;

	const struct wh_message *message = wh_ref_message(wh_classic_assign(consumer, subqueue));

	consumer->base.credit_bytes -= (int64_t)wh_message_total_bytes(message);
	*body_bytes += message->body_bytes;
	return 1;
}

/* Assigns up to `most` messages, while the consumer's credit lasts. Returns how many. */
static uint64_t assign(struct wh_classic_queue *queue, struct wh_classic_consumer *consumer,
		       uint64_t most)
{
	uint64_t count = 0, body_bytes = 0;

	while (count < most && credit_of(queue->base.shard, consumer) > 0) {
		struct wh_message_list *subqueue = queue->base.slow_dispatch
							   ? wh_classic_next_subqueue(queue)
							   : queue->subqueues;

		if (subqueue == NULL)
			break;

		uint64_t added = assign_run(queue, consumer, subqueue, most - count, &body_bytes);

		if (added == 0)
			added = assign_one(queue, consumer, subqueue, &body_bytes);
		if (added == 0)
			break;
		consumer->unsent += added;
		count += added;
	}
	if (count > 0)
		wh_queue_note_delivery(&queue->base, consumer->base.no_ack);
	if (!consumer->base.no_ack) {
		consumer->base.in_flight += count;
		consumer->reserved -= WH_MIN(count, consumer->reserved);
		consumer->base.channel->in_flight += count;
		wh_queue_count_unacknowledged(&queue->base, count, body_bytes);
	}
	return count;
}

/* Copies the messages, with one memcpy for each run that lies together in a chunk. */
static void copy_messages(uint8_t *to, const struct wh_delivery *delivery,
			  const struct wh_delivery *end)
{
	while (delivery < end) {
		struct wh_message_ref run = delivery->ref;

		for (delivery++; delivery < end && delivery->ref.chunk == run.chunk &&
				 delivery->ref.offset == run.offset + run.bytes;
		     delivery++)
			run.bytes += delivery->ref.bytes;
		to = wh_copy(to, wh_bytes_of(wh_ref_message(run), run.bytes));
	}
}

/* Sends one DELIVER that starts at `first`, and returns the first delivery that is not in it. */
static struct wh_delivery *flush_some(struct wh_classic_queue *queue,
				      struct wh_classic_consumer *consumer,
				      struct wh_delivery *first, const struct wh_delivery *end)
{
	struct wh_delivery *delivery = first;
	size_t bytes = 0, blob_bytes = 0;

	for (; delivery < end && bytes < DELIVER_BYTES_MAX; delivery++) {
		const struct wh_message *message = wh_ref_message(delivery->ref);

		bytes += delivery->ref.bytes;
		if (delivery->ref.chunk->has_blobs && message->in_blob) {
			wh_blob_hold(wh_message_blob(message));
			blob_bytes += wh_message_blob_bytes(message);
		}
	}

	struct wh_msg_deliver *msg =
		wh_ipc_open(queue->base.shard->ipc, wh_id_core(consumer->base.channel->conn),
			    WH_MSG_DELIVER, sizeof(*msg) + bytes);

	*msg = (struct wh_msg_deliver){
		.consumer = consumer->base.id,
		.first_number = first->entry.key,
		.count = (uint32_t)(delivery - first),
		.credit_bytes = (uint32_t)(bytes + blob_bytes),
	};
	copy_messages((uint8_t *)(msg + 1), first, delivery);
	return delivery;
}

void wh_classic_send_message(const struct wh_classic_queue *queue, struct wh_message_ref ref,
			     unsigned to, enum wh_msg_type type, struct wh_bytes head)
{
	struct wh_shard *shard = queue->base.shard;
	const struct wh_retry_state *retry = wh_retry_state_of(queue, ref);
	const struct wh_message *message = wh_ref_message(ref);
	struct wh_message *counted =
		retry != NULL ? wh_message_with_entry(shard->ipc, message, WH_PROPERTY_HEADERS,
						      "x-delivery-count", retry->delivery_count)
			      : NULL;

	if (counted != NULL)
		message = counted;
	else
		wh_message_hold(message);
	wh_ipc_send(shard->ipc, to, type, head, wh_bytes_of(message, message->bytes));
	wh_heap_free(shard->heap, counted);
}

/* As flush_some, where messages may have failed before. Each of those gets its own DELIVER. */
static struct wh_delivery *flush_counted(struct wh_classic_queue *queue,
					 struct wh_classic_consumer *consumer,
					 struct wh_delivery *first, const struct wh_delivery *end)
{
	const struct wh_delivery *plain_end = first;

	while (plain_end < end && plain_end - first < PLAIN_RUN_MAX &&
	       wh_retry_state_of(queue, plain_end->ref) == NULL)
		plain_end++;
	if (plain_end > first)
		return flush_some(queue, consumer, first, plain_end);

	size_t bytes = wh_message_total_bytes(wh_ref_message(first->ref));
	struct wh_msg_deliver msg = { consumer->base.id, first->entry.key, 1, (uint32_t)bytes };

	wh_classic_send_message(queue, first->ref, wh_id_core(consumer->base.channel->conn),
				WH_MSG_DELIVER, wh_bytes_of(&msg, sizeof(msg)));
	return first + 1;
}

static void flush(struct wh_classic_queue *queue, struct wh_classic_consumer *consumer)
{
	struct wh_delivery *end = wh_delivery_at(consumer, consumer->deliveries.end);
	struct wh_delivery *first = end - consumer->unsent;

	for (struct wh_delivery *next = first; next < end;)
		next = (queue->retries != NULL ? flush_counted : flush_some)(queue, consumer, next,
									     end);
	if (consumer->base.no_ack) {
		for (const struct wh_delivery *delivery = first; delivery < end; delivery++)
			wh_classic_discard(queue, delivery->ref, 0);
		consumer->deliveries.end -= consumer->unsent;
	}
	wh_queue_count_delivered(&queue->base,
				 consumer->base.no_ack ? WH_CONSUMED_NO_ACK : WH_CONSUMED,
				 consumer->unsent);
	consumer->unsent = 0;
	if (credit_of(queue->base.shard, consumer) <= 0)
		consumer->base.starved_us = queue->base.shard->now_us;
	wh_list_remove(&consumer->base.channel_link);
	wh_list_append(&consumer->base.channel->consumers, &consumer->base.channel_link);
}

/* Adds the consumers that got messages to `served`, and returns the bytes assigned. */
static size_t assign_round_robin(struct wh_classic_queue *queue, struct wh_list *served)
{
	struct wh_shard *shard = queue->base.shard;
	size_t bytes = 0;

	while (queue->base.ready > 0 && !wh_list_empty(&queue->base.rotation)) {
		struct wh_classic_consumer *consumer =
			WH_CLASSIC_CONSUMER(wh_rotation_consumer(queue->base.rotation.next));
		struct wh_list *next = consumer->base.rotation_link.next;
		int64_t credit_bytes = consumer->base.credit_bytes;
		uint64_t most =
			credit_of(shard, consumer) > 0 ? prefetch_room(queue, &consumer->base) : 0;
		bool has_equal = next != &queue->base.rotation &&
				 wh_rotation_consumer(next)->priority == consumer->base.priority;

		if (most == 0) {
			wh_rotation_leave(&consumer->base);
			continue;
		}
		if (assign(queue, consumer, has_equal ? 1 : WH_MIN(most, queue->base.ready)) == 0) {
			/* If it was not skipped, no message is available. It keeps its turn. */
			if (consumer->base.is_skipped)
				continue;
			break;
		}
		bytes += (size_t)(credit_bytes - consumer->base.credit_bytes);
		wh_list_join(served, &consumer->served_link);
		if (has_equal && !consumer->base.is_skipped) {
			wh_rotation_leave(&consumer->base);
			wh_rotation_join(&consumer->base);
		}
		if (queue->retries != NULL)
			wh_isolation_review(queue);
	}
	return bytes;
}

size_t wh_classic_dispatch(struct wh_queue *base)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base);
	uint32_t account = wh_queue_charge_heap(base);
	struct wh_list served;

	wh_list_init(&served);
	if (queue->retries != NULL) {
		wh_delay_requeue_due(queue);
		wh_isolation_review(queue);
	}
	wh_list_remove(&base->runnable_link);
	if (queue->groups != NULL)
		queue->groups->is_stalled = false;

	size_t bytes = base->settling == 0 ? assign_round_robin(queue, &served) : 0;

	while (!wh_list_empty(&served))
		flush(queue, WH_LIST_POP(&served, struct wh_classic_consumer, served_link));
	wh_queue_note_room(base);
	if (base->slow_dispatch || queue->throttled != NULL)
		wh_classic_maintain(queue);
	if (!wh_list_empty(&base->gets))
		wh_classic_answer_gets(base);
	if (queue->retries != NULL)
		wh_retries_free_unused(queue);
	wh_heap_charge(base->shard->heap, account);
	return bytes;
}
