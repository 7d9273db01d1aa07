/* The life of a queue of any type: creation, new arguments, queries, stats and deletion. */
#include "dataplane/queue/private.h"
#include "dataplane/wal/load.h"

const struct wh_queue_args wh_queue_no_args = WH_QUEUE_ARGS_DEFAULT;

static const struct wh_queue_args *copy_args(struct wh_shard *shard, struct wh_bytes args)
{
	return args.size > 0 ? memcpy(wh_heap_alloc(shard->heap, args.size), args.data, args.size)
			     : &wh_queue_no_args;
}

static void free_args(struct wh_queue *queue)
{
	if (queue->args != &wh_queue_no_args)
		wh_heap_free(queue->shard->heap, (void *)queue->args);
}

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	(void)now_us;
	wh_queue_make_runnable(WH_CONTAINER_OF(timer, struct wh_queue, timer));
}

void wh_queue_init(struct wh_queue *queue, struct wh_shard *shard, struct wh_queue_type *type,
		   const struct wh_msg_query *msg, const struct wh_queue_args *args)
{
	*queue = (struct wh_queue){ shard,
				    type,
				    .id = msg->queue,
				    .store_id = msg->store_id,
				    .durable = msg->durable,
				    .is_quorum = args->is_quorum,
				    .progress_us = shard->now_us,
				    .tenant = wh_current_tenant(shard->heap),
				    .args = args,
				    .rate.latest.at_us = shard->now_us };
	wh_list_init(&queue->runnable_link);
	wh_list_init(&queue->rotation);
	wh_list_init(&queue->tiers);
	wh_list_init(&queue->charge.link);
	wh_list_init(&queue->jobs);
	wh_list_init(&queue->busy_link);
	wh_list_init(&queue->consumers);
	wh_list_init(&queue->gets);
	wh_timer_init(&queue->timer, on_timer);
}

void wh_queue_fini(struct wh_queue *queue)
{
	wh_dedup_destroy(queue);
	wh_queue_set_charge(queue, 0, 0);
	wh_list_remove(&queue->busy_link);
	wh_list_remove(&queue->runnable_link);
	wh_timer_stop(&queue->timer);
	wh_heap_free(queue->shard->heap, queue->losses);
	wh_heap_free(queue->shard->heap, queue->kinds);
	free_args(queue);
}

struct wh_losses *wh_queue_losses(struct wh_queue *queue)
{
	if (queue->losses == NULL)
		queue->losses = wh_heap_zalloc(queue->shard->heap, sizeof(*queue->losses));
	return queue->losses;
}

static struct wh_rate_counts only_consumed(struct wh_rate_counts events)
{
	return (struct wh_rate_counts){ events.at_us,
					{ [WH_CONSUMED] = events.counts[WH_DELIVERED] } };
}

/* Until the queue has `kinds`, all its deliveries are of one kind. */
static struct wh_queue_kinds implied_kinds(const struct wh_queue *queue)
{
	const struct wh_rate *rate = &queue->rate;

	return (struct wh_queue_kinds){ { only_consumed(rate->latest), only_consumed(rate->newer),
					  only_consumed(rate->older) } };
}

struct wh_queue_kinds *wh_queue_kinds(struct wh_queue *queue)
{
	if (queue->kinds == NULL) {
		queue->kinds = wh_heap_alloc(queue->shard->heap, sizeof(*queue->kinds));
		*queue->kinds = implied_kinds(queue);
	}
	return queue->kinds;
}

void wh_shard_on_queue_args(struct wh_shard *shard, const struct wh_msg_queue_args *msg)
{
	struct wh_queue *queue = wh_idmap_get(&shard->queues, msg->queue);

	if (queue == NULL)
		return;
	free_args(queue);
	queue->args = copy_args(shard, WH_MSG_TAIL(msg));
	wh_dedup_apply_args(queue);
	queue->type->args_changed(queue);
	wh_queue_schedule(queue);
}

static void delete_queue(struct wh_queue *queue)
{
	queue->active = NULL;
	WH_LIST_FOR_EACH(link, &queue->consumers)
		wh_queue_consumer_destroy(
			WH_CONTAINER_OF(link, struct wh_queue_consumer, queue_link));
	wh_idmap_remove(&queue->shard->queues, queue->shard->heap, queue->id);
	queue->type->destroy(queue);
}

void wh_shard_run_query(struct wh_shard *shard, const struct wh_msg_query *msg)
{
	struct wh_queue *queue = wh_idmap_get(&shard->queues, msg->queue);
	struct wh_msg_completion answer = { msg->completion, .refused = queue == NULL };
	bool must_sync =
		queue != NULL && queue->durable && queue->uses_wal && msg->query != WH_QUERY_COUNT;

	if (queue != NULL) {
		/* Earlier publishes reach waiting consumers before they are counted or purged. */
		queue->type->dispatch(queue);
		answer.ready = queue->type->count(queue, msg->query);
		answer.unacknowledged = queue->unacknowledged;
		if (msg->query == WH_QUERY_PURGE)
			queue->type->purge(queue);
		else if (msg->query == WH_QUERY_DELETE_IF_EMPTY && !queue->type->is_empty(queue))
			answer.refused = true;
		else if (msg->query == WH_QUERY_DELETE || msg->query == WH_QUERY_DELETE_IF_EMPTY)
			delete_queue(queue);
	}
	wh_wal_send(&shard->wal, shard->ipc->control, WH_MSG_COMPLETION,
		    wh_bytes_of(&answer, sizeof(answer)),
		    must_sync ? WH_WAL_ALL_SYNCED : WH_WAL_NOW);
}

static void create_queue(struct wh_shard *shard, const struct wh_msg_query *msg)
{
	const struct wh_queue_args *args = copy_args(shard, WH_MSG_TAIL(msg));
	struct wh_queue_type *type =
		shard->types[args->is_stream ? WH_TYPE_STREAM : WH_TYPE_CLASSIC];
	struct wh_queue *queue = type->create(type, msg, args);

	wh_idmap_put(&shard->queues, shard->heap, msg->queue, queue);
	wh_dedup_apply_args(queue);
}

void wh_shard_on_query(struct wh_shard *shard, const struct wh_msg_query *msg)
{
	if (msg->query == WH_QUERY_HALT) {
		shard->halted = true;
		shard->halt_completion = msg->completion;
		return;
	}
	if (msg->query == WH_QUERY_CREATE)
		create_queue(shard, msg);
	if (msg->query == WH_QUERY_CREATE || msg->query == WH_QUERY_SYNC) {
		WH_SEND(shard->ipc, shard->ipc->control, WH_MSG_COMPLETION,
			(struct wh_msg_completion){ msg->completion });
		return;
	}

	struct wh_queue *queue = wh_idmap_get(&shard->queues, msg->queue);

	if (queue == NULL)
		wh_shard_run_query(shard, msg);
	else
		wh_queue_job_query(queue, msg);
}

static void add_kinds(const struct wh_queue *queue, struct wh_stats *stats)
{
	struct wh_queue_kinds implied = implied_kinds(queue), *kinds = queue->kinds ?: &implied;

	stats->deliveries = wh_rate_read(&kinds->deliveries, queue->shard->now_us);
	stats->empty_gets = kinds->empty_gets;
}

/* The heap counts by tenant, so take the messages in memory to be of the queue's average size. */
static uint64_t estimate_memory(const struct wh_queue *queue, const struct wh_stats *stats)
{
	uint64_t count = stats->ready + stats->unacknowledged - stats->storage.paged_out;

	return sizeof(*queue) + stats->ready_bytes + stats->unacknowledged_bytes -
	       stats->storage.paged_out_bytes +
	       count * (queue->charge.other_bytes / WH_MAX(queue->charge.other_count, 1));
}

bool wh_shard_queue_stats(struct wh_shard *shard, wh_id id, struct wh_stats *stats)
{
	struct wh_queue *queue = wh_idmap_get(&shard->queues, id);

	if (queue == NULL)
		return false;
	queue->type->dispatch(queue);
	*stats = (struct wh_stats){
		.events = wh_rate_read(&queue->rate, shard->now_us),
		.ready = queue->ready,
		.unacknowledged = queue->unacknowledged,
		.ready_bytes = queue->ready_bytes,
		.unacknowledged_bytes = queue->unacknowledged_bytes,
		.delivery_limit = queue->args->delivery_limit,
		.still_us = shard->now_us - queue->progress_us,
		.now_us = shard->now_us,
		.waiting = queue->wait_times,
		.acking = queue->ack_times,
		.unread = queue->lost_auto_ack,
		.returning = queue->requeue_loop,
		.utilisation = wh_queue_utilisation(queue),
	};
	if (queue->losses != NULL)
		stats->losses = *queue->losses;
	wh_dedup_stats(queue, &stats->dedup);
	add_kinds(queue, stats);
	queue->type->stats(queue, stats);
	stats->storage.paged_out = WH_MIN(stats->storage.paged_out, stats->ready);
	stats->storage.paged_out_bytes = WH_MIN(stats->storage.paged_out_bytes, stats->ready_bytes);
	stats->memory_bytes = estimate_memory(queue, stats);
	return true;
}

void wh_shard_on_restore(struct wh_shard *shard, const struct wh_msg_restore *msg)
{
	struct wh_queue *queue = wh_idmap_get(&shard->queues, msg->queue);

	queue->type->restore(queue, msg);
}

void wh_shard_on_restore_note(struct wh_shard *shard, const struct wh_msg_restore_note *msg)
{
	struct wh_queue *queue = wh_idmap_get(&shard->queues, msg->queue);

	if (msg->kind == WH_NOTE_IDS)
		wh_dedup_restore(queue, WH_MSG_TAIL(msg));
	else if (queue->type->restore_note != NULL)
		queue->type->restore_note(queue, WH_MSG_TAIL(msg));
}

void wh_shard_on_loaded(struct wh_shard *shard, const struct wh_msg_loaded *msg)
{
	struct wh_queue *queue = wh_idmap_get(&shard->queues, msg->load->request.queue);

	if (queue != NULL) {
		wh_queue_charge_heap(queue);
		queue->type->take_load(queue, msg->load);
	}
	WH_SEND(shard->ipc, shard->ipc->control, WH_MSG_LOAD_DONE, *msg);
}
