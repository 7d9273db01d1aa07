/* Queues: making, filling, counting and deleting them. */
#include "dataplane/shard/dead_letter.h"
#include "dataplane/shard/retry.h"
#include "dataplane/shard/stored.h"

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

void wh_shard_init(struct wh_shard *shard, struct wh_post *post, struct wh_wheel *wheel,
		   struct wh_routes *routes, struct wh_credit *credit)
{
	*shard = (struct wh_shard){
		.heap = post->heap,
		.post = post,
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
	wh_journal_init(&shard->journal, post, wheel);
}

void wh_shard_paging(struct wh_shard *shard, const struct wh_mail_paging *mail)
{
	shard->paging = *mail;
	shard->journal.block_bytes = mail->block_bytes;
	wh_shard_review_shedding(shard);
}

/* What is being forwarded must be in one queue only when the store closes. */
static void answer_halt(struct wh_shard *shard)
{
	struct wh_mail_answer answer = { shard->halt_ticket };

	if (shard->halt_ticket == 0 || shard->batches > 0 || !wh_list_empty(&shard->busy))
		return;
	shard->halt_ticket = 0;
	wh_journal_send(&shard->journal, shard->post->control, WH_MAIL_ANSWER,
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
static void turn_away(struct wh_shard *shard, const struct wh_mail_publish *mail)
{
	struct wh_publisher from = mail->from;

	for (uint32_t left = (from.channel & WH_FORWARDER) != 0 ? mail->count : 0; left > 0;
	     left--, from.sequence++)
		WH_SEND(shard->post, wh_id_core(from.channel), WH_MAIL_REFUSED,
			(struct wh_mail_refused){ from });
}

/* Releases what its sender paid. Returns the queue, unless that is gone. */
WH_HOT_INLINE struct wh_shard_queue *land(struct wh_shard *shard,
					  const struct wh_mail_publish *mail, size_t blob_bytes)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, mail->queue);
	size_t bytes = WH_MAIL_TAIL(mail).size + blob_bytes;

	wh_credit_release(shard->credit, wh_cost_of(1, WH_MAIL_TAIL(mail).size, blob_bytes));
	if (queue != NULL) {
		wh_queue_note_sizes(queue, (struct wh_tally){ mail->count, mail->body_bytes },
				    bytes, bytes);
		return queue;
	}
	wh_heap_book(shard->heap, wh_account_of(wh_current_tenant(shard->heap), WH_FOR_QUEUED),
		     -(int64_t)bytes);
	turn_away(shard, mail);
	return NULL;
}

void wh_shard_publish(struct wh_shard *shard, const struct wh_mail_publish *mail)
{
	struct wh_shard_queue *queue = land(shard, mail, 0);

	if (queue == NULL)
		return;
	if (!queue->inspects &&
	    (queue->key == 0 || wh_queue_spares_log(shard, queue, WH_MAIL_TAIL(mail)))) {
		wh_backlog_append(queue->lanes, shard->heap, WH_MAIL_TAIL(mail), mail->count,
				  shard->now_us);
		wh_queue_count_ready(shard, queue, mail->count, mail->body_bytes);
		wh_queue_meter(shard, queue, WH_PUBLISHED, mail->count);
		wh_queue_stir(shard, queue);
		return;
	}

	const struct wh_message *message = wh_message_at(WH_MAIL_TAIL(mail).data);

	for (uint64_t at = 0; at < mail->count; at++, message = wh_message_next(message))
		wh_queue_admit(
			shard, queue, message,
			(struct wh_publisher){ mail->from.channel, mail->from.sequence + at });
	wh_queue_throttle_if_behind(shard, queue, mail->from.channel);
}

void wh_shard_publish_one(struct wh_shard *shard, const struct wh_mail_publish *mail)
{
	const struct wh_message *message = wh_message_at(WH_MAIL_TAIL(mail).data);
	struct wh_shard_queue *queue =
		land(shard, mail, wh_message_weight(message) - message->bytes);

	if (queue == NULL) {
		wh_message_drop(shard->post, message);
		return;
	}
	wh_queue_admit(shard, queue, message, mail->from);
	wh_queue_throttle_if_behind(shard, queue, mail->from.channel);
}

static void on_expiry(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_shard_queue *queue = WH_CONTAINER_OF(timer, struct wh_shard_queue, expiry);

	(void)now_us;
	wh_list_join(&queue->shard->stirred, &queue->stirred_link);
}

static struct wh_queue_rules *copy_rules(struct wh_shard *shard, struct wh_bytes rules)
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
			  (queue->stored != NULL && queue->stored->lanes_away > 0);
}

void wh_shard_rules(struct wh_shard *shard, const struct wh_mail_rules *mail)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, mail->queue);

	if (queue == NULL)
		return;
	wh_heap_free(shard->heap, queue->rules);
	queue->rules = copy_rules(shard, WH_MAIL_TAIL(mail));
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

struct wh_shard_queue *wh_shard_queue_create(struct wh_shard *shard,
					     const struct wh_mail_query *mail,
					     struct wh_queue_rules *rules)
{
	uint16_t lanes = rules != NULL ? wh_rules_lanes(rules) : 1;
	struct wh_shard_queue *queue =
		wh_heap_alloc(shard->heap, sizeof(*queue) + lanes * sizeof(queue->lanes[0]));

	*queue = (struct wh_shard_queue){ .id = mail->queue,
					  .key = mail->key,
					  .durable = mail->durable,
					  .is_quorum = rules != NULL && rules->is_quorum,
					  .flowed_us = shard->now_us,
					  .tenant = wh_current_tenant(shard->heap),
					  .shard = shard,
					  .rules = rules,
					  .meter.latest.at_us = shard->now_us,
					  .lane_count = lanes };
	for (uint16_t lane = 0; lane < lanes; lane++)
		queue->lanes[lane] = (struct wh_backlog){ .priority = (uint8_t)lane };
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
	for (uint16_t lane = 0; lane < queue->lane_count; lane++)
		wh_backlog_purge(&queue->lanes[lane], shard->post);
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
			struct wh_mail_answer *answer)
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

void wh_shard_answer(struct wh_shard *shard, const struct wh_mail_query *mail)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, mail->queue);
	struct wh_mail_answer answer = { mail->ticket, .refused = queue == NULL };
	bool once_synced = queue != NULL && queue->durable && queue->stored != NULL &&
			   mail->query != WH_QUERY_COUNT;

	if (queue != NULL)
		query_queue(shard, queue, mail->query, &answer);
	if (once_synced)
		wh_journal_send(&shard->journal, shard->post->control, WH_MAIL_ANSWER,
				wh_bytes_of(&answer, sizeof(answer)), true);
	else
		WH_SEND(shard->post, shard->post->control, WH_MAIL_ANSWER, answer);
}

void wh_shard_query(struct wh_shard *shard, const struct wh_mail_query *mail)
{
	if (mail->query == WH_QUERY_HALT) {
		shard->halted = true;
		shard->halt_ticket = mail->ticket;
		return;
	}
	if (mail->query == WH_QUERY_CREATE)
		wh_idmap_put(
			&shard->queues, shard->heap, mail->queue,
			wh_shard_queue_create(shard, mail, copy_rules(shard, WH_MAIL_TAIL(mail))));
	if (mail->query == WH_QUERY_CREATE || mail->query == WH_QUERY_SYNC) {
		WH_SEND(shard->post, shard->post->control, WH_MAIL_ANSWER,
			(struct wh_mail_answer){ mail->ticket });
		return;
	}

	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, mail->queue);

	if (queue == NULL) {
		wh_shard_answer(shard, mail);
		return;
	}
	wh_queue_charge_heap(queue);
	wh_queue_query(shard, queue, mail);
}
