/* basic.get: a hidden consumer that takes one message, and waits if that is not at hand yet. */
#include "dataplane/queue/stored.h"
#include "dataplane/queue/timetable.h"

struct wh_get {
	struct wh_msg_get msg;
	struct wh_shard_consumer *consumer;
	struct wh_list link;
};

static void forget(struct wh_shard *shard, struct wh_get *get)
{
	get->consumer->get = NULL;
	wh_list_remove(&get->link);
	wh_heap_free(shard->heap, get);
}

void wh_get_answer_empty(struct wh_shard *shard, struct wh_get *get)
{
	WH_SEND(shard->ipc, wh_id_core(get->msg.conn), WH_MSG_GET_OK, get->msg);
	forget(shard, get);
}

void wh_get_abandon(struct wh_shard *shard, struct wh_get *get)
{
	WH_SEND(shard->ipc, wh_id_core(get->msg.conn), WH_MSG_RESUME,
		(struct wh_msg_conn){ get->msg.conn });
	forget(shard, get);
}

static void hand_over(struct wh_shard *shard, struct wh_get *get, struct wh_backlog *subqueue)
{
	struct wh_shard_consumer *hidden = get->consumer;
	struct wh_shard_queue *queue = hidden->queue;
	struct wh_place place = wh_consumer_assign(shard, hidden, subqueue);
	bool no_ack = get->msg.no_ack;

	hidden->in_flight = 1;
	wh_queue_note_delivery(queue, no_ack);
	wh_queue_count_unacknowledged(shard, queue, 1, wh_place_message(place)->body_bytes);
	wh_queue_meter(shard, queue, WH_DELIVERED, 1);
	get->msg.messages_left = queue->ready;
	wh_queue_stir(shard, queue);
	wh_queue_send_message(shard, queue, place, wh_id_core(get->msg.conn), WH_MSG_GET_OK,
			      wh_bytes_of(&get->msg, sizeof(get->msg)));
	forget(shard, get);
	if (no_ack)
		wh_consumer_destroy(shard, hidden);
}

void wh_queue_answer_gets(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	while (!wh_list_empty(&queue->gets) && queue->settling == 0) {
		struct wh_get *get = WH_LIST_FIRST(&queue->gets, struct wh_get, link);

		/* What is over the limit may have been waiting to be loaded, too. */
		if (queue->stored != NULL || queue->timetable != NULL)
			wh_queue_enforce(shard, queue);

		struct wh_backlog *subqueue = wh_queue_next_subqueue(shard, queue);

		if (subqueue != NULL) {
			hand_over(shard, get, subqueue);
			continue;
		}
		/* So many have expired that the rest are for a later turn. */
		if (shard->steps_left == 0 && queue->ready > 0 && !shard->halted) {
			wh_timer_set(shard->wheel, &queue->expiry, shard->now_us + 1);
			return;
		}
		wh_queue_page_in(shard, queue);
		if ((queue->ready > 0 && queue->stored != NULL &&
		     queue->stored->subqueues_loading > 0) ||
		    wh_timetable_is_reading_due(shard, queue))
			return;
		wh_consumer_destroy(shard, get->consumer);
	}
}

void wh_shard_on_get(struct wh_shard *shard, const struct wh_msg_get *msg)
{
	struct wh_shard_consumer *hidden =
		wh_consumer_create(shard, msg->consumer, msg->queue, msg->conn, msg->channel);

	hidden->cancelled = true;
	hidden->queue->taken_us = shard->now_us;
	hidden->get = wh_heap_alloc(shard->heap, sizeof(*hidden->get));
	*hidden->get = (struct wh_get){ *msg, hidden };
	wh_list_append(&hidden->queue->gets, &hidden->get->link);
	wh_queue_answer_gets(shard, hidden->queue);
}
