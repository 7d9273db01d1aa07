/* The private state of one core's stack, and the Ethernet and IP helpers that its layers use. */
#pragma once

#include <stdatomic.h>

#include "dataplane/lib/idmap.h"
#include "dataplane/net/checksum.h"
#include "dataplane/net/flow.h"
#include "dataplane/net/neighbour.h"
#include "dataplane/net/tickle.h"
#include "dataplane/net/wire.h"

/* Frames that any remote host can make us send. Each kind has its own rate limit, so that a flood
 * of one kind does not suppress another. */
enum wh_net_reply {
	WH_NET_REPLY_NEIGHBOUR,
	WH_NET_REPLY_NEIGHBOUR_REQUEST,
	WH_NET_REPLY_ECHO,
	WH_NET_REPLY_RESET,
	WH_NET_REPLY_KINDS,
};

/* Every connection of one core. Owner: that core. */
struct wh_tcp_table {
	struct wh_tcp *last; /* caches the last lookup by flow; or NULL */
	struct wh_idmap by_flow;
	size_t count, half_open_count;
	size_t reassembly_bytes;
	size_t window_growth_bytes;
	uint64_t cookies_until_us; /* no SYN cookie of ours is valid after this time */
	uint16_t next_port;

	/* A connection is in at most one of these lists, by its `work_link`. */
	struct wh_list ready;      /* may have something to send */
	struct wh_list changed;    /* has begun to open or close, or has ended */
	struct wh_list unresolved; /* waits for its next hop's MAC address */

	/* It is also in exactly one of these, oldest first, by its `age_link`. */
	struct wh_list half_open, others;

	struct wh_idmap time_wait_by_flow;
	struct wh_list time_wait; /* oldest first */
	struct wh_timer time_wait_timer;
};

struct wh_net {
	uint64_t now_us;
	enum wh_net_mode mode;
	bool is_suspended;
	struct wh_checksum_impl checksum;
	struct wh_net_device device;
	struct wh_transport_handler handlers[1 + WH_NET_OTHER_PORTS_MAX]; /* by the port's place */
	struct wh_heap *heap;
	struct wh_wheel *wheel;
	struct wh_net_interface interface;
	struct wh_net_limits limits;
	unsigned core;
	struct wh_tcp_table tcp;
	_Atomic uint64_t counters[WH_NET_COUNTER_COUNT];
	uint64_t reply_bucket_us[WH_NET_REPLY_KINDS];
	struct wh_neighbours neighbours;
	struct wh_announcer announcer;
	struct wh_mld mld;
	struct wh_tickles tickles;
};

/* A received IP packet, which borrows from its frame. Owner: the stack's core. */
struct wh_ip_packet {
	const uint8_t *source_mac;
	struct wh_ip source;
	struct wh_bytes payload;
	bool verified;
	uint8_t ecn;
};

/* Increments a counter. Relaxed, like the load in wh_net_count: a counter guards no other data. It
 * has one writer, so it needs no locked instruction. */
static inline void wh_net_inc(struct wh_net *net, enum wh_net_counter counter)
{
	uint64_t count = atomic_load_explicit(&net->counters[counter], memory_order_relaxed);

	atomic_store_explicit(&net->counters[counter], count + 1, memory_order_relaxed);
}

static inline bool wh_mac_is_group(const uint8_t *mac)
{
	return mac[0] & 1;
}

static inline bool wh_net_is_our_mac(const struct wh_net *net, const uint8_t *mac)
{
	return memcmp(mac, net->interface.mac, WH_NET_MAC_BYTES) == 0;
}

static inline uint8_t *wh_net_claim(struct wh_net *net)
{
	if (net->mode == WH_NET_SILENT)
		return NULL;

	uint8_t *frame = net->device.claim(net->device.context);

	if (frame == NULL)
		wh_net_inc(net, WH_NET_DEVICE_BUSY);
	return frame;
}

/* Sends the claimed frame up to `end`. Pads a short frame, because not every device does. */
static inline void wh_net_send(struct wh_net *net, const uint8_t *frame, uint8_t *end)
{
	size_t bytes = (size_t)(end - frame);

	if (bytes < ETHER_FRAME_BYTES_MIN) {
		memset(end, 0, ETHER_FRAME_BYTES_MIN - bytes);
		bytes = ETHER_FRAME_BYTES_MIN;
	}
	wh_net_inc(net, WH_NET_FRAMES_SENT);
	net->device.send(net->device.context, bytes);
}

/* The sum of the TCP pseudo-header, without its length field (RFC 9293 3.1). */
static inline uint64_t wh_net_pseudo_sum(const struct wh_net *net, struct wh_ip peer)
{
	if (wh_ip_is_v6(peer))
		return wh_ipv6_sum(net->interface.ipv6.address) + wh_ipv6_sum(peer) +
		       IP_PROTOCOL_TCP;
	return net->interface.ipv4.address.low + peer.low + IP_PROTOCOL_TCP;
}

static inline uint16_t wh_ether_type_for(struct wh_ip peer)
{
	return wh_ip_is_v6(peer) ? ETHER_TYPE_IPV6 : ETHER_TYPE_IPV4;
}

static inline uint16_t wh_ip_header_bytes_for(struct wh_ip peer)
{
	return wh_ip_is_v6(peer) ? IPV6_HEADER_BYTES : IPV4_HEADER_BYTES;
}

/* Whether `address` is a unicast address that a remote host could have. An IPv4 subnet of two
 * addresses has no broadcast (RFC 3021). */
WH_HOT_INLINE bool wh_net_is_valid_peer(const struct wh_net *net, struct wh_ip address)
{
	const struct wh_subnet *subnet = wh_net_subnet(&net->interface, address);

	if (!wh_ip_is_unicast(address) || wh_ip_equal(address, subnet->address))
		return false;
	return wh_ip_is_v6(address) || subnet->prefix_bits > 30 ||
	       address.low != (subnet->address.low | UINT32_MAX >> subnet->prefix_bits);
}

/* These write a header and return where its payload goes. */
uint8_t *wh_ether_write(const struct wh_net *net, uint8_t *at, const uint8_t *mac, uint16_t type);
uint8_t *wh_ipv4_write(const struct wh_net *net, uint8_t *at, struct wh_ip destination,
		       uint8_t protocol, size_t payload_bytes);
uint8_t *wh_ip_write_for_tcp(const struct wh_net *net, uint8_t *at, struct wh_ip peer,
			     size_t tcp_bytes);

/* Writes a whole frame, with the payload's checksum, and returns its end. A packet for a group goes
 * to the group's MAC address instead of `mac`. */
uint8_t *wh_icmpv6_write(const struct wh_net *net, uint8_t *frame, const uint8_t *mac,
			 const struct wh_ipv6 *packet);

/* These handle or drop all but TCP. For that they return true, and have filled in `packet`. */
bool wh_ipv4_receive(struct wh_net *net, const uint8_t *source_mac, struct wh_bytes bytes,
		     bool verified, struct wh_ip_packet *packet);
bool wh_ipv6_receive(struct wh_net *net, const uint8_t *source_mac, struct wh_bytes bytes,
		     bool verified, struct wh_ip_packet *packet);
void wh_icmp_receive(struct wh_net *net, const struct wh_ip_packet *packet);
void wh_icmpv6_receive(struct wh_net *net, const struct wh_ipv6 *packet, const uint8_t *source_mac);

/* Handles an error of either version. `quote` is NULL unless a segment of ours was too big. */
void wh_icmp_on_error(struct wh_net *net, const struct wh_icmp_quote *quote);

/* Applies the rate limit for one reply of this kind. Counts a refusal. */
bool wh_net_may_reply(struct wh_net *net, enum wh_net_reply kind);
