/* The TCP control block (TCB, RFC 9293), and the functions that TCP's files share:
 *
 *     tcp_table.c      life cycle, and the transport operations
 *     tcp_open.c       active and passive open
 *     tcp_cookie.c     SYN cookies
 *     tcp_input.c      received segments: checks, delivery, FIN and RST
 *     tcp_recovery.c   ACK processing, RTT and loss detection
 *     tcp_timeout.c    the retransmission timer
 *     tcp_congestion.c the congestion window
 *     tcp_undo.c       taking back a needless cut of it
 *     tcp_pacer.c      pacing
 *     tcp_window.c     window auto-tuning
 *     tcp_mtu.c        path MTU discovery
 *     tcp_keepalive.c  keep-alives, and the slow timer of an established connection
 *     tcp_output.c     the transmit stage
 *     tcp_time_wait.c  TIME-WAIT
 *
 * Input and timers only change state and mark the connection ready. The transmit stage derives from
 * that state what to send, so a burst of segments gets one ACK. Only the transmit stage frees a
 * connection that the application has seen, so a handler may close one at any time. */
#pragma once

#include "dataplane/net/congestion.h"
#include "dataplane/net/flight.h"
#include "dataplane/net/reassembly.h"

/* The longest headers of a data segment, rounded up so that they are copied at a fixed size. */
#define WH_TCP_IPV4_TEMPLATE_BYTES 72
#define WH_TCP_IPV6_TEMPLATE_BYTES 92

#define WH_TCP_WINDOW_BYTES_MAX (256 * WH_MIB)
#define WH_TCP_RTO_MAX_US (60 * WH_SECOND_US) /* RFC 6298 2.5 */

/* A shorter RTT is mostly the processing time at both ends. A larger window would only lengthen
 * their queues, and more ACKs would only add to their work. */
#define WH_TCP_LONG_PATH_US WH_MILLISECOND_US

/* The timer wheel cannot spread a window over a shorter RTT. */
#define WH_TCP_PACED_PATH_US (2 * WH_MILLISECOND_US)

/* RFC 9293's closing states are ESTABLISHED here, with `fin_sent` or `fin_received` set. */
enum __attribute__((packed)) wh_tcp_state {
	WH_TCP_SYN_SENT,
	WH_TCP_SYN_RECEIVED,
	WH_TCP_ESTABLISHED,
	WH_TCP_CLOSED,
};

enum __attribute__((packed)) wh_tcp_recovery_state {
	WH_TCP_NO_LOSS,
	WH_TCP_CWR,           /* reducing cwnd, with nothing to retransmit */
	WH_TCP_FAST_RECOVERY, /* reducing cwnd, and repairing a loss */
	WH_TCP_RESEND_ALL,    /* after an RTO or a lowered path MTU */
};

/* How a congestion event showed. */
enum wh_tcp_signal {
	WH_TCP_LOSS,
	WH_TCP_ECN_ECHO,
};

enum wh_tcp_cookie {
	WH_TCP_NO_COOKIE,
	WH_TCP_EARLY_COOKIE, /* probably ours, but its segment overtook the peer's first */
	WH_TCP_GOOD_COOKIE,
};

/* The sender's congestion control and loss recovery. Owner: the connection's core. */
struct wh_tcp_recovery {
	uint32_t cwnd, ssthresh;
	uint32_t in_use_end;         /* the end of the last flight that cwnd held back */
	uint32_t srtt_us, rttvar_us; /* WH_TCP_NO_RTT until there is a sample */
	uint32_t recovery_point;     /* recovery ends when this is acknowledged */
	uint32_t retransmissions;
	uint32_t probe_end; /* where the last tail-loss probe ended */
	uint32_t lossy_until_s;
	uint64_t rto_from_us, probe_from_us;
	uint64_t reorder_until_us; /* when RACK's reordering window ends, or 0 */
	uint16_t duplicate_acks;   /* counted only for a peer without SACK */
	enum wh_tcp_recovery_state state;
	uint8_t backoff, unanswered, probes;
	/* The reordering window in quarters of the RTT, and how many more recoveries it lasts. */
	uint8_t reo_wnd_mult, reo_wnd_persist;
	bool cwnd_in_use : 1;
	bool awaits_pacer : 1;
	bool is_paused : 1; /* new data waits, because even one segment for each RTT was marked */
	bool lacks_sample : 1; /* the last ACK that advanced could not be timed */
	bool probe_pending : 1;
	bool resend_due : 1;      /* retransmit one segment, regardless of cwnd */
	uint8_t rto_restarts : 2; /* since the last ACK that advanced */
};

/* Our own limit on the window in one direction. Owner: the connection's core. */
struct wh_tcp_window {
	uint32_t bytes : 31;
	uint32_t is_needed : 1; /* over half of it was needed since the last review */
	uint32_t from_seq;      /* the direction's sequence number at `measured_us` */
};

/* Owner: the core whose table holds it. */
struct wh_tcp {
	struct wh_transport transport;
	struct wh_net *net;
	struct wh_tcp_flow flow;
	struct wh_list work_link, age_link;
	enum wh_tcp_state state;

	bool has_owner; /* between `opened` or wh_net_connect, and `close` or `abort` */
	bool has_timestamps, has_sack, has_window_shift;
	bool fin_sent, fin_received, closed_first;
	bool syn_due, reset_due;
	bool probe_due;          /* a zero-window probe or a keep-alive */
	bool sent_due;           /* the handler's `sent` has yet to be called */
	bool window_withdrawn;   /* a zero window was advertised because input is refused */
	bool ready_for_ack;      /* it is in the ready list only to acknowledge data */
	bool dropped_input : 1;  /* in the current refusal */
	bool dropped_lately : 1; /* since the last review of the windows */
	bool has_ecn : 1;        /* it was negotiated (RFC 3168) */
	bool sends_ect : 1;      /* and at the first attempt, so routers may mark our data */
	bool ece_due : 1;        /* a mark is echoed until the peer's CWR */
	bool cwr_due : 1;        /* the next new data tells the peer of a cut */
	uint8_t acks_due;
	uint8_t syns_sent, keep_alives_sent;
	uint8_t window_halvings; /* of the receive window, because input had to be dropped */
	uint8_t black_holes;
	uint8_t handler_index;

	uint8_t rcv_shift, snd_shift;
	uint16_t mss;     /* payload, after our options */
	uint16_t mss_max; /* negotiated in the handshake; the path MTU may lower `mss` */
	uint32_t rcv_nxt;
	uint32_t rcv_edge;  /* the highest right edge that we have advertised */
	uint32_t rcv_acked; /* Last.ACK.sent */
	uint32_t snd_una, snd_nxt, snd_wnd, snd_wnd_max, snd_wl1;
	uint32_t ts_recent, ts_offset;
	uint32_t mss_low_until_s, next_hop_check_s;
	uint32_t measured_us; /* the low 32 bits of the clock */
	struct wh_tcp_window receive_window, send_window;
	uint64_t last_rx_us;
	uint64_t next_challenge_us;

	struct wh_tcp_reassembly reassembly;
	struct wh_tcp_range duplicate; /* to report in a D-SACK, unless empty */
	struct wh_tcp_flight flight;
	struct wh_tcp_recovery recovery;
	struct wh_tcp_congestion *congestion; /* NULL until it is needed */
	struct wh_timer timer;    /* the RTO, the tail-loss probe or the reordering window */
	struct wh_timer deadline; /* the open or close timeout, or else the keep-alive timer */

	/* The headers of a data segment, and the sums of the fields in them that never change. */
	uint16_t ip_sum, tcp_sum;
	uint8_t ip_at, tcp_at, header_bytes;
	bool has_next_hop : 1;
	bool is_offloaded : 1; /* the device computes its checksums, and may gather */
	uint8_t template[];    /* as long as the flow's family needs */
};

static inline const struct wh_transport_handler *wh_tcp_handler(const struct wh_tcp *tcb)
{
	return wh_transport_handler_of(&tcb->transport, &tcb->net->handlers[tcb->handler_index]);
}

static inline void wh_tcp_make_ready(struct wh_tcp *tcb)
{
	wh_list_join(&tcb->net->tcp.ready, &tcb->work_link);
}

static inline void wh_tcp_schedule_ack(struct wh_tcp *tcb)
{
	tcb->acks_due = WH_MAX(tcb->acks_due, 1);
	wh_tcp_make_ready(tcb);
}

static inline uint32_t wh_tcp_outstanding(const struct wh_tcp *tcb)
{
	return tcb->snd_nxt - tcb->snd_una;
}

/* The bytes still in the network (RFC 6675 4). Each duplicate ACK means one segment fewer. */
static inline uint32_t wh_tcp_pipe(const struct wh_tcp *tcb)
{
	uint32_t bytes =
		wh_tcp_outstanding(tcb) - tcb->flight.sacked_bytes - tcb->flight.lost_bytes;

	return bytes - WH_MIN(bytes, (uint32_t)tcb->recovery.duplicate_acks * tcb->mss);
}

/* RFC 6928 */
static inline uint32_t wh_tcp_initial_window(const struct wh_tcp *tcb)
{
	return 10U * tcb->mss;
}

static inline bool wh_tcp_is_reducing(const struct wh_tcp *tcb)
{
	return tcb->recovery.state == WH_TCP_CWR || tcb->recovery.state == WH_TCP_FAST_RECOVERY;
}

static inline bool wh_tcp_is_repairing(const struct wh_tcp *tcb)
{
	return tcb->recovery.state == WH_TCP_FAST_RECOVERY ||
	       tcb->recovery.state == WH_TCP_RESEND_ALL;
}

static inline bool wh_tcp_may_undo(const struct wh_tcp *tcb)
{
	return tcb->congestion != NULL && tcb->congestion->undo.is_possible;
}

/* Whether the minimum RTT is known, and at least `rtt_us`. */
static inline bool wh_tcp_path_takes(const struct wh_tcp *tcb, uint32_t rtt_us)
{
	return tcb->flight.min_rtt_us >= rtt_us && tcb->flight.min_rtt_us != WH_TCP_NO_RTT;
}

static inline bool wh_tcp_is_paced(const struct wh_tcp *tcb)
{
	return wh_tcp_path_takes(tcb, WH_TCP_PACED_PATH_US);
}

/* Our timestamp clock ticks each millisecond (RFC 7323 5.4). */
static inline uint32_t wh_tcp_timestamp(const struct wh_net *net, uint32_t offset)
{
	return (uint32_t)(net->now_us / WH_MILLISECOND_US) + offset;
}

/* The TCP payload that fits in a packet of `mtu` bytes. */
static inline uint16_t wh_tcp_mss_at(const struct wh_tcp *tcb, uint16_t mtu)
{
	return mtu - wh_ip_header_bytes_for(tcb->flow.peer_address) - TCP_HEADER_BYTES -
	       (tcb->has_timestamps ? TCP_TIMESTAMP_BYTES : 0);
}

static inline void wh_tcp_note_rx(struct wh_tcp *tcb)
{
	tcb->last_rx_us = tcb->net->now_us;
	tcb->keep_alives_sent = 0;
}

/* The clock in seconds, so that distant deadlines fit in 32 bits. */
static inline uint32_t wh_tcp_seconds(const struct wh_tcp *tcb)
{
	return (uint32_t)(tcb->net->now_us / WH_SECOND_US);
}

/* Whether the connection has recently seen loss or reordering, in either direction. */
static inline bool wh_tcp_is_lossy(const struct wh_tcp *tcb)
{
	return wh_tcp_seconds(tcb) < tcb->recovery.lossy_until_s;
}

/* tcp_table.c */
void wh_tcp_table_init(struct wh_net *net);
void wh_tcp_table_clear(struct wh_net *net);
/* `state` is SYN_SENT or SYN_RECEIVED. */
struct wh_tcp *wh_tcp_create(struct wh_net *net, struct wh_tcp_flow flow, enum wh_tcp_state state);
void wh_tcp_free(struct wh_tcp *tcb);
/* `segment` completes the handshake. Offers the transport to the handler, which may abort it. */
void wh_tcp_establish(struct wh_tcp *tcb, const struct wh_tcp_segment *segment);
/* Moves the connection to CLOSED. The transmit stage releases its resources. */
void wh_tcp_set_closed(struct wh_tcp *tcb);
/* Moves the connection to CLOSED, and reports WH_TRANSPORT_BROKEN to the application. */
void wh_tcp_fail(struct wh_tcp *tcb);
/* Fails a connection whose peer is silent, and sends a reset in case the peer still listens. */
void wh_tcp_time_out(struct wh_tcp *tcb);
/* Empties the `changed` list: starts open and close timeouts, and releases closed connections. */
void wh_tcp_process_changed(struct wh_net *net);

/* tcp_open.c */
void wh_tcp_accept(struct wh_net *net, const struct wh_tcp_segment *syn);
/* Creates the half-open connection that the cookie in `ack` encodes. NULL at the limit. */
struct wh_tcp *wh_tcp_accept_cookie(struct wh_net *net, const struct wh_tcp_segment *syn,
				    const struct wh_tcp_segment *ack);
void wh_tcp_input_syn_sent(struct wh_tcp *tcb, const struct wh_tcp_segment *segment);
/* Returns false if the device was busy. */
bool wh_tcp_send_syn(struct wh_tcp *tcb);

/* tcp_cookie.c */
/* Encodes the cookie in `reply`'s sequence number and timestamp. Clears options that do not fit. */
void wh_tcp_cookie_make(struct wh_net *net, const struct wh_tcp_segment *syn, uint16_t peer_mss,
			struct wh_tcp_segment *reply);
/* Checks the cookie that `ack` echoes. For a good one, reconstructs the peer's SYN in `syn`. */
enum wh_tcp_cookie wh_tcp_cookie_check(const struct wh_net *net, const struct wh_tcp_segment *ack,
				       struct wh_tcp_segment *syn);

/* tcp_input.c */
void wh_tcp_receive(struct wh_net *net, const struct wh_ip_packet *packet);

/* tcp_recovery.c */
/* `segment` has just completed the handshake. */
void wh_tcp_recovery_start(struct wh_tcp *tcb, const struct wh_tcp_segment *segment);
/* Marks all outstanding data as lost. */
void wh_tcp_resend_all(struct wh_tcp *tcb);
/* Processes an acknowledgement, which must lie between SND.UNA and SND.NXT. */
void wh_tcp_on_ack(struct wh_tcp *tcb, const struct wh_tcp_segment *segment);
void wh_tcp_on_reorder_timeout(struct wh_tcp *tcb);
void wh_tcp_note_loss(struct wh_tcp *tcb);
/* How many more bytes the congestion window allows in flight. */
uint32_t wh_tcp_cwnd_room(const struct wh_tcp *tcb);
/* The `bytes` sequence numbers from SND.NXT have been sent for the first time. */
void wh_tcp_note_sent(struct wh_tcp *tcb, uint32_t bytes);
/* Chooses at most one segment to retransmit. Returns false if none is due, or it has to wait. */
bool wh_tcp_next_resend(struct wh_tcp *tcb, struct wh_tcp_range *range);
void wh_tcp_note_resent(struct wh_tcp *tcb, struct wh_tcp_range range);

/* tcp_timeout.c */
void wh_tcp_timeout_init(struct wh_tcp *tcb);
/* Call this before sending new data when nothing is outstanding. */
void wh_tcp_restart_if_idle(struct wh_tcp *tcb);
/* Gives a retransmission a whole RTO for its answer, unless the timeout has been put off before. */
void wh_tcp_restart_rto(struct wh_tcp *tcb);
/* Holds new data back for a while. */
void wh_tcp_pause(struct wh_tcp *tcb);
void wh_tcp_set_timer(struct wh_tcp *tcb);

/* tcp_congestion.c */
void wh_tcp_congestion_start(struct wh_tcp *tcb);
/* Allocates the state if there is none. */
struct wh_tcp_congestion *wh_tcp_congestion_of(struct wh_tcp *tcb);
void wh_tcp_congestion_release(struct wh_tcp *tcb);
/* `bytes`, new or retransmitted, have been added to the flight. */
void wh_tcp_congestion_sent(struct wh_tcp *tcb, uint32_t bytes);
/* Grows cwnd for an ACK outside a reduction. `rtt_us` is its sample, or WH_TCP_NO_RTT. */
void wh_tcp_congestion_acked(struct wh_tcp *tcb, uint32_t bytes, uint32_t rtt_us);
/* Lowers ssthresh for a congestion event. */
void wh_tcp_congestion_cut(struct wh_tcp *tcb, enum wh_tcp_signal signal);
/* Sets cwnd during a reduction, after `delivered_bytes` more have reached the peer. */
void wh_tcp_congestion_reduce(struct wh_tcp *tcb, uint32_t delivered_bytes);
void wh_tcp_congestion_timed_out(struct wh_tcp *tcb);
/* Reduces cwnd after nothing has been in flight for an RTO. */
void wh_tcp_congestion_restart(struct wh_tcp *tcb);

/* tcp_undo.c */
/* Call this just before a cut. */
void wh_tcp_undo_save(struct wh_tcp *tcb);
void wh_tcp_undo_forbid(struct wh_tcp *tcb);
void wh_tcp_undo_note_resent(struct wh_tcp *tcb, struct wh_tcp_range range);
/* Takes each ACK while wh_tcp_may_undo holds. Returns true if it has taken the cut back. */
bool wh_tcp_undo_if_needless(struct wh_tcp *tcb, const struct wh_tcp_segment *segment);

/* tcp_pacer.c, for a connection that is paced */
uint32_t wh_tcp_pacer_admit(struct wh_tcp *tcb, uint32_t bytes);
void wh_tcp_pacer_sent(struct wh_tcp *tcb, uint32_t bytes);
/* When sending resumes, if `awaits_pacer` is set. */
uint64_t wh_tcp_pacer_deadline_us(const struct wh_tcp *tcb);

/* How many of `bytes` may leave now. If that is not all, the timer will send the rest. */
static inline uint32_t wh_tcp_pace(struct wh_tcp *tcb, uint32_t bytes)
{
	return wh_tcp_is_paced(tcb) ? wh_tcp_pacer_admit(tcb, bytes) : bytes;
}

/* tcp_window.c */
/* The window scale that lets the receive window reach its maximum. */
uint8_t wh_tcp_window_shift(const struct wh_net *net);
void wh_tcp_windows_start(struct wh_tcp *tcb);
/* Grows either window if the throughput of the last round trip needs it. */
void wh_tcp_windows_measure(struct wh_tcp *tcb);
/* The most that the peer may be offered. */
uint32_t wh_tcp_receive_limit(const struct wh_tcp *tcb);
/* Call this when a refusal has ended in which input was dropped. */
void wh_tcp_window_was_too_large(struct wh_tcp *tcb);
bool wh_tcp_windows_need_review(const struct wh_tcp *tcb);
/* Shrinks a window that was mostly unused since the last call, and takes back one halving. */
void wh_tcp_windows_review(struct wh_tcp *tcb);
void wh_tcp_windows_release(struct wh_tcp *tcb);

/* tcp_mtu.c */
/* Handles ICMP's report that the segment at `seq` exceeds `mtu`. Returns false if it is ignored. */
bool wh_tcp_on_too_big(struct wh_tcp *tcb, uint32_t seq, uint16_t mtu);
/* Call this when the RTO expires. It lowers the MSS if a path MTU black hole is likely. */
void wh_tcp_suspect_black_hole(struct wh_tcp *tcb);
void wh_tcp_restore_mss_if_due(struct wh_tcp *tcb);

/* tcp_keepalive.c */
void wh_tcp_keepalive_set(struct wh_tcp *tcb);
void wh_tcp_keepalive_fire(struct wh_tcp *tcb);

/* tcp_output.c */
/* Builds the header template around the destination MAC address that is already in it. */
void wh_tcp_build_template(struct wh_tcp *tcb);
/* Returns a segment at SND.NXT with `flags`, no payload and a zero window. */
struct wh_tcp_segment wh_tcp_bare_segment(const struct wh_tcp *tcb, uint8_t flags);
void wh_tcp_transmit(struct wh_net *net);

/* tcp_time_wait.c */
void wh_tcp_time_wait_init(struct wh_net *net);
void wh_tcp_time_wait_clear(struct wh_net *net);
void wh_tcp_time_wait_enter(const struct wh_tcp *tcb);
/* Returns true if the segment belongs to a flow in TIME-WAIT and needs no further handling. */
bool wh_tcp_time_wait_input(struct wh_net *net, const struct wh_tcp_segment *segment);
