#include "control/store/mirror.h"

#include "control/store/private.h"

struct wh_wal_state wh_store_wal(const struct wh_store *store)
{
	const struct wh_store_writer *writer = &store->writer;
	struct wh_wal_state state = {
		.store = store->index.store,
		.segment_bytes = store->settings.segment_bytes,
		.block_bytes = store->block_bytes,
		.committed = writer->awaits_commit ? store->index.end : writer->synced,
		.synced = writer->synced,
		.checkpoint = store->checkpointer.synced,
		.is_opened = writer->is_opened,
		.is_checkpointing = store->checkpointer.state != WH_CHECKPOINT_IDLE,
		.keeps_retired = wh_pool_keeps_retired(store),
	};

	if (wh_list_empty(&writer->writing) || writer->is_applying)
		return state;
	state.write_at = (struct wh_wal_position){ writer->head.segment, writer->write.offset };
	state.write_end = writer->head;
	state.pieces = writer->pieces;
	state.piece_count = wh_store_huge_block(writer) == NULL ? writer->block_count : 0;
	state.is_reused = writer->is_head_reused;
	return state;
}

static struct wh_store_segment *find(const struct wh_store *store, uint64_t segment)
{
	return wh_idmap_get(&store->index.segments_by_number, segment);
}

uint64_t wh_store_segment_bytes(const struct wh_store *store, uint64_t segment)
{
	const struct wh_store_segment *found = find(store, segment);

	if (found == NULL)
		return 0;
	return segment == store->writer.synced.segment ? store->writer.synced.offset
						       : found->used_bytes;
}

uint64_t *wh_store_list_segments(const struct wh_store *store, uint64_t first, size_t *count)
{
	uint64_t *numbers = wh_heap_alloc(store->heap, (store->index.segments_by_number.count + 1) *
							       sizeof(*numbers));

	*count = 0;
	WH_LIST_FOR_EACH(link, &store->index.segments) {
		uint64_t number = WH_CONTAINER_OF(link, struct wh_store_segment, link)->number;

		if (number >= first && wh_store_segment_bytes(store, number) > 0)
			numbers[(*count)++] = number;
	}
	wh_sort_segments(numbers, *count);
	return numbers;
}

void wh_store_pin(struct wh_store *store, uint64_t segment)
{
	find(store, segment)->readers++;
}

void wh_store_unpin(struct wh_store *store, uint64_t segment)
{
	find(store, segment)->readers--;
}
