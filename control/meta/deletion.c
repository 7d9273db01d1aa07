#include "control/meta/deletion.h"

#include "control/meta/durable.h"
#include "control/meta/holder.h"
#include "control/store/store.h"

/* Owner: the control core. */
struct deletion {
	struct wh_chore chore;
	struct wh_terminus *queue; /* whose bindings go, or NULL */
	struct wh_list exchanges;  /* that are deleted, but not yet freed */
	struct wh_completion *completion;
};

/* When a virtual host is deleted, its queues have gone first. */
static void doom_holder(struct wh_control *control, const struct wh_exchange *exchange)
{
	struct wh_queue *holder = exchange->delays ? wh_holder_find(exchange->terminus.vhost,
								    exchange->terminus.named.name)
						   : NULL;

	if (holder != NULL)
		wh_queue_doom(control, holder);
}

/* It takes the exchange over from any deletion that has it. */
static void add_exchange(struct wh_control *control, struct deletion *deletion,
			 struct wh_exchange *exchange)
{
	if (!wh_exchange_is_deleted(exchange)) {
		exchange->terminus.is_deleted = true;
		wh_control_unroute(control, exchange->terminus.id);
		wh_durable_forget(control, exchange->terminus.key);
		doom_holder(control, exchange);
		wh_namemap_remove(&exchange->terminus.vhost->exchanges_by_name, control->heap,
				  &exchange->terminus.named);
	}
	wh_list_remove(&exchange->deleting_link);
	wh_list_append(&deletion->exchanges, &exchange->deleting_link);
}

static void remove_binding(struct wh_control *control, struct deletion *deletion,
			   struct wh_binding *binding)
{
	struct wh_exchange *source = binding->source;

	wh_control_unroute(control, binding->id);
	wh_durable_forget(control, binding->store_key);
	wh_namemap_remove(&control->bindings_by_identity, control->heap, &binding->identity);
	wh_registry_remove(&control->bindings, &binding->registry_link);
	wh_list_remove(&binding->source_link);
	wh_list_remove(&binding->destination_link);
	wh_heap_free(control->heap, binding);
	if (source->auto_delete && wh_list_empty(&source->outgoing) &&
	    !wh_exchange_is_deleted(source) && !wh_outlasts_stop(control, &source->terminus))
		add_exchange(control, deletion, source);
}

static struct wh_binding *first_leading_to(const struct wh_terminus *terminus)
{
	return terminus != NULL && !wh_list_empty(&terminus->incoming)
		       ? WH_LIST_FIRST(&terminus->incoming, struct wh_binding, destination_link)
		       : NULL;
}

/* NULL if the first exchange is to be freed next, or nothing is left. */
static struct wh_binding *next_binding(const struct deletion *deletion)
{
	struct wh_binding *binding = first_leading_to(deletion->queue);

	if (binding != NULL || wh_list_empty(&deletion->exchanges))
		return binding;

	const struct wh_exchange *exchange =
		WH_LIST_FIRST(&deletion->exchanges, struct wh_exchange, deleting_link);

	return wh_list_empty(&exchange->outgoing)
		       ? first_leading_to(&exchange->terminus)
		       : WH_LIST_FIRST(&exchange->outgoing, struct wh_binding, source_link);
}

static bool is_done(const struct deletion *deletion)
{
	return first_leading_to(deletion->queue) == NULL && wh_list_empty(&deletion->exchanges);
}

static void remove_next(struct wh_control *control, struct deletion *deletion)
{
	struct wh_binding *binding = next_binding(deletion);

	if (binding != NULL) {
		remove_binding(control, deletion, binding);
		return;
	}

	struct wh_exchange *exchange =
		WH_LIST_POP(&deletion->exchanges, struct wh_exchange, deleting_link);

	wh_registry_remove(&control->exchanges, &exchange->registry_link);
	wh_heap_free(control->heap, exchange);
}

/* Other clients' confirms would wait behind the records. A disk in trouble holds up no deletion. */
static bool is_ahead_of_store(const struct wh_control *control, const struct wh_binding *next)
{
	return next != NULL && next->store_key != 0 && !wh_store_keeps_up(control->store) &&
	       wh_store_disk_level(control->store) == WH_DISK_OK &&
	       !wh_store_status(control->store).is_failing;
}

static void finish(struct wh_control *control, struct deletion *deletion)
{
	struct wh_completion *completion = deletion->completion;

	wh_chore_end(&deletion->chore);
	wh_heap_free(control->heap, deletion);
	completion->then(control, completion);
}

static void step(struct wh_control *control, struct wh_chore *chore)
{
	struct deletion *deletion = WH_CONTAINER_OF(chore, struct deletion, chore);

	if (is_done(deletion))
		finish(control, deletion);
	else if (!is_ahead_of_store(control, next_binding(deletion)))
		remove_next(control, deletion);
}

static struct deletion *create(struct wh_control *control, struct wh_completion *completion,
			       wh_completion_fn *then)
{
	struct deletion *deletion = wh_heap_alloc(control->heap, sizeof(*deletion));

	*deletion = (struct deletion){ .completion = completion };
	completion->then = then;
	wh_chore_init(&deletion->chore);
	wh_list_init(&deletion->exchanges);
	return deletion;
}

static void start(struct wh_control *control, struct deletion *deletion)
{
	if (is_done(deletion))
		finish(control, deletion);
	else
		wh_chore_start(control, &deletion->chore, step);
}

void wh_delete_exchange(struct wh_control *control, struct wh_exchange *exchange,
			struct wh_completion *completion, wh_completion_fn *then)
{
	struct deletion *deletion = create(control, completion, then);

	add_exchange(control, deletion, exchange);
	start(control, deletion);
}

void wh_delete_binding(struct wh_control *control, struct wh_binding *binding,
		       struct wh_completion *completion, wh_completion_fn *then)
{
	struct deletion *deletion = create(control, completion, then);

	remove_binding(control, deletion, binding);
	start(control, deletion);
}

void wh_delete_bindings_to(struct wh_control *control, struct wh_terminus *queue,
			   struct wh_completion *completion, wh_completion_fn *then)
{
	struct deletion *deletion = create(control, completion, then);

	deletion->queue = queue;
	start(control, deletion);
}

void wh_exchange_delete(struct wh_control *control, struct wh_exchange *exchange)
{
	struct deletion deletion = { 0 };

	wh_list_init(&deletion.exchanges);
	add_exchange(control, &deletion, exchange);
	while (!is_done(&deletion))
		remove_next(control, &deletion);
}
