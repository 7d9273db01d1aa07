/* TCP flows: their keyed hashes, and which core owns each. The interface has one IP address, so the
 * peer's address and the two ports identify a flow, and they fit in 64 bits. */
#pragma once

#include "dataplane/net/net.h"

/* Owner: whoever holds the value. */
struct wh_tcp_flow {
	uint32_t peer_address;
	uint16_t peer_port, local_port;
};

static inline uint64_t wh_tcp_flow_id(struct wh_tcp_flow flow)
{
	return (flow.local_port * wh_bit(16) + flow.peer_port) * wh_bit(32) + flow.peer_address;
}

static inline struct wh_tcp_flow wh_tcp_flow_of(uint64_t id)
{
	return (struct wh_tcp_flow){ (uint32_t)id, (uint16_t)(id >> 32), (uint16_t)(id >> 48) };
}

/* A secret permutation that maps 0 to 0. No two flows share a result, so a hash table need only
 * compare keys, and a peer cannot aim its flows at one slot or one core. */
static inline uint64_t wh_net_permute(const struct wh_net_interface *interface, uint64_t value)
{
	value *= (interface->secret[0] ^ UINT64_C(0xbf58476d1ce4e5b9)) | 1;
	value ^= value >> 32;
	value *= (interface->secret[1] ^ UINT64_C(0x94d049bb133111eb)) | 1;
	return value;
}

static inline uint64_t wh_tcp_flow_key(const struct wh_net_interface *interface,
				       struct wh_tcp_flow flow)
{
	return wh_net_permute(interface, wh_tcp_flow_id(flow));
}

static inline unsigned wh_tcp_flow_core(const struct wh_net_interface *interface,
					struct wh_tcp_flow flow)
{
	return (unsigned)((wh_tcp_flow_key(interface, flow) >> 32) * interface->core_count >> 32);
}

/* A cryptographic hash, safe to show to the peer in an initial sequence number (RFC 6528 3). */
uint64_t wh_tcp_flow_hash(const struct wh_net_interface *interface, struct wh_tcp_flow flow);

/* The same hash, over the flow and `detail` together. */
uint64_t wh_tcp_flow_hash_with(const struct wh_net_interface *interface, struct wh_tcp_flow flow,
			       uint64_t detail);

/* The segment of ours that an ICMP "fragmentation needed" quotes. Owner: the caller. */
struct wh_icmp_quote {
	struct wh_tcp_flow flow;
	uint32_t seq;
	uint16_t mtu; /* 0 from a router that is older than RFC 1191 */
};

/* Returns false unless the message is "fragmentation needed" about a TCP segment of ours. */
bool wh_icmp_parse_quote(const struct wh_net_interface *interface, struct wh_bytes icmp,
			 struct wh_icmp_quote *quote);

/* Returns the port's place among `other_ports`, counted from 1, or 0 if it is none of them. */
static inline size_t wh_net_other_port_place(const struct wh_net_interface *interface,
					     uint16_t port)
{
	for (size_t at = 0; at < WH_NET_OTHER_PORTS_MAX && interface->other_ports[at] != 0; at++) {
		if (interface->other_ports[at] == port)
			return at + 1;
	}
	return 0;
}

/* Whether the flow's local port is a listening port, so that the peer opened the connection. */
static inline bool wh_tcp_flow_is_passive(const struct wh_net_interface *interface,
					  struct wh_tcp_flow flow)
{
	return flow.local_port != 0 && (flow.local_port == interface->listen_port ||
					wh_net_other_port_place(interface, flow.local_port) != 0);
}

/* The flow of a frame, if that is TCP over IPv4 without options. Only its length is checked. */
bool wh_tcp_flow_guess(struct wh_bytes frame, struct wh_tcp_flow *flow);
