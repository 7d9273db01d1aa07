/* The inside of one core's stack, and what its layers ask of the link and of IPv4. */
#pragma once

#include <stdatomic.h>

#include "dataplane/lib/idmap.h"
#include "dataplane/net/arp.h"
#include "dataplane/net/checksum.h"
#include "dataplane/net/flow.h"
#include "dataplane/net/wire.h"

/* Frames that anybody can make us send. Each kind has its own rate limit, so that a flood of one
 * does not silence another. */
enum wh_net_reply {
	WH_NET_REPLY_ARP,
	WH_NET_REPLY_ARP_REQUEST,
	WH_NET_REPLY_ECHO,
	WH_NET_REPLY_RESET,
	WH_NET_REPLY_KINDS,
};

/* Every connection of one core. Owner: that core. */
struct wh_tcp_table {
	struct wh_tcp *last; /* took the last segment, and mostly takes the next; or NULL */
	struct wh_idmap by_flow;
	size_t count, half_open_count;
	size_t reassembly_bytes;
	size_t window_growth_bytes;
	uint64_t cookies_until_us; /* some SYN cookie may come back before this */
	uint16_t next_port;

	/* A connection is in at most one of these, by its `turn` link. */
	struct wh_list ready;      /* may have something to send */
	struct wh_list changed;    /* has begun to open or close, or has ended */
	struct wh_list unresolved; /* waits for ARP */

	/* And in exactly one of these, oldest first, by its `age` link. */
	struct wh_list half_open, others;

	struct wh_idmap time_wait_by_flow;
	struct wh_list time_wait; /* oldest first */
	struct wh_timer time_wait_timer;
};

struct wh_net {
	uint64_t now_us;
	struct wh_summer summer;
	struct wh_net_device device;
	struct wh_transport_handler handlers[2]; /* the last is the second port's */
	struct wh_heap *heap;
	struct wh_wheel *wheel;
	struct wh_net_interface interface;
	struct wh_net_limits limits;
	unsigned core;
	struct wh_tcp_table tcp;
	_Atomic uint64_t counters[WH_NET_COUNTER_COUNT];
	uint64_t replies_paid_until_us[WH_NET_REPLY_KINDS];
	struct wh_arp arp;
};

/* An IPv4 packet for us. Owner: the frame's. */
struct wh_packet {
	const uint8_t *source_mac;
	uint32_t source;
	struct wh_bytes payload;
	bool verified;
};

/* Relaxed, like the load in wh_net_count: a counter guards no other data. It has one writer, so it
 * needs no locked instruction. */
static inline void wh_net_tally(struct wh_net *net, enum wh_net_counter counter)
{
	uint64_t count = atomic_load_explicit(&net->counters[counter], memory_order_relaxed);

	atomic_store_explicit(&net->counters[counter], count + 1, memory_order_relaxed);
}

static inline bool wh_mac_is_group(const uint8_t *mac)
{
	return mac[0] & 1;
}

static inline uint32_t wh_net_host_mask(const struct wh_net *net)
{
	return (uint32_t)wh_low_bits(32U - net->interface.prefix_bits);
}

static inline bool wh_net_on_link(const struct wh_net *net, uint32_t address)
{
	return (address ^ net->interface.address) <= wh_net_host_mask(net);
}

static inline uint8_t *wh_net_claim(struct wh_net *net)
{
	uint8_t *frame = net->device.claim(net->device.context);

	if (frame == NULL)
		wh_net_tally(net, WH_NET_DEVICE_BUSY);
	return frame;
}

/* Sends the claimed frame up to `end`. Not every device pads a short one. */
static inline void wh_net_send(struct wh_net *net, const uint8_t *frame, uint8_t *end)
{
	size_t bytes = (size_t)(end - frame);

	if (bytes < ETHER_FRAME_BYTES_MIN) {
		memset(end, 0, ETHER_FRAME_BYTES_MIN - bytes);
		bytes = ETHER_FRAME_BYTES_MIN;
	}
	wh_net_tally(net, WH_NET_FRAMES_SENT);
	net->device.send(net->device.context, bytes);
}

/* The part of a TCP checksum that stands for the IP header, less the length (RFC 9293 3.1). */
static inline uint64_t wh_net_pseudo_sum(const struct wh_net *net, uint32_t peer)
{
	return (uint64_t)net->interface.address + peer + IPV4_PROTOCOL_TCP;
}

/* These write a header and return where its payload goes. */
uint8_t *wh_ether_write(const struct wh_net *net, uint8_t *at, const uint8_t *mac, uint16_t type);
uint8_t *wh_ipv4_write(const struct wh_net *net, uint8_t *at, uint32_t destination,
		       uint8_t protocol, size_t payload_bytes);

void wh_icmp_receive(struct wh_net *net, const struct wh_packet *packet);

/* Whether a peer could have this address. */
bool wh_net_is_peer(const struct wh_net *net, uint32_t address);

/* Takes one reply from the kind's allowance, or counts a refusal. */
bool wh_net_may_reply(struct wh_net *net, enum wh_net_reply kind);
