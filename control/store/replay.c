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

void wh_store_replay_subqueue(const struct wh_store *store, wh_id queue, uint64_t subqueue_id)
{
	const struct wh_index_subqueue *subqueue = wh_index_find(&store->index, subqueue_id);

	if (subqueue == NULL)
		return;

	const struct wh_extent *first = wh_extent_seek(subqueue, 0);

	WH_SEND(store->ipc, wh_id_core(queue), WH_MSG_RESTORE,
		(struct wh_msg_restore){
			.queue = queue,
			.first_seq = first != NULL ? first->first : subqueue->next_seq,
			.next_seq = WH_MAX(subqueue->next_seq, 1),
			.delivered_end = subqueue->delivered_end,
			.count = subqueue->persistent.count,
			.body_bytes = subqueue->persistent.body_bytes,
			.priority = (uint8_t)subqueue->id,
			.is_spool = wh_subqueue_is_spool(subqueue->id),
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
