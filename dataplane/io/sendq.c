#include "dataplane/io/sendq.h"

#include "dataplane/lib/assert.h"

#define PIECE_BYTES_MIN ((size_t)256)
#define PIECE_BYTES_MAX (32 * WH_KIB)

/* A piece is some attached bytes, which may be none, and then the bytes written to its storage. It
 * ends where the next one starts, or at the back of the queue. An attachment starts a piece in the
 * room that the last one has left, so that many small attachments share one allocation. */
struct wh_sendq_piece {
	struct wh_sendq_piece *next;
	uint64_t start;
	void *allocation; /* if this is the last piece in it; else NULL */
	const uint8_t *attached;
	wh_sendq_release_fn *release;
	void *context, *item;
	uint32_t attached_bytes;          /* including the separators */
	uint32_t stride, separator_bytes; /* 0 unless spaced; `storage` then starts with that */
	uint8_t storage[];
};

/* Takes over a piece's `release`. The piece then has one of the references. */
struct wh_sendq_hold {
	wh_sendq_release_fn *release;
	void *context, *item;
	size_t references;
};

void wh_sendq_init(struct wh_sendq *queue, struct wh_heap *heap)
{
	*queue = (struct wh_sendq){ .heap = heap, .next_piece_bytes = PIECE_BYTES_MIN };
}

static uint64_t end_of(const struct wh_sendq *queue, const struct wh_sendq_piece *piece)
{
	return piece->next != NULL ? piece->next->start : queue->back;
}

static void append_piece(struct wh_sendq *queue, struct wh_sendq_piece *piece, void *allocation)
{
	*piece = (struct wh_sendq_piece){ .start = queue->back, .allocation = allocation };
	if (queue->last != NULL)
		queue->last->next = piece;
	else
		queue->first = piece;
	queue->last = piece;
	queue->write_at = piece->storage;
}

/* The size of new pieces doubles while a burst lasts, and halves each time the queue empties. */
void wh_sendq_grow(struct wh_sendq *queue, size_t bytes)
{
	size_t storage_bytes = WH_MAX(bytes, queue->next_piece_bytes);
	struct wh_sendq_piece *piece = wh_heap_alloc(queue->heap, sizeof(*piece) + storage_bytes);

	append_piece(queue, piece, piece);
	queue->write_end = piece->storage + storage_bytes;
	queue->next_piece_bytes = WH_MIN(2 * storage_bytes, PIECE_BYTES_MAX);
}

/* Starts a piece that has room for `bytes` of storage. */
static struct wh_sendq_piece *start_piece(struct wh_sendq *queue, size_t bytes)
{
	size_t padding = -(uintptr_t)queue->write_at % _Alignof(struct wh_sendq_piece);
	struct wh_sendq_piece *last = queue->last;

	if ((size_t)(queue->write_end - queue->write_at) < padding + sizeof(*last) + bytes) {
		wh_sendq_grow(queue, bytes);
	} else {
		append_piece(queue, (void *)(queue->write_at + padding), last->allocation);
		last->allocation = NULL;
	}
	return queue->last;
}

void wh_sendq_write(struct wh_sendq *queue, struct wh_bytes bytes)
{
	if (bytes.size > 0)
		wh_sendq_commit(queue, wh_copy(wh_sendq_reserve(queue, bytes.size), bytes));
}

void wh_sendq_attach(struct wh_sendq *queue, struct wh_bytes bytes, wh_sendq_release_fn *release,
		     void *context, void *item)
{
	struct wh_sendq_piece *piece = start_piece(queue, WH_SENDQ_SEPARATOR_BYTES_MAX);

	piece->attached = bytes.data;
	piece->attached_bytes = (uint32_t)bytes.size;
	piece->release = release;
	piece->context = context;
	piece->item = item;
	queue->back += bytes.size;
}

void wh_sendq_space_attached(struct wh_sendq *queue, size_t stride, struct wh_bytes separator)
{
	struct wh_sendq_piece *piece = queue->last;
	size_t added_bytes = (piece->attached_bytes / stride - 1) * separator.size;

	WH_ASSERT(queue->write_at == piece->storage &&
		  separator.size <= WH_SENDQ_SEPARATOR_BYTES_MAX);
	piece->stride = (uint32_t)stride;
	piece->separator_bytes = (uint32_t)separator.size;
	piece->attached_bytes += (uint32_t)added_bytes;
	queue->write_at = wh_copy(piece->storage, separator);
	queue->back += added_bytes;
}

static struct wh_bytes peek_spaced(const struct wh_sendq_piece *piece, size_t offset)
{
	size_t period = (size_t)piece->stride + piece->separator_bytes, within = offset % period;

	if (within >= piece->stride)
		return wh_bytes_of(piece->storage + (within - piece->stride), period - within);
	return wh_bytes_of(piece->attached + offset / period * piece->stride + within,
			   piece->stride - within);
}

WH_HOT_INLINE struct wh_sendq_piece *find_piece(struct wh_sendq *queue, uint64_t at)
{
	struct wh_sendq_piece *piece = queue->last_read;

	if (piece == NULL || piece->start > at)
		piece = queue->first;
	while (piece->next != NULL && piece->next->start <= at)
		piece = piece->next;
	queue->last_read = piece;
	return piece;
}

struct wh_bytes wh_sendq_peek(struct wh_sendq *queue, size_t offset)
{
	uint64_t at = queue->front + offset;

	if (at >= queue->back)
		return wh_bytes_of(NULL, 0);

	const struct wh_sendq_piece *piece = find_piece(queue, at);
	size_t within = at - piece->start;

	if (within >= piece->attached_bytes)
		return wh_bytes_of(piece->storage + piece->separator_bytes +
					   (within - piece->attached_bytes),
				   end_of(queue, piece) - at);
	if (piece->stride != 0)
		return peek_spaced(piece, within);
	return wh_bytes_of(piece->attached + within, piece->attached_bytes - within);
}

void wh_sendq_copy(struct wh_sendq *queue, size_t offset, size_t bytes, uint8_t *to)
{
	for (size_t copied = 0; copied < bytes;) {
		struct wh_bytes piece = wh_sendq_peek(queue, offset + copied);

		piece.size = WH_MIN(piece.size, bytes - copied);
		wh_copy(to + copied, piece);
		copied += piece.size;
	}
}

void wh_sendq_let_go(struct wh_heap *heap, struct wh_sendq_hold *hold)
{
	if (--hold->references > 0)
		return;
	hold->release(hold->context, hold->item);
	wh_heap_free(heap, hold);
}

static void release_held(void *heap, void *hold)
{
	wh_sendq_let_go(heap, hold);
}

static bool is_attached(const struct wh_sendq_piece *piece, size_t within)
{
	return within < piece->attached_bytes &&
	       (piece->stride == 0 ||
		within % ((size_t)piece->stride + piece->separator_bytes) < piece->stride);
}

struct wh_sendq_hold *wh_sendq_hold(struct wh_sendq *queue, size_t offset)
{
	WH_ASSERT(offset < wh_sendq_bytes(queue));

	uint64_t at = queue->front + offset;
	struct wh_sendq_piece *piece = find_piece(queue, at);
	struct wh_sendq_hold *hold = piece->item;

	if (piece->release == NULL || !is_attached(piece, at - piece->start))
		return NULL;
	if (piece->release != release_held) {
		hold = wh_heap_alloc(queue->heap, sizeof(*hold));
		*hold = (struct wh_sendq_hold){ piece->release, piece->context, piece->item, 1 };
		piece->release = release_held;
		piece->context = queue->heap;
		piece->item = hold;
	}
	hold->references++;
	return hold;
}

void wh_sendq_drop(struct wh_sendq *queue, size_t bytes)
{
	WH_ASSERT(bytes <= wh_sendq_bytes(queue));
	queue->front += bytes;
	while (queue->first != NULL) {
		struct wh_sendq_piece *piece = queue->first;

		if (piece->release != NULL &&
		    piece->start + piece->attached_bytes <= queue->front) {
			piece->release(piece->context, piece->item);
			piece->release = NULL;
		}
		if (end_of(queue, piece) > queue->front)
			break;
		queue->first = piece->next;
		if (queue->last_read == piece)
			queue->last_read = NULL;
		wh_heap_free(queue->heap, piece->allocation);
	}
	if (queue->first == NULL && queue->last != NULL) {
		queue->last = NULL;
		queue->write_at = queue->write_end = NULL;
		queue->next_piece_bytes = WH_MAX(queue->next_piece_bytes / 2, PIECE_BYTES_MIN);
	}
}
