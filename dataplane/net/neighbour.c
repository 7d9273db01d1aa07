/* The cache of neighbours, and the sending of messages to them. */
#include "dataplane/net/neighbour.h"

#include "dataplane/net/stack.h"

/* RFC 1122 2.3.2.1: entries time out, and an address is requested at most once a second. */
#define REFRESH_US (60 * WH_SECOND_US)
#define LIFETIME_US (120 * WH_SECOND_US)
#define REQUEST_INTERVAL_US WH_SECOND_US
#define DOUBTED_US (3 * REQUEST_INTERVAL_US) /* RFC 4861 7.3.3 */

static bool try_send(struct wh_net *net, const struct wh_neighbour_message *message)
{
	uint8_t *frame = wh_net_claim(net);

	if (frame == NULL)
		return false;
	if (!wh_ip_is_v6(message->target))
		wh_net_send(net, frame, wh_arp_write(net, frame, message));
	else if (wh_ipv6_is_group(message->target))
		wh_net_send(net, frame, wh_mld_write(net, frame, message));
	else
		wh_net_send(net, frame, wh_ndp_write(net, frame, message));
	return true;
}

/* Holds a few messages if the device is busy, because a retry would be a second away. */
static void send_or_hold(struct wh_net *net, const struct wh_neighbour_message *message)
{
	struct wh_neighbours *self = &net->neighbours;

	if (net->mode != WH_NET_SILENT && !try_send(net, message) &&
	    self->waiting_count < WH_NEIGHBOUR_WAITING_MAX)
		self->waiting[self->waiting_count++] = *message;
}

void wh_neighbour_send(struct wh_net *net, enum wh_neighbour_message_kind kind, struct wh_ip target)
{
	send_or_hold(net, &(struct wh_neighbour_message){ kind, target });
}

void wh_neighbour_transmit(struct wh_net *net)
{
	struct wh_neighbours *self = &net->neighbours;

	while (self->waiting_count > 0 && try_send(net, &self->waiting[self->waiting_count - 1]))
		self->waiting_count--;
}

void wh_neighbour_reply(struct wh_net *net, struct wh_ip target, struct wh_ip peer,
			const uint8_t *peer_mac)
{
	struct wh_neighbour_message message = { WH_NEIGHBOUR_REPLY, target, peer };

	if (wh_ip_is_v6(target) && !wh_ip_is_set(peer))
		message.kind = WH_NEIGHBOUR_ANNOUNCEMENT;
	memcpy(message.peer_mac, peer_mac, WH_NET_MAC_BYTES);
	if (net->core == 0 && wh_net_may_reply(net, WH_NET_REPLY_NEIGHBOUR))
		send_or_hold(net, &message);
}

/* Returns the entry for `address`, or else the least recently used entry, to be replaced. */
static struct wh_neighbour *find_entry(struct wh_net *net, struct wh_ip address)
{
	uint64_t key = wh_tcp_flow_key(&net->interface, (struct wh_tcp_flow){ address });
	struct wh_neighbour *ways = net->neighbours.sets[(key >> 32) % WH_NEIGHBOUR_SETS];
	struct wh_neighbour *oldest = ways;

	for (size_t way = 0; way < WH_NEIGHBOUR_WAYS; way++) {
		if (wh_ip_equal(ways[way].address, address))
			return &ways[way];
		if (ways[way].next_request_us < oldest->next_request_us)
			oldest = &ways[way];
	}
	return oldest;
}

struct wh_ip wh_neighbour_next_hop(const struct wh_net *net, struct wh_ip address)
{
	const struct wh_subnet *subnet = wh_net_subnet(&net->interface, address);

	if (!wh_ip_is_set(subnet->address))
		return (struct wh_ip){ 0 };
	if (wh_subnet_contains(subnet, address) || wh_ipv6_is_link_local(address))
		return address;
	return subnet->gateway;
}

/* Proxies and anycast routers never override an entry (RFC 4861 7.2.8). If one answers while the
 * entry is being refreshed, the host in the entry has only a few more requests to answer in. */
static void doubt(struct wh_neighbour *neighbour, uint64_t now_us)
{
	if (neighbour->expires_us <= now_us + LIFETIME_US - REFRESH_US)
		neighbour->expires_us = WH_MIN(neighbour->expires_us, now_us + DOUBTED_US);
}

void wh_neighbour_learn(struct wh_net *net, struct wh_ip address, const uint8_t *mac,
			enum wh_neighbour_trust trust)
{
	if (!wh_ip_is_set(address) || !wh_ip_equal(wh_neighbour_next_hop(net, address), address))
		return;

	struct wh_neighbour *neighbour = find_entry(net, address);
	bool listed = wh_ip_equal(neighbour->address, address);
	bool known = listed && net->now_us < neighbour->expires_us;

	if (!listed && trust != WH_NEIGHBOUR_ADDS)
		return;
	if (known && trust == WH_NEIGHBOUR_CONFIRMS &&
	    memcmp(neighbour->mac, mac, WH_NET_MAC_BYTES) != 0) {
		doubt(neighbour, net->now_us);
		return;
	}
	neighbour->address = address;
	memcpy(neighbour->mac, mac, WH_NET_MAC_BYTES);
	neighbour->expires_us = net->now_us + LIFETIME_US;
	neighbour->next_request_us = net->now_us + REFRESH_US;
	if (!known)
		wh_list_splice(&net->tcp.ready, &net->tcp.unresolved);
}

const uint8_t *wh_neighbour_resolve(struct wh_net *net, struct wh_ip address)
{
	struct wh_ip hop = wh_neighbour_next_hop(net, address);

	if (!wh_ip_is_set(hop))
		return NULL;

	struct wh_neighbour *neighbour = find_entry(net, hop);

	if (!wh_ip_equal(neighbour->address, hop))
		*neighbour = (struct wh_neighbour){ .address = hop };
	if (net->now_us >= neighbour->next_request_us &&
	    wh_net_may_reply(net, WH_NET_REPLY_NEIGHBOUR_REQUEST)) {
		wh_neighbour_send(net, WH_NEIGHBOUR_REQUEST, hop);
		neighbour->next_request_us = net->now_us + REQUEST_INTERVAL_US;
		wh_net_inc(net,
			   wh_ip_is_v6(hop) ? WH_NET_NDP_REQUESTS_SENT : WH_NET_ARP_REQUESTS_SENT);
	}
	return net->now_us < neighbour->expires_us ? neighbour->mac : NULL;
}
