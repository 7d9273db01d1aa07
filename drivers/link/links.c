/* The links as the control core sees them, and how it and wh-repl wake each other. */
#include "dataplane/lib/assert.h"
#include "drivers/link/private.h"

static struct wh_link_driver *driver_of(const struct wh_links *links)
{
	return WH_CONTAINER_OF(links, struct wh_link_driver, links);
}

struct wh_link *wh_link_claim(struct wh_link_driver *driver)
{
	for (unsigned at = 0; at < WH_LINKS_MAX; at++) {
		/* Acquire: pairs with wh_link_free. */
		if (!(atomic_fetch_or_explicit(&driver->claimed, wh_bit(at), memory_order_acquire) &
		      wh_bit(at)))
			return &driver->all[at];
	}
	return NULL;
}

static void reset_ring(struct wh_link_ring *ring)
{
	if (wh_link_ring_written(ring) > 0)
		wh_host_discard(ring->memory, ring->bytes);
	atomic_init(&ring->written, 0);
	atomic_init(&ring->read, 0);
}

void wh_link_free(struct wh_link *link)
{
	reset_ring(&link->output);
	reset_ring(&link->input);
	link->flushed_input = 0;
	atomic_init(&link->state, WH_LINK_CONNECTING);
	/* Release: pairs with wh_link_claim. */
	atomic_fetch_and_explicit(&link->driver->claimed, ~link->bit, memory_order_release);
}

static void post_news(struct wh_link_driver *driver)
{
	/* Release: pairs with links_poll. */
	atomic_store_explicit(&driver->has_news, true, memory_order_release);
}

static void wake_core(struct wh_link_driver *driver)
{
	post_news(driver);
	wh_doorbell_ring(driver->core_doorbell);
}

void wh_link_set_state(struct wh_link *link, enum wh_link_state state)
{
	/* Release: pairs with true_state. */
	atomic_store_explicit(&link->state, state, memory_order_release);
	wake_core(link->driver);
}

void wh_link_announce_arrival(struct wh_link *link)
{
	link->arrival = link->driver->arrivals++;
	atomic_init(&link->state, WH_LINK_OPEN);
	/* Release: pairs with links_accept. */
	atomic_fetch_or_explicit(&link->driver->to_accept, link->bit, memory_order_release);
	wake_core(link->driver);
}

void wh_link_announce_input(struct wh_link *link)
{
	wake_core(link->driver);
}

/* The control core cannot be waiting for room while it has all that a link promises. The fence
 * pairs with that of wh_doorbell_arm: either this sees the last send, or the core sees the news. */
void wh_link_announce_room(struct wh_link *link, uint64_t read_before)
{
	post_news(link->driver);
	atomic_thread_fence(memory_order_seq_cst);
	if (wh_link_ring_written(&link->output) - read_before >
	    WH_LINK_OUTPUT_BYTES - WH_LINK_ROOM_BYTES)
		wh_doorbell_ring(link->driver->core_doorbell);
}

bool wh_links_need_poll(const struct wh_links *links)
{
	const struct wh_link_driver *driver = driver_of(links);

	/* Relaxed: the doorbell's fences order this, and links_poll acquires. */
	return driver->has_own_news ||
	       atomic_load_explicit(&driver->has_news, memory_order_relaxed);
}

static bool links_poll(struct wh_links *links)
{
	struct wh_link_driver *driver = driver_of(links);

	if (!wh_links_need_poll(links))
		return false;
	driver->has_own_news = false;
	/* Acquire: pairs with post_news. */
	(void)atomic_exchange_explicit(&driver->has_news, false, memory_order_acquire);
	return true;
}

static struct wh_link *links_connect(struct wh_links *links, const char *address)
{
	struct wh_link_driver *driver = driver_of(links);
	struct wh_link *link = wh_link_claim(driver);

	if (link == NULL)
		return NULL;
	/* An address that is too long must fail as malformed, and not be cut to another one. */
	snprintf(link->address, sizeof(link->address), "%s",
		 strlen(address) < sizeof(link->address) ? address : "");
	/* Release: pairs with take_requests. */
	atomic_fetch_or_explicit(&driver->to_connect, link->bit, memory_order_release);
	driver->must_wake = true;
	return link;
}

static struct wh_link *links_accept(struct wh_links *links)
{
	struct wh_link_driver *driver = driver_of(links);
	struct wh_link *oldest = NULL;

	/* Acquire: pairs with wh_link_announce_arrival. */
	WH_FOR_EACH_BIT(at, atomic_load_explicit(&driver->to_accept, memory_order_acquire)) {
		if (oldest == NULL || driver->all[at].arrival < oldest->arrival)
			oldest = &driver->all[at];
	}
	if (oldest != NULL)
		atomic_fetch_and_explicit(&driver->to_accept, ~oldest->bit, memory_order_relaxed);
	return oldest;
}

static void link_close(struct wh_link *link)
{
	struct wh_link_driver *driver = link->driver;

	driver->received &= ~link->bit;
	driver->must_wake = true;
	/* Release: pairs with take_requests. */
	atomic_fetch_or_explicit(&driver->to_close, link->bit, memory_order_release);
}

static enum wh_link_state true_state(const struct wh_link *link)
{
	/* Acquire: pairs with wh_link_set_state. */
	return atomic_load_explicit(&link->state, memory_order_acquire);
}

static enum wh_link_state link_state(const struct wh_link *link)
{
	enum wh_link_state state = true_state(link);

	return state == WH_LINK_BROKEN && wh_link_ring_used(&link->input) > 0 ? WH_LINK_OPEN
									      : state;
}

static const char *link_error(const struct wh_link *link)
{
	enum wh_link_state state = true_state(link);

	return state == WH_LINK_REFUSED || state == WH_LINK_BROKEN ? link->error : "";
}

static size_t link_receive(struct wh_link *link, void *buffer, size_t bytes)
{
	size_t copied = 0;

	while (copied < bytes) {
		struct wh_link_span data = wh_link_ring_data(&link->input);
		size_t size = WH_MIN(data.size, bytes - copied);

		if (size == 0)
			break;
		memcpy((uint8_t *)buffer + copied, data.data, size);
		wh_link_ring_consume(&link->input, size);
		copied += size;
	}
	if (copied > 0) {
		link->driver->received |= link->bit;
		link->driver->has_own_news |= link_state(link) == WH_LINK_BROKEN;
	}
	return copied;
}

static size_t link_room(const struct wh_link *link)
{
	return true_state(link) == WH_LINK_OPEN ? wh_link_ring_room(&link->output) : 0;
}

/* The bytes are published together, so that a thread that is awake does not send a part alone. */
static void link_send(struct wh_link *link, struct wh_bytes bytes)
{
	if (bytes.size == 0 || true_state(link) != WH_LINK_OPEN)
		return;
	WH_ASSERT(bytes.size <= wh_link_ring_room(&link->output));

	struct wh_link_span first =
		wh_link_ring_span(&link->output, wh_link_ring_written(&link->output), bytes.size);

	memcpy(first.data, bytes.data, first.size);
	memcpy(link->output.memory, bytes.data + first.size, bytes.size - first.size);
	wh_link_ring_produce(&link->output, bytes.size);
	link->driver->must_wake = true;
}

/* Receiving wakes wh-repl only if that may have found the ring full. The fence pairs with that of
 * wh_doorbell_arm: either this sees the full ring, or wh-repl sees the new space. */
static void links_flush(struct wh_links *links)
{
	struct wh_link_driver *driver = driver_of(links);

	if (driver->received != 0)
		atomic_thread_fence(memory_order_seq_cst);
	WH_FOR_EACH_BIT(at, driver->received) {
		struct wh_link *link = &driver->all[at];

		if (wh_link_ring_written(&link->input) - link->flushed_input >= link->input.bytes)
			driver->must_wake = true;
		link->flushed_input = wh_link_ring_read(&link->input);
	}
	driver->received = 0;
	if (driver->must_wake)
		wh_doorbell_ring(&driver->doorbell);
	driver->must_wake = false;
}

const struct wh_links_ops wh_link_driver_ops = {
	.poll = links_poll,
	.connect = links_connect,
	.accept = links_accept,
	.close = link_close,
	.state = link_state,
	.error = link_error,
	.receive = link_receive,
	.room = link_room,
	.send = link_send,
	.flush = links_flush,
};
