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

/* SipHash-2-4 of one word. */
uint64_t wh_flow_signature(const struct wh_net_interface *interface, struct wh_flow flow)
{
	const uint64_t message[] = { wh_flow_id(flow), (uint64_t)sizeof(uint64_t) << 56 };
	uint64_t v[4] = {
		interface->secret[2] ^ UINT64_C(0x736f6d6570736575),
		interface->secret[3] ^ UINT64_C(0x646f72616e646f6d),
		interface->secret[2] ^ UINT64_C(0x6c7967656e657261),
		interface->secret[3] ^ UINT64_C(0x7465646279746573),
	};

	for (size_t at = 0; at < WH_COUNT_OF(message); at++) {
		v[3] ^= message[at];
		sip_rounds(v, 2);
		v[0] ^= message[at];
	}
	v[2] ^= 0xff;
	sip_rounds(v, 4);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

int wh_net_steer(const struct wh_net_interface *interface, struct wh_bytes frame)
{
	struct wh_ether ether;

	if (!wh_ether_parse(frame, &ether))
		return WH_NET_THIS_CORE;
	if (ether.type == ETHER_TYPE_ARP)
		return WH_NET_EVERY_CORE;

	const uint8_t *ip = ether.payload.data;

	if (ether.type != ETHER_TYPE_IPV4 || ether.payload.size < IPV4_HEADER_BYTES ||
	    ip[IPV4_PROTOCOL] != IPV4_PROTOCOL_TCP ||
	    ether.payload.size < wh_ipv4_header_bytes(ip) + TCP_HEADER_BYTES)
		return WH_NET_THIS_CORE;

	const uint8_t *tcp = ip + wh_ipv4_header_bytes(ip);
	struct wh_flow flow = {
		.peer_address = wh_load_be32(ip + IPV4_SOURCE),
		.peer_port = wh_load_be16(tcp + TCP_SOURCE_PORT),
		.local_port = wh_load_be16(tcp + TCP_DESTINATION_PORT),
	};

	/* An accepted connection lives wherever the device puts it. One that we opened cannot know
	 * beforehand where that will be, so it always goes by our own hash. */
	if (interface->device_steers && flow.local_port == interface->listen_port)
		return WH_NET_THIS_CORE;
	return (int)wh_flow_core(interface, flow);
}
