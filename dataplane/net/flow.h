/* Keyed hashes of a connection's addresses. Our own address is the same for all, so the peer's and
 * the two ports name a flow, and they fit in 64 bits. */
#pragma once

#include "dataplane/net/net.h"

/* Owner: whoever holds it. */
struct wh_flow {
	uint32_t peer_address;
	uint16_t peer_port, local_port;
};

static inline uint64_t wh_flow_id(struct wh_flow flow)
{
	return (flow.local_port * wh_bit(16) + flow.peer_port) * wh_bit(32) + flow.peer_address;
}

/* A secret permutation that leaves 0 in place. No two flows share a result, so a table needs to
 * compare nothing else, and a peer cannot aim at one slot or one core. */
static inline uint64_t wh_scramble(const struct wh_net_interface *interface, uint64_t value)
{
	value *= (interface->secret[0] ^ UINT64_C(0xbf58476d1ce4e5b9)) | 1;
	value ^= value >> 32;
	value *= (interface->secret[1] ^ UINT64_C(0x94d049bb133111eb)) | 1;
	return value;
}

static inline uint64_t wh_flow_key(const struct wh_net_interface *interface, struct wh_flow flow)
{
	return wh_scramble(interface, wh_flow_id(flow));
}

static inline unsigned wh_flow_core(const struct wh_net_interface *interface, struct wh_flow flow)
{
	return (unsigned)((wh_flow_key(interface, flow) >> 32) * interface->core_count >> 32);
}

/* A hash that is safe to show to the peer, as in an initial sequence number (RFC 6528 3). */
uint64_t wh_flow_signature(const struct wh_net_interface *interface, struct wh_flow flow);

/* The same, of the flow and `detail` together. */
uint64_t wh_flow_seal(const struct wh_net_interface *interface, struct wh_flow flow,
		      uint64_t detail);

/* What "fragmentation needed" says of a segment of ours. Owner: whoever holds it. */
struct wh_quote {
	struct wh_flow flow;
	uint32_t seq;
	uint16_t mtu; /* 0 from a router that is older than RFC 1191 */
};

/* False if the ICMP message is anything else. */
bool wh_quote_parse(const struct wh_net_interface *interface, struct wh_bytes icmp,
		    struct wh_quote *quote);

/* Whether our end of it is a port that listens. */
static inline bool wh_flow_is_accepted(const struct wh_net_interface *interface,
				       struct wh_flow flow)
{
	return flow.local_port != 0 && (flow.local_port == interface->listen_port ||
					flow.local_port == interface->second_port);
}
