/* Tells the log that a queue is purged, without looking at each fresh message. */
#include "dataplane/shard/dead_letter.h"
#include "dataplane/shard/stored.h"

/* What is unacknowledged or deferred in one lane, and so outlasts the purge. */
struct held {
	struct wh_tally all, persistent;
};

/* The number of the first fresh message that has one, or 0. */
static uint64_t first_fresh_number(const struct wh_backlog *lane)
{
	uint32_t offset = lane->first_offset;

	for (const struct wh_chunk *chunk = lane->first; chunk != NULL;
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
		struct held *lane = &held[delivery->place.chunk->priority];

		if (message->has_number)
			wh_tally_add(&lane->all, (struct wh_tally){ 1, message->body_bytes });
		if (message->persistent)
			wh_tally_add(&lane->persistent,
				     (struct wh_tally){ 1, message->body_bytes });
	}
}

static void count_deferred(const struct wh_deferred *deferred, struct held *held)
{
	WH_LIST_FOR_EACH(link, &deferred->runs) {
		const struct wh_deferred_run *run =
			WH_CONTAINER_OF(link, struct wh_deferred_run, link);

		if (run->places.chunk != NULL)
			continue;
		wh_tally_add(&held[run->priority].all, run->all);
		wh_tally_add(&held[run->priority].persistent, run->persistent);
	}
}

static void purge_lane(struct wh_shard *shard, struct wh_shard_queue *queue,
		       struct wh_backlog *lane, struct held held)
{
	struct wh_stored_lane *stored = &queue->stored->lanes[lane->priority];

	while (lane->returned.count > 0)
		wh_queue_discard(shard, queue, wh_queue_take(shard, queue, lane), 0);

	uint64_t fresh = first_fresh_number(lane), first = fresh != 0 ? fresh : stored->away_from;

	wh_tally_subtract(&stored->live_persistent, held.persistent);
	if (first != 0)
		wh_journal_drop_range(&shard->journal, &stored->drafts,
				      (struct wh_number_run){ first, stored->next_number - first },
				      stored->live_persistent);
	stored->live = held.all;
	stored->live_persistent = held.persistent;
	if (stored->away_from == 0)
		return;
	wh_lane_drop_tail(shard, stored);
	wh_lane_rejoin(queue, lane->priority);
}

void wh_stored_purge(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct held *held = wh_heap_zalloc(shard->heap, queue->lane_count * sizeof(*held));

	WH_LIST_FOR_EACH(link, &queue->consumers)
		count_unacknowledged(WH_CONTAINER_OF(link, struct wh_shard_consumer, queue_link),
				     held);
	if (queue->deferred != NULL)
		count_deferred(queue->deferred, held);
	for (uint16_t priority = 0; priority < queue->lane_count; priority++)
		purge_lane(shard, queue, &queue->lanes[priority], held[priority]);
	wh_heap_free(shard->heap, held);
}
