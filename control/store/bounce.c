/* Writes a block whose huge body is in a blob, through a small aligned bounce buffer.
 *
 * The body is written before the front of the block, since the front holds its checksum. The one
 * sync after the front covers both, and until that sync the disk promises no order anyway. */
#include "control/store/private.h"

#include "dataplane/wal/crc32c.h"

#define STEP_BLOCKS 2

/* Owner: the control core, which lends it and the block to a thread of the disk for each copy. */
struct bounce {
	struct wh_store *store;
	struct wh_block *block;
	size_t done_bytes; /* of the block */
	size_t step_bytes;
	struct wh_disk_piece piece;
	struct wh_disk_request copy, write;
};

static struct wh_record *record_of(const struct wh_block *block)
{
	return (struct wh_record *)(void *)(block->head + 1);
}

static void copy_step(struct wh_disk_request *request)
{
	struct bounce *self = WH_CONTAINER_OF(request, struct bounce, copy);
	struct wh_block *block = self->block;
	size_t left = block->head->bytes - self->done_bytes, bytes = WH_MIN(left, self->step_bytes);
	struct wh_bytes body = wh_bytes_from(block->rest, self->done_bytes - block->capacity);

	body.size = WH_MIN(body.size, bytes);
	self->piece.bytes = wh_block_footprint(bytes);
	memset(wh_copy(self->piece.data, body), 0, self->piece.bytes - body.size);
	record_of(block)->crc =
		wh_crc32c_extend(record_of(block)->crc, wh_bytes_of(self->piece.data, bytes));
	self->write.offset = block->head->at.offset + self->done_bytes;
	self->done_bytes += bytes;
}

static void on_step_copied(struct wh_disk_request *request)
{
	struct bounce *self = WH_CONTAINER_OF(request, struct bounce, copy);

	wh_store_submit(self->store, &self->write, self->block->head->at.segment);
}

static void on_step_written(struct wh_disk_request *request)
{
	struct bounce *self = WH_CONTAINER_OF(request, struct bounce, write);
	struct wh_store *store = self->store;
	struct wh_disk_request *front = &store->writer.write;
	struct wh_record *record = record_of(self->block);
	uint64_t segment = self->block->head->at.segment;
	int64_t result = request->result;

	store->writer.waiting_since_us = wh_store_now_us(store);
	if (result >= 0 && self->done_bytes < self->block->head->bytes) {
		wh_store_compute(store, &self->copy, copy_step, on_step_copied);
		return;
	}
	record->crc ^= wh_record_mask(record, wh_block_salt(self->block->head));
	wh_heap_free(store->heap, self);
	if (result >= 0) {
		wh_store_submit(store, front, segment);
		return;
	}
	wh_store_file_name(front->name, segment);
	front->result = result;
	front->done(front);
}

void wh_bounce_write(struct wh_store *store, struct wh_block *block)
{
	size_t step_bytes = wh_block_footprint(STEP_BLOCKS * store->block_bytes);
	struct bounce *self =
		wh_heap_alloc(store->heap, sizeof(*self) + WH_DISK_ALIGNMENT + step_bytes);
	struct wh_record *record = record_of(block);

	*self = (struct bounce){ store,
				 block,
				 block->capacity,
				 step_bytes,
				 { wh_disk_align(self + 1) },
				 .write = { WH_DISK_WRITE, .pieces = &self->piece, .piece_count = 1,
					    .done = on_step_written } };
	record->crc = wh_crc32c(wh_bytes_from(
		wh_bytes_of(record, block->capacity - sizeof(*block->head)), sizeof(record->crc)));
	wh_store_compute(store, &self->copy, copy_step, on_step_copied);
}
