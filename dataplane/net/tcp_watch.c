/* The slow timer of a connection that is open. It finds a peer that went without a word (RFC 9293
 * 3.8.4), which would otherwise keep its messages for ever if it had turned heartbeats off, and it
 * takes back windows that are no longer needed. Segments do not move it: it looks when it fires. */
#include "dataplane/net/tcp.h"

#define KEEP_ALIVE_INTERVAL_US (10 * WH_SECOND_US)
#define KEEP_ALIVES_MAX 6
#define REVIEW_INTERVAL_US (5 * WH_SECOND_US)

static uint64_t keep_alive_due_us(const struct wh_tcp *conn)
{
	return conn->heard_us + conn->net->limits.keep_alive_s * WH_SECOND_US;
}

void wh_tcp_watch_set(struct wh_tcp *conn)
{
	uint64_t now_us = conn->net->now_us;
	uint64_t due_us = keep_alive_due_us(conn);

	if (conn->keep_alives_sent > 0)
		due_us = now_us + KEEP_ALIVE_INTERVAL_US;
	else if (wh_tcp_windows_are_grown(conn))
		due_us = WH_MIN(due_us, now_us + REVIEW_INTERVAL_US);
	wh_timer_set(conn->net->wheel, &conn->deadline, due_us);
}

void wh_tcp_watch_fire(struct wh_tcp *conn)
{
	struct wh_net *net = conn->net;

	wh_tcp_windows_review(conn);
	if (net->now_us < keep_alive_due_us(conn)) {
		wh_tcp_watch_set(conn);
	} else if (wh_sendq_bytes(&conn->transport.out) > 0) {
		/* Retransmissions or window probes are asking already, and give up by themselves.
		 */
		wh_timer_set(net->wheel, &conn->deadline, net->now_us + KEEP_ALIVE_INTERVAL_US);
	} else if (conn->keep_alives_sent == KEEP_ALIVES_MAX) {
		wh_tcp_time_out(conn);
	} else {
		wh_net_tally(net, WH_NET_TCP_KEEP_ALIVES);
		conn->keep_alives_sent++;
		conn->probe_due = true;
		wh_tcp_make_ready(conn);
		wh_tcp_watch_set(conn);
	}
}
