/* Writes a new store, a block at a time. The checkpoint comes last, and a broker refuses a WAL
 * without one, so an interrupted salvage cannot pass for a complete one. */
#include "control/fsck/private.h"
#include "dataplane/lib/assert.h"

#define BLOCK_BYTES (WH_MIB - sizeof(struct wh_block_head))
#define SEGMENT_BYTES (16 * WH_MIB)

static void run(struct wh_salvage *salvage, struct wh_disk_request request)
{
	if (salvage->error != 0)
		return;
	memcpy(request.name, salvage->file_name, sizeof(request.name));
	salvage->disk->ops->run(salvage->disk, &request);
	salvage->error = (int)request.result;
}

static void start_file(struct wh_salvage *salvage, uint64_t number)
{
	salvage->at = (struct wh_wal_position){ number, 0 };
	wh_store_file_name(salvage->file_name, number);
	if (number == 0)
		memcpy(salvage->file_name, WH_NEW_CHECKPOINT_NAME, sizeof(WH_NEW_CHECKPOINT_NAME));
	run(salvage, (struct wh_disk_request){ WH_DISK_CREATE });
}

/* Each block claims that all earlier ones are synced, as they are once the checkpoint exists. */
static void write_block(struct wh_salvage *salvage)
{
	struct wh_block_head *block = salvage->block->head;
	struct wh_disk_piece piece = { (uint8_t *)block, wh_block_footprint(block->bytes) };
	struct wh_bytes records = wh_block_records(block);

	if (records.size == 0)
		return;
	if (salvage->at.segment != 0 && salvage->at.offset >= SEGMENT_BYTES) {
		run(salvage, (struct wh_disk_request){ WH_DISK_SYNC });
		start_file(salvage, salvage->at.segment + 1);
	}
	wh_block_seal(block, salvage->index.store, salvage->at, salvage->index.end);
	run(salvage, (struct wh_disk_request){ WH_DISK_WRITE, .offset = salvage->at.offset,
					       .pieces = &piece, .piece_count = 1 });
	salvage->at.offset += piece.bytes;
	if (salvage->at.segment != 0) {
		wh_index_add_block(&salvage->index, block);
		for (const struct wh_record *record; (record = wh_record_next(&records)) != NULL;) {
			bool fits = wh_index_apply(&salvage->index, block, record);

			WH_ASSERT(fits);
		}
	}
	block->bytes = sizeof(*block);
}

static void *room_for(struct wh_salvage *salvage, size_t bytes)
{
	struct wh_heap *heap = salvage->index.heap;

	if (wh_block_room(salvage->block) < bytes) {
		write_block(salvage);
		wh_heap_free(heap, salvage->block);
		salvage->block = wh_block_create(heap, 0, WH_MAX(bytes, BLOCK_BYTES));
	}
	return wh_block_end(salvage->block);
}

static void put(struct wh_salvage *salvage, const void *record, size_t bytes)
{
	memcpy(room_for(salvage, bytes), record, bytes);
	wh_block_add(salvage->block, bytes);
}

static void put_define(struct wh_salvage *salvage, uint64_t store_id, struct wh_bytes text)
{
	struct wh_define_record *record = room_for(salvage, sizeof(*record) + text.size);

	*record = (struct wh_define_record){ { .type = WH_RECORD_DEFINE, .key = store_id },
					     text.size };
	wh_copy(record->text, text);
	wh_block_add(salvage->block, sizeof(*record) + text.size);
}

static void end_record(struct wh_salvage *salvage)
{
	if (salvage->record_bytes > 0)
		wh_block_add(salvage->block, salvage->record_bytes);
	salvage->record_bytes = 0;
}

static void start_subqueue(struct wh_salvage *salvage, uint64_t subqueue)
{
	struct wh_ack_record ack = { { .type = WH_RECORD_ACK, .key = salvage->subqueue },
				     .delivered_end = salvage->delivered_end };

	end_record(salvage);
	if (ack.delivered_end > 0)
		put(salvage, &ack, sizeof(ack));
	salvage->subqueue = subqueue;
	salvage->next_seq = 1;
	salvage->delivered_end = salvage->next_entry_bytes = salvage->latest_unix_us = 0;
	salvage->sums = (struct wh_stream_sums){ 0 };
}

void wh_salvage_define(struct wh_salvage *salvage, uint64_t store_id, struct wh_bytes text)
{
	start_subqueue(salvage, 0);
	put_define(salvage, store_id, text);
}

static void put_note(struct wh_salvage *salvage, struct wh_note_record head, struct wh_bytes text)
{
	struct wh_note_record *record = room_for(salvage, sizeof(head) + text.size);

	*record = head;
	record->text_bytes = text.size;
	wh_copy(record->text, text);
	wh_block_add(salvage->block, sizeof(head) + text.size);
}

/* Makes sure that the new store has the subqueue, and that its numbers go on from `next_seq`. */
static void keep_subqueue(struct wh_salvage *salvage, uint64_t id, uint64_t next_seq)
{
	struct wh_subqueue_record record = { { .type = WH_RECORD_SUBQUEUE, .key = id } };

	start_subqueue(salvage, 0);
	write_block(salvage);
	wh_index_apply(&salvage->index, &(struct wh_block_head){ 0 }, &record.head);

	struct wh_index_subqueue *subqueue = wh_index_find(&salvage->index, id);

	subqueue->next_seq = WH_MAX(subqueue->next_seq, next_seq);
}

void wh_salvage_stream_end(struct wh_salvage *salvage, const struct wh_index_subqueue *stream)
{
	keep_subqueue(salvage, stream->id, stream->next_seq);
}

/* The messages have new numbers, so the note names none of them. */
void wh_salvage_ids(struct wh_salvage *salvage, const struct wh_note_record *note)
{
	if (wh_index_find(&salvage->index, note->head.key) == NULL)
		keep_subqueue(salvage, note->head.key, 1);
	end_record(salvage);
	put_note(salvage, (struct wh_note_record){ note->head, note->stamp }, wh_note_text(note));
}

/* Keeps a stream's message at its offset, and adds an index entry for it if one is due. */
static void index_stream(struct wh_salvage *salvage, const struct wh_wal_message *message)
{
	struct wh_stream_index_entry entry = { message->seq - 1, message->deadline_unix_us,
					       salvage->latest_unix_us, salvage->sums };
	struct wh_record head = { .type = WH_RECORD_NOTE,
				  .flags = WH_NOTE_STREAM_INDEX,
				  .key = salvage->subqueue };

	if (message->seq != salvage->next_seq)
		end_record(salvage);
	salvage->next_seq = message->seq;
	if (salvage->sums.stored_bytes >= salvage->next_entry_bytes ||
	    entry.unix_us >= salvage->next_entry_unix_us) {
		end_record(salvage);
		put_note(salvage, (struct wh_note_record){ head, entry.offset, message->seq },
			 wh_bytes_of(&entry, sizeof(entry)));
		salvage->next_entry_bytes =
			salvage->sums.stored_bytes + WH_STREAM_INDEX_INTERVAL_BYTES;
		salvage->next_entry_unix_us = entry.unix_us + WH_STREAM_INDEX_INTERVAL_US;
	}
	wh_totals_add(&salvage->sums.messages, (struct wh_totals){ 1, message->body.size });
	salvage->sums.stored_bytes += wh_wal_message_bytes(message);
	salvage->latest_unix_us = message->deadline_unix_us;
}

void wh_salvage_message(struct wh_salvage *salvage, uint64_t subqueue,
			struct wh_wal_message message, bool delivered)
{
	size_t bytes = wh_wal_message_bytes(&message);

	if (subqueue != salvage->subqueue)
		start_subqueue(salvage, subqueue);
	if (wh_subqueue_is(subqueue, WH_SUBQUEUE_STREAM))
		index_stream(salvage, &message);
	/* Even with the smallest messages, a record of this size stays within its span limit. */
	if (salvage->record_bytes + bytes >
	    WH_MIN(WH_RECORD_BYTES_USUAL, wh_block_room(salvage->block)))
		end_record(salvage);

	struct wh_messages_record *record = wh_block_end(salvage->block);

	if (salvage->record_bytes == 0) {
		record = room_for(salvage, sizeof(*record) + bytes);
		*record = (struct wh_messages_record){
			{ .type = WH_RECORD_MESSAGES, .key = subqueue }, salvage->next_seq
		};
		salvage->record_bytes = sizeof(*record);
	}
	message.seq = salvage->next_seq++;

	uint8_t *at =
		wh_wal_message_begin(record, (uint8_t *)record + salvage->record_bytes, &message);

	wh_copy(wh_copy(at, message.properties), message.body);
	salvage->record_bytes += bytes;
	if (delivered)
		salvage->delivered_end = salvage->next_seq;
}

static void put_subqueue(struct wh_salvage *salvage, const struct wh_index_subqueue *subqueue)
{
	struct wh_subqueue_record head = wh_index_subqueue_record(subqueue);

	put(salvage, &head, sizeof(head));
	for (const struct wh_extent *extent = wh_extent_seek(subqueue, 0); extent != NULL;
	     extent = wh_extent_next(subqueue, extent)) {
		struct wh_extent_record record = wh_index_extent_record(subqueue, extent);

		put(salvage, &record, sizeof(record));
	}
}

static void write_checkpoint(struct wh_salvage *salvage)
{
	struct wh_index *index = &salvage->index;
	struct wh_record end = { .type = WH_RECORD_END, .key = index->last_store_id };

	start_file(salvage, 0);
	WH_LIST_FOR_EACH(link, &index->segments) {
		const struct wh_store_segment *segment =
			WH_CONTAINER_OF(link, struct wh_store_segment, link);
		struct wh_segment_record record = wh_index_segment_record(segment);

		put(salvage, &record, sizeof(record));
	}
	WH_LIST_FOR_EACH(link, &index->definitions) {
		const struct wh_index_definition *definition =
			WH_CONTAINER_OF(link, struct wh_index_definition, link);

		put_define(salvage, definition->store_id, definition->text);
	}
	WH_LIST_FOR_EACH(link, &index->notes) {
		const struct wh_note_record *note =
			WH_CONTAINER_OF(link, struct wh_index_note, link)->record;

		put_note(salvage, *note, wh_note_text(note));
	}
	WH_LIST_FOR_EACH(link, &index->subqueues)
		put_subqueue(salvage, WH_CONTAINER_OF(link, struct wh_index_subqueue, link));
	put(salvage, &end, sizeof(end));
	write_block(salvage);
	run(salvage, (struct wh_disk_request){ WH_DISK_SYNC });
}

int wh_fsck_salvage(struct wh_fsck *fsck, struct wh_disk *target, uint64_t store)
{
	struct wh_salvage *salvage = &(
		struct wh_salvage){ target, .block = wh_block_create(fsck->heap, 0, BLOCK_BYTES) };
	struct wh_record stopped = { .type = WH_RECORD_STOPPED };

	wh_index_init(&salvage->index, fsck->heap);
	salvage->index.store = store;
	/* Create a segment first, since a broker would take an empty directory for a new store. */
	start_file(salvage, 1);
	run(salvage, (struct wh_disk_request){ WH_DISK_SYNC_DIRECTORY });
	wh_fsck_verify(fsck, salvage);
	start_subqueue(salvage, 0);
	/* STOPPED's own block shows the others as synced, in case the checkpoint is lost. */
	write_block(salvage);
	put(salvage, &stopped, sizeof(stopped));
	write_block(salvage);
	run(salvage, (struct wh_disk_request){ WH_DISK_SYNC });
	write_checkpoint(salvage);
	run(salvage, (struct wh_disk_request){ WH_DISK_SYNC_DIRECTORY });
	run(salvage, (struct wh_disk_request){ WH_DISK_RENAME, .new_name = WH_CHECKPOINT_NAME });
	run(salvage, (struct wh_disk_request){ WH_DISK_SYNC_DIRECTORY });
	return salvage->error;
}
