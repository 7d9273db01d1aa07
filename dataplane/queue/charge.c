/* Charges each tenant for the messages in its queues, in memory or on disk. The publisher's core
 * charges for a message, and its queue takes the charge over and corrects it for each report. */
#include "dataplane/queue/private.h"

void wh_queue_set_charge(struct wh_queue *queue, uint64_t queued_bytes, uint64_t requeue_bytes)
{
	struct wh_shard *shard = queue->shard;
	struct wh_queue_charge *charge = &queue->charge;

	wh_heap_adjust(shard->heap, wh_account_of(queue->tenant, WH_FOR_QUEUED),
		       (int64_t)(queued_bytes - charge->queued_bytes));
	wh_heap_adjust(shard->heap, wh_account_of(queue->tenant, WH_FOR_MESSAGES),
		       (int64_t)(requeue_bytes - charge->requeue_bytes));
	shard->requeue_bytes += requeue_bytes - charge->requeue_bytes;
	charge->queued_bytes = queued_bytes;
	charge->requeue_bytes = requeue_bytes;
	wh_list_remove(&charge->link);
}

void wh_shard_charge_queues(struct wh_shard *shard)
{
	while (!wh_list_empty(&shard->uncharged)) {
		struct wh_queue *queue =
			WH_LIST_FIRST(&shard->uncharged, struct wh_queue, charge.link);
		struct wh_queue_charge *charge = &queue->charge;
		uint64_t requeue_bytes;
		struct wh_totals all = queue->type->usage(queue, &requeue_bytes);

		if (all.count < charge->other_count) {
			charge->other_bytes = (uint64_t)((unsigned __int128)charge->other_bytes *
							 all.count / charge->other_count);
			charge->other_count = all.count;
		}
		wh_queue_set_charge(queue, all.body_bytes + charge->other_bytes, requeue_bytes);
	}
}
