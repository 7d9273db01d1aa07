#include "tests/unit/store/fixture.h"

#include "dataplane/amqp/frame.h"

struct memory_disk disk;
struct wh_index catalog;
struct wh_wal_position log_end, log_synced;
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
	wh_index_init(&catalog, &heap);
	disk_reset(&disk);
	block->bytes = sizeof(*block);
	log_end = log_synced = (struct wh_wal_position){ 0 };
	write_checkpoint();
	next_file();
}

struct wh_record *plain(enum wh_record_type type, uint64_t key)
{
	struct wh_record *record = memset(record_bytes, 0, sizeof(record_bytes));

	*record = (struct wh_record){ .bytes = sizeof(*record), .type = type, .key = key };
	return record;
}

static struct wh_record *define_text(uint64_t key, struct wh_bytes text)
{
	struct wh_define_record *record = (void *)plain(WH_RECORD_DEFINE, key);

	record->text_bytes = text.size;
	record->head.bytes = (uint32_t)(wh_copy(record->text, text) - record_bytes);
	return &record->head;
}

struct wh_record *definition(uint64_t key, struct wh_method method)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX], *text = frame + WH_FRAME_HEAD_BYTES - 2;
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));

	wh_method_encode(&writer, 0, &method);
	wh_copy(text, wh_text("\1/"));
	return define_text(key, wh_bytes_of(text, (size_t)(writer.at - 1 - text)));
}

struct wh_record *queue(uint64_t key, const char *name)
{
	return definition(key, (struct wh_method){ WH_QUEUE_DECLARE, .queue = wh_text(name),
						   .durable = true });
}

struct wh_record *messages(uint64_t subqueue, uint64_t numbers, uint64_t transient)
{
	struct wh_messages_record *record = (void *)plain(WH_RECORD_MESSAGES, subqueue);
	uint8_t *at = (uint8_t *)(record + 1);

	record->first = (uint64_t)__builtin_ctzll(numbers);
	WH_FOR_EACH_BIT(number, numbers) {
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

struct wh_record *rewritten(uint64_t subqueue, uint64_t numbers)
{
	struct wh_record *record = messages(subqueue, numbers, 0);

	record->type = WH_RECORD_COMPACTED;
	return record;
}

struct wh_record *drops(uint64_t subqueue, uint64_t numbers, uint64_t delivered_end)
{
	struct wh_ack_record *record = (void *)plain(WH_RECORD_ACK, subqueue);
	size_t count = 0;

	record->delivered_end = delivered_end;
	WH_FOR_EACH_BIT(number, numbers) {
		if ((numbers << 1 & wh_bit(number)) == 0)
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

bool offer(struct wh_record *record)
{
	const struct wh_record *copy = append(record);

	block->at = log_end;
	return wh_index_apply(&catalog, block, copy);
}

struct wh_wal_position put(struct wh_record *record)
{
	struct wh_wal_position at = { log_end.segment, log_end.offset + block->bytes };

	CHECK(offer(record));
	return at;
}

void end_block(void)
{
	struct wh_disk_piece piece = { block_bytes, wh_block_footprint(block->bytes) };

	if (block->bytes == sizeof(*block))
		return;
	wh_block_seal(block, STORE_ID, log_end, log_synced);
	request(log_end.segment, (struct wh_disk_request){ WH_DISK_WRITE, .offset = log_end.offset,
							   .pieces = &piece, .piece_count = 1 });
	if (log_end.segment != 0)
		wh_index_add_block(&catalog, block);
	log_end.offset += piece.bytes;
	block->bytes = sizeof(*block);
}

void end_write(void)
{
	end_block();
	log_synced = log_end;
}

void next_file(void)
{
	log_end = (struct wh_wal_position){ log_end.segment + 1, 0 };
	request(log_end.segment,
		(struct wh_disk_request){ WH_DISK_CREATE, .bytes = LOG_FILE_BYTES });
}

static void append_subqueue(const struct wh_index_subqueue *subqueue)
{
	struct wh_subqueue_record *head = (void *)plain(WH_RECORD_SUBQUEUE, subqueue->key);

	*head = (struct wh_subqueue_record){ head->head, subqueue->persistent,
					     subqueue->delivered_end, subqueue->next_seq };
	head->head.bytes = sizeof(*head);
	append(&head->head);
	for (const struct wh_extent *extent = wh_extent_seek(subqueue, 0); extent != NULL;
	     extent = wh_extent_next(subqueue, extent)) {
		struct wh_extent_record *record = (void *)plain(WH_RECORD_EXTENT, subqueue->key);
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

/* Its definitions and its lanes are in a block each. */
void write_checkpoint(void)
{
	struct wh_wal_position end = log_end;

	log_end = (struct wh_wal_position){ 0 };
	request(0, (struct wh_disk_request){ WH_DISK_CREATE });
	WH_LIST_FOR_EACH(link, &catalog.segments) {
		const struct wh_store_segment *file =
			WH_CONTAINER_OF(link, struct wh_store_segment, link);
		struct wh_segment_record *record = (void *)plain(WH_RECORD_SEGMENT, file->number);

		record->used_bytes = file->used_bytes;
		record->head.bytes = sizeof(*record);
		append(&record->head);
	}
	WH_LIST_FOR_EACH(link, &catalog.definitions) {
		const struct wh_index_definition *defined =
			WH_CONTAINER_OF(link, struct wh_index_definition, link);

		append(define_text(defined->store_id, defined->text));
		if (defined->consumed)
			append(plain(WH_RECORD_CONSUMED, defined->store_id));
	}
	end_block();
	WH_LIST_FOR_EACH(link, &catalog.subqueues)
		append_subqueue(WH_CONTAINER_OF(link, struct wh_index_subqueue, link));
	append(plain(WH_RECORD_END, catalog.last_store_id));
	end_block();
	log_end = end;
}

uint64_t live_numbers(const struct wh_index *of, uint64_t key)
{
	const struct wh_index_subqueue *subqueue = wh_idmap_get(&of->subqueues_by_key, key);
	uint64_t numbers = 0;

	for (uint64_t number = 1; subqueue != NULL && number < 64; number++) {
		const struct wh_extent *extent = wh_extent_seek(subqueue, number);

		if (extent != NULL && extent->first <= number && wh_extent_is_live(extent, number))
			numbers |= wh_bit(number);
	}
	return numbers;
}

uint8_t *byte_at(struct wh_wal_position at)
{
	return disk_file(&disk, at.segment)->data + at.offset;
}

void remove_file(uint64_t number)
{
	request(number, (struct wh_disk_request){ WH_DISK_REMOVE });
}

static void put_noted(size_t index, struct wh_record *record, uint64_t numbers)
{
	sample.records[index].queue_key = wh_subqueue_store_id(record->key);
	sample.records[index].numbers = numbers;
	sample.records[index].at = put(record);
}

static void note_live(uint64_t *live)
{
	for (uint64_t key = 1; key < KEYS_MAX; key++)
		live[key] = live_numbers(&catalog, SUBQUEUE(key));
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
	put(messages(SUBQUEUE(ALPHA), NUMBERS(1, 8), 0));
	put_noted(0, messages(SUBQUEUE(BETA), NUMBERS(1, 4), 0), NUMBERS(2, 4));
	end_write();
	next_file();
	put(plain(WH_RECORD_CONSUMED, ALPHA));
	put(drops(SUBQUEUE(ALPHA), NUMBERS(1, 3), 4));
	put(drops(SUBQUEUE(BETA), NUMBERS(1, 1), 3));
	put_noted(1, messages(SUBQUEUE(ALPHA), NUMBERS(9, 12), 0), NUMBERS(9, 12));
	end_write();
	write_checkpoint();

	put(drops(SUBQUEUE(ALPHA), NUMBERS(5, 5), 6));
	put(queue(GAMMA, "gamma"));
	put(queue(6, "deleted"));
	end_block();
	put_noted(2, messages(SUBQUEUE(ALPHA), NUMBERS(13, 16), 0), NUMBERS(13, 16));
	put(messages(SUBQUEUE(6), NUMBERS(1, 2), 0));
	put_noted(3, messages(SUBQUEUE(GAMMA), NUMBERS(1, 3), 0), NUMBERS(1, 3));
	end_write();
	next_file();
	put_noted(4, rewritten(SUBQUEUE(ALPHA), wh_bit(4) | NUMBERS(6, 8)),
		  wh_bit(4) | NUMBERS(6, 8));
	put(plain(WH_RECORD_DELETE_QUEUE, SUBQUEUE(6)));
	put(plain(WH_RECORD_UNDEFINE, 6));
	put_noted(5, messages(SUBQUEUE(ALPHA), NUMBERS(17, 18), 0), NUMBERS(17, 18));
	end_write();
	sample.last_write = log_end;
	note_live(sample.live_before_last_write);
	put(messages(SUBQUEUE(BETA), NUMBERS(5, 6), 0));
	put(plain(WH_RECORD_STOPPED, 0));
	end_write();
	note_live(sample.live);
}
