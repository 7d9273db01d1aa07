/* The congestion window: Reno (RFC 5681) with byte counting (RFC 3465), except that a loss must be
 * borne out. Reno alone keeps about nine segments in flight at 2% loss, however idle the path is.
 *
 * A path that is full shows it in one of two ways. With deep buffers the round trip grows, and with
 * shallow ones the share that is lost does. A loss with neither sign is mended, and that is all. */
#include "dataplane/net/tcp.h"

#define FIRST_WINDOW_SEGMENTS 10 /* RFC 6928 */

/* Loss is heavy from one part in this many, of the last few hundred segments. */
#define HEAVY_LOSS_ONE_IN 20
#define RECENT_SEGMENTS 512

/* With neither sign, the window grows by this part of itself each round trip. At one segment each,
 * a gigabit at 20 ms would take 17 s to get over one halving. */
#define GROWTH_ONE_IN 16

/* So much waits in queues on an idle path too, as both ends work in bursts. */
#define BURST_SEGMENTS 64

/* A pause of either end delays one window of data. A queue that is standing delays them all. */
#define STANDING_WINDOWS 2

void wh_tcp_congestion_start(struct wh_tcp *conn)
{
	/* RFC 6928 2: not after the handshake had to be repeated more than once. */
	conn->recovery.cwnd = (conn->syns_sent > 2 ? 1 : FIRST_WINDOW_SEGMENTS) * conn->mss;
	conn->recovery.ssthresh = UINT32_MAX;
}

void wh_tcp_congestion_sent(struct wh_tcp *conn, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	recovery->recent_bytes += bytes;
	if (recovery->recent_bytes > RECENT_SEGMENTS * (uint32_t)conn->mss &&
	    recovery->recent_bytes / 2 > recovery->cwnd) {
		recovery->recent_bytes /= 2;
		recovery->recent_lost_bytes /= 2;
	}
}

/* The part of the round trip that is above the least is the part of the window that is waiting. */
void wh_tcp_congestion_timed(struct wh_tcp *conn, uint32_t rtt_us)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;
	uint64_t harmless_bytes = recovery->cwnd / 8 + BURST_SEGMENTS * (uint32_t)conn->mss;

	if ((uint64_t)recovery->cwnd * (rtt_us - conn->flight.min_rtt_us) <=
	    harmless_bytes * rtt_us)
		recovery->clear_bytes = STANDING_WINDOWS * recovery->cwnd;
}

static bool loss_is_heavy(const struct wh_tcp *conn)
{
	const struct wh_tcp_recovery *recovery = &conn->recovery;

	/* Without SACK there is no telling how much is lost, which leaves plain Reno. */
	return !conn->has_sack ||
	       recovery->recent_lost_bytes >= recovery->recent_bytes / HEAVY_LOSS_ONE_IN;
}

static bool path_seems_full(const struct wh_tcp *conn)
{
	return conn->recovery.clear_bytes == 0 || loss_is_heavy(conn);
}

/* RFC 5681 3.1. A window that is not being used proves nothing. */
void wh_tcp_congestion_acked(struct wh_tcp *conn, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	recovery->clear_bytes -= WH_MIN(bytes, recovery->clear_bytes);
	if (recovery->repair == WH_TCP_FAST_RECOVERY || !recovery->cwnd_in_use ||
	    recovery->cwnd >= conn->send_window.bytes)
		return;
	if (recovery->cwnd < recovery->ssthresh) {
		recovery->cwnd = WH_MIN(recovery->cwnd + bytes, recovery->ssthresh);
		return;
	}

	/* How much must be acknowledged for one more segment. */
	uint32_t price = recovery->cwnd;

	if (!path_seems_full(conn))
		price = WH_MIN(price, GROWTH_ONE_IN * (uint32_t)conn->mss);
	/* What was saved up at a higher price buys no more for that. */
	recovery->growth_bytes = WH_MIN(recovery->growth_bytes, price) + bytes;
	recovery->cwnd += recovery->growth_bytes / price * conn->mss;
	recovery->growth_bytes %= price;
}

static void cut_window(struct wh_tcp *conn, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	wh_net_tally(conn->net, WH_NET_TCP_CONGESTIONS);
	recovery->ssthresh = WH_MAX(bytes, 2U * conn->mss);
	recovery->cwnd = recovery->ssthresh;
	recovery->growth_bytes = 0;
}

bool wh_tcp_congestion_lost(struct wh_tcp *conn, uint32_t bytes)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	recovery->recent_lost_bytes =
		WH_MIN(recovery->recent_lost_bytes + bytes, recovery->recent_bytes);
	/* Once for each window of data (RFC 5681 4.3). */
	if (recovery->repair == WH_TCP_FAST_RECOVERY || recovery->repair == WH_TCP_STARTING_OVER)
		return false;
	if (!path_seems_full(conn))
		return false;
	/* A queue alone is an early sign, and gets the milder cut of RFC 9438 4.6. */
	cut_window(conn, loss_is_heavy(conn) ? recovery->cwnd / 2 : recovery->cwnd / 10 * 7);
	return true;
}

void wh_tcp_congestion_found(struct wh_tcp *conn, uint32_t bytes)
{
	conn->recovery.recent_lost_bytes -= WH_MIN(bytes, conn->recovery.recent_lost_bytes);
}

/* RFC 5681 3.1 */
void wh_tcp_congestion_timed_out(struct wh_tcp *conn)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	if (recovery->repair == WH_TCP_INTACT || recovery->repair == WH_TCP_MENDING)
		cut_window(conn, recovery->cwnd / 2);
	recovery->cwnd = conn->mss;
	recovery->cwnd_in_use = true;
}

/* RFC 5681 4.1. Slow start leads back to most of the old window (RFC 2861 3). */
void wh_tcp_congestion_restart(struct wh_tcp *conn)
{
	struct wh_tcp_recovery *recovery = &conn->recovery;

	recovery->ssthresh = WH_MAX(recovery->ssthresh, recovery->cwnd / 4 * 3);
	recovery->cwnd = WH_MIN(recovery->cwnd, FIRST_WINDOW_SEGMENTS * (uint32_t)conn->mss);
}
