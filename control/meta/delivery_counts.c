#include "control/meta/delivery_counts.h"

#include "control/meta/persist.h"

/* Stored counts may take 1/32 of the memory. Beyond that, only the shards keep new counts. */
#define SHARE_OF_MEMORY 32
#define BYTES_EACH 512 /* what a count takes here and in the store's index */
#define COUNTS_PER_STEP 256

/* The counts that were detached from one queue. Owner: the control core. */
struct orphans {
	struct wh_list link;
	struct wh_idmap counts;
	const struct wh_idmap_slot *removed; /* the last slot done, or NULL before the first */
};

/* The key in a queue's `delivery_counts`. Each value there points to a store id. */
static uint64_t key_of(const struct wh_msg_delivery_count *msg)
{
	return msg->seq << 8 | msg->priority;
}

/* Records which definition holds a message's count, and removes the previous one from the store. */
static void set_definition(struct wh_meta_queue *queue, uint64_t key, uint64_t store_id)
{
	struct wh_meta *meta = queue->meta;
	uint64_t *current = wh_idmap_get(&queue->delivery_counts, key);

	if (current == NULL) {
		current = wh_heap_zalloc(meta->heap, sizeof(*current));
		wh_idmap_put(&queue->delivery_counts, meta->heap, key, current);
		meta->stored_counts++;
	}
	wh_meta_unpersist(meta, *current);
	*current = store_id;
}

static void remove_count(struct wh_meta *meta, uint64_t *store_id)
{
	wh_meta_unpersist(meta, *store_id);
	wh_heap_free(meta->heap, store_id);
	meta->stored_counts--;
}

void wh_delivery_counts_on_change(struct wh_meta *meta, const struct wh_msg_delivery_count *msg)
{
	struct wh_meta_queue *queue = wh_idmap_get(&meta->queues_by_id, msg->queue);

	if (queue == NULL || wh_store_is_closed(meta->store))
		return;
	if (msg->seq == 0) {
		wh_delivery_counts_clear(queue);
		return;
	}

	size_t count_max = meta->base->settings.memory_bytes / SHARE_OF_MEMORY / BYTES_EACH;
	uint64_t *stored = wh_idmap_get(&queue->delivery_counts, key_of(msg));
	uint8_t buffer[WH_META_SMALL_TABLE_BYTES];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));

	if (msg->count == 0 && stored != NULL) {
		remove_count(meta, stored);
		wh_idmap_remove(&queue->delivery_counts, meta->heap, key_of(msg));
	}
	/* Skip the update if the store is behind: clients can requeue faster than a disk writes. */
	if (msg->count == 0 || !wh_store_keeps_up(meta->store) ||
	    (stored == NULL && meta->stored_counts >= count_max))
		return;
	wh_write_integer(wh_entry(&table, "queue"), (int64_t)queue->resource.store_id);
	wh_write_integer(wh_entry(&table, "priority"), msg->priority);
	wh_write_integer(wh_entry(&table, "number"), (int64_t)msg->seq);
	wh_write_integer(wh_entry(&table, "count"), msg->count);
	wh_write_integer(wh_entry(&table, "due"), (int64_t)msg->due_unix_us);
	wh_write_boolean(wh_entry(&table, "suspect"), msg->is_suspect);
	set_definition(queue, key_of(msg),
		       wh_meta_persist_table(meta, WH_META_DELIVERY_COUNT, wh_written(&table)));
}

void wh_delivery_counts_clear(struct wh_meta_queue *queue)
{
	if (queue->delivery_counts.count == 0)
		return;

	struct orphans *orphans = wh_heap_alloc(queue->meta->heap, sizeof(*orphans));

	*orphans = (struct orphans){ .counts = queue->delivery_counts };
	queue->delivery_counts = (struct wh_idmap){ 0 };
	wh_list_append(&queue->meta->orphaned_counts, &orphans->link);
}

/* Counts that are left at a shutdown are removed by the next recovery. */
bool wh_delivery_counts_advance(struct wh_meta *meta)
{
	struct wh_list *list = &meta->orphaned_counts;

	if (wh_list_empty(list) || wh_store_is_closed(meta->store))
		return false;

	struct orphans *orphans = WH_LIST_FIRST(list, struct orphans, link);

	for (unsigned left = COUNTS_PER_STEP; left > 0; left--) {
		orphans->removed = wh_idmap_next(&orphans->counts, orphans->removed);
		if (orphans->removed == NULL)
			break;
		remove_count(meta, orphans->removed->value);
	}
	if (orphans->removed == NULL) {
		wh_list_remove(&orphans->link);
		wh_idmap_clear(&orphans->counts, meta->heap);
		wh_heap_free(meta->heap, orphans);
	}
	return true;
}

/* A crash can leave a count without its message. Drop it, as the sequence number may be reused. */
void wh_delivery_counts_restore(struct wh_meta *meta, const struct wh_idmap *queues,
				struct wh_bytes table, uint64_t store_id)
{
	uint64_t queue_id = (uint64_t)wh_integer_field(table, "queue");
	struct wh_meta_queue *queue = queue_id != 0 ? wh_idmap_get(queues, queue_id) : NULL;
	struct wh_msg_delivery_count msg = {
		.seq = (uint64_t)wh_integer_field(table, "number"),
		.due_unix_us = (uint64_t)wh_integer_field(table, "due"),
		.count = (uint32_t)wh_integer_field(table, "count"),
		.priority = (uint8_t)wh_integer_field(table, "priority"),
		.is_suspect = wh_flag(table, "suspect"),
	};

	if (queue == NULL || msg.count == 0 || msg.seq == 0 ||
	    !wh_store_has_message(meta->store, wh_subqueue_id(queue_id, msg.priority), msg.seq)) {
		wh_meta_unpersist(meta, store_id);
		return;
	}
	msg.queue = queue->resource.id;
	set_definition(queue, key_of(&msg), store_id);
	WH_SEND(meta->ipc, wh_id_core(msg.queue), WH_MSG_RESTORE_COUNT, msg);
}
