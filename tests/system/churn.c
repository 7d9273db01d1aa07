/* Opens and ends connections faster than Python can, a batch at a time.
 *
 *     churn ADDRESS PORT hold COUNT    opens them, prints "holding", and ends them when stdin ends
 *     churn ADDRESS PORT churn COUNT   ends each at a random stage, in a random way
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "dataplane/amqp/client.h"
#include "dataplane/lib/random.h"

#define BATCH 100
#define TIMEOUT_MS 60000

/* How far a connection gets. The broker answers each stage with one frame, except CONNECTED, TUNED
 * and PUBLISHES. */
enum stage {
	CONNECTED,
	SENT_HEADER,
	LOGGED_IN,
	TUNED,
	OPENED,
	HAS_CHANNEL,
	HAS_QUEUE,
	CONSUMES,
	PUBLISHES, /* and never sends the body */
	STAGES
};

enum ending {
	RESETS,
	FINISHES, /* with a FIN, and reads until the broker closes too */
	CLOSES,   /* with connection.close, if the connection is open */
	VANISHES, /* in the middle of a frame, without waiting for any answer */
	ENDINGS
};

/* Owner: the program's only thread. */
struct conn {
	int fd;
	enum stage stage;
	enum ending ending;
};

static uint8_t script[1024], close_frame[64];
static size_t script_bytes[STAGES], close_bytes;
static struct sockaddr_in broker = { .sin_family = AF_INET };

static void write_script(void)
{
	struct wh_writer writer = wh_writer_of(script, sizeof(script));

	wh_amqp_write_handshake(&writer, &(struct wh_amqp_login){ "guest", "guest", wh_text("/") });
	wh_method_encode(&writer, 1, &(struct wh_method){ WH_CHANNEL_OPEN });
	wh_method_encode(&writer, 1, &(struct wh_method){ WH_QUEUE_DECLARE, .exclusive = true });
	wh_method_encode(&writer, 1, &(struct wh_method){ WH_BASIC_CONSUME });
	wh_method_encode(&writer, 1, &(struct wh_method){ WH_BASIC_PUBLISH });
	writer.at = wh_frame_write_content_header(writer.at, 1, 10000, wh_bytes_of("\0", 2));

	/* Between the protocol header and the publish, each stage is one frame. */
	script_bytes[SENT_HEADER] = WH_PROTOCOL_HEADER_BYTES;
	for (size_t stage = LOGGED_IN, at = WH_PROTOCOL_HEADER_BYTES; stage < PUBLISHES; stage++) {
		at += wh_frame_read_head(script + at).size + WH_FRAME_OVERHEAD;
		script_bytes[stage] = at;
	}
	script_bytes[PUBLISHES] = wh_written(&writer).size;
	writer = wh_writer_of(close_frame, sizeof(close_frame));
	wh_method_encode(
		&writer, 0,
		&(struct wh_method){ WH_CONNECTION_CLOSE, .reply_code = WH_REPLY_SUCCESS });
	close_bytes = wh_written(&writer).size;
}

static void await(int fd, short events)
{
	if (poll(&(struct pollfd){ fd, events }, 1, TIMEOUT_MS) != 1)
		errx(1, "the broker is silent");
}

static void send_all(int fd, const uint8_t *bytes, size_t size)
{
	ssize_t sent;

	while ((sent = send(fd, bytes, size, MSG_NOSIGNAL)) < 0 && errno == EAGAIN)
		await(fd, POLLOUT);
	if (sent != (ssize_t)size)
		err(1, "cannot send");
}

/* Returns 0 at end of file. */
static size_t receive(int fd, uint8_t *to, size_t room)
{
	ssize_t got;

	while ((got = recv(fd, to, room, 0)) < 0 && errno == EAGAIN)
		await(fd, POLLIN);
	if (got < 0)
		err(1, "cannot receive");
	return (size_t)got;
}

/* Reads until this method arrives. It must be the last that the broker sends for now. */
static void expect(int fd, enum wh_method_id id)
{
	uint8_t bytes[4096];
	struct wh_bytes input = { bytes };
	struct wh_amqp_decoder decoder = { 0 };
	struct wh_amqp_frame frame = { 0 };

	for (size_t size = 0; frame.method.id != id;) {
		if (wh_amqp_read_frame(&decoder, &input, &frame))
			continue;

		size_t got = receive(fd, bytes + size, sizeof(bytes) - size);

		if (got == 0)
			errx(1, "the broker hung up before %s", wh_method_name(id));
		size += got;
		input.size += got;
	}
}

static void begin(struct conn *conns, size_t count)
{
	static const enum wh_method_id last_answers[STAGES] = {
		[SENT_HEADER] = WH_CONNECTION_START, [LOGGED_IN] = WH_CONNECTION_TUNE,
		[TUNED] = WH_CONNECTION_TUNE,        [OPENED] = WH_CONNECTION_OPEN_OK,
		[HAS_CHANNEL] = WH_CHANNEL_OPEN_OK,  [HAS_QUEUE] = WH_QUEUE_DECLARE_OK,
		[CONSUMES] = WH_BASIC_CONSUME_OK,    [PUBLISHES] = WH_BASIC_CONSUME_OK,
	};

	for (struct conn *conn = conns; conn < conns + count; conn++) {
		conn->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
		if (conn->fd < 0 || (connect(conn->fd, (void *)&broker, sizeof(broker)) != 0 &&
				     errno != EINPROGRESS))
			err(1, "cannot connect");
	}
	for (struct conn *conn = conns; conn < conns + count; conn++) {
		if (conn->stage == CONNECTED)
			await(conn->fd, POLLOUT);
		else
			send_all(conn->fd, script,
				 script_bytes[conn->stage] - (conn->ending == VANISHES ? 3 : 0));
	}
	for (struct conn *conn = conns; conn < conns + count; conn++) {
		if (conn->stage != CONNECTED && conn->ending != VANISHES)
			expect(conn->fd, last_answers[conn->stage]);
	}
}

static bool sends_close(const struct conn *conn)
{
	return conn->ending == CLOSES && conn->stage >= OPENED;
}

static void end(const struct conn *conns, size_t count)
{
	static const struct linger at_once = { .l_onoff = 1 };
	uint8_t ignored[256];

	for (const struct conn *conn = conns; conn < conns + count; conn++) {
		if (sends_close(conn))
			send_all(conn->fd, close_frame, close_bytes);
		else if (conn->ending == FINISHES)
			shutdown(conn->fd, SHUT_WR);
		else if (conn->ending == RESETS)
			setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	}
	for (const struct conn *conn = conns; conn < conns + count; conn++) {
		if (sends_close(conn))
			expect(conn->fd, WH_CONNECTION_CLOSE_OK);
		while (conn->ending == FINISHES && receive(conn->fd, ignored, sizeof(ignored)) > 0)
			continue;
		close(conn->fd);
	}
}

static void hold(size_t batches)
{
	struct conn *conns = calloc(batches * BATCH, sizeof(*conns));
	struct rlimit files;

	if (conns == NULL || getrlimit(RLIMIT_NOFILE, &files) != 0)
		err(1, "cannot start");
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	for (size_t at = 0; at < batches * BATCH; at++)
		conns[at] =
			(struct conn){ .stage = HAS_CHANNEL, .ending = at % 2 ? RESETS : FINISHES };
	for (size_t batch = 0; batch < batches; batch++)
		begin(conns + batch * BATCH, BATCH);
	puts("holding");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	for (size_t batch = 0; batch < batches; batch++)
		end(conns + batch * BATCH, BATCH);
	free(conns);
}

static void churn(size_t batches)
{
	struct wh_random random = { 1 };
	struct conn conns[BATCH];

	while (batches-- > 0) {
		for (struct conn *conn = conns; conn < conns + BATCH; conn++) {
			conn->stage = wh_random_below(&random, STAGES);
			conn->ending = wh_random_below(&random, ENDINGS);
			/* No method may come in the middle of a message. */
			if (sends_close(conn) && conn->stage == PUBLISHES)
				conn->stage = CONSUMES;
		}
		begin(conns, BATCH);
		end(conns, BATCH);
	}
}

int main(int argc, char **argv)
{
	if (argc != 5 || inet_pton(AF_INET, argv[1], &broker.sin_addr) != 1)
		errx(2, "usage: churn ADDRESS PORT hold|churn COUNT");
	broker.sin_port = htons((uint16_t)strtoul(argv[2], NULL, 10));
	write_script();
	(strcmp(argv[3], "hold") == 0 ? hold : churn)(strtoul(argv[4], NULL, 10) / BATCH);
	return 0;
}
