#include "control/meta/persist.h"

#include "dataplane/amqp/frame.h"

#define HEAD_BYTES (1 + sizeof(uint32_t)) /* the empty name and the kind */

uint64_t wh_meta_persist(struct wh_meta *meta, const struct wh_method *method)
{
	if (meta->store == NULL) {
		if (!meta->warned_of_durability)
			wh_control_log_at(
				meta->base, WH_LOG_WARNING,
				"something durable was declared, but nothing is stored on "
				"disk with --in-memory: none of it will survive a restart");
		meta->warned_of_durability = true;
		return 0;
	}

	size_t capacity = WH_PLAIN_METHOD_FRAME_MAX + WH_SHORTSTR_MAX + method->arguments.size;
	uint8_t *buffer = wh_heap_alloc(meta->heap, 2 * capacity);
	struct wh_writer frame = wh_writer_of(buffer, capacity),
			 text = wh_writer_of(buffer + capacity, capacity);
	uint64_t store_id = wh_store_new_id(meta->store);

	wh_method_encode(&frame, 0, method);
	wh_write_shortstr(&text, method->virtual_host);
	wh_write_bytes(&text, wh_bytes_of(buffer + WH_FRAME_HEAD_BYTES,
					  wh_written(&frame).size - WH_FRAME_OVERHEAD));
	wh_store_append(meta->store, WH_RECORD_DEFINE, store_id, wh_written(&text));
	wh_heap_free(meta->heap, buffer);
	return store_id;
}

static void write_head(struct wh_writer *text, enum wh_meta_kind kind)
{
	wh_write_shortstr(text, wh_text(""));
	wh_write_number(text, kind, sizeof(uint32_t));
}

uint64_t wh_meta_persist_table(struct wh_meta *meta, enum wh_meta_kind kind, struct wh_bytes table)
{
	if (meta->store == NULL)
		return 0;

	uint8_t buffer[HEAD_BYTES + WH_META_SMALL_TABLE_BYTES];
	struct wh_writer text = wh_writer_of(buffer, sizeof(buffer));
	uint64_t store_id = wh_store_new_id(meta->store);

	write_head(&text, kind);
	wh_write_bytes(&text, table);
	wh_store_append(meta->store, WH_RECORD_DEFINE, store_id, wh_written(&text));
	return store_id;
}

void wh_meta_unpersist(struct wh_meta *meta, uint64_t store_id)
{
	if (store_id != 0)
		wh_store_append(meta->store, WH_RECORD_UNDEFINE, store_id, wh_text(""));
}

/* The new definition is appended first. If a crash leaves the old one too, the newer wins. */
void wh_meta_record_put(struct wh_meta *meta, struct wh_meta_record *record, enum wh_meta_kind kind,
			struct wh_bytes entries, uint64_t store_id)
{
	struct wh_meta_record old = *record;
	size_t capacity = HEAD_BYTES + entries.size + old.table.size;
	struct wh_writer text = wh_writer_of(wh_heap_alloc(meta->heap, capacity), capacity);
	struct wh_reader reader = wh_reader_of(old.table);
	struct wh_table_entry entry;

	write_head(&text, kind);
	wh_table_copy_without(&text, entries,
			      (const char *const[]){ "if_absent", "if_present", NULL });
	while (store_id == 0 && wh_table_next(&reader, &entry)) {
		if (wh_table_find_bytes(entries, entry.name).kind == WH_VALUE_INVALID)
			wh_write_bytes(&text, entry.whole);
	}
	if (store_id == 0 && meta->store != NULL) {
		store_id = wh_store_new_id(meta->store);
		meta->record_lsn =
			wh_store_append(meta->store, WH_RECORD_DEFINE, store_id, wh_written(&text));
	}
	*record = (struct wh_meta_record){ wh_bytes_from(wh_written(&text), HEAD_BYTES), store_id };
	wh_meta_record_delete(meta, &old);
}

void wh_meta_record_delete(struct wh_meta *meta, struct wh_meta_record *record)
{
	if (record->store_id != 0)
		meta->record_lsn = wh_store_append(meta->store, WH_RECORD_UNDEFINE,
						   record->store_id, wh_text(""));
	if (record->table.data != NULL)
		wh_heap_free(meta->heap, (void *)(record->table.data - HEAD_BYTES));
	*record = (struct wh_meta_record){ 0 };
}

bool wh_meta_persist_consumed(struct wh_meta_queue *queue)
{
	struct wh_store *store = queue->meta->store;

	if (queue->resource.store_id == 0)
		return true;
	if (queue->consumed_lsn == 0)
		queue->consumed_lsn = wh_store_append(store, WH_RECORD_CONSUMED,
						      queue->resource.store_id, wh_text(""));
	return wh_store_is_committed(store, queue->consumed_lsn);
}
