#include "control/meta/queue.h"

#include "control/meta/deletion.h"
#include "control/meta/delivery_counts.h"
#include "control/meta/persist.h"
#include "control/meta/policy.h"
#include "control/meta/position.h"

/* A shard may have this many queues, and this fraction, more than the one with the fewest. */
#define IMBALANCE_MIN 2
#define IMBALANCE_SHARE 4

#define QUORUM_DELIVERY_LIMIT 20 /* RabbitMQ's default */
#define CACHE_TTL_MS (10 * 60 * 1000)

struct wh_meta_queue *wh_meta_queue_find(const struct wh_vhost *vhost, struct wh_bytes name)
{
	struct wh_named *named = wh_namemap_get(&vhost->queues_by_name, name);

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_meta_queue, resource.named) : NULL;
}

void wh_meta_queue_await(struct wh_meta_queue *queue, struct wh_completion *completion,
			 wh_completion_fn *then)
{
	completion->then = then;
	wh_list_append(&queue->waiters, &completion->link);
}

static struct wh_meta_queue *queue_of(struct wh_completion *completion)
{
	return WH_CONTAINER_OF(completion, struct wh_meta_queue, completion);
}

static void on_change_done(struct wh_completion *completion)
{
	struct wh_meta_queue *queue = queue_of(completion);

	queue->is_changing = false;
	if (queue->delete_scheduled)
		wh_meta_queue_schedule_delete(queue);
	wh_completions_run(&queue->waiters);
}

static void add_to_routes(const struct wh_meta_queue *queue)
{
	WH_FOR_EACH_BIT(core, wh_control_all_cores(queue->meta->base))
		WH_SEND_WITH_TAIL(
			queue->meta->ipc, core, WH_MSG_ADD_QUEUE, queue->resource.named.name,
			(struct wh_msg_route){ queue->resource.id, queue->resource.vhost->id,
					       wh_meta_is_delay_queue(queue) });
}

static void on_created(struct wh_completion *completion)
{
	add_to_routes(queue_of(completion));
	wh_completion_sync_all(queue_of(completion)->meta->base, completion, on_change_done);
}

static void on_expiry(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_meta_queue *queue = WH_CONTAINER_OF(timer, struct wh_meta_queue, expiry);

	(void)now_us;
	if (queue->consumer_count == 0)
		wh_meta_queue_schedule_delete(queue);
}

void wh_meta_queue_touch(struct wh_meta_queue *queue)
{
	struct wh_meta *meta = queue->meta;

	if (queue->expires_ms > 0)
		wh_timer_set(&meta->base->wheel, &queue->expiry,
			     meta->base->now_us + queue->expires_ms * WH_MILLISECOND_US);
}

/* Of those with the fewest queues, prefers `least`. */
static unsigned least_loaded_shard(const struct wh_meta *meta, unsigned least)
{
	WH_FOR_EACH_BIT(core, wh_control_all_cores(meta->base)) {
		if (meta->queues_on_core[core] < meta->queues_on_core[least])
			least = (unsigned)core;
	}
	return least;
}

/* A connection that declares a queue usually goes on to use it, and its messages then cross no ring
 * if the queue is on its core. One that declares several in a row is more likely to be setting
 * them up for others, so only its first is placed by that rule. */
static unsigned choose_shard(struct wh_meta *meta, const struct wh_meta_queue_options *options)
{
	if (options->owner != 0)
		return wh_id_core(options->owner);

	unsigned own = wh_id_core(options->declarer), least = least_loaded_shard(meta, own);
	size_t fewest = meta->queues_on_core[least];
	bool is_first = options->declarer != 0 && options->declarer != meta->last_declarer;

	meta->last_declarer = options->declarer;
	return is_first && meta->queues_on_core[own] <
				       fewest + fewest / IMBALANCE_SHARE + IMBALANCE_MIN
		       ? own
		       : least;
}

struct wh_meta_queue_options wh_meta_queue_options_of(const struct wh_method *declare,
						      const struct wh_meta_queue_args *arguments)
{
	return (struct wh_meta_queue_options){
		.name = declare->queue,
		.arguments = declare->arguments,
		.durable = declare->durable,
		.auto_delete = declare->auto_delete,
		.quorum = arguments->quorum,
		.stream = arguments->shard.is_stream,
		.single_active = arguments->shard.single_active,
	};
}

/* The tail of an IPC message to the shard. It is empty if the queue needs no arguments. */
static struct wh_bytes args_tail(const struct wh_queue_args *args)
{
	bool is_needed = wh_queue_args_affect_ready(args) || args->single_active ||
			 args->dead_letters || args->counts_deliveries || args->is_stream ||
			 args->deduplicates;

	if (args->has_groups)
		return wh_bytes_of(args, sizeof(*args));
	return wh_bytes_of(args, is_needed ? offsetof(struct wh_queue_args, group_header) : 0);
}

/* RabbitMQ drops a message at its default delivery limit. Here that default applies only if the
 * queue has a dead-letter exchange. Otherwise such a message is requeued at the back. */
static void apply_quorum_defaults(struct wh_meta_queue_args *arguments)
{
	struct wh_queue_args *args = &arguments->shard;

	if (!arguments->has_delivery_limit && args->dead_letters)
		args->delivery_limit = QUORUM_DELIVERY_LIMIT;
	else if (!arguments->has_delivery_limit)
		args->requeues_in_place = QUORUM_DELIVERY_LIMIT;
	else if (args->delivery_limit == WH_UNLIMITED)
		args->requeues_in_place = 0;
}

/* Without a minimum, retries are not delayed. Without a maximum, the delay does not grow. */
static void derive_args(const struct wh_meta_queue *queue, struct wh_queue_args *args)
{
	args->vhost = queue->resource.vhost->id;
	if (args->cache_ttl_ms == WH_UNLIMITED)
		args->cache_ttl_ms = (uint64_t)CACHE_TTL_MS;
	if (args->retry_min_ms == 0)
		args->retry_type = WH_RETRY_DISABLED;
	args->retry_max_ms = WH_MAX(args->retry_max_ms, args->retry_min_ms);
	args->counts_deliveries = queue->options.quorum || args->delivery_limit != WH_UNLIMITED ||
				  args->retry_type != WH_RETRY_DISABLED;
	if (!wh_meta_is_delay_queue(queue))
		return;
	args->is_delay_queue = args->dead_letters = true;
	args->dead_letter_exchange = wh_name_of(wh_meta_delayed_exchange_name(queue));
}

/* Merges the queue's arguments and policies. Applies the control core's part of the result, and
 * returns the shard's part. */
static struct wh_queue_args compute_effective_args(struct wh_meta_queue *queue)
{
	struct wh_method declare = { .queue = queue->options.name,
				     .arguments = queue->options.arguments,
				     .durable = queue->options.durable };
	struct wh_meta_queue_args arguments;

	wh_meta_queue_args_parse_stored(&declare, &arguments);
	wh_policies_apply(&queue->resource, &arguments);
	if (arguments.quorum)
		apply_quorum_defaults(&arguments);
	derive_args(queue, &arguments.shard);
	queue->default_prefetch = arguments.default_prefetch != WH_UNLIMITED
					  ? (uint16_t)arguments.default_prefetch
					  : queue->meta->base->settings.default_prefetch;
	queue->meta->admission->subqueue_count -= queue->subqueues;
	queue->subqueues = wh_queue_args_subqueues(&arguments.shard);
	queue->meta->admission->subqueue_count += queue->subqueues;
	queue->consumer_timeout_ms = arguments.consumer_timeout_ms;
	if (queue->expires_ms != arguments.expires_ms) {
		queue->expires_ms = arguments.expires_ms;
		wh_timer_stop(&queue->expiry);
		wh_meta_queue_touch(queue);
	}
	return arguments.shard;
}

static void update_next_prefetch(struct wh_task *task)
{
	struct wh_meta_queue *queue = WH_CONTAINER_OF(task, struct wh_meta_queue, task);
	struct wh_list *link = queue->prefetch_cursor;

	if (link == &queue->consumers) {
		wh_task_end(task);
		return;
	}
	queue->prefetch_cursor = link->next;
	queue->meta->consumer_hooks->update_prefetch(link);
}

void wh_meta_queue_apply_policy(struct wh_meta_queue *queue)
{
	uint16_t prefetch = queue->default_prefetch;
	struct wh_queue_args args = compute_effective_args(queue);

	WH_SEND_WITH_TAIL(queue->meta->ipc, wh_id_core(queue->resource.id), WH_MSG_QUEUE_ARGS,
			  args_tail(&args), (struct wh_msg_queue_args){ queue->resource.id });
	if (queue->default_prefetch == prefetch)
		return;
	queue->prefetch_cursor = queue->consumers.next;
	wh_task_start(queue->meta->base, &queue->task, update_next_prefetch);
	for (unsigned steps = 0; steps < WH_STEPS_PER_POLL && wh_task_is_running(&queue->task);
	     steps++)
		update_next_prefetch(&queue->task);
}

static void create_on_shard(struct wh_meta_queue *queue)
{
	struct wh_queue_args args = compute_effective_args(queue);
	uint64_t store_id = queue->resource.store_id;
	struct wh_msg_query create = { .queue = queue->resource.id,
				       .query = WH_QUERY_CREATE,
				       .durable = store_id != 0,
				       .store_id = store_id };
	struct wh_meta *meta = queue->meta;

	wh_tenant_charge(meta->admission, &queue->resource.vhost->tenant);
	/* A queue that is not durable still needs a store id, for paging out. */
	if (store_id == 0 && meta->store != NULL)
		create.store_id = wh_store_new_id(meta->store);
	wh_completion_ask(meta->base, &queue->completion, wh_bit(wh_id_core(create.queue)), create,
			  args_tail(&args), meta->is_restoring ? on_change_done : on_created);
	/* In a restore nobody publishes yet, and the queue's bindings are sent right after this. */
	if (meta->is_restoring)
		add_to_routes(queue);
}

struct wh_meta_queue *wh_meta_queue_create(struct wh_meta *meta, struct wh_vhost *vhost,
					   const struct wh_meta_queue_options *options,
					   uint64_t store_id,
					   const struct wh_policy_match *policies)
{
	unsigned shard = choose_shard(meta, options);

	wh_tenant_charge(meta->admission, &vhost->tenant);

	struct wh_meta_queue *queue = wh_heap_alloc(
		meta->heap, sizeof(*queue) + options->name.size + options->arguments.size);

	*queue = (struct wh_meta_queue){
		.resource.id = wh_control_new_id(meta->base, shard),
		.resource.vhost = vhost,
		.resource.store_id = store_id,
		.meta = meta,
		.options = *options,
		.is_changing = true,
	};
	queue->options.name.data = queue->storage;
	queue->options.arguments.data = queue->storage + options->name.size;
	wh_copy(wh_copy(queue->storage, options->name), options->arguments);
	queue->resource.named.name = queue->options.name;
	wh_policies_set(meta, &queue->resource, policies);
	wh_timer_init(&queue->expiry, on_expiry);
	wh_list_init(&queue->resource.incoming);
	wh_list_init(&queue->consumers);
	wh_list_init(&queue->positions);
	wh_task_init(&queue->task);
	wh_list_init(&queue->waiters);
	wh_list_init(&queue->owner_link);
	wh_namemap_add(&vhost->queues_by_name, meta->heap, &queue->resource.named);
	wh_registry_add(&meta->queues, &queue->registry_link);
	if (store_id != 0)
		wh_idmap_put(&meta->queues_by_id, meta->heap, queue->resource.id, queue);
	meta->queues_on_core[shard]++;
	vhost->queue_count += !wh_meta_queue_is_internal(options);
	create_on_shard(queue);
	return queue;
}

static void notify_deleter(struct wh_meta_queue *queue)
{
	struct wh_completion *on_delete = queue->on_delete;

	queue->on_delete = NULL;
	if (on_delete != NULL)
		on_delete->then(on_delete);
}

static void on_unrouted(struct wh_completion *completion)
{
	struct wh_meta_queue *queue = queue_of(completion);

	wh_namemap_remove(&queue->resource.vhost->queues_by_name, queue->meta->heap,
			  &queue->resource.named);
	wh_list_remove(&queue->owner_link);
	notify_deleter(queue);
	wh_completions_run(&queue->waiters);
	wh_heap_free(queue->meta->heap, queue);
}

static void on_unpersisted(struct wh_completion *completion)
{
	wh_completion_sync_all(queue_of(completion)->meta->base, completion, on_unrouted);
}

static void on_unbound(struct wh_completion *completion)
{
	const struct wh_meta_queue *queue = queue_of(completion);

	if (queue->resource.store_id != 0)
		wh_store_await_commit(queue->meta->store, completion, on_unpersisted);
	else
		on_unpersisted(completion);
}

static void cancel_next_consumer(struct wh_task *task)
{
	struct wh_meta_queue *queue = WH_CONTAINER_OF(task, struct wh_meta_queue, task);

	if (!wh_list_empty(&queue->consumers)) {
		queue->meta->consumer_hooks->cancel(queue->consumers.next);
		return;
	}
	if (!wh_list_empty(&queue->positions)) {
		wh_meta_position_delete(
			WH_LIST_FIRST(&queue->positions, struct wh_meta_position, link));
		return;
	}
	wh_task_end(task);
	wh_delete_bindings_to(queue->meta, &queue->resource, &queue->completion, on_unbound);
}

/* The shard deletes its queue first, since only it can check for emptiness and delete in one step.
 * A message that is still routed there in the meantime is dropped. */
static void on_deleted(struct wh_completion *completion)
{
	struct wh_meta_queue *queue = queue_of(completion);
	struct wh_meta *meta = queue->meta;

	if (queue->on_delete != NULL)
		queue->on_delete->reply = completion->reply;
	if (completion->reply.refused) {
		notify_deleter(queue);
		on_change_done(completion);
		return;
	}
	wh_registry_remove(&meta->queues, &queue->registry_link);
	meta->queues_on_core[wh_id_core(queue->resource.id)]--;
	meta->admission->subqueue_count -= queue->subqueues;
	queue->resource.vhost->queue_count -= !wh_meta_queue_is_internal(&queue->options);
	wh_idmap_remove(&meta->queues_by_id, meta->heap, queue->resource.id);
	queue->resource.is_deleted = true;
	queue->expires_ms = 0;
	wh_timer_stop(&queue->expiry);
	wh_delivery_counts_clear(queue);
	wh_meta_unpersist(meta, queue->resource.store_id);
	wh_meta_unroute(meta, queue->resource.id);
	wh_task_start(meta->base, &queue->task, cancel_next_consumer);
}

void wh_meta_queue_delete(struct wh_meta_queue *queue, bool if_empty,
			  struct wh_completion *completion, wh_completion_fn *then)
{
	queue->is_changing = true;
	queue->on_delete = completion;
	if (completion != NULL)
		completion->then = then;
	wh_completion_query(queue->meta->base, &queue->completion, queue->resource.id,
			    if_empty ? WH_QUERY_DELETE_IF_EMPTY : WH_QUERY_DELETE, on_deleted);
}

void wh_meta_queue_schedule_delete(struct wh_meta_queue *queue)
{
	queue->delete_scheduled = true;
	wh_list_remove(&queue->owner_link);
	if (!queue->is_changing)
		wh_meta_queue_delete(queue, false, NULL, NULL);
}
