/* Finds the message that kills its workers, on a queue with a delivery limit.
 *
 * When a worker goes with several messages, any of them may be why, or none. So none of them is
 * dead-lettered then. A message becomes a suspect at its second crash, or when it would otherwise
 * have been dead-lettered. A suspect goes to a connection that holds nothing else of its queue, and
 * that gets nothing else meanwhile, so the next death can be blamed on it.
 *
 * Workers also sit on messages for good reasons. A connection that has held one for longer than our
 * patience is served as usual, and no suspect that it holds in company is blamed. If that worker
 * dies after all, the suspect that it sat on is tried after the others, and for twice as long. So
 * a message that is slow to kill is still caught alone in the end. */
#include "dataplane/queue/retry.h"

#define CRASHES_TO_SUSPECT 2
#define PATIENCE_US WH_SECOND_US
#define OVERTIMES_MAX 11 /* which gives half an hour, as the usual timeout for an ack does */

static uint64_t patience_us(const struct wh_attempts *suspect)
{
	return suspect != NULL ? PATIENCE_US << suspect->overtimes : 0;
}

/* It stays out until something changes, or else each publish would look at every worker again. */
void wh_isolation_pass_over(struct wh_shard_consumer *consumer)
{
	consumer->is_passed_over = true;
	wh_list_append(&consumer->queue->retries->passed_over, &consumer->rotation_link);
}

void wh_isolation_reconsider(struct wh_shard_queue *queue)
{
	struct wh_list *passed_over = &queue->retries->passed_over;

	queue->retries->patience_ends_us = WH_NEVER;
	while (!wh_list_empty(passed_over))
		wh_consumer_wake(queue->shard, wh_rotation_consumer(passed_over->next));
}

void wh_isolation_review(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_retries *retries = queue->retries;

	if (wh_list_empty(&retries->passed_over)) {
		retries->patience_ends_us = WH_NEVER;
		return;
	}

	const struct wh_backlog *subqueue =
		queue->ready > 0 ? wh_queue_next_subqueue(shard, queue) : NULL;
	const struct wh_attempts *next =
		subqueue != NULL ? wh_attempts_of(queue, wh_backlog_front(subqueue)) : NULL;

	if (shard->now_us >= retries->patience_ends_us ||
	    (wh_is_suspect(queue, next) ? next : NULL) != retries->next_suspect)
		wh_isolation_reconsider(queue);
}

void wh_isolation_end(struct wh_shard *shard, struct wh_shard_queue *queue,
		      struct wh_attempts *attempts)
{
	if (attempts->conn == 0)
		return;
	wh_idmap_remove(&queue->retries->isolations, shard->heap, attempts->conn);
	attempts->conn = 0;
	wh_isolation_reconsider(queue);
	wh_queue_stir(shard, queue);
}

bool wh_isolation_admit(struct wh_shard *shard, const struct wh_shard_consumer *consumer,
			struct wh_attempts *next)
{
	struct wh_shard_queue *queue = consumer->queue;
	struct wh_retries *retries = queue->retries;
	wh_id conn = consumer->channel->conn;
	struct wh_attempts *isolated = wh_idmap_get(&retries->isolations, conn);
	/* What needs no ack cannot come back, whoever dies. */
	struct wh_attempts *suspect = !consumer->no_ack && wh_is_suspect(queue, next) ? next : NULL;

	if (isolated == NULL && suspect == NULL)
		return true;

	uint64_t held_us = wh_queue_longest_held_us(queue, conn);
	uint64_t wait_us = WH_MAX(patience_us(isolated), patience_us(suspect));

	if (suspect != NULL && held_us == WH_NEVER) {
		suspect->conn = conn;
		wh_idmap_put(&retries->isolations, shard->heap, conn, suspect);
		return true;
	}
	if (held_us < wait_us) {
		if (wh_list_empty(&retries->passed_over))
			retries->next_suspect = wh_is_suspect(queue, next) ? next : NULL;
		retries->patience_ends_us =
			WH_MIN(retries->patience_ends_us, shard->now_us + wait_us - held_us);
		return false;
	}
	if (isolated != NULL) {
		wh_isolation_end(shard, queue, isolated);
		isolated->has_company = true;
		isolated->has_overstayed = true;
	}
	if (suspect != NULL)
		suspect->has_company = true;
	return true;
}

bool wh_attempts_judge(const struct wh_shard_queue *queue, struct wh_attempts *attempts,
		       struct wh_return why)
{
	bool is_to_blame = !why.among_others || (attempts->is_suspect && !attempts->has_company);
	bool is_spared = !is_to_blame && attempts->count > WH_MAX(queue->rules->delivery_limit, 1);

	/* A worker that closes in order has shown that what it sat on does not kill it. */
	if (why.how == WH_RETURN_CLOSED && !is_spared && !is_to_blame) {
		attempts->is_suspect = false;
		attempts->overtimes = 0;
	} else if (attempts->has_overstayed && why.how >= WH_RETURN_CLOSED) {
		attempts->overtimes += attempts->overtimes < OVERTIMES_MAX;
	}
	attempts->has_company = attempts->has_overstayed = false;
	attempts->crashes += why.how == WH_RETURN_LOST && attempts->crashes < CRASHES_TO_SUSPECT;
	attempts->is_suspect |= wh_queue_has_delivery_limit(queue) &&
				(is_spared || (why.how == WH_RETURN_LOST &&
					       attempts->crashes == CRASHES_TO_SUSPECT));
	return is_to_blame;
}
