/* The Ethernet between the clients' host and the broker's data cores. It loses, duplicates, delays
 * and reorders frames, and steers each to its core as the DPDK driver does. */
#pragma once

#include "dataplane/net/net.h"
#include "tests/sim/run.h"

#define BROKER_ADDRESS 0x0a000001
#define BROKER_PORT 5672

/* The ends of the link are the data cores, by number, and this one. */
#define CLIENT_END DATA_CORES_MAX

void link_start(void);

struct wh_net *link_attach(unsigned end, struct wh_heap *heap, struct wh_wheel *wheel,
			   struct wh_transport_handler handler);

/* During a flood, a SYN from a host that does not exist goes with every frame from the clients.
 * Ahead of each real SYN go enough forged ones to fill the half-open table of every core. */
void link_flood(bool lasts);

/* The sum over all data cores. */
uint64_t link_count(enum wh_net_counter counter);

/* Gives the end's stack a burst of the frames that have arrived. Returns whether there were any. */
bool link_receive(unsigned end);

/* When the end next has a frame to receive or to send, or WH_NEVER. */
uint64_t link_due_us(unsigned end);
