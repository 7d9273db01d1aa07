/* The way into the WAL: decides which messages are logged, and which stay only on disk. */
#include "dataplane/queue/classic/dead_letter.h"
#include "dataplane/queue/classic/due_index.h"

static void on_retry(struct wh_timer *timer, uint64_t now_us)
{
	(void)now_us;
	wh_classic_page_in(WH_CONTAINER_OF(timer, struct wh_classic_paging, retry)->queue);
}

struct wh_pager *wh_pager_ensure(struct wh_classic_queue *queue, uint8_t priority)
{
	if (queue->paging != NULL)
		return &queue->paging->pagers[priority];

	struct wh_shard *shard = queue->base.shard;
	size_t pagers_bytes = queue->subqueue_count * sizeof(struct wh_pager);
	struct wh_classic_paging *paging =
		wh_heap_alloc(shard->heap, sizeof(*paging) + pagers_bytes);

	*paging = (struct wh_classic_paging){ queue };
	wh_timer_init(&paging->retry, on_retry);
	wh_timer_init(&paging->evict, wh_evict_on_queue_timer);
	for (uint16_t at = 0; at < queue->subqueue_count; at++)
		paging->pagers[at] = (struct wh_pager){
			.log = { &shard->wal, wh_subqueue_id(queue->base.store_id, (uint8_t)at),
				 1 },
			.tail_cache = { .priority = (uint8_t)at, .is_tail_cache = true },
			.scan.due_us = WH_NEVER,
		};
	queue->paging = paging;
	queue->base.uses_wal = true;
	return &queue->paging->pagers[priority];
}

static bool stays_in_memory(const struct wh_classic_queue *queue,
			    const struct wh_message_list *subqueue)
{
	if (queue->paging != NULL && queue->paging->pagers[subqueue->priority].disk_from != 0)
		return false;
	return subqueue->undelivered_bytes < wh_pager_memory_limit(queue) ||
	       (subqueue->ready == 0 && !wh_list_empty(&queue->base.rotation));
}

/* Transient messages among persistent ones are logged too. Otherwise each run of them would need a
 * gap in the sequence numbers, and each persistent message a record of its own. */
static bool follows_persistent(const struct wh_classic_queue *queue,
			       const struct wh_message_list *subqueue)
{
	return subqueue->first != NULL && subqueue->last->has_seqs &&
	       queue->paging->pagers[subqueue->priority].log.live.persistent.count > 0;
}

bool wh_pager_can_skip_wal(const struct wh_classic_queue *queue)
{
	return stays_in_memory(queue, queue->subqueues) &&
	       !follows_persistent(queue, queue->subqueues);
}

void wh_pager_page_out(struct wh_classic_queue *queue, struct wh_pager *pager, uint64_t from)
{
	queue->paging->subqueues_on_disk += pager->disk_from == 0;
	pager->disk_from = from;
	pager->disk_deadline_us = 0;
	wh_classic_update_flags(queue);
}

void wh_pager_drop_cache(struct wh_classic_queue *queue, struct wh_pager *pager)
{
	wh_discard_ready(queue, &pager->tail_cache);
	pager->cache_from = 0;
}

void wh_pager_rejoin(struct wh_classic_queue *queue, uint8_t priority)
{
	struct wh_pager *pager = &queue->paging->pagers[priority];

	/* The two counts are equal, unless a salvage has left the subqueue's totals wrong. */
	wh_queue_count_ready(&queue->base, pager->tail_cache.ready - pager->on_disk.count, 0);
	wh_message_list_join(&queue->subqueues[priority], queue->base.shard->heap,
			     &pager->tail_cache, queue->expires);
	pager->on_disk = (struct wh_totals){ 0 };
	pager->disk_from = pager->cache_from = pager->retry_us = 0;
	pager->scan =
		(struct wh_ttl_scan){ .due_us = WH_NEVER, .is_loading = pager->scan.is_loading };
	queue->paging->subqueues_on_disk--;
	wh_classic_update_flags(queue);
}

/* Counts messages that are not for the message list. Returns the tail cache if they go there. */
static struct wh_message_list *count_on_disk(struct wh_classic_queue *queue, struct wh_pager *pager,
					     struct wh_trailer trailer, struct wh_run run)
{
	const struct wh_message_list *subqueue = &queue->subqueues[pager->tail_cache.priority];

	if (pager->disk_from == 0) {
		wh_pager_page_out(queue, pager, trailer.seq);
		pager->scan.latest_deadline_us =
			subqueue->first != NULL ? subqueue->latest_deadline_us : 0;
	}
	if (queue->expires || trailer.deadline_us == WH_NEVER)
		wh_ttl_scan_note(&pager->scan, trailer.deadline_us);
	wh_totals_add(&pager->on_disk, (struct wh_totals){ run.count, run.body_bytes });
	if (pager->cache_from != 0 &&
	    pager->tail_cache.undelivered_bytes >= wh_pager_memory_limit(queue))
		wh_pager_drop_cache(queue, pager);
	return pager->cache_from != 0 ? &pager->tail_cache : NULL;
}

/* The oldest live sequence number is estimated as the newest minus the live count. After
 * out-of-order acks the real one is lower, so its reported age can be too small. */
static void sample_time(struct wh_shard *shard, struct wh_pager *pager, uint64_t seq)
{
	uint64_t oldest = seq - WH_MIN(seq, pager->log.live.all.count);

	wh_time_index_append(&pager->enqueue_times, shard->heap,
			     (struct wh_time_sample){ seq, shard->now_us },
			     pager->disk_from != 0 ? WH_MIN(oldest, pager->disk_from) : oldest);
}

void wh_classic_log(struct wh_shard *shard, struct wh_wal_log *log,
		    const struct wh_message *message, struct wh_bytes route,
		    struct wh_trailer trailer)
{
	struct wh_wal_message logged = {
		.seq = trailer.seq,
		.deadline_unix_us = trailer.deadline_us != WH_NEVER
					    ? trailer.deadline_us + shard->epoch_us
					    : UINT64_MAX,
		.persistent = trailer.persistent,
		.route = route,
		.properties = wh_message_properties(message),
		.body = wh_message_body(message),
	};

	wh_wal_log_append(log, &logged, message->in_blob ? wh_message_blob(message) : NULL);
}

/* Logs the messages, and keeps them in `list` too unless that is NULL. */
static void log_run(struct wh_shard *shard, struct wh_wal_log *log, struct wh_message_list *list,
		    struct wh_run run, struct wh_trailer trailer)
{
	while (run.count > 0) {
		struct wh_run part = run;

		if (list != NULL) {
			part = wh_message_list_append_some(list, shard->ipc, &run, trailer);
			wh_run_hold(part);
		} else {
			wh_run_skip(&run, part);
		}
		WH_RUN_FOR_EACH(message, part) {
			wh_classic_log(shard, log, message, wh_message_route(message), trailer);
			trailer.seq++;
		}
	}
}

bool wh_classic_append(struct wh_classic_queue *queue, struct wh_message_list *subqueue,
		       struct wh_run run, struct wh_trailer trailer, wh_id publisher)
{
	struct wh_shard *shard = queue->base.shard;
	bool is_delayed = queue->base.args->is_delay_queue;
	bool stays = queue->base.store_id == 0 ||
		     (is_delayed ? wh_due_index_keeps(queue, trailer.deadline_us)
				 : stays_in_memory(queue, subqueue));

	/* Sequence numbers keep a delay queue's messages in order, once any of them is on disk. */
	bool needs_seq = is_delayed
				 ? queue->due_index != NULL && queue->due_index->on_disk.count > 0
				 : follows_persistent(queue, subqueue);

	if (stays && !trailer.persistent && !needs_seq) {
		wh_message_list_append(subqueue, shard->ipc, run, trailer);
		return true;
	}

	struct wh_pager *pager = wh_pager_ensure(queue, subqueue->priority);

	wh_evict_leave_gap(queue, subqueue, pager);
	trailer.seq = pager->log.next_seq;
	pager->log.next_seq += run.count;
	if (shard->now_us >= pager->enqueue_times.next_due_us || pager->log.live.all.count == 0)
		sample_time(shard, pager, trailer.seq);
	if (!stays && is_delayed)
		wh_due_index_add(queue, trailer.seq, trailer.deadline_us, wh_run_first(run));
	if (!stays)
		subqueue = is_delayed ? NULL : count_on_disk(queue, pager, trailer, run);
	log_run(shard, &pager->log, subqueue, run, trailer);
	if (publisher != 0)
		wh_wal_note_publisher(&shard->wal, publisher, trailer.persistent);
	return stays || !is_delayed;
}

void wh_classic_append_one(struct wh_classic_queue *queue, struct wh_message_list *subqueue,
			   const struct wh_message *message, uint64_t deadline_us)
{
	struct wh_trailer trailer = { deadline_us, .enqueued_us = queue->base.shard->now_us,
				      .persistent = wh_classic_is_persistent(queue, message) };

	wh_classic_append(queue, subqueue, wh_run_of(message), trailer, 0);
	wh_queue_count_ready(&queue->base, 1, message->body_bytes);
}

void wh_pager_log_ack(struct wh_classic_queue *queue, struct wh_message_ref ref,
		      uint64_t dead_letter_shards)
{
	const struct wh_message *message = wh_ref_message(ref);

	wh_wal_log_ack_message(&queue->paging->pagers[ref.chunk->priority].log,
			       wh_message_seq(message), message, dead_letter_shards);
}

void wh_pager_destroy_all(struct wh_classic_queue *queue)
{
	struct wh_shard *shard = queue->base.shard;

	for (uint16_t priority = 0; priority < queue->subqueue_count; priority++) {
		struct wh_pager *pager = &queue->paging->pagers[priority];

		wh_pager_drop_cache(queue, pager);
		wh_heap_free(shard->heap, pager->enqueue_times.samples);
		wh_wal_log_delete(&pager->log);
	}
	wh_timer_stop(&queue->paging->retry);
	wh_timer_stop(&queue->paging->evict);
	wh_heap_free(shard->heap, queue->paging);
	queue->paging = NULL;
}

void wh_classic_restore(struct wh_queue *base, const struct wh_msg_restore *msg)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base);
	struct wh_shard *shard = base->shard;

	if (msg->is_spool)
		queue = wh_spool_ensure(queue);

	struct wh_pager *pager = wh_pager_ensure(queue, msg->priority);

	pager->log.next_seq = pager->log.restored_end = msg->next_seq;
	pager->log.delivered_end = msg->delivered_end;
	if (msg->first_seq >= msg->next_seq)
		return;
	pager->log.live.all = pager->log.live.persistent =
		(struct wh_totals){ msg->count, msg->body_bytes };
	wh_queue_charge_arrivals(&queue->base, pager->log.live.all,
				 WH_MAX(msg->stored_bytes, msg->body_bytes), 0);
	sample_time(shard, pager, 0);
	if (queue->base.args->is_delay_queue) {
		wh_due_index_restore(queue, msg);
		return;
	}
	queue->expires |= msg->has_deadlines;
	wh_pager_page_out(queue, pager, msg->first_seq);
	pager->on_disk = pager->log.live.all;
	wh_queue_count_ready(&queue->base, msg->count, msg->body_bytes);
	pager->scan.latest_deadline_us = WH_NEVER;
	if (msg->has_deadlines)
		pager->scan.due_us = 0;
	wh_classic_page_in(queue);
}
