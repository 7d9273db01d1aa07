/* The rotation of consumers with different priorities. The first consumer of each priority is also
 * in the queue's list of tiers, so that joining does not have to walk past the others. */
#include "dataplane/queue/private.h"

static struct wh_queue_consumer *leader_at(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_queue_consumer, tier_link);
}

void wh_rotation_start_tiers(struct wh_queue *queue)
{
	queue->has_priorities = true;
	if (!wh_list_empty(&queue->rotation))
		wh_list_append(&queue->tiers,
			       &wh_rotation_consumer(queue->rotation.next)->tier_link);
}

/* Searches from the top tier: a consumer is served, and so rejoins, only while few are above it. */
void wh_rotation_join_tier(struct wh_queue_consumer *consumer)
{
	struct wh_queue *queue = consumer->queue;
	struct wh_list *below = queue->tiers.next;

	if (below == &queue->tiers || leader_at(queue->tiers.prev)->priority >= consumer->priority)
		below = &queue->tiers;
	while (below != &queue->tiers && leader_at(below)->priority >= consumer->priority)
		below = below->next;
	wh_list_append(below != &queue->tiers ? &leader_at(below)->rotation_link : &queue->rotation,
		       &consumer->rotation_link);
	if (below->prev == &queue->tiers || leader_at(below->prev)->priority != consumer->priority)
		wh_list_append(below, &consumer->tier_link);
}

void wh_rotation_leave_tier(struct wh_queue_consumer *consumer)
{
	struct wh_list *next = consumer->rotation_link.next;

	if (next != &consumer->queue->rotation &&
	    wh_rotation_consumer(next)->priority == consumer->priority)
		wh_list_append(&consumer->tier_link, &wh_rotation_consumer(next)->tier_link);
	wh_list_remove(&consumer->tier_link);
}
