/* Kernel sockets as a node of a cluster uses them: reserved, then listening, and then hung up. */
#include <criterion/criterion.h>
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "drivers/host/host.h"
#include "drivers/socket/sockets.h"

#define HEAP_BYTES (64 * WH_MIB)
#define CORES 2

static struct wh_heap heap;
static struct wh_wheel wheel;
static struct wh_sockets *cores[CORES];
static union wh_socket_address address;
static unsigned opened;

static bool on_opened(void *context, struct wh_transport *transport)
{
	(void)context, (void)transport;
	opened++;
	return true;
}

static void reserve(void)
{
	int listeners[CORES];

	cr_assert_eq(wh_socket_reserve(&address, listeners, CORES), 0);
	for (unsigned at = 0; at < CORES; at++) {
		cores[at] = wh_sockets_create(&heap, &wheel, NULL);
		cr_assert_eq(wh_sockets_serve(cores[at], listeners[at],
					      &(struct wh_transport_handler){ .opened = on_opened },
					      NULL),
			     0);
	}
}

/* Each test has a loopback address of its own, so that no other can take its port. */
static void set_up(void)
{
	int probe;

	wh_heap_init(&heap, wh_host_reserve(HEAP_BYTES), HEAP_BYTES);
	wh_wheel_init(&wheel, 0);
	address.ipv4 =
		(struct sockaddr_in){ AF_INET, 0, { htonl(0x7f400000 + (uint32_t)getpid()) } };
	cr_assert_eq(wh_socket_reserve(&address, &probe, 1), 0);
	cr_assert_eq(getsockname(probe, &address.any, &(socklen_t){ sizeof(address) }), 0);
	close(probe);
	reserve();
}

static void tear_down(void)
{
	for (unsigned at = 0; at < CORES; at++)
		wh_sockets_destroy(cores[at]);
}

TestSuite(standby, .init = set_up, .fini = tear_down, .timeout = 60);

/* Returns the socket, or -errno. */
static int dial(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (connect(fd, &address.any, sizeof(address)) == 0)
		return fd;

	int error = -errno;

	close(fd);
	return error;
}

static int take_over_and_accept(void)
{
	for (unsigned at = 0; at < CORES; at++)
		cr_assert_eq(wh_sockets_listen(cores[at]), 0);

	int client = dial();

	cr_assert_geq(client, 0);
	for (unsigned before = opened, at = 0; opened == before; at++)
		wh_sockets_receive(cores[at % CORES], 0);
	return client;
}

static void assert_reserved(void)
{
	int listeners[CORES];

	cr_assert_eq(dial(), -ECONNREFUSED);
	cr_assert_eq(wh_socket_reserve(&address, listeners, CORES), -EADDRINUSE);
	cr_assert_eq(wh_socket_listen(&address, listeners, CORES), -EADDRINUSE);
}

Test(standby, a_reserved_port_refuses_clients_and_other_brokers_until_it_listens)
{
	assert_reserved();
	close(take_over_and_accept());
}

Test(standby, hanging_up_resets_clients_and_closes_the_port)
{
	int client = take_over_and_accept();
	char byte;

	for (unsigned at = 0; at < CORES; at++)
		wh_sockets_hang_up(cores[at]);
	cr_assert(recv(client, &byte, 1, 0) < 0 && errno == ECONNRESET);
	cr_assert_eq(dial(), -ECONNREFUSED);
	close(client);
}

Test(standby, a_port_with_connections_in_time_wait_can_be_reserved_again)
{
	int client = take_over_and_accept();

	tear_down();
	close(client);
	reserve();
	assert_reserved();
	close(take_over_and_accept());
}
