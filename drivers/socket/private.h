/* What sockets.c, which has the connections, shares with listen.c. */
#pragma once

#include "drivers/socket/sockets.h"

#define WH_SOCKET_LISTENERS_MAX 2
#define WH_SOCKET_RECEIVE_BYTES (128 * WH_KIB)

/* Owner: the core of its sockets. */
struct wh_socket_listener {
	struct wh_sockets *sockets;
	struct wh_stream_handler handler;
	int fd;
	struct wh_timer pause; /* runs while it does not accept */
};

/* Owner: one core. An event of `epoll` carries a connection's address, or a listener's index. */
struct wh_sockets {
	struct wh_heap *heap;
	struct wh_wheel *wheel;
	struct wh_stream_handler handler; /* for wh_sockets_connect */
	int epoll;
	unsigned listener_count;
	struct wh_socket_listener listeners[WH_SOCKET_LISTENERS_MAX];
	struct wh_list connections;
	struct wh_list due; /* for the transmit stage, which alone changes or closes a socket */
	uint8_t buffer[WH_SOCKET_RECEIVE_BYTES];
};

/* listen.c */
void wh_sockets_accept(struct wh_socket_listener *listener, uint64_t now_us);
void wh_sockets_close_listeners(struct wh_sockets *sockets);

/* sockets.c: takes the socket, and tells the listener's handler of its stream. */
void wh_sockets_take_accepted(struct wh_socket_listener *listener, int fd,
			      const union wh_socket_address *peer);
