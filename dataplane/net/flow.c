/* SipHash of a flow, and the software steering of frames to cores. */
#include "dataplane/net/flow.h"

#include "dataplane/net/wire.h"

static uint64_t rotate(uint64_t value, unsigned bits)
{
	return value << bits | value >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], unsigned count)
{
	while (count-- > 0) {
		v[0] += v[1];
		v[2] += v[3];
		v[1] = rotate(v[1], 13) ^ v[0];
		v[3] = rotate(v[3], 16) ^ v[2];
		v[0] = rotate(v[0], 32) + v[3];
		v[2] += v[1];
		v[1] = rotate(v[1], 17) ^ v[2];
		v[3] = rotate(v[3], 21) ^ v[0];
		v[2] = rotate(v[2], 32);
	}
}

/* SipHash-2-4. The caller puts the message's length in the top byte of the last word. */
static uint64_t sip_hash(const struct wh_net_interface *interface, const uint64_t *message,
			 size_t words)
{
	uint64_t v[4] = {
		interface->secret[2] ^ UINT64_C(0x736f6d6570736575),
		interface->secret[3] ^ UINT64_C(0x646f72616e646f6d),
		interface->secret[2] ^ UINT64_C(0x6c7967656e657261),
		interface->secret[3] ^ UINT64_C(0x7465646279746573),
	};

	for (size_t at = 0; at < words; at++) {
		v[3] ^= message[at];
		sip_rounds(v, 2);
		v[0] ^= message[at];
	}
	v[2] ^= 0xff;
	sip_rounds(v, 4);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

uint64_t wh_tcp_flow_hash(const struct wh_net_interface *interface, struct wh_tcp_flow flow)
{
	const uint64_t message[] = { wh_tcp_flow_id(flow), (uint64_t)sizeof(uint64_t) << 56 };

	return sip_hash(interface, message, WH_COUNT_OF(message));
}

uint64_t wh_tcp_flow_hash_with(const struct wh_net_interface *interface, struct wh_tcp_flow flow,
			       uint64_t detail)
{
	const uint64_t message[] = { wh_tcp_flow_id(flow), detail, 2 * sizeof(uint64_t) << 56 };

	return sip_hash(interface, message, WH_COUNT_OF(message));
}

/* Returns the payload of an IPv4 packet, or nothing if its header is incomplete. */
static struct wh_bytes payload_of(struct wh_bytes packet)
{
	if (packet.size < IPV4_HEADER_BYTES || packet.size < wh_ipv4_header_bytes(packet.data))
		return wh_bytes_of(NULL, 0);
	return wh_bytes_from(packet, wh_ipv4_header_bytes(packet.data));
}

bool wh_icmp_parse_quote(const struct wh_net_interface *interface, struct wh_bytes icmp,
			 struct wh_icmp_quote *quote)
{
	if (icmp.size < ICMP_HEADER_BYTES || icmp.data[ICMP_TYPE] != ICMP_UNREACHABLE ||
	    icmp.data[ICMP_CODE] != ICMP_FRAGMENTATION_NEEDED)
		return false;

	struct wh_bytes ip = wh_bytes_from(icmp, ICMP_HEADER_BYTES), tcp = payload_of(ip);

	if (tcp.size < ICMP_QUOTED_BYTES || ip.data[IPV4_PROTOCOL] != IPV4_PROTOCOL_TCP ||
	    wh_get_be32(ip.data + IPV4_SOURCE) != interface->address)
		return false;
	*quote = (struct wh_icmp_quote){
		.flow = { .peer_address = wh_get_be32(ip.data + IPV4_DESTINATION),
			  .peer_port = wh_get_be16(tcp.data + TCP_DESTINATION_PORT),
			  .local_port = wh_get_be16(tcp.data + TCP_SOURCE_PORT) },
		.seq = wh_get_be32(tcp.data + TCP_SEQ),
		.mtu = wh_get_be16(icmp.data + ICMP_MTU),
	};
	return true;
}

/* With RSS, an accepted connection lives on the core that received its SYN. For a connection that
 * we open, RSS's choice is not known in advance, so our own hash always picks the core. */
static bool is_placed_by_device(const struct wh_net_interface *interface, struct wh_tcp_flow flow)
{
	return interface->device_steers && wh_tcp_flow_is_passive(interface, flow);
}

/* RSS hashes an ICMP error by the router's address, which says nothing about the connection. */
static int steer_icmp(const struct wh_net_interface *interface, struct wh_bytes icmp)
{
	struct wh_icmp_quote quote;

	if (!wh_icmp_parse_quote(interface, icmp, &quote))
		return WH_NET_THIS_CORE;
	if (is_placed_by_device(interface, quote.flow))
		return WH_NET_EVERY_CORE;
	return (int)wh_tcp_flow_core(interface, quote.flow);
}

static struct wh_tcp_flow flow_of(const uint8_t *ip, const uint8_t *tcp)
{
	return (struct wh_tcp_flow){
		.peer_address = wh_get_be32(ip + IPV4_SOURCE),
		.peer_port = wh_get_be16(tcp + TCP_SOURCE_PORT),
		.local_port = wh_get_be16(tcp + TCP_DESTINATION_PORT),
	};
}

bool wh_tcp_flow_guess(struct wh_bytes frame, struct wh_tcp_flow *flow)
{
	struct wh_ether ether;

	if (!wh_ether_parse(frame, &ether) ||
	    ether.payload.size < IPV4_HEADER_BYTES + TCP_HEADER_BYTES)
		return false;
	*flow = flow_of(ether.payload.data, ether.payload.data + IPV4_HEADER_BYTES);
	return true;
}

int wh_net_steer(const struct wh_net_interface *interface, struct wh_bytes frame)
{
	struct wh_ether ether;

	if (!wh_ether_parse(frame, &ether))
		return WH_NET_THIS_CORE;
	if (ether.type == ETHER_TYPE_ARP)
		return WH_NET_EVERY_CORE;

	const uint8_t *ip = ether.payload.data;
	struct wh_bytes payload = payload_of(ether.payload);

	if (ether.type != ETHER_TYPE_IPV4 || payload.size < TCP_HEADER_BYTES)
		return WH_NET_THIS_CORE;
	if (ip[IPV4_PROTOCOL] != IPV4_PROTOCOL_TCP)
		return ip[IPV4_PROTOCOL] == IPV4_PROTOCOL_ICMP ? steer_icmp(interface, payload)
							       : WH_NET_THIS_CORE;

	struct wh_tcp_flow flow = flow_of(ip, payload.data);

	return is_placed_by_device(interface, flow) ? WH_NET_THIS_CORE
						    : (int)wh_tcp_flow_core(interface, flow);
}
