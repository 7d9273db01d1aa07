/* Builds records, blocks, segments and checkpoints on the in-memory disk. */
#include "tests/unit/store/fixture.h"

#include "dataplane/amqp/frame.h"

struct memory_disk disk;
struct wh_index wal_index;
struct wh_wal_position wal_end, wal_synced;
struct sample sample;

static _Alignas(SECTOR) uint8_t block_bytes[2 * SECTOR];
static _Alignas(WH_RECORD_ALIGNMENT) uint8_t record_bytes[SECTOR];
static struct wh_block_head *const block = (void *)block_bytes;

static void request(uint64_t file, struct wh_disk_request what)
{
	wh_store_file_name(what.name, file);
	disk.disk.ops->run(&disk.disk, &what);
	CHECK(what.result == 0);
}

void open_store(void)
{
	static _Alignas(16) uint8_t memory[WH_MIB];
	static struct wh_heap heap;

	wh_heap_abandon(memory, sizeof(memory));
	wh_heap_init(&heap, memory, sizeof(memory));
	wh_index_init(&wal_index, &heap);
	disk_reset(&disk);
	block->bytes = sizeof(*block);
	wal_end = wal_synced = (struct wh_wal_position){ 0 };
	write_checkpoint();
	next_segment();
}

struct wh_record *plain(enum wh_record_type type, uint64_t id)
{
	struct wh_record *record = memset(record_bytes, 0, sizeof(record_bytes));

	*record = (struct wh_record){ .bytes = sizeof(*record), .type = type, .key = id };
	return record;
}

static struct wh_record *define_text(uint64_t id, struct wh_bytes text)
{
	struct wh_define_record *record = (void *)plain(WH_RECORD_DEFINE, id);

	record->text_bytes = text.size;
	record->head.bytes = (uint32_t)(wh_copy(record->text, text) - record_bytes);
	return &record->head;
}

struct wh_record *definition(uint64_t id, struct wh_method method)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX], *text = frame + WH_FRAME_HEAD_BYTES - 2;
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));

	wh_method_encode(&writer, 0, &method);
	wh_copy(text, wh_text("\1/"));
	return define_text(id, wh_bytes_of(text, (size_t)(writer.at - 1 - text)));
}

struct wh_record *queue(uint64_t id, const char *name)
{
	return definition(id, (struct wh_method){ WH_QUEUE_DECLARE, .queue = wh_text(name),
						  .durable = true });
}

struct wh_record *messages(uint64_t subqueue, uint64_t seqs, uint64_t transient)
{
	struct wh_messages_record *record = (void *)plain(WH_RECORD_MESSAGES, subqueue);
	uint8_t *at = (uint8_t *)(record + 1);

	record->first = (uint64_t)__builtin_ctzll(seqs);
	WH_FOR_EACH_BIT(number, seqs) {
		uint8_t body = (uint8_t)number;
		struct wh_wal_message message = {
			.seq = number,
			.deadline_unix_us = number % 4 == 0 ? number : UINT64_MAX,
			.persistent = (transient & wh_bit(number)) == 0,
			.route = wh_bytes_of("\0\1k", 3),
			.properties = wh_bytes_of("\0\0", 2),
			.body = wh_bytes_of(&body, 1),
		};

		at = wh_wal_message_begin(record, at, &message);
		at = wh_copy(wh_copy(at, message.properties), message.body);
	}
	record->head.bytes = (uint32_t)(at - record_bytes);
	return &record->head;
}

struct wh_record *compacted(uint64_t subqueue, uint64_t seqs)
{
	struct wh_record *record = messages(subqueue, seqs, 0);

	record->type = WH_RECORD_COMPACTED;
	return record;
}

struct wh_record *acks(uint64_t subqueue, uint64_t seqs, uint64_t delivered_end)
{
	struct wh_ack_record *record = (void *)plain(WH_RECORD_ACK, subqueue);
	size_t count = 0;

	record->delivered_end = delivered_end;
	WH_FOR_EACH_BIT(number, seqs) {
		if ((seqs << 1 & wh_bit(number)) == 0)
			record->ranges[count++].first = number;
		record->ranges[count - 1].count++;
		wh_totals_add(&record->persistent, (struct wh_totals){ 1, 1 });
	}
	record->head.bytes = (uint32_t)(sizeof(*record) + count * sizeof(record->ranges[0]));
	return &record->head;
}

static const struct wh_record *append(struct wh_record *record)
{
	wh_record_seal(record, record->bytes);
	CHECK(block->bytes + record->bytes <= sizeof(block_bytes));

	void *copy = memcpy(block_bytes + block->bytes, record, record->bytes);

	block->bytes += record->bytes;
	return copy;
}

bool try_put(struct wh_record *record)
{
	const struct wh_record *copy = append(record);

	block->at = wal_end;
	return wh_index_apply(&wal_index, block, copy);
}

struct wh_wal_position put(struct wh_record *record)
{
	struct wh_wal_position at = { wal_end.segment, wal_end.offset + block->bytes };

	CHECK(try_put(record));
	return at;
}

void end_block(void)
{
	struct wh_disk_piece piece = { block_bytes, wh_block_footprint(block->bytes) };

	if (block->bytes == sizeof(*block))
		return;
	wh_block_seal(block, STORE_ID, wal_end, wal_synced);
	request(wal_end.segment, (struct wh_disk_request){ WH_DISK_WRITE, .offset = wal_end.offset,
							   .pieces = &piece, .piece_count = 1 });
	if (wal_end.segment != 0)
		wh_index_add_block(&wal_index, block);
	wal_end.offset += piece.bytes;
	block->bytes = sizeof(*block);
}

void end_write(void)
{
	end_block();
	wal_synced = wal_end;
}

void next_segment(void)
{
	wal_end = (struct wh_wal_position){ wal_end.segment + 1, 0 };
	request(wal_end.segment,
		(struct wh_disk_request){ WH_DISK_CREATE, .bytes = SEGMENT_BYTES });
}

static void append_subqueue(const struct wh_index_subqueue *subqueue)
{
	struct wh_subqueue_record *head = (void *)plain(WH_RECORD_SUBQUEUE, subqueue->id);

	*head = (struct wh_subqueue_record){ head->head, subqueue->persistent,
					     subqueue->delivered_end, subqueue->next_seq };
	head->head.bytes = sizeof(*head);
	append(&head->head);
	for (const struct wh_extent *extent = wh_extent_seek(subqueue, 0); extent != NULL;
	     extent = wh_extent_next(subqueue, extent)) {
		struct wh_extent_record *record = (void *)plain(WH_RECORD_EXTENT, subqueue->id);
		size_t bytes = extent->dropped != NULL ? wh_bitmap_bytes(extent->span) : 0;

		*record = (struct wh_extent_record){
			record->head,  { extent->segment->number, extent->offset },
			extent->first, extent->span,
			extent->count, extent->bytes
		};
		record->head.flags = extent->flags;
		record->head.bytes = (uint32_t)(sizeof(*record) + bytes);
		wh_copy((uint8_t *)record->dropped, wh_bytes_of(extent->dropped, bytes));
		append(&record->head);
	}
}

/* The definitions go in one block, and the subqueues in a second. */
void write_checkpoint(void)
{
	struct wh_wal_position end = wal_end;

	wal_end = (struct wh_wal_position){ 0 };
	request(0, (struct wh_disk_request){ WH_DISK_CREATE });
	WH_LIST_FOR_EACH(link, &wal_index.segments) {
		const struct wh_store_segment *file =
			WH_CONTAINER_OF(link, struct wh_store_segment, link);
		struct wh_segment_record *record = (void *)plain(WH_RECORD_SEGMENT, file->number);

		*record = wh_index_segment_record(file);
		record->head.bytes = sizeof(*record);
		append(&record->head);
	}
	WH_LIST_FOR_EACH(link, &wal_index.definitions) {
		const struct wh_index_definition *defined =
			WH_CONTAINER_OF(link, struct wh_index_definition, link);

		append(define_text(defined->store_id, defined->text));
		if (defined->consumed)
			append(plain(WH_RECORD_CONSUMED, defined->store_id));
	}
	end_block();
	WH_LIST_FOR_EACH(link, &wal_index.subqueues)
		append_subqueue(WH_CONTAINER_OF(link, struct wh_index_subqueue, link));
	append(plain(WH_RECORD_END, wal_index.last_store_id));
	end_block();
	wal_end = end;
}

uint64_t live_seqs(const struct wh_index *of, uint64_t id)
{
	const struct wh_index_subqueue *subqueue = wh_index_find(of, id);
	uint64_t seqs = 0;

	for (uint64_t number = 1; subqueue != NULL && number < 64; number++) {
		const struct wh_extent *extent = wh_extent_seek(subqueue, number);

		if (extent != NULL && extent->first <= number && wh_extent_is_live(extent, number))
			seqs |= wh_bit(number);
	}
	return seqs;
}

uint8_t *byte_at(struct wh_wal_position at)
{
	return disk_file(&disk, at.segment)->data + at.offset;
}

void remove_file(uint64_t number)
{
	request(number, (struct wh_disk_request){ WH_DISK_REMOVE });
}

static void put_sample_record(size_t index, struct wh_record *record, uint64_t seqs)
{
	sample.records[index].queue_id = wh_subqueue_store_id(record->key);
	sample.records[index].seqs = seqs;
	sample.records[index].at = put(record);
}

static void note_live(uint64_t *live)
{
	for (uint64_t id = 1; id < STORE_IDS_MAX; id++)
		live[id] = live_seqs(&wal_index, SUBQUEUE(id));
}

void write_sample(void)
{
	open_store();
	put(plain(WH_RECORD_OPENED, 0));
	put(queue(ALPHA, "alpha"));
	put(queue(BETA, "beta"));
	put(definition(3, (struct wh_method){ WH_EXCHANGE_DECLARE, .exchange = wh_text("x"),
					      .type = wh_text("fanout"), .durable = true }));
	put(definition(4, (struct wh_method){ WH_QUEUE_BIND, .queue = wh_text("alpha"),
					      .exchange = wh_text("x") }));
	end_write();
	put(messages(SUBQUEUE(ALPHA), SEQS(1, 8), 0));
	put_sample_record(0, messages(SUBQUEUE(BETA), SEQS(1, 4), 0), SEQS(2, 4));
	end_write();
	next_segment();
	put(plain(WH_RECORD_CONSUMED, ALPHA));
	put(acks(SUBQUEUE(ALPHA), SEQS(1, 3), 4));
	put(acks(SUBQUEUE(BETA), SEQS(1, 1), 3));
	put_sample_record(1, messages(SUBQUEUE(ALPHA), SEQS(9, 12), 0), SEQS(9, 12));
	end_write();
	write_checkpoint();

	put(acks(SUBQUEUE(ALPHA), SEQS(5, 5), 6));
	put(queue(GAMMA, "gamma"));
	put(queue(6, "deleted"));
	end_block();
	put_sample_record(2, messages(SUBQUEUE(ALPHA), SEQS(13, 16), 0), SEQS(13, 16));
	put(messages(SUBQUEUE(6), SEQS(1, 2), 0));
	put_sample_record(3, messages(SUBQUEUE(GAMMA), SEQS(1, 3), 0), SEQS(1, 3));
	end_write();
	next_segment();
	put_sample_record(4, compacted(SUBQUEUE(ALPHA), wh_bit(4) | SEQS(6, 8)),
			  wh_bit(4) | SEQS(6, 8));
	put(plain(WH_RECORD_DELETE_QUEUE, SUBQUEUE(6)));
	put(plain(WH_RECORD_UNDEFINE, 6));
	put_sample_record(5, messages(SUBQUEUE(ALPHA), SEQS(17, 18), 0), SEQS(17, 18));
	end_write();
	sample.last_write = wal_end;
	note_live(sample.live_before_last_write);
	put(messages(SUBQUEUE(BETA), SEQS(5, 6), 0));
	put(plain(WH_RECORD_STOPPED, 0));
	end_write();
	note_live(sample.live);
}
