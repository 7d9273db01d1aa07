/* A shard's poll iteration, the arrival of publishes, and the IPC messages about a whole shard. */
#include "dataplane/lib/prefetch.h"
#include "dataplane/message/publish.h"
#include "dataplane/queue/private.h"

/* Enough to fill a burst of packets, and little enough to stay in cache until it is sent. */
#define DISPATCH_BYTES_PER_ITERATION (256 * WH_KIB)

/* A step is one message expired, requeued or forwarded. This many take a millisecond or two. */
#define STEPS_PER_PASS 4096

void wh_shard_init(struct wh_shard *shard, struct wh_ipc *ipc, struct wh_wheel *wheel,
		   struct wh_routes *routes, struct wh_credit *credit, size_t memory_bytes)
{
	*shard = (struct wh_shard){ ipc->heap,
				    ipc,
				    wheel,
				    routes,
				    credit,
				    .budget_bytes = memory_bytes / wh_ipc_data_cores(ipc),
				    .steps_left = STEPS_PER_PASS };
	wh_list_init(&shard->runnable);
	wh_list_init(&shard->yielded);
	wh_list_init(&shard->dedup.caches);
	wh_list_init(&shard->busy);
	wh_list_init(&shard->uncharged);
	wh_list_init(&shard->reporting);
	wh_timer_init(&shard->jobs_timer, NULL);
	wh_wal_init(&shard->wal, ipc, wheel);
}

#define FOR_EACH_TYPE(type, shard)                            \
	for (struct wh_queue_type * *(type) = (shard)->types; \
	     (type) < (shard)->types + WH_QUEUE_TYPES; (type)++)

static bool may_halt(struct wh_shard *shard)
{
	FOR_EACH_TYPE(type, shard)
	{
		if ((*type)->may_halt != NULL && !(*type)->may_halt(*type))
			return false;
	}
	return wh_list_empty(&shard->busy);
}

static void answer_halt(struct wh_shard *shard)
{
	struct wh_msg_completion answer = { shard->halt_completion };

	if (shard->halt_completion == 0 || !may_halt(shard))
		return;
	shard->halt_completion = 0;
	wh_wal_send(&shard->wal, shard->ipc->control, WH_MSG_COMPLETION,
		    wh_bytes_of(&answer, sizeof(answer)), WH_WAL_ALL_SYNCED);
}

/* Jobs, dispatch and the next IPC messages each get their own steps, so none starves the others. */
bool wh_shard_finish_iteration(struct wh_shard *shard)
{
	size_t bytes = 0;

	shard->steps_left = STEPS_PER_PASS;

	bool worked = !wh_list_empty(&shard->busy) && wh_shard_run_jobs(shard);

	shard->steps_left = STEPS_PER_PASS;
	/* A report returns unused prefetch credit, so every queue must run before one is sent. */
	while (!wh_list_empty(&shard->runnable) &&
	       (bytes < DISPATCH_BYTES_PER_ITERATION || !wh_list_empty(&shard->reporting))) {
		struct wh_queue *queue =
			WH_LIST_FIRST(&shard->runnable, struct wh_queue, runnable_link);

		bytes += queue->type->dispatch(queue);
	}
	wh_list_splice(&shard->runnable, &shard->yielded);
	wh_shard_report_prefetch(shard);
	answer_halt(shard);
	wh_wal_finish_iteration(&shard->wal, shard->now_us);
	shard->steps_left = STEPS_PER_PASS;
	return worked;
}

/* A client's publish to a queue that was just deleted is dropped, but a forwarder is told. */
static void refuse_forwarded(struct wh_shard *shard, const struct wh_msg_publish *msg)
{
	struct wh_publisher from = msg->from;

	for (uint32_t left = (from.channel & WH_FORWARDER) != 0 ? msg->count : 0; left > 0;
	     left--, from.sequence++)
		WH_SEND(shard->ipc, wh_id_core(from.channel), WH_MSG_REFUSED,
			(struct wh_msg_refused){ from });
}

/* Releases the credit that the sender spent, and enqueues. */
void wh_shard_on_publish(struct wh_shard *shard, const struct wh_msg_publish *msg)
{
	struct wh_queue *queue = wh_idmap_get(&shard->queues, msg->queue);
	struct wh_run run = wh_publish_run(msg);
	size_t bytes = wh_run_total_bytes(run);

	wh_credit_release(shard->credit, wh_cost_of(1, run.messages.size, run.blob_bytes));
	if (queue != NULL) {
		wh_queue_charge_arrivals(queue, (struct wh_totals){ run.count, run.body_bytes },
					 bytes, bytes);
		queue->type->enqueue(queue, msg);
		return;
	}
	wh_heap_adjust(shard->heap, wh_account_of(wh_current_tenant(shard->heap), WH_FOR_QUEUED),
		       -(int64_t)bytes);
	refuse_forwarded(shard, msg);
	wh_run_drop(shard->ipc, run);
}

void wh_shard_prefetch_publish(const struct wh_shard *shard, const struct wh_msg_publish *msg,
			       unsigned level)
{
	const struct wh_queue *queue = wh_prefetch_lookup(&shard->queues, msg->queue, level);

	if (queue != NULL && level == 1)
		wh_queue_prefetch(queue);
	else if (queue != NULL && queue->type->prefetch_enqueue != NULL)
		queue->type->prefetch_enqueue(queue, level - 1);
}

void wh_shard_prefetch_settle(const struct wh_shard *shard, const struct wh_msg_settle *msg,
			      unsigned level)
{
	const struct wh_queue_consumer *consumer =
		wh_prefetch_lookup(&shard->consumers, msg->consumer, level);

	if (consumer != NULL && level == 1)
		wh_prefetch_bytes(consumer, sizeof(*consumer) + WH_CACHE_LINE);
	else if (consumer != NULL && consumer->type->prefetch_settle != NULL)
		consumer->type->prefetch_settle(consumer, level - 1);
}

void wh_shard_on_barrier(struct wh_shard *shard, const struct wh_msg_barrier *msg)
{
	wh_wal_on_barrier(&shard->wal, msg);
}

void wh_shard_on_synced(struct wh_shard *shard, const struct wh_msg_empty *msg)
{
	(void)msg;
	wh_wal_on_synced(&shard->wal);
}

void wh_shard_on_flush(struct wh_shard *shard, const struct wh_msg_empty *msg)
{
	(void)msg;
	wh_wal_send(&shard->wal, shard->ipc->sender, WH_MSG_FLUSHED, wh_text(""), WH_WAL_SYNCED);
}

void wh_shard_on_flushed(struct wh_shard *shard, const struct wh_msg_empty *msg)
{
	(void)msg;
	wh_wal_on_flushed(&shard->wal);
}

void wh_shard_on_paging(struct wh_shard *shard, const struct wh_msg_paging *msg)
{
	shard->wal.block_bytes = msg->block_bytes;
	FOR_EACH_TYPE(type, shard)
	{
		if ((*type)->set_paging != NULL)
			(*type)->set_paging(*type, msg);
	}
}

static void wake_all_consumers(struct wh_shard *shard)
{
	shard->has_waiting_consumers = false;
	WH_IDMAP_FOR_EACH(slot, &shard->consumers)
		wh_queue_consumer_wake(slot->value);
}

void wh_shard_on_budget_grant(struct wh_shard *shard)
{
	if (shard->has_waiting_consumers)
		wake_all_consumers(shard);
}

void wh_shard_on_memory_level(struct wh_shard *shard, const struct wh_msg_memory_level *msg)
{
	bool has_eased = msg->level < shard->memory_level;

	shard->memory_level = msg->level;
	shard->is_backlogged = msg->is_backlogged;
	shard->wal.disk_level = msg->disk_level;
	shard->withheld_credit_bytes = msg->level >= WH_MEMORY_CRITICAL
					       ? WH_CONSUMER_CREDIT_BYTES - WH_CRITICAL_CREDIT_BYTES
					       : 0;
	FOR_EACH_TYPE(type, shard)
	{
		if ((*type)->set_memory_level != NULL)
			(*type)->set_memory_level(*type);
	}
	if (has_eased)
		wake_all_consumers(shard);
}
