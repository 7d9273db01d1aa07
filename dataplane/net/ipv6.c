/* Parses, checks and writes IPv6 headers. */
#include "dataplane/net/tcp.h"

/* These bound the work for one packet (RFC 8504 5.3). Padding counts as an option. */
#define EXTENSIONS_MAX 4
#define OPTIONS_MAX 16

enum {
	EXTENSION_NEXT = 0,
	EXTENSION_LENGTH = 1,
	EXTENSION_OPTIONS = 2,
	EXTENSION_SEGMENTS_LEFT = 3,
	EXTENSION_UNIT_BYTES = 8,

	OPTION_PAD_1 = 0,
	OPTION_HEADER_BYTES = 2,
	OPTION_MUST_BE_KNOWN = 0xc0,
};

/* RFC 8200 4.2 */
static bool parse_options(struct wh_bytes options, struct wh_ipv6 *packet)
{
	for (unsigned count = 0; options.size > 0; count++) {
		uint8_t type = options.data[0];
		size_t bytes = type == OPTION_PAD_1 ? 1 : OPTION_HEADER_BYTES;

		if (type != OPTION_PAD_1 && options.size > 1)
			bytes += options.data[1];
		if (bytes > options.size || (type & OPTION_MUST_BE_KNOWN) || count == OPTIONS_MAX)
			return false;
		packet->has_router_alert |= type == IPV6_OPTION_ROUTER_ALERT;
		options = wh_bytes_from(options, bytes);
	}
	return true;
}

static bool is_extension(uint8_t protocol)
{
	return protocol == IPV6_HOP_BY_HOP || protocol == IPV6_ROUTING ||
	       protocol == IPV6_DESTINATION_OPTIONS;
}

/* We forward nothing, so a route must have ended here (RFC 8200 4.4). */
static bool skip_extension(struct wh_ipv6 *packet, unsigned place)
{
	const uint8_t *header = packet->payload.data;

	if (packet->payload.size < EXTENSION_UNIT_BYTES || place == EXTENSIONS_MAX ||
	    (packet->protocol == IPV6_HOP_BY_HOP && place > 0))
		return false;

	size_t bytes = ((size_t)header[EXTENSION_LENGTH] + 1) * EXTENSION_UNIT_BYTES;
	struct wh_bytes options = wh_bytes_from(wh_bytes_of(header, bytes), EXTENSION_OPTIONS);

	if (bytes > packet->payload.size ||
	    (packet->protocol == IPV6_ROUTING ? header[EXTENSION_SEGMENTS_LEFT] != 0
					      : !parse_options(options, packet)))
		return false;
	packet->protocol = header[EXTENSION_NEXT];
	packet->payload = wh_bytes_from(packet->payload, bytes);
	return true;
}

bool wh_ipv6_parse(struct wh_bytes bytes, struct wh_ipv6 *packet, enum wh_net_counter *drop)
{
	const uint8_t *ip = bytes.data;

	*drop = WH_NET_DROP_MALFORMED;
	if (bytes.size < IPV6_HEADER_BYTES || ip[0] >> 4 != 6 ||
	    wh_get_be16(ip + IPV6_PAYLOAD_BYTES) > bytes.size - IPV6_HEADER_BYTES)
		return false;
	*packet = (struct wh_ipv6){
		.source = wh_ipv6_at(ip + IPV6_SOURCE),
		.destination = wh_ipv6_at(ip + IPV6_DESTINATION),
		.payload =
			wh_bytes_of(ip + IPV6_HEADER_BYTES, wh_get_be16(ip + IPV6_PAYLOAD_BYTES)),
		.protocol = ip[IPV6_NEXT_HEADER],
		.hop_limit = ip[IPV6_HOP_LIMIT],
	};
	*drop = WH_NET_DROP_EXTENSION_HEADER;
	for (unsigned place = 0; is_extension(packet->protocol); place++) {
		if (!skip_extension(packet, place))
			return false;
	}
	*drop = WH_NET_DROP_FRAGMENT;
	return packet->protocol != IPV6_FRAGMENT;
}

uint8_t *wh_ipv6_write(uint8_t *at, const struct wh_ipv6 *packet)
{
	wh_put_be32(at, 6U << 28);
	wh_put_be16(at + IPV6_PAYLOAD_BYTES, (uint16_t)packet->payload.size);
	at[IPV6_NEXT_HEADER] = packet->protocol;
	at[IPV6_HOP_LIMIT] = packet->hop_limit;
	return wh_ipv6_put(wh_ipv6_put(at + IPV6_SOURCE, packet->source), packet->destination);
}

struct wh_ip wh_ipv6_link_local(const struct wh_net_interface *interface)
{
	const uint8_t *mac = interface->mac;
	uint8_t id[] = { mac[0] ^ 0x02, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5] };

	return (struct wh_ip){ UINT64_C(0xfe80) << 48, wh_get_be64(id) };
}

size_t wh_ipv6_groups(const struct wh_net_interface *interface,
		      struct wh_ip groups[WH_IPV6_GROUPS_MAX])
{
	if (!wh_ip_is_set(interface->ipv6.address))
		return 0;
	groups[0] = WH_IPV6_ALL_NODES;
	groups[1] = wh_ipv6_solicited_group(interface->ipv6.address);
	groups[2] = wh_ipv6_solicited_group(wh_ipv6_link_local(interface));
	return WH_IPV6_GROUPS_MAX - wh_ip_equal(groups[1], groups[2]);
}

static bool hears_icmp_at(const struct wh_net_interface *interface, struct wh_ip destination)
{
	struct wh_ip groups[WH_IPV6_GROUPS_MAX];

	for (size_t left = wh_ipv6_groups(interface, groups); left > 0; left--) {
		if (wh_ip_equal(destination, groups[left - 1]))
			return true;
	}
	return wh_ipv6_is_ours(interface, destination);
}

/* Only neighbour discovery may come from no address, or from ours, which is how it learns of a
 * duplicate. */
static bool has_valid_source(const struct wh_net *net, const struct wh_ipv6 *packet)
{
	if (wh_ip_is_v6(packet->source) && wh_net_is_valid_peer(net, packet->source))
		return true;
	return wh_ipv6_is_ndp(packet) && (!wh_ip_is_set(packet->source) ||
					  wh_ip_equal(packet->source, net->interface.ipv6.address));
}

/* Returns false, and counts the drop, unless the packet is sound and is for us. */
static bool admit(struct wh_net *net, const uint8_t *source_mac, struct wh_bytes bytes,
		  struct wh_ipv6 *packet)
{
	enum wh_net_counter drop;

	if (!wh_ipv6_parse(bytes, packet, &drop))
		wh_net_inc(net, drop);
	else if (packet->protocol == IP_PROTOCOL_ICMPV6
			 ? !hears_icmp_at(&net->interface, packet->destination)
			 : !wh_ip_equal(packet->destination, net->interface.ipv6.address))
		wh_net_inc(net, WH_NET_DROP_NOT_OURS);
	else if (wh_mac_is_group(source_mac) || !has_valid_source(net, packet))
		wh_net_inc(net, WH_NET_DROP_BAD_SOURCE);
	else
		return true;
	return false;
}

bool wh_ipv6_receive(struct wh_net *net, const uint8_t *source_mac, struct wh_bytes bytes,
		     bool verified, struct wh_ip_packet *packet)
{
	struct wh_ipv6 ipv6;

	if (!admit(net, source_mac, bytes, &ipv6))
		return false;
	*packet = (struct wh_ip_packet){
		.source_mac = source_mac,
		.source = ipv6.source,
		.payload = ipv6.payload,
		/* Some cards check nothing behind an extension header, and still call it good. */
		.verified = verified && ipv6.payload.data == bytes.data + IPV6_HEADER_BYTES,
		.ecn = bytes.data[IP_ECN] >> IPV6_ECN_SHIFT & IP_ECN_MASK,
	};
	if (ipv6.protocol == IP_PROTOCOL_ICMPV6)
		wh_icmpv6_receive(net, &ipv6, source_mac);
	else if (ipv6.protocol != IP_PROTOCOL_TCP)
		wh_net_inc(net, WH_NET_DROP_PROTOCOL);
	return ipv6.protocol == IP_PROTOCOL_TCP;
}
