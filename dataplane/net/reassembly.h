/* The queue of out-of-order TCP segments. They are copied, so no receive buffer is held. */
#pragma once

#include "dataplane/net/segment.h"

/* Out-of-order data. A FIN counts as the range's last number. Owner: the connection's core. */
struct wh_tcp_fragment {
	struct wh_tcp_fragment *next;
	struct wh_tcp_range range;
	bool fin;
	uint8_t data[];
};

/* Owner: the connection's core. All zeroes is empty. Fragments are sorted and do not overlap. */
struct wh_tcp_reassembly {
	struct wh_tcp_fragment *first, *last;
	uint32_t count;
	uint32_t latest_seq; /* a sequence number in the segment that arrived last */
};

static inline struct wh_bytes wh_tcp_fragment_bytes(const struct wh_tcp_fragment *fragment)
{
	return wh_bytes_of(fragment->data,
			   fragment->range.end - fragment->range.start - fragment->fin);
}

/* Stores the new part of a segment, or counts a drop if full. Returns false for a duplicate. */
bool wh_tcp_reassembly_add(struct wh_tcp_reassembly *reassembly, struct wh_net *net,
			   const struct wh_tcp_segment *segment, uint32_t window_bytes);

void wh_tcp_reassembly_drop_first(struct wh_tcp_reassembly *reassembly, struct wh_net *net);
void wh_tcp_reassembly_clear(struct wh_tcp_reassembly *reassembly, struct wh_net *net);

/* Adds SACK blocks for the queued data to `segment`, as many as fit. */
void wh_tcp_reassembly_sacks(const struct wh_tcp_reassembly *reassembly,
			     struct wh_tcp_segment *segment);
