/* Kernel TCP sockets as streams, for one core. It uses epoll, so it needs no privilege. */
#pragma once

#include <netinet/in.h>
#include <stdatomic.h>

#include "dataplane/io/transport.h"
#include "dataplane/lib/timer.h"

/* Owner: whoever holds it. */
union wh_socket_address {
	struct sockaddr_in6 ipv6;
	struct sockaddr_in ipv4;
	struct sockaddr any;
};

/* Returns NULL, or why the host cannot be found. */
const char *wh_socket_resolve(const char *host, uint16_t port, union wh_socket_address *address);

/* Opens a listener per core; the kernel spreads connections over them. Returns 0 or -errno. */
int wh_socket_listen(const union wh_socket_address *address, int *listeners, unsigned count);

/* Owner: one core. */
struct wh_sockets;

/* The handler, which is copied, is for the connections that it makes itself, and may be NULL.
 * Returns NULL and sets errno on failure. */
struct wh_sockets *wh_sockets_create(struct wh_heap *heap, struct wh_wheel *wheel,
				     const struct wh_transport_handler *handler);

/* Keeps the accepted sockets of all cores within the limit on open files. Near it, each core evicts
 * its oldest sockets that are in a handshake or are closing. At the limit, a new socket is reset if
 * there are none. Shared: only `used` changes once the cores run. */
struct wh_socket_quota {
	_Atomic size_t used;
	size_t kept_back; /* descriptors for other uses */
	size_t margin;    /* below the limit, where the eviction begins */
	size_t grace;     /* within that, so many must have come after a socket that is evicted */
};

/* Owner: the core of the sockets that have a copy. */
struct wh_socket_admission {
	struct wh_socket_quota *quota;
	/* Whether the stream, which the handler has, is through all its handshakes. */
	bool (*is_established)(const struct wh_transport *transport);
};

/* Takes a listener, of at most two, and copies its handler. `admission` is NULL for no limit.
 * Returns 0 or -errno. */
int wh_sockets_serve(struct wh_sockets *sockets, int fd, const struct wh_transport_handler *handler,
		     const struct wh_socket_admission *admission);

/* Closes every socket, without a word to the handler. */
void wh_sockets_destroy(struct wh_sockets *sockets);

/* These two return whether they did anything. */
bool wh_sockets_receive(struct wh_sockets *sockets, uint64_t now_us);
bool wh_sockets_transmit(struct wh_sockets *sockets, uint64_t now_us);

/* Becomes readable when wh_sockets_receive has something to do. */
int wh_sockets_fd(const struct wh_sockets *sockets);

/* Starts to connect. The stream is valid at once and carries `owner`. Later either `opened` is
 * called with it, or `ended` with WH_TRANSPORT_BROKEN. Returns NULL and sets errno on failure. */
struct wh_transport *wh_sockets_connect(struct wh_sockets *sockets,
					const union wh_socket_address *address, void *owner);
