/* The least that workers with a prefetch of 1 can cost on kernel sockets. The relay takes the
 * broker's place. It has epoll, one recv and one send for each hop, and no AMQP: it only counts
 * bytes. Each pair of connections stands for a queue.
 *
 *     producer -- publish --> relay -- delivery --> consumer
 *              <-- confirm --       <----- ack ----
 *
 * `relay serve` ends when its client leaves. `relay drive` is that client. Its producers keep one
 * message unconfirmed, and up to IN-FLIGHT unconsumed. It ends after MILLISECONDS, and prints how
 * many messages it consumed a second. */
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "control/cmd/common/parse.h"
#include "dataplane/amqp/client.h"
#include "drivers/host/host.h"
#include "drivers/socket/sockets.h"

#define ACK_BYTES (WH_AMQP_ACK_BYTES + WH_FRAME_OVERHEAD) /* also of a confirm */
#define SETTING_MAX 8192
#define EVENTS_PER_POLL 64
#define MILLISECOND_NS UINT64_C(1000000)
#define WARMUP_NS (100 * MILLISECOND_NS)

enum setting {
	MILLISECONDS,
	PAIRS,
	IN_FLIGHT,
	PUBLISH_BYTES,
	DELIVERY_BYTES,
	SETTINGS,
};

/* Owner: the one thread. */
struct connection {
	int fd;
	size_t in_bytes,
		out_bytes; /* the size of each message that it receives, and that it sends */
	uint64_t received_bytes;
	uint64_t received, sent; /* whole messages */
};

static uint64_t settings[SETTINGS];
static uint8_t buffer[64 * WH_KIB];
/* Each producer has an even index, and its consumer follows it. */
static struct connection connections[2 * SETTING_MAX];

static void adopt(int epoll, uint32_t index, int fd, size_t in_bytes, size_t out_bytes)
{
	struct epoll_event event = { EPOLLIN, { .u32 = index } };
	int on = 1;

	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0 ||
	    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) != 0)
		err(EXIT_FAILURE, "cannot open connection %u", index);
	connections[index] = (struct connection){ fd, in_bytes, out_bytes };
}

/* Sends one more message if fewer than `most` were sent. The windows never allow two at once. */
static bool send_up_to(struct connection *connection, uint64_t most)
{
	if (connection->sent >= most)
		return true;
	connection->sent++;
	return send(connection->fd, buffer, connection->out_bytes, MSG_NOSIGNAL) ==
	       (ssize_t)connection->out_bytes;
}

static bool receive(struct connection *connection)
{
	ssize_t bytes = recv(connection->fd, buffer, sizeof(buffer), 0);

	if (bytes <= 0)
		return false;
	connection->received_bytes += (size_t)bytes;
	connection->received = connection->received_bytes / connection->in_bytes;
	return true;
}

/* Each sends what the pair's input so far allows, and returns false if a connection has ended. */
typedef bool answer_fn(struct connection *producer, struct connection *consumer);

static bool confirm_and_deliver(struct connection *producer, struct connection *consumer)
{
	return send_up_to(producer, producer->received) &&
	       send_up_to(consumer, WH_MIN(producer->received, consumer->received + 1));
}

static bool ack_and_publish(struct connection *producer, struct connection *consumer)
{
	return send_up_to(consumer, consumer->received) &&
	       send_up_to(producer,
			  WH_MIN(producer->received + 1, consumer->received + settings[IN_FLIGHT]));
}

static bool poll_until(int epoll, answer_fn *answer, uint64_t until_ns)
{
	struct epoll_event events[EVENTS_PER_POLL];

	while (wh_host_now_ns() < until_ns) {
		int count = epoll_wait(epoll, events, EVENTS_PER_POLL, 0);

		for (int at = 0; at < count; at++) {
			struct connection *pair = &connections[events[at].data.u32 & ~1U];

			if (!receive(&connections[events[at].data.u32]) || !answer(pair, pair + 1))
				return false;
		}
	}
	return true;
}

/* The client opens one connection at a time, so they are accepted in its order. */
static void serve(int epoll, const union wh_socket_address *address)
{
	int listener = socket(address->any.sa_family, SOCK_STREAM, 0);

	if (listener < 0 || bind(listener, &address->any, sizeof(*address)) != 0 ||
	    listen(listener, SOMAXCONN) != 0)
		err(EXIT_FAILURE, "cannot listen");
	puts("ready");
	fflush(stdout);
	for (uint32_t at = 0; at < 2 * settings[PAIRS]; at += 2) {
		adopt(epoll, at, accept(listener, NULL, NULL), settings[PUBLISH_BYTES], ACK_BYTES);
		adopt(epoll, at + 1, accept(listener, NULL, NULL), ACK_BYTES,
		      settings[DELIVERY_BYTES]);
	}
	poll_until(epoll, confirm_and_deliver, UINT64_MAX);
}

static int connect_to(const union wh_socket_address *address)
{
	int fd = socket(address->any.sa_family, SOCK_STREAM, 0);

	if (fd < 0 || connect(fd, &address->any, sizeof(*address)) != 0)
		err(EXIT_FAILURE, "cannot connect");
	return fd;
}

static uint64_t consumed(void)
{
	uint64_t sum = 0;

	for (size_t at = 0; at < settings[PAIRS]; at++)
		sum += connections[2 * at + 1].received;
	return sum;
}

/* Returns the messages consumed a second. */
static double drive_for(int epoll, uint64_t for_ns)
{
	uint64_t before = consumed(), start_ns = wh_host_now_ns();

	if (!poll_until(epoll, ack_and_publish, start_ns + for_ns))
		errx(EXIT_FAILURE, "the relay ended a connection");
	return (double)(consumed() - before) * 1e9 / (double)(wh_host_now_ns() - start_ns);
}

static void drive(int epoll, const union wh_socket_address *address)
{
	for (uint32_t at = 0; at < 2 * settings[PAIRS]; at += 2) {
		adopt(epoll, at, connect_to(address), ACK_BYTES, settings[PUBLISH_BYTES]);
		adopt(epoll, at + 1, connect_to(address), settings[DELIVERY_BYTES], ACK_BYTES);
		if (!ack_and_publish(&connections[at], &connections[at + 1]))
			err(EXIT_FAILURE, "cannot send");
	}
	drive_for(epoll, WARMUP_NS);

	double rate = drive_for(epoll, settings[MILLISECONDS] * MILLISECOND_NS);

	if (rate == 0)
		errx(EXIT_FAILURE, "the relay does not answer");
	printf("%.0f\n", rate);
}

int main(int argc, char **argv)
{
	union wh_socket_address address;
	bool valid = argc == 3 + SETTINGS &&
		     (strcmp(argv[1], "serve") == 0 || strcmp(argv[1], "drive") == 0) &&
		     wh_socket_resolve(argv[2], WH_AMQP_PORT, &address) == NULL;

	for (int at = 0; valid && at < SETTINGS; at++)
		valid = wh_parse_number(argv[3 + at], 1, SETTING_MAX, &settings[at]);
	if (!valid) {
		fprintf(stderr,
			"Usage: %s serve|drive HOST MILLISECONDS PAIRS IN-FLIGHT PUBLISH-BYTES "
			"DELIVERY-BYTES\n",
			argv[0]);
		return 2;
	}
	wh_host_allow_many_files();

	int epoll = epoll_create1(0);

	if (epoll < 0)
		err(EXIT_FAILURE, "epoll_create1");
	if (strcmp(argv[1], "serve") == 0)
		serve(epoll, &address);
	else
		drive(epoll, &address);
	return EXIT_SUCCESS;
}
