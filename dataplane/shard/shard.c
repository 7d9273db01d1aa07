/* Queues: making, filling, counting and deleting them. */
#include "dataplane/shard/private.h"

/* Enough to fill a burst of packets, and little enough to stay in cache until it is sent. */
#define DISPATCH_BYTES_PER_TURN (256 * WH_KIB)

void wh_shard_init(struct wh_shard *shard, struct wh_post *post)
{
	*shard = (struct wh_shard){ .heap = post->heap, .post = post };
	wh_list_init(&shard->stirred);
	wh_list_init(&shard->reporting);
}

void wh_shard_finish_turn(struct wh_shard *shard)
{
	size_t bytes = 0;

	/* Lent slots are given back if they are unused, so their queues must not be put off. */
	while (!wh_list_empty(&shard->stirred) &&
	       (bytes < DISPATCH_BYTES_PER_TURN || !wh_list_empty(&shard->reporting)))
		bytes += wh_queue_dispatch(
			shard, WH_LIST_FIRST(&shard->stirred, struct wh_shard_queue, stirred_link));
	wh_shard_report_slots(shard);
}

void wh_shard_publish(struct wh_shard *shard, const struct wh_mail_publish *mail)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, mail->queue);

	if (queue == NULL)
		return;
	wh_backlog_append(&queue->backlog, shard->heap, WH_MAIL_TAIL(mail), mail->count);
	wh_queue_stir(shard, queue);
}

void wh_shard_publish_blob(struct wh_shard *shard, const struct wh_mail_publish *mail)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, mail->queue);
	const struct wh_message *message = wh_message_at(WH_MAIL_TAIL(mail).data);

	if (queue == NULL) {
		wh_message_drop(shard->post, message);
		return;
	}
	wh_backlog_append_blob(&queue->backlog, shard->post, message);
	wh_queue_stir(shard, queue);
}

void wh_shard_mark(struct wh_shard *shard, const struct wh_mail_mark *mail)
{
	WH_SEND(shard->post, wh_id_core(mail->session), WH_MAIL_MARK_PASSED, *mail);
}

static void create_queue(struct wh_shard *shard, wh_id id)
{
	struct wh_shard_queue *queue = wh_heap_alloc(shard->heap, sizeof(*queue));

	*queue = (struct wh_shard_queue){ .id = id };
	wh_list_init(&queue->stirred_link);
	wh_list_init(&queue->rotation);
	wh_list_init(&queue->consumers);
	wh_idmap_put(&shard->queues, shard->heap, id, queue);
}

static void delete_queue(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	WH_LIST_FOR_EACH(link, &queue->consumers)
		wh_consumer_destroy(
			shard, WH_CONTAINER_OF(link, struct wh_shard_consumer, queue_link), false);
	wh_backlog_purge(&queue->backlog, shard->post);
	wh_list_remove(&queue->stirred_link);
	wh_idmap_remove(&shard->queues, shard->heap, queue->id);
	wh_heap_free(shard->heap, queue);
}

static void query_queue(struct wh_shard *shard, struct wh_shard_queue *queue, enum wh_query query,
			struct wh_mail_answer *answer)
{
	/* What was published earlier reaches a waiting consumer before it is counted or purged. */
	wh_queue_dispatch(shard, queue);
	answer->ready = queue->backlog.ready;
	answer->unacknowledged = queue->unacknowledged;
	if (query == WH_QUERY_PURGE)
		wh_backlog_purge(&queue->backlog, shard->post);
	else if (query == WH_QUERY_DELETE_IF_EMPTY && answer->ready > 0)
		answer->refused = true;
	else if (query == WH_QUERY_DELETE || query == WH_QUERY_DELETE_IF_EMPTY)
		delete_queue(shard, queue);
}

void wh_shard_query(struct wh_shard *shard, const struct wh_mail_query *mail)
{
	struct wh_mail_answer answer = { .ticket = mail->ticket };

	if (mail->query == WH_QUERY_CREATE) {
		create_queue(shard, mail->queue);
	} else if (mail->query != WH_QUERY_SYNC) {
		struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, mail->queue);

		if (queue != NULL)
			query_queue(shard, queue, mail->query, &answer);
		else
			answer.refused = true;
	}
	WH_SEND(shard->post, shard->post->control, WH_MAIL_ANSWER, answer);
}
