/* Requeueing: counts deliveries, and backs off, dead-letters or makes way accordingly. */
#include "dataplane/queue/retry.h"

#include "dataplane/message/publish.h"
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/stored.h"

/* From so many requeues on, a message is said to keep coming back. */
#define RETURNS_WORTH_NOTING 5

/* A message's identity is its number in the log, or else its position; its priority; and a bit that
 * says which. */
#define LOGGED 1
#define PRIORITY_SHIFT 1
#define NUMBER_SHIFT 9

static uint64_t logged_identity(uint64_t number, uint8_t priority)
{
	return number << NUMBER_SHIFT | (uint64_t)priority << PRIORITY_SHIFT | LOGGED;
}

/* Only a number outlasts being paged out. */
static uint64_t identity_of(struct wh_place place)
{
	const struct wh_message *message = wh_place_message(place);

	return message->has_number
		       ? logged_identity(wh_message_number(message), place.chunk->priority)
		       : logged_identity(wh_place_position(place) + 1, place.chunk->priority) -
				 LOGGED;
}

struct wh_retries *wh_queue_retries(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	if (queue->retries == NULL) {
		queue->retries = wh_heap_alloc(shard->heap, sizeof(*queue->retries));
		*queue->retries = (struct wh_retries){ .patience_ends_us = WH_NEVER };
		wh_list_init(&queue->retries->passed_over);
	}
	queue->governed = true;
	return queue->retries;
}

struct wh_attempts *wh_attempts_of(const struct wh_shard_queue *queue, struct wh_place place)
{
	return queue->retries != NULL && queue->retries->attempts.count > 0
		       ? wh_idmap_get(&queue->retries->attempts, identity_of(place))
		       : NULL;
}

static struct wh_attempts *attempts_for(struct wh_shard *shard, struct wh_shard_queue *queue,
					uint64_t identity)
{
	struct wh_idmap *all = &wh_queue_retries(shard, queue)->attempts;
	struct wh_attempts *attempts = wh_idmap_get(all, identity);

	if (attempts == NULL) {
		attempts = wh_heap_zalloc(shard->heap, sizeof(*attempts));
		wh_idmap_put(all, shard->heap, identity, attempts);
	}
	return attempts;
}

void wh_attempts_take(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		      struct wh_attempts *copy)
{
	struct wh_attempts *attempts = wh_attempts_of(queue, place);

	*copy = *attempts;
	wh_idmap_remove(&queue->retries->attempts, shard->heap, identity_of(place));
	wh_heap_free(shard->heap, attempts);
}

void wh_attempts_put(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		     const struct wh_attempts *copy)
{
	*attempts_for(shard, queue, identity_of(place)) = *copy;
}

static void tell_store(struct wh_shard *shard, const struct wh_shard_queue *queue,
		       uint64_t identity, struct wh_attempts attempts)
{
	WH_SEND(shard->ipc, shard->ipc->control, WH_MSG_DELIVERY_COUNT,
		(struct wh_msg_delivery_count){
			.queue = queue->id,
			.number = identity >> NUMBER_SHIFT,
			.due_unix_us = attempts.due_us != 0 ? attempts.due_us + shard->epoch_us : 0,
			.count = attempts.count,
			.priority = (uint8_t)(identity >> PRIORITY_SHIFT),
			.is_suspect = attempts.is_suspect,
		});
}

void wh_shard_on_restore_count(struct wh_shard *shard, const struct wh_msg_delivery_count *msg)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, msg->queue);
	uint64_t unix_us = shard->now_us + shard->epoch_us;

	*attempts_for(shard, queue,
		      logged_identity(msg->number, msg->priority)) = (struct wh_attempts){
		.due_us = msg->due_unix_us > unix_us ? shard->now_us + (msg->due_unix_us - unix_us)
						     : 0,
		.count = msg->count,
		.is_suspect = msg->is_suspect,
		.is_stored = true,
	};
}

static void free_attempts(struct wh_shard *shard, const struct wh_shard_queue *queue,
			  uint64_t identity, struct wh_attempts *attempts)
{
	if (attempts->is_stored)
		tell_store(shard, queue, identity, (struct wh_attempts){ 0 });
	wh_heap_free(shard->heap, attempts);
}

static void forget(struct wh_shard *shard, struct wh_shard_queue *queue, uint64_t identity)
{
	struct wh_attempts *attempts = wh_idmap_get(&queue->retries->attempts, identity);

	if (attempts == NULL)
		return;
	wh_isolation_end(shard, queue, attempts);
	wh_idmap_remove(&queue->retries->attempts, shard->heap, identity);
	free_attempts(shard, queue, identity, attempts);
	wh_list_join(&shard->stirred, &queue->stirred_link); /* to be tidied */
}

void wh_retries_forget(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place)
{
	if (queue->retries->attempts.count > 0)
		forget(shard, queue, identity_of(place));
}

void wh_retries_forget_logged(struct wh_shard *shard, struct wh_shard_queue *queue, uint64_t number,
			      uint8_t priority)
{
	forget(shard, queue, logged_identity(number, priority));
}

void wh_retries_store_anew(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	tell_store(shard, queue, 0, (struct wh_attempts){ 0 });
	if (queue->retries == NULL)
		return;
	WH_IDMAP_FOR_EACH(slot, &queue->retries->attempts) {
		const struct wh_attempts *attempts = slot->value;

		if (attempts->is_stored)
			tell_store(shard, queue, slot->key, *attempts);
	}
}

/* A purge or a crash can leave attempts without their messages. They go once the queue is empty. */
void wh_retries_tidy(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_idmap *all = &queue->retries->attempts;

	if (wh_queue_delayed(queue).count > 0 ||
	    (all->count > 0 && queue->ready + queue->unacknowledged > 0))
		return;
	wh_isolation_reconsider(queue);
	WH_IDMAP_FOR_EACH(slot, all)
		free_attempts(shard, queue, slot->key, slot->value);
	wh_idmap_clear(all, shard->heap);
	wh_heap_free(shard->heap, queue->retries);
	queue->retries = NULL;
	wh_queue_review(queue);
}

static uint64_t delay_us(const struct wh_queue_args *rules, struct wh_return why, uint32_t count)
{
	unsigned kind = why.how == WH_RETURN_NACKED ? WH_RETRY_RETURNED : WH_RETRY_FAILED;

	if ((rules->retry_type & kind) == 0)
		return 0;
	return WH_MILLISECOND_US * (count <= rules->retry_max_ms / rules->retry_min_ms
					    ? rules->retry_min_ms * count
					    : rules->retry_max_ms);
}

/* As in RabbitMQ, the first requeues that a worker has not asked for keep the order. */
static bool makes_way(const struct wh_shard *shard, const struct wh_shard_queue *queue,
		      struct wh_return why, uint32_t count)
{
	return count > queue->rules->requeues_in_place &&
	       (why.how <= WH_RETURN_REJECTED || queue->rules->requeues_in_place > 0) &&
	       queue->ready > 0 && !shard->halted &&
	       shard->journal.disk_level != WH_DISK_EXHAUSTED &&
	       !wh_journal_is_backlogged(&shard->journal);
}

/* A copy joins the end of the lane. It carries the count, so that nothing of it has to stay in
 * memory. Returns false if there is no room for it. */
static bool move_to_back(struct wh_shard *shard, struct wh_shard_queue *queue,
			 struct wh_place place, uint32_t count)
{
	const struct wh_message *message = wh_place_message(place);
	struct wh_message *copy = wh_message_with_entry(
		shard->ipc, message, WH_PROPERTY_ANNOTATIONS, WH_ANNOTATION_REQUEUES, count);

	if (copy == NULL)
		return false;
	wh_queue_append(shard, queue, &queue->subqueues[place.chunk->priority], copy,
			wh_message_deadline(message), 0);
	wh_queue_count_ready(shard, queue, 1, copy->body_bytes);
	wh_heap_free(shard->heap, copy);
	wh_queue_discard(shard, queue, place, 0);
	return true;
}

void wh_queue_recall_requeues(struct wh_shard *shard, struct wh_shard_queue *queue,
			      struct wh_place place)
{
	struct wh_message *message = wh_place_message(place);
	uint64_t count = wh_annotation(wh_message_properties(message), WH_ANNOTATION_REQUEUES);

	if (count == 0 || wh_attempts_of(queue, place) != NULL)
		return;
	message->redelivered = true;
	attempts_for(shard, queue, identity_of(place))->count = (uint32_t)count;
}

/* Returns whether it has dealt with the message, which otherwise is ready at once. */
static bool count_failure(struct wh_shard *shard, struct wh_shard_queue *queue,
			  struct wh_place place, struct wh_return why)
{
	const struct wh_queue_args *rules = queue->rules;
	struct wh_attempts *attempts = attempts_for(shard, queue, identity_of(place));

	attempts->count += attempts->count < UINT32_MAX;
	if (wh_attempts_judge(queue, attempts, why) && attempts->count > rules->delivery_limit) {
		wh_queue_bury(shard, queue, place, WH_DEATH_DELIVERY_LIMIT);
		return true;
	}

	uint64_t wait_us = delay_us(rules, why, attempts->count);

	if (wait_us == 0 && makes_way(shard, queue, why, attempts->count) &&
	    move_to_back(shard, queue, place, attempts->count))
		return true;
	attempts->due_us = wait_us > 0 ? shard->now_us + wait_us : 0;
	if (wh_place_message(place)->persistent &&
	    (wh_queue_has_delivery_limit(queue) || rules->retry_type != WH_RETRY_DISABLED)) {
		attempts->is_stored = true;
		tell_store(shard, queue, identity_of(place), *attempts);
	}
	if (wait_us > 0)
		wh_queue_delay(shard, queue, place, attempts->due_us);
	return wait_us > 0;
}

static void note_return(struct wh_shard *shard, struct wh_shard_queue *queue,
			struct wh_message *message, const struct wh_attempts *attempts)
{
	message->returns += message->returns < WH_RETURNS_MAX;

	uint64_t count = attempts != NULL ? WH_MAX(attempts->count + 1U, message->returns)
					  : message->returns;

	if (count >= RETURNS_WORTH_NOTING)
		queue->returning = (struct wh_incident){ shard->now_us, count };
}

void wh_queue_requeue(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		      struct wh_return why)
{
	struct wh_message *message = wh_place_message(place);
	struct wh_attempts *attempts = wh_attempts_of(queue, place);

	message->redelivered = true;
	if (place.chunk->has_numbers)
		wh_queue_log_requeue(shard, queue, place);
	if (attempts != NULL)
		wh_isolation_end(shard, queue, attempts);
	if (why.how != WH_RETURN_BLAMELESS) {
		note_return(shard, queue, message, attempts);
		if (queue->rules != NULL && queue->rules->counts_deliveries &&
		    count_failure(shard, queue, place, why))
			return;
	}
	wh_queue_count_ready(shard, queue, 1, message->body_bytes);
	wh_backlog_put_behind(&queue->subqueues[place.chunk->priority], shard->heap, place,
			      attempts != NULL ? attempts->overtimes : 0);
}
