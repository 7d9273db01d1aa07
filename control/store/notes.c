/* The index's copies of the queues' notes, which dataplane/wal/format.h describes. */
#include "control/store/index.h"

static struct wh_index_note *note_at(struct wh_list *queue_link)
{
	return WH_CONTAINER_OF(queue_link, struct wh_index_note, queue_link);
}

static void remove_note(struct wh_index *index, struct wh_index_note *note)
{
	index->checkpoint_bytes -= note->record->head.bytes;
	wh_index_unlink(index, &note->link);
	wh_list_remove(&note->queue_link);
	wh_heap_free(index->heap, note);
}

static void add_note(struct wh_index *index, struct wh_index_definition *queue,
		     const struct wh_record *record)
{
	struct wh_index_note *note = wh_heap_alloc(index->heap, sizeof(*note) + record->bytes);

	if (queue->notes == NULL) {
		queue->notes = wh_heap_alloc(index->heap, WH_NOTE_KINDS * sizeof(*queue->notes));
		for (unsigned kind = 0; kind < WH_NOTE_KINDS; kind++)
			wh_list_init(&queue->notes[kind]);
	}
	note->generation = index->generation;
	note->record = memcpy(note + 1, record, record->bytes);
	wh_list_append(&index->notes, &note->link);
	wh_list_append(&queue->notes[record->flags], &note->queue_link);
	index->checkpoint_bytes += record->bytes;
}

static void forget(struct wh_index *index, struct wh_list *notes, uint64_t stamp)
{
	WH_LIST_FOR_EACH(link, notes) {
		if (note_at(link)->record->stamp >= stamp)
			return;
		remove_note(index, note_at(link));
	}
}

static bool is_valid(const struct wh_record *record)
{
	const struct wh_note_record *note = (const void *)record;

	return record->flags < WH_NOTE_KINDS &&
	       (record->type == WH_RECORD_FORGET ||
		(note->text_bytes <= WH_NOTE_BYTES_MAX &&
		 record->bytes ==
			 wh_align_up(sizeof(*note) + note->text_bytes, WH_RECORD_ALIGNMENT)));
}

/* A checkpoint may already lack a queue whose notes come later in the WAL. */
bool wh_notes_apply(struct wh_index *index, const struct wh_record *record)
{
	uint64_t store_id = wh_subqueue_store_id(record->key);

	if (store_id == 0 || !is_valid(record))
		return false;

	struct wh_index_definition *queue = wh_idmap_get(&index->definitions_by_id, store_id);

	if (queue != NULL && record->type == WH_RECORD_NOTE)
		add_note(index, queue, record);
	else if (queue != NULL && queue->notes != NULL)
		forget(index, &queue->notes[record->flags],
		       ((const struct wh_forget_record *)(const void *)record)->stamp);
	return true;
}

static bool is_orphan(const struct wh_index *index, const struct wh_note_record *record)
{
	const struct wh_index_subqueue *subqueue = wh_index_find(index, record->head.key);

	return subqueue == NULL || subqueue->next_seq <= record->first;
}

void wh_notes_drop_orphans(struct wh_index *index, struct wh_index_definition *queue)
{
	for (unsigned kind = 0; queue->notes != NULL && kind < WH_NOTE_KINDS; kind++) {
		struct wh_list *notes = &queue->notes[kind], *last = notes->prev;

		while (last != notes && is_orphan(index, note_at(last)->record)) {
			struct wh_index_note *orphan = note_at(last);

			last = last->prev;
			remove_note(index, orphan);
		}
	}
}

void wh_notes_free(struct wh_index *index, struct wh_index_definition *queue)
{
	for (unsigned kind = 0; queue->notes != NULL && kind < WH_NOTE_KINDS; kind++) {
		WH_LIST_FOR_EACH(link, &queue->notes[kind])
			remove_note(index, note_at(link));
	}
	wh_heap_free(index->heap, queue->notes);
}
