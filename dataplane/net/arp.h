/* Address resolution (RFC 826). Each core has its own table and sees every ARP frame. */
#pragma once

#include "dataplane/net/net.h"

#define WH_ARP_SETS 256
#define WH_ARP_WAYS 4
#define WH_ARP_WAITING_MAX 16

/* Owner: the stack's core. */
struct wh_neighbour {
	uint32_t address;
	uint8_t mac[WH_NET_MAC_BYTES];
	uint64_t expires_us;  /* 0 until it has answered */
	uint64_t next_ask_us; /* no request before this */
};

/* A request or reply of ours. Owner: the stack's core. */
struct wh_arp_message {
	uint32_t target;
	uint8_t target_mac[WH_NET_MAC_BYTES];
	bool is_reply;
};

/* Owner: the stack's core. All zeroes is an empty table. */
struct wh_arp {
	size_t waiting_count;
	struct wh_arp_message waiting[WH_ARP_WAITING_MAX]; /* for a busy device */
	struct wh_neighbour sets[WH_ARP_SETS][WH_ARP_WAYS];
};

/* Returns true if a neighbour that was not known is known now. */
bool wh_arp_receive(struct wh_net *net, struct wh_bytes packet);

/* The neighbour that leads to `address`: itself, the gateway, or 0 if there is none. */
uint32_t wh_arp_next_hop(const struct wh_net *net, uint32_t address);

/* The MAC address that leads to `address`, or NULL. Asks the link if it is unknown or old. */
const uint8_t *wh_arp_resolve(struct wh_net *net, uint32_t address);

/* Sends what the device was too busy for. */
void wh_arp_transmit(struct wh_net *net);
