/* Path MTU discovery (RFC 1191), for each connection by itself: a forged error can then harm only
 * one whose sequence numbers the forger knows. */
#include "dataplane/net/tcp.h"

#define LOWERED_S 600 /* RFC 1191 6.3 */

/* An outage looks just like a black hole, so the first guess does not last long. */
#define GUESSED_S 10U
#define BLACK_HOLES_MAX 6

/* Some three seconds, or under one on a path that has had one before. */
#define TIMEOUTS_FOR_BLACK_HOLE 4
#define TIMEOUTS_FOR_KNOWN_BLACK_HOLE 2

/* The next common MTU at which a segment is smaller than `bytes`, or the least there is. */
static uint16_t plateau_below(const struct wh_tcp *conn, uint32_t bytes)
{
	static const uint16_t plateaus[] = { 1500, 1280 };

	for (size_t at = 0; at < WH_COUNT_OF(plateaus); at++) {
		if (wh_tcp_mss_at(conn, plateaus[at]) < bytes)
			return plateaus[at];
	}
	return WH_NET_MTU_MIN;
}

bool wh_tcp_take_too_big(struct wh_tcp *conn, uint32_t seq, uint16_t mtu)
{
	/* RFC 1191 5. The floor keeps a forger from making us send slivers (RFC 5927 7). */
	uint16_t mss = wh_tcp_mss_at(conn, mtu == 0 ? plateau_below(conn, conn->mss)
						    : WH_MAX(mtu, WH_NET_MTU_MIN));

	/* RFC 5927 4.1 */
	if (conn->state != WH_TCP_ESTABLISHED || seq - conn->snd_una >= wh_tcp_outstanding(conn) ||
	    mss >= conn->mss)
		return false;
	wh_net_tally(conn->net, WH_NET_TCP_MTU_LOWERED);
	conn->mss = mss;
	conn->mss_low_until_s = wh_tcp_seconds(conn) + LOWERED_S;
	/* It is no sign of congestion, and need not wait for a timeout (RFC 1191 6.4). */
	wh_tcp_start_over(conn);
	wh_tcp_make_ready(conn);
	return true;
}

/* RFC 2923 2.1, RFC 4821 7.7: the router's errors may never reach us. Each further timeout takes
 * one more step down. */
void wh_tcp_suspect_black_hole(struct wh_tcp *conn)
{
	uint32_t bytes = WH_MIN(wh_tcp_outstanding(conn), conn->mss);
	uint16_t mss = wh_tcp_mss_at(conn, plateau_below(conn, bytes));
	unsigned timeouts =
		conn->black_holes > 0 ? TIMEOUTS_FOR_KNOWN_BLACK_HOLE : TIMEOUTS_FOR_BLACK_HOLE;

	if (conn->recovery.backoff < timeouts || mss >= bytes || conn->snd_wnd == 0)
		return;
	wh_net_tally(conn->net, WH_NET_TCP_BLACK_HOLES);
	if (conn->mss == conn->mss_max)
		conn->black_holes = WH_MIN(conn->black_holes + 1, BLACK_HOLES_MAX);
	conn->mss = mss;
	conn->mss_low_until_s = wh_tcp_seconds(conn) + (GUESSED_S << conn->black_holes);
}

void wh_tcp_restore_mss_if_due(struct wh_tcp *conn)
{
	/* Not before the smaller segments have had their chance. */
	if (wh_tcp_seconds(conn) < conn->mss_low_until_s || conn->recovery.backoff > 0)
		return;
	conn->mss = conn->mss_max;
	conn->recovery.cwnd = WH_MAX(conn->recovery.cwnd, conn->mss);
}
