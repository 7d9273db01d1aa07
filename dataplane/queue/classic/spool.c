/* A queue's spool: a hidden queue of the dead letters that it has yet to send. The spool has its
 * source's id and no entry in the shard's table, and its one subqueue has its own id in the WAL. */
#include "dataplane/message/publish.h"
#include "dataplane/queue/classic/dead_letter.h"

struct wh_classic_queue *wh_spool_ensure(struct wh_classic_queue *queue)
{
	if (queue->spool != NULL)
		return queue->spool;

	const struct wh_queue *source = &queue->base;
	uint64_t store_id = source->store_id != 0 ? source->store_id | WH_SPECIAL_ID_BIT : 0;
	struct wh_msg_query msg = { .queue = source->id,
				    .durable = source->durable,
				    .store_id = store_id };
	struct wh_queue *spool = wh_classic_create(source->type, &msg, &wh_queue_no_args);

	spool->tenant = source->tenant;
	spool->is_quorum = source->is_quorum;
	spool->is_hidden = true;
	queue->spool = WH_CLASSIC_QUEUE(spool);
	queue->spool->source = queue;
	wh_classic_update_flags(queue->spool);
	return queue->spool;
}

void wh_spool_add(struct wh_classic_queue *queue, struct wh_message *letter)
{
	struct wh_classic_queue *spool = wh_spool_ensure(queue);

	wh_credit_use(queue->base.shard->credit, wh_copy_cost(letter));
	wh_queue_charge_arrivals(&spool->base, (struct wh_totals){ 1, letter->body_bytes },
				 wh_message_total_bytes(letter), 0);
	wh_classic_append_one(spool, spool->subqueues, letter, WH_NEVER);
	wh_queue_schedule(&spool->base);
	wh_heap_free(queue->base.shard->heap, letter);
}

struct wh_totals wh_classic_spooled(const struct wh_classic_queue *queue)
{
	if (queue->spool == NULL)
		return (struct wh_totals){ 0 };

	struct wh_totals totals = wh_classic_forwarding(queue->spool);

	wh_totals_add(&totals, (struct wh_totals){ queue->spool->base.ready,
						   queue->spool->base.ready_bytes });
	return totals;
}

uint64_t wh_classic_unsent_letters(const struct wh_classic_queue *queue)
{
	return wh_classic_deferred(queue).count +
	       (queue->base.args->at_least_once ? 0 : wh_classic_spooled(queue).count);
}
