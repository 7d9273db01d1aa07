/* Makes the planned declarations. Each durable one waits for a sync, so many of them are made
 * through several clients at once, which share their syncs. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "control/admin/client.h"
#include "control/admin/definitions/private.h"

#define CLIENTS_MAX 32
#define STEPS_PER_CLIENT 16

/* Steps that do not depend on each other. Shared by the threads that make them. */
struct batch {
	struct wh_desk *desk;
	const char *vhost;
	const json_t *steps;
	size_t end;

	/* Both are relaxed: they only hand out work, and joining the threads orders the rest. */
	atomic_size_t next;
	atomic_bool has_failed;
	struct wh_error *error; /* written by whoever fails first */
};

static enum wh_method_id id_of(const json_t *step)
{
	return (enum wh_method_id)json_integer_value(json_array_get(step, 0));
}

static void *work(void *context)
{
	struct batch *batch = context;
	struct wh_error error = wh_error_of(WH_RESOURCE_ERROR, WH_NO_METHOD, "out of memory");
	uint8_t *table = malloc(WH_ARGUMENTS_BYTES_MAX);
	struct wh_client *client = wh_client_open(batch->desk, NULL, wh_text(batch->vhost), &error);
	bool is_well = table != NULL && client != NULL;

	while (is_well && !atomic_load_explicit(&batch->has_failed, memory_order_relaxed)) {
		size_t at = atomic_fetch_add_explicit(&batch->next, 1, memory_order_relaxed);
		struct wh_method method;

		if (at >= batch->end)
			break;

		const json_t *step = json_array_get(batch->steps, at);

		wh_import_method(id_of(step), json_array_get(step, 1), table, &method);
		is_well = wh_client_call(client, &method, NULL, &error);
	}
	if (!is_well && !atomic_exchange_explicit(&batch->has_failed, true, memory_order_relaxed))
		*batch->error = error;
	wh_client_close(client);
	free(table);
	return NULL;
}

static bool run(struct batch *batch, size_t first, size_t end)
{
	size_t wanted = WH_MIN((end - first) / STEPS_PER_CLIENT, CLIENTS_MAX - 1), started = 0;
	pthread_t helpers[CLIENTS_MAX - 1];

	if (first == end)
		return true;
	batch->end = end;
	atomic_store_explicit(&batch->next, first, memory_order_relaxed);
	while (started < wanted && pthread_create(&helpers[started], NULL, work, batch) == 0)
		started++;
	work(batch);
	while (started > 0)
		pthread_join(helpers[--started], NULL);
	return !atomic_load_explicit(&batch->has_failed, memory_order_relaxed);
}

bool wh_import_declare(struct wh_desk *desk, const char *vhost, const json_t *steps,
		       struct wh_error *error)
{
	struct batch batch = { desk, vhost, steps, .error = error };
	size_t count = json_array_size(steps), bindings = 0;

	while (bindings < count && !wh_is_binding(id_of(json_array_get(steps, bindings))))
		bindings++;
	return run(&batch, 0, bindings) && run(&batch, bindings, count);
}
