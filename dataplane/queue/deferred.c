/* Dead messages whose dead letters have no room yet. They are set aside so that the live ones
 * behind them can be delivered, and this must itself take next to no memory and no disk. So
 * neighbours share one record, and a message that is in the log stays only there until it is read
 * again. */
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/loaded.h"
#include "dataplane/queue/stored.h"

#define FAILED_US WH_SECOND_US
#define PUT_OFF_US (20 * WH_MILLISECOND_US)
#define LOAD_DIVISOR 4 /* of a block, which is read at a time */

static struct wh_deferred_run *run_at(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_deferred_run, link);
}

static bool continues(const struct wh_deferred_run *run, const struct wh_deferred_run *next)
{
	if (run->reason != next->reason || run->priority != next->priority ||
	    run->places.chunk != next->places.chunk)
		return false;
	return run->places.chunk != NULL
		       ? run->places.offset + run->places.bytes == next->places.offset
		       : run->first_number + run->all.count == next->first_number;
}

static void append(struct wh_shard *shard, struct wh_deferred *deferred,
		   const struct wh_deferred_run *next)
{
	struct wh_deferred_run *last = run_at(deferred->runs.prev);

	wh_tally_add(&deferred->all, next->all);
	if (!wh_list_empty(&deferred->runs) && continues(last, next)) {
		last->places.bytes += next->places.bytes;
		wh_tally_add(&last->all, next->all);
		wh_tally_add(&last->persistent, next->persistent);
		return;
	}
	last = wh_heap_alloc(shard->heap, sizeof(*last));
	*last = *next;
	wh_list_append(&deferred->runs, &last->link);
}

static void start_deferring(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_deferred *deferred = wh_heap_alloc(shard->heap, sizeof(*deferred));

	*deferred = (struct wh_deferred){ .runs = { &deferred->runs, &deferred->runs } };
	queue->deferred = deferred;
	wh_queue_review(queue);
	wh_list_join(&shard->stirred, &queue->stirred_link); /* for its timer */
}

void wh_queue_defer(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		    enum wh_death reason)
{
	const struct wh_message *message = wh_place_message(place);
	struct wh_deferred_run run = { .all = { 1, message->body_bytes },
				       .reason = reason,
				       .priority = place.chunk->priority };

	if (queue->deferred == NULL)
		start_deferring(shard, queue);
	if (queue->retries != NULL)
		wh_retries_forget(shard, queue, place);
	if (message->persistent)
		run.persistent = run.all;
	if (message->has_number) {
		run.first_number = wh_message_number(message);
		wh_place_discard(place, shard->ipc);
	} else {
		run.places = place;
	}
	append(shard, queue->deferred, &run);
}

/* NULL if none is left. */
static struct wh_deferred_run *first_run(const struct wh_deferred *deferred)
{
	return wh_list_empty(&deferred->runs) ? NULL : run_at(deferred->runs.next);
}

static void remove_first(struct wh_shard *shard, struct wh_deferred *deferred, struct wh_tally gone)
{
	struct wh_deferred_run *run = first_run(deferred);

	wh_tally_subtract(&deferred->all, gone);
	wh_tally_subtract(&run->all, gone);
	run->first_number += gone.count;
	if (run->all.count == 0)
		wh_heap_free(shard->heap, run_at(wh_list_pop(&deferred->runs)));
}

/* For a first run that is in memory. */
static void discard_first(struct wh_shard *shard, struct wh_deferred *deferred)
{
	struct wh_place *places = &first_run(deferred)->places;
	struct wh_place place = wh_place_at(places->chunk, places->offset);

	places->offset += place.bytes;
	places->bytes -= place.bytes;
	remove_first(shard, deferred, (struct wh_tally){ 1, wh_place_message(place)->body_bytes });
	wh_place_discard(place, shard->ipc);
}

/* It asks once all is synced, since the messages may not have reached the disk yet. */
static void load(struct wh_shard *shard, struct wh_shard_queue *queue,
		 const struct wh_deferred_run *run)
{
	struct wh_msg_load request = { queue->id, wh_subqueue_key(queue->key, run->priority),
				       run->first_number, shard->journal.block_bytes / LOAD_DIVISOR,
				       WH_LOAD_FOR_DEFERRED };

	queue->deferred->is_loading = true;
	wh_journal_send(&shard->journal, shard->ipc->control, WH_MSG_LOAD,
			wh_bytes_of(&request, sizeof(request)), false);
}

uint64_t wh_deferred_resume(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_deferred *deferred = queue->deferred;
	const struct wh_deferred_run *run;
	uint64_t shards;

	while (!deferred->is_loading && (run = first_run(deferred)) != NULL) {
		bool is_logged = run->places.chunk == NULL;

		if (shard->now_us < deferred->rests_until_us ||
		    !wh_queue_may_expire(shard, queue) ||
		    (!is_logged &&
		     !wh_queue_admits_letter(shard, queue,
					     wh_message_weight(wh_place_message(run->places)))))
			return WH_MAX(wh_shard_retry_us(shard), deferred->rests_until_us);
		if (is_logged)
			load(shard, queue, run);
		else if (wh_dead_letter(shard, queue, wh_place_message(run->places), run->reason,
					&shards))
			discard_first(shard, deferred);
		else
			deferred->rests_until_us = shard->now_us + FAILED_US;
	}
	if (deferred->is_loading)
		return WH_NEVER;
	wh_heap_free(shard->heap, deferred);
	queue->deferred = NULL;
	wh_queue_review(queue);
	return WH_NEVER;
}

void wh_deferred_take_load(struct wh_shard *shard, struct wh_shard_queue *queue,
			   struct wh_load *load)
{
	struct wh_deferred *deferred = queue->deferred;
	uint8_t priority = (uint8_t)load->request.subqueue_key;
	struct wh_load_cursor cursor = { load, UINT64_MAX };
	uint64_t count = deferred->all.count;
	struct wh_stored_message message;
	struct wh_deferred_run *run;

	while (!load->failed && (run = first_run(deferred)) != NULL && run->places.chunk == NULL &&
	       run->priority == priority && wh_load_next(&cursor, &message)) {
		struct wh_tally tally = { 1, message.body.size };

		if (message.number < run->first_number)
			continue;
		if (message.number > run->first_number ||
		    !wh_subqueue_bury_logged(shard, queue, load, &message, run->reason))
			break;
		if (message.persistent)
			wh_tally_subtract(&run->persistent, tally);
		remove_first(shard, deferred, tally);
	}
	if (deferred->all.count == count)
		deferred->rests_until_us =
			shard->now_us +
			(load->failed || load->damaged != NULL ? FAILED_US : PUT_OFF_US);
	deferred->is_loading = false;
	wh_list_join(&shard->stirred, &queue->stirred_link);
}

void wh_deferred_destroy(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	const struct wh_deferred_run *run;

	while ((run = first_run(queue->deferred)) != NULL) {
		if (run->places.chunk != NULL) {
			discard_first(shard, queue->deferred);
			continue;
		}

		struct wh_stored_subqueue *stored = &queue->stored->subqueues[run->priority];

		wh_tally_subtract(&stored->live, run->all);
		wh_tally_subtract(&stored->live_persistent, run->persistent);
		wh_journal_drop(&shard->journal, &stored->drafts,
				(struct wh_number_run){ run->first_number, run->all.count },
				run->persistent);
		remove_first(shard, queue->deferred, run->all);
	}
	wh_heap_free(shard->heap, queue->deferred);
	queue->deferred = NULL;
}
