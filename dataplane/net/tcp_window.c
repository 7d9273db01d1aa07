/* A connection carries at most a window each round trip. Windows start small, which keeps what is
 * in flight within caches and device rings, and grow with what a long path is seen to carry. All
 * growth comes out of one allowance for the core. */
#include "dataplane/net/tcp.h"

#define GROWTH_FACTOR_MAX 32

/* Below this, a round trip is mostly the time that the two ends take, and a larger window would
 * only lengthen their queues. */
#define LONG_PATH_US WH_MILLISECOND_US

/* A hole can stay open until somebody's timer fires, however short the path is. */
#define LOSSY_PATH_US (4 * WH_MILLISECOND_US)

/* A sender in slow start doubles twice before it hears of the new window, and one that mends a loss
 * needs room for the round trips that the hole stays open. */
#define ROUND_TRIPS_OF_ROOM 4

static uint32_t ceiling_of(uint32_t first_bytes)
{
	return (uint32_t)WH_MIN((uint64_t)first_bytes * GROWTH_FACTOR_MAX, WH_TCP_WINDOW_BYTES_MAX);
}

uint8_t wh_tcp_window_shift(const struct wh_net *net)
{
	uint8_t shift = 0;

	while (ceiling_of(net->limits.receive_window_bytes) >> shift > UINT16_MAX)
		shift++;
	return shift;
}

void wh_tcp_windows_start(struct wh_tcp *conn)
{
	const struct wh_net *net = conn->net;

	conn->receive_window.bytes = net->limits.receive_window_bytes;
	conn->receive_window.from_seq = conn->rcv_nxt;
	conn->send_window.bytes = net->limits.send_window_bytes;
	conn->send_window.from_seq = conn->snd_una;
	conn->measured_us = (uint32_t)net->now_us;
}

/* `seq` is how far the direction has got. `rtt_us` is that of the path without queues,
 * so a window does not grow on the delay that it causes itself. */
static void measure(struct wh_tcp *conn, struct wh_tcp_window *window, uint32_t seq,
		    uint32_t rtt_us, uint32_t first_bytes)
{
	struct wh_net *net = conn->net;
	uint32_t elapsed_us = (uint32_t)net->now_us - conn->measured_us;
	uint64_t carried = (uint64_t)(seq - window->from_seq) * rtt_us / elapsed_us;
	uint64_t wanted = WH_MIN(carried * ROUND_TRIPS_OF_ROOM, ceiling_of(first_bytes));
	size_t spare = net->limits.window_growth_bytes - net->tcp.window_growth_bytes;

	window->from_seq = seq;
	window->is_needed |= wanted > window->bytes / 2;
	if (wanted <= window->bytes || spare == 0)
		return;

	uint32_t growth = (uint32_t)WH_MIN(wanted - window->bytes, spare);

	window->bytes += growth;
	net->tcp.window_growth_bytes += growth;
	if (conn->has_owner)
		wh_tcp_watch_set(conn);
}

void wh_tcp_windows_measure(struct wh_tcp *conn)
{
	const struct wh_net_limits *limits = &conn->net->limits;
	uint32_t now_us = (uint32_t)conn->net->now_us, rtt_us = conn->flight.min_rtt_us;

	if (wh_tcp_is_lossy(conn))
		rtt_us = WH_MAX(rtt_us, LOSSY_PATH_US);
	if (rtt_us < LONG_PATH_US || rtt_us == WH_NO_RTT || now_us - conn->measured_us < rtt_us ||
	    !conn->has_window_shift)
		return;
	measure(conn, &conn->receive_window, conn->rcv_nxt, rtt_us, limits->receive_window_bytes);
	measure(conn, &conn->send_window, conn->snd_una, rtt_us, limits->send_window_bytes);
	conn->measured_us = now_us;
}

bool wh_tcp_windows_are_grown(const struct wh_tcp *conn)
{
	return conn->receive_window.bytes > conn->net->limits.receive_window_bytes ||
	       conn->send_window.bytes > conn->net->limits.send_window_bytes;
}

static void shrink(struct wh_net *net, struct wh_tcp_window *window, uint32_t bytes)
{
	if (bytes >= window->bytes)
		return;
	net->tcp.window_growth_bytes -= window->bytes - bytes;
	window->bytes = bytes;
}

/* `used_bytes` take up memory still, so they stay in the allowance. */
static void review(struct wh_net *net, struct wh_tcp_window *window, uint32_t first_bytes,
		   size_t used_bytes)
{
	uint32_t least = (uint32_t)WH_MIN(WH_MAX(used_bytes, first_bytes), window->bytes);

	if (!window->is_needed)
		shrink(net, window, WH_MAX(window->bytes / 2, least));
	window->is_needed = false;
}

void wh_tcp_windows_review(struct wh_tcp *conn)
{
	struct wh_net *net = conn->net;
	struct wh_tcp_window *receive = &conn->receive_window;
	uint32_t before = receive->bytes;

	review(net, &conn->send_window, net->limits.send_window_bytes, wh_tcp_outstanding(conn));
	if (conn->reassembly.first == NULL)
		review(net, receive, net->limits.receive_window_bytes, conn->transport.held_bytes);

	uint32_t room =
		receive->bytes - (uint32_t)WH_MIN(conn->transport.held_bytes, receive->bytes);

	/* RFC 9293 3.8.6 discourages this, but makes every sender bear it. A few idle connections
	 * would otherwise keep the whole allowance. */
	if (receive->bytes < before && conn->rcv_edge - conn->rcv_nxt > room) {
		conn->rcv_edge = conn->rcv_nxt + room;
		wh_tcp_owe_ack(conn);
	}
}

void wh_tcp_windows_release(struct wh_tcp *conn)
{
	shrink(conn->net, &conn->receive_window, conn->net->limits.receive_window_bytes);
	shrink(conn->net, &conn->send_window, conn->net->limits.send_window_bytes);
}
