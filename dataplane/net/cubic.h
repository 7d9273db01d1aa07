/* CUBIC (RFC 9438): how far a congestion event cuts the window, and how it then grows.
 *
 *           |                             .
 *     W_max | - - - - - . . . o . . . ' -
 *           |      . '
 *     0.7 x | . '
 *           +-----------------K------------ time in congestion avoidance
 *
 * Windows are in bytes. */
#pragma once

#include "dataplane/lib/bytes.h"

/* The variables of RFC 9438 4.1.2. All zeroes is the start. Owner: the connection's core. */
struct wh_cubic {
	uint32_t w_max, cwnd_prior;
	uint32_t w_est; /* the window that Reno would have, or 0 until the epoch begins */
	uint32_t k_ms;
	uint32_t elapsed_us;  /* of the epoch, without the time in which the window was not used */
	uint32_t acked_bytes; /* since the window last grew */
};

/* An ACK in congestion avoidance. Owner: the caller. */
struct wh_cubic_ack {
	uint32_t cwnd, mss;
	uint32_t bytes;
	uint32_t srtt_us;
	uint32_t elapsed_us; /* for which the window was in use since the last ACK */
};

/* Records a congestion event at `cwnd`, and returns what is left of it. */
uint32_t wh_cubic_cut(struct wh_cubic *cubic, uint32_t cwnd);

/* Forgets W_max, so that the curve starts level wherever slow start ends (RFC 9438 4.8). */
void wh_cubic_forget(struct wh_cubic *cubic);

/* Returns the new cwnd. */
uint32_t wh_cubic_grow(struct wh_cubic *cubic, const struct wh_cubic_ack *ack);
