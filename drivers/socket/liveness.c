/* Detects dead peers of kernel sockets. The kernel sends no keep-alive while it has data for the
 * peer, and retransmits for 15 minutes or more. TCP_USER_TIMEOUT would shorten that, but would also
 * cut off a live peer with a zero window, so we poll TCP_INFO instead. */
#include "drivers/socket/liveness.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

/* The same values as in dataplane/net. */
#define KEEP_ALIVE_IDLE_S 300
#define KEEP_ALIVE_INTERVAL_S 10
#define KEEP_ALIVES_MAX 6
#define SILENCE_US_MAX (100 * WH_SECOND_US)

/* Zero-window probes back off to two minutes apart, so silence alone proves nothing. */
#define UNANSWERED_MIN 3

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

void wh_liveness_keep_alive(int fd)
{
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEP_ALIVE_IDLE_S);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEP_ALIVE_INTERVAL_S);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEP_ALIVES_MAX);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);
}

enum wh_peer_state wh_liveness_check(struct wh_liveness *liveness, int fd)
{
	struct tcp_info info = { 0 };
	socklen_t bytes = sizeof(info);

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &bytes);

	bool has_data = info.tcpi_unacked > 0 || info.tcpi_notsent_bytes > 0;
	bool is_silent = info.tcpi_segs_in == liveness->segments_received;

	liveness->segments_received = info.tcpi_segs_in;
	liveness->silent_checks = has_data && is_silent ? liveness->silent_checks + 1 : 0;
	if (!has_data)
		return WH_PEER_IDLE;
	return liveness->silent_checks >= SILENCE_US_MAX / WH_LIVENESS_INTERVAL_US &&
			       info.tcpi_retransmits + info.tcpi_probes >= UNANSWERED_MIN
		       ? WH_PEER_GONE
		       : WH_PEER_UNACKED;
}
