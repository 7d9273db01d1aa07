#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "drivers/socket/sockets.h"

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
