/* What sockets.c, which has the connections, shares with listen.c. */
#pragma once

#include "drivers/socket/sockets.h"

#define WH_SOCKET_LISTENERS_MAX 2
#define WH_SOCKET_RECEIVE_BYTES (128 * WH_KIB)

/* Owner: the core of its sockets. */
struct wh_socket_listener {
	struct wh_sockets *sockets;
	struct wh_transport_handler handler;
	int fd;
	struct wh_socket_admission admission;
	struct wh_timer pause;    /* runs while it does not accept */
	struct wh_timer thinning; /* runs while a connection may be evictable */
	bool is_full; /* at the last look, the quota had no room and this core could make none */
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
	struct wh_list evictable; /* oldest first; some may be established by now */
	uint64_t enlisted;        /* ever, in that */
	struct wh_list due; /* for the transmit stage, which alone changes or closes a socket */
	uint8_t buffer[WH_SOCKET_RECEIVE_BYTES];
};

/* listen.c */
void wh_sockets_accept(struct wh_socket_listener *listener, uint64_t now_us);
void wh_sockets_close_listeners(struct wh_sockets *sockets);

/* sockets.c */

void wh_socket_reset(int fd);

bool wh_sockets_can_evict(struct wh_sockets *sockets);

/* Resets the oldest evictable connection, if so many have come after it. Returns whether it has. */
bool wh_sockets_evict(struct wh_sockets *sockets, size_t grace);

/* Takes the socket, and tells the listener's handler of its stream. */
void wh_sockets_take_accepted(struct wh_socket_listener *listener, int fd,
			      const union wh_socket_address *peer);
