/* ARP: the cache, and sending requests and replies. */
#include "dataplane/net/arp.h"

#include "dataplane/net/stack.h"

/* RFC 1122 2.3.2.1: entries time out, and an address is requested at most once a second. */
#define REFRESH_US (60 * WH_SECOND_US)
#define LIFETIME_US (120 * WH_SECOND_US)
#define REQUEST_INTERVAL_US WH_SECOND_US

/* An address that has moved is announced often at first, in case a frame is lost, and then for as
 * long as it stays, in case its last owner has spoken since. */
#define EARLY_ANNOUNCEMENTS 5
#define ANNOUNCE_INTERVAL_US WH_SECOND_US

static const uint8_t ipv4_over_ethernet[] = { 0x00, 0x01, 0x08, 0x00, WH_NET_MAC_BYTES, 4 };
static const uint8_t broadcast_mac[WH_NET_MAC_BYTES] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };

static bool try_send(struct wh_net *net, const struct wh_arp_message *message)
{
	uint8_t *frame = wh_net_claim(net);

	if (frame == NULL)
		return false;

	uint8_t *arp =
		wh_ether_write(net, frame, message->is_reply ? message->target_mac : broadcast_mac,
			       ETHER_TYPE_ARP);

	memcpy(arp, ipv4_over_ethernet, sizeof(ipv4_over_ethernet));
	wh_put_be16(arp + ARP_OPERATION, message->is_reply ? ARP_REPLY : ARP_REQUEST);
	memcpy(arp + ARP_SENDER_MAC, net->interface.mac, WH_NET_MAC_BYTES);
	wh_put_be32(arp + ARP_SENDER, net->interface.address);
	memcpy(arp + ARP_TARGET_MAC, message->target_mac, WH_NET_MAC_BYTES);
	wh_put_be32(arp + ARP_TARGET, message->target);
	wh_net_send(net, frame, arp + ARP_BYTES);
	return true;
}

/* Holds a few messages if the device is busy, because a retry would be a second away. */
static void send_arp(struct wh_net *net, struct wh_arp_message message)
{
	if (net->mode != WH_NET_SILENT && !try_send(net, &message) &&
	    net->arp.waiting_count < WH_ARP_WAITING_MAX)
		net->arp.waiting[net->arp.waiting_count++] = message;
}

void wh_arp_transmit(struct wh_net *net)
{
	struct wh_arp *arp = &net->arp;

	while (arp->waiting_count > 0 && try_send(net, &arp->waiting[arp->waiting_count - 1]))
		arp->waiting_count--;
}

static void reply(struct wh_net *net, uint32_t address, const uint8_t *mac)
{
	struct wh_arp_message message = { .target = address, .is_reply = true };

	memcpy(message.target_mac, mac, WH_NET_MAC_BYTES);
	if (wh_net_may_reply(net, WH_NET_REPLY_ARP))
		send_arp(net, message);
}

/* Returns the entry for `address`, or else the least recently used entry, to be replaced. */
static struct wh_arp_entry *find_entry(struct wh_net *net, uint32_t address)
{
	size_t set = (wh_net_permute(&net->interface, address) >> 32) % WH_ARP_SETS;
	struct wh_arp_entry *ways = net->arp.sets[set], *oldest = ways;

	for (size_t way = 0; way < WH_ARP_WAYS; way++) {
		if (ways[way].address == address)
			return &ways[way];
		if (ways[way].next_request_us < oldest->next_request_us)
			oldest = &ways[way];
	}
	return oldest;
}

/* RFC 826: any ARP packet updates an existing entry, but only one addressed to us adds an entry. */
static bool learn(struct wh_net *net, uint32_t address, const uint8_t *mac, bool for_us)
{
	struct wh_arp_entry *neighbour = find_entry(net, address);
	bool listed = neighbour->address == address;
	bool known = listed && net->now_us < neighbour->expires_us;

	if (!listed && !for_us)
		return false;
	neighbour->address = address;
	memcpy(neighbour->mac, mac, WH_NET_MAC_BYTES);
	neighbour->expires_us = net->now_us + LIFETIME_US;
	neighbour->next_request_us = net->now_us + REFRESH_US;
	return !known;
}

bool wh_arp_receive(struct wh_net *net, struct wh_bytes packet)
{
	if (packet.size < ARP_BYTES ||
	    memcmp(packet.data, ipv4_over_ethernet, sizeof(ipv4_over_ethernet)) != 0 ||
	    wh_mac_is_group(packet.data + ARP_SENDER_MAC)) {
		wh_net_inc(net, WH_NET_DROP_MALFORMED);
		return false;
	}

	const uint8_t *mac = packet.data + ARP_SENDER_MAC;
	uint32_t sender = wh_get_be32(packet.data + ARP_SENDER);
	bool for_us = wh_get_be32(packet.data + ARP_TARGET) == net->interface.address;

	if (sender == net->interface.address) {
		if (memcmp(mac, net->interface.mac, WH_NET_MAC_BYTES) != 0)
			wh_net_inc(net, WH_NET_ARP_CONFLICTS);
		return false;
	}
	/* Every core sees the request, so only core 0 answers. */
	if (for_us && net->core == 0 && wh_get_be16(packet.data + ARP_OPERATION) == ARP_REQUEST)
		reply(net, sender, mac);
	return sender != 0 && wh_net_on_link(net, sender) && learn(net, sender, mac, for_us);
}

uint32_t wh_arp_next_hop(const struct wh_net *net, uint32_t address)
{
	return wh_net_on_link(net, address) ? address : net->interface.gateway;
}

const uint8_t *wh_arp_resolve(struct wh_net *net, uint32_t address)
{
	uint32_t hop = wh_arp_next_hop(net, address);

	if (hop == 0)
		return NULL;

	struct wh_arp_entry *neighbour = find_entry(net, hop);

	if (neighbour->address != hop)
		*neighbour = (struct wh_arp_entry){ .address = hop };
	if (net->now_us >= neighbour->next_request_us &&
	    wh_net_may_reply(net, WH_NET_REPLY_ARP_REQUEST)) {
		send_arp(net, (struct wh_arp_message){ .target = hop });
		neighbour->next_request_us = net->now_us + REQUEST_INTERVAL_US;
		wh_net_inc(net, WH_NET_ARP_REQUESTS_SENT);
	}
	return net->now_us < neighbour->expires_us ? neighbour->mac : NULL;
}

/* RFC 5227 2.3: a request for our own address. */
void wh_net_announce(struct wh_net *net)
{
	send_arp(net, (struct wh_arp_message){ .target = net->interface.address });
}

static void announce_again(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_net *net = WH_CONTAINER_OF(timer, struct wh_net, arp.announce_timer);
	uint64_t interval_us = ANNOUNCE_INTERVAL_US;

	wh_net_announce(net);
	if (net->arp.early_announcements < EARLY_ANNOUNCEMENTS) {
		net->arp.early_announcements++;
		interval_us /= EARLY_ANNOUNCEMENTS;
	}
	wh_timer_set(net->wheel, timer, now_us + interval_us);
}

void wh_arp_init(struct wh_net *net)
{
	wh_timer_init(&net->arp.announce_timer, announce_again);
}

void wh_arp_on_new_mode(struct wh_net *net)
{
	wh_timer_stop(&net->arp.announce_timer);
	net->arp.early_announcements = 0;
	if (net->mode == WH_NET_SILENT)
		net->arp.waiting_count = 0;
	else if (net->core == 0 && net->mode == WH_NET_CLAIMING)
		announce_again(&net->arp.announce_timer, net->now_us);
	else if (net->core == 0)
		wh_net_announce(net);
}
