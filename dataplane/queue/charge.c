/* Charges each tenant for the messages in its queues, wherever they are. A publisher's core charges
 * them as it sends them. The queue takes that over, and corrects it before each report. */
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/retry.h"
#include "dataplane/queue/stored.h"

static struct wh_tally all_in(const struct wh_shard_queue *queue)
{
	struct wh_tally all = { queue->ready + queue->unacknowledged,
				queue->ready_bytes + queue->unacknowledged_bytes };

	wh_tally_add(&all, wh_queue_delayed(queue));
	wh_tally_add(&all, wh_queue_deferred(queue));
	wh_tally_add(&all, wh_queue_forwarding(queue));
	return all;
}

static void set_charge(struct wh_shard *shard, struct wh_shard_queue *queue, uint64_t queued_bytes,
		       uint64_t promised_bytes)
{
	struct wh_charge *charge = &queue->charge;

	wh_heap_book(shard->heap, wh_account_of(queue->tenant, WH_FOR_QUEUED),
		     (int64_t)(queued_bytes - charge->queued_bytes));
	wh_heap_book(shard->heap, wh_account_of(queue->tenant, WH_FOR_MESSAGES),
		     (int64_t)(promised_bytes - charge->promised_bytes));
	shard->promised_bytes += promised_bytes - charge->promised_bytes;
	charge->queued_bytes = queued_bytes;
	charge->promised_bytes = promised_bytes;
	wh_list_remove(&charge->link);
}

static void correct(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_charge *charge = &queue->charge;
	struct wh_tally all = all_in(queue);

	if (all.count < charge->other_count) {
		charge->other_bytes = (uint64_t)((unsigned __int128)charge->other_bytes *
						 all.count / charge->other_count);
		charge->other_count = all.count;
	}
	if (queue->key != 0 && queue->ready > 0)
		wh_queue_watch_front(shard, queue);
	set_charge(shard, queue, all.body_bytes + charge->other_bytes,
		   queue->unacknowledged * wh_queue_requeue_bytes(queue));
}

void wh_shard_charge_queues(struct wh_shard *shard)
{
	while (!wh_list_empty(&shard->uncharged))
		correct(shard,
			WH_LIST_FIRST(&shard->uncharged, struct wh_shard_queue, charge.link));
}

void wh_queue_discharge(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	set_charge(shard, queue, 0, 0);
}
