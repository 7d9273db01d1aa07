/* Frees a file that a few live messages pin, by writing them to the log anew. It reads the whole
 * file, and merges each lane's neighbouring records while it copies them. */
#include "control/store/private.h"

#define BYTES_PER_STEP (128 * WH_KIB)
#define BLOCK_BYTES_MIN (64 * WH_KIB)

/* In our copy of the file, a record that has been dealt with is given this type. */
#define COPIED 0

static void stop_reading(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;

	wh_heap_free(store->heap, self->memory);
	self->serial = wh_writer_add_blocks(store, &self->blocks);
	self->state = WH_CLEANER_SYNCING;
}

static void on_read(struct wh_disk_request *request)
{
	struct wh_store *store = WH_CONTAINER_OF(request, struct wh_store, cleaner.request);
	struct wh_cleaner *self = &store->cleaner;

	self->state = WH_CLEANER_COPYING;
	self->piece.bytes = (size_t)WH_MAX(request->result, 0);
	self->next_block = 0;
	self->records.size = 0;
	if (request->result < 0)
		stop_reading(store);
}

void wh_cleaner_start(struct wh_store *store, struct wh_log_file *victim)
{
	struct wh_cleaner *self = &store->cleaner;

	if (self->state != WH_CLEANER_IDLE || wh_store_now_us(store) < self->retry_us ||
	    store->writer.failing || store->state != WH_STORE_OPEN)
		return;
	victim->readers++;
	self->state = WH_CLEANER_READING;
	self->victim = victim;
	self->memory = wh_heap_alloc(store->heap, victim->used_bytes + WH_DISK_ALIGNMENT);
	self->piece = (struct wh_disk_piece){ wh_disk_align(self->memory), victim->used_bytes };
	self->request = (struct wh_disk_request){ WH_DISK_READ, .pieces = &self->piece,
						  .piece_count = 1, .done = on_read };
	wh_store_submit(store, &self->request, victim->number);
}

static void give_up(struct wh_store *store, uint64_t offset, const char *what)
{
	struct wh_log_file *victim = store->cleaner.victim;

	victim->damaged = true;
	wh_store_report_damage(store, (struct wh_log_position){ victim->number, offset }, what);
	stop_reading(store);
}

/* The extent's record, if it is in the victim and has not been copied. */
static struct wh_messages_record *record_of(const struct wh_cleaner *self,
					    const struct wh_extent *extent)
{
	if (extent == NULL || extent->file != self->victim ||
	    (size_t)extent->offset + extent->bytes > self->piece.bytes)
		return NULL;

	struct wh_messages_record *record = (void *)(self->piece.data + extent->offset);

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
			give_up(store, extent->offset, "a record fails its checksum");
			return bytes;
		}
	}
	wh_block_add(block, (size_t)(at - (uint8_t *)record));
	return bytes;
}

static void enter_next_block(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;
	const struct wh_block_head *block = (const void *)(self->piece.data + self->next_block);
	size_t left = self->piece.bytes - WH_MIN(self->next_block, self->piece.bytes);

	if (self->next_block >= self->victim->used_bytes) {
		stop_reading(store);
	} else if (left < sizeof(*block) || !wh_block_head_is_sound(block) || block->bytes > left) {
		give_up(store, self->next_block, "a block is not sound");
	} else {
		self->records = wh_block_records(block);
		self->next_block += wh_block_footprint(block->bytes);
	}
}

/* Returns roughly how many bytes it has touched. */
static size_t visit_next_record(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;
	uint64_t offset = (uint64_t)(self->records.data - self->piece.data);
	const struct wh_messages_record *record = (const void *)wh_record_next(&self->records);

	if (record == NULL) {
		give_up(store, offset, "a record has an absurd length");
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
	struct wh_log_file *victim = self->victim;

	victim->readers--;
	self->state = WH_CLEANER_IDLE;
	store->sweep_due = true;
	if (self->request.result < 0) {
		self->retry_us = wh_store_now_us(store) + WH_STORE_RETRY_US;
	} else if (victim->live_bytes > 0 && !victim->damaged) {
		victim->damaged = true;
		wh_store_report_damage(store, (struct wh_log_position){ victim->number, 0 },
				       "a live record is not to be found in the file");
	}
}

bool wh_cleaner_advance(struct wh_store *store)
{
	struct wh_cleaner *self = &store->cleaner;
	size_t bytes = 0;

	while (self->state == WH_CLEANER_COPYING && bytes < BYTES_PER_STEP) {
		if (self->records.size == 0)
			enter_next_block(store);
		else
			bytes += visit_next_record(store);
		bytes++;
	}
	if (self->state == WH_CLEANER_SYNCING && wh_store_is_synced(store, self->serial))
		finish(store);
	return bytes > 0;
}
