/* Emulates a link of a given speed, delay and loss between two interfaces, where netem is missing.
 *
 *     in -> loss -> queue, drained at the link's speed -> delay, longer for some -> out
 *
 * The two directions are alike and independent. The emulator runs until a signal or for SECONDS,
 * and then prints what became of the frames. */
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

#include "control/cmd/common/parse.h"
#include "dataplane/lib/bytes.h"
#include "dataplane/lib/random.h"

#define SECOND_NS UINT64_C(1000000000)
#define BURST_FRAMES 64
#define LINE_FRAMES 32768
#define FRAME_BYTES_MAX ETH_FRAME_LEN
#define WIRE_OVERHEAD_BYTES 24 /* the preamble, the CRC and the inter-frame gap */
#define SOCKET_BYTES (32 * WH_MIB)

enum setting {
	SECONDS,
	SEED,
	MBITS,
	QUEUE_KIB,
	DELAY_US,
	LOSS_PERCENT,
	LATE_PERCENT,
	LATE_US,
	SETTINGS,
};

/* Owner: the delay line that holds it. */
struct frame {
	uint64_t due_ns;
	size_t size;
	uint8_t data[FRAME_BYTES_MAX];
};

/* A FIFO of frames that all have the same delay, and so stay in order. Owner: its direction. */
struct delay_line {
	size_t first, end;
	struct frame frames[LINE_FRAMES];
};

/* Owner: the one thread. */
struct direction {
	int from, to;
	struct wh_random rng;
	uint64_t busy_until_ns;
	uint64_t frames, lost, overflowed, faults;
	struct delay_line on_time, late;
};

static uint64_t settings[SETTINGS];
static struct direction directions[2];
static volatile sig_atomic_t stopped;

static uint64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

static uint64_t time_to_send_ns(uint64_t bytes)
{
	return bytes * 8 * 1000 / settings[MBITS];
}

static bool chance(struct direction *direction, enum setting percent)
{
	return wh_random_below(&direction->rng, 100) < settings[percent];
}

static void enqueue(struct direction *direction, struct wh_bytes bytes, uint64_t now_ns)
{
	bool is_late = chance(direction, LATE_PERCENT);
	struct delay_line *line = is_late ? &direction->late : &direction->on_time;

	direction->frames++;
	/* An oversized frame means that an offload is on, which would make loss unfair. */
	if (bytes.size > FRAME_BYTES_MAX || line->end - line->first == LINE_FRAMES) {
		direction->faults++;
	} else if (chance(direction, LOSS_PERCENT)) {
		direction->lost++;
	} else if (direction->busy_until_ns >
		   now_ns + time_to_send_ns(settings[QUEUE_KIB] * WH_KIB)) {
		direction->overflowed++;
	} else {
		struct frame *frame = &line->frames[line->end++ % LINE_FRAMES];

		direction->busy_until_ns = WH_MAX(direction->busy_until_ns, now_ns) +
					   time_to_send_ns(bytes.size + WIRE_OVERHEAD_BYTES);
		frame->due_ns = direction->busy_until_ns +
				1000 * (settings[DELAY_US] + (is_late ? settings[LATE_US] : 0));
		frame->size = bytes.size;
		wh_copy(frame->data, bytes);
	}
}

static void receive(struct direction *direction)
{
	static uint8_t buffers[BURST_FRAMES][FRAME_BYTES_MAX];
	struct iovec vectors[BURST_FRAMES];
	struct mmsghdr messages[BURST_FRAMES];

	for (size_t at = 0; at < BURST_FRAMES; at++) {
		vectors[at] = (struct iovec){ buffers[at], FRAME_BYTES_MAX };
		messages[at].msg_hdr = (struct msghdr){ .msg_iov = &vectors[at], .msg_iovlen = 1 };
	}

	int count =
		recvmmsg(direction->from, messages, BURST_FRAMES, MSG_DONTWAIT | MSG_TRUNC, NULL);
	uint64_t now_ns = clock_ns();

	for (int at = 0; at < count; at++)
		enqueue(direction, wh_bytes_of(buffers[at], messages[at].msg_len), now_ns);
}

static uint64_t next_due_ns(const struct delay_line *line)
{
	return line->first < line->end ? line->frames[line->first % LINE_FRAMES].due_ns
				       : UINT64_MAX;
}

static struct delay_line *next_line(struct direction *direction)
{
	return next_due_ns(&direction->late) < next_due_ns(&direction->on_time)
		       ? &direction->late
		       : &direction->on_time;
}

static void deliver(struct direction *direction, uint64_t now_ns)
{
	struct iovec vectors[BURST_FRAMES];
	struct mmsghdr messages[BURST_FRAMES];
	unsigned count = 0;

	for (; count < BURST_FRAMES && next_due_ns(next_line(direction)) <= now_ns; count++) {
		struct delay_line *line = next_line(direction);
		struct frame *frame = &line->frames[line->first++ % LINE_FRAMES];

		vectors[count] = (struct iovec){ frame->data, frame->size };
		messages[count].msg_hdr =
			(struct msghdr){ .msg_iov = &vectors[count], .msg_iovlen = 1 };
		/* Restarting at slot 0 keeps a link with little delay within the CPU's cache. */
		if (line->first == line->end)
			line->first = line->end = 0;
	}
	/* A frame that the far end has no room for is lost, as it would be at a NIC. */
	for (unsigned sent = 0; sent < count;) {
		int taken = sendmmsg(direction->to, messages + sent, count - sent, 0);

		direction->overflowed += taken <= 0;
		sent += taken > 0 ? (unsigned)taken : 1;
	}
}

static void relay(uint64_t until_ns)
{
	struct pollfd sockets[] = { { directions[0].from, POLLIN, 0 },
				    { directions[1].from, POLLIN, 0 } };

	for (uint64_t now_ns = clock_ns(); !stopped && now_ns < until_ns; now_ns = clock_ns()) {
		/* The wait is bounded, because a signal may arrive just before it. */
		uint64_t wait_ns = SECOND_NS / 10;

		for (size_t at = 0; at < 2; at++) {
			uint64_t due_ns = next_due_ns(next_line(&directions[at]));

			wait_ns = WH_MIN(wait_ns, due_ns - WH_MIN(due_ns, now_ns));
		}
		ppoll(sockets, 2, &(struct timespec){ .tv_nsec = (long)wait_ns }, NULL);
		for (size_t at = 0; at < 2; at++) {
			if (sockets[at].revents != 0)
				receive(&directions[at]);
			deliver(&directions[at], clock_ns());
		}
	}
}

static int open_interface(const char *name)
{
	struct sockaddr_ll address = { .sll_family = AF_PACKET,
				       .sll_protocol = htobe16(ETH_P_ALL),
				       .sll_ifindex = (int)if_nametoindex(name) };
	int fd = address.sll_ifindex != 0 ? socket(AF_PACKET, SOCK_RAW, 0) : -1;
	int bytes = SOCKET_BYTES, yes = 1;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof(bytes)) != 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof(bytes)) != 0 ||
	    setsockopt(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &yes, sizeof(yes)) != 0 ||
	    bind(fd, (const struct sockaddr *)&address, sizeof(address)) != 0) {
		fprintf(stderr, "cannot open %s: %s\n", name, strerror(errno));
		exit(EXIT_FAILURE);
	}
	return fd;
}

/* Returns whether the link lost only the frames that its settings made it lose. */
static bool report(struct direction *direction, const char *name)
{
	struct tpacket_stats kernel = { 0 };

	getsockopt(direction->from, SOL_PACKET, PACKET_STATISTICS, &kernel,
		   &(socklen_t){ sizeof(kernel) });
	direction->faults += kernel.tp_drops;
	printf("%s: %lu frames, %lu lost, %lu overflowed, %lu oversized or missed\n", name,
	       direction->frames, direction->lost, direction->overflowed, direction->faults);
	return direction->faults == 0;
}

static void stop(int number)
{
	(void)number;
	stopped = 1;
}

int main(int argc, char **argv)
{
	bool valid = argc == 3 + SETTINGS;

	for (int at = 0; valid && at < SETTINGS; at++)
		valid = wh_parse_number(argv[3 + at], at == MBITS, UINT32_MAX, &settings[at]);
	if (!valid) {
		fprintf(stderr,
			"Usage: %s INTERFACE INTERFACE SECONDS SEED MBITS QUEUE-KIB DELAY-US "
			"LOSS-PERCENT LATE-PERCENT LATE-US\n",
			argv[0]);
		return 2;
	}
	for (size_t at = 0; at < 2; at++) {
		directions[at].from = directions[1 - at].to = open_interface(argv[1 + at]);
		directions[at].rng.state = 2 * settings[SEED] + at;
	}
	signal(SIGTERM, stop);
	signal(SIGINT, stop);
	prctl(PR_SET_TIMERSLACK, 1);
	puts("ready");
	fflush(stdout);
	relay(clock_ns() + settings[SECONDS] * SECOND_NS);

	bool forth = report(&directions[0], argv[1]), back = report(&directions[1], argv[2]);

	return forth && back ? EXIT_SUCCESS : EXIT_FAILURE;
}
