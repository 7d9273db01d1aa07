/* What the operator sees of queues, consumers and messages. Looking changes no order and no flag.
 */
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/retry.h"
#include "dataplane/queue/stored.h"

#define PEEKED_US WH_SECOND_US
#define GLIMPSES_BYTES_MAX (128 * WH_KIB)
#define PROPERTIES_BYTES_MAX (32 * WH_KIB)

static uint64_t oldest_birth(const struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	uint64_t oldest_us = shard->now_us;

	for (uint16_t priority = 0; priority < queue->subqueue_count; priority++) {
		const struct wh_backlog *subqueue = &queue->subqueues[priority];
		uint64_t born_us = oldest_us;

		if (subqueue->ready > 0)
			born_us = wh_backlog_front(subqueue).chunk->born_us;
		else if (wh_subqueue_has_away(queue, subqueue))
			born_us = wh_births_find(&queue->stored->subqueues[priority].births,
						 queue->stored->subqueues[priority].away_from);
		oldest_us = WH_MIN(oldest_us, born_us);
	}
	return oldest_us;
}

static bool suspect_is_next(const struct wh_shard_queue *queue)
{
	for (const struct wh_backlog *subqueue = &queue->subqueues[queue->subqueue_count];
	     subqueue-- > queue->subqueues;) {
		if (subqueue->ready > 0)
			return wh_is_suspect(queue,
					     wh_attempts_of(queue, wh_backlog_front(subqueue)));
	}
	return false;
}

static uint64_t next_deadline_us(const struct wh_shard_queue *queue,
				 const struct wh_backlog *subqueue)
{
	if (subqueue->ready > 0)
		return wh_message_deadline(wh_place_message(wh_backlog_front(subqueue)));
	return wh_subqueue_has_away(queue, subqueue)
		       ? queue->stored->subqueues[subqueue->priority].away_deadline_us
		       : WH_NEVER;
}

/* For a queue that has just been dispatched, so that whatever is still due has had to wait. */
static bool lacks_room(const struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	bool is_due = queue->deferred != NULL || wh_queue_overflows(queue);

	if ((queue->spool != NULL && queue->spool->ready > 0) ||
	    (wh_queue_holds_delayed(queue) && queue->retries != NULL &&
	     wh_agenda_least_key(&queue->retries->delayed) < shard->now_us)) {
		if (wh_shard_is_refused(shard))
			return true;
	}
	for (const struct wh_backlog *subqueue = queue->subqueues;
	     subqueue < queue->subqueues + queue->subqueue_count; subqueue++)
		is_due |= queue->expires && next_deadline_us(queue, subqueue) < shard->now_us;
	return is_due && wh_queue_args(queue)->dead_letters && wh_shard_is_starved(shard);
}

bool wh_shard_describe_queue(struct wh_shard *shard, wh_id id, struct wh_stats *stats)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, id);

	if (queue == NULL)
		return false;
	wh_queue_dispatch(shard, queue);
	*stats = (struct wh_stats){
		.flows = wh_meter_read(&queue->meter, shard->now_us),
		.ready = queue->ready,
		.unacknowledged = queue->unacknowledged,
		.ready_bytes = queue->ready_bytes,
		.unacknowledged_bytes = queue->unacknowledged_bytes,
		.delayed = wh_queue_delayed(queue).count + wh_queue_obstructed(queue),
		.dead_letters = wh_queue_deferred(queue).count + wh_queue_spooled(queue).count,
		.lacks_room = lacks_room(shard, queue),
		.delivery_limit = wh_queue_args(queue)->delivery_limit,
		.isolated = queue->retries != NULL ? queue->retries->isolations.count : 0,
		.suspect_is_next = suspect_is_next(queue),
		.still_us = shard->now_us - queue->flowed_us,
		.now_us = shard->now_us,
		.oldest_us = shard->now_us - oldest_birth(shard, queue),
		.waiting = queue->waiting,
		.acking = queue->acking,
		.unread = queue->unread,
		.returning = queue->returning,
	};
	stats->ready += wh_timetable_overdue(shard, queue);
	stats->delayed -= wh_timetable_overdue(shard, queue);
	if (queue->losses != NULL)
		stats->losses = *queue->losses;
	if (queue->spool != NULL)
		queue = queue->spool;
	if (queue->forwarder != NULL)
		wh_forwarder_describe(queue->forwarder, stats);
	return true;
}

bool wh_shard_describe_consumer(const struct wh_shard *shard, wh_id id, struct wh_stats *stats)
{
	const struct wh_shard_consumer *consumer = wh_idmap_get(&shard->consumers, id);

	if (consumer == NULL)
		return false;
	stats->unacknowledged = consumer->in_flight;
	stats->flows.counts[WH_DELIVERED] = consumer->next_number;
	stats->stalled_us = consumer->starved_us != 0 ? shard->now_us - consumer->starved_us : 0;
	if (consumer->in_flight > 0)
		stats->oldest_us = wh_consumer_longest_held_us(consumer);
	return true;
}

struct inspection {
	struct wh_shard *shard;
	struct wh_shard_queue *queue;
	struct wh_msg_peek wanted; /* counts down */
	struct wh_writer glimpses;
};

static bool wants_more(const struct inspection *inspection)
{
	return inspection->wanted.count > 0;
}

/* Properties that are too large are left out, so that any one message fits. */
static void show(struct inspection *inspection, struct wh_place place, struct wh_peek_entry glimpse)
{
	static const uint8_t zeroes[WH_CACHE_LINE];
	const struct wh_message *message = wh_place_message(place);
	const struct wh_attempts *attempts = wh_attempts_of(inspection->queue, place);
	uint32_t requeues =
		(uint32_t)wh_annotation(wh_message_properties(message), WH_ANNOTATION_REQUEUES);
	struct wh_writer *writer = &inspection->glimpses;
	struct wh_bytes properties = wh_properties_visible(wh_message_properties(message));

	if (inspection->wanted.skipped > 0) {
		inspection->wanted.skipped--;
		return;
	}
	if (properties.size > PROPERTIES_BYTES_MAX)
		properties = wh_bytes_of(zeroes, WH_PROPERTY_FLAGS_BYTES);
	glimpse.route_bytes = message->route_bytes;
	glimpse.properties_bytes = (uint32_t)properties.size;
	glimpse.body_bytes = message->body_bytes;
	glimpse.shown_bytes = WH_MIN(message->body_bytes, inspection->wanted.shown_bytes_max);
	glimpse.delivery_count =
		attempts != NULL ? attempts->count : WH_MAX(message->returns, requeues);
	glimpse.redelivered = message->redelivered || requeues > 0;

	size_t bytes =
		sizeof(glimpse) + glimpse.route_bytes + properties.size + glimpse.shown_bytes;

	glimpse.bytes = (uint32_t)wh_align_up(bytes, WH_MSG_ALIGNMENT);
	if (glimpse.bytes > (size_t)(writer->end - writer->at)) {
		inspection->wanted.count = 0;
		return;
	}
	wh_write_bytes(writer, wh_bytes_of(&glimpse, sizeof(glimpse)));
	wh_write_bytes(writer, wh_message_route(message));
	wh_write_bytes(writer, properties);
	wh_properties_clear_annotated(writer->at - properties.size);
	wh_write_bytes(writer, wh_bytes_of(wh_message_body(message).data, glimpse.shown_bytes));
	wh_write_bytes(writer, wh_bytes_of(zeroes, glimpse.bytes - bytes));
	inspection->wanted.count--;
}

static void show_waiting(struct inspection *inspection, struct wh_place place, uint64_t due_us)
{
	uint64_t now_us = inspection->shard->now_us;

	show(inspection, place,
	     (struct wh_peek_entry){ .age_us = now_us - place.chunk->born_us,
				     .due_in_us = due_us - WH_MIN(due_us, now_us) });
}

/* Its order comes out only by taking from it, so what was taken is added again. */
static void show_agenda(struct inspection *inspection, struct wh_agenda *agenda, bool is_by_time)
{
	struct wh_heap *heap = inspection->shard->heap;
	struct wh_agenda seen = { 0 };

	while (agenda->count > 0 && wants_more(inspection)) {
		struct wh_agenda_entry entry = wh_agenda_pop(agenda, heap);

		show_waiting(inspection, entry.place, is_by_time ? entry.key : 0);
		wh_agenda_add(&seen, heap, entry.key, entry.place);
	}
	for (size_t at = 0; at < seen.count; at++)
		wh_agenda_add(agenda, heap, seen.entries[at].key, seen.entries[at].place);
	wh_agenda_keep(&seen, heap, 0);
}

static void show_fresh(struct inspection *inspection, const struct wh_backlog *subqueue)
{
	uint32_t offset = subqueue->first_offset;

	for (struct wh_chunk *chunk = subqueue->first; chunk != NULL && wants_more(inspection);
	     chunk = chunk->next, offset = 0) {
		for (; offset < chunk->used && wants_more(inspection);
		     offset += wh_place_at(chunk, offset).bytes) {
			if (!wh_message_at(&chunk->bytes[offset])->is_void)
				show_waiting(inspection, wh_place_at(chunk, offset), 0);
		}
	}
}

/* It stops at a message that is on disk, and has some of those loaded for the next look. */
static void peek(struct inspection *inspection)
{
	struct wh_shard *shard = inspection->shard;
	struct wh_shard_queue *queue = inspection->queue;

	for (struct wh_backlog *subqueue = &queue->subqueues[queue->subqueue_count];
	     subqueue-- > queue->subqueues;) {
		show_agenda(inspection, &subqueue->returned, false);
		show_fresh(inspection, subqueue);
		if (wants_more(inspection) && wh_subqueue_has_away(queue, subqueue)) {
			queue->peeked_until_us = shard->now_us + PEEKED_US;
			wh_queue_page_in(shard, queue);
			return;
		}
	}
	if (queue->retries != NULL)
		show_agenda(inspection, &queue->retries->delayed, true);
}

static void show_deliveries(struct inspection *inspection, const struct wh_shard_consumer *consumer,
			    uint64_t first_number)
{
	const struct wh_window *all = &consumer->deliveries;

	for (size_t at = wh_window_seek(all, sizeof(struct wh_delivery), first_number);
	     at < all->end && wants_more(inspection); at++) {
		const struct wh_delivery *delivery = wh_delivery_at(consumer, at);

		if (delivery->entry.alive && delivery->entry.key >= first_number)
			show(inspection, delivery->place,
			     (struct wh_peek_entry){
				     .age_us = wh_delivery_age_us(delivery->entry.alive,
								  inspection->shard->now_us),
				     .channel = consumer->channel->id,
				     .consumer = consumer->id,
				     .number = delivery->entry.key });
	}
}

/* A queue's consumers are in the order of their ids. */
static void list_unacknowledged(struct inspection *inspection)
{
	wh_id first = inspection->wanted.consumer;

	WH_LIST_FOR_EACH(link, &inspection->queue->consumers) {
		const struct wh_shard_consumer *consumer =
			WH_CONTAINER_OF(link, struct wh_shard_consumer, queue_link);

		if (!wants_more(inspection))
			return;
		if (consumer->id >= first && consumer->in_flight > 0 && consumer->channel != NULL)
			show_deliveries(inspection, consumer,
					consumer->id == first ? inspection->wanted.number : 0);
	}
}

void wh_shard_on_peek(struct wh_shard *shard, const struct wh_msg_peek *msg)
{
	struct wh_shard_queue *queue = wh_idmap_get(&shard->queues, msg->queue);
	uint8_t *buffer = wh_heap_alloc(shard->heap, GLIMPSES_BYTES_MAX);
	struct inspection inspection = { shard, queue, *msg,
					 wh_writer_of(buffer, GLIMPSES_BYTES_MAX) };
	struct wh_msg_completion answer = { msg->completion, .refused = queue == NULL };

	if (queue != NULL) {
		wh_queue_dispatch(shard, queue);
		answer.ready = queue->ready + wh_queue_delayed(queue).count;
		answer.unacknowledged = queue->unacknowledged;
		(msg->unacknowledged ? list_unacknowledged : peek)(&inspection);
	}
	WH_SEND_WITH_TAIL(shard->ipc, shard->ipc->control, WH_MSG_COMPLETION,
			  wh_written(&inspection.glimpses), answer);
	wh_heap_free(shard->heap, buffer);
}
