/* What sockets.c, which handles connections, shares with listen.c. */
#pragma once

#include "drivers/socket/sockets.h"

#define WH_SOCKET_RECEIVE_BYTES (128 * WH_KIB)

/* Owner: the core that owns `sockets`. */
struct wh_socket_listener {
	struct wh_sockets *sockets;
	struct wh_transport_handler handler;
	int fd;
	struct wh_socket_admission admission;
	struct wh_timer pause;       /* runs while accepting is paused */
	struct wh_timer evict_timer; /* runs while a connection may be evictable */
	bool is_full; /* at the last check, the quota was full and nothing was evictable */
};

/* Owner: one core. An event of `epoll` carries a connection's address, or a listener's index. */
struct wh_sockets {
	struct wh_heap *heap;
	struct wh_wheel *wheel;
	struct wh_transport_handler handler; /* for wh_sockets_connect */
	int epoll;
	unsigned listener_count;
	struct wh_socket_listener listeners[WH_SOCKET_LISTENERS_MAX];
	struct wh_list connections;
	struct wh_list evictable; /* oldest first; some may have become established */
	uint64_t evictable_seq;   /* counts all additions to `evictable` */
	struct wh_list due; /* awaiting the transmit stage, which updates and closes sockets */
	uint8_t buffer[WH_SOCKET_RECEIVE_BYTES];
};

/* listen.c */
void wh_sockets_accept(struct wh_socket_listener *listener, uint64_t now_us);
void wh_sockets_close_listeners(struct wh_sockets *sockets);

/* sockets.c */

void wh_socket_reset(int fd);

bool wh_sockets_can_evict(struct wh_sockets *sockets);

/* Resets the oldest evictable connection if at least `grace` came after it. Returns true if so. */
bool wh_sockets_evict(struct wh_sockets *sockets, size_t grace);

/* Takes ownership of the socket, and offers its transport to the listener's handler. */
void wh_sockets_take_accepted(struct wh_socket_listener *listener, int fd,
			      const union wh_socket_address *peer);
