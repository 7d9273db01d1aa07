/* The way back from the log: when a lane asks for messages, and how it takes them in. */
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/loaded.h"
#include "dataplane/queue/retry.h"
#include "dataplane/queue/stored.h"
#include "dataplane/queue/timetable.h"

#define HELD_BACK_US (20 * WH_MILLISECOND_US)
#define FAILED_LOAD_US WH_SECOND_US
#define BLOCKS_AHEAD 2
#define SWEEP_DIVISOR 4 /* of a block, which a sweep reads at a time */

#define YIELD_DIVISOR 16 /* of a block, which a load yields for a consumer if memory is short */

static uint64_t weight_of(struct wh_tally tally)
{
	return tally.body_bytes + tally.count * WH_MESSAGE_OVERHEAD_BYTES;
}

/* Many consumers share what little is left, down to one message each. */
size_t wh_shard_read_ahead(const struct wh_shard *shard)
{
	size_t least = WH_MIN(shard->journal.block_bytes / YIELD_DIVISOR,
			      shard->paging.reading_bytes / (shard->consumers.count + 1));

	return WH_MAX(shard->paging.busy_bytes, least);
}

bool wh_shard_may_load(const struct wh_shard *shard)
{
	return shard->paging.restored && !shard->halted &&
	       !wh_journal_is_backlogged_by_drops(&shard->journal) &&
	       !wh_heap_is_overfull(shard->heap);
}

/* Messages stay in memory while they are unacknowledged or wait for a retry. So a consumer without
 * prefetch could load them all, and so could one that fails each. */
static bool is_hoarded(const struct wh_shard *shard, const struct wh_shard_queue *queue,
		       const struct wh_stored_subqueue *stored)
{
	uint64_t held = queue->unacknowledged +
			(queue->retries != NULL ? queue->retries->delayed.count : 0);

	if (held == 0 || stored->away.count == 0)
		return false;
	if (shard->memory_level >= WH_MEMORY_FULL)
		return true;

	uint64_t bytes = held * (weight_of(stored->away) / stored->away.count);

	return (shard->paging.idle_bytes == 0 && bytes > shard->paging.hoard_bytes) ||
	       (shard->paging.busy_bytes == 0 && bytes > shard->journal.block_bytes);
}

static void set_loading(struct wh_shard_queue *queue, struct wh_stored_subqueue *stored,
			bool loading)
{
	queue->stored->subqueues_loading += loading - stored->loading;
	stored->loading = loading;
}

static void ask(struct wh_shard *shard, struct wh_shard_queue *queue,
		struct wh_stored_subqueue *stored, bool once_synced)
{
	struct wh_msg_load request = { queue->id, stored->drafts.subqueue_key, stored->away_from,
				       WH_MIN(shard->journal.block_bytes,
					      wh_queue_allowance(shard, queue)) };

	if (stored->sweep.is_loading) {
		request.first_number = stored->sweep.from;
		request.bytes = shard->journal.block_bytes / SWEEP_DIVISOR;
	}
	set_loading(queue, stored, true);
	if (once_synced)
		wh_journal_send(&shard->journal, shard->ipc->control, WH_MSG_LOAD,
				wh_bytes_of(&request, sizeof(request)), stored->was_shed);
	else
		WH_SEND(shard->ipc, shard->ipc->control, WH_MSG_LOAD, request);
	stored->was_shed = false;
}

static void retry_by(struct wh_shard *shard, struct wh_shard_queue *queue, uint64_t deadline_us)
{
	struct wh_timer *timer = &queue->stored->retry;

	deadline_us = WH_MAX(deadline_us, shard->now_us + HELD_BACK_US);
	if (deadline_us < (wh_timer_running(timer) ? timer->deadline_us : WH_NEVER))
		wh_timer_set(shard->wheel, timer, deadline_us);
}

static void load(struct wh_shard *shard, struct wh_shard_queue *queue,
		 struct wh_stored_subqueue *stored)
{
	if (shard->halted)
		return;
	if (!wh_shard_may_load(shard) || shard->now_us < stored->retry_us ||
	    is_hoarded(shard, queue, stored)) {
		retry_by(shard, queue, stored->retry_us);
		return;
	}
	if (stored->tail_from == 0 &&
	    weight_of(stored->away) < wh_queue_allowance(shard, queue) / 2)
		stored->tail_from = stored->next_number;
	ask(shard, queue, stored, stored->was_shed);
}

/* What is read only to die would then stay in memory. */
static bool lacks_room_for_letters(const struct wh_shard_queue *queue)
{
	return wh_queue_args(queue)->dead_letters && wh_shard_is_starved(queue->shard);
}

static void sweep_if_due(struct wh_shard *shard, struct wh_shard_queue *queue,
			 struct wh_stored_subqueue *stored)
{
	uint64_t due_us = wh_sweep_due_us(&stored->sweep);

	if (due_us == WH_NEVER || shard->halted)
		return;
	if (due_us > shard->now_us || !wh_shard_may_load(shard) || lacks_room_for_letters(queue)) {
		retry_by(shard, queue, due_us);
		return;
	}
	wh_sweep_advance(shard, stored);
	ask(shard, queue, stored, stored->was_shed);
}

/* Whether the message that is first, and away, may have to be dropped. */
static bool front_is_due(struct wh_shard *shard, struct wh_shard_queue *queue,
			 const struct wh_stored_subqueue *stored)
{
	bool is_due = wh_queue_overflows(queue) ||
		      (queue->expires && stored->away_deadline_us < shard->now_us);

	if (is_due && !lacks_room_for_letters(queue))
		return true;
	if (is_due)
		retry_by(shard, queue, wh_shard_retry_us(shard));
	else if (queue->expires)
		retry_by(shard, queue, stored->away_deadline_us);
	return false;
}

/* Whether nothing in memory has to go before the first message that is away. */
static bool may_lead(const struct wh_shard_queue *queue, const struct wh_backlog *subqueue)
{
	return subqueue->ready == 0 ||
	       (subqueue->first == NULL && queue->expires && !wh_queue_overflows(queue));
}

void wh_queue_page_in(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	if (queue->stored == NULL || queue->stored->subqueues_away == 0)
		return;

	bool has_takers = wh_queue_has_takers(queue), alternates = wh_queue_alternates(queue);
	size_t ahead_max = WH_MIN(BLOCKS_AHEAD * shard->journal.block_bytes,
				  wh_queue_allowance(shard, queue) / 2);
	size_t ahead = 0;

	for (uint16_t priority = queue->subqueue_count; priority-- > 0;) {
		const struct wh_backlog *subqueue = &queue->subqueues[priority];
		struct wh_stored_subqueue *stored = &queue->stored->subqueues[priority];

		ahead = subqueue->fresh_bytes + (alternates ? 0 : ahead);
		if (stored->away_from == 0)
			continue;
		/* With none away, what is left to load is from before a restart, and void. */
		if (!stored->loading &&
		    ((has_takers && ahead <= ahead_max) ||
		     (may_lead(queue, subqueue) && front_is_due(shard, queue, stored)) ||
		     stored->away.count == 0))
			load(shard, queue, stored);
		if (!stored->loading)
			sweep_if_due(shard, queue, stored);
		has_takers &= stored->away.count == 0 || alternates;
	}
}

uint64_t wh_stored_deadline(const struct wh_shard *shard, const struct wh_stored_message *message)
{
	if (message->deadline_unix_us == UINT64_MAX)
		return WH_NEVER;

	/* One that has passed keeps its value, since a holder sends messages on in that order. */
	int64_t deadline_us = (int64_t)(message->deadline_unix_us - shard->epoch_us);

	return (uint64_t)WH_MAX(deadline_us, 0);
}

static void take_message(struct wh_shard *shard, struct wh_backlog *subqueue,
			 struct wh_stored_subqueue *stored, struct wh_load *load,
			 const struct wh_stored_message *message)
{
	struct wh_tally tally = { 1, message->body.size };
	struct wh_message *copy = wh_load_place(
		load, shard->ipc, message, subqueue,
		(struct wh_trailer){ wh_stored_deadline(shard, message), message->number,
				     wh_births_find(&stored->births, message->number),
				     message->persistent });

	copy->redelivered = message->number < stored->delivered_end;
	wh_tally_subtract(&stored->away, tally);
	if (message->persistent)
		wh_tally_subtract(&stored->away_persistent, tally);
}

static bool has_enough(const struct wh_shard *shard, const struct wh_shard_queue *queue,
		       const struct wh_backlog *subqueue, const struct wh_stored_message *next)
{
	size_t bytes = subqueue->fresh_bytes;

	if (wh_queue_overflows(queue) || wh_stored_deadline(shard, next) < shard->now_us)
		return false;
	if (!wh_queue_has_takers(queue))
		return bytes + wh_stored_message_bytes(next) > shard->paging.idle_bytes;
	return bytes > wh_shard_read_ahead(shard);
}

static uint64_t away_end(const struct wh_stored_subqueue *stored)
{
	return stored->tail_from != 0 ? stored->tail_from : stored->next_number;
}

/* See wh_subqueue_rejoin. Even one that stays away is counted, or it would be loaded again at once.
 */
static void count_if_untallied(struct wh_shard *shard, struct wh_shard_queue *queue,
			       struct wh_stored_subqueue *stored,
			       const struct wh_stored_message *message)
{
	if (stored->away.count > 0)
		return;
	stored->away = (struct wh_tally){ 1, message->body.size };
	wh_queue_count_ready(shard, queue, 1, message->body.size);
}

/* Returns whether it got to the end of the load. */
static bool take_messages(struct wh_shard *shard, struct wh_shard_queue *queue,
			  struct wh_load *load)
{
	struct wh_backlog *subqueue = &queue->subqueues[(uint8_t)load->request.subqueue_key];
	struct wh_stored_subqueue *stored = &queue->stored->subqueues[subqueue->priority];
	struct wh_load_cursor cursor = { load, away_end(stored) };
	struct wh_stored_message message;

	while (wh_load_next(&cursor, &message)) {
		if (message.number < stored->away_from)
			continue;
		if (!message.persistent && message.number < stored->restored_end) {
			wh_journal_drop(&shard->journal, &stored->drafts,
					(struct wh_number_run){ message.number, 1 },
					(struct wh_tally){ 0 });
		} else {
			count_if_untallied(shard, queue, stored, &message);
			if (has_enough(shard, queue, subqueue, &message)) {
				stored->away_deadline_us = wh_stored_deadline(shard, &message);
				return false;
			}
			take_message(shard, subqueue, stored, load, &message);
		}
		stored->away_from = message.number + 1;
		stored->away_deadline_us = 0;
	}
	return load->damaged == NULL;
}

static void take_load(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_load *load)
{
	uint8_t priority = (uint8_t)load->request.subqueue_key;
	struct wh_stored_subqueue *stored = &queue->stored->subqueues[priority];
	bool is_sweep = stored->sweep.is_loading;

	set_loading(queue, stored, false);
	stored->sweep.is_loading = false;
	if (stored->away_from == 0 || (is_sweep && stored->sweep.from == 0))
		return;
	if (is_sweep && load->end <= stored->sweep.from && stored->sweep.from < stored->sweep.end) {
		stored->sweep.is_loading = true;
		ask(shard, queue, stored, true);
		return;
	}
	if (is_sweep) {
		wh_sweep_take_load(shard, queue, load);
		return;
	}
	if (load->put_off) {
		stored->retry_us = shard->now_us + HELD_BACK_US;
		return;
	}
	if (load->end <= stored->away_from) {
		/* They have not reached the disk yet. */
		ask(shard, queue, stored, true);
		return;
	}
	if (!load->failed && take_messages(shard, queue, load))
		stored->away_from = WH_MIN(load->end, away_end(stored));
	if (load->failed || load->damaged != NULL)
		stored->retry_us = shard->now_us + FAILED_LOAD_US;
	if (stored->away_from == away_end(stored))
		wh_subqueue_rejoin(queue, priority);
}

static void hand_over(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_load *load)
{
	wh_queue_charge_heap(queue);
	if (load->request.purpose == WH_LOAD_FOR_TIMETABLE) {
		wh_timetable_take_load(shard, queue, load);
		return;
	}
	if (load->request.purpose == WH_LOAD_FOR_DEFERRED) {
		wh_deferred_take_load(shard, queue, load);
	} else {
		take_load(shard, queue, load);
		wh_queue_watch_front(shard, queue);
		wh_queue_answer_gets(shard, queue);
		wh_queue_stir(shard, queue);
		wh_queue_page_in(shard, queue);
	}
	if (load->failed || load->damaged != NULL)
		queue->stored->fails_until_us = shard->now_us + 2 * FAILED_LOAD_US;
}

void wh_shard_on_loaded(struct wh_shard *shard, const struct wh_msg_loaded *msg)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, msg->load->request.queue);
	uint64_t subqueue_key = msg->load->request.subqueue_key;

	if (queue != NULL)
		hand_over(shard,
			  wh_subqueue_is_spool(subqueue_key) && !wh_subqueue_is_swap(subqueue_key)
				  ? queue->spool
				  : queue,
			  msg->load);
	WH_SEND(shard->ipc, shard->ipc->control, WH_MSG_LOAD_DONE, *msg);
}
