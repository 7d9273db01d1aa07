#include "control/meta/delivery_counts.h"

#include "control/meta/durable.h"
#include "control/store/store.h"

/* All that are stored take at most this share of the memory. The shards still count beyond that. */
#define SHARE_OF_MEMORY 32
#define BYTES_EACH 512 /* here and in the catalog */
#define COUNTS_PER_STEP 256
#define TABLE_BYTES 128

/* The counts of a queue that was deleted. Owner: the control core. */
struct orphans {
	struct wh_list link;
	struct wh_idmap counts;
	const struct wh_idmap_slot *forgotten; /* the latest; NULL before the first */
};

static bool has_room(struct wh_control *control)
{
	return wh_store_attempts(control->store)->count <
	       control->settings.memory_bytes / SHARE_OF_MEMORY / BYTES_EACH;
}

static uint64_t identity_of(const struct wh_msg_delivery_count *attempts)
{
	return attempts->number << 8 | attempts->priority;
}

static struct wh_kept *kept_for(struct wh_control *control, struct wh_queue *queue,
				uint64_t identity)
{
	struct wh_kept *kept = wh_idmap_get(&queue->stored_attempts, identity);

	if (kept == NULL) {
		kept = wh_heap_zalloc(control->heap, sizeof(*kept));
		wh_idmap_put(&queue->stored_attempts, control->heap, identity, kept);
		wh_store_attempts(control->store)->count++;
	}
	return kept;
}

static void forget(struct wh_control *control, struct wh_kept *kept)
{
	wh_kept_forget(control, kept);
	wh_heap_free(control->heap, kept);
	wh_store_attempts(control->store)->count--;
}

void wh_delivery_counts_on_change(struct wh_control *control,
				  const struct wh_msg_delivery_count *msg)
{
	struct wh_queue *queue = wh_idmap_get(&control->queues_by_id, msg->queue);

	if (queue == NULL || wh_store_is_closed(control->store))
		return;
	if (msg->number == 0) {
		wh_attempts_forget_all(control, queue);
		return;
	}

	struct wh_kept *kept = wh_idmap_get(&queue->stored_attempts, identity_of(msg));
	uint8_t buffer[TABLE_BYTES];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));

	if (msg->count == 0 && kept != NULL) {
		forget(control, kept);
		wh_idmap_remove(&queue->stored_attempts, control->heap, identity_of(msg));
	}
	/* Clients can requeue for ever, and faster than a disk in trouble writes. */
	if (msg->count == 0 || !wh_store_keeps_up(control->store) ||
	    (kept == NULL && !has_room(control)))
		return;
	wh_write_integer(wh_entry(&table, "queue"), (int64_t)queue->terminus.key);
	wh_write_integer(wh_entry(&table, "priority"), msg->priority);
	wh_write_integer(wh_entry(&table, "number"), (int64_t)msg->number);
	wh_write_integer(wh_entry(&table, "count"), msg->count);
	wh_write_integer(wh_entry(&table, "due"), (int64_t)msg->due_unix_us);
	wh_write_boolean(wh_entry(&table, "suspect"), msg->is_suspect);
	wh_kept_update(control, kept_for(control, queue, identity_of(msg)), WH_KEPT_ATTEMPTS,
		       wh_written(&table), 0);
}

void wh_attempts_forget_all(struct wh_control *control, struct wh_queue *queue)
{
	if (queue->stored_attempts.count == 0)
		return;

	struct orphans *orphans = wh_heap_alloc(control->heap, sizeof(*orphans));

	*orphans = (struct orphans){ .counts = queue->stored_attempts };
	queue->stored_attempts = (struct wh_idmap){ 0 };
	wh_list_append(&wh_store_attempts(control->store)->orphans, &orphans->link);
}

/* What a stop leaves of them, the next start forgets. */
bool wh_attempts_advance(struct wh_control *control)
{
	struct wh_list *list = &wh_store_attempts(control->store)->orphans;

	if (wh_list_empty(list) || wh_store_is_closed(control->store))
		return false;

	struct orphans *orphans = WH_LIST_FIRST(list, struct orphans, link);

	for (unsigned left = COUNTS_PER_STEP; left > 0; left--) {
		orphans->forgotten = wh_idmap_next(&orphans->counts, orphans->forgotten);
		if (orphans->forgotten == NULL)
			break;
		forget(control, orphans->forgotten->value);
	}
	if (orphans->forgotten == NULL) {
		wh_list_remove(&orphans->link);
		wh_idmap_clear(&orphans->counts, control->heap);
		wh_heap_free(control->heap, orphans);
	}
	return true;
}

static uint64_t number_in(struct wh_bytes table, const char *name)
{
	struct wh_value value = wh_table_find(table, name);

	return wh_value_is_integer(value) ? (uint64_t)wh_value_integer(value) : 0;
}

static bool is_live(const struct wh_subqueue *subqueue, uint64_t number)
{
	const struct wh_extent *extent =
		subqueue != NULL ? wh_subqueue_seek(subqueue, number) : NULL;

	return extent != NULL && extent->first <= number && wh_extent_is_live(extent, number);
}

/* A crash can leave one without its message, whose number may then be given to another. */
static void restore(struct wh_control *control, const struct wh_catalog *catalog,
		    const struct wh_idmap *queues, struct wh_bytes table, uint64_t key)
{
	uint64_t queue_key = number_in(table, "queue");
	struct wh_queue *queue = queue_key != 0 ? wh_idmap_get(queues, queue_key) : NULL;
	struct wh_msg_delivery_count msg = {
		.number = number_in(table, "number"),
		.due_unix_us = number_in(table, "due"),
		.count = (uint32_t)number_in(table, "count"),
		.priority = (uint8_t)number_in(table, "priority"),
		.is_suspect = wh_flag(table, "suspect"),
	};

	if (queue == NULL || msg.count == 0 || msg.number == 0 ||
	    !is_live(wh_idmap_get(&catalog->subqueues_by_key,
				  wh_subqueue_key(queue_key, msg.priority)),
		     msg.number)) {
		wh_durable_forget(control, key);
		return;
	}
	msg.queue = queue->terminus.id;
	wh_kept_update(control, kept_for(control, queue, identity_of(&msg)), WH_KEPT_ATTEMPTS,
		       table, key);
	WH_SEND(control->ipc, wh_id_core(msg.queue), WH_MSG_RESTORE_COUNT, msg);
}

void wh_attempts_restore(struct wh_control *control, const struct wh_catalog *catalog)
{
	struct wh_idmap queues_by_key = { 0 };

	WH_LIST_FOR_EACH(link, &control->queues.items) {
		struct wh_queue *queue = WH_CONTAINER_OF(link, struct wh_queue, registry_link);

		wh_idmap_put(&queues_by_key, control->heap, queue->terminus.key, queue);
	}
	WH_LIST_FOR_EACH(link, &catalog->definitions) {
		const struct wh_definition *definition =
			WH_CONTAINER_OF(link, struct wh_definition, link);
		struct wh_bytes table;

		if (wh_kept_decode(definition->text, &table) == WH_KEPT_ATTEMPTS)
			restore(control, catalog, &queues_by_key, table, definition->key);
	}
	wh_idmap_clear(&queues_by_key, control->heap);
}
