/* ARP (RFC 826). Each core has its own set-associative cache and sees every ARP frame. */
#pragma once

#include "dataplane/net/net.h"

#define WH_ARP_SETS 256
#define WH_ARP_WAYS 4
#define WH_ARP_WAITING_MAX 16

/* One neighbour in the cache. Owner: the stack's core. */
struct wh_arp_entry {
	uint32_t address;
	uint8_t mac[WH_NET_MAC_BYTES];
	uint64_t expires_us;      /* 0 until the neighbour has answered */
	uint64_t next_request_us; /* no request is sent before this time */
};

/* An ARP request or reply to be sent. Owner: the stack's core. */
struct wh_arp_message {
	uint32_t target;
	uint8_t target_mac[WH_NET_MAC_BYTES];
	bool is_reply;
};

/* Owner: the stack's core. All zeroes is an empty table. */
struct wh_arp {
	size_t waiting_count;
	struct wh_arp_message waiting[WH_ARP_WAITING_MAX]; /* held while the device is busy */
	struct wh_arp_entry sets[WH_ARP_SETS][WH_ARP_WAYS];
	struct wh_timer announce_timer; /* runs on core 0 while the stack is WH_NET_CLAIMING */
	unsigned early_announcements;
};

void wh_arp_init(struct wh_net *net);

/* Starts or stops the announcements of our address. */
void wh_arp_on_new_mode(struct wh_net *net);

/* Handles an ARP packet. Returns true if it resolved an address that was unknown or expired. */
bool wh_arp_receive(struct wh_net *net, struct wh_bytes packet);

/* Returns `address` if it is on our subnet, or else the gateway, which is 0 if there is none. */
uint32_t wh_arp_next_hop(const struct wh_net *net, uint32_t address);

/* Returns the next hop's MAC address, or NULL. Sends a request if the entry is missing or old. */
const uint8_t *wh_arp_resolve(struct wh_net *net, uint32_t address);

/* Sends the ARP messages that were held because the device was busy. */
void wh_arp_transmit(struct wh_net *net);
