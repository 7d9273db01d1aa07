/* Messages that wait for a time: for a retry, or in the holder of a delayed-message exchange, whose
 * messages carry that time as their deadline. */
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/retry.h"

void wh_queue_hold_until(struct wh_shard *shard, struct wh_shard_queue *queue,
			 struct wh_place place, uint64_t due_us)
{
	struct wh_retries *retries = wh_queue_retries(shard, queue);

	wh_place_move_out(&place, shard->heap);
	wh_agenda_insert(&retries->delayed, shard->heap,
			 (struct wh_agenda_entry){ due_us, wh_waiting_rank(place), { place } });
	retries->delayed_bytes += wh_place_message(place)->body_bytes;
	wh_shard_count_waiting(shard, wh_waiting_bytes(wh_place_message(place)));
}

static void uncount(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place)
{
	queue->retries->delayed_bytes -= wh_place_message(place)->body_bytes;
	wh_shard_count_waiting(shard, -wh_waiting_bytes(wh_place_message(place)));
}

static struct wh_place take_first(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_place place = wh_agenda_pop(&queue->retries->delayed, shard->heap).place;

	uncount(shard, queue, place);
	return place;
}

void wh_queue_delay(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		    uint64_t due_us)
{
	uint64_t deadline_us = wh_message_deadline(wh_place_message(place));

	/* One that expires first is woken for that. */
	due_us = deadline_us < due_us ? deadline_us + 1 : due_us;
	if (queue->key == 0 || wh_timetable_keeps(shard, queue, due_us) ||
	    !wh_swap_out(shard, queue, place, due_us))
		wh_queue_hold_until(shard, queue, place, due_us);
	wh_list_join(&shard->stirred, &queue->stirred_link); /* for its timer */
}

bool wh_queue_delay_front(struct wh_shard *shard, struct wh_shard_queue *queue,
			  struct wh_backlog *subqueue)
{
	const struct wh_attempts *attempts =
		subqueue->ready > 0 ? wh_attempts_of(queue, wh_backlog_front(subqueue)) : NULL;

	if (attempts == NULL || attempts->due_us <= shard->now_us)
		return false;
	wh_queue_delay(shard, queue, wh_queue_take(shard, queue, subqueue), attempts->due_us);
	return true;
}

void wh_holder_hold_all(struct wh_shard *shard, struct wh_shard_queue *holder)
{
	while (holder->subqueues->ready > 0) {
		struct wh_place place = wh_queue_take(shard, holder, holder->subqueues);

		wh_queue_hold_until(shard, holder, place,
				    wh_message_deadline(wh_place_message(place)));
	}
	wh_list_join(&shard->stirred, &holder->stirred_link); /* for its timer */
}

static uint64_t next_due_us(const struct wh_shard_queue *holder)
{
	return holder->retries != NULL ? wh_agenda_least_key(&holder->retries->delayed) : WH_NEVER;
}

static bool has_one_due(const struct wh_shard *shard, const struct wh_shard_queue *holder)
{
	return next_due_us(holder) <= shard->now_us &&
	       !wh_timetable_has_earlier(shard, holder, next_due_us(holder));
}

uint64_t wh_holder_forward(struct wh_shard *shard, struct wh_shard_queue *holder)
{
	wh_forward_resume(shard, holder, false);
	while (has_one_due(shard, holder) && wh_forward_has_room(shard, holder))
		wh_forward(shard, holder, take_first(shard, holder));
	if (wh_forward_flush(shard, holder))
		return WH_NEVER;
	return wh_queue_has_copies_due(holder) || next_due_us(holder) <= shard->now_us
		       ? wh_forward_retry_us(shard)
		       : next_due_us(holder);
}

void wh_queue_end_delays(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_agenda *delayed = &queue->retries->delayed;

	if (wh_queue_holds_delayed(queue))
		return;
	for (; wh_agenda_least_key(delayed) <= shard->now_us && shard->steps_left > 0;
	     shard->steps_left--) {
		struct wh_place place = take_first(shard, queue);

		wh_queue_count_ready(shard, queue, 1, wh_place_message(place)->body_bytes);
		wh_backlog_put_back(&queue->subqueues[place.chunk->priority], shard->heap, place);
	}
}

void wh_queue_purge_delayed(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_agenda *delayed = &queue->retries->delayed;

	for (size_t at = 0; at < delayed->count; at++) {
		uncount(shard, queue, delayed->entries[at].place);
		wh_queue_discard(shard, queue, delayed->entries[at].place, 0);
	}
	wh_agenda_keep(delayed, shard->heap, 0);
}
