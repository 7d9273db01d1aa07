/* Sizes the two files that alternate at holding the checkpoint. Each is kept longer than a
 * checkpoint needs, so that one can be written on a full disk. Only the idle file is replaced. */
#include "control/store/private.h"

#define MARGIN_BYTES_MIN (16 * WH_KIB)
#define MARGIN_SHARE_OF_SEGMENT 4

/* An upper bound for the next checkpoint, including its blocks' heads and padding. */
static uint64_t needed_bytes(const struct wh_store *store)
{
	uint64_t bytes = store->index.checkpoint_bytes + store->writer.uncommitted_bytes;

	return bytes + bytes / 8 + WH_DISK_ALIGNMENT;
}

/* The margin is for the messages that are in flight when the disk fills. */
static uint64_t wanted_bytes(const struct wh_store *store)
{
	return needed_bytes(store) +
	       WH_MAX(store->settings.segment_bytes / MARGIN_SHARE_OF_SEGMENT, MARGIN_BYTES_MIN);
}

uint64_t wh_checkpoint_file_bytes(const struct wh_store *store)
{
	return wh_block_footprint(wanted_bytes(store) + wanted_bytes(store) / 2);
}

static bool is_short(const struct wh_store *store, struct wh_checkpoint_file file)
{
	return file.bytes < wanted_bytes(store);
}

static bool has_right_size(const struct wh_store *store, struct wh_checkpoint_file file)
{
	return !is_short(store, file) && !file.may_be_longer && !file.is_borrowed &&
	       file.bytes <= 2 * wh_checkpoint_file_bytes(store);
}

uint64_t wh_checkpoint_files_shortfall(const struct wh_store *store)
{
	const struct wh_checkpoint_files *self = &store->checkpointer.files;

	return (uint64_t)(is_short(store, self->current) + is_short(store, self->next)) *
	       wh_checkpoint_file_bytes(store);
}

static bool has_room_for_definitions(const struct wh_store *store, struct wh_checkpoint_file file)
{
	/* No file is created shorter than this, and a segment replaces a missing one. */
	uint64_t bytes = WH_MAX(file.bytes, 2 * MARGIN_BYTES_MIN);

	return needed_bytes(store) <= bytes - bytes / 4;
}

bool wh_store_accepts_definitions(const struct wh_store *store)
{
	const struct wh_checkpoint_files *self = &store->checkpointer.files;
	unsigned to_replace = !has_room_for_definitions(store, self->current) +
			      !has_room_for_definitions(store, self->next);

	return to_replace == 0 ||
	       (wh_space_has(store, to_replace * wh_checkpoint_file_bytes(store)) &&
		!wh_disk_is_full(self->error));
}

static bool may_create(const struct wh_store *store)
{
	return wh_store_now_us(store) >= store->checkpointer.files.retry_us &&
	       wh_space_has(store, wh_checkpoint_file_bytes(store));
}

bool wh_checkpoint_files_want_swap(const struct wh_store *store)
{
	const struct wh_checkpoint_files *self = &store->checkpointer.files;

	return !has_right_size(store, self->current) && has_right_size(store, self->next) &&
	       may_create(store);
}

static void submit(struct wh_store *store, enum wh_disk_op op)
{
	struct wh_checkpoint_files *self = &store->checkpointer.files;

	self->is_busy = true;
	self->request.op = op;
	store->disk->ops->submit(store->disk, &self->request);
}

static void on_failed(struct wh_store *store, const struct wh_disk_request *request)
{
	struct wh_checkpoint_files *self = &store->checkpointer.files;
	uint64_t number;

	self->error = (int)request->result;
	self->retry_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
	if (request->op != WH_DISK_RENAME)
		return;
	self->next = (struct wh_checkpoint_file){ WH_MIN(self->next.bytes, request->bytes), true };
	if (wh_store_file_number(request->name, &number))
		wh_pool_retire(store, (struct wh_pool_file){ number, request->bytes });
}

static void on_step(struct wh_disk_request *request)
{
	struct wh_store *store =
		WH_CONTAINER_OF(request, struct wh_store, checkpointer.files.request);
	struct wh_checkpoint_files *self = &store->checkpointer.files;

	self->is_busy = false;
	if (request->op == WH_DISK_REMOVE && (request->result == 0 || request->result == -ENOENT)) {
		self->has_temp_file = false;
	} else if (request->result < 0) {
		on_failed(store, request);
	} else if (request->op == WH_DISK_CREATE) {
		store->allocated_bytes[0] += request->bytes;
		submit(store, WH_DISK_SYNC);
	} else if (request->op == WH_DISK_SYNC) {
		submit(store, WH_DISK_RENAME);
	} else if (request->op == WH_DISK_RENAME) {
		/* A borrowed segment may have deleted messages, so it is replaced when it can be.
		 */
		self->next = (struct wh_checkpoint_file){ request->bytes,
							  .is_borrowed = !self->has_temp_file };
		self->error = 0;
		self->has_temp_file = false;
		self->is_unsynced = true;
	} else {
		self->is_unsynced = false;
	}
}

static void begin(struct wh_store *store, enum wh_disk_op op, uint64_t bytes)
{
	store->checkpointer.files.request =
		(struct wh_disk_request){ op, WH_RESIZED_CHECKPOINT_NAME, WH_NEW_CHECKPOINT_NAME,
					  .bytes = bytes, .done = on_step };
	submit(store, op);
}

/* If the disk filled before the idle file was long enough, a preallocated segment replaces it. */
static void borrow_segment(struct wh_store *store)
{
	struct wh_checkpoint_files *self = &store->checkpointer.files;
	struct wh_pool_file segment = wh_pool_take(store);

	self->request = (struct wh_disk_request){ .new_name = WH_NEW_CHECKPOINT_NAME,
						  .bytes = segment.length,
						  .done = on_step };
	wh_store_file_name(self->request.name, segment.number);
	submit(store, WH_DISK_RENAME);
}

void wh_checkpoint_files_advance(struct wh_store *store)
{
	struct wh_checkpoint_files *self = &store->checkpointer.files;
	uint64_t needed = needed_bytes(store);

	if (self->is_busy || wh_store_now_us(store) < self->retry_us)
		return;
	/* Only a replacement could clear the error, and a file of the right size needs none. */
	if (has_right_size(store, self->next))
		self->error = 0;
	if (self->is_unsynced) {
		begin(store, WH_DISK_SYNC_DIRECTORY, 0);
	} else if (self->has_temp_file) {
		begin(store, WH_DISK_REMOVE, 0);
	} else if (!has_right_size(store, self->next) && may_create(store)) {
		self->has_temp_file = true;
		begin(store, WH_DISK_CREATE, wh_checkpoint_file_bytes(store));
	} else if (self->next.bytes < needed && needed <= store->settings.segment_bytes &&
		   store->pool.prealloc_count >= WH_PREALLOC_FOR_ACKS) {
		borrow_segment(store);
	} else if (self->next.bytes == 0 && wh_space_has(store, WH_DISK_ALIGNMENT)) {
		/* Create a minimal file. Writing the checkpoint will show whether it fits. */
		self->has_temp_file = true;
		begin(store, WH_DISK_CREATE, WH_DISK_ALIGNMENT);
	}
}
