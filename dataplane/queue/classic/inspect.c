/* What the operator sees of a classic queue: stats and peeks. Neither changes any order or flag. */
#include "dataplane/queue/classic/browse.h"
#include "dataplane/queue/classic/groups.h"
#include "dataplane/queue/classic/retry.h"

#define PEEKED_US WH_SECOND_US

static uint64_t oldest_enqueued_us(const struct wh_classic_queue *queue)
{
	uint64_t oldest_us = queue->base.shard->now_us;

	for (uint16_t priority = 0; priority < queue->subqueue_count; priority++) {
		const struct wh_message_list *subqueue = &queue->subqueues[priority];
		uint64_t enqueued_us = oldest_us;

		if (subqueue->ready > 0)
			enqueued_us = wh_message_list_front(subqueue).chunk->enqueued_us;
		else if (wh_pager_has_on_disk(queue, subqueue))
			enqueued_us =
				wh_time_index_find(&queue->paging->pagers[priority].enqueue_times,
						   queue->paging->pagers[priority].disk_from);
		oldest_us = WH_MIN(oldest_us, enqueued_us);
	}
	return oldest_us;
}

static bool suspect_is_next(const struct wh_classic_queue *queue)
{
	for (const struct wh_message_list *subqueue = &queue->subqueues[queue->subqueue_count];
	     subqueue-- > queue->subqueues;) {
		if (subqueue->ready > 0)
			return wh_is_suspect(
				queue, wh_retry_state_of(queue, wh_message_list_front(subqueue)));
	}
	return false;
}

static uint64_t next_deadline_us(const struct wh_classic_queue *queue,
				 const struct wh_message_list *subqueue)
{
	if (subqueue->ready > 0)
		return wh_message_list_front_deadline(subqueue);
	return wh_pager_has_on_disk(queue, subqueue)
		       ? queue->paging->pagers[subqueue->priority].disk_deadline_us
		       : WH_NEVER;
}

/* The queue has just been dispatched, so whatever is still due is waiting for room. */
static bool lacks_room(const struct wh_classic_queue *queue)
{
	const struct wh_shard *shard = queue->base.shard;
	bool is_due = queue->deferred != NULL || wh_classic_overflows(queue);
	bool must_forward =
		(queue->spool != NULL && queue->spool->base.ready > 0) ||
		(queue->base.args->is_delay_queue && wh_delay_next_us(queue) < shard->now_us);

	if (must_forward && wh_classic_is_out_of_credit(shard))
		return true;
	for (const struct wh_message_list *subqueue = queue->subqueues;
	     subqueue < queue->subqueues + queue->subqueue_count; subqueue++)
		is_due |= queue->expires && next_deadline_us(queue, subqueue) < shard->now_us;
	return is_due && queue->base.args->dead_letters && wh_dead_letter_is_blocked(shard);
}

/* Returns 0 if the next message has no timestamp, or is not in memory. */
static uint64_t head_timestamp(const struct wh_classic_queue *queue)
{
	for (const struct wh_message_list *subqueue = &queue->subqueues[queue->subqueue_count];
	     subqueue-- > queue->subqueues;) {
		if (subqueue->ready == 0)
			continue;

		struct wh_properties properties = wh_properties_trusted(
			wh_message_properties(wh_ref_message(wh_message_list_front(subqueue))));

		return wh_has_property(&properties, WH_PROPERTY_TIMESTAMP)
			       ? wh_get_be64(wh_property(&properties, WH_PROPERTY_TIMESTAMP).data)
			       : 0;
	}
	return 0;
}

static void add_storage(const struct wh_classic_queue *queue, struct wh_storage_stats *storage)
{
	for (uint16_t priority = 0; priority < queue->subqueue_count; priority++) {
		const struct wh_pager *pager = &queue->paging->pagers[priority];

		storage->paged_out += pager->on_disk.count;
		storage->paged_out_bytes += pager->on_disk.body_bytes;
		storage->persistent += pager->log.live.persistent.count;
		storage->persistent_bytes += pager->log.live.persistent.body_bytes;
	}
}

void wh_classic_stats(const struct wh_queue *base, struct wh_stats *stats)
{
	const struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base);
	const struct wh_classic_queue *sender = queue->spool != NULL ? queue->spool : queue;
	uint64_t overdue = wh_due_index_overdue(queue);

	stats->ready += overdue;
	stats->delayed = wh_classic_delayed(queue).count + wh_classic_in_backoff(queue) - overdue;
	stats->dead_letters = wh_classic_deferred(queue).count + wh_classic_spooled(queue).count;
	stats->lacks_room = lacks_room(queue);
	stats->isolated = queue->retries != NULL ? queue->retries->isolations.count : 0;
	stats->suspect_is_next = suspect_is_next(queue);
	stats->oldest_us = base->shard->now_us - oldest_enqueued_us(queue);
	stats->head_timestamp = head_timestamp(queue);
	if (queue->paging != NULL)
		add_storage(queue, &stats->storage);
	if (queue->groups != NULL)
		wh_groups_stats(queue, stats);
	if (sender->forwarder == NULL)
		return;
	WH_IDMAP_FOR_EACH(slot, &sender->forwarder->backoffs) {
		const struct wh_backoff *backoff = slot->value;

		/* The few copies that are trying again count too, so a backoff always shows. */
		*(backoff->id == WH_NO_ROUTE_BACKOFF ? &stats->awaiting_route
						     : &stats->awaiting_room) +=
			WH_MAX(backoff->waiting.count, 1);
	}
}

void wh_classic_consumer_stats(const struct wh_queue_consumer *base, struct wh_stats *stats)
{
	if (base->in_flight > 0)
		stats->oldest_us = wh_classic_oldest_delivery_age_us(base);
}

uint64_t wh_classic_moves(const struct wh_classic_queue *queue)
{
	return (queue->paging != NULL ? queue->paging->evictions : 0) +
	       (queue->due_index != NULL ? queue->due_index->swap.next_seq - 1 : 0) +
	       (queue->groups != NULL ? queue->groups->swap.next_seq - 1 : 0);
}

void wh_classic_show(struct wh_peek *peek, struct wh_message_ref ref, struct wh_peek_entry entry)
{
	const struct wh_message *message = wh_ref_message(ref);
	const struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(peek->queue);
	const struct wh_retry_state *retry = wh_retry_state_of(queue, ref);
	struct wh_bytes properties = wh_message_properties(message);
	uint32_t requeues = (uint32_t)wh_annotation(properties, WH_ANNOTATION_REQUEUES);

	if (peek->wanted.skipped > 0) {
		peek->wanted.skipped--;
		return;
	}
	entry.offset = WH_NO_OFFSET;
	entry.name =
		(struct wh_message_name){ wh_identity_of(ref),
					  queue->source != NULL ? WH_IN_SPOOL : entry.name.place,
					  .moves = wh_classic_moves(queue) };
	entry.delivery_count =
		retry != NULL ? retry->delivery_count : WH_MAX(message->requeues, requeues);
	entry.redelivered = message->redelivered || requeues > 0;
	wh_peek_add(peek,
		    (struct wh_peeked){ wh_message_route(message), properties,
					wh_message_body(message) },
		    entry);
}

static void show_waiting(struct wh_peek *peek, struct wh_message_ref ref, uint64_t due_us)
{
	uint64_t now_us = peek->queue->shard->now_us;

	wh_classic_show(peek, ref,
			(struct wh_peek_entry){ .age_us = now_us - ref.chunk->enqueued_us,
						.due_in_us = due_us - WH_MIN(due_us, now_us) });
}

/* A min-heap shows its order only as entries are popped, so they are pushed back afterwards. */
static void show_heap(struct wh_peek *peek, struct wh_min_heap *min_heap, bool is_by_time)
{
	struct wh_heap *heap = peek->queue->shard->heap;
	struct wh_min_heap seen = { 0 };

	while (min_heap->count > 0 && wh_peek_wants_more(peek)) {
		struct wh_min_heap_entry entry = wh_min_heap_pop(min_heap, heap);

		show_waiting(peek, wh_ref_of(entry), is_by_time ? entry.key : 0);
		wh_min_heap_push(&seen, heap, entry);
	}
	for (size_t at = 0; at < seen.count; at++)
		wh_min_heap_push(min_heap, heap, *wh_min_heap_at(&seen, at));
	wh_min_heap_keep(&seen, heap, 0);
}

static void show_undelivered(struct wh_peek *peek, const struct wh_message_list *subqueue)
{
	uint32_t offset = subqueue->first_offset;

	for (struct wh_chunk *chunk = subqueue->first; chunk != NULL && wh_peek_wants_more(peek);
	     chunk = chunk->next, offset = 0) {
		for (; offset < chunk->used && wh_peek_wants_more(peek);
		     offset += wh_ref_at(chunk, offset).bytes) {
			if (!wh_message_at(&chunk->bytes[offset])->is_tombstone)
				show_waiting(peek, wh_ref_at(chunk, offset), 0);
		}
	}
}

static void show_chain(struct wh_peek *peek, struct wh_chunk *chunk)
{
	for (; chunk != NULL && wh_peek_wants_more(peek); chunk = chunk->next)
		show_waiting(peek, wh_ref_at(chunk, 0), 0);
}

/* Of each group, shows the messages before its first that is on disk. */
static void show_parked(struct wh_peek *peek, const struct wh_groups *groups)
{
	WH_LIST_FOR_EACH(link, &groups->waiting) {
		const struct wh_parked *parked =
			WH_CONTAINER_OF(link, struct wh_parked, waiting_link);

		if (!wh_peek_wants_more(peek))
			return;
		show_chain(peek, parked->loaded.first);
		if (wh_list_empty(&parked->ranges))
			show_chain(peek, parked->recent.first);
	}
}

/* Stops at the first message that is on disk, and starts loading for the next peek. */
static void show_ready(struct wh_peek *peek)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(peek->queue);

	for (struct wh_message_list *subqueue = &queue->subqueues[queue->subqueue_count];
	     subqueue-- > queue->subqueues;) {
		show_heap(peek, &subqueue->requeued, false);
		if (subqueue == queue->subqueues && queue->groups != NULL)
			show_parked(peek, queue->groups);
		show_undelivered(peek, subqueue);
		if (wh_peek_wants_more(peek) && wh_pager_has_on_disk(queue, subqueue)) {
			queue->peeked_until_us = peek->queue->shard->now_us + PEEKED_US;
			wh_classic_page_in(queue);
			return;
		}
	}
	if (queue->retries != NULL)
		show_heap(peek, &queue->retries->delayed, true);
}

static void show_deliveries(struct wh_peek *peek, const struct wh_classic_consumer *consumer,
			    uint64_t first_number)
{
	const struct wh_window *all = &consumer->deliveries;

	for (size_t at = wh_window_seek(all, sizeof(struct wh_delivery), first_number);
	     at < all->end && wh_peek_wants_more(peek); at++) {
		const struct wh_delivery *delivery = wh_delivery_at(consumer, at);

		if (delivery->entry.alive && delivery->entry.key >= first_number)
			wh_classic_show(
				peek, delivery->ref,
				(struct wh_peek_entry){
					.age_us = wh_delivery_age_us(delivery->entry.alive,
								     peek->queue->shard->now_us),
					.channel = consumer->base.channel->id,
					.consumer = consumer->base.id,
					.number = delivery->entry.key,
					.next = { 0, consumer->base.id,
						  delivery->entry.key + 1 } });
	}
}

/* A queue's consumers are listed in the order of their ids. */
void wh_classic_show_unacknowledged(struct wh_peek *peek)
{
	wh_id first = peek->wanted.consumer;

	WH_LIST_FOR_EACH(link, &peek->queue->consumers) {
		const struct wh_classic_consumer *consumer =
			WH_CONTAINER_OF(link, struct wh_classic_consumer, base.queue_link);

		if (!wh_peek_wants_more(peek))
			return;
		if (consumer->base.id >= first && consumer->base.in_flight > 0 &&
		    consumer->base.channel != NULL)
			show_deliveries(peek, consumer,
					consumer->base.id == first ? peek->wanted.number : 0);
	}
}

void wh_classic_peek(struct wh_queue *base, const struct wh_msg_peek *msg)
{
	struct wh_peek peek = wh_peek_begin_answer(base, msg);

	(msg->unacknowledged ? wh_classic_show_unacknowledged : show_ready)(&peek);
	wh_peek_answer(&peek, base->ready + wh_classic_delayed(WH_CLASSIC_QUEUE(base)).count, 0);
}
