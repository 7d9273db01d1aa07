/* What a sender has sent and not had acknowledged, and which of it is lost (RACK, RFC 8985).
 *
 * The record is kept in runs, not segments. All that leaves in one go is one run, so a connection
 * without loss adds one entry and drops one for each burst. SACKs and retransmissions split runs.
 *
 *     SND.UNA                                                  SND.NXT
 *        | lost |    sacked    | flying, resent | sacked | flying |
 */
#pragma once

#include "dataplane/lib/heap.h"
#include "dataplane/net/wire.h"

#define WH_NO_RTT UINT32_MAX

/* Owner: the connection's core. Times are the low 32 bits of the clock. */
struct wh_flight {
	struct wh_run *runs;
	uint16_t first, end, capacity;
	bool reordered;     /* set when something arrived late; the user clears it */
	uint32_t sample_us; /* the latest round trip; the user resets it to WH_NO_RTT */
	uint32_t sacked_bytes, lost_bytes;
	uint32_t serial; /* counts transmissions */
	uint32_t min_rtt_us;
	uint32_t delivered_end; /* the highest that is known to have arrived */

	/* Of all that has arrived, what was sent last. */
	uint32_t newest_serial, newest_end, newest_rtt_us;
};

/* `rtt_us` is that of the handshake, or WH_NO_RTT. */
void wh_flight_init(struct wh_flight *flight, uint32_t seq, uint32_t rtt_us);
void wh_flight_clear(struct wh_flight *flight, struct wh_heap *heap);

/* `span` follows all that was sent before. */
void wh_flight_send(struct wh_flight *flight, struct wh_heap *heap, struct wh_span span,
		    uint32_t now_us);

/* In the next four, `ack` and `span` must lie within what is outstanding. */
void wh_flight_ack(struct wh_flight *flight, struct wh_heap *heap, uint32_t ack, uint32_t now_us);
void wh_flight_sack(struct wh_flight *flight, struct wh_heap *heap, struct wh_span span,
		    uint32_t now_us);
void wh_flight_resend(struct wh_flight *flight, struct wh_heap *heap, struct wh_span span,
		      uint32_t now_us);
void wh_flight_lose(struct wh_flight *flight, struct wh_heap *heap, struct wh_span span);

/* Marks as lost what was overtaken and is more than `patience_us` late. Returns how long until more
 * would be, or 0 if nothing else was overtaken. */
uint32_t wh_flight_detect_loss(struct wh_flight *flight, uint32_t patience_us, uint32_t now_us);

/* The first stretch that is lost. There must be one. */
struct wh_span wh_flight_first_lost(const struct wh_flight *flight);

/* The last stretch that is not SACKed, or the first if all are. Something must be outstanding. */
struct wh_span wh_flight_last_missing(const struct wh_flight *flight);
