/* A ring holds mails back to back. None wraps: a padding mail fills the end instead. The counters
 * are byte offsets, taken modulo its size. */
#include "dataplane/mail/post.h"

#include "dataplane/base/assert.h"

#define PADDING UINT8_MAX
#define OVERFLOW_BYTES (64 * WH_KIB)

_Static_assert(WH_RING_BYTES >= 2 * WH_MAIL_BYTES_MAX, "an empty ring must take any mail");

struct wh_overflow {
	struct wh_overflow *next;
	size_t moved, used;
	_Alignas(WH_MAIL_ALIGNMENT) uint8_t bytes[];
};

void wh_post_init(struct wh_post *post, struct wh_heap *heap, struct wh_ring *rings,
		  unsigned data_cores, unsigned self)
{
	size_t roles = data_cores + 2;

	WH_ASSERT(roles <= WH_ROLES_MAX && self < roles);
	*post = (struct wh_post){
		.heap = heap,
		.inboxes = &rings[self * roles],
		.self = self,
		.same_thread = wh_bit(self),
		.control = data_cores,
		.admin = data_cores + 1,
	};
	for (size_t to = 0; to < roles; to++)
		post->outboxes[to].ring = &rings[to * roles + self];
	if (self == post->admin)
		post->senders = wh_bit(post->control) | wh_bit(WH_LINK_CORE);
	else
		post->senders = wh_low_bits(data_cores) |
				wh_bit(self == post->control ? post->admin : post->control);
	if (self == WH_LINK_CORE)
		post->senders |= wh_bit(post->admin);
}

/* Counts what was put into the room being filled, and gives up the rest of it. */
static void seal(struct wh_outbox *outbox)
{
	size_t filled = (size_t)(outbox->at - outbox->start);

	if (outbox->last_overflow != NULL)
		outbox->last_overflow->used += filled;
	else
		outbox->written += filled;
	outbox->start = outbox->at = outbox->end = NULL;
	outbox->last = NULL;
}

/* Returns how much contiguous room follows `written` in the ring: at least `bytes`, or 0. */
static size_t ring_room(struct wh_outbox *outbox, size_t bytes)
{
	size_t offset = outbox->written % WH_RING_BYTES, to_end = WH_RING_BYTES - offset;
	size_t padding = to_end < bytes ? to_end : 0;

	/* The receiver's cache line is left alone while there is known to be plenty of room.
	 * Pairs with the release in wh_post_drain. */
	if (outbox->written - outbox->known_consumed + padding + bytes > WH_RING_BYTES / 2)
		outbox->known_consumed =
			atomic_load_explicit(&outbox->ring->consumed, memory_order_acquire);

	size_t unused = WH_RING_BYTES - (outbox->written - outbox->known_consumed);

	if (unused < padding + bytes)
		return 0;
	if (padding == 0)
		return WH_MIN(unused, to_end);
	*(struct wh_mail *)(void *)&outbox->ring->bytes[offset] =
		(struct wh_mail){ (uint32_t)(padding - sizeof(struct wh_mail)), PADDING };
	outbox->written += padding;
	return unused - padding;
}

/* An empty ring within one thread starts over, so that only its first lines are ever in cache. */
static void rewind_if_empty(struct wh_outbox *outbox)
{
	struct wh_ring *ring = outbox->ring;

	if (atomic_load_explicit(&ring->consumed, memory_order_relaxed) != outbox->written)
		return;
	outbox->written = outbox->known_consumed = 0;
	atomic_store_explicit(&ring->published, 0, memory_order_relaxed);
	atomic_store_explicit(&ring->consumed, 0, memory_order_relaxed);
}

static uint8_t *add_overflow(struct wh_post *post, struct wh_outbox *outbox, size_t bytes)
{
	struct wh_overflow *overflow = wh_heap_alloc(post->heap, sizeof(*overflow) + bytes);

	*overflow = (struct wh_overflow){ 0 };
	if (outbox->last_overflow != NULL)
		outbox->last_overflow->next = overflow;
	else
		outbox->first_overflow = overflow;
	outbox->last_overflow = overflow;
	return overflow->bytes;
}

void wh_post_make_room(struct wh_post *post, unsigned to, size_t bytes)
{
	struct wh_outbox *outbox = &post->outboxes[to];

	WH_ASSERT(bytes <= WH_MAIL_BYTES_MAX);
	seal(outbox);
	if ((post->same_thread & wh_bit(to)) != 0)
		rewind_if_empty(outbox);

	size_t room = outbox->first_overflow == NULL ? ring_room(outbox, bytes) : 0;

	if (room > 0) {
		outbox->start = &outbox->ring->bytes[outbox->written % WH_RING_BYTES];
	} else {
		room = WH_MAX(bytes, OVERFLOW_BYTES);
		outbox->start = add_overflow(post, outbox, room);
		post->congested |= wh_bit(to);
	}
	outbox->at = outbox->start;
	outbox->end = outbox->start + room;
	post->unflushed |= wh_bit(to);
}

/* Returns whether all of the overflow went into the ring. */
static bool move_overflow(struct wh_post *post, struct wh_outbox *outbox)
{
	while (outbox->first_overflow != NULL) {
		struct wh_overflow *overflow = outbox->first_overflow;

		while (overflow->moved < overflow->used) {
			const struct wh_mail *mail = (void *)&overflow->bytes[overflow->moved];
			size_t bytes = wh_mail_footprint(mail->body_bytes);

			if (ring_room(outbox, bytes) == 0)
				return false;
			memcpy(&outbox->ring->bytes[outbox->written % WH_RING_BYTES], mail, bytes);
			outbox->written += bytes;
			overflow->moved += bytes;
		}
		outbox->first_overflow = overflow->next;
		wh_heap_free(post->heap, overflow);
	}
	outbox->last_overflow = NULL;
	return true;
}

void wh_post_flush(struct wh_post *post)
{
	WH_FOR_EACH_BIT(to, post->unflushed) {
		struct wh_outbox *outbox = &post->outboxes[to];

		seal(outbox);
		if (move_overflow(post, outbox))
			post->congested &= ~wh_bit(to);
		/* Pairs with the acquire in wh_post_drain. */
		atomic_store_explicit(&outbox->ring->published, outbox->written,
				      memory_order_release);
	}
	post->notified |= post->unflushed;
	post->unflushed = post->congested;
}

unsigned wh_post_drain(struct wh_post *post, wh_mail_fn *handle, void *context)
{
	unsigned count = 0;

	WH_FOR_EACH_BIT(sender, post->senders) {
		struct wh_ring *ring = &post->inboxes[sender];
		/* Pairs with the release in wh_post_flush. */
		uint64_t published = atomic_load_explicit(&ring->published, memory_order_acquire);
		uint64_t at = atomic_load_explicit(&ring->consumed, memory_order_relaxed);

		if (at == published)
			continue;
		while (at != published) {
			const struct wh_mail *mail = (void *)&ring->bytes[at % WH_RING_BYTES];

			if (mail->type != PADDING)
				handle(context, (unsigned)sender, mail);
			at += wh_mail_footprint(mail->body_bytes);
			count++;
		}
		/* Pairs with the acquire in ring_room. */
		atomic_store_explicit(&ring->consumed, at, memory_order_release);
	}
	return count;
}

bool wh_post_has_mail(const struct wh_post *post)
{
	WH_FOR_EACH_BIT(sender, post->senders) {
		struct wh_ring *ring = &post->inboxes[sender];

		/* Only a hint: the drain that follows does the acquiring. */
		if (atomic_load_explicit(&ring->published, memory_order_relaxed) !=
		    atomic_load_explicit(&ring->consumed, memory_order_relaxed))
			return true;
	}
	return false;
}
