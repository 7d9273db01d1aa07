/* Tickle ACKs, which end the connections that clients had with our address's last owner. */
#pragma once

#include "dataplane/net/flow.h"

/* Owner: the stack's core. */
struct wh_tickles {
	struct wh_tcp_flow *flows; /* sorted by address; NULL once the last round is over */
	size_t count;
	size_t step; /* within the round */
	unsigned round;
	uint64_t round_us; /* when the round began */
	struct wh_timer timer;
};

void wh_tickles_init(struct wh_net *net);
void wh_tickles_clear(struct wh_net *net);

/* The ACKs are sent only while the stack is WH_NET_CLAIMING, and wait otherwise. */
void wh_tickles_on_new_mode(struct wh_net *net);
