/* A queue that drops or dead-letters more slowly than it is published to would grow without bound.
 * So once it is far behind, its publishers are paused until it has caught up. */
#include "dataplane/queue/classic/dead_letter.h"

#define LAG_MAX 4096        /* messages */
#define EXCESS_SHARE_MAX 16 /* the fraction of a limit by which it may be exceeded */

static bool is_far_over(uint64_t amount, uint64_t limit, uint64_t slack)
{
	return amount > limit && amount - limit > WH_MAX(limit / EXCESS_SHARE_MAX, slack);
}

/* An excess that a policy change has caused is no reason to pause publishers. */
static bool is_far_over_limit(const struct wh_classic_queue *queue)
{
	const struct wh_queue_args *args = queue->base.args;

	return args->overflow == WH_DROP_HEAD && !queue->is_trimming &&
	       (is_far_over(queue->base.ready, args->length_max, LAG_MAX) ||
		is_far_over(queue->base.ready_bytes, args->bytes_max,
			    queue->base.shard->wal.block_bytes));
}

/* Pausing helps only while the queue can make progress. Otherwise the alarms take over. */
bool wh_classic_is_behind(const struct wh_classic_queue *queue)
{
	return (wh_classic_unsent_letters(queue) > LAG_MAX || is_far_over_limit(queue)) &&
	       !wh_dead_letter_is_blocked(queue->base.shard) &&
	       (queue->paging == NULL ||
		queue->base.shard->now_us >= queue->paging->fails_until_us);
}

static void send_throttle(struct wh_shard *shard, wh_id channel, bool waits)
{
	WH_SEND(shard->ipc, wh_id_core(channel), WH_MSG_THROTTLE,
		(struct wh_msg_throttle){ channel, waits, .by_queue = true });
}

void wh_throttle_if_behind(struct wh_classic_queue *queue, wh_id channel)
{
	struct wh_shard *shard = queue->base.shard;

	if (channel == 0 || (channel & WH_FORWARDER) != 0 || !wh_classic_is_behind(queue))
		return;
	if (queue->throttled == NULL)
		queue->throttled = wh_heap_zalloc(shard->heap, sizeof(*queue->throttled));
	if (wh_idmap_get(queue->throttled, channel) != NULL)
		return;
	wh_idmap_put(queue->throttled, shard->heap, channel, queue);
	send_throttle(shard, channel, true);
	wh_queue_make_runnable(&queue->base); /* to set its timer */
}

void wh_throttle_end(struct wh_classic_queue *queue)
{
	struct wh_shard *shard = queue->base.shard;

	WH_IDMAP_FOR_EACH(slot, queue->throttled)
		send_throttle(shard, slot->key, false);
	wh_idmap_clear(queue->throttled, shard->heap);
	wh_heap_free(shard->heap, queue->throttled);
	queue->throttled = NULL;
}
