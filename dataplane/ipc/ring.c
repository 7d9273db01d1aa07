/* A ring holds IPC messages back to back. None wraps around: padding fills the end instead. The
 * counters are byte offsets, taken modulo the ring's size. */
#include "dataplane/ipc/ring.h"

#include "dataplane/lib/assert.h"

#define PADDING UINT8_MAX
#define OVERFLOW_BYTES (64 * WH_KIB)

_Static_assert(WH_RING_BYTES >= 2 * WH_MSG_BYTES_MAX, "an empty ring must take any IPC message");

struct wh_overflow {
	struct wh_overflow *next;
	size_t moved, used;
	_Alignas(WH_MSG_ALIGNMENT) uint8_t bytes[];
};

void wh_ipc_init(struct wh_ipc *ipc, struct wh_heap *heap, struct wh_ring *rings,
		 unsigned data_cores, unsigned self)
{
	size_t roles = data_cores + 2;

	WH_ASSERT(roles <= WH_ROLES_MAX && self < roles);
	*ipc = (struct wh_ipc){
		.heap = heap,
		.rx = &rings[self * roles],
		.self = self,
		.same_thread = wh_bit(self),
		.control = data_cores,
		.mgmt = data_cores + 1,
	};
	for (size_t to = 0; to < roles; to++)
		ipc->tx[to].ring = &rings[to * roles + self];
	if (self == ipc->mgmt)
		ipc->senders = wh_bit(ipc->control) | wh_bit(WH_DIRECT_CORE);
	else
		ipc->senders = wh_low_bits(data_cores) |
			       wh_bit(self == ipc->control ? ipc->mgmt : ipc->control);
	if (self == WH_DIRECT_CORE)
		ipc->senders |= wh_bit(ipc->mgmt);
}

/* Counts the bytes written since wh_ipc_make_room, and gives up the rest of that room. */
static void seal(struct wh_ipc_tx *tx)
{
	size_t filled = (size_t)(tx->at - tx->start);

	if (tx->last_overflow != NULL)
		tx->last_overflow->used += filled;
	else
		tx->written += filled;
	tx->start = tx->at = tx->end = NULL;
	tx->last = NULL;
}

/* Returns how much contiguous room follows `written` in the ring: at least `bytes`, or 0. */
static size_t ring_room(struct wh_ipc_tx *tx, size_t bytes)
{
	size_t offset = tx->written % WH_RING_BYTES, to_end = WH_RING_BYTES - offset;
	size_t padding = to_end < bytes ? to_end : 0;

	/* Read the receiver's cache line only when the ring may be over half full. Pairs with the
	 * release in wh_ipc_drain. */
	if (tx->written - tx->known_consumed + padding + bytes > WH_RING_BYTES / 2)
		tx->known_consumed =
			atomic_load_explicit(&tx->ring->consumed, memory_order_acquire);

	size_t unused = WH_RING_BYTES - (tx->written - tx->known_consumed);

	if (unused < padding + bytes)
		return 0;
	if (padding == 0)
		return WH_MIN(unused, to_end);
	*(struct wh_msg *)(void *)&tx->ring->bytes[offset] =
		(struct wh_msg){ (uint32_t)(padding - sizeof(struct wh_msg)), PADDING };
	tx->written += padding;
	return unused - padding;
}

/* Restarts an empty ring within one thread at offset 0, so that it uses few cache lines. */
static void rewind_if_empty(struct wh_ipc_tx *tx)
{
	struct wh_ring *ring = tx->ring;

	if (atomic_load_explicit(&ring->consumed, memory_order_relaxed) != tx->written)
		return;
	tx->written = tx->known_consumed = 0;
	atomic_store_explicit(&ring->published, 0, memory_order_relaxed);
	atomic_store_explicit(&ring->consumed, 0, memory_order_relaxed);
}

static uint8_t *add_overflow(struct wh_ipc *ipc, struct wh_ipc_tx *tx, size_t bytes)
{
	struct wh_overflow *overflow = wh_heap_alloc(ipc->heap, sizeof(*overflow) + bytes);

	*overflow = (struct wh_overflow){ 0 };
	if (tx->last_overflow != NULL)
		tx->last_overflow->next = overflow;
	else
		tx->first_overflow = overflow;
	tx->last_overflow = overflow;
	return overflow->bytes;
}

void wh_ipc_make_room(struct wh_ipc *ipc, unsigned to, size_t bytes)
{
	struct wh_ipc_tx *tx = &ipc->tx[to];

	WH_ASSERT(bytes <= WH_MSG_BYTES_MAX);
	seal(tx);
	if ((ipc->same_thread & wh_bit(to)) != 0)
		rewind_if_empty(tx);

	size_t room = tx->first_overflow == NULL ? ring_room(tx, bytes) : 0;

	if (room > 0) {
		tx->start = &tx->ring->bytes[tx->written % WH_RING_BYTES];
	} else {
		room = WH_MAX(bytes, OVERFLOW_BYTES);
		tx->start = add_overflow(ipc, tx, room);
		ipc->congested |= wh_bit(to);
	}
	tx->at = tx->start;
	tx->end = tx->start + room;
	ipc->unflushed |= wh_bit(to);
}

/* Returns whether all of the overflow went into the ring. */
static bool move_overflow(struct wh_ipc *ipc, struct wh_ipc_tx *tx)
{
	while (tx->first_overflow != NULL) {
		struct wh_overflow *overflow = tx->first_overflow;

		while (overflow->moved < overflow->used) {
			const struct wh_msg *msg = (void *)&overflow->bytes[overflow->moved];
			size_t bytes = wh_msg_footprint(msg->body_bytes);

			if (ring_room(tx, bytes) == 0)
				return false;
			memcpy(&tx->ring->bytes[tx->written % WH_RING_BYTES], msg, bytes);
			tx->written += bytes;
			overflow->moved += bytes;
		}
		tx->first_overflow = overflow->next;
		wh_heap_free(ipc->heap, overflow);
	}
	tx->last_overflow = NULL;
	return true;
}

void wh_ipc_flush(struct wh_ipc *ipc)
{
	WH_FOR_EACH_BIT(to, ipc->unflushed) {
		struct wh_ipc_tx *tx = &ipc->tx[to];

		seal(tx);
		if (move_overflow(ipc, tx))
			ipc->congested &= ~wh_bit(to);
		/* Pairs with the acquire in wh_ipc_drain. */
		atomic_store_explicit(&tx->ring->published, tx->written, memory_order_release);
	}
	ipc->notified |= ipc->unflushed;
	ipc->unflushed = ipc->congested;
}

/* Shows `prefetch` the IPC messages from `at` on, and returns where it stopped. */
static uint64_t look_ahead(const struct wh_ring *ring, uint64_t at, uint64_t published,
			   wh_msgs_fn *prefetch, void *context)
{
	const struct wh_msg *msgs[WH_PREFETCHED_MSGS];
	size_t count = 0;

	while (at != published && count < WH_PREFETCHED_MSGS) {
		const struct wh_msg *msg = (const void *)&ring->bytes[at % WH_RING_BYTES];

		if (msg->type != PADDING)
			msgs[count++] = msg;
		at += wh_msg_footprint(msg->body_bytes);
	}
	if (count > 1)
		prefetch(context, msgs, count);
	return at;
}

unsigned wh_ipc_drain_prefetching(struct wh_ipc *ipc, wh_msg_fn *handle, wh_msgs_fn *prefetch,
				  void *context)
{
	unsigned count = 0;

	WH_FOR_EACH_BIT(sender, ipc->senders) {
		struct wh_ring *ring = &ipc->rx[sender];
		/* Pairs with the release in wh_ipc_flush. */
		uint64_t published = atomic_load_explicit(&ring->published, memory_order_acquire);
		uint64_t at = atomic_load_explicit(&ring->consumed, memory_order_relaxed);

		if (at == published)
			continue;
		ipc->sender = (unsigned)sender;
		for (uint64_t prefetched = prefetch != NULL ? at : published; at != published;) {
			const struct wh_msg *msg = (void *)&ring->bytes[at % WH_RING_BYTES];

			if (at == prefetched)
				prefetched = look_ahead(ring, at, published, prefetch, context);
			if (msg->type != PADDING)
				handle(context, msg);
			at += wh_msg_footprint(msg->body_bytes);
			count++;
		}
		/* Pairs with the acquire in ring_room. */
		atomic_store_explicit(&ring->consumed, at, memory_order_release);
	}
	return count;
}

bool wh_ipc_has_input(const struct wh_ipc *ipc)
{
	WH_FOR_EACH_BIT(sender, ipc->senders) {
		struct wh_ring *ring = &ipc->rx[sender];

		/* Only a hint: the drain that follows does the acquiring. */
		if (atomic_load_explicit(&ring->published, memory_order_relaxed) !=
		    atomic_load_explicit(&ring->consumed, memory_order_relaxed))
			return true;
	}
	return false;
}
