/* The state of congestion control that only some connections need. It is allocated at the first
 * congestion event, or when a long path first has enough data to use its window. So a connection
 * that sends little, or one on a short and clean path, has none. */
#pragma once

#include "dataplane/net/cubic.h"
#include "dataplane/net/hystart.h"

/* Proportional rate reduction (RFC 6937 3). Owner: the connection's core. */
struct wh_tcp_prr {
	uint32_t flight_bytes; /* RecoverFS; 0 until the first step */
	uint64_t delivered_bytes, sent_bytes;
};

/* What it takes to find that the last cut was needless, and to take it back. Owner: the
 * connection's core. */
struct wh_tcp_undo {
	struct wh_cubic cubic;
	uint32_t cwnd, ssthresh;
	struct wh_tcp_range resent; /* covers all retransmissions since the cut */
	uint32_t resent_bytes;      /* of those, what no D-SACK has reported */
	uint32_t timestamp;         /* of the first */
	bool is_possible;
	bool awaits_echo; /* no ACK has advanced since the first retransmission */
};

/* Owner: the connection's core. */
struct wh_tcp_congestion {
	uint64_t paced_until_ns; /* when all that was sent has left, at the pacing rate */
	uint64_t grown_us;       /* when CUBIC last saw an ACK */
	uint64_t paused_until_us;
	uint32_t pause_us; /* the length of the last pause, or 0 if CUBIC has seen an ACK since */
	struct wh_cubic cubic;
	struct wh_hystart hystart;
	struct wh_tcp_prr prr;
	struct wh_tcp_undo undo;
};
