/* Frees files by writing their live messages to the log anew. It reads them whole, and merges each
 * lane's neighbouring records while it copies them. */
#include "control/store/private.h"

#define BYTES_PER_STEP (128 * WH_KIB)
#define BLOCK_BYTES_MIN (64 * WH_KIB)
#define BLOCKS_PER_WRITE 2

/* In our copy of the file, a record that has been dealt with is given this type. */
#define COPIED 0

static void hand_over(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;
	uint64_t serial = wh_writer_add_blocks(store, &self->blocks);

	self->serial = WH_MAX(self->serial, serial);
	self->copied_bytes = 0;
}

static void stop_copying(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;

	for (unsigned at = 0; at < self->count; at++)
		wh_heap_free(store->heap, self->victims[at].memory);
	hand_over(store);
	self->state = WH_CLEANER_SYNCING;
}

static void on_read(struct wh_disk_request *request)
{
	struct wh_victim *victim = WH_CONTAINER_OF(request, struct wh_victim, read);
	struct wh_store *store = victim->store;
	struct wh_cleaner *self = &store->cleaner;

	victim->piece.bytes = (size_t)WH_MAX(request->result, 0);
	if (request->result < 0) {
		wh_store_report_unreadable(store, (struct wh_log_position){ victim->file->number },
					   (int)request->result);
		victim->file->retry_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
		self->gave_up = true;
	}
	if (--self->unread > 0)
		return;
	self->state = WH_CLEANER_COPYING;
	if (self->gave_up)
		stop_copying(store);
}

void wh_cleaner_start(struct wh_store *store, struct wh_log_file *const *files, unsigned count)
{
	struct wh_cleaner *self = &store->cleaner;

	if (self->state != WH_CLEANER_IDLE || store->writer.failing ||
	    store->state != WH_STORE_OPEN)
		return;
	*self = (struct wh_cleaner){ WH_CLEANER_READING, .count = count, .unread = count,
				     .current = self->victims };
	wh_list_init(&self->blocks);
	for (unsigned at = 0; at < count; at++) {
		struct wh_victim *victim = &self->victims[at];
		void *memory =
			wh_heap_alloc(store->heap, files[at]->used_bytes + WH_DISK_ALIGNMENT);

		*victim = (struct wh_victim){
			store,
			files[at],
			memory,
			{ wh_disk_align(memory), files[at]->used_bytes },
			{ WH_DISK_READ, .pieces = &victim->piece, .piece_count = 1,
			  .done = on_read },
		};
		victim->file->readers++;
		wh_store_submit(store, &victim->read, victim->file->number);
	}
}

static void report(struct wh_store *store, struct wh_log_file *file, uint64_t offset,
		   const char *what)
{
	file->retry_us = WH_NEVER;
	wh_store_report_damage(store, (struct wh_log_position){ file->number, offset }, what);
}

static void give_up(struct wh_store *store, struct wh_log_file *file, uint64_t offset,
		    const char *what)
{
	report(store, file, offset, what);
	store->cleaner.gave_up = true;
	stop_copying(store);
}

/* The extent's record, if it is in a victim and has not been copied. */
static struct wh_messages_record *record_of(const struct wh_cleaner *self,
					    const struct wh_extent *extent)
{
	const struct wh_victim *victim = self->victims, *end = victim + self->count;

	while (extent != NULL && victim < end && victim->file != extent->file)
		victim++;
	if (extent == NULL || victim == end ||
	    (size_t)extent->offset + extent->bytes > victim->piece.bytes)
		return NULL;

	struct wh_messages_record *record = (void *)(victim->piece.data + extent->offset);

	return record->head.type != COPIED ? record : NULL;
}

/* Returns the end of the copies, or NULL if the record does not hold what the catalog says. */
static uint8_t *copy_live(struct wh_messages_record *to, uint8_t *at, const struct wh_lane *lane,
			  const struct wh_extent *extent, struct wh_messages_record *from)
{
	uint32_t expected = to->count + extent->live;
	struct wh_stored_message message;

	if (!wh_extent_matches(extent, lane, &from->head) || from->span != extent->span)
		return NULL;
	for (struct wh_message_cursor cursor = wh_message_cursor_of(from);
	     wh_message_cursor_next(&cursor, &message);) {
		if (!wh_extent_is_live(extent, message.number))
			continue;
		if (to->count == 0)
			to->first = message.number;
		at = wh_stored_message_begin(to, at, &message);
		at = wh_copy(wh_copy(at, message.properties), message.body);
	}
	from->head.type = COPIED;
	return to->count == expected ? at : NULL;
}

/* Rewrites this extent and those that follow it in its lane. Returns the bytes that it has read. */
static size_t rewrite(struct wh_store *store, const struct wh_lane *lane,
		      const struct wh_extent *first)
{
	struct wh_cleaner *self = &store->cleaner;
	const struct wh_extent *end = wh_lane_next(lane, first);
	size_t bytes = first->bytes;

	for (; record_of(self, end) != NULL && bytes + end->bytes <= WH_RECORD_BYTES_USUAL &&
	       wh_extent_end(end) - first->first <= WH_RECORD_SPAN_MAX;
	     end = wh_lane_next(lane, end))
		bytes += end->bytes;

	struct wh_block *block = wh_blocks_room(&self->blocks, store->heap, wh_store_role(store),
						WH_MAX(store->block_bytes, BLOCK_BYTES_MIN), bytes);
	struct wh_messages_record *record = wh_block_end(block);
	uint8_t *at = (uint8_t *)(record + 1);

	*record = (struct wh_messages_record){ { .type = WH_RECORD_REWRITTEN, .key = lane->key } };
	for (const struct wh_extent *extent = first; extent != end;
	     extent = wh_lane_next(lane, extent)) {
		at = copy_live(record, at, lane, extent, record_of(self, extent));
		if (at == NULL) {
			give_up(store, extent->file, extent->offset, "a record fails its checksum");
			return bytes;
		}
	}
	wh_block_add(block, (size_t)(at - (uint8_t *)record));
	self->copied_bytes += record->head.bytes;
	return bytes;
}

static void enter_next_block(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;
	const struct wh_victim *victim = self->current;
	const struct wh_block_head *block = (const void *)(victim->piece.data + self->next_block);
	size_t left = victim->piece.bytes - WH_MIN(self->next_block, victim->piece.bytes);

	if (self->next_block >= victim->file->used_bytes) {
		self->next_block = 0;
		if (++self->current == self->victims + self->count)
			stop_copying(store);
	} else if (left < sizeof(*block) || !wh_block_head_is_sound(block) || block->bytes > left) {
		give_up(store, victim->file, self->next_block, "a block is not sound");
	} else {
		self->records = wh_block_records(block);
		self->next_block += wh_block_footprint(block->bytes);
	}
}

/* Returns roughly how many bytes it has touched. */
static size_t visit_next_record(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;
	uint64_t offset = (uint64_t)(self->records.data - self->current->piece.data);
	const struct wh_messages_record *record = (const void *)wh_record_next(&self->records);

	if (record == NULL) {
		give_up(store, self->current->file, offset, "a record has an absurd length");
		return 0;
	}

	bool has_messages =
		record->head.bytes >= sizeof(*record) && (record->head.type == WH_RECORD_MESSAGES ||
							  record->head.type == WH_RECORD_REWRITTEN);
	const struct wh_lane *lane =
		has_messages ? wh_idmap_get(&store->catalog.lanes_by_key, record->head.key) : NULL;
	const struct wh_extent *extent = lane != NULL ? wh_lane_seek(lane, record->first) : NULL;

	return WH_KIB + (record_of(self, extent) == record ? rewrite(store, lane, extent) : 0);
}

static void finish(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;

	for (unsigned at = 0; at < self->count; at++) {
		struct wh_log_file *file = self->victims[at].file;

		file->readers--;
		if (file->live_bytes > 0 && !self->gave_up)
			report(store, file, 0, "a live record is not to be found in the file");
	}
	self->state = WH_CLEANER_IDLE;
	store->sweep_due = true;
}

/* A little is written at a time, so that confirms do not wait behind much. */
static bool may_copy(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;

	if (self->state != WH_CLEANER_COPYING)
		return false;
	if (self->copied_bytes < BLOCKS_PER_WRITE * WH_MAX(store->block_bytes, BLOCK_BYTES_MIN))
		return true;
	if (wh_store_is_synced(store, self->serial))
		hand_over(store);
	return self->copied_bytes == 0;
}

bool wh_cleaner_advance(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;
	size_t bytes = 0;

	for (; bytes < BYTES_PER_STEP && may_copy(store); bytes++) {
		if (self->records.size == 0)
			enter_next_block(store);
		else
			bytes += visit_next_record(store);
	}
	if (self->state == WH_CLEANER_SYNCING && wh_store_is_synced(store, self->serial))
		finish(store);
	return bytes > 0;
}
