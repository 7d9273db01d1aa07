/* A queue that drops or dead-letters more slowly than it is published to would grow without bound.
 * So once it is far behind, the channels that publish to it wait until it has caught up. */
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/stored.h"

#define LAG_MAX 4096        /* messages */
#define EXCESS_SHARE_MAX 16 /* of a limit */

static bool is_far_over(uint64_t amount, uint64_t limit, uint64_t slack)
{
	return amount > limit && amount - limit > WH_MAX(limit / EXCESS_SHARE_MAX, slack);
}

/* What a policy has put over the limit is no publisher's doing. */
static bool is_far_over_limit(const struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	const struct wh_queue_args *rules = wh_queue_args(queue);

	return rules->overflow == WH_DROP_HEAD && !queue->is_trimming &&
	       (is_far_over(queue->ready, rules->length_max, LAG_MAX) ||
		is_far_over(queue->ready_bytes, rules->bytes_max, shard->journal.block_bytes));
}

/* Waiting helps only while the queue can get on. Otherwise the alarms have their say. */
static bool is_behind(const struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	return (wh_queue_unsent_letters(queue) > LAG_MAX || is_far_over_limit(shard, queue)) &&
	       !wh_shard_is_starved(shard) && !wh_queue_cannot_read(queue);
}

static void tell(struct wh_shard *shard, wh_id channel, bool waits)
{
	WH_SEND(shard->ipc, wh_id_core(channel), WH_MSG_THROTTLE,
		(struct wh_msg_throttle){ channel, waits, .by_queue = true });
}

void wh_queue_throttle_if_behind(struct wh_shard *shard, struct wh_shard_queue *queue,
				 wh_id channel)
{
	if (channel == 0 || (channel & WH_FORWARDER) != 0 || !is_behind(shard, queue))
		return;
	if (queue->throttled == NULL)
		queue->throttled = wh_heap_zalloc(shard->heap, sizeof(*queue->throttled));
	if (wh_idmap_get(queue->throttled, channel) != NULL)
		return;
	wh_idmap_put(queue->throttled, shard->heap, channel, queue);
	tell(shard, channel, true);
	wh_list_join(&shard->stirred, &queue->stirred_link); /* for its timer */
}

void wh_queue_unthrottle(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	WH_IDMAP_FOR_EACH(slot, queue->throttled)
		tell(shard, slot->key, false);
	wh_idmap_clear(queue->throttled, shard->heap);
	wh_heap_free(shard->heap, queue->throttled);
	queue->throttled = NULL;
}

void wh_queue_unthrottle_if_even(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	if (!is_behind(shard, queue))
		wh_queue_unthrottle(shard, queue);
}
