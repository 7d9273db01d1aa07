#include "dataplane/io/sendq.h"

#include "dataplane/lib/assert.h"

#define PIECE_BYTES_MIN ((size_t)256)
#define PIECE_BYTES_MAX (32 * WH_KIB)

/* A piece ends where the next one starts, or at the back of the queue. */
struct wh_sendq_piece {
	struct wh_sendq_piece *next;
	uint64_t start;
	const uint8_t *data;
	wh_sendq_release_fn *release;
	void *context, *item;
	uint32_t stride, separator_bytes; /* 0 unless spaced; `storage` then has the separator */
	uint8_t storage[];
};

void wh_sendq_init(struct wh_sendq *queue, struct wh_heap *heap)
{
	*queue = (struct wh_sendq){ .heap = heap, .next_piece_bytes = PIECE_BYTES_MIN };
}

static uint64_t end_of(const struct wh_sendq *queue, const struct wh_sendq_piece *piece)
{
	return piece->next != NULL ? piece->next->start : queue->back;
}

static struct wh_sendq_piece *add_piece(struct wh_sendq *queue, size_t storage_bytes)
{
	struct wh_sendq_piece *piece = wh_heap_alloc(queue->heap, sizeof(*piece) + storage_bytes);

	*piece = (struct wh_sendq_piece){ .start = queue->back, .data = piece->storage };
	if (queue->last != NULL)
		queue->last->next = piece;
	else
		queue->first = piece;
	queue->last = piece;
	queue->write_at = piece->storage;
	queue->write_end = piece->storage + storage_bytes;
	return piece;
}

/* The size of new pieces doubles while a burst lasts, and halves each time the queue empties. */
void wh_sendq_grow(struct wh_sendq *queue, size_t bytes)
{
	add_piece(queue, WH_MAX(bytes, queue->next_piece_bytes));
	queue->next_piece_bytes =
		WH_MIN(2 * WH_MAX(bytes, queue->next_piece_bytes), PIECE_BYTES_MAX);
}

void wh_sendq_write(struct wh_sendq *queue, struct wh_bytes bytes)
{
	if (bytes.size > 0)
		wh_sendq_commit(queue, wh_copy(wh_sendq_reserve(queue, bytes.size), bytes));
}

void wh_sendq_attach_spaced(struct wh_sendq *queue, struct wh_bytes bytes, size_t stride,
			    struct wh_bytes separator, wh_sendq_release_fn *release, void *context,
			    void *item)
{
	struct wh_sendq_piece *piece = add_piece(queue, separator.size);

	piece->data = bytes.data;
	piece->release = release;
	piece->context = context;
	piece->item = item;
	queue->back += bytes.size;
	queue->write_at = wh_copy(piece->storage, separator);
	if (bytes.size > stride) {
		piece->stride = (uint32_t)stride;
		piece->separator_bytes = (uint32_t)separator.size;
		queue->back += (bytes.size / stride - 1) * separator.size;
	}
	/* Attached bytes are usually followed by just a frame boundary and more attached bytes. */
	queue->next_piece_bytes = PIECE_BYTES_MIN;
}

static struct wh_bytes peek_spaced(const struct wh_sendq_piece *piece, size_t offset)
{
	size_t period = (size_t)piece->stride + piece->separator_bytes, within = offset % period;

	if (within >= piece->stride)
		return wh_bytes_of(piece->storage + (within - piece->stride), period - within);
	return wh_bytes_of(piece->data + offset / period * piece->stride + within,
			   piece->stride - within);
}

struct wh_bytes wh_sendq_peek(struct wh_sendq *queue, size_t offset)
{
	uint64_t at = queue->front + offset;
	struct wh_sendq_piece *piece = queue->last_read;

	if (at >= queue->back)
		return wh_bytes_of(NULL, 0);
	if (piece == NULL || piece->start > at)
		piece = queue->first;
	while (piece->next != NULL && piece->next->start <= at)
		piece = piece->next;
	queue->last_read = piece;
	if (piece->stride != 0)
		return peek_spaced(piece, at - piece->start);
	return wh_bytes_of(piece->data + (at - piece->start), end_of(queue, piece) - at);
}

void wh_sendq_drop(struct wh_sendq *queue, size_t bytes)
{
	WH_ASSERT(bytes <= wh_sendq_bytes(queue));
	queue->front += bytes;
	while (queue->first != NULL && end_of(queue, queue->first) <= queue->front) {
		struct wh_sendq_piece *piece = queue->first;

		queue->first = piece->next;
		if (queue->last_read == piece)
			queue->last_read = NULL;
		if (piece->release != NULL)
			piece->release(piece->context, piece->item);
		wh_heap_free(queue->heap, piece);
	}
	if (queue->first == NULL && queue->last != NULL) {
		queue->last = NULL;
		queue->write_at = queue->write_end = NULL;
		queue->next_piece_bytes = WH_MAX(queue->next_piece_bytes / 2, PIECE_BYTES_MIN);
	}
}
