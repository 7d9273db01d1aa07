/* Links between nodes that share a secret: opening, carrying bytes, and ending. */
#include <stdio.h>
#include <unistd.h>

#include "tests/unit/link/fixture.h"

#define PERIOD_BYTES 1000003 /* a prime, so that a slip by a buffer's size shows */

TestSuite(link_stream, .init = start_two_nodes, .fini = stop_nodes);

/* One direction of a link, which carries a known pattern. */
struct stream {
	struct wh_link *from, *to;
	size_t sent, received;
};

static const uint8_t *pattern_at(size_t position)
{
	static uint8_t pattern[2 * PERIOD_BYTES];

	if (pattern[1] == 0) {
		for (size_t at = 0; at < sizeof(pattern); at++)
			pattern[at] = (uint8_t)((uint32_t)(at % PERIOD_BYTES) * 2654435761U >> 24);
	}
	return pattern + position % PERIOD_BYTES;
}

static struct stream open_stream(void)
{
	struct stream stream = { .from = dial(a, b->address), .to = await_accept(b) };

	await_open(stream.from);
	return stream;
}

static void send_up_to(struct stream *stream, size_t total)
{
	for (;;) {
		size_t room = a->ops->room(stream->from);
		size_t size = WH_MIN(WH_MIN(room, total - stream->sent), PERIOD_BYTES);

		if (size == 0)
			return;
		a->ops->send(stream->from, wh_bytes_of(pattern_at(stream->sent), size));
		stream->sent += size;
	}
}

static void receive_all(struct stream *stream)
{
	static uint8_t got[300001];

	for (size_t size; (size = a->ops->receive(stream->to, got, sizeof(got))) > 0;) {
		if (memcmp(got, pattern_at(stream->received), size) != 0)
			cr_assert_fail("wrong bytes after %zu", stream->received);
		stream->received += size;
	}
}

static void receive_to_the_end(struct stream *stream)
{
	for (receive_all(stream); a->ops->state(stream->to) == WH_LINK_OPEN; receive_all(stream))
		await_news();
	cr_assert_eq(stream->received, stream->sent, "%s", a->ops->error(stream->to));
}

/* Sends until the rings and the kernel's buffers have stayed full for a while. */
static void fill(struct stream *stream)
{
	for (size_t before = SIZE_MAX; before != stream->sent; usleep(50000)) {
		before = stream->sent;
		send_up_to(stream, SIZE_MAX);
		a->ops->flush(a->links);
		b->ops->flush(b->links);
		cr_assert_lt(stream->sent, 256 * WH_MIB, "nothing pushes back");
	}
}

Test(link_stream, bulk_arrives_whole_both_ways_after_back_pressure_and_a_change_of_keys)
{
	struct stream there = open_stream(), back = { .from = there.to, .to = there.from };

	fill(&there);
	fill(&back);

	size_t total = WH_MAX(there.sent, back.sent) + 64 * WH_MIB;

	for (;; await_news()) {
		receive_all(&there);
		receive_all(&back);
		if (there.received == total && back.received == total)
			break;
		send_up_to(&there, total);
		send_up_to(&back, total);
	}
	cr_assert_geq(a->ops->room(there.from), WH_LINK_ROOM_BYTES);
	cr_assert_geq(a->ops->room(back.from), WH_LINK_ROOM_BYTES);
}

Test(link_stream, no_wake_up_is_lost_in_small_round_trips)
{
	struct stream there = open_stream(), back = { .from = there.to, .to = there.from };

	while (back.received < 1000) {
		send_up_to(&there, back.received + 1);
		send_up_to(&back, there.received);
		await_news();
		receive_all(&there);
		receive_all(&back);
	}
	cr_assert_eq(there.received, 1000);
}

Test(link_stream, bytes_sent_just_before_a_close_arrive_despite_unread_input)
{
	struct stream there = open_stream(), back = { .from = there.to, .to = there.from };

	fill(&back);
	send_up_to(&there, 200 * WH_KIB);
	a->ops->close(there.from);
	receive_to_the_end(&there);
	await_end(there.to, WH_LINK_BROKEN, "closed the link");
}

Test(link_stream, bytes_sent_just_before_a_stop_arrive)
{
	struct stream stream = open_stream();

	send_up_to(&stream, 100);
	node_stop(a);
	receive_to_the_end(&stream);
}

Test(link_stream, a_link_ends_only_after_its_input_and_then_drops_what_is_sent)
{
	struct stream stream = open_stream();

	a->ops->send(stream.from, wh_text("goodbye"));
	a->ops->close(stream.from);
	while (b->ops->room(stream.to) > 0)
		await_news();
	cr_assert_eq(b->ops->state(stream.to), WH_LINK_OPEN);
	b->ops->send(stream.to, wh_text("too late"));
	await_text(stream.to, "goodbye");
	cr_assert(b->ops->poll(b->links));
	cr_assert_eq(b->ops->state(stream.to), WH_LINK_BROKEN);
}

Test(link_stream, links_are_bounded_and_closed_ones_are_used_again)
{
	struct stream streams[WH_LINKS_MAX];

	for (unsigned at = 0; at < WH_LINKS_MAX; at++)
		streams[at] = open_stream();
	cr_assert_null(a->ops->connect(a->links, b->address));
	await_end(dial(node_start(wh_text(SECRET)), b->address), WH_LINK_BROKEN, "");
	await_log("too many links");

	for (unsigned at = 0; at < WH_LINKS_MAX; at++) {
		send_up_to(&streams[at], 10);
		a->ops->close(streams[at].from);
		receive_to_the_end(&streams[at]);
		b->ops->close(streams[at].to);
	}
	b->ops->flush(b->links);

	struct stream again = open_stream();

	a->ops->send(again.from, wh_text("fresh"));
	await_text(again.to, "fresh");
}

Test(link_stream, only_a_port_where_nothing_listens_is_refused)
{
	const char *malformed[] = {
		"",   "127.0.0.1", "127.0.0.1:", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:1x",
		":1", "::1:1",     "[::1]",      "[]:1"
	};
	uint16_t port;
	int fd = bound_socket(&port);

	await_end(dial_port(a, port), WH_LINK_REFUSED, "Connection refused");
	for (unsigned at = 0; at < WH_COUNT_OF(malformed); at++)
		await_end(dial(a, malformed[at]), WH_LINK_BROKEN, "must be HOST:PORT");
	close(fd);
}

Test(link_stream, a_host_name_is_looked_up)
{
	char address[32];

	snprintf(address, sizeof(address), "localhost:%u", b->port);

	struct wh_link *first = dial(a, address), *second = dial(a, address);

	a->ops->close(dial(a, address));
	await_open(first);
	await_open(second);
}

Test(link_stream, an_ipv6_address_is_written_in_brackets)
{
	static struct node node;

	if (!node_try_start(&node, "[::1]", wh_text(SECRET))) {
		cr_assert_null(strstr(node.error, "HOST:PORT"), "%s", node.error);
		cr_skip_test("%s", node.error);
	}
	await_open(dial(a, node.address));
}

Test(link_stream, a_port_that_is_taken_is_named)
{
	char error[256];
	struct wh_links_settings settings = { .listen = a->address };
	FILE *secret = tmpfile();
	char path[32];

	fputs(SECRET, secret);
	fflush(secret);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(secret));
	settings.secret_file = path;
	cr_assert_null(wh_links_start(&settings, error, sizeof(error)));
	cr_assert(strstr(error, a->address) && strstr(error, "already in use"), "%s", error);
	fclose(secret);
}
