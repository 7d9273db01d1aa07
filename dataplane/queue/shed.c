/* While memory is wanted, queues give up their fronts: an idle one all of it, and one that has
 * consumers what is beyond its read-ahead. A lane does so from its end, a chunk at a time, and what
 * is away then starts that much earlier.
 *
 * Transient messages that were never logged need numbers for that, below those of the messages that
 * follow them. So wherever a lane goes on from such messages to numbered ones, it leaves a gap. */
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/draft.h"
#include "dataplane/queue/retry.h"
#include "dataplane/queue/stored.h"

#define STEP_US WH_MILLISECOND_US
#define ROUND_US (100 * WH_MILLISECOND_US)
#define BYTES_PER_STEP (2 * WH_MIB)
#define VISIT_BYTES 512 /* what a look at a queue counts as */

/* Long enough for a client that polls with basic.get to come back. */
#define IDLE_US WH_SECOND_US

/* A gap ends the lane's record, so consumers are left to deal with a shorter run than this. */
#define BUSY_RUN_BYTES_MIN (256 * WH_KIB)

static void skip_numbers(struct wh_backlog *subqueue, struct wh_stored_subqueue *stored)
{
	stored->next_number = wh_align_up(
		stored->next_number + subqueue->ready + WH_RECORD_SPAN_MAX, WH_GAP_ALIGNMENT);
	subqueue->last->gap_end = stored->next_number;
	wh_draft_close(stored->drafts.messages);
}

void wh_subqueue_leave_gap(struct wh_shard_queue *queue, struct wh_backlog *subqueue,
			   struct wh_stored_subqueue *stored)
{
	if (stored->away_from == 0 && subqueue->first != NULL && !subqueue->last->has_numbers &&
	    subqueue->last->gap_end == 0 &&
	    (wh_list_empty(&queue->consumers) || subqueue->fresh_bytes >= BUSY_RUN_BYTES_MIN))
		skip_numbers(subqueue, stored);
}

/* Visits the fresh messages of the lane's last chunk. */
#define FOR_EACH_LAST(message, subqueue)                                                        \
	for (const struct wh_message *(message) =                                               \
		     wh_message_at(&(subqueue)->last->bytes[wh_backlog_last_offset(subqueue)]); \
	     (const uint8_t *)(message) < &(subqueue)->last->bytes[(subqueue)->last->used];     \
	     (message) = wh_message_next(message))                                              \
		if (!(message)->is_void)

/* Owner: the caller. */
struct contents {
	struct wh_tally all, persistent;
	size_t bytes;
	const struct wh_message *first;
};

static struct contents contents_of_last(const struct wh_backlog *subqueue)
{
	struct contents contents = {
		.first = wh_message_at(&subqueue->last->bytes[wh_backlog_last_offset(subqueue)])
	};

	/* No chunk is left that has only voids. */
	while (contents.first->is_void)
		contents.first = wh_message_next(contents.first);
	FOR_EACH_LAST(message, subqueue)
	{
		wh_tally_add(&contents.all, (struct wh_tally){ 1, message->body_bytes });
		if (message->persistent)
			wh_tally_add(&contents.persistent,
				     (struct wh_tally){ 1, message->body_bytes });
		contents.bytes += wh_message_weight(message);
	}
	return contents;
}

/* Returns the first number that it has given. */
static uint64_t log_last(struct wh_shard *shard, struct wh_backlog *subqueue,
			 struct wh_stored_subqueue *stored, struct wh_tally all)
{
	uint64_t first = subqueue->last->gap_end - all.count, number = first;

	wh_draft_close(stored->drafts.messages);
	FOR_EACH_LAST(message, subqueue)
	{
		if (message->in_blob)
			wh_blob_hold(wh_message_blob(message));
		wh_subqueue_log(shard, stored, message,
				(struct wh_trailer){ wh_message_deadline(message), number++ });
	}
	wh_draft_close(stored->drafts.messages);
	wh_tally_add(&stored->live, all);
	if (subqueue->last != subqueue->first && !subqueue->last->prev->has_numbers)
		subqueue->last->prev->gap_end = first;
	return first;
}

static bool may_log(struct wh_shard *shard, size_t bytes)
{
	struct wh_cost cost = { .disk = (int64_t)bytes + WH_PUBLISH_MSG_COST };

	if (shard->journal.disk_level != WH_DISK_OK || wh_journal_is_backlogged(&shard->journal) ||
	    !wh_credit_covers(shard->credit, cost))
		return false;
	wh_credit_use(shard->credit, cost);
	return true;
}

static void start_away(struct wh_shard *shard, struct wh_shard_queue *queue,
		       const struct wh_backlog *subqueue, struct wh_birth first)
{
	struct wh_stored_subqueue *stored = &queue->stored->subqueues[subqueue->priority];

	if (stored->away_from == 0)
		stored->sweep.latest_deadline_us = subqueue->latest_deadline_us;
	wh_subqueue_page_out(queue, stored, first.number);
	wh_births_prepend(&stored->births, shard->heap, first, shard->now_us);
	wh_subqueue_drop_tail(shard, stored);
	stored->was_shed = true;
}

/* Returns how many bytes that was, or 0 if the log cannot take them now. */
static size_t shed_last(struct wh_shard *shard, struct wh_shard_queue *queue,
			struct wh_backlog *subqueue)
{
	struct contents last = contents_of_last(subqueue);

	if (!subqueue->last->has_numbers && !may_log(shard, last.bytes))
		return 0;

	struct wh_stored_subqueue *stored =
		wh_queue_stored_subqueue(shard, queue, subqueue->priority);

	if (!subqueue->last->has_numbers && subqueue->last->gap_end == 0)
		skip_numbers(subqueue, stored);

	uint64_t first = subqueue->last->has_numbers ? wh_message_number(last.first)
						     : log_last(shard, subqueue, stored, last.all);

	start_away(shard, queue, subqueue, (struct wh_birth){ first, subqueue->last->born_us });
	stored->away_deadline_us = wh_message_deadline(last.first);
	wh_tally_add(&stored->away, last.all);
	wh_tally_add(&stored->away_persistent, last.persistent);
	wh_backlog_cut_last(subqueue, shard->ipc);
	return last.bytes;
}

static bool can_shed_last(const struct wh_shard_queue *queue, const struct wh_backlog *subqueue)
{
	return subqueue->first != NULL &&
	       (subqueue->last->has_numbers || subqueue->last->gap_end != 0 ||
		queue->stored == NULL ||
		queue->stored->subqueues[subqueue->priority].away_from == 0);
}

static void sweep_by(struct wh_sweep *sweep, uint64_t deadline_us)
{
	if (deadline_us == WH_NEVER)
		return;
	sweep->due_us = sweep->from != 0 ? 0 : WH_MIN(sweep->due_us, deadline_us + 1);
	sweep->from = 0;
}

/* Messages that were requeued can go once they are all that the lane has in memory, and all have
 * numbers. Nothing else is live then, so all that is live from the oldest on is ready. */
static void shed_returned(struct wh_shard *shard, struct wh_shard_queue *queue,
			  struct wh_backlog *subqueue)
{
	struct wh_stored_subqueue *stored = &queue->stored->subqueues[subqueue->priority];
	struct wh_place oldest = wh_backlog_front(subqueue);

	if (queue->unacknowledged + wh_queue_delayed(queue).count + wh_queue_deferred(queue).count +
			    wh_queue_forwarding(queue).count >
		    0 ||
	    stored->live.count != subqueue->ready + stored->away.count)
		return;
	/* A suspect may have been put behind others. */
	for (size_t at = 0; at < subqueue->returned.count; at++) {
		if (subqueue->returned.entries[at].position < wh_place_position(oldest))
			oldest = subqueue->returned.entries[at].place;
	}
	if (!oldest.chunk->has_numbers)
		return;
	start_away(shard, queue, subqueue,
		   (struct wh_birth){ wh_message_number(wh_place_message(oldest)),
				      oldest.chunk->born_us });
	stored->sweep.latest_deadline_us = WH_NEVER;
	sweep_by(&stored->sweep, queue->expires ? 0 : WH_NEVER);
	stored->away = stored->live;
	stored->away_persistent = stored->live_persistent;
	wh_backlog_purge(subqueue, shard->ipc);
}

/* Owner: the caller. */
struct visit {
	size_t kept_bytes; /* by each lane */
	bool is_idle;
	size_t bytes_left; /* in this step */
	bool is_unfinished;
};

/* Roughly: the lane knows only how many there are. */
static size_t returned_bytes(const struct wh_shard_queue *queue, const struct wh_backlog *subqueue)
{
	if (queue->stored == NULL)
		return 0;

	struct wh_tally live = queue->stored->subqueues[subqueue->priority].live;

	return subqueue->returned.count *
	       (WH_MESSAGE_OVERHEAD_BYTES + live.body_bytes / WH_MAX(live.count, 1u));
}

static bool has_too_much(const struct wh_shard_queue *queue, const struct wh_backlog *subqueue,
			 const struct visit *visit)
{
	if (visit->is_idle)
		return subqueue->fresh_bytes + returned_bytes(queue, subqueue) > visit->kept_bytes;
	return subqueue->fresh_bytes > visit->kept_bytes && subqueue->last != subqueue->first;
}

static void shed_subqueue(struct wh_shard *shard, struct wh_shard_queue *queue,
			  struct wh_backlog *subqueue, struct visit *visit)
{
	uint64_t ready = subqueue->ready;

	while (has_too_much(queue, subqueue, visit) && can_shed_last(queue, subqueue) &&
	       !visit->is_unfinished) {
		size_t bytes = visit->bytes_left > 0 ? shed_last(shard, queue, subqueue) : 0;

		visit->is_unfinished = bytes == 0;
		visit->bytes_left -= WH_MIN(bytes, visit->bytes_left);
	}
	if (subqueue->ready < ready)
		sweep_by(&queue->stored->subqueues[subqueue->priority].sweep,
			 wh_backlog_forget_cut_strays(subqueue, shard->heap));
	if (visit->is_idle && subqueue->first == NULL && has_too_much(queue, subqueue, visit))
		shed_returned(shard, queue, subqueue);
}

/* Returns whether the queue may have more to give later, without a message coming or going. */
static bool shed(struct wh_shard *shard, struct wh_shard_queue *queue, struct visit *visit)
{
	bool has_front = false;

	if (queue->settling > 0 || (queue->stored != NULL && queue->stored->subqueues_loading > 0))
		return true;
	visit->is_idle = !wh_queue_has_takers(queue) && shard->now_us >= queue->taken_us + IDLE_US;
	visit->kept_bytes =
		visit->is_idle ? shard->paging.idle_bytes : 2 * wh_shard_read_ahead(shard);
	wh_queue_charge_heap(queue);
	for (struct wh_backlog *subqueue = queue->subqueues;
	     subqueue < queue->subqueues + queue->subqueue_count; subqueue++) {
		shed_subqueue(shard, queue, subqueue, visit);
		has_front |=
			can_shed_last(queue, subqueue) || (!visit->is_idle && subqueue->ready > 0);
	}
	wh_queue_page_in(shard, queue);
	return has_front;
}

void wh_shard_on_shedding(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_shard *shard = WH_CONTAINER_OF(timer, struct wh_shard, shedding);
	size_t bytes_left = BYTES_PER_STEP;

	if (wh_list_empty(&shard->fronts))
		wh_list_splice(&shard->fronts, &shard->visited_fronts);
	while (!shard->halted && !wh_list_empty(&shard->fronts) && bytes_left > VISIT_BYTES) {
		struct wh_shard_queue *queue =
			WH_LIST_POP(&shard->fronts, struct wh_shard_queue, front_link);
		struct visit visit = { .bytes_left = bytes_left - VISIT_BYTES };

		if (shed(shard, queue, &visit))
			wh_list_append(&shard->visited_fronts, &queue->front_link);
		shard->has_more_to_shed |=
			visit.is_unfinished && shard->journal.disk_level == WH_DISK_OK;
		bytes_left = visit.bytes_left;
	}
	wh_charge_tenant(shard->heap, 0, WH_FOR_MESSAGES);

	bool is_urgent = !wh_list_empty(&shard->fronts) || shard->has_more_to_shed;

	shard->has_more_to_shed &= !wh_list_empty(&shard->fronts);
	if (!shard->halted && (is_urgent || !wh_list_empty(&shard->visited_fronts)))
		wh_timer_set(shard->wheel, timer, now_us + (is_urgent ? STEP_US : ROUND_US));
}

void wh_stored_on_shed(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_shard_queue *queue = WH_CONTAINER_OF(timer, struct wh_stored_queue, shed)->queue;
	struct wh_shard *shard = queue->shard;
	struct visit visit = { .bytes_left = BYTES_PER_STEP };

	if (shard->halted || wh_queue_has_takers(queue))
		return;
	shed(shard, queue, &visit);
	wh_charge_tenant(shard->heap, 0, WH_FOR_MESSAGES);
	if (visit.bytes_left == 0)
		wh_timer_set(shard->wheel, timer, now_us + STEP_US);
}

void wh_stored_shed_soon(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	wh_timer_set(shard->wheel, &queue->stored->shed, shard->now_us + IDLE_US);
}

void wh_shard_review_shedding(struct wh_shard *shard)
{
	if (!shard->paging.reclaims)
		wh_timer_stop(&shard->shedding);
	else if (!wh_timer_running(&shard->shedding))
		wh_timer_set(shard->wheel, &shard->shedding, shard->now_us + STEP_US);
}

void wh_queue_watch_front(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	wh_list_join(&shard->visited_fronts, &queue->front_link);
	if (shard->paging.reclaims && !wh_timer_running(&shard->shedding))
		wh_timer_set(shard->wheel, &shard->shedding, shard->now_us + ROUND_US);
}
