/* Segments that came before their turn. They are copied, so that no receive buffer is held. */
#pragma once

#include "dataplane/net/segment.h"

/* Owner: the connection's core. A FIN counts in the span, as its last number. */
struct wh_fragment {
	struct wh_fragment *next;
	struct wh_span span;
	bool fin;
	uint8_t data[];
};

/* Owner: the connection's core. All zeroes is empty. Fragments are sorted and do not overlap. */
struct wh_reassembly {
	struct wh_fragment *first, *last;
	uint32_t count;
	uint32_t latest_seq; /* within what came last */
};

static inline struct wh_bytes wh_fragment_bytes(const struct wh_fragment *fragment)
{
	return wh_bytes_of(fragment->data,
			   fragment->span.end - fragment->span.start - fragment->fin);
}

/* Keeps what is new in the segment, or counts a drop at a limit. False if nothing was new. */
bool wh_reassembly_add(struct wh_reassembly *reassembly, struct wh_net *net,
		       const struct wh_segment *segment, uint32_t window_bytes);

void wh_reassembly_drop_first(struct wh_reassembly *reassembly, struct wh_net *net);
void wh_reassembly_clear(struct wh_reassembly *reassembly, struct wh_net *net);

/* Adds SACK blocks to `segment` while they fit. */
void wh_reassembly_report(const struct wh_reassembly *reassembly, struct wh_segment *segment);
