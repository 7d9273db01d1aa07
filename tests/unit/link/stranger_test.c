/* What is not a node, and a network that damages what it carries. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "drivers/link/private.h"
#include "tests/unit/link/fixture.h"

#define STRANGERS (4 * WH_LINK_HANDSHAKES_MAX)

TestSuite(link_stranger, .init = start_two_nodes, .fini = stop_nodes, .timeout = 120);

static void await_hang_up(int fd)
{
	char buffer[256];

	while (read(fd, buffer, sizeof(buffer)) > 0)
		;
	close(fd);
}

Test(link_stranger, idle_connections_keep_no_node_out_and_are_dropped)
{
	int strangers[STRANGERS];
	uint16_t port;
	int silent = bound_socket(&port);

	listen(silent, 1);

	struct wh_link *unanswered = dial_port(a, port);

	for (unsigned at = 0; at < STRANGERS; at++)
		strangers[at] = connected_socket(b->port);
	for (unsigned at = 0; at < WH_LINKS_MAX - 1; at++) {
		await_open(dial(a, b->address));
		await_accept(b);
	}
	for (unsigned at = 0; at < STRANGERS; at++)
		await_hang_up(strangers[at]);
	cr_assert_null(b->ops->accept(b->links));
	await_end(unanswered, WH_LINK_BROKEN, "does not answer the handshake");
	close(silent);
}

Test(link_stranger, garbage_is_logged_within_bounds)
{
	struct wh_bytes request = wh_text("GET / HTTP/1.1\r\n\r\n");

	for (unsigned at = 0; at < STRANGERS; at++) {
		int fd = connected_socket(b->port);

		cr_assert_eq(write(fd, request.data, request.size), (ssize_t)request.size);
		await_hang_up(fd);
	}
	await_open(dial(a, b->address));
	await_log("it is not a wirehare node");
	node_stop(b);
	await_log("more cluster links failed");
	cr_assert_lt(log_line_count(), STRANGERS / 2);
}

static void expect_end_after_answer(const char *answer, const char *why)
{
	uint16_t port;
	int listener = bound_socket(&port);

	listen(listener, 1);

	struct wh_link *link = dial_port(a, port);
	int fd = accept(listener, NULL, NULL);

	cr_assert_eq(write(fd, answer, strlen(answer)), (ssize_t)strlen(answer));
	close(fd);
	await_end(link, WH_LINK_BROKEN, why);
	close(listener);
}

Test(link_stranger, a_port_of_another_service_is_named)
{
	expect_end_after_answer("HTTP/1.1 400 Bad Request\r\n\r\n",
				"not the cluster port of a wirehare node");
}

/* A primary does this in every switchover. */
Test(link_stranger, a_port_that_closes_without_an_answer_has_only_hung_up)
{
	expect_end_after_answer("", "hung up during the handshake");
}

/* Relays one connection. Once `damage_at` is set, it flips a bit of the next record from fds[0].
 * Owner: its own thread. */
struct proxy {
	int fds[2];
	_Atomic int damage_at;
};

static void *relay(void *argument)
{
	struct proxy *proxy = argument;
	struct pollfd fds[2] = { { proxy->fds[0], POLLIN }, { proxy->fds[1], POLLIN } };
	uint8_t buffer[4096];

	while (poll(fds, 2, -1) > 0) {
		unsigned from = fds[0].revents == 0;
		ssize_t size = read(fds[from].fd, buffer, sizeof(buffer));

		if (size <= 0)
			break;
		if (from == 0 && proxy->damage_at >= 0)
			buffer[proxy->damage_at] ^= 0x80;
		send(fds[!from].fd, buffer, (size_t)size, MSG_NOSIGNAL);
	}
	close(fds[0].fd);
	close(fds[1].fd);
	return NULL;
}

Test(link_stranger, a_damaged_record_is_never_delivered_and_is_named_on_both_sides)
{
	const int offsets[] = { 0, 1, 3, 8 }; /* the type, the version, the length and the text */
	uint16_t port;
	int listener = bound_socket(&port);

	listen(listener, 1);
	for (unsigned at = 0; at < WH_COUNT_OF(offsets); at++) {
		struct wh_link *from = dial_port(a, port);
		struct proxy proxy = { { accept(listener, NULL, NULL), connected_socket(b->port) },
				       -1 };
		pthread_t thread;

		cr_assert_eq(pthread_create(&thread, NULL, relay, &proxy), 0);

		struct wh_link *to = await_accept(b);

		await_open(from);
		a->ops->send(from, wh_text("sound"));
		await_text(to, "sound");
		proxy.damage_at = offsets[at];
		a->ops->send(from, wh_text("damaged"));
		await_end(to, WH_LINK_BROKEN, "from the other node was damaged in transit");
		await_end(from, WH_LINK_BROKEN, "received data that was damaged in transit");
		pthread_join(thread, NULL);
	}
	await_log("damaged in transit");
	close(listener);
}
