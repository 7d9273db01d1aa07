/* x-max-length and x-max-length-bytes, with each kind of x-overflow. */
#include "dataplane/queue/classic/dead_letter.h"

bool wh_max_length_exceeded(const struct wh_classic_queue *queue, struct wh_totals more)
{
	return queue->base.ready + more.count > queue->base.args->length_max ||
	       queue->base.ready_bytes + more.body_bytes > queue->base.args->bytes_max;
}

bool wh_classic_overflows(const struct wh_classic_queue *queue)
{
	return queue->base.args->overflow == WH_DROP_HEAD &&
	       wh_max_length_exceeded(queue, (struct wh_totals){ 0 });
}

/* After a policy has lowered the limit, messages are dropped at the pace of expiries. */
static bool may_trim(struct wh_classic_queue *queue)
{
	queue->is_trimming &= wh_classic_overflows(queue);
	return queue->is_trimming ? wh_classic_may_drop(queue) : wh_classic_overflows(queue);
}

void wh_max_length_trim(struct wh_classic_queue *queue, struct wh_message_list *subqueue)
{
	while (subqueue->ready > 0 && may_trim(queue))
		wh_classic_dead_letter(queue, wh_classic_take(queue, subqueue), WH_DEATH_MAXLEN);
}

/* At-least-once dead letters count against their queue's limits, which is what bounds them. They do
 * not keep out spooled dead letters, or queues that dead-letter to each other would deadlock. */
static bool is_full(const struct wh_classic_queue *queue, const struct wh_message *next,
		    struct wh_publisher from)
{
	struct wh_totals more = { 1, next->body_bytes };

	if (queue->base.args->at_least_once && (from.channel & WH_FROM_SPOOL) == 0)
		wh_totals_add(&more, wh_classic_spooled(queue));
	return wh_max_length_exceeded(queue, more);
}

struct wh_totals wh_max_length_room(const struct wh_classic_queue *queue)
{
	const struct wh_queue_args *args = queue->base.args;
	struct wh_totals room = { args->length_max, args->bytes_max };

	wh_totals_subtract(&room, (struct wh_totals){ queue->base.ready, queue->base.ready_bytes });
	if (args->at_least_once)
		wh_totals_subtract(&room, wh_classic_spooled(queue));
	return room;
}

static void refuse(struct wh_queue *base, const struct wh_message *message,
		   struct wh_publisher from)
{
	bool comes_again = (from.channel & WH_FORWARDER) != 0; /* a forwarder retries */

	wh_queue_uncharge_arrival(base, message);
	if (from.channel != 0)
		WH_SEND(base->shard->ipc, wh_id_core(from.channel), WH_MSG_REFUSED,
			(struct wh_msg_refused){ from,
						 message->body_bytes > base->args->bytes_max });
	if (from.channel != 0 && !comes_again)
		WH_COUNT_LOSS(base, refused);
	if (base->args->overflow == WH_REJECT_PUBLISH_DLX && !comes_again) {
		wh_classic_dead_letter_refused(WH_CLASSIC_QUEUE(base), message, from.channel == 0);
		return;
	}
	if (from.channel == 0)
		WH_COUNT_LOSS(base, deaths[WH_STRATEGY_DISABLED][WH_DEATH_MAXLEN]);
	wh_message_drop(base->shard->ipc, message);
}

bool wh_max_length_refuse(struct wh_classic_queue *queue, const struct wh_message *message,
			  struct wh_publisher from)
{
	if (!is_full(queue, message, from))
		return false;
	/* Waiting consumers take what they can before anything is refused. */
	wh_classic_dispatch(&queue->base);
	if (!is_full(queue, message, from))
		return false;
	refuse(&queue->base, message, from);
	return true;
}
