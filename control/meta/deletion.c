#include "control/meta/deletion.h"

#include "control/meta/delay_queue.h"
#include "control/meta/persist.h"

/* Owner: the control core. */
struct deletion {
	struct wh_meta *meta;
	struct wh_task task;
	struct wh_resource *queue; /* whose bindings go, or NULL */
	struct wh_list exchanges;  /* that are deleted, but not yet freed */
	struct wh_completion *completion;
};

/* When a virtual host is deleted, its queues have gone first. */
static void delete_delay_queue(const struct wh_exchange *exchange)
{
	struct wh_meta_queue *delay_queue =
		exchange->delays ? wh_meta_delay_queue_find(exchange->resource.vhost,
							    exchange->resource.named.name)
				 : NULL;

	if (delay_queue != NULL)
		wh_meta_queue_schedule_delete(delay_queue);
}

/* It takes the exchange over from any deletion that has it. */
static void add_exchange(struct deletion *deletion, struct wh_exchange *exchange)
{
	struct wh_meta *meta = deletion->meta;

	if (!exchange->resource.is_deleted) {
		exchange->resource.is_deleted = true;
		wh_meta_unroute(meta, exchange->resource.id);
		wh_meta_unpersist(meta, exchange->resource.store_id);
		delete_delay_queue(exchange);
		wh_namemap_remove(&exchange->resource.vhost->exchanges_by_name, meta->heap,
				  &exchange->resource.named);
	}
	wh_list_remove(&exchange->deleting_link);
	wh_list_append(&deletion->exchanges, &exchange->deleting_link);
}

static void remove_binding(struct deletion *deletion, struct wh_binding *binding)
{
	struct wh_exchange *source = binding->source;
	struct wh_meta *meta = deletion->meta;

	wh_meta_unroute(meta, binding->id);
	wh_meta_unpersist(meta, binding->store_id);
	wh_namemap_remove(&meta->bindings_by_identity, meta->heap, &binding->identity);
	wh_registry_remove(&meta->bindings, &binding->registry_link);
	wh_list_remove(&binding->source_link);
	wh_list_remove(&binding->destination_link);
	wh_heap_free(meta->heap, binding);
	if (source->auto_delete && wh_list_empty(&source->outgoing) &&
	    !source->resource.is_deleted && !wh_survives_shutdown(meta, &source->resource))
		add_exchange(deletion, source);
}

static struct wh_binding *first_incoming(const struct wh_resource *resource)
{
	return resource != NULL && !wh_list_empty(&resource->incoming)
		       ? WH_LIST_FIRST(&resource->incoming, struct wh_binding, destination_link)
		       : NULL;
}

/* NULL if the first exchange is to be freed next, or nothing is left. */
static struct wh_binding *next_binding(const struct deletion *deletion)
{
	struct wh_binding *binding = first_incoming(deletion->queue);

	if (binding != NULL || wh_list_empty(&deletion->exchanges))
		return binding;

	const struct wh_exchange *exchange =
		WH_LIST_FIRST(&deletion->exchanges, struct wh_exchange, deleting_link);

	return wh_list_empty(&exchange->outgoing)
		       ? first_incoming(&exchange->resource)
		       : WH_LIST_FIRST(&exchange->outgoing, struct wh_binding, source_link);
}

static bool is_done(const struct deletion *deletion)
{
	return first_incoming(deletion->queue) == NULL && wh_list_empty(&deletion->exchanges);
}

static void remove_next(struct deletion *deletion)
{
	struct wh_binding *binding = next_binding(deletion);

	if (binding != NULL) {
		remove_binding(deletion, binding);
		return;
	}

	struct wh_exchange *exchange =
		WH_LIST_POP(&deletion->exchanges, struct wh_exchange, deleting_link);

	wh_registry_remove(&deletion->meta->exchanges, &exchange->registry_link);
	wh_heap_free(deletion->meta->heap, exchange);
}

/* Other clients' confirms would wait behind the records. A disk in trouble holds up no deletion. */
static bool must_wait_for_store(const struct wh_meta *meta, const struct wh_binding *next)
{
	return next != NULL && next->store_id != 0 && !wh_store_keeps_up(meta->store) &&
	       wh_store_disk_level(meta->store) == WH_DISK_OK &&
	       !wh_store_status(meta->store).is_failing;
}

static void finish(struct deletion *deletion)
{
	struct wh_completion *completion = deletion->completion;

	wh_task_end(&deletion->task);
	wh_heap_free(deletion->meta->heap, deletion);
	completion->then(completion);
}

static void step(struct wh_task *task)
{
	struct deletion *deletion = WH_CONTAINER_OF(task, struct deletion, task);

	if (is_done(deletion))
		finish(deletion);
	else if (!must_wait_for_store(deletion->meta, next_binding(deletion)))
		remove_next(deletion);
}

static struct deletion *create(struct wh_meta *meta, struct wh_completion *completion,
			       wh_completion_fn *then)
{
	struct deletion *deletion = wh_heap_alloc(meta->heap, sizeof(*deletion));

	*deletion = (struct deletion){ meta, .completion = completion };
	completion->then = then;
	wh_task_init(&deletion->task);
	wh_list_init(&deletion->exchanges);
	return deletion;
}

static void start(struct deletion *deletion)
{
	if (is_done(deletion))
		finish(deletion);
	else
		wh_task_start(deletion->meta->base, &deletion->task, step);
}

void wh_delete_exchange(struct wh_meta *meta, struct wh_exchange *exchange,
			struct wh_completion *completion, wh_completion_fn *then)
{
	struct deletion *deletion = create(meta, completion, then);

	add_exchange(deletion, exchange);
	start(deletion);
}

void wh_delete_binding(struct wh_meta *meta, struct wh_binding *binding,
		       struct wh_completion *completion, wh_completion_fn *then)
{
	struct deletion *deletion = create(meta, completion, then);

	remove_binding(deletion, binding);
	start(deletion);
}

void wh_delete_bindings_to(struct wh_meta *meta, struct wh_resource *queue,
			   struct wh_completion *completion, wh_completion_fn *then)
{
	struct deletion *deletion = create(meta, completion, then);

	deletion->queue = queue;
	start(deletion);
}

void wh_delete_exchange_now(struct wh_meta *meta, struct wh_exchange *exchange)
{
	struct deletion deletion = { meta };

	wh_list_init(&deletion.exchanges);
	add_exchange(&deletion, exchange);
	while (!is_done(&deletion))
		remove_next(&deletion);
}
