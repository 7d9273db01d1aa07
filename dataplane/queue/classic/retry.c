/* Requeues messages. Counts their deliveries, and accordingly delays them, dead-letters them or
 * moves them to the back of the queue. */
#include "dataplane/queue/classic/retry.h"

#include "dataplane/queue/classic/dead_letter.h"
#include "dataplane/queue/classic/groups.h"

/* From this many requeues on, the stats report that a message keeps coming back. */
#define REQUEUE_LOOP_MIN 5

struct wh_retries *wh_retries_ensure(struct wh_classic_queue *queue)
{
	if (queue->retries == NULL) {
		queue->retries = wh_heap_alloc(queue->base.shard->heap, sizeof(*queue->retries));
		*queue->retries = (struct wh_retries){ .skip_ends_us = WH_NEVER };
		wh_list_init(&queue->retries->skipped);
		wh_classic_update_flags(queue);
	}
	return queue->retries;
}

struct wh_retry_state *wh_retry_state_of(const struct wh_classic_queue *queue,
					 struct wh_message_ref ref)
{
	return queue->retries != NULL && queue->retries->states.count > 0
		       ? wh_idmap_get(&queue->retries->states, wh_identity_of(ref))
		       : NULL;
}

static struct wh_retry_state *state_for(struct wh_classic_queue *queue, uint64_t identity)
{
	struct wh_idmap *all = &wh_retries_ensure(queue)->states;
	struct wh_retry_state *retry = wh_idmap_get(all, identity);

	if (retry == NULL) {
		retry = wh_heap_zalloc(queue->base.shard->heap, sizeof(*retry));
		wh_idmap_put(all, queue->base.shard->heap, identity, retry);
	}
	return retry;
}

void wh_retry_state_take(struct wh_classic_queue *queue, struct wh_message_ref ref,
			 struct wh_retry_state *copy)
{
	struct wh_retry_state *retry = wh_retry_state_of(queue, ref);

	*copy = *retry;
	wh_idmap_remove(&queue->retries->states, queue->base.shard->heap, wh_identity_of(ref));
	wh_heap_free(queue->base.shard->heap, retry);
}

void wh_retry_state_put(struct wh_classic_queue *queue, struct wh_message_ref ref,
			const struct wh_retry_state *copy)
{
	*state_for(queue, wh_identity_of(ref)) = *copy;
}

static void tell_store(const struct wh_classic_queue *queue, uint64_t identity,
		       struct wh_retry_state retry)
{
	struct wh_shard *shard = queue->base.shard;

	WH_SEND(shard->ipc, shard->ipc->control, WH_MSG_DELIVERY_COUNT,
		(struct wh_msg_delivery_count){
			.queue = queue->base.id,
			.seq = identity >> WH_IDENTITY_SEQ_SHIFT,
			.due_unix_us = retry.due_us != 0 ? retry.due_us + shard->epoch_us : 0,
			.count = retry.delivery_count,
			.priority = (uint8_t)(identity >> WH_IDENTITY_PRIORITY_SHIFT),
			.is_suspect = retry.is_suspect,
		});
}

void wh_classic_on_restore_count(struct wh_shard *shard, const struct wh_msg_delivery_count *msg)
{
	struct wh_classic_queue *queue = wh_idmap_get(&shard->queues, msg->queue);
	uint64_t unix_us = shard->now_us + shard->epoch_us;

	*state_for(queue, wh_logged_identity(msg->seq, msg->priority)) = (struct wh_retry_state){
		.due_us = msg->due_unix_us > unix_us ? msg->due_unix_us - shard->epoch_us : 0,
		.delivery_count = msg->count,
		.is_suspect = msg->is_suspect,
		.is_stored = true,
	};
}

static void free_state(const struct wh_classic_queue *queue, uint64_t identity,
		       struct wh_retry_state *retry)
{
	if (retry->is_stored)
		tell_store(queue, identity, (struct wh_retry_state){ 0 });
	wh_heap_free(queue->base.shard->heap, retry);
}

static void forget(struct wh_classic_queue *queue, uint64_t identity)
{
	struct wh_retry_state *retry = wh_idmap_get(&queue->retries->states, identity);

	if (retry == NULL)
		return;
	wh_isolation_end(queue, retry);
	wh_idmap_remove(&queue->retries->states, queue->base.shard->heap, identity);
	free_state(queue, identity, retry);
	wh_queue_make_runnable(&queue->base); /* dispatch frees what is now unused */
}

void wh_retries_forget(struct wh_classic_queue *queue, struct wh_message_ref ref)
{
	if (queue->retries->states.count > 0)
		forget(queue, wh_identity_of(ref));
}

void wh_retries_forget_logged(struct wh_classic_queue *queue, uint64_t seq, uint8_t priority)
{
	forget(queue, wh_logged_identity(seq, priority));
}

void wh_retries_store_again(struct wh_classic_queue *queue)
{
	tell_store(queue, 0, (struct wh_retry_state){ 0 });
	if (queue->retries == NULL)
		return;
	WH_IDMAP_FOR_EACH(slot, &queue->retries->states) {
		const struct wh_retry_state *retry = slot->value;

		if (retry->is_stored)
			tell_store(queue, slot->key, *retry);
	}
}

/* A purge or a crash can leave states without messages. They are freed once the queue is empty. */
void wh_retries_free_unused(struct wh_classic_queue *queue)
{
	struct wh_idmap *all = &queue->retries->states;

	if (wh_classic_delayed(queue).count > 0 ||
	    (all->count > 0 && queue->base.ready + queue->base.unacknowledged > 0))
		return;
	wh_isolation_unskip_all(queue);
	WH_IDMAP_FOR_EACH(slot, all)
		free_state(queue, slot->key, slot->value);
	wh_idmap_clear(all, queue->base.shard->heap);
	wh_heap_free(queue->base.shard->heap, queue->retries);
	queue->retries = NULL;
	wh_classic_update_flags(queue);
}

static uint64_t delay_us(const struct wh_queue_args *args, struct wh_requeue_reason why,
			 uint32_t count)
{
	unsigned kind = why.cause == WH_REQUEUE_NACKED ? WH_RETRY_RETURNED : WH_RETRY_FAILED;

	if ((args->retry_type & kind) == 0)
		return 0;
	return WH_MILLISECOND_US * (count <= args->retry_max_ms / args->retry_min_ms
					    ? args->retry_min_ms * count
					    : args->retry_max_ms);
}

/* As in RabbitMQ, a message keeps its place for the first requeues that no client asked for. */
static bool goes_to_back(const struct wh_classic_queue *queue, struct wh_requeue_reason why,
			 uint32_t count)
{
	const struct wh_shard *shard = queue->base.shard;

	return count > queue->base.args->requeues_in_place &&
	       (why.cause <= WH_REQUEUE_REJECTED || queue->base.args->requeues_in_place > 0) &&
	       queue->base.ready > 0 && !shard->halted &&
	       shard->wal.disk_level != WH_DISK_EXHAUSTED && !wh_wal_is_backlogged(&shard->wal);
}

/* Appends a copy to the subqueue. The copy carries the count in an annotation, so no state has to
 * stay in memory. Returns false if there is no room for the copy. */
static bool move_to_back(struct wh_classic_queue *queue, struct wh_message_ref ref, uint32_t count)
{
	const struct wh_message *message = wh_ref_message(ref);
	struct wh_message *copy =
		wh_message_with_entry(queue->base.shard->ipc, message, WH_PROPERTY_ANNOTATIONS,
				      WH_ANNOTATION_REQUEUES, count);

	if (copy == NULL)
		return false;
	wh_classic_append_one(queue, &queue->subqueues[ref.chunk->priority], copy,
			      wh_message_deadline(message));
	wh_heap_free(queue->base.shard->heap, copy);
	wh_classic_discard(queue, ref, 0);
	return true;
}

void wh_classic_restore_requeues(struct wh_classic_queue *queue, struct wh_message_ref ref)
{
	struct wh_message *message = wh_ref_message(ref);
	uint64_t count = wh_annotation(wh_message_properties(message), WH_ANNOTATION_REQUEUES);

	if (count == 0 || wh_retry_state_of(queue, ref) != NULL)
		return;
	message->redelivered = true;
	state_for(queue, wh_identity_of(ref))->delivery_count = (uint32_t)count;
}

/* Returns true if the message was dead-lettered, moved or delayed, and false if it is ready now. */
static bool count_failure(struct wh_classic_queue *queue, struct wh_message_ref ref,
			  struct wh_requeue_reason why)
{
	const struct wh_queue_args *args = queue->base.args;
	struct wh_retry_state *retry = state_for(queue, wh_identity_of(ref));

	retry->delivery_count += retry->delivery_count < UINT32_MAX;
	if (wh_isolation_attribute(queue, retry, why) &&
	    retry->delivery_count > args->delivery_limit) {
		wh_classic_dead_letter(queue, ref, WH_DEATH_DELIVERY_LIMIT);
		return true;
	}

	uint64_t wait_us = delay_us(args, why, retry->delivery_count);

	if (wait_us == 0 && goes_to_back(queue, why, retry->delivery_count) &&
	    !wh_groups_have_turn(queue, ref) && move_to_back(queue, ref, retry->delivery_count))
		return true;
	retry->due_us = wait_us > 0 ? queue->base.shard->now_us + wait_us : 0;
	if (wh_ref_message(ref)->persistent) {
		retry->is_stored = true;
		tell_store(queue, wh_identity_of(ref), *retry);
	}
	if (wait_us > 0)
		wh_delay_retry(queue, ref, retry->due_us);
	return wait_us > 0;
}

static void note_requeue(struct wh_classic_queue *queue, struct wh_message *message,
			 const struct wh_retry_state *retry)
{
	message->requeues += message->requeues < WH_REQUEUES_MAX;

	uint64_t count = retry != NULL ? WH_MAX(retry->delivery_count + 1U, message->requeues)
				       : message->requeues;

	if (count >= REQUEUE_LOOP_MIN)
		queue->base.requeue_loop =
			(struct wh_last_event){ queue->base.shard->now_us, count };
}

void wh_classic_requeue(struct wh_classic_queue *queue, struct wh_message_ref ref,
			struct wh_requeue_reason why)
{
	struct wh_message *message = wh_ref_message(ref);
	struct wh_retry_state *retry = wh_retry_state_of(queue, ref);

	message->redelivered = true;
	if (queue->groups != NULL)
		wh_groups_note_requeue(queue, ref);
	if (ref.chunk->has_seqs)
		wh_wal_log_delivered(&queue->paging->pagers[ref.chunk->priority].log,
				     wh_message_seq(message), queue->base.durable);
	if (retry != NULL)
		wh_isolation_end(queue, retry);
	if (why.cause != WH_REQUEUE_SHUTDOWN) {
		note_requeue(queue, message, retry);
		if (queue->base.args->counts_deliveries && count_failure(queue, ref, why))
			return;
	}
	wh_queue_count_ready(&queue->base, 1, message->body_bytes);
	wh_message_list_requeue(&queue->subqueues[ref.chunk->priority], queue->base.shard->heap,
				ref, retry != NULL ? retry->timeouts : 0);
}
