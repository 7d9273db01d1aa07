/* Prefetches what a queue's usual work will touch. See dataplane/lib/prefetch.h. */
#include "dataplane/lib/prefetch.h"

#include "dataplane/queue/classic/private.h"

static void prefetch_deliveries(const struct wh_classic_consumer *consumer)
{
	wh_prefetch_line(consumer->base.channel);
	if (consumer->deliveries.entries != NULL)
		wh_prefetch_bytes(wh_delivery_at(consumer, consumer->deliveries.first),
				  2 * sizeof(struct wh_delivery));
}

void wh_classic_prefetch_enqueue(const struct wh_queue *base, unsigned level)
{
	const struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base);

	if (level == 1 && queue->subqueues->first != NULL)
		wh_prefetch_line(queue->subqueues->last);
	if (wh_list_empty(&base->rotation))
		return;

	const struct wh_classic_consumer *consumer =
		WH_CLASSIC_CONSUMER(wh_rotation_consumer(base->rotation.next));

	if (level == 1)
		wh_prefetch_bytes(consumer, sizeof(*consumer));
	else if (level == 2)
		prefetch_deliveries(consumer);
}

void wh_classic_prefetch_settle(const struct wh_queue_consumer *base, unsigned level)
{
	const struct wh_classic_consumer *consumer = WH_CLASSIC_CONSUMER(base);

	if (level == 1) {
		wh_queue_prefetch(base->queue);
		prefetch_deliveries(consumer);
	} else if (level == 2 && !wh_window_empty(&consumer->deliveries)) {
		wh_prefetch_line(wh_delivery_at(consumer, consumer->deliveries.first)->ref.chunk);
		wh_prefetch_line(WH_CLASSIC_QUEUE(base->queue)->subqueues->first);
	}
}
