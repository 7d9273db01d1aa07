/* Listeners: their addresses, opening them, and accepting from them. */
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "dataplane/base/assert.h"
#include "drivers/socket/private.h"

#define ACCEPTS_PER_TURN 16
#define ACCEPT_PAUSE_US (100 * WH_MILLISECOND_US)

const char *wh_socket_resolve(const char *host, uint16_t port, union wh_socket_address *address)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found;
	char service[sizeof("65535")];

	snprintf(service, sizeof(service), "%u", port);

	int error = getaddrinfo(host, service, &hints, &found);

	if (error != 0)
		return gai_strerror(error);
	memcpy(address, found->ai_addr, WH_MIN(found->ai_addrlen, sizeof(*address)));
	freeaddrinfo(found);
	return NULL;
}

/* Returns the socket, or -errno. */
static int open_listener(const union wh_socket_address *address, int shared)
{
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int on = 1;

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
	    setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &shared, sizeof(shared)) == 0 &&
	    bind(fd, &address->any, sizeof(*address)) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;

	int error = -errno;

	close(fd);
	return error;
}

int wh_socket_listen(const union wh_socket_address *address, int *listeners, unsigned count)
{
	/* Sharing the port at once would also share it with another broker, without complaint. */
	listeners[0] = open_listener(address, false);
	if (listeners[0] < 0 || count == 1)
		return WH_MIN(listeners[0], 0);
	close(listeners[0]);
	for (unsigned at = 0; at < count; at++) {
		int fd = listeners[at] = open_listener(address, true);

		if (fd < 0) {
			while (at > 0)
				close(listeners[--at]);
			return fd;
		}
	}
	return 0;
}

static int watch_listener(struct wh_socket_listener *listener, int operation, uint32_t events)
{
	uint64_t index = (uint64_t)(listener - listener->sockets->listeners);

	return epoll_ctl(listener->sockets->epoll, operation, listener->fd,
			 &(struct epoll_event){ events, { .u64 = index } });
}

static void resume_accepting(struct wh_timer *timer, uint64_t now_us)
{
	(void)now_us;
	watch_listener(WH_CONTAINER_OF(timer, struct wh_socket_listener, pause), EPOLL_CTL_MOD,
		       EPOLLIN);
}

void wh_sockets_accept(struct wh_socket_listener *listener, uint64_t now_us)
{
	struct wh_sockets *sockets = listener->sockets;

	for (int count = 0; count < ACCEPTS_PER_TURN; count++) {
		union wh_socket_address peer = { 0 };
		socklen_t peer_bytes = sizeof(peer);
		int fd =
			accept4(listener->fd, &peer.any, &peer_bytes, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
			/* Out of files or memory. It stays readable, and must not spin us. */
			watch_listener(listener, EPOLL_CTL_MOD, 0);
			wh_timer_set(sockets->wheel, &listener->pause, now_us + ACCEPT_PAUSE_US);
		}
		if (fd < 0)
			return;
		wh_sockets_take_accepted(listener, fd, &peer);
	}
}

int wh_sockets_serve(struct wh_sockets *sockets, int fd, const struct wh_stream_handler *handler)
{
	WH_ASSERT(sockets->listener_count < WH_SOCKET_LISTENERS_MAX);

	struct wh_socket_listener *listener = &sockets->listeners[sockets->listener_count++];

	*listener = (struct wh_socket_listener){ sockets, *handler, fd };
	wh_timer_init(&listener->pause, resume_accepting);
	return watch_listener(listener, EPOLL_CTL_ADD, EPOLLIN) == 0 ? 0 : -errno;
}

void wh_sockets_close_listeners(struct wh_sockets *sockets)
{
	for (unsigned at = 0; at < sockets->listener_count; at++) {
		wh_timer_stop(&sockets->listeners[at].pause);
		close(sockets->listeners[at].fd);
	}
}
