/* Tells the store's users what is committed, without showing them the index. */
#include "control/store/private.h"

bool wh_store_replay(const struct wh_store *store,
		     bool (*visit)(void *context, uint64_t store_id, struct wh_bytes text),
		     void *context)
{
	WH_LIST_FOR_EACH(link, &store->index.definitions) {
		const struct wh_index_definition *definition =
			WH_CONTAINER_OF(link, struct wh_index_definition, link);

		if (!visit(context, definition->store_id, definition->text))
			return false;
	}
	return true;
}

void wh_store_replay_notes(const struct wh_store *store, wh_id queue, uint64_t store_id)
{
	const struct wh_index_definition *definition =
		wh_idmap_get(&store->index.definitions_by_id, store_id);

	for (unsigned kind = 0; definition->notes != NULL && kind < WH_NOTE_KINDS; kind++) {
		if (kind == WH_NOTE_IDS && !wh_rule_holds(WH_RULE_KEEP_IDS))
			continue;
		WH_LIST_FOR_EACH(link, &definition->notes[kind]) {
			const struct wh_index_note *note =
				WH_CONTAINER_OF(link, struct wh_index_note, queue_link);

			WH_SEND_WITH_TAIL(store->ipc, wh_id_core(queue), WH_MSG_RESTORE_NOTE,
					  wh_note_text(note->record),
					  (struct wh_msg_restore_note){ queue, kind });
		}
	}
}

/* A queue finds its first live message as it loads, but a stream has to be told. */
static uint64_t first_seq_of(const struct wh_index_subqueue *subqueue)
{
	const struct wh_extent *first = wh_extent_seek(subqueue, 0);

	if (first == NULL)
		return subqueue->next_seq;

	uint64_t seq = first->first;

	while (wh_subqueue_is(subqueue->id, WH_SUBQUEUE_STREAM) && !wh_extent_is_live(first, seq))
		seq++;
	return seq;
}

void wh_store_replay_subqueue(const struct wh_store *store, wh_id queue, uint64_t subqueue_id)
{
	const struct wh_index_subqueue *subqueue = wh_index_find(&store->index, subqueue_id);

	if (subqueue == NULL)
		return;
	WH_SEND(store->ipc, wh_id_core(queue), WH_MSG_RESTORE,
		(struct wh_msg_restore){
			.queue = queue,
			.first_seq = first_seq_of(subqueue),
			.next_seq = WH_MAX(subqueue->next_seq, 1),
			.delivered_end = subqueue->delivered_end,
			.count = subqueue->persistent.count,
			.body_bytes = subqueue->persistent.body_bytes,
			.priority = (uint8_t)subqueue->id,
			.is_spool = wh_subqueue_is(subqueue->id, WH_SUBQUEUE_SPOOL),
			.has_deadlines = (subqueue->flags & WH_HAS_DEADLINES) != 0,
			.stored_bytes = subqueue->live_bytes,
		});
}

bool wh_store_has_definition(const struct wh_store *store, uint64_t store_id)
{
	return wh_idmap_get(&store->index.definitions_by_id, store_id) != NULL;
}

bool wh_store_has_message(const struct wh_store *store, uint64_t subqueue_id, uint64_t seq)
{
	const struct wh_index_subqueue *subqueue = wh_index_find(&store->index, subqueue_id);
	const struct wh_extent *extent = subqueue != NULL ? wh_extent_seek(subqueue, seq) : NULL;

	return extent != NULL && extent->first <= seq && wh_extent_is_live(extent, seq);
}

uint64_t wh_store_count_messages(const struct wh_store *store)
{
	uint64_t count = 0;

	WH_LIST_FOR_EACH(link, &store->index.subqueues)
		count += WH_CONTAINER_OF(link, struct wh_index_subqueue, link)->persistent.count;
	return count;
}

bool wh_store_is_empty(const struct wh_store *store)
{
	return wh_list_empty(&store->index.definitions);
}
