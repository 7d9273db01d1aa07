#include "dataplane/queue/timetable.h"

#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/loaded.h"
#include "dataplane/queue/retry.h"
#include "dataplane/queue/stored.h"

/* A stretch is read so long before its time, and gives up at least what is due by then. Once the
 * share of memory for what waits is used up, it gives up less. */
#define AHEAD_US (5 * WH_SECOND_US)
#define SHORT_AHEAD_US (100 * WH_MILLISECOND_US)

#define STRETCH_DIVISOR 4 /* of a block */
#define PUT_OFF_US (20 * WH_MILLISECOND_US)
#define FAILED_US WH_SECOND_US
#define FAILURES_MAX 5 /* in a row, for which later messages wait */

static uint64_t unix_us(const struct wh_shard *shard, uint64_t core_us)
{
	return core_us + shard->epoch_us;
}

static bool is_empty(struct wh_stretch stretch)
{
	return stretch.first == stretch.end;
}

static bool is_over_share(const struct wh_shard *shard)
{
	return shard->waiting_bytes >= shard->paging.waiting_bytes;
}

static size_t stretch_bytes(const struct wh_shard *shard)
{
	return shard->journal.block_bytes / STRETCH_DIVISOR;
}

struct wh_timetable *wh_queue_timetable(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	if (queue->timetable == NULL) {
		queue->timetable = wh_heap_alloc(shard->heap, sizeof(*queue->timetable));
		*queue->timetable = (struct wh_timetable){ .swap.subqueue_key =
								   wh_swap_subqueue_key(queue->key),
							   .next_swap_number = 1 };
	}
	return queue->timetable;
}

static void file(struct wh_shard *shard, struct wh_timetable *table, struct wh_stretch stretch)
{
	if (!is_empty(stretch))
		wh_agenda_insert(
			&table->stretches, shard->heap,
			(struct wh_agenda_entry){ stretch.earliest_us, stretch.first,
						  .words = { stretch.end, stretch.latest_us } });
}

static void close_open(struct wh_shard *shard, struct wh_timetable *table)
{
	file(shard, table, table->open);
	table->open = (struct wh_stretch){ 0 };
	table->open_bytes = table->kept_us = 0;
}

/* Half of the share is left for what is due soon. While a stretch is open it takes all that it may,
 * or else each message that left memory would let one in, and end the stretch. */
bool wh_timetable_keeps(struct wh_shard *shard, struct wh_shard_queue *queue, uint64_t due_us)
{
	struct wh_timetable *table = queue->timetable;
	bool is_soon = due_us < shard->now_us + AHEAD_US;

	if (shard->waiting_bytes >= shard->paging.waiting_bytes / (is_soon ? 1 : 2))
		return false;
	if (table == NULL || is_empty(table->open))
		return true;
	if (!is_soon || unix_us(shard, due_us) >= table->open.earliest_us)
		return false;
	table->kept_us = WH_MAX(table->kept_us, unix_us(shard, due_us));
	return true;
}

static void include(struct wh_stretch *stretch, uint64_t number, uint64_t due_us)
{
	if (is_empty(*stretch))
		*stretch = (struct wh_stretch){ number, .earliest_us = due_us };
	stretch->end = number + 1;
	stretch->earliest_us = WH_MIN(stretch->earliest_us, due_us);
	stretch->latest_us = WH_MAX(stretch->latest_us, due_us);
}

void wh_timetable_add(struct wh_shard *shard, struct wh_shard_queue *queue, uint64_t number,
		      uint64_t due_us, const struct wh_message *message)
{
	struct wh_timetable *table = wh_queue_timetable(shard, queue);

	if (unix_us(shard, due_us) <= table->kept_us || table->open_bytes >= stretch_bytes(shard))
		close_open(shard, table);
	include(&table->open, number, unix_us(shard, due_us));
	table->latest_us =
		WH_MAX(table->away.count > 0 ? table->latest_us : 0, table->open.latest_us);
	table->open_bytes += wh_message_weight(message);
	wh_tally_add(&table->away, (struct wh_tally){ 1, message->body_bytes });
	wh_list_join(&shard->stirred, &queue->stirred_link); /* for its timer */
}

/* Nothing is known of their times, so they are one stretch that is overdue. Each load splits it. */
void wh_timetable_restore(struct wh_shard *shard, struct wh_shard_queue *holder,
			  const struct wh_msg_restore *msg)
{
	struct wh_timetable *table = wh_queue_timetable(shard, holder);

	table->away = (struct wh_tally){ msg->count, msg->body_bytes };
	file(shard, table, (struct wh_stretch){ msg->first_number, msg->next_number });
	wh_list_join(&shard->stirred, &holder->stirred_link);
}

/* Of those that are not being read. */
static uint64_t earliest_us(const struct wh_timetable *table)
{
	uint64_t filed_us = wh_agenda_least_key(&table->stretches);

	return is_empty(table->open) ? filed_us : WH_MIN(filed_us, table->open.earliest_us);
}

static size_t weight_of(const struct wh_timetable *table, uint64_t count)
{
	return count *
	       (table->away.body_bytes / WH_MAX(table->away.count, 1) + WH_WAITING_OVERHEAD_BYTES);
}

/* Whether what the queue has in memory must go before it reads more. Messages that are not due soon
 * cannot make that so, as they get only half of the share. */
static bool is_crowded(const struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	const struct wh_agenda *delayed = queue->retries != NULL ? &queue->retries->delayed : NULL;

	if (delayed == NULL || !is_over_share(shard) ||
	    wh_agenda_least_key(delayed) > shard->now_us)
		return false;
	return shard->memory_level != WH_MEMORY_OK ||
	       delayed->count * WH_WAITING_OVERHEAD_BYTES + queue->retries->delayed_bytes >
		       shard->paging.waiting_bytes / 2 + shard->journal.block_bytes;
}

/* The order gives way where to keep it would take more memory, or wait for a disk that fails. */
bool wh_timetable_has_earlier(const struct wh_shard *shard, const struct wh_shard_queue *queue,
			      uint64_t due_us)
{
	const struct wh_timetable *table = queue->timetable;

	if (table == NULL || table->failures > FAILURES_MAX)
		return false;
	if (!is_empty(table->reading) && table->reading.earliest_us <= unix_us(shard, due_us))
		return true;
	return earliest_us(table) <= unix_us(shard, due_us) && !is_crowded(shard, queue);
}

uint64_t wh_timetable_overdue(const struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	const struct wh_timetable *table = queue->timetable;
	uint64_t now_us = unix_us(shard, shard->now_us);

	if (table == NULL || table->away.count == 0 || wh_queue_holds_delayed(queue))
		return 0;
	if (table->latest_us <= now_us)
		return table->away.count;
	return earliest_us(table) <= now_us || wh_timetable_is_reading_due(shard, queue);
}

bool wh_timetable_is_reading_due(const struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	return queue->timetable != NULL && !is_empty(queue->timetable->reading) &&
	       queue->timetable->reading.earliest_us <= unix_us(shard, shard->now_us);
}

/* Retries that are due are ready, and stay in memory until a consumer takes them. */
static bool has_enough_ready(const struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	uint64_t count = 0;

	for (uint16_t priority = 0; priority < queue->subqueue_count; priority++)
		count += queue->subqueues[priority].returned.count;
	if (!wh_queue_has_takers(queue))
		return weight_of(queue->timetable, count) >= shard->paging.idle_bytes;
	return weight_of(queue->timetable, count) > wh_shard_read_ahead(shard);
}

/* Beyond the share, a queue reads only what it cannot go on without. */
static bool has_room(const struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	const struct wh_timetable *table = queue->timetable;
	uint64_t next_us =
		queue->retries != NULL ? wh_agenda_least_key(&queue->retries->delayed) : WH_NEVER;

	if (!wh_queue_holds_delayed(queue) && has_enough_ready(shard, queue))
		return false;
	return !is_over_share(shard) ||
	       ((next_us == WH_NEVER || unix_us(shard, next_us) >= earliest_us(table)) &&
		!is_crowded(shard, queue) &&
		weight_of(table, wh_queue_forwarding(queue).count) < shard->journal.block_bytes);
}

static struct wh_drafts *drafts_of(struct wh_shard_queue *queue)
{
	return wh_queue_holds_delayed(queue) ? &queue->stored->subqueues->drafts
					     : &queue->timetable->swap;
}

static void ask(struct wh_shard *shard, struct wh_shard_queue *queue, bool once_synced)
{
	struct wh_msg_load request = { queue->id, drafts_of(queue)->subqueue_key,
				       queue->timetable->reading.first, stretch_bytes(shard),
				       WH_LOAD_FOR_TIMETABLE };

	queue->timetable->is_loading = true;
	if (once_synced)
		wh_journal_send(&shard->journal, shard->ipc->control, WH_MSG_LOAD,
				wh_bytes_of(&request, sizeof(request)), false);
	else
		WH_SEND(shard->ipc, shard->ipc->control, WH_MSG_LOAD, request);
}

uint64_t wh_timetable_read(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_timetable *table = queue->timetable;
	uint64_t due_us = earliest_us(table), soon_us = unix_us(shard, shard->now_us) + AHEAD_US;

	if (table->is_loading || due_us == UINT64_MAX || shard->halted)
		return WH_NEVER;
	if (due_us > soon_us)
		return shard->now_us + (due_us - soon_us);
	if (shard->now_us < table->rests_until_us)
		return table->rests_until_us;
	if (!wh_shard_may_load(shard) || !has_room(shard, queue))
		return shard->now_us + SHORT_AHEAD_US;
	if (due_us < wh_agenda_least_key(&table->stretches))
		close_open(shard, table);

	struct wh_agenda_entry next = wh_agenda_pop(&table->stretches, shard->heap);

	table->reading =
		(struct wh_stretch){ next.position, next.words[0], next.key, next.words[1] };
	ask(shard, queue, false);
	return WH_NEVER;
}

/* The time before which the messages of the stretch that was read are taken. With memory to spare,
 * it gives up its part of what fits, and so has to be read less often. */
static uint64_t horizon_us(const struct wh_shard *shard, const struct wh_timetable *table)
{
	uint64_t now_us = unix_us(shard, shard->now_us), latest_us = table->reading.latest_us;
	uint64_t soon_us = WH_MAX(now_us + AHEAD_US, table->reading.earliest_us + 1);
	size_t spare_bytes = shard->paging.waiting_bytes / 2,
	       away_bytes = weight_of(table, table->away.count);

	if (is_over_share(shard))
		return WH_MAX(now_us, table->reading.earliest_us) + SHORT_AHEAD_US;
	if (shard->waiting_bytes + away_bytes <= spare_bytes)
		return UINT64_MAX;
	if (shard->waiting_bytes >= spare_bytes || latest_us <= soon_us)
		return soon_us;
	return soon_us + (uint64_t)((unsigned __int128)(latest_us - soon_us) * spare_bytes /
				    (away_bytes + spare_bytes));
}

static void take(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_load *load,
		 const struct wh_stored_message *message)
{
	uint64_t due_us = wh_stored_deadline(shard, message);

	wh_tally_subtract(&queue->timetable->away, (struct wh_tally){ 1, message->body.size });
	if (!wh_queue_holds_delayed(queue)) {
		wh_queue_hold_until(shard, queue, wh_swap_in(shard, queue, load, message), due_us);
		return;
	}
	wh_load_place(load, shard->ipc, message, queue->subqueues,
		      (struct wh_trailer){
			      due_us, message->number,
			      wh_births_find(&queue->stored->subqueues->births, message->number),
			      message->persistent });
	wh_queue_count_ready(shard, queue, 1, message->body.size);
	wh_holder_hold_all(shard, queue);
}

/* In format 1, a holder's transient messages can share a record with persistent ones. */
static bool is_from_old_life(const struct wh_shard_queue *queue,
			     const struct wh_stored_message *message)
{
	return wh_queue_holds_delayed(queue) && !message->persistent &&
	       message->number < queue->stored->subqueues->restored_end;
}

/* Files what stays of the messages that were read. Returns the number up to which that was. */
static uint64_t sift(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_load *load)
{
	struct wh_timetable *table = queue->timetable;
	struct wh_load_cursor cursor = { load, table->reading.end };
	uint64_t before_us = horizon_us(shard, table), reached = table->reading.first;
	struct wh_stored_message message;
	struct wh_stretch rest = { 0 };

	while (wh_load_next(&cursor, &message)) {
		if (message.number < reached)
			continue;
		reached = message.number + 1;
		if (is_from_old_life(queue, &message))
			wh_journal_drop(&shard->journal, drafts_of(queue),
					(struct wh_number_run){ message.number, 1 },
					(struct wh_tally){ 0 });
		else if (message.deadline_unix_us >= before_us)
			include(&rest, message.number, message.deadline_unix_us);
		else if (message.deadline_unix_us >= table->reading.earliest_us)
			take(shard, queue, load, &message);
	}
	file(shard, table, rest);
	return load->damaged != NULL ? reached : WH_MIN(load->end, table->reading.end);
}

void wh_timetable_take_load(struct wh_shard *shard, struct wh_shard_queue *queue,
			    struct wh_load *load)
{
	struct wh_timetable *table = queue->timetable;

	table->is_loading = false;
	wh_list_join(&shard->stirred, &queue->stirred_link);
	if (is_empty(table->reading))
		return;
	if (load->end <= table->reading.first) {
		/* They have not reached the disk yet. */
		ask(shard, queue, true);
		return;
	}
	if (!load->failed && !load->put_off)
		table->reading.first = sift(shard, queue, load);
	table->failures = load->failed || load->damaged != NULL ? table->failures + 1 : 0;
	if (load->failed || load->put_off || load->damaged != NULL)
		table->rests_until_us = shard->now_us + (load->put_off ? PUT_OFF_US : FAILED_US);
	file(shard, table, table->reading);
	table->reading = (struct wh_stretch){ 0 };

	/* It is 0 already, unless a salvage has left the lane's tally wrong. */
	if (earliest_us(table) == UINT64_MAX)
		table->away = (struct wh_tally){ 0 };
}

void wh_timetable_purge(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_timetable *table = queue->timetable;

	if (table->next_swap_number > 1 && table->away.count > 0)
		wh_journal_drop(&shard->journal, &table->swap,
				(struct wh_number_run){ 1, table->next_swap_number - 1 },
				(struct wh_tally){ 0 });
	close_open(shard, table);
	wh_agenda_keep(&table->stretches, shard->heap, 0);
	table->reading = (struct wh_stretch){ 0 };
	table->away = (struct wh_tally){ 0 };
}

void wh_timetable_destroy(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	if (queue->timetable->next_swap_number > 1)
		wh_journal_discard(&shard->journal, &queue->timetable->swap);
	wh_heap_free(shard->heap, queue->timetable);
	queue->timetable = NULL;
}
