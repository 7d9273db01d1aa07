#include "dataplane/shard/backlog.h"

#define CHUNK_BYTES_MIN ((size_t)512)
#define FIRST_CHUNK_BYTES_MAX (8 * WH_KIB)
#define CHUNK_BYTES_MAX (64 * WH_KIB)
#define STRAGGLER_RATIO 8

static struct wh_chunk *create_chunk(struct wh_heap *heap, uint64_t position, size_t capacity)
{
	struct wh_chunk *chunk = wh_heap_alloc(heap, sizeof(*chunk) + capacity);

	*chunk = (struct wh_chunk){ .position = position, .capacity = (uint32_t)capacity };
	return chunk;
}

/* The last chunk, or a new one if that has no room for `needed`. Chunks start as small as the batch
 * at hand or the last burst, and double for as long as the backlog lasts. */
static struct wh_chunk *chunk_with_room(struct wh_backlog *backlog, struct wh_heap *heap,
					size_t needed, size_t batch_bytes)
{
	struct wh_chunk *last = backlog->first != NULL ? backlog->last : NULL;

	if (last != NULL && last->capacity - last->used >= needed)
		return last;

	size_t wanted = last != NULL ? 2 * (size_t)last->used
				     : WH_MIN(backlog->next_position - backlog->burst_position,
					      FIRST_CHUNK_BYTES_MAX);

	wanted = WH_MAX(wanted, WH_MAX(batch_bytes, CHUNK_BYTES_MIN));
	if (last == NULL)
		backlog->burst_position = backlog->next_position;
	backlog->last = create_chunk(heap, backlog->next_position, WH_MIN(wanted, CHUNK_BYTES_MAX));
	backlog->last->priority = backlog->priority;
	if (last != NULL)
		last->next = backlog->last;
	else
		backlog->first = backlog->last;
	return backlog->last;
}

static uint8_t *claim(struct wh_backlog *backlog, struct wh_chunk *chunk, size_t bytes)
{
	chunk->used += (uint32_t)bytes;
	chunk->live_bytes += (uint32_t)bytes;
	backlog->next_position += bytes;
	return &chunk->bytes[chunk->used - bytes];
}

void wh_backlog_append(struct wh_backlog *backlog, struct wh_heap *heap, struct wh_bytes messages,
		       uint64_t count)
{
	backlog->ready += count;
	while (messages.size > 0) {
		struct wh_chunk *chunk = chunk_with_room(
			backlog, heap, wh_message_at(messages.data)->bytes, messages.size);
		size_t room = chunk->capacity - chunk->used,
		       fitting = messages.size <= room ? messages.size : 0;

		while (fitting < messages.size &&
		       fitting + wh_message_at(messages.data + fitting)->bytes <= room)
			fitting += wh_message_at(messages.data + fitting)->bytes;
		wh_copy(claim(backlog, chunk, fitting), wh_bytes_of(messages.data, fitting));
		messages = wh_bytes_from(messages, fitting);
	}
}

struct wh_message *wh_backlog_place(struct wh_backlog *backlog, struct wh_heap *heap,
				    struct wh_message header, struct wh_trailer trailer)
{
	size_t trailer_at = header.bytes;

	header.has_number = trailer.number != 0;
	header.has_deadline = trailer.deadline_us != WH_NEVER;
	header.persistent = trailer.persistent;
	header.bytes += (header.has_number + header.has_deadline) * sizeof(uint64_t);

	struct wh_chunk *chunk = chunk_with_room(backlog, heap, header.bytes, header.bytes);
	struct wh_message *message = (void *)claim(backlog, chunk, header.bytes);
	uint64_t *words = (void *)((uint8_t *)message + trailer_at);

	*message = header;
	if (header.has_number)
		*words++ = trailer.number;
	if (header.has_deadline)
		*words = trailer.deadline_us;
	chunk->has_blobs |= header.in_blob;
	chunk->has_numbers |= header.has_number;
	backlog->blob_bytes += wh_message_weight(message) - header.bytes;
	backlog->ready++;
	return message;
}

const struct wh_message *wh_backlog_append_one(struct wh_backlog *backlog, struct wh_post *post,
					       const struct wh_message *message,
					       struct wh_trailer trailer)
{
	struct wh_message *copy = wh_backlog_place(backlog, post->heap, *message, trailer);

	wh_copy((uint8_t *)(copy + 1), wh_bytes_of(message + 1, message->bytes - sizeof(*message)));
	if (message->in_blob)
		wh_message_set_blob(copy, wh_blob_adopt(post, wh_message_blob(message)));
	return copy;
}

void wh_backlog_join(struct wh_backlog *backlog, struct wh_backlog *tail)
{
	if (tail->first == NULL)
		return;
	for (struct wh_chunk *chunk = tail->first; chunk != NULL; chunk = chunk->next) {
		chunk->position = backlog->next_position;
		backlog->next_position += chunk->used;
	}
	if (backlog->first != NULL)
		backlog->last->next = tail->first;
	else
		backlog->first = tail->first;
	backlog->last = tail->last;
	backlog->ready += tail->ready;
	backlog->blob_bytes += tail->blob_bytes;
	*tail = (struct wh_backlog){ .priority = tail->priority };
}

void wh_place_move_straggler(struct wh_place *place, struct wh_heap *heap)
{
	struct wh_chunk *old = place->chunk;

	if (old->capacity <= CHUNK_BYTES_MIN || old->live_bytes > old->capacity / STRAGGLER_RATIO)
		return;

	struct wh_chunk *own = create_chunk(heap, old->position + place->offset, place->bytes);

	memcpy(own->bytes, wh_place_message(*place), place->bytes);
	own->used = own->live_bytes = place->bytes;
	own->has_blobs = old->has_blobs;
	own->has_numbers = old->has_numbers;
	own->priority = old->priority;
	*place = (struct wh_place){ own, 0, place->bytes };
	old->live_bytes -= place->bytes;
	if (old->live_bytes == 0)
		wh_heap_free(heap, old);
}

void wh_backlog_put_back(struct wh_backlog *backlog, struct wh_heap *heap, struct wh_place place)
{
	wh_place_move_straggler(&place, heap);
	wh_place_message(place)->redelivered = true;
	if (backlog->returned_count == backlog->returned_capacity) {
		backlog->returned_capacity = 2 * backlog->returned_capacity + 4;
		backlog->returned =
			wh_heap_resize(heap, backlog->returned,
				       backlog->returned_count * sizeof(struct wh_returned),
				       backlog->returned_capacity * sizeof(struct wh_returned));
	}

	struct wh_returned *returned = backlog->returned;
	uint64_t position = place.chunk->position + place.offset;
	size_t at = backlog->returned_count++;

	for (; at > 0 && returned[(at - 1) / 2].position > position; at = (at - 1) / 2)
		returned[at] = returned[(at - 1) / 2];
	returned[at] = (struct wh_returned){ position, place };
	backlog->ready++;
}

static void free_returned(struct wh_backlog *backlog, struct wh_heap *heap)
{
	wh_heap_free(heap, backlog->returned);
	backlog->returned = NULL;
	backlog->returned_count = backlog->returned_capacity = 0;
}

struct wh_place wh_backlog_take_returned(struct wh_backlog *backlog, struct wh_heap *heap)
{
	struct wh_returned *returned = backlog->returned;
	struct wh_place oldest = returned[0].place;
	size_t count = --backlog->returned_count, at = 0;

	backlog->ready--;
	for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
		child += child + 1 < count &&
			 returned[child + 1].position < returned[child].position;
		if (returned[count].position < returned[child].position)
			break;
		returned[at] = returned[child];
	}
	returned[at] = returned[count];
	if (count == 0)
		free_returned(backlog, heap);
	return oldest;
}

void wh_backlog_purge(struct wh_backlog *backlog, struct wh_post *post)
{
	for (size_t at = 0; at < backlog->returned_count; at++)
		wh_place_discard(backlog->returned[at].place, post);
	free_returned(backlog, post->heap);

	while (backlog->first != NULL) {
		struct wh_chunk *chunk = backlog->first;

		for (size_t at = backlog->first_offset; chunk->has_blobs && at < chunk->used;
		     at += wh_message_at(&chunk->bytes[at])->bytes)
			wh_message_drop(post, wh_message_at(&chunk->bytes[at]));
		chunk->live_bytes -= chunk->used - backlog->first_offset;
		backlog->first = chunk->next;
		backlog->first_offset = 0;
		if (chunk->live_bytes == 0)
			wh_heap_free(post->heap, chunk);
	}
	backlog->ready = backlog->blob_bytes = 0;
}
