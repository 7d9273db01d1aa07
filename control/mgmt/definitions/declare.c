/* Makes the planned declarations. Each durable one waits for an fsync, so a large batch is spread
 * over several clients, each on its own thread, whose declarations then share fsyncs. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "control/mgmt/client.h"
#include "control/mgmt/definitions/private.h"
#include "control/mgmt/memory.h"

#define CLIENTS_MAX 32
#define STEPS_PER_CLIENT 16
#define CLIENT_BYTES (128 * WH_KIB) /* a client and its thread, without the current entry */

/* Steps that do not depend on each other. Shared by the worker threads. */
struct batch {
	const struct wh_import *import;
	const struct wh_import_step *steps;
	size_t end;

	/* Both are relaxed: they only hand out work, and pthread_join orders everything else. */
	atomic_size_t next;
	atomic_bool has_failed;
	struct wh_error *error; /* written by the first worker that fails */
};

static void *work(void *context)
{
	struct batch *batch = context;
	const struct wh_symtab *symtab = &batch->import->symtab;
	struct wh_error error = wh_error_of(WH_RESOURCE_ERROR, WH_NO_METHOD, "out of memory");
	uint8_t *table = malloc(WH_ARGUMENTS_BYTES_MAX);
	struct wh_mgmt_client *client = wh_mgmt_client_open(
		batch->import->rpc, NULL,
		wh_symbol_name(wh_symtab_symbol(symtab, batch->steps->vhost)), &error);
	bool ok = table != NULL && client != NULL;

	while (ok && !atomic_load_explicit(&batch->has_failed, memory_order_relaxed)) {
		size_t at = atomic_fetch_add_explicit(&batch->next, 1, memory_order_relaxed);
		struct wh_method method;

		if (at >= batch->end)
			break;

		json_t *entry = wh_symtab_load(symtab, batch->steps[at].value);

		wh_import_method(batch->steps[at].id, entry, table, &method);
		ok = entry != NULL && wh_mgmt_client_call(client, &method, NULL, &error);
		json_decref(entry);
	}
	if (!ok && !atomic_exchange_explicit(&batch->has_failed, true, memory_order_relaxed))
		*batch->error = error;
	wh_mgmt_client_close(client);
	free(table);
	return NULL;
}

static bool run(struct batch *batch, size_t first, size_t end)
{
	size_t wanted = WH_MIN((end - first) / STEPS_PER_CLIENT, batch->import->workers),
	       started = 0;
	pthread_t workers[CLIENTS_MAX - 1];

	if (first == end)
		return true;
	batch->end = end;
	atomic_store_explicit(&batch->next, first, memory_order_relaxed);
	while (started < wanted && pthread_create(&workers[started], NULL, work, batch) == 0)
		started++;
	work(batch);
	while (started > 0)
		pthread_join(workers[--started], NULL);
	return !atomic_load_explicit(&batch->has_failed, memory_order_relaxed);
}

/* If memory is short there are fewer workers, which only makes the import slower. */
static void reserve_workers(struct wh_import *import, size_t count)
{
	while (import->workers < WH_MIN(count / STEPS_PER_CLIENT, CLIENTS_MAX - 1) &&
	       wh_mgmt_mem_charge_temp(CLIENT_BYTES + import->entry_cost))
		import->workers++;
}

bool wh_import_declare(struct wh_import *import, const struct wh_import_step *steps, size_t count,
		       struct wh_error *error)
{
	struct batch batch = { import, steps, .error = error };
	size_t bindings = 0;

	reserve_workers(import, count);
	while (bindings < count && !wh_is_binding(steps[bindings].id))
		bindings++;
	return run(&batch, 0, bindings) && run(&batch, bindings, count);
}
