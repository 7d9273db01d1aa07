/* Makes the planned declarations. Each durable one waits for a sync, so many of them are made
 * through several clients at once, which share their syncs. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "control/mgmt/account.h"
#include "control/mgmt/client.h"
#include "control/mgmt/definitions/private.h"

#define CLIENTS_MAX 32
#define STEPS_PER_CLIENT 16
#define CLIENT_BYTES (128 * WH_KIB) /* with its thread, and besides the entry that it has */

/* Steps that do not depend on each other. Shared by the threads that make them. */
struct batch {
	const struct wh_import *import;
	const struct wh_step *steps;
	size_t end;

	/* Both are relaxed: they only hand out work, and joining the threads orders the rest. */
	atomic_size_t next;
	atomic_bool has_failed;
	struct wh_error *error; /* written by whoever fails first */
};

static void *work(void *context)
{
	struct batch *batch = context;
	const struct wh_inventory *inventory = &batch->import->inventory;
	struct wh_error error = wh_error_of(WH_RESOURCE_ERROR, WH_NO_METHOD, "out of memory");
	uint8_t *table = malloc(WH_ARGUMENTS_BYTES_MAX);
	struct wh_client *client = wh_client_open(
		batch->import->desk, NULL,
		wh_item_name(wh_inventory_item(inventory, batch->steps->vhost)), &error);
	bool is_well = table != NULL && client != NULL;

	while (is_well && !atomic_load_explicit(&batch->has_failed, memory_order_relaxed)) {
		size_t at = atomic_fetch_add_explicit(&batch->next, 1, memory_order_relaxed);
		struct wh_method method;

		if (at >= batch->end)
			break;

		json_t *entry = wh_inventory_load(inventory, batch->steps[at].value);

		wh_import_method(batch->steps[at].id, entry, table, &method);
		is_well = entry != NULL && wh_client_call(client, &method, NULL, &error);
		json_decref(entry);
	}
	if (!is_well && !atomic_exchange_explicit(&batch->has_failed, true, memory_order_relaxed))
		*batch->error = error;
	wh_client_close(client);
	free(table);
	return NULL;
}

static bool run(struct batch *batch, size_t first, size_t end)
{
	size_t wanted = WH_MIN((end - first) / STEPS_PER_CLIENT, batch->import->helpers),
	       started = 0;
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

/* With less room there are fewer, and the import only takes longer. */
static void afford_helpers(struct wh_import *import, size_t count)
{
	while (import->helpers < WH_MIN(count / STEPS_PER_CLIENT, CLIENTS_MAX - 1) &&
	       wh_account_borrow(CLIENT_BYTES + import->entry_cost))
		import->helpers++;
}

bool wh_import_declare(struct wh_import *import, const struct wh_step *steps, size_t count,
		       struct wh_error *error)
{
	struct batch batch = { import, steps, .error = error };
	size_t bindings = 0;

	afford_helpers(import, count);
	while (bindings < count && !wh_is_binding(steps[bindings].id))
		bindings++;
	return run(&batch, 0, bindings) && run(&batch, bindings, count);
}
