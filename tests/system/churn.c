/* Opens and ends connections faster than Python can, a batch at a time.
 *
 *     churn ADDRESS PORT hold COUNT    opens them, says "holding", and ends them at end of input
 *     churn ADDRESS PORT churn COUNT   ends each at some point of a conversation, in some way
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/method.h"
#include "dataplane/lib/random.h"

#define BATCH 100
#define PATIENCE_MS 60000

/* How far a conversation goes. The broker answers all but two with one frame. */
enum stage {
	CONNECTED,
	GREETED,
	LOGGED_IN,
	TUNED,
	OPENED,
	HAS_CHANNEL,
	HAS_QUEUE,
	CONSUMES,
	PUBLISHES, /* the body never comes */
	STAGES
};

enum ending {
	RESETS,
	FINISHES, /* and reads to the end */
	CLOSES,   /* by AMQP, if it is open */
	VANISHES, /* within a frame, and without waiting for any answer */
	ENDINGS
};

/* Owner: the one thread. */
struct link {
	int fd;
	enum stage stage;
	enum ending ending;
};

static uint8_t script[1024], farewell[64];
static size_t script_bytes[STAGES], farewell_bytes;
static struct sockaddr_in broker = { .sin_family = AF_INET };

static void write_script(void)
{
	const struct wh_method methods[STAGES] = {
		[LOGGED_IN] = { WH_CONNECTION_START_OK, .mechanism = wh_text("PLAIN"),
				.secret = wh_bytes_of("\0guest\0guest", 12) },
		[TUNED] = { WH_CONNECTION_TUNE_OK },
		[OPENED] = { WH_CONNECTION_OPEN, .virtual_host = wh_text("/") },
		[HAS_CHANNEL] = { WH_CHANNEL_OPEN },
		[HAS_QUEUE] = { WH_QUEUE_DECLARE, .exclusive = true },
		[CONSUMES] = { WH_BASIC_CONSUME },
		[PUBLISHES] = { WH_BASIC_PUBLISH },
	};
	struct wh_writer writer = wh_writer_of(script, sizeof(script));

	wh_write_bytes(&writer, wh_bytes_of(WH_PROTOCOL_HEADER, WH_PROTOCOL_HEADER_BYTES));
	script_bytes[GREETED] = WH_PROTOCOL_HEADER_BYTES;
	for (enum stage stage = LOGGED_IN; stage < STAGES; stage++) {
		wh_method_encode(&writer, stage >= HAS_CHANNEL, &methods[stage]);
		if (stage == PUBLISHES)
			writer.at = wh_frame_write_content_header(writer.at, 1, 10000,
								  wh_bytes_of("\0", 2));
		script_bytes[stage] = wh_written(&writer).size;
	}
	writer = wh_writer_of(farewell, sizeof(farewell));
	wh_method_encode(&writer, 0, &(struct wh_method){ WH_CONNECTION_CLOSE, .reply_code = 200 });
	farewell_bytes = wh_written(&writer).size;
}

static void await(int fd, short events)
{
	if (poll(&(struct pollfd){ fd, events }, 1, PATIENCE_MS) != 1)
		errx(1, "the broker is silent");
}

static void say(int fd, const uint8_t *bytes, size_t size)
{
	ssize_t sent;

	while ((sent = send(fd, bytes, size, MSG_NOSIGNAL)) < 0 && errno == EAGAIN)
		await(fd, POLLOUT);
	if (sent != (ssize_t)size)
		err(1, "cannot send");
}

/* Returns 0 at the end of the stream. */
static size_t hear(int fd, uint8_t *to, size_t room)
{
	ssize_t got;

	while ((got = recv(fd, to, room, 0)) < 0 && errno == EAGAIN)
		await(fd, POLLIN);
	if (got < 0)
		err(1, "cannot receive");
	return (size_t)got;
}

/* Reads up to this method, after which the broker has nothing to say. */
static void expect(int fd, enum wh_method_id id)
{
	uint8_t bytes[4096];

	for (size_t at = 0, size = 0;;) {
		if (at + WH_FRAME_OVERHEAD <= size &&
		    at + WH_FRAME_OVERHEAD + wh_frame_read_head(bytes + at).size <= size) {
			if (wh_load_be32(bytes + at + WH_FRAME_HEAD_BYTES) == id)
				return;
			at += WH_FRAME_OVERHEAD + wh_frame_read_head(bytes + at).size;
			continue;
		}

		size_t got = hear(fd, bytes + size, sizeof(bytes) - size);

		if (got == 0)
			errx(1, "the broker hung up before %s", wh_method_name(id));
		size += got;
	}
}

static void begin(struct link *links, size_t count)
{
	static const enum wh_method_id last_answers[STAGES] = {
		[GREETED] = WH_CONNECTION_START,    [LOGGED_IN] = WH_CONNECTION_TUNE,
		[TUNED] = WH_CONNECTION_TUNE,       [OPENED] = WH_CONNECTION_OPEN_OK,
		[HAS_CHANNEL] = WH_CHANNEL_OPEN_OK, [HAS_QUEUE] = WH_QUEUE_DECLARE_OK,
		[CONSUMES] = WH_BASIC_CONSUME_OK,   [PUBLISHES] = WH_BASIC_CONSUME_OK,
	};

	for (struct link *link = links; link < links + count; link++) {
		link->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
		if (link->fd < 0 || (connect(link->fd, (void *)&broker, sizeof(broker)) != 0 &&
				     errno != EINPROGRESS))
			err(1, "cannot connect");
	}
	for (struct link *link = links; link < links + count; link++) {
		if (link->stage == CONNECTED)
			await(link->fd, POLLOUT);
		else
			say(link->fd, script,
			    script_bytes[link->stage] - (link->ending == VANISHES ? 3 : 0));
	}
	for (struct link *link = links; link < links + count; link++) {
		if (link->stage != CONNECTED && link->ending != VANISHES)
			expect(link->fd, last_answers[link->stage]);
	}
}

static bool says_farewell(const struct link *link)
{
	return link->ending == CLOSES && link->stage >= OPENED;
}

static void end(const struct link *links, size_t count)
{
	static const struct linger at_once = { .l_onoff = 1 };
	uint8_t ignored[256];

	for (const struct link *link = links; link < links + count; link++) {
		if (says_farewell(link))
			say(link->fd, farewell, farewell_bytes);
		else if (link->ending == FINISHES)
			shutdown(link->fd, SHUT_WR);
		else if (link->ending == RESETS)
			setsockopt(link->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	}
	for (const struct link *link = links; link < links + count; link++) {
		if (says_farewell(link))
			expect(link->fd, WH_CONNECTION_CLOSE_OK);
		while (link->ending == FINISHES && hear(link->fd, ignored, sizeof(ignored)) > 0)
			continue;
		close(link->fd);
	}
}

static void hold(size_t batches)
{
	struct link *links = calloc(batches * BATCH, sizeof(*links));
	struct rlimit files;

	if (links == NULL || getrlimit(RLIMIT_NOFILE, &files) != 0)
		err(1, "cannot start");
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	for (size_t at = 0; at < batches * BATCH; at++)
		links[at] =
			(struct link){ .stage = HAS_CHANNEL, .ending = at % 2 ? RESETS : FINISHES };
	for (size_t batch = 0; batch < batches; batch++)
		begin(links + batch * BATCH, BATCH);
	puts("holding");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	for (size_t batch = 0; batch < batches; batch++)
		end(links + batch * BATCH, BATCH);
	free(links);
}

static void churn(size_t batches)
{
	struct wh_random random = { 1 };
	struct link links[BATCH];

	while (batches-- > 0) {
		for (struct link *link = links; link < links + BATCH; link++) {
			link->stage = wh_random_below(&random, STAGES);
			link->ending = wh_random_below(&random, ENDINGS);
			/* No method may come in the middle of a message. */
			if (says_farewell(link) && link->stage == PUBLISHES)
				link->stage = CONSUMES;
		}
		begin(links, BATCH);
		end(links, BATCH);
	}
}

int main(int count, char **words)
{
	if (count != 5 || inet_pton(AF_INET, words[1], &broker.sin_addr) != 1)
		errx(2, "usage: churn ADDRESS PORT hold|churn COUNT");
	broker.sin_port = htons((uint16_t)strtoul(words[2], NULL, 10));
	write_script();
	(strcmp(words[3], "hold") == 0 ? hold : churn)(strtoul(words[4], NULL, 10) / BATCH);
	return 0;
}
