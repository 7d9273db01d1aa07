/* A queue's spool: a hidden queue of the dead letters that it has yet to send. The spool has its
 * source's id and no entry in the shard's map, and its one lane has a key of its own in the log. */
#include "dataplane/message/publish.h"
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/stored.h"

/* So much may wait in memory for a target, and the rest then waits behind it, on disk if need be.
 */
#define HELD_MAX 4096
#define HELD_BYTES_MAX WH_MIB

struct wh_shard_queue *wh_queue_spool(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	if (queue->spool != NULL)
		return queue->spool;
	queue->spool = wh_shard_queue_create(
		shard,
		&(struct wh_msg_query){ .queue = queue->id,
					.durable = queue->durable,
					.key = queue->key != 0 ? queue->key | WH_SPOOL_KEY : 0 },
		NULL);
	queue->spool->source = queue;
	queue->spool->tenant = queue->tenant;
	queue->spool->is_quorum = queue->is_quorum;
	wh_queue_review(queue->spool);
	return queue->spool;
}

void wh_spool_add(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_message *letter)
{
	struct wh_shard_queue *spool = wh_queue_spool(shard, queue);

	wh_credit_use(shard->credit, wh_copy_cost(letter));
	wh_queue_note_sizes(spool, (struct wh_tally){ 1, letter->body_bytes },
			    wh_message_weight(letter), 0);
	wh_queue_append(shard, spool, spool->subqueues, letter, WH_NEVER, 0);
	wh_queue_count_ready(shard, spool, 1, letter->body_bytes);
	wh_queue_stir(shard, spool);
	wh_heap_free(shard->heap, letter);
}

static bool may_take(const struct wh_shard_queue *spool)
{
	struct wh_tally held = wh_queue_forwarding(spool);

	return spool->subqueues->ready > 0 && held.count < HELD_MAX &&
	       held.body_bytes < HELD_BYTES_MAX;
}

uint64_t wh_spool_forward(struct wh_shard *shard, struct wh_shard_queue *spool)
{
	wh_forward_resume(shard, spool, may_take(spool));
	while (may_take(spool) && wh_forward_has_room(shard, spool))
		wh_forward(shard, spool, wh_queue_take(shard, spool, spool->subqueues));
	if (wh_forward_flush(shard, spool))
		return WH_NEVER;
	return may_take(spool) || wh_queue_has_copies_due(spool) ? wh_forward_retry_us(shard)
								 : WH_NEVER;
}

struct wh_tally wh_queue_spooled(const struct wh_shard_queue *queue)
{
	if (queue->spool == NULL)
		return (struct wh_tally){ 0 };

	struct wh_tally tally = wh_queue_forwarding(queue->spool);

	wh_tally_add(&tally, (struct wh_tally){ queue->spool->ready, queue->spool->ready_bytes });
	return tally;
}

uint64_t wh_queue_unsent_letters(const struct wh_shard_queue *queue)
{
	return wh_queue_deferred(queue).count +
	       (wh_queue_args(queue)->at_least_once ? 0 : wh_queue_spooled(queue).count);
}
