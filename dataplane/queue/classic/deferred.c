/* Dead messages whose dead letters have no room yet. They are set aside so that the live messages
 * behind them can be delivered, which must itself take almost no memory and no disk. So neighbours
 * share one range, and a logged message stays only in the WAL until it is read again. */
#include "dataplane/queue/classic/dead_letter.h"

#define LOAD_DIVISOR 4 /* this fraction of a block is read at a time */

static struct wh_deferred_range *range_at(struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_deferred_range, link);
}

static bool continues(const struct wh_deferred_range *range, const struct wh_deferred_range *next)
{
	if (range->reason != next->reason || range->priority != next->priority ||
	    range->refs.chunk != next->refs.chunk)
		return false;
	return range->refs.chunk != NULL
		       ? range->refs.offset + range->refs.bytes == next->refs.offset
		       : range->first_seq + range->totals.all.count == next->first_seq;
}

void wh_deferred_add(struct wh_classic_queue *queue, struct wh_message_ref ref,
		     enum wh_death reason)
{
	const struct wh_message *message = wh_ref_message(ref);
	struct wh_shard *shard = queue->base.shard;
	struct wh_deferred_range range = { .totals = wh_wal_totals_of(message->body_bytes,
								      message->persistent),
					   .reason = reason,
					   .priority = ref.chunk->priority };

	if (queue->deferred == NULL) {
		queue->deferred = wh_heap_zalloc(shard->heap, sizeof(*queue->deferred));
		wh_list_init(&queue->deferred->ranges);
		wh_classic_update_flags(queue);
		wh_queue_make_runnable(&queue->base); /* to set its timer */
	}
	if (queue->groups != NULL)
		wh_groups_end_turn(queue, ref);
	if (queue->retries != NULL)
		wh_retries_forget(queue, ref);
	if (message->has_seq) {
		range.first_seq = wh_message_seq(message);
		wh_ref_discard(ref, shard->ipc);
	} else {
		range.refs = ref;
	}
	wh_totals_add(&queue->deferred->all, range.totals.all);

	struct wh_deferred_range *last = range_at(queue->deferred->ranges.prev);

	if (!wh_list_empty(&queue->deferred->ranges) && continues(last, &range)) {
		last->refs.bytes += range.refs.bytes;
		wh_wal_totals_add(&last->totals, range.totals);
		return;
	}
	last = wh_heap_alloc(shard->heap, sizeof(*last));
	*last = range;
	wh_list_append(&queue->deferred->ranges, &last->link);
}

/* Returns NULL if no range is left. */
static struct wh_deferred_range *first_range(const struct wh_deferred *deferred)
{
	return wh_list_empty(&deferred->ranges) ? NULL : range_at(deferred->ranges.next);
}

static void remove_first(struct wh_shard *shard, struct wh_deferred *deferred,
			 struct wh_wal_totals gone)
{
	struct wh_deferred_range *range = first_range(deferred);

	wh_totals_subtract(&deferred->all, gone.all);
	wh_wal_totals_subtract(&range->totals, gone);
	range->first_seq += gone.all.count;
	if (range->totals.all.count == 0)
		wh_heap_free(shard->heap, range_at(wh_list_pop(&deferred->ranges)));
}

/* Discards the first message. The first range must be in memory. */
static void discard_first(struct wh_shard *shard, struct wh_deferred *deferred)
{
	struct wh_message_ref *refs = &first_range(deferred)->refs;
	struct wh_message_ref ref = wh_ref_at(refs->chunk, refs->offset);

	refs->offset += ref.bytes;
	refs->bytes -= ref.bytes;
	remove_first(shard, deferred, wh_wal_totals_of(wh_ref_message(ref)->body_bytes, false));
	wh_ref_discard(ref, shard->ipc);
}

/* The request waits for a sync, since the messages may not have reached the disk yet. */
static void load(struct wh_classic_queue *queue, const struct wh_deferred_range *range)
{
	struct wh_wal_log *log = &queue->paging->pagers[range->priority].log;
	struct wh_msg_load request = { queue->base.id, log->subqueue_id, range->first_seq,
				       log->wal->block_bytes / LOAD_DIVISOR, WH_LOAD_FOR_DEFERRED };

	queue->deferred->is_loading = true;
	wh_wal_request_load(log->wal, request, WH_WAL_SYNCED);
}

uint64_t wh_deferred_resume(struct wh_classic_queue *queue)
{
	struct wh_shard *shard = queue->base.shard;
	struct wh_deferred *deferred = queue->deferred;
	const struct wh_deferred_range *range;
	uint64_t shards;

	while (!deferred->is_loading && (range = first_range(deferred)) != NULL) {
		const struct wh_message *message =
			range->refs.chunk != NULL ? wh_ref_message(range->refs) : NULL;

		if (shard->now_us < deferred->not_before_us || !wh_classic_may_drop(queue) ||
		    (message != NULL &&
		     !wh_dead_letter_is_affordable(queue, wh_message_total_bytes(message))))
			return WH_MAX(wh_dead_letter_retry_us(shard), deferred->not_before_us);
		if (message == NULL)
			load(queue, range);
		else if (wh_dead_letter_send(queue, message, range->reason, false, &shards))
			discard_first(shard, deferred);
		else
			deferred->not_before_us = shard->now_us + WH_LOAD_FAILED_US;
	}
	if (deferred->is_loading)
		return WH_NEVER;
	wh_deferred_destroy(queue);
	wh_classic_update_flags(queue);
	return WH_NEVER;
}

void wh_deferred_take_load(struct wh_classic_queue *queue, struct wh_wal_load *load)
{
	struct wh_deferred *deferred = queue->deferred;
	uint8_t priority = wh_wal_load_priority(load);
	struct wh_wal_cursor cursor = { load, UINT64_MAX };
	uint64_t count = deferred->all.count;
	struct wh_wal_message message;
	struct wh_deferred_range *range;

	while (!load->failed && (range = first_range(deferred)) != NULL &&
	       range->refs.chunk == NULL && range->priority == priority &&
	       wh_wal_cursor_next(&cursor, &message)) {
		if (message.seq < range->first_seq)
			continue;
		if (message.seq > range->first_seq ||
		    !wh_pager_dead_letter(queue, load, &message, range->reason))
			break;
		remove_first(queue->base.shard, deferred,
			     wh_wal_totals_of(message.body.size, message.persistent));
	}
	if (deferred->all.count == count)
		deferred->not_before_us =
			queue->base.shard->now_us +
			(wh_wal_load_has_error(load) ? WH_LOAD_FAILED_US : WH_LOAD_POSTPONED_US);
	deferred->is_loading = false;
	wh_queue_make_runnable(&queue->base);
}

void wh_deferred_destroy(struct wh_classic_queue *queue)
{
	struct wh_shard *shard = queue->base.shard;
	const struct wh_deferred_range *range;

	while ((range = first_range(queue->deferred)) != NULL) {
		if (range->refs.chunk != NULL) {
			discard_first(shard, queue->deferred);
			continue;
		}
		wh_wal_log_ack(&queue->paging->pagers[range->priority].log, range->first_seq,
			       range->totals.all.count, range->totals);
		remove_first(shard, queue->deferred, range->totals);
	}
	wh_heap_free(shard->heap, queue->deferred);
	queue->deferred = NULL;
}
