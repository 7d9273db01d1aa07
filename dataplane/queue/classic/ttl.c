/* Expires the messages that are in memory. ttl_scan.c finds those that are only on disk. */
#include "dataplane/queue/classic/dead_letter.h"
#include "dataplane/queue/classic/retry.h"

/* The pause between scans of the requeued messages. Scanning then takes about a hundredth of the
 * time, or a sixth while each scan finds more than it may drop. */
#define SCAN_PAUSE_US_PER_MESSAGE 2
#define SCAN_SPEEDUP 16

bool wh_ttl_expire_front(struct wh_classic_queue *queue, struct wh_message_list *subqueue,
			 uint64_t now_us, bool is_awaited)
{
	struct wh_shard *shard = queue->base.shard;

	while (subqueue->ready > 0) {
		if (wh_message_list_front_deadline(subqueue) >= now_us) {
			if (queue->retries == NULL || !wh_delay_front(queue, subqueue))
				break;
		} else if (queue->deferred == NULL && wh_classic_may_drop(queue)) {
			wh_classic_dead_letter(queue, wh_classic_take(queue, subqueue),
					       WH_DEATH_EXPIRED);
		} else if (is_awaited && shard->steps_left > 0 && !shard->halted) {
			shard->steps_left--;
			wh_deferred_add(queue, wh_classic_take(queue, subqueue), WH_DEATH_EXPIRED);
		} else {
			return false;
		}
	}
	return true;
}

static void expire_requeued(struct wh_classic_queue *queue, struct wh_message_list *subqueue)
{
	struct wh_shard *shard = queue->base.shard;
	struct wh_min_heap expired = { 0 };
	uint64_t pause_us = subqueue->requeued.count * SCAN_PAUSE_US_PER_MESSAGE;

	wh_message_list_take_expired_requeued(subqueue, shard->heap, shard->now_us,
					      shard->steps_left, &expired);
	if (subqueue->requeued_deadline_us < shard->now_us)
		pause_us /= SCAN_SPEEDUP;
	queue->next_requeued_scan_us = shard->now_us + pause_us;
	while (expired.count > 0) {
		struct wh_message_ref ref = wh_ref_pop(&expired, shard->heap);

		if (!wh_classic_may_drop(queue)) {
			wh_message_list_requeue(subqueue, shard->heap, ref, 0);
			continue;
		}
		wh_queue_count_ready(&queue->base, -1, -(uint64_t)wh_ref_message(ref)->body_bytes);
		wh_classic_dead_letter(queue, ref, WH_DEATH_EXPIRED);
	}
}

uint64_t wh_ttl_expire_behind(struct wh_classic_queue *queue, struct wh_message_list *subqueue)
{
	struct wh_shard *shard = queue->base.shard;
	struct wh_message_ref ref;

	/* Deferred messages died first. The timer that retries them leads back here. */
	if (queue->deferred != NULL)
		return WH_NEVER;
	if (subqueue->requeued.count > 0 && subqueue->requeued_deadline_us < shard->now_us &&
	    queue->next_requeued_scan_us <= shard->now_us && shard->steps_left > 0)
		expire_requeued(queue, subqueue);
	while (wh_message_list_next_deadline(subqueue) < shard->now_us &&
	       wh_classic_may_drop(queue) &&
	       wh_message_list_take_expired(subqueue, shard->heap, shard->now_us, &ref)) {
		wh_queue_count_ready(&queue->base, -1, -(uint64_t)wh_ref_message(ref)->body_bytes);
		wh_classic_dead_letter_now(queue, ref, WH_DEATH_EXPIRED);
	}

	uint64_t deadline_us = wh_message_list_next_deadline(subqueue);

	if (subqueue->requeued.count == 0)
		return deadline_us;

	uint64_t front_us = wh_message_list_front_deadline(subqueue);
	uint64_t behind_us = WH_MAX(subqueue->requeued_deadline_us, queue->next_requeued_scan_us);

	return WH_MIN(deadline_us, WH_MIN(front_us, behind_us));
}
