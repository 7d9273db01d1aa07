#include "control/meta/deletion.h"

#include "control/meta/delay_queue.h"
#include "control/meta/persist.h"

/* Owner: the control core. */
struct deletion {
	struct wh_meta *meta;
	struct wh_task task;
	struct wh_resource *queue; /* the queue whose bindings are to be removed, or NULL */
	struct wh_list exchanges;  /* deleted, but not yet freed */
	struct wh_completion *completion;
};

/* Deletes the exchange, or takes it over from the deletion that has already done so. */
static void add_exchange(struct deletion *deletion, struct wh_exchange *exchange)
{
	struct wh_meta *meta = deletion->meta;
	struct wh_resource *resource = &exchange->resource;

	if (!resource->is_deleted) {
		/* If the vhost is being deleted, the delay queue may be gone already. */
		struct wh_meta_queue *delay_queue =
			wh_meta_delay_queue_find(resource->vhost, resource->named.name);

		resource->is_deleted = true;
		wh_meta_unroute(meta, resource->id);
		wh_meta_unpersist(meta, resource->store_id);
		if (exchange->delays && delay_queue != NULL)
			wh_meta_queue_schedule_delete(delay_queue);
		wh_namemap_remove(&resource->vhost->exchanges_by_name, meta->heap,
				  &resource->named);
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

/* Returns NULL if the first exchange has no bindings left, or if the deletion is done. */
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

/* Paces the UNDEFINE records, since other clients' confirms would wait behind them. A store that
 * cannot commit does not hold up a deletion, though. */
static bool must_wait_for_store(const struct wh_meta *meta, const struct wh_binding *next)
{
	if (next == NULL || next->store_id == 0 || wh_store_keeps_up(meta->store))
		return false;

	struct wh_store_status status = wh_store_status(meta->store);

	return !status.is_low && !status.is_failing && !status.lacks_copies;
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
