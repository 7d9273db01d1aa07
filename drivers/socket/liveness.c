/* The kernel sends no keep-alive while it has data for the peer, and retries that for a quarter of
 * an hour or more. TCP_USER_TIMEOUT would shorten this, but would also cut off a live peer whose
 * window stays shut, so the broker looks for itself. */
#include "drivers/socket/liveness.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

/* As in dataplane/net. */
#define KEEP_ALIVE_IDLE_S 300
#define KEEP_ALIVE_INTERVAL_S 10
#define KEEP_ALIVES_MAX 6
#define SILENCE_US_MAX (100 * WH_SECOND_US)

/* The probes of a shut window come to be two minutes apart, so silence alone proves nothing. */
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

enum wh_peer_state wh_liveness_look(struct wh_liveness *liveness, int fd)
{
	struct tcp_info info = { 0 };
	socklen_t bytes = sizeof(info);

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &bytes);

	bool owes = info.tcpi_unacked > 0 || info.tcpi_notsent_bytes > 0;
	bool is_silent = info.tcpi_segs_in == liveness->segments_received;

	liveness->segments_received = info.tcpi_segs_in;
	liveness->silent_looks = owes && is_silent ? liveness->silent_looks + 1 : 0;
	if (!owes)
		return WH_PEER_OWES_NOTHING;
	return liveness->silent_looks >= SILENCE_US_MAX / WH_LIVENESS_INTERVAL_US &&
			       info.tcpi_retransmits + info.tcpi_probes >= UNANSWERED_MIN
		       ? WH_PEER_GONE
		       : WH_PEER_AWAITED;
}
