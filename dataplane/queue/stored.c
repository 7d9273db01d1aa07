/* The way into the log: which messages go there, and the news of what became of them. */
#include "dataplane/queue/stored.h"

#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/loaded.h"
#include "dataplane/queue/timetable.h"

#define PERSISTENT 2 /* as a delivery mode */

static void on_retry(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_shard_queue *queue = WH_CONTAINER_OF(timer, struct wh_stored_queue, retry)->queue;

	(void)now_us;
	wh_queue_page_in(queue->shard, queue);
}

static void create_stored(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_stored_queue *stored =
		wh_heap_alloc(shard->heap, sizeof(*stored) + queue->subqueue_count *
								     sizeof(stored->subqueues[0]));

	*stored = (struct wh_stored_queue){ queue };
	wh_timer_init(&stored->retry, on_retry);
	wh_timer_init(&stored->shed, wh_stored_on_shed);
	for (uint16_t subqueue = 0; subqueue < queue->subqueue_count; subqueue++)
		stored->subqueues[subqueue] = (struct wh_stored_subqueue){
			.drafts.subqueue_key = wh_subqueue_key(queue->key, (uint8_t)subqueue),
			.next_number = 1,
			.tail = { .priority = (uint8_t)subqueue, .is_tail = true },
			.sweep.due_us = WH_NEVER,
		};
	queue->stored = stored;
}

struct wh_stored_subqueue *wh_queue_stored_subqueue(struct wh_shard *shard,
						    struct wh_shard_queue *queue, uint8_t priority)
{
	if (queue->stored == NULL)
		create_stored(shard, queue);
	return &queue->stored->subqueues[priority];
}

/* For a durable queue. As in RabbitMQ, a quorum queue and a delayed-message exchange keep all. */
static bool is_persistent(const struct wh_shard_queue *queue, const struct wh_message *message)
{
	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));

	if (queue->is_quorum || wh_queue_holds_delayed(queue))
		return true;
	return wh_has_property(&properties, WH_PROPERTY_DELIVERY_MODE) &&
	       wh_property(&properties, WH_PROPERTY_DELIVERY_MODE).data[0] == PERSISTENT;
}

static bool stays_in_memory(const struct wh_shard *shard, const struct wh_shard_queue *queue,
			    const struct wh_backlog *subqueue)
{
	if (queue->stored != NULL && queue->stored->subqueues[subqueue->priority].away_from != 0)
		return false;
	return subqueue->fresh_bytes < wh_queue_allowance(shard, queue) ||
	       (subqueue->ready == 0 && !wh_list_empty(&queue->rotation));
}

/* Among persistent messages, transient ones are logged too. Otherwise each run of them would need a
 * gap, and the persistent ones a record each. */
static bool follows_persistent(const struct wh_shard_queue *queue,
			       const struct wh_backlog *subqueue)
{
	return subqueue->first != NULL && subqueue->last->has_numbers &&
	       queue->stored->subqueues[subqueue->priority].live_persistent.count > 0;
}

bool wh_queue_spares_log(const struct wh_shard *shard, const struct wh_shard_queue *queue,
			 struct wh_bytes messages)
{
	while (queue->durable && messages.size > 0) {
		if (is_persistent(queue, wh_message_at(messages.data)))
			return false;
		messages = wh_bytes_from(messages, wh_message_at(messages.data)->bytes);
	}
	return stays_in_memory(shard, queue, queue->subqueues) &&
	       !follows_persistent(queue, queue->subqueues);
}

void wh_subqueue_page_out(struct wh_shard_queue *queue, struct wh_stored_subqueue *stored,
			  uint64_t from)
{
	queue->stored->subqueues_away += stored->away_from == 0;
	stored->away_from = from;
	stored->away_deadline_us = 0;
	queue->governed = true;
}

void wh_subqueue_drop_tail(struct wh_shard *shard, struct wh_stored_subqueue *stored)
{
	wh_backlog_purge(&stored->tail, shard->ipc);
	stored->tail_from = 0;
}

void wh_subqueue_rejoin(struct wh_shard_queue *queue, uint8_t priority)
{
	struct wh_stored_subqueue *stored = &queue->stored->subqueues[priority];

	/* These are equal, unless a salvage has left the lane's tally wrong. */
	wh_queue_count_ready(queue->shard, queue, stored->tail.ready - stored->away.count, 0);
	wh_backlog_join(&queue->subqueues[priority], queue->shard->heap, &stored->tail,
			queue->expires);
	stored->away = stored->away_persistent = (struct wh_tally){ 0 };
	stored->away_from = stored->tail_from = stored->retry_us = 0;
	stored->sweep =
		(struct wh_sweep){ .due_us = WH_NEVER, .is_loading = stored->sweep.is_loading };
	queue->stored->subqueues_away--;
	wh_queue_review(queue);
}

/* Counts a message that is not for the backlog. Returns the tail if it is to be kept there. */
static struct wh_backlog *send_away(struct wh_shard *shard, struct wh_shard_queue *queue,
				    struct wh_stored_subqueue *stored, struct wh_trailer trailer,
				    uint32_t body_bytes)
{
	const struct wh_backlog *subqueue = &queue->subqueues[stored->tail.priority];

	if (stored->away_from == 0) {
		wh_subqueue_page_out(queue, stored, trailer.number);
		stored->sweep.latest_deadline_us =
			subqueue->first != NULL ? subqueue->latest_deadline_us : 0;
	}
	if (queue->expires || trailer.deadline_us == WH_NEVER)
		wh_sweep_note(&stored->sweep, trailer.deadline_us);
	wh_tally_add(&stored->away, (struct wh_tally){ 1, body_bytes });
	if (trailer.persistent)
		wh_tally_add(&stored->away_persistent, (struct wh_tally){ 1, body_bytes });
	if (stored->tail_from != 0 && stored->tail.fresh_bytes >= wh_queue_allowance(shard, queue))
		wh_subqueue_drop_tail(shard, stored);
	return stored->tail_from != 0 ? &stored->tail : NULL;
}

/* Where some went out of order the oldest has a lower number still, and may come to seem younger.
 */
static void mark_birth(struct wh_shard *shard, struct wh_stored_subqueue *stored, uint64_t number)
{
	uint64_t oldest = number - WH_MIN(number, stored->live.count);

	wh_births_mark(&stored->births, shard->heap, (struct wh_birth){ number, shard->now_us },
		       stored->away_from != 0 ? WH_MIN(oldest, stored->away_from) : oldest);
}

void wh_subqueue_log(struct wh_shard *shard, struct wh_stored_subqueue *stored,
		     const struct wh_message *message, struct wh_trailer trailer)
{
	wh_journal_message(
		&shard->journal, &stored->drafts,
		&(struct wh_stored_message){
			.number = trailer.number,
			.deadline_unix_us = trailer.deadline_us != WH_NEVER
						    ? trailer.deadline_us + shard->epoch_us
						    : UINT64_MAX,
			.persistent = trailer.persistent,
			.route = wh_message_route(message),
			.properties = wh_message_properties(message),
			.body = wh_message_body(message),
		},
		message->in_blob ? wh_message_blob(message) : NULL);
}

/* Gives the message the lane's next number, and counts it. */
static struct wh_stored_subqueue *number(struct wh_shard *shard, struct wh_shard_queue *queue,
					 struct wh_backlog *subqueue, struct wh_trailer *trailer,
					 uint32_t body_bytes)
{
	struct wh_stored_subqueue *stored =
		wh_queue_stored_subqueue(shard, queue, subqueue->priority);

	wh_subqueue_leave_gap(queue, subqueue, stored);
	trailer->number = stored->next_number++;
	if (shard->now_us >= stored->births.next_due_us || stored->live.count == 0)
		mark_birth(shard, stored, trailer->number);
	wh_tally_add(&stored->live, (struct wh_tally){ 1, body_bytes });
	if (trailer->persistent)
		wh_tally_add(&stored->live_persistent, (struct wh_tally){ 1, body_bytes });
	return stored;
}

bool wh_queue_append(struct wh_shard *shard, struct wh_shard_queue *queue,
		     struct wh_backlog *subqueue, const struct wh_message *message,
		     uint64_t deadline_us, wh_id publisher)
{
	struct wh_trailer trailer = { deadline_us, .born_us = shard->now_us,
				      .persistent =
					      queue->durable && is_persistent(queue, message) };
	bool is_delayed = wh_queue_holds_delayed(queue);
	bool stays = queue->key == 0 || (is_delayed ? wh_timetable_keeps(shard, queue, deadline_us)
						    : stays_in_memory(shard, queue, subqueue));

	/* Numbers keep the order among a holder's messages, once any of them is on disk. */
	bool needs_number = is_delayed
				    ? queue->timetable != NULL && queue->timetable->away.count > 0
				    : follows_persistent(queue, subqueue);

	if (stays && !trailer.persistent && !needs_number) {
		wh_backlog_append_one(subqueue, shard->ipc, message, trailer);
		return true;
	}

	struct wh_stored_subqueue *stored =
		number(shard, queue, subqueue, &trailer, message->body_bytes);

	if (!stays && is_delayed)
		wh_timetable_add(shard, queue, trailer.number, deadline_us, message);
	if (!stays)
		subqueue = is_delayed
				   ? NULL
				   : send_away(shard, queue, stored, trailer, message->body_bytes);
	if (subqueue != NULL) {
		message = wh_backlog_append_one(subqueue, shard->ipc, message, trailer);
		if (message->in_blob)
			wh_blob_hold(wh_message_blob(message));
	}
	wh_subqueue_log(shard, stored, message, trailer);
	if (publisher != 0)
		wh_journal_note_publisher(&shard->journal, publisher, trailer.persistent);
	return stays || !is_delayed;
}

static void log_drop(struct wh_shard *shard, struct wh_stored_subqueue *stored, uint64_t number,
		     const struct wh_message *message, uint64_t dead_letter_shards)
{
	struct wh_drafts *drafts = &stored->drafts;
	struct wh_tally tally = { message->persistent, message->persistent * message->body_bytes };

	wh_tally_subtract(&stored->live, (struct wh_tally){ 1, message->body_bytes });
	wh_tally_subtract(&stored->live_persistent, tally);
	if (dead_letter_shards != 0)
		wh_journal_drop_late(&shard->journal, drafts, number, tally, dead_letter_shards,
				     wh_message_weight(message));
	else
		wh_journal_drop(&shard->journal, drafts, (struct wh_number_run){ number, 1 },
				tally);
}

bool wh_subqueue_bury_logged(struct wh_shard *shard, struct wh_shard_queue *queue,
			     struct wh_load *load, const struct wh_stored_message *logged,
			     enum wh_death reason)
{
	uint8_t priority = (uint8_t)load->request.subqueue_key;
	uint64_t shards;
	struct wh_message *message =
		wh_queue_may_expire(shard, queue) &&
				wh_queue_admits_letter(shard, queue,
						       wh_stored_message_bytes(logged))
			? wh_load_message(load, shard->ipc, logged)
			: NULL;

	if (message == NULL)
		return false;

	bool is_buried = wh_dead_letter(shard, queue, message, reason, &shards);

	if (is_buried)
		log_drop(shard, &queue->stored->subqueues[priority], logged->number, message,
			 shards);
	wh_message_destroy(shard->ipc, message);
	return is_buried;
}

void wh_queue_log_drop(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		       uint64_t dead_letter_shards)
{
	const struct wh_message *message = wh_place_message(place);

	if (message->has_number)
		log_drop(shard, &queue->stored->subqueues[place.chunk->priority],
			 wh_message_number(message), message, dead_letter_shards);
}

void wh_queue_log_requeue(struct wh_shard *shard, struct wh_shard_queue *queue,
			  struct wh_place place)
{
	const struct wh_message *message = wh_place_message(place);
	struct wh_stored_subqueue *stored = &queue->stored->subqueues[place.chunk->priority];

	if (!message->has_number || wh_message_number(message) < stored->delivered_end)
		return;
	stored->delivered_end = wh_message_number(message) + 1;
	if (queue->durable)
		wh_journal_delivered(&shard->journal, &stored->drafts, stored->delivered_end);
}

void wh_stored_destroy(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	for (uint16_t priority = 0; priority < queue->subqueue_count; priority++) {
		struct wh_stored_subqueue *stored = &queue->stored->subqueues[priority];

		wh_subqueue_drop_tail(shard, stored);
		wh_heap_free(shard->heap, stored->births.marks);
		if (stored->next_number > 1)
			wh_journal_discard(&shard->journal, &stored->drafts);
	}
	wh_timer_stop(&queue->stored->retry);
	wh_timer_stop(&queue->stored->shed);
	wh_heap_free(shard->heap, queue->stored);
	queue->stored = NULL;
}

void wh_shard_on_restore(struct wh_shard *shard, const struct wh_msg_restore *msg)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, msg->queue);

	if (msg->is_spool)
		queue = wh_queue_spool(shard, queue);

	struct wh_stored_subqueue *stored = wh_queue_stored_subqueue(shard, queue, msg->priority);

	stored->next_number = stored->restored_end = msg->next_number;
	stored->delivered_end = msg->delivered_end;
	if (msg->first_number >= msg->next_number)
		return;
	stored->live = stored->live_persistent = (struct wh_tally){ msg->count, msg->body_bytes };
	wh_queue_note_sizes(queue, stored->live, WH_MAX(msg->stored_bytes, msg->body_bytes), 0);
	mark_birth(shard, stored, 0);
	if (wh_queue_holds_delayed(queue)) {
		wh_timetable_restore(shard, queue, msg);
		return;
	}
	wh_subqueue_page_out(queue, stored, msg->first_number);
	stored->away = stored->away_persistent = stored->live;
	wh_queue_count_ready(shard, queue, msg->count, msg->body_bytes);
	stored->sweep.latest_deadline_us = WH_NEVER;
	if (msg->has_deadlines) {
		queue->expires = true;
		stored->sweep.due_us = 0;
	}
	wh_queue_page_in(shard, queue);
}
