/* Tells the log that a queue is purged, without looking at each fresh message. */
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/draft.h"
#include "dataplane/queue/stored.h"

/* What is unacknowledged or deferred in one lane, and so outlasts the purge. */
struct held {
	struct wh_tally all, persistent;
	struct wh_agenda runs; /* of their numbers, by the first; kept only if `lists_runs` */
	bool lists_runs;
};

static void note_run(struct wh_shard *shard, struct held *held, uint64_t first, uint64_t count)
{
	if (held->lists_runs)
		wh_agenda_insert(&held->runs, shard->heap,
				 (struct wh_agenda_entry){ first, .word = count });
}

/* The number of the first fresh message that has one, or 0. */
static uint64_t first_fresh_number(const struct wh_backlog *subqueue)
{
	uint32_t offset = subqueue->first_offset;

	for (const struct wh_chunk *chunk = subqueue->first; chunk != NULL;
	     chunk = chunk->next, offset = 0) {
		for (; chunk->has_numbers && offset < chunk->used;
		     offset += wh_message_at(&chunk->bytes[offset])->bytes) {
			if (wh_message_at(&chunk->bytes[offset])->has_number)
				return wh_message_number(wh_message_at(&chunk->bytes[offset]));
		}
	}
	return 0;
}

static void count_unacknowledged(const struct wh_shard_consumer *consumer, struct held *held)
{
	for (size_t at = consumer->deliveries.first; at < consumer->deliveries.end; at++) {
		const struct wh_delivery *delivery = wh_delivery_at(consumer, at);

		if (!delivery->entry.alive)
			continue;

		const struct wh_message *message = wh_place_message(delivery->place);
		struct held *subqueue = &held[delivery->place.chunk->priority];

		if (!message->has_number)
			continue;
		note_run(consumer->queue->shard, subqueue, wh_message_number(message), 1);
		wh_tally_add(&subqueue->all, (struct wh_tally){ 1, message->body_bytes });
		if (message->persistent)
			wh_tally_add(&subqueue->persistent,
				     (struct wh_tally){ 1, message->body_bytes });
	}
}

static void count_deferred(struct wh_shard *shard, const struct wh_deferred *deferred,
			   struct held *held)
{
	WH_LIST_FOR_EACH(link, &deferred->runs) {
		const struct wh_deferred_run *run =
			WH_CONTAINER_OF(link, struct wh_deferred_run, link);

		if (run->places.chunk != NULL)
			continue;
		note_run(shard, &held[run->priority], run->first_number, run->all.count);
		wh_tally_add(&held[run->priority].all, run->all);
		wh_tally_add(&held[run->priority].persistent, run->persistent);
	}
}

/* Drops all numbers below the last that is held, but for those. Returns the one after it. */
static uint64_t drop_between(struct wh_shard *shard, struct wh_stored_subqueue *stored,
			     struct wh_agenda *runs)
{
	uint64_t first = 1;

	while (runs->count > 0) {
		struct wh_agenda_entry run = wh_agenda_pop(runs, shard->heap);

		if (run.key > first)
			wh_journal_drop_range(&shard->journal, &stored->drafts,
					      (struct wh_number_run){ first, run.key - first },
					      (struct wh_tally){ 0 });
		first = run.key + run.word;
	}
	return first;
}

static void purge_subqueue(struct wh_shard *shard, struct wh_shard_queue *queue,
			   struct wh_backlog *subqueue, struct held held)
{
	struct wh_stored_subqueue *stored = &queue->stored->subqueues[subqueue->priority];

	while (subqueue->returned.count > 0)
		wh_queue_discard(shard, queue, wh_queue_take(shard, queue, subqueue), 0);

	uint64_t fresh = first_fresh_number(subqueue),
		 first = fresh != 0 ? fresh : stored->away_from;

	/* The last range has the tally, so it has one number more than is in use, rather than none.
	 */
	uint64_t end = stored->next_number + held.lists_runs;

	if (held.lists_runs && stored->next_number > 1)
		first = drop_between(shard, stored, &held.runs);
	wh_tally_subtract(&stored->live_persistent, held.persistent);
	if (first != 0)
		wh_journal_drop_range(&shard->journal, &stored->drafts,
				      (struct wh_number_run){ first, end - first },
				      stored->live_persistent);
	if (first != 0 && held.lists_runs) {
		stored->next_number = end;
		wh_draft_close(stored->drafts.messages);
	}
	stored->live = held.all;
	stored->live_persistent = held.persistent;
	if (stored->away_from == 0)
		return;
	wh_subqueue_drop_tail(shard, stored);
	wh_subqueue_rejoin(queue, subqueue->priority);
}

void wh_stored_purge(struct wh_shard *shard, struct wh_shard_queue *queue, bool had_timetable)
{
	struct held *held = wh_heap_zalloc(shard->heap, queue->subqueue_count * sizeof(*held));

	for (uint16_t priority = 0; priority < queue->subqueue_count; priority++)
		held[priority].lists_runs = had_timetable;
	WH_LIST_FOR_EACH(link, &queue->consumers)
		count_unacknowledged(WH_CONTAINER_OF(link, struct wh_shard_consumer, queue_link),
				     held);
	if (queue->deferred != NULL)
		count_deferred(shard, queue->deferred, held);
	for (uint16_t priority = 0; priority < queue->subqueue_count; priority++)
		purge_subqueue(shard, queue, &queue->subqueues[priority], held[priority]);
	wh_heap_free(shard->heap, held);
}
