/* Logs the purge of a queue as ranges of acks, without looking at each undelivered message. */
#include "dataplane/queue/classic/dead_letter.h"

/* The logged messages that are unacknowledged or deferred, and so survive. Owner: the caller. */
struct survivors {
	struct wh_wal_totals totals;
	struct wh_min_heap ranges; /* the key is a first sequence number, the value a count */
	bool lists_ranges;
};

static void add_survivors(struct wh_heap *heap, struct survivors *survivors, uint64_t first,
			  struct wh_wal_totals totals)
{
	wh_wal_totals_add(&survivors->totals, totals);
	if (survivors->lists_ranges)
		wh_min_heap_push(&survivors->ranges, heap,
				 (struct wh_min_heap_entry){ first, .value = totals.all.count });
}

static void add_unacknowledged(struct wh_heap *heap, const struct wh_classic_consumer *consumer,
			       struct survivors *by_priority)
{
	for (size_t at = consumer->deliveries.first; at < consumer->deliveries.end; at++) {
		const struct wh_delivery *delivery = wh_delivery_at(consumer, at);

		if (!delivery->entry.alive || !delivery->ref.chunk->has_seqs)
			continue;

		const struct wh_message *message = wh_ref_message(delivery->ref);

		add_survivors(heap, &by_priority[delivery->ref.chunk->priority],
			      wh_message_seq(message),
			      wh_wal_totals_of(message->body_bytes, message->persistent));
	}
}

/* The sequence number of the first undelivered message that has one, or else `otherwise`. */
static uint64_t first_undelivered_seq(const struct wh_message_list *subqueue, uint64_t otherwise)
{
	uint32_t offset = subqueue->first_offset;

	for (const struct wh_chunk *chunk = subqueue->first; chunk != NULL;
	     chunk = chunk->next, offset = 0) {
		if (!chunk->has_seqs)
			continue;
		WH_CHUNK_FOR_EACH(message, chunk, offset) {
			if (message->has_seq)
				return wh_message_seq(message);
		}
	}
	return otherwise;
}

/* Acks all sequence numbers before and between the ranges. Returns the end of the last range. */
static uint64_t purge_between(struct wh_heap *heap, struct wh_wal_log *log,
			      struct wh_min_heap *ranges)
{
	uint64_t first = 1;

	while (ranges->count > 0) {
		struct wh_min_heap_entry range = wh_min_heap_pop(ranges, heap);

		if (range.key > first)
			wh_wal_log_purge(log, first, range.key - first,
					 (struct wh_wal_totals){ 0 });
		first = range.key + range.value;
	}
	return first;
}

static void purge_subqueue(struct wh_classic_queue *queue, struct wh_message_list *subqueue,
			   struct survivors survivors)
{
	struct wh_pager *pager = &queue->paging->pagers[subqueue->priority];
	struct wh_wal_log *log = &pager->log;

	while (subqueue->requeued.count > 0)
		wh_classic_discard(queue, wh_classic_take(queue, subqueue), 0);

	uint64_t first = first_undelivered_seq(subqueue, pager->disk_from);
	/* The last range carries the totals. It uses up one more number, so it is never empty. */
	uint64_t end = log->next_seq + survivors.lists_ranges;

	if (survivors.lists_ranges && log->next_seq > 1)
		first = purge_between(queue->base.shard->heap, log, &survivors.ranges);
	wh_wal_totals_subtract(&log->live, survivors.totals);
	if (first != 0)
		wh_wal_log_purge(log, first, end - first, log->live);
	if (first != 0 && survivors.lists_ranges) {
		log->next_seq = end;
		wh_wal_log_end_record(log);
	}
	log->live = survivors.totals;
	if (pager->disk_from == 0)
		return;
	wh_pager_drop_cache(queue, pager);
	wh_pager_rejoin(queue, subqueue->priority);
}

void wh_pager_purge_all(struct wh_classic_queue *queue, bool had_swapped)
{
	struct wh_heap *heap = queue->base.shard->heap;
	struct survivors *all = wh_heap_zalloc(heap, queue->subqueue_count * sizeof(*all));

	for (uint16_t priority = 0; priority < queue->subqueue_count; priority++)
		all[priority].lists_ranges = had_swapped;
	WH_LIST_FOR_EACH(link, &queue->base.consumers)
		add_unacknowledged(
			heap, WH_CONTAINER_OF(link, struct wh_classic_consumer, base.queue_link),
			all);
	if (queue->deferred != NULL) {
		WH_LIST_FOR_EACH(link, &queue->deferred->ranges) {
			const struct wh_deferred_range *range =
				WH_CONTAINER_OF(link, struct wh_deferred_range, link);

			if (range->refs.chunk == NULL)
				add_survivors(heap, &all[range->priority], range->first_seq,
					      range->totals);
		}
	}
	for (uint16_t priority = 0; priority < queue->subqueue_count; priority++)
		purge_subqueue(queue, &queue->subqueues[priority], all[priority]);
	wh_heap_free(heap, all);
}
