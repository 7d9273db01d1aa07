/* The life of a classic queue, its timed work, and the table of the type's functions. */
#include "dataplane/queue/classic/dead_letter.h"
#include "dataplane/queue/classic/groups.h"
#include "dataplane/queue/classic/retry.h"

#define THROTTLED_US (5 * WH_MILLISECOND_US) /* between checks whether publishers may resume */

void wh_classic_update_flags(struct wh_classic_queue *queue)
{
	queue->base.slow_dispatch = wh_queue_args_affect_ready(queue->base.args) ||
				    queue->expires || queue->retries != NULL ||
				    queue->deferred != NULL || queue->source != NULL ||
				    queue->groups != NULL ||
				    (queue->paging != NULL && queue->paging->subqueues_on_disk > 0);
}

struct wh_queue *wh_classic_create(struct wh_queue_type *type, const struct wh_msg_query *msg,
				   const struct wh_queue_args *args)
{
	struct wh_classic_shard *classic = WH_CONTAINER_OF(type, struct wh_classic_shard, type);
	uint16_t count = wh_queue_args_subqueues(args);
	struct wh_classic_queue *queue = wh_heap_alloc(
		classic->shard->heap, sizeof(*queue) + count * sizeof(queue->subqueues[0]));

	*queue = (struct wh_classic_queue){ .classic = classic, .subqueue_count = count };
	wh_queue_init(&queue->base, classic->shard, type, msg, args);
	for (uint16_t priority = 0; priority < count; priority++)
		queue->subqueues[priority] =
			(struct wh_message_list){ .priority = (uint8_t)priority };
	wh_list_init(&queue->evict_link);
	wh_groups_apply_args(queue);
	wh_classic_update_flags(queue);
	return &queue->base;
}

static void args_changed(struct wh_queue *base)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base);

	/* Dead letters may now go elsewhere, so those that wait for a route must try again. */
	base->shard->routes->version += queue->spool != NULL;
	queue->is_trimming = wh_classic_overflows(queue);
	if (queue->retries != NULL)
		wh_isolation_unskip_all(queue);
	wh_groups_apply_args(queue);
	wh_classic_update_flags(queue);
}

/* Returns when the limits have to be enforced again. */
static uint64_t enforce_limits(struct wh_classic_queue *queue)
{
	struct wh_shard *shard = queue->base.shard;
	bool dead_letters = queue->base.args->dead_letters;
	/* A queue stays over its limit while its dead letters have no room. */
	bool may_trim = !(queue->base.durable && shard->halted) &&
			(!dead_letters || wh_dead_letter_has_room(shard));
	uint64_t deadline_us = queue->deferred != NULL ? wh_deferred_resume(queue) : WH_NEVER;

	if (!may_trim && wh_classic_overflows(queue))
		deadline_us = WH_MIN(deadline_us, wh_dead_letter_retry_us(shard));
	if (may_trim && queue->groups != NULL)
		may_trim = wh_parked_trim(queue);
	for (uint16_t priority = queue->subqueue_count; priority-- > 0;) {
		struct wh_message_list *subqueue = &queue->subqueues[priority];

		if (!wh_ttl_expire_front(queue, subqueue, shard->now_us, false))
			deadline_us = WH_MIN(deadline_us, shard->now_us);

		uint64_t subqueue_us =
			queue->expires ? wh_ttl_expire_behind(queue, subqueue) : WH_NEVER;

		if (may_trim)
			wh_max_length_trim(queue, subqueue);
		may_trim &= !wh_pager_has_on_disk(queue, subqueue);
		if (queue->is_trimming && subqueue->ready > 0)
			subqueue_us = shard->now_us;
		deadline_us = WH_MIN(deadline_us, subqueue_us);
	}
	if (deadline_us <= shard->now_us)
		return dead_letters ? wh_dead_letter_retry_us(shard) : shard->now_us + 1;
	return deadline_us != WH_NEVER ? deadline_us + 1 : WH_NEVER;
}

void wh_classic_maintain(struct wh_classic_queue *queue)
{
	uint64_t due_us;

	if (queue->base.args->is_delay_queue || queue->source != NULL) {
		due_us = wh_forward_due(queue);
	} else {
		due_us = enforce_limits(queue);
		if (queue->retries != NULL)
			due_us = WH_MIN(due_us, WH_MIN(wh_delay_next_us(queue),
						       queue->retries->skip_ends_us));
	}

	if (queue->groups != NULL) {
		uint64_t groups_us = wh_groups_maintain(queue);

		due_us = WH_MIN(due_us, groups_us);
	}

	uint64_t reading_us = queue->due_index != NULL ? wh_due_index_read(queue) : WH_NEVER;

	due_us = WH_MIN(due_us, reading_us);
	if (queue->throttled != NULL && !wh_classic_is_behind(queue))
		wh_throttle_end(queue);
	if (queue->throttled != NULL)
		due_us = WH_MIN(due_us, queue->base.shard->now_us + THROTTLED_US);
	wh_queue_mark_uncharged(&queue->base);
	if (due_us != WH_NEVER)
		wh_timer_set(queue->base.shard->wheel, &queue->base.timer, due_us);
	wh_classic_page_in(queue);
}

/* Discards the messages that are neither ready nor unacknowledged. */
static void purge_waiting(struct wh_classic_queue *queue)
{
	if (queue->retries != NULL)
		wh_delay_purge(queue);
	if (queue->due_index != NULL)
		wh_due_index_purge(queue);
	if (queue->forwarder != NULL)
		wh_forwarder_destroy(queue->forwarder);
}

/* As in RabbitMQ, dead letters that have yet to be sent survive a purge. */
static void purge(struct wh_queue *base)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base);
	bool had_due_on_disk = queue->due_index != NULL && queue->due_index->on_disk.count > 0;
	bool had_parked_on_disk = queue->groups != NULL && wh_groups_purge(queue);

	purge_waiting(queue);
	if (queue->paging != NULL)
		wh_pager_purge_all(queue, had_due_on_disk || had_parked_on_disk);
	for (uint16_t priority = 0; priority < queue->subqueue_count; priority++)
		wh_discard_ready(queue, &queue->subqueues[priority]);
	wh_queue_count_ready(base, -base->ready, -base->ready_bytes);
	if (queue->retries != NULL)
		wh_retries_free_unused(queue);
	if (had_due_on_disk && base->durable && !base->args->is_delay_queue)
		wh_retries_store_again(queue);
}

static void destroy_one(struct wh_classic_queue *queue)
{
	if (queue->groups != NULL)
		wh_groups_destroy(queue);
	purge_waiting(queue);
	if (queue->due_index != NULL) {
		wh_wal_log_delete(&queue->due_index->swap);
		wh_heap_free(queue->base.shard->heap, queue->due_index);
		queue->due_index = NULL;
	}
	if (queue->deferred != NULL)
		wh_deferred_destroy(queue);
	if (queue->paging != NULL)
		wh_pager_destroy_all(queue);
	purge(&queue->base);
	if (queue->throttled != NULL)
		wh_throttle_end(queue);
	wh_list_remove(&queue->evict_link);
	wh_queue_fini(&queue->base);
	wh_heap_free(queue->base.shard->heap, queue);
}

static void destroy(struct wh_queue *base)
{
	if (WH_CLASSIC_QUEUE(base)->spool != NULL)
		destroy_one(WH_CLASSIC_QUEUE(base)->spool);
	destroy_one(WH_CLASSIC_QUEUE(base));
}

/* Delayed messages cannot be consumed, so only a delay queue, a purge or a deletion counts them. */
static uint64_t count(const struct wh_queue *base, enum wh_query query)
{
	const struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base);
	uint64_t deferred = query != WH_QUERY_COUNT && query != WH_QUERY_PURGE
				    ? wh_classic_deferred(queue).count
				    : 0;

	if (query == WH_QUERY_COUNT && !base->args->is_delay_queue)
		return base->ready + wh_due_index_overdue(queue);
	return base->ready + wh_classic_delayed(queue).count + wh_classic_in_backoff(queue) +
	       deferred;
}

static bool is_empty(const struct wh_queue *base)
{
	return count(base, WH_QUERY_DELETE) + wh_classic_spooled(WH_CLASSIC_QUEUE(base)).count == 0;
}

/* A deletion may be what has to make room for dead letters, so it never waits for room. */
static uint64_t draining(const struct wh_queue *base)
{
	return wh_dead_letter_is_blocked(base->shard)
		       ? 0
		       : wh_classic_unsent_letters(WH_CLASSIC_QUEUE(base));
}

/* The shard asks this of every queue whose size has changed, so eviction learns of it here. */
static struct wh_totals usage(struct wh_queue *base, uint64_t *requeue_bytes)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base);
	struct wh_totals all = { base->ready + base->unacknowledged,
				 base->ready_bytes + base->unacknowledged_bytes };

	wh_totals_add(&all, wh_classic_delayed(queue));
	wh_totals_add(&all, wh_classic_deferred(queue));
	wh_totals_add(&all, wh_classic_forwarding(queue));
	if (base->store_id != 0 && base->ready > 0)
		wh_evict_watch(queue);
	*requeue_bytes = base->unacknowledged * wh_classic_requeue_bytes(base);
	return all;
}

static void init_consumer(struct wh_queue_consumer *base, const struct wh_msg_consume *msg)
{
	(void)msg;
	wh_list_init(&WH_CLASSIC_CONSUMER(base)->served_link);
}

static void fini_consumer(struct wh_queue_consumer *base)
{
	struct wh_classic_queue *queue = WH_CLASSIC_QUEUE(base->queue);
	struct wh_shard *shard = base->queue->shard;

	if (queue->retries != NULL && base->next_number > 0)
		wh_isolation_unskip_all(queue);
	if (queue->paging != NULL)
		wh_timer_set(shard->wheel, &queue->paging->evict, shard->now_us + WH_IDLE_US);
	wh_window_clear(&WH_CLASSIC_CONSUMER(base)->deliveries, shard->heap);
}

/* A message that is being forwarded must be in only one queue when the store closes. */
static bool may_halt(const struct wh_queue_type *type)
{
	return WH_CONTAINER_OF(type, struct wh_classic_shard, type)->unfinished == 0;
}

static const struct wh_queue_type classic_type = {
	.create = wh_classic_create,
	.destroy = destroy,
	.args_changed = args_changed,
	.restore = wh_classic_restore,
	.take_load = wh_classic_take_load,
	.enqueue = wh_classic_enqueue,
	.dispatch = wh_classic_dispatch,
	.answer_gets = wh_classic_answer_gets,
	.count = count,
	.is_empty = is_empty,
	.purge = purge,
	.draining = draining,
	.usage = usage,
	.stats = wh_classic_stats,
	.peek = wh_classic_peek,
	.consumer_bytes = sizeof(struct wh_classic_consumer),
	.init_consumer = init_consumer,
	.fini_consumer = fini_consumer,
	.settle = wh_classic_settle,
	.release = wh_classic_release,
	.consumer_stats = wh_classic_consumer_stats,
	.prefetch_enqueue = wh_classic_prefetch_enqueue,
	.prefetch_settle = wh_classic_prefetch_settle,
	.set_memory_level = wh_classic_set_memory_level,
	.set_paging = wh_evict_set_limits,
	.may_halt = may_halt,
};

void wh_classic_init(struct wh_classic_shard *classic, struct wh_shard *shard)
{
	*classic =
		(struct wh_classic_shard){ classic_type, shard, .unacknowledged_max = UINT64_MAX };
	shard->types[WH_TYPE_CLASSIC] = &classic->type;
	wh_list_init(&classic->evictable);
	wh_list_init(&classic->visited);
	wh_timer_init(&classic->evict_timer, wh_evict_on_shard_timer);
	wh_timer_init(&classic->discard_timer, wh_discard_on_timer);
}
