/* Answers basic.get. It waits if the next message is still on disk, or behind many expired ones. */
#include "dataplane/queue/classic/due_index.h"
#include "dataplane/queue/classic/groups.h"

static void deliver(struct wh_queue_get *get, struct wh_message_list *subqueue)
{
	struct wh_queue_consumer *hidden = get->consumer;
	struct wh_queue *queue = hidden->queue;
	struct wh_message_ref ref = wh_classic_assign(WH_CLASSIC_CONSUMER(hidden), subqueue);
	bool no_ack = get->msg.no_ack;

	hidden->in_flight = 1;
	wh_queue_note_delivery(queue, no_ack);
	wh_queue_count_unacknowledged(queue, 1, wh_ref_message(ref)->body_bytes);
	wh_queue_count_delivered(queue, no_ack ? WH_GOT_NO_ACK : WH_GOT, 1);
	get->msg.messages_left = queue->ready;
	wh_queue_schedule(queue);
	wh_classic_send_message(WH_CLASSIC_QUEUE(queue), ref, wh_id_core(get->msg.conn),
				WH_MSG_GET_OK, wh_bytes_of(&get->msg, sizeof(get->msg)));
	wh_queue_get_free(get);
	if (no_ack)
		wh_queue_consumer_destroy(hidden);
}

void wh_classic_answer_gets(struct wh_queue *base)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base);
	struct wh_shard *shard = base->shard;

	while (!wh_list_empty(&base->gets) && base->settling == 0) {
		struct wh_queue_get *get = WH_LIST_FIRST(&base->gets, struct wh_queue_get, link);

		/* Messages over the length limit may have been waiting to be loaded, too. */
		if (queue->paging != NULL || queue->due_index != NULL || queue->groups != NULL)
			wh_classic_maintain(queue);

		struct wh_message_list *subqueue = wh_classic_next_subqueue(queue);

		if (subqueue != NULL) {
			deliver(get, subqueue);
			continue;
		}
		/* So many messages have expired, or are parked, that the rest must wait for a later
		 * iteration. */
		if (shard->steps_left == 0 && base->ready > 0 && !shard->halted) {
			wh_timer_set(shard->wheel, &base->timer, shard->now_us + 1);
			return;
		}
		wh_classic_page_in(queue);
		if ((base->ready > 0 && queue->paging != NULL &&
		     queue->paging->subqueues_loading > 0) ||
		    wh_due_index_is_reading_due(queue) ||
		    (queue->groups != NULL && queue->groups->is_loading))
			return;
		wh_queue_kinds(base)->empty_gets++;
		wh_queue_consumer_destroy(get->consumer);
	}
}
