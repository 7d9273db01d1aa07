/* A ring of entries, each followed by its frame, from one data core to one reader. An entry that
 * starts near the end runs on into spare room behind the ring, so none is ever in two pieces. */
#include "drivers/dpdk/tap.h"

#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>

#define VLAN_TAG_BYTES 4
#define ARP_BYTES 28
#define ARP_SENDER_AT 14
#define ARP_TARGET_AT 24
#define TCP_PORTS_BYTES 4

/* What the reader asks for. It is one word, so the data core never sees half of a change.
 * Owner: the reader. */
union order {
	struct {
		uint32_t host;
		uint16_t port;
		uint16_t serial; /* of the capture, and never 0 */
	};
	uint64_t word; /* 0 when off */
};

/* Owner: the data core until `head` has passed it, and then the reader until `tail` has. */
struct entry {
	uint64_t time_ns;
	uint64_t missed_before;
	uint32_t frame_bytes;
	uint16_t serial;
	bool is_outgoing;
};

struct wh_tap {
	/* On a line of its own, which stays in the data core's cache while no capture runs. */
	_Alignas(2 * WH_CACHE_LINE) _Atomic uint64_t order;

	/* Written by the data core. */
	_Alignas(2 * WH_CACHE_LINE) _Atomic uint64_t head;
	_Atomic uint64_t missed;

	/* Written by the reader. */
	_Alignas(2 * WH_CACHE_LINE) _Atomic uint64_t tail;
	uint64_t missed_at_start;
	uint16_t serial;

	_Alignas(2 * WH_CACHE_LINE)
		uint8_t ring[WH_TAP_RING_BYTES + sizeof(struct entry) + WH_TAP_FRAME_BYTES_MAX];
};

struct wh_tap *wh_tap_create(void)
{
	struct wh_tap *tap = mmap(NULL, sizeof(*tap), PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (tap == MAP_FAILED)
		return NULL;
	/* Or else looking at `order` could cost a whole huge page. */
	madvise(tap, sizeof(*tap), MADV_NOHUGEPAGE);
	return tap;
}

void wh_tap_destroy(struct wh_tap *tap)
{
	if (tap != NULL)
		munmap(tap, sizeof(*tap));
}

uint64_t wh_tap_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Relaxed, like the stores in wh_tap_start and wh_tap_stop: the word guards no other data. */
static union order order_of(const struct wh_tap *tap)
{
	return (union order){ .word = atomic_load_explicit(&tap->order, memory_order_relaxed) };
}

bool wh_tap_is_on(const struct wh_tap *tap)
{
	return order_of(tap).word != 0;
}

static bool has_host(union order order, const uint8_t *one, const uint8_t *other)
{
	return order.host == 0 || wh_load_be32(one) == order.host ||
	       wh_load_be32(other) == order.host;
}

static bool has_port(union order order, struct wh_bytes packet)
{
	size_t header_bytes = (size_t)(packet.data[0] & 0xf) * 4;

	if (order.port == 0)
		return true;
	if (packet.data[offsetof(struct iphdr, protocol)] != IPPROTO_TCP ||
	    (wh_load_be16(packet.data + offsetof(struct iphdr, frag_off)) & IP_OFFMASK) != 0 ||
	    packet.size < header_bytes + TCP_PORTS_BYTES)
		return false;
	return wh_load_be16(packet.data + header_bytes) == order.port ||
	       wh_load_be16(packet.data + header_bytes + 2) == order.port;
}

static bool matches(union order order, struct wh_bytes frame)
{
	size_t link_bytes = ETHER_HDR_LEN;

	if (order.host == 0 && order.port == 0)
		return true;
	if (frame.size < ETHER_HDR_LEN + VLAN_TAG_BYTES)
		return false;
	if (wh_load_be16(frame.data + link_bytes - ETHER_TYPE_LEN) == ETHERTYPE_VLAN)
		link_bytes += VLAN_TAG_BYTES;

	uint16_t type = wh_load_be16(frame.data + link_bytes - ETHER_TYPE_LEN);
	struct wh_bytes packet = wh_bytes_from(frame, link_bytes);

	if (type == ETHERTYPE_ARP)
		return order.port == 0 && packet.size >= ARP_BYTES &&
		       has_host(order, packet.data + ARP_SENDER_AT, packet.data + ARP_TARGET_AT);
	return type == ETHERTYPE_IP && packet.size >= sizeof(struct iphdr) &&
	       has_host(order, packet.data + offsetof(struct iphdr, saddr),
			packet.data + offsetof(struct iphdr, daddr)) &&
	       has_port(order, packet);
}

static struct entry *entry_at(struct wh_tap *tap, uint64_t position)
{
	return (struct entry *)(tap->ring + position % WH_TAP_RING_BYTES);
}

static size_t entry_bytes(size_t frame_bytes)
{
	return wh_align_up(sizeof(struct entry) + frame_bytes, _Alignof(struct entry));
}

void wh_tap_add(struct wh_tap *tap, struct wh_bytes frame, bool is_outgoing)
{
	union order order = order_of(tap);

	if (order.word == 0 || !matches(order, frame))
		return;

	/* Relaxed: only this function writes these two. */
	uint64_t head = atomic_load_explicit(&tap->head, memory_order_relaxed);
	uint64_t missed = atomic_load_explicit(&tap->missed, memory_order_relaxed);
	/* Pairs with the release in wh_tap_pop. */
	uint64_t tail = atomic_load_explicit(&tap->tail, memory_order_acquire);

	if (frame.size > WH_TAP_FRAME_BYTES_MAX ||
	    head + entry_bytes(frame.size) - tail > WH_TAP_RING_BYTES) {
		/* Pairs with the acquire in missed_ever. */
		atomic_store_explicit(&tap->missed, missed + 1, memory_order_release);
		return;
	}

	struct entry *entry = entry_at(tap, head);

	*entry = (struct entry){ wh_tap_now_ns(), missed, (uint32_t)frame.size, order.serial,
				 is_outgoing };
	wh_copy((uint8_t *)(entry + 1), frame);
	/* Pairs with the acquire in oldest. */
	atomic_store_explicit(&tap->head, head + entry_bytes(frame.size), memory_order_release);
}

/* Relaxed: only the reader writes it, in wh_tap_pop. */
static uint64_t tail_of(const struct wh_tap *tap)
{
	return atomic_load_explicit(&tap->tail, memory_order_relaxed);
}

/* Pairs with the release in wh_tap_add, so the entries from before those misses are seen. */
static uint64_t missed_ever(const struct wh_tap *tap)
{
	return atomic_load_explicit(&tap->missed, memory_order_acquire);
}

void wh_tap_pop(struct wh_tap *tap)
{
	uint64_t tail = tail_of(tap);

	/* Pairs with the acquire in wh_tap_add. */
	atomic_store_explicit(&tap->tail, tail + entry_bytes(entry_at(tap, tail)->frame_bytes),
			      memory_order_release);
}

/* A data core may add a frame for one capture after the next has begun, hence the serial. */
static const struct entry *oldest(struct wh_tap *tap)
{
	/* Pairs with the release in wh_tap_add. */
	uint64_t head = atomic_load_explicit(&tap->head, memory_order_acquire);

	for (; tail_of(tap) != head; wh_tap_pop(tap)) {
		const struct entry *entry = entry_at(tap, tail_of(tap));

		if (entry->serial == tap->serial)
			return entry;
	}
	return NULL;
}

void wh_tap_start(struct wh_tap *tap, struct wh_tap_filter filter)
{
	tap->serial = (uint16_t)(tap->serial % UINT16_MAX + 1);
	tap->missed_at_start = missed_ever(tap);
	oldest(tap); /* None has the new serial, so this empties the ring. */

	union order order = { .host = filter.host, .port = filter.port, .serial = tap->serial };

	/* Pairs with the load in order_of. */
	atomic_store_explicit(&tap->order, order.word, memory_order_relaxed);
}

void wh_tap_stop(struct wh_tap *tap)
{
	/* Pairs with the load in order_of. */
	atomic_store_explicit(&tap->order, 0, memory_order_relaxed);
}

bool wh_tap_peek(struct wh_tap *tap, struct wh_tap_frame *frame)
{
	const struct entry *entry = oldest(tap);

	if (entry != NULL)
		*frame = (struct wh_tap_frame){ wh_bytes_of(entry + 1, entry->frame_bytes),
						entry->time_ns, entry->is_outgoing };
	return entry != NULL;
}

uint64_t wh_tap_missed(struct wh_tap *tap)
{
	uint64_t missed = missed_ever(tap);
	const struct entry *entry = oldest(tap);

	return (entry != NULL ? entry->missed_before : missed) - tap->missed_at_start;
}
