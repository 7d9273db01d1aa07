/* A TCP connection (RFC 9293), and what the files that make up TCP ask of each other:
 *
 *     tcp_table.c      life cycle, and the operations of the stream
 *     tcp_open.c       both handshakes
 *     tcp_cookie.c     a handshake of which we keep nothing
 *     tcp_input.c      segments in: checks, delivery, FIN and RST
 *     tcp_recovery.c   acknowledgements, round trips, loss, and the timer
 *     tcp_congestion.c how much the path will take
 *     tcp_window.c     how much memory a long path is worth
 *     tcp_mtu.c        how large a packet the path will take
 *     tcp_watch.c      keep-alives, and the slow timer of an open connection
 *     tcp_output.c     segments out
 *     tcp_time_wait.c  what is left of a connection that we closed first
 *
 * Input and timers only change state and make the connection ready. The transmit stage works out
 * from that state what to send, so a burst of segments gets one answer. It is also the only place
 * where a connection that the application has seen is freed, so a handler may do as it likes. */
#pragma once

#include "dataplane/net/flight.h"
#include "dataplane/net/reassembly.h"

/* The longest headers of a data segment, rounded up for a copy of fixed size. */
#define WH_TCP_TEMPLATE_BYTES 80

#define WH_TCP_WINDOW_BYTES_MAX (256 * WH_MIB)
#define WH_TCP_RTO_MAX_US (30 * WH_SECOND_US)

/* The closing states of RFC 9293 are ESTABLISHED with the FIN flags below. */
enum __attribute__((packed)) wh_tcp_state {
	WH_TCP_SYN_SENT,
	WH_TCP_SYN_RECEIVED,
	WH_TCP_ESTABLISHED,
	WH_TCP_CLOSED,
};

enum __attribute__((packed)) wh_tcp_repair {
	WH_TCP_INTACT,
	WH_TCP_MENDING,       /* after a loss that is not put down to congestion */
	WH_TCP_FAST_RECOVERY, /* after one that is */
	WH_TCP_STARTING_OVER, /* all is sent again, after a timeout or in smaller segments */
};

enum wh_tcp_cookie {
	WH_TCP_NO_COOKIE,
	WH_TCP_EARLY_COOKIE, /* most likely ours, but not on the peer's first segment */
	WH_TCP_GOOD_COOKIE,
};

/* The sender's view of the path. Owner: the connection's core. */
struct wh_tcp_recovery {
	uint32_t cwnd, ssthresh;
	uint32_t growth_bytes;       /* acknowledged since cwnd last grew */
	uint32_t srtt_us, rttvar_us; /* WH_NO_RTT until there is a sample */
	uint32_t repair_end;         /* recovery lasts until this is acknowledged */
	uint32_t retransmissions;
	uint32_t clear_bytes; /* a queue is standing if no round trip is quick for so many more */
	uint32_t recent_bytes, recent_lost_bytes; /* sent and lost, with the past fading */
	uint32_t probe_end;                       /* of the last tail-loss probe */
	uint32_t lossy_until_s;
	uint64_t rto_from_us, probe_from_us;
	uint64_t reorder_until_us; /* 0: nothing is overtaken */
	uint16_t duplicate_acks;   /* from a peer without SACK */
	enum wh_tcp_repair repair;
	uint8_t backoff, unanswered, probes;
	uint8_t patience, patience_life; /* in quarters of a round trip, and in recoveries */
	bool cwnd_in_use : 1;
	bool probe_unjudged : 1;
	bool resend_due : 1; /* one segment goes again, whatever cwnd says */
};

/* Our own bound on one direction. Owner: the connection's core. */
struct wh_tcp_window {
	uint32_t bytes : 31;
	uint32_t is_needed : 1; /* over half of it was, since the last review */
	uint32_t from_seq;      /* how far it had got at `measured_us` */
};

/* Owner: the core whose table holds it. */
struct wh_tcp {
	struct wh_transport transport;
	struct wh_net *net;
	struct wh_flow flow;
	struct wh_list turn, age;
	enum wh_tcp_state state;

	bool has_owner; /* between `opened` or wh_net_connect, and `close` or `abort` */
	bool has_timestamps, has_sack, has_window_shift;
	bool fin_sent, fin_received, closed_first;
	bool syn_due, reset_due;
	bool probe_due;        /* of a shut window, or as a keep-alive */
	bool sent_due;         /* the handler has yet to hear that `out` has moved */
	bool window_withdrawn; /* the peer was told of no window, because input is refused */
	bool ready_for_ack;    /* it is in line only because data came */
	uint8_t acks_due;
	uint8_t syns_sent, keep_alives_sent;
	uint8_t black_holes;
	uint8_t handler_index;

	uint8_t rcv_shift, snd_shift;
	uint16_t mss;     /* payload, after our options */
	uint16_t mss_max; /* what the handshake allows, if the path does */
	uint32_t rcv_nxt;
	uint32_t rcv_edge;  /* the furthest that our window has reached */
	uint32_t rcv_acked; /* Last.ACK.sent */
	uint32_t snd_una, snd_nxt, snd_wnd, snd_wnd_max, snd_wl1;
	uint32_t ts_recent, ts_offset;
	uint32_t mss_low_until_s, next_hop_check_s;
	uint32_t measured_us; /* the low 32 bits of the clock */
	struct wh_tcp_window receive_window, send_window;
	uint64_t heard_us;
	uint64_t next_challenge_us;

	struct wh_reassembly reassembly;
	struct wh_span duplicate; /* to report in a D-SACK, unless empty */
	struct wh_flight flight;
	struct wh_tcp_recovery recovery;
	struct wh_timer timer;    /* for the earliest of recovery's deadlines */
	struct wh_timer deadline; /* for opening, for closing, and between them for the watch */

	/* The headers of a data segment, and the sums of the fields in them that never change. */
	uint16_t ip_sum, tcp_sum;
	uint8_t ip_at, header_bytes;
	bool has_next_hop;
	uint8_t template[WH_TCP_TEMPLATE_BYTES];
};

static inline const struct wh_transport_handler *wh_tcp_handler(const struct wh_tcp *conn)
{
	return &conn->net->handlers[conn->handler_index];
}

static inline void wh_tcp_make_ready(struct wh_tcp *conn)
{
	wh_list_join(&conn->net->tcp.ready, &conn->turn);
}

static inline void wh_tcp_owe_ack(struct wh_tcp *conn)
{
	conn->acks_due = WH_MAX(conn->acks_due, 1);
	wh_tcp_make_ready(conn);
}

static inline uint32_t wh_tcp_outstanding(const struct wh_tcp *conn)
{
	return conn->snd_nxt - conn->snd_una;
}

/* Our timestamp clock ticks each millisecond (RFC 7323 5.4). */
static inline uint32_t wh_tcp_timestamp(const struct wh_net *net, uint32_t offset)
{
	return (uint32_t)(net->now_us / WH_MILLISECOND_US) + offset;
}

/* The payload of a packet of `mtu` bytes. */
static inline uint16_t wh_tcp_mss_at(const struct wh_tcp *conn, uint16_t mtu)
{
	return mtu - IPV4_HEADER_BYTES - TCP_HEADER_BYTES -
	       (conn->has_timestamps ? TCP_TIMESTAMP_BYTES : 0);
}

static inline void wh_tcp_note_heard(struct wh_tcp *conn)
{
	conn->heard_us = conn->net->now_us;
	conn->keep_alives_sent = 0;
}

/* For deadlines that are far off, which then take half the room. */
static inline uint32_t wh_tcp_seconds(const struct wh_tcp *conn)
{
	return (uint32_t)(conn->net->now_us / WH_SECOND_US);
}

/* Whether this connection has lost a segment lately, either way. */
static inline bool wh_tcp_is_lossy(const struct wh_tcp *conn)
{
	return wh_tcp_seconds(conn) < conn->recovery.lossy_until_s;
}

/* tcp_table.c */
void wh_tcp_table_init(struct wh_net *net);
void wh_tcp_table_clear(struct wh_net *net);
/* `state` is SYN_SENT or SYN_RECEIVED. */
struct wh_tcp *wh_tcp_create(struct wh_net *net, struct wh_flow flow, enum wh_tcp_state state);
void wh_tcp_free(struct wh_tcp *conn);
/* `segment` completes the handshake. Offers the stream to the handler, which may abort it. */
void wh_tcp_establish(struct wh_tcp *conn, const struct wh_segment *segment);
/* The connection is over. It is cleared away in the transmit stage. */
void wh_tcp_end(struct wh_tcp *conn);
/* Ends it and tells the owner. */
void wh_tcp_break(struct wh_tcp *conn);
/* The peer has gone quiet: breaks it, with a reset in case the peer can still hear. */
void wh_tcp_time_out(struct wh_tcp *conn);
/* Attends to every connection in the `changed` list. */
void wh_tcp_settle(struct wh_net *net);

/* tcp_open.c */
void wh_tcp_accept(struct wh_net *net, const struct wh_segment *syn);
/* The half-open connection that the cookie in `ack` stands for, or NULL at the limit. */
struct wh_tcp *wh_tcp_accept_cookie(struct wh_net *net, const struct wh_segment *syn,
				    const struct wh_segment *ack);
void wh_tcp_input_syn_sent(struct wh_tcp *conn, const struct wh_segment *segment);
/* False if the device was busy. */
bool wh_tcp_send_syn(struct wh_tcp *conn);

/* tcp_cookie.c */
/* Sets the sequence number and timestamp of `reply`, and takes away the options that are lost. */
void wh_tcp_cookie_bake(struct wh_net *net, const struct wh_segment *syn, uint16_t peer_mss,
			struct wh_segment *reply);
/* If `ack` returns a good cookie, works out the SYN that came before it. */
enum wh_tcp_cookie wh_tcp_cookie_check(const struct wh_net *net, const struct wh_segment *ack,
				       struct wh_segment *syn);

/* tcp_input.c */
void wh_tcp_receive(struct wh_net *net, const struct wh_packet *packet);

/* tcp_recovery.c */
/* `segment` has just completed the handshake. */
void wh_tcp_recovery_start(struct wh_tcp *conn, const struct wh_segment *segment);
/* All that is outstanding is to be sent again. */
void wh_tcp_start_over(struct wh_tcp *conn);
/* The segment's acknowledgement lies between SND.UNA and SND.NXT. */
void wh_tcp_take_ack(struct wh_tcp *conn, const struct wh_segment *segment);
void wh_tcp_detect_loss(struct wh_tcp *conn);
void wh_tcp_note_loss(struct wh_tcp *conn);
/* How much more the congestion window lets out. */
uint32_t wh_tcp_allowance(const struct wh_tcp *conn);
/* The `bytes` sequence numbers from SND.NXT have been sent for the first time. */
void wh_tcp_note_sent(struct wh_tcp *conn, uint32_t bytes);
/* What to send again next, at most one segment. False if there is nothing, or no room. */
bool wh_tcp_next_resend(const struct wh_tcp *conn, struct wh_span *span);
void wh_tcp_note_resent(struct wh_tcp *conn, struct wh_span span);

/* tcp_timeout.c */
void wh_tcp_timeout_init(struct wh_tcp *conn);
/* Call before new data is sent, if nothing is outstanding. */
void wh_tcp_end_pause(struct wh_tcp *conn);
void wh_tcp_set_timer(struct wh_tcp *conn);

/* tcp_congestion.c */
void wh_tcp_congestion_start(struct wh_tcp *conn);
void wh_tcp_congestion_sent(struct wh_tcp *conn, uint32_t bytes);
void wh_tcp_congestion_acked(struct wh_tcp *conn, uint32_t bytes);
void wh_tcp_congestion_timed(struct wh_tcp *conn, uint32_t rtt_us);
/* Takes note of `bytes` more that are lost. Returns true if it has cut the window for that. */
bool wh_tcp_congestion_lost(struct wh_tcp *conn, uint32_t bytes);
/* So many bytes that were taken for lost have arrived after all. */
void wh_tcp_congestion_found(struct wh_tcp *conn, uint32_t bytes);
void wh_tcp_congestion_timed_out(struct wh_tcp *conn);
/* Nothing has been in flight for an RTO. */
void wh_tcp_congestion_restart(struct wh_tcp *conn);

/* tcp_window.c */
/* The scale that lets the receive window grow as far as it may. */
uint8_t wh_tcp_window_shift(const struct wh_net *net);
void wh_tcp_windows_start(struct wh_tcp *conn);
/* Grows either window if the last round trip called for it. */
void wh_tcp_windows_measure(struct wh_tcp *conn);
bool wh_tcp_windows_are_grown(const struct wh_tcp *conn);
/* Gives back what was not needed since the last call. */
void wh_tcp_windows_review(struct wh_tcp *conn);
void wh_tcp_windows_release(struct wh_tcp *conn);

/* tcp_mtu.c */
/* A router says that the segment at `seq` did not fit in `mtu`. False if that is ignored. */
bool wh_tcp_take_too_big(struct wh_tcp *conn, uint32_t seq, uint16_t mtu);
/* The RTO has expired. */
void wh_tcp_suspect_black_hole(struct wh_tcp *conn);
void wh_tcp_restore_mss_if_due(struct wh_tcp *conn);

/* tcp_watch.c */
void wh_tcp_watch_set(struct wh_tcp *conn);
void wh_tcp_watch_fire(struct wh_tcp *conn);

/* tcp_output.c */
/* Keeps the destination's MAC address. */
void wh_tcp_build_template(struct wh_tcp *conn);
/* A segment of this connection at SND.NXT, with `flags` and no window. */
struct wh_segment wh_tcp_bare_segment(const struct wh_tcp *conn, uint8_t flags);
void wh_tcp_transmit(struct wh_net *net);

/* tcp_time_wait.c */
void wh_tcp_time_wait_init(struct wh_net *net);
void wh_tcp_time_wait_clear(struct wh_net *net);
void wh_tcp_time_wait_enter(const struct wh_tcp *conn);
/* True if the segment was for a flow in TIME-WAIT and is dealt with. */
bool wh_tcp_time_wait_input(struct wh_net *net, const struct wh_segment *segment);
