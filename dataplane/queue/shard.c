/* Queues: making, filling, counting and deleting them. */
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/retry.h"
#include "dataplane/queue/stored.h"

/* Enough to fill a burst of packets, and little enough to stay in cache until it is sent. */
#define DISPATCH_BYTES_PER_TURN (256 * WH_KIB)

/* Messages that expire, are requeued or are sent on. So many take a millisecond or two. */
#define STEPS_PER_PASS 4096

static void on_jobs_due(struct wh_timer *timer, uint64_t now_us)
{
	/* Any timer causes a turn. */
	(void)timer;
	(void)now_us;
}

void wh_shard_init(struct wh_shard *shard, struct wh_ipc *ipc, struct wh_wheel *wheel,
		   struct wh_routes *routes, struct wh_credit *credit)
{
	*shard = (struct wh_shard){
		.heap = ipc->heap,
		.ipc = ipc,
		.wheel = wheel,
		.routes = routes,
		.credit = credit,
		.unacknowledged_max = UINT64_MAX,
		.steps_left = STEPS_PER_PASS,
	};
	wh_list_init(&shard->stirred);
	wh_list_init(&shard->busy);
	wh_list_init(&shard->uncharged);
	wh_list_init(&shard->fronts);
	wh_list_init(&shard->visited_fronts);
	wh_timer_init(&shard->shedding, wh_shard_on_shedding);
	wh_timer_init(&shard->jobs_timer, on_jobs_due);
	wh_list_init(&shard->reporting);
	wh_journal_init(&shard->journal, ipc, wheel);
}

void wh_shard_on_paging(struct wh_shard *shard, const struct wh_msg_paging *msg)
{
	shard->paging = *msg;
	shard->journal.block_bytes = msg->block_bytes;
	wh_shard_review_shedding(shard);
}

/* What is being forwarded must be in one queue only when the store closes. */
static void answer_halt(struct wh_shard *shard)
{
	struct wh_msg_completion answer = { shard->halt_completion };

	if (shard->halt_completion == 0 || shard->batches > 0 || !wh_list_empty(&shard->busy))
		return;
	shard->halt_completion = 0;
	wh_journal_send(&shard->journal, shard->ipc->control, WH_MSG_COMPLETION,
			wh_bytes_of(&answer, sizeof(answer)), true);
}

/* The mail, the jobs and the queues each get their own steps, so that none can starve the others.
 */
bool wh_shard_finish_turn(struct wh_shard *shard)
{
	size_t bytes = 0;

	shard->steps_left = STEPS_PER_PASS;

	bool worked = !wh_list_empty(&shard->busy) && wh_shard_do_jobs(shard);

	shard->steps_left = STEPS_PER_PASS;
	/* Lent slots are given back if they are unused, so their queues must not be put off. */
	while (!wh_list_empty(&shard->stirred) &&
	       (bytes < DISPATCH_BYTES_PER_TURN || !wh_list_empty(&shard->reporting)))
		bytes += wh_queue_dispatch(
			shard, WH_LIST_FIRST(&shard->stirred, struct wh_shard_queue, stirred_link));
	wh_shard_report_slots(shard);
	answer_halt(shard);
	wh_journal_finish_turn(&shard->journal, shard->now_us);
	shard->steps_left = STEPS_PER_PASS;
	return worked;
}

/* A client's publish goes with the queue that was deleted under it, but a forwarder finds out. */
static void turn_away(struct wh_shard *shard, const struct wh_msg_publish *msg)
{
	struct wh_publisher from = msg->from;

	for (uint32_t left = (from.channel & WH_FORWARDER) != 0 ? msg->count : 0; left > 0;
	     left--, from.sequence++)
		WH_SEND(shard->ipc, wh_id_core(from.channel), WH_MSG_REFUSED,
			(struct wh_msg_refused){ from });
}

/* Releases what its sender paid. Returns the queue, unless that is gone. */
WH_HOT_INLINE struct wh_shard_queue *land(struct wh_shard *shard, const struct wh_msg_publish *msg,
					  size_t blob_bytes)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, msg->queue);
	size_t bytes = WH_MSG_TAIL(msg).size + blob_bytes;

	wh_credit_release(shard->credit, wh_cost_of(1, WH_MSG_TAIL(msg).size, blob_bytes));
	if (queue != NULL) {
		wh_queue_note_sizes(queue, (struct wh_tally){ msg->count, msg->body_bytes }, bytes,
				    bytes);
		return queue;
	}
	wh_heap_book(shard->heap, wh_account_of(wh_current_tenant(shard->heap), WH_FOR_QUEUED),
		     -(int64_t)bytes);
	turn_away(shard, msg);
	return NULL;
}

void wh_shard_on_publish(struct wh_shard *shard, const struct wh_msg_publish *msg)
{
	struct wh_shard_queue *queue = land(shard, msg, 0);

	if (queue == NULL)
		return;
	if (!queue->inspects &&
	    (queue->key == 0 || wh_queue_spares_log(shard, queue, WH_MSG_TAIL(msg)))) {
		wh_backlog_append(queue->subqueues, shard->heap, WH_MSG_TAIL(msg), msg->count,
				  shard->now_us);
		wh_queue_count_ready(shard, queue, msg->count, msg->body_bytes);
		wh_queue_meter(shard, queue, WH_PUBLISHED, msg->count);
		wh_queue_stir(shard, queue);
		return;
	}

	const struct wh_message *message = wh_message_at(WH_MSG_TAIL(msg).data);

	for (uint64_t at = 0; at < msg->count; at++, message = wh_message_next(message))
		wh_queue_admit(shard, queue, message,
			       (struct wh_publisher){ msg->from.channel, msg->from.sequence + at });
	wh_queue_throttle_if_behind(shard, queue, msg->from.channel);
}

void wh_shard_on_publish_one(struct wh_shard *shard, const struct wh_msg_publish *msg)
{
	const struct wh_message *message = wh_message_at(WH_MSG_TAIL(msg).data);
	struct wh_shard_queue *queue =
		land(shard, msg, wh_message_weight(message) - message->bytes);

	if (queue == NULL) {
		wh_message_drop(shard->ipc, message);
		return;
	}
	wh_queue_admit(shard, queue, message, msg->from);
	wh_queue_throttle_if_behind(shard, queue, msg->from.channel);
}

static void on_expiry(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_shard_queue *queue = WH_CONTAINER_OF(timer, struct wh_shard_queue, expiry);

	(void)now_us;
	wh_list_join(&queue->shard->stirred, &queue->stirred_link);
}

static struct wh_queue_args *copy_rules(struct wh_shard *shard, struct wh_bytes rules)
{
	return rules.size > 0
		       ? memcpy(wh_heap_alloc(shard->heap, rules.size), rules.data, rules.size)
		       : NULL;
}

void wh_queue_review(struct wh_shard_queue *queue)
{
	queue->inspects = queue->rules != NULL && wh_rules_inspect(queue->rules);
	queue->governed = queue->inspects || queue->expires || queue->retries != NULL ||
			  queue->deferred != NULL || queue->source != NULL ||
			  (queue->stored != NULL && queue->stored->subqueues_away > 0);
}

void wh_shard_on_queue_args(struct wh_shard *shard, const struct wh_msg_queue_args *msg)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, msg->queue);

	if (queue == NULL)
		return;
	wh_heap_free(shard->heap, queue->rules);
	queue->rules = copy_rules(shard, WH_MSG_TAIL(msg));
	/* Its dead letters may now go elsewhere, and those that have no route look again. */
	shard->routes->version += queue->spool != NULL;
	queue->is_trimming = wh_queue_overflows(queue);
	if (queue->retries != NULL)
		wh_isolation_reconsider(queue);
	wh_queue_review(queue);
	wh_queue_stir(shard, queue);
}

struct wh_losses *wh_queue_losses(struct wh_shard_queue *queue)
{
	if (queue->losses == NULL)
		queue->losses = wh_heap_zalloc(queue->shard->heap, sizeof(*queue->losses));
	return queue->losses;
}

struct wh_shard_queue *wh_shard_queue_create(struct wh_shard *shard, const struct wh_msg_query *msg,
					     struct wh_queue_args *rules)
{
	uint16_t subqueues = rules != NULL ? wh_rules_subqueues(rules) : 1;
	struct wh_shard_queue *queue = wh_heap_alloc(
		shard->heap, sizeof(*queue) + subqueues * sizeof(queue->subqueues[0]));

	*queue = (struct wh_shard_queue){ .id = msg->queue,
					  .key = msg->key,
					  .durable = msg->durable,
					  .is_quorum = rules != NULL && rules->is_quorum,
					  .flowed_us = shard->now_us,
					  .tenant = wh_current_tenant(shard->heap),
					  .shard = shard,
					  .rules = rules,
					  .meter.latest.at_us = shard->now_us,
					  .subqueue_count = subqueues };
	for (uint16_t subqueue = 0; subqueue < subqueues; subqueue++)
		queue->subqueues[subqueue] = (struct wh_backlog){ .priority = (uint8_t)subqueue };
	wh_queue_review(queue);
	wh_list_init(&queue->stirred_link);
	wh_list_init(&queue->rotation);
	wh_list_init(&queue->tiers);
	wh_list_init(&queue->charge.link);
	wh_list_init(&queue->jobs);
	wh_list_init(&queue->busy_link);
	wh_list_init(&queue->front_link);
	wh_list_init(&queue->consumers);
	wh_list_init(&queue->gets);
	wh_timer_init(&queue->expiry, on_expiry);
	return queue;
}

/* Discards the messages that are neither ready nor unacknowledged. */
static void purge_waiting(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	if (queue->retries != NULL)
		wh_queue_purge_delayed(shard, queue);
	if (queue->timetable != NULL)
		wh_timetable_purge(shard, queue);
	if (queue->forwarder != NULL)
		wh_forwarder_purge(shard, queue);
}

/* As in RabbitMQ, the dead letters that it has yet to send stay. */
static void purge(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	bool had_timetable = queue->timetable != NULL && queue->timetable->away.count > 0;

	purge_waiting(shard, queue);
	if (queue->stored != NULL)
		wh_stored_purge(shard, queue, had_timetable);
	for (uint16_t subqueue = 0; subqueue < queue->subqueue_count; subqueue++)
		wh_backlog_purge(&queue->subqueues[subqueue], shard->ipc);
	wh_queue_count_ready(shard, queue, -queue->ready, -queue->ready_bytes);
	if (queue->retries != NULL)
		wh_retries_tidy(shard, queue);
	if (had_timetable && queue->durable && !wh_queue_holds_delayed(queue))
		wh_retries_store_anew(shard, queue);
}

static void destroy(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	purge_waiting(shard, queue);
	if (queue->timetable != NULL)
		wh_timetable_destroy(shard, queue);
	if (queue->deferred != NULL)
		wh_deferred_destroy(shard, queue);
	if (queue->stored != NULL)
		wh_stored_destroy(shard, queue);
	purge(shard, queue);
	if (queue->throttled != NULL)
		wh_queue_unthrottle(shard, queue);
	wh_queue_discharge(shard, queue);
	wh_list_remove(&queue->busy_link);
	wh_list_remove(&queue->front_link);
	wh_list_remove(&queue->stirred_link);
	wh_timer_stop(&queue->expiry);
	wh_heap_free(shard->heap, queue->losses);
	wh_heap_free(shard->heap, queue->rules);
	wh_heap_free(shard->heap, queue);
}

static void delete_queue(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	queue->active = NULL;
	WH_LIST_FOR_EACH(link, &queue->consumers)
		wh_consumer_destroy(shard,
				    WH_CONTAINER_OF(link, struct wh_shard_consumer, queue_link));
	if (queue->spool != NULL)
		destroy(shard, queue->spool);
	wh_idmap_remove(&shard->queues, shard->heap, queue->id);
	destroy(shard, queue);
}

static void query_queue(struct wh_shard *shard, struct wh_shard_queue *queue, enum wh_query query,
			struct wh_msg_completion *answer)
{
	/* What was published earlier reaches a waiting consumer before it is counted or purged. */
	wh_queue_dispatch(shard, queue);
	answer->ready = queue->ready;
	/* What is delayed cannot be had now, so it is counted only in a holder, or as it goes. */
	if (query != WH_QUERY_COUNT || wh_queue_holds_delayed(queue))
		answer->ready += wh_queue_delayed(queue).count + wh_queue_obstructed(queue);
	else
		answer->ready += wh_timetable_overdue(shard, queue);
	if (query != WH_QUERY_COUNT && query != WH_QUERY_PURGE)
		answer->ready += wh_queue_deferred(queue).count;
	answer->unacknowledged = queue->unacknowledged;
	if (query == WH_QUERY_PURGE)
		purge(shard, queue);
	else if (query == WH_QUERY_DELETE_IF_EMPTY &&
		 answer->ready + wh_queue_spooled(queue).count > 0)
		answer->refused = true;
	else if (query == WH_QUERY_DELETE || query == WH_QUERY_DELETE_IF_EMPTY)
		delete_queue(shard, queue);
}

void wh_shard_answer(struct wh_shard *shard, const struct wh_msg_query *msg)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, msg->queue);
	struct wh_msg_completion answer = { msg->completion, .refused = queue == NULL };
	bool once_synced = queue != NULL && queue->durable && queue->stored != NULL &&
			   msg->query != WH_QUERY_COUNT;

	if (queue != NULL)
		query_queue(shard, queue, msg->query, &answer);
	if (once_synced)
		wh_journal_send(&shard->journal, shard->ipc->control, WH_MSG_COMPLETION,
				wh_bytes_of(&answer, sizeof(answer)), true);
	else
		WH_SEND(shard->ipc, shard->ipc->control, WH_MSG_COMPLETION, answer);
}

void wh_shard_on_query(struct wh_shard *shard, const struct wh_msg_query *msg)
{
	if (msg->query == WH_QUERY_HALT) {
		shard->halted = true;
		shard->halt_completion = msg->completion;
		return;
	}
	if (msg->query == WH_QUERY_CREATE)
		wh_idmap_put(
			&shard->queues, shard->heap, msg->queue,
			wh_shard_queue_create(shard, msg, copy_rules(shard, WH_MSG_TAIL(msg))));
	if (msg->query == WH_QUERY_CREATE || msg->query == WH_QUERY_SYNC) {
		WH_SEND(shard->ipc, shard->ipc->control, WH_MSG_COMPLETION,
			(struct wh_msg_completion){ msg->completion });
		return;
	}

	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, msg->queue);

	if (queue == NULL) {
		wh_shard_answer(shard, msg);
		return;
	}
	wh_queue_charge_heap(queue);
	wh_queue_query(shard, queue, msg);
}

void wh_shard_on_barrier(struct wh_shard *shard, const struct wh_msg_barrier *msg)
{
	wh_journal_mark(&shard->journal, msg);
}

void wh_shard_on_synced(struct wh_shard *shard, const struct wh_msg_empty *msg)
{
	(void)msg;
	wh_journal_on_synced(&shard->journal);
}

void wh_shard_on_flush(struct wh_shard *shard, const struct wh_msg_empty *msg)
{
	(void)msg;
	wh_journal_send(&shard->journal, shard->ipc->sender, WH_MSG_FLUSHED, wh_text(""), false);
}

void wh_shard_on_flushed(struct wh_shard *shard, const struct wh_msg_empty *msg)
{
	(void)msg;
	wh_journal_on_flushed(&shard->journal);
}
