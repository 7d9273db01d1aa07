#include "dataplane/queue/backlog.h"

#define CHUNK_BYTES_MIN ((size_t)512)
#define FIRST_CHUNK_BYTES_MAX (8 * WH_KIB)
#define CHUNK_BYTES_MAX (64 * WH_KIB)
#define STRAGGLER_RATIO 8
#define STALE_STRAYS_MAX 64

/* A chunk takes in messages for this long, or for this part of the age of the oldest. Its birth
 * then stands for theirs, and no message needs a time of its own. */
#define CHUNK_SPAN_US 500
#define CHUNK_SPAN_DIVISOR 8

static struct wh_chunk *create_chunk(struct wh_heap *heap, const struct wh_chunk *head,
				     size_t capacity)
{
	struct wh_chunk *chunk = wh_heap_alloc(heap, sizeof(*chunk) + capacity);

	*chunk = *head;
	chunk->capacity = (uint32_t)capacity;
	return chunk;
}

static bool is_recent(const struct wh_backlog *backlog, uint64_t now_us)
{
	uint64_t span_us = now_us - backlog->last->born_us;

	return span_us <= CHUNK_SPAN_US ||
	       span_us <= (now_us - backlog->first->born_us) / CHUNK_SPAN_DIVISOR;
}

/* The last chunk, or a new one if that has no room for `needed`. Chunks start as small as the batch
 * at hand or the last burst, and double for as long as the backlog lasts. */
static struct wh_chunk *chunk_with_room(struct wh_backlog *backlog, struct wh_heap *heap,
					size_t needed, size_t batch_bytes, uint64_t now_us,
					bool has_numbers)
{
	struct wh_chunk *last = backlog->first != NULL ? backlog->last : NULL;

	if (last != NULL && last->capacity - last->used >= needed &&
	    last->has_numbers == has_numbers && last->gap_end == 0 && is_recent(backlog, now_us))
		return last;

	size_t wanted = last != NULL ? 2 * (size_t)last->used
				     : WH_MIN(backlog->next_position - backlog->burst_position,
					      FIRST_CHUNK_BYTES_MAX);

	wanted = WH_MAX(wanted, WH_MAX(batch_bytes, CHUNK_BYTES_MIN));
	backlog->last = create_chunk(heap,
				     &(struct wh_chunk){ NULL, last, backlog->next_position, now_us,
							 .has_numbers = has_numbers,
							 .priority = backlog->priority },
				     WH_MIN(wanted, CHUNK_BYTES_MAX));
	if (last != NULL) {
		last->next = backlog->last;
	} else {
		backlog->first = backlog->last;
		backlog->burst_position = backlog->next_position;
		backlog->latest_deadline_us = 0;
	}
	return backlog->last;
}

static struct wh_place claim(struct wh_backlog *backlog, struct wh_chunk *chunk, size_t bytes)
{
	chunk->used += (uint32_t)bytes;
	chunk->live_bytes += (uint32_t)bytes;
	backlog->next_position += bytes;
	backlog->fresh_bytes += bytes;
	return (struct wh_place){ chunk, chunk->used - (uint32_t)bytes, (uint32_t)bytes };
}

void wh_backlog_append(struct wh_backlog *backlog, struct wh_heap *heap, struct wh_bytes messages,
		       uint64_t count, uint64_t now_us)
{
	backlog->ready += count;
	while (messages.size > 0) {
		struct wh_chunk *chunk =
			chunk_with_room(backlog, heap, wh_message_at(messages.data)->bytes,
					messages.size, now_us, false);
		size_t room = chunk->capacity - chunk->used,
		       fitting = messages.size <= room ? messages.size : 0;

		while (fitting < messages.size &&
		       fitting + wh_message_at(messages.data + fitting)->bytes <= room)
			fitting += wh_message_at(messages.data + fitting)->bytes;
		wh_copy(&chunk->bytes[claim(backlog, chunk, fitting).offset],
			wh_bytes_of(messages.data, fitting));
		messages = wh_bytes_from(messages, fitting);
	}
	backlog->latest_deadline_us = WH_NEVER;
}

static bool is_fresh(const struct wh_backlog *backlog, const struct wh_agenda_entry *stray)
{
	return stray->position >= wh_backlog_fresh_position(backlog);
}

static void forget_taken_strays(struct wh_backlog *backlog, struct wh_heap *heap)
{
	struct wh_agenda *strays = &backlog->strays;
	size_t kept = 0;

	for (size_t at = 0; at < strays->count; at++) {
		if (is_fresh(backlog, &strays->entries[at]))
			strays->entries[kept++] = strays->entries[at];
	}
	wh_agenda_keep(strays, heap, kept);
}

static void note_deadline(struct wh_backlog *backlog, struct wh_heap *heap, struct wh_place place,
			  uint64_t deadline_us)
{
	if (deadline_us >= backlog->latest_deadline_us)
		backlog->latest_deadline_us = deadline_us;
	else if (!backlog->is_tail)
		wh_agenda_add(&backlog->strays, heap, deadline_us, place);
}

struct wh_message *wh_backlog_place(struct wh_backlog *backlog, struct wh_heap *heap,
				    struct wh_message header, struct wh_trailer trailer)
{
	size_t trailer_at = header.bytes;

	header.has_number = trailer.number != 0;
	header.has_deadline = trailer.deadline_us != WH_NEVER;
	header.persistent = trailer.persistent;
	header.bytes += (header.has_number + header.has_deadline) * sizeof(uint64_t);

	struct wh_chunk *chunk = chunk_with_room(backlog, heap, header.bytes, header.bytes,
						 trailer.born_us, header.has_number);
	struct wh_place place = claim(backlog, chunk, header.bytes);
	struct wh_message *message = wh_place_message(place);
	uint64_t *words = (void *)((uint8_t *)message + trailer_at);

	*message = header;
	if (header.has_number)
		*words++ = trailer.number;
	if (header.has_deadline)
		*words = trailer.deadline_us;
	chunk->has_blobs |= header.in_blob;
	backlog->fresh_bytes += wh_message_weight(message) - header.bytes;
	backlog->ready++;
	note_deadline(backlog, heap, place, trailer.deadline_us);
	return message;
}

const struct wh_message *wh_backlog_append_one(struct wh_backlog *backlog, struct wh_ipc *ipc,
					       const struct wh_message *message,
					       struct wh_trailer trailer)
{
	struct wh_message *copy = wh_backlog_place(backlog, ipc->heap, *message, trailer);

	wh_copy((uint8_t *)(copy + 1), wh_bytes_of(message + 1, message->bytes - sizeof(*message)));
	if (message->in_blob)
		wh_message_set_blob(copy, wh_blob_adopt(ipc, wh_message_blob(message)));
	return copy;
}

void wh_backlog_join(struct wh_backlog *backlog, struct wh_heap *heap, struct wh_backlog *tail,
		     bool expire)
{
	if (tail->first == NULL)
		return;
	for (struct wh_chunk *chunk = tail->first; chunk != NULL; chunk = chunk->next) {
		chunk->position = backlog->next_position;
		backlog->next_position += chunk->used;
		for (uint32_t offset = 0; expire && offset < chunk->used;) {
			struct wh_place place = wh_place_at(chunk, offset);

			note_deadline(backlog, heap, place,
				      wh_message_deadline(wh_place_message(place)));
			offset += place.bytes;
		}
	}
	tail->first->prev = backlog->last;
	if (backlog->first != NULL)
		backlog->last->next = tail->first;
	else
		backlog->first = tail->first;
	backlog->last = tail->last;
	backlog->ready += tail->ready;
	backlog->fresh_bytes += tail->fresh_bytes;
	backlog->latest_deadline_us = WH_MAX(backlog->latest_deadline_us, tail->latest_deadline_us);
	*tail = (struct wh_backlog){ .priority = tail->priority, .is_tail = true };
}

static struct wh_place copy_out(struct wh_place place, struct wh_heap *heap)
{
	const struct wh_chunk *old = place.chunk;
	struct wh_chunk *own =
		create_chunk(heap,
			     &(struct wh_chunk){ .position = wh_place_position(place),
						 .born_us = old->born_us,
						 .used = place.bytes,
						 .live_bytes = place.bytes,
						 .has_blobs = old->has_blobs,
						 .has_numbers = old->has_numbers,
						 .priority = old->priority },
			     place.bytes);

	memcpy(own->bytes, wh_place_message(place), place.bytes);
	return (struct wh_place){ own, 0, place.bytes };
}

static void release_bytes(struct wh_chunk *chunk, struct wh_heap *heap, uint32_t bytes)
{
	chunk->live_bytes -= bytes;
	if (chunk->live_bytes == 0)
		wh_heap_free(heap, chunk);
}

void wh_place_move_out(struct wh_place *place, struct wh_heap *heap)
{
	struct wh_chunk *old = place->chunk;

	if (old->capacity == place->bytes)
		return;
	*place = copy_out(*place, heap);
	release_bytes(old, heap, place->bytes);
}

void wh_place_move_straggler(struct wh_place *place, struct wh_heap *heap)
{
	const struct wh_chunk *chunk = place->chunk;

	if (chunk->capacity > CHUNK_BYTES_MIN &&
	    chunk->live_bytes <= chunk->capacity / STRAGGLER_RATIO)
		wh_place_move_out(place, heap);
}

void wh_backlog_put_behind(struct wh_backlog *backlog, struct wh_heap *heap, struct wh_place place,
			   uint64_t rank)
{
	uint64_t deadline_us = wh_message_deadline(wh_place_message(place));

	wh_place_move_straggler(&place, heap);
	if (backlog->returned.count == 0 || deadline_us < backlog->returned_deadline_us)
		backlog->returned_deadline_us = deadline_us;
	wh_agenda_add(&backlog->returned, heap, rank, place);
	backlog->ready++;
}

static void skip_voids(struct wh_backlog *backlog, struct wh_heap *heap)
{
	while (backlog->first != NULL && backlog->first->void_bytes > 0) {
		struct wh_place place = wh_place_at(backlog->first, backlog->first_offset);

		if (!wh_place_message(place)->is_void)
			return;
		wh_backlog_skip(backlog, 0, place.bytes);
		place.chunk->void_bytes -= place.bytes;
		release_bytes(place.chunk, heap, place.bytes);
	}
}

static struct wh_place take_fresh(struct wh_backlog *backlog, struct wh_heap *heap)
{
	struct wh_place place = wh_place_at(backlog->first, backlog->first_offset);

	backlog->fresh_bytes -= wh_message_weight(wh_place_message(place)) - place.bytes;
	wh_backlog_skip(backlog, 1, place.bytes);
	skip_voids(backlog, heap);
	if (backlog->strays.count >
	    (backlog->first != NULL ? 2 * backlog->ready + STALE_STRAYS_MAX : 0))
		forget_taken_strays(backlog, heap);
	return place;
}

struct wh_place wh_backlog_take(struct wh_backlog *backlog, struct wh_heap *heap)
{
	if (backlog->returned.count == 0)
		return take_fresh(backlog, heap);
	backlog->ready--;
	return wh_agenda_pop(&backlog->returned, heap).place;
}

/* For a fresh message that is not the first. What is returned is a copy. */
static struct wh_place take_stray(struct wh_backlog *backlog, struct wh_heap *heap,
				  struct wh_place place)
{
	struct wh_place copy = copy_out(place, heap);
	struct wh_chunk *chunk = place.chunk;

	backlog->ready--;
	backlog->fresh_bytes -= wh_message_weight(wh_place_message(place)) - place.bytes;
	*wh_place_message(place) = (struct wh_message){ place.bytes, .is_void = true };
	chunk->void_bytes += place.bytes;
	if (chunk->void_bytes < chunk->used)
		return copy;
	/* It cannot be the first chunk, whose first fresh message is no void. */
	chunk->prev->next = chunk->next;
	if (!chunk->prev->has_numbers && !chunk->has_numbers)
		chunk->prev->gap_end = chunk->gap_end;
	if (chunk->next != NULL)
		chunk->next->prev = chunk->prev;
	else
		backlog->last = chunk->prev;
	backlog->fresh_bytes -= chunk->used;
	wh_heap_free(heap, chunk);
	return copy;
}

static uint64_t first_fresh_deadline(const struct wh_backlog *backlog)
{
	return backlog->first != NULL ? wh_message_deadline(wh_message_at(
						&backlog->first->bytes[backlog->first_offset]))
				      : WH_NEVER;
}

uint64_t wh_backlog_fresh_deadline(const struct wh_backlog *backlog)
{
	uint64_t first_us = first_fresh_deadline(backlog),
		 stray_us = wh_agenda_least_key(&backlog->strays);

	return WH_MIN(first_us, stray_us);
}

bool wh_backlog_take_expired(struct wh_backlog *backlog, struct wh_heap *heap, uint64_t now_us,
			     struct wh_place *place)
{
	if (first_fresh_deadline(backlog) < now_us) {
		*place = take_fresh(backlog, heap);
		return true;
	}
	while (wh_agenda_least_key(&backlog->strays) < now_us) {
		struct wh_agenda_entry stray = wh_agenda_pop(&backlog->strays, heap);

		if (is_fresh(backlog, &stray)) {
			*place = take_stray(backlog, heap, stray.place);
			return true;
		}
	}
	return false;
}

void wh_backlog_take_expired_returned(struct wh_backlog *backlog, struct wh_heap *heap,
				      uint64_t now_us, size_t most, struct wh_agenda *expired)
{
	struct wh_agenda *returned = &backlog->returned;
	size_t kept = 0;

	backlog->returned_deadline_us = WH_NEVER;
	for (size_t at = 0; at < returned->count; at++) {
		struct wh_agenda_entry entry = returned->entries[at];
		uint64_t deadline_us = wh_message_deadline(wh_place_message(entry.place));

		if (deadline_us < now_us && expired->count < most) {
			wh_agenda_add(expired, heap, 0, entry.place);
			backlog->ready--;
		} else {
			returned->entries[kept++] = entry;
			backlog->returned_deadline_us =
				WH_MIN(backlog->returned_deadline_us, deadline_us);
		}
	}
	wh_agenda_keep(returned, heap, kept);
}

void wh_backlog_cut_last(struct wh_backlog *backlog, struct wh_ipc *ipc)
{
	struct wh_chunk *chunk = backlog->last;
	uint32_t start = wh_backlog_last_offset(backlog);

	for (uint32_t offset = start; offset < chunk->used;) {
		const struct wh_message *message = wh_message_at(&chunk->bytes[offset]);

		backlog->ready -= !message->is_void;
		backlog->fresh_bytes -= wh_message_weight(message);
		offset += message->bytes;
		wh_message_drop(ipc, message);
	}
	if (chunk == backlog->first) {
		backlog->first = NULL;
		backlog->first_offset = 0;
	} else {
		backlog->last = chunk->prev;
		backlog->last->next = NULL;
	}
	release_bytes(chunk, ipc->heap, chunk->used - start);
}

uint64_t wh_backlog_forget_cut_strays(struct wh_backlog *backlog, struct wh_heap *heap)
{
	struct wh_agenda *strays = &backlog->strays;
	uint64_t end = backlog->first != NULL ? backlog->last->position + backlog->last->used : 0;
	uint64_t earliest_us = WH_NEVER;
	size_t kept = 0;

	for (size_t at = 0; at < strays->count; at++) {
		if (strays->entries[at].position < end)
			strays->entries[kept++] = strays->entries[at];
		else
			earliest_us = WH_MIN(earliest_us, strays->entries[at].key);
	}
	wh_agenda_keep(strays, heap, kept);
	return earliest_us;
}

void wh_backlog_purge(struct wh_backlog *backlog, struct wh_ipc *ipc)
{
	for (size_t at = 0; at < backlog->returned.count; at++)
		wh_place_discard(backlog->returned.entries[at].place, ipc);
	wh_agenda_keep(&backlog->returned, ipc->heap, 0);
	wh_agenda_keep(&backlog->strays, ipc->heap, 0);
	while (backlog->first != NULL) {
		struct wh_chunk *chunk = backlog->first;

		for (size_t at = backlog->first_offset; chunk->has_blobs && at < chunk->used;
		     at += wh_message_at(&chunk->bytes[at])->bytes)
			wh_message_drop(ipc, wh_message_at(&chunk->bytes[at]));
		backlog->first = chunk->next;
		release_bytes(chunk, ipc->heap, chunk->used - backlog->first_offset);
		backlog->first_offset = 0;
	}
	backlog->ready = backlog->fresh_bytes = 0;
}
