/* Checks and writes IPv4 headers (RFC 791). */
#include "dataplane/net/tcp.h"

uint8_t *wh_ipv4_write(const struct wh_net *net, uint8_t *at, struct wh_ip destination,
		       uint8_t protocol, size_t payload_bytes)
{
	/* The id stays 0: a packet that cannot be fragmented needs none (RFC 6864 4.1). */
	memset(at, 0, IPV4_HEADER_BYTES);
	at[IPV4_VERSION_AND_LENGTH] = 4 << 4 | IPV4_HEADER_BYTES / 4;
	wh_put_be16(at + IPV4_TOTAL_BYTES, (uint16_t)(IPV4_HEADER_BYTES + payload_bytes));
	wh_put_be16(at + IPV4_FRAGMENT, IPV4_DONT_FRAGMENT);
	at[IPV4_TTL] = IP_HOP_LIMIT;
	at[IPV4_PROTOCOL] = protocol;
	wh_put_be32(at + IPV4_SOURCE, (uint32_t)net->interface.ipv4.address.low);
	wh_put_be32(at + IPV4_DESTINATION, (uint32_t)destination.low);
	wh_put_be16(at + IPV4_CHECKSUM,
		    wh_checksum(wh_sum_portable(wh_bytes_of(at, IPV4_HEADER_BYTES))));
	return at + IPV4_HEADER_BYTES;
}

/* Options are rare, so the fixed part is summed apart from them, without a loop. */
static uint64_t sum_ipv4_header(const uint8_t *ip, size_t bytes)
{
	uint64_t sum = 0;

	for (size_t at = 0; at < IPV4_HEADER_BYTES; at += sizeof(uint32_t))
		sum += wh_get_be32(ip + at);
	if (bytes > IPV4_HEADER_BYTES)
		sum += wh_sum_portable(wh_bytes_from(wh_bytes_of(ip, bytes), IPV4_HEADER_BYTES));
	return sum;
}

bool wh_ipv4_receive(struct wh_net *net, const uint8_t *source_mac, struct wh_bytes bytes,
		     bool verified, struct wh_ip_packet *packet)
{
	const uint8_t *ip = bytes.data;

	if (bytes.size < IPV4_HEADER_BYTES) {
		wh_net_inc(net, WH_NET_DROP_MALFORMED);
		return false;
	}

	/* The length comes from the header, because the frame may be padded. */
	size_t total_bytes = wh_get_be16(ip + IPV4_TOTAL_BYTES);
	size_t header_bytes = wh_ipv4_header_bytes(ip);

	if (ip[IPV4_VERSION_AND_LENGTH] >> 4 != 4 || header_bytes < IPV4_HEADER_BYTES ||
	    total_bytes < header_bytes || total_bytes > bytes.size) {
		wh_net_inc(net, WH_NET_DROP_MALFORMED);
		return false;
	}

	*packet = (struct wh_ip_packet){
		.source_mac = source_mac,
		.source = wh_ipv4_at(ip + IPV4_SOURCE),
		.payload = wh_bytes_of(ip + header_bytes, total_bytes - header_bytes),
		.verified = verified,
		.ecn = ip[IP_ECN] & IP_ECN_MASK,
	};

	/* The IP checksum is always checked: some devices verify only TCP's, and it is cheap. */
	if (wh_checksum(sum_ipv4_header(ip, header_bytes)) != 0)
		wh_net_inc(net, WH_NET_DROP_CHECKSUM);
	else if (wh_get_be32(ip + IPV4_DESTINATION) != net->interface.ipv4.address.low)
		wh_net_inc(net, WH_NET_DROP_NOT_OURS);
	else if (wh_get_be16(ip + IPV4_FRAGMENT) & IPV4_IS_FRAGMENT_MASK)
		wh_net_inc(net, WH_NET_DROP_FRAGMENT);
	else if (wh_mac_is_group(source_mac) || !wh_net_is_valid_peer(net, packet->source))
		wh_net_inc(net, WH_NET_DROP_BAD_SOURCE);
	else if (ip[IPV4_PROTOCOL] == IP_PROTOCOL_TCP)
		return true;
	else if (ip[IPV4_PROTOCOL] == IP_PROTOCOL_ICMP)
		wh_icmp_receive(net, packet);
	else
		wh_net_inc(net, WH_NET_DROP_PROTOCOL);
	return false;
}
