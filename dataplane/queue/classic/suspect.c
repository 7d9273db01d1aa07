/* Finds the poison message that kills its workers, on a queue with a delivery limit.
 *
 * When a worker's channel ends with several messages unacknowledged, any of them may be the cause,
 * or none. So none is dead-lettered then. A message becomes a suspect at its second crash, or when
 * it would otherwise have been dead-lettered. A suspect is isolated: it goes to a connection that
 * holds nothing else of its queue, and gets nothing else meanwhile. The next crash is its fault.
 *
 * Workers also hold messages for good reasons. A connection that has held one beyond the isolation
 * timeout is served as usual, and no suspect that it holds among others is blamed. If that worker
 * dies after all, its suspect is tried after the other messages, and with twice the timeout. So a
 * message that is slow to kill is still caught alone in the end. */
#include "dataplane/queue/classic/retry.h"

#define CRASHES_TO_SUSPECT 2
#define TIMEOUT_US WH_SECOND_US
#define TIMEOUTS_MAX 11 /* about half an hour, like the usual ack timeout */

static uint64_t timeout_us(const struct wh_retry_state *suspect)
{
	return suspect != NULL ? TIMEOUT_US << suspect->timeouts : 0;
}

/* The age of the oldest delivery that a connection holds from this queue, or WH_NEVER for none. */
static uint64_t longest_held_us(const struct wh_queue *queue, wh_id conn_id)
{
	struct wh_shard_conn *conn = wh_idmap_get(&queue->shard->conns, conn_id);
	uint64_t longest_us = 0;
	bool holds_any = false;

	WH_LIST_FOR_EACH(channel_link, &conn->channels) {
		struct wh_shard_channel *channel =
			WH_CONTAINER_OF(channel_link, struct wh_shard_channel, conn_link);

		WH_LIST_FOR_EACH(link, &channel->consumers) {
			const struct wh_queue_consumer *consumer =
				WH_CONTAINER_OF(link, struct wh_queue_consumer, channel_link);

			if (consumer->queue != queue || consumer->no_ack ||
			    consumer->in_flight + WH_CLASSIC_CONSUMER(consumer)->unsent == 0)
				continue;
			holds_any = true;
			longest_us =
				WH_MAX(longest_us, wh_classic_oldest_delivery_age_us(consumer));
		}
	}
	return holds_any ? longest_us : WH_NEVER;
}

void wh_isolation_unskip_all(struct wh_classic_queue *queue)
{
	struct wh_list *skipped = &queue->retries->skipped;

	queue->retries->skip_ends_us = WH_NEVER;
	while (!wh_list_empty(skipped))
		wh_queue_consumer_wake(wh_rotation_consumer(skipped->next));
}

void wh_isolation_review(struct wh_classic_queue *queue)
{
	struct wh_retries *retries = queue->retries;

	if (wh_list_empty(&retries->skipped)) {
		retries->skip_ends_us = WH_NEVER;
		return;
	}

	const struct wh_message_list *subqueue =
		queue->base.ready > 0 ? wh_classic_next_subqueue(queue) : NULL;
	const struct wh_retry_state *next =
		subqueue != NULL ? wh_retry_state_of(queue, wh_message_list_front(subqueue)) : NULL;

	if (queue->base.shard->now_us >= retries->skip_ends_us ||
	    (wh_is_suspect(queue, next) ? next : NULL) != retries->next_suspect)
		wh_isolation_unskip_all(queue);
}

void wh_isolation_end(struct wh_classic_queue *queue, struct wh_retry_state *retry)
{
	if (retry->conn == 0)
		return;
	wh_idmap_remove(&queue->retries->isolations, queue->base.shard->heap, retry->conn);
	retry->conn = 0;
	wh_isolation_unskip_all(queue);
	wh_queue_schedule(&queue->base);
}

bool wh_isolation_allows(struct wh_queue_consumer *consumer, struct wh_retry_state *next)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(consumer->queue);
	struct wh_shard *shard = queue->base.shard;
	struct wh_retries *retries = queue->retries;
	wh_id conn = consumer->channel->conn;
	struct wh_retry_state *isolated = wh_idmap_get(&retries->isolations, conn);
	/* An auto-ack delivery cannot be requeued, so it needs no isolation. */
	struct wh_retry_state *suspect =
		!consumer->no_ack && wh_is_suspect(queue, next) ? next : NULL;

	if (isolated == NULL && suspect == NULL)
		return true;

	uint64_t held_us = longest_held_us(&queue->base, conn);
	uint64_t wait_us = WH_MAX(timeout_us(isolated), timeout_us(suspect));

	if (suspect != NULL && held_us == WH_NEVER) {
		suspect->conn = conn;
		wh_idmap_put(&retries->isolations, shard->heap, conn, suspect);
		return true;
	}
	if (held_us < wait_us) {
		if (wh_list_empty(&retries->skipped))
			retries->next_suspect = wh_is_suspect(queue, next) ? next : NULL;
		retries->skip_ends_us =
			WH_MIN(retries->skip_ends_us, shard->now_us + wait_us - held_us);
		/* The consumer stays out of the rotation, or every publish would recheck it. */
		wh_rotation_leave(consumer);
		consumer->is_skipped = true;
		wh_list_append(&retries->skipped, &consumer->rotation_link);
		return false;
	}
	if (isolated != NULL) {
		wh_isolation_end(queue, isolated);
		isolated->is_shared = true;
		isolated->has_timed_out = true;
	}
	if (suspect != NULL)
		suspect->is_shared = true;
	return true;
}

bool wh_isolation_attribute(const struct wh_classic_queue *queue, struct wh_retry_state *retry,
			    struct wh_requeue_reason why)
{
	bool is_the_cause = !why.held_several || (retry->is_suspect && !retry->is_shared);
	bool is_spared = !is_the_cause &&
			 retry->delivery_count > WH_MAX(queue->base.args->delivery_limit, 1);

	/* A worker that closes in good order has shown that the message does not kill it. */
	if (why.cause == WH_REQUEUE_CLOSED && !is_spared && !is_the_cause) {
		retry->is_suspect = false;
		retry->timeouts = 0;
	} else if (retry->has_timed_out && why.cause >= WH_REQUEUE_CLOSED) {
		retry->timeouts += retry->timeouts < TIMEOUTS_MAX;
	}
	retry->is_shared = retry->has_timed_out = false;
	retry->crashes += why.cause == WH_REQUEUE_LOST && retry->crashes < CRASHES_TO_SUSPECT;
	retry->is_suspect |= wh_classic_has_delivery_limit(queue) &&
			     (is_spared || (why.cause == WH_REQUEUE_LOST &&
					    retry->crashes == CRASHES_TO_SUSPECT));
	return is_the_cause;
}
