#include "control/meta/queue.h"

#include "control/conn/consumer.h"
#include "control/meta/deletion.h"
#include "control/meta/delivery_counts.h"
#include "control/meta/durable.h"
#include "control/meta/policy.h"
#include "control/store/store.h"

#define QUORUM_DELIVERY_LIMIT 20 /* RabbitMQ's default */

struct wh_queue *wh_queue_find(const struct wh_vhost *vhost, struct wh_bytes name)
{
	struct wh_named *named = wh_namemap_get(&vhost->queues_by_name, name);

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_queue, terminus.named) : NULL;
}

void wh_queue_await(struct wh_queue *queue, struct wh_completion *completion,
		    wh_completion_fn *then)
{
	completion->then = then;
	wh_list_append(&queue->waiting, &completion->link);
}

/* Those who are woken may change the queue again, or wait for it again. */
static void wake(struct wh_control *control, struct wh_list *waiting)
{
	struct wh_list woken;

	wh_list_init(&woken);
	wh_list_splice(&woken, waiting);
	while (!wh_list_empty(&woken)) {
		struct wh_completion *completion = WH_LIST_POP(&woken, struct wh_completion, link);

		completion->then(control, completion);
	}
}

static void on_settled(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_queue *queue = WH_CONTAINER_OF(completion, struct wh_queue, completion);

	queue->changing = false;
	if (queue->doomed)
		wh_queue_doom(control, queue);
	wake(control, &queue->waiting);
}

static void route(struct wh_control *control, const struct wh_queue *queue)
{
	WH_FOR_EACH_BIT(core, wh_control_all_cores(control))
		WH_SEND_WITH_TAIL(control->ipc, core, WH_MSG_ADD_QUEUE, queue->terminus.named.name,
				  (struct wh_msg_route){ queue->terminus.id,
							 queue->terminus.vhost->id,
							 wh_queue_is_holder(queue) });
}

static void on_created(struct wh_control *control, struct wh_completion *completion)
{
	route(control, WH_CONTAINER_OF(completion, struct wh_queue, completion));
	wh_completion_sync(control, completion, wh_control_all_cores(control), on_settled);
}

static void on_expiry(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_queue *queue = WH_CONTAINER_OF(timer, struct wh_queue, expiry);

	(void)now_us;
	if (queue->consumer_count == 0)
		wh_queue_doom(queue->control, queue);
}

void wh_queue_note_use(struct wh_queue *queue)
{
	struct wh_control *control = queue->control;

	if (queue->expires_ms > 0)
		wh_timer_set(&control->wheel, &queue->expiry,
			     control->now_us + queue->expires_ms * WH_MILLISECOND_US);
}

static unsigned emptiest_shard(const struct wh_control *control)
{
	unsigned emptiest = 0;

	WH_FOR_EACH_BIT(core, wh_control_all_cores(control)) {
		if (control->cores[core].queues < control->cores[emptiest].queues)
			emptiest = (unsigned)core;
	}
	return emptiest;
}

struct wh_queue_options wh_queue_options_of(const struct wh_method *declare,
					    const struct wh_queue_arguments *arguments)
{
	return (struct wh_queue_options){
		.name = declare->queue,
		.arguments = declare->arguments,
		.durable = declare->durable,
		.auto_delete = declare->auto_delete,
		.quorum = arguments->quorum,
		.single_active = arguments->rules.single_active,
	};
}

/* NULL for a queue that has no use for them. */
static const struct wh_queue_args *rules_if_any(const struct wh_queue_args *rules)
{
	return wh_rules_inspect(rules) || rules->single_active || rules->dead_letters ||
			       rules->counts_deliveries
		       ? rules
		       : NULL;
}

/* RabbitMQ drops a message at its default limit. Here that limit applies only where the message has
 * somewhere to go; otherwise it only makes way for the others. */
static void complete_quorum_rules(struct wh_queue_arguments *arguments)
{
	struct wh_queue_args *rules = &arguments->rules;

	if (!arguments->has_delivery_limit && rules->dead_letters)
		rules->delivery_limit = QUORUM_DELIVERY_LIMIT;
	else if (!arguments->has_delivery_limit)
		rules->requeues_in_place = QUORUM_DELIVERY_LIMIT;
	else if (rules->delivery_limit == WH_UNLIMITED)
		rules->requeues_in_place = 0;
}

/* Without a minimum nothing is delayed, and without a maximum the delay does not grow. */
static void complete_rules(const struct wh_queue *queue, struct wh_queue_args *rules)
{
	rules->host = queue->terminus.vhost->id;
	if (rules->retry_min_ms == 0)
		rules->retry_type = WH_RETRY_DISABLED;
	rules->retry_max_ms = WH_MAX(rules->retry_max_ms, rules->retry_min_ms);
	rules->counts_deliveries = queue->options.quorum || rules->delivery_limit != WH_UNLIMITED ||
				   rules->retry_type != WH_RETRY_DISABLED;
	if (!wh_queue_is_holder(queue))
		return;
	rules->is_holder = rules->dead_letters = true;
	rules->dead_letter_exchange = wh_name_of(wh_holder_exchange_name(queue));
}

/* Puts its arguments and its policies together. Control's part takes effect, and the shard's is
 * returned. */
static struct wh_queue_args settle_terms(struct wh_queue *queue)
{
	struct wh_method declare = { .queue = queue->options.name,
				     .arguments = queue->options.arguments,
				     .durable = queue->options.durable };
	struct wh_queue_arguments arguments;
	struct wh_error error;

	wh_queue_arguments_read(&declare, &arguments, &error);
	wh_policies_apply(&queue->terminus, &arguments);
	if (arguments.quorum)
		complete_quorum_rules(&arguments);
	complete_rules(queue, &arguments.rules);
	queue->default_prefetch = arguments.default_prefetch != WH_UNLIMITED
					  ? (uint16_t)arguments.default_prefetch
					  : queue->control->settings.default_prefetch;
	queue->control->subqueues -= queue->subqueues;
	queue->subqueues = wh_rules_subqueues(&arguments.rules);
	queue->control->subqueues += queue->subqueues;
	queue->consumer_timeout_ms = arguments.consumer_timeout_ms;
	if (queue->expires_ms != arguments.expires_ms) {
		queue->expires_ms = arguments.expires_ms;
		wh_timer_stop(&queue->expiry);
		wh_queue_note_use(queue);
	}
	return arguments.rules;
}

static void review_consumer(struct wh_control *control, struct wh_chore *chore)
{
	struct wh_queue *queue = WH_CONTAINER_OF(chore, struct wh_queue, chore);
	struct wh_list *link = queue->next_review;

	if (link == &queue->consumers) {
		wh_chore_end(chore);
		return;
	}
	queue->next_review = link->next;
	wh_subscription_review_prefetch(control,
					WH_CONTAINER_OF(link, struct wh_subscription, queue_link));
}

void wh_queue_apply_policy(struct wh_control *control, struct wh_queue *queue)
{
	uint16_t prefetch = queue->default_prefetch;
	struct wh_queue_args rules = settle_terms(queue);

	WH_SEND_WITH_TAIL(control->ipc, wh_id_core(queue->terminus.id), WH_MSG_QUEUE_ARGS,
			  wh_bytes_of(&rules, rules_if_any(&rules) != NULL ? sizeof(rules) : 0),
			  (struct wh_msg_queue_args){ queue->terminus.id });
	if (queue->default_prefetch == prefetch)
		return;
	queue->next_review = queue->consumers.next;
	wh_chore_start(control, &queue->chore, review_consumer);
	for (unsigned steps = 0; steps < WH_STEPS_PER_POLL && wh_chore_is_running(&queue->chore);
	     steps++)
		review_consumer(control, &queue->chore);
}

static void create_on_shard(struct wh_control *control, struct wh_queue *queue)
{
	struct wh_queue_args rules = settle_terms(queue);
	uint64_t key = queue->terminus.key;
	struct wh_msg_query create = { .queue = queue->terminus.id,
				       .durable = key != 0,
				       .key = key };

	wh_tenant_charge(control, queue->terminus.vhost);
	/* One that is not durable still pages out. */
	if (key == 0 && control->store != NULL)
		create.key = wh_store_new_key(control->store);
	wh_completion_create_queue(control, &queue->completion, create, rules_if_any(&rules),
				   control->restoring ? on_settled : on_created);
	/* Nobody publishes yet, and its bindings follow at once. */
	if (control->restoring)
		route(control, queue);
}

struct wh_queue *wh_queue_create(struct wh_control *control, struct wh_vhost *vhost,
				 const struct wh_queue_options *options, uint64_t key)
{
	unsigned shard = options->owner != 0 ? wh_id_core(options->owner) : emptiest_shard(control);
	wh_tenant_charge(control, vhost);

	struct wh_queue *queue = wh_heap_alloc(control->heap, sizeof(*queue) + options->name.size +
								      options->arguments.size);

	*queue = (struct wh_queue){
		.terminus.id = wh_control_new_id(control, shard),
		.terminus.vhost = vhost,
		.terminus.key = key,
		.control = control,
		.options = *options,
		.changing = true,
	};
	queue->options.name.data = queue->storage;
	queue->options.arguments.data = queue->storage + options->name.size;
	wh_copy(wh_copy(queue->storage, options->name), options->arguments);
	queue->terminus.named.name = queue->options.name;
	wh_policies_choose(control, &queue->terminus);
	wh_timer_init(&queue->expiry, on_expiry);
	wh_list_init(&queue->terminus.incoming);
	wh_list_init(&queue->consumers);
	wh_chore_init(&queue->chore);
	wh_list_init(&queue->waiting);
	wh_list_init(&queue->owner_link);
	wh_namemap_add(&vhost->queues_by_name, control->heap, &queue->terminus.named);
	wh_registry_add(&control->queues, &queue->registry_link);
	if (key != 0)
		wh_idmap_put(&control->queues_by_id, control->heap, queue->terminus.id, queue);
	control->cores[shard].queues++;
	vhost->queue_count += !wh_queue_is_internal(options);
	create_on_shard(control, queue);
	return queue;
}

static void answer_deleter(struct wh_control *control, struct wh_queue *queue)
{
	struct wh_completion *deleter = queue->deleter;

	queue->deleter = NULL;
	if (deleter != NULL)
		deleter->then(control, deleter);
}

static void on_unrouted(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_queue *queue = WH_CONTAINER_OF(completion, struct wh_queue, completion);

	wh_namemap_remove(&queue->terminus.vhost->queues_by_name, control->heap,
			  &queue->terminus.named);
	wh_list_remove(&queue->owner_link);
	answer_deleter(control, queue);
	wake(control, &queue->waiting);
	wh_heap_free(control->heap, queue);
}

static void on_forgotten(struct wh_control *control, struct wh_completion *completion)
{
	wh_completion_sync(control, completion, wh_control_all_cores(control), on_unrouted);
}

static void on_unbound(struct wh_control *control, struct wh_completion *completion)
{
	if (WH_CONTAINER_OF(completion, struct wh_queue, completion)->terminus.key != 0)
		wh_store_await(control->store, completion, on_forgotten);
	else
		on_forgotten(control, completion);
}

static void evict_consumer(struct wh_control *control, struct wh_chore *chore)
{
	struct wh_queue *queue = WH_CONTAINER_OF(chore, struct wh_queue, chore);

	if (!wh_list_empty(&queue->consumers)) {
		wh_subscription_evict(control, WH_LIST_FIRST(&queue->consumers,
							     struct wh_subscription, queue_link));
		return;
	}
	wh_chore_end(chore);
	wh_delete_bindings_to(control, &queue->terminus, &queue->completion, on_unbound);
}

/* The shard goes first, since only it can tell whether the queue is empty, and delete it in the
 * same step. A publish that is routed there in the meantime is dropped with the queue. */
static void on_deleted(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_queue *queue = WH_CONTAINER_OF(completion, struct wh_queue, completion);

	if (queue->deleter != NULL)
		queue->deleter->answer = completion->answer;
	if (completion->answer.refused) {
		answer_deleter(control, queue);
		on_settled(control, completion);
		return;
	}
	wh_registry_remove(&control->queues, &queue->registry_link);
	control->cores[wh_id_core(queue->terminus.id)].queues--;
	control->subqueues -= queue->subqueues;
	queue->terminus.vhost->queue_count -= !wh_queue_is_internal(&queue->options);
	wh_idmap_remove(&control->queues_by_id, control->heap, queue->terminus.id);
	queue->terminus.is_deleted = true;
	queue->expires_ms = 0;
	wh_timer_stop(&queue->expiry);
	wh_attempts_forget_all(control, queue);
	wh_durable_forget(control, queue->terminus.key);
	wh_control_unroute(control, queue->terminus.id);
	wh_chore_start(control, &queue->chore, evict_consumer);
}

void wh_queue_delete(struct wh_control *control, struct wh_queue *queue, bool if_empty,
		     struct wh_completion *completion, wh_completion_fn *then)
{
	queue->changing = true;
	queue->deleter = completion;
	if (completion != NULL)
		completion->then = then;
	wh_completion_query(control, &queue->completion, queue->terminus.id,
			    if_empty ? WH_QUERY_DELETE_IF_EMPTY : WH_QUERY_DELETE, on_deleted);
}

void wh_queue_doom(struct wh_control *control, struct wh_queue *queue)
{
	queue->doomed = true;
	wh_list_remove(&queue->owner_link);
	if (!queue->changing)
		wh_queue_delete(control, queue, false, NULL, NULL);
}
