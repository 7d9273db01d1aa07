/* Grows a record, accounts for its memory, and copies it into a block. */
#include "dataplane/wal/record_builder.h"

/* What the heap adds to an allocation: its header, and the rounding. */
#define HEAP_OVERHEAD_BYTES 32

/* A body that is longer than both of these is written to disk straight from its blob. */
#define COPIED_BLOCKS_MAX 4
#define COPIED_BYTES_MIN (4 * WH_DISK_ALIGNMENT)

/* A message's content that stays in its blob. Owner: the shard's core. */
struct wh_splice {
	struct wh_blob *blob;
	const uint8_t *body;
	uint32_t properties_bytes, body_bytes;
	uint32_t offset; /* where it belongs among the builder's own bytes */
};

static size_t own_memory(const struct wh_record_builder *builder)
{
	return sizeof(*builder) + builder->capacity +
	       builder->splice_capacity * sizeof(struct wh_splice) +
	       (size_t)(2 + (builder->splices != NULL)) * HEAP_OVERHEAD_BYTES;
}

static void count_memory(struct wh_wal_buffer *wal, const struct wh_record_builder *builder,
			 size_t before, size_t after)
{
	wal->pending_bytes += after - before;
	if (!wh_record_is_for_publishes((const void *)builder->bytes))
		wal->ack_bytes += after - before;
}

static void count_record_bytes(struct wh_wal_buffer *wal, struct wh_record_builder *builder,
			       size_t bytes)
{
	builder->record_bytes += (uint32_t)bytes;
	wal->record_bytes += bytes;
	if (builder->is_pending)
		wal->pending_record_bytes += bytes;
}

static size_t record_bytes_max(const struct wh_wal_buffer *wal)
{
	return WH_MIN(wal->block_bytes, WH_RECORD_BYTES_USUAL);
}

void *wh_builder_extend(struct wh_wal_buffer *wal, struct wh_record_builder *builder, size_t bytes)
{
	if (builder->capacity - builder->used < bytes) {
		size_t before = own_memory(builder);
		size_t doubled = WH_MIN(2 * (size_t)builder->capacity, record_bytes_max(wal));

		builder->capacity = (uint32_t)WH_MAX(builder->used + bytes, doubled);
		builder->bytes = wh_heap_resize(wal->ipc->heap, builder->bytes, builder->used,
						builder->capacity);
		count_memory(wal, builder, before, own_memory(builder));
	}
	builder->used += (uint32_t)bytes;
	count_record_bytes(wal, builder, bytes);
	return builder->bytes + builder->used - bytes;
}

struct wh_record_builder *wh_builder_create(struct wh_wal_buffer *wal,
					    struct wh_record_builder **open, struct wh_record head,
					    size_t bytes, size_t addition_bytes)
{
	struct wh_heap *heap = wal->ipc->heap;
	struct wh_record_builder *builder = wh_heap_alloc(heap, sizeof(*builder));

	*builder = (struct wh_record_builder){ .entry.kind = WH_WAL_ENTRY_RECORD,
					       .open = open,
					       .bytes = wh_heap_alloc(heap, bytes + addition_bytes),
					       .capacity = (uint32_t)(bytes + addition_bytes) };
	*(struct wh_record *)memset(wh_builder_extend(wal, builder, bytes), 0, bytes) = head;
	count_memory(wal, builder, 0, own_memory(builder));
	wal->record_bytes += WH_RECORD_ALIGNMENT;
	if (open != NULL) {
		wh_builder_close(*open);
		*open = builder;
	}
	return builder;
}

bool wh_builder_has_room(const struct wh_wal_buffer *wal, const struct wh_record_builder *builder,
			 size_t bytes)
{
	return builder != NULL && builder->record_bytes + bytes <= record_bytes_max(wal);
}

void wh_builder_splice(struct wh_wal_buffer *wal, struct wh_record_builder *builder,
		       struct wh_blob *blob, const struct wh_wal_message *message)
{
	size_t before = own_memory(builder), bytes = message->properties.size + message->body.size;

	if (builder->splice_count == builder->splice_capacity) {
		builder->splice_capacity = 2 * builder->splice_capacity + 1;
		builder->splices =
			wh_heap_resize(wal->ipc->heap, builder->splices,
				       builder->splice_count * sizeof(struct wh_splice),
				       builder->splice_capacity * sizeof(struct wh_splice));
	}
	builder->splices[builder->splice_count++] =
		(struct wh_splice){ blob, message->body.data, (uint32_t)message->properties.size,
				    (uint32_t)message->body.size, builder->used };
	count_memory(wal, builder, before, own_memory(builder) + bytes);
	count_record_bytes(wal, builder, bytes);
}

_Static_assert(WH_RECORD_BYTES_USUAL / sizeof(struct wh_message_head) < WH_RECORD_SPAN_MAX,
	       "a record is full before it runs out of sequence numbers");

bool wh_builder_is_huge(const struct wh_wal_buffer *wal, const struct wh_record_builder *builder)
{
	return builder->splice_count == 1 &&
	       builder->splices->body_bytes >
		       WH_MAX(COPIED_BLOCKS_MAX * wal->block_bytes, COPIED_BYTES_MIN);
}

size_t wh_builder_copied_bytes(const struct wh_wal_buffer *wal,
			       const struct wh_record_builder *builder)
{
	return wh_builder_is_huge(wal, builder)
		       ? builder->record_bytes - builder->splices->body_bytes
		       : wh_align_up(builder->record_bytes, WH_RECORD_ALIGNMENT);
}

static void copy_whole(const struct wh_record_builder *builder, struct wh_ipc *ipc,
		       struct wh_block *block)
{
	uint8_t *at = wh_block_end(block);
	size_t copied = 0;

	for (size_t index = 0; index < builder->splice_count; index++) {
		const struct wh_splice *splice = &builder->splices[index];

		at = wh_copy(at, wh_bytes_of(builder->bytes + copied, splice->offset - copied));
		at = wh_copy(at, wh_bytes_of(splice->blob->data, splice->properties_bytes));
		at = wh_copy(at, wh_bytes_of(splice->body, splice->body_bytes));
		copied = splice->offset;
		wh_blob_drop(ipc, splice->blob);
	}
	wh_copy(at, wh_bytes_of(builder->bytes + copied, builder->used - copied));
	wh_block_add(block, builder->record_bytes);
}

static struct wh_blob *copy_front(const struct wh_record_builder *builder, struct wh_block *block)
{
	const struct wh_splice *splice = builder->splices;
	struct wh_record *record = wh_block_end(block);
	uint8_t *at =
		wh_copy(wh_copy((uint8_t *)record, wh_bytes_of(builder->bytes, builder->used)),
			wh_bytes_of(splice->blob->data, splice->properties_bytes));
	size_t room = (size_t)((uint8_t *)block->head + block->capacity - at);

	wh_copy(at, wh_bytes_of(splice->body, room));
	block->rest = wh_bytes_of(splice->body + room, splice->body_bytes - room);
	record->bytes = (uint32_t)wh_align_up(builder->record_bytes, WH_RECORD_ALIGNMENT);
	block->head->bytes += record->bytes;
	return splice->blob;
}

struct wh_blob *wh_builder_finish(struct wh_wal_buffer *wal, struct wh_record_builder *builder,
				  struct wh_block *block)
{
	struct wh_heap *heap = wal->ipc->heap;
	struct wh_blob *rest = NULL;

	if (wh_builder_is_huge(wal, builder))
		rest = copy_front(builder, block);
	else
		copy_whole(builder, wal->ipc, block);
	count_memory(wal, builder, own_memory(builder) + builder->record_bytes - builder->used, 0);
	wal->pending_record_bytes -= builder->record_bytes;
	wal->record_bytes -= builder->record_bytes + WH_RECORD_ALIGNMENT;
	wh_builder_close(builder);
	wh_heap_free(heap, builder->splices);
	wh_heap_free(heap, builder->bytes);
	wh_heap_free(heap, builder);
	return rest;
}
